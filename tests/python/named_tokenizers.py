"""The pre-tokenizers that GGUF files name, and a vocabulary that shows where each one cuts."""

import functools
import json

import gguf
import small_models
import small_tokenizers
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, trainers

# Each group cuts text alike.
BYTE_LEVEL = [
    "gpt-2 phi-2 a.x-4.0 exaone4 gigachat granite-docling jais jina-de jina-es jina-v1-en mellum "
    "roberta-bpe jina-v2-code jina-v2-de jina-v2-es modern-bert trillion",
    "smollm codeshell exaone mellum2 minerva-7b refact starcoder",
    "llama-bpe llama3 llama-v3 falcon3 falcon-h1 jina-v5-nano lfm2 midm-2.0",
    "stablelm2 bailingmoe bailingmoe2 domyn-edge f2llmv2 grok-2 hunyuan kormo llada-moe megrez "
    "solar-open",
    "gpt-4o kanana2 llama4 minimax-m2 talkie", "deepseek-v3 hunyuan-dense hy_v4 joyai-llm",
    "olmo mpt", "glm4 glm5", "smaug-bpe chatglm-bpe dbrx", "qwen2 deepseek-r1-qwen",
    "inkling2 granite-embed-multi-97m", "tekken pixtral", "tiny_aya cohere2moe",
    "bloom gpt3-finnish poro-chat", "afmoe", "chameleon", "command-r", "deepseek-coder",
    "deepseek-llm", "default", "exaone-moe", "falcon", "flint", "jais-2", "k2-horizon", "kimi-k2",
    "laguna", "minicpm5", "qwen35", "seed-coder", "spark2_5", "superbpe", "tekken-num3",
    "ufakzeka", "viking", "youtu", "zonos3",
]  # fmt: skip
GROUP_OF = {name: group.split()[0] for group in BYTE_LEVEL for name in group.split()}
SPACE_MARKS = ["gemma4", "granite-embed-multi-311m", "sarvam-moe", "domyn-small"]

LINES = [
    *small_tokenizers.lines(300, seed=3),
    "zebra zebra", "éÉcole ПриВет", "12345abc 1234567,89 x1234", "a b c d 1234٣٤٥½",
    "می\u200cخواهم",
    "x" + " " * 700 + "y" + " " * 7, "..//\n\nq", "<sentinel:12>IMGIMGABZ", "漢字Kanji々〆、。“q”",
]  # fmt: skip
END_OF_LINE = "<|end_of_line|>"

CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
LEAD = r"[^\r\n\p{L}\p{N}]?"
SIGNS = r" ?[^\s\p{L}\p{N}]+[\r\n]*"
BLANKS = r"\s*[\r\n]+|\s+(?!\S)|\s+"
GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
HAN_AND_KANA = "[一-龥\u3040-ゟ゠-ヿ]+"


def cased(digits, suffix=f"{CONTRACTION}?", signs=r" ?[^\s\p{L}\p{N}]+[\r\n/]*", but=""):
    upper = rf"[\p{{Lu}}\p{{Lt}}\p{{Lm}}\p{{Lo}}\p{{M}}{but}]"
    lower = rf"[\p{{Ll}}\p{{Lm}}\p{{Lo}}\p{{M}}{but}]"
    words = [f"{LEAD}{upper}*{lower}+{suffix}", f"{LEAD}{upper}+{lower}*{suffix}"]
    return "|".join([*words, *digits, signs, BLANKS])


# The patterns as tokenizer.json has them, where llama.cpp or Tenon runs others in their place.
PATTERNS = {
    "olmo": [GPT2],
    "command-r": [r"\p{N}", GPT2],
    "qwen2": [small_tokenizers.words(r"\p{N}")],
    "qwen35": [
        rf"{CONTRACTION}|{LEAD}[\p{{L}}\p{{M}}]+|\p{{N}}"
        rf"| ?[^\s\p{{L}}\p{{M}}\p{{N}}]+[\r\n]*|{BLANKS}"
    ],
    "stablelm2": [
        r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]++[\r\n]*"
        r"|\s*[\r\n]|\s+(?!\S)|\s+"
    ],
    "exaone-moe": [
        rf"{CONTRACTION}|{LEAD}(?:\p{{L}}\p{{M}}*(?: \p{{L}}\p{{M}}*)*)+|\p{{N}}"
        r"| ?[^\s\p{L}\p{N}]+[\r\n/]?|\s*[\r\n]|\s+(?!\S)|\s+"
    ],
    "jais-2": [
        rf"{CONTRACTION}|{LEAD}\p{{L}}+|\p{{N}}{{1,3}}|{SIGNS}|\s*[\r\n]+|"
        + "".join(rf"\s{{{2**power}}}(?!\S)|" for power in range(9, 1, -1))
        + r"\s{1,2}(?!\S)|\s{1}"
    ],
    "k2-horizon": [
        rf"{CONTRACTION}|{LEAD}(?:\p{{L}}|\p{{M}}|\u200C|\u200D)+|\p{{N}}{{1,3}}|{SIGNS}|{BLANKS}"
    ],
    "gpt-4o": [cased([r"\p{N}{1,3}"])],
    "inkling2": [cased([r"\p{N}{1,3}"])],
    "tekken": [cased([r"\p{N}"], "")],
    "tekken-num3": [cased([r"\p{N}{1,3}(?=(?:\p{N}{3})*(?!\p{N}))", r"\p{N}{1,2}"], "")],
    "tiny_aya": [r"\d{1,3}(?=(?:\d{3})*\b)", cased([r"\p{N}{1,3}"])],
    "youtu": [
        f"[가-힣ㄱ-ㆎ]+|[！…“”‘’—：；，、-〿︰-﹏]+|[ㄅ-ㄯ]+|{HAN_AND_KANA}",
        cased([r"\p{N}"]),
    ],
    "flint": [r"\p{N}{1,3}", HAN_AND_KANA, cased([], signs=r" ?[\p{P}\p{S}]+[\r\n]*")],
    "kimi-k2": [r"[\p{Han}]+|" + cased([r"\p{N}{1,3}"], signs=SIGNS, but=r"&&[^\p{Han}]")],
    "afmoe": [
        r"\p{Nd}+",
        r"\A\p{Nd}{1,2}(?=\p{Nd}{3}+\z)",
        r"\G\p{Nd}{3}",
        r"[\u4E00-\u9FFF\u3040-\u30FF\u3400-\u4DBF\uF900-\uFAFF\uFF65-\uFF9F\u2F00-\u2FDF]+"
        r"|[\u0E00-\u0E7F]+|[\u0E80-\u0EFF]+|[\u1780-\u17FF]+"
        r"|[\u1000-\u109F\uAA60-\uAA7F\uA9E0-\uA9FF]+|[\uAC00-\uD7AF\u1100-\u11FF]+",
        r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+"""
        rf"| ?[\p{{P}}\p{{S}}]+[\r\n]*|{BLANKS}",
    ],
    "deepseek-coder": [
        r"[\r\n]",
        r"\s?\p{L}+",
        r"\s?\p{P}+",
        "[一-龥\u0800-一가-\ud7ff]+",
        r"\p{N}",
    ],
    "superbpe": [r"\p{N}+", r"(?=(\d{3})+(?!\d))"],
    "viking": [r" ?[^(\s|[.,!?…。，、।۔،])]+", r"\p{N}"],
}
COMPOSED = {"olmo", "command-r", "qwen2", "qwen35"}
WHOLE_WORDS = {"inkling2", "tekken", "tekken-num3", "youtu"}


@functools.cache
def uncut():
    """Trained on whole lines, so that a missing or a needless cut changes the tokens."""
    spelled = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = spelled
    trainer = trainers.BpeTrainer(
        vocab_size=3000,
        special_tokens=[*small_tokenizers.SPECIAL, END_OF_LINE],
        initial_alphabet=spelled.alphabet(),
        max_token_length=200,
        show_progress=False,
    )
    tokenizer.train_from_iterator([line for line in LINES if "zebra" not in line], trainer)
    described = json.loads(tokenizer.to_str())
    # No merge makes it, so only ignore_merges finds it.
    described["model"]["vocab"]["zebra"] = tokenizer.get_vocab_size()
    return json.dumps(described)


def as_made(name):
    """With the stages of the model's makers."""
    tokenizer = Tokenizer.from_str(uncut())
    splits = [pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in PATTERNS[name]]
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*splits, tokenizer.pre_tokenizer])
    tokenizer.model.ignore_merges = name in WHOLE_WORDS
    if name in COMPOSED:
        tokenizer.normalizer = normalizers.NFC()
    return tokenizer


@functools.cache
def with_space_marks():
    tokenizer = small_tokenizers.converted(small_tokenizers.sentence_piece(), "never")
    tokenizer.add_special_tokens([END_OF_LINE])
    return tokenizer


def write_named(name, path):
    tokenizer = with_space_marks() if name in SPACE_MARKS else Tokenizer.from_str(uncut())
    writer = gguf.GGUFWriter(path, "llama")
    small_tokenizers.add_to_gguf(writer, tokenizer, name)
    return small_models.finish(writer, path)
