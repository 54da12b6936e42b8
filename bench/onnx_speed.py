#!/usr/bin/env python3
"""Times ONNX encoders in f32 beside their peers: ONNX Runtime on a CPU, eager PyTorch on CUDA.

On a CPU it downloads MiniLM. On CUDA the weights are seeded. docs/speed.md has the method.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from speed import HERE, Row, bench, common_options, report

sys.path.append(str(HERE.parent / "tests/python"))
import encoders  # noqa: E402

ROUNDS = 4
REPEATS = 15
TOLERANCE = 1e-3
SENTENCES = [(1, 16), (1, 128), (8, 128)]


def compare(
    options: argparse.Namespace,
    row: Row,
    model: Path,
    inputs: dict[str, Any],
    peer: Callable[[], Any],
) -> Row:
    """`peer` waits for its result, and returns it."""
    with tempfile.TemporaryDirectory() as folder:
        given = []
        for name, array in inputs.items():
            np.save(f"{folder}/{name}.npy", array)
            given.append(f"--input={name}={folder}/{name}.npy")
        words = [str(model), *given, f"--device={options.device}", "--strict"]
        subprocess.run([options.tenon, "tune", *words], check=True, capture_output=True)
        subprocess.run([options.tenon, "exec", *words, f"--output-dir={folder}/out"], check=True)
        got = np.load(next(Path(folder, "out").iterdir()))
        expected = np.array(peer().tolist())
        row.error = float(np.linalg.norm(got - expected) / np.linalg.norm(expected))
        for _ in range(ROUNDS):
            time.sleep(0.2)  # until the peer's threads stop spinning
            samples = bench(options, "onnx", model, *given, repeats=REPEATS)["samples"]
            row.tenon += [1 / seconds for seconds in samples]
            peer()
            for _ in range(REPEATS):
                start = time.perf_counter()
                peer()
                row.peer.append(1 / (time.perf_counter() - start))
    return row


def cpu_row(options: argparse.Namespace, batch: int, length: int) -> Row:
    import onnxruntime

    model = encoders.published_minilm()
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = len(os.sched_getaffinity(0))
    session = onnxruntime.InferenceSession(model, settings)
    names = [port.name for port in session.get_inputs()]
    inputs = dict(zip(names, encoders.sentences(batch, length), strict=True))
    row = Row(f"MiniLM, {batch} × {length}", "runs/s", [], "ONNX Runtime", [], 1, 0, TOLERANCE)
    return compare(options, row, model, inputs, lambda: session.run(None, inputs)[0])


def cuda_row(options: argparse.Namespace, work: str, module: Any, arrays: list[Any]) -> Row:
    import torch

    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    tensors = [torch.from_numpy(each).cuda() for each in arrays]

    def peer() -> Any:
        with torch.inference_mode():
            result = module(*tensors)
        torch.cuda.synchronize()
        return result

    with tempfile.TemporaryDirectory() as folder:
        model = encoders.export(module, Path(folder, "model.onnx"), arrays, {})
        module.cuda()
        inputs = {f"input{number}": each for number, each in enumerate(arrays)}
        row = Row(work, "runs/s", [], "eager PyTorch", [], 1, 0, TOLERANCE)
        return compare(options, row, model, inputs, peer)


def main() -> int:
    options = common_options(__doc__).parse_args()
    if options.device == "cpu":
        return report(options, [cpu_row(options, *sizes) for sizes in SENTENCES])
    rows = [
        cuda_row(options, f"MiniLM, {b} × {n}", encoders.seeded_minilm(), encoders.sentences(b, n))
        for b, n in SENTENCES
    ]
    rows += [
        cuda_row(options, f"ViT, {b}", encoders.vit(False), encoders.images(b)) for b in (1, 8)
    ]
    return report(options, rows)


if __name__ == "__main__":
    sys.exit(main())
