"""NumPy's indexing: views, and a gather by integers or by a mask."""

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .promotion import LIMITS

if TYPE_CHECKING:
    from .value import Value


def require_inside(least: int, most: int, axis: int, size: int) -> None:
    for index in (most, least):
        if not -size <= index < size:
            raise IndexError(f"the index {index} is out of range for axis {axis} of size {size}")


def host_indices(x: "Value", given: object, axis: int, number: int) -> "Value":
    indices = np.asarray(given)
    if indices.size == 0 and not isinstance(given, np.ndarray):
        indices = indices.astype(np.int64)
    if indices.dtype.kind not in "iu" and not all(type(each) is int for each in indices.flat):
        raise_for_type(indices.dtype.name)
    size = x.shape[axis]
    if indices.size > 0:
        longest = size if isinstance(size, int) else LIMITS["i64"][-1]
        require_inside(int(indices.min()), int(indices.max()), number, longest)
    return x._beside(indices.astype(np.int64))


def raise_for_type(name: str) -> None:
    raise IndexError(f"indices must be integers, not {name}")


def gathered(x: "Value", given: Any, axis: int, number: int) -> "Value":
    """`number` is that of the axis before any index was applied."""
    size = x.shape[axis]
    on_host = not x._is_value(given)
    indices = host_indices(x, given, axis, number) if on_host else given
    if indices.dtype not in LIMITS:
        raise_for_type(indices.dtype)
    indices = indices._as("i64")
    if isinstance(size, int):
        if not on_host:
            indices._check_range(lambda least, most: require_inside(least, most, number, size))
        return x.apply("gather", x, wrapped(indices, size), axis=axis)
    length = x._count([size])
    indices._check_range(lambda least, most, n: require_inside(least, most, number, n), length)
    return x.apply("gather", x, wrapped(indices, length), axis=axis)


def wrapped(indices: "Value", size: "Value | int") -> "Value":
    return indices.apply("select", indices < 0, indices + size, indices)


def as_mask(x: "Value", index: Any) -> NDArray[np.bool_] | None:
    """A mask decides the result's size, so a tensor's is read at once."""
    if x._is_value(index):
        return index._on_host() if index.dtype == "bool" else None
    if index is None or index is ... or isinstance(index, slice):
        return None
    array = np.asarray(index)
    return array if array.dtype.kind == "b" else None


def masked(x: "Value", mask: NDArray[np.bool_], axis: int) -> "Value":
    if (covered := x.shape[axis : axis + mask.ndim]) != mask.shape:
        raise IndexError(f"a mask of {list(mask.shape)} does not suit axes of {list(covered)}")
    rows = x.reshape(*x.shape[:axis], mask.size, *x.shape[axis + mask.ndim :])
    return x.apply("gather", rows, np.flatnonzero(mask), axis=axis)


def sliced(x: "Value", part: slice, axis: int) -> "Value":
    if part == slice(None):
        return x
    if not isinstance(size := x.shape[axis], int):
        raise IndexError(f"axis {axis} has a symbolic size: gather from it instead")
    places = range(size)[part] or range(0)
    step = places.step if len(places) > 1 else 1
    return x.apply("slice", x, axis=axis, start=places.start, count=len(places), step=step)


def is_integer(index: object) -> bool:
    return isinstance(index, int | np.integer) and not isinstance(index, bool)


def indexed(x: "Value", indices: Sequence[Any]) -> "Value":
    masks = [as_mask(x, each) for each in indices]
    used = [each for each in indices if each is not None and each is not ...]
    picks = [each for each in used if not isinstance(each, slice)]
    widths = [mask.ndim for mask in masks if mask is not None]
    has_array = widths or any((p.ndim if x._is_value(p) else np.ndim(p)) > 0 for p in picks)
    if len(picks) > 1 and has_array:
        raise IndexError("an array cannot stand beside an integer or array: index in steps")
    if sum(each is ... for each in indices) > 1:
        raise IndexError("an index can hold only one ellipsis")
    if (spare := x.ndim - len(used) + len(widths) - sum(widths)) < 0:
        raise IndexError(f"there are more indices than the {x.ndim} axes")
    axis, rank = 0, x.ndim
    for each, mask in zip(indices, masks, strict=True):
        behind = x.ndim - axis
        if each is ...:
            axis += spare
        elif mask is not None:
            x, axis = masked(x, mask, axis), axis + 1
        elif each is None:
            x, axis = x.reshape(*x.shape[:axis], 1, *x.shape[axis:]), axis + 1
        elif isinstance(each, slice):
            x, axis = sliced(x, each, axis), axis + 1
        elif is_integer(each) and isinstance(size := x.shape[axis], int):
            start = operator.index(each)
            require_inside(start, start, rank - behind, size)
            x = sliced(x, slice(start % size, start % size + 1), axis)
            x = x.reshape(x.shape[:axis] + x.shape[axis + 1 :])
        else:
            x = gathered(x, each, axis, rank - behind)
            axis = x.ndim - behind + 1
    return x
