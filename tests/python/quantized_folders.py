"""Folders of small models with random quantized weights, and the values that those stand for.

A maker takes a matrix's outputs and inputs. It gives the module's tensors and their values.
"""

import json

import numpy as np
import small_models
import torch
from safetensors.torch import save_file
from transformers.pytorch_utils import Conv1D

E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6]).double()


def small_llama(**changes):
    sizes = {"hidden_size": 256, "intermediate_size": 384, "num_key_value_heads": 2}
    return small_models.make("llama2", **sizes | changes)


def layer_matrices(model):
    kinds = (torch.nn.Linear, Conv1D)
    names = [name for name, module in model.named_modules() if isinstance(module, kinds)]
    return [name for name in names if name != "lm_head"]


def write(folder, model, settings, makers):
    """`makers` is one for all layers, or one for each name. The model gets the decoded values."""
    if callable(makers):
        makers = dict.fromkeys(layer_matrices(model), makers)
    torch.manual_seed(1)
    tensors = {name: value.data.clone() for name, value in model.named_parameters()}
    for name, maker in makers.items():
        module = model.get_submodule(name)
        weight = module.weight.data.T if isinstance(module, Conv1D) else module.weight.data
        parts, values = maker(*weight.shape)
        weight.copy_(values)
        del tensors[f"{name}.weight"]
        tensors |= {f"{name}.{part}": value.contiguous().clone() for part, value in parts.items()}
    folder.mkdir(exist_ok=True)
    save_file(tensors, folder / "model.safetensors")
    config = model.config.to_dict() | {"quantization_config": settings}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def random_scales(shape, block, top, dtype):
    """One for each block, and the same spread over the matrix. `top` is the largest level."""
    grid = [-(-size // (step or size)) for size, step in zip(shape, block, strict=True)]
    scales = ((0.5 + torch.rand(grid)) / 8 / top).to(dtype)
    return scales, spread(scales, shape, block)


def spread(grid, shape, block):
    rows, columns = (
        torch.arange(size) // (step or size) for size, step in zip(shape, block, strict=True)
    )
    return grid.double()[rows][:, columns]


def words(codes, bits):
    """Each row as a run of bits."""
    stream = (codes.numpy()[..., None] >> np.arange(bits) & 1).reshape(len(codes), -1)
    stream = np.pad(stream, [(0, 0), (0, -stream.shape[1] % 32)]).astype(np.uint8)
    packed = np.ascontiguousarray(np.packbits(stream, axis=1, bitorder="little"))
    return torch.from_numpy(packed.view(np.int32))


def random_integers(shape, bits, block, symmetric, dtype, reorders):
    """Codes, zero points, scales, the columns' groups and the values."""
    scales, _ = random_scales(shape, block, 2 ** (bits - 1), dtype)
    zeros = torch.full(scales.shape, 2 ** (bits - 1))
    zeros = zeros if symmetric else torch.randint(2**bits, scales.shape)
    codes = torch.randint(2**bits, shape)
    # Matrices that read one input have one order.
    shuffled = torch.randperm(shape[1], generator=torch.Generator().manual_seed(2))
    places = shuffled if reorders else torch.arange(shape[1])
    levels = codes - spread(zeros, shape, block)[:, places]
    values = levels * spread(scales, shape, block)[:, places]
    return codes, zeros, scales, (places // (block[1] or shape[1])).int(), values


def fp8(block, name="weight_scale", kind=torch.float8_e4m3fn, dtype=torch.float32, **more):
    def make(*shape):
        codes = (torch.randn(shape) * 100).clamp(-448, 448).to(kind)
        scales, each = random_scales(shape, block, 200, dtype)
        stored = scales.reshape(()) if block == (0, 0) else scales
        return {"weight": codes, name: stored} | more, codes.double() * each

    return make


def fp4(block):
    """NVFP4 for blocks of 16, and MXFP4 for 32."""

    def make(*shape):
        codes = torch.randint(16, shape)
        parts = {"weight_packed": words(codes, 4).view(torch.uint8)}
        if block == 16:
            scales, each = random_scales(shape, (1, 16), 6 / 3000, torch.float8_e4m3fn)
            parts |= {"weight_scale": scales, "weight_global_scale": torch.tensor([3000.0])}
            return parts, E2M1[codes] * each / 3000
        exponents = torch.randint(120, 123, (shape[0], shape[1] // 32))
        each = spread(2.0 ** (exponents - 127), shape, (1, 32))
        return parts | {"weight_scale": exponents.byte()}, E2M1[codes] * each

    return make


def mxfp4(*shape):
    parts, values = fp4(32)(*shape)
    blocks = parts["weight_packed"].reshape(shape[0], -1, 16)
    return {"weight_blocks": blocks, "weight_scales": parts["weight_scale"]}, values


def compressed(bits, block, symmetric=True, dtype=torch.bfloat16, reorders=False, packs=(1, 1)):
    """`packs` says whether the codes are packed, and whether the zero points are."""

    def make(*shape):
        codes, zeros, scales, groups, values = random_integers(
            shape, bits, block, symmetric, dtype, reorders
        )
        signed = [(each - 2 ** (bits - 1)).char() for each in (codes, zeros)]
        parts = {"weight_scale": scales}
        if packs[0]:
            parts |= {"weight_packed": words(codes, bits), "weight_shape": torch.tensor(shape)}
        else:
            parts["weight"] = signed[0]
        if not symmetric:
            parts["weight_zero_point"] = words(zeros.T, bits).T if packs[1] else signed[1]
        return parts | ({"weight_g_idx": groups} if reorders else {}), values

    return make


def gptq(bits, group, symmetric=True, reorders=False, first_format=True):
    def make(*shape):
        codes, zeros, scales, groups, values = random_integers(
            shape, bits, (1, group), symmetric, torch.float16, reorders
        )
        qzeros = words(zeros.T, bits)
        if first_format and bits == 3:
            qzeros = words((zeros.T - 1) % 8, bits)
        elif first_format:
            qzeros -= words(torch.ones_like(zeros.T), bits)
        parts = {"qweight": words(codes, bits).T, "qzeros": qzeros, "scales": scales.T}
        return parts | {"g_idx": groups}, values

    return make


def awq(group):
    def pack(codes):
        by_word = codes.T.reshape(codes.shape[1], -1, 4, 2)
        return words(by_word.transpose(2, 3).flatten(1), 4)

    def make(*shape):
        codes, zeros, scales, _, values = random_integers(
            shape, 4, (1, group), False, torch.float16, False
        )
        return {"qweight": pack(codes), "qzeros": pack(zeros), "scales": scales.T}, values

    return make
