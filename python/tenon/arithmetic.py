"""NumPy's binary operators, from the ops of the C API."""

import math
import operator
from typing import TYPE_CHECKING, TypeAlias

from .promotion import FLOATS, LIMITS, common_type, number_as, type_beside

if TYPE_CHECKING:
    from .value import Value

# In each pair, at least one is a value. The other may be one of Python's own numbers.
Term: TypeAlias = "Value | float"

ON_BOOLS = {"add": "or", "multiply": "and", "minimum": "and", "maximum": "or"}
COMPARISONS = {
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": operator.eq,
    "not_equal": operator.ne,
}


def value_among(a: Term, b: Term) -> "Value":
    for each in (a, b):
        if not isinstance(each, int | float):
            return each
    raise TypeError("one of the operands must be a tensor or a graph's value")


def result_type(a: Term, b: Term) -> str:
    if isinstance(a, int | float):
        return type_beside(a, value_among(a, b).dtype)
    return type_beside(b, a.dtype) if isinstance(b, int | float) else common_type(a.dtype, b.dtype)


def as_term(x: Term, dtype: str, beside: "Value") -> Term:
    """A number stays one where the host can round it to the type."""
    if not isinstance(x, int | float):
        return x._as(dtype)
    x = number_as(x, dtype)
    return x if dtype not in FLOATS or dtype in ("f32", "f16") else beside._scalar(x, dtype)


def as_values(a: Term, b: Term, dtype: str) -> tuple["Value", "Value"]:
    beside = value_among(a, b)
    x, y = (
        beside._scalar(number_as(each, dtype), dtype)
        if isinstance(each, int | float)
        else each._as(dtype)
        for each in (a, b)
    )
    return x, y


def apply_in(dtype: str, op: str, a: Term, b: Term) -> "Value":
    beside = value_among(a, b)
    return beside.apply(op, as_term(a, dtype, beside), as_term(b, dtype, beside))


def plain(op: str, a: Term, b: Term) -> "Value":
    """An op of the C API that has NumPy's meaning once its operands have one type."""
    dtype = result_type(a, b)
    if dtype == "bool" and op == "subtract":
        raise TypeError("bools cannot be subtracted: use ^")
    return apply_in(dtype, ON_BOOLS.get(op, op) if dtype == "bool" else op, a, b)


def number_type(a: Term, b: Term) -> str:
    """The result's type for an operator that takes bools as integers."""
    dtype = result_type(a, b)
    return "i8" if dtype == "bool" else dtype


def divide(a: Term, b: Term) -> "Value":
    dtype = result_type(a, b)
    return apply_in(dtype if dtype in FLOATS else "f32", "divide", a, b)


def compare(op: str, a: "Value", b: Term) -> "Value":
    """Integers are compared as they are, where f32 would round them."""
    if isinstance(b, int | float):
        if a.dtype not in FLOATS:
            return compare_with_number(op, a._as("u8") if a.dtype == "bool" else a, b)
    elif (a.dtype in FLOATS) != (b.dtype in FLOATS) and {a.dtype, b.dtype} & {"i32", "i64"}:
        x, y = as_values(a, b, "f32")
        exact = (x == y) & (abs(x) < 2.0**63)
        return a.apply("select", exact, apply_in("i64", op, a, b), a.apply(op, x, y))
    return apply_in(number_type(a, b), op, a, b)


def compare_with_number(op: str, a: "Value", number: float) -> "Value":
    limits = LIMITS[a.dtype]
    orders = op not in ("equal", "not_equal")
    if limits[0] <= number <= limits[-1] and (orders or number == int(number)):
        rounds_up = op in ("less", "greater_equal")
        return a.apply(op, a, math.ceil(number) if rounds_up else math.floor(number))
    # Each element gives the same answer.
    return a.apply("equal" if COMPARISONS[op](limits[0], number) else "not_equal", a, a)


def floor_and_remainder(a: Term, b: Term, part: int) -> "Value":
    """Part 0 is `a // b`, and part 1 is `a % b`, which has the divisor's sign."""
    dtype = number_type(a, b)
    x = value_among(a, b)
    rounds = x.dtype in ("i32", "i64")  # on its way to f32, which would change the remainder
    if rounds and isinstance(b, float) and b.is_integer() and 0 < abs(b) < 2**53:
        return floor_and_remainder(x._as("i64"), int(b), part)._as(dtype)
    x, y = as_values(a, b, dtype)
    if dtype in FLOATS:
        x, y = x._as("f32"), y._as("f32")
    rest = x.apply("remainder", x, y)
    wraps = (rest != 0) & ((rest < 0) != (y < 0))
    if part == 1:
        rest = x.apply("select", wraps, rest + y, rest)
        if dtype in FLOATS:
            rest = x.apply("select", rest == 0, x.apply("select", y < 0, -0.0, 0.0), rest)
        return rest._as(dtype)
    if dtype not in FLOATS:
        return x.apply("divide", x, y) - wraps
    near = (x - rest) / y - wraps
    below = x.apply("floor", near)
    floor = x.apply("select", near == 0, x / y * 0, below + (near - below > 0.5))
    return x.apply("select", y == 0, x / y, floor)._as(dtype)


def floor_divide(a: Term, b: Term) -> "Value":
    return floor_and_remainder(a, b, 0)


def remainder(a: Term, b: Term) -> "Value":
    return floor_and_remainder(a, b, 1)


def refuse_negative_power(exponent: int) -> None:
    if exponent < 0:
        raise ValueError(f"integers have no power {exponent}: make the base a float with astype")


def power(a: Term, b: Term) -> "Value":
    dtype = number_type(a, b)
    if dtype in FLOATS:
        if isinstance(b, int | float) and b in (2, 0.5):
            x = value_among(a, b)._as(dtype)
            return x * x if b == 2 else x.apply("sqrt", x)
        return apply_in(dtype, "pow", a, b)
    base, exponent = as_values(a, b, dtype)
    if isinstance(b, int):
        refuse_negative_power(largest := b)
    else:
        known = exponent._check_range(lambda least, _: refuse_negative_power(least))
        largest = known[1] if known else LIMITS[dtype][-1]
    result = base.apply("select", exponent & 1 != 0, base, 1)
    for bit in range(1, largest.bit_length()):
        base = base * base
        result = base.apply("select", exponent & 1 << bit != 0, result * base, result)
    return result


def shift(op: str, a: Term, b: Term) -> "Value":
    """A count that is negative, or the width or more, shifts every bit out."""
    dtype = number_type(a, b)
    if dtype in FLOATS:
        raise TypeError(f"only integers can be shifted, not {dtype}")
    x, count = as_values(a, b, dtype)
    inside = (count >= 0) & (count < int(dtype[1:]))
    emptied = 0 if op == "shift_left" or dtype == "u8" else x.apply(op, x, int(dtype[1:]) - 1)
    return x.apply("select", inside, x.apply(op, x, count), emptied)


def matmul(a: Term, b: Term) -> "Value":
    if isinstance(a, int | float) or isinstance(b, int | float):
        raise ValueError("a factor of a matrix product needs at least one axis")
    dtype = result_type(a, b)
    if dtype in FLOATS or a.dtype == b.dtype == "i8":
        # The op mixes floats itself, and a cast would decode a quantized one.
        return a.apply("matmul", *(x if x.dtype in FLOATS else x._as(dtype) for x in (a, b)))
    if a.ndim == 0 or b.ndim == 0 or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise ValueError(f"{list(a.shape)} and {list(b.shape)} have no matrix product")
    if b.ndim == 1:
        return (a * b).sum(-1)._as(dtype)
    terms = a[..., None] * (b if a.ndim == 1 else b[..., None, :, :])
    return terms.sum(-2)._as(dtype)
