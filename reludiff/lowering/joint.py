"""Two networks as one list of stages with paired neurons: what the native core bounds."""

from __future__ import annotations

from typing import NamedTuple

from reludiff.lowering.form import Kind, Noise
from reludiff.network import LinearMap
from reludiff.support.arrays import Floats


class JointTerm(NamedTuple):
    """Both networks' maps of one earlier value. None is the zero map.

    Where both are given they differ in `weights` alone: two matrices of one shape, or two stencils
    with equal `taps`, `kernel_of` and `taps_of`.
    """

    source: int
    a: LinearMap | None
    b: LinearMap | None


class JointStage(NamedTuple):
    """A stage of A and one of B with the same width and activation, neuron against neuron.

    Attributes:
        shared: Both sides are one and the same computation, noise included, so that they never
            differ. Each term then has `a is b`, the biases and noises are equal, and each source is
            the input or another shared stage.
        known_a, known_b: Each side's `PlainStage.known`.
    """

    terms: tuple[JointTerm, ...]
    bias_a: Floats
    bias_b: Floats
    kind: Kind
    noise_a: Noise | None
    noise_b: Noise | None
    shared: bool
    known_a: Floats | None = None
    known_b: Floats | None = None


class Joint(NamedTuple):
    """The last stage's two sides are the outputs of A and of B, in their own order."""

    input_size: int
    stages: tuple[JointStage, ...]

    @property
    def widths(self) -> list[int]:
        """The size of each value: the input, then each stage."""
        return [self.input_size, *(len(stage.bias_a) for stage in self.stages)]
