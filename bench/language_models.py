"""Times language models, in processes that keep them loaded and take turns."""

import argparse
import contextlib
import functools
import math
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
from agreement import CHECKED_TOKENS, TOLERANCE, exact_logits, relative_error
from make_model import make_model
from model_shapes import SHAPES
from probes import THREADS, read_bandwidth
from table import BUILD, HERE, Row, add_model_options

LLAMA, BANDWIDTH, ONE_ON_CUDA = "llama.cpp", "read bandwidth", "one sequence on cuda"
RELEASE = "release 1.0"  # whose default precision on the CPU is int8
# The peers that are there only if an option names their folder.
FOLDER_OPTIONS = {LLAMA: "llama", RELEASE: "release"}
CONTENDER = "bin/tenon-contender"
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
    int8: bool = False  # Tenon's precision
    context: int = 0  # the least length of the session. Works that have the same one share it

    def __str__(self) -> str:
        kind = f"prefill of {self.tokens:,}" if self.kind == "prefill" else self.kind
        kind += f" at depth {self.depth:,}" if self.depth else ""
        kind += f" of {self.sequences} sequences" if self.sequences > 1 else ""
        kind += " at int8" if self.int8 else ""
        return f"{kind}, {self.model.replace('-', ' ')}"


class Contender:
    """A running bench/contender/contender.c."""

    def __init__(self, program: Path, model: Path, device: str, *more: str) -> None:
        self.command = [str(each) for each in (program, model, device, THREADS, *more)]
        # Nothing is tuned unasked. Kernels that were tuned before are still used.
        variables = os.environ | {"TENON_TUNING_BUDGET": "0"}
        # Ahead of another build's libraries, which `./dev exec` puts in reach.
        folders = (program.parents[1] / "lib", *os.environ.get("LD_LIBRARY_PATH", "").split(":"))
        variables["LD_LIBRARY_PATH"] = ":".join(str(each) for each in folders if each)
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
        shape = (max(work.depth + work.tokens, work.context, chunk), chunk, sequences)
        if shape != self.shape or work.depth:
            self.ask("begin", *shape)
        self.shape = shape

    def logits(self) -> list[Any]:
        """The last ones of a prompt, in one piece and token by token."""
        counts = (int(self.ask("logits", CHECKED_TOKENS, chunk)) for chunk in (CHECKED_TOKENS, 1))
        return [np.array([self.read() for _ in range(count)]) for count in counts]


def largest_error(results: list[Any], exact: Any) -> float:
    errors = (relative_error(each, exact) for each in results)
    return max(errors, key=lambda error: (math.isnan(error), error))


@functools.cache
def llama_program(install: Path) -> tuple[Path, object]:
    """The contender for llama.cpp, and what keeps its folder."""
    folder = tempfile.TemporaryDirectory()
    program, lib = Path(folder.name, "bin/llama-contender"), install.resolve() / "lib"
    program.parent.mkdir()
    Path(folder.name, "lib").symlink_to(lib)
    sources = [HERE / "contender" / name for name in ("contender.c", "llama_side.c")]
    flags = [f"-I{install}/include", f"-L{lib}", "-Wl,--allow-shlib-undefined"]
    flags.append("-Wno-deprecated-declarations")  # older versions have only the deprecated calls
    if "LLAMA_LOAD_MODE_NONE" in (install / "include/llama.h").read_text():
        flags.append("-DHAS_LOAD_MODE")
    libraries = ["-lllama", "-lggml-base"]
    subprocess.run(["cc", "-O2", *sources, *flags, *libraries, "-o", program], check=True)
    return program, folder


class Match:
    """The works of one model at one precision."""

    def __init__(
        self, options: argparse.Namespace, name: str, int8: bool, stack: contextlib.ExitStack
    ) -> None:
        self.options, self.int8, self.stack = options, int8, stack
        self.model = options.models / f"{name}.gguf"
        shape, mix = name.rsplit("-", 1)
        if not self.model.exists():
            options.models.mkdir(parents=True, exist_ok=True)
            make_model(SHAPES[shape], mix, self.model)
        self.exact = exact_logits(self.model, SHAPES[shape].vocabulary)
        self.sides: dict[str, Contender] = {}
        self.errors: dict[str, float] = {}

    def start(self, name: str) -> Contender:
        if name == LLAMA:
            return Contender(llama_program(self.options.llama)[0], self.model, self.options.device)
        if name == RELEASE:
            return Contender(self.options.release / CONTENDER, self.model, self.options.device)
        device = "cuda" if name == ONE_ON_CUDA else self.options.device
        precision = ["int8"] if self.int8 else []
        return Contender(BUILD / CONTENDER, self.model, device, *precision)

    def ready(self, name: str, work: Work, chunk: int) -> Contender:
        if name not in self.sides:
            self.sides[name] = self.stack.enter_context(contextlib.closing(self.start(name)))
        side = self.sides[name]
        side.begin(work, chunk, 1 if name == ONE_ON_CUDA else work.sequences)
        if not self.options.untuned:
            side.ask("tune", min(work.tokens, chunk) if work.kind == "prefill" else work.sequences)
        if name not in self.errors:
            self.errors[name] = largest_error(side.logits(), self.exact)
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
        bars = dict(work.bars)
        for name, option in FOLDER_OPTIONS.items():
            if name in bars and not getattr(self.options, option):
                print(f"skipped: {work} against {name} needs --{option}")
                del bars[name]
        if not bars:
            return
        names = ["Tenon", *(name for name in bars if name != BANDWIDTH)]
        chunks = CHUNKS if work.tokens > CHUNKS[0] else CHUNKS[:1]
        runs = [self.rates(work, names, chunk) for chunk in chunks]
        best = {name: max((run[name] for run in runs), key=statistics.median) for name in names}
        if BANDWIDTH in bars:
            step = self.sides["Tenon"].ask("bytes", work.depth + work.tokens // 2)
            best[BANDWIDTH] = [rate / step for rate in read_bandwidth(self.options.device)]
        rows = []
        for name, bar in bars.items():
            unit = "starts/s" if work.kind == "first token" else "tokens/s"
            row = Row(f"{self.options.device}: {work}", unit, name, bar, self.errors["Tenon"])
            row.tolerance, row.tenon, row.peer = TOLERANCE, best["Tenon"], best[name]
            row.peer_error = self.errors.get(name)
            rows.append(row)
        for row in rows:
            row.excused = work.either and not row.is_fast() and any(map(Row.is_fast, rows))
        yield from rows


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", choices=("cuda", "vulkan", "opencl", "cpu"), required=True)
    add_model_options(parser)
    parser.add_argument("--release", type=Path, metavar="DIR", help="a build of release 1.0")
    parser.add_argument("--llama", type=Path, metavar="PREFIX")


def model_rows(options: argparse.Namespace, works: list[Work]) -> Iterator[Row]:
    for name, int8 in dict.fromkeys((work.model, work.int8) for work in works):
        with contextlib.ExitStack() as stack:
            match = Match(options, name, int8, stack)
            for work in works:
                if (work.model, work.int8) == (name, int8):
                    yield from match.rows(work)
