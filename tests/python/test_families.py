"""Families with experts, recurrent or sliding layers, against transformers.

They run on the device that TENON_TEST_DEVICE names, and under `strict`.
"""

import llama_source
import numpy as np
import pytest
import small_families
import small_models
from programs import DEVICE, PLUGINS, TEST_PLUGINS, Session, as_json, distance, logits, output
from small_families import FAMILIES
from small_models import VOCABULARY, reference

TOLERANCE = 1e-3
TOKENS = small_models.tokens(70)
# An end token, which n-grams do not reach past.
TOKENS[20] = 2


@pytest.fixture(autouse=True)
def strict(monkeypatch):
    monkeypatch.setenv("TENON_STRICT", "true")


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("families")
    return {
        each: small_families.save(small_families.cached(each), root / each) for each in FAMILIES
    }


@pytest.fixture(scope="module")
def files(folders):
    llama_source.convert(*folders.values())
    return {family: folder.with_suffix(".gguf") for family, folder in folders.items()}


def worst_row(got, expected):
    return max(map(distance, got, expected))


@pytest.mark.parametrize("family", FAMILIES)
def test_a_folder_gives_the_logits_of_transformers(family, folders, tmp_path):
    expected = reference(small_families.cached(family), TOKENS)
    assert worst_row(logits(folders[family], TOKENS, tmp_path), expected) < TOLERANCE
    assert worst_row(logits(folders[family], TOKENS, tmp_path, "--step"), expected) < TOLERANCE


@pytest.mark.parametrize("family", FAMILIES)
def test_the_file_of_llama_cpps_converter_gives_the_same(family, files, tmp_path):
    expected = reference(small_families.cached(family), TOKENS)
    assert worst_row(logits(files[family], TOKENS, tmp_path), expected) < TOLERANCE


@pytest.mark.parametrize("family", FAMILIES)
def test_a_rewind_reaches_any_position(family, folders):
    """The text is longer than a sliding layer's cache, and has more chunks than snapshots."""
    model = small_families.cached(family)
    text = small_models.tokens(300)
    session = Session(folders[family], chunk=32, context=310)
    session.feed(text[:295])
    for token in text[295:]:
        session.feed([token])
    assert distance(session.logits(VOCABULARY), reference(model, text)[-1]) < TOLERANCE
    for position in (298, 295, 288, 270, 40, 0):
        session.rewind(position)
        text = text[:position] + small_models.tokens(33 + position % 3)[: 310 - position]
        session.feed(text[position:])
        assert distance(session.logits(VOCABULARY), reference(model, text)[-1]) < TOLERANCE


@pytest.mark.parametrize("family", FAMILIES)
def test_each_sequence_of_a_batch_has_its_own_state(family, folders):
    random = np.random.default_rng(1)
    texts = [random.integers(VOCABULARY, size=n).tolist() for n in (36, 280, 50, 33, 41)]
    expected = [reference(small_families.cached(family), text) for text in texts]
    session = Session(folders[family], chunk=32, sequences=6, context=300)

    def step(order, back):
        _, got = session.step(order, [texts[i][back] for i in order], VOCABULARY)
        assert worst_row(got, [expected[i][back] for i in order]) < TOLERANCE

    for sequence, text in enumerate(texts):
        session.select(sequence)
        session.feed(text[:-2])
    step([4, 0, 1, 3, 2], -2)
    step([1, 3, 2], -1)
    for sequence in (1, 2):
        session.select(sequence)
        session.rewind(len(texts[sequence]) - 2)
    step([2, 1], -2)
    step([0, 1, 2, 4], -1)


@pytest.mark.skipif(DEVICE != "cpu", reason="its small GPU is a stand-in")
@pytest.mark.parametrize("family", ["qwen3_5_moe", "gpt_oss", "gemma4_moe"])
def test_experts_that_do_not_fit_run_on_the_cpu(family, tmp_path):
    counts = dict.fromkeys(("num_experts", "num_local_experts", "n_routed_experts"), 1024)
    model = small_families.make(
        family, **{k: v for k, v in counts.items() if k in FAMILIES[family][1]}
    )
    folder = small_families.save(model, tmp_path / "model")
    small_gpu = {
        "TENON_STRICT": "false",
        "TENON_PLUGIN_PATH": next(TEST_PLUGINS.rglob("libtenon_first.so")),
        "TENON_TEST_DONOR": PLUGINS / "libtenon_cpu.so",
        "TENON_TEST_GPU_BYTES": 16_000_000,
    }
    words = (folder, "--device", "first", "--context-length", 70, "--threads", 1)
    launches = as_json("explain", *words, **small_gpu)["launches"]
    places = {op: each["device"] for each in launches[::-1] for op in each["ops"]}
    assert (places["indexed_matmul"], places["attention"]) == ("cpu:0", "first:0")
    file = tmp_path / "logits.npy"
    output("logits", *words, "--tokens", ",".join(map(str, TOKENS)), "--output", file, **small_gpu)
    assert distance(np.load(file), reference(model, TOKENS)) < TOLERANCE
