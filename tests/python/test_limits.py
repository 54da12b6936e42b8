"""Files past a limit, and files whose names or forms are awkward."""

import json
import shutil

import numpy as np
import onnx
import oversized
import pytest
import small_tokenizers
from onnx_sessions import write_model
from programs import DEVICE, TENON, Tokenizer, as_json, logits, output, refusal


@pytest.mark.parametrize("name", oversized.CASES)
def test_a_file_past_a_limit_is_refused_in_little_memory(name, tmp_path):
    """Beside the heap, at most 64 MiB of the mapped file are read."""
    words = oversized.command(name, tmp_path)
    line = refusal("-c", 'ulimit -d 125000 && exec "$@"', "sh", TENON, *words, program="sh")
    assert f"past the limit of {oversized.CASES[name][1]}" in line
    assert str(tmp_path) in line
    shutil.rmtree(tmp_path)


@pytest.mark.parametrize("number", ["1e300", "2.5", "-1", "18446744073709551615"])
def test_a_number_that_is_no_token_id_is_refused(number, tmp_path):
    path = oversized.tokenizer(tmp_path, '{"model": {"vocab": {"a": %s}, "merges": []}}' % number)  # noqa: UP031
    line = refusal("tokenize", path, "a")
    assert "whole number" in line or "is negative" in line


def test_a_models_names_stay_text(tmp_path):
    name = '"]; */ \\ </a>\x1b[2J\n#error stop\n/* é'
    path = write_model(tmp_path / "model.onnx", "(float[N, 4] x) => (float[N, 4] y) { y = Erf(x) }")
    model = onnx.load(path)
    model.graph.name = model.graph.node[0].name = name
    model.graph.output[0].name = model.graph.node[0].output[0] = name
    for port in (*model.graph.input, *model.graph.output):
        port.type.tensor_type.shape.dim[0].dim_param = name
    onnx.save(model, path)
    np.save(tmp_path / "x.npy", np.zeros((3, 4), np.float32))
    words = [path, "--input", f"x={tmp_path}/x.npy", "--device", DEVICE, "--strict"]
    output("exec", *words, "--output-dir", tmp_path / "out", "--trace", tmp_path / "trace.json")
    (written,) = (tmp_path / "out").iterdir()
    assert np.array_equal(np.load(written), np.zeros((3, 4)))
    assert json.loads((tmp_path / "trace.json").read_text())
    assert as_json("explain", *words)["launches"][0]["ops"] == ["erf"]
    assert "stop" not in output("explain", *words, "--dot")
    np.save(tmp_path / "x.npy", np.zeros((3, 5), np.float32))
    line = refusal("explain", *words)
    assert "#error stop" in line
    assert "\x1b" not in line


def as_notepad_saves(text):
    return b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode()


def test_files_may_have_a_mark_crlf_and_any_order(llama, tmp_path):
    folder = shutil.copytree(llama.folder, tmp_path / "my model")
    for path in folder.glob("*.json"):
        pairs = json.loads(path.read_text(), object_pairs_hook=lambda all: dict(reversed(all)))
        path.write_bytes(as_notepad_saves(json.dumps(pairs, indent=1)))
    settings = tmp_path / "my settings.toml"
    settings.write_bytes(as_notepad_saves('fusion.enabled = true\ndevice = "CPU:0"\n'))
    assert as_json("devices", TENON_CONFIG=settings)["default"] == "cpu:0"
    assert as_json("tokenize", f"{folder}/", "Hi there") == as_json(
        "tokenize", llama.folder, "Hi there"
    )
    assert np.array_equal(
        logits(f"{folder}/", llama.tokens, tmp_path, device=DEVICE.upper()),
        logits(llama.folder, llama.tokens, tmp_path),
    )
    (folder / "chat_template.jinja").write_bytes(as_notepad_saves("<|im_start|>"))
    for kind in ("q4_0", "Q4_0"):
        output("quantize", folder, "--type", kind, "--output", tmp_path / f"as {kind}.gguf")
    assert (tmp_path / "as q4_0.gguf").read_bytes() == (tmp_path / "as Q4_0.gguf").read_bytes()
    assert b"\x0c" + bytes(7) + b"<|im_start|>" in (tmp_path / "as q4_0.gguf").read_bytes()


def test_a_run_of_ten_million_spaces_is_tokenized(tmp_path):
    small_tokenizers.byte_level("llama-bpe").save(str(tmp_path / "tokenizer.json"))
    tokenizer = Tokenizer(tmp_path / "tokenizer.json")
    short = tokenizer.encode(" " * 1024, add_special=False)
    assert tokenizer.encode(" " * 1024 * 10_000, add_special=False) == short * 10_000
