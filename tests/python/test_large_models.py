"""Models of Llama 3.1 8B's shape on another GPU plugin, against the CUDA plugin."""

import os
from pathlib import Path

import pytest
from programs import DEVICE, as_json, distance, logits

pytestmark = pytest.mark.skipif(DEVICE in ("cpu", "cuda"), reason="it is for the other GPU plugins")
TOKENS = [1000 + 37 * i for i in range(40)]


def large_model(kind):
    path = Path(os.environ.get("TENON_TEST_MODELS", ""), f"8b-{kind}.gguf")
    return path if path.exists() else pytest.skip(f"there is no {path.name} under --models")


@pytest.mark.parametrize("kind", ["q4_0", "q4_k", "f16"])
@pytest.mark.parametrize("way", [(), ("--step",)])
def test_logits_agree_and_every_kernel_is_native(kind, way, tmp_path):
    model = large_model(kind)
    length = 1 if way else len(TOKENS)
    plan = as_json("explain", model, "--length", length, "--device", DEVICE, "--strict")
    assert all(each["native"] for each in plan["launches"])
    expected = logits(model, TOKENS, tmp_path, *way, device="cuda")
    assert distance(logits(model, TOKENS, tmp_path, *way), expected) < 3e-2


def test_a_second_tuning_finds_no_work(tmp_path):
    words = ("tune", large_model("q4_0"), "--device", DEVICE, "--strict")
    first, second = (as_json(*words, TENON_CACHE_DIR=tmp_path)["tuned"] for _ in range(2))
    assert first > 0
    assert second == 0
