"""Generated cases follow their seed, and a failure shrinks to a command that repeats it."""

import os
import re
import unittest
from pathlib import Path

from programs import CONFORMANCE, CPU, certify_faulty, run


def first_failure(fault, cases, *options, **wraps):
    verdict = certify_faulty(
        fault, "--filter", cases, "--fail-fast", "--jobs", "1", *options, **wraps
    )
    return next(case for case in verdict.report["cases"] if case["outcome"] == "failed")


def repeat(case):
    command = f"{case['repeat']} --shrink 0"
    return run("sh", "-c", command, PATH=f"{Path(CONFORMANCE).parent}:{os.environ['PATH']}")


class GeneratedTest(unittest.TestCase):
    def test_a_sequence_shrinks_to_a_few_calls(self):
        case = first_failure("watches_only_the_first_symbol", "sequences/bytes/")
        calls = case["message"].split("the calls:\n")[1].splitlines()
        self.assertLessEqual(len([call for call in calls if "launch" in call]), 2, calls)
        self.assertLessEqual(len(calls), 14, calls)
        again = repeat(case)
        self.assertEqual(again.returncode, 1)
        self.assertIn(case["message"].splitlines()[0], again.stdout)

    def test_a_request_shrinks_to_small_sizes_and_names_its_attributes(self):
        case = first_failure("ignores_offsets", "edges/reduce/length/4097")
        self.assertLessEqual(len(re.findall("=", case["repeat"].split("--choices")[1])), 2)
        self.assertIn("reduction=sum", case["message"])
        self.assertNotIn("4097", case["message"])

    def test_a_seed_gives_the_same_case_again_and_another_seed_another(self):
        cases = [
            first_failure("ignores_offsets", "random/matmul/1", "--shrink", "0", "--seed", seed)
            for seed in ("7", "7", "8")
        ]
        self.assertEqual(cases[0]["message"], cases[1]["message"])
        self.assertNotEqual(cases[0]["message"], cases[2]["message"])
        self.assertIn(cases[2]["message"].splitlines()[0], repeat(cases[2]).stdout)

    def test_failing_fast_leaves_the_other_cases_out(self):
        verdict = certify_faulty("ignores_offsets", "--fail-fast", "--shrink", "0")
        self.assertLess(len(verdict.outcomes), 1000)
        self.assertIs(verdict.report["certified"], False)
        self.assertEqual(verdict.status, 1)

    @unittest.skipUnless(CPU, "the CPU plugin is not built")
    def test_a_model_shows_the_run_and_the_step_that_went_wrong(self):
        case = first_failure("watches_only_the_first_symbol", "models/llama/q4_0", wraps=CPU)
        self.assertRegex(case["message"], r"(?s)in run 4, s0=1, s1=32.*attention")
