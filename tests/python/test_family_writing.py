"""The GGUF files that `tenon quantize` writes from folders of the newer families."""

import llama_source
import pytest
import small_models
import torch
from programs import DEVICE, distance, logits, output, run
from small_families import FAMILIES, YARN, edit_config, make, save

pytestmark = pytest.mark.skipif(DEVICE != "cpu", reason="the CPU writes files")

TOKENS = small_models.tokens(40)
TOLERANCE = 1e-3
# llama.cpp rounds activations to the type of the weights.
LLAMA_TOLERANCE = 3e-2
EXACT = ("--precision=exact", "--cache-type=f32")
# The installed llama.cpp is older than this architecture.
UNKNOWN_TO_LLAMA = {"qwen4_exp"}
# It ignores Phi-3's window and gpt-oss's yarn_truncate.
# Its rounding would change one of Gemma's choices of experts.
AS_LLAMA_HAS_IT = {
    "gemma4_moe": {"top_k_experts": 7},
    "phi3": {"sliding_window": None},
    "gpt_oss": {"rope_parameters": YARN | {"factor": 32.0, "truncate": True}},
}
VARIANTS = [
    *((family, {}) for family in FAMILIES if family != "qwen4_exp"),
    ("qwen4_exp", {"ple_embed_dim": 96}),
    ("gemma3", {"layer_types": ["full_attention", "sliding_attention"] * 3}),
    (
        "glm4_moe_lite",
        {"rope_parameters": YARN | {"factor": 4.0, "mscale": 1.0, "mscale_all_dim": 1.0}},
    ),
]


@pytest.fixture(scope="module")
def llama_cpp(tmp_path_factory):
    return llama_source.logits_program(tmp_path_factory.mktemp("llama"))


def written(family, changes, tmp_path):
    """A model whose weights f16 holds exactly, and its file in that type."""
    model = make(family, **changes)
    with torch.no_grad():
        for tensor in model.parameters():
            tensor.copy_(tensor.half())
    file = tmp_path / "model.gguf"
    output("quantize", save(model, tmp_path / "model"), "--type", "f16", "--output", file)
    return small_models.reference(model, TOKENS), file


@pytest.mark.parametrize(("family", "changes"), VARIANTS)
def test_a_written_file_gives_the_logits_of_transformers(family, changes, tmp_path):
    expected, file = written(family, changes, tmp_path)
    assert distance(logits(file, TOKENS, tmp_path, *EXACT), expected) < TOLERANCE


@pytest.mark.parametrize("family", sorted(set(FAMILIES) - UNKNOWN_TO_LLAMA))
def test_llama_cpp_reads_a_written_file(family, llama_cpp, tmp_path):
    expected, file = written(family, AS_LLAMA_HAS_IT.get(family, {}), tmp_path)
    assert distance(llama_source.logits(llama_cpp, file, TOKENS)[0], expected) < LLAMA_TOLERANCE


@pytest.mark.parametrize("family", ["qwen3_5_moe", "gpt_oss", "glm4_moe_lite", "nemotron_h_moe"])
def test_a_folder_and_its_f16_file_are_quantized_alike(family, tmp_path):
    _, file = written(family, {}, tmp_path)
    results = []
    for source in (tmp_path / "model", file):
        output("quantize", source, "--type", "q4_k_m", "--output", tmp_path / "small.gguf")
        results.append(logits(tmp_path / "small.gguf", TOKENS, tmp_path, *EXACT))
    assert (results[0] == results[1]).all()


@pytest.mark.parametrize(
    ("family", "changes", "edits"),
    [
        ("qwen3_moe", {"norm_topk_prob": False}, {}),
        ("qwen3_moe", {"mlp_only_layers": [1]}, {}),
        ("qwen3_5", {"linear_value_head_dim": 8}, {}),
        ("gemma3", {"query_pre_attn_scalar": 7}, {}),
        ("glm4_moe_lite", {"rope_interleave": False}, {}),
        ("lfm2", {"conv_bias": True}, {}),
        ("nemotron_h", {}, {"time_step_limit": [0.1, 2]}),
        ("qwen4_exp", {"output_gate_type": "silu"}, {}),
        ("qwen4_exp", {"ple_embed_dim": 128}, {}),
    ],
)
def test_a_setting_that_gguf_cannot_hold_is_named(family, changes, edits, tmp_path):
    folder = save(make(family, **changes), tmp_path / "model")
    edit_config(folder, **edits)
    done = run("quantize", folder, "--type", "f16", "--output", tmp_path / "model.gguf")
    assert done.returncode == 1
    assert next(iter(changes | edits)) in done.stderr
    assert not (tmp_path / "model.gguf").exists()
