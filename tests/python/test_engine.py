"""The engine, through Python, against transformers' generation."""

import collections
import json
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import transformers
from programs import BUILD, DEVICE, as_json, distance, output, refusal

sys.path.insert(0, str(BUILD / "python"))
tenon = pytest.importorskip("tenon")

TEMPLATE = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}assistant:"
EVERYTHING = {"top_k": 0, "top_p": 1, "ignore_end": True}


def load(path, **options):
    return tenon.LanguageModel(path, tenon.Context(DEVICE, {"strict": "true"}), **options)


@pytest.fixture(scope="module")
def model(llama):
    return load(llama.folder, precision="exact")


@pytest.fixture(scope="module")
def crowded(llama):
    return load(llama.folder, precision="exact", sequences=3)


def ids(answer):
    return [token.id for token in answer.finish().tokens]


def logits_along(llama, tokens):
    with torch.no_grad():
        return llama.model(torch.tensor([tokens])).logits[0]


def with_generation_config(llama, tmp_path, **settings):
    folder = shutil.copytree(llama.folder, tmp_path / "model")
    (folder / "generation_config.json").write_text(json.dumps(settings))
    return folder


@pytest.mark.parametrize("penalty", [1.0, 1.7])
def test_greedy_tokens_are_those_of_transformers(llama, model, penalty):
    theirs = llama.model.generate(
        torch.tensor([llama.tokens]), max_new_tokens=40, eos_token_id=[], repetition_penalty=penalty
    )
    answer = model.generate(llama.tokens, 40, repetition_penalty=penalty, ignore_end=True)
    assert llama.tokens + ids(answer) == theirs[0].tolist()
    assert (answer.finish_reason, answer.prompt_tokens) == ("length", len(llama.tokens))
    assert answer.text == model.detokenize(ids(answer))


def test_presence_and_frequency_count_the_answer_alone(llama, model):
    bias = {llama.tokens[0]: 12, 7: 11}
    settings = {"presence_penalty": 1.5, "frequency_penalty": 0.75, "logit_bias": bias}
    tokens = ids(model.generate(llama.tokens, 40, ignore_end=True, **settings))
    rows = logits_along(llama, llama.tokens + tokens)[len(llama.tokens) - 1 :]
    for place, token in enumerate(tokens):
        rows[place, list(bias)] += torch.tensor(list(bias.values()))
        for earlier, count in collections.Counter(tokens[:place]).items():
            rows[place, earlier] -= 1.5 + 0.75 * count
        assert token == rows[place].argmax()
    assert 1 < tokens.count(7) < 20


@pytest.mark.parametrize(
    "settings",
    [{"top_k": 6}, {"top_p": 0.3}, {"min_p": 0.3}, {"top_k": 20, "top_p": 0.6, "min_p": 0.1}],
)
def test_tokens_come_as_often_as_transformers_filters_say(llama, model, settings):
    filters = {
        "top_k": transformers.TopKLogitsWarper,
        "top_p": transformers.TopPLogitsWarper,
        "min_p": transformers.MinPLogitsWarper,
    }
    scores = logits_along(llama, llama.tokens[:1]) / 0.8
    for name, value in settings.items():
        scores = filters[name](value)(None, scores)
    expected = 1500 * scores.softmax(-1)[0].numpy()
    settings = EVERYTHING | settings | {"temperature": 0.8}
    picked = [ids(model.generate(llama.tokens[:1], 1, seed=s, **settings))[0] for s in range(1500)]
    seen, kept = np.bincount(picked, minlength=len(expected)), expected > 0
    assert kept.sum() > 1
    assert ((seen > 0) == kept).all()
    chi_squared = ((seen - expected)[kept] ** 2 / expected[kept]).sum()
    assert chi_squared < kept.sum() + 4 * np.sqrt(2 * kept.sum())


@pytest.mark.parametrize("temperature", [1, 0])
def test_a_seed_repeats_its_answer_whatever_else_ran(llama, temperature):
    prompt = (llama.tokens * 50)[:530]
    settings = EVERYTHING | {"temperature": temperature, "logprobs": 0}
    model = load(llama.folder, sequences=2)
    first = model.generate(prompt, 50, seed=3, **settings).finish()
    other = model.generate(llama.tokens, 80, **settings)
    again = model.generate(prompt, 50, seed=3, **settings).finish()
    assert (again.tokens, again.cached_tokens) == (first.tokens, 512)
    assert len(other.tokens) >= 49
    assert (ids(model.generate(prompt, 50, seed=4, **settings)) != ids(first)) == (temperature > 0)


def test_each_answer_has_a_fresh_seed_which_it_tells(model):
    one, other = (model.generate([5], 30, temperature=1).finish() for _ in range(2))
    assert ids(one) != ids(other)
    assert ids(model.generate([5], 30, temperature=1, seed=one.seed)) == ids(one)


def test_a_top_p_of_zero_is_greedy_and_minus_one_is_no_limit(llama, model, caplog):
    assert ids(model.generate([5], 20, temperature=2, top_p=0)) == ids(model.generate([5], 20))
    answer = load(llama.folder, context_length=16).generate([5], -1, ignore_end=True)
    assert (len(ids(answer)), answer.finish_reason) == (16, "context")
    assert "the context of 16 tokens is full" in caplog.text


def test_log_probabilities_are_the_models_own(llama, model):
    answer = model.generate(llama.tokens, 5, temperature=2, logprobs=3, ignore_end=True)
    rows = logits_along(llama, llama.tokens + ids(answer)).log_softmax(-1)
    for token, row in zip(answer.tokens, rows[len(llama.tokens) - 1 : -1], strict=True):
        assert token.logprob == pytest.approx(row[token.id].item(), abs=1e-3)
        assert [id for id, _ in token.alternatives] == row.topk(3).indices.tolist()
        assert [s for _, s in token.alternatives] == pytest.approx(row.topk(3).values, abs=1e-3)


def test_a_stop_string_cuts_the_text_across_tokens(model):
    whole = model.generate("The quick", 60, ignore_end=True).finish().text
    for start in range(0, len(whole) - 6, 5):
        stop = whole[start : start + 6]
        answer = model.generate("The quick", 60, ignore_end=True, stop=["never said", stop])
        assert ("".join(answer), answer.finish_reason) == (whole[: whole.index(stop)], "stop")
    almost = model.generate("The quick", 60, ignore_end=True, stop=whole[-4:] + "\0")
    assert ("".join(almost), almost.finish_reason) == (whole, "length")


def test_an_end_token_completes_the_answer(model):
    answer = model.generate([5], logit_bias={2: 100})
    assert (ids(answer), answer.text, answer.finish_reason) == ([2], "", "complete")


def test_many_requests_give_what_each_gives_alone(llama, model, crowded):
    requests = [
        ((llama.tokens * 60)[i:][:length], {"max_tokens": 5 + 4 * i, "presence_penalty": i % 2})
        for i, length in enumerate([3, 600, 1, 17, 40, 2, 513])
    ]
    together = [crowded.generate(prompt, **settings) for prompt, settings in requests]
    next(together[0])
    assert together[2].tokens
    assert not together[3].tokens
    for answer, (prompt, settings) in zip(together, requests, strict=True):
        assert ids(answer) == ids(model.generate(prompt, **settings))


def test_other_threads_may_submit_and_cancel_during_steps(llama):
    model = load(llama.folder, sequences=3)
    engine = model._engine

    def submit(i):
        request = {"text": "Hi", "temperature": 1, "regex": f"[a-z]{{{5 + i % 3}}}"}
        number = engine.submit(json.dumps(request).encode())
        if i % 5 == 0:
            engine.cancel(number)
        return number

    updates = []
    with ThreadPoolExecutor(3) as pool:
        numbers = pool.map(submit, range(60))
        deadline = time.monotonic() + 60
        while sum(bool(each.reason) for each in updates) < 60 and time.monotonic() < deadline:
            engine.step(updates)
    for i, number in enumerate(numbers):
        *earlier, last = (each for each in updates if each.request == number)
        if i % 5 != 0 or last.reason != "cancelled":
            assert (last.reason, len("".join(each.text for each in earlier))) == (
                "complete",
                5 + i % 3,
            )


def test_each_conversation_keeps_its_own_cache(crowded):
    starts = [[9] + [token] * 20 for token in (10, 11, 12)]
    grown = [start + ids(crowded.generate(start, 4, ignore_end=True)) for start in starts]
    for tokens in grown:
        assert crowded.generate([*tokens, 5], 1).finish().cached_tokens == len(tokens) - 1


def test_a_cancel_or_a_failure_ends_only_its_own_request(model, crowded):
    banned = dict.fromkeys(range(384), -np.inf)
    failing = crowded.generate([5], logit_bias=banned)
    closed, kept = crowded.generate([6], ignore_end=True), crowded.generate([7], 20)
    next(closed)
    closed.close()
    assert (closed.finish_reason, list(closed)) == ("cancelled", [])
    assert ids(kept) == ids(model.generate([7], 20))
    with pytest.raises(tenon.Error, match="leave no token"):
        failing.finish()


def test_a_step_may_be_cancelled_anywhere(llama, model):
    calls, stop_at = [0], [0]

    def follow(*_):
        calls[0] += 1
        return calls[0] != stop_at[0]

    settings = {"temperature": 1, "seed": 1, "ignore_end": True}
    watched = tenon.LanguageModel(llama.folder, tenon.Context(DEVICE, progress=follow))
    expected = ids(watched.generate(llama.tokens, 6, **settings))
    for after in (1, 2, 3, 4, 5):
        answer = watched.generate(llama.tokens, 6, **settings)
        stop_at[0] = calls[0] + after
        with pytest.raises(tenon.Error, match="cancelled"):
            answer.finish()
        assert ids(answer) == expected


class Interrupted:
    """An engine after whose next call of a method a signal's handler raises, as Python lets it."""

    def __init__(self, engine, method, exception):
        self.engine, self.pending = engine, {method: exception}

    def __getattr__(self, name):
        def call(*arguments):
            result = getattr(self.engine, name)(*arguments)
            if name in self.pending:
                raise self.pending.pop(name)
            return result

        return call


def interrupt(monkeypatch, model, method, exception):
    monkeypatch.setattr(model._requests, "engine", Interrupted(model._engine, method, exception))


def test_a_signal_loses_no_part_of_an_answer(model, monkeypatch):
    expected = model.generate([7], 3, ignore_end=True).finish()
    answer = model.generate([7], 3, ignore_end=True)
    for _ in range(3):
        interrupt(monkeypatch, model, "step", TimeoutError)
        with pytest.raises(TimeoutError):
            answer.finish()
    assert (ids(answer), answer.text) == (ids(expected), expected.text)


def test_after_ctrl_c_the_next_answer_does_not_wait(model, monkeypatch):
    first = model.generate([7], ignore_end=True)
    interrupt(monkeypatch, model, "step", KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt):
        first.finish()
    interrupt(monkeypatch, model, "submit", KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt):
        model.generate([8], ignore_end=True)
    steps = []
    monkeypatch.setattr(
        model._requests, "step", lambda step=model._requests.step: steps.append(step())
    )
    model.generate([9], 1).finish()
    assert len(steps) < 5
    assert (first.finish_reason, len(first.tokens)) == ("cancelled", 1)


def test_logits_and_embeddings_are_those_of_transformers(llama, model):
    tokens = (llama.tokens * 50)[:520]
    expected = ids(model.generate([7], 20, ignore_end=True))
    paused = model.generate([7], 20, ignore_end=True)
    next(paused)
    with torch.no_grad():
        states = llama.model.model(torch.tensor([tokens])).last_hidden_state[0].numpy()
    assert distance(model.logits(tokens), logits_along(llama, tokens).numpy()) < 1e-4
    assert distance(model.embed(tokens, pooling="mean", normalize=False), states.mean(0)) < 1e-4
    assert distance(model.embed(tokens), states[-1] / np.linalg.norm(states[-1])) < 1e-4
    assert np.array_equal(model.embed(["a b", "c"])[1], model.embed("c"))
    assert ids(paused) == expected


def test_a_long_conversation_drops_its_oldest_turns(llama, caplog):
    model = load(llama.folder, context_length=200, chat_template=TEMPLATE)
    system = [{"role": "system", "content": "Be brief"}]
    turns = [{"role": ("user", "assistant")[i % 2], "content": f"turn {i}"} for i in range(41)]
    with pytest.raises(tenon.Error, match="the context holds 200"):
        model.generate(system + turns)
    answer = model.generate(system + turns, 8, drop_turns=True).finish()
    assert answer.dropped_messages in range(2, 40, 2)
    assert f"the oldest {answer.dropped_messages} messages" in caplog.text
    rest = model.generate(system + turns[answer.dropped_messages :], 8).finish()
    assert (rest.prompt_tokens, ids(rest)) == (answer.prompt_tokens, ids(answer))
    assert answer.message == {"role": "assistant", "content": answer.text}


def test_defaults_come_from_the_models_files(llama, model, tmp_path):
    own = {"temperature": 0.75, "top_k": 7, "top_p": 0.875, "repetition_penalty": 1.25}
    folder = with_generation_config(llama, tmp_path, do_sample=True, min_p=0.125, **own)
    output("quantize", folder, "--type", "f16", "--output", tmp_path / "model.gguf")
    given = [word for key, value in own.items() for word in ("--" + key.replace("_", "-"), value)]

    def tokens(path, *words):
        return as_json("run", path, "The quick", "-n", 30, "--device", DEVICE, *words)["tokens"]

    for path in (folder, tmp_path / "model.gguf"):
        assert tokens(path) != tokens(path)
        assert tokens(path, "--seed", 1) == tokens(path, "--seed", 1, "--min-p", 0.125, *given)
    assert tokens(folder, "--seed", 1) == tokens(
        llama.folder, "--seed", 1, "--min-p", 0.125, *given
    )
    assert tokens(folder, "--temperature", 0, "--repetition-penalty", 1) == tokens(llama.folder)


def test_a_model_that_does_not_sample_is_greedy(llama, model, tmp_path):
    folder = with_generation_config(llama, tmp_path, do_sample=False, temperature=0.6)
    assert ids(load(folder).generate([5], 9, ignore_end=True)) == ids(model.generate([5], 9))
    (folder / "generation_config.json").write_text('{"top_p": 7}')
    assert "generation_config.json: top_p is 7" in refusal("run", folder, "Hi")


@pytest.mark.parametrize(
    ("prompt", "settings", "cause"),
    [
        ([5], {"temperature": -1}, "temperature is -1"),
        ([5], {"top_p": "0.9"}, "top_p must be a number"),
        ([5], {"max_tokens": -2}, "max_tokens must be a whole number"),
        ([5], {"repetition_penalty": 0}, "repetition_penalty is 0"),
        ([5], {"seed": 2**64}, "seed must be"),
        ([5], {"logit_bias": {384: 1}}, '"384" is no token id'),
        ([5], {"stop": ["a", ""]}, "none may be empty"),
        ([5], {"tools": []}, "tools needs messages"),
        ([5], {"schema": {"type": "strng"}}, "strng"),
        ([384], {}, "from 0 to 383"),
        ([5] * 1025, {}, "1025 tokens, and the context holds 1024"),
        ([{"role": "user", "content": "Hi"}], {}, "no chat template"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(model, prompt, settings, cause):
    with pytest.raises(tenon.Error, match=cause):
        model.generate(prompt, **settings)


@pytest.mark.parametrize(
    ("prompt", "error", "cause"),
    [
        ({"role": "user", "content": "Hi"}, TypeError, "must be in a list"),
        (["one", "two"], TypeError, "a flat list of token ids"),
        (np.array([[5, 6]]), TypeError, "a flat list of token ids"),
        (b"Hi", TypeError, "a text or"),
        ("a\udc80", UnicodeError, "surrogates"),
        ([{"role": "user", "content": "a\udc80"}], UnicodeError, "surrogates"),
    ],
)
def test_what_is_no_prompt_is_named(model, prompt, error, cause):
    with pytest.raises(error, match=cause):
        model.generate(prompt)


def test_an_answers_tokens_serve_as_ids(model):
    answer = model.generate(torch.tensor([5, 6]), 4, ignore_end=True, stop={"never"}).finish()
    assert model.detokenize(answer.tokens) == answer.text
    assert model.generate(answer.tokens, 1).finish().prompt_tokens == 4


def test_a_templates_file_name_is_not_taken_for_its_text(llama):
    with pytest.raises(ValueError, match="not a file's name"):
        load(llama.folder, chat_template="chat.jinja")
