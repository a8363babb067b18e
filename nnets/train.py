"""Train the example networks in this folder, and write each with its fp16 copy."""

from __future__ import annotations

import argparse
import gzip
import itertools
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from reludiff.formats.networks import save
from reludiff.network import Network
from reludiff.support.arrays import Floats
from reludiff.support.files import write_bytes
from reludiff.transforms.truncate import truncate

BATCH = 128
TURN_RATES = np.array([0.8, 0.4, 0.0, -0.4, -0.8])
CONTROLLER_BOX = {"lower": [0.2, 0.1, -0.6, -0.2, -0.2], "upper": [0.6, 0.5, -0.2, 0.2, 0.2]}

LossGradient = Callable[[Floats, Floats], Floats]


class Schedule(NamedTuple):
    """Adam's first learning rate, and the initial weights' variance times the layer's inputs."""

    epochs: int
    rate: float
    variance: float = 2.0


def train(
    sizes: Sequence[int], x: Floats, y: Floats, loss: LossGradient, schedule: Schedule
) -> Network:
    """Fit a dense ReLU network in float32 with Adam, at a rate that falls to zero."""
    epochs, rate, variance = schedule
    rng = np.random.default_rng(0)
    weights = [
        rng.normal(0, np.sqrt(variance / inputs), (outputs, inputs)).astype(np.float32)
        for inputs, outputs in itertools.pairwise(sizes)
    ]
    biases = [np.zeros(size, np.float32) for size in sizes[1:]]
    state = [(p, np.zeros_like(p), np.zeros_like(p)) for p in weights + biases]
    order = np.concatenate([rng.permutation(len(x)) for _ in range(epochs)])
    batches = np.array_split(order, len(order) // BATCH)
    for step, batch in enumerate(batches, 1):
        gradients = backpropagate(weights, biases, x[batch], y[batch], loss)
        size = rate * (1 - step / len(batches)) * (1 - 0.999**step) ** 0.5 / (1 - 0.9**step)
        for (parameter, mean, square), gradient in zip(state, gradients, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.001 * (gradient**2 - square)
            parameter -= size * mean / (np.sqrt(square) + 1e-8)
    return Network.dense(weights, biases)


def backpropagate(
    weights: list[Floats], biases: list[Floats], x: Floats, y: Floats, loss: LossGradient
) -> list[Floats]:
    """Return the mean loss's gradients: those of the weights, then those of the biases."""
    values = [x]
    for weight, bias in zip(weights[:-1], biases, strict=False):
        values.append(np.maximum(values[-1] @ weight.T + bias, 0))
    errors = [loss(values[-1] @ weights[-1].T + biases[-1], y) / len(x)]
    for weight, value in zip(weights[:0:-1], values[:0:-1], strict=True):
        errors.insert(0, errors[0] @ weight * (value > 0))
    of_weights = [error.T @ value for error, value in zip(errors, values, strict=True)]
    return of_weights + [error.sum(axis=0) for error in errors]


def cross_entropy_gradient(scores: Floats, labels: Floats) -> Floats:
    shares = np.exp(scores - scores.max(axis=1, keepdims=True))
    shares /= shares.sum(axis=1, keepdims=True)
    shares[np.arange(len(labels)), labels] -= 1
    return shares


def read_mnist(folder: Path, part: str) -> tuple[Floats, Floats]:
    """Return the pixels, scaled to [0, 1], and the labels of "train" or "t10k"."""
    images = gzip.decompress((folder / f"{part}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((folder / f"{part}-labels-idx1-ubyte.gz").read_bytes())
    pixels = np.frombuffer(images, np.uint8, offset=16).reshape(-1, 784)
    return pixels / np.float32(255), np.frombuffer(labels, np.uint8, offset=8)


def train_classifier(folder: Path, hidden: Sequence[int], schedule: Schedule) -> Network:
    """Train on MNIST's training digits, and print the accuracy on its test digits."""
    sizes = [784, *hidden, 10]
    network = train(sizes, *read_mnist(folder, "train"), cross_entropy_gradient, schedule)
    pixels, labels = read_mnist(folder, "t10k")
    print(f"{network}: test accuracy {np.mean(network(pixels).argmax(axis=1) == labels):.2%}")
    return network


def steering_scores(states: Floats) -> Floats:
    """Score each turn by how far it keeps a vehicle from a moving obstacle, less its effort."""
    x, y, velocity_x, velocity_y, speed = states.T[:, :, None, None]
    times = np.linspace(0, 1.5, 16)
    angle = TURN_RATES[:, None] * times / 2
    chord = (0.6 + 0.3 * speed) * times * np.sinc(angle / np.pi)
    distance = np.hypot(
        x + velocity_x * times - chord * np.cos(angle),
        y + velocity_y * times - chord * np.sin(angle),
    )
    return np.tanh(2 * distance.min(axis=2)) - 0.1 * np.abs(TURN_RATES)


def train_controller() -> Network:
    """Imitate `steering_scores` on [-1, 1]^5, and print the error on states not trained on."""
    states = np.random.default_rng(1).uniform(-1, 1, (60_000, 5)).astype(np.float32)
    scores = steering_scores(states).astype(np.float32)
    sizes = [5, 32, 32, 32, 5]
    network = train(sizes, states[5000:], scores[5000:], np.subtract, Schedule(20, 1e-2))
    print(f"{network}: mean test error {np.abs(network(states[:5000]) - scores[:5000]).mean():.4f}")
    return network


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mnist", type=Path, help="the folder of MNIST's four gzipped files")
    parser.add_argument("--out", type=Path, default=Path(__file__).parent, help="where to write")
    args = parser.parse_args()
    classifier = train_classifier(args.mnist, [32, 32], Schedule(6, 3e-3))
    for name, network in ("mnist", classifier), ("controller", train_controller()):
        save(network, args.out / f"{name}.nnet")
        save(truncate(network, "fp16"), args.out / f"{name}_fp16.nnet")
    write_bytes(args.out / "controller_box.json", f"{json.dumps(CONTROLLER_BOX)}\n".encode())


if __name__ == "__main__":
    main()
