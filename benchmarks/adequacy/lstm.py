"""Guided against random generation. Each seed trains an LSTM that reads a digit row by row."""

from __future__ import annotations

import io
import warnings
from pathlib import Path

import numpy as np
import onnx

from benchmarks.adequacy.spread import Figures, print_spread
from nnets.train import read_mnist
from reludiff.adequacy import generate, profile
from reludiff.cli.printing import say
from reludiff.support.arrays import Floats
from reludiff.support.errors import InputError

UNITS = 32
TRAINING_DIGITS, EPOCHS, BATCH = 20_000, 3, 100
PROFILED_DIGITS = 4_000
TESTS, TRIES, RADIUS = 200, 4_000, 0.2
GUIDES = (
    *("important", "hidden-state", "hidden-boundary"),
    *("hidden-transition", "cell-state", "forget-state"),
)


def run(mnist: Path, seeds: range) -> None:
    figures = [_compare(mnist, seed) for seed in seeds]
    say(f"{TRIES:,} tries within {RADIUS} of {TESTS} test digits; coverage in percent")
    header = ("criterion", "generation", "before", "after", "inputs kept", "predictions changed")
    print_spread(header, figures)


def train_lstm(digits: Floats, labels: Floats, seed: int) -> onnx.ModelProto:
    """Train with PyTorch, and export as its users do."""
    try:
        import torch
    except ImportError as error:
        raise InputError("this experiment trains with PyTorch: pip install torch") from error

    class Reader(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.lstm = torch.nn.LSTM(28, UNITS, batch_first=True)
            self.scores = torch.nn.Linear(UNITS, 10)

        def forward(self, rows: torch.Tensor) -> torch.Tensor:
            return self.scores(self.lstm(rows)[0][:, -1])

    torch.set_num_threads(1)
    torch.manual_seed(seed)
    reader, x, y = Reader(), torch.tensor(digits).view(-1, 28, 28), torch.tensor(labels).long()
    optimiser = torch.optim.Adam(reader.parameters(), 0.01)
    for batch in torch.cat([torch.randperm(len(x)) for _ in range(EPOCHS)]).split(BATCH):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(reader(x[batch]), y[batch]).backward()
        optimiser.step()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(reader, (x[:1],), file := io.BytesIO(), dynamo=False)
    return onnx.load_model_from_string(file.getvalue())


def _compare(mnist: Path, seed: int) -> Figures:
    rng = np.random.default_rng(seed)
    digits, labels = read_mnist(mnist, "train")
    chosen = rng.permutation(len(digits))[:TRAINING_DIGITS]
    model = train_lstm(digits[chosen], labels[chosen], seed)
    pool, truth = read_mnist(mnist, "t10k")
    picked = rng.permutation(len(pool))[:TESTS]
    tests, options = pool[picked], {"tries": TRIES, "clip": (0, 1), "seed": seed}
    with profile(model, digits[chosen[:PROFILED_DIGITS]]) as profiled:
        accuracy = np.mean(profiled.observe(tests).outputs.argmax(axis=1) == truth[picked])
        say(f"seed {seed}: accuracy {accuracy:.1%} on the test digits")
        figures = {}
        for guide in "random", *GUIDES:
            criteria = GUIDES if guide == "random" else [guide]
            found = generate(profiled, tests, guide, RADIUS, criteria=criteria, **options)
            for name in criteria:
                shares = [100 * stage.scores[name].share for stage in (found.before, found.after)]
                way = "random" if guide == "random" else "guided"
                figures[name, way] = *shares, len(found.inputs), len(found.findings)
    return dict(sorted(figures.items()))
