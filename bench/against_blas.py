"""f32 products beside OpenBLAS on a CPU, and beside CLBlast on OpenCL."""

import argparse
import contextlib
import ctypes
import functools
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from kernels import MATMUL_SHAPES, Kernel, context_on, distance, mean_of, race, shape_text
from table import Row

import tenon

TOLERANCE = 1e-5
PAUSE = 0.3  # until the other side's threads stop spinning


def operands(m: int, n: int, k: int) -> list[Any]:
    return [np.random.default_rng(rows).random((rows, k), np.float32) - 0.5 for rows in (m, n)]


def own_kernel(options: argparse.Namespace, arrays: list[Any]) -> Kernel:
    context = context_on(options.device)
    return Kernel(options, tenon.linear, *(tenon.array(each, device=context) for each in arrays))


def host_seconds(work: Callable[[], object], calls: int, finish: Callable[[], object]) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        work()
    finish()
    return (time.perf_counter() - start) / calls


def after_a_pause(clock: Callable[[], float]) -> float:
    time.sleep(PAUSE)
    clock()
    return clock()


def against_openblas(options: argparse.Namespace) -> Iterator[Row]:
    if "openblas" not in Path("/proc/self/maps").read_text():
        print("skipped: this NumPy has no OpenBLAS, as the one from pip does")
        return
    for size in (1024, 2048):
        a, b = operands(size, size, size)
        kernel, product = own_kernel(options, [a, b]), a @ b.T
        error = distance(kernel.results()[0].numpy(), product)
        row = Row(f"cpu: f32 matmul, {size}³", "GFLOP/s", "OpenBLAS", 0.9, error, TOLERANCE)
        multiply = functools.partial(np.matmul, a, b.T, out=product)
        clocks = (kernel.clock(2), functools.partial(host_seconds, multiply, 2, lambda: None))
        yield race(row, 2e-9 * size**3, *(functools.partial(after_a_pause, c) for c in clocks))


class Clblast:
    """SGEMM on the first OpenCL GPU. Handles and sizes all travel as pointers."""

    GPU, COPY_FROM_HOST = 4, 32
    ROW_MAJOR, AS_STORED, TRANSPOSED = 101, 111, 112

    def __init__(self) -> None:
        self.opencl, self.clblast = ctypes.CDLL("libOpenCL.so.1"), ctypes.CDLL("libclblast.so.1")
        platforms, device = (ctypes.c_void_p * 16)(), ctypes.c_void_p()
        self.call("clGetPlatformIDs", 16, platforms, None)
        for platform in filter(None, platforms):
            if not self.call("clGetDeviceIDs", platform, self.GPU, 1, ctypes.byref(device), None):
                break
        self.context = self.call("clCreateContext", None, 1, ctypes.byref(device), None, None, None)
        self.queue = self.call("clCreateCommandQueue", self.context, device, 0, None)
        if not self.queue:
            raise SystemExit("CLBlast has no OpenCL GPU")

    def call(self, name: str, *arguments: object) -> int:
        function = getattr(self.opencl if name.startswith("cl") else self.clblast, name)
        function.restype = ctypes.c_void_p if name.startswith("clCreate") else ctypes.c_int
        return function(*(ctypes.c_void_p(x) if type(x) is int else x for x in arguments)) or 0

    def finish(self) -> None:
        self.call("clFinish", self.queue)

    @contextlib.contextmanager
    def product(self, a: Any, b: Any) -> Iterator[tuple[Callable[[], None], Any]]:
        """What submits the product, and its result."""
        (m, k), n = a.shape, len(b)
        c = np.zeros((m, n), np.float32)
        flags = self.COPY_FROM_HOST
        left, right, result = buffers = [
            self.call("clCreateBuffer", self.context, flags, x.nbytes, x.ctypes.data, None)
            for x in (a, b, c)
        ]
        form = (self.ROW_MAJOR, self.AS_STORED, self.TRANSPOSED, m, n, k, ctypes.c_float(1))
        places = (left, 0, k, right, 0, k, ctypes.c_float(0), result, 0, n)
        queue = ctypes.byref(ctypes.c_void_p(self.queue))

        def submit() -> None:
            if status := self.call("CLBlastSgemm", *form, *places, queue, None):
                raise SystemExit(f"CLBlast failed with {status}")

        submit()
        target = (c.nbytes, c.ctypes.data)
        self.call("clEnqueueReadBuffer", self.queue, result, 1, 0, *target, 0, None, None)
        yield submit, c
        for buffer in buffers:
            self.call("clReleaseMemObject", buffer)


def against_clblast(options: argparse.Namespace) -> Iterator[Row]:
    try:
        peer = Clblast()
    except OSError as error:
        print(f"skipped: {error}")
        return
    rows = []
    for m, n, k in MATMUL_SHAPES:
        arrays = operands(m, n, k)
        kernel, calls = own_kernel(options, arrays), max(1, int(2e11 / (m * n * k)))
        with peer.product(*arrays) as (submit, expected):
            row = Row(f"opencl: f32 matmul, {shape_text(m, n, k)}", "TFLOP/s", "CLBlast", None)
            row.error, row.tolerance = distance(kernel.results()[0].numpy(), expected), TOLERANCE
            clock = functools.partial(host_seconds, submit, calls, peer.finish)
            rows.append(race(row, 2e-12 * m * n * k, kernel.clock(calls), clock))
        yield rows[-1]
    yield mean_of(rows, "opencl: f32 matmul, geometric mean", 1.3)
