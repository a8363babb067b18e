"""What the tests of the engine share: small pairs, and calls on one thread that cannot hang."""

from fractions import Fraction
from functools import partial

import numpy as np

from reludiff.claim.constraints import Halfspace
from reludiff.claim.query import make_query
from reludiff.claim.region import Box
from reludiff.engine.cases import first_bounds
from reludiff.engine.problem import Settings, make_problem
from reludiff.engine.search import Start
from reludiff.engine.search.local import local_search
from reludiff.network import Network, Softmax, Stage, Stencil, Term
from reludiff.question import Within
from reludiff.workflows import api
from tests.limits import HANG
from tests.oracles import exact, generators

METHODS = ("auto", "reludiff", "reluval", "deeppoly")
PASSES = ("combined", "forward", "backward")
# On small networks: intervals alone, generators that are merged or refused, and all of them.
CAPACITIES = (0.0, 3e-6, 3e-5, 3e-4, 3e-3, 64.0)
STRATEGIES = [
    *({"method": method} for method in METHODS[1:]),
    *({"branching": branching} for branching in ("auto", "inputs", "neurons")),
]

verify = partial(api.verify, threads=1, timeout=HANG)
bound = partial(api.bound, threads=1, timeout=HANG)


def name_of(options):
    return "-".join(map(str, options.values()))


def problem_of(a, b, region, question=None, method="auto", **options):
    return make_problem(make_query(a, b, region, question or Within(1.0), options), method)


def cube(size, radius=1.0):
    return Box(np.full(size, -radius), np.full(size, radius))


def at_least(factors, threshold):
    terms = tuple((i, Fraction(c)) for i, c in enumerate(np.ravel(factors).tolist()) if c)
    return Halfspace(terms, Fraction(threshold))


def searched(problem, **settings):
    start = Start.at_roots(first_bounds(problem.table, len(problem.lower)))
    with local_search(problem, Settings(**settings), start) as search:
        while (status := search.wait(HANG)) == "news":
            pass
        assert status == "finished"
        return search.state()


def close_pair(seed, sizes, amount=1e-2):
    """A ReLU chain, and a copy with each weight moved by about this share of itself."""
    rng = np.random.default_rng(seed)
    a = generators.random_mlp(rng, sizes)
    return a, generators.perturbed(rng, a, amount)


def linear(weights, bias):
    return Network.dense([weights], [bias])


def classifier(logits, *after, groups=((0, 1),)):
    first = Stage((Term(0, Stencil.identity(len(logits))),), np.array(logits), Softmax(groups))
    return Network(len(logits), (first, *after))


def differences(a, b, x):
    """B - A at one input, exactly."""
    return [q - p for p, q in zip(exact.evaluate(a, x), exact.evaluate(b, x), strict=True)]


def is_inside(x, box):
    return bool(((box.lower <= x) & (x <= box.upper)).all())


def assert_falsified(result, a, b, box):
    """The witness lies in the box, and the networks differ there by epsilon or more, exactly."""
    assert (result.verdict, result.reason) == ("falsified", None)
    x, output_a, output_b, _ = result.counterexample
    apart = differences(a, b, x)
    assert is_inside(x, box)
    assert max(abs(apart[output]) for output in result.outputs) >= result.epsilon
    assert np.allclose([output_a, output_b], [a(x), b(x)], 1e-4, 1e-4)
