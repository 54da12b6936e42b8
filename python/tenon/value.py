"""What a lazy tensor and a graph's value share: operators, views and reductions."""

import copy
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from types import EllipsisType
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from . import _native
from .names import TYPES, host_array, type_number

if TYPE_CHECKING:
    from typing_extensions import Self


@dataclass(frozen=True)
class Symbol:
    """A multiple of a size that each run of a graph takes from its inputs."""

    number: int
    factor: int = 1

    def __mul__(self, factor: int) -> "Symbol":
        return Symbol(self.number, self.factor * factor)

    __rmul__ = __mul__


Size: TypeAlias = int | Symbol
Axes: TypeAlias = int | tuple[int, ...] | None
Operand: TypeAlias = "Value | float"
Index: TypeAlias = "int | slice | EllipsisType | Value | None"


def pairs_of(sizes: Sequence[Size]) -> list[tuple[int, int]]:
    return [
        (s.factor, s.number) if isinstance(s, Symbol) else (operator.index(s), -1) for s in sizes
    ]


def listed(sizes: tuple[Any, ...]) -> Sequence[Any]:
    """Sizes may be given one by one, or as one sequence."""
    return sizes[0] if len(sizes) == 1 and isinstance(sizes[0], Sequence) else sizes


class Value:
    __array_ufunc__ = None  # so that NumPy leaves `array + value` to this class

    def __init__(self, handle: _native.Value) -> None:
        self._handle = handle

    @property
    def dtype(self) -> str:
        return TYPES[self._handle.describe()[0] - 1]

    @property
    def shape(self) -> tuple[Size, ...]:
        sizes = self._handle.describe()[1]
        return tuple(factor if symbol < 0 else Symbol(symbol, factor) for factor, symbol in sizes)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.dtype}{list(self.shape)})"

    def __bool__(self) -> bool:
        raise TypeError("a graph's value has no truth value: use tenon.where")

    def _beside(self, data: object) -> "Value":
        """Data from the host, as a value where this one is."""
        return Value(_native.constant_beside(self._handle, *host_array(data)))

    def _as_value(self, given: object) -> "Value":
        return given if isinstance(given, Value) else self._beside(given)

    def _operand(self, given: object) -> _native.Value | None:
        given = given.item() if isinstance(given, np.generic) else given
        # A number travels as a double.
        if isinstance(given, float) or (
            isinstance(given, int) and (abs(given) < 2**53 or "f" in self.dtype)
        ):
            return self._handle.number(given)
        return None if given is None else self._as_value(given)._handle

    def apply(self, op: str, *inputs: object, **arguments: float | Size | Sequence[Size]) -> "Self":
        """Any op of the C API, beside this value. An input that is None is left out."""
        named = [
            (name, [], given)
            if isinstance(given, float)
            else (name, pairs_of(given if isinstance(given, Sequence) else [given]), 0.0)
            for name, given in arguments.items()
        ]
        result = copy.copy(self)
        result._handle = self._handle.apply(op, [self._operand(each) for each in inputs], named)
        return result

    def astype(self, dtype: DTypeLike) -> "Self":
        return self.apply("cast", self, type=type_number(dtype))

    def reshape(self, *shape: Size | Sequence[Size]) -> "Self":
        return self.apply("reshape", self, shape=listed(shape))

    def broadcast_to(self, *shape: Size | Sequence[Size]) -> "Self":
        return self.apply("broadcast", self, shape=listed(shape))

    def transpose(self, *axes: int | Sequence[int]) -> "Self":
        """Without axes, it reverses them."""
        return self.apply("permute", self, axes=listed(axes) or range(self.ndim)[::-1])

    @property
    def T(self) -> "Self":
        return self.transpose()

    def _reduce(self, op: str, axis: Axes, keepdims: bool) -> "Self":
        if isinstance(axis, tuple):
            x = self
            for each in sorted((range(self.ndim)[each] for each in axis), reverse=True):
                x = x._reduce(op, each, keepdims)
            return x
        if axis is not None:
            return self.apply(op, self, axis=axis, keep_axis=keepdims)
        return self.apply(op, self.reshape(-1)).reshape([1] * self.ndim * keepdims)

    def sum(self, axis: Axes = None, keepdims: bool = False) -> "Self":
        return self._reduce("sum", axis, keepdims)

    def mean(self, axis: Axes = None, keepdims: bool = False) -> "Self":
        return self._real()._reduce("mean", axis, keepdims)

    def max(self, axis: Axes = None, keepdims: bool = False) -> "Self":
        return self._reduce("max", axis, keepdims)

    def min(self, axis: Axes = None, keepdims: bool = False) -> "Self":
        return self._reduce("min", axis, keepdims)

    def argmax(self, axis: int | None = None, keepdims: bool = False) -> "Self":
        return self._reduce("argmax", axis, keepdims)

    def argmin(self, axis: int | None = None, keepdims: bool = False) -> "Self":
        return self._reduce("argmin", axis, keepdims)

    def __getitem__(self, indices: "Index | tuple[Index, ...]") -> "Self":
        """Integers, slices, None and `...` give views. A value of integers gathers."""
        given = [
            self._beside(each) if isinstance(each, list | np.ndarray | bool) else each
            for each in (indices if isinstance(indices, tuple) else [indices])
        ]
        picks = [each for each in given if isinstance(each, Value | int | np.integer)]
        if len(picks) > 1 and any(isinstance(each, Value) and each.ndim > 0 for each in picks):
            raise IndexError("an array cannot stand beside an integer or array: index in steps")
        spare = self.ndim - sum(each is not None and each is not ... for each in given)
        if spare < 0:
            raise IndexError(f"there are more indices than the {self.ndim} axes")
        x, axis = self, 0
        for each in given:
            if each is ...:
                axis, spare = axis + spare, 0
            elif each is None:
                x, axis = x.reshape(*x.shape[:axis], 1, *x.shape[axis:]), axis + 1
            elif isinstance(each, slice):
                x, axis = x._sliced(axis, each), axis + 1
            elif isinstance(each, Value):
                if each.dtype == "bool":
                    raise IndexError("a mask is no index: use tenon.where")
                if isinstance(size := x.shape[axis], int):
                    each = each.apply("select", each < 0, each + size, each)
                x, axis = x.apply("gather", x, each, axis=axis), axis + each.ndim
            else:
                start = x._places(axis)[each]
                x = x._sliced(axis, slice(start, start + 1))
                x = x.reshape(x.shape[:axis] + x.shape[axis + 1 :])
        return x

    def _places(self, axis: int) -> range:
        if isinstance(size := self.shape[axis], Symbol):
            raise IndexError(f"axis {axis} has a symbolic size: gather from it instead")
        return range(size)

    def _sliced(self, axis: int, part: slice) -> "Self":
        if part == slice(None):
            return self
        places = self._places(axis)[part] or range(0)
        return self.apply(
            "slice", self, axis=axis, start=places.start, count=len(places), step=places.step
        )

    def _real(self) -> "Self":
        return self if "f" in self.dtype else self.astype("f32")

    def __add__(self, other: Operand) -> "Self":
        return self.apply("add", self, other)

    def __sub__(self, other: Operand) -> "Self":
        return self.apply("subtract", self, other)

    def __rsub__(self, other: Operand) -> "Self":
        return self.apply("subtract", other, self)

    def __mul__(self, other: Operand) -> "Self":
        return self.apply("multiply", self, other)

    def __truediv__(self, other: Operand) -> "Self":
        """Integers give f32."""
        divisor = other if isinstance(other, int | float) else self._as_value(other)._real()
        return self.apply("divide", self._real(), divisor)

    def __mod__(self, other: Operand) -> "Self":
        """With the divisor's sign."""
        rest = self.apply("remainder", self, other)
        wraps = (abs(rest) > 0) & self.apply("not_equal", rest < 0, other < 0)
        return self.apply("select", wraps, rest + other, rest)

    def __floordiv__(self, other: Operand) -> "Self":
        quotient = self.apply("divide", self - self % other, other)
        return self.apply("round", quotient) if "f" in self.dtype else quotient

    def __rtruediv__(self, other: Operand) -> "Self":
        return self.apply("divide", other, self._real())

    def __pow__(self, other: Operand) -> "Self":
        return self.apply("pow", self._real(), other)

    def __rpow__(self, other: Operand) -> "Self":
        return self.apply("pow", other, self)

    def __matmul__(self, other: "Value") -> "Self":
        return self.apply("matmul", self, other)

    def __rmatmul__(self, other: "Value") -> "Self":
        return self.apply("matmul", other, self)

    def __and__(self, other: Operand) -> "Self":
        return self.apply("and", self, other)

    def __or__(self, other: Operand) -> "Self":
        return self.apply("or", self, other)

    def __xor__(self, other: Operand) -> "Self":
        return self.apply("xor", self, other)

    __radd__, __rmul__, __rand__, __ror__, __rxor__ = __add__, __mul__, __and__, __or__, __xor__

    def __pos__(self) -> "Self":
        return self

    def __neg__(self) -> "Self":
        return self.apply("negate", self)

    def __abs__(self) -> "Self":
        return self.apply("abs", self)

    def __invert__(self) -> "Self":
        return self.apply("not", self)

    def __lt__(self, other: Operand) -> "Self":
        return self.apply("less", self, other)

    def __le__(self, other: Operand) -> "Self":
        return self.apply("less_equal", self, other)

    def __gt__(self, other: Operand) -> "Self":
        return self.apply("greater", self, other)

    def __ge__(self, other: Operand) -> "Self":
        return self.apply("greater_equal", self, other)

    def __eq__(self, other: Operand) -> "Self":  # type: ignore[override]
        return self.apply("equal", self, other)

    def __ne__(self, other: Operand) -> "Self":  # type: ignore[override]
        return self.apply("not_equal", self, other)
