"""A matrix that becomes a stencil computes what it did."""

import numpy as np
import pytest

from reludiff.lowering import Joint, JointStage, JointTerm
from reludiff.lowering.sparsity import sparsified
from reludiff.network import Dense, Stencil
from tests.oracles import exact

INPUTS, WIDTH = 80, 6


def sparse_matrix(rng):
    weights = np.zeros((WIDTH, INPUTS))
    for row, count in zip(weights, [2, 0, 1, 2, 2, 1], strict=True):
        row[rng.choice([0, 1, 40, INPUTS - 1], count, replace=False)] = rng.normal(size=count)
    return Dense(weights)


def joint_of(a, b):
    bias = np.ones(WIDTH)
    stage = JointStage((JointTerm(0, a, b),), bias, bias, "linear", None, None, shared=a is b)
    return Joint(INPUTS, (stage,))


@pytest.mark.parametrize("sides", ["ab", "aa", "a-", "-b"])
def test_few_entries_a_row_give_a_stencil_with_the_same_values(sides):
    rng = np.random.default_rng(0)
    maps = {"a": sparse_matrix(rng), "b": sparse_matrix(rng), "-": None}
    joint = joint_of(*(maps[side] for side in sides))
    sparse, x = sparsified(joint), rng.normal(size=INPUTS)
    (term,) = sparse.stages[0].terms
    assert [isinstance(each, Stencil) for each in term[1:]] == [side != "-" for side in sides]
    assert (term.a is term.b) == (sides == "aa")
    assert exact.trace_joint(sparse, x) == exact.trace_joint(joint, x)


@pytest.mark.parametrize("row", [0, WIDTH - 1])
@pytest.mark.parametrize("side", range(2))
def test_one_full_row_in_either_network_keeps_the_matrices(side, row):
    weights = [np.eye(WIDTH, INPUTS) for _ in "ab"]
    weights[side][row] = 1
    joint = joint_of(*map(Dense, weights))
    assert sparsified(joint).stages[0].terms == joint.stages[0].terms
