#!/usr/bin/env python3
"""How time and memory grow with a job ten times as large, and what refusing a file costs.

Each job is a process on the CPU. docs/speed.md has the method.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "tests/python"))

TENON = Path(os.environ.get("TENON_TEST_BUILD", HERE.parent / "build")) / "bin/tenon"
ON_CPU = ["--device", "cpu", "--threads", "1", "--strategy", "default"]
ENCODE = """import sys, tenon
tenon._native.Tokenizer.open(sys.argv[1].encode()).encode(open(sys.argv[2]).read())"""

Command = list[object]


def onnx_graph(folder: Path, size: int) -> Command:
    import numpy as np
    from onnx_sessions import write_model

    steps = (
        f"a{i} = MatMul(x{i}, w)  b{i} = Tanh(a{i})  c{i} = Softmax(b{i})  "
        f"x{i + 1} = Add(x{i}, c{i})"
        for i in range(size // 4)
    )
    text = f"(float[4, 8] x0) => (float[4, 8] x{size // 4}) {{ {' '.join(steps)} }}"
    np.save(folder / "x.npy", np.ones((4, 8), np.float32))
    path = write_model(folder / "model.onnx", text, w=np.ones((8, 8), np.float32))
    return [TENON, "exec", path, f"--input=x0={folder}/x.npy", "--output-dir", folder, *ON_CPU]


def language_model(folder: Path, layers: int, tokens: int) -> Command:
    import small_models

    model = small_models.make("llama3", num_hidden_layers=layers, max_position_embeddings=1 << 15)
    path = small_models.write_gguf(model, folder / "model.gguf")
    ids = ",".join(map(str, small_models.tokens(tokens)))
    return [TENON, "logits", path, "--tokens", ids, "--output", folder / "logits.npy", *ON_CPU]


def text_of(piece: str) -> Callable[[Path, int], Command]:
    def make(folder: Path, size: int) -> Command:
        import small_tokenizers

        small_tokenizers.byte_level("llama-bpe").save(str(folder / "tokenizer.json"))
        text = piece or "\n".join(small_tokenizers.lines())
        (folder / "text").write_text((text * (size // len(text) + 1))[:size])
        return [sys.executable, "-c", ENCODE, folder / "tokenizer.json", folder / "text"]

    return make


class Job(NamedTuple):
    make: Callable[[Path, int], Command]
    least: int  # its cost is taken as that of starting
    usual: int
    most_time: float = 15  # the growth that it needs, and half as much again


JOBS = {
    "nodes of an ONNX graph": Job(onnx_graph, 4, 4000),
    "layers of a model": Job(lambda folder, size: language_model(folder, size, 8), 1, 32),
    # Attention needs the square.
    "tokens of a prompt": Job(lambda folder, size: language_model(folder, 8, size), 1, 2000, 150),
    "characters of text": Job(text_of(""), 1, 1_000_000),
    "characters in one word": Job(text_of("the"), 1, 1_000_000),
    "spaces in a row": Job(text_of(" "), 1, 1_000_000),
    "starts of a special token": Job(text_of("<|im_"), 1, 1_000_000),
}
MOST_MEMORY = 15
MOST_REFUSAL = (1, 200)


def cost(folder: str, *what: object) -> tuple[float, float]:
    """The least seconds and MB of three runs. A child starts with its parent's peak of memory, so
    another process makes the files."""
    words = [sys.executable, __file__, "--make", folder, *map(str, what)]
    command = json.loads(subprocess.check_output(words, stderr=subprocess.DEVNULL).splitlines()[-1])
    runs = []
    for _ in range(3):
        child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode != (0 if what[0] in JOBS else 1):
            raise RuntimeError(f"{what} ended with {child.returncode}")
        runs.append((usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6))
    return min(runs)


def main() -> int:
    import oversized

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--make", nargs="+", help=argparse.SUPPRESS)
    if wanted := parser.parse_args().make:
        place, name = Path(wanted[0]), wanted[1]
        made = (
            JOBS[name].make(place, int(wanted[2]))
            if name in JOBS
            else [TENON, *oversized.command(name, place)]
        )
        print(json.dumps([str(word) for word in made]))
        return 0
    held = True
    with tempfile.TemporaryDirectory() as folder:
        for name, job in JOBS.items():
            start, usual, large = (
                cost(folder, name, n) for n in (job.least, job.usual, 10 * job.usual)
            )
            time, memory = ((large[i] - start[i]) / (usual[i] - start[i]) for i in range(2))
            held &= time <= job.most_time and memory <= MOST_MEMORY
            print(
                f"{10 * job.usual:,} {name}: {large[0]:.1f} s and {large[1]:.0f} MB, "
                f"{time:.1f} and {memory:.1f} times those of a tenth "
                f"(bars {job.most_time} and {MOST_MEMORY})",
                flush=True,
            )
    refusals = {}
    for name in oversized.CASES:
        with tempfile.TemporaryDirectory() as folder:
            refusals[name] = cost(folder, name)
    for i, unit in enumerate(("s", "MB")):
        figure, name = max((each[i], name) for name, each in refusals.items())
        held &= figure < MOST_REFUSAL[i]
        print(f"the costliest refusal: {figure:.2f} {unit}, {name} (bar {MOST_REFUSAL[i]})")
    return 0 if held else 1


if __name__ == "__main__":
    sys.exit(main())
