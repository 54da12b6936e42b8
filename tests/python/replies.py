"""Drives the constraints and the reader of replies, with a small tokenizer and no model."""

import contextlib
import json
import subprocess

from programs import BUILD
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers, trainers

DRIVER = BUILD / "tests/bin/replies_driver"
END = "<|im_end|>"
OTHER_SPECIALS = [END, "<|im_start|>", "<|unused|>"]
MARKERS = [
    *("<think>", "</think>", "<tool_call>", "</tool_call>", "<|python_tag|>"),
    *("[THINK]", "[/THINK]", "[TOOL_CALLS]", "[CALL_ID]", "[ARGS]"),
    *("<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>", '<|"|>'),
    *("<|start|>", "<|channel|>", "<|constrain|>", "<|message|>", "<|end|>"),
    *("<arg_key>", "</arg_key>", "<arg_value>", "</arg_value>", "<TOOLCALL>", "</TOOLCALL>"),
    *("<|tool_call_start|>", "<|tool_call_end|>"),
]
TEXT, REASONING, CALL = range(3)

# Its tokens straddle JSON's punctuation, the markers and the bytes of characters.
CORPUS = """{"name": "Zoë", "age": 31, "tags": ["a", "b"], "ok": true, "none": null}
[{"x": -0.5e3}, {"y": [1, 20, 300]}]\n\n  "café \\"日本語\\" 🙂\\n\\u00e9", false, 2024-02-29
<think>\nthe weather</think>\n\n<tool_call>\n{"a":{}}\n</tool_call> <parameter=x>\n</parameter>"""


class RefusedError(Exception):
    pass


def small_tokenizer(markers, kind):
    """`kind` says whether the markers are special tokens, added ones, or plain text."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.decoder = decoders.ByteLevel()
    pieces = [CORPUS[at : at + size] for size in (3, 5) for at in range(len(CORPUS))]
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=600, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(pieces, trainer)
    tokenizer.add_special_tokens(OTHER_SPECIALS + (markers if kind == "special" else []))
    if kind == "added":
        tokenizer.add_tokens([AddedToken(marker, normalized=False) for marker in markers])
    return tokenizer


class Driver:
    def __init__(self, process, tokenizer):
        self.process = process
        self.tokenizer = tokenizer

    def ask(self, **job):
        print(json.dumps(job), file=self.process.stdin, flush=True)
        answer = json.loads(self.process.stdout.readline())
        if "error" in answer:
            raise RefusedError(answer["error"])
        return answer["result"]

    def encode(self, text):
        return self.tokenizer.encode(text).ids

    def encode_bytes(self, text):
        """One token for each byte, whatever the text spells."""
        (spelled, _), *_ = self.tokenizer.pre_tokenizer.pre_tokenize_str(text)
        return [self.tokenizer.token_to_id(byte) for byte in spelled]

    def read(self, request, text, **job):
        tokens = self.encode(text) if isinstance(text, str) else text
        return self.ask(request=request, read=tokens, **job)

    def allows(self, request, text, **job):
        return self.ask(request=request, check=self.encode(text), **job)

    def walks(self, request, count, hints=(), **job):
        """Replies of random tokens that the masks allow. Only those that ended are given."""
        hints = [self.encode(hint) for hint in ('"', '"', "}", "]", ",", "@", ".", END, *hints)]
        walks = self.ask(request=request, walks=count, hints=hints, **job)
        ended = [walk for walk in walks if walk["ended"]]
        assert len(ended) >= count / 2
        return ended


@contextlib.contextmanager
def driver_of(folder, markers=(), kind="plain"):
    tokenizer = small_tokenizer(list(markers), kind)
    tokenizer.save(str(folder / "tokenizer.json"))
    named = {"eos_token": END, "bos_token": "<|im_start|>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(named))
    command = [DRIVER, folder / "tokenizer.json"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, encoding="utf-8", **pipes) as process:
        yield Driver(process, tokenizer)
        assert process.communicate() == ("", "")
