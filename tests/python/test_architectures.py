"""Each architecture against transformers, on the device that TENON_TEST_DEVICE names."""

import json

import numpy as np
import pytest
import small_models
import torch
from programs import DEVICE, Session, as_json, distance, logits

F32_TOLERANCE = 1e-3
ROUNDED_TOLERANCE = 3e-2


def save(model, kind, folder):
    if kind == "gguf":
        return small_models.write_gguf(model, folder / "model.gguf")
    model.save_pretrained(folder / "model")
    return folder / "model"


@pytest.mark.parametrize("kind", ["folder", "gguf"])
@pytest.mark.parametrize("variant", small_models.VARIANTS)
def test_logits_and_greedy_tokens_match(variant, kind, tmp_path):
    model = small_models.make(variant)
    path = save(model, kind, tmp_path)
    tokens = small_models.tokens(70)
    expected = small_models.reference(model, tokens)
    assert distance(logits(path, tokens, tmp_path), expected) < F32_TOLERANCE
    assert distance(logits(path, tokens, tmp_path, "--step"), expected) < F32_TOLERANCE

    session = Session(path)
    sequence = tokens[:8]
    session.feed(sequence)
    for _ in range(32):
        sequence.append(session.likeliest())
        session.feed(sequence[-1:])
    assert small_models.reference(model, sequence[:-1]).argmax(1)[7:].tolist() == sequence[8:]


@pytest.mark.parametrize("matrix_type", ["F16", "BF16", "Q8_0", "Q4_0"])
@pytest.mark.parametrize("variant", ["llama3", "qwen2", "gpt2"])
def test_narrow_weights_match_their_decoded_values(variant, matrix_type, tmp_path):
    model = small_models.make(variant)
    path = small_models.write_gguf(model, tmp_path / "model.gguf", matrix_type)
    tokens = small_models.tokens(40)
    expected = small_models.reference(model.double(), tokens)
    assert distance(logits(path, tokens, tmp_path), expected) < ROUNDED_TOLERANCE
    assert distance(logits(path, tokens, tmp_path, "--step"), expected) < ROUNDED_TOLERANCE


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_folder_may_hold_16_bit_weights(dtype, tmp_path):
    model = small_models.make("qwen3").to(dtype)
    model.save_pretrained(tmp_path / "model")
    exact = small_models.make("qwen3")
    exact.load_state_dict(model.state_dict())
    tokens = small_models.tokens(20)
    tolerance = F32_TOLERANCE if DEVICE == "cpu" else ROUNDED_TOLERANCE
    assert (
        distance(
            logits(tmp_path / "model", tokens, tmp_path), small_models.reference(exact, tokens)
        )
        < tolerance
    )


@pytest.mark.parametrize("chunk", [1, 5, 17, 64])
def test_the_size_of_chunks_does_not_matter(llama, chunk):
    tokens = small_models.tokens(130)
    session = Session(llama.gguf, chunk)
    session.feed(tokens)
    expected = small_models.reference(llama.model, tokens)[-1]
    assert distance(session.logits(small_models.VOCABULARY), expected) < F32_TOLERANCE


def test_fusion_does_not_change_the_logits(llama, tmp_path):
    unfused = logits(llama.gguf, llama.tokens, tmp_path, TENON_FUSION_ENABLED="false")
    assert distance(unfused, logits(llama.gguf, llama.tokens, tmp_path)) < 1e-5


@pytest.mark.parametrize("matrix_type", ["F32", "Q4_0"])
def test_a_model_runs_on_portable_programs_alone(matrix_type, tmp_path):
    model = small_models.make("llama3")
    path = small_models.write_gguf(model, tmp_path / "model.gguf", matrix_type)
    off = {"TENON_NATIVE_KERNELS": "false"}
    launches = as_json("explain", path, "--device", DEVICE, "--strict", **off)["launches"]
    assert not any(launch["native"] for launch in launches)
    tokens = small_models.tokens(5)
    got = logits(path, tokens, tmp_path, "--cache-type=f32", **off)
    assert distance(got, small_models.reference(model, tokens)) < 1e-5


def test_a_layer_is_five_launches(llama):
    launches = as_json("explain", llama.gguf, "--device", DEVICE)["launches"]
    assert len(launches) == 5 * llama.model.config.num_hidden_layers + 4
    assert all(launch["native"] and not launch["reason"] for launch in launches)


@pytest.mark.parametrize("layout", ["rope_scaling", "rope_parameters", "gguf"])
def test_llama3_scaling_holds_far_into_the_context(layout, tmp_path):
    rope = small_models.LLAMA3_ROPE | {"original_max_position_embeddings": 8192}
    model = small_models.make(
        "llama3",
        rope_parameters=rope,
        max_position_embeddings=131072,
        num_hidden_layers=1,
        num_attention_heads=2,
    )
    model.set_attn_implementation("sdpa")
    assert 8000 * float(model.model.rotary_emb.inv_freq[-1]) == pytest.approx(0.000753, rel=1e-3)
    path = save(model, "gguf" if layout == "gguf" else "folder", tmp_path)
    if layout == "rope_scaling":
        config = json.loads((path / "config.json").read_text())
        config["rope_scaling"] = config.pop("rope_parameters")
        config["rope_theta"] = config["rope_scaling"].pop("rope_theta")
        (path / "config.json").write_text(json.dumps(config))
    tokens = small_models.tokens(8001)
    expected = small_models.reference(model, tokens)[-64:]
    assert distance(logits(path, tokens, tmp_path)[-64:], expected) < F32_TOLERANCE

    # The test can tell: without the scaling, the logits are far off.
    model.model.rotary_emb.inv_freq = torch.tensor(500000 ** (-np.arange(32) / 32)).float()
    assert distance(small_models.reference(model, tokens)[-64:], expected) > 10 * F32_TOLERANCE


def test_exact_precision_rounds_no_activation(tmp_path):
    model = small_models.make("llama3")
    path = small_models.write_gguf(model, tmp_path / "model.gguf", "Q4_0")
    tokens = small_models.tokens(20)
    got = logits(path, tokens, tmp_path, "--precision=exact", "--cache-type=f32")
    assert distance(got, small_models.reference(model.double(), tokens)) < 1e-5
