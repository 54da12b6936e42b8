#!/usr/bin/env python3
"""Holds Tenon to its speed bars, each measured beside its peer in one run.

    speed.py --device cuda --models DIR

DIR holds GGUF files of Llama 3.1 8B's and Llama 3.2 1B's shapes, named as in 8b-q4_0.gguf. The
peers need PyTorch on a GPU, and a C compiler on a CPU. docs/speed.md has the method.
"""

import argparse
import ctypes
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

HERE = Path(__file__).resolve().parent
ROUNDS = 2
REPEATS = 5
DECODE_BARS = {"cuda": {"8b-f16": 0.60, "8b-q4_0": 0.35}, "cpu": {"1b-q4_0": 0.50}}
MATMUL_BAR = 0.5
# Speed counts only for results that agree: relative errors, in the L2 norm.
LOGIT_TOLERANCE = 3e-2
PRODUCT_TOLERANCE = 2**-8


@dataclass
class Row:
    work: str
    unit: str
    tenon: list[float]
    peer_name: str
    peer: list[float]
    bar: float | None
    error: float
    tolerance: float

    def ratio(self) -> float:
        return statistics.median(self.tenon) / statistics.median(self.peer)

    def is_fast(self) -> bool:
        return self.bar is None or self.ratio() >= self.bar

    def agrees(self) -> bool:
        return self.error <= self.tolerance

    def __str__(self) -> str:
        def spread(values: list[float]) -> str:
            return f"{statistics.median(values):,.1f} ({min(values):,.1f} to {max(values):,.1f})"

        bar = "none" if self.bar is None else f"{self.bar:.2f}"
        bar += "" if self.is_fast() else ", MISSED"
        return (
            f"| {self.work} | {spread(self.tenon)} {self.unit} | {self.peer_name} "
            f"{spread(self.peer)} | {self.ratio():.2f} | {bar} "
            f"| {self.error:.1e}{'' if self.agrees() else ', TOO LARGE'} |"
        )


def gpu_seconds(work: Callable[[], object]) -> list[float]:
    """Samples of one call's time, by the device's clock over a replayed graph."""
    import torch

    calls = 20
    work()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(calls):
            work()
    samples = []
    for _ in range(REPEATS + 1):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        samples.append(start.elapsed_time(end) / 1000 / calls)
    return samples[1:]


def gpu_bandwidth() -> list[float]:
    import torch

    data = torch.rand(1 << 29, device="cuda")
    return [(1 << 31) / seconds for seconds in gpu_seconds(data.sum)]


def cpu_bandwidth() -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        probe = Path(folder) / "probe"
        flags = ["-O3", "-march=native", "-ffast-math", "-pthread"]
        subprocess.run(["cc", *flags, HERE / "read_bandwidth.c", "-o", probe], check=True)
        threads = str(len(os.sched_getaffinity(0)))
        return [float(word) for word in subprocess.check_output([probe, threads]).split()]


def bench(options: argparse.Namespace, *words: object, repeats: int = REPEATS) -> Any:
    command = [options.tenon, "bench", *words, "--device", options.device, "--strict", "--json"]
    return json.loads(subprocess.check_output([*map(str, command), f"--repeats={repeats}"]))


def logit_error(options: argparse.Namespace, model: Path) -> float:
    """Of a prompt in one piece and token by token, against the CPU with nothing rounded."""
    tokens = ",".join(map(str, np.random.default_rng(0).integers(100_000, size=32)))

    def logits(*words: str) -> Any:
        with tempfile.NamedTemporaryFile(suffix=".npy") as file:
            command = [options.tenon, "logits", model, "--tokens", tokens, "--output", file.name]
            subprocess.run([*command, *words], check=True)
            return np.load(file.name)

    exact = logits("--device=cpu", "--precision=exact", "--cache-type=f32")
    timed = (f"--device={options.device}", "--strict", "--cache-type=f16")
    errors = [np.linalg.norm(logits(*timed, *way) - exact) for way in ((), ("--step",))]
    return float(max(errors) / np.linalg.norm(exact))


def product_error(options: argparse.Namespace, a: Any, b: Any) -> float:
    """Of Tenon's a times the transpose of b, through its C API, against PyTorch's."""
    library = ctypes.CDLL(str(options.tenon.resolve().parents[1] / "lib/libtenon.so.0"))
    library.tenon_last_error.restype = ctypes.c_char_p

    def call(name: str, *arguments: object) -> None:
        if getattr(library, f"tenon_{name}")(*arguments) != 0:
            raise RuntimeError(library.tenon_last_error().decode())

    def make(name: str, *arguments: object, kind: Any = ctypes.c_void_p) -> Any:
        made = kind()
        call(name, *arguments, ctypes.byref(made))
        return made

    def value(name: str, *arguments: object) -> Any:
        return make(f"graph_{name}", graph, *arguments, kind=ctypes.c_int32)

    def apply(op: bytes, *inputs: Any) -> Any:
        return value("apply", op, (ctypes.c_int32 * len(inputs))(*inputs), len(inputs), None, 0, 0)

    def memory(host: Any) -> tuple[object, object]:
        return ctypes.c_void_p(host.data_ptr()), ctypes.c_uint64(host.nbytes)

    bf16 = library.tenon_type_named(b"bf16")
    context = make("context_create", make("runtime_create", None), options.device.encode())
    graph = make("graph_create")
    inputs, tensors = [], []
    for name, host in ((b"a", a.cpu()), (b"b", b.cpu())):
        rows, columns = host.shape
        inputs.append(value("input", name, bf16, (ctypes.c_int64 * 4)(rows, -1, columns, -1), 2))
        tensors.append(make("tensor_create", context, bf16, (ctypes.c_int64 * 2)(*host.shape), 2))
        call("tensor_write", tensors[-1], *memory(host))
    call("graph_output", graph, b"c", apply(b"matmul", inputs[0], apply(b"transpose", inputs[1])))
    output = ctypes.c_void_p()
    executable = make("compile", context, graph, None)
    call("executable_run", executable, (ctypes.c_void_p * 2)(*tensors), 2, ctypes.byref(output), 1)
    expected = (a @ b.T).cpu()
    got = expected.new_zeros(expected.shape)
    call("tensor_read", output, *memory(got))
    return float((got.float() - expected.float()).norm() / expected.float().norm())


def decode_row(options: argparse.Namespace, model: Path) -> Row:
    """Against the tokens a second that reading each token's bytes once would allow."""
    on_gpu = options.device != "cpu"
    bar = DECODE_BARS[options.device].get(model.stem)
    error = logit_error(options, model)
    row = Row(
        f"decode, {model.stem}", "tokens/s", [], "read bandwidth", [], bar, error, LOGIT_TOLERANCE
    )
    prefill = []
    for _ in range(ROUNDS):
        sizes = ("--prefill=512", "--decode=128") if on_gpu else ("--prefill=128", "--decode=32")
        result = bench(options, "model", model, *sizes)
        row.tenon += result["decode_samples"]
        prefill += result["prefill_samples"]
        rates = gpu_bandwidth() if on_gpu else cpu_bandwidth()
        row.peer += [rate / result["decode_bytes_per_token"] for rate in rates]
    bandwidth = statistics.median(row.peer) * result["decode_bytes_per_token"] / 1e9
    print(
        f"{model.stem} on {result['device_name']}: read bandwidth {bandwidth:,.1f} GB/s, "
        f"prefill {statistics.median(prefill):,.1f} tokens/s",
        file=sys.stderr,
    )
    return row


def matmul_row(options: argparse.Namespace, size: int) -> Row:
    import torch

    a, b = (torch.randn(size, size, device="cuda", dtype=torch.bfloat16) for _ in range(2))
    error = product_error(options, a, b)
    row = Row(
        f"bf16 matmul, {size}³", "TFLOP/s", [], "cuBLAS", [], MATMUL_BAR, error, PRODUCT_TOLERANCE
    )
    teraflops = 2 * size**3 / 1e12
    for _ in range(ROUNDS):
        samples = bench(options, "matmul", size, size, size, "--dtype=bf16")["samples"]
        row.tenon += [teraflops / seconds for seconds in samples]
        row.peer += [teraflops / seconds for seconds in gpu_seconds(lambda: a @ b.T)]
    return row


def common_options(description: str) -> argparse.ArgumentParser:
    programs = [HERE.parent / "bin/tenon", HERE.parent / "build/bin/tenon"]
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--device", choices=DECODE_BARS, required=True)
    parser.add_argument("--tenon", type=Path, default=next(filter(Path.exists, programs), "tenon"))
    parser.add_argument("--json", type=Path, help="write every sample to this file")
    return parser


def report(options: argparse.Namespace, rows: list[Row]) -> int:
    """Prints the table, and returns the exit status."""
    print("| Work | Tenon | Peer | Ratio | Bar | Error |", "|---" * 6 + "|", *rows, sep="\n")
    if options.json:
        options.json.write_text(json.dumps([asdict(row) for row in rows]))
    return 0 if all(row.is_fast() and row.agrees() for row in rows) else 1


def main() -> int:
    parser = common_options(__doc__)
    parser.add_argument("--models", type=Path, required=True)
    options = parser.parse_args()
    models = sorted(options.models.glob("*.gguf"))
    if missing := set(DECODE_BARS[options.device]) - {model.stem for model in models}:
        parser.error(f"{options.models} lacks {min(missing)}.gguf")

    rows = [decode_row(options, model) for model in models]
    if options.device == "cuda":
        rows.append(matmul_row(options, 4096))
    return report(options, rows)


if __name__ == "__main__":
    sys.exit(main())
