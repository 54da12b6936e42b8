"""What tenon-conformance tells its user."""

import hashlib
import json
import os
import platform
import shutil
import tempfile
import unittest
from datetime import datetime, timezone
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

from programs import CONFORMANCE, CPU, EXAMPLE, FAULTY, certify, certify_faulty, run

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
            ["--plugin", EXAMPLE, "--peak-bandwidth", "0"],
            ["--plugin", EXAMPLE, "--peak-f32", "nan"],
        ]:
            with self.subTest(arguments=arguments):
                done = run(CONFORMANCE, *arguments)
                self.assertEqual(done.returncode, 2)
                self.assertNotEqual(done.stderr, "")


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


class PageTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.json, self.html = self.folder / "report.json", self.folder / "report.html"

    def start(self, *options, plugin=EXAMPLE):
        return run(CONFORMANCE, "--plugin", plugin, "--filter", MATMUL, *options)

    def publish(self, *options, plugin=EXAMPLE):
        done = self.start("--json", self.json, *options, plugin=plugin)
        return done.returncode, json.loads(self.json.read_text(encoding="utf-8")), Page(self.html)

    def files(self):
        return {file.name for file in self.folder.iterdir()}

    def test_it_says_what_the_json_does(self):
        _, report, page = self.publish("--seed", "918273", "--setting", "flavour=mint")
        date = datetime.strptime(report["date"], "%Y-%m-%dT%H:%M:%S%z")
        self.assertLess(abs((datetime.now(timezone.utc) - date).total_seconds()), 120)
        self.assertIn(platform.release(), report["kernel"])
        for name in ["os", "kernel", "processor", "plugin_sha256", "device", "driver", "abi"]:
            self.assertNotEqual(report[name], "")
            self.assertIn(report[name], page.text)
        for words in [str(date.date()), "918273", "flavour=mint", "Any sizes", "Only a part"]:
            self.assertIn(words, page.text)
        self.assertEqual(report["profile_results"]["base"]["passed"], 1)
        self.assertNotIn("speed", report)

    def test_a_plugins_words_stay_text(self):
        markup = "</style></pre><script src='x'>&lt;"
        settings = [f"wraps={EXAMPLE}", "fault=gives_an_awkward_cause", f"note={markup}"]
        _, report, page = self.publish(*(f"--setting={each}" for each in settings), plugin=FAULTY)
        self.assertRegex(page.text, r'<a b="c"> & \]\]> \ufffd+ end')
        self.assertIn(markup, page.text)
        self.assertIn(report["cases"][0]["repeat"], page.text)
        self.assertIn("Not certified 1 case failed", page.text)
        self.assertEqual(page.tags & {"a", "script", "link", "img"}, set())
        self.assertEqual(page.attributes & {"src", "href"}, set())

    def test_a_plugin_that_does_not_open_gets_a_page(self):
        status, report, page = self.publish("--speed", plugin=FAULTY)
        self.assertEqual(status, 1)
        self.assertIn("did not open", page.text)
        self.assertNotIn("speed", report)

    def test_beside_the_json_it_replaces_only_an_earlier_page(self):
        self.publish("--seed", "918273")
        self.assertNotIn("918273", self.publish()[2].text)
        self.html.write_text("<!DOCTYPE html>\nmy own page")
        done = self.start("--json", self.json)
        self.assertEqual(done.returncode, 0)
        self.assertIn("--html", done.stderr)
        self.assertEqual(self.html.read_text(), "<!DOCTYPE html>\nmy own page")

    def test_it_gives_way_to_another_report(self):
        self.assertEqual(self.start("--json", self.html).returncode, 0)
        self.assertEqual(json.loads(self.html.read_text())["plugin"], "example")
        self.html.unlink()
        self.assertEqual(self.start("--json", self.json, "--junit", self.html).returncode, 0)
        self.assertEqual(ElementTree.parse(self.html).getroot().tag, "testsuite")

    def test_html_names_its_place(self):
        self.start("--html", self.folder / "alone.html")
        self.start("--json", self.json, "--html", self.folder / "other.html")
        self.assertEqual(self.files(), {"alone.html", "other.html", "report.json"})
        plugin = shutil.copy(EXAMPLE, self.folder)
        self.assertIn(
            "it is the file of the plugin", self.start("--html", plugin, plugin=plugin).stderr
        )

    @unittest.skipUnless(CPU, "the CPU plugin is not built")
    def test_each_kernel_is_a_share_of_a_roof_whose_source_is_given(self):
        peaks = ["--peak-bandwidth", "5000", "--peak-f16", "0.000001"]
        _, report, page = self.publish("--speed", *peaks, plugin=CPU)
        roofs = report["speed"]["roofline"]
        kernels = {each["name"]: each for each in report["speed"]["kernels"]}
        self.assertEqual([each["outcome"] for each in kernels.values()], ["passed"] * 8, kernels)
        self.assertEqual(roofs["bandwidth"], {"rate": 5e12, "source": "stated"})
        self.assertIn(roofs["f32"]["source"], ["processor", "kernel"])

        add, product = kernels["add"], kernels["matmul_f32"]
        rows, columns = map(int, add["inputs"].split()[-1].split("x"))
        self.assertAlmostEqual(add["share"] * 5e12 * add["seconds"] / (rows * columns), 12)
        size = int(product["inputs"].split("x")[-1])
        self.assertAlmostEqual(product["rate"] * product["seconds"] / size**3, 2)
        self.assertEqual(product["share"] is None, roofs["f32"]["source"] == "kernel")
        self.assertIn("Stated with --peak-bandwidth", page.text)
        self.assertEqual(page.text.count("no true peak"), 1)

    def test_a_wrong_kernel_gets_no_speed_and_changes_no_verdict(self):
        settings = ["--setting", f"wraps={EXAMPLE}", "--setting", "fault=skips_last_column"]
        words = ["--filter", "contract/table", "--speed", "--json", self.json]
        self.assertEqual(run(CONFORMANCE, "--plugin", FAULTY, *settings, *words).returncode, 0)
        kernels = {
            each["name"]: each for each in json.loads(self.json.read_text())["speed"]["kernels"]
        }
        outcomes = [kernels[name]["outcome"] for name in ["copy", "add", "matmul_f32", "attention"]]
        self.assertEqual(outcomes, ["passed", "failed", "failed", "unsupported"])
        self.assertNotIn("rate", kernels["add"])
        self.assertIn("element 4095 of row 0 of the result is", Page(self.html).text)
