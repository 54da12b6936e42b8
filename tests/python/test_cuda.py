"""The CUDA plugin without a GPU: its kernels run on the emulator, under the conformance suite."""

import json
import os

import pytest
from programs import BUILD, PLUGINS, TEST_PLUGINS, run

PLUGIN = PLUGINS / "libtenon_cuda.so"
EMULATOR = TEST_PLUGINS / "cuda/emulator"
ARCHITECTURES = TURING, AMPERE, HOPPER = 75, 80, 90

pytestmark = pytest.mark.skipif(
    not (PLUGIN.exists() and (EMULATOR / "libcuda.so.1").exists()),
    reason="the CUDA plugin is not built, or NVRTC is missing",
)
long = pytest.mark.skipif("TENON_TEST_LONG" not in os.environ, reason="./dev test --long runs it")


@pytest.fixture
def conform(tmp_path, tmp_path_factory):
    """Asserts that the suite passes, and returns the names of the kernels that it launched."""

    def run_suite(architecture, *words, timeout=600):
        report, trace = tmp_path / "report.json", tmp_path / "trace"
        done = run(
            *("--plugin", PLUGIN, "--json", report, "--timeout", 600, *words),
            *("--cache", tmp_path_factory.getbasetemp() / "emulated_cuda"),
            program=BUILD / "bin/tenon-conformance",
            timeout=timeout,
            LD_LIBRARY_PATH=EMULATOR,
            TENON_TEST_CUDA_ARCHITECTURE=architecture,
            TENON_TEST_CUDA_TRACE=trace,
        )
        assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
        assert f"Emulated sm_{architecture}" in done.stdout
        assert json.loads(report.read_text())["counts"]["passed"] > 0
        return {line.split()[0] for line in trace.read_text().splitlines()}

    return run_suite


# Cases, and kernels that they must launch.
ON_EACH_ARCHITECTURE = {
    "quantized/q6_k/one_row": "matmul_few",
    "quantized/q4_k/few_rows": "matmul_few",
    "attention/f16/llama/1_queries": "attention_tiled",
    "attention/f16/pages/5_queries": "attention_tiled",
}
ON_ONE_ARCHITECTURE = [
    (TURING, "matmul/f16_f16/130x136x192", "matmul_many"),
    (TURING, "attention/f16/window/70_queries", "attention_tiled"),
    (TURING, "fused/skip_layer_norm/f32/1x4096", "normalize"),
    (AMPERE, "matmul/bf16_bf16/130x136x192", "matmul_many"),
    (AMPERE, "matmul/f32_f32/130x136x192", "matmul_exact"),
    (AMPERE, "fused/norm_qkv_bias_rope_cache/q4_0/1_rows", "matmul_few"),
    (AMPERE, "attention/f16/exact/5_queries", "attention_exact"),
    (TURING, "hybrid/indexed_matmul/q4_k/many_tokens", "expert_order matmul_many"),
    (AMPERE, "hybrid/indexed_matmul/f32/many_tokens", "expert_sort expert_tiles"),
    (AMPERE, "hybrid/indexed_matmul/mxfp4/one_token", "matmul_few"),
    (AMPERE, "hybrid/indexed_matmul/sparse/swiglu", "expert_order expert_stream"),
    (HOPPER, "hybrid/indexed_matmul/uneven_experts", "expert_order matmul_hopper"),
    (AMPERE, "hybrid/top_k/softmax/masked", "top_k"),
    (AMPERE, "hybrid/heads/interleaved", "heads"),
    (AMPERE, "hybrid/linear_attention/long/forgets", "linear_terms linear_scan"),
    (AMPERE, "fused/router/f32/1_rows", "matmul_narrow"),
    (AMPERE, "fused/router/f32/512_rows", "matmul_exact"),
    (AMPERE, "hybrid/convolution/3_tokens", "causal_convolution"),
    (HOPPER, "vision/convolution/f16/stem", "elements convolution"),
    (AMPERE, "vision/convolution/f16/deep", "convolution join_windows"),
    (TURING, "vision/convolution/i8/fused", "convolution_tiled"),
    (AMPERE, "vision/depthwise/f16/fused", "depthwise"),
    (AMPERE, "vision/sort/2x3x33", "merge_sort"),
    (AMPERE, "vision/scan/sum/2x3x33", "scan"),
    (AMPERE, "hybrid/linear_attention/3_tokens", "linear_attention"),
    (AMPERE, "hybrid/attention/both/70_queries", "attention_tiled"),
    (AMPERE, "quantized/q4_k/gather", "elements"),
    (AMPERE, "quantized/i8_16_f16_tensor_f32/quantize/partial_block", "quantize peak"),
    (AMPERE, "rope/halves/f16", "rope"),
    (AMPERE, "reduce/arg_maximum/not_finite", "reduce"),
    (AMPERE, "program/plane/ballot/i32/256", "program"),
    (AMPERE, "extensions/faults/sticky", "fault"),
    (HOPPER, "matmul/f16_f16/130x136x192", "matmul_hopper"),
    (HOPPER, "matmul/i8_i8/130x136x192", "matmul_hopper"),
    (HOPPER, "matmul/f8_e4m3_f8_e4m3/tf32", "matmul_hopper"),
    (HOPPER, "matmul/bf16_into_bf16/deep", "matmul_hopper"),
    (HOPPER, "quantized/q4_k/matmul/129x200x512", "matmul_hopper pack stage"),
    (HOPPER, "quantized/q4_k/matmul/8x256x1024", "matmul_held"),
    (HOPPER, "attention/f16/llama/70_queries", "attention_hopper"),
    (HOPPER, "hybrid/attention/ragged/window_and_sinks", "attention_hopper attention_tiled"),
    (AMPERE, "hybrid/attention/ragged/fp8", "attention_tiled"),
    (HOPPER, "attention/f16/decode/1025_keys", "attention_tiled"),
    (HOPPER, "fused/norm_swiglu/q4_k/16_rows", "matmul_held"),
    (HOPPER, "extensions/replay/", ""),
    (HOPPER, "models/llama/q4_0", ""),
]


@pytest.mark.parametrize(
    ("architecture", "cases", "kernels"),
    [(each, *row) for each in ARCHITECTURES for row in ON_EACH_ARCHITECTURE.items()]
    + ON_ONE_ARCHITECTURE,
)
def test_emulated_kernels_agree_with_the_reference(conform, architecture, cases, kernels):
    assert conform(architecture, "--filter", cases) >= set(kernels.split())


GROUPS = [
    "models/",
    "features/",
    "program/plane/",
    "program/sync/",
    "random/program/",
    "quantized/q4_k/",
    "attention/f16/llama/",
    "fused/norm_swiglu/",
]


@long
@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("cases", GROUPS)
def test_whole_groups_of_cases_pass(conform, architecture, cases):
    conform(architecture, "--filter", cases, timeout=3600)
