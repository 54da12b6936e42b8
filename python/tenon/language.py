"""Language models."""

import itertools
import os
from collections.abc import Iterator, Mapping, Sequence

from . import _native
from .context import Context, context_for
from .hub import located
from .names import precision_number


class LanguageModel:
    """`model` is a GGUF file, a Hugging Face folder or "hf:owner/name". It is for one thread."""

    def __init__(
        self,
        model: str | os.PathLike[str],
        device: Context | str | None = None,
        *,
        context_length: int | None = None,
        precision: str = "mixed",
    ) -> None:
        path = located(model)
        self.context = context_for(device)
        self._session = _native.Session.open(
            self.context._place, path, context_length or 0, precision_number(precision)
        )
        self._tokenizer = _native.Tokenizer.open(path)
        self._cached: list[int] = []

    def tokenize(self, text: str) -> list[int]:
        return self._tokenizer.encode(text)

    def generate(
        self,
        prompt: str | Sequence[Mapping[str, str]],
        max_tokens: int | None = None,
        *,
        raw: bool = False,
        temperature: float = 0,
        top_k: int = 40,
        top_p: float = 0.95,
        seed: int = 0,
    ) -> Iterator[str]:
        """Pieces of the answer to a text, or to turns that each have a "role" and a "content".

        With `raw`, or without a chat template, a text is continued as it is. It ends where the
        model does, or the context. What the cache holds of the prompt is not computed again.
        """
        if not isinstance(prompt, str):
            tokens = self._tokenizer.encode_chat([(t["role"], t["content"]) for t in prompt])
        elif raw or not self._tokenizer.has_chat():
            tokens = self._tokenizer.encode(prompt)
        else:
            tokens = self._tokenizer.encode_chat([("user", prompt)])
        if not tokens:
            raise ValueError("the prompt is empty")
        sampler = _native.Sampler.create(temperature, top_k, top_p, seed)
        return filter(None, self._continue(tokens, max_tokens, sampler))

    def _continue(
        self, tokens: list[int], most: int | None, sampler: _native.Sampler
    ) -> Iterator[str]:
        text = _native.TextStream(self._tokenizer)
        for _ in itertools.count() if most is None else range(most):
            token = self._next(tokens, sampler)
            if self._tokenizer.is_end(token):
                break
            yield text.push(token)
            if len(tokens) == self._session.context_length():
                break
            tokens.append(token)
        yield text.flush()

    def _next(self, tokens: list[int], sampler: _native.Sampler) -> int:
        """The cache is compared each time, as another iterator or a cancel may have changed it."""
        kept = min(len(self._cached), len(tokens) - 1)
        if self._cached[:kept] != tokens[:kept]:
            kept = next(i for i in range(kept) if self._cached[i] != tokens[i])
        del self._cached[kept:]
        token = self._session.next(kept, tokens[kept:], sampler)
        self._cached += tokens[kept:]
        return token
