"""Each deliberate fault is caught by the case that is meant for it, and for the right reason."""

import unittest
from concurrent.futures import ThreadPoolExecutor

from programs import CPU, EXAMPLE, FUTURE, certify, certify_faulty

MAP = "map/shape/17x19"
MATMUL = "matmul/f32_f32/1x97x211"
VIEW = "map/view/f32/3x5x37"

# The fault, the case, and a pattern for the failure's message.
OVER_EXAMPLE = [
    ("skips_last_column", MATMUL, r"element \[0, 96\] of v. is -?nan"),
    ("writes_past_the_end", MAP, "a write outside an output: byte 1292 "),
    ("writes_before_the_start", MAP, "a write outside an output: byte -4 "),
    ("changes_an_input", MAP, "an input was changed"),
    ("sums_in_f16", "known/sum_past_f16/f32/1", "is inf, and should be 16777216"),
    ("sums_in_f16", MATMUL, r"element \[0, \d+\]"),
    ("sums_in_f16", "matmul/f32_f32/3x40x14336", r"element \[\d, \d+\]"),
    ("varies_between_runs", MATMUL, "different bits"),
    ("flushes_subnormal_inputs", "matmul/f32_f32/subnormal/1", " is 0,"),
    ("flushes_subnormal_inputs", "map/add/f32/edges", " is 0,"),
    ("flushes_subnormal_results", "map/multiply/f32/edges", " is -?0,"),
    ("ignores_strides", f"{VIEW}/input_transposed", r"element \[0, 0, 1\]"),
    ("ignores_strides", f"{VIEW}/output_padded", r"element \[0, 1, 0\]"),
    ("ignores_strides", "matmul/f32_f32/view/right_padded/1", r"element \[0, 1\]"),
    ("ignores_offsets", MAP, r"element \[\d+, \d+\]"),
    ("assumes_aligned_offsets", f"{VIEW}/input_misaligned", r"element \[0, 0, 0\]"),
    ("ignores_fill_offsets", "contract/transfers/7_at_6", "byte 0 of the buffer"),
    ("declines_what_it_proposed", MAP, "it was proposed, but then"),
    ("declines_a_claimed_type", "map/cast/f32_to_f8_e4m3", "the device claims this"),
    ("accepts_an_unknown_op", "contract/unknown/op", "accepted what it cannot know"),
    ("needs_a_missing_feature", MAP, "needs a feature that the device lacks"),
    ("wrong_in_one_candidate", MATMUL, "candidate second\n"),
    ("claims_a_missing_feature", "contract/device/features", "cooperative matrices"),
    ("overruns_a_short_struct", "contract/structs/device_info", "wrote past a struct"),
    ("gives_no_cause", "contract/unknown/op", "without giving its cause"),
    ("gives_no_cause", "contract/buffers/out_of_memory", "take_error"),
    ("gives_no_cause_for_a_write", "contract/transfers/out_of_range", "write .* cause"),
    ("gives_no_cause_for_a_missing_device", "contract/device/missing", "device_info .* cause"),
    ("signals_events_early", "contract/events/across_queues", r"element \[0\]"),
    ("signals_events_early", "contract/events/on_the_host", r"element \[0\]"),
    ("claims_atomics", "features/atomics", "claims this feature"),
    ("claims_the_device_scope", "features/device_memory_scope", "claims this feature"),
    ("claims_ray_queries", "features/ray_query", "builds no scenes"),
    ("finishes_early", "contract/queues/finish", r"element \[0\]"),
    ("reads_a_source_late", "contract/transfers/source_is_free", "byte 0 of the buffer"),
    ("keeps_one_binding_a_kernel", "many/buffers_and_bindings", "byte 0 of the buffer is 0,"),
    ("overruns_its_ring_of_launches", "many/launches", "byte 0 of the buffer"),
    ("writes_one_staging_buffer", "long/transfers/24_bits/0", "after a write of 16777217 bytes"),
    ("frees_no_buffer", "leaks/buffers/idle", r"keeps \d+ bytes"),
]

OVER_CPU = [
    ("runs_while_recording", "extensions/replay/state", "download"),
    ("drops_the_plane_barrier", "program/sync/plane/shared/64", r"element \[\d+\]"),
    ("drops_the_cube_barrier", "program/sync/cube/shared/64", r"element \[\d+\]"),
    ("drops_the_device_barrier", "program/sync/device/shared/64", r"element \[\d+\]"),
    ("forgets_a_sticky_error", "extensions/faults/sticky", "queue_finish returned status 0"),
]


class FaultsTest(unittest.TestCase):
    def expect_caught(self, rows, wraps):
        controls = sorted({(None, case) for _, case, _ in rows})
        with ThreadPoolExecutor(4) as pool:
            runs = {
                (fault, case): pool.submit(certify_faulty, fault, "--filter", case, wraps=wraps)
                for fault, case, *_ in controls + rows
            }
        for fault, case in controls:
            with self.subTest(fault=fault, case=case):
                verdict = runs[fault, case].result()
                self.assertEqual(verdict.outcomes, {case: "passed"}, verdict.output)
                self.assertEqual(verdict.status, 0)
        for fault, case, message in rows:
            with self.subTest(fault=fault, case=case):
                verdict = runs[fault, case].result()
                self.assertEqual(verdict.outcomes, {case: "failed"}, verdict.output)
                self.assertRegex(verdict.report["cases"][0]["message"], message)
                self.assertEqual(verdict.status, 1)

    def expect_the_run_goes_on(self, fault, outcome, message, *options):
        """The fault is in `copy`, which the first of these cases uses and the last does not."""
        options = ("--filter", "contract/buffers/", "--jobs", "1", *options)
        verdict = certify_faulty(fault, *options)
        self.assertEqual(verdict.outcomes["contract/buffers/out_of_memory"], outcome)
        self.assertEqual(verdict.outcomes["contract/buffers/apart"], "passed")
        self.assertRegex(verdict.report["cases"][0]["message"], message)
        self.assertEqual(verdict.report["counts"][outcome], 1)
        self.assertEqual(verdict.status, 1)

    def test_faults_in_what_is_required_are_caught(self):
        self.expect_caught(OVER_EXAMPLE, EXAMPLE)

    @unittest.skipUnless(CPU, "the CPU plugin is not built")
    def test_faults_in_extensions_and_programs_are_caught(self):
        self.expect_caught(OVER_CPU, CPU)

    def test_a_fault_at_one_schedule_is_caught(self):
        for fault, tile in [("wrong_at_the_smallest_tile", 1), ("wrong_at_the_largest_tile", 16)]:
            verdict = certify_faulty(fault, "--filter", "matmul/f32_f32/", "--fail-fast")
            self.assertIn(f"candidate tiled tile={tile}\n", verdict.output)
            self.assertEqual(verdict.status, 1)

    def test_a_crash_is_a_result(self):
        self.expect_the_run_goes_on("crashes", "crashed", "Segmentation fault")

    def test_an_exit_with_status_zero_is_a_crash(self):
        self.expect_the_run_goes_on("exits", "crashed", "exited with status 0")

    def test_a_hang_is_a_result(self):
        self.expect_the_run_goes_on("hangs", "timed_out", "within 2 s", "--timeout", "2")

    def test_declining_everything_earns_nothing(self):
        verdict = certify_faulty("declines_everything", "--profile", "base")
        self.assertEqual(verdict.outcomes[MATMUL], "unsupported")
        self.assertEqual(set(verdict.outcomes.values()), {"passed", "unsupported"})
        self.assertEqual(verdict.report["profiles"], [])
        self.assertIs(verdict.report["certified"], False)
        self.assertRegex(verdict.output, "base +not earned")
        self.assertEqual(verdict.status, 1)

    def test_a_future_major_version_is_refused(self):
        verdict = certify(FUTURE)
        self.assertEqual(verdict.outcomes, {"contract/table": "failed"})
        self.assertRegex(verdict.report["cases"][0]["message"], r"speaks ABI \d+, and the suite")
        self.assertIs(verdict.report["certified"], False)
        self.assertEqual(verdict.status, 1)
