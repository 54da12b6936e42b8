#!/usr/bin/env python3
"""Holds other ways of decoding on an NVIDIA GPU to bars against one sequence on the CUDA plugin.

    relative_speed.py --device cuda --models DIR

DIR holds 8b-q4_0.gguf, as for speed.py.
"""

import copy
import sys
from pathlib import Path

from speed import LOGIT_TOLERANCE, ROUNDS, Row, bench, common_options, logit_error, report

# The plugin, the sequences in a batch, and the bar.
WAYS = [("cuda", 16, 8.0), ("vulkan", 1, 0.5), ("opencl", 1, 0.5)]


def main() -> int:
    parser = common_options(__doc__)
    parser.add_argument("--models", type=Path, required=True)
    options = parser.parse_args()
    model = options.models / "8b-q4_0.gguf"
    rows = []
    for plugin, sequences, bar in WAYS:
        other = copy.copy(options)
        other.device = plugin
        work = f"decode, 8b q4_0, {sequences} on {plugin}"
        error = logit_error(other, model)
        rows.append(Row(work, "tokens/s", [], "1 on cuda", [], bar, error, LOGIT_TOLERANCE))
        words = ("model", model, "--prefill=0")
        for _ in range(ROUNDS):
            rows[-1].tenon += bench(other, *words, f"--sequences={sequences}")["decode_samples"]
            rows[-1].peer += bench(options, *words)["decode_samples"]
    return report(options, rows)


if __name__ == "__main__":
    sys.exit(main())
