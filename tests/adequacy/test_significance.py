import numpy as np
import pytest
from scipy import stats

from reludiff.adequacy.significance import (
    ScoreComparison,
    classify,
    compare_answers,
    compare_runs,
    holm,
)


def answers(lost, won, both):
    original = np.repeat([True, False, True], [lost, won, both])
    return compare_answers("", original, np.repeat([False, True, True], [lost, won, both]))


def test_mcnemar_is_the_exact_binomial_tail():
    assert answers(8, 1, 50).p == pytest.approx(2 * (1 + 9) / 2**9)
    assert answers(0, 0, 50).p == answers(3, 3, 50).p == 1
    assert answers(6, 0, 50).is_worse
    assert not answers(5, 0, 50).is_worse
    assert not answers(0, 9, 50).is_worse


def test_the_interval_adds_one_to_each_discordant_count():
    half = 1.644854 * ((0.11 - 0.07**2) / 100) ** 0.5
    assert answers(8, 1, 89).interval == pytest.approx((0.07 - half, 0.07 + half))


def test_agreement_on_few_inputs_is_not_equivalence():
    assert classify([answers(0, 0, 230)], False) == "inconclusive"
    assert classify([answers(0, 0, 231)], False) == "equivalent"


def test_classes():
    same, worse, better = answers(0, 0, 999), answers(9, 0, 99), answers(0, 9, 99)
    assert classify([worse, same], True) == "killed"
    assert classify([same, worse], False) == classify([same], True) == "stubborn"
    assert classify([same, answers(2, 2, 9)], False) == "inconclusive"
    assert classify([better], False) == "inconclusive"


def test_holm():
    raw = [ScoreComparison("", 1, 0, p, (0, 0)) for p in (0.04, 0.01, 0.03, 0.9)]
    assert [c.p for c in holm(raw)] == pytest.approx([0.09, 0.04, 0.09, 0.9])


def test_runs_are_compared_by_the_pooled_t_test_and_cohens_d():
    original, mutant = np.array([0.8, 0.9, 1.0]), np.array([0.6, 0.7, 0.8])
    comparison, expected = compare_runs("", original, mutant), stats.ttest_ind(original, mutant)
    assert comparison.effect == pytest.approx(2)
    assert comparison.p == pytest.approx(expected.pvalue)
    assert comparison.interval == pytest.approx(tuple(expected.confidence_interval(0.9)))
    steps = np.arange(1.0, 7)
    assert compare_runs("", 2 * steps, steps, "wilcoxon").p == pytest.approx(2 / 2**6)


def test_a_significant_but_small_effect_does_not_kill():
    scores = np.random.default_rng(0).normal(size=2000)
    comparison = compare_runs("", scores + 0.2, scores)
    assert comparison.p < 0.001
    assert not comparison.is_worse


@pytest.mark.parametrize("test", ["t", "wilcoxon"])
def test_runs_without_spread(test):
    assert compare_runs("", np.ones(8), np.ones(8), test).is_equivalent
    assert compare_runs("", np.ones(8), np.zeros(8), test).is_worse
