"""What was written against a release, or stored by it, still works. tests/frozen/ never changes."""

import functools
import json
import os
import re
import shutil
import sys

import frozen
import numpy as np
import pytest
import small_families
import small_models
from programs import BUILD, SOURCE, TEST_PLUGINS, as_json, distance, logits, output, run

FIRST = frozen.FROZEN / "1.0"
releases = pytest.mark.parametrize("release", sorted(frozen.FROZEN.iterdir()), ids=lambda p: p.name)
EXPECTED = json.loads((FIRST / "samples/expected.json").read_text())


@releases
def test_no_layout_signature_or_value_has_changed(release, tmp_path):
    assert frozen.breaks(release / "include", frozen.INCLUDES, tmp_path) == []


@pytest.mark.parametrize(
    ("header", "old", "new", "breaks"),
    [
        ("abi/device.h", "  uint64_t features;", "  uint64_t more;\n  uint64_t features;", True),
        ("abi/device.h", "uint64_t types;", "double types;", True),
        ("abi/types.h", "TENON_BAD_FILE = 7", "TENON_BAD_FILE = 17", True),
        ("abi/types.h", "} TenonDim;", "  int64_t more;\n} TenonDim;", True),
        ("abi/extensions.h", '"tenon.replay"', '"tenon.record"', True),
        ("tenon.h", "tenon_type_name(TenonType", "tenon_type_name(uint64_t", True),
        ("abi/device.h", "} TenonDeviceInfo;", "  uint64_t more;\n} TenonDeviceInfo;", False),
    ],
)
def test_the_check_tells_a_break_from_growth(header, old, new, breaks, tmp_path):
    shutil.copytree(FIRST / "include", tmp_path / "include")
    path = tmp_path / "include/tenon" / header
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    assert bool(frozen.breaks(FIRST / "include", [tmp_path / "include"], tmp_path)) == breaks


@releases
def test_no_function_is_gone(release, tmp_path):
    libraries = [BUILD / f"lib/{name}.so.1" for name in ("libtenon", "libtenon-models")]
    exported = output("-D", "--defined-only", "--format=just-symbols", *libraries, program="nm")
    promised = set(frozen.functions(release / "include"))
    assert len(promised) > 80
    assert promised - set(exported.split()) == {"tenon_plugin"}
    frozen.copy_headers(tmp_path)
    assert promised <= set(frozen.functions(tmp_path))


# These defaults now come from the model's files. The changelog has the step to upgrade.
CHANGED_DEFAULTS = ("seed=0", "temperature=0", "top_k=40", "top_p=0.95")


@releases
def test_no_command_flag_or_python_name_is_gone(release):
    names = (release / "names.txt").read_text()
    for default in CHANGED_DEFAULTS:
        names = names.replace(f"generate {default}\n", f"generate {default.split('=')[0]}=None\n")
    assert set(names.splitlines()) - frozen.names() == set()


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The program and the plugin of 1.0, which see none of today's headers."""
    folder = tmp_path_factory.mktemp("frozen")
    compile_c = functools.partial(output, "-std=c99", f"-I{FIRST}/include", program="gcc")
    compile_c("-shared", "-fPIC", FIRST / "plugin.c", "-o", folder / "libtenon_frozen.so")
    libraries = [f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-ltenon-models", "-ltenon"]
    compile_c(FIRST / "program.c", *libraries, "-o", folder / "program")
    return folder


def run_program(built, device, **variables):
    lines = output(
        device,
        FIRST / "samples/model.gguf",
        program=built / "program",
        TENON_PLUGIN_PATH=built,
        **variables,
    ).splitlines()
    x = np.arange(256).reshape(16, 16) % 7
    assert [int(each) for each in lines[1:]] == [(x @ x)[-1, -1], np.argmax(EXPECTED["logits"])]
    return lines[0]


def test_the_program_runs_on_todays_plugin_and_on_the_old_one(built):
    assert run_program(built, "cpu").startswith("cpu:0: ")
    assert run_program(built, "frozen") == "frozen:0: loops repeats=100"


@pytest.fixture(scope="module")
def old_plugin(tmp_path_factory):
    """It has the five ops of `base`, and aborts on any value that ABI 1.0 does not have."""
    plugin = tmp_path_factory.mktemp("old") / "libtenon_old.so"
    flags = ["-std=c++20", "-O1", "-shared", "-fPIC", f"-I{FIRST}/include"]
    output(*flags, SOURCE / "tests/python/old_plugin.cpp", "-o", plugin, program="g++")
    return plugin


def judge(plugin, folder, *words):
    words = ("--plugin", plugin, "--json", folder / "report.json", *words)
    run(*words, program=BUILD / "bin/tenon-conformance", timeout=3600)
    return json.loads((folder / "report.json").read_text())


@pytest.mark.parametrize("precision", ["mixed", "exact"])
def test_an_old_plugin_runs_a_model(old_plugin, precision, tmp_path):
    words = (FIRST / "samples/model.gguf", EXPECTED["tokens"], tmp_path, "--cache-type=f32")
    got = logits(*words, f"--precision={precision}", device="old", TENON_PLUGIN_PATH=old_plugin)
    assert distance(got[-1], np.array(EXPECTED["logits"])) < 1e-4


@pytest.mark.parametrize("family", small_families.FAMILIES)
def test_an_old_plugin_runs_the_families_that_came_later(old_plugin, family, tmp_path):
    model, tokens = small_families.make(family), small_models.tokens(20)
    words = (small_families.save(model, tmp_path / "model"), tokens, tmp_path)
    got = logits(*words, device="old", TENON_PLUGIN_PATH=old_plugin)
    assert distance(got, small_models.reference(model, tokens)) < 1e-3


@pytest.mark.parametrize("cases", ["contract/", "matmul/f32_f32/1x", "random/matmul/"])
def test_the_suite_judges_an_old_plugin_in_its_own_terms(old_plugin, cases, tmp_path):
    report = judge(old_plugin, tmp_path, "--filter", cases)
    assert report["abi"] == "1.0"
    assert report["counts"]["passed"] > 0
    assert [
        each for each in report["cases"] if each["outcome"] not in ("passed", "unsupported")
    ] == []


def test_an_old_plugin_is_not_sent_the_ops_of_abi_1_1(old_plugin, tmp_path):
    report = judge(old_plugin, tmp_path, "--filter", "hybrid/")
    assert {each["outcome"] for each in report["cases"]} == {"unsupported"}
    # The core gives it their parts.
    tests = "--gtest_filter=Experts.*/whole:Recurrences.*/whole:AttentionVariants.*/whole"
    tests += "-*Fp8*"  # a type that this plugin lacks
    variables = {"TENON_TEST_DEVICE": "old", "TENON_PLUGIN_PATH": old_plugin}
    shown = output(tests, program=BUILD / "tests/bin/core_tests", **variables)
    assert "[  PASSED  ] 11 tests" in shown


def test_an_old_plugin_convolves_sorts_and_scans(old_plugin):
    words = (
        "-m",
        "pytest",
        "--noconftest",
        "-p",
        "no:cacheprovider",
        SOURCE / "tests/python/test_windows.py",
    )
    variables = {
        "TENON_TEST_DEVICE": "old",
        "TENON_PLUGIN_PATH": old_plugin,
        "TENON_STRICT": "true",
    }
    assert "10 passed" in output(*words, program=sys.executable, **variables)


def test_an_old_plugin_notices_what_is_meant_for_a_later_one(old_plugin, tmp_path):
    """The wrapper only forwards, but has today's version."""
    words = ("--setting", f"wraps={old_plugin}", "--filter", "matmul/f32_f32/1x97x211")
    report = judge(TEST_PLUGINS / "faulty/libtenon_faulty.so", tmp_path, *words)
    assert report["counts"]["crashed"] == 1


@pytest.mark.skipif("TENON_TEST_LONG" not in os.environ, reason="./dev test --long runs it")
def test_an_old_plugin_is_certified(old_plugin, tmp_path):
    assert judge(old_plugin, tmp_path)["certified"]


def test_the_cpp_program_compiles():
    includes = [f"-I{each}" for each in frozen.INCLUDES]
    assert (
        output("-std=c++20", "-fsyntax-only", *includes, FIRST / "program.cpp", program="g++") == ""
    )


def test_the_written_model_opens(tmp_path):
    model = FIRST / "samples/model.gguf"
    assert as_json("tokenize", model, "The sky is")["tokens"] == EXPECTED["tokens"]
    exact = ("--precision=exact", "--cache-type=f32")
    got = logits(model, EXPECTED["tokens"], tmp_path, *exact, device="cpu")
    assert distance(got[-1], np.array(EXPECTED["logits"])) < 1e-4


def test_the_settings_and_the_tuning_cache_open(tmp_path):
    shutil.copy(FIRST / "samples/tenon.toml", tmp_path)
    shutil.copytree(FIRST / "samples/tuning", tmp_path / "cache/tuning")
    settings = {"TENON_CONFIG": tmp_path / "tenon.toml", "TENON_CACHE_DIR": ""}
    assert as_json("devices", **settings)["default"] == "cpu:0"
    listed = [
        each["description"] for each in as_json("cache", "list", "tuning", **settings)["entries"]
    ]
    assert len(listed) == 2
    assert all(each.startswith("frozen, Frozen loops: ") for each in listed)


def checksum(data):
    return functools.reduce(
        lambda state, byte: (state ^ byte) * 0x100000001B3 % 2**64, data, 0xCBF29CE484222325
    )


def test_a_stored_winner_still_serves_its_plugin(built, tmp_path):
    """A key names the plugin's binary, which differs by compiler: only that is changed."""
    binary = checksum((built / "libtenon_frozen.so").read_bytes())
    for entry in (FIRST / "samples/tuning").iterdir():
        header, rest = entry.read_bytes().split(b"\n", 1)
        length = int(header.split()[2])
        key, content = re.sub(rb"\n1\.0 \d+", b"\n1.0 %d" % binary, rest[:length]), rest[length:]
        header = b"tenon-cache 1 %d %d %d\n" % (len(key), len(content), checksum(content))
        (tmp_path / str(checksum(key))).write_bytes(header + key + content)
    tuned = {"TENON_STRATEGY": "autotune", "TENON_TUNING_FROZEN": "true"}
    assert run_program(built, "frozen", **tuned) == "frozen:0: loops repeats=100"
    shipped = run_program(built, "frozen", TENON_TUNING_SHIPPED_DIR=tmp_path, **tuned)
    assert shipped == "frozen:0: loops repeats=1"
