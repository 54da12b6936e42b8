"""The tensors of each architecture, with deviations that keep each layer's share small."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type
from model_shapes import DeltaRule, Experts, Heads, Shape
from random_weights import TYPES, Weight

# The usual type, and the finer one for the output and for some value and down projections.
MIXES = {each.name.lower(): (each, each) for each in TYPES} | {
    "q4_k_m": (Type.Q4_K, Type.Q6_K),
    "q5_k_m": (Type.Q5_K, Type.Q6_K),
}
# What llama.cpp takes for rows that are no whole blocks. For other types it is Q8_0 here.
SHORT_BLOCKS = {Type.Q4_K: Type.Q5_0, Type.Q5_K: Type.Q5_1}
# The root mean squares of what the output and down projections read, and of scores and logits.
ATTENDED, GATED, SCORE, LOGIT = 0.4, 0.6, 1.5, 2.0
# Rounding may change a router's last choice, which must matter little. So each chosen expert adds
# only about this much of what a dense part adds.
ROUTED = 1 / 16

Weights = Iterator[Weight]


def matrix(name: str, shape: tuple[int, ...], kind: Type, gain: float = 1) -> Weight:
    """Its results are `gain` times as large as its inputs."""
    if shape[-1] % gguf.GGML_QUANT_SIZES[kind][0] != 0:
        kind = SHORT_BLOCKS.get(kind, Type.Q8_0)
    return Weight(f"{name}.weight", shape, kind, gain / math.sqrt(shape[-1]))


def norm(name: str, size: int, gain: float = 1) -> Weight:
    return Weight(f"{name}.weight", (size,), Type.F32, gain)


@dataclass(frozen=True)
class Layer:
    shape: Shape
    number: int
    usual: Type
    varied: Type  # of value and down projections
    expert_type: Type | None  # if all experts have one of their own

    @property
    def share(self) -> float:
        """The root mean square of what each part adds to the residual stream."""
        return 1 / math.sqrt(2 * self.shape.layers)

    def attention(self, heads: Heads, gated: bool = False, has_values: bool = True) -> Weights:
        width, queries, keys = self.shape.width, heads.queries * heads.size, heads.keys * heads.size
        yield norm("attn_norm", width)
        yield matrix("attn_q", (queries * (2 if gated else 1), width), self.usual, SCORE)
        yield matrix("attn_k", (keys, width), self.usual)
        if has_values:
            yield matrix("attn_v", (keys, width), self.varied)
        yield matrix("attn_output", (width, queries), self.usual, self.share / ATTENDED)

    def delta_rule(self, rule: DeltaRule) -> Weights:
        width, heads = self.shape.width, rule.value_heads
        values, channels = heads * rule.size, (heads + 2 * rule.key_heads) * rule.size
        yield norm("attn_norm", width)
        yield matrix("attn_qkv", (channels, width), self.varied)
        yield matrix("attn_gate", (values, width), self.usual)
        yield matrix("ssm_beta", (heads, width), self.usual)
        yield matrix("ssm_alpha", (heads, width), self.usual)
        yield matrix("ssm_conv1d", (channels, rule.taps), Type.F32)
        # The heads remember from a few tokens to about a thousand.
        yield Weight("ssm_a", (heads,), Type.F32, 0, -np.geomspace(0.01, 2, heads))
        yield Weight("ssm_dt.bias", (heads,), Type.F32, 0, np.full(heads, -2))
        yield norm("ssm_norm", rule.size)
        yield matrix("ssm_out", (width, values), self.usual, self.share / GATED)

    def dense(self, hidden: int, suffix: str = "") -> Weights:
        width = self.shape.width
        yield matrix(f"ffn_gate{suffix}", (hidden, width), self.usual)
        yield matrix(f"ffn_up{suffix}", (hidden, width), self.usual)
        yield matrix(f"ffn_down{suffix}", (width, hidden), self.varied, self.share / GATED)

    def experts(self, experts: Experts, merged: bool = False) -> Weights:
        width, count, hidden = self.shape.width, experts.count, experts.hidden
        usual, varied = self.expert_type or self.usual, self.expert_type or self.varied
        yield matrix("ffn_gate_inp", (count, width), Type.F32)
        if merged:
            yield matrix("ffn_gate_up_exps", (count, 2 * hidden, width), usual)
        else:
            yield matrix("ffn_gate_exps", (count, hidden, width), usual)
            yield matrix("ffn_up_exps", (count, hidden, width), usual)
        gain = ROUTED * experts.used * self.share / GATED
        yield matrix("ffn_down_exps", (count, width, hidden), varied, gain)
        if experts.shared:
            yield Weight("ffn_gate_inp_shexp.weight", (width,), Type.F32, 1 / math.sqrt(width))
            yield from self.dense(experts.shared, "_shexp")

    def feed_forward(self, norm_name: str) -> Weights:
        yield norm(norm_name, self.shape.width)
        experts = self.shape.experts
        yield from self.experts(experts) if experts else self.dense(self.shape.hidden)


def head_norms(size: int, query_gain: float = SCORE) -> Weights:
    yield norm("attn_q_norm", size, query_gain)
    yield norm("attn_k_norm", size)


def llama_layer(layer: Layer) -> Weights:
    yield from layer.attention(layer.shape.heads)
    yield from layer.feed_forward("ffn_norm")


def qwen3_layer(layer: Layer) -> Weights:
    yield from llama_layer(layer)
    yield from head_norms(layer.shape.heads.size)


def qwen3_5_layer(layer: Layer) -> Weights:
    shape = layer.shape
    if shape.delta_rule and not shape.is_full(layer.number):
        yield from layer.delta_rule(shape.delta_rule)
    else:
        yield from layer.attention(shape.heads, gated=True)
        yield from head_norms(shape.heads.size)
    yield from layer.feed_forward("post_attention_norm")


def gpt_oss_layer(layer: Layer) -> Weights:
    heads = layer.shape.heads
    for each in (*layer.attention(heads), *layer.feed_forward("post_attention_norm")):
        yield each
        if len(each.shape) > 1:
            yield Weight(each.name.replace(".weight", ".bias"), each.shape[:-1], Type.F32, 0.02)
    yield norm("attn_sinks", heads.queries)


def gemma4_layer(layer: Layer) -> Weights:
    """A norm follows each part, so that norm's gains set the part's share."""
    shape, width = layer.shape, layer.shape.width
    heads = shape.heads_of(layer.number)
    yield from layer.attention(heads, has_values=not shape.is_full(layer.number))
    yield from head_norms(heads.size, SCORE / math.sqrt(heads.size))
    yield norm("ffn_norm", width)
    yield from layer.dense(shape.hidden)
    if experts := shape.experts:
        yield from layer.experts(experts, merged=True)
        yield Weight("ffn_gate_inp.scale", (width,), Type.F32, math.sqrt(width))
        yield Weight("ffn_down_exps.scale", (experts.count,), Type.F32, 1)
        yield norm("pre_ffw_norm_2", width)
        yield norm("post_ffw_norm_1", width)
        yield norm("post_ffw_norm_2", width, ROUTED * math.sqrt(experts.used))
    yield norm("post_attention_norm", width, layer.share)
    yield norm("post_ffw_norm", width, layer.share)
    yield Weight("layer_output_scale.weight", (1,), Type.F32, 0, [1])


LAYERS: dict[str, Callable[[Layer], Weights]] = {
    "llama": llama_layer,
    "qwen3moe": qwen3_layer,
    "qwen35": qwen3_5_layer,
    "qwen35moe": qwen3_5_layer,
    "gpt-oss": gpt_oss_layer,
    "gemma4": gemma4_layer,
}


def weights_of(shape: Shape, mix: str) -> Weights:
    usual, finer = MIXES[mix]
    expert_type = None
    # As in gpt-oss's own files, MXFP4 is for the experts alone.
    if shape.experts and usual == Type.MXFP4:
        usual, finer, expert_type = Type.Q8_0, Type.Q8_0, usual
    table = (shape.vocabulary, shape.width)
    # Gemma multiplies its embeddings by √width, and turns only a quarter of its wider heads.
    gain = 1 if shape.architecture == "gemma4" else math.sqrt(shape.width)
    if shape.architecture == "gemma4":
        pairs = np.arange(shape.heads.size // 2)
        divisors = np.where(pairs < len(pairs) // 4, 1, 1e30)
        yield Weight("rope_freqs.weight", divisors.shape, Type.F32, 0, divisors)

    yield matrix("token_embd", table, finer if shape.tied else usual, gain)
    for number in range(shape.layers):
        eighth = shape.layers // 8
        is_inner = eighth <= number < 7 * shape.layers // 8
        varied = usual if is_inner and (number - eighth) % 3 != 2 else finer
        for each in LAYERS[shape.architecture](Layer(shape, number, usual, varied, expert_type)):
            yield replace(each, name=f"blk.{number}.{each.name}")
    yield norm("output_norm", shape.width, LOGIT / gain if shape.tied else 1)
    if not shape.tied:
        yield matrix("output", table, finer, LOGIT)
