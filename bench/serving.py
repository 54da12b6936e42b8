#!/usr/bin/env python3
"""Times `tenon serve` over HTTP, beside llama-server.

    serving.py --device cuda --llama-server PROGRAM --json serving.json

--only matches works, as in "64 clients, 8b", "one client", "shared prefix" or "saturation".
"""

import argparse
import contextlib
import json
import random
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from agreement import TOLERANCE, exact_logits
from http_load import Timing
from http_servers import Server, llama_server, tenon_server
from made_up_tokenizer import SPECIAL_TOKENS
from make_model import make_model
from model_shapes import SHAPES
from table import BUILD, Row, Table, add_model_options

LLAMA = "llama-server"
PUBLISHED = ("TensorRT-LLM's published figure, in FP8 on an H100", 15_220.0)
OWN_TOKENS = 16  # after a shared prefix
PAGE_ROOM = 128  # tokens for each client, since a cache is made of whole pages


@dataclass(frozen=True)
class Work:
    kind: str  # "one client", "clients", "shared prefix" or "saturation"
    model: str
    clients: int
    bar: float | None
    prompt: int = 512
    answer: int = 128
    latency_bar: float | None = None

    def __str__(self) -> str:
        kind = f"{self.clients} clients" if self.kind == "clients" else self.kind
        return f"{kind}, {self.model.replace('-', ' ')}"


def works_of(device: str) -> list[Work]:
    model = "1b-q4_k_m" if device == "cpu" else "8b-q4_k_m"
    if device != "cuda":
        return [Work("clients", model, 16, 1.2 if device == "vulkan" else None)]
    return [
        Work("one client", model, 1, 0.95),
        Work("shared prefix", model, 1, 5, 4000 + OWN_TOKENS, 1),
        Work("clients", model, 16, 2),
        Work("clients", model, 64, 3, latency_bar=1),
        Work("clients", model, 256, 3),
        Work("clients", "qwen3-30b-a3b-q4_k_m", 64, 2.5),
        Work("saturation", model, 256, None, 1000, 1000),
    ]


def inverse(seconds: float) -> float:
    """A tiny model's tokens may all come in one read, with no time between them."""
    return 1 / max(seconds, 1e-6)


def inverse_p99(seconds: list[float]) -> float:
    return inverse(float(np.percentile(seconds, 99)))


class Match:
    """The works of one model, on one `tenon serve`."""

    def __init__(
        self, options: argparse.Namespace, works: list[Work], stack: contextlib.ExitStack
    ) -> None:
        self.options = options
        self.model = options.models / f"{works[0].model}.gguf"
        shape, mix = works[0].model.rsplit("-", 1)
        if not self.model.exists():
            options.models.mkdir(parents=True, exist_ok=True)
            make_model(SHAPES[shape], mix, self.model)
        self.words = range(256, SHAPES[shape].vocabulary - SPECIAL_TOKENS)
        self.random = random.Random(0)
        self.llama_options: list[str] | None = options.llama_options

        # Its cache leaves the peer room, unless it runs alone.
        room = max(
            8192, *(each.clients * (each.prompt + each.answer + PAGE_ROOM) for each in works)
        )
        limits = ["--sequences", max(each.clients for each in works)]
        limits += [] if works[0].kind == "saturation" else ["--cache-tokens", room]
        self.tenon = tenon_server(self.model, options.device, not options.untuned, *limits)
        stack.callback(self.tenon.close)
        self.tenon.wait()
        self.exact = exact_logits(self.model, SHAPES[shape].vocabulary)
        self.error = self.tenon.error(self.exact)

    def prompt(self, length: int) -> list[int]:
        """Each is new, so no cache holds it."""
        return self.random.choices(self.words, k=length)

    def time(self, server: Server, work: Work) -> Timing:
        prompts = [self.prompt(work.prompt) for _ in range(work.clients * self.options.rounds)]
        timing = server.stream(prompts, work.answer, work.clients)
        if timing.busy > 0.8:
            print(f"warning: the clients of {work} took {timing.busy:.0%} of a core", flush=True)
        return timing

    def warm_up(self, server: Server, work: Work) -> None:
        """With all clients, but with few tokens."""
        prompts = [self.prompt(min(work.prompt, 4096 // work.clients)) for _ in range(work.clients)]
        server.stream(prompts, min(work.answer, 16), work.clients)

    def row(
        self, work: object, peer: str, bar: float | None, unit: str, *samples: list[float]
    ) -> Row:
        name = f"{self.options.device}: {work}"
        return Row(name, unit, peer, bar, self.error, TOLERANCE, samples[0], samples[1])

    def one_client(self, work: Work) -> Iterator[Row]:
        self.warm_up(self.tenon, work)
        gaps = [self.time(self.tenon, work).gaps for _ in range(self.options.repeats)]
        command = [BUILD / "bin/tenon", "bench", "model", self.model, "--json", "--prefill", 0]
        command += ["--device", self.options.device, "--repeats", self.options.repeats]
        command += ["--depth", work.prompt, "--decode", work.answer]
        alone = subprocess.check_output([*map(str, command)], env=self.tenon.variables)
        ours = [(work.answer - 1) * inverse(sum(each)) for each in gaps]
        theirs = json.loads(alone)["decode_samples"]
        yield self.row(work, "tenon bench model", work.bar, "tokens/s", ours, theirs)

    def shared_prefix(self, work: Work) -> Iterator[Row]:
        def pair() -> list[float]:
            shared = self.prompt(work.prompt - OWN_TOKENS)
            prompts = [shared + self.prompt(OWN_TOKENS) for _ in range(2)]
            return self.tenon.stream(prompts, work.answer, 1).first_tokens

        pairs = [pair() for _ in range(1 + self.options.repeats)][1:]
        first, second = ([1 / each[which] for each in pairs] for which in range(2))
        yield self.row(work, "the first request", work.bar, "prompts/s", second, first)

    def saturation(self, work: Work) -> Iterator[Row]:
        self.warm_up(self.tenon, work)
        repeats = (self.options.repeats + 1) // 2  # it is long, and has no bar
        rates = [self.time(self.tenon, work).tokens_per_second for _ in range(repeats)]
        yield self.row(work, PUBLISHED[0], None, "tokens/s", rates, [PUBLISHED[1]])

    def start_peer(self, work: Work, chosen: list[str]) -> contextlib.closing[Server]:
        program, device = self.options.llama_server.resolve(), self.options.device
        tokens = work.prompt + work.answer
        return contextlib.closing(
            llama_server(program, self.model, device, work.clients, tokens, chosen)
        )

    def fastest_options(self, work: Work) -> list[str]:
        """By one sample each: the size of a micro-batch, and then sampling on the device."""

        def trial(chosen: list[str]) -> tuple[float, list[str]]:
            with self.start_peer(work, chosen) as peer:
                if not peer.starts():
                    return 0, chosen
                self.warm_up(peer, work)
                rate = self.time(peer, work).tokens_per_second
            print(f"{LLAMA} {' '.join(chosen)}, {work}: {rate:,.0f} tokens/s", file=sys.stderr)
            return rate, chosen

        best = max(trial(["-ub", size]) for size in ("512", "2048"))
        return max(best, trial([*best[1], "--backend-sampling"]))[1]

    def clients(self, work: Work) -> Iterator[Row]:
        if self.llama_options is None:
            self.llama_options = self.fastest_options(work)
        with self.start_peer(work, self.llama_options) as peer:
            peer.wait()
            peer_error, sides = peer.error(self.exact), (self.tenon, peer)
            for side in sides:
                self.warm_up(side, work)
            turns = [[self.time(side, work) for side in sides] for _ in range(self.options.repeats)]

        def row(name: object, bar: float | None, unit: str, of: Callable[[Timing], float]) -> Row:
            samples = ([of(turn[side]) for turn in turns] for side in range(2))
            return replace(self.row(name, LLAMA, bar, unit, *samples), peer_error=peer_error)

        yield row(work, work.bar, "tokens/s", lambda each: each.tokens_per_second)
        if bar := work.latency_bar:
            name = f"{work}, 1 / the 99th percentile of the time"
            yield row(
                f"{name} to the first token",
                bar,
                "1/s",
                lambda x: inverse_p99(x.first_tokens),
            )
            yield row(f"{name} between tokens", bar, "1/s", lambda x: inverse_p99(x.gaps))

    def rows(self, work: Work) -> Iterator[Row]:
        return {
            "one client": self.one_client,
            "shared prefix": self.shared_prefix,
            "clients": self.clients,
            "saturation": self.saturation,
        }[work.kind](work)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cuda", "vulkan", "opencl", "cpu"), required=True)
    add_model_options(parser)
    parser.add_argument("--model", metavar="SHAPE-TYPE", help="in place of each work's own")
    parser.add_argument("--llama-server", type=Path, metavar="PROGRAM")
    parser.add_argument(
        "--llama-options",
        type=shlex.split,
        metavar="WORDS",
        help="such as '-ub 512'. Without this, the fastest are found on a model's first work",
    )
    parser.add_argument("--repeats", type=int, default=5, help="samples of each side")
    parser.add_argument("--rounds", type=int, default=1, help="a client's requests in a sample")
    Table.add_options(parser)
    options = parser.parse_args()
    if min(options.repeats, options.rounds) < 1:
        parser.error("--repeats and --rounds must be at least 1")

    groups: dict[tuple[str, bool], list[Work]] = {}
    for work in works_of(options.device):
        if not options.only.search(str(work)):
            continue
        if work.kind == "clients" and not options.llama_server:
            print(f"skipped: {work} needs --llama-server")
            continue
        work = replace(work, model=options.model or work.model)
        groups.setdefault((work.model, work.kind == "saturation"), []).append(work)
    table = Table(options)
    for works in groups.values():
        with contextlib.ExitStack() as stack:
            match = Match(options, works, stack)
            for work in works:
                for row in match.rows(work):
                    table.add(row)
    return table.exit_status()


if __name__ == "__main__":
    sys.exit(main())
