"""ONNX's own node tests: each passes or is refused. Run this file to rewrite the docs' table."""

import itertools
import os
import re
import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases
from onnx.reference import ReferenceEvaluator
from onnx_sessions import OnnxSession, supported_ops
from programs import DEVICE, SOURCE, as_json

LONG = "TENON_TEST_LONG" in os.environ
# Their stored outputs are missed, and they are not counted as passed. docs/onnx.md says why.
DISPUTED = re.compile(
    r"test_(logsoftmax_small_log_probability_float.._.*_expanded.*"
    r"|dft_inverse(_opset19)?|averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True)"
)
# Their stored outputs are draws of NumPy's, so they are left out.
RANDOM = re.compile(r"test_bernoulli.*")
PAGE = SOURCE / "docs/onnx.md"


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [case for case in collect_testcases(None) if not RANDOM.fullmatch(case.name)]


def as_array(value):
    is_proto = isinstance(value, onnx.TensorProto)
    return onnx.numpy_helper.to_array(value) if is_proto else np.asarray(value)


def difference(case, got, expected):
    """By the rules of ONNX's own runner, whose tolerance for bf16 is two steps."""
    if got.dtype != expected.dtype or got.shape != expected.shape:
        return f"{got.dtype}{got.shape} is not {expected.dtype}{expected.shape}"
    if got.dtype.kind in "biu":
        return None if np.array_equal(got, expected) else "integers differ"
    relative = max(case.rtol, 2**-6) if got.dtype.name == "bfloat16" else case.rtol
    got, expected = got.astype(np.float64), expected.astype(np.float64)
    wrong = ~np.isclose(got, expected, relative, case.atol, equal_nan=True)
    return f"{got[wrong][:3]} is not {expected[wrong][:3]}" if wrong.any() else None


def faults_of(case, got, expected):
    pairs = zip(got, map(as_array, expected), strict=True)
    return [fault for pair in pairs if (fault := difference(case, *pair))]


def a_peer_gives(case, inputs, got):
    """Whether ONNX's own evaluator, ONNX Runtime or NumPy in f64 gives Tenon's answer."""
    feed = dict(zip((port.name for port in case.model.graph.input), inputs, strict=True))
    if case.name.startswith("test_dft_inverse"):
        exact = np.fft.ifft(inputs[0].astype(np.float64) @ [1, 1j], axis=1)
        return not faults_of(case, got, [np.stack([exact.real, exact.imag], -1).astype(np.float32)])
    if not faults_of(case, got, ReferenceEvaluator(case.model).run(None, feed)):
        return True
    peer = pytest.importorskip("onnxruntime").InferenceSession(case.model.SerializeToString())
    return not faults_of(case, got, peer.run(None, feed))


def outcomes(cases, device, folder):
    """The names that pass, and the causes for those that are refused and those that are wrong."""
    passed, refused, wrong = set(), {}, {}
    for case in cases:
        onnx.save(case.model, folder / "case.onnx")
        ((inputs, expected),) = case.data_sets
        try:
            got = OnnxSession(folder / "case.onnx", device)(*map(as_array, inputs))
        except RuntimeError as error:
            refused[case.name] = str(error)
            continue
        if not (faults := faults_of(case, got, expected)):
            passed.add(case.name)
        elif not (DISPUTED.fullmatch(case.name) and a_peer_gives(case, inputs, got)):
            wrong[case.name] = faults[0]
    print(f"{device}: {len(passed)} passed, {len(refused)} refused, {len(wrong)} wrong")
    return passed, refused, wrong


@pytest.fixture(scope="module")
def on_cpu(cases, tmp_path_factory):
    return outcomes(cases, "cpu", tmp_path_factory.mktemp("cases"))


def test_over_1900_pass_and_none_is_wrong(on_cpu):
    passed, _, wrong = on_cpu
    assert wrong == {}
    assert len(passed) >= 1900


def test_each_refusal_names_what_is_not_supported(on_cpu):
    _, refused, _ = on_cpu
    assert {
        name: why for name, why in refused.items() if not re.search("not supported|must", why)
    } == {}


@pytest.mark.parametrize("plugin", ["vulkan", "opencl"] if DEVICE == "cpu" else [DEVICE])
def test_the_same_pass_on_another_device(cases, on_cpu, plugin, tmp_path):
    """A software driver compiles slowly, so there a sample runs unless the tests are long."""
    devices = [d for d in as_json("devices")["devices"] if plugin in (d["plugin"], d["id"])]
    if not devices:
        pytest.skip(f"there is no {plugin} device")
    step = 1 if LONG or devices[0]["class"] != "software" else 59
    sample = [case for case in cases if case.name in on_cpu[0]][::step]
    _, refused, wrong = outcomes(sample, devices[0]["id"], tmp_path)
    assert wrong == {}
    assert {name: why for name, why in refused.items() if "has no f64" not in why} == {}


def table_of_ops():
    rows = itertools.groupby(supported_ops(), lambda name: name[0] if "." not in name else "")
    lines = (f"| {letter} | {', '.join(names)} |\n" for letter, names in rows)
    return "| | Ops |\n|---|---|\n" + "".join(lines)


def with_table(page):
    return re.sub(r"\| \| Ops \|\n(\|.*\n)+", table_of_ops(), page)


@pytest.mark.skipif(not PAGE.exists(), reason="there are no docs here")
def test_the_docs_list_the_ops():
    assert table_of_ops() in PAGE.read_text()


if __name__ == "__main__":
    PAGE.write_text(with_table(PAGE.read_text()))
