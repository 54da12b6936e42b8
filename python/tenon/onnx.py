"""ONNX models."""

import os
from collections.abc import Sequence
from typing import TypeAlias

from . import _native
from .context import Context, context_for
from .graph import Launch, Runnable, handles_of
from .hub import located
from .names import TYPES, precision_number
from .tensor import reading

# A size that each run chooses is its name, or None. A shape that the file does not state is None.
Shape: TypeAlias = tuple[int | str | None, ...] | None


def shape_of(sizes: Sequence[int | bytes] | None) -> Shape:
    if sizes is None:
        return None
    return tuple(each if isinstance(each, int) else os.fsdecode(each) or None for each in sizes)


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
        types = {os.fsdecode(name): TYPES[number - 1] for name, number, _ in inputs}
        super().__init__(self._handle, context, types, [os.fsdecode(each[0]) for each in results])
        self.input_shapes = {os.fsdecode(name): shape_of(sizes) for name, _, sizes in inputs}
        self.output_shapes = {os.fsdecode(name): shape_of(sizes) for name, _, sizes in results}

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
