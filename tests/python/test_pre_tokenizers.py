"""The tokenizers that GGUF files name, against llama.cpp and against the makers' own patterns."""

import json
import os
import subprocess
import time
import unicodedata

import gguf
import llama_source
import named_tokenizers
import pytest
import regex
import small_models
from named_tokenizers import END_OF_LINE, GROUP_OF, LINES, PATTERNS, SPACE_MARKS, write_named
from programs import Tokenizer, installed, output, refusal

WITH_VECTORS = [
    "bert-bge", "command-r", "deepseek-coder", "deepseek-llm", "falcon", "gemma-4", "gpt-2",
    "llama-bpe", "llama-spm", "mpt", "phi-3", "qwen2", "qwen35", "refact", "starcoder",
]  # fmt: skip
END_OF_VECTOR = "\n__ggml_vocab_test__\n"


def vocabulary(name, suffix=""):
    return llama_source.models_folder() / f"ggml-vocab-{name}.gguf{suffix}"


def llama_cpp_tokens(file, text):
    command = [installed("llama-tokenize"), "--model", file, "--stdin", "--ids", "--no-escape"]
    done = subprocess.run(command, input=text.encode(), capture_output=True)
    if b"unknown pre-tokenizer" in done.stderr:
        pytest.skip("the installed llama.cpp is older than this name")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("name", WITH_VECTORS)
def test_llama_cpp_s_vectors_match(name):
    texts = vocabulary(name, ".inp").read_bytes().decode()
    texts = texts.removesuffix(END_OF_VECTOR).split(END_OF_VECTOR)
    expected = vocabulary(name, ".out").read_text().splitlines()
    ours = Tokenizer(vocabulary(name))
    assert len(texts) > 40
    for text, ids in zip(texts, expected, strict=True):
        # Qwen 3.5's makers normalize text, and its vectors have llama.cpp's tokens.
        if name == "qwen35" and not unicodedata.is_normalized("NFC", text):
            continue
        assert ours.encode(text, add_special=False) == list(map(int, ids.split())), text


def test_gemma_4_gives_its_text_back():
    ours = Tokenizer(vocabulary("gemma-4"))
    assert ours.encode("")  # its first token
    for line in (line for line in LINES if "▁" not in line):
        assert "".join(ours.pieces(ours.encode(line))) == line


def test_a_vocabulary_without_vectors_matches_llama_cpp():
    text = "\n".join(LINES)
    file = vocabulary("baichuan")
    assert Tokenizer(file).encode(text) == llama_cpp_tokens(file, text)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("aquila", "tokenizer.ggml.pre is missing"),
        ("gpt-neox", "tokenizer.ggml.pre is missing"),
        ("nomic-bert-moe", 'the tokenizer model "t5" is not supported'),
    ],
)
def test_a_vocabulary_that_would_be_guessed_at_is_refused(name, cause):
    assert cause in refusal("tokenize", vocabulary(name), "a")


@pytest.mark.parametrize("name", ["mmbert", "nemotron-3.5-embed", "soprano", "whitespace", "new"])
def test_other_names_are_refused(name, tmp_path):
    file = write_named(name, tmp_path / "vocabulary.gguf")
    assert f'"{name}" is not supported' in refusal("tokenize", file, "a")


# Where llama.cpp departs from the makers' patterns, against which another test checks these lines.
# It knows the case of ASCII letters only, and its build 9222 takes no mark for a letter.
OTHER_CASES = r"[\p{Lu}\p{Ll}\p{M}](?<!\p{ASCII})"
ANY_CASES = r"\p{L}\p{Lu}"  # it takes every letter for both cases
DEPARTURES = {
    **dict.fromkeys(named_tokenizers.COMPOSED, "[\u0301\u212b]"),  # it does not normalize
    **dict.fromkeys(["gpt-4o", "inkling2", "tekken", "tekken-num3"], OTHER_CASES),
    **dict.fromkeys(["flint", "youtu"], ANY_CASES),
    **dict.fromkeys(["deepseek-coder", "deepseek-llm"], "[\u2028\u3000]"),  # left out of a range
    **dict.fromkeys(SPACE_MARKS, r"\n"),  # it cuts there
    "afmoe": r"\d|\p{Hangul}|\p{Thai}",  # digits stay with the text before, and scripts together
    "glm4": "zebra",  # build 9222 does not look for whole words
    "tiny_aya": rf"\p{{N}}|{ANY_CASES}",
    "kimi-k2": rf"\p{{M}}|々|{ANY_CASES}",
}


# Build 9222 takes pixtral for Llama 3.
@pytest.mark.parametrize("name", sorted({*GROUP_OF, *SPACE_MARKS} - {"pixtral"}))
def test_each_name_matches_llama_cpp(name, tmp_path):
    file = write_named(name, tmp_path / "vocabulary.gguf")
    # llama.cpp makes a special token of </s>, even where it is an ordinary word.
    departs = regex.compile(f"</s>|{DEPARTURES.get(GROUP_OF.get(name, name), '</s>')}")
    lines = [line for line in LINES if not departs.search(line)]
    assert len(lines) > 100
    text = END_OF_LINE.join(lines)
    assert Tokenizer(file).encode(text) == llama_cpp_tokens(file, text)


@pytest.mark.parametrize("name", PATTERNS)
def test_a_name_and_a_folder_match_the_makers_patterns(name, tmp_path):
    theirs = named_tokenizers.as_made(name)
    theirs.save(str(tmp_path / "tokenizer.json"))
    for ours in Tokenizer(tmp_path), Tokenizer(write_named(name, tmp_path / "vocabulary.gguf")):
        for line in LINES:
            assert ours.encode(line, add_special=False) == theirs.encode(line).ids, line


@pytest.fixture(scope="module")
def model_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    small_models.make("llama2", vocab_size=3008).save_pretrained(folder)
    return folder


@pytest.mark.parametrize("name", PATTERNS)
def test_quantize_finds_the_name_of_a_folder_s_patterns(name, model_folder, tmp_path):
    named_tokenizers.as_made(name).save(str(model_folder / "tokenizer.json"))
    output("quantize", model_folder, "--type", "f16", "--output", tmp_path / "model.gguf")
    assert gguf.GGUFReader(tmp_path / "model.gguf").fields["tokenizer.ggml.pre"].contents() == name


@pytest.mark.parametrize("name", sorted(set(GROUP_OF.values())))
def test_long_runs_of_one_character_take_linear_time(name, tmp_path):
    """The vocabulary has no merges, so the time is that of cutting."""
    writer = gguf.GGUFWriter(tmp_path / "vocabulary.gguf", "llama")
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(name)
    writer.add_token_list(["x"])
    ours = Tokenizer(small_models.finish(writer, tmp_path / "vocabulary.gguf"))

    def seconds(run):
        start = time.process_time()
        assert ours.encode(run + "x") == [0]
        return time.process_time() - start

    length = 2_000_000 if os.environ.get("TENON_TEST_LONG") else 50_000
    usual = seconds("One, 2\n" * (length // 7))
    for each in (" ", "\n", "a", "A", "1", "!", "你", "a ", "\u0301"):
        assert seconds(each * (length // len(each))) < 20 * usual + 0.1, each
