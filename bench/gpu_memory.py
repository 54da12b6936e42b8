"""The memory of the first NVIDIA GPU as its driver sees it, whichever process or API uses it."""

import contextlib
import ctypes
import functools
from collections.abc import Iterator
from typing import Any


def call(library: ctypes.CDLL, name: str, *arguments: Any) -> None:
    if status := getattr(library, name)(*arguments):
        raise SystemExit(f"{name} failed with CUDA's error {status}")


@functools.cache
def driver() -> ctypes.CDLL:
    library, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    call(library, "cuInit", 0)
    call(library, "cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    call(library, "cuCtxSetCurrent", context)
    return library


def free_bytes() -> int:
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    call(driver(), "cuMemGetInfo_v2", ctypes.byref(free), ctypes.byref(total))
    return free.value


@contextlib.contextmanager
def leaving_free(size: int) -> Iterator[None]:
    """Holds all other memory, so that a program finds a smaller GPU."""
    excess, address = free_bytes() - size, ctypes.c_uint64()
    if excess > 0:
        call(driver(), "cuMemAlloc_v2", ctypes.byref(address), ctypes.c_size_t(excess))
    try:
        yield
    finally:
        if excess > 0:
            call(driver(), "cuMemFree_v2", address)
