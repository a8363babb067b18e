"""Rational evaluation of each network form, written from the definitions alone.

Results are exact, except that smooth activations are good to about 100 digits.
"""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from tests.oracles import curves

_FORMATS = {"float16": (11, -14, 15), "bfloat16": (8, -126, 127), "float32": (24, -126, 127)}


class Layer(NamedTuple):
    """One stage at one input: before and after the activation."""

    sums: list
    values: list


def fractions(values):
    return [Fraction(value) for value in np.ravel(values).tolist()]


def rows(linear):
    """For each output of a linear map, its (weight, input index) pairs."""
    weights = linear.weights.tolist()
    if not hasattr(linear, "taps"):
        return [[(w, j) for j, w in enumerate(row)] for row in weights]
    taps = linear.taps.tolist()
    return [
        [(w, j) for w, j in zip(weights[kernel], taps[position], strict=True) if j >= 0]
        for kernel, position in zip(linear.kernel_of, linear.taps_of, strict=True)
    ]


def operands(terms, width, values):
    """For each neuron, the (weight, value) pairs that it multiplies and adds."""
    pairs = [[] for _ in range(width)]
    for source, linear in terms:
        assert (linear.output_size, linear.input_size) == (width, len(values[source]))
        for mine, row in zip(pairs, rows(linear), strict=True):
            mine += [(Fraction(w), values[source][j]) for w, j in row if w]
    return pairs


def evaluate(network, x):
    """The outputs of a Network. Raises OverflowError at an overflow, or outside a domain."""
    return trace(network, x)[-1].values


def trace(network, x):
    """Each stage of a Network, with its stored weights taken as exact."""
    values, layers = [fractions(x)], []
    for stage in network.stages:
        pairs = operands(stage.terms, stage.width, values)
        bias = fractions(stage.bias)
        sums = [b + sum(w * v for w, v in row) for b, row in zip(bias, pairs, strict=True)]
        values.append(activate(stage.activation, sums))
        layers.append(Layer(sums, values[-1]))
    return layers


def trace_plain(plain, x, share=None, as_stated=False):
    """Each stage of a PlainNetwork.

    `share(stage, neuron)` in [-1, 1] says how much of its bound each noise takes; by default none.
    `as_stated` holds it to its binades, and moves it to a whole step and into a known range.
    Raises OverflowError past a noise's limits.
    """
    values, layers = [fractions(x)], []
    for k, (terms, bias, kind, noise, known, *_) in enumerate(plain.stages):
        sums = []
        for i, row in enumerate(operands(terms, len(bias), values)):
            total = Fraction(bias[i]) + sum(w * v for w, v in row)
            if noise and (share or (as_stated and (noise.step or known is not None))):
                most = noise_bound(noise, i, sum(abs(w * v) for w, v in row), abs(total))
                most -= _spared_by_binades(noise.binades, abs(total)) if as_stated else 0
                ends = total - most, total + most
                total += Fraction(share(k, i) if share else 0) * most
                if as_stated:
                    total = _as_stated(total, ends, noise.step, None if known is None else known[i])
            sums.append(total)
        values.append([curves.value(kind, z) for z in sums])
        layers.append(Layer(sums, values[-1]))
    return layers


def _spared_by_binades(binades, size):
    """How much less than its share of a sum all the roundings of that sum can err by."""
    if not (binades.roundings and size):
        return 0
    unit = Fraction(binades.unit)
    power = Fraction(2) ** (size.numerator.bit_length() - size.denominator.bit_length())
    power /= 2 if power > size else 1
    return binades.roundings * (
        unit * size - max(unit * power / 2, min(size - power, unit * power))
    )


def _as_stated(total, ends, step, known):
    least, most = ends
    if step := Fraction(step):
        least, most = -(-least // step) * step, most // step * step
        total = round(total / step) * step
    if known is not None:
        total = Fraction(min(max(total, float(known[0])), float(known[1])))
    return min(max(total, least), most)


def trace_joint(joint, x, share_a=None, share_b=None, as_stated=False):
    """A's and B's side of each stage of a Joint. Shared stages take `share_a` on both sides."""

    def share_on_b(k, i):
        chosen = share_a if joint.stages[k].shared else share_b
        return chosen(k, i) if chosen else 0

    return (
        trace_plain(side(joint, "a"), x, share_a, as_stated),
        trace_plain(side(joint, "b"), x, share_on_b if share_a or share_b else None, as_stated),
    )


class _Plain(NamedTuple):
    input_size: int
    stages: list


def side(joint, which):
    """One side ("a" or "b") of a Joint, in the shape of a PlainNetwork."""
    stages = []
    for stage in joint.stages:
        terms = [(term.source, getattr(term, which)) for term in stage.terms]
        terms = [term for term in terms if term[1] is not None]
        bias, noise, known = (getattr(stage, f"{f}_{which}") for f in ("bias", "noise", "known"))
        stages.append((terms, bias, stage.kind, noise, known))
    return _Plain(joint.input_size, stages)


def reach(plain, x):
    """A (lower, upper) pair around all that the noises can make of each output, by intervals.

    Of the turns of curves it knows only the square's, so any other is for narrow ranges.
    """
    values = [[(v, v) for v in fractions(x)]]
    for terms, bias, kind, noise, *_ in plain.stages:
        ends = []
        for i, row in enumerate(operands(terms, len(bias), values)):
            products = [sorted((w * low, w * high)) for w, (low, high) in row]
            low, high = (Fraction(bias[i]) + sum(p[end] for p in products) for end in (0, 1))
            size = sum(max(-p[0], p[1]) for p in products)
            radius = noise_bound(noise, i, size, max(-low, high)) if noise else 0
            low, high = low - radius, high + radius
            inner = [curves.value(kind, z) for z in (low, min(max(low, Fraction(0)), high), high)]
            ends.append((min(inner), max(inner)))
        values.append(ends)
    return values[-1]


def noise_bound(noise, i, size_of_products, size_of_sum):
    size = size_of_products + Fraction(noise.bias_magnitude[i])
    if size >= noise.terms_limit or size_of_sum >= noise.sum_limit:
        raise OverflowError
    relative = Fraction(noise.of_terms) * size + Fraction(noise.of_sum) * size_of_sum
    return relative + Fraction(noise.absolute[i])


def rounded(value, to):
    """The nearest value of a floating-point format, ties to even."""
    bits, lowest, highest = _FORMATS[to]
    top, bottom = value.as_integer_ratio()
    exponent = top.bit_length() - bottom.bit_length()
    exponent -= abs(top) << max(-exponent, 0) < bottom << max(exponent, 0)
    spacing = max(exponent, lowest) - bits + 1
    up, down = max(spacing, 0), max(-spacing, 0)
    steps, rest = divmod(top << down, bottom << up)
    steps += 2 * rest + steps % 2 > bottom << up
    if steps.bit_length() + spacing > highest + 1:
        raise OverflowError
    return Fraction(steps << up, 1 << down)


def activate(activation, sums):
    def each(*arrays):
        columns = [np.broadcast_to(array, len(sums)).tolist() for array in arrays]
        exact = [[Fraction(v) if math.isfinite(v) else v for v in column] for column in columns]
        return zip(sums, *exact, strict=True)

    match name := type(activation).__name__:
        case "NoneType":
            return sums
        case "LeakyRelu":
            return [z if z > 0 else z * slope for z, slope in each(activation.slopes)]
        case "Clip":
            return [min(max(z, lo), hi) for z, lo, hi in each(activation.lower, activation.upper)]
        case "Quantize":
            grid = each(activation.scale, activation.lowest, activation.highest)
            return [step * min(max(round(z / step), lo), hi) for z, step, lo, hi in grid]
        case "ToInteger":
            whole = {"Floor": math.floor, "Ceil": math.ceil, "Round": round}[activation.direction]
            return [Fraction(whole(z)) for z in sums]
        case "DynamicQuantize":
            step = Fraction(max(0, *sums) - min(0, *sums), 255) or Fraction(1)
            zero = round(-min(0, *sums) / step)
            return [step * (min(max(round(z / step) + zero, 0), 255) - zero) for z in sums]
        case "Round":
            return [rounded(z, activation.to) for z in sums]
        case "MaxPool":
            return [max(sums[j] for j in window) for window in activation.windows]
        case "Elu":
            alpha, scale = Fraction(activation.alpha), Fraction(activation.scale)
            below = [curves.value("elu", z / Fraction(activation.stretch)) for z in sums]
            return [scale * (z if z > 0 else alpha * e) for z, e in zip(sums, below, strict=True)]
        case "Power":
            return [curves.power(z, activation.exponent) for z in sums]
        case "Product":
            return [sums[i] * sums[j] for i, j in activation.pairs]
        case "Normalise":
            result = list(sums)
            for group in activation.groups:
                mean = sum(sums[j] for j in group) / len(group) if activation.centred else 0
                variance = sum((sums[j] - mean) ** 2 for j in group) / len(group)
                factor = curves.value("rsqrt", variance + Fraction(activation.epsilon))
                for j in group:
                    result[j] = (sums[j] - mean) * factor
            return result
        case "Softmax" | "LogSoftmax":
            result = list(sums)
            for group in activation.groups:
                top = max(sums[j] for j in group)
                powers = [curves.value("exp", sums[j] - top) for j in group]
                total, logarithm = sum(powers), curves.value("log", sum(powers))
                for j, power in zip(group, powers, strict=True):
                    result[j] = power / total if name == "Softmax" else sums[j] - top - logarithm
            return result
    return [curves.value(activation.kind, z) for z in sums]
