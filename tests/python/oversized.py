"""Files that are past a limit, most of them only after much that is within all limits."""

import json
import struct

CONFIG = {"model_type": "llama"}
BPE = {"vocab": {"a": 0}, "merges": []}


def string(data):
    return struct.pack("<Q", len(data)) + data


def gguf(folder, keys=(), tensors=(), counts=None):
    counts = counts or (len(tensors), len(keys) + 1)
    architecture = string(b"general.architecture") + struct.pack("<I", 8) + string(b"llama")
    with open(folder / "model.gguf", "wb") as file:
        file.writelines([b"GGUF", struct.pack("<IQQ", 3, *counts), architecture, *keys, *tensors])
    return folder / "model.gguf"


def strings(name, items):
    return string(name) + struct.pack("<IIQ", 9, 8, len(items)) + b"".join(map(string, items))


def tensor(name, rank=1):
    return string(name) + struct.pack(f"<I{rank}QIQ", rank, *[0] * rank, 0, 0)


def gguf_tokens(folder, items):
    kind = string(b"tokenizer.ggml.model") + struct.pack("<I", 8) + string(b"gpt2")
    return gguf(folder, [kind, strings(b"tokenizer.ggml.tokens", items)])


def folder_with(folder, header=None, config=None):
    text = json.dumps(header or {}).encode()
    (folder / "model.safetensors").write_bytes(string(text))
    (folder / "config.json").write_text(config or json.dumps(CONFIG))
    return folder


def entry(rank=1):
    return {"dtype": "F32", "shape": [0] * rank, "data_offsets": [0, 0]}


def tokenizer(folder, text=None, **members):
    (folder / "tokenizer.json").write_text(text or json.dumps({"model": BPE} | members))
    return folder / "tokenizer.json"


def replacing(count, content):
    stage = {"type": "Replace", "pattern": {"String": "a"}, "content": content}
    return {"type": "Sequence", "normalizers": [stage] * count}


def field(number, data):
    length = bytes(len(data) >> shift & 127 | 128 for shift in range(0, 28, 7)) + b"\0"
    return bytes([number << 3 | 2]) + length + data


def onnx(folder, graph):
    (folder / "model.onnx").write_bytes(field(7, graph))
    return folder / "model.onnx"


def nested_graph(depth):
    return field(1, field(5, field(6, nested_graph(depth - 1)))) if depth else b""


def many(last):
    return [*(tensor(b"%1000d" % i) for i in range(60_000)), last]


# The command that opens a file, the limit, and what makes the file in a folder.
CASES = {
    "gguf_tensors": ("explain", "65536 tensors", lambda f: gguf(f, counts=(2**60, 1))),
    "gguf_keys": ("explain", "65536 keys", lambda f: gguf(f, counts=(0, 2**60))),
    "gguf_name": ("explain", "1024 bytes", lambda f: gguf(f, (), many(tensor(b"a" * 1025)))),
    "gguf_rank": ("explain", "8 axes", lambda f: gguf(f, (), many(tensor(b"a", 9)))),
    "gguf_string": ("explain", "1048576 bytes", lambda f: gguf(f, [strings(b"k", [bytes(2**21)])])),
    "gguf_list": (
        "explain",
        "4194304 values",
        lambda f: gguf(f, [strings(b"k", [b""] * 5_000_000)]),
    ),
    "gguf_header": (
        "explain",
        "67108864 bytes",
        lambda f: gguf(f, [strings(b"k", [b""] * 2**20)] * 40),
    ),
    "gguf_tokens": ("tokenize", "2097152 tokens", lambda f: gguf_tokens(f, [b"a"] * 2**22)),
    "gguf_token": (
        "tokenize",
        "1024 bytes",
        lambda f: gguf_tokens(f, [b"a"] * 2**20 + [bytes(1025)]),
    ),
    "json_depth": ("explain", "64 levels", lambda f: folder_with(f, config="[" * 10**7)),
    "json_bytes": ("explain", "16777216 bytes", lambda f: folder_with(f, config=" " * 10**8)),
    "json_values": ("explain", "1048576 values", lambda f: folder_with(f, {"a": [{}] * 3_000_000})),
    "json_string": ("explain", "1048576 bytes", lambda f: folder_with(f, {"a" * 10**7: 0})),
    "safetensors_tensors": (
        "explain",
        "65536 tensors",
        lambda f: folder_with(f, {i: entry() for i in range(140_000)}),
    ),
    "safetensors_rank": ("explain", "8 axes", lambda f: folder_with(f, {"a": entry(10**6)})),
    "safetensors_name": ("explain", "1024 bytes", lambda f: folder_with(f, {"a" * 10**6: entry()})),
    "tokenizer_values": (
        "tokenize",
        "4194304 values",
        lambda f: tokenizer(f, "[" + "0," * 30_000_000),
    ),
    "tokenizer_ids": (
        "tokenize",
        "2097152 tokens",
        lambda f: tokenizer(f, model=BPE | {"vocab": {"a": 2**31}}),
    ),
    "tokenizer_stages": (
        "tokenize",
        "32 stages",
        lambda f: tokenizer(f, normalizer=replacing(10**5, "a")),
    ),
    "tokenizer_inserted": (
        "tokenize",
        "64 bytes",
        lambda f: tokenizer(f, normalizer=replacing(1, "a" * 10**6)),
    ),
    "tokenizer_growth": (
        "tokenize",
        "64 times",
        lambda f: tokenizer(f, normalizer=replacing(30, "a" * 64)),
    ),
    "onnx_fields": ("explain", "4194304 fields", lambda f: onnx(f, b"\x0a\0" * 10**8)),
    "onnx_depth": ("explain", "100 levels", lambda f: onnx(f, nested_graph(500))),
    "onnx_string": ("explain", "1048576 bytes", lambda f: onnx(f, field(2, b"a" * 10**8))),
    "onnx_rank": ("explain", "8 axes", lambda f: onnx(f, field(5, field(1, b"\1" * 10**7)))),
}


def command(name, folder):
    """The arguments with which `tenon` opens the case's file."""
    verb, _, make = CASES[name]
    return [
        verb,
        make(folder),
        *(["a"] if verb == "tokenize" else ["--device", "cpu", "--threads", 1]),
    ]
