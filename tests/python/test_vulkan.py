"""The Vulkan plugin on a software driver, under the validation layers."""

import functools
import json
import os

import pytest
from programs import BUILD, PLUGINS, PROFILES, as_json, distance, logits, output, run

LONG = "TENON_TEST_LONG" in os.environ
long = pytest.mark.skipif(not LONG, reason="./dev test --long runs it")

LAYERS = {
    "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
    "VK_KHRONOS_VALIDATION_VALIDATE_SYNC": "true",
    "VK_KHRONOS_VALIDATION_REPORT_FLAGS": "error,warn",
}
NO_PLANES = "disable=planes,device_memory_scope,unified_memory"


@functools.cache
def layers_load():
    return (
        'Insert instance layer "VK_LAYER_KHRONOS_validation"'
        in run("devices", VK_LOADER_DEBUG="layer", **LAYERS).stderr
    )


@pytest.fixture(scope="module")
def device():
    for each in as_json("devices")["devices"]:
        if each["plugin"] == "vulkan" and each["class"] == "software":
            return each
    pytest.skip("there is no Vulkan plugin, or no software driver for it")


@pytest.fixture(scope="module")
def certify(device, tmp_path_factory):
    """Runs the suite, expects no failure and no word from the layers, and returns the report."""
    folder = tmp_path_factory.mktemp("vulkan")

    def run_suite(*words, settings=(), **variables):
        done = run(
            *("--plugin", PLUGINS / "libtenon_vulkan.so", "--device", device["id"].split(":")[1]),
            *("--json", folder / "report.json", "--cache", folder / "cache", "--timeout", 1200),
            *(word for setting in settings for word in ("--setting", setting)),
            *words,
            program=BUILD / "bin/tenon-conformance",
            timeout=4 * 3600 if LONG else 600,
            MESA_SHADER_CACHE_DIR=folder / "driver",
            **LAYERS,
            **variables,
        )
        said = done.stdout + done.stderr
        assert done.returncode == 0, said
        assert "Validation " not in said, said
        report = json.loads((folder / "report.json").read_text())
        assert report["counts"]["passed"] > 0
        return report

    return run_suite


def test_the_layers_are_heard(device):
    if not layers_load():
        pytest.skip("the validation layers are not installed, so the other tests run without them")
    talkative = LAYERS | {"VK_KHRONOS_VALIDATION_REPORT_FLAGS": "info"}
    done = run(
        *("--plugin", PLUGINS / "libtenon_vulkan.so", "--filter", "contract/events/again"),
        program=BUILD / "bin/tenon-conformance",
        **talkative,
    )
    assert "Validation " in done.stdout + done.stderr
    assert "SYNCHRONIZATION" in (done.stdout + done.stderr).upper()


# One case or a few of each kernel, with the settings that select its tier.
SAMPLES = [
    ((), "contract/"),
    ((), "extensions/"),
    ((), "features/"),
    ((), "program/"),
    ((), "known/constant/"),
    ((), "known/subnormals/"),
    ((), "reduce/arg_maximum/f32/"),
    ((), "softmax/masked"),
    ((), "rope/halves/partial"),
    ((), "matmul/i8_i8/batch"),
    ((), "quantized/q4_0/quantize/"),
    ((), "quantized/q3_k/one_row"),
    ((), "fused/qkv_mixed_formats/q4_0/1_rows"),
    ((), "fused/norm_swiglu/q4_k/512_rows"),
    ((), "fused/skip_norm_matmul/f16/1_rows"),
    ((), "attention/f16/decode/1025_keys"),
    ((), "attention/f32/pages/70_queries"),
    ((), "hybrid/top_k/8_of_128"),
    ((), "hybrid/indexed_matmul/q6_k/"),
    ((), "hybrid/convolution/3_tokens"),
    ((), "hybrid/linear_attention/3_tokens"),
    ((), "hybrid/attention/both/"),
    ((), "vision/convolution/i8/stem"),
    ((), "vision/depthwise/f32/fused"),
    ((), "vision/sort/3x1025"),
    ((), "vision/scan/product/segments"),
    (("emulate=matrices",), "vision/convolution/f16/deep"),
    (("emulate=dot",), "fused/norm_swiglu/q4_k/1_rows"),
    (("emulate=dot",), "quantized/q6_k/few_rows"),
    (("emulate=dot",), "known/outlier/"),
    (("emulate=matrices",), "known/activations_past_f16/q4_k/64"),
    (("emulate=matrices",), "hybrid/indexed_matmul/swiglu/many_tokens"),
    (("emulate=matrices",), "hybrid/indexed_matmul/extreme_scales"),
    (("emulate=matrices",), "attention/f16/odd_sizes/70_queries"),
    ((NO_PLANES,), "contract/transfers/"),
    ((NO_PLANES,), "program/plane"),
    ((NO_PLANES,), "attention/f16/decode/1025_keys"),
    ((NO_PLANES,), "fused/norm_matmul/f16/1_rows"),
]


@pytest.mark.parametrize(("settings", "cases"), SAMPLES, ids=lambda each: "".join(each))
def test_a_sample_of_the_suite_passes(certify, settings, cases):
    certify("--filter", cases, "--default-schedules", settings=settings)


@pytest.mark.parametrize("bits", [128, 256, 512])
def test_no_kernel_assumes_a_plane_width(certify, bits):
    report = certify("--filter", "known/plane_width/", LP_NATIVE_VECTOR_WIDTH=bits)
    if f"{bits} bits" not in report["device"]:
        pytest.skip(f"the driver has no planes of {bits // 32}")
    assert report["counts"]["passed"] == 2


def test_a_damaged_or_unwritable_kernel_cache_costs_only_time(device):
    tests = BUILD / "tests/bin/core_tests"
    shown = output("--gtest_filter=KernelCache.*", program=tests, TENON_TEST_DEVICE=device["id"])
    assert "[  PASSED  ] 3 tests" in shown


@long
def test_the_plugin_is_certified(certify):
    report = certify()
    assert report["certified"]
    assert report["profiles"] == PROFILES


@long
@pytest.mark.parametrize(
    ("setting", "cases"),
    [
        *(("emulate=dot,matrices", c) for c in ("quantized/q4_k/", "known/", "attention/f16/w")),
        *((NO_PLANES, c) for c in ("program/", "known/", "reduce/", "attention/f16/", "_norm/")),
        *(("compute_units=128", c) for c in ("/q4_k/", "matmul/f32_f32/2", "attention/f16/l")),
    ],
)
def test_each_tier_passes(certify, setting, cases):
    certify("--filter", cases, "--default-schedules", settings=[setting])


@long
def test_a_real_model_runs_natively_and_agrees_with_the_cpu(device, tmp_path):
    done = run("download", "hf:HuggingFaceTB/SmolLM2-135M-Instruct")
    if done.returncode != 0:
        pytest.skip(done.stderr.splitlines()[-1])
    model = done.stdout.strip()
    tokens = as_json("tokenize", model, "The river bends twice before it reaches the sea. " * 2)
    expected = logits(model, tokens["tokens"], tmp_path, device="cpu")
    for length, way in ((1, ("--step",)), (len(expected), ())):
        plan = as_json("explain", model, "--length", length, "--device", device["id"], "--strict")
        assert {(each["device"], each["native"]) for each in plan["launches"]} == {
            (device["id"], True)
        }
        got = logits(model, tokens["tokens"], tmp_path, *way, device=device["id"])
        assert distance(got, expected) < 3e-2
