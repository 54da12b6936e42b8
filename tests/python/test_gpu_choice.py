"""`auto` on other people's machines, through stand-ins for their drivers."""

import re
import shutil
import sys
from pathlib import Path

import pytest
from programs import BUILD, DEVICE, PLUGINS, SOURCE, as_json, output, refusal, run
from test_hip import EMULATOR, RDNA2, RDNA4, emulated

MATMUL = ("bench", "matmul", 8, 8, 8, "--repeats", 1)
SYSTEM_DRIVER_MISMATCH, NO_DEVICE = 803, 100

pytestmark = pytest.mark.skipif(DEVICE != "cpu", reason="it needs a machine without a GPU")
needs_hip = pytest.mark.skipif(not EMULATOR.exists(), reason="the HIP plugin is not built")
needs_nvrtc_12 = pytest.mark.skipif(
    not (BUILD / "lib/tenon/nvrtc/libnvrtc.so.12").exists(), reason="the build has no NVRTC 12"
)


def nvidia(folder, version=12040, architecture=86, start=0):
    """The variables that put a stand-in for NVIDIA's driver in reach."""
    if not (PLUGINS / "libtenon_cuda.so").exists():
        pytest.skip("the CUDA plugin is not built")
    table = (SOURCE / "plugins/cuda/driver/driver.hpp").read_text()
    names = ["".join(each) for each in re.findall(r'X\(\w+, (\w+), "(\w*)"\)', table)]
    others = "".join(f"__attribute__((weak)) int {name}(void) {{ return 0; }}\n" for name in names)
    flags = [f"-DVERSION={version}", f"-DARCHITECTURE={architecture}", f"-DSTART={start}"]
    flags += ["-shared", "-fPIC", "-o", folder / "libcuda.so.1"]
    source = SOURCE / "tests/plugins/cuda/stand_in_driver.c"
    output(*flags, source, "-xc", "-", program="gcc", stdin=others)
    return {"LD_LIBRARY_PATH": folder}


def warning(**variables):
    """What the program says when it computes on the CPU. Python must say the same."""
    done = run(*MATMUL, "--json", **variables)
    assert '"cpu:0"' in done.stdout, done.stderr
    (said,) = re.findall(r"the \w+ plugin cannot use its GPU.*", done.stderr)
    if list(BUILD.glob("python/tenon/_native*.so")):
        script = "import tenon; tenon.Context()"
        in_python = {"program": sys.executable, "PYTHONPATH": BUILD / "python"}
        assert said in run("-c", script, **in_python, **variables).stderr
    assert "plugin cannot use" not in run(*MATMUL, "--device", "cpu", **variables).stderr
    return said


@needs_nvrtc_12
def test_a_driver_of_cuda_12_runs_the_build_and_an_install(tmp_path):
    driver = nvidia(tmp_path)
    for component in ("core", "cuda"):
        place = ("--prefix", tmp_path / "first", "--component", component)
        output("--install", BUILD, *place, program="cmake")
    moved = (tmp_path / "first").rename(tmp_path / "moved")
    assert not any(file.is_symlink() for file in moved.glob("lib/tenon/nvrtc/*"))
    for root in (BUILD, moved):
        own = {"program": root / "bin/tenon", "TENON_CACHE_DIR": tmp_path / f"of-{root.name}"}
        assert "CUDA 12.4, NVRTC 12." in as_json("devices", **own, **driver)["devices"][0]["driver"]
        assert as_json(*MATMUL, "--strict", **own, **driver)["device"] == "cuda:0"
    shutil.rmtree(moved)


@pytest.mark.parametrize(
    ("machine", "cure"),
    [
        ({"version": 11080}, "update it to CUDA 12"),
        ({"architecture": 61}, "set the device to vulkan"),
        ({"start": SYSTEM_DRIVER_MISMATCH}, "restart the machine"),
    ],
)
def test_an_unused_nvidia_gpu_gets_a_warning_with_its_cure(machine, cure, tmp_path):
    driver = nvidia(tmp_path, **machine)
    assert cure in warning(**driver)
    assert cure in refusal(*MATMUL, "--device", "cuda", **driver)


def test_a_missing_nvrtc_gets_a_warning_with_its_cure(tmp_path):
    driver = nvidia(tmp_path)
    known = output("-p", program="/sbin/ldconfig")
    if list(Path("/usr/local").glob("cuda*/lib64/libnvrtc.so.12")) or "libnvrtc.so.12" in known:
        pytest.skip("the machine has its own NVRTC 12")
    for component in ("core", "cuda", "cpu"):
        output("--install", BUILD, "--prefix", tmp_path, "--component", component, program="cmake")
    shutil.rmtree(tmp_path / "lib/tenon/nvrtc", ignore_errors=True)
    done = run(*MATMUL, program=tmp_path / "bin/tenon", CUDA_HOME="", **driver)
    assert done.returncode == 0
    assert re.search("cannot use its GPU.*needs NVRTC.*install the CUDA toolkit", done.stderr)


def test_a_driver_without_a_gpu_gets_no_warning(tmp_path):
    assert "plugin cannot use" not in run(*MATMUL, **nvidia(tmp_path, start=NO_DEVICE)).stderr


@needs_hip
def test_an_unused_amd_gpu_gets_a_warning_with_its_cure(tmp_path):
    assert "install ROCm 6 or 7" in warning(**emulated(VERSION=50200000))
    assert "hipRTC was not found" in warning(**emulated(compiler=tmp_path / "libhiprtc.so"))


@needs_hip
@pytest.mark.parametrize(
    ("target", "address", "features", "expected"),
    [
        ("gfx1300", "ffff:00:00.0", "TENON_FEATURE_COOPERATIVE_MATRIX", "portable:0"),
        ("gfx1300", "ffff:01:00.0", "TENON_FEATURE_COOPERATIVE_MATRIX", "hip:0"),
        (RDNA4, "ffff:00:00.0", "TENON_FEATURE_COOPERATIVE_MATRIX", "hip:0"),
        (RDNA2, "ffff:00:00.0", "0", "hip:0"),
    ],
)
def test_hip_yields_to_higher_tiers_on_its_own_gpu(target, address, features, expected, tmp_path):
    """The other plugin has Vulkan's rank."""
    frozen = SOURCE / "tests/frozen/1.0"
    source = (frozen / "plugin.c").read_text().replace('"frozen"', '"portable"')
    source = source.replace("RANK_VENDOR", "RANK_VULKAN").replace(
        "CLASS_SOFTWARE", "CLASS_DISCRETE"
    )
    source = source.replace('address = ""', f'address = "{address}", .features = {features}')
    plugin = tmp_path / "libtenon_portable.so"
    flags = ["-shared", "-fPIC", f"-I{frozen}/include", "-o", plugin]
    output(*flags, "-xc", "-", program="gcc", stdin=source)
    listing = as_json("devices", TENON_PLUGIN_PATH=plugin, **emulated(target))
    assert listing["default"] == listing["devices"][0]["id"] == expected
