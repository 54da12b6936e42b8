"""Models that are named by their place on the Hugging Face hub."""

import os
import subprocess

from . import _native
from .program import PROGRAM


def located(model: str | os.PathLike[str]) -> bytes:
    """The program does the downloading, and shows its progress."""
    if not os.fspath(model).startswith("hf:"):
        return os.fsencode(model)
    done = subprocess.run([PROGRAM, "download", model], stdout=subprocess.PIPE, check=False)
    if done.returncode != 0:
        raise _native.Error(f"{model} could not be downloaded: standard error has the cause")
    return done.stdout.removesuffix(b"\n")
