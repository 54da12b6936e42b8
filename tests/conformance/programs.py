"""The programs and plugins under test, whose paths CMakeLists.txt puts in the environment."""

import json
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

CONFORMANCE = os.environ["TENON_TEST_CONFORMANCE"]
EXAMPLE = os.environ["TENON_TEST_EXAMPLE"]
FAULTY = os.environ["TENON_TEST_FAULTY"]
FUTURE = os.environ["TENON_TEST_FUTURE"]
TINY = os.environ["TENON_TEST_TINY"]
# A build may lack these two.
CPU = os.environ.get("TENON_TEST_CPU")
TENON = os.environ.get("TENON_TEST_PROGRAM")


def run(*command, **environment):
    return subprocess.run(
        command,
        env={**os.environ, **environment},
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=120,
        check=False,
    )


@dataclass
class Verdict:
    status: int
    output: str
    report: dict
    junit: bytes

    @property
    def outcomes(self):
        return {case["name"]: case["outcome"] for case in self.report["cases"]}


def certify(plugin, *options):
    with tempfile.TemporaryDirectory() as folder:
        report, junit = Path(folder, "report.json"), Path(folder, "report.xml")
        done = run(CONFORMANCE, "--plugin", plugin, "--json", report, "--junit", junit, *options)
        if not report.exists():
            raise AssertionError(f"no report was written: {done.stderr}")
        text = report.read_text(encoding="utf-8")
        return Verdict(done.returncode, done.stdout, json.loads(text), junit.read_bytes())


def certify_faulty(fault, *options, wraps=EXAMPLE):
    """With a fault of None, the wrapper only forwards."""
    settings = ["--setting", f"wraps={wraps}"] + (["--setting", f"fault={fault}"] if fault else [])
    return certify(FAULTY, *settings, *options)
