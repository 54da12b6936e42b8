"""Quantized values, which a matmul decodes in its kernel. `astype` decodes one."""

from dataclasses import dataclass

from .names import number_of, type_number
from .ops import V

SCALED, Q4_0, Q8_0 = 1, 2, 6


@dataclass(frozen=True)
class Scheme:
    """Codes under a scale for each block of the last axis. A block of 0 is a whole row."""

    value_type: str
    block: int = 0
    scale_type: str | None = "f32"
    tensor_scale_type: str | None = None
    symmetric: bool = True


def quantize(x: V, scheme: Scheme | str) -> V:
    """A scheme may be named: "q8_0", "q4_0" or "nvfp4"."""
    if isinstance(scheme, str):
        number = number_of(scheme, ("q8_0", "q4_0", "nvfp4"), "scheme")
        if number < 2:
            return x.apply("quantize", x, format=(Q8_0, Q4_0)[number])
        scheme = Scheme("f4_e2m1", 16, "f8_e4m3", "f32")
    return x.apply(
        "quantize",
        x,
        format=SCALED,
        value_type=type_number(scheme.value_type),
        block=scheme.block,
        scale_type=type_number(scheme.scale_type) if scheme.scale_type else 0,
        tensor_scale_type=type_number(scheme.tensor_scale_type) if scheme.tensor_scale_type else 0,
        symmetric=scheme.symmetric,
    )
