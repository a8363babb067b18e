"""Where an error floor comes from, and the same pair of networks without their roundings."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

import numpy as np

from reludiff.claim.query import Query
from reludiff.claim.question import HowFar
from reludiff.claim.result import FloorPart
from reludiff.engine.sensitivity import slopes_at, spacing, through
from reludiff.engine.verdict import Outcome
from reludiff.network import Clip, Network, Quantize, Rounding, Stage, ToInteger


def weights_alone(query: Query) -> Query:
    """Ask how far apart the networks are if they round nothing. A quantiser still clips."""
    a, b = (replace(n, stages=tuple(map(_unrounded, n.stages)), model=None) for n in query[2:])
    return query._replace(a=a, b=b, given=(a, b)).with_claim(question=HowFar(), arithmetic="real")


def floor_parts(query: Query, outcome: Outcome) -> tuple[FloorPart, ...]:
    """Share out the floor at its own point, on the output whose bound is the largest.

    Each rounding is put at its limit, and weighed by its effect to first order.
    """
    (problem, state, _), region = outcome, query.claim.region
    root = int(state.witness_roots[-1])
    point = region.roots[root].lower.copy()
    point[problem.free] = state.witnesses[-1]
    (x,) = region.inputs_at(point[None])
    weights = np.zeros(query.a.output_size)
    weights[query.claim.outputs[state.bounds.argmax() // 2]] = 1.0
    plain, shares = weights_alone(query), defaultdict[int, float](float)
    with np.errstate(all="ignore"):
        of_weights = abs(float((plain.b(x) - plain.a(x)) @ weights))
        for network in filter(_rounds, (query.a, query.b)):
            sums, slopes = slopes_at(network, x, weights)
            for k, stage in enumerate(network.stages):
                if isinstance(rounding := stage.activation, Rounding):
                    effects = np.abs(through(rounding, sums[k], slopes[k + 1]))
                    layer = sum(first <= k for first in network.layers) - 1
                    shares[layer] += float(effects @ spacing(rounding, sums[k])) * _limit(rounding)
    parts = [FloorPart("weights", None, of_weights)]
    parts += [FloorPart("inputs", None, shares.pop(-1))] if -1 in shares else []
    parts += [FloorPart("layer", layer, shares[layer]) for layer in sorted(shares)]
    rest = state.floor - sum(part.amount for part in parts)
    return (*parts, FloorPart("rest", None, max(rest, 0.0))) if np.isfinite(rest) else ()


def _limit(rounding: Rounding) -> float:
    """In steps."""
    return 1.0 if isinstance(rounding, ToInteger) and rounding.direction != "Round" else 0.5


def _rounds(network: Network) -> bool:
    return any(isinstance(stage.activation, Rounding) for stage in network.stages)


def _unrounded(stage: Stage) -> Stage:
    if isinstance(grid := stage.activation, Quantize):
        return replace(stage, activation=Clip(grid.lowest * grid.scale, grid.highest * grid.scale))
    return replace(stage, activation=None) if isinstance(grid, Rounding) else stage
