"""One graph on several runtimes: who takes part, who answered, and whose answer is wrong."""

from __future__ import annotations

import copy
import itertools
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import onnx

from reludiff.engine.envelope import envelope
from reludiff.formats.onnx.editor import Graph
from reludiff.runtimes import Builtin, Runtime, RuntimeFailure, installed
from reludiff.runtimes.base import one_line
from reludiff.runtimes.builtin import as_network
from reludiff.runtimes.feeds import Tensors, flat
from reludiff.support.arrays import Floats, Indices
from reludiff.support.errors import InputError, check_positive
from reludiff.testing.findings import Finding
from reludiff.testing.metrics import relative_gaps

ENVELOPE_SAMPLES = 32


class Trial:
    """Runs the untouched graph at once. The answers are judged only if `findings` is asked for.

    Attributes:
        outputs: The flat outputs of each runtime that gave an answer of the usual size.
        failures: A finding for each of the others.
        gaps: For each sample, the largest relative gap between two runtimes.
        obstacle: Why there is no envelope, once `findings` has tried to get one.
    """

    def __init__(
        self, model: onnx.ModelProto, feeds: Tensors, runtimes: Sequence[Runtime], tolerance: float
    ) -> None:
        self.model, self.feeds, self.runtimes, self.tolerance = model, feeds, runtimes, tolerance
        self.outputs: dict[str, Floats] = {}
        self.failures: list[Finding] = []
        self.obstacle = ""
        for runtime in runtimes:
            try:
                self.outputs[runtime.name] = flat(runtime.run(model, feeds))
            except RuntimeFailure as failure:
                self.failures.append(Finding(failure.kind, runtime.name, failure.detail))
        self._set_odd_sizes_aside()
        self.gaps: Floats = np.zeros(len(next(iter(feeds.values()))))
        for a, b in itertools.combinations(self.outputs.values(), 2):
            self.gaps = np.maximum(self.gaps, relative_gaps(a, b))

    @property
    def worst_first(self) -> Indices:
        return np.argsort(-self.gaps, kind="stable")

    @property
    def is_on_litert(self) -> bool:
        return any(runtime.runs_the_file for runtime in self.runtimes)

    @property
    def suspicious(self) -> bool:
        """Whether there is anything to look into, although rounding may yet explain it."""
        return bool(self.failures or self.gaps.max() > self.tolerance)

    @cached_property
    def findings(self) -> list[Finding]:
        if not self.outputs:
            return self.failures
        samples = self.worst_first[:ENVELOPE_SAMPLES]
        lower, upper = self._envelope(samples)
        known = (np.isfinite(lower) & np.isfinite(upper)).all(axis=1)
        if not known.any():
            self.obstacle = self.obstacle or "its values may overflow"
        found = [
            finding
            for name in self.outputs
            for finding in self._escapes(name, samples[known], lower[known], upper[known])
        ]
        unjudged = [int(k) for k in samples[~known] if self.gaps[k] > self.tolerance]
        if unjudged and not found:
            found = self._vote(unjudged[0])
        return self.failures + found

    def _set_odd_sizes_aside(self) -> None:
        sizes = {name: values.shape[1] for name, values in self.outputs.items()}
        for usual, votes in Counter(sizes.values()).most_common(1):
            for name in (name for name, size in sizes.items() if size != usual):
                culprit = name if 2 * votes > len(sizes) else None
                others = ", ".join(other for other, size in sizes.items() if size == usual)
                detail = f"{sizes[name]} values from {name}, against {usual} from {others}"
                self.failures.append(Finding("shape", culprit, detail, 0))
                del self.outputs[name]

    def _envelope(self, samples: Indices) -> tuple[Floats, Floats]:
        """Return (samples, outputs) ends that hold every float32 execution, infinite if unknown."""
        shape = (len(samples), next(iter(self.outputs.values())).shape[1])
        unknown = np.full(shape, -np.inf), np.full(shape, np.inf)
        if Graph(self.model).computes_in_16_bits:
            self.obstacle = "the graph computes in 16 bits, where runtimes may also sum in 16 bits"
            return unknown
        quantises = any(node.op_type == "QuantizeLinear" for node in self.model.graph.node)
        if quantises and self.is_on_litert:
            self.obstacle = "LiteRT's integer kernels do not round to the nearest step"
            return unknown
        try:
            lower, upper = envelope(*as_network(self.model, rows_of(self.feeds, samples)))
        except InputError as error:
            self.obstacle = one_line(error)
            return unknown
        if lower.shape != shape:
            self.obstacle = f"the graph should give {lower.shape[1]} values, and not {shape[1]}"
            return unknown
        return lower, upper

    def _escapes(self, name: str, samples: Indices, lower: Floats, upper: Floats) -> list[Finding]:
        values = self.outputs[name][samples]
        excess = np.where(np.isfinite(values), np.maximum(lower - values, values - upper), np.inf)
        if not (excess > 0).any():
            return []
        row, output = at = np.unravel_index(excess.argmax(), excess.shape)
        detail = (
            f"value {output} is {values[at]:.9g}, outside [{lower[at]:.9g}, {upper[at]:.9g}], "
            "which holds every float32 execution"
        )
        return [
            Finding("fault" if np.isfinite(values[at]) else "nan", name, detail, int(samples[row]))
        ]

    def _vote(self, sample: int) -> list[Finding]:
        """Without an envelope, blame whoever has a NaN, or else is not with the majority."""
        answers = {name: values[[sample]] for name, values in self.outputs.items()}
        broken = [name for name, values in answers.items() if not np.isfinite(values).all()]
        if 0 < len(broken) < len(answers):
            detail = "it gives NaN or infinity, where another runtime gives numbers"
            return [Finding("nan", name, detail, sample) for name in broken]
        if ignored := self._ignored_attribute(sample):
            return ignored
        camps = [
            [name for name, b in answers.items() if relative_gaps(a, b)[0] <= self.tolerance]
            for a in answers.values()
        ]
        largest = max(camps, key=len)
        outside = [name for name in answers if name not in largest]
        gap = f"{self.gaps[sample]:.3g} of the largest value"
        if outside and 2 * len(largest) > len(answers):
            detail = f"it is outvoted by {', '.join(largest)}; the gap is {gap}"
            return [Finding("disagreement", name, detail, sample) for name in outside]
        return [Finding("disagreement", None, f"{', '.join(answers)} differ by {gap}", sample)]

    def _ignored_attribute(self, sample: int) -> list[Finding]:
        """See if a lone node's runtimes agree once an attribute is gone, and who never read it.

        This goes before a vote, since a majority may well ignore a rare attribute.
        """
        steps = Graph(self.model).steps
        for k, attribute in enumerate(steps[0].attribute if len(steps) == 1 else ()):
            graph = Graph(copy.deepcopy(self.model))
            del graph.steps[0].attribute[k]
            runtimes = [runtime for runtime in self.runtimes if runtime.name in self.outputs]
            without = Trial(graph.model, rows_of(self.feeds, [sample]), runtimes, self.tolerance)
            deaf = [
                name
                for name, values in without.outputs.items()
                if np.array_equal(values[0], self.outputs[name][sample])
            ]
            if deaf and not without.suspicious:
                detail = (
                    f"it ignores the attribute {attribute.name!r}: without that, its output is "
                    "the same and all runtimes agree"
                )
                return [
                    Finding("disagreement", name, detail, sample, attribute=attribute.name)
                    for name in deaf
                ]
        return []


def rows_of(feeds: Tensors, samples: Sequence[int] | Indices) -> Tensors:
    return {name: values[np.asarray(samples)] for name, values in feeds.items()}


def tolerance_for(model: onnx.ModelProto, tolerance: float | None) -> float:
    """Return the relative gap that rounding may cause where no envelope tells, unless given."""
    if tolerance is None:
        return 5e-2 if Graph(model).computes_in_16_bits else 1e-3
    check_positive(tolerance, "the tolerance")
    return tolerance


def rivals(
    named: Sequence[str | Runtime], with_builtin: bool, is_tflite: bool = False
) -> list[str | Runtime]:
    """Return two or more runtimes for one model. A lone one is given an opponent."""
    chosen: list[str | Runtime] = [named] if isinstance(named, str) else list(named)
    names = [r.name if isinstance(r, Runtime) else r for r in chosen]
    if len(set(names)) < len(names):
        raise InputError("a runtime is named twice")
    # Two settings of onnxruntime share their kernels, and would outvote a runtime that is right.
    others = [Builtin.name] * with_builtin + [
        n for n in installed(is_tflite) if n != "onnxruntime-unoptimised"
    ]
    if len(chosen) < 2:
        others = [name for name in others if name not in names]
        chosen = [*others[:1], *chosen] if chosen else [*others]
    if len(chosen) < 2:
        extra = "litert" if is_tflite else "runtimes"
        raise InputError(
            "this needs two runtimes that can run the model: install reludiff with the extra "
            f"'{extra}' (in a checkout, pip install '.[{extra}]')"
        )
    return chosen
