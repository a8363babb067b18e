"""Mutation analysis of training code: would the tests notice this change to the learner?"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, get_args

import numpy as np

from reludiff.adequacy import data
from reludiff.adequacy.data import as_labels
from reludiff.adequacy.relations import RELATIONS, Case
from reludiff.adequacy.significance import (
    RunsTest,
    ScoreComparison,
    Status,
    classify,
    compare_runs,
    holm,
)
from reludiff.claim.result import SCHEMA, plain
from reludiff.support.arrays import Floats, Indices
from reludiff.support.errors import InputError, check_positive

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

# train(inputs, labels, seed) returns a model: a function of (n, inputs), or an object with
# `predict`, that gives n labels or (n, classes) scores.
Trainer: TypeAlias = Callable[[Floats, Indices, int], Any]

_RANDOM_CORNERS = 10
Pair: TypeAlias = "tuple[ArrayLike, ArrayLike]"
_ORDINARY = "accuracy"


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


class Variant(NamedTuple):
    """What became of one variant. `comparisons` starts with accuracy on the ordinary tests."""

    name: str
    status: Status
    separated_by: tuple[str, ...]
    comparisons: tuple[ScoreComparison, ...]


@dataclass(frozen=True)
class TrainingAnalysis:
    """The answer of `analyse_training`, with the variants by name."""

    variants: dict[str, Variant]
    runs: int

    def to_json(self) -> dict[str, Any]:
        return {"schema": SCHEMA} | plain(vars(self))


def analyse_training(
    train: Trainer,
    variants: Mapping[str, Trainer],
    training: Pair,
    tests: Pair,
    *,
    shifted: Mapping[str, Pair] | None = None,
    relations: Sequence[str] = tuple(RELATIONS),
    curve: Sequence[float] = (0.1, 0.3),
    radius: float | None = None,
    runs: int = 20,
    subsample: float = 0.9,
    test: RunsTest = "t",
    seed: int = 0,
    progress: data.OnProgress = data.silent,
) -> TrainingAnalysis:
    """Train the original and each variant repeatedly, and class each variant by hypothesis tests.

    A variant that accuracy does not kill goes on to the separating checks, whose p-values are
    corrected by Holm's method. Each is scored against the original, so a relation that the learner
    itself breaks does no harm.

    Args:
        train, variants: Functions of (inputs, labels, seed) that return a model: a function of
            flat inputs, or an object with `predict`, that gives labels or class scores.
        training, tests: Each is (inputs, labels), with classes 0 to k - 1.
        shifted: More labelled test sets, by name.
        relations: The metamorphic relations to check. Some change the number of attributes or
            classes, which the learner must then take from its data.
        curve: The shares of the training data at which to check the learning curve.
        radius: Check adversarial robustness within this distance of each test, per attribute.
        subsample: Each run trains on this random share of the data. Without it, a deterministic
            learner's runs have no spread, and one changed prediction would be significant.
        test: "t" or "wilcoxon".
    """
    _check_settings(variants, relations, [*curve, subsample], runs, test)
    known = _training_set(training)
    sets = {_ORDINARY: _test_set(tests, "the test", known)}
    for name, pair in (shifted or {}).items():
        sets[f"accuracy on {name}"] = _test_set(pair, f"the {name!r}", known)
    checks = _checks(sets, relations, curve, radius)
    seeds = data.seeded(seed).integers(2**31, size=runs).tolist()

    def scorer(trainer: Trainer, name: str) -> Callable[[str], Floats]:
        trained = [Run(trainer, name, known, subsample, seed) for seed in seeds]
        return cache(partial(_scores, trained, name, checks, progress))

    original = scorer(train, "the original")
    judged = {
        name: _judge(name, original, scorer(trainer, name), list(checks), len(sets), test)
        for name, trainer in variants.items()
    }
    return TrainingAnalysis(judged, runs)


def _judge(
    name: str,
    original: Callable[[str], Floats],
    variant: Callable[[str], Floats],
    checks: list[str],
    data_sets: int,
    test: RunsTest,
) -> Variant:
    """Class a variant. The first `data_sets` checks are accuracies, the ordinary one leading."""

    def compare(check: str) -> ScoreComparison:
        return compare_runs(check, original(check), variant(check), test)

    ordinary = compare(checks[0])
    others = [] if ordinary.is_worse else holm([compare(check) for check in checks[1:]])
    separating = tuple(other.check for other in others if other.differs)
    status = classify([ordinary, *others][:data_sets], bool(separating))
    return Variant(name, status, separating, (ordinary, *others))


def _checks(
    sets: dict[str, Labelled],
    relations: Sequence[str],
    curve: Sequence[float],
    radius: float | None,
) -> dict[str, Callable[[Run], float]]:
    tests = sets[_ORDINARY]
    checks = {name: partial(Run.accuracy, tests=labelled) for name, labelled in sets.items()}
    for relation in relations:
        checks[relation] = partial(Run.persistence, tests=tests, relation=relation)
    for share in curve:
        name = f"accuracy with {100 * share:g}% of the data"
        checks[name] = partial(Run.accuracy_with_less, tests=tests, share=share)
    if radius is not None:
        check_positive(radius, "the radius")
        checks["robustness"] = partial(Run.robustness, tests=tests, radius=radius)
    return dict(checks)


def _scores(
    runs: list[Run],
    name: str,
    checks: dict[str, Callable[[Run], float]],
    progress: data.OnProgress,
    check: str,
) -> Floats:
    scores = []
    for run in runs:
        try:
            scores.append(checks[check](run))
        except Exception as error:
            error.add_note(f"while scoring {name} on the check '{check}'")
            raise
        progress(f"{name}: {check}", len(scores), len(runs))
    return np.array(scores)


def _check_settings(
    variants: Mapping[str, Trainer],
    relations: Sequence[str],
    shares: Sequence[float],
    runs: int,
    test: str,
) -> None:
    if not isinstance(variants, Mapping) or not variants:
        raise InputError("give the variants as a dictionary from names to training functions")
    for relation in set(relations) - set(RELATIONS):
        raise InputError(f"there is no relation {relation!r}: choose from {', '.join(RELATIONS)}")
    if not all(0 < share <= 1 for share in shares):
        raise InputError("a share of the training data must be above 0 and at most 1")
    if test not in get_args(RunsTest):
        raise InputError(f"the test must be 't' or 'wilcoxon', not {test!r}")
    data.check_count(runs, "the number of runs", least=2)


def _training_set(pair: Pair) -> Labelled:
    inputs = data.as_rows(pair[0], "the training inputs")
    labels = data.as_labels(pair[1], "the training labels", len(inputs))
    if len(np.unique(labels)) != labels.max() + 1:
        raise InputError("the training labels must use every class from 0 to their largest")
    return Labelled(inputs, labels)


def _test_set(pair: Pair, what: str, training: Labelled) -> Labelled:
    inputs = data.as_rows(pair[0], f"{what} inputs", training.inputs.shape[1])
    classes = int(training.labels.max()) + 1
    return Labelled(inputs, data.as_labels(pair[1], f"{what} labels", len(inputs), classes))
