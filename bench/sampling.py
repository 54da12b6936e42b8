"""What sampling and a schema cost, as shares of greedy decoding's speed through the same engine."""

import argparse
import time
from collections.abc import Iterator
from typing import Any

from make_model import make_model
from model_shapes import SHAPES
from table import Row

import tenon

PROMPT_TOKENS, ANSWER_TOKENS, SAMPLES = 512, 128, 7
SAMPLING = {
    "temperature": 0.8,
    "top_k": 0,
    "top_p": 0.95,
    "repetition_penalty": 1.1,
    "presence_penalty": 0.2,
    "frequency_penalty": 0.2,
}
RECORD = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "maxLength": 24},
        "age": {"type": "integer", "minimum": 0, "maximum": 120},
        "role": {"enum": ["admin", "editor", "viewer"]},
        "active": {"type": "boolean"},
    },
    "required": ["name", "age", "role", "active"],
    "additionalProperties": False,
}
# Random weights seldom close a string. So one schema is mostly structure, and one mostly free text.
RECORDS = {"type": "array", "items": RECORD, "minItems": 20}
TEXTS = {"type": "array", "items": {"type": "string"}, "minItems": 100}
GREEDY = "greedy"
CASES: dict[str, tuple[dict[str, Any], float | None]] = {
    GREEDY: ({"temperature": 0}, None),
    "top-p and penalties": (SAMPLING, 0.97),
    "top-k, top-p, min-p and penalties": (SAMPLING | {"top_k": 40, "min_p": 0.05}, 0.97),
    "a schema of records": (SAMPLING | {"schema": RECORDS}, 0.9),
    "a schema of free text": (SAMPLING | {"schema": TEXTS}, 0.9),
    "log probabilities": ({"temperature": 0, "logprobs": 5}, None),
}


def decode_rate(model: tenon.LanguageModel, settings: dict[str, Any]) -> float:
    """The prompt's tokens are distinct, so each is penalized. All but the last are in the cache."""
    prompt = range(1000, 1000 + PROMPT_TOKENS)
    answer = model.generate(prompt, ANSWER_TOKENS, ignore_end=True, **settings)
    start = time.perf_counter()
    answer.finish()
    seconds = time.perf_counter() - start
    if answer.finish_reason != "length":
        raise SystemExit(f"an answer ended early, as {answer.finish_reason}")
    return ANSWER_TOKENS / seconds


def sampling(options: argparse.Namespace) -> Iterator[Row]:
    path = options.models / "8b-q4_k_m.gguf"
    if not path.exists():
        options.models.mkdir(parents=True, exist_ok=True)
        make_model(SHAPES["8b"], "q4_k_m", path)
    context = tenon.Context(options.device, {"tuning.budget": 0} if options.untuned else {})
    model = tenon.LanguageModel(path, context, context_length=PROMPT_TOKENS + ANSWER_TOKENS)
    rates: dict[str, list[float]] = {name: [] for name in CASES}
    for _ in range(1 + SAMPLES):
        for name, (settings, _bar) in CASES.items():
            rates[name].append(decode_rate(model, settings))
    greedy = rates[GREEDY][1:]
    for name, (settings, bar) in CASES.items():
        work = f"{options.device}: decode with {name}, 8b q4_k_m"
        if name != GREEDY:
            own_bar = bar if options.device == "cuda" else None
            yield Row(work, "tokens/s", GREEDY, own_bar, tenon=rates[name][1:], peer=greedy)
        if "schema" in settings:  # an engine works out each state's mask once
            first = rates[name][:1]
            yield Row(
                f"{work}, at its first use", "tokens/s", GREEDY, None, tenon=first, peer=greedy
            )
