"""The engine with layers that cannot be cut back: recurrent ones, and sliding ones."""

import contextlib
import sys

import numpy as np
import pytest
import small_families
import small_models
import small_tokenizers
from programs import BUILD, DEVICE, Session, distance
from small_models import VOCABULARY, reference

sys.path.insert(0, str(BUILD / "python"))
tenon = pytest.importorskip("tenon")

CHUNK = 512
SCORED = {"temperature": 0, "ignore_end": True, "logprobs": 0}


def folder_of(family, root, **changes):
    model = small_families.make(family, max_position_embeddings=8192, **changes)
    small_families.save(model, root)
    small_tokenizers.byte_level("llama-bpe", VOCABULARY).save(str(root / "tokenizer.json"))
    return model, root


@pytest.fixture(scope="module")
def hybrid(tmp_path_factory):
    return folder_of("qwen3_5", tmp_path_factory.mktemp("hybrid"))


@pytest.fixture(scope="module")
def sliding(tmp_path_factory):
    return folder_of("gpt_oss", tmp_path_factory.mktemp("sliding"))


def load(folder, progress=None, **options):
    context = tenon.Context(DEVICE, {"strict": "true"}, progress=progress)
    return tenon.LanguageModel(folder, context, precision="exact", **options)


def checked(model, prompt, answer):
    """The answer's tokens, which must have the probabilities that transformers gives them."""
    tokens = [token.id for token in answer.finish().tokens]
    rows = reference(model, prompt + tokens[:-1])[len(prompt) - 1 :]
    expected = rows.max(1) - np.log(np.exp(rows).sum(1))
    assert tokens == rows.argmax(1).tolist()
    assert distance(np.array([token.logprob for token in answer.tokens]), expected) < 1e-3
    return tokens


def cached_tokens(model, engine, prompt, **settings):
    answer = engine.generate(prompt, 4, **SCORED | settings)
    checked(model, prompt, answer)
    return answer.cached_tokens


def test_a_prompt_goes_on_from_the_latest_snapshot_that_it_shares(hybrid):
    model, folder = hybrid
    engine, first = load(folder), small_models.tokens(CHUNK + 30)
    checked(model, first, engine.generate(first, 5, **SCORED))
    # A template may write the last answer in another way than it was generated.
    assert cached_tokens(model, engine, [*first, 9, 9]) == len(first)
    other = first[:-3] + [9] * 5
    answer = engine.generate(other, 5, **SCORED)
    grown = other + checked(model, other, answer)
    assert answer.cached_tokens == CHUNK
    assert cached_tokens(model, engine, [*grown, 7, 8]) == len(grown) - 1


def test_prompts_with_one_beginning_read_it_twice_at_most(hybrid):
    model, folder = hybrid
    engine, start = load(folder), small_models.tokens(40)
    reused = [cached_tokens(model, engine, start + [token] * 6) for token in range(3, 9)]
    assert reused == [0, 0, 40, 40, 40, 40]


def test_a_seed_repeats_its_answer(hybrid):
    engine, prompt = load(hybrid[1]), small_models.tokens(CHUNK + 18)
    settings = SCORED | {"temperature": 1, "seed": 3}
    first, again = (engine.generate(prompt, 12, **settings).finish() for _ in range(2))
    assert (again.tokens, again.cached_tokens) == (first.tokens, CHUNK)


def test_requests_share_steps_and_a_cancel_spoils_none(hybrid):
    model, folder = hybrid
    engine = load(folder, sequences=3)
    prompts = [small_models.tokens(count) for count in (5, 9, 20, 33, 12)]
    answers = [engine.generate(prompt, 8, **SCORED) for prompt in prompts]
    next(answers[0])
    answers[0].close()
    for prompt, answer in zip(prompts[1:], answers[1:], strict=True):
        checked(model, prompt, answer)
    cached_tokens(model, engine, [*prompts[0], 4])


def test_a_step_may_be_cancelled_anywhere(hybrid):
    model, folder = hybrid
    calls, stop_at = [0], [0]

    def follow(*_):
        calls[0] += 1
        return calls[0] != stop_at[0]

    engine, prompt = load(folder, follow), small_models.tokens(14)
    settings = SCORED | {"temperature": 1, "top_k": 1}
    for after in (1, 2, 3, 4, 5):
        answer = engine.generate(prompt, 6, **settings)
        stop_at[0] = calls[0] + after
        with pytest.raises(tenon.Error, match="cancelled"):
            answer.finish()
        checked(model, prompt, answer)


class Canceller:
    """A watcher that cancels one run near its end, when most layers have taken its tokens."""

    def __init__(self):
        self.runs_left = 0

    def __call__(self, stage, done, total):
        # A GPU is given each run whole.
        if stage != "running" or done != (total - 1 if DEVICE == "cpu" else 0):
            return True
        self.runs_left -= 1
        return self.runs_left != 0

    @contextlib.contextmanager
    def cancelling(self, run=1):
        self.runs_left = run
        with pytest.raises((tenon.Error, RuntimeError), match="cancelled"):
            yield


def has_logits_of(model, session, text):
    return distance(session.logits(VOCABULARY), reference(model, text)[-1]) < 1e-3


@pytest.mark.parametrize("settings", [{}, {"seed": 3}])
def test_an_answer_goes_on_after_a_cancel_in_any_step(hybrid, settings):
    model, folder = hybrid
    watcher, prompt = Canceller(), small_models.tokens(14)
    engine = load(folder, watcher)
    whole = engine.generate(prompt, 6, **SCORED | settings).finish()
    for run in range(1, 7):
        answer = engine.generate(prompt, 6, **SCORED | settings)
        with watcher.cancelling(run):
            answer.finish()
        checked(model, prompt, answer)
        assert not settings or answer.tokens == whole.tokens


def test_a_cancelled_step_of_a_batch_may_be_repeated(hybrid):
    model, folder = hybrid
    watcher, texts = Canceller(), [small_models.tokens(count) for count in (14, 19)]
    expected = [reference(model, text) for text in texts]
    session = Session(folder, sequences=2, watcher=watcher)
    for sequence, text in enumerate(texts):
        session.select(sequence)
        session.feed(text[:-6])
    for back in range(-6, 0):
        tokens = [text[back] for text in texts]
        if back in (-4, -3, -1):
            with watcher.cancelling():
                session.step([0, 1], tokens, VOCABULARY)
        _, got = session.step([0, 1], tokens, VOCABULARY)
        assert distance(got, np.array([each[back] for each in expected])) < 1e-3


def test_a_rewind_avoids_the_rows_that_a_cancelled_chunk_overwrote(sliding):
    """The ring has 256 rows, so the chunk takes those of the positions 32 to 63."""
    model, folder = sliding
    watcher, text = Canceller(), small_models.tokens(320)
    session = Session(folder, chunk=32, watcher=watcher)
    session.feed(text[:288])
    with watcher.cancelling():
        session.feed(text[288:])
    session.rewind(50)
    session.feed(text[50:52])
    assert has_logits_of(model, session, text[:52])


@pytest.mark.parametrize("kind", ["hybrid", "sliding"])
@pytest.mark.parametrize("repeated", [True, False])
def test_a_cancelled_rewind_loses_no_tokens(kind, repeated, request):
    model, folder = request.getfixturevalue(kind)
    watcher, text = Canceller(), small_models.tokens(400)
    session = Session(folder, chunk=32, watcher=watcher)
    session.feed(text)
    with watcher.cancelling(2):
        session.rewind(100)
    if repeated:
        session.rewind(100)
    session.feed(text[100:103])
    assert has_logits_of(model, session, text[:103])


def test_a_sliding_layer_is_reused_for_as_far_back_as_it_reaches(sliding):
    model, folder = sliding
    engine, first = load(folder), small_models.tokens(900)
    cached_tokens(model, engine, first)
    assert cached_tokens(model, engine, first[:400] + [9] * 3) == 400
    assert cached_tokens(model, engine, first[:100] + [9] * 3) == 0


def test_a_sliding_layer_holds_only_its_window(sliding):
    def memory(length):
        context = tenon.Context(DEVICE)
        engine = tenon.LanguageModel(sliding[1], context, context_length=length)
        return context.memory[0], engine

    # Of the two layers, only one has a cache that grows with the context.
    row_bytes = 2 * 2 * 24 * 4
    assert memory(8192)[0] - memory(4096)[0] == pytest.approx(4096 * row_bytes, rel=0.2)
