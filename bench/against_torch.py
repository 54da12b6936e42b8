"""CUDA kernels beside cuBLAS, PyTorch's attention backends and torch.compile."""

import argparse
import functools
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from kernels import MATMUL_SHAPES, Kernel, context_on, mean_of, race, shape_text
from probes import gpu_clock
from table import Row

import tenon

CALLS = 20
TOLERANCE = 2**-7  # both sides round to bf16

repeated = functools.partial(Kernel, copies=CALLS)


def noise(*shape: int) -> Any:
    import torch

    return torch.randn(shape, device="cuda", dtype=torch.bfloat16)


def shared(tensor: Any) -> tenon.Tensor:
    return tenon.from_dlpack(tensor, context_on("cuda"))


def error_of(got: tenon.Tensor, expected: Any) -> float:
    import torch

    return float((torch.from_dlpack(got).float() - expected).norm() / expected.float().norm())


def compare(row: Row, amount: float, kernel: Kernel, peer: Callable[[], Any]) -> Row:
    expected = peer()
    pairs = zip(kernel.results(), expected if type(expected) is tuple else [expected], strict=True)
    row.error, row.tolerance = max(error_of(*pair) for pair in pairs), TOLERANCE
    return race(row, amount, kernel.clock(1), gpu_clock(peer, CALLS))


def bf16_matmuls(options: argparse.Namespace) -> Iterator[Row]:
    rows = []
    for m, n, k in MATMUL_SHAPES:
        a, b = noise(m, k), noise(n, k)
        row = Row(f"cuda: bf16 matmul, {shape_text(m, n, k)}", "TFLOP/s", "cuBLAS", 0.8)
        kernel = repeated(options, tenon.linear, shared(a), shared(b))
        rows.append(compare(row, 2e-12 * m * n * k, kernel, functools.partial(a.matmul, b.T)))
        yield rows[-1]
    yield mean_of(rows, "cuda: bf16 matmul, geometric mean", 0.95)


def fp8_matmul(options: argparse.Namespace) -> Iterator[Row]:
    import torch

    size = 4096
    a, b = (noise(size, size).to(torch.float8_e4m3fn) for _ in range(2))
    one = torch.ones((), device="cuda")
    kernel = repeated(
        options,
        lambda x, w: x.apply("matmul", x, w.T, type=tenon.names.type_number("bf16")),
        *(shared(each.bfloat16()).astype("f8_e4m3") for each in (a, b)),
        precision="tf32",  # which allows the partial sums that cuBLAS has
    )
    yield compare(
        Row(f"cuda: FP8 matmul, {size}³", "TFLOP/s", "cuBLAS", 0.85),
        2e-12 * size**3,
        kernel,
        lambda: torch._scaled_mm(a, b.T, one, one, out_dtype=torch.bfloat16),
    )


def few_rows(options: argparse.Namespace) -> Iterator[Row]:
    """Each side rotates among enough copies of its weights to overflow L2."""
    import torch

    n, k, copies = 14336, 4096, 16
    weights = (noise(n, k) / 50).half()
    decoded = tenon.quantize(shared(weights), "q4_0").astype("bf16")
    graph, host = tenon.Graph(), weights.cpu().numpy()
    rows = graph.symbol("rows", 1, 16)
    for copy in range(copies):
        packed = tenon.quantize(graph.constant(np.roll(host, copy, axis=0)), "q4_0")
        graph.output(f"y{copy}", tenon.linear(graph.input(f"x{copy}", [rows, k], "bf16"), packed))
    executable = graph.compile(context_on("cuda"))
    rivals = [torch.from_dlpack(decoded).clone() for _ in range(copies // 4)]
    for m in (1, 4, 16):
        x = noise(m, k)
        inputs = dict.fromkeys(executable.inputs, shared(x))
        if not options.untuned:
            executable.tune(m)
        row = Row(f"cuda: q4_0 matmul, {m} × {n} × {k}", "products/ms", "cuBLAS in bf16", 2.7)
        row.error, row.tolerance = error_of(executable(**inputs)["y0"], x @ rivals[0].T), TOLERANCE
        peer = functools.partial(lambda left: [left @ each.T for each in 4 * rivals], x)
        own = functools.partial(executable.time, CALLS, **inputs)
        yield race(row, 1e-3 * copies, own, gpu_clock(peer, CALLS))


def causal_attention(options: argparse.Namespace) -> Iterator[Row]:
    import torch

    length, size = 4096, 128
    parts = [noise(1, length, heads, size) for heads in (32, 8, 8)]
    backends = torch.nn.attention

    def attend(backend: Any) -> Any:
        with backends.sdpa_kernel(backend):
            return torch.nn.functional.scaled_dot_product_attention(
                *(each.transpose(1, 2) for each in parts), is_causal=True, enable_gqa=True
            ).transpose(1, 2)

    seconds = {}
    for name in ("CUDNN_ATTENTION", "FLASH_ATTENTION", "EFFICIENT_ATTENTION"):
        peer = functools.partial(attend, getattr(backends.SDPBackend, name))
        try:
            with warnings.catch_warnings(action="ignore"):
                clock = gpu_clock(peer, CALLS)
        except RuntimeError:  # it does not take these operands
            continue
        seconds[name] = (min(clock(), clock()), peer)
    fastest = min(seconds, key=lambda name: seconds[name][0])
    kernel = repeated(options, functools.partial(tenon.attention, causal=True), *map(shared, parts))
    work = f"cuda: causal attention, 32/8 heads × {length:,} × {size}"
    row = Row(work, "TFLOP/s", f"PyTorch's {fastest.split('_')[0].lower()}", 0.9)
    yield compare(row, 2e-12 * 32 * length**2 * size, kernel, seconds[fastest][1])


def fused_rows(options: argparse.Namespace) -> Iterator[Row]:
    import torch

    functional = torch.nn.functional
    cases: list[tuple[str, list[Any], Callable[..., Any], Callable[..., Any]]] = [
        (
            "add + RMS norm",
            [noise(8192, 4096), noise(8192, 4096), noise(4096)],
            lambda a, b, w: (total := a + b, tenon.rms_norm(total, w)),
            lambda a, b, w: (total := a + b, functional.rms_norm(total, w.shape, w, 1e-5)),
        ),
        (
            "SiLU × multiply",
            [noise(8192, 14336), noise(8192, 14336)],
            lambda a, b: tenon.silu(a) * b,
            lambda a, b: functional.silu(a) * b,
        ),
        (
            "scaled softmax",
            [noise(8192, 8192), noise(8192, 8192)],
            lambda x, b: tenon.softmax(x * 0.125 + b),
            lambda x, b: torch.softmax(x * 0.125 + b, -1),
        ),
    ]
    for name, operands, own, peer in cases:
        row = Row(f"cuda: {name}, {shape_text(*operands[0].shape)}", "runs/ms", "torch.compile", 1)
        compiled = functools.partial(torch.compile(peer, dynamic=False), *operands)
        yield compare(row, 1e-3, repeated(options, own, *map(shared, operands)), compiled)
