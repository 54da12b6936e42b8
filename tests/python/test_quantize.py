"""tenon quantize: what it writes is read by Tenon, by the gguf package and by llama.cpp."""

import json
import resource
import signal
import subprocess

import gguf
import numpy as np
import pytest
import small_models
import small_tokenizers
from programs import (
    DEVICE,
    TENON,
    Tokenizer,
    distance,
    download,
    installed,
    logits,
    output,
    refusal,
    run,
)


def quantize(source, kind, path, *more):
    words = ("--type", kind, "--output", path, "--device", DEVICE, "--strict", *more)
    assert output("quantize", source, *words) == ""
    return path


def tensors(path):
    return {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}


@pytest.mark.parametrize("variant", small_models.VARIANTS)
def test_a_folder_becomes_the_tensors_that_gguf_would_write(variant, tmp_path):
    model = small_models.make(variant)
    model.save_pretrained(tmp_path / "folder")
    path = quantize(tmp_path / "folder", "f16", tmp_path / "ours.gguf")
    ours, theirs = (
        tensors(path),
        tensors(small_models.write_gguf(model, tmp_path / "theirs.gguf", "F16")),
    )
    assert ours.keys() == theirs.keys()
    for name in ours.keys() - {"rope_freqs.weight", "position_embd.weight"}:
        assert np.array_equal(ours[name].data, theirs[name].data), name
    tokens = small_models.tokens(20)
    got = logits(path, tokens, tmp_path, "--precision=exact", "--cache-type=f32")
    assert distance(got, small_models.reference(model, tokens)) < 1e-3


@pytest.mark.parametrize("kind", ["q8_0", "Q4_0", "q4_1", "q5_0", "q5_1", "f16", "bf16"])
def test_each_type_is_as_near_as_ggufs_own_and_keeps_the_tokenizer(kind, llama, tmp_path):
    source = tensors(llama.gguf)
    for origin in (llama.gguf, llama.folder):
        path = quantize(origin, kind, tmp_path / "model.gguf", "--pure")
        for name, tensor in tensors(path).items():
            exact = source[name].data
            assert tensor.tensor_type.name == (kind.upper() if exact.ndim == 2 else "F32")
            ours = gguf.quants.dequantize(tensor.data, tensor.tensor_type)
            theirs = gguf.quants.dequantize(
                gguf.quants.quantize(exact, tensor.tensor_type), tensor.tensor_type
            )
            assert distance(ours, exact) <= 1.01 * distance(theirs, exact) + 1e-6, name
        for line in small_tokenizers.lines(20):
            assert Tokenizer(path).encode(line) == Tokenizer(llama.folder).encode(line)


def test_a_quantized_file_can_be_read_back(llama, tmp_path):
    path = quantize(llama.gguf, "q8_0", tmp_path / "模型.gguf")
    decoded = {
        name: gguf.quants.dequantize(each.data, each.tensor_type)
        for name, each in tensors(path).items()
    }
    for name, tensor in tensors(quantize(path, "f16", tmp_path / "f16.gguf")).items():
        assert np.array_equal(tensor.data, decoded[name].astype(tensor.data.dtype)), name


def test_rows_that_are_no_whole_blocks_stay_f16(tmp_path):
    small_models.make("llama2", intermediate_size=100).save_pretrained(tmp_path / "folder")
    written = tensors(quantize(tmp_path / "folder", "q4_0", tmp_path / "model.gguf"))
    assert written["blk.0.ffn_down.weight"].tensor_type.name == "F16"
    assert written["blk.0.ffn_up.weight"].tensor_type.name == "Q4_0"


@pytest.mark.parametrize("style", ["gpt-2", "smollm", "llama-bpe", "qwen2", "first", "legacy"])
def test_each_kind_of_tokenizer_gives_the_same_tokens_from_the_file(style, tmp_path):
    tokenizer = (
        small_tokenizers.converted(small_tokenizers.sentence_piece(), style)
        if style in ("first", "legacy")
        else small_tokenizers.byte_level(style)
    )
    small_models.make("llama2", vocab_size=tokenizer.get_vocab_size() + 3).save_pretrained(
        tmp_path / "folder"
    )
    tokenizer.save(str(tmp_path / "folder/tokenizer.json"))
    ours = Tokenizer(quantize(tmp_path / "folder", "q8_0", tmp_path / "model.gguf"))
    for line in small_tokenizers.lines(200):
        assert ours.encode(line) == tokenizer.encode(line).ids, line


def test_what_gguf_cannot_say_is_refused(tmp_path):
    small_models.make("llama2", hidden_act="gelu").save_pretrained(tmp_path / "folder")
    assert "activation" in refusal_after_progress(tmp_path / "folder", tmp_path / "model.gguf")
    assert [each.name for each in tmp_path.iterdir()] == ["folder"]


def refusal_after_progress(source, path):
    done = run("quantize", source, "--type", "q8_0", "--output", path)
    assert done.returncode == 1
    return done.stderr.splitlines()[-1]


def test_a_failure_leaves_the_old_file_and_nothing_else(llama, tmp_path):
    path = tmp_path / "model.gguf"
    path.write_text("old")
    done = subprocess.run(
        [TENON, "quantize", llama.gguf, "--type", "f16", "--output", path, "--device", "cpu"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    assert "model.gguf: cannot be written" in done.stderr
    assert "cannot be written" in refusal_after_progress(llama.gguf, tmp_path / "no/model.gguf")
    assert "no regular file" in refusal_after_progress(llama.gguf, tmp_path)
    assert "no such file" in refusal(
        "quantize", tmp_path / "none", "--type", "f16", "--output", path
    )
    assert run("quantize", llama.gguf, "--type", "iq2_xs", "--output", path).returncode == 2
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


def test_an_interrupt_leaves_nothing(tmp_path):
    command = [TENON, "quantize", download("HuggingFaceTB/SmolLM2-135M-Instruct"), "--type", "q4_0"]
    with subprocess.Popen(
        [*command, "--output", tmp_path / "model.gguf"], stderr=subprocess.PIPE, text=True
    ) as process:
        assert "quantizing" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert "cancelled" in process.stderr.read()
    assert process.returncode == 1
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("kind", ["q8_0", "q4_0", "q4_k_m"])
def test_llama_cpp_generates_sensible_text_from_a_written_model(kind, tmp_path):
    program = installed("llama-simple")
    path = quantize(download("HuggingFaceTB/SmolLM2-135M-Instruct"), kind, tmp_path / "model.gguf")
    prompt = "Water freezes at zero degrees and boils at"
    assert "100 degrees" in output("-m", path, "-n", 8, "-ngl", 0, prompt, program=program)
    assert "Paris" in output(
        "run", path, "What is the capital of France?", "-n", 12, "--device", DEVICE
    )
    ids = json.loads(
        output(
            "-m", path, "-p", prompt, "--ids", "--log-disable", program=installed("llama-tokenize")
        )
    )
    assert ids == Tokenizer(path).encode(prompt)
