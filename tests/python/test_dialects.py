"""What the emitter writes compiles in each dialect, and keeps its fences: hardware can hide a
missing one. CUDA C++ is checked with NVRTC, in tests/plugins/cuda."""

import re
import subprocess

import pytest
from programs import BUILD, installed

PLAIN = ["arithmetic", "memory", "planes", "async_fence", "native"]
ONE_OPERAND = ["floorf", "ceilf", "rintf", "fabsf", "sqrtf", "rsqrtf"]
ONE_OPERAND += ["expf", "logf", "sinf", "cosf", "tanhf", "erff"]
# hipRTC declares these.
HIP_MATH = "".join(
    f'extern "C" __attribute__((device)) float {signature};\n'
    for signature in [f"{name}(float)" for name in ONE_OPERAND]
    + ["powf(float, float)", "fmodf(float, float)"]
)


def emit(language, sample, plane_width):
    command = [BUILD / "tests/bin/emit_sample", language, sample, str(plane_width)]
    return subprocess.run(command, capture_output=True, text=True)


def compiled(command, language, sample, plane_width, before=""):
    source = emit(language, sample, plane_width)
    assert source.returncode == 0, source.stderr
    done = subprocess.run(
        [*command, "-o", "-", "-"], input=before + source.stdout, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[:4000]
    return done.stdout


def hip(sample, device="gfx90a"):
    command = [
        installed("clang-22"),
        "-x",
        "hip",
        f"--offload-arch={device}",
        "--offload-device-only",
    ]
    command += ["-nogpulib", "-nogpuinc", "-O1", "-S"]
    return compiled(command, "hip", sample, 64 if device.startswith("gfx9") else 32, HIP_MATH)


def opencl(sample, plane_width=0, *options):
    command = [installed("clang-22"), "-x", "cl", "--target=spir64", "-cl-std=CL1.2", *options]
    code = compiled([*command, "-Werror", "-O1", "-S", "-emit-llvm"], "opencl", sample, plane_width)
    return code.split("\n}\n")[0]  # the kernel comes again, as a function


def glsl(sample, plane_width=32, *options):
    command = [installed("glslc"), "-fshader-stage=compute", "--target-env=vulkan1.2", *options]
    return compiled([*command, "-O", "-S"], "glsl", sample, plane_width)


def in_order(code, pattern):
    return re.findall(pattern, code, re.MULTILINE)


@pytest.mark.parametrize("device", ["gfx90a", "gfx1100"])
@pytest.mark.parametrize("sample", PLAIN)
def test_hip_compiles(sample, device):
    assert "s_endpgm" in hip(sample, device)


@pytest.mark.parametrize("sample", PLAIN)
def test_opencl_compiles_as_version_1_2(sample):
    assert "spir_kernel" in opencl(sample)


@pytest.mark.parametrize("sample", PLAIN)
def test_glsl_compiles(sample):
    assert "OpEntryPoint GLCompute" in glsl(sample)


def test_plane_operations_use_the_planes_where_there_are_some():
    assert "ds_bpermute" in hip("planes")
    assert "sub_group_shuffle" in opencl("planes", 16, "-cl-std=CL2.0", "-DTN_PLANES")
    assert "OpGroupNonUniformShuffle" in glsl("planes")


def test_without_planes_a_shader_needs_no_subgroups_and_the_plane_scope_widens():
    assert "GroupNonUniform" not in glsl("planes", 0)
    assert glsl("sync_plane", 0) == glsl("sync_cube", 0) != glsl("sync_plane")
    assert opencl("sync_plane") == opencl("sync_cube") != opencl("sync_unit")


def test_hip_fences_the_device_scope_on_both_sides():
    steps = r"^\s*(buffer_wbl2|buffer_inv|s_barrier)"
    fence = ["buffer_wbl2", "buffer_inv"]
    assert in_order(hip("sync_device", "gfx942"), steps) == [*fence, "s_barrier", *fence]
    assert in_order(hip("sync_cube", "gfx942"), steps) == ["s_barrier"]


def test_opencl_fences_the_device_scope_only_where_there_is_one():
    steps = r"call .*?(atomic_work_item_fence|barrier)"
    scoped = opencl("sync_device", 0, "-cl-std=CL2.0", "-DTN_DEVICE_SCOPE")
    fence = "atomic_work_item_fence"
    assert in_order(scoped, steps) == [fence, "barrier", fence]
    assert in_order(opencl("sync_device"), steps) == ["barrier"]


def test_glsl_fences_the_device_scope_only_where_there_is_one():
    steps = r"Op(Memory|Control)Barrier %u?int_(\d)"
    device, workgroup = "1", "2"
    fence, barrier = ("Memory", device), ("Control", workgroup)
    scoped = glsl("sync_device", 32, "-DTN_DEVICE_SCOPE")
    assert in_order(scoped, steps) == [fence, barrier, fence]
    assert "NonPrivatePointer" in scoped
    assert in_order(glsl("sync_device"), steps) == [barrier]


def test_matrices_become_the_devices_own_instructions():
    assert "v_mfma_f32_16x16x16" in hip("matrices", "gfx942")
    assert "v_mfma_f32_16x16x4f32" in hip("matrices")  # its product of halves flushes subnormals
    assert "v_wmma_f32_16x16x16_f16" in hip("matrices", "gfx1100")
    assert "OpCooperativeMatrixMulAddKHR" in glsl("matrices", 32, "-DTN_DEVICE_SCOPE")
    assert "no cooperative matrices" in emit("opencl", "matrices", 0).stderr


def test_only_glsl_has_ray_queries():
    assert "OpRayQueryProceedKHR" in glsl("rays")
    assert "RayQueryKHR" not in glsl("memory")
    for language in ["cuda", "hip", "opencl"]:
        assert "no ray queries" in emit(language, "rays", 32).stderr
