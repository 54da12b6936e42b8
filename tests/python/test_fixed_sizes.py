"""Models on a plugin that declines every request with a symbol, against the CPU's results."""

import ctypes

import encoders
import numpy as np
import onnx_sessions
import pytest
import small_models
import torch
from onnx_sessions import OnnxSession
from programs import TEST_PLUGINS, Session, as_json, distance, logits, output

FOLDER = TEST_PLUGINS / "fixed"
VOCABULARY = small_models.VOCABULARY


@pytest.fixture(autouse=True)
def strictly_on_fixed_plugins(monkeypatch):
    monkeypatch.setenv("TENON_PLUGIN_PATH", str(FOLDER))
    monkeypatch.setenv("TENON_STRICT", "true")


@pytest.fixture(scope="module")
def prepares():
    count = ctypes.CDLL(str(FOLDER / "libtenon_fixed.so")).tenon_fixed_prepares
    count.restype = ctypes.c_int64
    return count


def launches(plan):
    return [each["ops"] for each in plan["launches"]]


@pytest.mark.parametrize(
    ("variant", "matrix_type", "device"),
    [
        ("mistral", "F32", "fixed"),
        ("qwen3", "Q8_0", "fixed"),
        ("gpt2", "F32", "fixed_old"),
        ("mistral", "F32", "fixed_base"),
    ],
)
def test_every_row_of_a_prompt_has_the_cpus_logits(variant, matrix_type, device, tmp_path):
    path = tmp_path / "model.gguf"
    small_models.write_gguf(small_models.make(variant), path, matrix_type)
    words = (path, small_models.tokens(21), tmp_path, "--precision", "exact")
    assert distance(logits(*words, device=device), logits(*words, device="cpu")) < 1e-3


def test_prompts_of_all_lengths_and_decoding_compile_only_for_powers_of_two(llama, prepares):
    sessions = [Session(llama.gguf, chunk=64, device=device) for device in ("fixed", "cpu")]

    def feed(tokens):
        for session in sessions:
            session.feed(tokens)
        assert distance(*(session.logits(VOCABULARY) for session in sessions)) < 1e-4

    def prompt(length):
        for session in sessions:
            session.rewind(0)
        feed(small_models.tokens(length))

    before = prepares()
    for length in (1, 2, 4, 8, 16, 32, 64):
        prompt(length)
    compiled = prepares()
    assert 7 <= compiled - before <= 7 * 20
    # The last prompt leaves a padded chunk at the very end of the context.
    for length in (*range(1, 70), 1001):
        prompt(length)
    for token in range(12):
        feed([token])
    feed(small_models.tokens(11))
    assert prepares() == compiled


def test_several_sequences_have_the_cpus_logits(llama, prepares):
    sessions = [Session(llama.gguf, 16, device, sequences=7) for device in ("fixed", "cpu")]
    for session in sessions:
        for sequence, length in enumerate((3, 25, 9, 1, 14, 6, 11)):
            session.select(sequence)
            session.feed(small_models.tokens(length))
    counts = []
    for order in ([4, 0, 1, 3, 2], [6, 1, 3], [5], [2, 4, 6, 0], [1, 2, 3, 4, 5, 6], range(7)):
        tokens = small_models.tokens(len(order))
        got, expected = (session.step(list(order), tokens, VOCABULARY) for session in sessions)
        assert distance(got[1], expected[1]) < 1e-4
        assert got[0] == expected[0]
        counts.append(prepares())
    assert counts[2] == counts[-1]


def test_explain_shows_the_padding_and_decoding_needs_no_copies(llama):
    def explain(device, length):
        return as_json("explain", llama.gguf, "--length", length, "--device", device)

    prefill, step, usual = explain("fixed", 21), explain("fixed", 1), explain("cpu", 1)
    assert {each["device"] for each in prefill["launches"]} == {"fixed:0"}
    assert ["unpad"] in launches(prefill)
    assert [ops for ops in launches(step) if ops != ["pad"]] == launches(usual)
    assert launches(step).count(["pad"]) == 2  # the cache's rows, and those whose logits are wanted
    for plan in (prefill, step):
        assert plan["memory"]["constant_bytes"] == usual["memory"]["constant_bytes"]


def test_tuned_kernels_are_kept_and_right(llama, tmp_path):
    tuning = {"TENON_STRATEGY": "autotune", "TENON_CACHE_DIR": tmp_path / "cache"}
    words = ("tune", llama.gguf, "--device", "fixed")
    assert as_json(*words, **tuning)["tuned"] > 0
    assert as_json(*words, **tuning)["tuned"] == 0
    got = logits(llama.gguf, llama.tokens, tmp_path, device="fixed", **tuning)
    assert distance(got, llama.logits) < 1e-3


def test_the_cpu_takes_what_does_not_fit(llama):
    words = ("run", llama.gguf, "Hello there, how are you", "-n", 6, "--temperature", 0)
    memory = as_json("explain", llama.gguf, "--device", "fixed")["memory"]
    small = {"TENON_STRICT": "false", "TENON_PLUGINS_FIXED_MEMORY": memory["constant_bytes"]}
    plan = as_json("explain", llama.gguf, "--device", "fixed", **small)
    assert {each["device"] for each in plan["launches"]} == {"fixed:0", "cpu:0"}
    assert output(*words, "--device", "fixed", **small) == output(*words, "--device", "cpu")


def test_an_encoder_with_a_free_batch_and_length(prepares, tmp_path):
    model = encoders.seeded_minilm(layers=1)
    free = {0: "batch", 1: "length"}
    path = encoders.export(model, tmp_path / "model.onnx", encoders.sentences(2, 20), free)
    session = OnnxSession(path, "fixed")
    counts = []
    for sizes in ((3, 27), (1, 7), (4, 17), (3, 32), (1, 5), (4, 21)):
        inputs = encoders.sentences(*sizes)
        with torch.no_grad():
            expected = model(*map(torch.from_numpy, inputs)).numpy()
        assert distance(session(*inputs)[0], expected) < 1e-4
        counts.append(prepares())
    assert counts[1] == counts[-1]
    inputs[0][1, 4] = 99999
    with pytest.raises(RuntimeError, match="the index 99999 is out of range"):
        session(*inputs)


def test_a_convolution_with_a_free_batch(prepares, tmp_path):
    path = onnx_sessions.write_model(
        tmp_path / "model.onnx",
        "(float[n, 2, 6, 6] x) => (float[n, 3, 1, 1] y) "
        "{ z = Conv <pads = [1, 1, 1, 1]> (x, w) y = GlobalAveragePool(z) }",
        w=np.random.default_rng(0).standard_normal((3, 2, 3, 3), np.float32),
    )
    sessions = [OnnxSession(path, device) for device in ("fixed", "cpu")]
    counts = []
    for batch in (5, 7, 6):
        x = np.random.default_rng(batch).standard_normal((batch, 2, 6, 6), np.float32)
        assert distance(*(session(x)[0] for session in sessions)) < 1e-5
        counts.append(prepares())
    assert counts[0] == counts[-1]
