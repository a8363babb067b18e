import numpy as np
import pytest

from reludiff.support.errors import InputError
from reludiff.testing.layer_errors import threshold
from reludiff.testing.metrics import change_rate, d_class, d_mad, differences
from reludiff.testing.samples import most_revealing, probes


def test_d_mad_on_cases_worked_by_hand():
    a = np.array([[0.9, 0.1], [1, 0], [0.5, 0.5], [np.nan, 0]])
    b = np.array([[0.6, 0.4], [1, 0], [1.5, 0.5], [1, 0]])
    assert d_mad(a, b, np.zeros(4, int)) == pytest.approx([0.3 / 0.5, 0, 0, 1])


def test_d_class_scores_the_rank_of_the_true_class():
    first = np.tile(np.arange(7.0, 0, -1), (3, 1))
    last = first[:, ::-1]
    assert d_class(first, last, np.array([0, 2, 3])).tolist() == [16, 4 - 1, 0]
    with pytest.raises(InputError, match="labels must be 0 to 6"):
        d_class(first, last, np.array([0, 2, 7]))


def test_change_rate():
    assert change_rate(0.3, 0.1) == pytest.approx(2, rel=1e-5)
    assert change_rate(0.0, 0.0) == 0


def test_a_nan_on_one_side_is_an_infinite_difference():
    a, b = np.array([np.nan, np.nan, np.inf, np.inf, 1]), np.array([np.nan, 0, np.inf, -np.inf, 3])
    assert differences(a, b).tolist() == [0, np.inf, 0, np.inf, 2]


def test_the_threshold_follows_the_sound_layers_within_fixed_ends():
    assert threshold([2e-4, 0.05]) == threshold([2e-4]) == pytest.approx(8e-4)
    assert (threshold([0, 0]), threshold([0.5]), threshold([])) == (1e-5, 1e-2, 1e-2)


def test_the_revealing_inputs_are_the_best_of_each_criterion_and_then_diverse():
    x = np.array([[1, 0, 0], [1, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1.0]])
    falling = np.arange(5.0, 0, -1)[:, None]
    assert sorted(most_revealing(x, falling, 3)) == [0, 3, 4]
    assert most_revealing(x, np.hstack([falling, np.eye(5)[:, [2]]]), 2) == [0, 2]
    assert len(most_revealing(x, falling, 9)) == 5


@pytest.mark.parametrize("count", [1, 64, 65, 1000])
def test_probes_start_with_the_widest_gap_and_are_limited(count):
    chosen = probes(np.arange(count), np.zeros((count, 2)))
    assert chosen[0] == count - 1
    assert min(count, 100) <= len(set(chosen)) == len(chosen) <= 128
