"""The forms in which the newer families are published: merged, quantized, or beside a tower."""

import gguf
import llama_source
import pytest
import quantized_folders
import small_families
import small_models
import torch
import transformers
from programs import DEVICE, Session, distance, logits, output, refusal
from safetensors.torch import load_file, save_file
from small_families import FAMILIES, edit_config, make, save
from small_models import reference
from test_quantized_folders import CASES

TOKENS = small_models.tokens(40)
TOLERANCE = 1e-3
ROUNDED_TOLERANCE = 3e-2
EXACT = ("--precision=exact", "--cache-type=f32")
WIDE = {"hidden_size": 128, "moe_intermediate_size": 128, "head_dim": 64, "num_hidden_layers": 1}


def edit_tensors(folder, change):
    file = folder / "model.safetensors"
    tensors = change(load_file(file))
    save_file({name: each.contiguous().clone() for name, each in tensors.items()}, file)


def reloaded(folder):
    return transformers.AutoModelForCausalLM.from_pretrained(
        folder, attn_implementation="eager", experts_implementation="eager", dtype=torch.float32
    )


@pytest.mark.parametrize(
    "family",
    ["qwen3_moe", "qwen3_5_moe", "mixtral", "glm4_moe_lite", "nemotron_h_moe", "qwen4_exp"],
)
def test_all_experts_may_be_one_tensor(family, tmp_path):
    model = small_families.cached(family)
    model.save_pretrained(tmp_path / "model", save_original_format=False)
    assert not any(
        ".experts.0." in name for name in load_file(tmp_path / "model/model.safetensors")
    )
    got = logits(tmp_path / "model", TOKENS, tmp_path)
    assert distance(got, reference(model, TOKENS)) < TOLERANCE


@pytest.mark.parametrize("family", FAMILIES)
def test_a_folder_may_hold_bf16(family, tmp_path):
    folder = save(make(family).bfloat16(), tmp_path / "model")
    expected = reference(reloaded(folder), TOKENS)
    assert distance(logits(folder, TOKENS, tmp_path, *EXACT), expected) < TOLERANCE
    # The bounds that an f16 cache needs come from each family's own tensors.
    rounded = logits(folder, TOKENS[:8], tmp_path, "--precision=exact", "--cache-type=f16")
    assert distance(rounded, logits(folder, TOKENS[:8], tmp_path, *EXACT)) < ROUNDED_TOLERANCE


TOWER = {"hidden_size": 32, "intermediate_size": 32}
LAYERED_TOWER = TOWER | {"num_hidden_layers": 1, "num_attention_heads": 2}
QWEN_TOWER = TOWER | {"depth": 1, "num_heads": 2, "out_hidden_size": 96}


@pytest.mark.parametrize(
    ("family", "kind", "tower"),
    [
        ("qwen3_5", "qwen3_5", QWEN_TOWER),
        ("qwen3_5_moe", "qwen3_5_moe", QWEN_TOWER),
        ("qwen4_exp", "qwen4_exp", QWEN_TOWER),
        ("gemma3", "gemma3", LAYERED_TOWER),
        ("gemma4", "gemma4", LAYERED_TOWER | {"position_embedding_size": 16}),
        ("ministral3", "mistral3", LAYERED_TOWER | {"model_type": "pixtral"}),
    ],
)
def test_the_text_model_beside_a_vision_tower_runs(family, kind, tower, tmp_path):
    text = small_families.config_of(family)
    config = transformers.AutoConfig.for_model(
        kind,
        text_config=text.to_dict(),
        vision_config=dict(tower),
        tie_word_embeddings=text.tie_word_embeddings,
    )
    model = transformers.AutoModelForImageTextToText.from_config(
        config, attn_implementation="eager"
    )
    small_families.seeded(model).save_pretrained(tmp_path / "model")
    assert any("vis" in name for name in load_file(tmp_path / "model/model.safetensors"))
    got = logits(tmp_path / "model", TOKENS, tmp_path)
    assert distance(got, reference(model, TOKENS)) < TOLERANCE


@pytest.mark.parametrize(
    ("family", "extra"),
    [("qwen3_5", "mtp.layers.0.fc"), ("glm4_moe_lite", "model.layers.2.eh_proj")],
)
def test_layers_that_predict_further_tokens_are_left_out(family, extra, tmp_path):
    model = small_families.cached(family)
    folder = save(model, tmp_path / "model")
    edit_tensors(folder, lambda tensors: tensors | {f"{extra}.weight": torch.ones(2, 2)})
    assert distance(logits(folder, TOKENS, tmp_path), reference(model, TOKENS)) < TOLERANCE


def test_a_gguf_file_may_have_such_layers_too(tmp_path):
    model = make("glm4_moe_lite", num_hidden_layers=3)
    folder = save(model, tmp_path / "model")
    edit_config(folder, num_hidden_layers=2, num_nextn_predict_layers=1, mlp_layer_types=None)
    llama_source.convert(folder)
    file = folder.with_suffix(".gguf")
    assert any(each.name.startswith("blk.2.") for each in gguf.GGUFReader(file).tensors)
    assert distance(logits(file, TOKENS, tmp_path), reference(reloaded(folder), TOKENS)) < TOLERANCE


def test_the_unified_gemma_4_has_the_same_text_model(tmp_path):
    sizes = small_families.SIZES | {"sliding_window": 9, "global_head_dim": 48}
    config = transformers.AutoConfig.for_model("gemma4_unified_text", **sizes)
    model = transformers.Gemma4UnifiedForCausalLM._from_config(config, attn_implementation="eager")
    folder = save(small_families.seeded(model), tmp_path / "model")
    assert distance(logits(folder, TOKENS, tmp_path), reference(model, TOKENS)) < TOLERANCE


def quantize_folder(model, folder, case, is_quantized):
    """Returns the model that has the decoded values."""
    settings, maker = CASES[case]
    save(model, folder)
    torch.manual_seed(1)
    stored, decoded = {}, load_file(folder / "model.safetensors")
    for number, (name, tensor) in enumerate(list(decoded.items())):
        if tensor.ndim != 2 or not is_quantized(name):
            stored[name] = tensor
            continue
        parts, values = maker(*tensor.shape)
        if "weight_global_scale" in parts:
            parts["weight_global_scale"] *= 1 + number % 3
            values /= 1 + number % 3
        decoded[name] = values.float()
        stored |= {name.removesuffix("weight") + part: each for part, each in parts.items()}
    edit_tensors(folder, lambda _: decoded)
    model = reloaded(folder)
    expected = reference(model, TOKENS)
    edit_tensors(folder, lambda _: stored)
    edit_config(folder, quantization_config=settings)
    return expected


@pytest.mark.parametrize(
    "case", ["fp8_tensor", "fp8_blocks", "awq", "gptq", "gptq_8_zeros_order", "packed", "nvfp4"]
)
def test_quantized_experts_stay_quantized(case, tmp_path):
    model, folder = make("qwen3_moe", **WIDE), tmp_path / "model"
    plain_bytes = Session(save(model, folder)).weight_bytes()
    expected = quantize_folder(model, folder, case, lambda name: ".experts." in name)
    assert distance(logits(folder, TOKENS, tmp_path, *EXACT), expected) < TOLERANCE
    chosen_values = 3 * 3 * 128 * 128
    assert plain_bytes - Session(folder).weight_bytes() > 2.9 * chosen_values


@pytest.mark.parametrize("family", ["phi3", "qwen3_5_moe", "glm4_moe_lite", "nemotron_h", "lfm2"])
def test_merged_matrices_may_be_quantized(family, tmp_path):
    def is_quantized(name):
        return ".layers." in name and not name.endswith("gate.weight")

    expected = quantize_folder(make(family), tmp_path / "model", "float_rows", is_quantized)
    assert distance(logits(tmp_path / "model", TOKENS, tmp_path, *EXACT), expected) < TOLERANCE


def test_the_experts_of_gpt_oss_stay_in_mxfp4(tmp_path):
    model, packed = make("gpt_oss"), {}
    for name, parameter in model.named_parameters():
        if parameter.ndim == 3:
            count, inputs, outputs = parameter.shape
            parts, values = quantized_folders.mxfp4(count * outputs, inputs)
            parameter.data = values.float().reshape(count, outputs, inputs).mT.contiguous()
            packed[f"{name}_blocks"] = parts["weight_blocks"].reshape(count, outputs, -1, 16)
            packed[f"{name}_scales"] = parts["weight_scales"].reshape(count, outputs, -1)
    folder = save(model, tmp_path / "model")
    plain_bytes = Session(folder).weight_bytes()
    edit_tensors(folder, lambda plain: {k: v for k, v in plain.items() if v.ndim < 3} | packed)
    edit_config(folder, quantization_config={"quant_method": "mxfp4"})
    llama_source.convert(folder)
    output("quantize", folder, "--type", "q4_0", "--output", tmp_path / "own.gguf")
    ours, theirs = (
        {each.name: each.data for each in gguf.GGUFReader(file).tensors}
        for file in (tmp_path / "own.gguf", folder.with_suffix(".gguf"))
    )
    for name in ("gate", "up", "down"):
        assert (
            ours[f"blk.1.ffn_{name}_exps.weight"] == theirs[f"blk.1.ffn_{name}_exps.weight"]
        ).all()
    for path in (folder, folder.with_suffix(".gguf")):
        assert (
            distance(logits(path, TOKENS, tmp_path, *EXACT), reference(model, TOKENS)) < TOLERANCE
        )
        chosen_values = 2 * 2 * 3 * 96 * 64
        assert plain_bytes - Session(path).weight_bytes() == pytest.approx(
            3.47 * chosen_values, 0.01
        )


def test_experts_that_differ_or_are_missing_are_named(tmp_path):
    folder = save(small_families.cached("qwen3_moe"), tmp_path / "model")
    name = "model.layers.1.mlp.experts.4.up_proj.weight"
    edit_tensors(folder, lambda tensors: tensors | {name: tensors[name].half()})
    assert f"{name} is [32, 96] in F16" in refusal("explain", folder)
    edit_tensors(folder, lambda tensors: {k: v for k, v in tensors.items() if k != name})
    assert "layers.1.mlp.experts.*.up_proj.weight is [4, 32, 96]" in refusal("explain", folder)


@pytest.mark.skipif(DEVICE != "cpu", reason="the CPU writes files")
def test_a_gguf_file_is_quantized(tmp_path):
    families = ["qwen3_5_moe", "gemma4_moe", "glm4_moe_lite", "nemotron_h_moe", "lfm2", "phi3"]
    llama_source.convert(*(save(small_families.cached(each), tmp_path / each) for each in families))
    for family in families:
        source, file = tmp_path / f"{family}.gguf", tmp_path / f"{family}-q8_0.gguf"
        output("quantize", source, "--type", "q8_0", "--output", file)
        plain = {each.name: each.data for each in gguf.GGUFReader(source, "r+").tensors}
        for tensor in gguf.GGUFReader(file).tensors:
            if tensor.name.endswith("_exps.weight"):
                assert tensor.tensor_type.name == "Q8_0"
            if "conv1d" in tensor.name or "gate_inp" in tensor.name:
                assert tensor.tensor_type.name == "F32"
            decoded = gguf.dequantize(tensor.data, tensor.tensor_type)
            assert distance(decoded, plain[tensor.name].astype(float)) < 0.01
            plain[tensor.name][...] = decoded
        got, expected = (logits(each, TOKENS, tmp_path, *EXACT) for each in (file, source))
        assert distance(got, expected) < TOLERANCE
