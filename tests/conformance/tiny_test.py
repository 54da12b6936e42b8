"""A plugin in plain C99, with an older and shorter table, works whichever compiler built it."""

import json
import os
import shutil
import tempfile
import unittest
from pathlib import Path

from programs import TENON, TINY, certify, run

SDK = Path(__file__).resolve().parents[2] / "sdk"


def other_compiler():
    own = os.path.realpath(os.environ["TENON_TEST_C_COMPILER"])
    found = filter(None, map(shutil.which, ["clang", "/usr/bin/cc"]))
    return next((path for path in found if os.path.realpath(path) != own), None)


class TinyTest(unittest.TestCase):
    plugin = TINY

    def test_it_keeps_the_contract(self):
        verdict = certify(self.plugin, "--filter", "contract/")
        self.assertEqual(verdict.status, 0, verdict.output)
        for group in ["table", "transfers/", "buffers/", "device/", "unknown/"]:
            cases = verdict.outcomes.items()
            outcomes = {outcome for name, outcome in cases if name.startswith(f"contract/{group}")}
            self.assertEqual(outcomes, {"passed"}, group)
        self.assertRegex(verdict.report["abi"], r"^\d+\.0$")

    def test_it_declines_with_a_reason(self):
        (case,) = certify(self.plugin, "--filter", "map/shape/7").report["cases"]
        self.assertEqual(case["outcome"], "unsupported")
        self.assertIn("implements no op", case["message"])

    @unittest.skipUnless(TENON, "the tenon program is not built")
    def test_the_runtime_lists_its_device(self):
        with tempfile.TemporaryDirectory() as folder:
            shutil.copy(self.plugin, folder)
            done = run(TENON, "devices", "--json", TENON_PLUGIN_PATH=folder)
        self.assertEqual(done.returncode, 0, done.stderr)
        classes = {device["id"]: device["class"] for device in json.loads(done.stdout)["devices"]}
        self.assertEqual(classes.get("tiny:0"), "software", done.stdout)


@unittest.skipUnless(other_compiler(), "there is no second C compiler")
class TinyByAnotherCompilerTest(TinyTest):
    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        cls.plugin = Path(folder.name, "libtenon_tiny.so")
        flags = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC"]
        source = SDK / "examples/tiny/tiny.c"
        done = run(other_compiler(), *flags, "-I", SDK / "include", source, "-o", cls.plugin)
        if done.returncode != 0:
            raise AssertionError(done.stderr)
