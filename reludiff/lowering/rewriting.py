"""Rewrite a network in the plain form, with every rounding carried as noise."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import assert_never

import numpy as np

from reludiff.lowering import float32, functions, piecewise, trees
from reludiff.lowering.builder import Builder
from reludiff.lowering.execution import GATED_LIMIT, execution_noise, share_of_argument
from reludiff.lowering.forks import fork_noises
from reludiff.lowering.form import Noise, PlainNetwork, PlainStage
from reludiff.lowering.fusion import fusion_noises
from reludiff.lowering.masks import masked_softmax, unmasked
from reludiff.lowering.noise import (
    bias_magnitude,
    disturbed,
    error,
    in_turn,
    shifted,
    without_terms,
)
from reludiff.lowering.norms import normalise
from reludiff.lowering.products import Factor, product
from reludiff.lowering.rescaling import dynamic_quantize
from reludiff.lowering.roundings import Pin, quantised, rounded
from reludiff.lowering.signs import is_root, needs_signs, unsigned_sums
from reludiff.network import (
    Activation,
    Arithmetic,
    Clip,
    Curve,
    DynamicQuantize,
    Elu,
    LeakyRelu,
    LogSoftmax,
    MaxPool,
    Near,
    Network,
    Normalise,
    Power,
    Product,
    Quantize,
    Relu,
    Round,
    Softmax,
    Stage,
    Term,
    ToInteger,
)
from reludiff.network.stages import is_copy
from reludiff.support.arrays import Floats


def lower(
    network: Network,
    arithmetic: Arithmetic = "real",
    least: Floats | None = None,
    pins: Mapping[Stage, Pin] | None = None,
) -> PlainNetwork:
    """Return a plain network that can give whatever `network` gives in this arithmetic.

    It need do so only for inputs that are no smaller than `least`, in the region of `pins`.
    """
    if arithmetic == "real" and all(stages := list(map(_as_it_is, network.stages))):
        return PlainNetwork(network.input_size, tuple(filter(None, stages)))
    with np.errstate(all="ignore"):
        return _Rewriter(network, arithmetic == "float32", least, pins or {}).run()


def _as_it_is(stage: Stage) -> PlainStage | None:
    curve = stage.activation
    if stage.tolerance or not isinstance(curve, Curve | None) or is_root(curve):
        return None
    return PlainStage(stage.terms, stage.bias, curve.kind if curve else "linear", None)


class _Rewriter:
    def __init__(
        self, network: Network, in_float32: bool, least: Floats | None, pins: Mapping[Stage, Pin]
    ) -> None:
        self.multiplies = any(isinstance(s.activation, Product | Normalise) for s in network.stages)
        # Networks with no product keep their masks, and so the numbering that stored proofs use.
        self.network, self.masks = unmasked(network) if self.multiplies else (network, {})
        network = self.network
        self.in_float32 = in_float32
        self.pins = {} if self.masks else pins  # which are about sums that hold their masks
        self.builder = Builder(network.input_size)
        self.values = {0: 0}  # the plain network's number for each of the network's values
        self.readers = Counter(term.source for stage in network.stages for term in stage.terms)
        self.forks = fork_noises(network) if in_float32 else {}
        self.fusions = fusion_noises(network) if in_float32 else {}
        self.unsigned = unsigned_sums(network, least, in_float32) if needs_signs(network) else []
        signs = zip(network.stages, self.unsigned, strict=False)
        self.on_signed = {stage.activation for stage, unsigned in signs if not unsigned.all()}

    def run(self) -> PlainNetwork:
        builder, size = self.builder, self.network.input_size
        if self.in_float32:
            inputs = builder.mix("linear", (0, 1.0))._replace(noise=float32.input_noise(size))
            self.values[0] = builder.add(inputs)
        done = 0
        while done < len(self.network.stages):
            if mask := self.masks.get(stage := self.network.stages[done]):
                done += 1
                value = masked_softmax(builder, self._sums(stage), mask)
                self.values[done] = self._executed(value, stage.activation)
                continue
            sums, activation, done = self._merged_from(done)
            if is_root(activation):
                least = np.where(self.unsigned[done - 1], 0.0, -np.inf)
                sums = sums._replace(known=np.stack([least, np.full(len(least), np.inf)], axis=1))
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
                    sums = rounded(sums, stage.activation, self.in_float32)
                rounded_to = stage.activation.to
            elif isinstance(grid := stage.activation, Quantize):
                if pending:
                    grid = Quantize(grid.scale, np.maximum(grid.lowest, 0), grid.highest)
                pin, has_relu = self.pins.get(stage), pending is not None
                sums, pending = quantised(sums, grid, self.in_float32, pin, has_relu), grid
            else:
                pending = stage.activation or pending
        return sums, pending, len(stages)

    def _can_merge(self, k: int, pending: Activation | None) -> bool:
        """Whether stage k can join the one before it, whose activation is still to come.

        Rounding and quantising are monotone and keep zero, so they commute with a ReLU.
        """
        stage = self.network.stages[k]
        if self.readers[k] != 1 or not is_copy(stage.terms, k) or stage in self.masks:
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
        read = (self.network.stages[source - 1].activation for source, _ in stage.terms if source)
        if any(isinstance(activation, Normalise) for activation in read):
            # A kernel may first add the shift to the scaled mean, which rounds it once more.
            noise = in_turn(noise, error(magnitude, of_terms=float32.gamma(2)))
        return in_turn(self.forks.get(stage), in_turn(self.fusions.get(stage), noise))

    def _activate(self, sums: PlainStage, activation: Activation | None) -> int:
        builder = self.builder
        if self.in_float32 and (share := share_of_argument(activation)):
            z = builder.add(disturbed(sums, error(sums.bias, sum_limit=GATED_LIMIT)))
            exact = self._exact_activation(builder.mix("linear", (z, 1.0)), activation)
            result = builder.mix("linear", (exact, 1.0))
            value = builder.add(result._replace(terms=result.terms + builder.share_of(z, share)))
        else:
            value = self._exact_activation(sums, activation)
        return self._executed(value, activation)

    def _executed(self, value: int, activation: Activation | None) -> int:
        """Add a runtime's error to an activation's exact result."""
        builder, last = self.builder, self.builder.stages[value - 1]
        noise = execution_noise(activation, 0 * last.bias) if self.in_float32 else None
        if noise is None:
            # A product would square what intervals lose on a gate such as HardSigmoid.
            if self.multiplies and isinstance(activation, Clip) and last.kind == "linear":
                builder.know(value, activation.lower, activation.upper)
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
            case DynamicQuantize():
                return dynamic_quantize(builder, sums, activation not in self.on_signed)
            case ToInteger():
                return piecewise.to_integer(builder, sums, activation)
            case MaxPool():
                return trees.max_pool(builder, sums, activation.windows)
            case Softmax():
                return trees.softmax(builder, sums, activation.groups)
            case LogSoftmax():
                return trees.log_softmax(builder, sums, activation.groups)
            case Near():
                return functions.near(builder, sums, activation)
            case Elu():
                return functions.elu(builder, sums, activation)
            case Power():
                return functions.power(builder, sums, activation.exponent)
            case Product():
                z = builder.add(sums)
                return product(builder, *(Factor(z, side) for side in activation.pairs.T))
            case Normalise():
                return normalise(builder, sums, activation, self.in_float32)
        assert_never(activation)


def _only_copies(stage: Stage) -> bool:
    """Whether a stage whose map is the identity adds nothing to it, not even an error."""
    hidden = stage.bias_magnitude is not None and stage.bias_magnitude.any()
    return not (stage.bias.any() or hidden or stage.tolerance or stage.roundings)
