"""A vendor's way: from the installed SDK to a certified plugin that runs a model."""

import json
import os
import shutil

import pytest
import small_models
from programs import BUILD, PLUGINS, SOURCE, TEST_PLUGINS, as_json, distance, logits, output


@pytest.fixture(scope="module")
def sdk(tmp_path_factory):
    staged = tmp_path_factory.mktemp("staged")
    output("--install", BUILD, "--prefix", staged / "first", "--component", "sdk", program="cmake")
    return (staged / "first").rename(staged / "moved")


def build_example(sdk, name, folder):
    source = shutil.copytree(sdk / "share/tenon/sdk/examples" / name, folder / name)
    # The system's compiler, where there is one, is not the one that built Tenon.
    compilers = (
        {"CC": "/usr/bin/cc", "CXX": "/usr/bin/c++"} if os.path.exists("/usr/bin/c++") else {}
    )
    output(
        "-S",
        source,
        "-B",
        folder / "build",
        "-G",
        "Ninja",
        f"-DCMAKE_PREFIX_PATH={sdk}",
        program="cmake",
        **compilers,
    )
    output("--build", folder / "build", program="cmake")
    (folder / "plugins").mkdir()
    return shutil.copy(folder / f"build/libtenon_{name}.so", folder / "plugins")


def test_the_example_builds_outside_the_tree_is_certified_and_runs_models(sdk, llama, tmp_path):
    assert len((SOURCE / "sdk/examples/example/example.cpp").read_text().splitlines()) < 500
    plugin = build_example(sdk, "example", tmp_path)
    output(
        "--plugin",
        plugin,
        "--json",
        tmp_path / "report.json",
        program=BUILD / "bin/tenon-conformance",
    )
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["certified"]
    assert report["profiles"] == ["base"]

    found = {"device": "example", "TENON_PLUGIN_PATH": tmp_path / "plugins"}
    assert distance(logits(llama.gguf, llama.tokens, tmp_path, **found), llama.logits) < 1e-5
    for variant, matrix_type in (("mistral", "Q4_0"), ("gpt2", "F16"), ("qwen3", "BF16")):
        model = small_models.make(variant)
        path = small_models.write_gguf(model, tmp_path / "model.gguf", matrix_type)
        expected = small_models.reference(model, llama.tokens)
        assert (
            distance(
                logits(path, llama.tokens, tmp_path, "--step", "--cache-type=f32", **found),
                expected,
            )
            < 1e-5
        )


def test_a_c_plugin_builds_outside_the_tree(sdk, tmp_path):
    plugin = build_example(sdk, "tiny", tmp_path)
    assert "tiny:0" in [
        device["id"] for device in as_json("devices", TENON_PLUGIN_PATH=plugin)["devices"]
    ]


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
