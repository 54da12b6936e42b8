"""An ONNX model in Tenon and in ONNX Runtime, and how far their results may be apart."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from probes import THREADS
from table import BUILD

sys.path.append(str(BUILD / "python"))

Arrays = dict[str, NDArray[Any]]
Results = list[NDArray[Any]]
TENON, PEER = "Tenon", "ONNX Runtime"
TOLERANCE = 1e-3
# A small change in its pitch shifts all later phases, so waveforms are compared by their spectra.
CHAOTIC = ("kokoro",)
# The ends of the names of models that were made from one in f32.
VARIANTS = ("_fp16", "_int8", "_qdq", "_qop", "_q4")


@dataclass
class Side:
    run: Callable[[Arrays], Results]
    size_names: set[object]

    def __call__(self, inputs: Arrays) -> Results:
        return self.run(inputs)


def open_side(name: str, model: Path, device: str = "cpu", optimized: bool = True) -> Side:
    """Each imports only its own library, so that its memory can be measured."""
    if name == TENON:
        os.environ |= {"TENON_STRICT": "true", "TENON_TUNING_BUDGET": "0"}
        import tenon

        ours = tenon.OnnxSession(model, device)
        names = {size for shape in ours.input_shapes.values() for size in shape or ()}
        return Side(lambda inputs: [each.numpy() for each in ours(**inputs).values()], {*names})
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = THREADS
    settings.log_severity_level = 3
    if not optimized:
        settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    theirs = onnxruntime.InferenceSession(model, settings)
    return Side(lambda inputs: theirs.run(None, inputs), set())


def log_mel(
    wave: NDArray[Any], rate: int = 24000, size: int = 1024, bands: int = 80
) -> NDArray[Any]:
    frames = np.lib.stride_tricks.sliding_window_view(wave.reshape(-1), size)[:: size // 4]
    power = np.abs(np.fft.rfft(frames * np.hanning(size))) ** 2
    mels = np.log1p(np.fft.rfftfreq(size, 1 / rate) / 700)
    centres, step = np.linspace(0, mels[-1], bands + 2, retstep=True)
    filters = np.maximum(1 - np.abs(mels[:, None] - centres[1:-1]) / step, 0)
    return np.log(np.maximum(power @ filters, 1e-5))  # type: ignore[no-any-return]


def distance(model: Path, got: Results, expected: Results) -> float:
    """The largest of any output, relative and in the L2 norm. Shapes must be equal."""
    worst = 0.0
    for a, b in zip(got, expected, strict=True):
        if a.shape != b.shape:
            return np.inf
        a, b = (log_mel(x) if model.stem in CHAOTIC else x.astype(np.float64) for x in (a, b))
        error = float(np.linalg.norm(a - b) / max(float(np.linalg.norm(b)), 1e-30))
        worst = max(worst, np.inf if np.isnan(error) else error)
    return worst


def tolerance_of(model: Path, inputs: Arrays, error: float = np.inf) -> float:
    """1e-3, or else ONNX Runtime's own spread: between its optimization levels, or from f32.

    Two chaotic results may each be as far from the true one as a nudge of the inputs takes them.
    """
    if error <= TOLERANCE:
        return TOLERANCE
    expected = open_side(PEER, model)(inputs)
    if model.stem in CHAOTIC:
        nudged = {
            k: v * np.float32(1 + 1e-6) if v.ndim > 1 and v.dtype.kind == "f" else v
            for k, v in inputs.items()
        }
        return 2 * distance(model, open_side(PEER, model)(nudged), expected)
    others = [open_side(PEER, model, optimized=False)]
    for end in VARIANTS:
        original = model.with_stem(model.stem.removesuffix(end))
        if original != model and original.exists():
            others.append(open_side(PEER, original))
    return max(TOLERANCE, *(distance(model, other(inputs), expected) for other in others))
