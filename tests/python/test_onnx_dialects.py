"""Ops as exporters and ONNX Runtime's optimizer and quantizer write them, against ONNX Runtime."""

import itertools
import sys

import numpy as np
import onnx
import pytest
from onnx_sessions import OnnxSession, write_model
from programs import BUILD, DEVICE, refusal, run
from test_onnx import check_against_peer, noise

onnxruntime = pytest.importorskip("onnxruntime")
RANDOM = np.random.default_rng(2)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "model.onnx"


def declared(name, array):
    kind = onnx.TensorProto.DataType.Name(onnx.helper.np_dtype_to_tensor_dtype(array.dtype))
    return f"{kind.lower()}[{', '.join('?' * array.ndim)}] {name}"


def check(file, nodes, inputs, results="float[?, ?, ?] y", tolerance=1e-5, **constants):
    ports = ", ".join(itertools.starmap(declared, inputs.items()))
    write_model(file, f"({ports}) => ({results}) {{ {nodes} }}", **constants)
    check_against_peer(file, list(inputs.values()), tolerance=tolerance)


def codes(dtype, *shape):
    return RANDOM.integers(np.iinfo(dtype).min // 2, np.iinfo(dtype).max // 2, shape).astype(dtype)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize(
    "place", ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
)
def test_resize(file, mode, place):
    resize = f'y = Resize<mode="{mode}", coordinate_transformation_mode="{place}">'
    x, y = {"x": noise(2, 3, 10, 7)}, "float[?, ?, ?, ?] y"
    check(file, resize + '(x, "", scales)', x, y, scales=np.float32([1, 1, 0.7, 2.5]))
    check(file, resize + '(x, "", "", sizes)', x, y, sizes=np.int64([2, 3, 23, 1]))


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_grid_sample_far_outside_as_pytorch_has_it(file, mode, padding):
    torch = pytest.importorskip("torch")
    x, grid = noise(2, 3, 5, 4), 3 * noise(2, 6, 7, 2)
    for corners in (0, 1):
        write_model(
            file,
            f"""({declared("x", x)}, {declared("grid", grid)}) => (float[?, ?, ?, ?] y) {{
              y = GridSample<mode="{mode}", padding_mode="{padding}", align_corners={corners}>(
                x, grid)
            }}""",
        )
        name = mode if mode == "nearest" else "bi" + mode
        due = torch.nn.functional.grid_sample(
            *map(torch.tensor, (x, grid)), name, padding, corners > 0
        )
        np.testing.assert_allclose(OnnxSession(file)(x, grid)[0], due, atol=2e-5)


@pytest.mark.parametrize(
    ("op", "gates", "more"),
    [
        ("RNN", 1, ', activations=["Relu", "Tanh"]'),
        ("GRU", 3, ""),
        ("GRU", 3, ", linear_before_reset=1"),
        ("LSTM", 4, ""),
        ("LSTM", 4, ", clip=0.5, input_forget=1"),
    ],
)
def test_recurrences_in_both_directions_with_lengths(file, op, gates, more):
    inputs = {"x": noise(40, 3, 4), "lengths": np.int32([40, 2, 17]), "h": noise(2, 3, 5)}
    weights = {"w": (2, 5 * gates, 4), "r": (2, 5 * gates, 5), "b": (2, 10 * gates), "p": (2, 15)}
    check(
        file,
        f"""y, last = {op}<hidden_size=5, direction="bidirectional"{more}>(
          x, w, r, b, lengths, h{", h, p" * (op == "LSTM")})""",
        inputs,
        "float[?, ?, ?, ?] y, float[?, ?, ?] last",
        **{name: 0.3 * noise(*shape) for name, shape in weights.items()},
    )


FUSED = [
    "y = com.microsoft.BiasGelu(x, b)",
    "y = com.microsoft.FastGelu(x, b)",
    "y = com.microsoft.QuickGelu(x)",
    "y = com.microsoft.FusedMatMul<alpha=0.5, transB=1>(x, x)",
    "y = com.microsoft.FusedMatMul<transBatchA=1, transBatchB=1, transA=1>(x, x)",
    "y = SimplifiedLayerNormalization<epsilon=0.1>(x, b)",
    """n, "", "", sum = com.microsoft.SkipLayerNormalization(x, skip, g, b, g) y = Add(n, sum)""",
    "y = com.microsoft.SkipSimplifiedLayerNormalization<epsilon=0.1>(x, skip, g, b)",
    "y = com.microsoft.Attention<num_heads=2>(x, w, c, lengths)",
    "y = com.microsoft.Attention<num_heads=2, unidirectional=1, scale=0.3>(x, w, c, mask)",
    "y = com.microsoft.Attention<num_heads=2, qkv_hidden_sizes=[6, 6, 12]>(x, w, c)",
    "y = com.microsoft.MultiHeadAttention<num_heads=4>(x, skip, skip, c, mask)",
    """y, counts = com.microsoft.EmbedLayerNormalization(mask, mask, w8, w8, w8, g, b, mask)""",
    """k = Reshape(w, kernel)
    y = com.microsoft.FusedConv<activation="Clip", activation_params=[-1.0, 2.0]>(x, k)""",
    """rows = Flatten<axis=2>(x)
    z = com.microsoft.FusedGemm<alpha=2.0, activation="LeakyRelu", activation_alpha=0.1>(rows, w, c)
    y = Unsqueeze(z, first)""",
]


@pytest.mark.parametrize("nodes", FUSED)
def test_what_the_optimizer_fuses(file, nodes):
    mask = np.int32([[1, 1, 1], [1, 1, 0]])
    inputs = {"x": noise(2, 3, 8), "skip": noise(2, 3, 8), "mask": mask}
    sizes = {"b": [8], "g": [8], "c": [24], "w": [8, 24], "w8": [4, 8]}
    constants = {name: noise(*shape) for name, shape in sizes.items()}
    constants |= {"kernel": np.int64([16, 3, 4]), "first": np.int64([0])}
    check(file, nodes, inputs, lengths=np.int32([3, 1]), **constants)


def test_a_grouped_integer_convolution_pads_with_its_zero_point(file):
    check(
        file,
        "y = ConvInteger<group=2, pads=[2, 1], strides=[2]>(x, w, zero, w_zero)",
        {"x": codes(np.uint8, 2, 600, 9) * 2},
        "int32[?, ?, ?] y",
        tolerance=0,
        w=codes(np.uint8, 6, 300, 3),
        zero=np.uint8(3),
        w_zero=np.uint8(5),
    )


CLASSIFIER = """(float[2, 3, 8, 8] x) => (float[2, 5] y) {
  first = Conv<pads=[1, 1, 1, 1]>(x, w1, b1)
  bent = LeakyRelu(first)
  second = Conv<pads=[1, 1, 1, 1], group=2>(bent, w2)
  gate = Sigmoid(second)
  gated = Mul(gate, bent)
  sum = Add(gated, second)
  both = Concat<axis=1>(sum, bent)
  small = AveragePool<kernel_shape=[2, 2], strides=[2, 2]>(both)
  pooled = GlobalAveragePool(small)
  flat = Flatten(pooled)
  hidden = MatMul(flat, w3)
  y = Gemm<transB=1>(hidden, w4, b4)
}"""


@pytest.mark.parametrize("per_channel", [False, True])
def test_what_the_quantizer_writes(file, tmp_path, per_channel):
    tools = pytest.importorskip("onnxruntime.quantization")
    sizes = {
        "w1": [4, 3, 3, 3],
        "b1": [4],
        "w2": [4, 2, 3, 3],
        "w3": [8, 6],
        "w4": [5, 6],
        "b4": [5],
    }
    weights = {name: 0.3 * noise(*shape) for name, shape in sizes.items()}
    plain, x = write_model(tmp_path / "plain.onnx", CLASSIFIER, **weights), noise(2, 3, 8, 8)

    class Samples(tools.CalibrationDataReader):
        left = [None, {"x": x}]  # noqa: RUF012

        def get_next(self):
            return self.left.pop()

    # Seven bits, since ONNX Runtime's sums saturate with eight on some processors.
    options = {"per_channel": per_channel, "reduce_range": True}
    static = {
        "quant_format": tools.QuantFormat.QOperator,
        "activation_type": tools.QuantType.QUInt8,
    }
    tools.quantize_static(plain, file, Samples(), **static, **options)
    assert (
        sum(node.op_type.startswith(("QLinear", "QGemm")) for node in onnx.load(file).graph.node)
        == 11
    )
    check_against_peer(file, [x], tolerance=1e-3)

    tools.quantize_dynamic(plain, file, op_types_to_quantize=["MatMul"], **options)
    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    settings.optimized_model_filepath = str(tmp_path / "optimized.onnx")
    onnxruntime.InferenceSession(file, settings)
    ops = {node.op_type for node in onnx.load(settings.optimized_model_filepath).graph.node}
    assert {"DynamicQuantizeMatMul", "FusedConv"} <= ops
    check_against_peer(tmp_path / "optimized.onnx", [x], tolerance=1e-3)


def with_functions(file, nodes, *functions):
    head = '<domain: "own", opset_import: ["": 21, "own": 1]>'
    text = '<ir_version: 10, opset_import: ["": 21, "own": 1]>'
    text += f"model (float[?] x) => (float[?] y) {{ {nodes} }}"
    onnx.save(onnx.parser.parse_model(text + "".join(head + each for each in functions)), file)
    return file


def test_a_models_own_functions(file):
    with_functions(
        file,
        "t = own.Twice<slope=0.25>(x) u = own.Bend(t) y = Add(t, u)",
        "Bend <slope: float = 0.5> (x) => (y) "
        "{ t = Neg(x) y = LeakyRelu<alpha: float = @slope>(t) }",
        "Twice <slope> (x) => (y) { t = own.Bend<slope: float = @slope>(x) y = own.Bend(t) }",
    )
    check_against_peer(file, [noise(9)])


def test_functions_that_never_end_or_multiply_are_refused(file):
    with_functions(file, "y = own.F(x)", "F (x) => (y) { y = own.F(x) }")
    assert "nest over 64 deep" in refusal("explain", file)
    twice = (f"F{i} (x) => (y) {{ t = own.F{i + 1}(x) y = own.F{i + 1}(t) }}" for i in range(50))
    with_functions(file, "y = own.F0(x)", *twice, "F50 (x) => (y) { y = Neg(x) }")
    assert "when they are written out" in refusal("explain", file)


EARLY = [
    (7, "y = Slice<starts=[1, -3], ends=[99, -1], axes=[1, 3]>(x)"),
    (9, "y, places = TopK<k=2, axis=1>(x)"),
    (10, "y = Clip<max=0.5>(x)"),
    (8, "y = Pad<pads=[0, 0, 1, 2, 0, 0, 0, 1], value=2.0>(x)"),
    (7, 'y = Upsample<scales=[1.0, 1.0, 2.0, 1.5], mode="linear">(x)'),
    (9, "y = Upsample(x, larger)"),
    (10, "y = Resize(x, smaller)"),
    (7, "y = BatchNormalization<spatial=1>(x, each, each, each, each)"),
    (7, "y = LRN<size=3, alpha=0.5>(x)"),
    (7, "y = Softmax<axis=2>(x)"),
]


@pytest.mark.parametrize(("opset", "nodes"), EARLY)
def test_early_opsets(file, opset, nodes):
    constants = {"larger": [1, 1, 2, 1.5], "smaller": [1, 1, 0.6, 0.7], "each": [1, 2, 3]}
    text = f"(float[2, 3, 5, 6] x) => (float[?, ?, ?, ?] y) {{ {nodes} }}"
    write_model(file, text, opset, **{name: np.float32(each) for name, each in constants.items()})
    check_against_peer(file, [noise(2, 3, 5, 6)])


LOOP = """(float[n] x, int64 count) => (float[n] y, float[?, n] all) {{
  y, all = Loop(count, yes, x) <body = turn (int64 i, bool go, float[n] sum) => (
      bool more, float[n] next, float[n] seen) {{
    next = Add(sum, x)
    seen = Neg(sum)
    {}
  }}>
}}"""


def test_a_loop_ends_by_its_count_or_its_condition(file):
    write_model(file, LOOP.format("more = Less(i, three)"), yes=True, three=np.int64(3))
    check_against_peer(file, [noise(5), np.array(2)], [noise(3), np.array(9)])


def test_a_loop_that_never_ends_can_be_cancelled(file):
    write_model(file, LOOP.format("more = Identity(go)"), yes=True)
    code = f"""import numpy, signal, sys; sys.path.append({str(BUILD / "python")!r}); import tenon
session = tenon.OnnxSession({str(file)!r}, {DEVICE!r})
signal.signal(signal.SIGALRM, signal.default_int_handler)
signal.alarm(1)
session(**dict(zip(session.inputs, [numpy.zeros(2000, "f4"), 2**40])))"""
    assert "KeyboardInterrupt" in run("-c", code, program=sys.executable, timeout=60).stderr


def test_scales_may_be_an_input_of_the_model(file):
    write_model(
        file, "(float[1, 1, 2, 3] x, float[4] s) => (float[?, ?, ?, ?] y) { y = Upsample(x, s) }", 9
    )
    check_against_peer(file, *([noise(1, 1, 2, 3), np.float32([1, 1, 2, each])] for each in (1, 3)))


@pytest.mark.parametrize("length", [7, 12])
def test_fourier_transforms_as_numpy_has_them(file, length):
    def transform(attributes, x):
        text = f"({declared('x', x)}) => (float[?, ?, ?] y) {{ y = DFT<{attributes}>(x, n) }}"
        y = OnnxSession(write_model(file, text, n=np.int64(length)))(x)[0]
        return y[..., 0] + 1j * y[..., 1:].sum(-1)

    x = noise(3, 9, 2)
    z = x[..., 0] + 1j * x[..., 1]
    for got, due in [
        (transform("inverse=0", x), np.fft.fft(z, length)),
        (transform("onesided=1", x[..., :1].copy()), np.fft.rfft(z.real, length)),
    ]:
        np.testing.assert_allclose(got, due, atol=1e-5)
