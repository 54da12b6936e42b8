"""Encoders in f16, as PyTorch's exporter spells them: each gets one attention op a layer."""

import collections
import copy

import encoders
import numpy as np
import pytest
import torch
from onnx_sessions import OnnxSession
from programs import DEVICE, as_json, distance

SIZES = {"hidden_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2}
SIZES |= {"intermediate_size": 256}


def make(name, attention):
    if name == "vit":
        model = encoders.vit(False, image_size=64, attn_implementation=attention, **SIZES)
        return model, [encoders.images(3, 64)[0].astype(np.float16)]
    return encoders.bert(attn_implementation=attention, **SIZES), encoders.sentences(3, 24)


@pytest.mark.parametrize("opset", [14, 17])  # the earlier writes its norms out, in f64
@pytest.mark.parametrize("attention", ["sdpa", "eager"])
@pytest.mark.parametrize("name", ["bert", "vit"])
def test_attention_and_norms_are_recognized(name, attention, opset, tmp_path):
    model, inputs = make(name, attention)
    path = encoders.export(model.eval().half(), tmp_path / "model.onnx", inputs, {0: "b"}, opset)
    wide = [each.astype(np.float32) if each.dtype == np.float16 else each for each in inputs]
    with torch.no_grad():
        expected = copy.deepcopy(model).float()(*map(torch.from_numpy, wide)).numpy()
    assert distance(OnnxSession(path)(*inputs)[0].astype(np.float32), expected) < 3e-3

    plan = as_json("explain", path, "--length", 24, "--device", DEVICE)
    ops = collections.Counter(op for launch in plan["launches"] for op in launch["ops"])
    assert (ops["attention"], ops["layer_norm"], ops["softmax"]) == (2, 5, 0)
    assert not any("matmul_exact" in launch["kernel"] for launch in plan["launches"])
