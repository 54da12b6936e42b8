"""What tenon-conformance tells its user."""

import hashlib
import os
import shutil
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

from programs import CONFORMANCE, EXAMPLE, certify, certify_faulty, run

MATMUL = "matmul/f32_f32/1x97x211"


class ReportsTest(unittest.TestCase):
    def test_json_names_what_was_tested(self):
        report = certify(EXAMPLE, "--filter", MATMUL).report
        digest = hashlib.sha256(Path(EXAMPLE).read_bytes()).hexdigest()
        self.assertEqual(report["plugin_sha256"], digest)
        self.assertEqual(report["plugin"], "example")
        self.assertEqual(report["device"], "Example loops")
        self.assertEqual(report["driver"], "example 1")
        self.assertEqual(report["suite_version"], run(CONFORMANCE, "--version").stdout.strip())

    def test_json_counts_each_outcome(self):
        verdict = certify_faulty("crashes", "--filter", "contract/buffers/")
        counts = {"passed": 2, "failed": 0, "unsupported": 0, "crashed": 1, "timed_out": 0}
        self.assertEqual(verdict.report["counts"], counts)

    def test_passing_a_part_of_the_suite_earns_nothing(self):
        verdict = certify(EXAMPLE, "--filter", MATMUL)
        self.assertEqual(verdict.outcomes, {MATMUL: "passed"})
        self.assertIs(verdict.report["certified"], False)
        self.assertEqual(verdict.report["profiles"], [])

    def test_reports_are_well_formed_whatever_a_plugin_says(self):
        verdict = certify_faulty("gives_an_awkward_cause", "--filter", MATMUL)
        suite = ElementTree.fromstring(verdict.junit)
        self.assertEqual((suite.get("tests"), suite.get("failures")), ("1", "1"))
        self.assertEqual(suite.find("testcase").get("name"), MATMUL)
        cause = r'<a b="c"> & \]\]> .+ end'
        self.assertRegex(suite.find("testcase/failure").get("message"), cause)
        self.assertRegex(verdict.report["cases"][0]["message"], cause)

    def test_junit_has_a_crash_as_an_error_and_a_declined_case_as_skipped(self):
        for fault, case, element, count in [
            ("crashes", "contract/transfers/7_at_6", "error", "errors"),
            ("declines_everything", MATMUL, "skipped", "skipped"),
        ]:
            suite = ElementTree.fromstring(certify_faulty(fault, "--filter", case).junit)
            self.assertEqual([child.tag for child in suite.find("testcase")], [element])
            self.assertEqual(suite.get(count), "1")

    def test_a_failure_shows_the_first_wrong_element(self):
        verdict = certify_faulty("skips_last_column", "--filter", "matmul/f32_f32/13x7x1")
        self.assertRegex(verdict.output, r"element \[0, 6\] of v. is \S+, and should be -?\d")

    def test_the_repeat_command_runs_that_case_alone(self):
        # This name begins several others, and the shell must get the folder's name as one word.
        case = "map/shape/3"
        with tempfile.TemporaryDirectory(prefix="it's a $folder ") as folder:
            wraps = shutil.copy(EXAMPLE, folder)
            verdict = certify_faulty("changes_an_input", "--filter", case, wraps=wraps)
            command = verdict.report["cases"][0]["repeat"]
            path = f"{Path(CONFORMANCE).parent}:{os.environ['PATH']}"
            again = run("sh", "-c", command, PATH=path)
        self.assertIn(f"repeat: {command}\n", verdict.output)
        self.assertIn(f"failed: {case}\n    an input was changed", again.stdout)
        self.assertIn("\n0 passed, 1 failed, 0 unsupported, 0 crashed, 0 timed_out", again.stdout)
        self.assertEqual(again.returncode, 1)

    def test_wrong_usage_exits_with_2(self):
        for arguments in [
            [],
            ["--plugin", f"{EXAMPLE}.missing"],
            ["--plugin", EXAMPLE, "--no-such-option"],
            ["--plugin", EXAMPLE, "--profile", "no_such_profile"],
            ["--plugin", EXAMPLE, "--filter", "no/such/case"],
            ["--plugin", EXAMPLE, "--setting", "no_value"],
            ["--plugin", EXAMPLE, "--timeout", "0"],
        ]:
            with self.subTest(arguments=arguments):
                done = run(CONFORMANCE, *arguments)
                self.assertEqual(done.returncode, 2)
                self.assertNotEqual(done.stderr, "")
