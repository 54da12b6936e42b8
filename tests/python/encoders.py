"""Text and image encoders as ONNX files: with their published weights, or with seeded ones."""

import warnings

import numpy as np
import torch
import transformers
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import nn


class Block(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        stride = outputs // inputs
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn1, self.bn2 = nn.BatchNorm2d(outputs), nn.BatchNorm2d(outputs)
        projection = nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential(*projection[: 2 * (stride > 1)])

    def forward(self, x):
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu()))
        return (y + self.downsample(x)).relu()


class ResNet18(nn.Module):
    """With the names that its published weights have."""

    def __init__(self):
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        for number, (a, b) in enumerate([(64, 64), (64, 128), (128, 256), (256, 512)], 1):
            self.add_module(f"layer{number}", nn.Sequential(Block(a, b), Block(b, b)))
        self.fc = nn.Linear(512, 1000)

    def forward(self, x):
        x = nn.functional.max_pool2d(self.bn1(self.conv1(x)).relu(), 3, 2, 1)
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(nn.functional.adaptive_avg_pool2d(x, 1).flatten(1))


class FirstOutput(nn.Module):
    def __init__(self, model, names):
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs):
        return self.model(**dict(zip(self.names, inputs, strict=True)))[0]


def resnet(published):
    torch.manual_seed(1)
    model = ResNet18()
    if published:
        weights = hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
        model.load_state_dict(load_file(weights))
    return model.eval()


def vit(published, **sizes):
    torch.manual_seed(1)
    kind = transformers.ViTForImageClassification
    if published:
        model = kind.from_pretrained("google/vit-base-patch16-224")
    else:
        model = kind(transformers.ViTConfig(num_labels=1000, **sizes))
    return FirstOutput(model, ["pixel_values"]).eval()


def bert(**sizes):
    torch.manual_seed(1)
    model = transformers.BertModel(transformers.BertConfig(**sizes))
    return FirstOutput(model, ["input_ids", "attention_mask", "token_type_ids"]).eval()


def seeded_minilm(layers=6):
    sizes = {"hidden_size": 384, "num_attention_heads": 12, "intermediate_size": 1536}
    return bert(num_hidden_layers=layers, **sizes)


def published_minilm():
    return hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


def images(batch, side=224):
    return [np.random.default_rng(batch).standard_normal((batch, 3, side, side), np.float32)]


def sentences(batch, length):
    """Each but the first ends in padding."""
    random = np.random.default_rng(length)
    ids = random.integers(1000, 30000, (batch, length))
    ends = random.integers(1, length + 1, (batch, 1))
    ends[0] = length
    return [ids, (np.arange(length) < ends).astype(np.int64), np.zeros_like(ids)]


def export(model, path, inputs, free_axes, opset=17, device="cpu"):
    names = [f"input{number}" for number in range(len(inputs))]
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            model,
            tuple(torch.from_numpy(each).to(device) for each in inputs),
            str(path),
            input_names=names,
            dynamic_axes=dict.fromkeys(names, free_axes),
            opset_version=opset,
            dynamo=False,
        )
    return path
