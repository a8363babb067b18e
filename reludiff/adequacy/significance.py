"""The hypothesis tests of mutation analysis, and the classes that they put a mutant in."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from reludiff.support.arrays import Floats

ALPHA = 0.05
LEAST_EFFECT = 0.5  # Cohen's d
MARGIN = 0.01  # accuracies this close count as equivalent

Status = Literal["killed", "stubborn", "equivalent", "inconclusive"]
RunsTest = Literal["t", "wilcoxon"]


class ScoreComparison(NamedTuple):
    """One score of the original against the mutant's. Higher is better.

    Attributes:
        check: What was scored.
        p: The two-sided p-value, after any correction for the number of checks.
        interval: The 90% confidence interval of `original - mutant`.
        effect: Cohen's d, for repeated runs.
    """

    check: str
    original: float
    mutant: float
    p: float
    interval: tuple[float, float]
    effect: float | None = None

    @property
    def differs(self) -> bool:
        return self.p < ALPHA and (self.effect is None or abs(self.effect) >= LEAST_EFFECT)

    @property
    def is_worse(self) -> bool:
        return self.differs and self.mutant < self.original

    @property
    def is_equivalent(self) -> bool:
        """Whether two one-sided tests put the difference within the margin."""
        return not self.differs and self.interval[0] >= -MARGIN and self.interval[1] <= MARGIN


def compare_answers(check: str, original: Floats, mutant: Floats) -> ScoreComparison:
    """Compare which of the same inputs two fixed models get right, by the exact McNemar test.

    The interval is Bonett and Price's, which adds one to each discordant count. The plain Wald
    interval has no width when the models never disagree, and would call ten inputs enough.
    """
    from scipy import special  # scipy.stats takes a second to import

    lost, won = int((original & ~mutant).sum()), int((mutant & ~original).sum())
    p = min(1.0, 2 * float(special.bdtr(min(lost, won), lost + won, 0.5)))
    count = len(original) + 2
    centre = (lost - won) / count
    half = -float(special.ndtri(ALPHA)) * math.sqrt(((lost + won + 2) / count - centre**2) / count)
    interval = (max(-1.0, centre - half), min(1.0, centre + half))
    return ScoreComparison(check, float(original.mean()), float(mutant.mean()), p, interval)


def compare_runs(
    check: str, original: Floats, mutant: Floats, test: RunsTest = "t"
) -> ScoreComparison:
    """Compare the scores of as many runs of each, by the pooled t-test or Wilcoxon's."""
    from scipy import stats

    runs = len(original)
    gap = float(np.mean(original - mutant))
    deviation = math.sqrt((original.var(ddof=1) + mutant.var(ddof=1)) / 2)
    effect = gap / deviation if deviation else math.copysign(math.inf, gap) if gap else 0.0
    if test == "wilcoxon" and (original != mutant).any():
        p = float(stats.wilcoxon(original, mutant).pvalue)
    else:
        p = 2 * float(stats.t.sf(abs(effect) * math.sqrt(runs / 2), 2 * runs - 2))
    half = float(stats.t.isf(ALPHA, 2 * runs - 2)) * deviation * math.sqrt(2 / runs)
    means = float(original.mean()), float(mutant.mean())
    return ScoreComparison(check, *means, p, (gap - half, gap + half), effect)


def holm(comparisons: Sequence[ScoreComparison]) -> list[ScoreComparison]:
    """Return the comparisons with their p-values corrected by Holm's method."""
    corrected, running = list(comparisons), 0.0
    for rank, k in enumerate(np.argsort([comparison.p for comparison in comparisons])):
        running = max(running, min(1.0, (len(comparisons) - rank) * comparisons[k].p))
        corrected[k] = comparisons[k]._replace(p=running)
    return corrected


def classify(data_sets: Sequence[ScoreComparison], is_separated: bool) -> Status:
    """Class a mutant by its accuracy on the ordinary data set, given first, and the shifted ones.

    `is_separated` says whether any other evidence tells it from the original.
    """
    if data_sets[0].is_worse:
        return "killed"
    if is_separated or any(comparison.differs for comparison in data_sets[1:]):
        return "stubborn"
    if all(comparison.is_equivalent for comparison in data_sets):
        return "equivalent"
    return "inconclusive"
