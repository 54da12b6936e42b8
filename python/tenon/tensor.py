"""Lazy tensors, and their way to and from NumPy and DLPack."""

import functools
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from . import _native
from .context import Context, Device, context_for, devices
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

    def _beside(self, data: object) -> "Tensor":
        return array(data, device=self.context)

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
        if (place := _place_of(self.context.device)) is None:
            raise BufferError(f"{self.context.device.id} shares no memory: use numpy()")
        return place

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


def _place_of(device: Device) -> tuple[int, int] | None:
    kind = DLPACK_DEVICES.get(device.id.split(":")[0])
    return None if kind is None else (kind, device.native_number)


@functools.cache
def _device_at(place: tuple[int, int]) -> str:
    for device in devices():
        if _place_of(device) == place:
            return device.id
    raise BufferError("no device can share the array's memory: use tenon.array")


def from_dlpack(source: Any, device: Context | str | None = None) -> Tensor:
    """A tensor over the source's own memory, which must not change while ops on it are queued."""
    place = source.__dlpack_device__()
    context = context_for(device or _device_at(place))
    if _place_of(context.device) != place:
        raise BufferError(f"the array is not on {context.device.id}: use tenon.array")
    if place[0] == DLPACK_DEVICES["cuda"]:
        source = source.__dlpack__(stream=context._place.stream() or LEGACY_STREAM)
    return Tensor(context._place.share(source), context)


def as_input(given: Any, dtype: str, context: Context) -> _native.Value:
    """With no copy if it is on the device already. Python's own numbers take the input's type."""
    if isinstance(given, Tensor):
        return given._handle
    if hasattr(given, "__dlpack__") and not isinstance(given, np.ndarray):
        try:
            return from_dlpack(given, context)._handle
        except (BufferError, TypeError):
            if given.__dlpack_device__()[0] != DLPACK_DEVICES["cpu"]:
                raise
    return array(given, None if hasattr(given, "dtype") else dtype, context)._handle
