"""Folders with a quantization_config, against transformers on the decoded weights."""

import json

import pytest
import quantized_folders as folders
import small_models
import torch
from programs import DEVICE, Session, as_json, distance, logits, refusal, run
from quantized_folders import awq, compressed, fp4, fp8, gptq, mxfp4
from safetensors.torch import load_file, save_file

TOKENS = small_models.tokens(9)
UP = "model.layers.0.mlp.up_proj"
AWQ = {"quant_method": "awq", "bits": 4, "group_size": 128, "version": "GEMM"}
GPTQ = {"quant_method": "gptq", "bits": 4, "group_size": 128}
FP8 = {"quant_method": "fp8"}
ONE = torch.ones(1)


def group_of(targets=("Linear",), **weights):
    return {"targets": targets, "weights": weights}


def tensors_config(format="pack-quantized", **weights):
    return {
        "quant_method": "compressed-tensors",
        "format": format,
        "config_groups": {"group_0": group_of(**weights)},
        "ignore": ["lm_head"],
        "sparsity_config": {},
        "transform_config": {},
    }


def packed(bits, group=128, **more):
    return tensors_config(num_bits=bits, strategy="group", group_size=group, **more)


def floats(format, bits, strategy, **more):
    return tensors_config(format, type="float", num_bits=bits, strategy=strategy, **more)


CASES = {
    "fp8_tensor": (FP8, fp8((0, 0), input_scale=ONE)),
    "fp8_e5m2": (FP8, fp8((0, 0), "weight_scale_inv", torch.float8_e5m2)),
    "fp8_blocks": (FP8 | {"weight_block_size": [128, 128]}, fp8((128, 128), "weight_scale_inv")),
    "fbgemm_fp8": ({"quant_method": "fbgemm_fp8"}, fp8((1, 0))),
    "mxfp4": ({"quant_method": "mxfp4"}, mxfp4),
    "awq": (AWQ, awq(128)),
    "awq_rows": (AWQ | {"group_size": -1}, awq(0)),
    "gptq": (GPTQ, gptq(4, 128)),
    "gptq_zeros": (GPTQ, gptq(4, 128, False)),
    "gptq_v2": (GPTQ | {"checkpoint_format": "gptq_v2"}, gptq(4, 128, False, first_format=False)),
    "gptq_order": (GPTQ | {"desc_act": True, "group_size": 32}, gptq(4, 32, False, True)),
    "gptq_2": (GPTQ | {"bits": 2}, gptq(2, 128)),
    "gptq_3_zeros": (GPTQ | {"bits": 3}, gptq(3, 128, False)),
    "gptq_8": (GPTQ | {"bits": 8, "group_size": -1}, gptq(8, 0)),
    "gptq_8_zeros_order": (GPTQ | {"bits": 8}, gptq(8, 128, False, True)),
    "gptq_dynamic": (GPTQ | {"dynamic": {"+:.*": {"bits": 8, "group_size": 64}}}, gptq(8, 64)),
    "float_rows": (floats("float-quantized", 8, "channel"), fp8((1, 0), dtype=torch.bfloat16)),
    "float_blocks": (
        floats("float-quantized", 8, "block", block_structure=[96, 64]),
        fp8((96, 64)),
    ),
    "int_rows": (
        tensors_config("int-quantized", strategy="channel"),
        compressed(8, (1, 0), packs=(0, 0)),
    ),
    "int_tensor_zeros": (
        tensors_config("int-quantized", symmetric=False),
        compressed(8, (0, 0), False, packs=(0, 0)),
    ),
    "packed": (packed(4), compressed(4, (1, 128))),
    "packed_5": (packed(5), compressed(5, (1, 128))),
    "packed_zeros": (packed(4, symmetric=False), compressed(4, (1, 128), False)),
    "packed_plain_zeros": (
        packed(4, symmetric=False),
        compressed(4, (1, 128), False, packs=(1, 0)),
    ),
    "packed_zeros_f32": (packed(4, symmetric=False), compressed(4, (1, 128), False, torch.float32)),
    "packed_order": (packed(4, actorder="group"), compressed(4, (1, 128), reorders=True)),
    "nvfp4": (floats("nvfp4-pack-quantized", 4, "tensor_group", group_size=16), fp4(16)),
    "packed_mxfp4": (floats("mxfp4-pack-quantized", 4, "group", group_size=32), fp4(32)),
}


def write(case, tmp_path, model=None):
    return folders.write(tmp_path / "model", model or folders.small_llama(), *CASES[case])


def check(folder, model, tmp_path):
    expected = small_models.reference(model.double(), TOKENS)
    exact = logits(folder, TOKENS, tmp_path, "--precision=exact", "--cache-type=f32")
    assert distance(exact, expected) < 2e-5
    # An f16 cache takes bounds from the weights.
    assert distance(logits(folder, TOKENS, tmp_path, "--step", "--cache-type=f16"), expected) < 3e-2


@pytest.mark.parametrize("case", CASES)
def test_weights_keep_the_values_that_their_format_defines(case, tmp_path):
    model = folders.small_llama()
    check(write(case, tmp_path, model), model, tmp_path)


@pytest.mark.parametrize(
    ("case", "hidden"),
    [("fp8_blocks", 352), ("awq", 352), ("gptq_8_zeros_order", 352), ("packed_zeros", 75)],
)
def test_a_row_may_end_inside_a_group(case, hidden, tmp_path):
    model = folders.small_llama(intermediate_size=hidden)
    check(write(case, tmp_path, model), model, tmp_path)


@pytest.mark.parametrize("variant", ["gpt2", "qwen2"])
def test_other_families_take_gptq(variant, tmp_path):
    model = small_models.make(variant)
    check(write("gptq_order", tmp_path, model), model, tmp_path)


@pytest.mark.parametrize("tied", [False, True])
def test_each_module_has_the_settings_of_its_best_target(tied, tmp_path):
    model = folders.small_llama(tie_word_embeddings=tied)
    settings = packed(4) | {"format": "mixed-precision", "ignore": ["re:.*o_proj$"]}
    settings["config_groups"] |= {
        "by_pattern": group_of([r"re:.*\.mlp\.", "re:self_attn"], type="float", strategy="channel"),
        "by_name": group_of([UP, "Embedding"], group_size=64, symmetric=False),
    }
    names = [name for name in folders.layer_matrices(model) if "o_proj" not in name]
    makers = {name: fp8((1, 0)) if "mlp" in name else compressed(4, (1, 128)) for name in names}
    makers |= dict.fromkeys([UP, "model.embed_tokens"], compressed(8, (1, 64), False))
    makers |= {} if tied else {"lm_head": compressed(4, (1, 128))}
    check(folders.write(tmp_path / "model", model, settings, makers), model, tmp_path)


@pytest.mark.parametrize("factor", [2.0**-20, 2.0**24])
def test_scales_outside_the_range_of_f16_are_kept(factor, tmp_path):
    def scaled(*shape):
        parts, values = CASES["packed_zeros"][1](*shape)
        return parts | {"weight_scale": parts["weight_scale"] * factor}, values * factor

    model = folders.small_llama()
    attention = "model.layers.0.self_attn"
    model.get_submodule(f"{attention}.o_proj").weight.data /= factor
    makers = {f"{attention}.v_proj": scaled}
    check(
        folders.write(tmp_path / "model", model, CASES["packed_zeros"][0], makers), model, tmp_path
    )


@pytest.mark.parametrize(
    ("case", "count"),
    [("fp8_blocks", 5), ("awq", 5), ("gptq", 5), ("nvfp4", 5), ("mxfp4", 5), ("packed_order", 11)],
)
def test_a_layer_fuses_and_decodes_nothing_beforehand(case, count, tmp_path):
    launches = as_json("explain", write(case, tmp_path), "--device", DEVICE)["launches"]
    assert len(launches) == 2 * count + 4
    assert all(launch["native"] and not launch["reason"] for launch in launches)


@pytest.mark.parametrize(
    ("case", "bits"), [("fp8_blocks", 8.25), ("awq", 5.5), ("gptq", 4.125), ("nvfp4", 4.5)]
)
def test_weights_stay_quantized(case, bits, tmp_path):
    model = folders.small_llama()
    model.save_pretrained(tmp_path / "plain")
    count = sum(model.get_submodule(name).weight.numel() for name in folders.layer_matrices(model))
    saved = (
        Session(tmp_path / "plain").weight_bytes() - Session(write(case, tmp_path)).weight_bytes()
    )
    assert saved == count * (32 - bits) / 8


def refused(folder):
    return refusal("logits", folder, "--tokens", "1", "--output", folder.parent / "never.npy")


@pytest.mark.parametrize(
    ("case", "change", "cause"),
    [
        ("awq", {"quant_method": "bitsandbytes"}, 'quant_method: "bitsandbytes" is not supported'),
        ("awq", {"quant_method": "gptq"}, "down_proj.scales is [3, 256], and quantization_config"),
        ("awq", {"quant_method": "mxfp4"}, "down_proj.weight is quantized, and not into"),
        ("awq", {"version": "gemv"}, 'quantization_config.version: "gemv" is not supported'),
        ("awq", {"bits": 8}, "bits must be 4"),
        ("awq", {"group_size": 0}, "group_size cannot be 0"),
        ("awq", {"group_size": 64}, "call for [6, 256]"),
        ("gptq", {"checkpoint_format": "marlin"}, 'checkpoint_format: "marlin" is not supported'),
        ("gptq", {"is_marlin_format": True}, "is_marlin_format is not supported"),
        ("gptq", {"rotation": "hadamard"}, "rotation is not supported"),
        ("gptq", {"bits": 5}, "bits is 5"),
        ("gptq_v2", {"format": "gptq"}, "format is gptq, and checkpoint_format is gptq_v2"),
        ("fp8_blocks", {"weight_block_size": [128, 0]}, "weight_block_size must be two positive"),
        ("fp8_blocks", {"weight_block_size": [64, 64]}, "weight_scale_inv is [2, 3]"),
        ("fp8_blocks", {"weight_scale_semantics": "inverse"}, "weight_scale_semantics is not"),
        ("packed", {"format": "marlin-24"}, 'format: "marlin-24" is not supported'),
        ("packed", {"format": "dense"}, "format is dense"),
        ("packed", {"sparsity_config": {"format": "sparse-bitmask"}}, "sparsity_config.format"),
        ("packed", {"transform_config": {"config_groups": {}}}, "transform_config is not"),
        ("packed", {"ignore": ["re:.*up_proj"]}, f"ignore covers {UP}"),
        ("packed", {"ignore": ["re:*"]}, 'ignore has "re:*", which is no valid'),
        ("packed", {"config_groups": {}}, "config_groups has no weights for"),
        ("packed", packed(16), "config_groups.group_0.weights.num_bits is 16"),
        ("packed", packed(8), "weight_packed is [256, 48]"),
        ("packed", packed(4, type="codebook"), 'weights.type: "codebook" is not supported'),
        ("packed", packed(4, symmetric=False), "weight_zero_point is missing"),
        ("packed", packed(4, actorder="group"), "weight_g_idx is missing"),
    ],
)
def test_a_setting_is_refused_by_its_name(case, change, cause, tmp_path):
    file = write(case, tmp_path) / "config.json"
    config = json.loads(file.read_text())
    config["quantization_config"] |= change
    file.write_text(json.dumps(config))
    assert cause in refused(file.parent)


@pytest.mark.parametrize(
    ("case", "part", "change", "cause"),
    [
        ("awq", "qzeros", None, "is missing"),
        ("awq", "qzeros", lambda x: x[:1], "is [1, 48]"),
        ("awq", "qweight", lambda x: x.flatten(), "is [12288], and must be a matrix"),
        ("awq", "qweight", lambda x: x[:0], "is [0, 48], and must be a matrix"),
        ("awq", "qweight", lambda x: x.short(), "has the type I16"),
        ("awq", "scales", lambda x: x / 0, "has a scale that is infinite or NaN"),
        ("awq", "weight", lambda _: ONE, "is there both quantized and not"),
        ("awq", "g_idx", lambda _: ONE, "has no use"),
        ("gptq_order", "g_idx", None, "is missing"),
        ("gptq_order", "g_idx", lambda x: x + 1, "does not divide its 256 inputs into groups"),
        ("gptq_order", "g_idx", lambda x: -x, "does not divide its 256 inputs into groups"),
        ("gptq_order", "g_idx", lambda x: x[1:], "is [255]"),
        ("fp8_blocks", "weight_scale_inv", None, "is missing"),
        ("fp8_blocks", "weight", lambda x: x.half(), "has the type F16"),
        ("packed", "weight_shape", lambda x: x << 40, "holds the impossible shape"),
        ("packed_plain_zeros", "weight_zero_point", lambda x: x + 9, "has a value that does not"),
        ("nvfp4", "weight_global_scale", lambda x: x * 0, "is too near 0"),
        ("nvfp4", "weight_zero_point", lambda _: torch.ones(384, 16), "is not all zeros"),
        ("mxfp4", "weight_scales", lambda x: x | 255, "has a scale that is infinite or NaN"),
        ("mxfp4", "weight_blocks", lambda x: x.flatten(1), "is [384, 128], and must be rows"),
    ],
)
def test_a_damaged_tensor_is_refused_by_its_name(case, part, change, cause, tmp_path):
    file = write(case, tmp_path) / "model.safetensors"
    tensors = {name: value.clone() for name, value in load_file(file).items()}
    whole = tensors.pop(f"{UP}.{part}", None)
    save_file(tensors | ({f"{UP}.{part}": change(whole).clone()} if change else {}), file)
    assert f"{UP}.{part} {cause}" in refused(file.parent)


def test_a_tensor_with_too_few_bytes_is_refused(tmp_path):
    file = write("awq", tmp_path) / "model.safetensors"
    content = file.read_bytes()
    end = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:end])
    header[f"{UP}.qweight"]["data_offsets"][1] -= 4
    text = json.dumps(header).encode()
    file.write_bytes(len(text).to_bytes(8, "little") + text + content[end:])
    assert f"the offsets of the tensor {UP}.qweight do not fit" in refused(file.parent)


def test_a_quantized_folder_is_not_quantized_again(tmp_path):
    target = tmp_path / "model.gguf"
    done = run("quantize", write("awq", tmp_path), "--type", "q8_0", "--output", target)
    assert done.returncode == 1
    assert "quantization_config has already quantized" in done.stderr
    assert not target.exists()
