"""ONNX models."""

import os
from collections.abc import Sequence
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _native
from .context import Context, context_for
from .graph import Launch, Runnable, handles_of
from .hub import located
from .names import ALL_TYPES, PORT_TYPES, precision_number
from .tensor import Tensor, reading

# A size that each run chooses is its name, or None. A shape that the file does not state is None.
Shape: TypeAlias = tuple[int | str | None, ...] | None


def shape_of(sizes: Sequence[int | bytes] | None) -> Shape:
    if sizes is None:
        return None
    return tuple(each if isinstance(each, int) else os.fsdecode(each) or None for each in sizes)


class PortTensor(Tensor):
    """Of a type that only ONNX models have. It can be read, and given to a session."""

    @property
    def dtype(self) -> str:
        return ALL_TYPES[self._handle.describe()[0] - 1]

    def numpy(self) -> NDArray[Any]:
        result = np.empty(self.shape, PORT_TYPES[self.dtype])
        self.context._place.download(self._handle, result.reshape(-1).view(np.uint8))
        return result

    def apply(self, *_: object, **__: object) -> NoReturn:
        raise TypeError(f"a tensor of {self.dtype} has no ops: use numpy()")

    def __dlpack_device__(self) -> NoReturn:
        raise BufferError(f"a tensor of {self.dtype} shares no memory: use numpy()")


class OnnxSession(Runnable):
    """It is called like an executable, with its inputs by name."""

    def __init__(
        self,
        path: str | os.PathLike[str] | bytes,
        device: Context | str | None = None,
        *,
        precision: str = "mixed",
        outputs: Sequence[str] | None = None,
    ) -> None:
        """Bytes are the model itself. With `outputs`, only those are computed."""
        context = context_for(device)
        source = path if isinstance(path, bytes) else located(path)
        self._handle, inputs, results = _native.OnnxSession.open(
            context._place,
            source,
            not isinstance(path, bytes),
            outputs,
            precision_number(precision),
        )
        types = {os.fsdecode(name): ALL_TYPES[number - 1] for name, number, _ in inputs}
        super().__init__(self._handle, context, types, [os.fsdecode(each[0]) for each in results])
        self.input_shapes = {os.fsdecode(name): shape_of(sizes) for name, _, sizes in inputs}
        self.output_shapes = {os.fsdecode(name): shape_of(sizes) for name, _, sizes in results}

    def _input(self, given: object, dtype: str) -> Tensor:
        if isinstance(given, PortTensor):
            return given
        if dtype not in PORT_TYPES:
            return super()._input(given, dtype)
        array = np.asarray(given, PORT_TYPES[dtype])
        if dtype != "f64" and np.any(array != np.asarray(given)):
            raise OverflowError(f"an input of type {dtype} takes only whole numbers that fit it")
        elements = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        number = 1 + ALL_TYPES.index(dtype)
        return self._output(self.context._place.upload(number, array.shape, elements))

    def _output(self, handle: _native.Value) -> Tensor:
        is_port = ALL_TYPES[handle.describe()[0] - 1] in PORT_TYPES
        return (PortTensor if is_port else Tensor)(handle, self.context)

    def plan(self, /, **inputs: object) -> list[Launch]:
        """The launches of a run on these inputs."""
        given = self._given(inputs)
        with reading(self.context, given):
            launches = self._handle.plan(self.context._place, handles_of(given))
        return [Launch(*each) for each in launches]

    def tune(self, /, **inputs: object) -> None:
        """Searches for that plan's fastest kernels, with no limit of time, and stores them."""
        given = self._given(inputs)
        with reading(self.context, given):
            self._handle.tune(self.context._place, handles_of(given))
