#!/usr/bin/env python3
"""Holds Tenon to its speed bars, each measured beside its peer in one run.

    speed.py --device cuda --llama PREFIX

PREFIX has the include/ and lib/ of a llama.cpp for that device. --only matches works, as in
"decode, 8b q4_0", and kernels, as in fp8_matmul. docs/speed.md has the method.
"""

import argparse
import sys

import kernels  # first: it puts the build's Python package in reach
from against_blas import against_clblast, against_openblas
from against_torch import bf16_matmuls, causal_attention, few_rows, fp8_matmul, fused_rows
from language_models import BANDWIDTH, LLAMA, ONE_ON_CUDA, RELEASE, Work, add_options, model_rows
from sampling import sampling
from table import Table

VULKAN_MODELS = ("8b-q4_0", "8b-q4_k_m", "8b-f16", "1b-q4_0")
# A change may cost the GPU plugins 2% of the last release's speed.
KEPT = [
    Work(kind, model, tokens, {RELEASE: 0.98})
    for model in ("8b-q4_0", "8b-q4_k_m", "8b-f16")
    for kind, tokens in (("decode", 128), ("prefill", 512))
]
CPU_MODELS = ("1b-q4_0", "1b-q4_k_m", "1b-q8_0")

WORKS = {
    "cuda": [
        Work("decode", "8b-q4_0", 128, {LLAMA: 1.4}),
        Work("decode", "8b-q4_k_m", 128, {LLAMA: 1.4}),
        Work("decode", "8b-q8_0", 128, {LLAMA: 1.25}),
        Work("decode", "8b-f16", 128, {BANDWIDTH: 0.88}),
        Work("decode", "1b-bf16", 128, {BANDWIDTH: 0.72}),
        Work("decode", "1b-q4_0", 128, {LLAMA: 1.5}),
        *(
            Work("prefill", model, tokens, {LLAMA: bar})
            for model, bar in (("8b-q4_0", 2.0), ("8b-q4_k_m", 2.0), ("8b-f16", 1.3))
            for tokens in (512, 4096)
        ),
        Work("decode", "8b-q4_0", 128, {LLAMA: 1.4}, depth=8192),
        Work("decode", "8b-q4_0", 128, {ONE_ON_CUDA: 8.0}, sequences=16),
        Work("first token", "8b-q4_0", 32, {LLAMA: 1.0}),
        *KEPT,
    ],
    "vulkan": [
        Work("decode", VULKAN_MODELS[0], 128, {LLAMA: 1.2, ONE_ON_CUDA: 0.5}),
        *(Work("decode", model, 128, {LLAMA: 1.2}) for model in VULKAN_MODELS[1:]),
        *(Work("prefill", model, 512, {LLAMA: 1.1}) for model in VULKAN_MODELS),
        *KEPT,
    ],
    "opencl": [
        Work("decode", "8b-q4_0", 128, {LLAMA: 1.0, ONE_ON_CUDA: 0.5}),
        Work("prefill", "8b-q4_0", 512, {LLAMA: 0.5}),
        *KEPT,
    ],
    "cpu": [
        *(
            Work("decode", model, 32, {LLAMA: 1.15, BANDWIDTH: 0.85}, either=True)
            for model in CPU_MODELS
        ),
        *(Work("prefill", model, 128, {LLAMA: 1.2}) for model in CPU_MODELS),
        *(
            Work(kind, model, tokens, {RELEASE: 1.0}, int8=True)
            for model in CPU_MODELS
            for kind, tokens in (("decode", 32), ("prefill", 128))
        ),
    ],
}
KERNELS: dict[str, list[kernels.Rows]] = {
    "cuda": [bf16_matmuls, fp8_matmul, few_rows, causal_attention, fused_rows, sampling],
    "vulkan": [sampling],
    "opencl": [against_clblast, sampling],
    "cpu": [against_openblas],
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_options(parser)
    Table.add_options(parser)
    options = parser.parse_args()

    table = Table(options)
    works = [work for work in WORKS[options.device] if options.only.search(str(work))]
    for row in model_rows(options, works):
        table.add(row)
    for rows in KERNELS[options.device]:
        for row in rows(options) if options.only.search(rows.__name__) else ():
            table.add(row)
    return table.exit_status()


if __name__ == "__main__":
    sys.exit(main())
