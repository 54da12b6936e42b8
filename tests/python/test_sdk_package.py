"""A vendor's way: from the installed SDK to a certified plugin that runs a model."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
import small_models
from programs import BUILD, PLUGINS, SOURCE, TEST_PLUGINS, as_json, distance, logits, output

long = pytest.mark.skipif("TENON_TEST_LONG" not in os.environ, reason="./dev test --long runs it")
INSTALL, LOOPS, GPU = re.findall(r"(?s)```sh\n(.*?)```", (SOURCE / "docs/plugins.md").read_text())
GPU_EXAMPLE = TEST_PLUGINS / "libtenon_example_gpu.so"
# The system's compiler, where there is one, is not the one that built Tenon.
COMPILERS = {"CC": "/usr/bin/cc", "CXX": "/usr/bin/c++"} if os.path.exists("/usr/bin/c++") else {}


def type_in(commands, folder, home, **variables):
    """In a shell that knows nothing of the build under test. The network is out of reach."""
    path = [each for each in os.get_exec_path() if Path(each) != BUILD / "bin"]
    known = {"HOME": home, "PATH": os.pathsep.join(path), "HF_HUB_OFFLINE": 1}
    known |= {"CMAKE_GENERATOR": "Ninja"} | COMPILERS | variables
    settings = (f"{name}={value}" for name, value in known.items())
    return output("-i", *settings, "sh", "-ec", commands, program="env", cwd=folder, timeout=7200)


@pytest.fixture(scope="module")
def home(tmp_path_factory, llama):
    """After the manual's first commands, and with a small model cached under its model's name."""
    checkout, first = tmp_path_factory.mktemp("checkout"), tmp_path_factory.mktemp("first")
    (checkout / "build").symlink_to(BUILD)
    # The real one would build again under the running tests.
    (checkout / "dev").write_text('#!/bin/sh\n[ "$1" = build ] || { shift && exec "$@"; }\n')
    (checkout / "dev").chmod(0o755)
    type_in(INSTALL, checkout, first)
    moved = first.rename(first.with_name("moved"))

    name = re.search(r"hf:(\S+)", LOOPS)[1].replace("/", "--")
    cache = moved / f".cache/huggingface/hub/models--{name}"
    shutil.copytree(llama.folder, cache / "snapshots" / ("0" * 40))
    (cache / "refs").mkdir()
    (cache / "refs/main").write_text("0" * 40)
    return moved


def follow(commands, folder, home, llama, **variables):
    """Checks that they end with the model's text."""
    export = INSTALL.splitlines(keepends=True)[-1]
    said = type_in(export + commands, folder, home, **variables)
    assert said.endswith("\ncertified\n" + output("run", llama.folder, "Hello", "-n", 4))


def test_the_manuals_recipe_certifies_the_example_and_runs_models(home, llama, tmp_path):
    assert len((SOURCE / "sdk/examples/example/example.cpp").read_text().splitlines()) < 500
    follow(LOOPS, tmp_path, home, llama)
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["profiles"] == ["base"]
    assert "speed" in report
    assert "<strong>Certified</strong>" in (tmp_path / "report.html").read_text()

    found = {"device": "example", "TENON_PLUGIN_PATH": tmp_path / "mine/build"}
    assert distance(logits(llama.gguf, llama.tokens, tmp_path, **found), llama.logits) < 1e-5
    for variant, matrix_type in (("mistral", "Q4_0"), ("gpt2", "F16"), ("qwen3", "BF16")):
        model = small_models.make(variant)
        path = small_models.write_gguf(model, tmp_path / "model.gguf", matrix_type)
        got = logits(path, llama.tokens, tmp_path, "--step", "--cache-type=f32", **found)
        assert distance(got, small_models.reference(model, llama.tokens)) < 1e-5


def test_the_manual_is_installed(home):
    for page in [SOURCE / "README.md", *SOURCE.glob("docs/*")]:
        installed = home / "tenon-sdk/share/doc/tenon" / page.relative_to(SOURCE)
        assert installed.read_bytes() == page.read_bytes()


def test_a_c_plugin_builds_outside_the_tree(home, tmp_path):
    commands = """cmake -S "$HOME/tenon-sdk/share/tenon/sdk/examples/tiny" -B . \\
        -DCMAKE_PREFIX_PATH="$HOME/tenon-sdk" && cmake --build ."""
    type_in(commands, tmp_path, home)
    devices = as_json("devices", TENON_PLUGIN_PATH=tmp_path / "libtenon_tiny.so")["devices"]
    assert "tiny:0" in [device["id"] for device in devices]


@pytest.fixture
def opencl(tmp_path):
    """Variables for the GPU example. PoCL would otherwise compile for each size of work-group."""
    if not GPU_EXAMPLE.exists():
        pytest.skip("OpenCL's headers were not found")
    if "example_gpu:0" not in output("devices", TENON_PLUGIN_PATH=GPU_EXAMPLE):
        pytest.skip("there is no OpenCL driver")
    return {"POCL_CACHE_DIR": tmp_path / "pocl", "POCL_WORK_GROUP_SPECIALIZATION": 0}


def test_the_gpu_example_passes_a_case_of_each_kernel(opencl):
    for case in ("map/shape/7", "reduce/sum/f32/2x1025", "matmul/f32_f32/1x97x211"):
        words = ("--plugin", GPU_EXAMPLE, "--filter", case)
        said = output(*words, program=BUILD / "bin/tenon-conformance", **opencl)
        assert "\n1 passed, 0 failed" in said


@long
def test_the_manuals_recipe_certifies_the_gpu_example(home, llama, opencl, tmp_path):
    # A folder with nothing else, since the build's other headers may not suit this compiler.
    headers = re.search(r"OPENCL_HEADERS:PATH=(.*)", (BUILD / "CMakeCache.txt").read_text())[1]
    (tmp_path / "include").mkdir()
    (tmp_path / "include/CL").symlink_to(f"{headers}/CL")
    follow(GPU, tmp_path, home, llama, CMAKE_INCLUDE_PATH=tmp_path / "include", **opencl)
    found = {"device": "example_gpu", "TENON_PLUGIN_PATH": tmp_path / "gpu/build"} | opencl
    got = logits(llama.gguf, llama.tokens, tmp_path, "--cache-type=f32", **found)
    assert distance(got, llama.logits) < 1e-5


def exported(library):
    return output("-D", "--defined-only", "--format=just-symbols", library, program="nm").split()


def needed(library):
    return [
        line.split()[1]
        for line in output("-p", library, program="objdump").splitlines()
        if "NEEDED" in line
    ]


@pytest.mark.parametrize(
    "plugin",
    [*sorted(PLUGINS.glob("*.so")), TEST_PLUGINS / "libtenon_example.so"],
    ids=lambda path: path.name,
)
def test_a_plugin_exports_one_symbol_and_brings_its_own_runtime(plugin):
    assert exported(plugin) == ["tenon_plugin"]
    assert not [
        name
        for name in needed(plugin)
        if name.startswith(("libstdc++", "libtenon", "libcuda", "libnvrtc"))
    ]


def test_libtenon_exports_its_c_api_and_needs_only_libc():
    library = BUILD / "lib/libtenon.so"
    assert all(name.startswith("tenon_") for name in exported(library))
    assert all(
        name.startswith(("libc.", "libm.", "libdl.", "libpthread.", "librt.", "ld-linux"))
        for name in needed(library)
    )


@pytest.mark.parametrize(
    ("compiler", "language", "standard"),
    [("gcc", "c", "c99"), ("g++", "c++", "c++11"), ("g++", "c++", "c++20")],
)
def test_each_c_header_compiles_alone(compiler, language, standard):
    folders = [SOURCE / part / "include" for part in ("sdk", "core", "models")]
    headers = [header for folder in folders for header in folder.rglob("*.h")]
    assert len(headers) >= 10
    output(
        f"-std={standard}",
        "-pedantic",
        "-Wall",
        "-Wextra",
        "-Werror",
        "-fsyntax-only",
        *(f"-I{folder}" for folder in folders),
        "-x",
        language,
        *headers,
        program=compiler,
    )
