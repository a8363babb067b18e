"""Build the joint form of two plain networks from a matching of their neurons.

Any matching that passes the checks here gives a joint whose sides compute exactly A and B: neurons
are only reordered, and padded with ones that nothing reads. A poor matching costs speed alone.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from reludiff.lowering.form import Kind, PlainNetwork, PlainStage
from reludiff.lowering.joint import Joint, JointStage, JointTerm
from reludiff.network import CURVES, Dense, LinearMap, Stencil, Term
from reludiff.support.arrays import Floats, Indices
from reludiff.support.clock import check_time
from reludiff.support.errors import InputError
from reludiff.support.remembering import remembered

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

ABSENT = -1
_ANYTHING = (-np.inf, np.inf)


class Link(NamedTuple):
    """One joint stage: the index of a stage of A and of one of B, either of which may be ABSENT.

    Joint neuron i is neuron `neurons_a[i]` of A's stage against `neurons_b[i]` of B's. An ABSENT
    neuron is a twin with a constant sum. None stands for all of a stage's neurons, in order.
    """

    a: int
    b: int
    neurons_a: Indices | None = None
    neurons_b: Indices | None = None


Matching: TypeAlias = tuple[Link, ...]


@remembered
def join(a: PlainNetwork, b: PlainNetwork, matching: Matching) -> Joint:
    """Return the joint form. The matching must list each stage, in order, and each neuron once."""
    if a.input_size != b.input_size or len(a.stages[-1].bias) != len(b.stages[-1].bias):
        raise InputError("the two networks must have the same numbers of inputs and of outputs")
    side_a, side_b = _Side(a), _Side(b)
    stages: list[JointStage] = []
    shared = {0}
    for value, link in enumerate(matching, 1):
        check_time()
        stage_a = side_a.place(link.a, link.neurons_a, value)
        stage_b = side_b.place(link.b, link.neurons_b, value)
        stages.append(_joined(stage_a, stage_b, shared))
        if stages[-1].shared:
            shared.add(value)
    if not (side_a.is_complete and side_b.is_complete):
        raise _invalid("it leaves out a stage")
    last = matching[-1]
    if ABSENT in (last.a, last.b) or last.neurons_a is not None or last.neurons_b is not None:
        stages.append(_joined(side_a.outputs(), side_b.outputs(), shared))
    return Joint(a.input_size, tuple(stages))


@remembered
def side_by_side(a: PlainNetwork, b: PlainNetwork) -> Joint:
    """Return the joint form that pairs nothing: shared stages, then both networks' outputs."""
    a, b = _ending_linear(a), _ending_linear(b)
    last_a, last_b = len(a.stages) - 1, len(b.stages) - 1
    links = [Link(k, ABSENT) for k in range(last_a)] + [Link(ABSENT, k) for k in range(last_b)]
    return join(a, b, (*links, Link(last_a, last_b)))


def alone(network: PlainNetwork) -> Joint:
    """Return the joint form of one network, for a question that never reads B."""
    shared = set(range(len(network.stages)))
    return Joint(network.input_size, tuple(_joined(s, None, shared) for s in network.stages))


def preceded(joint: Joint, first: PlainNetwork) -> Joint:
    """Return the joint form whose input is what `first` gives, the very same for both sides."""
    shift, stages = len(first.stages), list(alone(first).stages)
    for stage in joint.stages:
        terms = tuple(term._replace(source=term.source + shift) for term in stage.terms)
        stages.append(stage._replace(terms=terms))
    return Joint(first.input_size, tuple(stages))


def same_structure(a: LinearMap, b: LinearMap) -> bool:
    """Whether two maps differ in their weights alone."""
    if a.weights.shape != b.weights.shape:
        return False
    if isinstance(a, Dense) or isinstance(b, Dense):
        return type(a) is type(b)
    return (
        _equal(a.kernel_of, b.kernel_of) and _equal(a.taps_of, b.taps_of) and _equal(a.taps, b.taps)
    )


class _Side:
    """One network's stages, as they are moved to their places in the joint."""

    def __init__(self, network: PlainNetwork) -> None:
        self._stages = network.stages
        self._places: list[tuple[int, Indices | None]] = [(0, None)]  # value and neurons
        self._has_moved = False

    @property
    def is_complete(self) -> bool:
        return len(self._places) > len(self._stages)

    def place(self, index: int, neurons: Indices | None, value: int) -> PlainStage | None:
        """Return the next stage as the joint value `value`, reading joint values."""
        if index == ABSENT:
            return None
        if index != len(self._places) - 1 or index >= len(self._stages):
            raise _invalid(f"stage {index} is out of order")
        stage = self._stages[index]
        self._places.append((value, neurons))
        self._has_moved = self._has_moved or value != index + 1 or neurons is not None
        if not self._has_moved:
            return stage
        if neurons is not None:
            _check_neurons(neurons, len(stage.bias))
        idle = _idle_sum(stage.kind)
        noise = stage.noise and stage.noise._replace(
            absolute=_taken(stage.noise.absolute, neurons),
            bias_magnitude=_taken(stage.noise.bias_magnitude, neurons, idle),
        )
        terms = tuple(self._moved(term, neurons) for term in stage.terms)
        known = None if stage.known is None else _taken(stage.known, neurons, _ANYTHING)
        return PlainStage(terms, _taken(stage.bias, neurons, idle), stage.kind, noise, known)

    def outputs(self) -> PlainStage:
        """Return a stage that copies the network's outputs, in their own order."""
        copy = _copying(len(self._stages), len(self._stages[-1].bias))
        return copy._replace(terms=(self._moved(copy.terms[0], None),))

    def _moved(self, term: Term, rows: Indices | None) -> Term:
        source, columns = self._places[term.source]
        return Term(source, _rearranged(term.map, rows, columns))


def _check_neurons(neurons: Indices, width: int) -> None:
    if neurons.ndim != 1 or neurons.dtype.kind != "i":
        raise _invalid("neurons must be a list of integers")
    if not np.array_equal(np.sort(neurons[neurons != ABSENT]), np.arange(width)):
        raise _invalid("it does not list each neuron of a stage once")


def _idle_sum(kind: Kind) -> float:
    """Return a twin's sum, which must lie in its curve's domain."""
    return 0.0 if kind == "linear" or CURVES[kind].domain == "any" else 1.0


def _taken(values: Floats, indices: Indices | None, fill: ArrayLike = 0) -> Floats:
    """Return `values[indices]`, with `fill` where an index is ABSENT."""
    if indices is None:
        return values
    taken = values[indices]
    taken[indices == ABSENT] = fill
    return taken


def _rearranged(linear: LinearMap, rows: Indices | None, columns: Indices | None) -> LinearMap:
    if rows is None and columns is None:
        return linear
    if isinstance(linear, Dense):
        return Dense(_taken(_taken(linear.weights, rows).T, columns).T)
    taps, taps_of, size = linear.taps, linear.taps_of, linear.input_size
    if columns is not None:
        position = np.empty(size + 1, np.int32)
        position[columns] = np.arange(len(columns))
        position[-1] = -1
        taps, size = position[taps], len(columns)
    if rows is not None:
        taps_of = np.where(rows == ABSENT, len(taps), taps_of[rows])
        if ABSENT in rows:
            taps = np.concatenate([taps, np.full((1, linear.fan_in), -1)])
    return Stencil(linear.weights, taps, _taken(linear.kernel_of, rows), taps_of, size)


def _joined(a: PlainStage | None, b: PlainStage | None, shared: set[int]) -> JointStage:
    """Join two placed stages, or give a lone one its twin."""
    stage = a or b
    if stage is None:
        raise _invalid("a link names no stage")
    # A lone stage of shared values can be its own twin, noise and all: the other side never reads
    # it. Two equal stages with noise are not shared, since each may round in its own way.
    if all(term.source in shared for term in stage.terms) and (not a or not b or _same(a, b)):
        terms = tuple(JointTerm(source, linear, linear) for source, linear in stage.terms)
        bias, noise, known = stage.bias, stage.noise, stage.known
        return JointStage(terms, bias, bias, stage.kind, noise, noise, True, known, known)
    if not a or not b:
        twin = PlainStage((), np.full(len(stage.bias), _idle_sum(stage.kind)), stage.kind, None)
        a, b = a or twin, b or twin
    if a.kind != b.kind or len(a.bias) != len(b.bias):
        raise _invalid("it links stages of different widths or activations")
    terms = _merged(a.terms, b.terms)
    return JointStage(terms, a.bias, b.bias, a.kind, a.noise, b.noise, False, a.known, b.known)


def _merged(terms_a: tuple[Term, ...], terms_b: tuple[Term, ...]) -> tuple[JointTerm, ...]:
    merged = []
    left = list(terms_b)
    for source, linear in terms_a:
        partner = None
        for k, term in enumerate(left):
            if term.source == source and same_structure(linear, term.map):
                partner = left.pop(k).map
                break
        merged.append(JointTerm(source, linear, partner))
    for source, linear in left:
        merged.append(JointTerm(source, None, linear))
    return tuple(merged)


def _same(a: PlainStage, b: PlainStage) -> bool:
    return (
        not (a.noise or b.noise)
        and (a.kind, len(a.terms)) == (b.kind, len(b.terms))
        and _equal(a.bias, b.bias)
        and all(
            s.source == t.source
            and same_structure(s.map, t.map)
            and _equal(s.map.weights[:1], t.map.weights[:1])  # a quick way out for most pairs
            and _equal(s.map.weights, t.map.weights)
            for s, t in zip(a.terms, b.terms, strict=True)
        )
    )


def _equal(a: Floats, b: Floats) -> bool:
    return a is b or (a.shape == b.shape and bool((a == b).all()))


def _copying(value: int, size: int) -> PlainStage:
    return PlainStage((Term(value, Stencil.identity(size)),), np.zeros(size), "linear", None)


def _ending_linear(network: PlainNetwork) -> PlainNetwork:
    stages = network.stages
    if stages[-1].kind == "linear":
        return network
    return network._replace(stages=(*stages, _copying(len(stages), len(stages[-1].bias))))


def _invalid(cause: str) -> InputError:
    return InputError(f"the matching of the two networks is not valid: {cause}")
