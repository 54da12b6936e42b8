"""The build under test: its programs, and its C API through ctypes."""

import copy
import ctypes
import functools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TENON_TEST_BUILD", SOURCE / "build"))
TENON = BUILD / "bin/tenon"
PLUGINS = BUILD / "lib/tenon/plugins"
TEST_PLUGINS = BUILD / "tests/plugins"
DEVICE = os.environ.get("TENON_TEST_DEVICE", "cpu")
# Those that a whole run of the conformance suite gives each of Tenon's plugins.
PROFILES = ["base", "quantized", "fused", "programs", "models", "hybrid", "vision"]


def run(*words, program=TENON, stdin="", cwd=None, timeout=600, **variables):
    return subprocess.run(
        [str(word) for word in (program, *words)],
        input=stdin,
        cwd=cwd,
        env=os.environ | {name: str(value) for name, value in variables.items()},
        capture_output=True,
        encoding="utf-8",
        timeout=timeout,
    )


def output(*words, **options):
    done = run(*words, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def as_json(*words, **options):
    return json.loads(output(*words, "--json", **options))


def refusal(*words, **options):
    """The one line with which a command fails."""
    done = run(*words, **options)
    assert done.returncode == 1, done.stdout + done.stderr
    assert len(done.stderr.splitlines()) == 1, done.stderr
    return done.stderr


def download(name):
    done = run("download", f"hf:{name}")
    if done.returncode != 0:
        pytest.skip(done.stderr.splitlines()[-1])
    return done.stdout.strip()


def installed(name):
    """A program of the tests' own environment, or of the machine."""
    found = shutil.which(name, path=Path(sys.executable).parent) or shutil.which(name)
    return found or pytest.skip(f"{name} is not installed")


def logits(model, tokens, folder, *words, device=DEVICE, **options):
    file = Path(folder) / "logits.npy"
    ids = ",".join(map(str, tokens))
    output(
        "logits",
        model,
        "--tokens",
        ids,
        "--output",
        file,
        "--device",
        device,
        "--strict",
        *words,
        **options,
    )
    return np.load(file)


def distance(got, expected):
    """Relative, in the L2 norm."""
    assert got.shape == expected.shape
    return np.linalg.norm(got.astype(np.float64) - expected) / np.linalg.norm(expected)


@functools.cache
def library():
    loaded = ctypes.CDLL(str(BUILD / "lib/libtenon-models.so.1"))
    loaded.tenon_last_error.restype = ctypes.c_char_p
    return loaded


def call(name, *arguments):
    if getattr(library(), f"tenon_{name}")(*arguments) != 0:
        raise RuntimeError(library().tenon_last_error().decode())


def create(name, *arguments):
    handle = ctypes.c_void_p()
    call(name, *arguments, ctypes.byref(handle))
    return handle


class Message(ctypes.Structure):
    _fields_ = [
        ("size", ctypes.c_uint32),
        ("reserved", ctypes.c_uint32),
        ("role", ctypes.c_char_p),
        ("content", ctypes.c_char_p),
    ]


class Tokenizer:
    SINK = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.POINTER(ctypes.c_int32), ctypes.c_uint64)
    TEXT_SINK = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint64)
    PROMPT_SINK = ctypes.CFUNCTYPE(None, *TEXT_SINK._argtypes_, *SINK._argtypes_[1:])

    def __init__(self, path):
        self.handle = create("tokenizer_open", os.fsencode(path))

    def with_template(self, source):
        changed, data = copy.copy(self), source.encode()
        changed.handle = create(
            "tokenizer_with_template", self.handle, data, ctypes.c_uint64(len(data)), b"chat.jinja"
        )
        return changed

    def render_chat(self, conversation):
        """The prompt's text and its tokens."""
        data, prompt = json.dumps(conversation).encode(), []
        sink = self.PROMPT_SINK(
            lambda _, text, size, first, count: prompt.extend(
                (ctypes.string_at(text, size).decode(), first[:count])
            )
        )
        call("tokenizer_render_chat", self.handle, data, ctypes.c_uint64(len(data)), sink, None)
        return tuple(prompt)

    def decode(self, tokens, keep_special):
        texts = []
        sink = self.TEXT_SINK(lambda _, text, size: texts.append(ctypes.string_at(text, size)))
        ids, count = (ctypes.c_int32 * len(tokens))(*tokens), ctypes.c_uint64(len(tokens))
        call("tokenizer_decode", self.handle, ids, count, int(keep_special), sink, None)
        return texts[0].decode()

    def is_end(self, token):
        return library().tenon_tokenizer_is_end(self.handle, token) == 1

    def _tokens(self, name, *arguments):
        tokens = []
        sink = self.SINK(lambda _, first, count: tokens.extend(first[:count]))
        call(name, self.handle, *arguments, sink, None)
        return tokens

    def encode(self, text, add_special=True):
        data = text if isinstance(text, bytes) else text.encode()
        return self._tokens("tokenizer_encode", data, ctypes.c_uint64(len(data)), int(add_special))

    def encode_chat(self, turns):
        size = ctypes.sizeof(Message)
        messages = [Message(size, 0, t["role"].encode(), t["content"].encode()) for t in turns]
        return self._tokens(
            "tokenizer_encode_chat", (Message * len(turns))(*messages), len(turns), size
        )

    def pieces(self, tokens):
        """What a text stream gives for each token, and then on flushing."""
        stream = create("text_stream_create", self.handle)
        text, size = ctypes.c_void_p(), ctypes.c_uint64()
        pieces = []
        for step in [("text_stream_push", stream, token) for token in tokens] + [
            ("text_stream_flush", stream)
        ]:
            call(*step, ctypes.byref(text), ctypes.byref(size))
            pieces.append(ctypes.string_at(text, size.value).decode())
        library().tenon_text_stream_release(stream)
        return pieces


class Session:
    WATCHER = ctypes.CFUNCTYPE(
        ctypes.c_uint32, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_uint64, ctypes.c_uint64
    )

    def __init__(
        self, path, chunk=0, device=DEVICE, sequences=1, f16_cache=False, context=0, watcher=None
    ):
        cache_type = 2 if f16_cache else 0
        options = (ctypes.c_int64 * 4)(32 | cache_type << 32, context, chunk, sequences << 32)
        runtime = create("runtime_create", None)
        context = create("context_create", runtime, device.encode())
        if watcher:
            self.watcher = self.WATCHER(lambda _, stage, *counts: watcher(stage.decode(), *counts))
            call("context_watch", context, self.watcher, None)
        model = create("model_open", os.fsencode(path))
        self.handle = create("session_create", context, model, options)
        library().tenon_model_release(model)
        library().tenon_context_release(context)
        library().tenon_runtime_release(runtime)

    def __del__(self):
        library().tenon_session_release(getattr(self, "handle", None))

    def feed(self, tokens):
        call(
            "session_feed",
            self.handle,
            (ctypes.c_int32 * len(tokens))(*tokens),
            ctypes.c_uint64(len(tokens)),
            None,
        )

    def _info(self):
        info = (ctypes.c_uint64 * 5)(40)
        call("session_info", self.handle, info)
        return info

    def weight_bytes(self):
        """What a step reads of the weights."""
        return self._info()[3]

    def cache_bytes(self):
        """What a step reads of the cache."""
        return self._info()[4]

    def select(self, sequence):
        call("session_select", self.handle, sequence)

    def step(self, sequences, tokens, vocabulary):
        arrays = [np.array(each, np.int32) for each in (sequences, tokens, tokens)]
        arrays.append(np.empty((len(tokens), vocabulary), np.float32))
        given = [ctypes.c_void_p(each.ctypes.data) for each in arrays]
        call("session_step", self.handle, *given[:2], len(tokens), *given[2:])
        return arrays[2].tolist(), arrays[3]

    def rewind(self, position):
        call("session_rewind", self.handle, ctypes.c_int64(position))

    def logits(self, vocabulary):
        values = np.empty(vocabulary, np.float32)
        call("session_logits", self.handle, ctypes.c_void_p(values.ctypes.data))
        return values

    def likeliest(self):
        token = ctypes.c_int32()
        call("session_sample", self.handle, None, ctypes.byref(token))
        return token.value
