"""The `tenon` command, which is the program that the package carries."""

import os
import sys
from pathlib import Path

PROGRAM = Path(__file__).parent / "bin/tenon"


def main() -> None:
    os.execv(PROGRAM, ["tenon", *sys.argv[1:]])
