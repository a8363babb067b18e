import bz2
import math
import tracemalloc

import numpy as np
import pytest

from reludiff.support.errors import InputError
from reludiff.testing.diversity import (
    RIDGE,
    compression_distance,
    deviation_norm,
    geometric_diversity,
    min_max_scaled,
    select_diverse,
)


def log_det(rows):
    return np.linalg.slogdet(rows @ rows.T + RIDGE * np.eye(len(rows)))[1]


def test_scaling_maps_columns_to_the_unit_interval_and_constants_to_zero():
    scaled = min_max_scaled([[1, 7, -2], [3, 7, 0], [2, 7, 6]])
    assert scaled.tolist() == [[0, 0, 0], [1, 0, 0.25], [0.5, 0, 1]]


@pytest.mark.parametrize("bad", [[], [1, 2], [[1], [np.nan]], [[np.inf]], [[1e308], [-1e308]]])
def test_scaling_refuses_what_is_not_a_table_of_numbers(bad):
    with pytest.raises(InputError):
        min_max_scaled(bad)


def test_geometric_diversity_is_the_log_of_the_squared_area():
    assert geometric_diversity(np.array([[1, 0], [1, 0.5]])) == pytest.approx(math.log(0.25), 1e-4)


def test_geometric_diversity_is_finite_where_the_plain_determinant_is_zero():
    twice = np.array([[1.0, 0], [1, 0]])
    assert geometric_diversity(twice) == pytest.approx(math.log((2 + RIDGE) * RIDGE))
    tall = np.array([[1.0], [0.5], [0]])
    assert geometric_diversity(tall) == pytest.approx(math.log((1.25 + RIDGE) * RIDGE**2))
    assert geometric_diversity(np.zeros((2, 3))) == pytest.approx(2 * math.log(RIDGE))


def test_deviation_norm():
    assert deviation_norm(np.array([[0, 0, 1], [0.6, 0.8, 1]])) == pytest.approx(0.5)
    assert deviation_norm(np.ones((1, 3))) == 0


def test_compression_distance_follows_its_definition():
    noise = np.random.default_rng(0).integers(256, size=(2, 200), dtype=np.uint8)
    a, b, flat = noise[0].tobytes(), noise[1].tobytes(), bytes(200)

    def size(data):
        return len(bz2.compress(data))

    of_three = (size(a + flat + b) - size(flat)) / size(a + b)
    of_two = (size(a + b) - min(size(a), size(b))) / max(size(a), size(b))
    rows = np.array([noise[0], np.zeros(200), noise[1]]) / 255
    assert compression_distance(rows) == max(of_three, of_two)
    assert compression_distance(rows[[0, 0]]) < compression_distance(rows[[0, 2]])
    assert compression_distance(rows[:1]) == 0


def test_compression_distance_refuses_hours_of_work():
    with pytest.raises(InputError, match="at most 160 rows"):
        compression_distance(np.zeros((1000, 784)))


@pytest.mark.parametrize(("pool", "width", "count"), [(6, 9, 6), (200, 30, 12), (150, 4, 14)])
def test_each_pick_is_the_best_by_brute_force(pool, width, count):
    rows = min_max_scaled(np.random.default_rng(pool).random((pool, width)) ** 3)
    picked, rank = select_diverse(rows, count)
    assert rank == min(count, width)
    for step in range(count):
        rest = [i for i in range(pool) if i not in picked[:step]]
        volumes = [log_det(rows[[*picked[:step], i]]) for i in rest]
        gaps = np.linalg.norm(rows[rest, None] - rows[picked[:step]], axis=2).min(1, initial=np.inf)
        assert picked[step] == rest[np.argmax(volumes if step < rank else gaps)]


def test_the_rank_is_that_of_the_rows_and_not_their_width():
    rng = np.random.default_rng(0)
    assert select_diverse(rng.random((200, 3)) @ rng.random((3, 20)), 10)[1] == 3


def test_duplicates_come_last_and_no_row_comes_twice():
    rows = np.array([[1.0, 0], [1, 0], [0, 0.5]])
    assert select_diverse(rows, 3)[0].tolist() == [0, 2, 1]
    assert select_diverse(np.zeros((70, 2)), 70)[0].tolist() == list(range(70))


def test_selection_keeps_no_copy_of_the_pool():
    rows = np.random.default_rng(0).random((4000, 100))
    tracemalloc.start()
    select_diverse(rows, 150)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.nbytes


@pytest.mark.parametrize("count", [0, 4])
def test_the_count_must_fit_the_pool(count):
    with pytest.raises(InputError, match="pool of 3"):
        select_diverse(np.eye(3), count)
