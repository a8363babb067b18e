"""From a spec's cases to a region and a question."""

from __future__ import annotations

import contextlib
import copy
import os
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from reludiff.claim.question import Avoids, Case, Constraint
from reludiff.claim.region import Region
from reludiff.formats.networks import Source, load_sized
from reludiff.formats.vnnlib.declarations import Declarations, DeclaredNetwork
from reludiff.formats.vnnlib.fitting import check_end, check_float32, check_relation
from reludiff.formats.vnnlib.formulas import Formula
from reludiff.formats.vnnlib.inputs import Entries, InputLimits, Piece
from reludiff.formats.vnnlib.syntax import Form, SpecError, commands
from reludiff.formats.vnnlib.terms import Conjunction, Inequality
from reludiff.network import Network
from reludiff.support.arrays import Floats
from reludiff.support.errors import InputError
from reludiff.support.files import PathLike, keeping_pipes, read_text
from reludiff.support.floating import in_standard_mode

MAX_SPEC_BYTES = 1 << 26

_IGNORED = ("set-logic", "set-info", "set-option", "check-sat", "get-model", "exit")
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


class _Reading(NamedTuple):
    """A formula as pieces of a region, with the alternatives for the outputs in each.

    Attributes:
        common: What every alternative says of the outputs.
        pieces_of: The pieces in which each alternative counts.
    """

    entries: Entries
    pieces: list[Piece]
    common: Conjunction
    pieces_of: dict[Conjunction, list[int]]


class Requirement(Avoids):
    """What a spec forbids of its one network. Asked of a pair, it would leave B unchecked."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Avoids) and self.cases == other.cases

    __hash__ = Avoids.__hash__


class _Fields(NamedTuple):
    region: Region
    question: Avoids | None
    networks: tuple[DeclaredNetwork, ...]
    name: str


class Spec(_Fields):
    """What a VNN-LIB file says.

    Attributes:
        region: Every input that the spec's violation could happen at, whatever the outputs are.
        question: For two networks, that the stated violation never happens; the first declared is
            A. None for one network, whose own question is `requirement()`.
        networks: As a version 2.0 spec declares them. Version 1.0 declares none.
    """

    declarations: Declarations
    _formula: Formula
    _pieces: list[Piece]
    _model: Network | None = None

    @property
    def is_of_one_model(self) -> bool:
        """Whether it has one network, or a second that is `equal-to` the first."""
        return self.declarations.is_of_one_model

    def _replace(self, **changes: Any) -> Spec:
        spec = super()._replace(**changes)
        vars(spec).update(vars(self))
        return spec

    def fitted(self, a: Network, b: Network) -> Spec:
        """Return the spec for networks that fit it. Its requirement is then held to A's outputs."""
        self.check_fits(a, b)
        spec = copy.copy(self)
        spec._model = a
        return spec

    def check_fits(self, a: Network, b: Network) -> None:
        """Refuse networks other than the spec declares. Outputs count only for a question."""
        for number, model in enumerate((a, b) if self.question else (a,)):
            check_end(self.name, self.declarations, number, model, "input")
            if self.question:
                check_end(self.name, self.declarations, number, model, "output")
            if self.networks and self.region.arithmetic == "float32":
                check_float32(self.name, model)
        if self.question:
            check_relation(self.name, self.declarations, a, b)

    @in_standard_mode
    def posed(self) -> tuple[Region, Avoids]:
        """Return the spec's own question, whether of one network or of two, with its region.

        That is `region` as a set, but each case has the very boxes that the spec gives it.
        """
        if self.question:
            return self.region, self.question
        with _faults_of(self.name):
            reading = self._whole()
            return reading.entries.region(reading.pieces, self.name), self._avoided(reading)

    @in_standard_mode
    def requirement(self) -> Avoids:
        """Return a one-network spec's question on `region`: that no input meets its violation.

        Raises:
            InputError: The spec has two networks, says nothing of the outputs, says something
                unsupported of them, or declares others than the network that it was read for.
        """
        if self.question:
            raise InputError(f"{self.name} is about two networks")
        with _faults_of(self.name):
            return self._avoided(_moved(self._whole(), self._pieces))

    def as_written(self, point: Floats) -> Floats:
        """Return a point of the region with each fixed entry as a reader of floats has the spec's.

        No float64 is 0.1, and a search takes either of its neighbours for it.
        """
        point = point.copy()
        for box, _, nearest in self._pieces:
            if (box.lower <= point).all() and (point <= box.upper).all():
                point[list(nearest)] = list(nearest.values())
                break
        return point

    def _whole(self) -> _Reading:
        if self._model is None:
            self.declarations.check_placed("output")
        else:
            check_end(self.name, self.declarations, 0, self._model, "output")
        return _read(self.declarations, self._formula.whole())

    def _avoided(self, reading: _Reading) -> Requirement:
        cases = _question(reading).cases
        if self.region.arithmetic == "float32":
            cases = tuple(Case(tuple(map(_in_float32, own)), boxes) for own, boxes in cases)
        return Requirement(cases)


@in_standard_mode
@keeping_pipes()
def read_vnnlib(path: PathLike, a: Source | None = None, b: Source | None = None) -> Spec:
    """Read a spec, gzipped or not. Its numbers are exact, and its boxes rounded outwards.

    Args:
        a, b: The networks that it is about; B is A unless given. With them, what the spec
            declares is checked, and tensors that it names are found by their names.
    """
    name = os.fspath(path)
    if a is None and b is not None:
        raise InputError(f"{name}: the network B is given, and A is not")
    models = [load_sized(each, lambda: input_shapes(path)) for each in (a, b) if each is not None]
    declarations = Declarations(models[:1] + models[-1:])
    with _faults_of(name):
        formula = _parse(commands(read_text(path, MAX_SPEC_BYTES)), declarations)
        reading = _read(declarations, formula)
        declarations.check_placed("input")
        question = None
        if len(declarations.networks) == 2:
            declarations.check_placed("output")
            question = _question(reading)
        region = reading.entries.region(reading.pieces, name)
    spec = Spec(region, question, tuple(declarations.networks), name)
    spec.declarations, spec._formula, spec._pieces = declarations, formula, reading.pieces
    return spec.fitted(*declarations.models) if models else spec


def input_shapes(spec: Spec | PathLike) -> list[tuple[int, ...]]:
    """Return the shape of each input tensor. Version 1.0 states only the number of inputs."""
    if networks := spec.networks if isinstance(spec, Spec) else declared_networks(spec):
        return [tensor.shape for tensor in networks[0].in_order("input")]
    return [((spec if isinstance(spec, Spec) else read_vnnlib(spec)).region.size,)]


def declared_networks(path: PathLike) -> Sequence[DeclaredNetwork]:
    """Read only as far as the first assertion. Version 1.0 declares no network."""
    declarations = Declarations()
    with _faults_of(os.fspath(path)):
        forms = commands(read_text(path, MAX_SPEC_BYTES))
        heads = ("assert", "declare-const", "declare-fun")
        _parse(takewhile(lambda form: form.head not in heads, forms), declarations)
    return declarations.networks


@contextlib.contextmanager
def _faults_of(name: str) -> Iterator[None]:
    try:
        yield
    except SpecError as error:
        place = f"{name}, line {error.line}" if error.line else name
        raise InputError(f"{place}: {error}") from None


def _parse(forms: Iterable[Form], declarations: Declarations) -> Formula:
    formula, asserted = Formula(declarations), False
    for form in forms:
        if form.head == "assert":
            formula.add(form)
            asserted = True
        elif form.head in ("declare-const", "declare-fun"):
            declarations.add_constant(form)
        elif form.head == "declare-network":
            if asserted:
                raise form.error("networks must be declared before the first assertion")
            declarations.add_network(form)
        elif form.head == "vnnlib-version":
            if not str(form.arguments(1, 1)[0]).startswith(("<1.", "<2.")):
                raise form.error("only versions <1.x> and <2.x> of VNN-LIB are supported")
        elif form.head not in _IGNORED:
            raise form.error(f"the command {form.head[:40]!r} is not supported")
    return formula


def _read(declarations: Declarations, formula: Formula) -> _Reading:
    common_inputs, common_outputs = _partition(tuple(formula.common))
    by_inputs: dict[Conjunction, list[Conjunction]] = {}
    for inputs, outputs in map(_partition, formula.cases()):
        by_inputs.setdefault(inputs, []).append(outputs)
    if not by_inputs:
        raise SpecError("the region is empty: its assertions are always false")

    entries = Entries(declarations, common_inputs, by_inputs)
    common = InputLimits(entries).narrowed(common_inputs)
    reading = _Reading(entries, [], common_outputs, {})
    for inputs, alternatives in by_inputs.items():
        limits = common.narrowed(inputs)
        if piece := limits.piece():
            for outputs in dict.fromkeys(alternatives):
                reading.pieces_of.setdefault(outputs, []).append(len(reading.pieces))
            reading.pieces.append(piece)
    if not reading.pieces:
        raise SpecError(f"the region is empty: {limits.emptiness}")
    return reading


def _moved(reading: _Reading, pieces: list[Piece]) -> _Reading:
    """Number a reading's pieces as the same ones are numbered in its projection, `pieces`.

    Each of those comes of some case, so none is left without a question.
    """
    _question(reading)  # its faults are the more telling
    numbers: dict[object, list[int]] = {}
    for k, piece in enumerate(pieces):
        numbers.setdefault(piece.key(), []).append(k)
    homes = [numbers.get(piece.key(), []) for piece in reading.pieces]
    if not all(homes):
        raise SpecError(
            "an (or ...) bounds the inputs in some of its alternatives and not in others: "
            "repeat an input's bounds in each of them"
        )
    pieces_of = {
        outputs: sorted({home for k in own for home in homes[k]})
        for outputs, own in reading.pieces_of.items()
    }
    return reading._replace(pieces=pieces, pieces_of=pieces_of)


def _partition(inequalities: Conjunction) -> tuple[Conjunction, Conjunction]:
    """Part those on inputs alone from the others."""
    return (
        tuple(inequality for inequality in inequalities if inequality.on_inputs),
        tuple(inequality for inequality in inequalities if not inequality.on_inputs),
    )


def _question(reading: _Reading) -> Avoids:
    if not reading.common and () in reading.pieces_of:
        raise SpecError("a case of it puts no constraint on the outputs, so any input violates it")
    shared, count = tuple(map(_constraint, reading.common)), len(reading.pieces)
    return Avoids(
        tuple(
            Case((*shared, *map(_constraint, own)), None if len(boxes) == count else tuple(boxes))
            for own, boxes in reading.pieces_of.items()
        )
    )


def _constraint(inequality: Inequality) -> Constraint:
    roles = {variable.role for variable, _ in inequality.terms}
    if "hidden" in roles:
        raise SpecError("constraints on hidden variables are not supported")
    if "input" in roles:
        raise SpecError("constraints that mix inputs with outputs are not supported")
    a, b = (
        tuple((v.position, factor) for v, factor in inequality.terms if v.network == network)
        for network in (0, 1)
    )
    return Constraint(a, b, inequality.threshold, inequality.strict)


def _in_float32(constraint: Constraint) -> Constraint:
    """A float32 output is compared with the nearest float32 of a number, which may be smaller.

    Where it is larger, or the comparison strict, the exact number already takes in every float32.
    """
    a, _, threshold, strict = constraint
    if strict or len(a) > 1 or abs(a[0][1]) != 1 or abs(threshold) > _LARGEST_FLOAT32:
        return constraint
    nearest = Fraction(float(np.float32(float(threshold))))
    return constraint._replace(threshold=min(threshold, nearest))
