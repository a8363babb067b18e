"""Execute a Network as a float32 runtime might, one IEEE operation at a time."""

from fractions import Fraction
from itertools import product
from typing import NamedTuple

from tests.oracles import exact

_TINY = Fraction(2) ** -126


class Runtime(NamedTuple):
    """How sums are ordered, and whether products are fused, subnormals flushed, Rounds skipped."""

    order: str = "forward"
    fma: bool = False
    flush: bool = False
    skips_rounds: bool = False


ORDERS = ("forward", "backward", "largest first", "sorted", "tree")
RUNTIMES = [Runtime(*choice) for choice in product(ORDERS, *[(False, True)] * 3)]


def execute(network, x, runtime):
    """The outputs, as Fractions. Raises OverflowError where a value overflows."""
    values = [[_stored(v, runtime) for v in exact.fractions(x)]]
    for stage in network.stages:
        pairs = exact.operands(stage.terms, stage.width, values)
        rows = zip(exact.fractions(stage.bias), pairs, strict=True)
        sums = [_sum([(bias, 1), *row], runtime) for bias, row in rows]
        values.append([_stored(v, runtime) for v in _activate(stage.activation, sums, runtime)])
    return values[-1]


def _stored(value, runtime):
    value = exact.rounded(Fraction(value), "float32")
    return Fraction(0) if runtime.flush and abs(value) < _TINY else value


def _sum(pairs, runtime):
    terms = [_stored(weight, runtime) * value for weight, value in pairs]
    if not runtime.fma or runtime.order == "tree":
        terms = [_stored(term, runtime) for term in terms]
    if runtime.order == "tree":
        while len(terms) > 1:
            terms = [_stored(sum(terms[i : i + 2]), runtime) for i in range(0, len(terms), 2)]
    elif runtime.order == "backward":
        terms.reverse()
    elif runtime.order != "forward":
        terms.sort(key=abs if runtime.order == "largest first" else None, reverse=True)
    total = Fraction(0)
    for term in terms:
        total = _stored(total + term, runtime)
    return total


def _activate(activation, sums, runtime):
    name = type(activation).__name__
    if name == "Round" and runtime.skips_rounds:
        return sums
    if name in ("LeakyRelu", "Clip", "Quantize"):
        constants = [array.astype("float32") for array in vars(activation).values()]
        activation = type(activation)(*constants)
    if name == "Quantize":
        scales = exact.fractions(activation.scale) * (1 if activation.scale.ndim else len(sums))
        sums = [_stored(z / scale, runtime) * scale for z, scale in zip(sums, scales, strict=True)]
    return exact.activate(activation, sums)
