"""ONNX models whose sizes follow from sums or from data, rare types, and large files."""

import json
import os
import sys

import numpy as np
import onnx
import pytest
from onnx_sessions import OnnxSession, write_model
from programs import BUILD, DEVICE
from test_onnx import check_against_peer, file, noise  # noqa: F401

sys.path.append(str(BUILD / "python"))
pytest.importorskip("tenon._native")
import tenon  # noqa: E402

# ruff: noqa: F811


def compilations(path, trace, runs):
    context = tenon.Context(DEVICE, {"trace_file": trace})
    session = tenon.OnnxSession(path, context)
    for inputs in runs:
        session(**inputs)
    del session, context
    return sum(event["name"] == "fuse" for event in json.loads(trace.read_text()))


def test_a_growing_cache_is_not_imported_again(file, tmp_path):
    text = """(float[1, p, 4] past, float[1, n, 4] x) => (float[1, ?, 4] all, float[1, n, ?] y) {
      all = Concat<axis=1>(past, x)
      keys = Transpose<perm=[0, 2, 1]>(all)
      y = MatMul(x, keys)
    }"""
    write_model(file, text)
    runs = [{"past": noise(1, length, 4), "x": noise(1, 1, 4)} for length in range(65, 95)]
    check_against_peer(file, *(list(each.values()) for each in runs[::6]))
    once = compilations(file, tmp_path / "once.json", runs[:2])
    assert 0 < once == compilations(file, tmp_path / "all.json", runs)


def test_audio_of_any_length(file):
    text = """(float[1, 2, n] x) => (float[1, 2, ?] y) {
      down = Conv<strides=[5], pads=[1, 2]>(x, w)
      pooled = AveragePool<kernel_shape=[3], strides=[2], ceil_mode=1>(down)
      y = ConvTranspose<strides=[3], pads=[1, 0]>(pooled, w)
    }"""
    write_model(file, text, w=noise(2, 2, 7))
    check_against_peer(file, *([noise(1, 2, n)] for n in (100, 101, 107, 14, 128, 2000)))


def test_a_size_that_data_decides(file):
    text = """(float[n] x) => (float[?] y, float[?, 2] z) {
      positive = Greater(x, zero)
      places = NonZero(positive)
      flat = Squeeze(places, first)
      picked = Gather(x, flat)
      y = Sqrt(picked)
      count = Shape(y)
      shape = Concat<axis=0>(count, two)
      column = Unsqueeze(y, last)
      z = Expand(column, shape)
    }"""
    write_model(file, text, zero=np.float32(0), first=[0], last=[1], two=[2])
    check_against_peer(file, [noise(3000)], [noise(40)], [-np.abs(noise(40))], [noise(3000)])


def test_a_loop_and_a_branch_that_data_decides(file):
    text = """(float[n] x) => (float[n] y, float[?] sums) {
      last, sums = Loop(most, yes, x) <body = step (int64 i, bool on, float[n] v)
          => (bool more, float[n] next, float total) {
        next = Add(v, v)
        total = ReduceL1<keepdims=0>(next)
        more = Less(total, limit)
      }>
      mean = ReduceMean<keepdims=0>(last)
      above = Greater(mean, zero)
      y = If(above) <then_branch = a () => (float[n] r) { r = Relu(last) },
                     else_branch = b () => (float[n] r) { r = Neg(last) }>
    }"""
    write_model(file, text, most=99, yes=True, limit=np.float32(1e5), zero=np.float32(0))
    x = noise(2000)
    check_against_peer(file, [x + 1], [x / 500 - 0.01], [x + 1])


def test_the_best_of_many_and_a_sum_over_edges(file):
    text = """(float[120000] x, int64[10556, 1] to, float[10556, 64] rows)
        => (float[1000] best, int64[1000] places, float[2708, 64] sums) {
      best, places = TopK(x, k)
      sums = ScatterND<reduction="add">(zeros, to, rows)
    }"""
    write_model(file, text, k=[1000], zeros=np.zeros((2708, 64), np.float32))
    x, rows = noise(120000), noise(10556, 64)
    to = np.random.default_rng(0).integers(0, 2708, (10556, 1))
    best, places, sums = OnnxSession(file)(x, to, rows)
    assert np.array_equal(places, np.argsort(-x, kind="stable")[:1000])
    assert np.array_equal(best, x[places])
    expected = np.zeros((2708, 64))
    np.add.at(expected, to[:, 0], rows)
    np.testing.assert_allclose(sums, expected, atol=1e-5)


def test_draws_are_new_at_each_run_and_have_their_distribution(file):
    text = """(float[n] p) => (float[n] coin, float[n] normal, float[n] uniform) {
      coin = Bernoulli(p)
      normal = RandomNormalLike<mean=3.0, scale=2.0>(p)
      uniform = RandomUniformLike<low=-1.0, high=5.0>(p)
    }"""
    session = OnnxSession(write_model(file, text))
    (coin, normal, uniform), again = (session(np.full(40000, 0.3, np.float32)) for _ in range(2))
    assert set(coin) == {0, 1}
    figures = [coin.mean(), normal.mean(), normal.std(), uniform.min(), uniform.max()]
    np.testing.assert_allclose(figures, [0.3, 3, 2, -1, 5], atol=0.05)
    assert np.abs(np.corrcoef([normal, uniform, again[1]]) - np.eye(3)).max() < 0.03


def test_a_negative_constant_signal_has_the_phase_pi(file):
    """PyTorch exports atan2 so that an imaginary part of exactly 0 gives -pi."""
    text = "(float[1, 40] x) => (float[1, ?, 11, 2] y) { y = STFT(x, step, window) }"
    write_model(file, text, step=5, window=np.hanning(20).astype(np.float32))
    (spectra,) = OnnxSession(file)(np.full((1, 40), -1, np.float32))
    assert (spectra[0, :, 0, 1] > 0).all()
    assert (spectra[0, :, 0, 1] < 1e-10).all()


def test_python_passes_the_types_that_only_models_have(file):
    text = "(uint64[2] a, double[2] x) => (uint64[2] b, double[2] y) { b = Add(a, a) y = Sqrt(x) }"
    session = tenon.OnnxSession(write_model(file, text), "cpu")
    b, y = session(a=[2**62 + 1, 3], x=[2, 1e300]).values()
    assert (b.tolist(), y.tolist()) == ([2**63 + 2, 6], [2**0.5, 1e150])
    assert session(a=b, x=y)["b"].tolist() == [4, 12]
    with pytest.raises(TypeError, match="f64 has no ops"):
        y.sum()
    with pytest.raises(OverflowError):
        session(a=np.array([-1, 3]), x=y)


@pytest.mark.parametrize("rows", [1 << 10, 1 << 21])
def test_a_file_that_is_replaced_or_rewritten_while_it_is_open(file, rows):
    """Only a large file stays in use."""
    table = np.arange(rows * 9, dtype=np.float32).reshape(rows, 9)
    write_model(file, "(int64[n] i) => (float[n, 9] y) { y = Gather(table, i) }", table=table)
    os.link(file, kept := file.with_name("kept.onnx"))
    session, other = OnnxSession(file), OnnxSession(kept)
    file.unlink()
    onnx.save(onnx.ModelProto(), file)
    for count in (3, 300):
        assert np.array_equal(session(np.arange(-count, 0))[0], table[-count:])
    os.truncate(kept, 100)
    if rows * 36 < 64 << 20:
        assert np.array_equal(other(np.array([5]))[0], table[5:6])
    else:
        with pytest.raises(RuntimeError, match="cut short while it was in use"):
            other(np.array([5]))
