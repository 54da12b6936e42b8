#!/usr/bin/env python3
"""Times mixtures of experts, hybrids and Gemma beside llama.cpp, and compares their GPU memory.

    families.py --device cuda --llama PREFIX
    families.py --device cuda vulkan cpu --llama CUDA_PREFIX VULKAN_PREFIX CPU_PREFIX

A PREFIX is as for speed.py. --only matches rows, as in "cuda: decode, qwen3 30b a3b q4_k_m". The
rows of memory and of a small GPU need NVIDIA's driver, and a GPU that nothing else uses. A model
takes up to 22 GB of disk, and one that was made is deleted after its rows unless --keep is given.
"""

import argparse
import contextlib
import dataclasses
import itertools
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import gpu_memory
from agreement import TOLERANCE
from language_models import (
    CHUNKS,
    CONTENDER,
    LLAMA,
    Contender,
    Work,
    largest_error,
    llama_program,
)
from make_model import make_model
from model_shapes import SHAPES, Shape
from model_tensors import weights_of
from table import BUILD, Row, Table, add_model_options

QWEN3, QWEN3_5 = "qwen3-30b-a3b-q4_k_m", "qwen3.5-35b-a3b-q4_k_m"
OTHERS = (QWEN3_5, "qwen3.5-27b-q4_k_m", "gpt-oss-20b-mxfp4", "gemma4-26b-a4b-q4_k_m")
TENON = "Tenon"
CONTEXT = 4096
SAMPLES = 5
MIB, GIB = 1 << 20, 1 << 30
SMALL_GPU = 8 * GIB
MEMORY_BAR = 1.05


def decode(model: str, bar: float, tokens: int = 128) -> Work:
    return Work("decode", model, tokens, {LLAMA: bar}, context=CONTEXT)


def prefill(model: str, bar: float, tokens: int = 512) -> Work:
    return Work("prefill", model, tokens, {LLAMA: bar}, context=CONTEXT)


WORKS = {
    "cuda": [
        decode(QWEN3, 1.8),
        prefill(QWEN3, 3.0),
        prefill(QWEN3, 4.0, 4096),
        Work("decode", QWEN3, 32, {LLAMA: 2.5}, depth=512, sequences=16),
        Work("decode", QWEN3, 32, {LLAMA: 3.0}, depth=512, sequences=64),
        *(work for model in OTHERS for work in (decode(model, 1.6), prefill(model, 2.5))),
    ],
    "vulkan": [each(model, 1.15) for model in (QWEN3, QWEN3_5) for each in (decode, prefill)],
    "cpu": [
        w for model in (QWEN3, QWEN3_5) for w in (decode(model, 1.15, 32), prefill(model, 1.15))
    ],
}
# By their chunk. Longer chunks leave less memory for experts, so each has its own placement.
SMALL_GPU_WORKS = {
    CHUNKS[0]: [decode(QWEN3, 1.0, 32), prefill(QWEN3, 1.0)],
    CHUNKS[1]: [prefill(QWEN3, 1.0, 4096)],
}


@dataclasses.dataclass(frozen=True)
class Model:
    name: str
    shape: Shape
    mix: str
    path: Path

    @staticmethod
    def named(name: str, options: argparse.Namespace) -> "Model":
        family, mix = name.rsplit("-", 1)
        shape, stem = SHAPES[family], name
        if options.layers:  # llama.cpp needs a layer of each kind
            shape = dataclasses.replace(shape, layers=max(options.layers, shape.period))
            stem += f"-{shape.layers}-layers"
        return Model(name, shape, mix, options.models / f"{stem}.gguf")

    def file(self) -> Path:
        if not self.path.exists():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            make_model(self.shape, self.mix, self.path)
        return self.path

    def bytes_of(self, prefix: str = "", part: str = "") -> int:
        weights = weights_of(self.shape, self.mix)
        return sum(w.byte_count() for w in weights if w.name.startswith(prefix) and part in w.name)


class Side(Contender):
    """Sides take turns, so the GPU's memory that is taken during a turn is that side's."""

    def __init__(self, program: Path, model: Path, device: str, *more: str) -> None:
        self.on_gpu, self.held = device != "cpu", 0
        self.free_at_start = gpu_memory.free_bytes() if self.on_gpu else 0
        super().__init__(program, model, device, *more)

    def ask(self, word: str, first: int, second: int = 0, third: int = 0) -> float:
        if not self.on_gpu:
            return super().ask(word, first, second, third)
        before, self.free_at_start = self.free_at_start or gpu_memory.free_bytes(), 0
        answer = super().ask(word, first, second, third)
        self.held += before - gpu_memory.free_bytes()
        return answer


class Duel:
    """Tenon and llama.cpp, with one model on one device. Each loads it once."""

    def __init__(self, options: argparse.Namespace, model: Model, device: str) -> None:
        self.options, self.model, self.device = options, model, device
        self.sides: dict[str, Side] = {}
        self.tuned: set[tuple[tuple[int, int, int], int]] = set()
        self.error: float | None = None
        self.uses_cpu = device == "cpu"

    def close(self) -> None:
        for side in self.sides.values():
            side.close()

    def start(self, name: str, *more: str) -> None:
        prefix = self.options.llama[self.options.device.index(self.device)]
        program = llama_program(prefix)[0] if name == LLAMA else BUILD / CONTENDER
        self.sides[name] = Side(program, self.model.file(), self.device, *more)

    def warm(self, name: str, work: Work, chunk: int) -> None:
        if name not in self.sides:
            self.start(name)
        side = self.sides[name]
        side.begin(work, chunk, work.sequences)
        rows = min(work.tokens, chunk) if work.kind == "prefill" else work.sequences
        if name == TENON and not self.options.untuned and (side.shape, rows) not in self.tuned:
            side.ask("tune", rows)
            self.tuned.add((side.shape, rows))
        if work.depth:
            side.ask("fill", work.depth)
        # Two runs of each size, since the second one is recorded.
        for _ in range(1 if self.uses_cpu or work.kind == "decode" else 2):
            side.ask(work.kind, work.tokens if work.kind == "prefill" else 4)

    def rates(self, work: Work, chunk: int) -> dict[str, list[float]]:
        for name in (TENON, LLAMA):
            self.warm(name, work, chunk)
        rates: dict[str, list[float]] = {TENON: [], LLAMA: []}
        is_brief = work.kind == "prefill" and work.tokens <= chunk and not self.uses_cpu
        for _ in range(2 * SAMPLES + 1 if is_brief else SAMPLES):
            for name, samples in rates.items():
                time.sleep(0.1 if self.uses_cpu else 0)  # until the other's threads stop spinning
                seconds = self.sides[name].ask(work.kind, work.tokens)
                samples.append(work.tokens * work.sequences / seconds)
        return rates

    def speed(self, title: str, work: Work, chunks: tuple[int, ...]) -> Row:
        runs = [self.rates(work, chunk) for chunk in chunks]
        row = Row(title, "tokens/s", LLAMA, work.bars[LLAMA], self.distance(), TOLERANCE)
        row.tenon = max((run[TENON] for run in runs), key=statistics.median)
        row.peer = max((run[LLAMA] for run in runs), key=statistics.median)
        return row

    def distance(self) -> float:
        """Between the sides' logits. The exact ones would cost one more load of the model."""
        if self.error is None:
            ours = self.sides[TENON].logits()
            self.error = largest_error(ours[1:] + self.sides[LLAMA].logits(), ours[0])
        return self.error

    def memory(self, title: str, bar: float | None) -> Row:
        row = Row(title, "MiB", LLAMA, bar, is_ceiling=bar is not None)
        row.tenon, row.peer = [self.sides[TENON].held / MIB], [self.sides[LLAMA].held / MIB]
        return row


def whole_rows(duel: Duel) -> Iterator[Row]:
    name, device, only = duel.model.name, duel.device, duel.options.only
    title = f"{device}: memory, {name.replace('-', ' ')}"
    works = [work for work in WORKS[device] if work.model == name]
    if works and device != "cpu" and only.search(title):
        for side, work in itertools.product((TENON, LLAMA), works[:2]):
            duel.warm(side, work, CHUNKS[0])
        yield duel.memory(title, MEMORY_BAR)
    for work in works:
        if only.search(title := f"{device}: {work}"):
            yield duel.speed(title, work, CHUNKS if work.tokens > CHUNKS[0] else CHUNKS[:1])


def place_peer(duel: Duel, works: list[Work], chunk: int) -> int:
    """Starts llama.cpp with as few layers' experts on the CPU as it can, and returns that number.
    The first try guesses what it needs beside its weights, and later ones go by the measurement."""
    model = duel.model
    experts = [model.bytes_of(f"blk.{i}.", "_exps") for i in range(model.shape.layers)]
    rest = model.bytes_of() - sum(experts) + GIB
    too_few, tried = -1, -1
    while True:
        counts = range(too_few + 1, len(experts) + 1)
        count = next((i for i in counts if rest + sum(experts[i:]) <= SMALL_GPU), len(experts))
        if count == tried:
            return count
        if LLAMA in duel.sides:
            duel.sides[LLAMA].close()
        duel.start(LLAMA, f"split={count}")
        for work in works:
            duel.warm(LLAMA, work, chunk)
        held, tried = duel.sides[LLAMA].held, count
        rest = held - sum(experts[count:])
        too_few = count if held > SMALL_GPU else too_few


def small_gpu_rows(duel: Duel, chunk: int) -> Iterator[Row]:
    """Tenon is told nothing: it finds the rest of the GPU's memory taken."""
    head = f"{duel.device} with {SMALL_GPU // GIB} GB"
    works = [work for work in SMALL_GPU_WORKS[chunk] if work.model == duel.model.name]
    if not (works := [work for work in works if duel.options.only.search(f"{head}: {work}")]):
        return
    duel.uses_cpu = True
    with gpu_memory.leaving_free(SMALL_GPU):
        duel.start(TENON, "split=0")
        for work in works:
            duel.warm(TENON, work, chunk)
    layers = place_peer(duel, works, chunk)
    for work in works:
        row = duel.speed(f"{head}: {work}", work, (chunk,))
        yield dataclasses.replace(row, peer_name=f"{LLAMA} --n-cpu-moe {layers}:")
    yield duel.memory(f"{head}: memory with chunks of {chunk:,}", None)


def model_rows(options: argparse.Namespace, model: Model) -> Iterator[Row]:
    for device in options.device:
        with contextlib.closing(Duel(options, model, device)) as duel:
            yield from whole_rows(duel)
        for chunk in SMALL_GPU_WORKS if device == "cuda" else ():
            with contextlib.closing(Duel(options, model, device)) as duel:
                yield from small_gpu_rows(duel, chunk)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", nargs="+", choices=WORKS, required=True)
    parser.add_argument("--llama", nargs="+", type=Path, metavar="PREFIX", required=True)
    add_model_options(parser)
    parser.add_argument("--keep", action="store_true", help="keep the models that are made")
    parser.add_argument("--layers", type=int, help="fewer than the real models have")
    Table.add_options(parser)
    options = parser.parse_args()
    if len(options.llama) != len(options.device):
        parser.error("--llama needs one PREFIX for each device")

    table = Table(options)
    for name in (QWEN3, *OTHERS):
        model = Model.named(name, options)
        is_kept = options.keep or model.path.exists()
        try:
            for row in model_rows(options, model):
                table.add(row)
        finally:
            if not is_kept:
                model.path.unlink(missing_ok=True)
    return table.exit_status()


if __name__ == "__main__":
    sys.exit(main())
