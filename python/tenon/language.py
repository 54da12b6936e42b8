"""Language models."""

import contextlib
import json
import operator
import os
import reprlib
import sys
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from .answer import Answer, Requests
from .context import Context, context_for
from .hub import located
from .names import number_of, precision_number, type_number

Json = Mapping[str, Any]
TokenIds = Sequence[int] | NDArray[np.integer[Any]]

POOLINGS = ("last", "mean")
CACHE_TYPES = ("f32", "f16", "bf16", "f8_e4m3")


def _plain(value: Any) -> Any:
    """What the json module does not take by itself."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Sequence | Set) and not isinstance(value, bytes | bytearray):
        return list(value)
    raise TypeError(f"a request cannot hold a {type(value).__name__}")


def _cache_type_number(name: str | None) -> int:
    if name is None:
        return 0
    number_of(name, CACHE_TYPES, "cache type")
    return type_number(name)


@dataclass(frozen=True)
class EngineInfo:
    """docs/generation.md says what each counts."""

    healthy: bool
    sequences: int
    running: int
    waiting: int
    page_tokens: int
    pages: int
    used_pages: int
    cached_pages: int
    steps: int
    prompt_tokens: int
    cached_tokens: int
    generated_tokens: int
    preemptions: int


class LanguageModel:
    """`model` is a GGUF file, a Hugging Face folder or "hf:owner/name". It is for one thread.

    Up to `sequences` answers are generated at once, each of up to `context_length` tokens. They
    share a cache of `cache_tokens`.
    `chat_template` is Jinja text, to use in place of the model's own.
    """

    def __init__(
        self,
        model: str | os.PathLike[str],
        device: Context | str | None = None,
        *,
        context_length: int | None = None,
        precision: str = "mixed",
        sequences: int = 1,
        cache_tokens: int | None = None,
        cache_type: str | None = None,
        chat_template: str | None = None,
    ) -> None:
        if chat_template is not None and "{" not in str(chat_template):
            raise ValueError("chat_template takes Jinja text, not a file's name")
        path = located(model)
        self.context = context_for(device)
        self._tokenizer = _native.Tokenizer.open(path)
        if chat_template is not None:
            self._tokenizer = self._tokenizer.with_template(chat_template)
        cache = (cache_tokens or 0, _cache_type_number(cache_type))
        options = (context_length or 0, precision_number(precision), sequences, *cache)
        self._engine = _native.Engine.open(self.context._place, path, self._tokenizer, *options)
        self._requests = Requests(self._engine, self.context)

    @property
    def context_length(self) -> int:
        return self._engine.context_length()

    @property
    def info(self) -> EngineInfo:
        return EngineInfo(**self._engine.info())

    def warm_up(self) -> None:
        """Compiles and tunes what the first answers of each batch size would wait for."""
        self._engine.warm_up()

    def tokenize(self, text: str) -> list[int]:
        str.encode(text)  # names the place of a lone surrogate
        return self._tokenizer.encode(text)

    def detokenize(self, tokens: TokenIds, *, keep_special: bool = False) -> str:
        return self._tokenizer.decode(self._ids(tokens), keep_special)

    def generate(
        self,
        prompt: str | Sequence[Json] | TokenIds,
        max_tokens: int | None = None,
        *,
        raw: bool = False,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        min_p: float | None = None,
        repetition_penalty: float | None = None,
        presence_penalty: float | None = None,
        frequency_penalty: float | None = None,
        logit_bias: Mapping[int, float] | None = None,
        seed: int | None = None,
        stop: str | Sequence[str] | None = None,
        logprobs: int | None = None,
        ignore_end: bool | None = None,
        schema: Json | bool | None = None,
        regex: str | None = None,
        grammar: str | None = None,
        tools: Sequence[Json] | None = None,
        tool_choice: str | Json | None = None,
        parallel_tool_calls: bool | None = None,
        arguments: Json | None = None,
        special_tokens: bool | None = None,
        drop_turns: bool | None = None,
    ) -> Answer:
        """The answer to a text, to messages or to token ids. docs/generation.md has the options.

        With `raw`, or without a chat template, a text is continued as it is.
        """
        request = {k: v for k, v in locals().items() if k not in ("self", "prompt", "raw")}
        if logit_bias is not None:  # JSON has no infinity
            least = -sys.float_info.max
            request["logit_bias"] = {str(t): max(bias, least) for t, bias in logit_bias.items()}
        request |= self._prompt_member(prompt, raw)
        return self._requests.submit(
            json.dumps(request, ensure_ascii=False, allow_nan=False, default=_plain)
        )

    def logits(self, prompt: str | TokenIds) -> NDArray[np.float32]:
        """[tokens, vocabulary]: the logits after each token of a text, which gets no template."""
        tokens = self._ids(prompt)
        return np.frombuffer(self._engine.logits(tokens), np.float32).reshape(len(tokens), -1)

    def embed(
        self,
        prompt: str | TokenIds | Sequence[str],
        *,
        pooling: str = "last",
        normalize: bool = True,
    ) -> NDArray[np.float32]:
        """The final hidden state of the last token, or the mean of all. Texts get a row each."""
        kind = number_of(pooling, POOLINGS, "pooling")
        if isinstance(prompt, str) or len(prompt) == 0 or not isinstance(prompt[0], str):
            states = np.frombuffer(self._engine.embed(self._ids(prompt), 1 + kind), np.float32)
        else:
            requests = [
                {"tokens": self._ids(str(each)), "embed": POOLINGS[kind]} for each in prompt
            ]
            answers = [self._requests.submit(json.dumps(each)) for each in requests]
            states = np.stack([np.frombuffer(a.finish()._embedding, np.float32) for a in answers])
        if normalize:
            lengths = np.linalg.norm(states, axis=-1, keepdims=True)
            states = (states / np.where(lengths > 0, lengths, 1)).astype(np.float32)
        return states

    def _ids(self, prompt: Any) -> list[int]:
        if isinstance(prompt, str):
            return self.tokenize(prompt)
        if not isinstance(prompt, bytes | Mapping):
            with contextlib.suppress(TypeError):
                return [operator.index(token) for token in prompt]
        raise TypeError(f"a text or a flat list of token ids is needed, not {reprlib.repr(prompt)}")

    def _prompt_member(self, prompt: Any, raw: bool) -> dict[str, Any]:
        if isinstance(prompt, Mapping):
            raise TypeError("messages must be in a list, even if there is only one")
        if isinstance(prompt, Sequence) and prompt and isinstance(prompt[0], Mapping):
            return {"messages": prompt}
        if isinstance(prompt, str) and not raw and self._tokenizer.has_chat():
            return {"messages": [{"role": "user", "content": prompt}]}
        if tokens := self._ids(prompt):
            return {"tokens": tokens}
        raise ValueError("the prompt is empty")
