"""What fuzzing has found. `./dev sanitize address` runs these too, which some need to fail."""

import numpy as np
import onnx
from onnx_sessions import write_model
from programs import output


def test_an_onnx_enumeration_may_hold_any_number(tmp_path):
    text = "(float[2] x) => (float[2] y) { y = LeakyRelu<alpha = 0.5>(x) }"
    path = write_model(tmp_path / "model.onnx", text)
    kind = b"\xa0\x01" + bytes([onnx.AttributeProto.FLOAT])
    assert path.read_bytes().count(kind) == 1
    path.write_bytes(path.read_bytes().replace(kind, b"\xa0\x01\x7f"))
    np.save(tmp_path / "x.npy", np.float32([-2, 2]))
    output("exec", path, f"--input=x={tmp_path}/x.npy", "--output-dir", tmp_path)
    assert np.load(tmp_path / "y.npy").tolist() == [-1, 2]


def test_a_pool_needs_no_table_of_windows(tmp_path):
    pool = "AveragePool<kernel_shape = [5, 5], pads = [2, 2, 2, 2]>"
    text = f"(float[1, 1, 2000, 2000] x) => (float[1, 1, 2000, 2000] y) {{ y = {pool}(x) }}"
    path = write_model(tmp_path / "model.onnx", text)
    np.save(tmp_path / "x.npy", np.zeros((1, 1, 2000, 2000), np.float32))
    words = ["exec", path, f"--input=x={tmp_path}/x.npy", "--output-dir", tmp_path]
    output(*words, TENON_MEMORY_LIMIT="64MB")
    assert not np.load(tmp_path / "y.npy").any()
