"""Training a learner again and again, and scoring each model, here or in a process of its own."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from reludiff.adequacy.data import OnProgress, as_labels
from reludiff.adequacy.relations import RELATIONS, Case
from reludiff.runtimes.base import one_line
from reludiff.runtimes.child import SECONDS_TO_START, Child, NoAnswer
from reludiff.support.arrays import Floats, Indices
from reludiff.support.errors import InputError, require

# train(inputs, labels, seed) returns a model: a function of (n, inputs), or an object with
# `predict`, that gives n labels or (n, classes) scores.
Trainer: TypeAlias = Callable[[Floats, Indices, int], Any]

_RANDOM_CORNERS = 10


class Labelled(NamedTuple):
    inputs: Floats
    labels: Indices


class Run:
    """A model trained on a random share of the data. The seed decides every random choice."""

    def __init__(self, train: Trainer, name: str, data: Labelled, share: float, seed: int) -> None:
        self._train, self._name, self._data, self._seed = train, name, data, seed
        self._share = share

    def accuracy(self, tests: Labelled) -> float:
        return float(np.mean(self._predict(self._model, tests.inputs) == tests.labels))

    def accuracy_with_less(self, tests: Labelled, share: float) -> float:
        """Return a point of the learning curve."""
        model = self._fit(*self._sample(share * self._share))
        return float(np.mean(self._predict(model, tests.inputs) == tests.labels))

    def robustness(self, tests: Labelled, radius: float) -> float:
        """Return the share of tests that stay right under an attack that needs only predictions.

        It tries corners of the box around each test: those that lead from its class's mean
        towards each other's, and a few random ones. A stronger attack may find more.
        """
        inputs, labels = self._data
        means = np.array([inputs[labels == label].mean(axis=0) for label in np.unique(labels)])
        rng = np.random.default_rng(self._seed)
        corners = rng.choice([-1.0, 1.0], (_RANDOM_CORNERS, inputs.shape[1]))
        towards = (np.sign(mean - means[tests.labels]) for mean in means)
        holds = np.ones(len(tests.labels), bool)
        for direction in itertools.chain([0], towards, corners):
            holds &= self._predict(self._model, tests.inputs + radius * direction) == tests.labels
        return float(holds.mean())

    def persistence(self, tests: Labelled, relation: str) -> float:
        """Return the share of the predictions that a relation speaks of and that stay."""
        predicted = self._predict(self._model, tests.inputs)
        if predicted.max() > self._data.labels.max():
            raise InputError(f"{self._name} predicts class {predicted.max()}, which it never saw")
        source = Case(*self._sample(self._share), tests.inputs, predicted)
        case = RELATIONS[relation](source, np.random.default_rng(self._seed))
        model = self._fit(case.inputs, case.labels)
        return float(np.mean(self._predict(model, case.probes) == case.expected))

    @cached_property
    def _model(self) -> Any:
        return self._fit(*self._sample(self._share))

    def _sample(self, share: float) -> Labelled:
        """Draw that share of every class, rounded up, and keep the order of the data."""
        inputs, labels = self._data
        rng = np.random.default_rng(self._seed)
        classes = [rng.permutation(np.flatnonzero(labels == label)) for label in np.unique(labels)]
        rows = np.sort(np.concatenate([own[: int(np.ceil(share * len(own)))] for own in classes]))
        return Labelled(inputs[rows], labels[rows])

    def _fit(self, inputs: Floats, labels: Indices) -> Any:
        model = self._train(inputs, labels, self._seed)
        predict = getattr(model, "predict", model)
        if not callable(predict):
            raise InputError(f"{self._name} must return a function, or a model with predict()")
        return predict

    def _predict(self, model: Any, inputs: Floats) -> Indices:
        answers = np.asarray(model(inputs.copy()))
        if answers.ndim == 2 and answers.shape[1] > 1:
            answers = answers.argmax(axis=1)
        return as_labels(answers, f"the predictions of {self._name}", len(inputs))


class Runs:
    """One training function's runs, and the checks that score them."""

    def __init__(
        self,
        train: Trainer,
        name: str,
        data: Labelled,
        share: float,
        seeds: Sequence[int],
        checks: dict[str, Callable[[Run], float]],
    ) -> None:
        self.name, self.count = name, len(seeds)
        self._train, self._checks = train, checks
        self._runs = [Run(train, name, data, share, seed) for seed in seeds]

    def score(self, check: str, run: int) -> tuple[float, bool]:
        """Return a score, and whether the mutated code, if there is any, has been reached yet."""
        return self._checks[check](self._runs[run]), getattr(self._train, "was_reached", True)


class Scores:
    """Works each check's scores out once. With a `patience`, that happens in a child process.

    Attributes:
        patience: The seconds that one score may take there.
        slowest: The most that one has taken.
    """

    def __init__(self, runs: Runs, patience: float | None, progress: OnProgress) -> None:
        self.patience, self.slowest, self.was_reached = patience, 0.0, False
        self._runs, self._progress = runs, progress
        self._known: dict[str, Floats] = {}
        self._child: Child | None = None

    def __call__(self, check: str) -> Floats:
        if check not in self._known:
            self._known[check] = np.array([self._one(check, k) for k in range(self._runs.count)])
        return self._known[check]

    def close(self) -> None:
        if self._child:
            self._child.close()

    def _one(self, check: str, run: int) -> float:
        try:
            if self.patience is None:
                score, self.was_reached = self._runs.score(check, run)
            else:
                score, self.was_reached = self._from_child(check, run, self.patience)
        except Exception as error:
            error.add_note(f"while scoring {self._runs.name} on the check '{check}'")
            raise
        self._progress(f"{self._runs.name}: {check}", run + 1, self._runs.count)
        return score

    def _from_child(self, check: str, run: int, patience: float) -> tuple[float, bool]:
        if self._child is None:
            pickled = require("cloudpickle", "adequacy").dumps(self._runs)
            self._child = Child(f"{__package__}.worker")
            _ask(self._child, "runs", np.frombuffer(pickled, np.uint8), SECONDS_TO_START)
        began = time.monotonic()
        score, was_reached = _ask(self._child, check, np.array(run), patience)
        self.slowest = max(self.slowest, time.monotonic() - began)
        return float(score), bool(was_reached)


def _ask(child: Child, word: str, array: Floats, patience: float) -> list[Floats]:
    word, answer = child.ask(word, [array], patience)
    if word == "error":
        raise NoAnswer("crash", one_line(answer[0]))
    return answer
