"""Graphs, which are built once and compiled for a device."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from numpy.typing import DTypeLike

from . import _native
from .context import Context, context_for
from .names import host_array, precision_number, type_number
from .state import State
from .tensor import Tensor, as_input, reading
from .value import RangeCheck, Size, Symbol, Value, pairs_of


@dataclass(frozen=True)
class Launch:
    ops: str
    kernel: str
    device: str


def handles_of(tensors: Sequence[Tensor | None]) -> list[_native.Value | None]:
    return [None if each is None else each._own_handle() for each in tensors]


class Runnable:
    """`inputs` has the type of each input by its name, and `outputs` the names of the results."""

    def __init__(
        self,
        handle: _native.Executable | _native.OnnxSession,
        context: Context,
        inputs: dict[str, str],
        outputs: list[str],
    ) -> None:
        self._runner, self.context, self.inputs, self.outputs = handle, context, inputs, outputs
        self._checks: dict[int, RangeCheck] = {}

    def _given(self, inputs: dict[str, object]) -> list[Tensor | None]:
        if unknown := inputs.keys() - self.inputs.keys():
            raise TypeError(f"there is no input {min(unknown)}; there are {', '.join(self.inputs)}")
        return [
            self._input(inputs[name], dtype) if name in inputs else None
            for name, dtype in self.inputs.items()
        ]

    def _input(self, given: object, dtype: str) -> Tensor:
        return as_input(given, dtype, self.context)

    def _output(self, handle: _native.Value) -> Tensor:
        return Tensor(handle, self.context)

    def __call__(self, /, **inputs: object) -> dict[str, Tensor]:
        given = self._given(inputs)
        with reading(self.context, given):
            handles = self._runner.run(self.context._place, handles_of(given))
        results = [self._output(each) for each in handles]
        for number, check in self._checks.items():
            results[number]._submit(check)
        named = (each for number, each in enumerate(results) if number not in self._checks)
        return dict(zip(self.outputs, named, strict=True))


class Executable(Runnable):
    def __init__(
        self, graph: "Graph", context: Context, precision: str, states: Mapping[str, State]
    ) -> None:
        number = precision_number(precision)
        for name, state in states.items():
            if not isinstance(state, State):
                raise TypeError(
                    f"the state {name} must be a tenon.State, not {type(state).__name__}"
                )
        handles = [(name, state._handle) for name, state in states.items()]
        self._handle = _native.Executable.compile(context._place, graph._handle, number, handles)
        super().__init__(self._handle, context, dict(graph._inputs), list(graph._outputs))
        self._checks = dict(graph._checks)

    def plan(self, *symbols: int) -> list[Launch]:
        """The launches of a run, for a value of each of the graph's symbols."""
        return [Launch(*each) for each in self._handle.plan(symbols)]

    def tune(self, *symbols: int) -> None:
        """Searches for that plan's fastest kernels, with no limit of time, and stores them."""
        self._handle.tune(symbols)

    def time(self, runs: int, /, **inputs: object) -> float:
        """The mean seconds of so many runs after a first one, by the device's clock."""
        if runs < 1:
            raise ValueError(f"there must be at least 1 run to time, not {runs}")
        return self._handle.time(self.context._place, handles_of(self._given(inputs)), runs)


class Graph:
    def __init__(self) -> None:
        self._handle = _native.Graph.create()
        self._inputs: dict[str, str] = {}
        self._outputs: list[str] = []
        # By the number of the unnamed output that has the integers to check.
        self._checks: dict[int, RangeCheck] = {}

    def _add_check(self, numbers: Value, check: RangeCheck) -> None:
        number = len(self._outputs) + len(self._checks)
        self._handle.output(f"range check {number}", numbers._handle)
        self._checks[number] = check

    def _value(self, handle: _native.Value) -> Value:
        return Value(handle, self._add_check)

    def symbol(self, name: str, minimum: int, maximum: int) -> Symbol:
        return Symbol(self._handle.symbol(name, minimum, maximum))

    def size(self, op: str, a: Size, b: Size) -> Size:
        """`op` is "add", "subtract", "multiply" or "divide", which rounds down."""
        factor, symbol = self._handle.size(op, pairs_of([a, b]))
        return factor if symbol < 0 else Symbol(symbol, factor)

    def input(self, name: str, shape: Sequence[Size], dtype: DTypeLike = "f32") -> Value:
        value = self._value(self._handle.input(name, type_number(dtype), pairs_of(shape)))
        self._inputs[name] = dtype if isinstance(dtype, str) else value.dtype
        return value

    def constant(self, data: object, name: str = "") -> Value:
        """A copy of anything that NumPy can read."""
        return self._value(_native.constant(self._handle, name, *host_array(data)))

    def state(self, name: str, shape: Sequence[int], dtype: DTypeLike = "f32") -> Value:
        """Zeros at first, which the ops "assign" and "scatter" change from run to run."""
        return self._value(self._handle.state(name, type_number(dtype), shape))

    def output(self, name: str, value: Value) -> None:
        self._handle.output(name, value._handle)
        self._outputs.append(name)

    def compile(
        self,
        device: Context | str | None = None,
        *,
        precision: str = "mixed",
        states: Mapping[str, State] | None = None,
    ) -> Executable:
        """`states` replaces states of the graph, by their names, with memory of the caller's."""
        return Executable(self, context_for(device), precision, states or {})
