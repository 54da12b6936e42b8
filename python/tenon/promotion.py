"""The type of an op's result, by NumPy 2's rules. Where those give float64, it is f32."""

import functools

import numpy as np

from .names import NUMPY_TYPES, TYPES

FLOATS = ("f32", "f16", "bf16", "f8_e4m3", "f8_e5m2")
LIMITS = {
    name: range(np.iinfo(numpy_name).min, np.iinfo(numpy_name).max + 1)
    for name, numpy_name in zip(TYPES, NUMPY_TYPES, strict=True)
    if "int" in numpy_name
}


@functools.cache
def common_type(a: str, b: str) -> str:
    if a == b or b == "bool":
        return a
    if a == "bool":
        return b
    if a in LIMITS and b in LIMITS:
        return "i16" if {a, b} == {"i8", "u8"} else max(a, b, key=lambda name: LIMITS[name].stop)
    for real, other in ((a, b), (b, a)):
        if real in ("f16", "bf16") and other in ("i8", "u8"):
            return real
    return "f32"


def type_beside(number: float, dtype: str) -> str:
    """One of Python's numbers takes the other operand's type, unless that is of a lower kind."""
    if dtype in FLOATS or isinstance(number, bool):
        return dtype
    if isinstance(number, float):
        return "f32"
    return "i64" if dtype == "bool" else dtype


def number_as(number: float, dtype: str) -> float:
    """Rounded to f16 if that is the type. An integer must fit."""
    if dtype in LIMITS and int(number) not in LIMITS[dtype]:
        raise OverflowError(f"the integer {number} does not fit {dtype}: widen that with astype")
    if dtype == "f16":
        return float(np.float16(float(number)))
    return float(number) if dtype in FLOATS else int(number)
