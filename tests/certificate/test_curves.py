"""The checker's rules for smooth curves, against their definitions in high precision."""

from fractions import Fraction
from itertools import pairwise, product

import numpy as np
import pytest

from reludiff.certificate.trusted.bands import enclose
from reludiff.certificate.trusted.curves import CURVES, DOUBT
from reludiff.certificate.trusted.lines import Relaxation
from reludiff.lowering.noise import FLOOR
from tests.oracles import curves, exact

POSITIVE = ("log", "sqrt", "rsqrt", "reciprocal")

pytestmark = [pytest.mark.parametrize("kind", CURVES), pytest.mark.usefixtures("quietly")]


def true_jet(kind, z):
    """By central differences, which are good to 40 digits."""
    step = abs(z) / 10**25
    before, here, after = (curves.value(kind, z + k * step) for k in (-1, 0, 1))
    return here, (after - before) / (2 * step), (after - 2 * here + before) / step**2


def test_the_formulas_are_as_accurate_as_stated(kind):
    curve, rng = CURVES[kind], np.random.default_rng(0)
    z = rng.normal(size=32) * np.tile([1e-9, 0.3, 1, 2, 4, 10, 30, 200], 4)
    z = np.abs(z) if kind in POSITIVE else z
    for x, *jet in zip(*map(exact.fractions, (z, *curve.jet(z))), strict=True):
        for got, true, unit in zip(jet, true_jet(kind, x), (0, *[curve.unit] * 2), strict=True):
            assert abs(got - true) <= DOUBT / 4 * (abs(got) + unit) + FLOOR


def test_each_derivative_is_monotone_between_the_knots(kind):
    """The steps shrink towards each knot, so that one which is a millionth off would show."""
    curve = CURVES[kind]
    ends = (1e-3 if kind in POSITIVE else -40, 40)
    knots = np.arange(-4, 5) * np.pi / 2 if curve.is_wave else sorted({*curve.knots, *ends})
    shares = np.geomspace(1e-9, 0.5, 500)
    shares = np.concatenate([[0], shares, 1 - shares[::-1], [1]])
    for first, last in pairwise(knots):
        if last - first > 1e-9:  # and not the two sides of a jump
            for g in curve.jet(np.clip(first * (1 - shares) + last * shares, first, last)):
                falls, rises = np.maximum.accumulate(g) - g, g - np.minimum.accumulate(g)
                assert min(falls.max(), rises.max()) < 1e-14


def random_ranges(rng, kind, count):
    """Ranges of z and delta at many scales, some of which end on a knot, and y's from those."""
    centre = rng.normal(size=count) * rng.choice([1e-3, 1, 1, 3, 30], count)
    first = np.where(rng.random(count) < 0.2, rng.choice([0, *CURVES[kind].knots], count), centre)
    if CURVES[kind].is_wave:
        first *= rng.choice([1, 1, 1e5, 1e12], count)
    z = first + np.outer([0, 1], rng.choice([0, 1e-9, 0.01, 0.5, 3, 8, 100], count))
    middle = rng.normal(size=count) * rng.choice([0, 1e-6, 0.01, 1], count)
    delta = middle + np.outer([-1, 1], rng.choice([0, 1e-7, 1e-3, 0.5], count))
    if kind in POSITIVE:
        z += np.maximum(-z[0], 0) + np.maximum(-delta[0], 0) + 10.0 ** rng.integers(-6, 1, count)
    y = np.nextafter(z + delta, [[-np.inf], [np.inf]])
    return np.stack([z, y, delta], axis=1)


def tightest_points(kind, bands, low, high, i):
    """Pairs of z and delta: the corners, and the places where a leaves its band's middle most."""
    z = np.linspace(low[0, i], high[0, i], 2001)
    gaps = CURVES[kind].jet(z)[0] - bands.slope[0, i] * z
    places = {z[0], z[-1], z[gaps.argmin()], z[gaps.argmax()]}
    return product(exact.fractions(list(places)), set(exact.fractions([low[2, i], high[2, i]])))


def test_ranges_bands_and_lines_hold_where_they_are_tightest(kind):
    low, high = random_ranges(np.random.default_rng(1), kind, 40)
    found = enclose(CURVES[kind], low, high)
    relaxation = Relaxation.of_curves(found, low, high, 2.0**-50)
    for i in range(low.shape[1]):

        def at(values, i=i):
            return exact.fractions(np.asarray(values)[..., i])

        slope, shift, error, (tilt,) = map(at, found.bands[:4])
        for z, delta in tightest_points(kind, found.bands, low, high, i):
            a, b = curves.value(kind, z), curves.value(kind, z + delta)
            for q, (x, value) in enumerate([(z, a), (z + delta, b), (delta, b - a)]):
                assert found.low.item(q, i) <= value <= found.high.item(q, i)
                assert abs(value - tilt * z * (q == 2) - slope[q] * x - shift[q]) <= error[q]
                up, over, down, under = at(relaxation.lines[q])
                value -= Fraction(relaxation.tilt[i]) * z * (q == 2)
                assert down * x + under <= value <= up * x + over


def test_the_slack_of_a_difference_is_of_second_order(kind):
    """Ranges a tenth as wide leave a hundredth of the slack. Delta alone would leave a tenth."""
    radii = np.array([1e-1, 1e-2])
    centres, radii = np.array([[0.9], [0.9001], [1e-4]]), np.outer([1, 1.0001, 1e-4], radii)
    wide, narrow = enclose(CURVES[kind], centres - radii, centres + radii).bands.error[2]
    assert narrow < wide / 80 or narrow < 1e-13


def test_only_a_range_that_may_leave_the_domain_has_no_bounds(kind):
    for ends in (-1, 1), (0, 1), (-1, 0), (-2, -1), (1e-30, 1), (-1e-300, 1):
        low, high = (np.array([[end], [1.0], [0.0]]) for end in ends)
        try:
            for z in (*ends, np.clip(0, *ends).item()):
                curves.value(kind, Fraction(z))
            is_defined = True
        except curves.UndefinedError:
            is_defined = False
        found = enclose(CURVES[kind], low, high)
        for values in found.low, found.high, found.bands.error:
            assert np.isfinite(values[:2, 0]).tolist() == [is_defined, True]
