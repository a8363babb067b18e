"""A case that is made of files, and what onnxruntime says of it. Nothing here imports reludiff."""

import contextlib
import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from tests.campaign.families import pick

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime as ort

LEVELS = sorted(ort.GraphOptimizationLevel.__members__.values(), key=int)  # the first is none

# What float32 may lose in these small networks, as a share of the outputs' size.
_FLOAT32_SLACK = 2e-4


class Model:
    """A network's file, and the tensor of it that the user looks at.

    Args:
        nnet: The text of the file, if that is a `.nnet` which computes what `graph` does.
        on_grid: The tensor's values are rounded, so that its ties are ties in the reals too.
    """

    def __init__(self, graph, tensor=None, nnet=None, on_grid=False):
        self.graph, self.nnet, self.on_grid = graph, nnet, on_grid
        self.tensor = tensor or graph.graph.output[0].name
        self._sessions = {}

    def __repr__(self):
        return self.nnet or f"{self.tensor} of {onnx.printer.to_text(self.graph)}"

    def save(self, stem):
        path = stem.with_suffix(".nnet" if self.nnet else ".onnx")
        path.write_bytes(self.nnet.encode() if self.nnet else self.graph.SerializeToString())
        return path

    def run(self, points, level=LEVELS[0]):
        """A row of the tensor's values for each row of inputs."""
        return self._run_in(self._session(level), points)

    def run_with_every_rounding(self, points):
        """onnxruntime skips the roundings between float16 nodes, and ONNX's own evaluator none."""
        halves = (each.data_type == each.FLOAT16 for each in self.graph.graph.initializer)
        if any(halves):
            with contextlib.suppress(NotImplementedError):  # it lacks onnxruntime's own operators
                return self._run_in(ReferenceEvaluator(_in_order(self.graph)), points)
        return self.run(points)

    def _run_in(self, session, points):
        given = self.graph.graph.input[0]
        kind = given.type.tensor_type
        shape = [-1, *(axis.dim_value for axis in kind.shape.dim[1:])]
        x = points.reshape(shape).astype(onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type))
        (y,) = session.run([self.tensor], {given.name: x})
        return y.reshape(len(points), -1).astype(float)

    def _session(self, level):
        if level not in self._sessions:
            shown = onnx.ModelProto()
            shown.CopyFrom(self.graph)
            if self.tensor not in [output.name for output in shown.graph.output]:
                shown.graph.output.add(name=self.tensor)
            options = ort.SessionOptions()
            options.log_severity_level, options.intra_op_num_threads = 4, 1
            options.graph_optimization_level = level
            try:
                self._sessions[level] = ort.InferenceSession(shown.SerializeToString(), options)
            except ort.capi.onnxruntime_pybind11_state.Fail:  # its optimiser breaks a few graphs
                if level == LEVELS[0]:
                    raise
                self._sessions[level] = self._session(LEVELS[0])
        return self._sessions[level]


def _in_order(model):
    """The float16 converter puts its casts last, wherever they are needed."""
    from onnxruntime.transformers.onnx_model import OnnxModel

    copy = OnnxModel(onnx.load_from_string(model.SerializeToString()))
    copy.topological_sort()
    return copy.model


def play_of(original, copy, data):
    """Twice what converting moves the tensor by anywhere in the data, and a few float16 steps.

    Those are steps of the logits where they are larger, since onnxruntime may skip their rounding.
    """
    before, after = original.run(data), copy.run(data)
    moved = np.abs(after - before)
    logits = [node.input[0] for node in original.graph.graph.node if "Softmax" in node.op_type]
    values = before, *(Model(original.graph, name).run(data) for name in logits)
    largest = max(np.abs(each).max() for each in values)
    return 2 * moved[np.isfinite(moved)].max(initial=0) + 2**-8 * largest


class Box(NamedTuple):
    """The ends are float32 values, so that rounding an input keeps it inside."""

    lower: np.ndarray
    upper: np.ndarray

    @classmethod
    def around(cls, centre, radius):
        return cls(*(np.float32(centre + side * radius).astype(float) for side in (-1, 1)))

    def holds(self, x):
        return ((self.lower <= x) & (x <= self.upper)).all()

    def points(self):
        """The centre, some corners and some others; always the same."""
        shares = np.random.default_rng(0).random((64, len(self.lower)))
        shares[0], shares[32:] = 0.5, shares[32:].round()
        return np.clip(np.float32(self.lower + shares * (self.upper - self.lower)), *self)


def as_they_come(outputs):
    return outputs


def softmax(scores):
    powers = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


@dataclass(frozen=True)
class Case:
    """Two models, a region, and a claim as the keyword arguments of `verify` or `bound`.

    Attributes:
        play: How far the roundings that the models state may move the tensors. A counterexample
            may miss by that much, since a runtime may skip one or break a tie the other way.
        probabilities: Gives A's probabilities from its tensor. None if that holds bare logits.
        route: "python", "command" or "batch".
        region: Writes the region into a folder and returns its flags, in place of `--box`.
        unsaid: The parts of the claim that the region's file states, and so no argument does.
        earlier: A case that is first run on the same checkpoint, or the same batch results.
        has_ties: A point lies midway between two steps of B's inputs, so that even a bound under
            `real` may miss a runtime's values by the play.
    """

    a: Model
    b: Model
    boxes: list[Box]
    claim: dict = field(default_factory=dict)
    play: float = 0.0
    probabilities: Callable | None = None
    route: str = "python"
    region: Callable | None = None
    unsaid: tuple[str, ...] = ()
    earlier: "Case | None" = None
    has_ties: bool = False

    def asking(self, **claim):
        return replace(self, claim=self.claim | claim)

    @property
    def points(self):
        return np.vstack([box.points() for box in self.boxes])

    def runs(self, points, as_written=False):
        """A's and B's tensors at each pair of the levels that the claim covers, as `Runs`."""
        is_real = self.claim.get("arithmetic", "real") == "real"
        levels = LEVELS[:1] if is_real or as_written else LEVELS
        ya, yb = ([model.run(points, level) for level in levels] for model in (self.a, self.b))
        ya, yb = np.vstack([y for y in ya for _ in levels]), np.vstack(yb * len(levels))
        return self._as_runs(ya, yb, is_real)

    def replays(self, x):
        """Yield the runs that may bear out what was found at an input."""
        yield self.runs(x, as_written=True)
        if self.play:
            ya, yb = (model.run_with_every_rounding(x) for model in (self.a, self.b))
            yield self._as_runs(ya, yb, is_real=True)

    def _as_runs(self, ya, yb, is_real):
        if self.claim.get("top1") and ya.shape[1] == 1:  # one Sigmoid decides between two classes
            ya, yb = (np.hstack([1 - y, y]) for y in (ya, yb))
        slack = _FLOAT32_SLACK * (1 + np.abs(ya[np.isfinite(ya)]).max(initial=0))
        return Runs(self, ya, yb, slack, (slack + self.play * self.has_ties) * is_real)


class Runs(NamedTuple):
    """Rows of what A and B gave.

    `slack` is how far another float32 execution, or the reals, may be from them. `doubt` is how far
    they may be from what the claim covers: not at all under float32.
    """

    case: Case
    ya: np.ndarray
    yb: np.ndarray
    slack: float
    doubt: float

    @property
    def chosen(self):
        return self.case.claim.get("outputs") or list(range(self.ya.shape[1]))

    def apart(self):
        """The largest difference on the chosen outputs."""
        distances = np.abs(self.yb - self.ya)[:, self.chosen]
        return float(np.where(np.isnan(distances), np.inf, distances).max())

    def confidences(self):
        """A's probability for each chosen class."""
        if self.case.probabilities:
            return self.case.probabilities(self.ya)[:, self.chosen]
        return softmax(self._scores(self.ya))

    def class_changes(self, margin_a, margin_b):
        """For each row and chosen class, whether A picks it and B does not, by these margins."""
        leads_a, leads_b = (_leads(self._scores(y)) for y in (self.ya, self.yb))
        return (leads_a >= margin_a) & (leads_b <= -margin_b)

    def surely_changed(self):
        return self.class_changes(
            *(self.doubt * (not m.on_grid) for m in (self.case.a, self.case.b))
        )

    def break_the_claim(self):
        """Whether the claim is certainly false."""
        return self._violate(self.doubt, self.surely_changed, self.slack + self.case.play)

    def reach_the_confidence(self):
        reached = self.confidences()[_leads(self._scores(self.ya)) > self.doubt]
        return (reached - self.slack - self.case.play >= self.case.claim["confidence"]).any()

    def may_break_the_claim(self):
        room = -self.slack - self.case.play
        return self._violate(room, lambda: self.class_changes(room, room), room)

    def _violate(self, margin, changes, confidence_margin):
        claim = self.case.claim
        if not claim.get("top1"):
            return "epsilon" in claim and self.apart() - margin >= claim["epsilon"]
        if "confidence" not in claim:
            return changes().any()
        return (changes() & (self.confidences() - confidence_margin >= claim["confidence"])).any()

    def _scores(self, y):
        return y[:, self.chosen] * (-1 if self.case.claim.get("argmin") else 1)


def _leads(scores):
    """How far each score is ahead of the best of the others."""
    second, best = np.sort(scores, axis=1)[:, -2:].T[..., None]
    return scores - np.where(scores == best, second, best)


def with_strategy(rng, case):
    """Draw what the family has left open. A depth ends the search, and so no clock does."""
    drawn = {
        "arithmetic": pick(rng, ("real", "float32", "float32")),
        "depth": pick(rng, (0, 2, 4)),
        "attack": bool(rng.random() < 0.5),
    }
    route = "command" if case.region else pick(rng, ("python", "python", "command", "batch"))
    return replace(case, claim=drawn | case.claim, route=route)


def with_some_outputs(rng, case, least=1):
    """Now and then, choose some of the outputs."""
    size = case.a.run(case.points[:1]).shape[1]
    if size <= least or rng.random() < 0.65:
        return case
    return case.asking(outputs=rng.permutation(size)[: rng.integers(least, size)].tolist())


def with_epsilon(rng, case):
    """Half of the time, the largest epsilon that the runs refute."""
    kind, runs = rng.random(), case.runs(case.points)
    if kind < 0.15:
        return case.asking(gap=0.5)
    apart = min(runs.apart(), 1e30)
    if kind < 0.6 and apart > 2 * runs.doubt:
        return case.asking(epsilon=apart - 1.01 * runs.doubt)
    return case.asking(epsilon=(apart + runs.slack) * pick(rng, (1.1, 3, 10, 100)))
