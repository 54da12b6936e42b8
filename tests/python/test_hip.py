"""The HIP plugin without an AMD GPU: on emulated ones, and through hipRTC's disassembly."""

import ctypes
import functools
import json
import os
import re
import shutil
import subprocess
from dataclasses import dataclass

import pytest
from programs import (
    BUILD,
    PLUGINS,
    PROFILES,
    SOURCE,
    as_json,
    distance,
    logits,
    output,
    refusal,
    run,
)

PLUGIN = PLUGINS / "libtenon_hip.so"
EMULATOR = BUILD / "tests/plugins/hip/libhip_emulator.so"
FOR_NVIDIA = BUILD / "tests/plugins/hip/nvidia/libtenon_hip.so"
ROCM = SOURCE / ".env/rocm"
LONG = "TENON_TEST_LONG" in os.environ
TARGETS = ["gfx90a:sramecc+:xnack-", "gfx942:sramecc+:xnack-", "gfx1100", "gfx1030", "gfx1201"]
CDNA2, CDNA3, RDNA3, RDNA2, RDNA4 = TARGETS
# These share their kernels with those above. hipRTC 6.3 does not know CDNA 4.
VEGA20, CDNA1, CDNA4 = "gfx906:sramecc+:xnack-", "gfx908:sramecc+:xnack-", "gfx950:sramecc+:xnack-"

pytestmark = pytest.mark.skipif(not EMULATOR.exists(), reason="the HIP plugin is not built")
long = pytest.mark.skipif(not LONG, reason="./dev test --long runs it")
needs_rocm = pytest.mark.skipif(not ROCM.exists(), reason="ROCm is not in .env/rocm")


def emulated(target=CDNA3, compiler=EMULATOR, **variables):
    """The variables that put `tenon` on an emulated GPU. emulator/gpu.hpp lists the others."""
    return {
        "TENON_PLUGINS_HIP_RUNTIME": EMULATOR,
        "TENON_PLUGINS_HIP_COMPILER": compiler,
        "TENON_TEST_HIP_ARCHITECTURE": target,
        **{f"TENON_TEST_HIP_{name}": value for name, value in variables.items()},
    }


def conform(folder, target, *words, compiler=EMULATOR, timeout=600, **variables):
    report = folder / "report.json"
    report.unlink(missing_ok=True)
    done = run(
        *("--plugin", PLUGIN, "--json", report, "--cache", folder / "cache", "--timeout", 600),
        *("--setting", f"runtime={EMULATOR}", "--setting", f"compiler={compiler}", *words),
        program=BUILD / "bin/tenon-conformance",
        timeout=timeout,
        **emulated(target, **variables),
    )
    return done, json.loads(report.read_text())


def assert_passes(folder, target, *words, **options):
    done, report = conform(folder, target, *words, **options)
    assert done.returncode == 0, done.stdout[-4000:]
    assert report["counts"]["passed"] > 0
    return report


def reason(**variables):
    """Why the HIP plugin is not used. The CPU is, all the same."""
    listing = as_json("devices", **variables)
    assert "cpu:0" in [device["id"] for device in listing["devices"]]
    return next(r["reason"] for r in listing["rejected"] if r["path"].endswith("libtenon_hip.so"))


def test_a_missing_rocm_is_a_reason(tmp_path):
    missing = {"TENON_PLUGINS_HIP_RUNTIME": tmp_path / "libamdhip64.so"}
    assert "runtime of ROCm 6 or 7 was not found" in reason(**missing)
    assert reason(**missing) in refusal("bench", "matmul", 8, 8, 8, "--device", "hip", **missing)
    assert "hipRTC was not found" in reason(**emulated(compiler=tmp_path / "libhiprtc.so"))
    assert "lacks hipRuntimeGetVersion" in reason(TENON_PLUGINS_HIP_RUNTIME=PLUGIN)


@needs_rocm
def test_rocm_without_a_gpu_is_a_reason():
    hidden = {"ROCM_PATH": ROCM, "HIP_VISIBLE_DEVICES": -1}
    assert re.search(r"HIP [67]\..* found no GPU", reason(**hidden))
    assert "matmul" in output("bench", "matmul", 32, 32, 32, "--device", "cpu", **hidden)


@pytest.mark.parametrize("major", [5, 8])
def test_an_unknown_version_is_turned_down(major):
    assert f"HIP {major}.2.0, which" in reason(**emulated(VERSION=major * 10**7 + 2 * 10**5))


def test_a_bad_setting_is_named():
    assert "use plain, dot or matrix" in reason(**emulated(), TENON_PLUGINS_HIP_TIER="fastest")
    assert "absolute path" in reason(TENON_PLUGINS_HIP_RUNTIME="libamdhip64.so")


@pytest.mark.parametrize(
    ("tier", "target"),
    [("matrix", each) for each in (CDNA1, CDNA2, CDNA3, CDNA4, RDNA3, "gfx1151", "gfx1200", RDNA4)]
    + [("dot", each) for each in (VEGA20, "gfx1012", RDNA2)]
    + [("plain", each) for each in ("gfx900", "gfx1010", "gfx1300")],
)
def test_a_gpu_claims_what_its_architecture_has(tier, target):
    listing = as_json("devices", **emulated(target, VERSION=70200000))
    (device,) = [each for each in listing["devices"] if each["plugin"] == "hip"]
    assert device["driver"].endswith(f"{tier} tier")
    assert {"planes", "atomics", "device_memory_scope"} <= set(device["features"])
    assert ("cooperative_matrix" in device["features"]) == (tier == "matrix")


def test_the_plugin_and_the_emulator_compile_with_the_prototypes_of_rocm_7(tmp_path):
    """On stand-in headers: the build's own, with that version's number and its added `const`."""
    shutil.copytree(BUILD / "plugins/hip/include/hip", tmp_path / "hip")
    for file in tmp_path.glob("hip/**/hiprtc.h"):
        file.write_text(
            re.sub(r"const char ?\*\*(?! ?lowered)", "const char* const*", file.read_text())
        )
    version = tmp_path / "hip/hip_version.h"
    version.write_text(re.sub(r"MAJOR \d+", "MAJOR 7", version.read_text()))
    sources = ["plugins/hip/platform/amd.cpp", "plugins/hip/driver/context.cpp"]
    sources += ["tests/plugins/hip/emulator/compiler.cpp"]
    unit = "".join(f'#include "{SOURCE / name}"\n' for name in sources)
    # An overload in place of the emulator's definition would make this ambiguous.
    unit += "auto* both = &hiprtcCreateProgram; auto* defined = &hiprtcCompileProgram;\n"
    unit += "static_assert(std::is_same_v<Strings, const char* const*>);\n"
    flags = ["-std=c++20", "-fsyntax-only", "-D__HIP_PLATFORM_AMD__", '-DTENON_HOST_COMPILE=""']
    flags += ["-isystem", tmp_path, f"-I{SOURCE}/plugins/hip", f"-I{SOURCE}/sdk/include"]
    output(*flags, "-xc++", "-", program="g++", stdin=unit)


@pytest.mark.skipif(not FOR_NVIDIA.exists(), reason="the NVIDIA build is left out")
def test_the_nvidia_build_loads_and_says_why_it_has_no_gpu():
    found = reason(TENON_PLUGIN_PATH=FOR_NVIDIA, CUDA_VISIBLE_DEVICES=-1)
    assert re.match("NVIDIA's driver was not found|HIP .* NVIDIA platform.* found no GPU", found)


# On emulated GPUs, against the suite's reference.

ON_EACH_TARGET = [
    "matmul/f32_f16/130x136x192",
    "matmul/i8_i8/symbolic_rows/17_to_512",
    "quantized/q4_k/matmul/17x65x512",
    "quantized/q6_k/one_row",
    "attention/f16/window/70_queries",
]
ON_ONE_TARGET = [
    (CDNA3, "contract/"),
    (CDNA3, "extensions/"),
    (CDNA3, "features/cooperative_matrix"),
    (CDNA3, "fused/norm_qkv_bias_rope_cache/q4_0/1_rows"),
    (CDNA2, "attention/f16/pages/5_queries"),
    (CDNA2, "reduce/arg_maximum/not_finite"),
    (CDNA2, "program/plane/ballot/i32/256"),
    (RDNA3, "features/cooperative_matrix"),
    (RDNA3, "attention/bf16/cache/70_queries"),
    (RDNA2, "quantized/i8_16_f16_tensor_f32/quantize/partial_block"),
    (RDNA2, "fused/skip_layer_norm/f32/1x4096"),
    (CDNA3, "hybrid/indexed_matmul/q4_k/"),
    (CDNA3, "hybrid/top_k/8_of_128"),
    (RDNA3, "hybrid/attention/both/"),
    (RDNA3, "hybrid/linear_attention/3_tokens"),
    (RDNA2, "subnormal_scale/matmul/"),
    (RDNA2, "weights_past_f16/"),
    (RDNA4, "features/cooperative_matrix"),
    (CDNA2, "features/cooperative_matrix"),
    (VEGA20, "quantized/q4_k/matmul/17x65x512"),
    (CDNA1, "quantized/q4_k/matmul/17x65x512"),
    (CDNA4, "matmul/i8_i8/symbolic_rows/17_to_512"),
    ("gfx1010", "fused/norm_swiglu/q4_0/16_rows"),
]


@pytest.mark.parametrize(
    ("target", "cases"), [(t, case) for t in TARGETS for case in ON_EACH_TARGET] + ON_ONE_TARGET
)
def test_emulated_kernels_agree_with_the_reference(target, cases, tmp_path):
    assert_passes(tmp_path, target, "--default-schedules", "--filter", cases)


@long
@pytest.mark.parametrize("target", [*TARGETS, VEGA20, CDNA1, CDNA4, "gfx1010"])
def test_an_emulated_gpu_is_certified(target, tmp_path):
    report = assert_passes(tmp_path, target, timeout=4 * 3600, OPTIONS="-O1")
    assert set(report["profiles"]) == set(PROFILES)


@pytest.mark.parametrize(
    ("target", "right", "wrong"),
    [
        (CDNA3, "lane_number() / 16 * 4 + i;", "lane_number() / 16 + i * 4;"),
        (RDNA3, "2 * i + lane_number() / 16;", "i + lane_number() / 16 * 8;"),
        (CDNA3, "keep(tile, right);\n    __syncthreads();", "keep(tile, right);"),
    ],
    ids=["mfma_lane", "wmma_lane", "barrier"],
)
def test_a_planted_fault_gives_wrong_elements(target, right, wrong, tmp_path):
    words = ["--default-schedules", "--filter", ON_EACH_TARGET[0]]
    done, report = conform(tmp_path, target, *words, PLANT=f"{right}=>{wrong}")
    assert report["counts"]["failed"] == 1
    assert "should be" in done.stdout


def test_a_compilers_error_and_failed_work_reach_the_caller():
    words = ["bench", "matmul", 1, 8, 8192, "--device", "hip", "--strict"]
    ending = "run_workgroup(a);=>"
    assert "undeclared_name" in run(*words, **emulated(PLANT=ending + "undeclared_name;")).stderr
    apart = ending + "if (thread_id() == 0) __syncthreads();"
    assert "hipErrorLaunchFailure" in refusal(*words, **emulated(PLANT=apart))


def test_code_objects_come_from_the_cache_the_second_time(tmp_path):
    words = ["bench", "matmul", 32, 32, 32, "--device", "hip", "--repeats", 1]
    variables = emulated() | {"TENON_CACHE_DIR": tmp_path, "TENON_LOG_LEVEL": "debug"}
    first, second = run(*words, **variables), run(*words, **variables)
    assert (first.returncode, second.returncode) == (0, 0)
    assert "compiling matmul_tiles" in first.stderr
    assert "compiling" not in second.stderr


@long
@pytest.mark.parametrize("target", TARGETS)
def test_a_model_runs_on_an_emulated_gpu(llama, target, tmp_path):
    for words in ([], ["--step"]):
        got = logits(llama.gguf, llama.tokens, tmp_path, *words, device="hip", **emulated(target))
        assert distance(got, llama.logits) < 1e-3


@long
def test_a_model_is_tuned_once(llama, tmp_path):
    variables = emulated(RDNA3, OPTIONS="-O1") | {
        "TENON_CACHE_DIR": tmp_path,
        "TENON_STRATEGY": "autotune",
    }
    first, second = (as_json("tune", llama.gguf, "--device", "hip", **variables) for _ in range(2))
    assert first["tuned"] > 0
    assert second["tuned"] == 0


# Compiled by hipRTC. The emulator keeps each code object that the plugin loads, and runs nothing.


@dataclass
class CodeObject:
    kernel: str
    text: str
    notes: dict[str, int]

    @classmethod
    def read(cls, file):
        def tool(name, option):
            command = [ROCM / f"bin/llvm-{name}-19", option, file]
            return subprocess.check_output(command, text=True)

        text = tool("objdump", "-d")
        notes = re.findall(r"\.(\w+): +(\d+)$", tool("readelf", "--notes"), re.MULTILINE)
        return cls(re.search(r"<tenon_(\w+)>:", text)[1], text, {k: int(v) for k, v in notes})

    def assert_fits(self, target):
        assert self.notes["private_segment_fixed_size"] == 0, f"{self.kernel} uses scratch memory"
        assert self.notes["vgpr_spill_count"] == 0
        assert self.notes["vgpr_count"] <= 256
        assert self.notes["group_segment_fixed_size"] <= 64 << 10
        assert self.notes["wavefront_size"] == (64 if target.startswith("gfx9") else 32)
        assert not re.search(r"\bv_\w*[fb][pf]8", self.text), "CDNA 3's FP8 is another encoding"


def kept_modules(folder, target, work, compiler):
    """`work` is a filter of the suite's cases, or the arguments of `tenon bench`."""
    kept = folder / "kept"
    kept.mkdir()
    if work.startswith("bench"):
        variables = emulated(target, compiler, KEEP=kept) | {"TENON_CACHE_DIR": folder}
        output(*work.split(), "--device", "hip", "--strict", "--repeats", 1, **variables)
    else:
        words = ["--default-schedules", "--filter", work]
        done, report = conform(folder, target, *words, compiler=compiler, KEEP=kept)
        assert report["counts"]["crashed"] == 0
        assert "compiling" not in done.stdout, done.stdout[-4000:]
    files = list(kept.iterdir())
    assert files
    return files


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    """The code objects for some work, by their kernels. Each is checked against the limits."""

    @functools.cache
    def compile_work(target, work):
        files = kept_modules(
            tmp_path_factory.mktemp("hiprtc"), target, work, ROCM / "lib/libhiprtc.so.6"
        )
        objects = [CodeObject.read(file) for file in files]
        for each in objects:
            each.assert_fits(target)
        return {each.kernel: each for each in objects}

    return compile_work


# Work that needs each kernel file.
FAMILIES = {
    "elements": "quantized/f8_e4m3_512_f32/gather",
    "rope": "rope/halves/f16",
    "reduce": "reduce/arg_maximum/not_finite",
    "normalize": "fused/skip_layer_norm/f32/1x4096",
    "quantize": "quantized/i8_16_f16_tensor_f32/quantize/partial_block",
    "peak": "quantized/i8_16_f16_tensor_f32/quantize/partial_block",
    "program": "features/own_language",
    "attention_few": "attention/f16/llama/1_queries",
    "attention_merge": "attention/f16/llama/1_queries",
    "attention_tiles": "attention/f16/llama/70_queries",
    "matmul_few": "fused/norm_qkv_bias_rope_cache/q4_0/1_rows",
    "matmul_tiles": "quantized/q4_k/matmul/129x200x512",
    "pack_left": "quantized/q4_k/matmul/129x200x512",
    "top_k": "hybrid/top_k/8_of_128",
    "causal_convolution": "hybrid/convolution/3_tokens",
    "convolution_tiled": "vision/convolution/f32/fused",
    "depthwise": "vision/depthwise/f16/fused",
    "merge_sort": "vision/sort/2x3x33",
    "scan": "vision/scan/sum/2x3x33",
    "linear_attention": "hybrid/linear_attention/heads_of_128",
    "expert_gemv": "hybrid/indexed_matmul/q4_k/one_token",
    "expert_sort": "hybrid/indexed_matmul/q6_k/many_tokens",
    "expert_fragments": "hybrid/indexed_matmul/q6_k/many_tokens",
    "expert_tiles": "hybrid/indexed_matmul/f32/many_tokens",
}


# The targets on which that work takes these kernels.
BY_TIER = {"expert_fragments": (CDNA2, CDNA3, RDNA3, RDNA4), "expert_tiles": (RDNA2, RDNA3, RDNA4)}


def has_family(target, family):
    return target in BY_TIER.get(family, TARGETS)


def test_the_families_are_all_the_kernel_files():
    files = (SOURCE / "plugins/hip/kernels").iterdir()
    own = {file.stem for file in files if "void run_workgroup" in file.read_text()}
    of_the_sdk = {"elements", "rope", "reduce", "peak", "attention_merge", "top_k", "merge_sort"}
    of_the_sdk |= {"causal_convolution", "convolution_tiled", "depthwise", "scan"}
    of_the_sdk |= {"linear_attention", "expert_gemv", "expert_sort", "expert_tiles"}
    assert own - {"each_unit"} == set(FAMILIES) - of_the_sdk


@needs_rocm
@pytest.mark.parametrize(
    ("target", "family"),
    [
        (target, family)
        for family, work in FAMILIES.items()
        for number, target in enumerate(TARGETS)
        if has_family(target, family)
        and (
            LONG
            or family in BY_TIER
            or number == list(FAMILIES.values()).index(work) % len(TARGETS)
        )
    ],
)
def test_each_family_compiles_within_the_limits(compiled, target, family):
    assert "s_endpgm" in compiled(target, FAMILIES[family])[family].text


def in_long_runs(*values):
    return pytest.param(*values, marks=long)


@needs_rocm
@pytest.mark.parametrize(
    ("target", "family", "work", "instruction"),
    [
        (CDNA2, "matmul_tiles", None, "v_mfma_f32_16x16x16bf16_1k"),
        (CDNA3, "matmul_tiles", None, "v_mfma_f32_16x16x16_bf16"),
        (RDNA3, "matmul_tiles", None, "v_wmma_f32_16x16x16_bf16"),
        (RDNA4, "matmul_tiles", None, "v_wmma_f32_16x16x16_bf16"),
        (CDNA1, "matmul_tiles", None, "v_mfma_f32_16x16x16f16"),
        (CDNA3, "expert_fragments", None, "v_mfma_f32_16x16x16_bf16"),
        (RDNA3, "expert_fragments", None, "v_wmma_f32_16x16x16_bf16"),
        in_long_runs(CDNA1, "expert_fragments", None, "v_mfma_f32_16x16x4f32"),
        in_long_runs(RDNA4, "expert_fragments", None, "v_wmma_f32_16x16x16_bf16"),
        (VEGA20, "matmul_tiles", "bench matmul 128 256 512 --weights q4_k", "v_dot2_f32_f16"),
        (RDNA2, "matmul_tiles", "bench matmul 128 256 512 --weights q4_k", "v_dot2c?_f32_f16"),
        (CDNA2, "attention_tiles", None, "v_mfma_f32_16x16x4f32"),
        (CDNA3, "attention_tiles", None, "v_mfma_f32_16x16x16_f16"),
        (RDNA3, "attention_tiles", None, "v_wmma_f32_16x16x16_f16"),
        (RDNA2, "attention_tiles", None, "v_dot2c?_f32_f16"),
        (CDNA2, "matmul_few", None, "v_dot4c?_i32_i8"),
        (RDNA3, "matmul_few", None, "v_dot4_i32_iu8"),
        (CDNA3, "matmul_tiles", "matmul/f8_e4m3_f8_e4m3/130x136x192", "v_mfma_f32_16x16x16_f16"),
        in_long_runs(CDNA3, "matmul_tiles", "matmul/f32_f32/264x520x136", "v_mfma_f32_16x16x4_f32"),
        in_long_runs(CDNA2, "matmul_tiles", "matmul/i8_i8/130x136x192", "v_mfma_i32_16x16x16i8"),
        in_long_runs(CDNA3, "matmul_tiles", "matmul/i8_i8/130x136x192", "v_mfma_i32_16x16x32_i8"),
        in_long_runs(RDNA3, "matmul_tiles", "matmul/i8_i8/130x136x192", "v_wmma_i32_16x16x16_iu8"),
        in_long_runs(RDNA2, "matmul_tiles", "matmul/f32_f16/264x520x136", "v_dot2c?_f32_f16"),
        in_long_runs(RDNA4, "matmul_tiles", "matmul/i8_i8/130x136x192", "v_wmma_i32_16x16x16_iu8"),
        in_long_runs(CDNA1, "matmul_tiles", "matmul/i8_i8/130x136x192", "v_mfma_i32_16x16x16i8"),
        in_long_runs(RDNA4, "attention_tiles", None, "v_wmma_f32_16x16x16_f16"),
        in_long_runs(CDNA1, "program", "features/cooperative_matrix", "v_mfma_f32_16x16x16f16"),
        in_long_runs(CDNA2, "program", "features/cooperative_matrix", "v_mfma_f32_16x16x4f32"),
        in_long_runs(RDNA4, "program", "features/cooperative_matrix", "v_wmma_f32_16x16x16_f16"),
        in_long_runs(RDNA3, "program", "features/cooperative_matrix", "v_wmma_f32_16x16x16_f16"),
    ],
)
def test_products_use_the_targets_own_instructions(compiled, target, family, work, instruction):
    assert re.search(instruction, compiled(target, work or FAMILIES[family])[family].text)


@needs_rocm
def test_rdna_2_rounds_activations_to_bytes_only_on_request(compiled, tmp_path):
    by_default = compiled(RDNA2, "bench matmul 128 256 512 --weights q4_k")["matmul_tiles"]
    assert "v_dot4" not in by_default.text
    # The suite also asks at the precision that allows bytes.
    case = "quantized/q4_k/matmul/17x65x512"
    files = kept_modules(tmp_path, RDNA2, case, ROCM / "lib/libhiprtc.so.6")
    objects = [CodeObject.read(file) for file in files]
    assert any(each.kernel == "matmul_tiles" and "v_dot4" in each.text for each in objects)


@needs_rocm
@pytest.mark.parametrize(
    ("target", "invalidation"),
    [
        in_long_runs(CDNA2, "buffer_wbinvl1_vol"),
        (CDNA3, "buffer_inv sc1"),
        (RDNA3, "buffer_gl1_inv"),
        in_long_runs(RDNA2, "buffer_gl1_inv"),
    ],
)
def test_only_the_device_scope_is_fenced_across_the_device(compiled, target, invalidation):
    def steps(scope):
        text = compiled(target, f"program/sync/{scope}/buffer/256")["program"].text
        found = re.findall(f"{invalidation}|s_barrier", text)
        return "".join("|" if step == "s_barrier" else "f" for step in found)

    assert re.fullmatch(r"(f\|f)+", steps("device"))
    assert re.fullmatch(r"\|+", steps("cube"))


@long
@needs_rocm
@pytest.mark.parametrize("target", [*TARGETS, VEGA20, CDNA1])
@pytest.mark.parametrize(
    "work",
    ["bench block", "fused/norm_qkv_bias_rope_cache/", "mixed_formats", "/wide_heads/", "/llama/"]
    + [
        f"bench matmul {rows} 1024 4096 --weights {weights}"
        for rows in (1, 4, 16, 512)
        for weights in ("f16", "q4_0", "q4_k", "q6_k")
    ],
)
def test_a_models_default_schedules_stay_within_the_limits(compiled, target, work):
    assert any(kernel.startswith(("matmul", "attention")) for kernel in compiled(target, work))


@pytest.mark.parametrize(
    "family", [each for each in FAMILIES if each not in ("pack_left", "expert_fragments")]
)
def test_nvrtc_compiles_the_nvidia_builds_kernels(family, tmp_path):
    libraries = SOURCE / ".env/build/lib"
    if not (libraries / "libnvrtc.so.13").exists():
        pytest.skip("NVRTC is not in .env/build")
    ctypes.CDLL(str(next(libraries.glob("libnvrtc-builtins.so.13*"))))
    nvrtc = ctypes.CDLL(str(libraries / "libnvrtc.so.13"))
    words = (b"-arch=compute_75", b"-std=c++17", b"-default-device", b"-minimal")
    options = (ctypes.c_char_p * len(words))(*words)
    sources = [
        f.read_bytes() for f in kept_modules(tmp_path, "compute_75", FAMILIES[family], EMULATOR)
    ]
    source = next(each for each in sources if f"ENTRY tenon_{family}\n".encode() in each)
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    assert nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, b"kernel", 0, None, None) == 0
    result = nvrtc.nvrtcCompileProgram(program, len(options), options)
    nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
    log = ctypes.create_string_buffer(size.value)
    nvrtc.nvrtcGetProgramLog(program, log)
    assert result == 0, log.value.decode()
