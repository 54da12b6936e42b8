"""Several sequences of different lengths in one session."""

import numpy as np
import pytest
import small_models
from programs import DEVICE, Session, as_json, distance


def test_each_sequence_of_a_batch_gets_the_logits_that_it_has_alone(llama):
    random = np.random.default_rng(1)
    texts = [random.integers(small_models.VOCABULARY, size=n).tolist() for n in (3, 25, 9, 2, 14)]
    expected = [small_models.reference(llama.model, text) for text in texts]
    session = Session(llama.gguf, chunk=16, sequences=6)
    for sequence, text in enumerate(texts):
        session.select(sequence)
        session.feed(text[:-2])
    for back, order in ((-2, [4, 0, 1, 3, 2]), (-1, [1, 3])):
        likeliest, logits = session.step(
            order, [texts[i][back] for i in order], small_models.VOCABULARY
        )
        assert distance(logits, np.stack([expected[i][back] for i in order])) < 1e-3
        assert likeliest == logits.argmax(1).tolist()
    session.select(2)
    session.feed(texts[2][-1:])
    assert distance(session.logits(small_models.VOCABULARY), expected[2][-1]) < 1e-3

    for order, cause in (([0, 0], "0 is named twice"), ([1, 6], "there is no sequence 6")):
        with pytest.raises(RuntimeError, match=cause):
            session.step(order, [1, 1], small_models.VOCABULARY)


def test_the_benchmark_decodes_a_batch(llama):
    words = ("bench", "model", llama.gguf, "--prefill", 8, "--decode", 4, "--device", DEVICE)
    alone, batch = (as_json(*words, "--sequences", n, "--repeats", 1) for n in (1, 16))
    assert batch["decode_bytes_per_token"] < alone["decode_bytes_per_token"] / 4
