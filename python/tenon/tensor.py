"""Lazy tensors, and their way to and from NumPy and DLPack."""

from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from . import _native
from .context import Context, context_for
from .names import NUMPY_TYPES, TYPES, host_array
from .value import Value

DLPACK_DEVICES = {"cpu": 1, "cuda": 2}
# DLPack's numbers for CUDA's legacy default stream, whose own is 0, and for no ordering at all.
LEGACY_STREAM = 1
NO_STREAM = -1


class Tensor(Value):
    """Its ops are queued, fused, and run when a value is needed. It never changes."""

    def __init__(self, handle: _native.Value, context: Context) -> None:
        super().__init__(handle)
        self.context = context

    @property
    def shape(self) -> tuple[int, ...]:
        return cast(tuple[int, ...], super().shape)

    def _operand(self, given: object) -> _native.Value | None:
        if given is None or isinstance(given, Value | int | float):
            return super()._operand(given)
        if isinstance(given, np.generic):
            return super()._operand(given.item())
        return array(given, device=self.context)._handle

    def numpy(self) -> NDArray[Any]:
        """A copy on the host. NumPy has no bf16 or FP8, so those give float32."""
        source = self.astype("f32") if self.dtype.startswith(("bf", "f8")) else self
        result = np.empty(self.shape, NUMPY_TYPES[TYPES.index(source.dtype)])
        self.context._place.download(source._handle, result.reshape(-1).view(np.uint8))
        return result

    def tolist(self) -> Any:
        return self.numpy().tolist()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(np.from_dlpack(self) if copy is False else self.numpy(), dtype)

    def __len__(self) -> int:
        return self.shape[0]

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def __int__(self) -> int:
        return int(self.numpy().item())

    def __float__(self) -> float:
        return float(self.numpy().item())

    def __repr__(self) -> str:
        values = np.array2string(self.numpy(), separator=", ", prefix="Tensor(")
        return f"Tensor({values}, {self.dtype}, {self.context.device.id})"

    def __dlpack_device__(self) -> tuple[int, int]:
        plugin, index = self.context.device.id.split(":")
        if plugin not in DLPACK_DEVICES:
            raise BufferError(f"{plugin} shares no memory: use numpy()")
        return DLPACK_DEVICES[plugin], int(index)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        device = self.__dlpack_device__()
        if dl_device not in (None, device):
            raise BufferError(f"the tensor is on {self.context.device.id}: use numpy()")
        waits = device[0] != DLPACK_DEVICES["cpu"] and stream != NO_STREAM
        source = self.apply("copy", self) if copy else self
        waiting = (stream or LEGACY_STREAM) if waits else None
        return self.context._place.lend(source._handle, device, waiting)


def array(data: object, dtype: str | None = None, device: Context | str | None = None) -> Tensor:
    """A copy of anything that NumPy can read."""
    context = context_for(device)
    tensor = Tensor(context._place.upload(*host_array(data)), context)
    return tensor.astype(dtype) if dtype else tensor


def context_of(source: Any) -> str | None:
    """The device that could share an array's memory."""
    kind, index = source.__dlpack_device__() if hasattr(source, "__dlpack_device__") else (0, 0)
    return next((f"{name}:{index}" for name, its in DLPACK_DEVICES.items() if its == kind), None)


def from_dlpack(source: Any, device: Context | str | None = None) -> Tensor:
    """A tensor over the source's own memory, which must not change while ops on it are queued."""
    if (place := context_of(source)) is None:
        raise BufferError("only arrays on the CPU and on CUDA can be shared: use tenon.array")
    context = context_for(device or place)
    if context.device.id != place:
        raise BufferError(f"the array is on {place}, not {context.device.id}: use tenon.array")
    if place.startswith("cuda"):
        source = source.__dlpack__(stream=context._place.stream() or LEGACY_STREAM)
    return Tensor(context._place.share(source), context)


def as_input(given: object, dtype: str, context: Context) -> _native.Value:
    """With no copy if it is on the device already. Python's own numbers take the input's type."""
    if isinstance(given, Tensor):
        return given._handle
    if context_of(given) == context.device.id and not isinstance(given, np.ndarray):
        return from_dlpack(given, context)._handle
    return array(given, None if hasattr(given, "dtype") else dtype, context)._handle
