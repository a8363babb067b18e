"""What top-1 and `logits` leave off a network's end, and witnesses beside the region."""

from fractions import Fraction

import numpy as np
import pytest

from reludiff import bound, verify
from reludiff.claim.region import Box
from reludiff.network import Network, Quantize, Stage, Stencil, Term
from reludiff.support.errors import InputError
from tests.engine.problems import classifier
from tests.limits import HANG

OPTIONS = {"threads": 1, "timeout": HANG}


def near_zero(size):
    return Box(np.zeros(size), np.full(size, 0.01))


def test_a_quantiser_after_the_softmax_is_left_off_with_it():
    quantiser = Stage((Term(1, Stencil.identity(2)),), np.zeros(2), Quantize(1 / 255, 0, 255))
    a, box = classifier([5, 0], quantiser), near_zero(2)
    assert verify(a, classifier([5, 0]), box, 1e-6, logits=True, **OPTIONS).verdict == "verified"
    result = verify(a, classifier([0, 5]), box, top1=True, confidence=0.9, **OPTIONS)
    assert result.verdict == "falsified"


def test_a_swap_after_the_softmax_is_not_left_off():
    swap = Stage((Term(1, Stencil.selection([1, 0], 2, [0.5, 2])),), np.zeros(2))
    a, b = classifier([5, 0]), classifier([5, 0], swap)
    assert verify(a, b, near_zero(2), top1=True, **OPTIONS).verdict == "falsified"


def test_classes_compete_within_one_softmax_only():
    a, b = (classifier([10, second, 1, 0], groups=[[0, 1], [2, 3]]) for second in (8, 9.5))
    with pytest.raises(InputError, match="2 separate Softmaxes"):
        verify(a, b, near_zero(4), top1=True, **OPTIONS)
    assert verify(a, b, near_zero(4), top1=True, outputs=[0, 1], **OPTIONS).verdict == "verified"


@pytest.mark.parametrize("sign", [1, -1])
def test_a_violation_beside_an_input_fixed_at_one_tenth_is_none(sign):
    box = Box.exact([Fraction(1, 10)], [Fraction(1, 10)])
    a = Network.dense([[[0.0]]], [[0.0]])
    b = Network.dense([[[sign * 10.0]], [[2.0**60]]], [[-sign], [0.0]])
    assert verify(a, b, box, 1, **OPTIONS).verdict == "unknown"
    assert bound(a, b, box, **OPTIONS).lower_bound == 0


@pytest.mark.parametrize("arithmetic", ["real", "float32"])
def test_a_violation_at_an_input_fixed_at_one_tenth_is_found(arithmetic):
    box = Box.exact([Fraction(1, 10)], [Fraction(1, 10)])
    a, b = (Network.dense([[[weight]]], [[0.0]]) for weight in (0.0, 1.0))
    assert verify(a, b, box, 0.0999, arithmetic=arithmetic, **OPTIONS).verdict == "falsified"
