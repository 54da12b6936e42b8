"""NumPy's reductions and running totals, over any axes."""

import operator
from typing import TYPE_CHECKING, TypeAlias

from .promotion import FLOATS

if TYPE_CHECKING:
    from .value import Value

Axes: TypeAlias = int | tuple[int, ...] | None


def axes_of(axis: Axes, rank: int) -> list[int]:
    """From the last to the first."""
    given = range(rank) if axis is None else axis if isinstance(axis, tuple) else [axis]
    for each in given:
        if not -rank <= each < rank:
            raise IndexError(f"there is no axis {each} among {rank}")
    axes = sorted({operator.index(each) % rank for each in given}, reverse=True)
    if len(axes) < len(given):
        raise ValueError(f"an axis is named twice in {axis}")
    return axes


def along(op: str, x: "Value", axes: list[int], keepdims: bool) -> "Value":
    if len(axes) == x.ndim != 1:
        return x.apply(op, x.reshape(-1)).reshape([1] * x.ndim * keepdims)
    for axis in axes:
        x = x.apply(op, x, axis=axis, keep_axis=keepdims)
    return x


def mean_of_integers(x: "Value", axes: list[int], keepdims: bool) -> "Value":
    """The sums are exact. Those of i64 are taken in halves, so that they do not wrap."""
    wide = x._as("i64")
    total = along("sum", wide & 2**32 - 1 if x.dtype == "i64" else wide, axes, keepdims)
    if x.dtype == "i64":
        high = along("sum", x.apply("shift_right", x, 32), axes, keepdims) + (total >> 32)
        low = total & 2**32 - 1
        fits = abs(high) < 2**30
        total = x.apply("select", fits, ((high << 32) + low)._as("f32"), high * 2.0**32 + low)
    return total / x._count([x.shape[axis] for axis in axes])


def reduced(op: str, x: "Value", axis: Axes, keepdims: bool) -> "Value":
    axes, dtype = axes_of(axis, x.ndim), x.dtype
    if op not in ("sum", "product", "mean"):
        if any(x.shape[each] == 0 for each in axes):
            raise ValueError(f"an empty axis has no {op}")
        return along(op, x, axes, keepdims)._as("i64" if op.startswith("arg") else dtype)
    if dtype not in FLOATS:
        if op == "mean":
            return mean_of_integers(x, axes, keepdims)
        return along(op, x._as("i64"), axes, keepdims)
    if len(axes) in (1, x.ndim):
        return along(op, x, axes, keepdims)
    return along(op, x._as("f32"), axes, keepdims)._as(dtype)  # only the last sum is rounded


def variance(x: "Value", axis: Axes, ddof: float, keepdims: bool, root: bool) -> "Value":
    """With `root`, the standard deviation. The squares are f32, so those of f16 do not overflow."""
    axes = axes_of(axis, x.ndim)
    wide = x._as("f32")
    if x.dtype in ("i32", "i64") and 0 not in x.shape:
        # f32 would round away the differences between large integers.
        least = x.min(axis, keepdims=True)._as("i64")
        above = x._as("i64") - least
        wide = x.apply("select", above >= 0, above._as("f32"), wide - least)
    deviations = wide - wide.mean(axis, keepdims=True)
    freedom = x._count([x.shape[each] for each in axes])._as("f32") - ddof
    result = (deviations * deviations).sum(axis, keepdims) / freedom.clip(0)
    return (x.apply("sqrt", result) if root else result)._as(
        x.dtype if x.dtype in FLOATS else "f32"
    )


def scanned(op: str, x: "Value", axis: int | None) -> "Value":
    if axis is None or x.ndim == 0:
        x = x.reshape(-1)
    (axis,) = axes_of(axis or 0, x.ndim)
    return x.apply(op, x if x.dtype in FLOATS else x._as("i64"), axis=axis)
