"""Two models: test them, compare their layers, and verify what stands out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from reludiff.claim.emptiness import why_clipped
from reludiff.runtimes import Builtin, Runtime, RuntimeFailure
from reludiff.runtimes.feeds import feeds_for
from reludiff.support.arrays import Floats
from reludiff.support.errors import InputError
from reludiff.support.text import index_ranges
from reludiff.testing.findings import Comparison, Finding
from reludiff.testing.layer_errors import ALWAYS_ROUNDING, compare_layers
from reludiff.testing.layer_outputs import GraphSubject, NetworkSubject, Subject, match_layers
from reludiff.testing.localise import localise
from reludiff.testing.model import Model
from reludiff.testing.plan import Plan
from reludiff.testing.proofs import with_proofs
from reludiff.testing.samples import probes
from reludiff.testing.trial import Trial, tolerance_for


def compare_models(models: Sequence[Model], runtimes: Sequence[Runtime], plan: Plan) -> Comparison:
    """Compare `models[0]` on `runtimes[0]` with `models[1]` on `runtimes[1]`."""
    sides = list(zip(models, runtimes, strict=True))
    first, second = (
        m.name if isinstance(r, Builtin) else f"{m.name} on {r.name}" for m, r in sides
    )
    a, b = (_subject(model, runtime, plan) for model, runtime in sides)
    plan.status("running the models")
    outputs, failures = [], []
    for subject, side, letter in zip((a, b), sides, "AB", strict=True):
        try:
            outputs.append(subject.outputs(plan.x))
        except RuntimeFailure as failure:
            failures += [
                replace(f, detail=f"{letter}: {f.detail}") for f in _placed(failure, *side, plan)
            ]
    if failures:
        return replace(plan.unanswered((first, second)), findings=tuple(failures))
    if outputs[0].shape != outputs[1].shape:
        raise InputError(
            f"{first} has {outputs[0].shape[1]} outputs, but {second} has {outputs[1].shape[1]}"
        )
    found = replace(
        plan.measured((first, second), *outputs), findings=_non_finite(outputs, runtimes)
    )
    gaps = plan.gaps(*outputs)
    chosen = probes(gaps, plan.x)
    plan.status("comparing layers")
    found, errors = with_layers(found, a, b, plan.x[chosen])
    found = replace(found, doubt=_beyond_the_tests(sides, plan))
    if plan.when == "never" or (plan.when == "flagged" and found.layers and not found.blamed):
        return found
    network_a, network_b = (model.network for model in models)
    if network_a is None or network_b is None:
        obstacles = dict.fromkeys(model.obstacle for model in models if model.network is None)
        return found.noting(*(f"Nothing was verified. {obstacle}" for obstacle in obstacles))
    plan.status("verifying")
    scores = np.column_stack([gaps[chosen], *(errors[index].max(axis=1) for index in found.blamed)])
    region = plan.region_around(chosen, scores)
    own_a, own_b = NetworkSubject(network_a), NetworkSubject(network_b)
    if not all(isinstance(runtime, Builtin) for runtime in runtimes):
        own = with_layers(found, own_a, own_b, plan.x[chosen])[0].blamed
        if others := index_ranges(sorted(set(found.blamed) - set(own))):
            doubt = f"layer {others} stands out only on the runtimes, which no proof covers"
            found = replace(found, doubt=doubt)
    else:
        match_layers(own_a, own_b, plan.x)
    found = replace(found, at_points=all((box.lower == box.upper).all() for box in region.hulls))
    found = with_proofs(found, own_a, own_b, region, plan.options)
    proof, clipped = found.verification, why_clipped(plan.raw, region.hulls)
    if proof and proof.verdict == "verified" and clipped:
        proof = replace(proof, empty=clipped)
        return replace(found, verification=proof, doubt=f"the proof is empty: {clipped}")
    return found


def _beyond_the_tests(sides: Sequence[tuple[Model, Runtime]], plan: Plan) -> str:
    """Return what keeps tests that find nothing from being a pass, if anything does."""
    region, options = plan.region, plan.options
    if region and (clipped := why_clipped(plan.raw, region.hulls)):
        return f"the region is as good as empty: {clipped}"
    arithmetic = options.get("arithmetic") or (region and region.arithmetic)
    if arithmetic == "float32" and not options.get("as_written"):
        for model, runtime in sides:
            if isinstance(runtime, Builtin) and model.network and model.network.hazards:
                return (
                    f"onnxruntime rewrites {model.network.hazards[0].node} of {model.name}, "
                    "which was tested as written: give --runtime onnxruntime, or --as-written"
                )
    return ""


def with_layers(
    found: Comparison, a: Subject, b: Subject, x: Floats, floor: float = ALWAYS_ROUNDING
) -> tuple[Comparison, dict[int, Floats]]:
    """Add the table of layers. Also return each layer's (n, size) local errors."""
    try:
        pairs = match_layers(a, b, x)
        if not pairs:
            return found.noting(
                "The models have no layers in common, so only their outputs are compared."
            ), {}
        rows, errors = compare_layers(a, b, pairs, x, floor)
    except RuntimeFailure as failure:
        return found.noting(f"The layers were not compared: with them exposed, {failure}"), {}
    found = replace(found, layers=tuple(rows))
    for side, (letter, subject) in enumerate((("A", a), ("B", b))):
        if rest := sorted(set(range(len(subject.ends))) - {pair[side] for pair in pairs}):
            found = found.noting(
                f"Layers of {letter} with no match: {index_ranges(rest)}. "
                "Each counts as part of the next layer that has one."
            )
    return found, {row.index: column for row, column in zip(rows, errors, strict=True)}


def _subject(model: Model, runtime: Runtime, plan: Plan) -> Subject:
    if not isinstance(runtime, Builtin):
        return GraphSubject(model, runtime)
    if model.network is None:
        raise InputError(f"the builtin runtime cannot run this, so name another. {model.obstacle}")
    return NetworkSubject(model.network, plan.options.get("arithmetic", "real"))


def _placed(failure: RuntimeFailure, model: Model, runtime: Runtime, plan: Plan) -> list[Finding]:
    trial = Trial(
        model.graph, feeds_for(model.graph, plan.x), [runtime], tolerance_for(model.graph, None)
    )
    found = [finding for finding in localise(trial) if finding.kind == failure.kind]
    return found or [
        Finding(failure.kind, failure.runtime, f"{failure.detail}, but not every time")
    ]


def _non_finite(outputs: Sequence[Floats], runtimes: Sequence[Runtime]) -> tuple[Finding, ...]:
    return tuple(
        Finding("nan", runtime.name, f"{letter} gives NaN or infinity", int(sample))
        for letter, values, runtime in zip("AB", outputs, runtimes, strict=True)
        for sample in np.flatnonzero(~np.isfinite(values).all(axis=1))[:1]
    )
