"""The weights with which both networks read an earlier layer: matrices, or stencils.

Either kind holds A's and B's `weights` along a first axis. A product is given one side's, or
anything of that shape, such as their magnitudes. It adds up each weight * value once, in some
order, and otherwise only zeros. Vectors are rows: (count, neurons).
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from reludiff.network import LinearMap, Stencil
from reludiff.support.arrays import Floats, Indices

SMALL = 1 << 18  # a stencil is quicker as a matrix, if that has no more entries than this
_PATCH_ENTRIES = 1 << 16  # that are gathered at a time, so that they stay in the cache


class Matrices(NamedTuple):
    weights: Floats  # (2, outputs, inputs)

    @property
    def fan_in(self) -> int:
        """The most products in one output. `fan_out` is the most that one input enters."""
        return int(self.weights.shape[2])

    @property
    def fan_out(self) -> int:
        return int(self.weights.shape[1])

    def reached_from(self, inputs: Indices) -> Indices:
        """Return a mask that holds every output which reads one of these inputs."""
        return np.ones(self.fan_out, bool)

    def reading(self, inputs: Indices) -> Matrices:
        """Keep these distinct inputs, as if all others were zero."""
        return Matrices(self.weights.take(inputs, 2))

    def writing(self, outputs: Indices) -> Matrices:
        """Keep these distinct outputs."""
        return Matrices(self.weights.take(outputs, 1))

    def forward(self, weights: Floats, on_inputs: Floats) -> Floats:
        return on_inputs @ weights.T

    def backward(self, weights: Floats, on_outputs: Floats) -> Floats:
        return on_outputs @ weights


class Stencils(NamedTuple):
    """The same for stencils. Output i is kernel `kernel_of[i]` on the list of taps `list_of[i]`.

    Attributes:
        weights: (2, kernels, fan_in)
        taps: (lists, fan_in) inputs. The one past the last reads zero.
        is_full: Each pair of a kernel and a list serves at most one output, and many do, as in a
            convolution. So all are computed. Otherwise output i has list i to itself.
    """

    weights: Floats
    taps: Indices
    kernel_of: Indices
    list_of: Indices
    inputs: int
    is_full: bool

    @property
    def fan_in(self) -> int:
        return int(self.taps.shape[1])

    @property
    def fan_out(self) -> int:
        uses = np.bincount(self.list_of, minlength=len(self.taps))
        return int(self._by_input(self.taps, np.repeat(uses, self.fan_in)).max())

    def reached_from(self, inputs: Indices) -> Indices:
        is_given = np.zeros(self.inputs + 1, bool)
        is_given[inputs] = True
        return np.asarray(is_given.take(self.taps).any(axis=1)).take(self.list_of)

    def reading(self, inputs: Indices) -> Stencils:
        places = np.full(self.inputs + 1, len(inputs))
        places[inputs] = np.arange(len(inputs))
        return self._replace(taps=places.take(self.taps), inputs=len(inputs))

    def writing(self, outputs: Indices) -> Stencils:
        lists, list_of = self.list_of[outputs], np.arange(len(outputs))
        if self.is_full:
            lists, list_of = np.unique(lists, return_inverse=True)
        taps = self.taps.take(lists, 0)
        return self._replace(taps=taps, kernel_of=self.kernel_of[outputs], list_of=list_of)

    def forward(self, weights: Floats, on_inputs: Floats) -> Floats:
        count = len(on_inputs)
        values = np.zeros((self.inputs + 1, count))
        values[:-1] = on_inputs.T
        sums = np.empty((len(self.taps), len(weights) if self.is_full else 1, count))
        step = 1 + _PATCH_ENTRIES // (self.fan_in * count)
        for first in range(0, len(self.taps), step):
            lists = slice(first, first + step)
            kernels = weights if self.is_full else weights[self.kernel_of[lists], None]
            np.matmul(kernels, values.take(self.taps[lists], 0), out=sums[lists])
        return (sums[self.list_of, self.kernel_of] if self.is_full else sums[:, 0]).T

    def backward(self, weights: Floats, on_outputs: Floats) -> Floats:
        """One row at a time, since each is zero outside a window of its own."""
        on_inputs = np.empty((len(on_outputs), self.inputs))
        on_sums = np.zeros((len(self.taps), len(weights) if self.is_full else 0))
        for row, coefficients in enumerate(on_outputs):
            if self.is_full:
                on_sums[self.list_of, self.kernel_of] = coefficients
                lists = np.flatnonzero(on_sums.any(axis=1))
                on_taps = on_sums.take(lists, 0) @ weights
            else:
                lists = np.flatnonzero(coefficients != 0)
                on_taps = coefficients[lists, None] * weights.take(self.kernel_of[lists], 0)
            on_inputs[row] = self._by_input(self.taps.take(lists, 0), on_taps)
        return on_inputs

    def _by_input(self, taps: Indices, on_taps: Floats) -> Floats:
        """Add up, for each input, the entries of the taps that read it."""
        return np.bincount(taps.ravel(), on_taps.ravel(), self.inputs + 1)[:-1]


Maps = Matrices | Stencils


def maps_of(a: LinearMap | None, b: LinearMap | None) -> Maps:
    """Put together two maps that differ in their weights alone. One may be None, for zero."""
    given = a or b
    assert given is not None
    if isinstance(given, Stencil) and not _is_small(given):
        return _stencils(given, _stacked(a.weights if a else 0.0, b.weights if b else 0.0))
    return Matrices(_stacked(a.matrix() if a else 0.0, b.matrix() if b else 0.0))


def _stacked(a: Floats | float, b: Floats | float) -> Floats:
    return np.stack(np.broadcast_arrays(a, b))


def _is_small(stencil: Stencil) -> bool:
    """One that reads an input twice stays a stencil, since adding the two weights would round."""
    if stencil.input_size * stencil.output_size > SMALL:
        return False
    taps = np.sort(stencil.taps)
    return not ((taps[:, 1:] == taps[:, :-1]) & (taps[:, 1:] >= 0)).any()


def _stencils(stencil: Stencil, weights: Floats) -> Stencils:
    inputs, outputs, kernels = stencil.input_size, stencil.output_size, len(stencil.weights)
    taps = np.where(stencil.taps < 0, inputs, stencil.taps).astype(np.intp)
    kernel_of, list_of = stencil.kernel_of.astype(np.intp), stencil.taps_of.astype(np.intp)
    is_distinct = len(np.unique(list_of * kernels + kernel_of)) == outputs
    if is_distinct and len(taps) < outputs and len(taps) * kernels <= 4 * outputs:
        return Stencils(weights, taps, kernel_of, list_of, inputs, True)
    return Stencils(weights, taps[list_of], kernel_of, np.arange(outputs), inputs, False)
