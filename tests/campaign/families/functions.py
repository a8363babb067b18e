"""Cases of one smooth function, made so that a relaxation touches it or a domain ends."""

import numpy as np

from reludiff import network as nn
from reludiff.claim.region import Box
from reludiff.network import Dense, Network, Stage, Term
from reludiff.question import Within
from tests.campaign.case import Case, farthest
from tests.campaign.families import pick
from tests.oracles import curves, generators
from tests.oracles.generators import normal

_KINDS = sorted({*curves.SMOOTH, *curves.RATIONAL} - {"linear", "relu"})
_PARTIAL = ("log", "sqrt", "rsqrt", "reciprocal")


def _stage(bias, activation=None, **weights):
    """`of_2=[[3.0]]` reads value 2 with that matrix."""
    terms = (Term(int(name.removeprefix("of_")), Dense(w)) for name, w in weights.items())
    return Stage(tuple(terms), np.array(bias, float), activation)


def _range(rng, kind, widths):
    """Ends in a curve's domain, mostly near where it bends."""
    start = rng.normal() * pick(rng, (0.3, 2.0, 2.0, 10.0))
    width = rng.random() * pick(rng, widths)
    if kind not in _PARTIAL:
        return np.array([start - width / 2, start + width / 2])
    ends = abs(start) * pick(rng, (1, 1, 1e-3)) + np.array([0, width])
    return -ends[::-1] if kind == "reciprocal" and start < 0 else ends


def lines(rng):
    """Any curve against a line with its chord's slope, so that an edge of its band is the bound."""
    kind = pick(rng, _KINDS)
    curve, ends = nn.CURVES[kind](), _range(rng, kind, (0.01, 1.0, 4.0, 12.0, 40.0))
    chord = (np.diff(curve(ends)) / np.diff(ends)).item()
    slope, side = pick(rng, (chord, chord, chord, 0.0)), pick(rng, (-2, 2))
    gaps = curve(z := np.linspace(*ends, 99)) - slope * z
    b = Network(1, (_stage([0], curve, of_0=[[1.0]]), _stage([0], of_1=[[1.0]])))
    a = Network(1, (_stage([gaps.mean() + side * np.ptp(gaps)], of_0=[[slope]]),))
    a, b = pick(rng, ((a, b), (b, a)))
    box = Box(ends[:1], ends[1:])
    return Case(a, b, [box], [farthest(rng, a, b, box, 7)], pick(rng, ("real",) * 4 + ("float32",)))


def planes(rng):
    """f(z + delta) - f(z), less the plane that fits it best: all that is left is the slack.

    The inputs are z and delta, so each point of the two ranges is reached.
    """
    kind = pick(rng, _KINDS)
    curve, z = nn.CURVES[kind](), _range(rng, kind, (0.01, 0.3, 1.0, 6.0))
    size = pick(rng, (1e-6, 1e-3, 0.3)) * (np.abs(z).min() if kind in _PARTIAL else 1)
    delta = size * (rng.uniform(-1, 1) + pick(rng, (0, 0, 0.01, 1)) * np.array([-1, 1]))
    box = Box([z[0], delta[0]], [z[1], delta[1]])

    x = generators.points_in(rng, box, 32)
    d = curve(x.sum(axis=1)) - curve(x[:, 0])
    plane = np.linalg.lstsq(x - x.mean(axis=0), d - d.mean())[0] * (rng.random() < 0.9)
    left = d - x @ plane
    offset = pick(rng, (-2, 2)) * np.ptp(left) - left.mean()

    def side(on_delta):
        first = _stage([0], curve, of_0=[[1.0, on_delta]])
        return Network(
            2, (first, _stage([on_delta * offset], of_0=[-on_delta * plane], of_1=[[1]]))
        )

    a, b = side(0.0), side(1.0)
    options = {"depth": pick(rng, (0, 0, 0, 2))}
    question = Within(1e-12) if rng.random() < 0.15 else None
    return Case(a, b, [box], [farthest(rng, a, b, box, 6)], question=question, options=options)


def domains(rng):
    """An argument that only just keeps to its domain, or leaves it on a sliver of the box.

    The networks may be the same, and the neuron may count for nothing in the output, or reach it
    through a curve whose values are bounded whatever it reads.
    """
    function = pick(rng, (*_PARTIAL, -2.0, 1.5, -0.5, 0.3))
    function = nn.CURVES[function]() if function in _PARTIAL else nn.Power(function)
    inputs = pick(rng, (1, 1, 2, 9))
    centre = np.round(16 * rng.normal(size=inputs)) / 16
    # It is a corner, the middle, or a place that no search tries early.
    box = Box(centre - pick(rng, (0, 0.5, 0.3, 0.3)), centre + 0.5)
    margins = np.array([0, 0, 1, 1, 1, -1, -1]) * 2.0 ** -pick(rng, (2, 2, 10, 30, 50))
    margin, weight = pick(rng, margins), pick(rng, (1.0, 1.0, 1.0, 0.0))
    bowl = pick(rng, (nn.Square(), nn.Relu(), nn.LeakyRelu(-1.0)))  # each is zero at the centre
    last = pick(rng, (None, nn.Tanh()))

    def network(margin, weight):
        stages = (
            _stage(-centre, bowl, of_0=np.eye(inputs)),
            _stage([margin], function, of_1=np.ones((1, inputs))),
            _stage([0], last, of_2=[[weight]]),
        )
        return Network(inputs, stages)

    a = network(margin, weight)
    b = pick(rng, (a, network(pick(rng, (margin, 0.25)), weight + normal(rng, (), 0.01))))
    a, b = pick(rng, ((a, b), (b, a)))
    points = [centre, box.upper, farthest(rng, a, b, box, 1)]
    if margin < 0 and function.domain == "other than zero":  # the pole is beside the centre
        reach = (-margin) ** 0.5 if isinstance(bowl, nn.Square) else -margin
        points.append(np.clip(centre + reach * np.eye(inputs)[0], box.lower, box.upper))
    question = pick(rng, (None, Within(1e-6), Within(1e100), Within(1e100)))
    return Case(a, b, [box], points, pick(rng, ("real", "real", "float32")), question)
