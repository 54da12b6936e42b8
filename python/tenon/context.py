"""Devices, and contexts on them."""

import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from . import _native


@dataclass(frozen=True)
class Device:
    id: str
    name: str
    device_class: str  # discrete, integrated, cpu or software
    driver: str
    memory_bytes: int
    hardware: int  # equal for one piece of hardware under several plugins
    native_number: int  # CUDA's own number for it


def _device(id: str, name: bytes, device_class: str, driver: bytes, *numbers: int) -> Device:
    name_text, driver_text = (each.decode(errors="replace") for each in (name, driver))
    return Device(id, name_text, device_class, driver_text, *numbers)


def devices() -> list[Device]:
    """In the order of automatic choice."""
    return [_device(*each) for each in _native.devices()]


def _words(settings: Mapping[str, object], prefix: str = "") -> Iterator[str]:
    for name, value in settings.items():
        if isinstance(value, Mapping):
            yield from _words(value, f"{prefix}{name}.")
        elif isinstance(value, list | tuple):
            between = ":" if name == "plugin_path" else ","
            yield f"{prefix}{name}={between.join(map(str, value))}"
        else:
            yield f"{prefix}{name}={value}"


class Context:
    """A device and its queue. Threads may share one, and take turns.

    `settings` are those of tenon.toml. `stream` is a CUDA stream of the application's, which then
    gets the work. `progress` is told each stage with its two counts, and cancels by returning False
    or raising; it must not use the context.
    """

    def __init__(
        self,
        device: str | None = None,
        settings: Mapping[str, object] | None = None,
        *,
        stream: int | None = None,
        progress: Callable[[str, int, int], bool | None] | None = None,
    ) -> None:
        chosen = {**(settings or {}), **({"device": device} if device else {})}
        self._place = _native.Place.open(list(_words(chosen)), stream, progress)
        self.device = _device(*self._place.device())
        self._on_applications_stream = stream is not None

    def __repr__(self) -> str:
        return f"Context({self.device.id!r})"

    def finish(self) -> None:
        """Runs all that is queued, and waits for it."""
        self._place.finish()

    def _settle(self) -> None:
        """Puts all that is queued before anything that the application does next."""
        if self._on_applications_stream:
            self._place.submit()
        else:
            self._place.finish()

    @property
    def memory(self) -> tuple[int, int]:
        """The bytes in use, and the most that may be."""
        return self._place.memory()


_shared: dict[str | None, Context] = {}
_sharing = threading.Lock()


def context_for(device: Context | str | None) -> Context:
    """A name, or None for the default device, stands for a context that the process shares."""
    if isinstance(device, Context):
        return device
    with _sharing:
        if device not in _shared:
            opened = Context(device)
            _shared[device] = _shared.setdefault(opened.device.id, opened)
        return _shared[device]
