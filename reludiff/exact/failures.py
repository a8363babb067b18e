"""Where a network gives no number: a value overflows, or an argument leaves its domain."""

from __future__ import annotations

import numpy as np

from reludiff.claim.result import Overflow
from reludiff.exact.enclosure import enclose_all
from reludiff.network import Activation, Arithmetic, Curve, Network, Normalise, Power, Round, Stage
from reludiff.network.curves import stays_inside
from reludiff.support.arrays import Floats


def first_overflow(a: Network, b: Network, x: Floats, arithmetic: Arithmetic) -> Overflow | None:
    """Return where a network first gives no number at x. The reals themselves never overflow."""
    for side, network in zip("AB", (a, b), strict=True):
        values = network.trace(x, arithmetic)
        for k in [k for k, value in enumerate(values[1:]) if not np.isfinite(value).all()][:1]:
            stage = network.stages[k]
            undefined = _is_undefined(stage, values)
            if undefined or arithmetic == "float32" or isinstance(stage.activation, Round):
                layers = [number for number, first in enumerate(network.layers) if first <= k]
                return Overflow(side, max(layers, default=None), stage.name, x, undefined)
    return None


def doubtful_stages(
    network: Network, lower: Floats, upper: Floats, arithmetic: Arithmetic
) -> list[Stage]:
    """Return the stages that intervals on a box leave in doubt of their domain, or else all that
    have one: rounding may then be what takes an argument out."""
    partial = [stage for stage in network.stages if _is_partial(stage.activation, arithmetic)]
    if not partial:
        return []
    with np.errstate(all="ignore"):
        values = enclose_all(network, (lower / 2 + upper / 2)[None], upper / 2 - lower / 2)[1:]
    radii = {stage: radius for stage, (_, radius) in zip(network.stages, values, strict=True)}
    return [stage for stage in partial if not np.isfinite(radii[stage]).all()] or partial


def _is_partial(activation: Activation | None, arithmetic: Arithmetic) -> bool:
    if isinstance(activation, Normalise):  # in float32 its variance may cancel to below zero
        return not activation.epsilon or (activation.centred and arithmetic == "float32")
    return isinstance(activation, Curve | Power) and activation.domain != "any"


def _is_undefined(stage: Stage, values: list[Floats]) -> bool:
    """Whether a stage that gave no number had sums outside its domain."""
    with np.errstate(all="ignore"):
        activation, sums = stage.activation, stage.sums(values)
    if not np.isfinite(sums).all():
        return False
    if isinstance(activation, Curve | Power):
        return not stays_inside(activation.domain, sums, sums).all()
    return _is_partial(activation, "real")
