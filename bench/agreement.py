#!/usr/bin/env python3
"""Shows that the benchmarks' check of logits notices a missing layer.

    agreement.py MODEL.gguf [--device cuda]

In a copy of the model, each layer's attention, its feed-forward part and then both are left out.
The exit status is 1 if any such copy still agrees with the model.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from table import BUILD

CHECKED_TOKENS = 32
TOLERANCE = 3e-2
# The matrices through which each part adds to the residual stream.
PARTS = {
    "attention": ["attn_output"],
    "feed-forward": ["ffn_down"],
    "both": ["attn_output", "ffn_down"],
}


def last_logits(model: Path, vocabulary: int, *options: str) -> Any:
    """After the first tokens of contender.c's prompt."""
    tokens = ",".join(str((1000 + 7919 * i) % vocabulary) for i in range(CHECKED_TOKENS))
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "logits.npy")
        command = [BUILD / "bin/tenon", "logits", model, "--tokens", tokens, "--output", output]
        subprocess.run([*map(str, command), "--strategy=default", *options], check=True)
        return np.load(output)[-1]


def exact_logits(model: Path, vocabulary: int) -> Any:
    """By the CPU with nothing rounded. They are kept beside the model."""
    kept = model.with_suffix(".logits.npy")
    if not kept.exists() or kept.stat().st_mtime < model.stat().st_mtime:
        exactly = ("--device=cpu", "--precision=exact", "--cache-type=f32")
        np.save(kept, last_logits(model, vocabulary, *exactly))
    return np.load(kept)


def relative_error(logits: Any, exact: Any) -> float:
    return float(np.linalg.norm(logits - exact) / np.linalg.norm(exact))


def error_on(model: Path, device: str) -> float:
    vocabulary = gguf.GGUFReader(model).fields["llama.vocab_size"].contents()
    logits = last_logits(model, vocabulary, f"--device={device}", "--strict")
    return relative_error(logits, exact_logits(model, vocabulary))


def errors_without_each_layer(model: Path, device: str) -> list[list[float]]:
    """For each layer, an error for each of PARTS."""
    with tempfile.TemporaryDirectory(dir=model.parent) as folder:
        copy = Path(shutil.copy(model, folder))
        tensors = {each.name: each.data for each in gguf.GGUFReader(copy, "r+").tensors}
        vocabulary = len(tensors["token_embd.weight"])
        exact = exact_logits(model, vocabulary)

        def error_without(layer: int, names: list[str]) -> float:
            matrices = [tensors[f"blk.{layer}.{name}.weight"] for name in names]
            saved = [matrix.copy() for matrix in matrices]
            for matrix in matrices:
                matrix[:] = 0
            logits = last_logits(copy, vocabulary, f"--device={device}")
            for matrix, values in zip(matrices, saved, strict=True):
                matrix[:] = values
            return relative_error(logits, exact)

        layers = sum(name.endswith(".ffn_down.weight") for name in tensors)
        return [[error_without(i, names) for names in PARTS.values()] for i in range(layers)]


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", type=Path)
    parser.add_argument("--device", default="cpu")
    parser.add_argument(
        "--whole", action="store_true", help="check instead that the whole model agrees"
    )
    options = parser.parse_args()
    if options.whole:
        error = error_on(options.model, options.device)
        print(f"the logits on {options.device} are {error:.2%} from the exact ones")
        return 0 if error <= TOLERANCE else 1
    errors = errors_without_each_layer(options.model, options.device)
    print("| Layer | " + " | ".join(f"Without {part}" for part in PARTS) + " |")
    print("|---" * (len(PARTS) + 1) + "|")
    for layer, row in enumerate(errors):
        print(f"| {layer} | " + " | ".join(f"{error:.1%}" for error in row) + " |")
    return 0 if all(error > TOLERANCE for row in errors for error in row) else 1


if __name__ == "__main__":
    sys.exit(main())
