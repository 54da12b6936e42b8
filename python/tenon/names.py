"""Element types and precisions: by their names, their numbers in the C API, and NumPy's."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

TYPES = ("f32", "f16", "bf16", "f8_e4m3", "f8_e5m2", "bool", "i8", "u8", "i16", "i32", "i64")
CODE_TYPES = ("i4", "i2", "f4_e2m1", "e8m0")
# Only the inputs and outputs of ONNX models have these. Each has NumPy's name for it.
PORT_TYPES = {"f64": "float64", "u16": "uint16", "u32": "uint32", "u64": "uint64"}
ALL_TYPES = (*TYPES, *CODE_TYPES, *PORT_TYPES)
PRECISIONS = {"mixed": 0, "exact": 1, "tf32": 2, "int8": 256}
NUMPY_TYPES = (
    *("float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"),
    *("bool", "int8", "uint8", "int16", "int32", "int64"),
)


def number_of(name: str, names: Sequence[str], kind: str) -> int:
    if name.lower() not in names:
        raise ValueError(f"there is no {kind} {name!r}; there are {', '.join(names)}")
    return names.index(name.lower())


def type_number(name: DTypeLike) -> int:
    """From Tenon's name, or a type of NumPy's or its full name. 64-bit floats become f32."""
    full = name if isinstance(name, str) else np.dtype(name).name
    full = "float32" if full == "float64" else full
    if full in NUMPY_TYPES:
        return 1 + NUMPY_TYPES.index(full)
    return 1 + number_of(full, TYPES + CODE_TYPES if isinstance(name, str) else NUMPY_TYPES, "type")


def precision_number(name: str) -> int:
    number_of(name, list(PRECISIONS), "precision")
    return PRECISIONS[name.lower()]


def signed(array: NDArray[Any]) -> NDArray[Any]:
    """Unsigned integers of over 8 bits, which Tenon lacks, in a signed type that holds them."""
    if array.dtype.kind != "u" or array.itemsize == 1:
        return array
    if array.size > 0 and int(array.max()) >= 2**63:
        raise OverflowError(f"the integer {array.max()} does not fit i64")
    return array.astype(np.int32 if array.itemsize == 2 else np.int64)


def host_array(data: object) -> tuple[int, tuple[int, ...], NDArray[np.uint8]]:
    """The type, the shape and the bytes. 64-bit floats become f32."""
    array: NDArray[Any] = np.asarray(data)
    if array.dtype.name == "float64":
        array = array.astype(np.float32)
    if array.dtype.name not in NUMPY_TYPES:
        raise TypeError(f"Tenon has no type for {array.dtype.name}")
    flat = np.ascontiguousarray(array, array.dtype.newbyteorder("=")).reshape(-1)
    return 1 + NUMPY_TYPES.index(array.dtype.name), array.shape, flat.view(np.uint8)
