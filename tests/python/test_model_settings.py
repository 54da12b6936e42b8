"""Each setting of a model gives its peer's logits, or is refused by its name.

The peer is transformers for a folder, and llama.cpp for GGUF.
"""

import json

import gguf
import llama_source
import numpy as np
import pytest
import small_models
import small_tokenizers
import tokenizers
import torch
import transformers
from programs import Session, Tokenizer, distance, library, logits, output, run

TOKENS = small_models.tokens(40)
TOLERANCE = 1e-3
ROUNDED_TOLERANCE = 3e-2
YARN = {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 256}
WINDOW = {"sliding_window": 9, "use_sliding_window": True}
ALTERNATING = {"layer_types": ["sliding_attention", "full_attention"]}
ABSENT = object()


def ends_of(path):
    tokenizer = Tokenizer(path)
    is_end = library().tenon_tokenizer_is_end
    return {token for token in range(small_models.VOCABULARY) if is_end(tokenizer.handle, token)}


@pytest.fixture(scope="module")
def llama_cpp(tmp_path_factory):
    """Gives a file's logits for TOKENS, and the tokens that end a generation."""
    program = llama_source.logits_program(tmp_path_factory.mktemp("llama_cpp"))
    return lambda path: llama_source.logits(program, path, TOKENS)


@pytest.fixture(scope="module")
def vocabulary():
    return small_tokenizers.byte_level("llama-bpe", small_models.VOCABULARY)


def edit(file, changes):
    settings = (json.loads(file.read_text()) if file.exists() else {}) | changes
    file.write_text(json.dumps({k: v for k, v in settings.items() if v is not ABSENT}))


def edited_folder(variant, changes, tmp_path, **made_with):
    small_models.make(variant, **made_with).save_pretrained(tmp_path / "folder")
    edit(tmp_path / "folder/config.json", changes)
    return tmp_path / "folder"


def loaded(folder):
    return transformers.AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager")


def last_error(*words):
    done = run(*words)
    assert done.returncode == 1, done.stderr
    return done.stderr.splitlines()[-1]


def refused(path, tmp_path):
    return last_error("logits", path, "--tokens", "1", "--output", tmp_path / "never.npy")


def scaled(**settings):
    return {"rope_scaling": YARN | settings}


# The variant, the changes to its config.json, and the setting that GGUF cannot hold, if any.
HONOURED = [
    ("qwen2", scaled(), None),
    ("qwen2_yarn", scaled(factor=2.0), None),
    ("qwen2", scaled() | {"rope_theta": 500.0}, None),
    ("qwen2", scaled() | {"original_max_position_embeddings": 16}, None),
    ("qwen2", scaled(factor=None), None),
    ("qwen3", scaled(attention_factor=0.878), None),
    ("qwen3", scaled(mscale=2.0, mscale_all_dim=0.5), None),
    ("qwen3", scaled(beta_fast=4.0), "beta_fast"),
    ("llama2", scaled(beta_fast=8.0, beta_slow=2.0, truncate=False), None),
    ("smollm3", scaled(), None),
    ("llama2", {"rope_scaling": {"type": "dynamic", "factor": 2.0}}, None),
    ("llama2_linear", {"rope_scaling": None, "rope_theta": 500.0}, None),
    ("llama3", {"original_max_position_embeddings": 16}, None),
    ("llama2", {"partial_rotary_factor": 0.5}, None),
    ("llama2", WINDOW | {"max_window_layers": 0}, None),
    ("llama3", {"rms_norm_eps": ABSENT, "hidden_act": ABSENT, "is_causal": True}, None),
    ("llama2", {"rms_norm_eps": 0.01, "pretraining_tp": 2, "rope_interleaved": False}, None),
    ("llama2", {"tie_word_embeddings": True}, None),
    ("llama2", {"hidden_act": "relu"}, "hidden_act"),
    ("mistral", {"use_sliding_window": False}, None),
    ("mistral", {"sliding_window": None, "head_dim": None}, None),
    ("mistral", ALTERNATING, "layer_types"),
    ("qwen2", {"sliding_window": 9, "max_window_layers": 0, "layer_types": ABSENT}, None),
    ("qwen2", WINDOW | {"max_window_layers": 1, "layer_types": ABSENT}, "sliding_window"),
    ("qwen3", WINDOW | ALTERNATING, "layer_types"),
    ("smollm3", WINDOW | {"layer_types": ABSENT}, "sliding_window"),
    ("smollm3", {"no_rope_layers": [0, 1, 1, 0]}, "no_rope_layers"),
    ("smollm3", {"no_rope_layers": None, "no_rope_layer_interval": 2}, "no_rope_layers"),
    ("gpt2", {"scale_attn_weights": False}, "scale_attn_weights"),
    ("gpt2", {"scale_attn_by_inverse_layer_idx": True}, "scale_attn_by_inverse_layer_idx"),
    ("gpt2", {"reorder_and_upcast_attn": True, "layer_norm_epsilon": 0.01}, None),
]


def check_folder_and_its_gguf(folder, lost, llama_cpp, tmp_path):
    model = loaded(folder)
    expected = small_models.reference(model, TOKENS)
    assert distance(logits(folder, TOKENS, tmp_path), expected) < TOLERANCE

    file = tmp_path / "model.gguf"
    command = ("quantize", folder, "--type", "f16", "--output", file)
    if lost:
        assert lost in last_error(*command)
        assert not file.exists()
        return
    output(*command)
    assert distance(logits(file, TOKENS, tmp_path), expected) < ROUNDED_TOLERANCE
    # llama.cpp has no window here, so the context that the file gives it must end in time.
    reader = gguf.GGUFReader(file)
    architecture = reader.fields["general.architecture"].contents()
    rows = slice(reader.fields[f"{architecture}.context_length"].contents())
    assert distance(llama_cpp(file)[0][rows], expected[rows]) < ROUNDED_TOLERANCE


@pytest.mark.parametrize(("variant", "changes", "lost"), HONOURED)
def test_a_setting_of_a_folder_is_honoured(variant, changes, lost, llama_cpp, tmp_path):
    check_folder_and_its_gguf(edited_folder(variant, changes, tmp_path), lost, llama_cpp, tmp_path)


@pytest.mark.parametrize(
    ("variant", "key", "used", "lost"),
    [
        ("llama2", "attention_bias", True, None),
        ("llama2", "mlp_bias", True, None),
        ("llama2", "attention_bias", False, None),
        ("qwen3", "attention_bias", True, "attention_bias"),
        ("smollm3", "mlp_bias", True, "mlp_bias"),
    ],
)
def test_stored_biases_count_if_the_settings_say_so(variant, key, used, lost, llama_cpp, tmp_path):
    folder = edited_folder(variant, {key: used}, tmp_path, **{key: True})
    check_folder_and_its_gguf(folder, lost, llama_cpp, tmp_path)


def test_a_scaling_lengthens_the_context(tmp_path):
    folder = edited_folder("qwen2", scaled(), tmp_path, max_position_embeddings=256)
    tokens = small_models.tokens(1024)
    expected = small_models.reference(loaded(folder), tokens)
    assert distance(logits(folder, tokens, tmp_path), expected) < TOLERANCE


@pytest.mark.parametrize(
    ("variant", "changes"),
    [
        ("llama2", {"is_causal": False}),
        ("llama2", {"rms_norm_eps": None}),
        ("llama2", {"hidden_act": None}),
        ("qwen2", {"tie_word_embeddings": False}),
        ("qwen2", {"layer_types": ["chunked_attention"] * 2}),
        ("qwen2", {"layer_types": ["full_attention"]}),
        ("qwen2_yarn", {"partial_rotary_factor": 0.5}),
        ("smollm3", {"no_rope_layers": [1]}),
        ("gpt2", {"layer_norm_epsilon": None}),
        ("gpt2", {"add_cross_attention": True}),
    ],
)
def test_a_setting_of_a_folder_is_refused_by_name(variant, changes, tmp_path):
    assert next(iter(changes)) in refused(edited_folder(variant, changes, tmp_path), tmp_path)


def gguf_with(model, keys, vocabulary, tmp_path):
    """A dot at the start of a key stands for the architecture."""

    def extend(writer):
        small_tokenizers.add_to_gguf(writer, vocabulary, "llama-bpe")
        setters = {
            bool: writer.add_bool,
            int: writer.add_uint32,
            float: writer.add_float32,
            str: writer.add_string,
        }
        for key, value in keys.items():
            setters[type(value)](writer.arch + key if key.startswith(".") else key, value)

    return small_models.write_gguf(model, tmp_path / "model.gguf", extend=extend)


@pytest.mark.parametrize(
    ("variant", "keys"),
    [
        ("qwen2_yarn", {".rope.scaling.yarn_attn_factor": 0.878}),
        ("qwen2_yarn", {".rope.scaling.yarn_beta_fast": 4.0, ".rope.scaling.yarn_ext_factor": 0.5}),
        ("qwen2_yarn", {".rope.scaling.yarn_log_multiplier": 0.1}),
        ("qwen2_yarn", {".rope.scaling.attn_factor": 0.8}),
        ("llama3", {".rope.scaling.attn_factor": 1.2, ".attention.causal": True}),
        ("llama2", {".rope.scale_linear": 2.0}),
        ("llama2", {".rope.scaling.type": "none", ".rope.scaling.factor": 2.0}),
        ("llama2", {".attention.scale": 0.5, ".attention.clamp_kqv": 0.1, ".logit_scale": 2.0}),
        ("qwen3", {".attention.sliding_window": 9}),
        ("smollm3", {".rope.scaling.type": "yarn", ".rope.scaling.factor": 4.0}),
        ("gpt2", {".rope.scaling.attn_factor": 0.8}),
    ],
)
def test_a_key_of_gguf_counts_as_in_llama_cpp(variant, keys, llama_cpp, vocabulary, tmp_path):
    model = small_models.make(variant)
    if head_size := getattr(model.config, "head_dim", None):
        keys = keys | {".attention.value_length": head_size}
    file = gguf_with(model, keys, vocabulary, tmp_path)
    assert distance(logits(file, TOKENS, tmp_path), llama_cpp(file)[0]) < TOLERANCE


@pytest.mark.parametrize(
    ("key", "value"),
    [
        (".attention.causal", False),
        (".attention.value_length", 16),
        (".rope.dimension_count", 16),
        (".expert_count", 8),
        (".nextn_predict_layers", 1),
    ],
)
def test_a_key_of_gguf_is_refused_by_name(key, value, vocabulary, tmp_path):
    file = gguf_with(small_models.make("qwen2"), {key: value}, vocabulary, tmp_path)
    assert f"qwen2{key}" in refused(file, tmp_path)


def test_a_file_of_release_1_0_keeps_its_yarn_factors(vocabulary, tmp_path):
    rope = small_models.YARN_ROPE | {"beta_fast": 4.0, "attention_factor": 0.878}
    model = small_models.make("qwen2", rope_parameters=rope)
    keys = {
        "general.file_type": 1,
        "general.quantization_version": 2,
        ".vocab_size": small_models.VOCABULARY,
        ".attention.key_length": 32,
        ".attention.value_length": 32,
        ".rope.dimension_count": 32,
        ".rope.scaling.yarn_beta_fast": 4.0,
        ".rope.scaling.yarn_beta_slow": 1.0,
        ".rope.scaling.yarn_attn_factor": 0.878,
    }
    file = gguf_with(model, keys, vocabulary, tmp_path)
    expected = small_models.reference(model, TOKENS)
    assert distance(logits(file, TOKENS, tmp_path), expected) < TOLERANCE
    output("quantize", file, "--type", "f16", "--output", tmp_path / "again.gguf")
    assert distance(logits(tmp_path / "again.gguf", TOKENS, tmp_path), expected) < ROUNDED_TOLERANCE


def test_a_gguf_file_ends_at_the_tokens_at_which_llama_cpp_does(llama_cpp, tmp_path):
    vocabulary = small_tokenizers.byte_level("llama-bpe", small_models.VOCABULARY - 4)
    vocabulary.add_special_tokens(["<|eot_id|>", "<|fim_pad|>", "<|file_sep|>", "<|other|>"])
    keys = {"tokenizer.ggml.eom_token_id": 100}
    file = gguf_with(small_models.make("qwen2"), keys, vocabulary, tmp_path)
    assert vocabulary.token_to_id("<|endoftext|>") in ends_of(file)
    assert ends_of(file) == llama_cpp(file)[1]


def test_an_ordinary_word_that_looks_like_an_end_stays_text(vocabulary, tmp_path):
    vocabulary = tokenizers.Tokenizer.from_str(vocabulary.to_str())
    vocabulary.add_tokens(["</s>"])
    writer = gguf.GGUFWriter(tmp_path / "vocabulary.gguf", "qwen2")
    small_tokenizers.add_to_gguf(writer, vocabulary, "qwen2")
    tokenizer = Tokenizer(small_models.finish(writer, tmp_path / "vocabulary.gguf"))
    assert vocabulary.token_to_id("</s>") not in tokenizer.encode("<s>old</s>")


def test_the_ends_of_a_folder_reach_its_gguf_file(llama_cpp, vocabulary, tmp_path):
    folder = edited_folder("llama2", {}, tmp_path)
    vocabulary.save(str(folder / "tokenizer.json"))
    file = tmp_path / "model.gguf"
    command = ("quantize", folder, "--type", "f16", "--output", file)
    edit(folder / "generation_config.json", {"eos_token_id": [0, 2, 100, 101]})
    output(*command)
    assert ends_of(folder) == ends_of(file) == llama_cpp(file)[1] == {0, 2, 100, 101}
    edit(folder / "generation_config.json", {"eos_token_id": [100, 101, 102, 103]})
    assert "eos_token_id" in last_error(*command)


def test_suppressed_tokens_are_never_generated(tmp_path):
    folder = edited_folder("llama2", {}, tmp_path)
    best = np.argsort(-small_models.reference(loaded(folder), TOKENS)[-1]).tolist()
    rules = {"suppress_tokens": best[:1], "bad_words_ids": [best[1:2]]}
    edit(folder / "generation_config.json", rules | {"_from_model_config": ABSENT})
    expected = loaded(folder).generate(torch.tensor([TOKENS]), max_new_tokens=1)[0, -1]
    output("quantize", folder, "--type", "f16", "--output", tmp_path / "model.gguf")
    for path in (folder, tmp_path / "model.gguf"):
        session = Session(path)
        session.feed(TOKENS)
        assert session.likeliest() == expected == best[2]
    edit(folder / "generation_config.json", {"sequence_bias": [[[5], 1.0]]})
    assert "sequence_bias" in refused(folder, tmp_path)


NUMBERED_TOKENS = {
    number: {"content": content, "special": True, "rstrip": number == 3}
    for number, content in [*enumerate(small_tokenizers.SPECIAL), (900, "<s>")]
}


@pytest.mark.parametrize(
    ("variant", "style", "settings"),
    [
        ("llama2", "legacy", {"tokenizer_class": "LlamaTokenizer"}),
        ("llama2", "first", {"tokenizer_class": "LlamaTokenizer", "legacy": True}),
        ("llama2", "first", {"tokenizer_class": "LlamaTokenizer", "add_prefix_space": False}),
        ("mistral", "first", {"tokenizer_class": "LlamaTokenizer", "legacy": True}),
        ("llama2", "first", {"tokenizer_class": "LlamaTokenizer", "add_bos_token": False}),
        ("mistral", "legacy", {"eos_token": "</s>", "add_eos_token": True}),
        ("qwen2", "qwen2", {"bos_token": "<|im_start|>", "add_bos_token": True}),
        ("gpt2", "gpt-2", {"add_prefix_space": True}),
        ("qwen2", "qwen2", {"additional_special_tokens": ["</div>", "<s>"]}),
        ("qwen3", "qwen2", {"added_tokens_decoder": NUMBERED_TOKENS}),
    ],
)
def test_tokenizer_config_counts_as_in_transformers(variant, style, settings, tmp_path):
    tokenizer = (
        small_tokenizers.converted(small_tokenizers.sentence_piece(), style)
        if style in ("first", "legacy")
        else small_tokenizers.byte_level(style)
    )
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    edit(tmp_path / "config.json", {"model_type": small_models.VARIANTS[variant][0]})
    edit(tmp_path / "tokenizer_config.json", settings)
    ours, theirs = Tokenizer(tmp_path), transformers.AutoTokenizer.from_pretrained(tmp_path)
    for line in small_tokenizers.lines(100):
        assert ours.encode(line) == theirs.encode(line), line


@pytest.mark.parametrize("matrix_type", ["BF16", "Q8_0", "Q4_0"])
@pytest.mark.parametrize(
    ("variant", "grown", "shrunk"),
    [("llama3", "v_proj", "o_proj"), ("qwen2", "k_proj", "q_proj"), ("qwen3", "k_norm", "q_norm")],
)
def test_keys_and_values_may_pass_the_largest_f16(variant, grown, shrunk, matrix_type, tmp_path):
    model = small_models.make(variant)
    attention = model.model.layers[1].self_attn
    for name, factor in ((grown, 2.0**16), (shrunk, 2.0**-16)):
        for parameter in getattr(attention, name).parameters():
            parameter.data *= factor
    file = small_models.write_gguf(model, tmp_path / "model.gguf", matrix_type)
    peaks = []
    getattr(attention, grown).register_forward_hook(lambda *call: peaks.append(call[2].abs().max()))
    expected = small_models.reference(model, TOKENS)
    assert peaks[0] > 65504
    for way in ((), ("--step",), ("--cache-type=f16",)):
        assert distance(logits(file, TOKENS, tmp_path, *way), expected) < ROUNDED_TOLERANCE


def test_only_a_layer_that_needs_it_has_a_wide_cache(tmp_path):
    def bytes_a_token(model, name):
        session = Session(small_models.write_gguf(model, tmp_path / name, "Q8_0"), f16_cache=True)
        session.feed([1])
        return session.cache_bytes()

    model = small_models.make("gpt2")
    row = 2 * model.config.hidden_size
    assert bytes_a_token(model, "ordinary.gguf") == row * (2 + 2)
    model.transformer.h[1].attn.c_attn.bias.data[-1] = 70000
    assert bytes_a_token(model, "large.gguf") == row * (2 + 4)


def test_weights_that_a_type_cannot_hold_are_refused(tmp_path):
    model = small_models.make("llama2")
    model.model.layers[0].self_attn.v_proj.weight.data[0, 0] = 70000
    model.save_pretrained(tmp_path / "folder")
    command = ("quantize", tmp_path / "folder", "--output", tmp_path / "model.gguf", "--type")
    assert "blk.0.attn_v.weight reaches 70000" in last_error(*command, "f16")
    output(*command, "bf16")
