"""A byte-level BPE tokenizer of any size, with Llama 3's special tokens and chat format."""

import itertools
import string

import gguf

SPECIAL_TOKENS = 256
BEGIN, END, END_OF_TURN = "<|begin_of_text|>", "<|end_of_text|>", "<|eot_id|>"
NAMED_TOKENS = (BEGIN, END, "<|start_header_id|>", "<|end_header_id|>", END_OF_TURN)
CHAT_TEMPLATE = (
    "{{ bos_token }}{% for turn in messages %}"
    "<|start_header_id|>{{ turn.role }}<|end_header_id|>\n\n{{ turn.content | trim }}<|eot_id|>"
    "{% endfor %}{% if add_generation_prompt %}"
    "<|start_header_id|>assistant<|end_header_id|>\n\n{% endif %}"
)
# Common letters come first, so that English gets about as many tokens as from a real tokenizer.
LETTERS = "etaoinshrdlcumwfgypbvkjxqz"


def byte_tokens() -> list[str]:
    """By the byte. One that cannot be printed is spelled with a character from U+0100 on."""
    printable = {*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)}
    substitutes = itertools.count(0x100)
    return [chr(byte if byte in printable else next(substitutes)) for byte in range(256)]


def words(count: int) -> list[str]:
    """The shortest, with and without a space in front. Each is an earlier token and a letter."""
    space = byte_tokens()[ord(" ")]
    spellings = (
        first + "".join(rest)
        for length in itertools.count(1)
        for rest in itertools.product(LETTERS, repeat=length)
        for first in space + string.ascii_lowercase
    )
    return list(itertools.islice(spellings, count))


def add_tokenizer(writer: gguf.GGUFWriter, size: int) -> None:
    merged = words(size - 256 - SPECIAL_TOKENS)
    reserved = [f"<|reserved_{i}|>" for i in range(SPECIAL_TOKENS - len(NAMED_TOKENS))]
    tokens = [*byte_tokens(), *merged, *NAMED_TOKENS, *reserved]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("llama-bpe")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.NORMAL] * (size - SPECIAL_TOKENS)
        + [gguf.TokenType.CONTROL] * SPECIAL_TOKENS
    )
    writer.add_token_merges([f"{word[:-1]} {word[-1]}" for word in merged])
    writer.add_bos_token_id(tokens.index(BEGIN))
    writer.add_eos_token_id(tokens.index(END_OF_TURN))
    writer.add_add_bos_token(True)
    writer.add_chat_template(CHAT_TEMPLATE)
