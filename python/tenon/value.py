"""What a lazy tensor and a graph's value share: operators, views and reductions."""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from types import EllipsisType
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _native, arithmetic
from .indexing import indexed
from .names import TYPES, host_array, signed, type_number
from .promotion import FLOATS, LIMITS
from .reductions import Axes, axes_of, reduced, scanned, variance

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
Operand: TypeAlias = "Value | float"
Index: TypeAlias = "int | slice | EllipsisType | Value | Sequence[Any] | NDArray[Any] | None"
V = TypeVar("V", bound="Value")
# It takes the least and the greatest of some integers, and any further ones, and may raise.
RangeCheck: TypeAlias = Callable[..., None]


def pairs_of(sizes: Sequence[Size]) -> list[tuple[int, int]]:
    return [
        (s.factor, s.number) if isinstance(s, Symbol) else (operator.index(s), -1) for s in sizes
    ]


def listed(sizes: tuple[Any, ...]) -> Sequence[Any]:
    """Sizes may be given one by one, or as one sequence."""
    return sizes[0] if len(sizes) == 1 and isinstance(sizes[0], Sequence) else sizes


def binary(
    function: Callable[..., "Value"], *op: str, reflected: bool = False
) -> Callable[[V, Operand], V]:
    def method(self: V, other: Operand) -> V:
        if other is None or isinstance(other, str):
            return NotImplemented
        pair = (self, self._term(other))
        return cast(V, function(*op, *(pair[::-1] if reflected else pair)))

    return method


class Value:
    __array_ufunc__ = None  # so that NumPy leaves `array + value` to this class

    def __init__(
        self,
        handle: _native.Value,
        add_check: Callable[["Value", RangeCheck], None] | None = None,
    ) -> None:
        self._handle, self._add_check = handle, add_check

    @property
    def dtype(self) -> str:
        return TYPES[self._handle.describe()[0] - 1]

    @property
    def shape(self) -> tuple[Size, ...]:
        sizes = self._handle.describe()[1]
        return tuple(factor if symbol < 0 else Symbol(symbol, factor) for factor, symbol in sizes)

    @property
    def ndim(self) -> int:
        return len(self._handle.describe()[1])

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.dtype}{list(self.shape)})"

    def __bool__(self) -> bool:
        raise TypeError("a graph's value has no truth value: use tenon.where")

    def __iter__(self) -> Iterator["Self"]:
        if self.ndim == 0 or not isinstance(size := self.shape[0], int):
            raise TypeError(f"to iterate needs a first axis of constant size: {list(self.shape)}")
        return (self[row] for row in range(size))

    @staticmethod
    def _is_value(given: object) -> bool:
        return isinstance(given, Value)

    def _with(self, handle: _native.Value) -> "Self":
        return type(self)(handle, self._add_check)

    def _beside(self, data: object) -> "Self":
        """Data from the host, as a value where this one is."""
        return self._with(_native.constant_beside(self._handle, *host_array(data)))

    def _scalar(self, number: float, dtype: str) -> "Self":
        if dtype == "i64" and abs(number) >= 2**53:
            return self._beside(np.int64(number))
        return self.apply("cast", float(number), type=type_number(dtype))

    def _count(self, sizes: Sequence[Size]) -> "Self":
        """The product of sizes, as an i64 with no axes."""
        count = self._scalar(math.prod(s for s in sizes if isinstance(s, int)), "i64")
        for symbol in (each for each in sizes if isinstance(each, Symbol)):
            count = count.broadcast_to(symbol).sum()
        return count

    def _term(self, given: object) -> Operand:
        """Only Python's own numbers have no type."""
        if isinstance(given, Value) or type(given) in (bool, int, float):
            return cast(Operand, given)
        data = signed(np.asarray(given))
        if data.ndim > 0 or data.dtype.kind not in "bif":
            return self._beside(data)
        return self._scalar(data.item(), TYPES[host_array(data)[0] - 1])

    def _operand(self, given: object) -> _native.Value | None:
        if given is None or isinstance(given, Value):
            return None if given is None else given._handle
        given = given.item() if isinstance(given, np.generic) else given
        # A number travels as a double.
        if isinstance(given, float) or (isinstance(given, int) and abs(given) < 2**53):
            return self._handle.number(given)
        if isinstance(given, int) and self.dtype in FLOATS:
            return self._handle.number(float(given))
        return self._beside(given)._handle

    def _check_range(self, check: RangeCheck, *more: "Value") -> Sequence[int] | None:
        """Has a check made on these integers, and returns what it was given if that is done."""
        if 0 in self.shape:
            return (0, 0)
        parts = [each._as("i64").reshape(1) for each in (self.min(), self.max(), *more)]
        return self.apply("concat", *parts, axis=0)._submit(check)

    def _on_host(self) -> NDArray[Any]:
        raise IndexError("a mask in a graph would let the data decide a size: use tenon.where")

    def _submit(self, check: RangeCheck) -> Sequence[int] | None:
        assert self._add_check is not None
        self._add_check(self, check)
        return None

    def _in_steps(self, steps: Callable[["Value"], "Value"]) -> "Self":
        """One op of the user's that takes several, whose first may be views of this value."""
        return cast("Self", steps(self))

    def apply(self, op: str, *inputs: object, **arguments: float | Size | Sequence[Size]) -> "Self":
        """Any op of the C API, by its rules, beside this value. An input of None is left out."""
        named = [
            (name, [], given)
            if isinstance(given, float)
            else (name, pairs_of(given if isinstance(given, Sequence) else [given]), 0.0)
            for name, given in arguments.items()
        ]
        return self._with(self._handle.apply(op, [self._operand(each) for each in inputs], named))

    def astype(self, dtype: DTypeLike) -> "Self":
        return self.apply("cast", self, type=type_number(dtype))

    def _as(self, dtype: str) -> "Self":
        return self if self.dtype == dtype else self.astype(dtype)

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

    def swapaxes(self, axis1: int, axis2: int) -> "Self":
        (first,), (second,) = axes_of(axis1, self.ndim), axes_of(axis2, self.ndim)
        axes = list(range(self.ndim))
        axes[first], axes[second] = second, first
        return self.transpose(axes)

    def squeeze(self, axis: Axes = None) -> "Self":
        axes = axes_of(axis, self.ndim)
        if axis is not None and any(self.shape[each] != 1 for each in axes):
            raise ValueError(f"only an axis of size 1 can go, not {axis} of {list(self.shape)}")
        return self.reshape([s for i, s in enumerate(self.shape) if s != 1 or i not in axes])

    def flatten(self) -> "Self":
        return self.reshape(-1)

    ravel = flatten

    def clip(self, min: "Operand | None" = None, max: "Operand | None" = None) -> "Self":
        """A limit that is None, or a whole number beyond the type's own, limits nothing."""
        x: Value = +self
        for op, limit, side in (("maximum", min, -1), ("minimum", max, 1)):
            beyond = type(limit) is int and x.dtype in LIMITS and limit not in LIMITS[x.dtype]
            if limit is not None and not (beyond and limit * side > 0):
                x = arithmetic.plain(op, x, self._term(limit))
        return cast("Self", x)

    def _reduce(self, op: str, axis: Axes, keepdims: bool) -> "Self":
        return self._in_steps(lambda x: reduced(op, x, axis, keepdims))

    def sum(self, axis: Axes = None, keepdims: bool = False) -> "Self":
        return self._reduce("sum", axis, keepdims)

    def prod(self, axis: Axes = None, keepdims: bool = False) -> "Self":
        return self._reduce("product", axis, keepdims)

    def mean(self, axis: Axes = None, keepdims: bool = False) -> "Self":
        return self._reduce("mean", axis, keepdims)

    def max(self, axis: Axes = None, keepdims: bool = False) -> "Self":
        return self._reduce("max", axis, keepdims)

    def min(self, axis: Axes = None, keepdims: bool = False) -> "Self":
        return self._reduce("min", axis, keepdims)

    def argmax(self, axis: int | None = None, keepdims: bool = False) -> "Self":
        return self._reduce("argmax", axis, keepdims)

    def argmin(self, axis: int | None = None, keepdims: bool = False) -> "Self":
        return self._reduce("argmin", axis, keepdims)

    def any(self, axis: Axes = None, keepdims: bool = False) -> "Self":
        return cast("Self", arithmetic.compare("not_equal", self, 0).sum(axis, keepdims) > 0)

    def all(self, axis: Axes = None, keepdims: bool = False) -> "Self":
        return cast("Self", arithmetic.compare("equal", self, 0).sum(axis, keepdims) < 1)

    def var(self, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> "Self":
        return self._in_steps(lambda x: variance(x, axis, ddof, keepdims, root=False))

    def std(self, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> "Self":
        return self._in_steps(lambda x: variance(x, axis, ddof, keepdims, root=True))

    def cumsum(self, axis: int | None = None) -> "Self":
        return self._in_steps(lambda x: scanned("cumsum", x, axis))

    def cumprod(self, axis: int | None = None) -> "Self":
        return self._in_steps(lambda x: scanned("cumprod", x, axis))

    def argsort(self, axis: int = -1) -> "Self":
        """Stable, with NaN last."""
        return self._in_steps(lambda x: x.apply("argsort", x, axis=axis)._as("i64"))

    def __getitem__(self, indices: "Index | tuple[Index, ...]") -> "Self":
        """Integers, slices, None and `...` give views. An array of integers or a mask gathers."""
        given = indices if isinstance(indices, tuple) else (indices,)
        return self._in_steps(lambda x: indexed(x, given))

    __add__ = binary(arithmetic.plain, "add")
    __radd__ = binary(arithmetic.plain, "add", reflected=True)
    __sub__ = binary(arithmetic.plain, "subtract")
    __rsub__ = binary(arithmetic.plain, "subtract", reflected=True)
    __mul__ = binary(arithmetic.plain, "multiply")
    __rmul__ = binary(arithmetic.plain, "multiply", reflected=True)
    __truediv__ = binary(arithmetic.divide)
    __rtruediv__ = binary(arithmetic.divide, reflected=True)
    __floordiv__ = binary(arithmetic.floor_divide)
    __rfloordiv__ = binary(arithmetic.floor_divide, reflected=True)
    __mod__ = binary(arithmetic.remainder)
    __rmod__ = binary(arithmetic.remainder, reflected=True)
    __pow__ = binary(arithmetic.power)
    __rpow__ = binary(arithmetic.power, reflected=True)
    __matmul__ = binary(arithmetic.matmul)
    __rmatmul__ = binary(arithmetic.matmul, reflected=True)
    __and__ = binary(arithmetic.plain, "and")
    __rand__ = binary(arithmetic.plain, "and", reflected=True)
    __or__ = binary(arithmetic.plain, "or")
    __ror__ = binary(arithmetic.plain, "or", reflected=True)
    __xor__ = binary(arithmetic.plain, "xor")
    __rxor__ = binary(arithmetic.plain, "xor", reflected=True)
    __lshift__ = binary(arithmetic.shift, "shift_left")
    __rlshift__ = binary(arithmetic.shift, "shift_left", reflected=True)
    __rshift__ = binary(arithmetic.shift, "shift_right")
    __rrshift__ = binary(arithmetic.shift, "shift_right", reflected=True)
    __lt__ = binary(arithmetic.compare, "less")
    __le__ = binary(arithmetic.compare, "less_equal")
    __gt__ = binary(arithmetic.compare, "greater")
    __ge__ = binary(arithmetic.compare, "greater_equal")
    __eq__ = binary(arithmetic.compare, "equal")  # type: ignore[assignment]
    __ne__ = binary(arithmetic.compare, "not_equal")  # type: ignore[assignment]

    def __divmod__(self, other: Operand) -> tuple["Self", "Self"]:
        return self // other, self % other

    def __rdivmod__(self, other: Operand) -> tuple["Self", "Self"]:
        return self.__rfloordiv__(other), self.__rmod__(other)

    def __pos__(self) -> "Self":
        return self.astype(self.dtype)

    def __neg__(self) -> "Self":
        return self.apply("negate", self)

    def __abs__(self) -> "Self":
        return +self if self.dtype == "bool" else self.apply("abs", self)

    def __invert__(self) -> "Self":
        return self.apply("not", self)
