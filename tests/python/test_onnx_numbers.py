"""The importer where a narrow type, an empty axis or a bad index could go wrong without a word."""

import itertools
import os

import numpy as np
import pytest
from onnx_sessions import OnnxSession, write_model
from programs import DEVICE, distance

onnxruntime = pytest.importorskip("onnxruntime")
RANDOM = np.random.default_rng(1)


def noise(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def from_peer(path, *inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    peer = onnxruntime.InferenceSession(path, options)
    return peer.run(None, {port.name: x for port, x in zip(peer.get_inputs(), inputs, strict=True)})


@pytest.fixture
def file(tmp_path):
    return tmp_path / "model.onnx"


@pytest.mark.parametrize("rows", [1, 40])
@pytest.mark.parametrize("product", ["MatMul(a, w)", "Gemm(a, w)"])
@pytest.mark.parametrize("activations", ["DequantizeLinear(q, step, zero)", "Identity(x)"])
def test_a_product_with_dequantized_weights_rounds_nothing_more(file, rows, product, activations):
    text = f"""(float[m, 384] x) => (float[m, 64] y) {{
      q = QuantizeLinear(x, step, zero)
      a = {activations}
      w = DequantizeLinear<axis=1>(codes, scales)
      y = {product}
    }}"""
    codes = RANDOM.integers(-127, 128, (384, 64), np.int8)
    write_model(
        file, text, step=np.float32(0.03), zero=np.uint8(128), codes=codes, scales=noise(64)
    )
    x = noise(rows, 384)
    assert distance(OnnxSession(file)(x)[0], from_peer(file, x)[0]) < 1e-6


def test_matmul_n_bits_keeps_f32_unless_its_level_allows_less(file):
    text = """(float[m, 256] x) => (float[m, 96] y) {
      y = com.microsoft.MatMulNBits<K=256, N=96, bits=4, block_size=32>(x, codes, scales)
    }"""
    write_model(
        file, text, codes=RANDOM.integers(0, 256, (96, 8, 16), np.uint8), scales=noise(96, 8)
    )
    x = noise(40, 256)
    assert distance(OnnxSession(file)(x)[0], from_peer(file, x)[0]) < 1e-6


HALF_FORMULAS = {
    "layer norm": """m = ReduceMean(x) d = Sub(x, m) p = Pow(d, two) v = ReduceMean(p)
        e = Add(v, epsilon) s = Sqrt(e) y = Div(d, s)""",
    "variance": "p = Mul(x, x) v = ReduceMean(p) m = ReduceMean(x) n = Mul(m, m) y = Sub(v, n)",
    "length": "p = Mul(x, x) c = Concat<axis=0>(p, x) v = ReduceSum(c) y = Sqrt(v)",
    "softmax": "t = Div(x, many) e = Exp(t) v = ReduceSum(e) y = Div(e, v)",
    "cube": "p = Mul(x, x) c = Mul(p, x) d = Div(c, many) e = Div(d, many) y = Div(e, many)",
    "scores": "t = Transpose(x) p = MatMul(t, x) s = Div(p, many) y = Softmax(s)",
    "projection": "t = Transpose(x) p = Gemm<alpha=0.125>(x, t) y = Add(p, two)",
    "pool": "p = Mul(x, x) r = Relu(p) g = Gather<axis=1>(r, first) y = Sqrt(g)",
}


@pytest.mark.parametrize("name", HALF_FORMULAS)
def test_f16_does_not_overflow_between_ops(file, name):
    results = []
    for kind, dtype, run in [
        ("float16", "f2", lambda x: OnnxSession(file)(x)),
        ("float", "f4", lambda x: from_peer(file, x)),
    ]:
        numbers = {"two": 2, "epsilon": 1e-5, "many": 16}
        text = f"({kind}[1, 4] x) => ({kind}[?, ?] y) {{ {HALF_FORMULAS[name]} }}"
        write_model(file, text, first=[0], **{k: np.array(v, dtype) for k, v in numbers.items()})
        results += run(np.array([[300, 1, 2, -300]], dtype))
    assert results[0].dtype == np.float16
    np.testing.assert_allclose(*results, 1e-3, 1e-7)


def test_a_cast_to_f16_rounds(file):
    text = "(float[2] x) => (float[2] y) { h = Cast<to=10>(x) y = Cast<to=1>(h) }"
    assert OnnxSession(write_model(file, text))(np.float32([2049, 1e6]))[0].tolist() == [
        2048,
        np.inf,
    ]


@pytest.mark.skipif("TENON_TEST_LONG" not in os.environ, reason="./dev test --long runs it")
def test_distilgpt2_in_f16(tmp_path):
    import encoders
    import onnx
    import torch
    import transformers
    from onnxruntime.transformers.float16 import convert_float_to_float16

    try:
        model = transformers.GPT2LMHeadModel.from_pretrained(
            "distilbert/distilgpt2", attn_implementation="eager", use_cache=False
        )
    except OSError as error:
        pytest.skip(f"the weights cannot be had: {error}")
    model = encoders.FirstOutput(model, ["input_ids", "attention_mask"]).eval()
    inputs = [RANDOM.integers(0, 50257, (1, 12)), np.ones((1, 12), np.int64)]
    # Below opset 17, its norms are written out.
    path = encoders.export(model, tmp_path / "model.onnx", inputs, {}, opset=14)
    onnx.save(convert_float_to_float16(onnx.load(path)), path)
    with torch.no_grad():
        expected = model(*map(torch.from_numpy, inputs)).numpy()
    print(error := distance(OnnxSession(path)(*inputs)[0], expected))
    assert error < (1e-3 if DEVICE == "cpu" else 3e-2)


REDUCTIONS = ["Sum", "Mean", "L1", "L2", "SumSquare", "Prod", "LogSum", "LogSumExp", "Max"]


@pytest.mark.parametrize("kind", ["int32", "int64"])
def test_reductions_of_integers_are_true_values_that_saturate(file, kind):
    ports = ", ".join(f"{kind}[?] {name}" for name in REDUCTIONS)
    nodes = " ".join(f"{name} = Reduce{name}<keepdims=0>(x, axes)" for name in REDUCTIONS)
    session = OnnxSession(
        write_model(file, f"({kind}[m, n] x) => ({ports}) {{ {nodes} }}", axes=[1])
    )
    least, most = np.iinfo(kind).min, np.iinfo(kind).max
    quarter = most // 2 + 1
    rows = [
        *([quarter] * 4, [-quarter] * 4, [30000, 40000, 0, 0], [2**24 + 1, 0, 0, 0], [-7, 2, 1, 1]),
        *([least] * 4, [most] * 4, [least, quarter, quarter, 0], [0] * 4, [-9, -30, -40, -50]),
        *([-quarter, 2, 1, 1], [quarter, 2, 1, 1], [65536, 65536, 1, -1], [1, 0, 0, 0]),
        *(
            RANDOM.integers(-(2**bits), 2**bits, 4)
            for bits in range(1, most.bit_length())
            for _ in range(9)
        ),
    ]
    for x in (np.array(rows, kind), np.zeros((2, 0), kind), np.zeros((0, 2), kind)):
        for name, got, due in zip(REDUCTIONS, session(x), from_peer(file, x), strict=True):
            assert (got.dtype, got.shape) == (due.dtype, due.shape)
            due = due.tolist()
            if name == "LogSumExp" and x.size > 0:  # the peer truncates each exponential
                due = [min(int(each), most) for each in np.logaddexp.reduce(x.astype(float), 1)]
            for row, a, b in zip(x.tolist(), got.tolist(), due, strict=True):
                # The peer computes in f64. A root has 38 bits here.
                scale = max(map(abs, [b, *row])) >> (34 if name == "L2" and b >> 38 else 50)
                assert abs(a - b) <= scale, (name, row)


def test_an_empty_view_of_a_view(file):
    text = """(float[4, 1, 5] x) => (float[?, ?, ?, ?] y) {
      a = Slice(x, starts, ends, axes, steps)
      b = Unsqueeze(a, two)
      c = Slice(b, last, before, first, last)
      y = Add(c, one)
    }"""
    lists = {"starts": [-1, 1], "ends": [-9, 9], "axes": [0, 1], "steps": [-1, 1], "two": [2]}
    write_model(file, text, **lists, last=[-1], before=[-9], first=[0], one=np.float32(1))
    assert OnnxSession(file)(noise(4, 1, 5))[0].shape == (4, 0, 1, 5)


ON_EMPTY_AXES = [
    *("Relu(x)", "Softmax(x)", "LogSoftmax<axis=1>(x)", "Hardmax(x)", "Transpose(x)", "Flatten(x)"),
    *(f"Reduce{name}(x, one)" for name in [*REDUCTIONS, "Min"]),
    *("ReduceMean(x)", "CumSum<reverse=1>(x, axis)", "Concat<axis=1>(x, x)", "Tile(x, twice)"),
    *("Pad(x, pads)", "Trilu(x)", "Gather<axis=1>(x, none)", "MatMul(x, t)", "MatMul(t, x)"),
    *("LpNormalization(x)", "Expand(x, one)"),
    *("Slice(x, last, before, one, last)", "GlobalAveragePool(x)", "Sum(x, x, x)"),
]


@pytest.mark.parametrize("node", ON_EMPTY_AXES if DEVICE == "cpu" else ON_EMPTY_AXES[::4])
def test_ops_on_empty_axes(file, node):
    text = f"(float[a, b, c] x) => (float[] y) {{ t = Transpose<perm=[0, 2, 1]>(x) y = {node} }}"
    lists = {"one": [1], "twice": [2] * 3, "pads": [1] * 6, "last": [-1], "before": [-9]}
    session = OnnxSession(write_model(file, text, **lists, axis=1, none=np.zeros(0, int)))
    compared = 0
    for shape in itertools.product([0, 2], [0, 3], [0, 4]):
        (got,) = session(x := noise(*shape))
        try:
            (due,) = from_peer(file, x)
        except Exception:  # it refuses some empty axes
            continue
        np.testing.assert_allclose(got, due, 1e-5, 1e-5, strict=True, err_msg=str(shape))
        compared += 1
    assert compared > 1


@pytest.mark.parametrize(
    "node",
    [
        *("Gather(x, i)", "Gather<axis=1>(x, i)", "GatherElements<axis=1>(x, i)", "GatherND(x, i)"),
        *("ScatterElements(x, i, new)", 'ScatterElements<reduction="add">(x, i, new)'),
        "ScatterND(x, i, few)",
    ],
)
def test_an_index_out_of_range_is_an_error_that_names_it(file, node):
    x, constants = noise(3, 3), {"new": noise(2, 2), "few": noise(2)}
    text = f"(float[n, 3] x, int64[m, 2] i) => (float[] y) {{ y = {node} }}"
    session = OnnxSession(write_model(file, text, **constants))
    good = np.array([[0, -3], [-1, 2]])
    for bad in (3, -4, 2**32, 2**63 - 1, -(2**63)):
        indices = np.array([[0, 1], [bad, 2]])
        cause = f"^[A-Za-z]+ y: the index {bad} is out of range for an axis of size 3"
        with pytest.raises(RuntimeError, match=cause):
            session(x, indices)
        assert np.array_equal(session(x, good)[0], from_peer(file, x, good)[0])
    for rows in ("3", "n"):
        text = f"(float[{rows}, 3] x) => (float[] y) {{ y = {node} }}"
        with pytest.raises(RuntimeError, match="the index 5 is out of range"):
            OnnxSession(write_model(file, text, **constants, i=[[0, 1], [5, 2]]))(x)


def test_positions_and_other_axes_are_checked_too(file):
    at, x = np.array([[5]]), noise(1, 1, 1, 4)
    for node, inputs, bad in [
        ("RotaryEmbedding(x, table, table, i)", (x, at), 5),
        ("RotaryEmbedding(x, table, table, i)", (x, -at), -5),
        ("TensorScatter(cache, x, i)", (x, at[0]), 5),
        ("GatherElements<axis=1>(x, i)", (noise(2, 2), np.zeros((3, 1), int)), 2),
    ]:
        text = f"(float[] x, int64[] i) => (float[] y) {{ y = {node} }}"
        write_model(file, text, 24, table=noise(5, 2), cache=noise(1, 1, 5, 4))
        with pytest.raises(RuntimeError, match=f"the index {bad} is out of range"):
            OnnxSession(file)(*inputs)


def random_slices(random, shape):
    """The nodes and constants of three slices in a row, each followed by a transpose."""
    nodes, constants = [], {}
    for n in range(3):
        steps = random.choice([1, -1, 2, -2], len(shape))
        starts, ends = random.integers(-6, 7, (2, len(shape)))
        whole = random.random(len(shape)) < 0.7
        starts, ends = np.where(whole, -9 * steps, starts), np.where(whole, 9 * steps, ends)
        constants |= {f"starts{n}": starts, f"ends{n}": ends, f"steps{n}": steps}
        nodes.append(f"s{n} = Slice(x{n}, starts{n}, ends{n}, axes, steps{n})")
        nodes.append(f"x{n + 1} = Transpose<perm={random.permutation(len(shape)).tolist()}>(s{n})")
    return " ".join(nodes), constants


def test_random_views_of_views(file):
    random, x = np.random.default_rng(1), noise(4, 1, 5)
    uses = ["Neg(x3)", "Concat<axis=1>(x3, x3)", "Flatten(x3)", "Softmax(x3)", "ReduceSum(x3)"]
    for number in range(100 if DEVICE == "cpu" else 10):
        nodes, constants = random_slices(random, x.shape)
        port = "float[4, 1, 5]" if number % 2 else "float[a, b, c]"
        text = f"({port} x0) => (float[] y) {{ {nodes} y = {uses[number % len(uses)]} }}"
        write_model(file, text, axes=[0, 1, 2], **constants)
        got, due = OnnxSession(file)(x)[0], from_peer(file, x)[0]
        np.testing.assert_allclose(got, due, 1e-5, 1e-5, strict=True, err_msg=text)


@pytest.mark.parametrize(
    "product", ["Conv(a, w)", "ConvTranspose(a, w)", 'Einsum<equation="abcd,ebcd->ae">(a, w)']
)
@pytest.mark.parametrize("zero", [np.int8(0), np.uint8(120)])
def test_other_products_of_dequantized_operands(file, product, zero):
    text = f"""(float[n, 32, 3, 3] x) => (float[] y) {{
      q = QuantizeLinear(x, step, zero)
      a = DequantizeLinear(q, step, zero)
      w = DequantizeLinear(codes, step, zero)
      y = {product}
    }}"""
    codes = RANDOM.integers(0, 256, (32, 32, 3, 3), np.uint8).view(zero.dtype)
    write_model(file, text, step=np.float32(0.03), zero=zero, codes=codes)
    x = noise(8, 32, 3, 3)
    assert distance(OnnxSession(file)(x)[0], from_peer(file, x)[0]) < 1e-6
