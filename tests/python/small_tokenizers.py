"""Varied lines of text, and tokenizers that the `tokenizers` and `sentencepiece` packages train."""

import io
import json
import random

import gguf
import sentencepiece
from tokenizers import (
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

FRAGMENTS = [
    "The quick brown fox", "it's", "DON'T", "we'll've", "I'M", "e-mail", "camelCaseName",
    "HTTPServer", "def f(x):\n    return x**2", "for (int i = 0; i < n; ++i) {",
    "a->b[i] |= 0xFF;", "</div>\r\n", "#include <vector>", "path/to/file.txt",
    '{"key": [1, 2.5e-3]}', "\t\tindented", "1234567890", "3.14159", "٣٤٥", "Ⅻ ½ ²", "🙂",
    "👩‍👩‍👧‍👦", "🇯🇵", "❤️", "👍🏽", "你好，世界", "模型", "こんにちは", "カタカナ",
    "안녕하세요", "Привет", "مرحبا", "नमस्ते", "ภาษาไทย", "données", "e\u0301te\u0301",
    "Straße", "\u212bngström", "ﬁ", "\u00a0", "\u3000", "\u2028", "\u200b", "\u180e", "\u0085",
    "\x7f", "\x1c", "\n", "\n\n\n", " \n ", "...!?", "▁", "—", "<s>", "</s>", "<|im_start|>",
    "<|endoftext|>", "<|begin_of_text|>", "<|im_",
]  # fmt: skip
SPECIAL = ["<|endoftext|>", "<|begin_of_text|>", "<|im_end|>", "<|im_start|>"]
GAPS = ["", "", " ", " ", " ", "  ", "   ", " " * 17, "\t"]


def lines(count=1000, seed=1):
    choose = random.Random(seed)
    return [
        "".join(choose.choice(GAPS) + choose.choice(FRAGMENTS) for _ in range(choose.randint(0, 9)))
        + choose.choice(GAPS)
        for _ in range(count)
    ]


def words(digits):
    contractions = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
    letters, marks = r"[^\r\n\p{L}\p{N}]?\p{L}+", r" ?[^\s\p{L}\p{N}]+[\r\n]*"
    return rf"{contractions}|{letters}|{digits}|{marks}|\s*[\r\n]+|\s+(?!\S)|\s+"


def byte_level(style, size=900):
    """`style` is GGUF's name for a model family's pre-tokenizer."""
    spelled = pre_tokenizers.ByteLevel(
        add_prefix_space=False, use_regex=style in ("gpt-2", "smollm")
    )
    first = {
        "gpt-2": [],
        "smollm": [pre_tokenizers.Digits(individual_digits=True)],
        "qwen2": [pre_tokenizers.Split(Regex(words(r"\p{N}")), "isolated")],
        "llama-bpe": [pre_tokenizers.Split(Regex(words(r"\p{N}{1,3}")), "isolated")],
    }[style]
    tokenizer = Tokenizer(models.BPE(ignore_merges=style == "llama-bpe"))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*first, spelled])
    tokenizer.decoder = decoders.ByteLevel()
    if style == "qwen2":
        tokenizer.normalizer = normalizers.NFC()
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        special_tokens=SPECIAL,
        initial_alphabet=spelled.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(lines(300, seed=2), trainer)
    if style == "llama-bpe":
        tokenizer.post_processor = processors.Sequence(
            [
                processors.ByteLevel(),
                processors.TemplateProcessing(
                    "<|begin_of_text|> $A", special_tokens=[("<|begin_of_text|>", 1)]
                ),
            ]
        )
    return tokenizer


def add_to_gguf(writer, tokenizer, style):
    described = json.loads(tokenizer.to_str())
    vocabulary = tokenizer.get_vocab()
    special = {token["content"] for token in described["added_tokens"] if token["special"]}
    pieces = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(style)
    writer.add_token_list(pieces)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if piece in special else gguf.TokenType.NORMAL for piece in pieces]
    )
    writer.add_token_merges([" ".join(pair) for pair in described["model"]["merges"]])
    writer.add_bos_token_id(1)
    writer.add_eos_token_id(2)


def sentence_piece(**changes):
    """Trained with the settings of Llama 2's, but for `changes`."""
    settings = {
        "model_type": "bpe",
        "vocab_size": 800,
        "byte_fallback": True,
        "character_coverage": 0.98,
        "split_digits": True,
        "normalization_rule_name": "identity",
        "remove_extra_whitespaces": False,
        "allow_whitespace_only_pieces": True,
    }
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines(300, seed=2)),
        model_writer=model,
        minloglevel=2,
        hard_vocab_limit=False,
        **settings | changes,
    )
    return sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())


def word_piece(**normalizing):
    """With the stages of BERT's."""
    tokenizer = Tokenizer(models.WordPiece(unk_token="[UNK]", max_input_chars_per_word=20))
    tokenizer.normalizer = normalizers.BertNormalizer(**normalizing)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    trainer = trainers.WordPieceTrainer(
        vocab_size=400,
        special_tokens=["[UNK]", "[CLS]", "[SEP]"],
        limit_alphabet=90,
        show_progress=False,
    )
    tokenizer.train_from_iterator(lines(300, seed=2), trainer)
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    return tokenizer


def unigram():
    tokenizer = Tokenizer(models.Unigram())
    tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Metaspace(), pre_tokenizers.Punctuation()]
    )
    trainer = trainers.UnigramTrainer(
        vocab_size=300, special_tokens=["<unk>"], unk_token="<unk>", show_progress=False
    )
    tokenizer.train_from_iterator(lines(20, seed=2), trainer)
    return tokenizer


def add_sentence_piece_to_gguf(writer, processor):
    ids = range(len(processor))
    kinds = [(processor.is_unknown, 2), (processor.is_control, 3), (processor.is_byte, 6)]
    writer.add_tokenizer_model("llama")
    writer.add_token_list([processor.id_to_piece(i) for i in ids])
    writer.add_token_scores([processor.get_score(i) for i in ids])
    writer.add_token_types([next((kind for test, kind in kinds if test(i)), 1) for i in ids])
    writer.add_bos_token_id(processor.bos_id())
    writer.add_eos_token_id(processor.eos_id())


def converted(processor, scheme):
    """As tokenizer.json: "legacy" marks spaces in a normalizer, and the others by Metaspace."""
    vocabulary = {processor.id_to_piece(i): i for i in range(len(processor))}
    merges = [
        (piece[:cut], piece[cut:])
        for piece in vocabulary
        for cut in range(1, len(piece))
        if piece[:cut] in vocabulary and piece[cut:] in vocabulary
    ]
    tokenizer = Tokenizer(
        models.BPE(vocabulary, merges, unk_token="<unk>", byte_fallback=True, fuse_unk=True)
    )
    if scheme == "legacy":
        tokenizer.normalizer = normalizers.Sequence(
            [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
        )
    else:
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(
            prepend_scheme=scheme, split=scheme == "always"
        )
    tokenizer.add_special_tokens(["<unk>", "<s>", "</s>"])
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    return tokenizer
