#!/usr/bin/env python3
"""Writes a GGUF file of seeded random weights in a real model's shape.

    make_model.py 8b q4_k_m 8b-q4_k_m.gguf

Random layers that each add as much as they read amplify every rounding, so that two right runtimes
disagree by a fifth. Here, as in a trained model, each layer adds a small share: all together add as
much variance as the embedding has. Rounding then moves the logits by about 1%, and a missing layer
by several times that. The file has a tokenizer and a chat template, and llama.cpp reads it too.
"""

import argparse
import functools
import math
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type
from made_up_tokenizer import add_tokenizer


@dataclass(frozen=True)
class Shape:
    layers: int
    width: int
    hidden: int  # of the feed-forward part
    heads: int
    key_heads: int
    vocabulary: int = 128_256
    tied: bool = False  # the embedding is the output matrix too


SHAPES = {
    "tiny": Shape(4, 256, 512, 4, 2, vocabulary=2048, tied=True),
    "1b": Shape(16, 2048, 8192, 32, 8, tied=True),  # Llama 3.2 1B
    "8b": Shape(32, 4096, 14_336, 32, 8),  # Llama 3.1 8B
    "70b": Shape(80, 8192, 28_672, 64, 8),  # Llama 3.3 70B
}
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
TYPES = (Type.F16, Type.BF16, *SCALE_OFFSETS, *QUANTIZED, Type.NVFP4)
# The usual type, and the finer one for the output and for some value and down projections.
MIXES = {each.name.lower(): (each, each) for each in TYPES} | {
    "q4_k_m": (Type.Q4_K, Type.Q6_K),
    "q5_k_m": (Type.Q5_K, Type.Q6_K),
}

# A matrix is drawn in pieces from a pool, which is far quicker than to draw each weight.
PIECE, POOL_PIECES = 256, 1 << 14
# The root mean squares of what the output and down projections read, and of the logits.
ATTENDED, GATED, LOGIT = 0.4, 0.6, 2.0
E2M1_DEVIATION = 2.93  # of random codes


@dataclass(frozen=True)
class Weight:
    name: str
    shape: tuple[int, ...]
    type: Type
    deviation: float

    def byte_count(self) -> int:
        values, size = gguf.GGML_QUANT_SIZES[self.type]
        return math.prod(self.shape) // values * size


def weights_of(shape: Shape, mix: str) -> Iterator[Weight]:
    usual, finer = MIXES[mix]
    width, keys = shape.width, shape.width // shape.heads * shape.key_heads
    unit = 1 / math.sqrt(width)  # keeps the size of what it multiplies
    share = 1 / math.sqrt(2 * shape.layers)

    yield Weight("token_embd", (shape.vocabulary, width), finer if shape.tied else usual, 1)
    for layer in range(shape.layers):
        eighth = shape.layers // 8
        is_inner = eighth <= layer < 7 * shape.layers // 8
        varied = usual if is_inner and (layer - eighth) % 3 != 2 else finer
        down = share / GATED / math.sqrt(shape.hidden)
        yield Weight(f"blk.{layer}.attn_norm", (width,), Type.F32, 1)
        yield Weight(f"blk.{layer}.attn_q", (width, width), usual, 1.5 * unit)
        yield Weight(f"blk.{layer}.attn_k", (keys, width), usual, unit)
        yield Weight(f"blk.{layer}.attn_v", (keys, width), varied, unit)
        yield Weight(f"blk.{layer}.attn_output", (width, width), usual, share / ATTENDED * unit)
        yield Weight(f"blk.{layer}.ffn_norm", (width,), Type.F32, 1)
        yield Weight(f"blk.{layer}.ffn_gate", (shape.hidden, width), usual, unit)
        yield Weight(f"blk.{layer}.ffn_up", (shape.hidden, width), usual, unit)
        yield Weight(f"blk.{layer}.ffn_down", (width, shape.hidden), varied, down)
    yield Weight("output_norm", (width,), Type.F32, LOGIT * unit if shape.tied else 1)
    if not shape.tied:
        yield Weight("output", (shape.vocabulary, width), finer, LOGIT * unit)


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


def draw(weight: Weight, random: np.random.Generator) -> Any:
    # With signs in its last norm, a tied model does not just predict the token that it was given.
    if len(weight.shape) == 1:
        return (weight.deviation * jitter(random, weight.shape[0])).astype(np.float32)
    pieces = random.integers(POOL_PIECES, size=math.prod(weight.shape) // PIECE)
    return pool(weight.type, weight.deviation).take(pieces, axis=0)


def add_settings(writer: gguf.GGUFWriter, shape: Shape) -> None:
    writer.add_name("random weights")
    writer.add_block_count(shape.layers)
    writer.add_context_length(131_072)
    writer.add_embedding_length(shape.width)
    writer.add_feed_forward_length(shape.hidden)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.key_heads)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_rope_freq_base(500_000)
    writer.add_vocab_size(shape.vocabulary)


def make_model(shape: Shape, mix: str, path: Path) -> None:
    weights, random = list(weights_of(shape, mix)), np.random.default_rng(0)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        writer = gguf.GGUFWriter(draft, "llama")
        add_settings(writer, shape)
        add_tokenizer(writer, shape.vocabulary)
        for each in weights:
            name = f"{each.name}.weight"
            writer.add_tensor_info(name, each.shape, np.dtype("f"), each.byte_count(), each.type)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for each in weights:
            writer.write_tensor_data(draw(each, random))
        writer.close()
        draft.rename(path)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("type", choices=MIXES, type=str.lower)
    parser.add_argument("output", type=Path)
    options = parser.parse_args()
    if options.output.exists():
        parser.error(f"{options.output} exists: remove it, or name another file")
    make_model(SHAPES[options.shape], options.type, options.output)


if __name__ == "__main__":
    main()
