"""Two models: test them, compare their layers, and verify what stands out."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from reludiff.claim.emptiness import why_clipped, why_saturated
from reludiff.claim.region import Box
from reludiff.network import Network
from reludiff.network.stages import LITERT, described
from reludiff.runtimes import Builtin, Runtime, RuntimeFailure
from reludiff.runtimes.feeds import feeds_for
from reludiff.support.arrays import Floats
from reludiff.support.clock import OutOfTime, time_limit
from reludiff.support.errors import InputError
from reludiff.support.text import index_ranges
from reludiff.testing.findings import Comparison, Finding
from reludiff.testing.layer_errors import with_layers
from reludiff.testing.layer_outputs import GraphSubject, NetworkSubject, Subject, match_layers
from reludiff.testing.localise import localise
from reludiff.testing.model import Model
from reludiff.testing.plan import Plan
from reludiff.testing.pools import with_pools_named
from reludiff.testing.proofs import with_attack, with_proofs
from reludiff.testing.samples import probes, spread
from reludiff.testing.trial import Trial, tolerance_for

_FEW_SAMPLES = 32


def compare_models(models: Sequence[Model], runtimes: Sequence[Runtime], plan: Plan) -> Comparison:
    """Compare `models[0]` on `runtimes[0]` with `models[1]` on `runtimes[1]`."""
    test = _Test(models, runtimes, plan)
    try:
        with time_limit(plan.seconds_left):
            if not test.run_models():
                return test.found
            test.compare_layers()
            networks = test.networks_to_verify()
    except OutOfTime:
        return plan.cut_short(test.found)
    return test.found if networks is None else test.verified(*networks)


class _Test:
    """The steps of one comparison. `found` is what they have shown so far."""

    def __init__(self, models: Sequence[Model], runtimes: Sequence[Runtime], plan: Plan) -> None:
        self._models, self._runtimes, self._plan = models, runtimes, plan
        self._sides = list(zip(models, runtimes, strict=True))
        first, second = (
            m.name if isinstance(r, Builtin) else f"{m.name} on {r.name}" for m, r in self._sides
        )
        self._names = first, second
        self._a, self._b = (_subject(model, runtime, plan) for model, runtime in self._sides)
        self.found = plan.unanswered(self._names)

    def run_models(self) -> bool:
        """Run the untouched models on every input, and return whether both answered."""
        plan = self._plan
        plan.status("running the models")
        if not (outputs := self._outputs(plan.x)):
            return False
        self._gaps = plan.gaps(*outputs)
        self.found = replace(
            plan.measured(self._names, *outputs),
            findings=_non_finite(outputs, self._runtimes),
            doubt=_beyond_the_tests(self._sides, plan),
        ).noting(*_not_on_litert(self._sides))
        if plan.draws is not None:
            if not (outputs := self._outputs(plan.draws.x)):
                return False
            drawn = [replace(f, sample=None) for f in _non_finite(outputs, self._runtimes)]
            findings = self.found.findings or tuple(drawn)
            self.found = replace(self.found, drawn=plan.measured_draws(*outputs), findings=findings)
        return True

    def compare_layers(self) -> None:
        plan = self._plan
        plan.status("comparing layers")
        self._chosen = probes(self._gaps, plan.x, self._a.values_per_sample(plan.x))
        self._x, self._typical = plan.x[self._chosen], spread(plan.x, len(self._chosen))
        self.found, self._errors = with_layers(self.found, self._a, self._b, self._x, self._typical)
        if self.found.blamed:
            self.found = with_pools_named(self.found, self._sides, self._x)

    def networks_to_verify(self) -> tuple[NetworkSubject, NetworkSubject] | None:
        """Return the networks with their layers matched, if the verifier has anything to do."""
        plan, found = self._plan, self.found
        if plan.when == "never" or not (self._wants_proof or plan.has_region):
            return None
        networks = [model.network for model in self._models]
        if not all(networks):
            obstacles = dict.fromkeys(m.obstacle for m in self._models if m.network is None)
            self.found = found.noting(*(f"Nothing was verified. {cause}" for cause in obstacles))
            return None
        a, b = (NetworkSubject(network) for network in networks if isinstance(network, Network))
        match_layers(a, b, plan.x)
        if found.blamed and not all(isinstance(runtime, Builtin) for runtime in self._runtimes):
            own = with_layers(found, a, b, self._x, self._typical)[0].blamed
            if others := index_ranges(sorted(set(found.blamed) - set(own))):
                doubt = f"layer {others} stands out only on the runtimes, which no proof covers"
                self.found = replace(found, doubt=doubt)
        return a, b

    def verified(self, a: NetworkSubject, b: NetworkSubject) -> Comparison:
        plan, found, chosen = self._plan, self.found, self._chosen
        plan.status("verifying")
        local = (self._errors[index].max(axis=1) for index in found.blamed)
        region = plan.region_around(chosen, np.column_stack([self._gaps[chosen], *local]))
        if (seconds := plan.seconds_to_verify) <= 0:
            return plan.cut_short(found)
        options = plan.options | {"timeout": seconds}
        if not self._wants_proof:
            return with_attack(found, a.network, b.network, region, plan.question, options)
        found = replace(
            found, at_points=all((box.lower == box.upper).all() for box in region.hulls)
        )
        found = with_proofs(found, a, b, region, plan.question, options)
        proof, clipped = found.verification, why_clipped(plan.raw, region.hulls)
        if proof is not None and proof.verdict == "verified" and (empty := clipped or proof.empty):
            proof = replace(proof, empty=empty)
            return replace(found, verification=proof, doubt=f"the proof is empty: {empty}")
        return found

    @property
    def _wants_proof(self) -> bool:
        return self._plan.when == "always" or bool(self.found.blamed) or not self.found.layers

    def _outputs(self, x: Floats) -> list[Floats]:
        """Return both models' outputs, or else none, and record why."""
        outputs, failures = [], []
        for subject, side, letter in zip((self._a, self._b), self._sides, "AB", strict=True):
            try:
                outputs.append(subject.outputs(x))
            except RuntimeFailure as failure:
                failures.append((letter, failure, side))
        if failures:
            unplaced = (Finding(f.kind, f.runtime, f"{who}: {f.detail}") for who, f, _ in failures)
            self.found = replace(self.found, findings=tuple(unplaced))  # in case time runs out
            placed = (
                replace(finding, detail=f"{letter}: {finding.detail}")
                for letter, failure, side in failures
                for finding in _placed(failure, *side, x)
            )
            self.found = replace(self.found, findings=tuple(placed))
            return []
        if outputs[0].shape != outputs[1].shape:
            (first, second), (a, b) = self._names, outputs
            raise InputError(f"{first} has {a.shape[1]} outputs, but {second} has {b.shape[1]}")
        return outputs


def _not_on_litert(sides: Sequence[tuple[Model, Runtime]]) -> Iterator[str]:
    for letter, (model, runtime) in zip("AB", sides, strict=True):
        if model.network and not runtime.runs_the_file:
            for words in described(h for h in model.network.hazards if h.runtime == LITERT):
                yield f"{letter} was tested as written, and not as a device runs it: {words}"


def _beyond_the_tests(sides: Sequence[tuple[Model, Runtime]], plan: Plan) -> str:
    """Return what keeps tests that find nothing from being a pass, if anything does."""
    region, options = plan.region, plan.options
    if region and (clipped := why_clipped(plan.raw, region.hulls)):
        return f"the region is as good as empty: {clipped}"
    networks = [model.network for model, _ in sides if model.network]
    if len(networks) == len(sides) and networks[0].input_size == plan.x[0].size:
        points = [Box(x, x) for x in spread(plan.x, _FEW_SAMPLES) if np.isfinite(x).all()]
        if points and (saturated := why_saturated(networks, points)):
            return f"the test is as good as empty: {saturated}"
    arithmetic = options.get("arithmetic") or (region and region.arithmetic)
    if arithmetic == "float32" and not options.get("as_written"):
        for model, runtime in sides:
            if isinstance(runtime, Builtin) and model.network and model.network.hazards:
                first = model.network.hazards[0]
                name = "litert" if first.runtime == LITERT else "onnxruntime"
                return (
                    f"{name} rewrites {first.node} of {model.name}, "
                    f"which was tested as written: give --runtime {name}, or --as-written"
                )
    return ""


def _subject(model: Model, runtime: Runtime, plan: Plan) -> Subject:
    if not isinstance(runtime, Builtin):
        return GraphSubject(model, runtime)
    if model.network is None:
        raise InputError(f"the builtin runtime cannot run this, so name another. {model.obstacle}")
    return NetworkSubject(model.network, plan.options.get("arithmetic", "real"))


def _placed(failure: RuntimeFailure, model: Model, runtime: Runtime, x: Floats) -> list[Finding]:
    trial = Trial(
        model.graph, feeds_for(model.graph, x), [runtime], tolerance_for(model.graph, None)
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
