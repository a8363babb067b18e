"""Claims that hold for a reason that has nothing to do with how close the networks are."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from reludiff.claim.query import Query
from reludiff.claim.question import Avoids, Constraint, SameClass
from reludiff.claim.region import Box, Region
from reludiff.network import Network, Quantize, Softmax, Stage, Stencil, Term
from reludiff.network.stages import selection
from reludiff.support.arrays import Floats
from reludiff.support.text import index_ranges

if TYPE_CHECKING:
    from fractions import Fraction

_MOST_ROWS = 2000  # of a system of inequalities, past which it is taken to have a solution
_MOST_SATURATED = 0.25  # of the inputs. A calibrated range leaves out far fewer.

# sum(factor * output) >= threshold, or > if strict. An output is its network and its index.
_Factors: TypeAlias = "frozenset[tuple[tuple[int, int], Fraction]]"
_System: TypeAlias = "dict[_Factors, tuple[Fraction, bool]]"


def why_empty(query: Query, is_never_met: Callable[[Query], bool]) -> str | None:
    """Return why a proof of this claim says nothing, on all of its region or on some boxes.

    Args:
        is_never_met: Tries to prove a claim from `never_confident`.
    """
    question, region = query.claim.question, query.claim.region
    boxes = region.hulls
    if isinstance(question, Avoids) and not any(_can_hold(c.constraints) for c in question.cases):
        return "no outputs at all could meet the spec's violation"
    for side, network in enumerate(query.given if query.claim.units == "raw" else ()):
        own = [Box(*region.inputs_of(np.array([b.lower, b.upper]))[side]) for b in boxes]
        if clipped := why_clipped([network], own):
            return clipped
    if saturated := why_saturated((query.a, query.b), boxes):
        return saturated
    if isinstance(question, SameClass) and question.confidence is not None:
        unsure = [
            k
            for k, part in enumerate(region.parts())
            if region.has_points(k)
            and not highest_confidence(query, part) >= question.confidence
            and is_never_met(never_confident(query, part))
        ]
        if unsure:
            return f"{_in_boxes(unsure, boxes)}A's confidence never reaches {question.confidence}"
    return None


def why_clipped(networks: Iterable[Network], boxes: Sequence[Box]) -> str | None:
    """Return how some boxes in raw units miss the limits that the networks' headers state."""
    for network in networks:
        if outside := {k: i for k, box in enumerate(boxes) if (i := _outside(network, box))}:
            return f"{_in_boxes(outside, boxes)}{next(iter(outside.values()))}"
    return None


def why_saturated(networks: Iterable[Network], boxes: Sequence[Box]) -> str | None:
    """Return how many inputs all the networks take for constants, as quantisers saturate them.

    Most often the boxes then hold the stored integers, or grey levels, in place of real units.
    """
    ranges = np.array([*map(_input_range, networks)])
    least, most = ranges[:, 0].min(axis=0), ranges[:, 1].max(axis=0)
    share = np.mean([((box.upper < least) | (box.lower > most)).mean() for box in boxes])
    if share <= _MOST_SATURATED:
        return None
    return (
        f"{share:.0%} of the inputs lie wholly outside [{least.min():.4g}, {most.max():.4g}], "
        "where both networks' quantisers saturate; give inputs in real units, and not in steps"
    )


def highest_confidence(query: Query, part: Region) -> float:
    """Return the largest confidence that A shows at some random inputs of a part of the region."""
    claim, question = query.claim, query.claim.question
    assert isinstance(question, SameClass)
    points = part.sample(query.a.affordable_rows(256), np.random.default_rng(0))
    scores: Floats = query.a(points, claim.arithmetic)[:, claim.outputs].astype(np.float64)
    if question.scores == "logits":
        scores = Softmax([range(len(claim.outputs))])(-scores if question.argmin else scores)
    return math.exp(scores.max()) if question.scores == "log-probabilities" else scores.max()


def never_confident(query: Query, part: Region) -> Query:
    """Put a B in place whose scores all tie. It breaks the claim wherever A is confident at all."""
    a = query.a
    nothing = Term(0, Stencil.selection(np.full(a.output_size, -1), a.input_size))
    ties = Network(a.input_size, (Stage((nothing,), np.zeros(a.output_size)),))
    return query._replace(b=ties).with_claim(region=part)


def _in_boxes(found: Iterable[int], boxes: Sequence[Box]) -> str:
    numbers = list(found)
    if len(numbers) == len(boxes):
        return ""
    return f"in {len(numbers):,} of its {len(boxes):,} boxes ({index_ranges(numbers)}), "


def _outside(network: Network, box: Box) -> str:
    """A header clips such an input to a constant. Most often the box is not in raw units at all."""
    if network.header is None:
        return ""
    minima, maxima = network.header.minima, network.header.maxima
    for i in np.flatnonzero((box.upper < minima) | (box.lower > maxima)):
        return (
            f"input {i} runs from {box.lower[i]:g} to {box.upper[i]:g}, wholly outside the limits "
            f"[{minima[i]:g}, {maxima[i]:g}] to which {network.name} clips it"
        )
    return ""


def _input_range(network: Network) -> tuple[Floats, Floats]:
    """Return for each input the ends beyond which it makes no difference, with a step to spare."""
    least, most = np.full(network.input_size, np.inf), np.full(network.input_size, -np.inf)
    for stage in network.stages:
        if all(term.source for term in stage.terms):
            continue
        grid, chosen = stage.activation, selection(stage.terms)
        if not isinstance(grid, Quantize) or chosen is None or stage.bias.any() or chosen.min() < 0:
            return np.full_like(least, -np.inf), np.full_like(most, np.inf)
        np.minimum.at(least, chosen, (grid.lowest - 1) * grid.scale)
        np.maximum.at(most, chosen, (grid.highest + 1) * grid.scale)
    return np.where(least < most, least, -np.inf), np.where(least < most, most, np.inf)


def _can_hold(constraints: Sequence[Constraint]) -> bool:
    """Decide exactly, by eliminating one output after another (Fourier and Motzkin)."""
    system: _System = {}
    for a, b, threshold, strict in constraints:
        terms = [((side, i), factor) for side, own in enumerate((a, b)) for i, factor in own]
        _include(system, terms, threshold, strict)
    while outputs := {output for factors in system for output, _ in factors}:
        gone = min(outputs)
        rows = [(dict(factors).get(gone, 0), factors, *rest) for factors, rest in system.items()]
        system = {factors: (t, strict) for f, factors, t, strict in rows if not f}
        rising, falling = [row for row in rows if row[0] > 0], [row for row in rows if row[0] < 0]
        if len(system) + len(rising) * len(falling) > _MOST_ROWS:
            return True
        for up, upper, t_up, strict_up in rising:
            for down, lower, t_down, strict_down in falling:
                terms = [(y, f * -down) for y, f in upper] + [(y, f * up) for y, f in lower]
                _include(system, terms, t_up * -down + t_down * up, strict_up or strict_down)
    return all(t < 0 or (t == 0 and not strict) for t, strict in system.values())


def _include(
    system: _System,
    terms: Iterable[tuple[tuple[int, int], Fraction]],
    threshold: Fraction,
    strict: bool,
) -> None:
    """Add a row, scaled so that of rows that are multiples of each other the strongest stays."""
    from fractions import Fraction

    sums: dict[tuple[int, int], Fraction] = {}
    for output, factor in terms:
        sums[output] = sums.get(output, Fraction(0)) + Fraction(factor)
    scale = max(map(abs, sums.values()), default=Fraction(0)) or Fraction(1)
    factors = frozenset((output, total / scale) for output, total in sums.items() if total)
    row = Fraction(threshold) / scale, strict
    system[factors] = max(row, system.get(factors, row))
