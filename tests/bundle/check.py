#!/usr/bin/env python3
"""Runs all that needs a GPU, from a bundle, and writes a JSON report.

The Python parts need pytest, PyTorch, transformers and onnx. The `hip-` parts run the HIP plugin's
NVIDIA build, beside the CUDA plugin.
"""

import argparse
import atexit
import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

BUNDLE = Path(__file__).resolve().parent
PLUGINS = Path("lib/tenon/plugins")
HIP_FOR_NVIDIA = BUNDLE / "tests/plugins/hip/nvidia/libtenon_hip.so"
LIMIT_SECONDS = 1200
PROFILES = "base,quantized,fused,programs,models,hybrid,vision"
GPU_CLASSES = ("discrete", "integrated")

# The settings that take a plugin down to each of its lower tiers, and the cases that they change.
LOWER_TIERS = {
    "cuda": ["tier=sm_80", "tier=sm_75"],
    "hip": ["tier=dot", "tier=plain"],
    "vulkan": ["disable=dot,matrices", "disable=planes,device_memory_scope"],
    "opencl": ["disable=dot,matrices", "disable=planes,ptx,device_memory_scope"],
}
TIER_CASES = ["known/", "program/", "attention/f16/", "/q4_k/", "matmul/f32_f16/"]
# Cases of the CUDA kernels that copy asynchronously, and wait on barriers in shared memory.
PIPELINED_CASES = [
    "q4_0/16_rows",
    "q4_0/matmul/f16_activations/",
    "q4_k/few_rows",
    "attention/f16/llama/",
]

Result = dict[str, Any]


def run(command: list[Any], **variables: str) -> Result:
    done = subprocess.run(
        [str(word) for word in command],
        env=os.environ | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        timeout=LIMIT_SECONDS,
        check=False,
    )
    return {"passed": done.returncode == 0, "output": done.stdout[-4000:]}


def skipped(reason: str) -> Result:
    return {"passed": True, "skipped": True, "output": reason}


def devices(root: Path, **variables: str) -> Result:
    command = [str(root / "bin/tenon"), "devices", "--json"]
    listing: Result = json.loads(subprocess.check_output(command, env=os.environ | variables))
    return listing


def gpu_plugins(listing: Result) -> set[str]:
    return {d["plugin"] for d in listing["devices"] if d["class"] in GPU_CLASSES}


def reach_drivers() -> Result:
    """Keeps each change to the environment that shows more GPUs, and returns the last listing.

    A container often has NVIDIA's driver without the loaders, or without the files that name it.
    """
    path = os.pathsep.join(filter(None, [os.getenv("LD_LIBRARY_PATH"), str(BUNDLE / "loaders")]))
    shares = ["/etc", "/usr/share", "/usr/local/nvidia/share"]
    loaders = {"LD_LIBRARY_PATH": path}
    vulkan = {
        "VK_ADD_DRIVER_FILES": os.pathsep.join(f"{s}/vulkan/icd.d" for s in shares),
        "__EGL_VENDOR_LIBRARY_DIRS": os.pathsep.join(f"{s}/glvnd/egl_vendor.d" for s in shares),
    }
    vendors = tempfile.mkdtemp(prefix="tenon-vendors-")
    atexit.register(shutil.rmtree, vendors)
    Path(vendors, "nvidia.icd").write_text("libnvidia-opencl.so.1\n")
    opencl = {"OCL_ICD_VENDORS": vendors}
    listing = devices(BUNDLE)
    for change in (loaders, vulkan, loaders | vulkan, opencl, loaders | opencl):
        if gpu_plugins(listing) >= {"vulkan", "opencl"}:
            break
        try:
            changed = devices(BUNDLE, **change)
        except subprocess.CalledProcessError:
            continue
        if gpu_plugins(changed) > gpu_plugins(listing):
            os.environ.update(change)
            listing = changed
            print("using", *(f"{name}={value}" for name, value in change.items()))
    return listing


def certify(plugin: str, scratch: Path, *options: str, root: Path = BUNDLE) -> Result:
    report = scratch / "report.json"
    library = root / PLUGINS / f"libtenon_{plugin}.so"
    result = run(
        [BUNDLE / "bin/tenon-conformance", "--plugin", library, "--json", report, *options]
    )
    if report.exists():
        whole = json.loads(report.read_text())
        whole["cases"] = [case for case in whole["cases"] if case["outcome"] != "passed"]
        result["report"] = whole
    return result


def conformance(plugin: str, scratch: Path, root: Path = BUNDLE) -> Result:
    return certify(plugin, scratch, "--profile", PROFILES, root=root)


def share_of_conformance(plugin: str, scratch: Path, root: Path = BUNDLE) -> Result:
    """The same on half of the cores, for plugins that are certified side by side."""
    options = ["--jobs", str(max((os.cpu_count() or 1) // 2, 1)), "--explore", "0", "--no-speed"]
    return certify(plugin, scratch, "--profile", PROFILES, *options, root=root)


def one_model(plugin: str, scratch: Path) -> Result:
    """The benchmarks' 1b model, wholly on the GPU, against the CPU with nothing rounded."""
    bench, model = BUNDLE / "bench", scratch / "1b-q4_k_m.gguf"
    made = run([sys.executable, bench / "make_model.py", "1b", "q4_k_m", model])
    if not made["passed"]:
        return made
    return run([sys.executable, bench / "agreement.py", model, "--device", plugin, "--whole"])


def all_of(runs: dict[str, Result]) -> Result:
    failures = [f"{name}\n{each['output']}" for name, each in runs.items() if not each["passed"]]
    return {"passed": not failures, "output": "\n".join(failures) or f"{len(runs)} runs"}


def large(plugin: str, scratch: Path) -> Result:
    if plugin != "cuda":
        return skipped("only CUDA claims the profile")
    return certify(plugin, scratch, "--profile", "large", "--filter", "large/")


def tiers(plugin: str, scratch: Path) -> Result:
    if plugin not in LOWER_TIERS:
        return skipped("it has no lower tiers")
    return all_of(
        {
            f"{setting} {cases}": certify(
                plugin, scratch, "--setting", setting, "--filter", cases, "--jobs", "4"
            )
            for setting in LOWER_TIERS[plugin]
            for cases in TIER_CASES
        }
    )


def validation(plugin: str, _scratch: Path) -> Result:
    """Vulkan's validation layers, with their checks of synchronization."""
    layers = {
        "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
        "VK_KHRONOS_VALIDATION_VALIDATE_SYNC": "true",
        "VK_KHRONOS_VALIDATION_DEBUG_ACTION": (
            "VK_DBG_LAYER_ACTION_LOG_MSG,VK_DBG_LAYER_ACTION_BREAK"
        ),
    }
    loaded = subprocess.run(
        [BUNDLE / "bin/tenon", "devices"],
        env=os.environ | layers | {"VK_LOADER_DEBUG": "layer"},
        capture_output=True,
        check=False,
    )
    if plugin != "vulkan" or b'Insert instance layer "VK_LAYER_KHRONOS' not in loaded.stderr:
        return skipped("it needs Vulkan's validation layers")
    suite = [BUNDLE / "bin/tenon-conformance", "--plugin", BUNDLE / PLUGINS / "libtenon_vulkan.so"]
    return run([*suite, "--default-schedules"], **layers)


def limits(plugin: str, _scratch: Path) -> Result:
    if plugin != "vulkan":
        return skipped("it is for Vulkan")
    return run([BUNDLE / "tests/bin/vulkan_device_tests", "--gtest_brief=1"])


def streams(plugin: str, _scratch: Path) -> Result:
    """Buffers and queues beside an application's own streams. It takes most of the GPU's memory."""
    if plugin != "cuda":
        return skipped("it is for CUDA")
    result = run([BUNDLE / "tests/bin/cuda_device_tests", "--gtest_brief=1"])
    result["passed"] &= "SKIPPED" not in result["output"]
    return result


def sampling(plugin: str, _scratch: Path) -> Result:
    """The engine's sampling kernels, on all devices at once."""
    if plugin != min(gpu_plugins(devices(BUNDLE))):
        return skipped("another plugin's part runs it")
    return run([BUNDLE / "tests/bin/sampling_device_tests", "--gtest_brief=1"])


def drop_in(plugin: str, scratch: Path) -> Result:
    """One `tenon` uses the CPU without the plugin, and the GPU with it."""
    root = scratch / "bundle"
    shutil.copytree(BUNDLE, root)
    library = root / PLUGINS / f"libtenon_{plugin}.so"
    for other in (root / PLUGINS).iterdir():
        if other.name not in (library.name, "libtenon_cpu.so"):
            other.unlink()
    seen = []
    for source, target in ((library, root / "away"), (root / "away", library)):
        source.rename(target)
        command = [str(root / "bin/tenon"), "bench", "matmul", "64", "64", "64", "--json"]
        seen.append(json.loads(subprocess.check_output(command, timeout=LIMIT_SECONDS))["device"])
    return {"passed": seen == ["cpu:0", f"{plugin}:0"], "output": " then ".join(seen)}


def core(plugin: str, _scratch: Path) -> Result:
    """The sweeps of faults wrap the CPU plugin, whatever the device, and are left to CI."""
    words = ["--gtest_brief=1", "--gtest_filter=-Entries/Failures.*"]
    return run([BUNDLE / "tests/bin/core_tests", *words], TENON_TEST_DEVICE=plugin)


def python_tests(plugin: str, scratch: Path, *names: str) -> Result:
    command = [sys.executable, "-m", "pytest", "-q", "-rs", "-p", "no:cacheprovider"]
    files = [BUNDLE / f"tests/python/test_{name}.py" for name in names]
    return run(
        [*command, f"--basetemp={scratch / 'models'}", *files],
        TENON_TEST_DEVICE=plugin,
        TENON_TEST_BUILD=str(BUNDLE),
        OMP_NUM_THREADS="1",  # PyTorch's models here are tiny, and other parts need the cores
    )


def tests_of(*names: str) -> Callable[[str, Path], Result]:
    return lambda plugin, scratch: python_tests(plugin, scratch, *names)


def bars(plugin: str, scratch: Path) -> Result:
    if plugin != "cuda":
        return skipped("it is for CUDA")
    return run([BUNDLE / "bin/tenon-bars", "--device", "cuda", "--cache", scratch])


def example(plugin: str, _scratch: Path) -> Result:
    result = run([BUNDLE / "tests/bin/custom_kernel"])
    result["passed"] &= f"{plugin}:0: 6 2016 6112" in result["output"]
    return result


def sanitizer(plugin: str, _scratch: Path) -> Result:
    """NVIDIA's compute-sanitizer, over the suite's programs and the pipelined kernels."""
    tool = shutil.which("compute-sanitizer")
    if plugin != "cuda" or tool is None:
        return skipped("it needs CUDA and compute-sanitizer")
    library = BUNDLE / PLUGINS / f"libtenon_{plugin}.so"
    suite = [BUNDLE / "bin/tenon-conformance", "--plugin", library, "--jobs", "4", "--filter"]
    # The profile leaves out a grid of 2^31 cubes, which racecheck takes minutes over.
    filters = [["program/", "--profile", "programs"], ["features/"]]
    filters += [[cases] for cases in PIPELINED_CASES]
    strictly = ["--target-processes", "all", "--error-exitcode", "9"]
    commands = [
        [tool, "--tool", check, *strictly, *suite, *cases]
        for check in ("memcheck", "racecheck")
        for cases in filters
    ]
    with ThreadPoolExecutor(len(commands)) as pool:
        runs = list(pool.map(run, commands))
    summaries = [line for each in runs for line in each["output"].splitlines() if "SUMMARY" in line]
    failures = [each["output"] for each in runs if not each["passed"]]
    return {"passed": not failures, "output": "\n".join([*failures, "; ".join(summaries)])}


def with_hip_for_nvidia(part: Callable[[Path, Path], Result]) -> Callable[[str, Path], Result]:
    """A part that gets a copy of the bundle whose HIP plugin is the NVIDIA build."""

    def in_copy(plugin: str, scratch: Path) -> Result:
        if plugin != "cuda" or not HIP_FOR_NVIDIA.exists():
            return skipped("it needs CUDA and HIP's NVIDIA build")
        root = scratch / "bundle"
        shutil.copytree(BUNDLE, root)
        shutil.copy(HIP_FOR_NVIDIA, root / PLUGINS)
        return part(root, scratch)

    return in_copy


def hip_conformance(root: Path, scratch: Path) -> Result:
    return conformance("hip", scratch, root)


def hip_part(name: str) -> Callable[[Path, Path], Result]:
    return lambda root, scratch: run(
        [sys.executable, root / "check", name, "--plugin", "hip", "--report", scratch / "hip.json"]
    )


def hardware(_plugin: str, _scratch: Path) -> Result:
    """Each GPU shows once, however many plugins reach it."""
    gpus = [each for each in devices(BUNDLE)["devices"] if each["class"] in GPU_CLASSES]
    pieces = {each["hardware"] for each in gpus}
    most = max(sum(each["plugin"] == one["plugin"] for each in gpus) for one in gpus)
    seen = ", ".join(f"{each['id']} is hardware {each['hardware']}" for each in gpus)
    return {"passed": len(pieces) == most, "output": seen}


QUICK_PARTS: dict[str, Callable[[str, Path], Result]] = {
    "certificate": share_of_conformance,
    "one-model": one_model,
    "hip-certificate": with_hip_for_nvidia(
        lambda root, scratch: share_of_conformance("hip", scratch, root)
    ),
    "hip-one-model": with_hip_for_nvidia(hip_part("one-model")),
}
PARTS: dict[str, Callable[[str, Path], Result]] = {
    "drop-in": drop_in,
    "conformance": conformance,
    "large": large,
    "tiers": tiers,
    "validation": validation,
    "limits": limits,
    "streams": streams,
    "sampling": sampling,
    "core": core,
    "example": example,
    "sanitizer": sanitizer,
    "hardware": hardware,
    "models": tests_of("architectures", "batches", "exit"),
    "families": tests_of("families", "family_checkpoints", "recurrent_engine"),
    "tuning": tests_of("formats", "quantize", "tuning"),
    "onnx": tests_of("onnx", "onnx_models"),
    "python": tests_of("python_package"),
    "engine": tests_of("engine", "batching"),
    "server": tests_of("serve_safety", "serve_load"),
    "survival": tests_of("survival", "limits"),
    "8b": tests_of("large_models"),
    "bars": bars,
    "hip-conformance": with_hip_for_nvidia(hip_conformance),
    **{f"hip-{n}": with_hip_for_nvidia(hip_part(n)) for n in ("models", "tuning", "onnx", "8b")},
}
# Parts that keep every core busy take turns, and those that measure the GPU have it to themselves.
BUSY_PARTS = ("conformance", "hip-conformance", "validation")
TIMED_PARTS = ("bars", "streams")
# These start before the others, so that none of them is left to run alone at the end.
LONG_PARTS = ("8b", "models", "tuning", "core")


class Report:
    """Runs parts, from any thread, and keeps the file up to date."""

    def __init__(self, path: Path, listing: Result) -> None:
        self.path, self.listing = path, listing
        self.results: dict[str, Result] = {}
        self.lock = threading.Lock()

    def add(self, plugin: str, name: str) -> None:
        start = time.monotonic()
        with tempfile.TemporaryDirectory() as scratch:
            try:
                result = {**PARTS, **QUICK_PARTS}[name](plugin, Path(scratch))
            except (subprocess.SubprocessError, OSError, ValueError) as error:
                result = {"passed": False, "output": str(error)}
        result["seconds"] = round(time.monotonic() - start, 1)
        verdict = "skipped" if "skipped" in result else "passed" if result["passed"] else "FAILED"
        lines = result["output"].splitlines()[-2 if result["passed"] else 0 :]
        with self.lock:
            self.results[f"{plugin}/{name}"] = result
            print(f"{plugin}/{name}: {verdict} in {result['seconds']} s")
            print(*(f"    {line}" for line in lines), sep="\n", flush=True)
            whole = {"devices": self.listing, "parts": self.results}
            self.path.write_text(json.dumps(whole, indent=1))


def run_parts(report: Report, parts: list[tuple[str, str]], jobs: int) -> None:
    for plugin, name in parts:
        if name in TIMED_PARTS:
            report.add(plugin, name)
    in_order = sorted(parts, key=lambda part: part[1].removeprefix("hip-") not in LONG_PARTS)
    with ThreadPoolExecutor(1) as in_turn, ThreadPoolExecutor(max(jobs - 1, 1)) as together:
        started = [
            (in_turn if jobs == 1 or name in BUSY_PARTS else together).submit(
                report.add, plugin, name
            )
            for plugin, name in in_order
            if name not in TIMED_PARTS
        ]
    for each in started:
        each.result()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    parser.add_argument("--plugin", action="append", default=[], help="only this one; may repeat")
    parser.add_argument(
        "--quick", action="store_true", help="certify each plugin, and run one model on it"
    )
    parser.add_argument("--jobs", type=int, default=1, help="parts at a time")
    parser.add_argument("--report", type=Path, default=Path("check.json"))
    parser.add_argument("--models", type=Path, help="the folder of 8b-q4_0.gguf and its like")
    options = parser.parse_args()
    if options.models:
        os.environ["TENON_TEST_MODELS"] = str(options.models)
    if unknown := set(options.parts) - {*PARTS, *QUICK_PARTS}:
        parser.error(f"there is no part {min(unknown)}")

    listing = reach_drivers()
    plugins = gpu_plugins(listing)
    if missing := set(options.plugin) - plugins:
        print(f"{min(missing)} found no GPU", *(r["reason"] for r in listing["rejected"]), sep="\n")
        return 1
    if not plugins:
        print(
            "skipped: no plugin found a GPU", *(r["reason"] for r in listing["rejected"]), sep="\n"
        )
        return 1
    report = Report(options.report, listing)
    chosen = options.plugin or sorted(plugins)
    names = [*QUICK_PARTS, *options.parts] if options.quick else options.parts or PARTS
    parts = [(plugin, name) for name in names for plugin in chosen]
    run_parts(report, parts, len(parts) + 1 if options.quick else options.jobs)
    return 0 if all(result["passed"] for result in report.results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
