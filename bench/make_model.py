#!/usr/bin/env python3
"""Writes a GGUF file of seeded random weights in a real model's shape.

    make_model.py 8b q4_k_m 8b-q4_k_m.gguf

Random layers that each add as much as they read amplify every rounding, so that two right runtimes
disagree by a fifth. Here, as in a trained model, each layer adds a small share: all together add as
much variance as the embedding has. Rounding then moves the logits by about 1%, and a missing layer
by several times that. The file has a tokenizer and a chat template, and llama.cpp reads it too.
"""

import argparse
import dataclasses
import os
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from made_up_tokenizer import add_tokenizer
from model_shapes import SHAPES, Shape
from model_tensors import MIXES, weights_of
from random_weights import Weight, draw


def add_settings(writer: gguf.GGUFWriter, shape: Shape) -> None:
    writer.add_name("random weights")
    setters: dict[type, Callable[[str, Any], None]] = {
        int: writer.add_uint32,
        float: writer.add_float32,
        str: writer.add_string,
        list: writer.add_array,
    }
    for key, value in shape.settings().items():
        setters[type(value)](f"{shape.architecture}.{key}", value)


def append_tensors(path: Path, weights: list[Weight]) -> None:
    """On all cores, each tensor at its place."""

    def write(tensor: Callable[[], Any], offset: int) -> None:
        with path.open("r+b") as file:
            file.seek(offset)
            file.write(tensor())

    def aligned(size: int) -> int:
        return int(gguf.GGUFWriter.ggml_pad(size, gguf.GGUF_DEFAULT_ALIGNMENT))

    random, offset = np.random.default_rng(0), aligned(path.stat().st_size)
    os.truncate(path, offset + sum(aligned(each.byte_count()) for each in weights))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as threads:
        writes = []
        for each in weights:
            writes.append(threads.submit(write, draw(each, random), offset))
            offset += aligned(each.byte_count())
        for done in writes:
            done.result()


def make_model(shape: Shape, mix: str, path: Path) -> None:
    weights = list(weights_of(shape, mix))
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        writer = gguf.GGUFWriter(draft, shape.architecture)
        add_settings(writer, shape)
        add_tokenizer(writer, shape.vocabulary)
        for each in weights:
            writer.add_tensor_info(
                each.name, each.shape, np.dtype("f"), each.byte_count(), each.type
            )
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        writer.close()
        append_tensors(draft, weights)
        draft.rename(path)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("type", choices=MIXES, type=str.lower)
    parser.add_argument("output", type=Path)
    parser.add_argument("--layers", type=int, help="fewer than the real model has")
    options = parser.parse_args()
    if options.output.exists():
        parser.error(f"{options.output} exists: remove it, or name another file")
    shape = SHAPES[options.shape]
    if options.layers is not None:
        if options.layers < 1:
            parser.error("--layers must be at least 1")
        shape = dataclasses.replace(shape, layers=options.layers)
    make_model(shape, options.type, options.output)


if __name__ == "__main__":
    main()
