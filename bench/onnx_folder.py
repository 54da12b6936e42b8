#!/usr/bin/env python3
"""Times each ONNX model of a folder on the CPU beside ONNX Runtime, and compares their memory.

    onnx_folder.py FOLDER

Beside each NAME.onnx, NAME.npz has its inputs. A model with an input `past0` is also timed with a
cache that grows, and one with the size `samples` or `frames` with a new length at each call.
"""

import argparse
import functools
import itertools
import multiprocessing
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from onnx_sides import PEER, TENON, Arrays, Side, distance, open_side, tolerance_of
from table import Row, Table

SAMPLES = 5
SAMPLE_SECONDS = 0.15
LEAST_RATIO, MEAN_BAR, MEMORY_BAR, CHANGING_BAR = 0.8, 1.1, 1.3, 0.9
STEPS = 48


def rates(works: list[Callable[[], object]]) -> list[list[float]]:
    """Of each work, in turns."""
    samples: list[list[float]] = [[] for _ in works]
    for work in works * 2:
        work()
    for _, (work, own) in itertools.product(range(SAMPLES), zip(works, samples, strict=True)):
        time.sleep(0.05)  # until the other's threads stop spinning
        times: list[float] = []
        while sum(times) < SAMPLE_SECONDS:
            start = time.perf_counter()
            work()
            times.append(time.perf_counter() - start)
        own.append(1 / statistics.median(times))
    return samples


def peak_mib(name: str, model: Path, inputs: Arrays) -> float:
    """Of a whole process that opens the model and runs it three times."""
    side = open_side(name, model)
    for _ in range(3):
        side(inputs)
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def memory_row(model: Path, inputs: Arrays) -> Row:
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
        ours, theirs = (pool.submit(peak_mib, n, model, inputs).result() for n in (TENON, PEER))
    return Row(
        f"{model.stem}, memory", "MiB", PEER, MEMORY_BAR, 0, 0, [ours], [theirs], is_ceiling=True
    )


def decode(side: Side, given: Arrays) -> None:
    """Each step takes the cache that the step before gave."""
    inputs = dict(given)
    for _ in range(STEPS):
        _, *cache = side(inputs)
        length = cache[0].shape[2]
        inputs = {f"past{number}": each for number, each in enumerate(cache)}
        inputs["input_ids"] = given["input_ids"][:, :1]
        inputs["position_ids"] = np.array([[length]])
        inputs["attention_mask"] = np.ones((1, length + 1), np.int64)


def listener(side: Side, given: Arrays) -> Callable[[], None]:
    """Takes from 3/4 of the audio to all of it, and no length twice while there are others."""
    ((name, audio),) = given.items()
    longest = audio.shape[-1]
    lengths = np.random.default_rng(0).permutation(range(longest * 3 // 4, longest))
    turns = itertools.cycle(lengths)

    def listen() -> None:
        for length in itertools.islice(turns, 4):
            side({name: audio[..., :length].copy()})

    return listen


def rows_of(model: Path) -> Iterator[Row]:
    inputs = dict(np.load(model.with_suffix(".npz")))
    sides = [open_side(name, model) for name in (TENON, PEER)]
    error = distance(model, *(side(inputs) for side in sides))
    tolerance = tolerance_of(model, inputs, error)

    def row(work: str, bar: float, works: list[Callable[[], object]]) -> Row:
        ours, theirs = rates(works)
        return Row(work, "runs/s", PEER, bar, error, tolerance, ours, theirs)

    yield row(model.stem, LEAST_RATIO, [functools.partial(side, inputs) for side in sides])
    if "past0" in inputs:
        works = [functools.partial(decode, side, inputs) for side in sides]
        yield row(f"{model.stem}, {STEPS} steps of a growing cache", CHANGING_BAR, [*works])
    if sides[0].size_names & {"samples", "frames"}:
        listeners = [listener(side, inputs) for side in sides]
        yield row(f"{model.stem}, four new lengths", CHANGING_BAR, [*listeners])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--no-memory", action="store_true", help="only time them")
    Table.add_options(parser)
    options = parser.parse_args()
    table = Table(options)
    ratios = []
    for model in sorted(options.folder.glob("*.onnx")):
        if options.only.search(model.stem):
            rows = list(rows_of(model))
            ratios.append(rows[0].ratio())
            if not options.no_memory:
                rows.append(memory_row(model, dict(np.load(model.with_suffix(".npz")))))
            for row in rows:
                table.add(row)
    mean = statistics.geometric_mean(ratios)
    table.add(Row(f"geometric mean of {len(ratios)}", "×", PEER, MEAN_BAR, 0, 0, [mean], [1]))
    return table.exit_status()


if __name__ == "__main__":
    sys.exit(main())
