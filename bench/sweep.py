#!/usr/bin/env python3
"""Looks for cliffs: times each type of weights, and prompts of each length, beside llama.cpp.

    sweep.py --device cuda --llama PREFIX --chart sweep.svg

PREFIX is as for speed.py. --only matches works, as in "decode, 8b iq3_s", or "every length".
"""

import argparse
import contextlib
import statistics
import sys

from language_models import CHUNKS, LLAMA, Match, Work, add_options, model_rows
from random_weights import TYPES
from table import Row, Table

QUANTIZED = [name for each in TYPES if "16" not in (name := each.name.lower())]
CODEBOOKS = ("iq1", "iq2", "iq3")
SHORT_PROMPTS = ((2, 0), (8, 0), (17, 0), (32, 8192))  # tokens, and the depth before them
LONGER_PROMPTS = (33, 65, 129, 257)  # each is just above a range of sizes
LENGTHS = range(4, 601)
STEEPEST_STEP = 1.3


def type_works(device: str, name: str) -> list[Work]:
    if device == "cpu":
        return [
            Work("decode", f"1b-{name}", 32, {LLAMA: 1.0}),
            Work("prefill", f"1b-{name}", 128, {LLAMA: 1.0}),
        ]
    decode, prefill = 1.0, 1.0
    if device == "cuda":
        decode, prefill = 1.15 if name.startswith(CODEBOOKS) else 1.3, 2.0
    works = [Work("decode", f"8b-{name}", 128, {LLAMA: decode})]
    if device != "opencl":
        works.append(Work("prefill", f"8b-{name}", 512, {LLAMA: prefill}))
    return works


def length_works(device: str) -> list[Work]:
    model = "8b-q4_k_m"
    short, longer = (1.5, 2.5) if device == "cuda" else (1.0, 1.0)
    prompts = [
        *(Work("prefill", model, tokens, {LLAMA: longer}) for tokens in LONGER_PROMPTS),
        *(Work("prefill", model, tokens, {LLAMA: short}, depth) for tokens, depth in SHORT_PROMPTS),
    ]
    batches = [
        Work("decode", model, 32, {LLAMA: bar}, 512, sequences)
        for sequences, bar in ((24, 2.0), (64, 3.2), (128, 3.5))
    ]
    return {
        "cuda": prompts + batches,
        "vulkan": [Work("decode", model, 128, {LLAMA: 1.35}), *prompts],
    }.get(device, [])


def prompt_seconds(options: argparse.Namespace, model: str) -> dict[int, float]:
    """The median of three passes over all lengths, after one that makes the plans."""
    with contextlib.ExitStack() as stack:
        work = Work("prefill", model, LENGTHS[-1], {})
        side = Match(options, model, False, stack).ready("Tenon", work, CHUNKS[0])
        passes = [[side.ask("prefill", length) for length in LENGTHS] for _ in range(4)]
    return dict(zip(LENGTHS, map(statistics.median, zip(*passes[1:], strict=True)), strict=True))


def steepest_step(device: str, seconds: dict[int, float]) -> Row:
    length = max(LENGTHS[1:], key=lambda length: seconds[length] / seconds[length - 1])
    work = f"{device}: the steepest step, a prompt of {length}"
    row = Row(work, "prompts/s", "one token shorter", 1 / STEEPEST_STEP)
    row.tenon, row.peer = [1 / seconds[length]], [1 / seconds[length - 1]]
    return row


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_options(parser)
    Table.add_options(parser)
    options = parser.parse_args()
    device, table = options.device, Table(options)

    works = [work for name in QUANTIZED for work in type_works(device, name)] + length_works(device)
    for row in model_rows(options, [work for work in works if options.only.search(str(work))]):
        table.add(row)
    if device != "opencl" and options.only.search("every length"):
        table.seconds = prompt_seconds(options, "1b-q4_k_m" if device == "cpu" else "8b-q4_k_m")
        table.add(steepest_step(device, table.seconds))
    return table.exit_status()


if __name__ == "__main__":
    sys.exit(main())
