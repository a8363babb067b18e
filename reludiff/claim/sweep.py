"""Regions with few parameters: samples under brightness, contrast and other directions."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from reludiff.claim.region import Box, Region, add_down, add_up, brackets
from reludiff.network import Clip, Dense, LinearMap, Stage, Stencil, Term
from reludiff.support.arrays import Floats, bracket, frozen
from reludiff.support.errors import InputError
from reludiff.support.text import counted

if TYPE_CHECKING:
    from reludiff.claim.perturbation import Perturbation
    from reludiff.claim.result import Parameters

MAX_SAMPLES = 1024  # in one union
MAX_WEIGHTS = 1 << 26  # inputs times the parameters that move all of them

_LARGEST = 1e100  # so that no product or sum here overflows
_FEW_OFFSETS = 64  # up to so many, the map is a plain matrix


class Sweep(Region):
    """For each sample s with the exact mean m, every real

        clip(s + brightness + contrast * (s - m) + the sum of factor * direction + offsets)

    Its `roots` are boxes of parameters, one for each sample. The parameters are, as far as they
    are in use: the brightness, the directions' factors, a contrast for each sample, in a union a
    weight for each sample, and the offsets of the inputs that have a radius. In a sample's root
    its own weight is 1, and the weights and contrasts of the others are 0.
    """

    has_parameters = True
    _unit = 1.0  # what a point's brightness and offsets count in

    def __init__(self, samples: Floats, perturbation: Perturbation, description: str) -> None:
        self.samples, self.perturbation = frozen(samples), perturbation
        self.description, self.outputs, self.arithmetic = description, None, None
        count, size = len(samples), self.samples[0].size
        if not size or not perturbation.has_parameters:
            raise InputError("the region has no inputs, or no parameters")
        self._flat = self.samples.reshape(count, size)
        self._directions = perturbation.directions_for(self.samples.shape[1:])
        self._radii = perturbation.radius_for(self.samples.shape[1:])
        self._offset_inputs = np.flatnonzero(np.broadcast_to(brackets(self._radii)[1], size))
        sizes = {
            "brightness": int(bool(perturbation.brightness)),
            "directions": len(self._directions),
            "contrast": count * bool(perturbation.contrast),
            "sample": count * (count > 1),
            "offsets": len(self._offset_inputs),
        }
        starts = np.cumsum([0, *sizes.values()]).tolist()
        self._places = dict(zip(sizes, map(range, starts, starts[1:]), strict=False))
        self._check_limits()
        self.roots = tuple(map(self._root, range(count)))
        self._hulls = [self._hull(root) for root in range(count)]

    @property
    def boxes(self) -> tuple[Box, ...]:  # type: ignore[override]
        raise AttributeError(f"the region ({self.description}) is no union of boxes of inputs")

    @property
    def hulls(self) -> tuple[Box, ...]:
        return tuple(self._hulls)

    @property
    def shapes(self) -> set[tuple[int, ...]]:
        return {self.samples.shape[1:], self._directions.shape[1:], np.shape(self._radii)} - {()}

    def parts(self) -> Iterator[Region]:
        for sample in self.samples:
            yield type(self)(sample[None], self.perturbation, self.description)

    def arrays(self) -> dict[str, Floats]:
        """Return, flat, what defines the region beside its perturbation's terms."""
        arrays: dict[str, Floats] = {"samples": self._flat}
        if isinstance(self._radii, np.ndarray):
            arrays["radii"] = self._radii.ravel()
        if len(self._directions):
            arrays["directions"] = self._directions.reshape(-1, self.size)
        return arrays

    def definition(self) -> list[Any]:
        arrays = self.arrays()
        head = self.perturbation.terms(), {name: each.shape for name, each in arrays.items()}
        own = np.concatenate([[*json.dumps(head).encode()], *arrays.values()], axis=None)
        return [own, *self._definition_of_constraints()]

    def inputs_at(self, points: Floats) -> Floats:
        (stage, _), (low, high) = self._unclipped, self.perturbation.ends
        return stage([points]).clip(float(low), float(high))

    def input_at(self, point: Floats, root: int) -> tuple[Floats, Floats]:
        lower, upper = self._clipped(*self._ends(root, point, point))
        return lower + (upper - lower) / 2, 2 * (upper - lower)

    def parameters_at(self, point: Floats, root: int, x: Floats) -> Parameters:
        amounts = self._amounts(point)
        own = {name: amounts[place] for name, place in self._places.items() if place}
        exact, doubt = self.input_at(point, root)
        found: Parameters = {"sample": root} if "sample" in own else {}
        if "brightness" in own:
            found["brightness"] = float(own["brightness"][0])
        if "contrast" in own:
            found["contrast"] = float(own["contrast"][root])
        if "directions" in own:
            found["directions"] = own["directions"]
        if "offsets" in own:
            found["offsets"] = np.bincount(self._offset_inputs, own["offsets"], self.size)
        return found | {"rounding": float((np.abs(x - exact) + doubt).max())}

    def point_of(self, x: Floats, parameters: Parameters | None) -> tuple[Floats, int]:
        if parameters is None:
            raise InputError(f"the result is not of this region ({self.description})")
        root = parameters.get("sample", 0)
        point = self.roots[root].lower.copy()
        for name, place in self._places.items():
            if place and name != "sample":
                at = place[root] if name == "contrast" else place
                value = parameters[name]
                point[at] = value[self._offset_inputs] if name == "offsets" else value
        return point, root

    def name_of(self, index: int) -> str:
        name, place = next(item for item in self._places.items() if index in item[1])
        if name == "offsets":
            return f"offset of input {self._offset_inputs[place.index(index)]}"
        return f"direction {place.index(index)}" if name == "directions" else name

    def first_stage(self, inputs: Floats) -> tuple[Stage, Floats]:
        """Return the stage that makes these inputs of the parameters, and how far off it can be.

        A clip moves nothing by more than its sums or its ends do, so their errors add up.
        """
        (stage, error), (low, high) = self._unclipped, map(brackets, self.perturbation.ends)
        reach = [self._ends(k, box.lower, box.upper) for k, box in enumerate(self.roots)]
        lower = low[0] if any((ends[0] < low[1]).any() for ends in reach) else -math.inf
        upper = high[1] if any((ends[1] > high[0]).any() for ends in reach) else math.inf
        for end, (below, above) in ((lower, low), (upper, high)):
            if math.isfinite(end):
                error = add_up(error, above - below)
        clip = Clip(lower, upper) if math.isfinite(lower) or math.isfinite(upper) else None
        term = Term(0, self._map(inputs))
        return Stage((term,), stage.bias[inputs], clip, "region", is_layer=False), error[inputs]

    def _amounts(self, point: Floats) -> Floats:
        """A point's parameters, in the units of the inputs."""
        return point

    def _check_limits(self) -> None:
        count, columns = len(self.samples), self._places["offsets"].start
        if count > MAX_SAMPLES or max(self._flat.shape[1], count) * columns > MAX_WEIGHTS:
            raise InputError(
                f"{counted(count, 'sample')} with {counted(columns, 'parameter')} are too many for "
                f"one region: the limits are {MAX_SAMPLES:,} samples, and {MAX_WEIGHTS:,} for the "
                "inputs times the parameters"
            )
        amounts = self.perturbation.brightness, self.perturbation.contrast, self._radii
        numbers = self._flat, self._directions, *(brackets(each)[1] for each in amounts)
        if not all((np.abs(each) < _LARGEST).all() for each in numbers):
            raise InputError(f"a sample and what moves it must be finite, and below {_LARGEST:g}")

    def _root(self, root: int) -> Box:
        places, count = self._places, self._places["offsets"].stop
        inner, outer = np.zeros((2, count))
        for at, amount in (
            (places["brightness"], self.perturbation.brightness),
            (places["directions"], 1),
            (places["contrast"][root : root + 1], self.perturbation.contrast),
        ):
            inner[at], outer[at] = brackets(amount)
        for reach, radii in zip((inner, outer), brackets(self._radii), strict=True):
            reach[places["offsets"]] = np.ravel(radii)[self._offset_inputs % np.size(radii)]
        middle = np.zeros(count)
        middle[places["sample"][root : root + 1]] = 1
        return Box(middle - outer, middle + outer, (middle - inner, middle + inner))

    def _hull(self, root: int) -> Box:
        box = self.roots[root]
        lower, upper = self._ends(root, box.lower, box.upper)
        low, high = map(brackets, self.perturbation.ends)
        for i in np.flatnonzero((upper < low[0]) | (lower > high[1])):
            which = f" of sample {root}" * (len(self.roots) > 1)
            raise InputError(
                f"input {i}{which} is {self._flat[root, i]:g}, and never comes within "
                f"[{low[0]:g}, {high[1]:g}]"
            )
        return Box(*self._clipped(lower, upper))

    def _clipped(self, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        low, high = map(brackets, self.perturbation.ends)
        return np.clip(lower, low[0], high[0]), np.clip(upper, low[1], high[1])

    @cached_property
    def _deviations(self) -> tuple[Floats, Floats]:
        """Floats below and above each s - m."""
        below, above = np.array([bracket(_mean(sample)) for sample in self._flat]).T[..., None]
        return add_down(self._flat, -above), add_up(self._flat, -below)

    def _ends(self, root: int, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        """Enclose the sums before the clip, on a part of a root. What is exact stays so."""
        places, ones = self._places, np.ones(self._flat.shape[1])
        columns = [(j, [ones]) for j in places["brightness"]]
        columns += [
            (j, [each.ravel()])
            for j, each in zip(places["directions"], self._directions, strict=True)
        ]
        for j in places["contrast"][root : root + 1]:
            columns.append((j, [each[root] for each in self._deviations]))
        least, most = self._flat[root].copy(), self._flat[root].copy()
        for j, weights in columns:
            products = [_product(w, end) for w in weights for end in {lower[j], upper[j]}]
            least = add_down(least, np.min([below for below, _ in products], axis=0))
            most = add_up(most, np.max([above for _, above in products], axis=0))
        moved = self._offset_inputs
        least[moved] = add_down(least[moved], lower[places["offsets"]])
        most[moved] = add_up(most[moved], upper[places["offsets"]])
        return least, most

    @cached_property
    def _unclipped(self) -> tuple[Stage, Floats]:
        """The sums, and how far off they are: a contrast's weight is the float below s - m."""
        size, places = self._flat.shape[1], self._places
        error = np.zeros(size)
        if places["contrast"]:
            below, above = self._deviations
            width = add_up(above, -below).max(axis=0)
            error = _product(width, brackets(self.perturbation.contrast)[1])[1]
        bias = np.zeros(size) if places["sample"] else self._flat[0]
        return Stage((Term(0, self._map(np.arange(size))),), bias), error

    def _map(self, inputs: Floats) -> LinearMap:
        places, size = self._places, self._flat.shape[1]
        rows = [np.full((len(places["brightness"]), size), self._unit)]
        rows += [self._directions.reshape(-1, size)]
        rows += [self._deviations[0]] if places["contrast"] else []
        rows += [self._flat] if places["sample"] else []
        weights, offsets = np.concatenate(rows).T[inputs], places["offsets"]
        own = np.full(size, -1)
        own[self._offset_inputs] = offsets
        if len(offsets) <= _FEW_OFFSETS:
            is_own = own[inputs, None] == np.array(offsets)
            return Dense(np.hstack([weights, self._unit * is_own]))
        each = np.arange(len(inputs))
        taps = np.column_stack([np.tile(np.arange(offsets.start), (len(inputs), 1)), own[inputs]])
        weights = np.column_stack([weights, self._unit * (own[inputs] >= 0)])
        return Stencil(weights, taps, each, each, offsets.stop)


def _mean(values: Floats) -> Fraction:
    """`fsum` rounds once, so summing again with its result taken away gives what it lost."""
    terms, total = values.tolist(), Fraction(0)
    while part := math.fsum(terms):
        total += Fraction(part)
        terms.append(-part)
    return total / len(values)


def _product(weights: Floats, factor: float) -> tuple[Floats, Floats]:
    """Return floats on either side of each product. That of two float32 values is exact."""
    with np.errstate(all="ignore"):
        product = weights * factor
        is_exact = (weights.astype(np.float32) == weights) & (float(np.float32(factor)) == factor)
        is_exact |= (weights == 0) | (np.abs(weights) == 1) | (abs(factor) in (0, 1))
        below, above = (np.nextafter(product, end) for end in (-np.inf, np.inf))
    return np.where(is_exact, product, below), np.where(is_exact, product, above)
