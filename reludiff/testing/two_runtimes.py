"""One model on several runtimes: tell a fault from rounding, and place it."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from reludiff.formats.onnx.editor import Graph
from reludiff.runtimes import Builtin, Runtime
from reludiff.runtimes.feeds import feeds_for
from reludiff.support.arrays import Floats
from reludiff.support.clock import OutOfTime, time_limit
from reludiff.support.text import index_ranges
from reludiff.testing.findings import Comparison, Finding, RuntimeRow
from reludiff.testing.layer_errors import ALWAYS_ROUNDING, ALWAYS_ROUNDING_IN_16_BITS, with_layers
from reludiff.testing.layer_outputs import GraphSubject
from reludiff.testing.localise import localise
from reludiff.testing.metrics import relative_gaps
from reludiff.testing.model import Model
from reludiff.testing.plan import Plan
from reludiff.testing.samples import probes
from reludiff.testing.trial import Trial, tolerance_for

_NOTICEABLE = 0.01  # of a layer's largest error
_MOST_TIES = 0.05  # of its values
_STATUS = {
    "fault": "outside the envelope",
    "disagreement": "disagrees",
    "nan": "NaN or infinity",
    "shape": "wrong shape",
    "crash": "crashed",
    "hang": "hung",
    "error": "refused the model",
}


def compare_runtimes(model: Model, runtimes: Sequence[Runtime], plan: Plan) -> Comparison:
    """Inputs that are drawn from the region come after those that were given."""
    if plan.draws is not None:
        notes = [f"The last {len(plan.draws.x):,} inputs were drawn from {plan.draws.region}."]
        plan = replace(plan, x=np.concatenate([plan.x, plan.draws.x]), to_draw=0)
    else:
        notes = []
    found = plan.unanswered((model.name, model.name))
    try:
        with time_limit(plan.seconds_left):
            for so_far in _compared(model, runtimes, plan):
                found = so_far
    except OutOfTime:
        found = plan.cut_short(found)
    return found.noting(*notes)


def _compared(model: Model, runtimes: Sequence[Runtime], plan: Plan) -> Iterator[Comparison]:
    """Yield what has been found after each step."""
    plan.status("running the model")
    tolerance = tolerance_for(model.graph, plan.tolerance)
    trial = Trial(model.graph, feeds_for(model.graph, plan.x), runtimes, tolerance)
    pair = _furthest_apart(trial)
    names = (f"{model.name} on {pair[0].name}", f"{model.name} on {pair[1].name}")
    found = plan.unanswered(names)
    revealing: list[int] = []
    errors: dict[int, Floats] = {}
    halves = Graph(model.graph).computes_in_16_bits
    floor = ALWAYS_ROUNDING_IN_16_BITS if halves else ALWAYS_ROUNDING
    if len(trial.outputs) > 1:
        found = plan.measured(names, *(trial.outputs[runtime.name] for runtime in pair))
        yield found
        yield replace(found, findings=tuple(trial.findings))
        plan.status("comparing layers")
        a, b = (GraphSubject(model, runtime) for runtime in pair)
        chosen = probes(trial.gaps, plan.x, a.values_per_sample(plan.x))
        found, errors = with_layers(found, a, b, plan.x[chosen], floor=floor)
        # A runtime that is a little off in every layer, by computing in 16 bits say, gets no flag.
        coarse = [row for row in found.layers if row.relative_error > floor]
        coarse.sort(key=lambda row: -row.relative_error)
        revealing = [int(chosen[errors[row.index].max(axis=1).argmax()]) for row in coarse]
    if trial.findings or trial.suspicious or revealing:
        plan.status("trying the nodes one by one")
        found = replace(found, findings=tuple(localise(trial, revealing)))
    if trial.obstacle:
        found = found.noting(
            f"There is no envelope, so a gap under {tolerance:g} of the largest value "
            f"is taken for rounding. The cause: {trial.obstacle}"
        )
    elif not found.findings:
        found = _within_the_envelope(found, trial, errors)
    if trial.outputs and not any(np.isfinite(y).any() for y in trial.outputs.values()):
        nothing = Finding("nan", pair[0].name, "no runtime gives a number for any input", 0)
        found = replace(found, findings=found.findings or (nothing,))
    rows = tuple(RuntimeRow(runtime.name, _status(trial, found, runtime)) for runtime in runtimes)
    yield replace(found, runtimes=rows, enveloped=bool(trial.outputs) and not trial.obstacle)


def _within_the_envelope(found: Comparison, trial: Trial, errors: dict[int, Floats]) -> Comparison:
    """Settle the flags of runtimes that no envelope, of the graph or of a node, has caught out.

    That clears them, unless the graph has quantisers: the envelope grants each half a step, but
    rounding moves its result only beside a tie, where few values lie.
    """
    if not any(node.op_type == "QuantizeLinear" for node in Graph(trial.model).steps):
        if not found.blamed:
            return found
        note = f"Layers that stand out, but only by rounding: {index_ranges(sorted(found.blamed))}."
        rows = (replace(r, threshold=max(r.threshold, r.relative_error)) for r in found.layers)
        return replace(found, layers=tuple(rows)).noting(note)
    for layer in found.blamed:
        moved = float(np.mean(errors[layer] > _NOTICEABLE * errors[layer].max()))
        if moved > _MOST_TIES:
            detail = (
                f"{moved:.0%} of the values of layer {layer} differ, on the same inputs: "
                "too many for a quantiser's ties"
            )
            finding = Finding("disagreement", None, detail, found.worst_sample)
            return replace(found, findings=(finding,))
    if found.blamed or (found.share is None and trial.suspicious):
        doubt = "the runtimes differ, and a quantiser's tie may or may not be the cause"
        return replace(found, doubt=doubt)
    return found


def _furthest_apart(trial: Trial) -> Sequence[Runtime]:
    """Return two runtimes, the more trusted one first. Among equals, the built-in one is taken."""
    blamed = {finding.runtime for finding in trial.findings}
    runtimes = sorted(trial.runtimes, key=lambda r: (r.name in blamed, not isinstance(r, Builtin)))
    answered = [runtime for runtime in runtimes if runtime.name in trial.outputs]
    if len(answered) < 2:
        return runtimes[0], runtimes[-1]
    pairs = list(itertools.combinations(answered, 2))
    if isinstance(answered[0], Builtin):  # it is exact, so any gap shows against it
        pairs = pairs[: len(answered) - 1]
    return max(pairs, key=lambda p: relative_gaps(*(trial.outputs[r.name] for r in p)).max())


def _status(trial: Trial, found: Comparison, runtime: Runtime) -> str:
    sure = [finding for finding in trial.findings if finding.kind != "disagreement"]
    for finding in (*sure, *(f for f in found.findings if f.kind == "disagreement")):
        if finding.runtime == runtime.name:
            return _STATUS[finding.kind]
    if runtime.name not in trial.outputs:
        return _STATUS["shape"]
    return "answered" if trial.obstacle else "inside the envelope"
