"""The importer on graphs that the node tests lack, against ONNX Runtime; and `tenon exec`."""

import os

import numpy as np
import onnx
import pytest
from onnx_sessions import OnnxSession, write_model
from programs import DEVICE, as_json, distance, output, refusal, run

onnxruntime = pytest.importorskip("onnxruntime")
RANDOM = np.random.default_rng(1)


def noise(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def check_against_peer(path, *runs, tolerance=1e-5, exact=True):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    peer = onnxruntime.InferenceSession(path, options)
    session = OnnxSession(path, exact=exact)
    for inputs in runs:
        feed = {port.name: each for port, each in zip(peer.get_inputs(), inputs, strict=True)}
        for got, due in zip(session(*inputs), peer.run(None, feed), strict=True):
            assert (got.dtype, got.shape) == (due.dtype, due.shape)
            assert np.array_equal(got, due) or distance(got, due) < tolerance


@pytest.fixture
def file(tmp_path):
    return tmp_path / "model.onnx"


SHAPE_ARITHMETIC = """(float[b, n, 4] x) => (float[?, ?] flat, float[?, ?, ?] y) {
  shape = Shape(x)
  batch = Gather(shape, zero)
  length = Gather(shape, one)
  rows = Mul(batch, length)
  listed = Unsqueeze(rows, axes)
  target = Concat<axis=0>(listed, width)
  flat = Reshape<allowzero=1>(x, target)
  places = Range(zero, length, one)
  picked = Gather(table, places)
  real = Cast<to=1>(rows)
  shifted = Add(x, picked)
  y = Div(shifted, real)
}"""


def test_sizes_change_from_run_to_run(file):
    constants = {"zero": 0, "one": 1, "axes": [0], "width": [4], "table": noise(77, 4)}
    write_model(file, SHAPE_ARITHMETIC, **constants)
    sizes = [(2, 3), (1, 1), (3, 3), (17, 70), (2, 77), (0, 5), (2, 3)]
    check_against_peer(file, *([noise(b, n, 4)] for b, n in sizes))


def test_sizes_that_symbols_cannot_express_are_compiled_as_they_come(file):
    text = """(float[b, p] past, float[b, n] x) => (float[?, ?] all, float[?, ?] last) {
      all = Concat<axis=1>(past, x)
      last = Slice(all, starts, ends, axes)
    }"""
    write_model(file, text, starts=[-2], ends=[2**63 - 1], axes=[1])
    check_against_peer(file, *([noise(2, p), noise(2, 1)] for p in (0, 1, 2, 3, 4, 5, 1)))


def test_an_input_that_decides_a_shape_is_read_at_each_run(file):
    write_model(file, "(float[12] x, int64[2] shape) => (float[?, ?] y) { y = Reshape(x, shape) }")
    check_against_peer(file, *([noise(12), np.array(s)] for s in ([3, 4], [2, -1], [3, 4])))


@pytest.mark.parametrize(
    ("op", "attributes", "weights"),
    [
        ("Conv", "pads=[1, 2, 0, 1], strides=[2, 1], dilations=[1, 2]", (5, 6, 3, 2)),
        ("Conv", "group=3, pads=[1, 1, 1, 1]", (9, 2, 3, 3)),
        ("Conv", 'group=6, auto_pad="SAME_LOWER", strides=[3, 2]', (6, 1, 4, 3)),
        ("Conv", "strides=[4, 5]", (7, 6, 4, 5)),
        ("Conv", "strides=[2, 2]", (7, 6, 1, 1)),
        ("ConvTranspose", "group=2, strides=[2, 3], pads=[1, 0, 0, 1]", (6, 4, 3, 3)),
    ],
)
def test_convolutions(file, op, attributes, weights):
    text = f"""(float[b, 6, 12, 10] x) => (float[?, ?, ?, ?] y) {{
      sums = {op}<{attributes}>(x, w, bias)
      y = Relu(sums)
    }}"""
    write_model(file, text, w=noise(*weights), bias=noise(weights[0] if op == "Conv" else 8))
    check_against_peer(file, [noise(1, 6, 12, 10)], [noise(3, 6, 12, 10)])


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("ij,jk,kl", [(2, 3), (3, 4), (4, 5)]),
        ("...ij,...jk->...ki", [(2, 1, 3, 4), (1, 5, 4, 2)]),
        ("iji,k->kj", [(3, 4, 3), (2,)]),
        ("Ba,c", [(2, 3), (4,)]),
    ],
)
def test_einsum(file, equation, shapes):
    ports = ", ".join(f"float{list(shape)} x{i}" for i, shape in enumerate(shapes))
    names = ", ".join(f"x{i}" for i in range(len(shapes)))
    write_model(file, f'({ports}) => (float[] y) {{ y = Einsum<equation="{equation}">({names}) }}')
    inputs = [noise(*shape) for shape in shapes]
    assert distance(OnnxSession(file)(*inputs)[0], np.einsum(equation, *inputs)) < 1e-5


def test_edges_of_the_range(file):
    text = """(float[1, 3] x, float[1, 3] odd) => (float[] a, float[] b, float[] c, float[] d) {
      a = Sinh(x)
      b = Cosh(x)
      c = Sign(odd)
      d = Gemm<beta=0.0>(x, w, odd)
    }"""
    x, odd = np.float32([[89, -89, 1e-4]]), np.float32([[np.nan, np.inf, -2]])
    results = OnnxSession(write_model(file, text, w=np.eye(3, dtype=np.float32)))(x, odd)
    for got, due in zip(results, (np.sinh(x), np.cosh(x), np.sign(odd), x), strict=True):
        np.testing.assert_allclose(got, due, rtol=1e-4)


def check_stays_quantized(file, weights, bits):
    plan = as_json("explain", file, "--device", DEVICE, "--strict")
    assert plan["memory"]["constant_bytes"] < weights * (bits + 2.5) / 8
    assert plan["memory"]["temporary_bytes"] < weights
    assert not any("dequantize" in each["ops"] for each in plan["launches"])


@pytest.mark.parametrize(("bits", "depth"), [(4, 256), (4, 250), (8, 256)])
@pytest.mark.parametrize("zero_points", [False, True])
def test_matmul_n_bits(file, bits, depth, zero_points):
    text = f"""(float[m, {depth}] x) => (float[m, 96] y) {{
      y = com.microsoft.MatMulNBits<K={depth}, N=96, bits={bits}, block_size=32>
        (x, codes, scales{", zeros" * zero_points})
    }}"""
    constants = {
        "codes": RANDOM.integers(0, 256, (96, 8, 4 * bits), np.uint8),
        "scales": noise(96, 8),
        **({"zeros": RANDOM.integers(0, 256, (96, bits), np.uint8)} if zero_points else {}),
    }
    write_model(file, text, **constants)
    runs = [noise(1, depth)], [noise(20, depth)]
    check_against_peer(file, *runs)
    check_against_peer(file, *runs, tolerance=3e-2, exact=False)
    check_stays_quantized(file, 96 * 256, bits)


@pytest.mark.parametrize(
    ("attributes", "scales"),
    [("axis=1", (96,)), ("axis=1", ()), ("axis=0, block_size=32", (8, 96))],
)
@pytest.mark.parametrize("kind", ["int8", "uint8", "int4"])
def test_dequantized_weights_stay_quantized(file, attributes, scales, kind):
    text = f"""(float[m, 256] x) => (float[m, 96] y) {{
      w = DequantizeLinear<{attributes}>(codes, scales, zeros)
      y = MatMul(x, w)
    }}"""
    middle = 128 * (kind == "uint8")
    codes = (RANDOM.integers(-8, 8, (256, 96)) + middle).astype(kind)
    write_model(file, text, codes=codes, scales=noise(*scales), zeros=np.full(scales, middle, kind))
    check_against_peer(file, [noise(3, 256)])
    check_stays_quantized(file, 96 * 256, 4 if kind == "int4" else 8)


@pytest.fixture
def adder(file):
    text = '(float[n, 3, 4] x, int64[1] k) => (float[n, 3, 4] "../a/y", int64[1] m) {'
    return write_model(file, text + '"../a/y" = Add(x, w) m = Neg(k) }', w=np.ones(4, np.float32))


def exec_words(model, **arrays):
    words = ["exec", model, "--device", DEVICE, "--output-dir", model.parent / "out"]
    for name, array in arrays.items():
        np.save(model.parent / f"{name}.npy", array)
        words += ["--input", f"{name}={model.parent / name}.npy"]
    return words


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("ends", "<>")
def test_exec_reads_either_order_and_keeps_outputs_in_their_folder(adder, order, ends):
    x = noise(2, 3, 4)
    output(*exec_words(adder, x=x.astype(f"{ends}f4", order), k=np.array([5], f"{ends}i8")))
    assert sorted(os.listdir(adder.parent / "out")) == [".._a_y.npy", "m.npy"]
    assert np.array_equal(np.load(adder.parent / "out/.._a_y.npy"), x + 1)
    assert np.load(adder.parent / "out/m.npy").tolist() == [-5]


def test_a_bad_input_is_named_with_what_was_expected(adder):
    k = np.array([5])
    for arrays, cause in [
        ({"k": k}, "the input x is missing: it must be f32[n, 3, 4]"),
        ({"x": noise(2, 4, 3), "k": k}, "the input x is f32[2, 4, 3], and must be f32[n, 3, 4]"),
        ({"x": noise(2, 3, 4), "k": k.astype("i4")}, "the input k is i32[1], and must be i64[1]"),
        ({"x": np.zeros((2, 3, 4)), "k": k}, "the input x is f64[2, 3, 4], and must be f32"),
        ({"x": np.zeros((2, 3, 4), "c8"), "k": k}, "it holds NumPy's <c8, and must hold f32"),
        ({"z": k}, "the model has no input z; it has: x, k"),
    ]:
        assert cause in refusal(*exec_words(adder, **arrays))
    words = exec_words(adder, x=noise(2, 3, 4), k=k)
    whole = (adder.parent / "x.npy").read_bytes()
    for size, cause in [(0, "no .npy file"), (40, "cut short"), (len(whole) - 1, "cut short")]:
        (adder.parent / "x.npy").write_bytes(whole[:size])
        assert cause in refusal(*words)
    assert run("exec", adder, "--input", "x", "--output-dir", "out").returncode == 2


def test_all_that_is_unsupported_is_listed_at_once(file):
    text = """(float[2, 2] x, double[2] d) => (float[] y) {
      a = Det(x)
      b = Atan(d)
      c = Relu<future=1>(x)
      y = com.microsoft.Unknown(c)
    }"""
    assert refusal("explain", write_model(file, text)).endswith(
        "not supported: Atan on f64, Det, Relu with the attribute future, com.microsoft.Unknown\n"
    )
    for opset in (6, 30):
        write_model(file, "(float[2] x) => (float[2] y) { y = Relu(x) }", opset)
        assert f"opset {opset}" in refusal("explain", file)


def test_a_damaged_file_is_refused(adder):
    whole = adder.read_bytes()
    nested = b""
    for _ in range(2000):  # a graph, in an attribute, in a node, in a graph
        for field in b"\x32\x2a\x0a":
            size = len(nested)
            nested = bytes([field, size & 127 | 128, size >> 7 & 127 | 128, size >> 14]) + nested
    size = len(nested)
    for content, cause in [
        (whole[: len(whole) // 2], "damaged or cut short"),
        (b"\x08\x01", "it has no graph"),
        (
            bytes([0x3A, size & 127 | 128, size >> 7 & 127 | 128, size >> 14]) + nested,
            "levels of nested",
        ),
    ]:
        adder.write_bytes(content)
        assert cause in refusal("explain", adder)


def test_external_data_is_read_only_from_the_models_folder(tmp_path):
    (folder := tmp_path / "model").mkdir()
    w = noise(64, 64)
    text = "(float[64] x) => (float[64] y) { y = MatMul(x, w) }"
    file = write_model(folder / "model.onnx", text, w=w)
    onnx.save(onnx.load(file), file, save_as_external_data=True, location="weights")
    x = noise(64)
    assert distance(OnnxSession(file)(x)[0], x @ w) < 1e-5

    (tmp_path / "secret").write_bytes(w.tobytes())
    (folder / "link").symlink_to(tmp_path / "secret")
    (folder / "short").write_bytes(w.tobytes()[:-1])
    model = onnx.load(file, load_external_data=False)
    for location, cause in [
        *((outside, "outside") for outside in ("../secret", str(tmp_path / "secret"), "link")),
        ("short", "the tensor w"),
        ("absent", "absent"),
    ]:
        model.graph.initializer[0].external_data[0].value = location
        file.write_bytes(model.SerializeToString())
        assert cause in refusal("explain", file)
