"""Times single kernels, through Tenon's Python package, in turns with a library's."""

import argparse
import functools
import statistics
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from table import BUILD, Row

sys.path.append(str(BUILD / "python"))
import tenon  # noqa: E402

SAMPLES = 9
# M, N and K, with the right side stored as [N, K].
MATMUL_SHAPES = [
    (8192, 8192, 8192),
    (4096, 4096, 4096),
    (2048, 2048, 2048),
    (512, 14336, 4096),
    (512, 4096, 14336),
    (512, 6144, 4096),
    (128, 14336, 4096),
    (3000, 5000, 7000),
]

Clock = Callable[[], float]
Rows = Callable[[argparse.Namespace], Iterator[Row]]


@functools.cache
def context_on(device: str) -> tenon.Context:
    return tenon.Context(device, {"strict": "true", "tuning.budget": 0})


def shape_text(*sizes: int) -> str:
    return (
        f"{sizes[0]}³" if len(sizes) == 3 == sizes.count(sizes[0]) else " × ".join(map(str, sizes))
    )


class Kernel:
    """A function of tensors as a compiled graph, with its operands. The graph holds it `copies`
    times, one after the other, as a peer's replayed graph does."""

    def __init__(
        self,
        options: argparse.Namespace,
        function: Callable[..., Any],
        *tensors: tenon.Tensor,
        precision: str = "mixed",
        copies: int = 1,
    ) -> None:
        graph = tenon.Graph()
        self.copies = copies
        self.inputs: dict[str, tenon.Tensor] = {}
        for copy in range(copies):
            own = {f"x{copy}_{number}": each for number, each in enumerate(tensors)}
            self.inputs |= own
            results = function(*(graph.input(n, x.shape, x.dtype) for n, x in own.items()))
            for number, result in enumerate(results if isinstance(results, tuple) else (results,)):
                graph.output(f"y{copy}_{number}", result)
        self.executable = graph.compile(context_on(options.device), precision=precision)
        if not options.untuned:
            self.executable.tune()

    def results(self) -> list[tenon.Tensor]:
        outputs = self.executable(**self.inputs)
        return [each for name, each in outputs.items() if name.startswith("y0_")]

    def clock(self, runs: int) -> Clock:
        return lambda: self.executable.time(runs, **self.inputs) / self.copies


def race(row: Row, amount: float, own: Clock, peer: Clock) -> Row:
    """Fills in the amounts a second, after a warm-up."""
    seconds = [(own(), peer()) for _ in range(1 + SAMPLES)][1:]
    row.tenon, row.peer = ([amount / each for each in side] for side in zip(*seconds, strict=True))
    return row


def mean_of(rows: list[Row], work: str, bar: float) -> Row:
    worst = max(rows, key=lambda row: row.error)
    mean = Row(work, worst.unit, worst.peer_name, bar, worst.error, worst.tolerance)
    mean.tenon = [statistics.geometric_mean(statistics.median(row.tenon) for row in rows)]
    mean.peer = [statistics.geometric_mean(statistics.median(row.peer) for row in rows)]
    return mean


def distance(got: Any, expected: Any) -> float:
    return float(np.linalg.norm(got - expected) / np.linalg.norm(expected))
