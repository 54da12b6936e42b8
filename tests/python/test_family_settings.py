"""Each setting of the newer families gives transformers' logits, or is refused by its name."""

import json
import math

import gguf
import llama_source
import pytest
import small_families
import small_models
import small_tokenizers
import transformers
from programs import Tokenizer, distance, logits, refusal
from small_families import YARN, edit_config, make, save
from small_models import reference

TOKENS = small_models.tokens(45)
TOLERANCE = 1e-3
PARTIAL_YARN = YARN | {"factor": 4.0, "partial_rotary_factor": 0.5, "mrope_section": [4, 2, 2]}
GROUPS = {"n_routed_experts": 12, "n_group": 4, "topk_group": 2, "num_experts_per_tok": 3}
SCALED = YARN | {"factor": 8.0, "mscale": 0.7, "mscale_all_dim": 0.7}

# The family, its changed settings, and whether llama.cpp's converter keeps them.
HONOURED = [
    ("qwen3_moe", {"norm_topk_prob": False}, False),
    ("qwen3_moe", {"mlp_only_layers": [0], "attention_bias": True}, False),
    (
        "qwen3_moe",
        {"decoder_sparse_step": 2, "use_sliding_window": True, "sliding_window": 9},
        False,
    ),
    ("qwen3_5", {"rope_parameters": PARTIAL_YARN, "linear_conv_kernel_dim": 2}, True),
    ("qwen3_5", {"layer_types": None, "num_hidden_layers": 4, "linear_value_head_dim": 24}, True),
    ("qwen3_5", {"hidden_act": "gelu", "attention_bias": True}, False),
    ("gpt_oss", {"layer_types": ["full_attention", "sliding_attention"]}, False),
    ("gpt_oss", {"attention_bias": False, "rope_parameters": None}, True),
    ("gemma3", {"query_pre_attn_scalar": 7, "attn_logit_softcapping": 2.0}, False),
    ("gemma3", {"final_logit_softcapping": 2.0, "rope_parameters": None}, True),
    ("gemma3", {"sliding_window_pattern": 2, "hidden_activation": "silu"}, False),
    ("gemma4", {"num_kv_shared_layers": 0, "attention_k_eq_v": True}, True),
    ("gemma4", {"num_kv_shared_layers": 1, "use_double_wide_mlp": False}, True),
    ("phi3", {"original_max_position_embeddings": 64}, True),
    ("phi3", {"rope_parameters": None, "sliding_window": None}, True),
    ("mixtral", {"sliding_window": 9}, False),
    (
        "ministral3",
        {"rope_parameters": SCALED | {"mscale": 1.0, "llama_4_scaling_beta": 0.0}},
        True,
    ),
    ("glm4_moe_lite", GROUPS | {"q_lora_rank": None, "n_shared_experts": 2}, True),
    ("glm4_moe_lite", {"rope_parameters": SCALED, "norm_topk_prob": False}, True),
    ("glm4_moe_lite", {"rope_parameters": YARN | {"factor": 8.0}, "attention_bias": True}, False),
    ("glm4_moe_lite", {"rope_interleave": False, "mlp_layer_types": ["sparse", "dense"]}, False),
    ("lfm2", {"conv_bias": True, "conv_L_cache": 5, "block_auto_adjust_ff_dim": False}, False),
    ("lfm2", {"block_ffn_dim_multiplier": 1.5, "tie_word_embeddings": False}, True),
    ("nemotron_h", {"use_bias": True, "mlp_bias": True, "use_conv_bias": False}, False),
    ("nemotron_h", {"mlp_hidden_act": "silu"}, False),
    ("nemotron_h_moe", GROUPS | {"moe_latent_size": None}, True),
    ("qwen4_exp", {"ple_layer_ids": [1, 3], "ngram_size": 5, "output_gate_type": None}, False),
    ("qwen4_exp", {"ple_layer_ids": None, "norm_topk_prob": False}, False),
    ("qwen4_exp", {"indexer_budget": 64}, True),
]


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    """A folder and its logits for each of HONOURED."""
    root, made = tmp_path_factory.mktemp("settings"), []
    for number, (family, changes, _) in enumerate(HONOURED):
        model = make(family, **changes)
        made.append((save(model, root / str(number)), reference(model, TOKENS)))
    return made


@pytest.fixture(scope="module")
def converted(cases):
    llama_source.convert(*(case[0] for case, each in zip(cases, HONOURED, strict=True) if each[2]))


@pytest.mark.parametrize("number", range(len(HONOURED)))
def test_a_setting_of_a_folder_is_honoured(number, cases, tmp_path):
    folder, expected = cases[number]
    assert distance(logits(folder, TOKENS, tmp_path), expected) < TOLERANCE, HONOURED[number]


@pytest.mark.parametrize("number", [i for i, each in enumerate(HONOURED) if each[2]])
def test_a_key_of_gguf_is_honoured(number, cases, converted, tmp_path):
    folder, expected = cases[number]
    got = logits(folder.with_suffix(".gguf"), TOKENS, tmp_path)
    assert distance(got, expected) < TOLERANCE, HONOURED[number]


LONG_ROPE = small_families.FAMILIES["phi3"][1]["rope_parameters"]


@pytest.mark.parametrize(
    ("family", "changes"),
    [
        (
            "gemma3",
            {
                "rope_parameters": None,
                "rope_scaling": {"rope_type": "linear", "factor": 4.0},
                "rope_theta": 5e5,
                "rope_local_base_freq": 500.0,
                "layer_types": None,
                "sliding_window_pattern": 3,
            },
        ),
        (
            "gemma4_moe",
            {"per_layer_config": None, "global_head_dim": 48, "num_global_key_value_heads": 1},
        ),
        (
            "phi3",
            {
                "rope_parameters": None,
                "partial_rotary_factor": 0.75,
                "rope_scaling": {"type": "longrope"}
                | {key: LONG_ROPE[key] for key in ("short_factor", "long_factor")},
            },
        ),
        ("lfm2", {"layer_types": None, "full_attn_idxs": [1], "block_ff_dim": 170}),
        ("qwen3_moe", {"num_local_experts": None, "num_experts": 7}),
    ],
)
def test_the_older_keys_of_published_folders_count(family, changes, tmp_path):
    folder = save(small_families.cached(family), tmp_path / "model")
    edit_config(folder, **changes)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager")
    assert distance(logits(folder, TOKENS, tmp_path), reference(model, TOKENS)) < TOLERANCE


@pytest.mark.parametrize(
    ("family", "changes", "cause"),
    [
        ("gemma3", {"use_bidirectional_attention": True}, None),
        ("gemma3", {"rope_parameters": {"rope_theta": 5.0}}, None),
        ("gemma4", {"use_bidirectional_attention": "all"}, None),
        ("gemma4", {"per_layer_config": {"1": {"sliding_window": 3}}}, None),
        ("gemma4", {"num_kv_shared_layers": 3}, None),
        ("qwen3_5", {"layer_types": ["sliding_attention"] * 3}, None),
        ("qwen3_5", {"per_layer_config": {"1": {"head_dim": 8}}}, None),
        ("qwen3_moe", {"num_experts_per_tok": 8}, "cannot choose 8 of 7 experts"),
        ("glm4_moe_lite", {"n_group": 4}, "cannot choose 1 of 4 groups of its 6 experts"),
        ("phi3", {"rope_parameters": LONG_ROPE | {"long_factor": [1.0]}}, "long_factor has 1"),
        ("nemotron_h", {"hybrid_override_pattern": "M-?M"}, None),
        ("nemotron_h", {"n_groups": 4}, "4 groups of its Mamba layers do not divide"),
        ("nemotron_h", {"time_step_limit": [0.1]}, None),
        ("nemotron_h", {"time_step_limit": [0.1, 0.01]}, None),
        ("nemotron_h", {"time_step_limit": [0, "NaN"]}, None),
        ("qwen4_exp", {"ple_layer_ids": [4]}, None),
        ("qwen4_exp", {"indexer_kv_heads": 2}, None),
    ],
)
def test_a_setting_is_refused_by_name(family, changes, cause, tmp_path):
    folder = save(small_families.cached(family), tmp_path / "model")
    edit_config(folder, **changes)
    assert (cause or next(iter(changes))) in refusal("explain", folder)


def test_a_small_time_step_has_no_floor(tmp_path):
    model = make("nemotron_h")
    for name, tensor in model.state_dict().items():
        # The result then comes from the state alone, whose size follows the time steps.
        if name.endswith("mixer.D"):
            tensor.zero_()
        elif name.endswith("dt_bias"):
            tensor.fill_(-7)
    folder = save(model, tmp_path / "model")
    edit_config(folder, time_step_min=0.001)
    llama_source.convert(folder)
    for path in (folder, folder.with_suffix(".gguf")):
        assert distance(logits(path, TOKENS, tmp_path), reference(model, TOKENS)) < TOLERANCE


@pytest.mark.parametrize(
    ("key", "limit"), [("time_step_limit", (0.05, math.inf)), ("mamba_dt_limit", (0.0, 0.002))]
)
def test_time_steps_stay_within_their_limit(key, limit, tmp_path):
    model = make("nemotron_h")
    # transformers does not pass the setting on to its layers.
    for module in model.modules():
        if hasattr(module, "time_step_limit"):
            module.time_step_limit = limit
    folder = save(model, tmp_path / "model")
    edit_config(folder, **{key: limit})
    assert distance(logits(folder, TOKENS, tmp_path), reference(model, TOKENS)) < TOLERANCE


def test_the_context_of_gemma3_includes_its_linear_factor(tmp_path):
    folder = save(small_families.cached("gemma3"), tmp_path / "model")
    llama_source.convert(folder)
    for path in (folder, folder.with_suffix(".gguf")):
        assert "takes from 1 to 1024" in refusal("explain", path, "--context-length", 1025)


def test_a_file_of_gpt_oss_does_not_truncate_its_ramp_by_default(tmp_path):
    model = small_families.cached("gpt_oss")
    folder = save(model, tmp_path / "model")
    edit_config(folder, rope_parameters=YARN | {"factor": 32.0})
    llama_source.convert(folder)
    file = folder.with_suffix(".gguf")
    assert "gpt-oss.rope.scaling.yarn_truncate" not in gguf.GGUFReader(file).fields
    assert distance(logits(file, TOKENS, tmp_path), reference(model, TOKENS)) < TOLERANCE


@pytest.mark.parametrize("eos", ["<eos>", "</s>"])
def test_a_tag_of_html_ends_no_answer_of_gemma3(eos, tmp_path):
    pieces = ["<unk>", "<bos>", "<eos>", "<end_of_turn>", "</s>", "a"]
    writer = gguf.GGUFWriter(tmp_path / "vocabulary.gguf", "gemma3")
    writer.add_tokenizer_model("llama")
    writer.add_token_list(pieces)
    writer.add_token_scores([0.0] * len(pieces))
    kinds = gguf.TokenType
    writer.add_token_types([kinds.UNKNOWN, *[kinds.CONTROL] * 3, kinds.USER_DEFINED, kinds.NORMAL])
    writer.add_eos_token_id(pieces.index(eos))
    tokenizer = Tokenizer(small_models.finish(writer, tmp_path / "vocabulary.gguf"))
    ends = {piece for token, piece in enumerate(pieces) if tokenizer.is_end(token)}
    assert ends == {"<eos>", "<end_of_turn>", eos}
    if eos != "</s>":
        tag = pieces.index("</s>")
        assert tokenizer.decode([5, tag], False) == "a</s>"
        assert tag in tokenizer.encode("a</s>")


def gemma_tokenizer():
    model = json.loads(
        small_tokenizers.converted(small_tokenizers.sentence_piece(), "first").to_str()
    )["model"]
    return transformers.GemmaTokenizer(model["vocab"], [tuple(each) for each in model["merges"]])


def qwen_tokenizer():
    model = json.loads(small_tokenizers.byte_level("qwen2").to_str())["model"]
    return transformers.Qwen3_5Tokenizer(model["vocab"], [tuple(each) for each in model["merges"]])


@pytest.mark.parametrize(
    ("kind", "made"), [("gemma3", gemma_tokenizer), ("qwen3_5", qwen_tokenizer)]
)
def test_a_tokenizer_beside_a_tower_has_its_text_and_its_ends(kind, made, tmp_path):
    made().save_pretrained(tmp_path)
    config = {"model_type": kind, "text_config": {"eos_token_id": [100, 101]}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    ours, theirs = Tokenizer(tmp_path), transformers.AutoTokenizer.from_pretrained(tmp_path)
    for line in small_tokenizers.lines(200):
        tokens = theirs.encode(line)
        assert ours.encode(line) == tokens, line
        assert ours.decode(tokens, True) == theirs.decode(tokens), line
    assert {each for each in range(len(theirs)) if ours.is_end(each)} == {
        100,
        101,
        theirs.eos_token_id,
    }
