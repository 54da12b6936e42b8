"""The CPU plugin's binary against the conformance suite."""

import json
import os

import pytest
from programs import BUILD, PLUGINS, PROFILES, as_json, output

long = pytest.mark.skipif("TENON_TEST_LONG" not in os.environ, reason="./dev test --long runs it")

FIXED = BUILD / "tests/plugins/fixed/libtenon_fixed.so"
BRIEFLY = ("--explore", 0, "--no-speed")


def certify(folder, *words, plugin=PLUGINS / "libtenon_cpu.so"):
    output(
        "--plugin",
        plugin,
        "--json",
        folder / "report.json",
        *words,
        program=BUILD / "bin/tenon-conformance",
    )
    report = json.loads((folder / "report.json").read_text())
    assert report["certified"]
    declined = {each["name"] for each in report["cases"] if each["outcome"] == "unsupported"}
    declined.discard("extensions/temperature")  # only some machines have a sensor
    declined -= {name for name in declined if name.startswith("far/")}  # they need 13 GiB
    assert declined == {
        "extensions/estimates",
        "extensions/memory",
        "extensions/pinning",
        "features/aligned_addresses",
        "program/grid/past_the_limit",
    }
    return report


def test_the_best_tier_is_certified(tmp_path):
    report = certify(tmp_path)
    assert report["profiles"] == PROFILES
    assert report["counts"]["passed"] > 4000


@pytest.mark.parametrize(
    "tier",
    [
        "baseline",
        *(pytest.param(t, marks=long) for t in ("avx2", "avx_vnni", "avx512", "avx512_vnni")),
    ],
)
def test_each_lower_tier_is_certified(tier, tmp_path):
    (cpu,) = (
        d
        for d in as_json("devices", TENON_PLUGINS_CPU_TIER=tier)["devices"]
        if d["plugin"] == "cpu"
    )
    if not cpu["driver"].endswith(tier):
        pytest.skip(f"this processor lacks {tier}")
    assert certify(tmp_path, "--setting", f"tier={tier}", *BRIEFLY)["driver"].endswith(tier)


@pytest.mark.parametrize(
    "profile", ["quantized", "fused", "programs", "models", "hybrid", "vision", "large"]
)
def test_each_profile_can_be_asked_for(profile):
    words = ("--plugin", FIXED, "--profile", profile, "--list")
    listed = output(*words, program=BUILD / "bin/tenon-conformance")
    assert {line.split()[0] for line in listed.splitlines()} >= {"base", profile}


@pytest.mark.parametrize("cases", ["models/", "sequences/attention", "random/matmul/", "many/"])
def test_a_plugin_of_fixed_sizes_passes_a_sample_with_that_stated(cases, tmp_path):
    words = ("--plugin", FIXED, "--filter", cases, "--json", tmp_path / "report.json", *BRIEFLY)
    output(*words, program=BUILD / "bin/tenon-conformance")
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["sizes"] == "fixed"
    assert {each["outcome"] for each in report["cases"]} == {"passed"}


@long
def test_a_plugin_of_fixed_sizes_is_certified(tmp_path):
    report = certify(tmp_path, plugin=FIXED)
    assert report["sizes"] == "fixed"
    assert report["profiles"] == PROFILES


@long
def test_tensors_past_two_billion_elements(tmp_path):
    assert "large" in certify(tmp_path, "--profile", "large")["profiles"]
