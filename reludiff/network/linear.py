"""Linear maps between flat vectors: a dense matrix, or a stencil that shares its weights."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from reludiff.support.arrays import Floats, Indices, frozen

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_PATCH_ENTRIES = 1 << 22  # how many gathered inputs a stencil holds at once


class Dense:
    """A matrix: `weights[i, j]` joins input j to output i."""

    def __init__(self, weights: ArrayLike) -> None:
        self.weights = frozen(weights)
        if self.weights.ndim != 2:
            raise ValueError("a dense map needs a matrix")
        self.output_size: int = self.weights.shape[0]
        self.input_size: int = self.weights.shape[1]

    @property
    def fan_in(self) -> int:
        """How many products each output sums."""
        return self.input_size

    def __call__(self, x: Floats) -> Floats:
        """Map (n, inputs) to (n, outputs), in the precision of `x`."""
        return x @ self.weights.T.astype(x.dtype, copy=False)

    def transposed(self, y: Floats) -> Floats:
        """Map (n, outputs) back to (n, inputs), as a gradient travels."""
        return y @ self.weights

    def with_weights(self, weights: ArrayLike) -> Dense:
        """Return the same structure with other weights."""
        return Dense(weights)

    def matrix(self) -> Floats:
        """Return the map as an (outputs, inputs) matrix."""
        return self.weights


class Stencil:
    """A sparse map whose outputs share kernels and lists of inputs.

    Output i is the sum over k of `weights[kernel_of[i], k] * x[taps[taps_of[i], k]]`, where a tap
    of -1 reads zero. A convolution has one kernel per output channel and one list of taps per
    position and group. Pooling, scaling, padding and every change of layout fit the same form.
    """

    def __init__(
        self,
        weights: ArrayLike,
        taps: ArrayLike,
        kernel_of: ArrayLike,
        taps_of: ArrayLike,
        input_size: int,
    ) -> None:
        self.weights = frozen(weights)
        self.taps: Indices = frozen(taps, np.int32)
        self.kernel_of: Indices = frozen(kernel_of, np.int32)
        self.taps_of: Indices = frozen(taps_of, np.int32)
        self.input_size = int(input_size)
        self.output_size = len(self.kernel_of)
        if not (
            self.weights.ndim == self.taps.ndim == 2
            and self.weights.shape[1] == self.taps.shape[1]
            and self.kernel_of.shape == self.taps_of.shape == (self.output_size,)
            and _within(self.taps, -1, self.input_size)
            and _within(self.kernel_of, 0, len(self.weights))
            and _within(self.taps_of, 0, len(self.taps))
        ):
            raise ValueError("a stencil's arrays do not fit together")

    @classmethod
    def selection(cls, indices: ArrayLike, input_size: int, factors: ArrayLike = 1.0) -> Stencil:
        """Output i is `factors[i] * x[indices[i]]`, or zero where the index is -1."""
        taps = np.reshape(indices, (-1, 1))
        weights = np.reshape(factors, (-1, 1))
        rows = np.arange(len(taps))
        return cls(weights, taps, rows if len(weights) > 1 else 0 * rows, rows, input_size)

    @classmethod
    def identity(cls, size: int, factors: ArrayLike = 1.0) -> Stencil:
        """Output i is `factors[i] * x[i]`."""
        return cls.selection(np.arange(size), size, factors)

    @property
    def fan_in(self) -> int:
        """How many products each output sums."""
        return int(self.taps.shape[1])

    def __call__(self, x: Floats) -> Floats:
        """Map (n, inputs) to (n, outputs), in the precision of `x`."""
        kernels = self.weights.astype(x.dtype, copy=False)
        padded = np.concatenate([x, np.zeros((len(x), 1), x.dtype)], axis=1)
        most_pairs_are_used = len(self.taps) * len(kernels) <= 4 * self.output_size
        by_patches = most_pairs_are_used and self.fan_in > 1
        if by_patches:  # one matrix product of all lists with all kernels, from which outputs pick
            taps, picked = self.taps, self.taps_of.astype(np.intp) * len(kernels) + self.kernel_of
        else:
            taps, kernels = self.taps.take(self.taps_of, 0), kernels.take(self.kernel_of, 0)
        step = max(1, _PATCH_ENTRIES // max(1, taps.size))
        result = np.empty((len(x), self.output_size), x.dtype)
        for start in range(0, len(x), step):
            patches = padded[start : start + step].take(taps, 1)
            if by_patches:
                sums = patches.reshape(-1, self.fan_in) @ kernels.T
                result[start : start + step] = sums.reshape(len(patches), -1).take(picked, 1)
            else:
                result[start : start + step] = np.einsum("nik,ik->ni", patches, kernels)
        return result

    def transposed(self, y: Floats) -> Floats:
        """Map (n, outputs) back to (n, inputs), as a gradient travels."""
        bins = self.taps[self.taps_of].ravel() + 1
        weights = self.weights[self.kernel_of]
        result = np.empty((len(y), self.input_size))
        for i, row in enumerate(y):
            result[i] = np.bincount(bins, (row[:, None] * weights).ravel(), self.input_size + 1)[1:]
        return result

    def with_weights(self, weights: ArrayLike) -> Stencil:
        """Return the same structure with other weights."""
        changed = copy.copy(self)
        changed.weights = frozen(weights)
        if changed.weights.shape != self.weights.shape:
            raise ValueError("a stencil's arrays do not fit together")
        return changed

    def matrix(self) -> Floats:
        """Return the map as an (outputs, inputs) matrix. Repeated taps add up, which may round."""
        matrix = np.zeros((self.output_size, self.input_size + 1))
        rows = np.arange(self.output_size)[:, None]
        np.add.at(matrix, (rows, self.taps[self.taps_of]), self.weights[self.kernel_of])
        return matrix[:, :-1]


LinearMap: TypeAlias = Dense | Stencil


def _within(indices: Indices, low: int, end: int) -> bool:
    return indices.size == 0 or bool(low <= indices.min() and indices.max() < end)
