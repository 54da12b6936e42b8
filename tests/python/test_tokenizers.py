"""Each kind of tokenizer against the package that defines it."""

import json

import gguf
import named_tokenizers
import pytest
import small_models
import small_tokenizers
import tokenizers
from programs import Tokenizer, as_json, refusal

LINES = small_tokenizers.lines()


def from_json(theirs, folder):
    theirs.save(str(folder / "tokenizer.json"))
    return Tokenizer(folder)


def from_gguf(add, folder):
    writer = gguf.GGUFWriter(folder / "vocabulary.gguf", "llama")
    add(writer)
    return Tokenizer(small_models.finish(writer, folder / "vocabulary.gguf"))


def assert_same_ids(ours, theirs):
    for line in LINES:
        assert ours.encode(line) == theirs.encode(line).ids, line


@pytest.fixture(scope="module")
def processor():
    return small_tokenizers.sentence_piece()


@pytest.mark.parametrize("style", ["gpt-2", "smollm", "qwen2", "llama-bpe"])
def test_byte_level_ids_and_text_match(style, tmp_path):
    theirs = small_tokenizers.byte_level(style)
    for ours in (
        from_json(theirs, tmp_path),
        from_gguf(lambda writer: small_tokenizers.add_to_gguf(writer, theirs, style), tmp_path),
    ):
        assert_same_ids(ours, theirs)
        for line in LINES[:200]:
            ids = theirs.encode(line).ids
            assert "".join(ours.pieces(ids)) == theirs.decode(ids)


@pytest.mark.parametrize("scheme", ["legacy", "first", "always", "never"])
def test_sentence_piece_ids_match_from_json(processor, scheme, tmp_path):
    theirs = small_tokenizers.converted(processor, scheme)
    assert_same_ids(from_json(theirs, tmp_path), theirs)


def test_sentence_piece_ids_and_text_match_from_gguf(processor, tmp_path):
    ours = from_gguf(
        lambda writer: small_tokenizers.add_sentence_piece_to_gguf(writer, processor), tmp_path
    )
    assert_same_ids(ours, small_tokenizers.converted(processor, "legacy"))
    for line in (line for line in LINES if "s>" not in line):
        ids = processor.encode(line)
        assert ours.encode(line, add_special=False) == ids, line
        assert "".join(ours.pieces(ids)).removeprefix(" ") == processor.decode(ids)


@pytest.mark.parametrize(
    "normalizing",
    [
        {},
        {"lowercase": False},
        {"strip_accents": False},
        {"clean_text": False, "handle_chinese_chars": False},
    ],
    ids=str,
)
def test_word_piece_ids_match(normalizing, tmp_path):
    theirs = small_tokenizers.word_piece(**normalizing)
    assert_same_ids(from_json(theirs, tmp_path), theirs)


def test_unigram_finds_a_spelling_as_likely_as_the_package_s(tmp_path):
    """Rounding decides there between two orders of the same pieces."""
    theirs = small_tokenizers.unigram()
    ours = from_json(theirs, tmp_path)
    for line in LINES:
        assert sorted(ours.encode(line)) == sorted(theirs.encode(line).ids), line


@pytest.mark.parametrize("invert", [False, True])
@pytest.mark.parametrize(
    "behavior", ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"]
)
def test_each_way_to_split_matches(behavior, invert, tmp_path):
    theirs = small_tokenizers.byte_level("gpt-2")
    split = tokenizers.pre_tokenizers.Split(tokenizers.Regex("[ e]"), behavior, invert)
    theirs.pre_tokenizer = tokenizers.pre_tokenizers.Sequence(
        [split, tokenizers.pre_tokenizers.ByteLevel(use_regex=False)]
    )
    assert_same_ids(from_json(theirs, tmp_path), theirs)


@pytest.mark.parametrize(
    "pattern",
    [r"^\s+|\w$", r"\d{2}+|\u00e9{1}+", r"[[-e]a[x-z]-]+", r"[[:digit:]]|(?=e)", r"\p{Han}+"],
)
def test_a_pattern_means_what_it_does_to_oniguruma(pattern, tmp_path):
    theirs = tokenizers.Tokenizer.from_str(named_tokenizers.uncut())
    split = tokenizers.pre_tokenizers.Split(tokenizers.Regex(pattern), "isolated")
    theirs.pre_tokenizer = tokenizers.pre_tokenizers.Sequence([split, theirs.pre_tokenizer])
    assert_same_ids(from_json(theirs, tmp_path), theirs)


@pytest.mark.parametrize("pattern", ["[a-z&&b-x]", "[a[^b]]", "(ab){2}+"])
def test_a_pattern_that_would_be_misread_is_refused(pattern, tmp_path):
    theirs = tokenizers.Tokenizer(tokenizers.models.BPE({"a": 0}, []))
    theirs.pre_tokenizer = tokenizers.pre_tokenizers.Split(tokenizers.Regex(pattern), "isolated")
    with pytest.raises(RuntimeError, match="not supported"):
        from_json(theirs, tmp_path)


def test_added_tokens_may_take_spaces_or_be_normalized(processor, tmp_path):
    theirs = small_tokenizers.converted(processor, "legacy")
    theirs.add_tokens(
        [tokenizers.AddedToken("模型", lstrip=True, rstrip=True, normalized=False), "quick"]
    )
    assert_same_ids(from_json(theirs, tmp_path), theirs)


def write_tiny(folder, vocabulary, merges=(), mark="", **model):
    described = {"model": {"type": "BPE", "vocab": vocabulary, "merges": list(merges), **model}}
    (folder / "tokenizer.json").write_text(mark + json.dumps(described), encoding="utf-8")


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("merge", ["a b", ["a", "b"]])
def test_json_variants_are_read(merge, mark, tmp_path):
    write_tiny(tmp_path, {"a": 0, "b": 1, "ab": 2}, [merge], mark)
    assert as_json("tokenize", tmp_path, "abab") == {"tokens": [2, 2]}


def test_a_character_split_across_tokens_comes_out_whole(tmp_path):
    spelled = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    letters = spelled.pre_tokenize_str("🙂")[0][0]
    theirs = tokenizers.Tokenizer(
        tokenizers.models.BPE({letters[:2]: 0, letters[2]: 1, letters[3]: 2, "a": 3}, [])
    )
    theirs.pre_tokenizer = spelled
    ours = from_json(theirs, tmp_path)
    assert ours.pieces([0, 1, 2]) == ["", "", "🙂", ""]
    assert ours.pieces([0, 1]) == ["", "", "\ufffd"]
    assert ours.pieces([0, 3, 2]) == ["", "\ufffda", "\ufffd", ""]


def test_bad_tokenizers_and_text_are_named(tmp_path):
    write_tiny(tmp_path, {"a": 0}, ["a b"])
    assert 'the merge "a b"' in refusal("tokenize", tmp_path, "a")
    write_tiny(tmp_path, {"a": 0}, type="WordLevel")
    assert '"WordLevel" is not supported' in refusal("tokenize", tmp_path, "a")
    write_tiny(tmp_path, {"a": 0})
    with pytest.raises(RuntimeError, match="not UTF-8, at byte 1"):
        Tokenizer(tmp_path).encode(b"a\xff")


def test_one_long_word_is_encoded_whole(tmp_path):
    theirs = small_tokenizers.byte_level("llama-bpe")
    for word in ("a" * 200_000, " " * 200_000):
        assert from_json(theirs, tmp_path).encode(word) == theirs.encode(word).ids
