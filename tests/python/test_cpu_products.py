"""The CPU's products of quantized weights, on every tier, against NumPy in float64."""

import functools
import sys

import gguf
import numpy as np
import pytest
from programs import BUILD, as_json, distance

sys.path.append(str(BUILD / "python"))
pytest.importorskip("tenon._native")
import tenon  # noqa: E402

TIERS = ["baseline", "avx2", "avx_vnni", "avx512", "avx512_vnni", "amx"]
# In the order of TenonFormat, from 2.
FORMATS = ["Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K"]
FORMATS += ["IQ4_NL", "IQ4_XS", "MXFP4"]
SCHEMES = {
    "i8": tenon.Scheme("i8"),
    "i8 by 16": tenon.Scheme("i8", 16, "bf16"),
    "i4 by 64": tenon.Scheme("i4", 64, "f16"),
    "i4 by 16": tenon.Scheme("i4", 16),
    "i2 by 16": tenon.Scheme("i2", 16),
    "fp4 by 32": tenon.Scheme("f4_e2m1", 32, "e8m0"),
    "nvfp4": "nvfp4",
}
# Each kernel has its own number of rows, and neither size is a whole number of tiles.
ROWS = [1, 2, 3, 4, 7, 12, 17, 25, 33, 70]
COLUMNS, DEPTH = 77, 768


def tolerance(context, rows):
    """Bytes would give about 5e-3. AMX keeps fewer bits than integers, but more than f16."""
    return 2**-11 if context.device.driver.endswith("amx") and rows >= 24 else 1e-4


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


@pytest.fixture(scope="module", params=TIERS)
def context(request):
    tier = request.param
    devices = as_json("devices", TENON_PLUGINS_CPU_TIER=tier)["devices"]
    if not any(each["driver"].endswith(f" {tier}") for each in devices):
        pytest.skip(f"this processor lacks {tier}")
    return tenon.Context("cpu", {"plugins.cpu.tier": tier, "strict": "true"})


@functools.cache
def random_blocks(name):
    """Random bytes, but for blocks whose scales are far from 1."""
    kind = gguf.GGMLQuantizationType[name]
    block, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    blocks = np.random.default_rng(1).integers(256, size=(8192, block_bytes), dtype=np.uint8)
    with np.errstate(all="ignore"):
        peaks = np.abs(gguf.quants.dequantize(blocks, kind)).max(axis=1)
    return np.resize(blocks[(peaks > 0.1) & (peaks < 10)], (COLUMNS, DEPTH // block * block_bytes))


class Layer:
    """Weights in one format, with their decoded values."""

    def __init__(self, context, name, values=None, precision="mixed"):
        graph = tenon.Graph()
        if name in SCHEMES:
            values = noise(COLUMNS, DEPTH) if values is None else values
            weights = tenon.quantize(graph.constant(values), SCHEMES[name])
            lazy = tenon.quantize(tenon.array(values, device=context), SCHEMES[name])
            self.decoded = lazy.astype("f32").numpy()
        else:
            kind = gguf.GGMLQuantizationType[name]
            stored = random_blocks(name) if values is None else gguf.quants.quantize(values, kind)
            self.decoded = gguf.quants.dequantize(stored, kind)
            raw = graph.constant(stored)
            depth = self.decoded.shape[1]
            weights = raw.apply("quantized", raw, format=FORMATS.index(name) + 2, length=depth)
        x = graph.input("x", [graph.symbol("rows", 1, 512), self.decoded.shape[1]])
        graph.output("y", tenon.linear(x, weights))
        self.run = graph.compile(context, precision=precision)

    def results(self, x):
        with np.errstate(invalid="ignore"):
            expected = np.einsum("mk,nk->mn", x, self.decoded, dtype=np.float64)
        return self.run(x=x)["y"].numpy(), expected

    def error(self, x):
        """Of the worst row."""
        got, expected = self.results(x)
        return np.max(np.linalg.norm(got - expected, axis=1) / np.linalg.norm(expected, axis=1))


@pytest.mark.parametrize("name", [*FORMATS, *SCHEMES])
def test_the_default_keeps_16_bits_at_any_magnitude(context, name):
    layer = Layer(context, name)
    for rows in ROWS:
        x = noise(rows, DEPTH)
        assert layer.error(x) < tolerance(context, rows), rows
        # Flat rows have the largest codes, and so the largest sums.
        assert layer.error(np.sign(layer.decoded[:rows])) < tolerance(context, rows), rows
        magnitudes = np.float32([1e-38, 1e35, 1, 1e-30, 1e-22, 1e28])
        for turn in range(len(magnitudes) if rows < 7 else 1):
            scaled = x * np.resize(np.roll(magnitudes, turn), (rows, 1))
            assert layer.error(scaled) < tolerance(context, rows), (rows, turn)


def test_tf32_keeps_16_bits_too(context):
    layer = Layer(context, "Q4_K", precision="tf32")
    for rows in ROWS:
        assert layer.error(noise(rows, DEPTH)) < tolerance(context, rows), rows


def test_int8_rounds_each_32_activations_to_bytes(context):
    layer = Layer(context, "Q4_K", precision="int8")
    for rows in ROWS:
        x = noise(rows, DEPTH)
        groups = x.reshape(-1, 32)
        scales = np.abs(groups).max(axis=1, keepdims=True) / 127
        rounded = (np.rint(groups / scales) * scales).reshape(x.shape)
        assert distance(layer.results(x)[0], layer.results(rounded)[1]) < 1e-5, rows


@pytest.mark.parametrize("spacing", [31, 300])
@pytest.mark.parametrize("name", ["Q8_0", "Q4_0", "i8", "nvfp4"])
def test_outliers_that_the_weights_ignore_leave_the_other_values_whole(context, name, spacing):
    values = noise(COLUMNS, DEPTH + 32)
    values[:, 5::spacing] = 0
    layer = Layer(context, name, values)
    for rows in ROWS:
        for size in (30, 1e3, 1e4, 1e6, 1e20):
            x = noise(rows, DEPTH + 32)
            x[::2, 5::spacing] = size
            assert layer.error(x) < 0.015, (rows, size)


@pytest.mark.parametrize("name", ["Q8_0", "Q4_K", "Q6_K", "i4 by 16"])
def test_infinities_and_nans_act_as_in_floats_and_stay_in_their_rows(context, name):
    layer = Layer(context, name)
    for rows in ROWS:
        for specials in ([np.inf], [-np.inf], [np.nan], [np.inf, -np.inf]):
            x = noise(rows, DEPTH)
            x[rows // 2, [700, 3][: len(specials)]] = specials
            np.testing.assert_allclose(*layer.results(x), atol=0.05)


def test_large_scales_of_weights_do_not_overflow_a_finite_result(context):
    layer = Layer(context, "i8", noise(COLUMNS, DEPTH) * np.float32(1e37))
    for rows in ROWS:
        assert layer.error(noise(rows, DEPTH) * np.float32(1e-10)) < tolerance(context, rows), rows
