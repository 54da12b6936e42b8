"""A context holds a model's weights once, and executables can share state."""

import os
import shutil
import sys

import numpy as np
import pytest
from onnx_sessions import write_model
from programs import BUILD, DEVICE

sys.path.append(str(BUILD / "python"))
pytest.importorskip("tenon._native")
import tenon  # noqa: E402

RANDOM = np.random.default_rng(1)
SIDE = 512


def noise(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def used(context):
    context.finish()
    return context.memory[0]


@pytest.fixture
def context():
    return tenon.Context(DEVICE)


@pytest.mark.parametrize("kind", ["folder", "gguf"])
def test_a_second_model_adds_no_weights(llama, context, kind):
    path = getattr(llama, kind)
    first = tenon.LanguageModel(path, context, context_length=16)
    once = used(context)
    second = tenon.LanguageModel(path, context, context_length=32, sequences=2)
    alone = tenon.LanguageModel(path, tenon.Context(DEVICE), context_length=32, sequences=2)
    weights = 4 * llama.model.num_parameters()
    assert 0 < used(context) - once <= used(alone.context) - weights
    expected = first.logits(llama.tokens)
    del first
    np.testing.assert_allclose(second.logits(llama.tokens), expected, atol=1e-2)
    del second
    assert used(context) == 0


@pytest.mark.parametrize("in_place", [False, True])
def test_a_changed_file_is_read_again(llama, context, tmp_path, in_place):
    path = shutil.copy(llama.gguf, tmp_path / "model.gguf")
    first = tenon.LanguageModel(path, context)
    before = first.logits(llama.tokens)
    times = path.stat()
    changed = path.read_bytes()[:-100_000] + bytes(100_000)
    if not in_place:
        path.unlink()
    path.write_bytes(changed)
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    after = tenon.LanguageModel(path, context).logits(llama.tokens)
    alone = tenon.LanguageModel(path, tenon.Context(DEVICE)).logits(llama.tokens)
    assert np.array_equal(after, alone)
    assert not np.array_equal(after, before)
    assert np.array_equal(first.logits(llama.tokens), before)


CODES = RANDOM.integers(-100, 100, (SIDE, SIDE), np.int8)
ONNX_WEIGHTS = {
    "plain": ("y = MatMul(x, w)", {"w": noise(SIDE, SIDE)}),
    "folded": ("v = Mul(w, s)  y = MatMul(x, v)", {"w": noise(SIDE, SIDE), "s": np.float32(2)}),
    "quantized": (
        "v = DequantizeLinear(w, s)  y = MatMul(x, v)",
        {"w": CODES, "s": np.float32(0.5)},
    ),
    "four bits": (
        f"y = com.microsoft.MatMulNBits<K={SIDE}, N={SIDE}, bits=4, block_size=32>(x, w, s)",
        {"w": CODES[:, : SIDE // 2].view(np.uint8).reshape(SIDE, -1, 16), "s": noise(SIDE * 16)},
    ),
}


@pytest.mark.parametrize("kind", ONNX_WEIGHTS)
def test_onnx_imports_and_sessions_share_their_weights(context, tmp_path, kind):
    nodes, constants = ONNX_WEIGHTS[kind]
    # Each number of rows needs an import of its own, since no symbol can express the new size.
    text = f"""(float[n, {SIDE}] a) => (float[?, ?] y) {{ x = Resize(a, , scales)  {nodes} }}"""
    path = write_model(tmp_path / "model.onnx", text, scales=np.float32([1.5, 1]), **constants)
    sessions = [tenon.OnnxSession(path, context) for _ in range(2)]
    x = noise(3, SIDE)
    results, uploaded = [], []
    for session, rows in [(sessions[0], 1), (sessions[0], 2), (sessions[0], 3), (sessions[1], 3)]:
        before = used(context)
        results.append(session(a=x[:rows])["y"].numpy()[0])
        uploaded.append(used(context) - before)
    assert uploaded[0] > constants["w"].nbytes
    assert max(uploaded[1:]) < uploaded[0] - 0.8 * constants["w"].nbytes
    np.testing.assert_allclose(results, [results[0]] * 4, rtol=1e-3, atol=1e-2)


def test_onnx_weights_with_other_scales_stay_apart(context, tmp_path):
    text = f"""(float[1, {SIDE}] x) => (float[?, ?] y, float[?, ?] z) {{
      u = DequantizeLinear(w, s)  y = MatMul(x, u)
      v = DequantizeLinear(w, t)  z = MatMul(x, v) }}"""
    path = write_model(tmp_path / "model.onnx", text, w=CODES, s=np.float32(1), t=np.float32(2))
    results = tenon.OnnxSession(path, context)(x=np.ones((1, SIDE), np.float32))
    assert np.array_equal(results["y"].numpy()[0], CODES.sum(0))
    assert np.array_equal(results["z"].numpy()[0], 2 * CODES.sum(0))


def accumulator(times):
    graph = tenon.Graph()
    total = graph.state("total", [2])
    total.apply("assign", total, total + graph.input("x", [2]) * times)
    graph.output("y", total + 0)
    return graph


def test_executables_share_the_callers_state(context):
    total = tenon.State([2], device=context)
    once, tenfold = (accumulator(n).compile(context, states={"total": total}) for n in (1, 10))
    once(x=[1, 2])
    earlier = total.read()
    assert tenfold(x=[1, 2])["y"].tolist() == [11, 22]
    later = total.read()
    total.write([5, 5])
    assert once(x=[1, 2])["y"].tolist() == [6, 7]
    assert (earlier.tolist(), later.tolist()) == ([1, 2], [11, 22])
    with pytest.raises(ValueError, match="the state has the shape"):
        total.write([1, 2, 3])
    with pytest.raises(TypeError, match=r"must be a tenon\.State"):
        accumulator(1).compile(context, states={"total": later})
    with pytest.raises(tenon.Error, match="another context"):
        accumulator(1).compile(tenon.Context(DEVICE), states={"total": total})
