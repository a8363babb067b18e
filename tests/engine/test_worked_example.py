"""The pair that docs/architecture.md works by hand: the page's numbers are the core's."""

import numpy as np
import pytest

from reludiff.engine.problem import Settings
from reludiff.engine.search.local import bound_once
from reludiff.network import Network
from tests.engine.containment import ON_INPUT, decision
from tests.engine.problems import cube, problem_of, verify
from tests.shared_data import CHECKOUT

A = Network.dense([[[1.0], [1.0]], [[1.0, -1.0]]], [[0.0, 2.0], [0.0]])
B = Network.dense([[[1.5], [1.25]], [[1.0, -1.0]]], [[0.0, 2.25], [0.0]])


def ranges_on_the_page(first_cell):
    """The cells of one table row that are ranges."""
    lines = (CHECKOUT / "docs/architecture.md").read_text().splitlines()
    (row,) = (line for line in lines if line.startswith(f"| {first_cell} |"))
    cells = [cell.strip() for cell in row.replace("\N{MINUS SIGN}", "-").split("|")]
    return np.array([cell[1:-1].split(",") for cell in cells if cell.startswith("[")], float)


def one_pass(passes, *path):
    return bound_once(problem_of(A, B, cube(1)), Settings(passes), path=path)


@pytest.mark.parametrize("neuron", [1, 2])
def test_the_ranges_of_the_sums(neuron):
    ranges, _ = one_pass("backward")
    assert ranges[neuron] == pytest.approx(ranges_on_the_page(f"Neuron {neuron}"), abs=1e-5)


@pytest.mark.parametrize(
    ("row", "passes", "path"),
    [
        ("Forward pass", "forward", ()),
        ("Backward pass", "backward", ()),
        ("Half with x ≤ 0", "backward", (decision(0, ON_INPUT, 0),)),
        ("Half with x ≥ 0", "backward", (decision(0, ON_INPUT, 1),)),
    ],
)
def test_the_bounds_on_the_difference(row, passes, path):
    _, (above, below) = one_pass(passes, *path)
    (expected,) = ranges_on_the_page(row)
    assert [-below, above] == pytest.approx(expected, abs=1e-4)


def test_the_search_takes_the_root_and_its_two_halves():
    result = verify(A, B, cube(1), 0.3)
    assert (result.verdict, result.nodes) == ("verified", 3)
    assert result.upper_bound == pytest.approx(0.25, abs=1e-4)
