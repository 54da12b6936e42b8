"""The OpenCL plugin on PoCL and under Oclgrind, and its GPU kernels through offline compilers."""

import json
import os
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from programs import BUILD, PLUGINS, PROFILES, as_json, distance, logits, output, refusal, run

PLUGIN = PLUGINS / "libtenon_opencl.so"
OCLGRIND = Path("/usr/lib/oclgrind/liboclgrind-rt-icd.so")
LONG = "TENON_TEST_LONG" in os.environ

pytestmark = pytest.mark.skipif(not PLUGIN.exists(), reason="the OpenCL plugin is not built")
long = pytest.mark.skipif(not LONG, reason="./dev test --long runs it")

EMULATED = "emulate=dot,matrices"
PLAINEST = "disable=planes,half,exact_division,device_memory_scope,command_buffers,packing"


def in_parallel(function, items):
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return list(pool.map(function, items))


@pytest.fixture(scope="module", autouse=True)
def own_driver_cache(tmp_path_factory):
    """PoCL would otherwise compile each kernel twice: for its binary, and for its launch."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("POCL_CACHE_DIR", str(tmp_path_factory.mktemp("pocl")))
        patch.setenv("POCL_WORK_GROUP_SPECIALIZATION", "0")
        patch.setenv("TENON_STRATEGY", "default")
        yield


@pytest.fixture(scope="module")
def device():
    for each in as_json("devices")["devices"]:
        if each["plugin"] == "opencl" and each["class"] == "software":
            return each["id"]
    pytest.skip("there is no OpenCL driver for the CPU, such as PoCL")


@pytest.fixture(scope="module")
def oclgrind():
    if not OCLGRIND.exists():
        pytest.skip("Oclgrind is not installed")
    return {"OCL_ICD_VENDORS": OCLGRIND, "OCLGRIND_DATA_RACES": 1, "OCLGRIND_CHECK_API": 1}


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    """Runs the conformance suite, and returns the finished process and the report."""
    cache = tmp_path_factory.mktemp("kernels")

    def run_suite(device, *words, settings=(), **variables):
        report = cache / f"{os.urandom(8).hex()}.json"
        done = run(
            *("--plugin", PLUGIN, "--device", device.split(":")[1], "--json", report),
            *("--cache", cache, "--timeout", 1200),
            *(word for setting in settings for word in ("--setting", setting)),
            *words,
            program=BUILD / "bin/tenon-conformance",
            timeout=4 * 3600 if LONG else 600,
            **variables,
        )
        assert report.exists(), done.stdout + done.stderr
        return done, json.loads(report.read_text())

    return run_suite


def check_samples(suite, device, samples, **variables):
    """Each sample is a filter and its settings. Nothing may fail, and no driver may speak."""

    def check(sample):
        cases, *settings = sample
        words = ("--filter", cases, "--default-schedules", "--jobs", 1)
        done, report = suite(device, *words, settings=settings, **variables)
        assert done.returncode == 0, done.stdout
        assert done.stderr == "", sample
        assert report["counts"]["passed"] > 0, sample
        return report["device"]

    return set(in_parallel(check, samples))


def test_a_sample_of_the_suite_passes(suite, device):
    samples = [
        ("contract/",),
        ("extensions/",),
        ("extensions/replay/", PLAINEST),
        ("features/",),
        ("known/constant/divisor",),
        ("far/transfers/31_bits/",),
        ("program/plane/sum/f32/64", PLAINEST),
        ("fused/norm_qkv_bias_rope_cache/q4_k/1_rows",),
        ("fused/norm_swiglu/f16/512_rows",),
        ("attention/f16/decode/1025_keys",),
        ("attention/f32/pages/70_queries",),
        ("hybrid/top_k/8_of_128",),
        ("hybrid/indexed_matmul/q4_k/one_token",),
        ("hybrid/indexed_matmul/q4_k/many_tokens",),
        ("hybrid/linear_attention/3_tokens",),
        ("hybrid/attention/both/70_queries",),
        ("vision/convolution/f32/fused",),
        ("vision/pool/maximum/strided",),
        ("quantized/q4_0/quantize/awkward_rows",),
        ("quantized/q8_0/quantize/awkward_rows", PLAINEST),
        ("known/activations_past_f16/q4_k/1", EMULATED),
        ("known/outlier/", EMULATED),
        ("known/activations_past_f16/f16/64", EMULATED),
        ("hybrid/indexed_matmul/swiglu/many_tokens", EMULATED),
    ]
    check_samples(suite, device, samples)


def test_no_kernel_assumes_a_width_of_planes_or_cubes(suite, device):
    """A driver that offers no such planes runs without, so cubes of several sizes stand in."""
    widths = (8, 16, 32, 64, 128) if LONG else (8, 128)
    samples = [
        ("known/plane_width/", f"plane_width={width}", f"max_cube_size={max(width, 32)}")
        for width in widths
    ]
    check_samples(suite, device, samples)


def test_oclgrind_finds_no_race_and_no_stray_access(suite, oclgrind):
    samples = [
        ("extensions/replay/",),
        ("map/add/f32/edges",),
        ("rope/halves/partial",),
        ("reduce/arg_maximum/f32/2x1025",),
        ("layer_norm/f32/3x1025",),
        ("softmax/masked",),
        ("program/plane/sum/f32/64",),
        ("matmul/f32_f32/18x48x33",),
        ("matmul/i8_i8/1x97x211",),
        ("quantized/q3_k/matmul/exact_with_partial_block",),
        ("quantized/f4_e2m1_16_f8_e4m3_tensor_f32/quantize/awkward_rows",),
        ("quantized/q6_k/matmul/1x17x768", EMULATED),
        ("quantized/q4_0/matmul/9x33x160", EMULATED),
        ("matmul/f32_f16/18x48x33", EMULATED),
        ("fused/skip_norm_matmul/q4_0/1_rows",),
        ("attention/f16/odd_sizes/1_queries",),
        ("attention/f16/decode/33_keys",),
        ("attention/f16/prefill/17_queries",),
    ]
    assert check_samples(suite, "opencl:0", samples, **oclgrind) == {"Oclgrind Simulator"}


def test_oclgrind_is_heard(suite, oclgrind):
    """A barrier that is defined away leaves races, which it must report."""
    broken = oclgrind | {"OCLGRIND_BUILD_OPTIONS": "-Dbarrier=mem_fence", "OCLGRIND_MAX_ERRORS": 1}
    done, _ = suite("opencl:0", "--filter", "reduce/sum/f32/3x31", **broken)
    assert "data race" in done.stderr


def test_a_failed_build_gives_the_compilers_log(suite, oclgrind):
    broken = oclgrind | {"OCLGRIND_BUILD_OPTIONS": "-Dget_group_id=no_such_name+"}
    done, report = suite("opencl:0", "--filter", "map/negate/f32/edges", **broken)
    assert report["counts"]["failed"] == 1
    assert "building elements" in done.stdout
    assert "no_such_name" in done.stdout


def test_without_a_driver_there_is_a_reason_and_the_cpu_works(tmp_path):
    nothing = {"OCL_ICD_VENDORS": tmp_path, "OCL_ICD_FILENAMES": ""}
    listing = as_json("devices", **nothing)
    assert "opencl" not in {each["plugin"] for each in listing["devices"]}
    (reason,) = (r["reason"] for r in listing["rejected"] if r["path"].endswith(PLUGIN.name))
    assert "install" in reason
    product = ("bench", "matmul", 4, 4, 4, "--type", "f32", "--device")
    assert reason in refusal(*product, "opencl", **nothing)
    assert as_json(*product, "cpu", **nothing)["seconds"] > 0


def test_a_damaged_or_unwritable_kernel_cache_costs_only_time(device):
    tests = BUILD / "tests/bin/core_tests"
    shown = output("--gtest_filter=KernelCache.*", program=tests, TENON_TEST_DEVICE=device)
    assert "[  PASSED  ] 3 tests" in shown


def test_a_software_device_is_never_the_default(device):
    assert as_json("devices")["default"] != device


def test_features_are_claimed_only_where_given(device, oclgrind):
    def features(**variables):
        devices = as_json("devices", **variables)["devices"]
        return {name for d in devices if d["plugin"] == "opencl" for name in d["features"]}

    assert features(**oclgrind) == {"atomics"}  # it has OpenCL 1.2
    assert features(TENON_PLUGINS_OPENCL_DISABLE="planes,device_memory_scope") == {"atomics"}


def tool(*names):
    places = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    for name in names:
        if found := shutil.which(name, path=places):
            return found
    pytest.skip(f"{names[-1]} is not installed")


def compile_tier(tier, folder, pattern, *options):
    """Compiles a transformer layer's kernels to assembly, and returns its files."""
    clang = tool("clang-22", "clang")
    output(tier, folder, program=BUILD / "tests/bin/opencl_write_sources")

    def compile_one(source):
        assembly = source.with_suffix(".s")
        output("-x", "cl", "-O2", "-w", "-S", *options, source, "-o", assembly, program=clang)
        return assembly

    return in_parallel(compile_one, [f for f in folder.glob("*.cl") if re.search(pattern, f.name)])


def test_inline_ptx_assembles(tmp_path):
    ptxas = tool("/usr/local/cuda/bin/ptxas", "ptxas")
    target = ("-cl-std=CL1.2", "--target=nvptx64-nvidia-nvcl", "-march=sm_80", "-nogpulib")
    files = compile_tier("ptx", tmp_path, "" if LONG else r"probe|program|_q4_0\.matmul", *target)
    for file in files:  # the driver brings the built-in functions
        file.write_text(re.sub(r"(?m)^(?=\.func .*\b_Z\d)", ".extern ", file.read_text()))
    in_parallel(lambda f: output("-c", "-arch=sm_90", f, "-o", f"{f}.o", program=ptxas), files)
    for name, instruction in {
        "one_q4_0.matmul_few": "dp4a",
        "few_q4_0.matmul_few": "shfl.sync.bfly",
        "many_q4_0.matmul_matrix": "mma.sync",
        "planes.program": "vote.sync.ballot",
    }.items():
        assert instruction in (tmp_path / f"{name}.s").read_text()


@pytest.mark.parametrize(
    ("tier", "target", "call"),
    [
        ("gcn", ("--target=amdgcn-amd-amdhsa", "-mcpu=gfx90a", "-nogpulib"), "amdgcn.sdot4"),
        ("rdna3", ("--target=amdgcn-amd-amdhsa", "-mcpu=gfx1100", "-nogpulib"), "amdgcn.sudot4"),
        ("khr", ("--target=spir64", "-cl-std=CL3.0"), "dot_4x8packed_ss_int"),
    ],
)
def test_other_vendors_instructions_compile(tier, target, call, tmp_path):
    compile_tier(tier, tmp_path, "" if LONG else r"one_q4_k|planes\.", *target, "-emit-llvm")
    assert call in (tmp_path / "one_q4_k.matmul_few.s").read_text()


@long
def test_the_plugin_is_certified(suite, device):
    done, report = suite(device)
    assert report["certified"], done.stdout
    assert report["profiles"] == PROFILES


@long
def test_each_other_tier_passes(suite, device):
    groups = {
        EMULATED: ("known/", "/q4_k/", "/one_row", "matmul/f32_f16/1", "fused/skip_norm_matmul/"),
        PLAINEST: ("program/", "/quantize/awkward_rows", "quantized/q4_0/"),
        "max_cube_size=32": ("known/", "attention/f16/llama", "fused/norm_swiglu/q4_0/"),
    }
    samples = [(cases, setting) for setting, filters in groups.items() for cases in filters]
    check_samples(suite, device, samples)


@long
def test_a_real_model_runs_natively_and_agrees_with_the_cpu(device, tmp_path):
    done = run("download", "hf:HuggingFaceTB/SmolLM2-135M-Instruct")
    if done.returncode != 0:
        pytest.skip(done.stderr.splitlines()[-1])
    model = done.stdout.strip()
    prompt = "Past the last bend the river slows, widens and turns brackish, and herons wade in it."
    tokens = as_json("tokenize", model, prompt)["tokens"]
    expected = logits(model, tokens, tmp_path, device="cpu")
    for way in (("--step",), ()):
        length = 1 if way else len(tokens)
        plan = as_json("explain", model, "--length", length, "--device", device, "--strict")
        assert all(each["native"] and each["device"] == device for each in plan["launches"])
        error = distance(logits(model, tokens, tmp_path, *way, device=device), expected)
        print(f"{way}: {error:.1e}")
        assert error < 3e-2
