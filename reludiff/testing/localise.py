"""From a finding on a whole graph to the fewest nodes that show it."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import onnx

from reludiff.formats.onnx.editor import Graph, label
from reludiff.runtimes import Builtin, Runtime, RuntimeFailure, open_runtime
from reludiff.runtimes.feeds import Tensors
from reludiff.testing.findings import NO_ANSWER, Finding, Node, Reproducer
from reludiff.testing.trial import Trial, rows_of

_SAMPLES = 4


def localise(trial: Trial, also: Sequence[int] = ()) -> list[Finding]:
    """Return the trial's findings, each placed and with a reproducer, and any that nodes add.

    Every node first runs alone, on the values that it gets in the graph. That finds all faults of
    single nodes, and judges each by an envelope far tighter than the whole graph's. What no node
    shows alone, such as a wrong fusion, is narrowed down by bisection.

    Args:
        also: Samples on which some layer's values are off, to try besides those of the findings.
    """
    whole = [_with_sample(trial, finding) for finding in trial.findings]
    if trial.is_on_litert:  # the graph's nodes are not its operators; the layers' table has those
        return whole
    wanted = [f.sample for f in whole if f.sample is not None]
    samples = list(dict.fromkeys([*wanted, int(trial.worst_first[0]), *also]))
    pieces = _Pieces(trial, samples[: max(_SAMPLES, len(wanted))])
    wrong_values = bool(also) or trial.gaps.max() > trial.tolerance
    placed = pieces.scan(whole, wrong_values or any(f.kind not in NO_ANSWER for f in whole))
    for finding in whole:
        if not any(_explains(other, finding) for other in placed):
            placed += pieces.narrow(finding) or [_with_reproducer(trial, finding)]
    if trial.gaps.max() > trial.tolerance and all(f.kind in NO_ANSWER for f in placed):
        placed += pieces.narrow(None)
    return placed


class Localiser:
    """`localise` for a series of related graphs, which remembers what each node did alone."""

    def __init__(self) -> None:
        self._verdicts: dict[bytes, list[Finding]] = {}

    def __call__(self, trial: Trial) -> list[Finding]:
        """A finding has its reproducer only the first time."""
        if trial.failures:
            return localise(trial)
        pieces = _Pieces(trial, trial.worst_first[:_SAMPLES].tolist())
        return list(pieces.recall(self._verdicts)) or localise(trial)


class _Pieces:
    """Runs parts of a graph, feeding them the values that the whole graph computes."""

    def __init__(self, trial: Trial, samples: list[int]) -> None:
        self._trial, self._samples = trial, samples
        self._graph = Graph(trial.model)
        feeds = rows_of(trial.feeds, samples)
        values = _all_tensors(trial, feeds)
        # Shapes and indices are no places to cut: runtimes need to see how they come about.
        self._values = feeds | {name: v for name, v in values.items() if v.dtype.kind == "f"}
        ends = {*self._values, *self._graph.outputs}
        self._steps = [node for node in self._graph.steps if not ends.isdisjoint(node.output)]
        self._ends = [[name for name in node.output if name in ends] for node in self._steps]

    def scan(self, whole: list[Finding], wrong_values: bool) -> list[Finding]:
        """Try each node alone, but keep only the sorts of finding that the whole graph hints at.

        A runtime may refuse a lone node, or fuse it otherwise, just because of the cut.
        """
        placed: list[Finding] = []
        for k in range(len(self._steps)):
            # Each crash or hang costs time, so a runtime stops at its first.
            stopped = {f.runtime for f in placed if f.kind in NO_ANSWER}
            runtimes = [r for r in self._trial.runtimes if r.name not in stopped]
            if not runtimes:
                break
            piece = self._try(k, k + 1, runtimes)
            real = [f for f in piece.failures if any(_explains(f, w) for w in whole)]
            if wrong_values:
                real += [f for f in piece.findings if f.kind not in NO_ANSWER and f not in real]
            placed += self._placed(piece, real)
        return placed

    def recall(self, verdicts: dict[bytes, list[Finding]]) -> Iterator[Finding]:
        """Yield the wrong values of lone nodes, trying only those that have no verdict yet."""
        for k in range(len(self._steps)):
            model, feeds = self._cut(k, k + 1)
            key = hashlib.sha256(model.SerializeToString()).digest()
            if key in verdicts:
                yield from verdicts[key]
                continue
            piece = Trial(model, feeds, self._trial.runtimes, self._trial.tolerance)
            placed = self._placed(piece, [f for f in piece.findings if f.kind not in NO_ANSWER])
            verdicts[key] = [replace(finding, reproducer=None) for finding in placed]
            yield from placed

    def narrow(self, target: Finding | None) -> list[Finding]:
        """Find a short run of nodes that still shows a finding, or with None, a wide gap."""

        def relevant(findings: list[Finding]) -> list[Finding]:
            if target is None:
                return [f for f in findings if f.kind not in NO_ANSWER]
            return [f for f in findings if _explains(f, target)]

        def shows(start: int, end: int) -> bool:
            trial = self._try(start, end, self._trial.runtimes)
            if target is None and trial.gaps.max() > trial.tolerance:
                return True
            return bool(relevant(trial.findings))

        count = len(self._steps)
        if not count:
            return []
        end = _bisect(count, 0, lambda end: shows(0, end))
        start = _bisect(0, end, lambda start: shows(start, end))
        piece = self._try(start, end, self._trial.runtimes)
        return self._placed(piece, relevant(piece.findings))

    def _try(self, start: int, end: int, runtimes: Sequence[Runtime]) -> Trial:
        return Trial(*self._cut(start, end), runtimes, self._trial.tolerance)

    def _cut(self, start: int, end: int) -> tuple[onnx.ModelProto, Tensors]:
        """Cut out the last of these steps, with those of the others that lead to it."""
        inner = {name for ends in self._ends[start : end - 1] for name in ends}
        given = {name: values for name, values in self._values.items() if name not in inner}
        model = self._graph.extract(self._ends[end - 1], given)
        return model, {value.name: given[value.name] for value in model.graph.input}

    def _placed(self, piece: Trial, findings: list[Finding]) -> list[Finding]:
        located = [_with_reproducer(piece, _with_sample(piece, finding)) for finding in findings]
        nodes = tuple(Node(node.op_type, label(node)) for node in Graph(piece.model).steps)
        return [replace(f, nodes=nodes, sample=self._samples[f.sample or 0]) for f in located]


def _explains(part: Finding, whole: Finding) -> bool:
    if (part.kind, whole.kind) == ("shape", "error"):  # a later node stumbles over the wrong shape
        return part.runtime == whole.runtime
    if whole.kind in NO_ANSWER or part.kind in NO_ANSWER:
        return (part.kind, part.runtime) == (whole.kind, whole.runtime)
    # A vote on the whole graph may have gone the wrong way, so the node's word stands.
    unsure = whole.kind == "disagreement" or None in (whole.runtime, part.runtime)
    return unsure or part.runtime == whole.runtime


def _with_reproducer(trial: Trial, finding: Finding) -> Finding:
    feeds = rows_of(trial.feeds, [finding.sample or 0])
    return replace(finding, reproducer=Reproducer(trial.model, feeds))


def _with_sample(trial: Trial, finding: Finding) -> Finding:
    """Find the first sample at which a runtime fails. Most often any will do."""
    if finding.sample is not None:
        return finding
    runtime = next(r for r in trial.runtimes if r.name == finding.runtime)

    def fails(count: int) -> bool:
        return bool(Trial(trial.model, rows_of(trial.feeds, range(count)), [runtime], 1).failures)

    count = len(trial.gaps)
    return replace(finding, sample=0 if count == 1 or fails(1) else _bisect(count, 1, fails) - 1)


def _bisect(good: int, bad: int, holds: Callable[[int], bool]) -> int:
    """Return a number at which `holds` is true, next to one at which it is not."""
    while abs(good - bad) > 1:
        middle = (good + bad) // 2
        good, bad = (middle, bad) if holds(middle) else (good, middle)
    return good


def _all_tensors(trial: Trial, feeds: Tensors) -> Tensors:
    """Return what each node gives, from any runtime that can tell; else nothing can be cut."""
    graph = Graph(trial.model)
    used = (name for node in graph.steps for name in node.output)
    names = [name for name in used if name and (graph.consumers[name] or name in graph.outputs)]
    exposed = graph.extract(names)
    values: Tensors = {}
    for runtime in _witnesses(trial):
        try:
            values = dict(zip(names, runtime.run(exposed, feeds), strict=True))
        except RuntimeFailure:
            continue
        if all(np.isfinite(tensor).all() for tensor in values.values()):
            break
    return values


def _witnesses(trial: Trial) -> Iterator[Runtime]:
    """Yield the runtimes that answered, and then onnx's reference. Any plausible values serve."""
    answered = [r for r in trial.runtimes if r.name in trial.outputs]
    yield from sorted(answered, key=lambda runtime: isinstance(runtime, Builtin))
    with open_runtime("reference") as reference:
        yield reference
