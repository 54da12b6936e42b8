"""tenon tune, tenon cache and tenon explain, and how much a model compiles and launches."""

import json
import re

import numpy as np
import pytest
import small_models
from programs import DEVICE, PLUGINS, TEST_PLUGINS, Session, as_json, distance, logits, output, run


@pytest.fixture
def tuning(tmp_path):
    return {
        "TENON_STRATEGY": "autotune",
        "TENON_CACHE_DIR": tmp_path / "cache",
        "TENON_DEVICE": DEVICE,
    }


def files(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


def test_after_tune_no_command_tunes_or_compiles(llama, tuning, tmp_path):
    first = as_json("tune", llama.gguf, **tuning)
    assert first["tuned"] > 0
    assert all(0 < each["winner_seconds"] <= each["default_seconds"] for each in first["requests"])
    assert as_json("tune", llama.gguf, **tuning)["tuned"] == 0
    assert re.search(
        r"\d+%  .*matmul.*\n0 tuned, \d+ cached", output("tune", llama.gguf, **tuning), re.DOTALL
    )
    before = files(tmp_path / "cache/tuning")
    text = output("run", llama.gguf, "Hello there", "-n", 8, **tuning)
    assert files(tmp_path / "cache/tuning") == before
    before = files(tmp_path / "cache")
    assert output("run", llama.gguf, "Hello there", "-n", 8, **tuning) == text
    assert files(tmp_path / "cache") == before


def test_a_first_run_tunes_and_a_second_gives_the_same_bits(llama, tuning, tmp_path):
    first = logits(llama.gguf, llama.tokens, tmp_path, **tuning)
    assert distance(first, llama.logits) < 1e-3
    before = files(tmp_path / "cache")
    assert any("tuning" in path.parts for path in before)
    assert np.array_equal(logits(llama.gguf, llama.tokens, tmp_path, **tuning), first)
    assert files(tmp_path / "cache") == before


def test_an_answer_comes_before_tuning_unless_it_has_a_seed(llama, tuning, tmp_path):
    def longest_tuning_before_the_answer(*more):
        output("cache", "clear", **tuning)
        output("run", llama.gguf, "Hello", "-n", 4, "--trace", tmp_path / "t.json", *more, **tuning)
        assert files(tmp_path / "cache/tuning")
        events = [each for each in json.loads((tmp_path / "t.json").read_text()) if "dur" in each]
        end = max(each["ts"] for each in events if "attention" in each["name"])
        tunings = [each for each in events if each["name"] == "tune"]
        return max(tunings, key=lambda each: each["dur"])["ts"] < end

    assert longest_tuning_before_the_answer("--seed", 1)
    assert not longest_tuning_before_the_answer()
    before = files(tmp_path / "cache")
    output("run", llama.gguf, "Hello", "-n", 4, **tuning)
    assert files(tmp_path / "cache") == before


def test_the_cache_is_listed_exported_and_cleared(llama, tuning, tmp_path):
    assert as_json("cache", "list", "tuning", **tuning) == {"entries": []}
    as_json("explain", llama.gguf, **tuning)
    entries = as_json("cache", "list", "tuning", **tuning)["entries"]
    assert any("matmul" in each["description"] for each in entries)
    assert "calibration" in output("cache", **tuning)
    output("cache", "export", tmp_path / "shipped", **tuning)
    assert len(files(tmp_path / "shipped")) == len(entries)
    (tmp_path / "cache/tuning/mine.txt").write_text("kept")
    output("cache", "clear", **tuning)
    assert [path.name for path in files(tmp_path / "cache")] == ["mine.txt"]
    as_json("explain", llama.gguf, TENON_TUNING_SHIPPED_DIR=tmp_path / "shipped", **tuning)
    assert as_json("cache", "list", "tuning", **tuning) == {"entries": []}
    assert run("cache", "export", llama.gguf, **tuning).returncode == 1
    assert run("cache", "clear", "models", **tuning).returncode == 2


def test_explain_gives_one_plan_as_a_table_as_json_and_for_graphviz(llama):
    plan = as_json("explain", llama.gguf, "--device", DEVICE)
    table = output("explain", llama.gguf, "--device", DEVICE)
    dot = output("explain", llama.gguf, "--device", DEVICE, "--dot")
    for number, launch in enumerate(plan["launches"]):
        assert re.search(
            rf"^ +{number} .* {' '.join(launch['ops'])} +{launch['kernel']}$", table, re.MULTILINE
        )
        assert launch["apart"] in table
        assert all(f"n{earlier} -> n{number};" in dot for earlier in launch["after"])
    assert any(launch["schedule"] for launch in plan["launches"])
    assert plan["launches"][2]["apart"]
    assert plan["launches"][2]["after"] == [1]
    assert plan["passes"]["structural"] > 0
    assert max(each["live_bytes"] for each in plan["launches"]) <= plan["memory"]["temporary_bytes"]


def counted(*words):
    """What the device's plugin is asked for, as a plugin that wraps it sees."""
    done = run(
        *words,
        "--device=faulty",
        "--strict",
        TENON_PLUGIN_PATH=TEST_PLUGINS / "faulty/libtenon_faulty.so",
        TENON_PLUGINS_FAULTY_WRAPS=PLUGINS / f"libtenon_{DEVICE.split(':')[0]}.so",
        TENON_PLUGINS_FAULTY_FAULT="counts",
    )
    assert done.returncode == 0, done.stderr
    return done.stderr


def test_a_decoding_step_is_at_most_six_kernels_a_layer_and_four(llama, tmp_path):
    log = counted("logits", llama.gguf, "--tokens", "5", "--output", tmp_path / "logits.npy")
    kernels = sum(int(count) for count in re.findall(r"launches (\d+)", log))
    layers = llama.model.config.num_hidden_layers
    assert layers < kernels <= 6 * layers + 4


def test_every_length_of_prompt_and_context_needs_at_most_40_kernels(tmp_path, monkeypatch, capfd):
    model = small_models.make("llama3", max_position_embeddings=4096)
    path = small_models.write_gguf(model, tmp_path / "model.gguf", "Q4_0")
    monkeypatch.setenv("TENON_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("TENON_PLUGIN_PATH", str(TEST_PLUGINS / "faulty/libtenon_faulty.so"))
    monkeypatch.setenv(
        "TENON_PLUGINS_FAULTY_WRAPS", str(PLUGINS / f"libtenon_{DEVICE.split(':')[0]}.so")
    )
    monkeypatch.setenv("TENON_PLUGINS_FAULTY_FAULT", "counts")
    session = Session(path, device="faulty")
    for length in range(1, 513):
        session.rewind(0)
        session.feed([7] * length)
    for _ in range(4096 - 512):
        session.feed([7])
    session.likeliest()
    # Each of the 13 ranges of lengths prepares one layer's requests. Most share their kernels.
    assert 0 < capfd.readouterr().err.count("prepares") <= 13 * 8
    # Vulkan compiles in two steps, and keeps a kernel's module apart from its pipeline.
    modules = [b"\nSPIR-V by " in path.read_bytes()[:100] for path in files(tmp_path / "cache")]
    assert modules.count(True) <= 40
    assert modules.count(False) <= 40
