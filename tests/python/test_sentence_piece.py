"""A folder whose only tokenizer is a tokenizer.model, against sentencepiece and transformers."""

import base64
import json

import pytest
import small_models
import small_tokenizers
import transformers
from programs import Tokenizer, output, refusal, run
from sentencepiece import sentencepiece_model_pb2

LINES = [
    *small_tokenizers.lines(300),
    "<sep>a<sep> b <start_of_turn>user\n<eos>",
    "a<tool call> <pad> <|im_end|>b [INST]",
]
GEMMA = {
    "add_dummy_prefix": False,
    "user_defined_symbols": ["<start_of_turn>", "\n", "\n\n", "▁▁", "▁▁▁", "</div>"],
    "pad_id": 0, "eos_id": 1, "bos_id": 2, "unk_id": 3, "bos_piece": "<bos>", "eos_piece": "<eos>",
}  # fmt: skip
SYMBOLS = {"user_defined_symbols": ["<sep>", "模型"], "control_symbols": ["[INST]"]}
LLAMA = {"tokenizer_class": "LlamaTokenizer", "add_bos_token": True}
NUMBERED = {
    "1": {"content": "<s>", "special": True, "normalized": False, "rstrip": True},
    "800": {"content": "<|im_end|>", "special": True, "normalized": False, "lstrip": True},
    "801": {"content": "<tool call>", "special": False, "normalized": True},
}
OLDER_FILES = {
    "added_tokens": {"<tool call>": 801, "<|im_end|>": 800},
    "special_tokens_map": {"eos_token": "<|im_end|>", "pad_token": "<pad>"},
}
# How each is trained, its tokenizer_config.json, and its other files.
FOLDERS = {
    "llama": ({}, LLAMA, {}),
    "legacy": ({}, LLAMA | {"legacy": True, "add_eos_token": True}, {}),
    "no space": ({}, LLAMA | {"add_prefix_space": False, "add_bos_token": False}, {}),
    "symbols": (SYMBOLS, LLAMA, {}),
    "numbered": ({}, LLAMA | {"added_tokens_decoder": NUMBERED}, {}),
    "older files": ({}, LLAMA | {"add_eos_token": True}, OLDER_FILES),
    # transformers joins spaces in pairs, where sentencepiece takes the longest symbol.
    "gemma": (
        GEMMA | {"user_defined_symbols": ["<start_of_turn>", "\n", "\n\n", "▁▁"]},
        {"tokenizer_class": "GemmaTokenizer", "add_bos_token": True},
        {},
    ),
    "unigram": (
        {"model_type": "unigram", "add_dummy_prefix": False},
        {"tokenizer_class": "TokenizersBackend"},
        {},
    ),
}


def write_model(folder, **training):
    processor = small_tokenizers.sentence_piece(**training)
    (folder / "tokenizer.model").write_bytes(processor.serialized_model_proto())
    return processor


def write_folder(folder, name):
    training, settings, others = FOLDERS[name]
    write_model(folder, **training)
    for stem, content in ({"tokenizer_config": settings} | others).items():
        (folder / f"{stem}.json").write_text(json.dumps(content))


def plain_lines():
    """Without special tokens, and without a start at which transformers puts no space."""
    return [f"a{line}" for line in small_tokenizers.lines(300) if "s>" not in line]


@pytest.mark.parametrize("training", [{}, GEMMA, SYMBOLS, {"byte_fallback": False}], ids=str)
def test_ids_and_text_match_sentencepiece(training, tmp_path):
    processor = write_model(tmp_path, **training)
    for ours in Tokenizer(tmp_path), Tokenizer(tmp_path / "tokenizer.model"):
        for line in plain_lines():
            ids = processor.encode(line)
            assert ours.encode(line) == ids, line
            if processor.unk_id() not in ids:
                assert "".join(ours.pieces(ids)).removeprefix(" ") == processor.decode(ids)


@pytest.mark.parametrize("byte_fallback", [False, True])
def test_unigram_finds_a_spelling_as_likely_as_sentencepiece_s(byte_fallback, tmp_path):
    """Rounding decides there between two orders of the same pieces."""
    theirs = write_model(tmp_path, model_type="unigram", byte_fallback=byte_fallback)
    ours = Tokenizer(tmp_path)
    for line in plain_lines():
        assert sorted(ours.encode(line)) == sorted(theirs.encode(line)), line


@pytest.mark.parametrize("name", FOLDERS)
def test_the_other_files_count_as_in_transformers(name, tmp_path):
    write_folder(tmp_path, name)
    ours, theirs = Tokenizer(tmp_path), transformers.AutoTokenizer.from_pretrained(tmp_path)
    for line in LINES:
        assert ours.encode(line) == theirs.encode(line), line


def test_a_piece_in_reserve_takes_the_text_that_the_settings_give_it(tmp_path):
    reserved = write_model(tmp_path, **SYMBOLS).piece_to_id("<sep>")
    numbered = {reserved: {"content": "<|im_end|>", "special": True}}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"added_tokens_decoder": numbered}))
    assert Tokenizer(tmp_path).encode("<|im_end|>") == [reserved]
    assert reserved not in Tokenizer(tmp_path).encode("<sep>")


@pytest.mark.parametrize("name", ["llama", "legacy", "no space", "symbols", "older files", "gemma"])
def test_a_quantized_file_gives_the_same_tokens(name, tmp_path):
    small_models.make("llama2", vocab_size=808).save_pretrained(tmp_path)
    write_folder(tmp_path, name)
    output("quantize", tmp_path, "--type", "q8_0", "--output", tmp_path / "model.gguf")
    folder, file = Tokenizer(tmp_path), Tokenizer(tmp_path / "model.gguf")
    for line in LINES:
        assert file.encode(line) == folder.encode(line), line


def test_quantize_refuses_unigram(tmp_path):
    small_models.make("llama2", vocab_size=808).save_pretrained(tmp_path)
    write_folder(tmp_path, "unigram")
    done = run("quantize", tmp_path, "--type", "q8_0", "--output", tmp_path / "model.gguf")
    assert done.returncode == 1
    assert "only a BPE tokenizer" in done.stderr


@pytest.mark.parametrize(
    ("training", "cause"),
    [
        ({"normalization_rule_name": "nmt_nfkc"}, 'the normalizer "nmt_nfkc"'),
        ({"remove_extra_whitespaces": True}, "remove_extra_whitespaces"),
        ({"treat_whitespace_as_suffix": True}, "treat_whitespace_as_suffix"),
        ({"model_type": "char"}, "model_type"),
    ],
)
def test_what_is_not_supported_is_named(training, cause, tmp_path):
    write_model(tmp_path, **training)
    assert cause in refusal("tokenize", tmp_path, "a")


def test_a_tiktoken_file_is_named(tmp_path):
    lines = [b"%s %d\n" % (base64.b64encode(bytes([rank])), rank) for rank in range(256)]
    (tmp_path / "tokenizer.model").write_bytes(b"".join(lines))
    assert "it is a tiktoken file" in refusal("tokenize", tmp_path, "a")


def test_a_damaged_file_gives_one_line(tmp_path):
    whole = write_model(tmp_path).serialized_model_proto()

    def changed(**fields):
        model = sentencepiece_model_pb2.ModelProto.FromString(whole)
        model.pieces[0].MergeFrom(type(model.pieces[0])(**fields))
        return model.SerializeToString()

    for content, cause in [
        (b"", "empty"),
        (b"<html>Not found</html>", "no SentencePiece model"),
        *((whole[:length], "cut short") for length in (1, 16, len(whole) // 2, len(whole) - 1)),
        (whole.replace(b"<unk>", b"<\xffnk>"), "the piece 0 is empty or not UTF-8"),
        (changed(score=float("nan")), "not finite"),
        (changed(piece="<s>"), 'the piece "<s>" twice'),
        (changed(type=1), "exactly one piece for what is unknown"),
        (b"\x0a\x00" * 8_000_000, "past the limit"),
    ]:
        (tmp_path / "tokenizer.model").write_bytes(content)
        assert cause in refusal("tokenize", tmp_path, "a")
