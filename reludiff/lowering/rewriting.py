"""Rewrite a network in the plain form, with every rounding carried as noise."""

from __future__ import annotations

from collections import Counter
from typing import assert_never

import numpy as np

from reludiff.lowering import float32, piecewise, trees
from reludiff.lowering.builder import Builder
from reludiff.lowering.forks import fork_noises
from reludiff.lowering.form import Noise, PlainNetwork, PlainStage
from reludiff.lowering.fusion import fusion_noises
from reludiff.lowering.noise import (
    bias_magnitude,
    disturbed,
    error,
    in_turn,
    padded,
    shifted,
    without_terms,
)
from reludiff.network import (
    Activation,
    Arithmetic,
    Clip,
    Curve,
    Elu,
    LeakyRelu,
    LogSoftmax,
    MaxPool,
    Network,
    Normalise,
    Power,
    Product,
    Quantize,
    Relu,
    Round,
    Softmax,
    Softplus,
    Stage,
    Term,
)
from reludiff.network.stages import is_copy
from reludiff.support.arrays import Floats
from reludiff.support.errors import InputError


def lower(network: Network, arithmetic: Arithmetic = "real") -> PlainNetwork:
    """Return a plain network that can give whatever `network` gives in this arithmetic."""
    for stage in network.stages:
        if isinstance(new := stage.activation, Elu | Power | Product | Normalise) or (
            isinstance(new, Curve) and new.kind not in ("relu", "sigmoid", "tanh", "softplus")
        ):
            raise InputError(f"{network.name}: {type(new).__name__} cannot be verified yet")
    if arithmetic == "real" and all(stages := list(map(_as_it_is, network.stages))):
        return PlainNetwork(network.input_size, tuple(filter(None, stages)))
    with np.errstate(all="ignore"):
        return _Rewriter(network, arithmetic == "float32").run()


def _as_it_is(stage: Stage) -> PlainStage | None:
    curve = stage.activation
    if stage.tolerance or not isinstance(curve, Curve | None):
        return None
    return PlainStage(stage.terms, stage.bias, curve.kind if curve else "linear", None)


class _Rewriter:
    def __init__(self, network: Network, in_float32: bool) -> None:
        self.network = network
        self.in_float32 = in_float32
        self.builder = Builder(network.input_size)
        self.values = {0: 0}  # the plain network's number for each of the network's values
        self.readers = Counter(term.source for stage in network.stages for term in stage.terms)
        self.forks = fork_noises(network) if in_float32 else {}
        self.fusions = fusion_noises(network) if in_float32 else {}

    def run(self) -> PlainNetwork:
        builder, size = self.builder, self.network.input_size
        if self.in_float32:
            rounded = builder.mix("linear", (0, 1.0))._replace(noise=float32.input_noise(size))
            self.values[0] = builder.add(rounded)
        done = 0
        while done < len(self.network.stages):
            sums, activation, done = self._merged_from(done)
            self.values[done] = self._activate(sums, activation)
        return PlainNetwork(size, tuple(builder.stages))

    def _merged_from(self, start: int) -> tuple[PlainStage, Activation | None, int]:
        """Merge a stage with those after it that only add a constant, round or activate.

        Returns the sums, the activation left to apply to them, and the value that this gives.
        """
        stages = self.network.stages
        sums = self._sums(stages[start])
        pending: Activation | None = None
        rounded_to = None
        for k in range(start, len(stages)):
            stage = stages[k]
            if k > start and not self._can_merge(k, pending):
                return sums, pending, k
            if k > start and not _only_copies(stage):
                noise = self._sum_noise(stage)
                sums = shifted(sums, stage.bias)
                sums = disturbed(sums, noise and without_terms(noise, stage.bias))
                rounded_to = None
            if isinstance(stage.activation, Round):
                # Rounding twice to one format is rounding once, whichever a runtime skips.
                if stage.activation.to != rounded_to:
                    sums = disturbed(sums, _rounding_noise(stage.activation, sums.bias))
                rounded_to = stage.activation.to
            elif isinstance(stage.activation, Quantize) and pending:
                grid = stage.activation
                pending = Quantize(grid.scale, np.maximum(grid.lowest, 0), grid.highest)
            else:
                pending = stage.activation or pending
        return sums, pending, len(stages)

    def _can_merge(self, k: int, pending: Activation | None) -> bool:
        """Whether stage k can join the one before it, whose activation is still to come.

        Rounding and quantising are monotone and keep zero, so they commute with a ReLU.
        """
        stage = self.network.stages[k]
        if self.readers[k] != 1 or not is_copy(stage.terms, k):
            return False
        then = stage.activation
        commutes = isinstance(then, Round) or (
            isinstance(then, Quantize) and then.highest.min() >= 0
        )
        return pending is None or (isinstance(pending, Relu) and commutes and _only_copies(stage))

    def _sums(self, stage: Stage) -> PlainStage:
        terms = tuple(Term(self.values[source], linear) for source, linear in stage.terms)
        for source, linear in terms:
            if self.in_float32 and float32.is_subnormal(linear.weights).any():
                zeros = np.zeros(linear.input_size)
                self.builder.disturb(source, error(zeros, sum_limit=float32.CEILING))
        return PlainStage(terms, stage.bias, "linear", self._sum_noise(stage))

    def _sum_noise(self, stage: Stage) -> Noise | None:
        magnitude = bias_magnitude(stage)
        folding = error(magnitude, of_terms=stage.tolerance) if stage.tolerance else None
        if not self.in_float32:
            return folding
        noise = in_turn(folding, float32.sum_noise(stage, magnitude))
        return in_turn(self.forks.get(stage), in_turn(self.fusions.get(stage), noise))

    def _activate(self, sums: PlainStage, activation: Activation | None) -> int:
        builder = self.builder
        value = self._exact_activation(sums, activation)
        last = builder.stages[value - 1]
        noise = _execution_noise(activation, 0 * last.bias) if self.in_float32 else None
        if noise is None:
            return value
        if last.kind != "linear":
            value = builder.add(builder.mix("linear", (value, 1.0)))
        builder.disturb(value, noise)
        return value

    def _exact_activation(self, sums: PlainStage, activation: Activation | None) -> int:
        builder = self.builder
        match activation:
            case None | Round():  # a rounding has become noise by now
                return builder.add(sums)
            case Curve():
                return builder.add(sums._replace(kind=activation.kind))
            case LeakyRelu():
                return piecewise.leaky_relu(builder, sums, activation.slopes)
            case Clip():
                return piecewise.clip(builder, sums, activation.lower, activation.upper)
            case Quantize():
                return piecewise.quantize(builder, sums, activation)
            case MaxPool():
                return trees.max_pool(builder, sums, activation.windows)
            case Softmax():
                return trees.softmax(builder, sums, activation.groups)
            case LogSoftmax():
                return trees.log_softmax(builder, sums, activation.groups)
            case Elu() | Power() | Product() | Normalise():
                raise NotImplementedError
        assert_never(activation)


def _only_copies(stage: Stage) -> bool:
    """Whether a stage whose map is the identity adds nothing to it, not even an error."""
    hidden = stage.bias_magnitude is not None and stage.bias_magnitude.any()
    return not (stage.bias.any() or hidden or stage.tolerance or stage.roundings)


def _rounding_noise(rounding: Round, bias: Floats) -> Noise:
    """Cover rounding to nearest, flushing a subnormal result to zero, and doing neither."""
    return error(
        bias,
        of_sum=rounding.unit_roundoff,
        absolute=rounding.smallest_normal,
        sum_limit=rounding.largest,
    )


def _execution_noise(activation: Activation | None, zeros: Floats) -> Noise | None:
    """Bound what a float32 activation adds to its exact result.

    One that only selects (Relu, MaxPool) adds nothing: `sum_noise` covers a flushed operand.
    """
    match activation:
        case None | MaxPool() | Round():
            return None
        case Relu():
            return None
        case Softplus():
            return float32.result_noise(zeros, 4, float32.ALLOWANCE)
        case Curve():
            return error(zeros, absolute=float32.ALLOWANCE)
        case Elu() | Power() | Product() | Normalise():
            raise NotImplementedError
        case Softmax() | LogSoftmax():
            summing = 2 * activation.groups.shape[1] * float32.UNIT
            return float32.result_noise(zeros, 4, float32.ALLOWANCE + summing)
        case LeakyRelu():
            return _product_noise(activation.slopes, zeros)
        case Quantize():
            return _product_noise(activation.scale, zeros)
        case Clip():
            ends = np.concatenate([activation.lower, activation.upper], axis=None)
            if not float32.is_float32(ends) or float32.is_subnormal(ends).any():
                return float32.result_noise(zeros, 2)
            return None
    assert_never(activation)


def _product_noise(factors: Floats, zeros: Floats) -> Noise:
    """Bound storing a constant factor and multiplying by it. One out of range allows no proof."""
    if float32.is_subnormal(factors).any() or np.abs(factors).max() >= float32.HUGE:
        return error(zeros, sum_limit=0.0)
    return float32.result_noise(zeros, 3, padded(float32.TINY * np.abs(factors)))
