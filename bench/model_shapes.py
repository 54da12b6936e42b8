"""The sizes of published models, and their settings as GGUF has them."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Heads:
    queries: int
    keys: int
    size: int


@dataclass(frozen=True)
class Experts:
    count: int
    used: int
    hidden: int
    shared: int = 0  # the hidden size of an expert that every token has


@dataclass(frozen=True)
class DeltaRule:
    key_heads: int
    value_heads: int
    size: int = 128
    taps: int = 4


@dataclass(frozen=True)
class Shape:
    architecture: str
    layers: int
    width: int
    hidden: int  # of the dense feed-forward part, or 0
    heads: Heads
    vocabulary: int
    tied: bool = False  # the embedding is the output matrix too
    experts: Experts | None = None
    # Each `period`th layer has full attention. The others have the delta rule, or a window.
    period: int = 1
    delta_rule: DeltaRule | None = None
    sliding_heads: Heads | None = None  # if they differ
    own_settings: dict[str, Any] = field(default_factory=dict)

    def is_full(self, layer: int) -> bool:
        return (layer + 1) % self.period == 0

    def heads_of(self, layer: int) -> Heads:
        return self.heads if self.is_full(layer) else self.sliding_heads or self.heads

    def settings(self) -> dict[str, Any]:
        """The keys that follow the architecture's name."""
        settings: dict[str, Any] = {
            "block_count": self.layers,
            "context_length": 131_072,
            "embedding_length": self.width,
            "feed_forward_length": self.hidden or (self.experts.hidden if self.experts else 0),
            "attention.head_count": self.heads.queries,
            "attention.head_count_kv": self.heads.keys,
            "attention.key_length": self.heads.size,
            "attention.value_length": self.heads.size,
            "attention.layer_norm_rms_epsilon": 1e-5,
            "rope.freq_base": 500_000.0,
            "vocab_size": self.vocabulary,
        }
        if experts := self.experts:
            settings["expert_count"] = experts.count
            settings["expert_used_count"] = experts.used
            settings["expert_feed_forward_length"] = experts.hidden
            if experts.shared:
                settings["expert_shared_feed_forward_length"] = experts.shared
        if rule := self.delta_rule:
            settings["full_attention_interval"] = self.period
            settings["ssm.conv_kernel"] = rule.taps
            settings["ssm.state_size"] = rule.size
            settings["ssm.group_count"] = rule.key_heads
            settings["ssm.time_step_rank"] = rule.value_heads
            settings["ssm.inner_size"] = rule.value_heads * rule.size
        if sliding := self.sliding_heads:
            layers = range(self.layers)
            settings["attention.head_count_kv"] = [self.heads_of(each).keys for each in layers]
            settings["attention.sliding_window_pattern"] = [not self.is_full(i) for i in layers]
            settings["attention.key_length_swa"] = sliding.size
            settings["attention.value_length_swa"] = sliding.size
            settings["rope.dimension_count_swa"] = sliding.size
        return settings | self.own_settings


LLAMA_TOKENS, QWEN3_5_TOKENS = 128_256, 248_320
QWEN3_5 = {
    "rope.freq_base": 1e7,
    "rope.dimension_count": 64,
    "rope.dimension_sections": [11, 11, 10, 0],
}
GPT_OSS = {
    "attention.sliding_window": 128,
    "rope.freq_base": 150_000.0,
    "rope.scaling.type": "yarn",
    "rope.scaling.factor": 32.0,
    "rope.scaling.yarn_truncate": 1,  # as llama.cpp computes it
    "rope.scaling.original_context_length": 4096,
}
GEMMA4 = {
    "attention.sliding_window": 1024,
    "embedding_length_per_layer_input": 0,
    "final_logit_softcapping": 30.0,
    "rope.freq_base": 1e6,
    "rope.freq_base_swa": 1e4,
}

SHAPES = {
    "tiny": Shape("llama", 4, 256, 512, Heads(4, 2, 64), 2048, tied=True),
    # Llama 3.2 1B, Llama 3.1 8B and Llama 3.3 70B
    "1b": Shape("llama", 16, 2048, 8192, Heads(32, 8, 64), LLAMA_TOKENS, tied=True),
    "8b": Shape("llama", 32, 4096, 14_336, Heads(32, 8, 128), LLAMA_TOKENS),
    "70b": Shape("llama", 80, 8192, 28_672, Heads(64, 8, 128), LLAMA_TOKENS),
    "qwen3-30b-a3b": Shape(
        "qwen3moe",
        layers=48,
        width=2048,
        hidden=0,
        heads=Heads(32, 4, 128),
        vocabulary=151_936,
        experts=Experts(128, 8, 768),
        own_settings={"rope.freq_base": 1e6},
    ),
    "qwen3.5-35b-a3b": Shape(
        "qwen35moe",
        layers=40,
        width=2048,
        hidden=0,
        heads=Heads(16, 2, 256),
        vocabulary=QWEN3_5_TOKENS,
        experts=Experts(256, 8, 512, shared=512),
        period=4,
        delta_rule=DeltaRule(16, 32),
        own_settings=QWEN3_5,
    ),
    "qwen3.5-27b": Shape(
        "qwen35",
        layers=64,
        width=5120,
        hidden=17_408,
        heads=Heads(24, 4, 256),
        vocabulary=QWEN3_5_TOKENS,
        period=4,
        delta_rule=DeltaRule(16, 48),
        own_settings=QWEN3_5,
    ),
    "gpt-oss-20b": Shape(
        "gpt-oss",
        layers=24,
        width=2880,
        hidden=0,
        heads=Heads(64, 8, 64),
        vocabulary=201_088,
        experts=Experts(32, 4, 2880),
        period=2,
        own_settings=GPT_OSS,
    ),
    "gemma4-26b-a4b": Shape(
        "gemma4",
        layers=30,
        width=2816,
        hidden=2112,
        heads=Heads(16, 2, 512),
        vocabulary=262_144,
        tied=True,
        experts=Experts(128, 8, 704),
        period=6,
        sliding_heads=Heads(16, 8, 256),
        own_settings=GEMMA4,
    ),
}
