#!/usr/bin/env python3
"""Times convolutional networks in f16 on a GPU: CUDA beside PyTorch, and others beside our CUDA.

The weights are seeded. PyTorch has its channels last, lets cuDNN search, and runs in a CUDA graph.
"""

import argparse
import os
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from onnx_speed import F16_TOLERANCE, compare, replayed
from table import HERE, Row, Table

sys.path.append(str(HERE.parent / "tests/python"))
import encoders  # noqa: E402

LEAST_RATIO, MEAN_BAR, OTHER_BAR = 0.75, 1.0, 0.5
BATCHES = (1, 32)
NETWORKS = {
    "ResNet-50": "resnet50",
    "MobileNetV2": "mobilenet_v2",
    "ConvNeXt-T": "convnext_tiny",
    "U-Net": None,
}


def two_convolutions(inputs: int, outputs: int) -> torch.nn.Module:
    layers: list[torch.nn.Module] = []
    for count in (inputs, outputs):
        layers += [torch.nn.Conv2d(count, outputs, 3, padding=1), torch.nn.ReLU()]
    return torch.nn.Sequential(*layers)


class UNet(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, widths: tuple[int, ...] = (64, 128, 256, 512)) -> None:
        super().__init__()
        self.down = torch.nn.ModuleList(map(two_convolutions, (3, *widths), widths))
        narrow = widths[-2::-1]
        self.grow = torch.nn.ModuleList(torch.nn.ConvTranspose2d(2 * w, w, 2, 2) for w in narrow)
        self.up = torch.nn.ModuleList(two_convolutions(2 * w, w) for w in narrow)
        self.head = torch.nn.Conv2d(widths[0], 2, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skipped = []
        for layer in self.down[:-1]:
            skipped.append(layer(x))
            x = torch.nn.functional.max_pool2d(skipped[-1], 2)
        x = self.down[-1](x)
        for grow, layer in zip(self.grow, self.up, strict=True):
            x = layer(torch.cat([skipped.pop(), grow(x)], 1))
        return self.head(x)


def network(name: str, images: torch.Tensor) -> torch.nn.Module:
    """Its batch norms know these images, so that no activation dies or overflows."""
    import torchvision

    torch.manual_seed(0)
    module = torchvision.models.get_model(NETWORKS[name]) if NETWORKS[name] else UNet()
    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
            torch.nn.init.constant_(layer.weight, 0.5)
            torch.nn.init.constant_(layer.bias, 0.5)
    with torch.no_grad():
        module.cuda()(images.cuda())
    return module.eval().half()


def fused(module: torch.nn.Module) -> torch.nn.Module:
    """With its batch norms folded into the convolutions, as they are in the exported model."""
    from torch.fx.experimental.optimization import fuse

    return fuse(module).to(memory_format=torch.channels_last)


def rows_of(options: argparse.Namespace, name: str, folder: Path) -> Iterator[Row]:
    side = 224 if NETWORKS[name] else 256
    images = np.random.default_rng(0).standard_normal((max(BATCHES), 3, side, side), np.float32)
    module = network(name, torch.from_numpy(images[:8]))
    images = images.astype(np.float16)
    model = encoders.export(
        module, folder / "model.onnx", [images[:1]], {0: "batch"}, device="cuda"
    )
    peer_module = fused(module)
    for batch in BATCHES:
        given = torch.from_numpy(images[:batch]).cuda().to(memory_format=torch.channels_last)
        peer = replayed(peer_module, [given])
        rates: list[float] = []
        for device in ("cuda", *options.others):
            options.device = device
            row = Row(
                f"{device}: {name}, {batch}", "runs/s", "PyTorch", LEAST_RATIO, 0, F16_TOLERANCE
            )
            compare(options, row, model, {"input0": images[:batch]}, peer, options.rounds)
            if rates:
                row.peer_name, row.peer, row.bar = "our CUDA", rates, OTHER_BAR
            rates = rates or row.tenon
            yield row


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--others", nargs="*", default=["vulkan"], metavar="DEVICE")
    parser.add_argument("--rounds", type=int, default=3, help="turns that each side takes")
    parser.add_argument("--untuned", action="store_true", help="tune nothing first")
    Table.add_options(parser)
    options = parser.parse_args()
    os.environ["TENON_TUNING_BUDGET"] = "0"
    torch.backends.cudnn.benchmark = True
    table = Table(options)
    for name in filter(options.only.search, NETWORKS):
        with tempfile.TemporaryDirectory() as folder:
            for row in rows_of(options, name, Path(folder)):
                table.add(row)
    ratios = [row.ratio() for row in table.rows if row.work.startswith("cuda")]
    mean = statistics.geometric_mean(ratios)
    table.add(Row(f"geometric mean of {len(ratios)}", "×", "PyTorch", MEAN_BAR, 0, 0, [mean], [1]))
    return table.exit_status()


if __name__ == "__main__":
    sys.exit(main())
