"""The CPU plugin's binary against the conformance suite."""

import json
import os

import pytest
from programs import BUILD, PLUGINS, as_json, output

long = pytest.mark.skipif("TENON_TEST_LONG" not in os.environ, reason="./dev test --long runs it")


def certify(folder, *words):
    output(
        "--plugin",
        PLUGINS / "libtenon_cpu.so",
        "--json",
        folder / "report.json",
        *words,
        program=BUILD / "bin/tenon-conformance",
    )
    report = json.loads((folder / "report.json").read_text())
    assert report["certified"]
    declined = {each["name"] for each in report["cases"] if each["outcome"] == "unsupported"}
    declined.discard("extensions/temperature")  # only some machines have a sensor
    assert declined == {"extensions/estimates", "extensions/memory", "program/grid/past_the_limit"}
    return report


def test_the_best_tier_is_certified(tmp_path):
    report = certify(tmp_path)
    assert report["profiles"] == ["base", "quantized", "fused", "programs", "models"]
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
    assert certify(tmp_path, "--setting", f"tier={tier}")["driver"].endswith(tier)


@long
def test_tensors_past_two_billion_elements(tmp_path):
    assert "large" in certify(tmp_path, "--profile", "large")["profiles"]
