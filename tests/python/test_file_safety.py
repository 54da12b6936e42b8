"""No command destroys its input, and trouble with a file or a stream is an error with a cause."""

import json
import os
import shutil

import numpy as np
import onnx
import pytest
from onnx_sessions import write_model
from programs import (
    DEVICE,
    TENON,
    Session,
    call,
    create,
    distance,
    library,
    logits,
    output,
    refusal,
    run,
)

MATMUL = "(float[64] x) => (float[64] y) { y = MatMul(x, w) }"
WEIGHT = np.arange(64 * 64, dtype=np.float32).reshape(64, 64) % 7


def write_onnx(folder):
    """model.onnx with its external data in weights, and an input for it in x.npy."""
    file = write_model(folder / "model.onnx", MATMUL, w=WEIGHT)
    onnx.save(onnx.load(file), file, save_as_external_data=True, location="weights")
    np.save(folder / "x.npy", np.ones(64, np.float32))


def in_shell(line, *words, **options):
    """Runs `line`, in which "$@" is the program with `words`."""
    return run("-c", line, "sh", TENON, *words, program="sh", **options)


@pytest.fixture
def folder(llama, tmp_path):
    shutil.copy(llama.gguf, tmp_path / "a.gguf")
    shutil.copytree(llama.folder, tmp_path / "dir")
    (tmp_path / "soft").symlink_to("a.gguf")
    os.link(tmp_path / "a.gguf", tmp_path / "hard")
    write_onnx(tmp_path)
    shutil.copy(tmp_path / "x.npy", tmp_path / "y.npy")
    (tmp_path / "tenon.toml").write_text("threads = 1\n")
    return tmp_path


@pytest.mark.parametrize(
    "command",
    [
        "logits a.gguf --tokens 1 --output a.gguf",
        "logits a.gguf --tokens 1 --output soft",
        "logits soft --tokens 1 --output dir/../hard",
        "logits dir --tokens 1 --output dir/tokenizer.json",
        "logits dir --tokens 1 --output tenon.toml",
        "run a.gguf Hi --trace a.gguf",
        "run dir Hi --trace dir/config.json",
        "explain model.onnx --trace weights",
        "quantize dir --type q8_0 --output dir/model.safetensors",
        "quantize dir --type q8_0 --output dir/config.json",
        "quantize a.gguf --type q8_0 --output soft",
        "exec model.onnx --input x=y.npy --output-dir .",
    ],
)
def test_an_output_never_replaces_an_input(folder, command):
    def contents():
        return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}

    before = contents()
    done = run(*command.split(), cwd=folder, TENON_CONFIG=folder / "tenon.toml")
    assert done.returncode == 1
    assert "name another file" in done.stderr
    assert contents() == before


@pytest.mark.parametrize("command", ["logits dir --tokens 1", "quantize dir --type f16"])
def test_a_trace_and_a_result_do_not_share_a_file(folder, command):
    words = (*command.split(), "--output", "both", "--trace", "./both")
    assert "name another file" in refusal(*words, cwd=folder)
    (folder / "tenon.toml").write_text('trace_file = "both"')
    assert "name another file" in refusal(*words[:-2], cwd=folder, TENON_CONFIG="tenon.toml")


def test_earlier_outputs_are_replaced(folder):
    for count in (1, 2):
        words = ("--tokens", "1 " * count, "--output", "dir/out.npy", "--trace", "trace.json")
        output("logits", "dir", *words, cwd=folder)
        assert len(np.load(folder / "dir/out.npy")) == count
        assert json.loads((folder / "trace.json").read_text())
        output("quantize", "dir", "--type", "f16", "--output", "dir/out.gguf", cwd=folder)


def test_a_failed_write_leaves_the_earlier_file(folder):
    before = sorted(folder.iterdir()), (folder / "y.npy").read_bytes()
    words = ("logits", "a.gguf", "--tokens", "1,2", "--output", "y.npy")
    done = in_shell('ulimit -f 1; exec "$@"', *words, cwd=folder)
    assert done.returncode == 1
    assert "cannot write y.npy: File too large" in done.stderr
    assert (sorted(folder.iterdir()), (folder / "y.npy").read_bytes()) == before


@pytest.mark.parametrize("redirection", [">&-", ">/dev/full"])
def test_an_answer_that_cannot_be_written_is_a_failure(llama, tmp_path, redirection):
    words = ("run", llama.gguf, "Hi", "-n", 3, "--trace", tmp_path / "trace.json")
    done = in_shell(f'exec "$@" {redirection}', *words)
    assert done.returncode == 1
    assert "cannot write to standard output" in done.stderr
    assert json.loads((tmp_path / "trace.json").read_text())


@pytest.mark.parametrize(
    ("model", "weights"), [("a.gguf", "a.gguf"), ("dir", "dir/model.safetensors")]
)
def test_a_model_that_is_cut_short_while_it_loads_is_an_error(folder, model, weights):
    context = create("context_create", create("runtime_create", None), DEVICE.encode())
    opened = create("model_open", os.fsencode(folder / model))
    os.truncate(folder / weights, 4096)
    with pytest.raises(RuntimeError, match="cut short"):
        create("session_create", context, opened, None)
    with pytest.raises(RuntimeError, match="cut short"):
        call("model_write", context, opened, b"f16", os.fsencode(folder / "out.gguf"))
    assert not list(folder.glob("out.gguf*"))
    library().tenon_model_release(opened)


def test_a_session_does_not_need_its_file(folder, llama):
    session = Session(folder / "a.gguf")
    os.truncate(folder / "a.gguf", 0)
    session.feed(llama.tokens)
    assert distance(session.logits(llama.logits.shape[1]), llama.logits[-1]) < 1e-2


def test_a_lack_of_address_space_is_named(folder):
    os.truncate(folder / "a.gguf", 1 << 33)
    done = in_shell('ulimit -v 4000000; exec "$@"', "tokenize", folder / "a.gguf", "Hi")
    assert done.returncode == 1
    assert "out of memory" in done.stderr
    assert "`ulimit -v` limits the address space to 4.1 GB" in done.stderr


@pytest.mark.parametrize("shared", [["weights"], ["model.onnx"], ["weights", "model.onnx"], []])
def test_external_data_opens_in_the_hubs_cache(tmp_path, shared):
    write_onnx(tmp_path)
    repository = tmp_path / "hub/models--owner--name"
    snapshot = repository / "snapshots/c0ffee/onnx"
    snapshot.mkdir(parents=True)
    (repository / "blobs").mkdir()
    for name, digest in (("model.onnx", "ab" * 32), ("weights", "cd" * 32)):
        blob = repository / "blobs" / digest
        if name in shared:
            os.renames(tmp_path / name, tmp_path / "hub/blobs" / digest[:2] / digest)
            blob.symlink_to(f"../../blobs/{digest[:2]}/{digest}")
        else:
            (tmp_path / name).rename(blob)
        (snapshot / name).symlink_to(f"../../../blobs/{digest}")
    words = ("exec", snapshot / "model.onnx", "--input", "x=x.npy", "--output-dir", "out")
    output(*words, cwd=tmp_path)
    assert np.array_equal(np.load(tmp_path / "out/y.npy"), WEIGHT.sum(0))

    (tmp_path / "secret").write_bytes(WEIGHT.tobytes())
    (snapshot / "weights").unlink()
    (snapshot / "weights").symlink_to(tmp_path / "secret")
    assert "outside the model's folder" in refusal(*words, cwd=tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_settings_are_read_as_windows_saves_them(folder, llama, encoding):
    texts = {file: file.read_text() for file in folder.glob("dir/*.json")}
    texts[folder / "tenon.toml"] = 'trace_file = "é😀.json"\nmemory_limit = "1\xa0GB"\n'
    for file, text in texts.items():
        file.write_bytes(("\ufeff" + text.replace("\n", "\r\n")).encode(encoding))
    got = logits(folder / "dir", llama.tokens, folder, TENON_CONFIG=folder / "tenon.toml")
    assert distance(got, llama.logits) < 1e-3
    assert (folder / "é😀.json").exists()
    assert output("tokenize", folder / "dir", "é Hi") == output("tokenize", llama.folder, "é Hi")


@pytest.mark.parametrize(
    ("key", "spoil"),
    [
        ("id", lambda whole: whole["added_tokens"][0].update(id="0")),
        ("content", lambda whole: whole["added_tokens"][0].update(content=5)),
        ("vocab", lambda whole: whole["model"]["vocab"].update(a=None)),
        ("merges", lambda whole: whole["model"]["merges"].append(5)),
        ("prepend", lambda whole: whole.update(normalizer={"type": "Prepend", "prepend": 5})),
    ],
)
def test_a_wrong_type_in_a_tokenizer_is_named(folder, key, spoil):
    file = folder / "dir/tokenizer.json"
    spoil(whole := json.loads(file.read_text()))
    file.write_text(json.dumps(whole))
    assert f"tokenizer.json: {key}" in refusal("tokenize", folder / "dir", "Hi")


def test_a_config_may_hold_what_python_writes_for_infinity(folder, llama):
    file = folder / "dir/config.json"
    config = json.loads(file.read_text()) | {"note": ['"NaN', np.nan, np.inf, -np.inf]}
    file.write_text(json.dumps(config))
    assert distance(logits(folder / "dir", llama.tokens, folder), llama.logits) < 1e-3
    file.write_text(json.dumps(config | {"rms_norm_eps": np.nan}))
    assert "rms_norm_eps" in refusal("explain", folder / "dir")
