#!/usr/bin/env python3
"""Times ONNX encoders beside their peers: ONNX Runtime on a CPU, and PyTorch on CUDA.

On a CPU it downloads MiniLM. On CUDA the weights are seeded. docs/speed.md has the method.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from probes import THREADS
from table import BUILD, HERE, Row, Table

sys.path.append(str(HERE.parent / "tests/python"))
import encoders  # noqa: E402

TENON = BUILD / "bin/tenon"
ROUNDS = 4
REPEATS = 30
TOLERANCE = 1e-3
F16_TOLERANCE = 1e-2  # of two sides that both round
SENTENCES = [(1, 16), (1, 128), (8, 128)]


def as_array(result: Any) -> Any:
    on_host = result if isinstance(result, np.ndarray) else result.cpu().numpy()
    return on_host.astype(np.float64)


def replayed(module: Any, tensors: list[Any]) -> Callable[[], Any]:
    """Runs a module on CUDA as one captured graph."""
    import torch

    graph = torch.cuda.CUDAGraph()
    with torch.no_grad():
        module(*tensors)
        with torch.cuda.graph(graph):
            result = module(*tensors)

    def peer() -> Any:
        graph.replay()
        torch.cuda.synchronize()
        return result

    return peer


def compare(
    options: argparse.Namespace,
    row: Row,
    model: Path,
    inputs: dict[str, Any],
    peer: Callable[[], Any],
    rounds: int = ROUNDS,
) -> Row:
    """`peer` waits for its result, and returns it."""
    with tempfile.TemporaryDirectory() as folder:
        given = []
        for name, array in inputs.items():
            np.save(f"{folder}/{name}.npy", array)
            given.append(f"--input={name}={folder}/{name}.npy")
        words = [str(model), *given, f"--device={options.device}", "--strict"]
        if not options.untuned:
            subprocess.run([TENON, "tune", *words], check=True, capture_output=True)
        subprocess.run([TENON, "exec", *words, f"--output-dir={folder}/out"], check=True)
        got = np.load(next(Path(folder, "out").iterdir()))
        expected = as_array(peer())
        row.error = float(np.linalg.norm(got - expected) / np.linalg.norm(expected))
        for _ in range(rounds):
            time.sleep(0.2)  # until the peer's threads stop spinning
            command = [str(TENON), "bench", "onnx", *words, "--json", f"--repeats={REPEATS}"]
            samples = json.loads(subprocess.check_output(command))["samples"]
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
    settings.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(model, settings)
    names = [port.name for port in session.get_inputs()]
    inputs = dict(zip(names, encoders.sentences(batch, length), strict=True))
    row = Row(f"MiniLM, {batch} × {length}", "runs/s", "ONNX Runtime", 1, 0, TOLERANCE)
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
        row = Row(work, "runs/s", "eager PyTorch", 1, 0, TOLERANCE)
        return compare(options, row, model, inputs, peer)


def f16_row(options: argparse.Namespace, work: str, module: Any, arrays: list[Any]) -> Row:
    import torch

    arrays = [each.astype(np.float16) if each.dtype == np.float32 else each for each in arrays]
    tensors = [torch.from_numpy(each).cuda() for each in arrays]
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        small = [each[:2] for each in arrays]
        model = encoders.export(module.half(), Path(folder, "model.onnx"), small, {0: "batch"})
        peer = replayed(module.cuda(), tensors)
        inputs = {f"input{number}": each for number, each in enumerate(arrays)}
        row = Row(f"{work} in f16", "runs/s", "PyTorch in a CUDA graph", 1.1, 0, F16_TOLERANCE)
        return compare(options, row, model, inputs, peer)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cpu", "cuda"), required=True)
    parser.add_argument("--untuned", action="store_true", help="tune nothing first")
    Table.add_options(parser)
    options = parser.parse_args()
    os.environ["TENON_TUNING_BUDGET"] = "0"
    table = Table(options)
    for b, n in SENTENCES if options.only.search("MiniLM") else ():
        if options.device == "cpu":
            table.add(cpu_row(options, b, n))
        else:
            arrays = encoders.sentences(b, n)
            table.add(cuda_row(options, f"MiniLM, {b} × {n}", encoders.seeded_minilm(), arrays))
    for b in (1, 8) if options.device == "cuda" and options.only.search("ViT") else ():
        table.add(cuda_row(options, f"ViT, {b}", encoders.vit(False), encoders.images(b)))
    if options.device == "cuda" and options.only.search("f16"):
        sentences = encoders.sentences(32, 128)
        table.add(f16_row(options, "BERT-base, 32 × 128", encoders.bert(), sentences))
        table.add(f16_row(options, "ViT-base, 32", encoders.vit(False), encoders.images(32)))
    return table.exit_status()


if __name__ == "__main__":
    sys.exit(main())
