"""tenon quantize's mixes and importance matrices, beside llama-quantize's."""

import os
import struct

import gguf
import numpy as np
import pytest
import small_models
import small_tokenizers
import torch
from programs import Tokenizer, distance, download, installed, logits, output, run
from test_quantize import quantize, tensors

MIXES = ["Q2_K", "Q3_K_S", "Q3_K_M", "Q3_K_L", "Q4_K_S", "Q4_K_M", "Q5_K_S", "Q5_K_M", "Q6_K"]
MIXES += ["IQ4_XS", "IQ4_NL", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0"]
DOWN = "blk.0.ffn_down.weight"


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """Only its down projections have rows that are no whole blocks of 256."""
    sizes = {"hidden_size": 256, "intermediate_size": 96, "num_hidden_layers": 16}
    model = small_models.make("llama2", num_attention_heads=4, num_key_value_heads=1, **sizes)
    tokenizer = small_tokenizers.byte_level("llama-bpe", small_models.VOCABULARY)
    return small_models.write_gguf(
        model,
        tmp_path_factory.mktemp("source") / "f16.gguf",
        "F16",
        lambda writer: small_tokenizers.add_to_gguf(writer, tokenizer, "llama-bpe"),
    )


def decoded(tensor):
    return gguf.quants.dequantize(tensor.data, tensor.tensor_type).astype(np.float64)


@pytest.mark.parametrize("mix", MIXES)
def test_a_mix_has_llama_quantizes_types_and_no_more_error(mix, source, tmp_path):
    output(source, tmp_path / "theirs.gguf", mix, program=installed("llama-quantize"))
    ours = tensors(quantize(source, mix, tmp_path / "ours.gguf"))
    theirs, exact = tensors(tmp_path / "theirs.gguf"), tensors(source)
    for name in exact:
        assert ours[name].tensor_type == theirs[name].tensor_type, name
    errors = [
        sum(distance(decoded(side[name]), decoded(exact[name])) for name in exact)
        for side in (ours, theirs)
    ]
    assert errors[0] <= errors[1]


def write_importance(path, name, columns):
    if path.suffix == ".dat":
        head = struct.pack("<ii", 1, len(name)) + name.encode()
        path.write_bytes(head + struct.pack("<ii", 1, len(columns)) + columns.tobytes())
        return path
    writer = gguf.GGUFWriter(path, "")
    writer.add_tensor(f"{name}.in_sum2", columns[None])
    writer.add_tensor(f"{name}.counts", np.ones((1, 1), np.float32))
    return small_models.finish(writer, path)


@pytest.mark.parametrize("file", ["imatrix.gguf", "imatrix.dat"])
def test_important_columns_get_less_error(file, source, tmp_path):
    name, columns = "blk.3.ffn_up.weight", np.ones(256, np.float32)
    columns[::16] = 1000
    option = ("--imatrix", write_importance(tmp_path / file, name, columns))
    exact = decoded(tensors(source)[name])[:, ::16]
    plain, weighed = (
        distance(decoded(tensors(path)[name])[:, ::16], exact)
        for path in (
            quantize(source, "q4_k_m", tmp_path / "plain.gguf"),
            quantize(source, "q4_k_m", tmp_path / "weighed.gguf", *option),
        )
    )
    assert weighed < plain / 2


def test_an_unsuitable_importance_matrix_is_refused(source, tmp_path):
    def error_with(path, target=tmp_path / "model.gguf"):
        done = run("quantize", source, "--type", "q4_0", "--imatrix", path, "--output", target)
        assert done.returncode == 1
        assert not (tmp_path / "model.gguf").exists()
        return done.stderr

    path, ones = tmp_path / "imatrix.dat", np.ones(96, np.float32)
    assert "has 64 columns" in error_with(write_importance(path, DOWN, ones[:64]))
    assert "names none" in error_with(write_importance(path, "other.weight", ones))
    assert "not finite" in error_with(write_importance(path, DOWN, ones * np.nan))
    assert "it is the input" in error_with(write_importance(path, DOWN, ones), path)
    path.write_bytes(path.read_bytes()[:-5])
    assert "cut short" in error_with(path)
    assert "is no importance matrix" in error_with(source)


def test_requantizing_is_pointed_out(source, tmp_path):
    def notices(origin, kind):
        return run("quantize", origin, "--type", kind, "--output", tmp_path / "out.gguf").stderr

    coarse = quantize(source, "q8_0", tmp_path / "q8_0.gguf")
    assert "already quantized" in notices(coarse, "q4_0")
    assert "already" not in notices(coarse, "f16") + notices(source, "q4_0")


@pytest.mark.skipif("TENON_TEST_LONG" not in os.environ, reason="./dev test --long runs it")
@pytest.mark.parametrize("mix", ["Q4_K_M", "Q4_0"])
def test_a_real_model_stays_as_near_as_with_llama_quantize(mix, tmp_path):
    folder = download("HuggingFaceTB/SmolLM2-135M-Instruct")
    whole = quantize(folder, "f16", tmp_path / "f16.gguf")
    output(whole, tmp_path / "theirs.gguf", mix, program=installed("llama-quantize"))
    ours, theirs = quantize(whole, mix, tmp_path / "ours.gguf"), tmp_path / "theirs.gguf"
    from pydoc_data.topics import topics

    texts = [Tokenizer(whole).encode(text)[:512] for text in topics.values() if len(text) > 4000]

    def log_probabilities(path, tokens):
        return torch.from_numpy(logits(path, tokens, tmp_path)).double().log_softmax(-1)

    divergences = np.zeros(2)
    for tokens in texts[:8]:
        due = log_probabilities(whole, tokens)
        for side, path in enumerate((ours, theirs)):
            divergences[side] += (due.exp() * (due - log_probabilities(path, tokens))).sum() / 4096
    print(f"{mix}: KL {divergences}, bytes {ours.stat().st_size} and {theirs.stat().st_size}")
    assert divergences[0] <= divergences[1]
    assert ours.stat().st_size <= theirs.stat().st_size
