"""An attack on networks that round, whose roundings the core's own attack cannot see.

Each input is put just beside a boundary of its rounding, on the side that the gradient favours, so
that those errors all add up. Later roundings cannot be steered, so small moves draw them afresh.
"""

from __future__ import annotations

import numpy as np

from reludiff.claim.query import Query
from reludiff.claim.question import Avoids, SameClass, Within, epsilon_of
from reludiff.claim.region import Box, Region
from reludiff.engine.leads import best_class, lead_in_b
from reludiff.engine.margins import margins_at
from reludiff.engine.sensitivity import slopes_at, spacing
from reludiff.exact.boundaries import source_of
from reludiff.exact.points import work_per_point
from reludiff.network import Network, Quantize, Round
from reludiff.support.arrays import Floats

# So many rounds of plain runs, of about so many multiplications each.
_ROUNDS, _ROUND_WORK, _MOST_RUNS = 5, 1 << 25, 256

_MOST_SETTLED = 8  # of a round's points, since each is brought inside constraints exactly

_REDRAWN = 0.25  # the share of the inputs that go to another boundary in the first round


def lined_up(query: Query, point: Floats, root: int) -> Floats:
    """Return a point of the root where the networks seem further apart, or nearer a violation."""
    region, rng = query.claim.region, np.random.default_rng(0)
    box, count = region.roots[root], min(_MOST_RUNS, _ROUND_WORK // work_per_point(query) + 1)
    with np.errstate(all="ignore"):
        aims = _aims(query, point, box) if hasattr(region, "boxes") else []
        starts = [point, *(aim.best_among(near) for aim in aims for near in aim.neighbourhoods)]
        scores = _scores(query, np.array(starts), root)
        first = int(scores.argmax())  # a NaN counts as largest
        point, score = starts[first], scores[first]
        for done in range(_ROUNDS):
            if first:
                aim = aims[(first - 1) // len(aims[0].neighbourhoods)]
                points = aim.redrawn(point, rng.random((count, box.size)), _REDRAWN / 2**done)
            else:
                reach = (box.upper - box.lower) / 4**done
                points = point + reach * rng.uniform(-1, 1, (count, box.size))
            points = region.nearest(np.clip(points, box.lower, box.upper))
            if region.constraints:
                points = _inside(region, points, root, point)
            scores = _scores(query, points, root)
            if not scores.max() <= score:
                point, score = points[scores.argmax()], scores.max()
    return point


def _inside(region: Region, points: Floats, root: int, otherwise: Floats) -> Floats:
    settled = (region.settled(point, root) for point in points[:_MOST_SETTLED])
    return np.array([otherwise if point is None else point for point in settled])


def _scores(query: Query, points: Floats, root: int) -> Floats:
    """The largest difference or, if that is not the question, how near a violation is."""
    claim, x = query.claim, query.claim.region.inputs_at(points)
    if isinstance(claim.question, Within | Avoids) and epsilon_of(claim.question) is None:
        return -margins_at(query, x, root)
    a, b = (network(x, claim.arithmetic)[:, claim.outputs] for network in (query.a, query.b))
    if not isinstance(claim.question, SameClass):
        return np.asarray(np.abs(b - a).max(axis=1))
    return -lead_in_b(a, b, claim.question)


class _Aim:
    """To first order, the score moves with `of_inputs` @ x + `of_errors` @ (round(x) - x)."""

    def __init__(
        self, rounding: Round | Quantize, of_inputs: Floats, of_errors: Floats, x: Floats, box: Box
    ) -> None:
        self._rounding, self._of_inputs, self._of_errors = rounding, of_inputs, of_errors
        self._box = box
        self.neighbourhoods = [x], [x, box.lower, box.upper]

    def best_among(self, centres: list[Floats]) -> Floats:
        """Give each input the best of the centres and of the boundaries around them."""
        options = np.array([*centres, *(self._beside(x, k) for x in centres for k in (-1, 1))])
        gains = self._of_inputs * options + self._of_errors * (self._rounding(options) - options)
        return np.asarray(options[gains.argmax(axis=0), range(options.shape[1])])

    def redrawn(self, x: Floats, draws: Floats, share: float) -> Floats:
        """Move some inputs by a whole step, which keeps their errors, if the box has room."""
        step = spacing(self._rounding, x)
        moved = np.where(draws < share / 2, x - step, x + step)
        fits = (self._box.lower <= moved) & (moved <= self._box.upper)
        # With no room, an input gives up its error, so fewer of those move.
        return np.where(fits & (draws < share), moved, np.where(draws > 1 - share / 8, moved, x))

    def _beside(self, x: Floats, side: int) -> Floats:
        """The float32 next to the boundary on this side of x, that is rounded the favoured way."""
        boundary = self._rounding(x[None])[0] + side * spacing(self._rounding, x) / 2
        beside = boundary + np.sign(self._of_errors) * 2.0**-21 * np.abs(boundary)
        return np.clip(beside.astype(np.float32), self._box.lower, self._box.upper)


def _aims(query: Query, x: Floats, box: Box) -> list[_Aim]:
    """One for each way in which the score may rise, if just one network rounds its inputs."""
    claim, a, b = query.claim, query.a, query.b
    first_a, first_b = _input_rounding(a), _input_rounding(b)
    if (rounding := first_b or first_a) is None or (first_a and first_b):
        return []
    of_a, of_b = (network(x)[list(claim.outputs)] for network in (a, b))
    weights, outputs = np.zeros(b.output_size), np.array(claim.outputs)
    if isinstance(question := claim.question, SameClass):
        pick, sign = best_class(of_a, question), -1.0 if question.argmin else 1.0
        rival = np.where(np.arange(len(of_b)) == pick, -np.inf, sign * of_b).argmax()
        weights[outputs[pick]], weights[outputs[rival]] = -sign, sign
        in_b = slopes_at(b, x, weights).of_values[0]
        return [_Aim(rounding, in_b, in_b if first_b else -in_b, x, box)]
    aims = []
    # Floats err in proportion to their size, so the largest output may overtake the worst one.
    for output in dict.fromkeys(outputs[np.abs([of_b - of_a, of_a]).argmax(axis=1)]):
        weights = (np.arange(b.output_size) == output).astype(float)
        in_a, in_b = (slopes_at(network, x, weights).of_values[0] for network in (a, b))
        of_errors = in_b if first_b else -in_a
        aims += [_Aim(rounding, way * (in_b - in_a), way * of_errors, x, box) for way in (1, -1)]
    return aims


def _input_rounding(network: Network) -> Round | Quantize | None:
    """The rounding that the inputs meet first, if it treats them all alike."""
    for k, stage in enumerate(network.stages):
        if (copied := source_of(stage)) is None or copied[0] != k:
            break
        rounding = stage.activation
        if isinstance(rounding, Round) or (
            isinstance(rounding, Quantize) and not rounding.scale.ndim
        ):
            return rounding
        if rounding:
            break
    return None
