"""Do diversity and coverage lead to faults? Each seed trains its own 784-32-32-10 network.

The pool is the 10,000 test digits. Its failures are clustered once, on the last hidden layer,
and every set is counted against those clusters.
"""

from __future__ import annotations

from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

from benchmarks.adequacy.spread import Figures, print_spread
from benchmarks.networks import reference_file
from nnets.train import Schedule, cross_entropy_gradient, read_mnist, train
from reludiff import load, prune
from reludiff.adequacy import CoverageSettings, profile, select
from reludiff.cli.printing import print_table, say
from reludiff.support.arrays import Indices
from reludiff.testing.diversity import deviation_norm, geometric_diversity, min_max_scaled

TRAINING_DIGITS = 30_000
SCHEDULE = Schedule(epochs=5, rate=3e-3)
PRUNED_SHARE = 0.3
COUNTS = (100, 500)
RANDOM_DRAWS = 50
SUBSETS, SUBSET_SIZE = 100, 300


class Subject:
    """A network, its pruned copy, and their failures on the test digits."""

    def __init__(self, mnist: Path, seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        digits, labels = read_mnist(mnist, "train")
        chosen = self.rng.permutation(len(digits))[:TRAINING_DIGITS]
        self.training, sizes = digits[chosen], [784, 32, 32, 10]
        self.network = train(sizes, self.training, labels[chosen], cross_entropy_gradient, SCHEDULE)
        self.pool, truth = read_mnist(mnist, "t10k")
        pruned = prune(self.network, PRUNED_SHARE)
        self.wrong = select(self.pool, model=self.network, labels=truth).failures["mispredicted"]
        self.is_split = self.network(self.pool).argmax(axis=1) != pruned(self.pool).argmax(axis=1)

    def counts(self, rows: Indices) -> tuple[int, ...]:
        """Return the mispredicted inputs, their clusters and faults, and the disagreements."""
        return *self.wrong.within(rows), int(self.is_split[rows].sum())

    def draw(self, size: int) -> Indices:
        return self.rng.choice(len(self.pool), size, replace=False)


def selection(mnist: Path, seeds: range) -> None:
    header = ("k", "selection", "mispredicted", "clusters", "faults", "disagreements")
    print_spread(header, [_selections(Subject(mnist, seed)) for seed in seeds])


def correlation(mnist: Path, seeds: range) -> None:
    say(f"Spearman's correlation over {SUBSETS} random sets of {SUBSET_SIZE} digits")
    figures = [_correlations(Subject(mnist, seed)) for seed in seeds]
    print_spread(("metric", "with faults", "with clusters"), figures, digits=2)


def stability(mnist: Path, seeds: range) -> None:
    pool, truth = read_mnist(mnist, "t10k")
    network = load(reference_file("deployed/trained/cnn.onnx"))
    rows = []
    for seed in seeds:
        wrong = select(pool, subset=[0], model=network, labels=truth, seed=seed).failures
        counts = wrong["mispredicted"].within(np.arange(len(pool)))
        rows.append((seed, counts.inputs, counts.clusters, counts.unclustered, counts.faults))
    print_table(("seed", "mispredicted", "clusters", "unclustered", "faults"), rows)


def _selections(subject: Subject) -> Figures:
    pool, network, most = subject.pool, subject.network, max(COUNTS)
    scores = np.sort(network(pool), axis=1)
    orders = {
        "diverse in pixels": select(pool, most).indices,
        "diverse in layer 1": select(pool, most, model=network, layer=1).indices,
        "least margin": np.argsort(scores[:, -1] - scores[:, -2]),
    }
    figures = {}
    for count in COUNTS:
        draws = [subject.counts(subject.draw(count)) for _ in range(RANDOM_DRAWS)]
        figures[str(count), "random"] = np.mean(draws, axis=0)
        figures |= {(str(count), way): subject.counts(rows[:count]) for way, rows in orders.items()}
    return figures | {("all", "the pool"): subject.counts(np.arange(len(pool)))}


def _correlations(subject: Subject) -> Figures:
    subsets = [subject.draw(SUBSET_SIZE) for _ in range(SUBSETS)]
    _, clusters, faults, _ = zip(*map(subject.counts, subsets), strict=True)
    metrics = {}
    layer = subject.network.up_to_layer(1)(subject.pool)
    for where, features in ("pixels", subject.pool), ("layer 1", layer):
        scaled = min_max_scaled(features)
        for name, score in ("geometric diversity", geometric_diversity), ("STD", deviation_norm):
            metrics[f"{name}, {where}"] = [score(scaled[rows]) for rows in subsets]
    with profile(subject.network, subject.training, CoverageSettings()) as profiled:
        scores = [profiled.measure(subject.pool[rows]).scores for rows in subsets]
    metrics |= {name.upper(): [score[name].share for score in scores] for name in scores[0]}
    return {(name,): (_rho(v, faults), _rho(v, clusters)) for name, v in metrics.items()}


def _rho(values: list[float], counts: tuple[int, ...]) -> float:
    """A metric that is the same on every set says nothing about faults, and gets 0."""
    return spearmanr(values, counts).statistic if len(set(values)) > 1 else 0.0
