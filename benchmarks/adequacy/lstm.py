"""Guided against random generation. Each seed trains an LSTM that reads a digit row by row.

It is then trained further on the new inputs, which keep their tests' labels. Its robust accuracy is
the share of other digits that it gets right under a gradient attack within the same radius.
"""

from __future__ import annotations

import copy
import io
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from benchmarks.adequacy.spread import Figures, print_spread
from nnets.train import read_mnist
from reludiff.adequacy import generate, profile
from reludiff.cli.printing import say
from reludiff.support.arrays import Floats, Indices
from reludiff.support.errors import InputError

UNITS = 32
TRAINING_DIGITS, STEPS, BATCH = 20_000, 600, 100
RETRAINING_STEPS, ATTACK_STEPS = 200, 10
PROFILED_DIGITS, HELD_OUT = 4_000, 1_000
TESTS, TRIES, RADIUS = 1_000, 4_000, 0.03
GUIDES = (
    *("important", "hidden-state", "hidden-boundary"),
    *("hidden-transition", "cell-state", "forget-state"),
)
HEADER = ("criterion", "generation", "before", "after", "kept", "changed", "accuracy", "robust")


def run(mnist: Path, seeds: range) -> None:
    figures = [_compare(mnist, seed) for seed in seeds]
    say(f"{TRIES:,} tries within {RADIUS} of {TESTS:,} test digits; shares in percent")
    print_spread(HEADER, figures)


class Reader:
    """An LSTM and a dense layer, in PyTorch."""

    def __init__(self, seed: int) -> None:
        try:
            import torch
        except ImportError as error:
            raise InputError("this experiment trains with PyTorch: pip install torch") from error

        class Module(torch.nn.Module):
            def __init__(self) -> None:
                super().__init__()
                self.lstm = torch.nn.LSTM(28, UNITS, batch_first=True)
                self.scores = torch.nn.Linear(UNITS, 10)

            def forward(self, rows: torch.Tensor) -> torch.Tensor:
                return self.scores(self.lstm(rows)[0][:, -1])

        torch.set_num_threads(1)
        torch.manual_seed(seed)
        self._torch, self._seed, self._module = torch, seed, Module()

    def trained(self, sets: list[tuple[Floats, Indices]], steps: int, rate: float) -> Reader:
        """Return a copy that has taken more steps, each on equally many inputs of every set."""
        new, rng = copy.copy(self), np.random.default_rng(self._seed)
        new._module = copy.deepcopy(self._module)
        optimiser = self._torch.optim.Adam(new._module.parameters(), rate)
        for _ in range(steps):
            drawn = [(x, y, rng.integers(len(x), size=BATCH // len(sets))) for x, y in sets]
            inputs = self._tensor(np.vstack([x[rows] for x, _, rows in drawn]))
            optimiser.zero_grad()
            new._loss(inputs, np.hstack([y[rows] for _, y, rows in drawn])).backward()
            optimiser.step()
        return new

    def accuracies(self, digits: Floats, labels: Indices) -> list[float]:
        """Return the percentage that is right as it is, and at every step of the attack."""
        centre = moved = self._tensor(digits)
        holds = []
        for _ in range(ATTACK_STEPS + 1):
            holds.append(self._module(moved).argmax(1).numpy() == labels)
            moved = moved.detach().requires_grad_()
            (slope,) = self._torch.autograd.grad(self._loss(moved, labels), moved)
            step = moved + RADIUS / 4 * slope.sign() - centre
            moved = (centre + step.clamp(-RADIUS, RADIUS)).clamp(0, 1)
        return [100 * np.mean(holds[0]), 100 * np.all(holds, axis=0).mean()]

    def exported(self) -> onnx.ModelProto:
        example = (self._torch.zeros(1, 28, 28),)
        with warnings.catch_warnings(action="ignore"):
            self._torch.onnx.export(self._module, example, file := io.BytesIO(), dynamo=False)
        return onnx.load_model_from_string(file.getvalue())

    def _tensor(self, digits: Floats) -> Any:
        return self._torch.tensor(digits).float().view(-1, 28, 28)

    def _loss(self, inputs: Any, labels: Indices) -> Any:
        wanted = self._torch.tensor(labels).long()
        return self._torch.nn.functional.cross_entropy(self._module(inputs), wanted)


def _compare(mnist: Path, seed: int) -> Figures:
    rng = np.random.default_rng(seed)
    digits, labels = read_mnist(mnist, "train")
    chosen = rng.permutation(len(digits))[:TRAINING_DIGITS]
    training = digits[chosen], labels[chosen]
    reader = Reader(seed).trained([training], STEPS, 0.01)
    pool, truth = read_mnist(mnist, "t10k")
    picked, held_out, _ = np.split(rng.permutation(len(pool)), [TESTS, TESTS + HELD_OUT])

    def retrained(inputs: Floats, classes: Indices) -> list[float]:
        further = reader.trained([training, (inputs, classes)], RETRAINING_STEPS, 0.003)
        return further.accuracies(pool[held_out], truth[held_out])

    tests = pool[picked]
    options = {"tries": TRIES, "clip": (0, 1), "labels": truth[picked], "seed": seed}
    figures = {("none", "the tests"): (0, 0, TESTS, 0, *retrained(tests, truth[picked]))}
    with profile(reader.exported(), training[0][:PROFILED_DIGITS]) as profiled:
        for guide in "random", *GUIDES:
            criteria = GUIDES if guide == "random" else [guide]
            found = generate(profiled, tests, guide, RADIUS, criteria=criteria, **options)
            worth = len(found.inputs), len(found.findings), *retrained(found.inputs, found.labels)
            for name in criteria:
                shares = [100 * stage.scores[name].share for stage in (found.before, found.after)]
                figures[name, "random" if guide == "random" else "guided"] = *shares, *worth
    return dict(sorted(figures.items()))
