"""Requests that share runs and pages, against the logits that transformers gives each alone."""

import ctypes
import json
import mmap
import sys
from pathlib import Path

import numpy as np
import pytest
import small_families
import small_models
import small_tokenizers
from programs import BUILD, DEVICE, PLUGINS, TEST_PLUGINS, distance
from small_families import FAMILIES
from small_models import VOCABULARY, reference

sys.path.insert(0, str(BUILD / "python"))
tenon = pytest.importorskip("tenon")

TOLERANCE = 1e-3
ALL_LOGITS = {"temperature": 0, "ignore_end": True, "logprobs": VOCABULARY}


@pytest.fixture
def context(monkeypatch):
    """Runs are padded and submitted ahead only on a GPU. So the CPU poses as one."""
    if DEVICE != "cpu":
        return tenon.Context(DEVICE, {"strict": "true"})
    monkeypatch.setenv("TENON_TEST_DONOR", str(PLUGINS / "libtenon_cpu.so"))
    monkeypatch.setenv("TENON_PLUGIN_PATH", str(next(TEST_PLUGINS.rglob("libtenon_first.so"))))
    return tenon.Context("first", {"strict": "true", "threads": 1})


def folder_of(family, root):
    folder = small_families.save(small_families.cached(family), root / "model")
    small_tokenizers.byte_level("llama-bpe", VOCABULARY).save(str(folder / "tokenizer.json"))
    return folder


def error_of(model, prompt, answer):
    """The worst distance between an answer's logits and transformers', up to a constant."""
    tokens = [token.id for token in answer.finish().tokens]
    # transformers takes LongRoPE's frequencies for long texts only if the text is long.
    expected = reference(model, prompt + tokens + [0] * 32)[len(prompt) - 1 :][: len(tokens)]
    got = np.array([[score for _, score in sorted(token.alternatives)] for token in answer.tokens])
    centred = (rows - rows.mean(1, keepdims=True) for rows in (got, expected))
    return max(map(distance, *centred))


def crowd():
    """Prompts that start alike, within a page and past one. Most answers cross a page's end."""
    start = small_models.tokens(110)
    tails = [(110, 12), (0, 1), (80, 43), (0, 58), (110, 10), (20, 37), (64, 59), (0, 3), (0, 61)]
    tails += [(0, 2), (110, 12)]
    return [start[:shared] + small_models.tokens(own) for shared, own in tails]


def answer_all(model, engine):
    prompts = crowd()
    answers = [engine.generate(prompt, 9, **ALL_LOGITS) for prompt in prompts]
    errors = [error_of(model, *each) for each in zip(prompts, answers, strict=True)]
    assert (engine.info.running, engine.info.waiting, engine.info.used_pages) == (0, 0, 0)
    assert engine.info.generated_tokens == 9 * len(prompts)
    assert engine.info.cached_tokens == sum(answer.cached_tokens for answer in answers)
    return max(errors)


def preempt(model, engine):
    """The first page of each fits in a cache of 6, and their third ones do not."""
    prompts = [small_models.tokens(count) for count in (60, 59, 58)]
    answers = [engine.generate(prompt, 72, **ALL_LOGITS) for prompt in prompts]
    errors = [error_of(model, *each) for each in zip(prompts, answers, strict=True)]
    assert engine.info.preemptions > 0
    return max(errors)


@pytest.mark.parametrize("family", FAMILIES)
def test_batched_sharing_and_preempted_requests_have_their_own_logits(family, context, tmp_path):
    model, folder = small_families.cached(family), folder_of(family, tmp_path)
    options = {"precision": "exact", "context_length": 300}
    engine = tenon.LanguageModel(folder, context, sequences=12, **options)
    assert answer_all(model, engine) < TOLERANCE
    assert engine.info.cached_tokens > 110
    assert engine.info.steps < 30
    tight = tenon.LanguageModel(folder, context, sequences=3, cache_tokens=300, **options)
    assert preempt(model, tight) < TOLERANCE


def test_the_same_holds_without_padding(llama):
    context = tenon.Context(DEVICE, {"strict": "true"})
    options = {"precision": "exact", "context_length": 300, "cache_tokens": 300}
    engine = tenon.LanguageModel(llama.folder, context, sequences=5, **options)
    assert answer_all(llama.model, engine) < TOLERANCE
    assert preempt(llama.model, engine) < TOLERANCE


@pytest.mark.skipif(DEVICE != "cpu", reason="the old plugin is the CPU's")
def test_a_plugin_of_abi_1_0_batches_too(llama, monkeypatch):
    monkeypatch.setenv("TENON_TEST_DONOR", str(PLUGINS / "libtenon_cpu.so"))
    monkeypatch.setenv("TENON_PLUGIN_PATH", str(next(TEST_PLUGINS.rglob("libtenon_older.so"))))
    context = tenon.Context("older", {"strict": "true"})
    engine = tenon.LanguageModel(llama.folder, context, precision="exact", sequences=12)
    assert answer_all(llama.model, engine) < TOLERANCE
    assert engine.info.steps < 30


def test_a_sliding_layer_gives_up_the_pages_behind_its_window(context, tmp_path):
    model = small_families.make("gemma3", max_position_embeddings=2048)
    folder = folder_of("gemma3", tmp_path)
    small_families.save(model, folder)
    engine = tenon.LanguageModel(folder, context, precision="exact", sequences=2)
    text = small_models.tokens(1500)
    prompts = [text, text[:1400] + [9] * 5, text[::-1][:700], text[:300]]
    answers = [engine.generate(prompt, 4, **ALL_LOGITS) for prompt in prompts]
    for prompt, answer in zip(prompts, answers, strict=True):
        assert error_of(model, prompt, answer) < TOLERANCE
    assert [answer.cached_tokens > 1300 for answer in answers] == [False, True, False, False]


def test_sampled_stopped_and_cancelled_requests_leave_the_others_alone(llama, context):
    engine = tenon.LanguageModel(llama.folder, context, precision="exact", sequences=12)
    alone = tenon.LanguageModel(llama.folder, tenon.Context(DEVICE), precision="exact")
    whole = alone.generate([7], 30, ignore_end=True).finish().text
    cases = [{"stop": whole[12:15]}, {"presence_penalty": 2}, {"regex": "[a-z]{9}"}, {}]
    cases += [{"temperature": 1, "seed": 5}, {"temperature": 1, "top_k": 1}, {"max_tokens": 1}]
    cases = [{"max_tokens": 30, "ignore_end": True} | each for each in cases * 2]
    dropped = engine.generate([8], ignore_end=True)
    answers = [engine.generate([7], **each) for each in cases]
    next(dropped)
    del dropped
    embedding = engine.embed(llama.tokens)
    for answer, settings in zip(answers, cases, strict=True):
        expected = alone.generate([7], **settings).finish()
        assert (answer.finish().tokens, answer.text) == (expected.tokens, expected.text)
    assert distance(embedding, alone.embed(llama.tokens)) < 1e-5
    assert engine.info.used_pages == 0


def test_a_slow_grammar_holds_up_only_itself(llama, context):
    engine = tenon.LanguageModel(llama.folder, context, precision="exact", sequences=3)
    settings = {"grammar": "root ::= a\na ::= a a a | a a | [^!]", "temperature": 1, "seed": 1}
    slow = engine.generate([5], 500, logit_bias={2: -100}, **settings)
    # Its masks get slower with each token, until a step goes on without it.
    while not slow.finish_reason:
        before = len(slow.tokens)
        other = engine.generate([7], 10, **ALL_LOGITS).finish()
        if len(slow.tokens) < before + 3:
            break
    assert (slow.finish_reason, other.finish_reason) == (None, "length")
    assert error_of(llama.model, [7], other) < TOLERANCE
    count = len(slow.tokens) + 1
    while len(slow.tokens) < count and not slow.finish_reason:
        slow._advance()
    slow.close()
    again = engine.generate([5], count, logit_bias={2: -100}, **settings).finish()
    assert again.tokens == slow.tokens[:count]


def test_copies_are_parsed_once_and_a_seed_may_fix_only_the_draws(llama, context):
    engine = tenon.LanguageModel(llama.folder, context, precision="exact", sequences=4)
    settings = {"max_tokens": 8, "temperature": 1, "regex": "[a-z]{40}"}
    request = settings | {"tokens": [5], "seed": 7, "copies": 4, "repeatable": False}
    first = engine._engine.submit(json.dumps(request).encode())
    updates = []
    while sum(bool(each.reason) for each in updates) < 4:
        engine._engine.step(updates)
    for copy in range(4):
        text = "".join(each.text for each in updates if each.request == first + copy)
        assert text == engine.generate([5], seed=7 + copy, **settings).finish().text
    # A request that runs alone would take turns with the others.
    steps = engine.info.steps
    plain = {"regex": None, "ignore_end": True, "copies": 3}
    engine._engine.submit(json.dumps(request | plain).encode())
    engine.generate([6], 8, ignore_end=True).finish()
    assert (engine.info.steps - steps, engine.info.running) == (8, 0)
    with pytest.raises(tenon.Error, match="copies must be a whole number from 1"):
        engine._engine.submit(json.dumps(request | {"copies": 0}).encode())


def test_waiting_requests_keep_their_tools_as_text(llama):
    template = "{{ messages[0].content }}"
    engine = tenon.LanguageModel(llama.folder, DEVICE, chat_template=template)
    tools = [{"name": "f", "parameters": {"examples": [{}] * 100_000}}]

    def resident_bytes(requests):
        for _ in range(requests):
            answers.append(engine.generate("Hi", tools=tools))
        return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE

    answers = []
    before = resident_bytes(2)
    assert resident_bytes(10) - before < 10 * 4 * len(json.dumps(tools))


def test_an_fp8_cache_takes_a_quarter_of_the_memory_of_f32(llama):
    def loaded(cache_type, length):
        context = tenon.Context(DEVICE, {"strict": "true"})
        options = {"sequences": 12, "cache_type": cache_type, "cache_tokens": length}
        return tenon.LanguageModel(llama.folder, context, **options), context.memory[0]

    growth = {name: loaded(name, 8192)[1] - loaded(name, 4096)[1] for name in ("f32", "f8_e4m3")}
    assert growth["f32"] == 4 * growth["f8_e4m3"]
    # E4M3 keeps 4 bits of each key and value, and this model's attention is sharp.
    assert TOLERANCE < answer_all(llama.model, loaded("f8_e4m3", 4096)[0]) < 0.2


def test_an_embedding_may_be_a_request(llama, context):
    engine = tenon.LanguageModel(llama.folder, context, precision="exact", sequences=3)
    texts = ["The quick brown fox " * 60, "jumps", "over the lazy dog", "jumps"]
    answer = engine.generate(llama.tokens, 9, **ALL_LOGITS)
    for pooling in ("last", "mean"):
        alone = np.stack([engine.embed(text, pooling=pooling) for text in texts])
        assert distance(engine.embed(texts, pooling=pooling), alone) < 1e-5
    assert error_of(llama.model, llama.tokens, answer) < TOLERANCE
    with pytest.raises(tenon.Error, match='embed must be "last" or "mean"'):
        engine._engine.submit(json.dumps({"text": "a", "embed": True}).encode())


def test_warming_up_leaves_no_request_a_kernel_to_wait_for(llama, context):
    stages = []
    watched = tenon.Context(context.device.id, progress=lambda stage, *_: stages.append(stage))
    engine = tenon.LanguageModel(llama.folder, watched, precision="exact", sequences=20)
    engine.warm_up()
    assert "compiling" in stages
    stages.clear()
    assert answer_all(llama.model, engine) < TOLERANCE
    assert "compiling" not in stages


class Cue(ctypes.Structure):
    """As in tests/core/failing.hpp."""

    _fields_ = (
        *(("entry", ctypes.c_char_p), ("call", ctypes.c_int64), ("status", ctypes.c_uint32)),
        *(("calls", ctypes.c_int64), ("failed", ctypes.c_bool)),
    )


@pytest.fixture
def failing(llama, monkeypatch):
    if DEVICE != "cpu":
        pytest.skip("the failing plugin is the CPU's")
    plugin = next(TEST_PLUGINS.rglob("libtenon_failing.so"))
    monkeypatch.setenv("TENON_TEST_DONOR", str(PLUGINS / "libtenon_cpu.so"))
    monkeypatch.setenv("TENON_PLUGIN_PATH", str(plugin))
    find_cue = ctypes.CDLL(str(plugin)).tenon_failing_cue
    find_cue.restype = ctypes.POINTER(Cue)
    cue = find_cue().contents
    engine = tenon.LanguageModel(llama.folder, tenon.Context("failing"), sequences=2)
    answers = [engine.generate([5 + i], 9, **ALL_LOGITS) for i in range(3)]
    cue.entry, cue.call, cue.calls = b"write", 3, 0
    yield engine, answers, cue
    cue.call, cue.failed = 0, False


def test_a_failed_run_ends_only_its_own_requests(llama, failing):
    engine, answers, cue = failing
    cue.status = 3  # out of memory
    assert error_of(llama.model, [7], answers[2]) < TOLERANCE
    assert [answer.finish_reason for answer in answers] == ["failed", "failed", "length"]
    assert (engine.info.healthy, engine.info.used_pages) == (True, 0)


def test_a_lost_device_fails_every_request(failing):
    engine, answers, cue = failing
    cue.status = 6
    for answer in answers:
        with pytest.raises(tenon.Error, match="a planted failure"):
            answer.finish()
    assert [(each.finish_reason, len(each.tokens)) for each in answers] == [
        *[("failed", 2)] * 2,
        ("failed", 0),
    ]
    assert (engine.info.healthy, engine.info.running, engine.info.waiting) == (False, 0, 0)
    with pytest.raises(tenon.Error, match="a planted failure"):
        engine.generate([5])


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"cache_tokens": 100}, tenon.Error, "it takes from a context"),
        ({"cache_type": "i8"}, ValueError, "no cache type 'i8'"),
    ],
)
def test_a_bad_cache_is_refused(llama, options, error, cause):
    with pytest.raises(error, match=cause):
        tenon.LanguageModel(llama.folder, DEVICE, **options)
