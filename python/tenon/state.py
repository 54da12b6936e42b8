"""State that the caller owns, so that several executables can share it."""

from collections.abc import Sequence

from . import _native
from .context import Context, context_for
from .names import type_number
from .tensor import Tensor, array


class State:
    """Device memory that starts as zeros. Give it to `Graph.compile` as one of `states`."""

    def __init__(
        self, shape: Sequence[int], dtype: str = "f32", device: Context | str | None = None
    ) -> None:
        self.shape, self.dtype, self.context = tuple(shape), dtype, context_for(device)
        self._handle = _native.State.create(self.context._place, type_number(dtype), self.shape)

    def read(self) -> Tensor:
        """A copy of what it holds now."""
        return Tensor(self._handle.copy(self.context._place), self.context)

    def write(self, data: object) -> None:
        """From anything of its shape that NumPy can read."""
        tensor = array(data, self.dtype, self.context)
        if tensor.shape != self.shape:
            raise ValueError(f"the state has the shape {self.shape}, and the data {tensor.shape}")
        self._handle.write(tensor._handle)
