"""Random tensors in GGUF's types, drawn without quantizing each value."""

import enum
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type


class NewerType(enum.IntEnum):
    """Those that the gguf package does not know yet."""

    Q2_0 = 42


Q2_0: Any = NewerType.Q2_0
gguf.GGML_QUANT_SIZES.setdefault(Q2_0, (64, 18))
# Where a block has its f16 scale, and then that of its minimums.
SCALE_OFFSETS = {
    **dict.fromkeys((Type.Q4_0, Type.Q5_0, Type.Q8_0, Type.IQ4_NL, Type.IQ4_XS), (0,)),
    **dict.fromkeys((Type.IQ1_S, Type.IQ2_XXS, Type.IQ2_XS, Type.IQ2_S), (0,)),
    **dict.fromkeys((Type.IQ3_XXS, Type.IQ3_S), (0,)),
    **dict.fromkeys((Type.Q4_1, Type.Q5_1, Type.Q4_K, Type.Q5_K), (0, 2)),
    Type.Q2_K: (80, 82),
    Type.Q3_K: (108,),
    Type.Q6_K: (208,),
    Type.IQ1_M: (48,),  # four bits at the top of each of four words
}
# The gguf package quantizes to these.
QUANTIZED = (Type.TQ2_0, Type.MXFP4)
TYPES = (Type.F16, Type.BF16, *SCALE_OFFSETS, *QUANTIZED, Type.NVFP4, Type.Q1_0, Q2_0)

# A matrix is drawn in pieces from a pool, which is far quicker than to draw each weight.
PIECE, POOL_PIECES = 256, 1 << 14
E2M1_DEVIATION = 2.93  # of random codes
CODE_DEVIATIONS = {Type.Q1_0: 1, Q2_0: math.sqrt(1.5)}  # of -1 and 1, and of -1 to 2


@dataclass(frozen=True)
class Weight:
    name: str  # with its suffix
    shape: tuple[int, ...]
    type: Type
    deviation: float
    values: Any = None  # those of an F32 tensor that is not random

    def byte_count(self) -> int:
        values, size = gguf.GGML_QUANT_SIZES[self.type]
        return math.prod(self.shape) // values * size


def set_scales(blocks: Any, kind: Type, scales: list[Any]) -> None:
    for offset, scale in zip(SCALE_OFFSETS[kind], scales, strict=False):
        if kind == Type.IQ1_M:
            words = blocks[:, offset:].view("<u2")
            bits = np.array(scale, "<f2").view("<u2").reshape(-1, 1)
            words[:] = words & 0xFFF | bits >> np.arange(0, 16, 4, dtype=np.uint16) << 12
        else:
            blocks[:, offset : offset + 2].view("<f2")[:, 0] = scale


def with_nvfp4_scales(blocks: Any, deviation: float) -> Any:
    """A block starts with four scales of E4M3. The least of those is too large for small weights,
    so only some of these are not 0."""
    scales = np.empty((126, blocks.shape[1]), np.uint8)
    scales[:], scales[:, :4] = 0x22, np.arange(1, 127)[:, None]
    steps = gguf.dequantize(scales, Type.NVFP4)[:, 0]
    wanted = deviation / E2M1_DEVIATION
    chosen = np.searchsorted(steps, wanted)
    kept = np.random.default_rng(0).random((len(blocks), 4)) < (wanted / steps[chosen]) ** 2
    blocks[:, :4] = kept * (chosen + 1)
    return blocks


@functools.cache
def pool(kind: Type, deviation: float) -> Any:
    """Encoded pieces, a row of bytes each, whose values have a mean of 0."""
    random = np.random.default_rng(kind.value)
    if kind in (Type.F16, Type.BF16, *QUANTIZED):
        values = random.standard_normal((POOL_PIECES, PIECE), np.float32)
        values *= deviation / gguf.dequantize(gguf.quantize(values[:1024], kind), kind).std()
        return gguf.quantize(values, kind).view(np.uint8)
    block_values, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    count = POOL_PIECES * PIECE // block_values
    blocks = random.integers(0, 256, (count, block_bytes), np.uint8)
    if kind == Type.NVFP4:
        return with_nvfp4_scales(blocks, deviation).reshape(POOL_PIECES, -1)
    if kind in CODE_DEVIATIONS:  # an f16 scale, and then the codes
        blocks[:, :2].view("<f2")[:, 0] = deviation / CODE_DEVIATIONS[kind] * jitter(random, count)
        return blocks.reshape(POOL_PIECES, -1)

    def decoded(*scales: float) -> Any:
        set_scales(blocks[:1024], kind, list(scales))
        return gguf.dequantize(blocks[:1024], kind)

    # Minimums centre the codes where a format has them, and a random sign does so everywhere.
    has_minimums = len(SCALE_OFFSETS[kind]) == 2
    centring = -decoded(1, 0).mean() / decoded(0, 1).mean() if has_minimums else 0
    scale = deviation / decoded(1, centring).std() * jitter(random, count)
    set_scales(blocks, kind, [scale, centring * scale])
    return blocks.reshape(POOL_PIECES, -1)


def jitter(random: np.random.Generator, count: int) -> Any:
    """Numbers near 1 and -1."""
    return random.uniform(0.8, 1.2, count) * random.choice([-1, 1], count)


def draw_floats(weight: Weight, random: np.random.Generator) -> Any:
    if weight.values is not None:
        return np.asarray(weight.values, np.float32)
    # With signs in its last norm, a tied model does not just predict the token that it was given.
    if len(weight.shape) == 1:
        return (weight.deviation * jitter(random, weight.shape[0])).astype(np.float32)
    return weight.deviation * random.standard_normal(weight.shape, np.float32)


def draw(weight: Weight, random: np.random.Generator) -> Callable[[], Any]:
    """What gives the tensor's bytes. That is most of the work, and any thread may do it."""
    if weight.type == Type.F32:
        values = draw_floats(weight, random)
        return lambda: values
    pieces = random.integers(POOL_PIECES, size=math.prod(weight.shape) // PIECE)
    return functools.partial(pool(weight.type, weight.deviation).take, pieces, axis=0)
