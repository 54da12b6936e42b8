"""Functions of lazy tensors and of a graph's values. `Value.apply` reaches every other op."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import TypeAlias, TypeVar, cast

from . import arithmetic
from .names import TYPES, host_array
from .promotion import FLOATS, common_type
from .value import Operand, Value

V = TypeVar("V", bound=Value)
# One number for all spatial axes, or one for each.
PerAxis: TypeAlias = int | Sequence[int]


def _real(x: V) -> V:
    """Integers as the float type that NumPy's functions give them."""
    return x if x.dtype in FLOATS else x.astype(common_type(x.dtype, "f16"))


def _unary(op: str) -> Callable[[V], V]:
    def function(x: V) -> V:
        return x.apply(op, _real(x))

    function.__name__ = function.__qualname__ = op
    return function


sqrt, rsqrt, exp, log = _unary("sqrt"), _unary("rsqrt"), _unary("exp"), _unary("log")
sin, cos, tanh, erf = _unary("sin"), _unary("cos"), _unary("tanh"), _unary("erf")
sigmoid, silu, gelu = _unary("sigmoid"), _unary("silu"), _unary("gelu")


def _extreme(op: str, a: V | float, b: V | float) -> V:
    beside = a if isinstance(a, Value) else arithmetic.value_among(b, a)
    return cast(V, arithmetic.plain(op, beside._term(a), beside._term(b)))


def minimum(a: V | float, b: V | float) -> V:
    return _extreme("minimum", a, b)


def maximum(a: V | float, b: V | float) -> V:
    return _extreme("maximum", a, b)


def where(condition: V, if_true: Operand, if_false: Operand) -> V:
    a, b = condition._term(if_true), condition._term(if_false)
    if isinstance(a, int | float) and isinstance(b, int | float):
        a = condition._scalar(a, TYPES[host_array([a, b])[0] - 1])
    dtype = arithmetic.result_type(a, b)
    choices = (arithmetic.as_term(each, dtype, condition) for each in (a, b))
    return cast(V, arithmetic.value_among(a, b).apply("select", condition, *choices))


def concat(parts: Sequence[V], axis: int = 0) -> V:
    dtype = reduce(common_type, (each.dtype for each in parts))
    return parts[0].apply("concat", *(each._as(dtype) for each in parts), axis=axis)


def linear(x: V, weight: Value, bias: Value | None = None) -> V:
    """x times the transpose of weight[outputs, inputs], plus a bias."""
    product = cast(V, weight._in_steps(lambda matrix: x @ matrix.T))
    return product if bias is None else product + bias


def _narrow(indices: Value | None) -> Value | None:
    """Python's integers are i64, and the ops' lengths, indices and slots are i32."""
    if indices is None or indices.dtype != "i64":
        return indices
    # What is out of range stays so.
    return minimum(maximum(indices, -1), 2**31 - 1)._as("i32")


def top_k(x: V, count: int) -> tuple[V, V]:
    """The greatest values along the last axis, greatest first, and their indices as i32."""
    return x.apply("top_k_values", x, count=count), x.apply("top_k_indices", x, count=count)


def indexed_matmul(x: V, weights: Value, indices: Value) -> V:
    """As `linear`, where indices[tokens, choices] picks among weights[experts, outputs, inputs].

    x is [tokens, inputs] or [tokens, choices, inputs]. An index out of range gives zeros.
    """
    return x.apply("indexed_matmul", x, weights, _narrow(indices))


def scatter_add(table: V, indices: Value, rows: Value) -> V:
    """A copy of the table, with each row added to the one that its index names."""
    return table.apply("scatter_add", table, indices, rows)


def convolution(
    x: V,
    weights: Value,
    *,
    strides: PerAxis = 1,
    padding: PerAxis = 0,
    dilations: PerAxis = 1,
    groups: int = 1,
    transposed: bool = False,
) -> V:
    """x is [batch, 1 to 3 axes, channels], and weights is [filters, taps..., channels / groups]."""
    window = {"strides": strides, "padding": padding, "dilations": dilations}
    return x.apply("convolution", x, weights, groups=groups, transposed=transposed, **window)


def _pool(op: str) -> Callable[..., Value]:
    def function(
        x: V, taps: PerAxis, *, strides: PerAxis = 1, padding: PerAxis = 0, dilations: PerAxis = 1
    ) -> V:
        """x is [batch, 1 to 3 axes, channels]. The taps outside of it are left out."""
        return x.apply(op, x, taps=taps, strides=strides, padding=padding, dilations=dilations)

    function.__name__ = function.__qualname__ = op
    return function


max_pool, sum_pool = _pool("max_pool"), _pool("sum_pool")


def softmax(x: V, axis: int = -1) -> V:
    if axis == -1:
        return x.apply("softmax", _real(x))
    return x._in_steps(lambda each: softmax(each.swapaxes(axis, -1)).swapaxes(axis, -1))


def rms_norm(x: V, weight: Value | None = None, epsilon: float = 1e-5) -> V:
    """Along the last axis, like `layer_norm`."""
    return x.apply("rms_norm", x, weight, epsilon=float(epsilon))


def layer_norm(
    x: V, weight: Value | None = None, bias: Value | None = None, epsilon: float = 1e-5
) -> V:
    return x.apply("layer_norm", x, weight, bias, epsilon=float(epsilon))


def rope(x: V, positions: Value, frequencies: Value, interleaved: bool = False) -> V:
    """x is [..., heads, head size], and positions is [...]."""
    return x.apply("rope", x, positions, frequencies, interleaved=interleaved)


def attention(
    q: V,
    k: Value,
    v: Value,
    *,
    causal: bool = False,
    mask: Value | None = None,
    lengths: Value | None = None,
    scale: float | None = None,
    window: int = 0,
    sinks: Value | None = None,
    soft_cap: float = 0,
) -> V:
    """All three are [batch, tokens, heads, head size]. The mask is added to the scores."""
    q = q * 0 if scale == 0 else q  # to the op, a scale of 0 means the usual one
    return q.apply(
        "attention",
        *(q, k, v, _narrow(lengths), mask, None, sinks),
        causal=causal,
        scale=float(scale or 0),
        window=window,
        soft_cap=float(soft_cap),
    )


def causal_convolution(
    x: V,
    weights: Value,
    state: Value,
    *,
    sources: Value | None = None,
    targets: Value | None = None,
    dilation: int = 1,
) -> V:
    """x is [batch, tokens, channels], and weights is [channels, taps].

    It updates a graph's state of the shape [slots, (taps - 1) * dilation, channels].
    """
    slots = _narrow(sources), _narrow(targets)
    return x.apply("causal_convolution", x, weights, state, *slots, dilation=dilation)


def linear_attention(
    q: V,
    k: Value,
    v: Value,
    log_decay: Value,
    state: Value,
    *,
    beta: Value | None = None,
    sources: Value | None = None,
    targets: Value | None = None,
    interleaved: bool = False,
) -> V:
    """The gated delta rule, or without `beta` Mamba-2's scan.

    q, k and v are [batch, tokens, heads, head size], and the gates [batch, tokens, heads]. It
    updates a graph's state of the shape [slots, heads, value size, key size].
    """
    inputs = q, k, v, log_decay, state, beta, _narrow(sources), _narrow(targets)
    return q.apply("linear_attention", *inputs, interleaved=interleaved)
