"""The `tenon` program: its outputs, its exit statuses and its settings."""

import itertools
import json
import re
import shutil

import pytest
from programs import (
    BUILD,
    DEVICE,
    PLUGINS,
    TEST_PLUGINS,
    as_json,
    distance,
    logits,
    output,
    refusal,
    run,
)


def test_devices_lists_the_cpu_and_a_default():
    listing = as_json("devices")
    cpu = next(device for device in listing["devices"] if device["id"] == "cpu:0")
    assert (cpu["plugin"], cpu["class"]) == ("cpu", "cpu")
    assert cpu["name"]
    assert isinstance(cpu["features"], list)
    assert listing["default"] == listing["devices"][0]["id"]


def test_a_missing_driver_is_a_reason(llama, tmp_path):
    if not (PLUGINS / "libtenon_cuda.so").exists():
        pytest.skip("the CUDA plugin is not built")
    hidden = {"CUDA_VISIBLE_DEVICES": "-1"}
    (rejected,) = (r for r in as_json("devices", **hidden)["rejected"] if "_cuda.so" in r["path"])
    assert rejected["reason"] in refusal("run", llama.gguf, "Hi", "--device", "cuda", **hidden)
    assert (
        distance(logits(llama.gguf, llama.tokens, tmp_path, device="auto", **hidden), llama.logits)
        < 1e-5
    )


def test_a_software_device_is_chosen_only_by_name(llama, tmp_path):
    example = {
        "TENON_PLUGIN_PATH": TEST_PLUGINS / "libtenon_example.so",
        "CUDA_VISIBLE_DEVICES": "-1",
    }
    assert as_json("devices", **example)["default"] == "cpu:0"
    assert (
        distance(
            logits(llama.gguf, llama.tokens, tmp_path, device="EXAMPLE:0", **example), llama.logits
        )
        < 1e-5
    )


def test_the_working_directory_is_never_searched(tmp_path):
    shutil.copy(TEST_PLUGINS / "libtenon_example.so", tmp_path)
    (tmp_path / "tenon.toml").write_text('plugin_path = "."')
    listing = as_json(
        "devices",
        cwd=tmp_path,
        TENON_PLUGIN_PATH="::",
        TENON_CONFIG="",
        XDG_CONFIG_HOME=tmp_path / "none",
    )
    assert "example" not in {device["plugin"] for device in listing["devices"]}


def test_an_old_processor_gets_the_baseline_kernels(llama, tmp_path):
    emulator = shutil.which("qemu-x86_64")
    if not emulator:
        pytest.skip("qemu-x86_64 is not installed")
    old = ("-cpu", "qemu64", BUILD / "bin/tenon")
    (cpu,) = (
        d for d in as_json(*old, "devices", program=emulator)["devices"] if d["id"] == "cpu:0"
    )
    assert "avx" not in cpu["driver"]
    assert "sse4" not in cpu["driver"]
    report = output(
        "-cpu",
        "qemu64",
        BUILD / "bin/tenon-conformance",
        "--plugin",
        PLUGINS / "libtenon_cpu.so",
        "--filter",
        "known/transposed_left",
        program=emulator,
    )
    assert "2 passed, 0 failed" in report
    assert output(*old, "run", llama.gguf, "Hi", "-n", 4, program=emulator) == output(
        "run", llama.gguf, "Hi", "-n", 4
    )


def test_sampling_follows_the_seed(llama):
    def sample(*words):
        return output("run", llama.gguf, "The quick", "-n", 30, *words)

    assert sample("--temperature", 1.5, "--seed", 4) == sample("--temperature", 1.5, "--seed", 4)
    assert sample("--temperature", 1.5, "--seed", 4) != sample("--temperature", 1.5, "--seed", 5)
    assert sample("--temperature", 1.5, "--top-k", 1) == sample()
    assert sample("--temperature", 1.5, "--top-p", 1e-9) == sample()


def test_results_and_progress_are_kept_apart(llama):
    done = run("run", llama.folder, "The quick", "-n", 5)
    assert done.returncode == 0
    assert "tokens per second" in done.stderr
    assert "tokens per second" not in done.stdout
    assert output("run", llama.folder, "The quick", "-n", 0) == "\n"


def test_generation_stops_where_the_context_ends(llama):
    done = run("run", llama.gguf, "The", "--context-length", 8)
    assert done.returncode == 0
    assert "the context of 8 tokens is full" in done.stderr


def test_bad_prompts_get_one_line(llama, tmp_path):
    target = ("--output", tmp_path / "logits.npy")
    for token in (384, -1, 2**32 + 1):
        assert f"token id {token} is out of range" in refusal(
            "logits", llama.gguf, f"--tokens=1,{token}", *target
        )
    assert "1025 tokens do not fit in the context of 1024" in refusal(
        "logits", llama.gguf, "--tokens", ",".join("1" * 1025), *target
    )
    assert "and the context holds 1024" in refusal("run", llama.gguf, "x1 " * 1000)
    assert "the model takes from 1 to 1024" in refusal(
        "run", llama.gguf, "Hi", "--context-length", 2000
    )
    assert "the devices are" in refusal("run", llama.gguf, "Hi", "--device", "cpu:7")
    assert "cannot write" in refusal(
        "logits", llama.gguf, "--tokens", "1", "--output", tmp_path / "no/logits.npy"
    )


@pytest.mark.parametrize(
    "words",
    [
        (),
        ("fly",),
        ("run",),
        ("run", "m", "p", "-n", "many"),
        ("logits", "m"),
        ("bench",),
        ("bench", "matmul", 1, 2),
        ("bench", "matmul", 1, 2, 3, "--type", "f99"),
    ],
)
def test_wrong_usage_exits_with_2(words):
    done = run(*words)
    assert done.returncode == 2
    assert done.stderr


def test_benchmarks_report_their_figures(llama):
    model = as_json(
        "bench", "model", llama.gguf, "--prefill", 20, "--decode", 4, "--depth", 10, "--repeats", 1
    )
    assert (
        min(
            model[key]
            for key in ("prefill_tokens_per_s", "decode_tokens_per_s", "read_bytes_per_s")
        )
        > 0
    )
    parameters = sum(p.numel() for p in llama.model.parameters()) - 383 * 128
    cache = 12 * 2 * 2 * 2 * 64
    assert model["decode_bytes_per_token"] == 4 * parameters + 2 * cache
    matmul = as_json(
        "bench", "matmul", 32, 64, 256, "--type", "F16", "--weights", "Q4_0", "--repeats", 1
    )
    assert matmul["flops_per_s"] * matmul["seconds"] == pytest.approx(2 * 32 * 64 * 256)
    assert "cpu:0: 5 launches" in output("bench", "block", "--repeats", 1)


def test_the_benchmark_compares_every_device(llama):
    words = ("bench", "model", llama.gguf, "--prefill", 0, "--decode", 1, "--repeats", 1)
    only = {
        "TENON_PLUGIN_PATH": TEST_PLUGINS / "libtenon_example.so",
        "TENON_MEMORY_LIMIT": "64 MB",
    }
    nothing = {"OCL_ICD_VENDORS": llama.folder, "VK_DRIVER_FILES": llama.folder}
    table = output(*words, "--device", "all", **only, **nothing)
    assert re.search(r"(?m)^cpu:0 .*% of .*\n(.*\n)*example:0 .*% of ", table)


def test_a_trace_holds_each_launch_in_order(llama, tmp_path):
    traced = logits(llama.gguf, llama.tokens, tmp_path, "--trace", tmp_path / "trace.json")
    assert distance(traced, llama.logits) < 1e-3
    events = json.loads((tmp_path / "trace.json").read_text())
    (track,) = (e["tid"] for e in events if e["args"].get("name", "").startswith(DEVICE))
    spans = [each for each in events if each["ph"] == "X"]
    launches = [each for each in spans if each["tid"] == track]
    plan = as_json("explain", llama.gguf, "--length", len(llama.tokens), "--device", DEVICE)
    assert [e["name"].split() for e in launches] == [each["ops"] for each in plan["launches"]]
    assert all(a["ts"] + a["dur"] <= b["ts"] + 0.01 for a, b in itertools.pairwise(launches))
    assert {"fuse", "compile", "start a plugin"} <= {each["name"] for each in spans}
    assert "cannot write" in refusal("explain", llama.gguf, "--trace", tmp_path / "no/trace.json")


def test_the_examples_run(llama):
    block = output(program=BUILD / "examples/quantized_block").splitlines()
    assert len(block) == 3
    assert (
        block[-1] + "\n" == output(program=BUILD / "examples/quantized_block_in_c") == "y[0] = 35\n"
    )
    assert "cpu:0: 0 0 1 1 2 5\n" in output(program=BUILD / "examples/backends")
    assert "cpu:0: 6 2016 6112\n" in output(program=BUILD / "examples/custom_kernel")
    text = output(llama.gguf, "The quick", program=BUILD / "examples/generate")
    assert text == output("run", llama.gguf, "The quick", "-n", 16)
    both = output(llama.gguf, "The quick", "A fox", program=BUILD / "examples/answer")
    assert both == text + output("run", llama.gguf, "A fox", "-n", 16)
