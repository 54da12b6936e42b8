"""The benchmarks' models, and their check of results. Nothing here is held to a speed."""

import argparse
import contextlib
import dataclasses
import json
import subprocess
import sys
from pathlib import Path

import gguf
import llama_source
import numpy as np
import pytest
from programs import BUILD, SOURCE, TENON, as_json, distance, installed, logits, output

sys.path.insert(0, str(SOURCE / "bench"))
import agreement  # noqa: E402
import http_servers  # noqa: E402
import make_model  # noqa: E402
import random_weights  # noqa: E402
import serving  # noqa: E402
import table  # noqa: E402

TINY = make_model.SHAPES["tiny"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("bench") / "tiny-q4_k_m.gguf"
    make_model.make_model(TINY, "q4_k_m", path)
    return path


@pytest.fixture(autouse=True)
def build_under_test(monkeypatch):
    for module in (agreement, http_servers, serving):
        monkeypatch.setattr(module, "BUILD", BUILD)


@pytest.mark.parametrize("kind", [gguf.GGMLQuantizationType.BF16, *random_weights.SCALE_OFFSETS])
def test_weights_have_the_deviation_that_was_asked_for(kind):
    values = gguf.dequantize(random_weights.pool(kind, 0.01)[:2048], kind)
    assert abs(values.mean()) < 2e-4
    assert values.std() == pytest.approx(0.01, rel=0.05)


def test_tenon_reads_a_model_of_a_type_that_the_gguf_package_lacks(tmp_path):
    make_model.make_model(TINY, "q2_0", tmp_path / "model.gguf")
    assert logits(tmp_path / "model.gguf", [5, 600], tmp_path).std() == pytest.approx(2, rel=0.2)


def test_rounding_passes_the_check(model):
    exact = agreement.exact_logits(model, TINY.vocabulary)
    rounded = agreement.last_logits(model, TINY.vocabulary, "--device=cpu", "--precision=int8")
    assert agreement.relative_error(rounded, exact) < agreement.TOLERANCE


def test_no_part_of_a_layer_can_be_left_out(model):
    errors = np.array(agreement.errors_without_each_layer(model, "cpu"))
    assert errors.shape == (TINY.layers, 3)
    assert errors.min() > agreement.TOLERANCE


@pytest.mark.parametrize(("ours", "peers"), [(0.04, 0.01), (0.01, 0.04), (np.nan, 0), (0, np.nan)])
def test_either_side_fails_a_row(ours, peers):
    assert not table.Row("work", "tokens/s", "peer", 1, ours, 0.03, peer_error=peers).agrees()


def test_the_tokenizer_is_whole_and_llama_cpp_agrees(model):
    text = "the tea is hot, naïve 世界 12345\n"
    words = ("-m", model, "-p", text, "--ids", "--no-escape", "--log-disable")
    theirs = json.loads(output(*words, program=installed("llama-tokenize")))
    assert as_json("tokenize", model, text)["tokens"] == theirs
    assert len(theirs) < len(text.encode())


@pytest.mark.parametrize("name", [name for name in make_model.SHAPES if "-" in name])
def test_llama_cpp_agrees_on_a_narrow_model_of_each_family(name, tmp_path):
    shape = make_model.SHAPES[name]
    experts = shape.experts and dataclasses.replace(shape.experts, count=8, used=8, hidden=256)
    sizes = {"width": 256, "hidden": 256 if shape.hidden else 0, "vocabulary": 1024}
    shape = dataclasses.replace(shape, layers=max(shape.period, 2), experts=experts, **sizes)
    file, tokens = tmp_path / "model.gguf", [5, 600, 7, 800]
    make_model.make_model(shape, "q8_0", file)
    theirs = llama_source.logits(llama_source.logits_program(tmp_path), file, tokens)[0]
    assert theirs.std() == pytest.approx(2, rel=0.2)
    assert distance(logits(file, tokens, tmp_path), theirs) < agreement.TOLERANCE


def test_the_model_chats_and_does_not_repeat_one_token(model):
    done = subprocess.run([TENON, "run", model, "hello", "-n", "12"], capture_output=True)
    assert done.returncode == 0, done.stderr
    assert len(set(done.stdout)) > 12


def test_each_kind_of_serving_work_gives_its_rows_and_both_servers_agree(model):
    options = argparse.Namespace(
        device="cpu", models=model.parent, untuned=True, repeats=2, rounds=1
    )
    options.llama_server, options.llama_options = Path(installed("llama-server")), ["-ub", "512"]
    kinds = {"one client": 1, "shared prefix": 1, "clients": 3, "saturation": 3}
    works = [serving.Work(kind, model.stem, count, None, 48, 4, 1) for kind, count in kinds.items()]
    with contextlib.ExitStack() as stack:
        match = serving.Match(options, works, stack)
        rows = [row for work in works for row in match.rows(work)]
        assert match.tenon.error(np.roll(match.exact, 1)) > agreement.TOLERANCE
    assert [row.peer_name for row in rows].count(serving.LLAMA) == 3
    assert (len(rows), all(row.agrees() and row.ratio() > 0 for row in rows)) == (6, True), rows
