"""Whole encoders: with their published weights against ONNX Runtime, and seeded against PyTorch."""

import collections
import os

import encoders
import pytest
import torch
from encoders import export, images, sentences
from onnx_sessions import OnnxSession
from programs import DEVICE, as_json, distance

LONG = "TENON_TEST_LONG" in os.environ
long = pytest.mark.skipif(not LONG, reason="./dev test --long runs it")
on_a_gpu = pytest.mark.skipif(DEVICE == "cpu" and not LONG, reason="it is for a GPU, or --long")


def fetched(make, *arguments):
    try:
        return make(*arguments)
    except OSError as error:
        pytest.skip(f"the weights cannot be had: {error}")


def check(path, expected_for, runs):
    session = OnnxSession(path)
    for inputs in runs:
        error = distance(session(*inputs)[0], expected_for(inputs))
        print(f"{inputs[0].shape}: {error:.1e}")
        assert error < 1e-3


def check_against_peer(path, runs):
    peer = pytest.importorskip("onnxruntime").InferenceSession(path)
    names = [port.name for port in peer.get_inputs()]
    check(path, lambda inputs: peer.run(None, dict(zip(names, inputs, strict=True)))[0], runs)


def test_minilm():
    sizes = [(1, 9), (4, 31), (2, 1), (20, 12), (1, 512), (3, 31)]
    check_against_peer(fetched(encoders.published_minilm), [sentences(*each) for each in sizes])


def test_minilm_refuses_a_token_that_it_lacks():
    ids, mask, kinds = sentences(1, 9)
    ids[0, 4] = 99999
    with pytest.raises(RuntimeError, match="the index 99999 is out of range"):
        OnnxSession(fetched(encoders.published_minilm))(ids, mask, kinds)


def test_minilms_attention_norms_and_gelu_are_fused():
    plan = as_json(
        "explain", fetched(encoders.published_minilm), "--length", 64, "--device", DEVICE
    )
    launches = [each["ops"] for each in plan["launches"]]
    ops = collections.Counter(op for launch in launches for op in launch)
    assert (ops["attention"], ops["layer_norm"], ops["softmax"], ops["mean"]) == (6, 13, 0, 0)
    index_checks = sum("xor" in launch for launch in launches)
    assert index_checks <= 3
    assert len(launches) - index_checks <= 6 * 5 + 9
    assert ["matmul" in launch for launch in launches if "erf" in launch] == [True] * 6


def test_resnet(tmp_path):
    free = {0: "batch", 2: "height", 3: "width"}
    path = export(fetched(encoders.resnet, True), tmp_path / "model.onnx", images(1), free)
    check_against_peer(path, [images(1), images(3), images(2, 160)])


@long
def test_vit(tmp_path):
    path = export(fetched(encoders.vit, True), tmp_path / "model.onnx", images(2), {0: "batch"})
    check_against_peer(path, [images(1), images(3), images(2)])


def check_seeded(model, folder, free_axes, runs):
    path = export(model, folder / "model.onnx", runs[0], free_axes)
    with torch.no_grad():
        check(path, lambda inputs: model(*map(torch.from_numpy, inputs)).numpy(), runs)


def test_a_seeded_vit(tmp_path):
    sizes = {"num_hidden_layers": 1, "hidden_size": 96} if DEVICE == "cpu" else {}
    check_seeded(encoders.vit(False, **sizes), tmp_path, {0: "batch"}, [images(2), images(1)])


@on_a_gpu
def test_a_seeded_minilm(tmp_path):
    runs = [sentences(2, 20), sentences(1, 7), sentences(8, 128)]
    check_seeded(encoders.seeded_minilm(), tmp_path, {0: "batch", 1: "length"}, runs)


@on_a_gpu
def test_a_seeded_resnet(tmp_path):
    check_seeded(encoders.resnet(False), tmp_path, {0: "batch"}, [images(2), images(1)])
