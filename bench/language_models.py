"""Times language models, in processes that keep them loaded and take turns."""

import argparse
import contextlib
import functools
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from probes import THREADS, read_bandwidth
from table import BUILD, HERE, Row

LLAMA, BANDWIDTH, ONE_ON_CUDA = "llama.cpp", "read bandwidth", "one sequence on cuda"
CHECKED_TOKENS = 32
TOLERANCE = 3e-2
# The peer rounds as it likes, but beyond this it does not compute the same model.
PEER_TOLERANCE = 0.25
CHUNKS = (512, 2048)
SAMPLES = {"prefill": 11, "decode": 5, "first token": 5}


@dataclass(frozen=True)
class Work:
    kind: str  # a key of SAMPLES
    model: str
    tokens: int
    bars: dict[str, float]  # by the peer's name
    depth: int = 0
    sequences: int = 1
    either: bool = False  # one of the bars is enough

    def __str__(self) -> str:
        kind = f"prefill of {self.tokens:,}" if self.kind == "prefill" else self.kind
        kind += f" at depth {self.depth:,}" if self.depth else ""
        kind += f" of {self.sequences} sequences" if self.sequences > 1 else ""
        return f"{kind}, {self.model.replace('-', ' ')}"


class Contender:
    """A running bench/contender/contender.c."""

    def __init__(self, program: Path, model: Path, device: str) -> None:
        self.command = [str(each) for each in (program, model, device, THREADS)]
        # Nothing is tuned unasked. Kernels that were tuned before are still used.
        variables = os.environ | {"TENON_TUNING_BUDGET": "0"}
        self.process = subprocess.Popen(
            self.command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=variables
        )
        self.shape = (0, 0, 0)

    def close(self) -> None:
        self.process.kill()
        self.process.wait()

    def read(self) -> float:
        assert self.process.stdout
        if not (line := self.process.stdout.readline()):
            raise SystemExit(f"{' '.join(self.command)} has ended")
        return float(line)

    def ask(self, word: str, first: int, second: int = 0, third: int = 0) -> float:
        print(word, first, second, third, file=self.process.stdin, flush=True)
        return self.read()

    def begin(self, work: Work, chunk: int, sequences: int = 1) -> None:
        shape = (max(work.depth + work.tokens, chunk), chunk, sequences)
        if shape != self.shape or work.depth:
            self.ask("begin", *shape)
        self.shape = shape

    def error(self, exact: Any) -> float:
        """Of the last logits of a prompt, in one piece and token by token."""
        errors = []
        for chunk in (CHECKED_TOKENS, 1):
            count = int(self.ask("logits", CHECKED_TOKENS, chunk))
            errors.append(np.linalg.norm([self.read() for _ in range(count)] - exact))
        return float(np.max(errors) / np.linalg.norm(exact))


@functools.cache
def llama_program(install: Path) -> tuple[Path, object]:
    """The contender for llama.cpp, and what keeps its folder."""
    folder = tempfile.TemporaryDirectory()
    program, lib = Path(folder.name, "llama-contender"), install.resolve() / "lib"
    sources = [HERE / "contender" / name for name in ("contender.c", "llama_side.c")]
    flags = [f"-I{install}/include", f"-L{lib}", f"-Wl,-rpath,{lib},--allow-shlib-undefined"]
    subprocess.run(["cc", "-O2", *sources, *flags, "-lllama", "-o", program], check=True)
    return program, folder


def exact_logits(model: Path) -> Any:
    """By the CPU with nothing rounded, for contender.c's tokens. They are kept beside the model."""
    kept = model.with_suffix(".logits.npy")
    if not kept.exists() or kept.stat().st_mtime < model.stat().st_mtime:
        tokens = ",".join(str((1000 + 7919 * i) % 128256) for i in range(CHECKED_TOKENS))
        words = ["--device=cpu", "--precision=exact", "--cache-type=f32", "--strategy=default"]
        command = [BUILD / "bin/tenon", "logits", model, "--tokens", tokens, "--output", kept]
        subprocess.run([str(each) for each in (*command, *words)], check=True)
    return np.load(kept)[-1]


class Match:
    """The works of one model."""

    def __init__(self, options: argparse.Namespace, name: str, stack: contextlib.ExitStack) -> None:
        self.options, self.stack = options, stack
        self.model = options.models / f"{name}.gguf"
        self.exact = exact_logits(self.model)
        self.sides: dict[str, Contender] = {}
        self.errors: dict[str, float] = {}

    def start(self, name: str) -> Contender:
        if name == LLAMA:
            return Contender(llama_program(self.options.llama)[0], self.model, self.options.device)
        device = "cuda" if name == ONE_ON_CUDA else self.options.device
        return Contender(BUILD / "bin/tenon-contender", self.model, device)

    def ready(self, name: str, work: Work, chunk: int) -> Contender:
        if name not in self.sides:
            self.sides[name] = self.stack.enter_context(contextlib.closing(self.start(name)))
        side = self.sides[name]
        side.begin(work, chunk, work.sequences if name == "Tenon" else 1)
        if not self.options.untuned:
            side.ask("tune", min(work.tokens, chunk) if work.kind == "prefill" else work.sequences)
        if name not in self.errors:
            self.errors[name] = side.error(self.exact)
        if work.depth:
            side.ask("fill", work.depth)
        return side

    def first_token(self, name: str, work: Work) -> float:
        start = time.perf_counter()
        with contextlib.closing(self.start(name)) as side:
            side.begin(work, CHUNKS[0])
            side.ask("prefill", work.tokens)
            return 1 / (time.perf_counter() - start)

    def rates(self, work: Work, names: list[str], chunk: int) -> dict[str, list[float]]:
        sides = {name: self.ready(name, work, chunk) for name in names}
        rates: dict[str, list[float]] = {name: [] for name in names}
        on_cpu = self.options.device == "cpu"
        for _ in range(1 + (5 if on_cpu or work.tokens > CHUNKS[0] else SAMPLES[work.kind])):
            for name, side in sides.items():
                time.sleep(0.1 if on_cpu else 0)  # until the other's threads stop spinning
                rates[name].append(
                    self.first_token(name, work)
                    if work.kind == "first token"
                    else work.tokens * side.shape[2] / side.ask(work.kind, work.tokens)
                )
        return {name: each[1:] for name, each in rates.items()}

    def rows(self, work: Work) -> Iterator[Row]:
        bars = {name: bar for name, bar in work.bars.items() if name != LLAMA or self.options.llama}
        if not bars:
            print(f"skipped: {work} needs --llama")
            return
        names = ["Tenon", *(name for name in bars if name != BANDWIDTH)]
        chunks = CHUNKS if work.tokens > CHUNKS[0] else CHUNKS[:1]
        runs = [self.rates(work, names, chunk) for chunk in chunks]
        best = {name: max((run[name] for run in runs), key=statistics.median) for name in names}
        if BANDWIDTH in bars:
            step = self.sides["Tenon"].ask("bytes", work.depth + work.tokens // 2)
            best[BANDWIDTH] = [rate / step for rate in read_bandwidth(self.options.device)]
        if self.errors.get(LLAMA, 0) > PEER_TOLERANCE:
            raise SystemExit(f"{LLAMA}'s logits for {self.model} are off by {self.errors[LLAMA]}")
        rows = []
        for name, bar in bars.items():
            unit = "starts/s" if work.kind == "first token" else "tokens/s"
            row = Row(f"{self.options.device}: {work}", unit, name, bar, self.errors["Tenon"])
            row.tolerance, row.tenon, row.peer = TOLERANCE, best["Tenon"], best[name]
            row.peer_error = self.errors[name] if name == LLAMA else None
            rows.append(row)
        for row in rows:
            row.excused = work.either and not row.is_fast() and any(map(Row.is_fast, rows))
        yield from rows


def model_rows(options: argparse.Namespace, works: list[Work]) -> Iterator[Row]:
    for name in dict.fromkeys(work.model for work in works):
        if not options.models or not (options.models / f"{name}.gguf").exists():
            print(f"skipped: there is no {name}.gguf under --models")
            continue
        with contextlib.ExitStack() as stack:
            match = Match(options, name, stack)
            for work in works:
                if work.model == name:
                    yield from match.rows(work)
