"""Clocks and read bandwidth, from outside Tenon."""

import os
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from table import HERE

THREADS = len(os.sched_getaffinity(0))


def gpu_clock(work: Callable[[], object], calls: int) -> Callable[[], float]:
    """What gives the seconds of one call, by the device's clock over a replayed graph. Each call
    has memory of its own for its result."""
    import torch

    work()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = [work() for _ in range(calls)]

    def sample() -> float:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) / 1000 / len(results)

    return sample


def read_bandwidth(device: str) -> list[float]:
    """Samples of the bytes a second in an f32 sum over 2 GiB."""
    if device != "cpu":
        import torch

        data = torch.rand(1 << 29, device="cuda")
        clock = gpu_clock(data.sum, 20)
        return [(1 << 31) / clock() for _ in range(6)][1:]
    with tempfile.TemporaryDirectory() as folder:
        probe = Path(folder) / "probe"
        flags = ["-O3", "-march=native", "-ffast-math", "-pthread"]
        subprocess.run(["cc", *flags, HERE / "read_bandwidth.c", "-o", probe], check=True)
        return [float(word) for word in subprocess.check_output([probe, str(THREADS)]).split()]
