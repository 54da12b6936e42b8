"""Small valid inputs for each fuzz target. tests/fuzz/targets.hpp has their forms."""

import io
import json
import struct
import warnings

import gguf
import jinja_cases
import numpy as np
import small_models
import small_tokenizers
from onnx.backend.test.case.node import collect_testcases

TINY = {
    "vocab_size": 4,
    "hidden_size": 4,
    "intermediate_size": 4,
    "n_inner": 4,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 2,
}
CHAT = "{{ bos_token }}{% for m in messages %}<|{{ m.role }}|>{{ m.content | trim }}b{% endfor %}"


def tiny_models():
    for variant in ("llama3", "mistral", "qwen2_yarn", "qwen3", "gpt2"):
        yield small_models.make(variant, **TINY)


def gguf_seeds(folder):
    path = folder / "seed.gguf"
    for model in tiny_models():
        yield small_models.write_gguf(model, path).read_bytes()
    wide = small_models.make(
        "llama2", **TINY | {"hidden_size": 32, "intermediate_size": 32, "head_dim": 16}
    )
    yield small_models.write_gguf(wide, path, "Q4_0").read_bytes()
    for add in (
        lambda to: small_tokenizers.add_to_gguf(
            to, small_tokenizers.byte_level("llama-bpe", 270), "llama-bpe"
        ),
        lambda to: small_tokenizers.add_sentence_piece_to_gguf(
            to, small_tokenizers.sentence_piece()
        ),
    ):
        writer = gguf.GGUFWriter(path, "llama")
        add(writer)
        writer.add_chat_template(CHAT)
        yield small_models.finish(writer, path).read_bytes()


def safetensors_seeds(folder):
    for model in tiny_models():
        model.save_pretrained(folder)
        config = json.dumps(json.loads((folder / "config.json").read_text())).encode()
        whole = (folder / "model.safetensors").read_bytes()
        yield config + b"\0" + whole[8 : 8 + struct.unpack_from("<Q", whole)[0]]
    yield config + b"\0\0" + whole


def tokenizer_seeds(_):
    """Each has few tokens, so that most changes fall on its stages."""
    settings = json.dumps(
        {"bos_token": "<s>", "eos_token": {"content": "b"}, "chat_template": CHAT}
    )
    pieces = ["a", "b", "ab", "▁", "▁a", "Ġ", "<0x0A>", "<unk>"]
    processor = small_tokenizers.sentence_piece()
    for tokenizer in (
        *(small_tokenizers.byte_level(style, 0) for style in ("smollm", "qwen2", "llama-bpe")),
        *(small_tokenizers.converted(processor, scheme) for scheme in ("always", "legacy")),
    ):
        described = json.loads(tokenizer.to_str())
        described["model"]["vocab"] = {piece: 8 + i for i, piece in enumerate(pieces)}
        described["model"]["merges"] = ["a b", ["▁", "a"]]
        yield "\0".join([json.dumps(described), settings, " ab a\n<|im_end|> é"]).encode()
    for tokenizer in (small_tokenizers.word_piece(), small_tokenizers.unigram()):
        yield "\0".join([tokenizer.to_str(), "{}", " ab a\n[SEP] é"]).encode()


def sentence_piece_seeds(_):
    numbered = {"3": {"content": "<|im_end|>", "special": True}}
    settings = json.dumps({"add_bos_token": True, "added_tokens_decoder": numbered}).encode()
    for method in ("bpe", "unigram"):
        for byte_fallback in (False, True):
            processor = small_tokenizers.sentence_piece(
                model_type=method,
                vocab_size=420 if byte_fallback else 160,
                byte_fallback=byte_fallback,
                user_defined_symbols=["<sep>", "模型"],
            )
            yield settings + b"\0" + processor.serialized_model_proto()


def chat_seeds(_):
    conversation = json.dumps(jinja_cases.CONVERSATION)
    yield CHAT.encode()
    for source in jinja_cases.RENDERED:
        yield f"{source}\0{conversation}".encode()


def npy_seeds(_):
    for array in (np.ones(()), np.ones((2, 3)), np.ones((3, 2, 2), order="F"), np.ones((0, 2))):
        for kind in ("<f4", ">i8", "?", ">f2"):
            file = io.BytesIO()
            np.save(file, array.astype(kind))
            yield file.getvalue()


def onnx_seeds(_):
    """ONNX's own node tests, with their small integer inputs made constant."""
    from onnx import numpy_helper

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = collect_testcases(None)
    for case in cases:
        graph = case.model.graph
        for port, value in zip(graph.input, case.data_sets[0][0], strict=True):
            if isinstance(value, np.ndarray) and value.dtype.kind == "i" and value.size <= 16:
                graph.initializer.append(numpy_helper.from_array(value, port.name))
        if case.model.ByteSize() < 3000:
            yield case.model.SerializeToString()


def cache_seeds(_):
    yield b"Ftenon-cache 1 3 2 620445648566982762\nkeyab"
    yield b'Kmatmul\n2 1 1e-5 1e-6 1e-7 ""'
    for candidate in ("matmul", "floats", "panels"):
        yield f'Kmatmul\n1 1 1e-5 1e-6 1e-7 "{candidate}" 4 64'.encode()


def ir_seeds(_):
    """An instruction is its opcode, type, operands counted backwards, and immediate."""

    def code(letter, *instructions):
        return letter + b"".join(
            struct.pack("<6BbB", opcode, kind, *[*back, 0, 0, 0, 0][:4], immediate, 0)
            for opcode, kind, back, immediate in instructions
        )

    none, f32, boolean, i32, i64 = 0, 1, 6, 10, 11
    compared = [(1, f32, [], 1), (62, boolean, [2, 1], 0)]
    yield code(b"E", (2, f32, [], 0), *compared, (70, f32, [1, 2, 3], 0), (25, f32, [1], 0))
    integers = [(3, i64, [], 0), (4, i64, [], 0), (45, i64, [2, 1], 0), (54, i64, [1, 2], 0)]
    yield code(b"E", *integers, (10, f32, [1], 0), (12, f32, [1], 2))
    loaded = [(110, f32, [], 0), (100, i32, [], 0), (120, f32, [2, 1], 0)]
    yield code(b"P", *loaded, (160, f32, [1], 0), (150, none, [], 4), (121, none, [5, 4, 2], 0))
    yield code(
        b"P", *loaded, *compared, (140, none, [1], 0), (141, none, [], 0), (144, none, [], 0)
    )
    counted = [(111, i32, [], 8), (1, i32, [], 1), (142, i32, [1, 1, 1], 0)]
    yield code(b"P", *counted, (130, i32, [3, 1, 2], 0), (144, none, [], 0))
    vector = [(110, f32, [], 0), (112, f32, [], 4), (143, i64, [], 0)]
    yield code(b"P", *vector, (122, none, [3, 1, 2], 0), (144, none, [], 0))
    matrix = struct.pack("<8Bq", 170, f32, 0, 0, 0, 0, 0, 64, 16 | 16 << 16 | 16 << 32)
    tile = [(110, 2, [], 1), (1, i32, [], 16), (171, 2, [2, 1, 1], 0)]
    yield code(b"P" + matrix, *tile, (172, none, [4, 1, 1], 0))
    yield code(b"P", (112, f32, [], 8), (1, i64, [], 0), (180, i32, [1, 2], 0))


SEEDS = {
    "gguf": gguf_seeds,
    "safetensors": safetensors_seeds,
    "tokenizer": tokenizer_seeds,
    "sentence_piece": sentence_piece_seeds,
    "chat": chat_seeds,
    "npy": npy_seeds,
    "onnx": onnx_seeds,
    "cache": cache_seeds,
    "ir": ir_seeds,
}


def write_seeds(target, folder):
    (folder / "work").mkdir(parents=True, exist_ok=True)
    (folder / "corpus").mkdir(exist_ok=True)
    paths = []
    for number, seed in enumerate(SEEDS[target](folder / "work")):
        paths.append(folder / f"corpus/seed-{number}")
        paths[-1].write_bytes(seed)
    return paths
