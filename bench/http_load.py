"""Streams completions from a server on this machine, for many clients on one thread.

While the clock runs it only notes when bytes come. It reads them afterwards.
"""

import bisect
import itertools
import json
import selectors
import socket
import time
from dataclasses import dataclass, field
from typing import Any

PATIENCE = 300  # seconds without a byte


def request_bytes(port: int, body: dict[str, Any]) -> bytes:
    text = json.dumps(body, separators=(",", ":"))
    return (
        f"POST /v1/completions HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nConnection: close\r\n"
        f"Content-Type: application/json\r\nContent-Length: {len(text)}\r\n\r\n{text}"
    ).encode()


@dataclass
class Stream:
    unsent: bytes
    tokens: int
    asked: float = 0
    pieces: list[bytes] = field(default_factory=list)
    times: list[float] = field(default_factory=list)

    def token_times(self) -> list[float]:
        """When each event with text came. It fails unless the answer has all its tokens."""
        whole = b"".join(self.pieces)
        if b'"completion_tokens":%d,' % self.tokens not in whole:
            raise SystemExit(f"an answer lacks its {self.tokens} tokens: {whole[-500:]!r}")
        ends = list(itertools.accumulate(map(len, self.pieces)))
        times, at = [], 0
        while (at := whole.find(b'"finish_reason":null', at + 1)) >= 0:
            times.append(self.times[bisect.bisect_right(ends, at)])
        return times or self.times[-1:]


@dataclass
class Timing:
    tokens_per_second: float  # of answers, over the whole time
    first_tokens: list[float]  # the seconds until each
    gaps: list[float]  # between the tokens of an answer
    busy: float  # the share of the time that this process computed


def run_load(
    port: int, prompts: list[list[int]], tokens: int, clients: int, **more: object
) -> Timing:
    """Each client takes the next prompt as soon as its last answer has ended."""
    settings = {"max_tokens": tokens, "temperature": 0, "ignore_eos": True, "stream": True}
    common = {**settings, **more, "stream_options": {"include_usage": True}}
    streams = [Stream(request_bytes(port, {"prompt": each, **common}), tokens) for each in prompts]
    waiting, selector = iter(streams), selectors.DefaultSelector()

    def start_next() -> None:
        if stream := next(waiting, None):
            link = socket.socket()
            link.setblocking(False)
            stream.asked = time.perf_counter()
            link.connect_ex(("127.0.0.1", port))
            selector.register(link, selectors.EVENT_WRITE, (link, stream))

    start, computed = time.perf_counter(), time.process_time()
    for _ in range(clients):
        start_next()
    while selector.get_map():
        if not (ready := selector.select(PATIENCE)):
            raise SystemExit(f"the server has sent nothing for {PATIENCE} seconds")
        for key, _ in ready:
            link, stream = key.data
            if stream.unsent:
                stream.unsent = stream.unsent[link.send(stream.unsent) :]
                if not stream.unsent:
                    selector.modify(link, selectors.EVENT_READ, key.data)
            elif piece := link.recv(1 << 16):
                stream.times.append(time.perf_counter())
                stream.pieces.append(piece)
            else:
                selector.unregister(link)
                link.close()
                start_next()
    busy = (time.process_time() - computed) / (time.perf_counter() - start)
    selector.close()

    times = [stream.token_times() for stream in streams]
    return Timing(
        tokens * len(streams) / (max(stream.times[-1] for stream in streams) - start),
        [each[0] - stream.asked for stream, each in zip(streams, times, strict=True)],
        [later - earlier for each in times for earlier, later in itertools.pairwise(each)],
        busy,
    )
