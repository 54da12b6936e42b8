"""Lazy tensors, and their way to and from NumPy and DLPack."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _native
from .context import Context, Device, context_for, devices
from .names import NUMPY_TYPES, TYPES, host_array, type_number
from .promotion import LIMITS
from .value import RangeCheck, Size, Value

if TYPE_CHECKING:
    from typing_extensions import Self

DLPACK_DEVICES = {"cpu": 1, "cuda": 2}
# DLPack's numbers for CUDA's legacy default stream, whose own is 0, and for no ordering at all.
LEGACY_STREAM = 1
NO_STREAM = -1


# The ops whose result may lie in the memory of their first input.
VIEWS = ("reshape", "broadcast", "permute", "transpose", "slice", "cast")


@dataclass
class Memory:
    """What a tensor and its views know of others who can write their elements."""

    shared: bool = False
    source: Any = None  # an array on CUDA, whose stream may have more work on it


class Tensor(Value):
    """Its ops are queued, fused, and run when a value is needed.

    Only memory that is shared through DLPack can change, so an op on that runs at once.
    """

    def __init__(self, handle: _native.Value, context: Context) -> None:
        super().__init__(handle)
        self.context, self._memory = context, Memory()

    @property
    def shape(self) -> tuple[int, ...]:
        return cast(tuple[int, ...], super().shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def _with(self, handle: _native.Value) -> "Self":
        return type(self)(handle, self.context)

    def _beside(self, data: object) -> "Self":
        return self._with(self.context._place.upload(*host_array(data)))

    def _on_host(self) -> NDArray[Any]:
        return self.numpy()

    def _submit(self, check: RangeCheck) -> Sequence[int]:
        numbers: list[int] = self.tolist()
        check(*numbers)
        return numbers

    def _in_steps(self, steps: Callable[[Value], Value]) -> "Self":
        if not self._memory.shared:
            return super()._in_steps(steps)
        with reading(self.context, [self]):
            result = steps(self._with(self._handle))
            return cast("Self", result.apply("copy", result))

    def apply(self, op: str, *inputs: object, **arguments: float | Size | Sequence[Size]) -> "Self":
        first = inputs[0] if op in VIEWS and inputs and isinstance(inputs[0], Tensor) else None
        if not any(isinstance(each, Tensor) and each._memory.shared for each in inputs):
            result = super().apply(op, *inputs, **arguments)
            if first is not None and first.dtype == result.dtype:
                result._memory = first._memory
            return result
        with reading(self.context, inputs):
            if first is None or arguments.get("type") not in (None, type_number(first.dtype)):
                return super().apply(op, *inputs, **arguments)
            return super().apply(op, super().apply("copy", first), *inputs[1:], **arguments)

    def _own_handle(self) -> _native.Value:
        """To be evaluated. That replaces a view by its copy, which shared memory would outdate."""
        if not self._memory.shared:
            return self._handle
        return super().apply("reshape", self, shape=self.shape)._handle

    def numpy(self) -> NDArray[Any]:
        """A copy on the host. NumPy has no bf16 or FP8, so those give float32."""
        source = self.astype("f32") if self.dtype.startswith(("bf", "f8")) else self
        result = np.empty(self.shape, NUMPY_TYPES[TYPES.index(source.dtype)])
        with reading(self.context, [source]):
            self.context._place.download(source._own_handle(), result.reshape(-1).view(np.uint8))
        return result

    def tolist(self) -> Any:
        return self.numpy().tolist()

    def item(self) -> Any:
        """Its only element, as one of Python's numbers."""
        if self.size != 1:
            raise ValueError(f"only a tensor of one element is a number, not {list(self.shape)}")
        return self.numpy().item()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(np.from_dlpack(self) if copy is False else self.numpy(), dtype)

    def __len__(self) -> int:
        return self.shape[0]

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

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
        capsule = self.context._place.lend(source._own_handle(), device, waiting)
        source._memory.shared = True
        return capsule


@contextlib.contextmanager
def reading(context: Context, inputs: Iterable[object]) -> Iterator[None]:
    """The ops within see the shared memory of these inputs as it is at this moment."""
    shared = [each._memory for each in inputs if isinstance(each, Tensor) and each._memory.shared]
    for memory in shared:
        if memory.source is not None:
            _capsule_in_order(memory.source, context)
    yield
    if shared:
        context._settle()


def _capsule_in_order(source: Any, context: Context) -> Any:
    """It makes the context's stream wait for what the source's own has been given."""
    return source.__dlpack__(stream=context._place.stream() or LEGACY_STREAM)


def array(
    data: object, dtype: DTypeLike | None = None, device: Context | str | None = None
) -> Tensor:
    """A copy of anything that NumPy can read."""
    context = context_for(device)
    if dtype is not None and (number := type_number(dtype)) <= len(TYPES):
        name = NUMPY_TYPES[number - 1]
        if not name.startswith(("bfloat", "float8")):
            data = np.asarray(
                data, name
            )  # it rounds once, and refuses an integer that is too large
    tensor = Tensor(context._place.upload(*host_array(data)), context)
    return tensor.astype(dtype) if dtype is not None else tensor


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
    """A tensor over the source's own memory. An op sees the values that it has at the call."""
    place = source.__dlpack_device__()
    context = context_for(device or _device_at(place))
    if _place_of(context.device) != place:
        raise BufferError(f"the array is not on {context.device.id}: use tenon.array")
    on_cuda = place[0] == DLPACK_DEVICES["cuda"]
    handle = context._place.share(_capsule_in_order(source, context) if on_cuda else source)
    tensor = Tensor(handle, context)
    tensor._memory = Memory(True, source if on_cuda else None)
    return tensor


def as_input(given: Any, dtype: str, context: Context) -> Tensor:
    """Integers of another width are converted, if they fit."""
    tensor = _as_tensor(given, dtype, context)
    wanted = TYPES[type_number(dtype) - 1]
    if tensor.dtype == wanted or not {tensor.dtype, wanted} <= LIMITS.keys():
        return tensor

    def require_fit(least: int, most: int) -> None:
        if least not in LIMITS[wanted] or most not in LIMITS[wanted]:
            raise OverflowError(f"integers from {least} to {most} do not fit an input of {wanted}")

    tensor._check_range(require_fit)
    return tensor.astype(wanted)


def _as_tensor(given: Any, dtype: str, context: Context) -> Tensor:
    """With no copy if it is on the device already. Python's own numbers take the input's type."""
    if isinstance(given, Tensor):
        return given
    if hasattr(given, "__dlpack__") and not isinstance(given, np.ndarray):
        try:
            return from_dlpack(given, context)
        except (BufferError, TypeError):
            if given.__dlpack_device__()[0] != DLPACK_DEVICES["cpu"]:
                raise
    if hasattr(given, "dtype"):
        return array(given, None, context)
    if TYPES[type_number(dtype) - 1] in LIMITS and np.any(np.mod(given, 1)):
        raise ValueError(f"an input of type {dtype} takes only whole numbers")
    return array(given, dtype, context)
