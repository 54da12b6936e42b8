"""Quantized folders whose weights the formats' own packages pack and decode.

AutoAWQ and AutoGPTQ pin old releases of torch and transformers, so install them with `--no-deps`.
"""

import importlib
import importlib.util
import sys
import types

import pytest
import quantized_folders as folders
import small_models
import torch
import transformers
from programs import distance, logits

TOKENS = small_models.tokens(9)


def check(folder, model, tmp_path):
    got = logits(folder, TOKENS, tmp_path, "--precision=exact", "--cache-type=f32")
    assert distance(got, small_models.reference(model, TOKENS)) < 2e-5


def import_alone(name, monkeypatch):
    """A module, without the rest of its package."""
    root = name.split(".")[0]
    spec = importlib.util.find_spec(root) or pytest.skip(f"{root} is not installed")
    monkeypatch.setitem(sys.modules, root, importlib.util.module_from_spec(spec))
    return importlib.import_module(name)


def rounded_linear(shape, bits, group, symmetric, reorders=False):
    """A layer whose weights lie on a grid, with the grid's scales, zero points and groups."""
    _, zeros, scales, groups, values = folders.random_integers(
        shape, bits, (1, group), symmetric, torch.float16, reorders
    )
    # AutoGPTQ cannot store a zero point of 0.
    values -= ((zeros == 0) * scales.double())[:, groups.long()]
    linear = torch.nn.Linear(shape[1], shape[0], bias=False)
    linear.weight.data = values.float()
    return linear, scales.float(), zeros.clamp(min=1).float(), groups


@pytest.mark.parametrize(
    ("preset", "changes"),
    [
        *[(name, {}) for name in ["FP8", "FP8_DYNAMIC", "FP8_BLOCK", "W8A8", "W8A16", "W4A16"]],
        *[(name, {}) for name in ["W4A8", "W4A16_ASYM", "NVFP4", "NVFP4A16", "MXFP4A16", "MXFP8"]],
        ("W8A8", {"symmetric": False}),
        ("W8A16", {"symmetric": False}),
        ("W4A16_ASYM", {"num_bits": 2}),
        ("W4A16", {"actorder": "group"}),
        ("W4A16_ASYM", {"actorder": "group"}),
    ],
)
def test_compressed_tensors(preset, changes, tmp_path):
    package = pytest.importorskip("compressed_tensors")
    from compressed_tensors import quantization
    from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam

    try:
        scheme = quantization.preset_name_to_scheme(preset, ["Linear"])
        scheme.weights = quantization.QuantizationArgs(**scheme.weights.model_dump() | changes)
    except (KeyError, ValueError):
        pytest.skip(f"compressed-tensors {package.__version__} does not have this scheme")
    model, decoded = folders.small_llama(), folders.small_llama()
    ignored = ["lm_head", r"re:.*1\.mlp\.up_proj"]
    config = quantization.QuantizationConfig(config_groups={"group_0": scheme}, ignore=ignored)
    quantization.apply_quantization_config(model, config)
    settings = scheme.weights
    for name, module in model.named_modules():
        if not hasattr(module, "weight_scale"):
            continue
        weight, more = module.weight.data, {}
        sorted_weight = weight
        if hasattr(module, "weight_g_idx"):
            more["g_idx"] = (torch.randperm(weight.shape[1]) // settings.group_size).int()
            module.weight_g_idx.data = more["g_idx"]
            sorted_weight = weight[:, more["g_idx"].argsort()]
        rows, columns = (*module.weight_scale.shape, 1)[:2]
        blocks = sorted_weight.reshape(rows, weight.shape[0] // rows, columns, -1)
        least, most = blocks.amin((1, 3)), blocks.amax((1, 3))
        if hasattr(module, "weight_global_scale"):
            more["global_scale"] = generate_gparam(weight.min(), weight.max())
            module.weight_global_scale.data = more["global_scale"]
        scale, zero = calculate_qparams(least, most, settings, more.get("global_scale"))
        scale, zero = (each.reshape(module.weight_scale.shape) for each in (scale, zero))
        module.weight_scale.data = scale
        if hasattr(module, "weight_zero_point"):
            module.weight_zero_point.data = zero
        decoded.get_submodule(name).weight.data = quantization.fake_quantize(
            weight, scale, zero, settings, **more
        )
        module.quantization_status = quantization.QuantizationStatus.FROZEN
    compressor = package.ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    model.save_pretrained(tmp_path / "model")
    compressor.update_config(tmp_path / "model")
    check(tmp_path / "model", decoded, tmp_path)


@pytest.mark.parametrize("group", [32, 128])
def test_autoawq(group, tmp_path, monkeypatch):
    gemm = import_alone("awq.modules.linear.gemm", monkeypatch)

    def make(*shape):
        linear, scales, zeros, _ = rounded_linear(shape, 4, group, False)
        layer = gemm.WQLinear_GEMM.from_linear(linear, 4, group, scales=scales.T, zeros=zeros.T)
        values = gemm.dequantize_gemm(layer.qweight, layer.qzeros, layer.scales.float(), 4, group)
        return layer.state_dict(), values.T

    model = folders.small_llama(num_hidden_layers=1)
    settings = transformers.AwqConfig(group_size=group).to_dict()
    check(folders.write(tmp_path / "model", model, settings, make), model, tmp_path)


@pytest.mark.parametrize(("symmetric", "reorders"), [(True, False), (False, True)])
@pytest.mark.parametrize("bits", [2, 3, 4, 8])
def test_autogptq(bits, symmetric, reorders, tmp_path, monkeypatch):
    package = import_alone("auto_gptq.nn_modules.qlinear.qlinear_cuda", monkeypatch)

    def make(*shape):
        layer = package.QuantLinear(bits, 64, shape[1], shape[0], False)
        layer.pack(*rounded_linear(shape, bits, 64, symmetric, reorders))
        values = layer(torch.eye(shape[1])).T
        return layer.state_dict() | {"scales": layer.scales.half()}, values

    model = folders.small_llama(num_hidden_layers=1)
    settings = transformers.GPTQConfig(bits, group_size=64, sym=symmetric, desc_act=reorders)
    check(folders.write(tmp_path / "model", model, settings.to_dict(), make), model, tmp_path)


@pytest.mark.parametrize(
    "changes", [{}, {"weight_block_size": None}, {"scale_fmt": "ue8m0"}], ids=str
)
def test_transformers_fp8(changes, tmp_path):
    from transformers.integrations.finegrained_fp8 import Fp8Quantize

    settings = transformers.FineGrainedFP8Config(**changes)
    quantize = Fp8Quantize(types.SimpleNamespace(quantization_config=settings))

    def make(*shape):
        parts = quantize.convert({"weight": torch.randn(shape) / 10})
        operands = {
            "weight$": parts["weight"],
            "weight_scale_inv": parts["weight_scale_inv"].float(),
        }
        return parts, quantize.reverse_op.convert(operands)["weight"]

    model = folders.small_llama()
    check(folders.write(tmp_path / "model", model, settings.to_dict(), make), model, tmp_path)


def test_transformers_mxfp4(tmp_path):
    from transformers.integrations.mxfp4 import convert_moe_packed_tensors

    def make(*shape):
        parts, _ = folders.mxfp4(*shape)
        blocks, scales = parts["weight_blocks"][None], parts["weight_scales"][None]
        return parts, convert_moe_packed_tensors(blocks, scales, dtype=torch.float32)[0].T

    model = folders.small_llama()
    settings = transformers.Mxfp4Config().to_dict()
    check(folders.write(tmp_path / "model", model, settings, make), model, tmp_path)
