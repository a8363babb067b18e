"""Mutation analysis of a fixed model: which small faults would the tests notice?"""

from __future__ import annotations

import contextlib
import hashlib
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, get_args

import numpy as np

from reludiff.adequacy import data
from reludiff.adequacy.data import are_split, outputs_of, rows_for
from reludiff.adequacy.significance import ScoreComparison, Status, classify, compare_answers, holm
from reludiff.claim.fitting import fitted
from reludiff.claim.options import Options
from reludiff.claim.question import SameClass, Within, epsilon_of
from reludiff.claim.region import Box, Region
from reludiff.claim.result import SCHEMA, Result, plain
from reludiff.network import Network
from reludiff.support.arrays import Floats, Indices
from reludiff.support.errors import InputError
from reludiff.testing.model import Model, Source, exported_for, running
from reludiff.testing.mutate import OPERATORS, Mutant, check_operators, mutate
from reludiff.testing.named_inputs import by_columns

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

SECONDS_PER_SURVIVOR = 10.0
_DRAWS_BEFORE_GIVING_UP = 20


class Outcome(NamedTuple):
    """What became of one mutant.

    Attributes:
        comparisons: Its accuracy against the original's: on the tests, then on each shifted set.
        differing: On how many tests it has another class, or with epsilon, is that far off.
        verification: The verifier's answer, if it survived the tests and there is a region.
        note: Why a survivor could not go to the verifier.
    """

    operator: str
    description: str
    status: Status
    comparisons: tuple[ScoreComparison, ...]
    differing: int
    verification: Result | None = None
    note: str = ""

    def to_json(self) -> dict[str, Any]:
        return dict(plain(self))


@dataclass(frozen=True)
class MutationAnalysis:
    """The answer of `analyse_mutants`. After Ctrl-C it holds the mutants finished by then."""

    mutants: tuple[Outcome, ...]
    interrupted: bool = False

    @property
    def counts(self) -> dict[str, int]:
        """How many mutants are in each class, and how many the verifier decided each way."""
        found: list[str] = [mutant.status for mutant in self.mutants]
        found += [m.verification.verdict for m in self.mutants if m.verification is not None]
        names = (*get_args(Status), "verified", "falsified", "unknown")
        return {name: found.count(name) for name in names}

    @property
    def score(self) -> float | None:
        """The share that the tests kill, of the mutants that may differ from the original.

        A proof excuses a mutant unless a test shows that it differs outside the region.
        """
        killable = sum(
            m.differing > 0 or m.verification is None or m.verification.verdict != "verified"
            for m in self.mutants
        )
        return self.counts["killed"] / killable if killable else None

    @property
    def new_tests(self) -> dict[int, tuple[Floats, Floats]]:
        """By mutant number, the verifier's witness and the original's outputs on it."""
        results = (mutant.verification for mutant in self.mutants)
        witnesses = enumerate(
            None if result is None else result.counterexample for result in results
        )
        return {number: (w.input, w.output_a) for number, w in witnesses if w}

    def to_json(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "counts": self.counts,
            "score": self.score,
            "interrupted": self.interrupted,
            "mutants": [mutant.to_json() for mutant in self.mutants],
        }


def analyse_mutants(
    model: Source,
    tests: ArrayLike,
    labels: ArrayLike | None = None,
    *,
    shifted: Mapping[str, tuple[ArrayLike, ArrayLike | None]] | None = None,
    region: Box | Region | Sequence[Box] | None = None,
    epsilon: float | None = None,
    count: int = 24,
    operators: Sequence[str] | None = None,
    fraction: float = 0.3,
    noise: float = 0.1,
    seed: int = 0,
    options: Options | None = None,
    progress: data.OnProgress = data.silent,
) -> MutationAnalysis:
    """Mutate a model, class each mutant by McNemar's test, and give the survivors to the verifier.

    A mutant passes a labelled test by giving its label. It passes an unlabelled one by giving the
    original's class, or with `epsilon`, by staying that near the original's outputs.

    Args:
        shifted: More test sets by name, each (inputs, labels or None).
        region: Where the verifier decides whether a survivor is within `epsilon` of the original,
            or without an epsilon, whether it picks the same class.
        count: How many different mutants to make. The operators take turns.
        operators, fraction, noise: See `reludiff.testing.mutate`. By default, all operators.
        options: The verifier's. The time limit is per survivor, and 10 s by default.
    """
    data.check_count(count, "the number of mutants")
    question = SameClass() if epsilon is None else Within(epsilon)
    outcomes: list[Outcome] = []
    if isinstance(question, Within) and epsilon_of(question) is None:
        raise InputError("mutation analysis takes one epsilon for all outputs")
    with running(exported_for(model, tests)) as original:
        choice = original.network and original.network.choice
        if choice == "ArgMin" or (choice and epsilon is not None):
            raise InputError(
                f"{original.name} ends in {choice}: export its scores, or for an ArgMax give no "
                "epsilon"
            )
        named = {"the tests": (tests, labels), **(shifted or {})}
        sets = [_TestSet(original, name, *pair, epsilon) for name, pair in named.items()]
        prove = None if region is None else _prover(original, region, question, options or {})
        mutants = _mutants(original, operators, data.seeded(seed), fraction, noise)
        try:
            for mutant in itertools.islice(mutants, count):
                with _running(mutant, original, f"mutant {len(outcomes)}") as changed:
                    outcomes.append(_judge(mutant, changed, sets, prove))
                progress("mutants", len(outcomes), count)
        except KeyboardInterrupt:
            return MutationAnalysis(tuple(outcomes), interrupted=True)
    if not outcomes:
        raise InputError(f"{original.name}: these operators find nothing to change in it")
    return MutationAnalysis(tuple(outcomes))


class _TestSet:
    """Inputs, with what it takes to pass each."""

    def __init__(
        self,
        original: Model,
        name: str,
        inputs: ArrayLike,
        labels: ArrayLike | None,
        epsilon: float | None,
    ) -> None:
        self._name, self._epsilon = name, epsilon
        inputs = by_columns(inputs, original)
        rows = rows_for(original, inputs, f"the inputs of {name}")
        self._inputs = rows.reshape(np.shape(inputs))
        self._expected = outputs_of(original, self._inputs, "", data.silent)
        self.labels: Indices | None = None
        if labels is not None:
            self.labels = data.as_labels(labels, f"the labels of {name}", *self._expected.shape)
        if self._expected.shape[1] == 1 and (epsilon is None or labels is not None):
            raise InputError(f"{original.name} has one output, so give an epsilon and no labels")

    def run(self, mutant: Model) -> tuple[ScoreComparison, int]:
        """Return the mutant's comparison with the original, and on how many inputs they split."""
        outputs = np.concatenate([mutant(batch) for batch in data.batches(self._inputs)])
        split = are_split(self._expected, outputs, self._epsilon)
        passes = np.ones(len(split), bool), ~split
        if self.labels is not None:
            is_right = (outputs.argmax(axis=1) == self.labels) & ~np.isnan(outputs).any(axis=1)
            passes = self._expected.argmax(axis=1) == self.labels, is_right
        return compare_answers(self._name, *passes), int(split.sum())


def _judge(
    mutant: Mutant,
    changed: Model,
    sets: list[_TestSet],
    prove: Callable[[Network], Result] | None,
) -> Outcome:
    raw, splits = zip(*(tests.run(changed) for tests in sets), strict=True)
    comparisons = tuple(holm(raw))
    result, note = None, ""
    if prove and not comparisons[0].is_worse:
        if changed.network is None:
            note = changed.obstacle
        else:
            result = prove(changed.network)
    if result is not None and result.reason == "interrupted":
        raise KeyboardInterrupt
    # Where the original is the oracle, a failed test is a counterexample, significant or not.
    has_counterexample = bool(result is not None and result.counterexample) or any(
        split and tests.labels is None for tests, split in zip(sets, splits, strict=True)
    )
    status = classify(comparisons, has_counterexample)
    return Outcome(
        mutant.operator, mutant.description, status, comparisons, splits[0], result, note
    )


def _prover(
    original: Model,
    region: Box | Region | Sequence[Box],
    question: Within | SameClass,
    options: Options,
) -> Callable[[Network], Result]:
    from reludiff.workflows.api import verify

    if original.network is None:
        raise InputError(f"the verifier cannot take this model: {original.obstacle}")
    if options.get("units") == "raw":
        raise InputError("mutation analysis works in network units: mutate in_raw_units(model)")
    boxes = fitted(region, original.network)
    if boxes.size != original.input_size:
        sizes = f"{boxes.size} inputs, but {original.name} takes {original.input_size}"
        raise InputError(f"the region has {sizes}")
    limited: Options = {"timeout": SECONDS_PER_SURVIVOR, **options}
    return partial(verify, original.network, region=boxes, question=question, **limited)


def _mutants(
    original: Model,
    operators: Sequence[str] | None,
    rng: np.random.Generator,
    fraction: float,
    noise: float,
) -> Iterator[Mutant]:
    """Yield different mutants, until no operator has a new one to give."""
    check_operators(operators or ())
    seen: set[bytes] = set()
    turns = list(operators or OPERATORS)
    while turns:
        operator = turns.pop(0)
        for _ in range(_DRAWS_BEFORE_GIVING_UP):
            mutant = mutate(original.graph, operator, rng, fraction=fraction, noise=noise)
            if mutant is None:
                break
            digest = hashlib.sha256(mutant.model.SerializeToString()).digest()
            if digest not in seen:
                seen.add(digest)
                turns.append(operator)
                yield mutant
                break


def _running(
    mutant: Mutant, original: Model, name: str
) -> contextlib.AbstractContextManager[Model]:
    if original.runtime:
        return contextlib.nullcontext(original.with_graph(mutant.model, name))
    mutant.model.graph.name = name
    return running(mutant.model)
