"""Making new tests near the old ones, guided by a coverage criterion."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from reludiff.adequacy import data
from reludiff.adequacy.criteria import Tally
from reludiff.adequacy.data import are_split, rows_for
from reludiff.adequacy.profiles import Coverage, Profile
from reludiff.claim.result import plain
from reludiff.support.arrays import Floats, Indices
from reludiff.support.errors import InputError, check_positive
from reludiff.testing.model import Model, Source, exported_for, running

if TYPE_CHECKING:
    from collections.abc import Sequence

    from numpy.typing import ArrayLike

RANDOM = "random"
MAX_KEPT_VALUES = 1 << 27  # a gigabyte of new inputs
_ROUND = 64
_LEAST_SHARE = 0.02  # the share of values that a mutation moves is log-uniform from here to 1


class Finding(NamedTuple):
    """`inputs[row]` gets another class than the test `origin` does, or splits the two models.

    `classes` is the old and the new class for "changed", and the two models' for "split".
    """

    kind: Literal["changed", "split"]
    row: int
    origin: int
    classes: tuple[int, int]


@dataclass(frozen=True)
class Generation:
    """The answer of `generate`.

    Attributes:
        inputs: The new inputs that were kept: those that raised the guide, and the findings.
        origins: The test that each lies within the radius of.
        findings: At most one of each kind per test.
        after: The coverage of the tests with the new inputs, on the scales of `before`.
        labels: Each new input's test's, if the tests had labels.
    """

    inputs: Floats
    origins: Indices
    findings: tuple[Finding, ...]
    before: Coverage
    after: Coverage
    guide: str
    radius: float
    tried: int
    interrupted: bool
    labels: Indices | None = None

    def to_json(self) -> dict[str, Any]:
        generated = {
            "guide": self.guide,
            "radius": self.radius,
            "tried": self.tried,
            "kept": len(self.inputs),
            "interrupted": self.interrupted,
            "criteria": self.after.to_json()["criteria"],
            "findings": plain(self.findings),
        }
        return self.before.to_json() | {"generated": generated}


def generate(
    profile: Profile,
    tests: ArrayLike,
    guide: str,
    radius: float,
    *,
    tries: int = 10_000,
    clip: tuple[float, float] = (-np.inf, np.inf),
    other: Source | None = None,
    epsilon: float | None = None,
    criteria: Sequence[str] | None = None,
    labels: ArrayLike | None = None,
    seed: int = 0,
) -> Generation:
    """Mutate the tests, and go on mutating each new input that raises the criterion `guide`.

    Args:
        guide: A criterion, or "random" to keep every new input, whatever it covers.
        radius: No value of a new input is further than this from the test that it came from.
        clip: The range that every value must stay in.
        other: A second model. A new input splits the two if they agree on its test, but give it
            different classes, or with `epsilon`, outputs that far apart.
        criteria: What to measure before and after, beside the guide. By default, all that apply.
        labels: The tests' classes, which the new inputs inherit.
    """
    rows = rows_for(Model.of(profile.model), tests, "the test inputs")
    classes = None if labels is None else data.as_labels(labels, "the labels", len(rows))
    data.check_count(tries, "the number of tries")
    if epsilon is not None and other is None:
        raise InputError("epsilon is the distance at which two models are split: give the other")
    corpus = _Corpus(rows, radius, clip, data.seeded(seed))
    names = [*(criteria or profile.names), *([] if guide == RANDOM else [guide])]
    tallies = profile.tallies(rows, list(dict.fromkeys(names)))
    before = Coverage.of(tallies, len(rows))
    if guide != RANDOM and before.scores[guide].share is None:
        raise InputError(f"{guide} cannot guide: {before.scores[guide].note}")
    with (
        contextlib.nullcontext() if other is None else running(exported_for(other, tests)) as second
    ):
        judge = _Judge(profile, rows, second, epsilon)
        findings, tried = _search(profile, corpus, tallies.get(guide), judge, tries)
    inputs = np.reshape(corpus.rows, (-1, rows.shape[1]))
    for batch in data.batches(inputs, "measuring the new inputs", profile.progress):
        seen = profile.observe(batch)
        for tally in tallies.values():
            tally.add(seen)
    after = Coverage.of(tallies, len(rows) + len(inputs))
    origins = np.array(corpus.origins, int)
    inherited = None if classes is None else classes[origins]
    return Generation(
        inputs, origins, findings, before, after, guide, radius, tried, tried < tries, inherited
    )


def _search(
    profile: Profile, corpus: _Corpus, guide: Tally | None, judge: _Judge, tries: int
) -> tuple[tuple[Finding, ...], int]:
    """Grow the corpus. Return the findings, and how many inputs were tried before any Ctrl-C."""
    findings: list[Finding] = []
    tried = 0
    with contextlib.suppress(KeyboardInterrupt):
        while tried < tries:
            children, origins = corpus.mutate(min(_ROUND, tries - tried))
            seen = profile.observe(children)
            raising = range(len(children)) if guide is None else guide.add(seen)
            news = judge.news(children, origins, seen.outputs)
            kept = sorted({*raising, *(finding.row for finding in news)})
            places = {k: corpus.keep(children[k], origins[k]) for k in kept}
            findings += [finding._replace(row=places[finding.row]) for finding in news]
            tried += len(children)
            profile.progress("generating", tried, tries)
    return tuple(findings), tried


class _Corpus:
    """The new inputs that are kept, each with the test that it came from."""

    def __init__(
        self, tests: Floats, radius: float, clip: tuple[float, float], rng: np.random.Generator
    ) -> None:
        check_positive(radius, "the radius")
        for row in np.flatnonzero(~((clip[0] <= tests) & (tests <= clip[1])).all(axis=1)):
            raise InputError(f"test {row} lies outside the range from {clip[0]} to {clip[1]}")
        self._tests, self._radius, self._clip, self._rng = tests, radius, clip, rng
        self._families = [[test] for test in tests]
        self.rows: list[Floats] = []
        self.origins: list[int] = []

    def mutate(self, count: int) -> tuple[Floats, Indices]:
        """Draw tests, and a parent from each one's family, so that no family crowds out the rest.

        A random share of the parent's values, at least one, moves to an end of its range.
        """
        origins = self._rng.integers(len(self._tests), size=count)
        families = [self._families[origin] for origin in origins]
        parents = np.array([family[self._rng.integers(len(family))] for family in families])
        centres = self._tests[origins]
        ends = centres + self._radius * self._rng.choice([-1, 1], centres.shape)
        ends = np.where(abs(ends - centres) > self._radius, np.nextafter(ends, centres), ends)
        draws = self._rng.random(centres.shape)
        shares = np.maximum(_LEAST_SHARE ** self._rng.random(count), draws.min(axis=1))
        return np.where(draws <= shares[:, None], np.clip(ends, *self._clip), parents), origins

    def keep(self, row: Floats, origin: int) -> int:
        """Add a new input, and return its number."""
        if (len(self.rows) + 1) * len(row) > MAX_KEPT_VALUES:
            raise InputError(f"the new inputs pass {MAX_KEPT_VALUES:,} values: take fewer tries")
        self.rows.append(row.copy())
        self.origins.append(origin)
        self._families[origin].append(self.rows[-1])
        return len(self.rows) - 1


class _Judge:
    """Tells which new inputs are findings."""

    def __init__(
        self, profile: Profile, tests: Floats, second: Model | None, epsilon: float | None
    ) -> None:
        outputs = np.concatenate([profile.observe(rows).outputs for rows in data.batches(tests)])
        self._second, self._epsilon = second, epsilon
        self._classes = outputs.argmax(axis=1)
        self._is_open = {"changed": np.ones(len(tests), bool)}
        if second is not None:
            theirs = np.concatenate([second(rows) for rows in data.batches(tests)])
            self._is_open["split"] = ~are_split(outputs, theirs, epsilon)

    def news(self, children: Floats, origins: Indices, outputs: Floats) -> list[Finding]:
        """Return the first findings for their tests, indexed within `children`."""
        old, new = self._classes[origins], outputs.argmax(axis=1)
        found = self._first("changed", old != new, origins, np.column_stack([old, new]))
        if self._second is not None:
            theirs = self._second(children)
            classes = np.column_stack([new, theirs.argmax(axis=1)])
            found += self._first(
                "split", are_split(outputs, theirs, self._epsilon), origins, classes
            )
        return found

    def _first(
        self, kind: Literal["changed", "split"], fails: Floats, origins: Indices, classes: Indices
    ) -> list[Finding]:
        found = []
        for k in np.flatnonzero(fails).tolist():
            if self._is_open[kind][origins[k]]:
                self._is_open[kind][origins[k]] = False
                found.append(Finding(kind, k, int(origins[k]), tuple(classes[k].tolist())))
        return found
