"""A language model's answer, which is generated while it is read."""

import json
import logging
import math
import weakref
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from . import _native
from .context import Context

TOKEN, TEXT, REASONING, TOOL_CALL, END, EMBEDDING = range(1, 7)  # as in engine.h

log = logging.getLogger("tenon")


@dataclass(frozen=True)
class Piece:
    kind: Literal["text", "reasoning"]
    text: str


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class Token:
    """The last two are there if `logprobs` was given. Each alternative is an id and its logprob."""

    id: int
    logprob: float | None
    alternatives: list[tuple[int, float]]

    def __index__(self) -> int:
        return self.id


class Requests:
    """Hands each of an engine's updates to its answer, so that reading one advances all."""

    def __init__(self, engine: _native.Engine, context: Context) -> None:
        self.context = context  # its watcher must live as long as the engine runs
        self.engine = engine
        self.answers = weakref.WeakValueDictionary[int, Answer]()
        self.inbox: list[_native.Update] = []  # it outlasts a step that a signal interrupts

    def submit(self, request: str) -> "Answer":
        number = self.engine.submit(request.encode())
        self.answers[number] = answer = Answer(self, number)
        return answer

    def step(self) -> None:
        if not self.inbox:
            self.engine.step(self.inbox)
        while self.inbox:
            update = self.inbox[0]
            if (answer := self.answers.get(update.request)) is not None:
                answer._take(update)
            else:  # a signal may have come before the request had its answer
                self.engine.cancel(update.request)
            del self.inbox[0]


class Answer(Iterator[str]):
    """Iterating gives the pieces of the text. The attributes hold all that has come so far."""

    def __init__(self, requests: Requests, number: int) -> None:
        self.text = ""
        self.reasoning = ""
        self.tool_calls: list[ToolCall] = []
        self.tokens: list[Token] = []
        self.finish_reason: str | None = None
        self.message: dict[str, Any] | None = None
        self.prompt_tokens = self.cached_tokens = self.dropped_messages = self.seed = 0
        self._requests = requests
        self._unread = deque[Piece | ToolCall]()
        self._failure = ""
        self._embedding = bytearray()
        self._cancel = weakref.finalize(self, requests.engine.cancel, number)

    def __next__(self) -> str:
        return next(p.text for p in self.parts() if isinstance(p, Piece) and p.kind == "text")

    def parts(self) -> Iterator[Piece | ToolCall]:
        """Pieces of the reasoning and of the text, and whole tool calls, as they come."""
        while self._unread or self.finish_reason is None:
            if self._unread:
                yield self._unread.popleft()
            else:
                self._advance()
        if self._failure:
            raise _native.Error(self._failure)

    def finish(self) -> "Answer":
        """Generates the rest."""
        deque(self.parts(), maxlen=0)
        return self

    def close(self) -> None:
        """Ends the answer where it is. To drop the last reference to it does the same."""
        self._cancel()
        while self.finish_reason is None:
            self._requests.step()
        self._unread.clear()

    def _advance(self) -> None:
        try:
            self._requests.step()
        except KeyboardInterrupt:
            self._cancel()  # the traceback keeps this answer, and the next would wait for it
            raise

    def _take(self, update: _native.Update) -> None:
        if update.dropped_messages > self.dropped_messages:
            log.warning("the oldest %d messages were dropped to fit", update.dropped_messages)
        self.prompt_tokens, self.cached_tokens = update.prompt_tokens, update.cached_tokens
        self.dropped_messages, self.seed = update.dropped_messages, update.seed
        if update.kind == TOKEN:
            logprob = None if math.isnan(update.logprob) else update.logprob
            self.tokens.append(Token(update.token, logprob, update.alternatives))
        elif update.kind == TEXT:
            self.text += update.text
            self._unread.append(Piece("text", update.text))
        elif update.kind == REASONING:
            self.reasoning += update.text
            self._unread.append(Piece("reasoning", update.text))
        elif update.kind == TOOL_CALL:
            call = ToolCall(update.call_id, update.tool_name, json.loads(update.text))
            self.tool_calls.append(call)
            self._unread.append(call)
        elif update.kind == EMBEDDING:
            self._embedding = update.embedding
        elif update.kind == END:
            self._end(update)

    def _end(self, update: _native.Update) -> None:
        self._cancel.detach()
        self.finish_reason = update.reason
        if update.reason == "failed":
            self._failure = update.text
        elif update.text:
            self.message = json.loads(update.text)
        if update.reason == "context":
            length = self._requests.engine.context_length()
            log.warning("the answer is cut short: the context of %d tokens is full", length)
