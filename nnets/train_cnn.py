"""Train the example CNN, and write its weights, its graph, an int8 copy and 100 test digits.

Run it as `python -m nnets.train_cnn MNIST_FOLDER`, with the extras `torch` and `runtimes`.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
import onnx
import torch
from onnxruntime import quantization
from torch import nn

import reludiff
from nnets.train import BATCH, read_mnist
from reludiff.support.arrays import Floats

EPOCHS = 3
IMAGES = (-1, 1, 28, 28)


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, images: Floats) -> None:
        self.feeds = ({"image": image[None]} for image in images)

    def get_next(self) -> dict[str, Floats] | None:
        return next(self.feeds, None)


def train(images: Floats, labels: Floats) -> nn.Module:
    torch.manual_seed(0)
    model = nn.Sequential(
        *(nn.Conv2d(1, 8, 4, stride=2, padding=1), nn.ReLU()),
        *(nn.Conv2d(8, 8, 4, stride=2, padding=1), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(8 * 7 * 7, 32), nn.ReLU(), nn.Linear(32, 10)),
    )
    x, y = torch.tensor(images), torch.tensor(labels).long()
    batches = [batch for _ in range(EPOCHS) for batch in torch.randperm(len(x)).split(BATCH)]
    optimiser = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, total_steps=len(batches))
    for batch in batches:
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(x[batch]), y[batch]).backward()
        optimiser.step()
        schedule.step()
    return model.eval()


def export(model: nn.Module, image: Floats, path: Path) -> None:
    names = {"input_names": ["image"], "output_names": ["scores"]}
    graph = torch.onnx.export(model, (torch.tensor(image[None]),), **names).model_proto
    for node in graph.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    onnx.save(graph, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mnist", type=Path, help="the folder of MNIST's four gzipped files")
    parser.add_argument("--out", type=Path, default=Path(__file__).parent, help="where to write")
    args = parser.parse_args()
    original, copy = args.out / "cnn.onnx", args.out / "cnn_int8.onnx"

    pixels, labels = read_mnist(args.mnist, "train")
    images = pixels.reshape(IMAGES)
    model = train(images, labels)
    torch.save(model.state_dict(), args.out / "cnn.pt")
    export(model, images[0], original)
    # With 7-bit weights, onnxruntime's products do not saturate on any processor.
    quantization.quantize_static(
        original, copy, Calibration(images[:1000]), per_channel=True, reduce_range=True
    )

    pixels, labels = read_mnist(args.mnist, "t10k")
    np.savez_compressed(args.out / "digits.npz", x=pixels[:100].reshape(IMAGES), y=labels[:100])
    for path in original, copy:
        classes = reludiff.load(path)(pixels).argmax(axis=1)
        print(f"{path.name}: test accuracy {np.mean(classes == labels):.2%}")


if __name__ == "__main__":
    main()
