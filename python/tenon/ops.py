"""Functions of lazy tensors and of a graph's values. `Value.apply` reaches every other op."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from .value import Operand, Value

V = TypeVar("V", bound=Value)


def _unary(op: str) -> Callable[[V], V]:
    def function(x: V) -> V:
        return x.apply(op, x)

    function.__name__ = function.__qualname__ = op
    return function


sqrt, rsqrt, exp, log = _unary("sqrt"), _unary("rsqrt"), _unary("exp"), _unary("log")
sin, cos, tanh, erf = _unary("sin"), _unary("cos"), _unary("tanh"), _unary("erf")
sigmoid, silu, gelu = _unary("sigmoid"), _unary("silu"), _unary("gelu")


def minimum(a: V, b: Operand) -> V:
    return a.apply("minimum", a, b)


def maximum(a: V, b: Operand) -> V:
    return a.apply("maximum", a, b)


def where(condition: V, if_true: Operand, if_false: Operand) -> V:
    whole = isinstance(if_true, int) and isinstance(if_false, int)
    chosen = condition._beside(if_true) if whole else if_true
    return condition.apply("select", condition, chosen, if_false)


def concat(parts: Sequence[V], axis: int = 0) -> V:
    return parts[0].apply("concat", *parts, axis=axis)


def linear(x: V, weight: Value, bias: Value | None = None) -> V:
    """x times the transpose of weight[outputs, inputs], plus a bias."""
    product = x @ weight.T
    return product if bias is None else product + bias


def softmax(x: V) -> V:
    """Along the last axis, like the two norms."""
    return x.apply("softmax", x)


def rms_norm(x: V, weight: Value | None = None, epsilon: float = 1e-5) -> V:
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
) -> V:
    """All three are [batch, tokens, heads, head size]. The mask is added to the scores."""
    return q.apply("attention", q, k, v, lengths, mask, causal=causal, scale=float(scale or 0))
