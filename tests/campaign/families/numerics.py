"""Cases whose bounds are tight to the last bits, since only those show a missing rounding term."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from reludiff.claim.region import Box
from reludiff.network import Dense, Network, Relu, Round, Stage, Term
from tests.campaign.case import Case, farthest
from tests.campaign.families import pick
from tests.engine.modes import MODES
from tests.oracles import generators

_HAIRS = (0, 2.0**-52, 2.0**-40, 2.0**-22)


def _chain(weights, biases, activation=None):
    last = len(weights) - 1
    stages = [
        Stage((Term(k, Dense(w)),), bias, activation if k < last else None)
        for k, (w, bias) in enumerate(zip(weights, biases, strict=True))
    ]
    return Network(weights[0].shape[1], tuple(stages))


def _scaled_case(rng, exponents, arithmetic="real"):
    """A chain whose inputs are near 2^exponents[0], and whose layers multiply by the others.

    It is linear, or has ReLUs that are mostly stable, so its extremes lie in corners.
    """
    sizes = [*rng.integers(1, 4, len(exponents) - 1), 1]
    levels = np.clip(np.cumsum(exponents), -1074, 1020)
    draw = pick(rng, (rng.normal, lambda size: rng.uniform(0.5, 2, size)))
    weights = [
        np.ldexp(draw(size=(after, before)), exponent)
        for (before, after), exponent in zip(pairwise(sizes), exponents[1:], strict=True)
    ]
    share = pick(rng, (0, 0, 1))
    biases = [np.ldexp(share * draw(size=n), e) for n, e in zip(sizes[1:], levels[1:], strict=True)]
    a = _chain(weights, biases, pick(rng, (None, Relu())))
    b = _changed(rng, a)
    centre = np.ldexp(draw(size=sizes[0]), exponents[0])
    return _in_corner(rng, a, b, centre, arithmetic)


def _changed(rng, a):
    if rng.random() < 0.25:
        return generators.with_numbers(a, lambda values: 0 * values)
    return generators.perturbed(rng, a, pick(rng, (1e-15, 1e-7, 1e-2, 0.5)))


def _in_corner(rng, a, b, centre, arithmetic="real"):
    radius = np.abs(centre) * pick(rng, (*_HAIRS, 0.01, 0.5, 2.0))
    radius *= rng.random(len(centre)) >= pick(rng, (0, 0, 0.5))
    box = Box(centre - radius, centre + radius)
    a, b = pick(rng, ((a, b), (b, a)))
    points = [farthest(rng, a, b, box, 1), generators.points_in(rng, box, 1)[0]]
    return Case(a, b, [box], points, arithmetic)


def last_bits(rng):
    """Linear networks and point boxes, where all of a bound's slack is its rounding terms."""
    kind = rng.random()
    if kind < 0.25:
        return _long_sum(rng)
    if kind < 0.35:
        return _folded(rng)
    if kind < 0.6:
        a = generators.random_network(rng, generators.PIECEWISE + generators.SMOOTH, depth=1)
        return _in_corner(rng, a, _changed(rng, a), rng.normal(size=a.input_size))
    return _scaled_case(rng, rng.integers(-8, 9, rng.integers(2, 6)))


def _long_sum(rng):
    """A large term and many that are each rounded away, so that the errors do not cancel.

    Read forwards the sum is over the hidden neurons' values, and backwards over their weights.
    """
    count, bits = pick(rng, (20, 40, 40, 40, 100, 400)), pick(rng, (24, 53))
    terms = np.full(count, 2.0**-bits * pick(rng, (0.99, 1.01)))
    terms[: pick(rng, (1, 16))] = 1
    ones = np.ones(count)
    if rng.random() < 0.3:
        weights, biases, centre = [terms[None]], [[0.0]], ones
    else:
        weights, biases, centre = [ones[:, None], terms[None]], [0 * ones, [0.0]], ones[:1]
    b = _chain(weights, biases, pick(rng, (None, Relu())))
    a = _chain([*weights[:-1], 0 * weights[-1]], biases, b.stages[0].activation)
    box = Box(centre - pick(rng, (*_HAIRS, 1.0)), centre)
    return Case(*pick(rng, ((a, b), (b, a))), [box], [centre], options={"depth": 0})


def _folded(rng):
    """The stored weights are only within a tolerance of the true ones."""
    true = _scaled_case(rng, rng.integers(-8, 9, rng.integers(2, 4)))
    tolerance, sign = 2.0 ** -rng.integers(20, 50), pick(rng, (1, -1))
    moved = generators.with_numbers(true.b, lambda values: values * (1 + sign * 0.8 * tolerance))
    b = Network(moved.input_size, tuple(replace(s, tolerance=tolerance) for s in moved.stages))
    return replace(true, b=b, oracle=lambda x: true.outcomes(rng, x))


def cancellation(rng):
    """Large weights or biases that cancel, and leave something small."""
    large, inputs = 2.0 ** rng.integers(10, 70) * rng.uniform(1, 2), int(rng.integers(1, 4))
    row, small, order = rng.normal(size=inputs), rng.normal(size=inputs), rng.permutation(3)
    first, zeros = np.array([row, small, row])[order], np.zeros(3)
    a = _chain([first, np.array([[0, 1.0, 0]])[:, order]], [zeros, [0.0]], Relu())
    last, shift = np.array([[1.0, 1 + pick(rng, (0, 1e-9, 0.1)), -1.0]]), np.array([1.0, 0, 1.0])
    match pick(rng, ("weights", "biases", "across layers", "links", "inputs")):
        case "links":
            links = [Term(1, Dense(each[None])) for each in (large + last[0], zeros - large)]
            stages = (a.stages[0], Stage(tuple(links), [0.0], Relu()))
            b = Network(inputs, (*stages, Stage((Term(2, Dense([[1.0]])),), [0.0])))
        case "weights":
            b = _chain([first, (last * [large, 1, large])[:, order]], [zeros, [0.0]], Relu())
        case "biases":
            b = _chain([first, last[:, order]], [large * shift[order], [0.0]], Relu())
        case "across layers":
            b = _chain([first, last[:, order]], [large * (1 - shift)[order], [-large]], Relu())
        case "inputs":
            centre = large * rng.normal(size=inputs)
            a = _chain([first, last[:, order]], [-first @ centre, [0.0]], Relu())
            return _in_corner(rng, a, _changed(rng, a), centre)
    case = _in_corner(rng, a, b, rng.normal(size=inputs), pick(rng, ("real", "real", "float32")))
    return replace(case, runs=2)


def _extreme(rng, edges, arithmetic):
    """An input, a weight or a product lies at an edge of a format. Other layers may undo that."""
    edge = pick(rng, edges) + int(rng.integers(-6, 7))
    back = int(np.clip(-edge, -1000, 1000) * pick(rng, (0.3, 0.6, 0.8, 1)))
    exponents = pick(rng, ([edge, 0], [edge // 2, edge // 2], [edge, back], [edge // 2] * 3))
    exponents = [*exponents, *[back] * int(rng.integers(2)), *[0] * int(rng.integers(2))]
    return _scaled_case(rng, np.clip(rng.permutation(exponents), -1074, 1019), arithmetic)


def subnormals(rng):
    """Numbers that underflow in float32 or in float64, and are then magnified."""
    if rng.random() < 0.25:
        return _extreme(rng, (-126, -135, -149), "float32")
    return _extreme(rng, (-126, -140, -149, -149, -160, -500, -1030, -1074), "real")


def overflow(rng):
    """Numbers that overflow, in the networks or only in their bounds."""
    if rng.random() < 0.4:
        return _extreme(rng, (64, 120, 126, 128), "float32")
    return _extreme(rng, (128, 128, 512, 1016, 1024), "real")


def caller_modes(rng):
    """The caller has switched on flush-to-zero, or another direction of rounding."""
    if rng.random() < 0.6:
        case = _extreme(rng, (-130, -140, -1030, -1060), pick(rng, ("real", "real", "float32")))
        return replace(case, mode="flush to zero")
    return replace(pick(rng, (last_bits, cancellation))(rng), mode=pick(rng, list(MODES)))


def deployed(rng):
    """Executions that come close to the worst that their rounding allows."""
    if rng.random() < 0.5:
        return _worst_sum(rng)
    plain = _chain([np.ones((1, 1))], [generators.normal(rng, 1) * rng.integers(2)])
    scale = pick(rng, (1e-7, 1e-4, 1.0, 1.0, 1e2, 5e4))
    activation = generators.random_activation(rng, pick(rng, generators.ROUNDING), 1, scale)
    activation = pick(rng, (activation, activation, Round("float16")))
    rounding = Network(1, (replace(plain.stages[0], activation=activation),))
    start = pick(rng, (1, -1)) * 2.0 ** np.round(np.log2(scale))
    box = Box(*np.sort([start, start * pick(rng, (1.01, 1.1, 2))])[:, None])
    a, b = pick(rng, ((plain, rounding), (rounding, plain)))
    return Case(a, b, [box], [farthest(rng, a, b, box)], pick(rng, ("real", "float32")))


def _worst_sum(rng):
    """In float32, each small term is rounded down in A's sum and up in B's."""
    count = int(rng.integers(1, 12))
    x = np.append(1.0, np.full(count - 1, 2.0**-24))
    x[0] += pick(rng, (0, 0.99 * 2.0**-24))  # an input that float32 rounds
    x *= 2.0 ** pick(rng, (0, 0, 40, -103))
    a, b = (
        _chain([np.append(1.0, np.full(count - 1, weight))[None]], [[0.0]])
        for weight in (1 - 2.0**-10, 1 + 2.0**-10)
    )
    a = pick(rng, (a, generators.with_numbers(a, lambda values: values * 0)))
    box = Box(x, x * (1 + pick(rng, (0, 2.0**-40))))
    return Case(*pick(rng, ((a, b), (b, a))), [box], [x], "float32", runs=3)
