"""Cases that try the lowering, the pairing, the relaxations and the search."""

import bisect
import contextlib
from dataclasses import replace
from fractions import Fraction

import numpy as np

from reludiff.claim.region import Box
from reludiff.engine.problem import make_settings
from reludiff.engine.search import Start
from reludiff.engine.search.local import local_search
from reludiff.formats.onnx import from_model, to_model
from reludiff.network import Dense, Network, Relu, Stage, Stencil, Term
from reludiff.support.errors import InputError
from tests.campaign.case import Case, farthest
from tests.campaign.families import pick
from tests.engine.problems import METHODS, problem_of
from tests.oracles import exact, generators, images, milp
from tests.oracles.generators import ALL, PIECEWISE, SMOOTH, normal

_GRID = 1 << 40


def architectures(rng):
    """Any stages and activations, on a union of boxes, and at times by way of an ONNX model."""
    a, b = _any_pair(rng)
    radius, fixed = pick(rng, (1e-9, 1e-3, 0.1, 1.0, 3.0)), pick(rng, (0, 0, 0.5))
    count = pick(rng, (1, 1, 1, 2))
    boxes = [generators.random_box(rng, a.input_size, radius, fixed) for _ in range(count)]
    points = [farthest(rng, a, b, box, 2) for box in boxes]
    case = Case(a, b, boxes, points, pick(rng, ("real", "real", "float32")))
    if case.arithmetic == "real" and rng.random() < 0.1:
        with contextlib.suppress(InputError):  # ONNX has no quantiser in float64
            return _standing_for(case, from_model(to_model(a), "a"), from_model(to_model(b), "b"))
    return case


def _any_pair(rng):
    scale, change = pick(rng, (1e-10, 1e-3, 1.0, 1.0, 1.0, 30.0, 1e10)), rng.random()
    if change < 0.2:
        a = generators.random_mlp(rng, rng.integers(1, 6, rng.integers(3, 6)), scale)
        kept = generators.with_neurons(a, lambda _, n: rng.permutation(n)[: rng.integers(n) + 1])
        return a, generators.perturbed(rng, pick(rng, (kept, generators.shuffled(rng, a))))
    kinds = pick(rng, (ALL, ALL, PIECEWISE, ("relu",)))
    if change < 0.35:
        sizes = {"inputs": int(rng.integers(1, 4)), "outputs": int(rng.integers(1, 3))}
        return [generators.random_network(rng, kinds, scale, depth=1, **sizes) for _ in "ab"]
    a = generators.random_network(rng, kinds, scale, depth=int(rng.integers(1, 4)))
    return a, generators.perturbed(rng, a, pick(rng, (0, 1e-7, 1e-3, 0.05, 0.5)))


def _standing_for(case, a, b):
    """The verifier gets these networks, and the oracle keeps the case's own."""
    return replace(
        case, a=a, b=b, oracle=lambda x: [(exact.evaluate(case.a, x), exact.evaluate(case.b, x))]
    )


def convolutions(rng):
    """Small convolutional networks, on windows, with any share of their generators merged."""
    a = images.random_cnn(rng, kinds=pick(rng, (("relu",), PIECEWISE, ALL)), depth=2)
    b = generators.perturbed(rng, a, pick(rng, (1e-7, 1e-3, 0.05, 0.5)))
    if rng.random() < 0.3:
        a, b = images.behind_parameters(rng, a, b)
    box = generators.random_box(rng, a.input_size, pick(rng, (1e-9, 1e-3, 0.1, 1.0)))
    options = {"method": "auto", "depth": pick(rng, (0, 0, 2, None))}
    arithmetic = pick(rng, ("real", "real", "real", "float32"))
    point = farthest(rng, a, b, box, 2)
    return Case(a, b, [box], [point], arithmetic, options=options, settings={"windows": True})


def curves(rng):
    """One activation against a line, or against itself shifted, so that a relaxation touches."""
    kind = pick(rng, (*SMOOTH[:3], *SMOOTH[:3], "relu", "relu", "leaky", "clip"))
    activation = generators.random_activation(rng, kind, 1)
    ends = np.sort(rng.normal(size=2)) * pick(rng, (0.1, 1.0, 4.0, 40.0))
    box = Box(ends[:1], ends[1:])

    def neuron(weight, bias, activation):
        first = Stage((Term(0, Dense([[weight]])),), [bias], activation)
        return Network(1, (first, Stage((Term(1, Dense([[1.0]])),), [0.0])))

    b = neuron(1.0, 0.0, activation)
    if rng.random() < 0.3:
        a = neuron(1 + pick(rng, (0, 0.1)) * rng.normal(), 0.1 * rng.normal(), activation)
    else:
        chord = (np.diff(b(ends[:, None]), axis=0).item()) / np.diff(ends).item()
        a = neuron(pick(rng, (chord, chord, chord, 0.0, 1.0)), 10 * rng.normal(), None)
    a, b = pick(rng, ((a, b), (b, a)))
    return Case(a, b, [box], [farthest(rng, a, b, box, 6)])


def spikes(rng):
    """B has a narrow peak that no gradient leads to, and no sample hits."""
    inputs = pick(rng, (1, 1, 2, 2, 3, 9))
    a = generators.random_mlp(rng, [inputs, int(rng.integers(1, 4)), 1])
    box = generators.random_box(rng, inputs, 1.0)
    centre = generators.points_in(rng, box, 2)[pick(rng, (0, 1, 1, 1))]
    steepness = 2.0 ** rng.integers(4, 40)
    b = generators.perturbed(rng, a, pick(rng, (0, 1e-3)))
    b = with_spike(b, centre, steepness, normal(rng, 1))
    if rng.random() < 0.5:  # then the peak's neurons have partners
        a = with_spike(a, centre, steepness, np.zeros(1))
    return Case(a, b, [box], [centre], options={"attack": bool(rng.random() < 0.7)})


def with_spike(network, centre, steepness, heights):
    """Add heights * relu(1 - steepness * sum(abs(x - centre))) to the outputs."""
    last, sides = len(network.stages), np.vstack([np.eye(len(centre)), -np.eye(len(centre))])
    passed_on = Term(last, Stencil.identity(network.output_size))
    stages = (
        Stage((Term(0, Dense(sides)),), -sides @ centre, Relu()),
        Stage((Term(last + 1, Dense(np.full((1, len(sides)), -steepness))),), [1.0], Relu()),
        Stage((passed_on, Term(last + 2, Dense(heights[:, None]))), np.zeros(len(heights))),
    )
    return Network(network.input_size, (*network.stages, *stages))


def neuron_splits(rng):
    """Too many inputs to halve, so neurons are split and slopes and multipliers tuned."""
    sizes = [int(rng.integers(9, 13)), *rng.integers(2, 5, rng.integers(1, 3)), 1]
    a = generators.random_mlp(rng, sizes)
    b = generators.perturbed(rng, a, pick(rng, (0.01, 0.3, 1.0)))
    box = generators.random_box(rng, sizes[0], pick(rng, (0.5, 2.0)))
    if rng.random() < 0.05:
        point = np.clip(milp.largest_difference(a, b, box)[1], box.lower, box.upper)
    else:
        point = farthest(rng, a, b, box, 4)
    options = {"method": "auto", "branching": pick(rng, ("auto", "neurons", "neurons"))}
    return Case(a, b, [box], [point], options=options | {"depth": pick(rng, (None, None, 4))})


def wide(rng):
    """Layers that fill several blocks and tiles of the kernels, or that go to BLAS."""
    blas = bool(rng.random() < 0.15)
    sizes = [int(rng.integers(1, 20)), *([136] * 2 if blas else rng.integers(7, 90, 2)), 2]
    a = generators.random_mlp(rng, sizes)
    if blas:  # only live neurons count towards a product's size
        a = Network(sizes[0], tuple(replace(s, bias=s.bias + 30) for s in a.stages))
    b = generators.perturbed(rng, a, pick(rng, (1e-6, 1e-2)))
    a, b = (generators.with_numbers(network, _on_grid) for network in (a, b))
    box = generators.random_box(rng, sizes[0], pick(rng, (1e-6, 1e-3, 0.1)))
    return Case(
        *(a, b, [box], [farthest(rng, a, b, box, 1)]),
        options={"depth": pick(rng, (0, 0, 2))},
        settings={"blas": blas},
        oracle=lambda x: [(_in_integers(a, x), _in_integers(b, x))],
    )


def _on_grid(values):
    return np.round(values * _GRID) / _GRID


def _in_integers(network, x):
    """Evaluate a dense ReLU chain on the grid exactly, and far faster than fractions do."""
    x = exact.fractions(x)
    unit = max(value.denominator for value in x)
    values = np.array([int(value * unit) for value in x], object)
    for stage in network.stages:
        numbers = (stage.terms[0].map.weights, stage.bias)
        weights, bias = ((each * _GRID).astype(np.int64).astype(object) for each in numbers)
        values, unit = weights @ values + bias * unit, unit * _GRID
        values = np.maximum(values, 0) if stage.activation else values
    return [Fraction(value, unit) for value in values]


def memory(rng):
    """An allocation fails: before the first box, or at some point on the way to a violation."""
    case = pick(rng, (spikes, spikes, spikes, neuron_splits))(rng)
    options = {"method": pick(rng, METHODS), "depth": None} | case.options
    least = _memory_for_one_box(case, options["method"])
    limit = least * pick(rng, (rng.random(), 1, 1, 1, 1)) + 2 ** rng.uniform(9, 16)
    return replace(case, options=options, settings={"memory_limit": int(limit)})


def _memory_for_one_box(case, method):
    problem = problem_of(case.a, case.b, case.boxes, method=method)
    start = Start.at_roots(np.full((1, problem.table.size), np.inf))
    settings = make_settings({"method": method, "threads": 1, "depth": 0, "attack": False})

    def suffices(limit):
        limited = settings._replace(memory_limit=limit)
        with contextlib.suppress(MemoryError), local_search(problem, limited, start) as search:
            while (status := search.wait(1)) in ("running", "news"):
                continue
            return status == "finished"
        return False

    limits = range(0, 1 << 19, 1 << 11)
    return limits.step * bisect.bisect_left(limits, True, key=suffices)
