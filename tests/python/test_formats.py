"""GGUF's formats, against the gguf package and against files that llama.cpp makes."""

import ctypes

import gguf
import numpy as np
import pytest
import small_models
import small_tokenizers
import torch
from programs import DEVICE, as_json, call, create, distance, installed, library, logits, output

# In the order of TenonFormat, from 2.
FORMATS = ["Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K"]
FORMATS += ["IQ4_NL", "IQ4_XS", "MXFP4", "IQ3_S", "IQ3_XXS", "IQ2_S", "IQ2_XS", "IQ2_XXS"]
FORMATS += ["IQ1_S", "IQ1_M", "TQ2_0", "Q2_0", "Q1_0", "NVFP4"]
U8 = 8


class Argument(ctypes.Structure):
    _fields_ = [
        ("size", ctypes.c_uint32),
        ("count", ctypes.c_uint32),
        ("name", ctypes.c_char_p),
        ("list", ctypes.POINTER(ctypes.c_int64)),
        ("real", ctypes.c_double),
    ]


def decode(stored, name, length, *settings):
    texts = (ctypes.c_char_p * len(settings))(*settings)

    class Options(ctypes.Structure):
        _fields_ = [
            ("size", ctypes.c_uint32),
            ("count", ctypes.c_uint32),
            ("texts", type(ctypes.pointer(texts))),
        ]

    options = Options(ctypes.sizeof(Options), len(settings), ctypes.pointer(texts))
    runtime = create("runtime_create", ctypes.byref(options))
    context = create("context_create", runtime, DEVICE.encode())
    tensor = create("tensor_create", context, U8, stored.ctypes.shape, 2)
    call("tensor_write", tensor, ctypes.c_void_p(stored.ctypes.data), ctypes.c_uint64(stored.size))
    stream = create("stream_create", context)
    value = ctypes.c_int32()
    call("stream_tensor", stream, tensor, ctypes.byref(value))
    size = ctypes.sizeof(Argument)
    arguments = (Argument * 2)(
        Argument(size, 1, b"format", (ctypes.c_int64 * 2)(FORMATS.index(name) + 2, -1)),
        Argument(size, 1, b"length", (ctypes.c_int64 * 2)(length, -1)),
    )
    inputs = (ctypes.c_int32 * 1)(value)
    call("stream_apply", stream, b"quantized", inputs, 1, arguments, 2, size, ctypes.byref(value))
    decoded = np.empty((len(stored), length), np.float32)
    call(
        "stream_read",
        stream,
        value,
        ctypes.c_void_p(decoded.ctypes.data),
        ctypes.c_uint64(decoded.nbytes),
    )
    for kind, handle in {
        "stream": stream,
        "tensor": tensor,
        "context": context,
        "runtime": runtime,
    }.items():
        getattr(library(), f"tenon_{kind}_release")(handle)
    return decoded


@pytest.mark.parametrize("native", ["true", "false"])
@pytest.mark.parametrize("name", FORMATS)
def test_random_blocks_decode_to_the_bits_that_gguf_gives(name, native):
    if not hasattr(gguf.quants, name):
        pytest.skip(f"this version of the gguf package lacks {name}")
    kind = gguf.GGMLQuantizationType[name]
    block, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    stored = np.random.default_rng(1).integers(
        256, size=(48, 1024 // block * block_bytes), dtype=np.uint8
    )
    if name == "MXFP4":
        # The package reads 255 as a power of two, and the format's specification as NaN.
        stored[:, ::block_bytes] = np.minimum(stored[:, ::block_bytes], 254)
    with np.errstate(all="ignore"):
        expected = gguf.quants.dequantize(stored, kind)
    got = decode(stored, name, 1024, b"strict=true", f"native_kernels={native}".encode())
    numbers = ~np.isnan(expected)
    assert np.array_equal(np.isnan(got), ~numbers)
    if name == "MXFP4" and DEVICE == "vulkan":
        # The two least scales give subnormals, which a driver may flush: see docs/vulkan.md.
        numbers &= (got != 0) | np.repeat(stored[:, ::block_bytes] > 1, block, axis=1)
    assert np.array_equal(got.view(np.uint32)[numbers], expected.view(np.uint32)[numbers])


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """A Llama whose rows are whole blocks of every format."""
    model = small_models.make(
        "llama2", hidden_size=512, intermediate_size=1024, num_key_value_heads=2
    )
    for parameter in model.parameters():
        # As large as a trained model's, beside its width.
        parameter.data *= 0.3 if parameter.ndim == 2 else 1
    tokenizer = small_tokenizers.byte_level("llama-bpe", small_models.VOCABULARY)
    path = small_models.write_gguf(
        model,
        tmp_path_factory.mktemp("wide") / "f16.gguf",
        "F16",
        lambda writer: small_tokenizers.add_to_gguf(writer, tokenizer, "llama-bpe"),
    )
    return model.double(), path


def load_decoded(model, path):
    stored = {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, model.config.num_hidden_layers)
    for name, parameter in model.named_parameters():
        tensor = stored[names.get_name(name, try_suffixes=(".weight",))]
        values = np.array(gguf.quants.dequantize(tensor.data, tensor.tensor_type), np.float64)
        if "q_proj" in name or "k_proj" in name:
            values = values.reshape(-1, model.config.head_dim // 2, 2, values.shape[1]).swapaxes(
                1, 2
            )
        parameter.data = torch.from_numpy(values.reshape(parameter.shape))
    return {tensor.tensor_type.name for tensor in stored.values()}


@pytest.mark.parametrize(
    "mix", ["Q4_K_M", "Q5_K_M", "Q6_K", "Q2_K", "Q3_K_M", "IQ4_XS", "IQ4_NL", "Q5_1", "Q4_0"]
)
def test_a_file_from_llama_quantize_runs_as_it_is(mix, wide, tmp_path):
    model, source = wide
    path = tmp_path / "model.gguf"
    output(source, path, mix, program=installed("llama-quantize"))
    assert mix.removesuffix("_M") in load_decoded(model, path)
    tokens = small_models.tokens(40)
    expected = small_models.reference(model, tokens)
    for way in ((), ("--step",)):
        error = distance(logits(path, tokens, tmp_path, *way), expected)
        print(f"{mix} {way}: {error:.2%}")
        assert error < 0.03
    memory = as_json("explain", path, "--device", DEVICE, "--strict")["memory"]
    assert memory["constant_bytes"] <= 1.05 * path.stat().st_size


def check_logits(model, path, folder):
    tokens = small_models.tokens(40)
    for way in ((), ("--step",)):
        expected = small_models.reference(model, tokens)
        assert distance(logits(path, tokens, folder, *way), expected) < 0.01


def rewritten(source, path, tensors_for):
    """A copy in which `tensors_for` gives each matrix's replacements: names, bytes and types."""
    reader, writer = gguf.GGUFReader(source), gguf.GGUFWriter(path, "llama")
    for name, field in reader.fields.items():
        if name.startswith("llama."):
            writer.add_key_value(name, field.contents(), field.types[0])
    for tensor in reader.tensors:
        plain = [(tensor.name, tensor.data, None)]
        for name, data, kind in tensors_for(tensor) if tensor.data.ndim == 2 else plain:
            writer.add_tensor(name, data, raw_dtype=kind)
    return small_models.finish(writer, path)


def test_a_file_of_tq1_0_runs(wide, tmp_path):
    model, source = wide
    kind = gguf.GGMLQuantizationType.TQ1_0

    def ternary(tensor):
        return [(tensor.name, gguf.quants.quantize(tensor.data.astype(np.float32), kind), kind)]

    path = rewritten(source, tmp_path / "model.gguf", ternary)
    assert "TQ1_0" in load_decoded(model, path)
    check_logits(model, path, tmp_path)


@pytest.mark.parametrize("name", ["F16", "F8_E4M3"])
def test_the_scale_beside_a_matrix_counts(name, wide, tmp_path):
    if not hasattr(gguf.GGMLQuantizationType, name):
        pytest.skip(f"this version of the gguf package lacks {name}")
    model, source = wide
    kind = gguf.GGMLQuantizationType[name]

    def as_fp8(tensor):
        return torch.tensor(tensor.data * 64).to(torch.float8_e4m3fn)

    def unscaled(tensor):
        return [(tensor.name, (as_fp8(tensor).float() / 64).numpy(), None)]

    def scaled(tensor):
        if tensor.name == "token_embd.weight":
            return unscaled(tensor)
        codes = as_fp8(tensor).half() if name == "F16" else as_fp8(tensor).view(torch.uint8)
        stem, scale = tensor.name.removesuffix("weight"), np.float32([1 / 64])
        parts = [(stem + "scale", scale, None), (stem + "input_scale", scale, None)]
        return [(tensor.name, codes.numpy(), kind), *parts]

    load_decoded(model, rewritten(source, tmp_path / "plain.gguf", unscaled))
    check_logits(model, rewritten(source, tmp_path / "model.gguf", scaled), tmp_path)
