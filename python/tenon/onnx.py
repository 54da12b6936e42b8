"""ONNX models."""

import os

from . import _native
from .context import Context, context_for
from .graph import Runnable
from .hub import located
from .names import TYPES, precision_number


class OnnxSession(Runnable):
    """It is called like an executable, with its inputs by name."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        device: Context | str | None = None,
        *,
        precision: str = "mixed",
    ) -> None:
        context = context_for(device)
        handle, inputs, outputs = _native.OnnxSession.open(
            context._place, located(path), precision_number(precision)
        )
        types = {os.fsdecode(name): TYPES[number - 1] for name, number in inputs}
        super().__init__(handle, context, types, [os.fsdecode(name) for name, _ in outputs])
