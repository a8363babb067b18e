"""From a spec's cases to a region and a question."""

from __future__ import annotations

import os
from typing import NamedTuple

from reludiff.claim.question import Avoids, Case, Constraint
from reludiff.claim.region import Box, Region
from reludiff.formats.vnnlib.declarations import Declarations, DeclaredNetwork
from reludiff.formats.vnnlib.formulas import Formula
from reludiff.formats.vnnlib.inputs import InputLimits
from reludiff.formats.vnnlib.syntax import SpecError, commands
from reludiff.formats.vnnlib.terms import Inequality
from reludiff.network import Network
from reludiff.network.layouts import check_ports
from reludiff.support.errors import InputError
from reludiff.support.files import PathLike, read_text
from reludiff.support.floating import in_standard_mode

MAX_SPEC_BYTES = 1 << 26

_IGNORED = ("set-logic", "set-info", "set-option", "check-sat", "get-model", "exit")

Conjunction = tuple[Inequality, ...]


class Spec(NamedTuple):
    """What a VNN-LIB file says.

    Attributes:
        question: For two networks, that the stated violation never happens; the first declared is
            A. None for one network, whose output constraints are left aside.
        networks: As a version 2.0 spec declares them. Version 1.0 declares none.
    """

    region: Region
    question: Avoids | None
    networks: tuple[DeclaredNetwork, ...]
    name: str

    def check_fits(self, a: Network, b: Network) -> None:
        """Refuse networks other than the spec declares. Outputs count only for a question."""
        sizes = [("inputs", self.region.size, a.input_size, a.name)]
        if self.question:
            pairs = zip(self.networks, (a, b), strict=True)
            sizes += [("outputs", s.output_size, n.output_size, n.name) for s, n in pairs]
        for what, stated, actual, network in sizes:
            if stated != actual:
                raise InputError(f"{self.name} has {stated} {what}, but {network} has {actual}")
        for declared, given in zip(self.networks, (a, b), strict=False):
            names = self.name, given.name
            check_ports("inputs", names, declared.ports("input"), given.inputs)
            if self.question:
                check_ports("outputs", names, declared.ports("output"), given.outputs)
            if self.region.arithmetic == "float32":
                self._check_float32(given)
        if self.question and (relation := self.networks[1].relation):
            self._check_relation(relation, a, b)

    def _check_float32(self, network: Network) -> None:
        if network.model is None:
            return
        from onnx import TensorProto

        ends = {port.name for port in (*network.inputs, *network.outputs)}
        for value in (*network.model.graph.input, *network.model.graph.output):
            element_type = value.type.tensor_type.elem_type
            if value.name in ends and element_type not in (TensorProto.FLOAT, 0):
                raise InputError(
                    f"{self.name} declares float32 variables, but {value.name!r} of "
                    f"{network.name} is {TensorProto.DataType.Name(element_type).lower()}"
                )

    def _check_relation(self, relation: str, a: Network, b: Network) -> None:
        widths = [[network.stages[k].width for k in network.layers] for network in (a, b)]
        if relation == "equal-to" and a.digest() != b.digest():
            fault = "are not the same network"
        elif widths[0] != widths[1]:
            fault = f"have layers of {widths[0]} and of {widths[1]} neurons"
        else:
            return
        raise InputError(
            f"{self.name} declares {self.networks[1].name} {relation} {self.networks[0].name}, "
            f"but {a.name} and {b.name} {fault}"
        )


@in_standard_mode
def read_vnnlib(path: PathLike) -> Spec:
    """Read a spec, gzipped or not. Its numbers are exact, and its boxes rounded outwards."""
    name = os.fspath(path)
    try:
        return _interpret(*_parse(read_text(path, MAX_SPEC_BYTES)), name)
    except SpecError as error:
        place = f"{name}, line {error.line}" if error.line else name
        raise InputError(f"{place}: {error}") from None


def _parse(text: str) -> tuple[Declarations, Formula]:
    declarations = Declarations()
    formula, asserted = Formula(declarations), False
    for form in commands(text):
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
    return declarations, formula


def _interpret(declarations: Declarations, formula: Formula, name: str) -> Spec:
    common_inputs, common_outputs = _partition(tuple(formula.common))
    by_inputs: dict[Conjunction, list[Conjunction]] = {}
    for inputs, outputs in map(_partition, formula.cases()):
        by_inputs.setdefault(inputs, []).append(outputs)

    common = InputLimits(declarations).narrowed(common_inputs)
    boxes: list[Box] = []
    boxes_of: dict[Conjunction, list[int]] = {}
    emptiness = "its assertions are always false"
    for inputs, alternatives in by_inputs.items():
        limits = common.narrowed(inputs)
        box = limits.box()
        if box is None:
            emptiness = limits.emptiness
            continue
        for outputs in dict.fromkeys(alternatives):
            boxes_of.setdefault(outputs, []).append(len(boxes))
        boxes.append(box)
    if not boxes:
        raise SpecError(f"the region is empty: {emptiness}")

    networks = tuple(declarations.networks)
    question = _question(common_outputs, boxes_of, len(boxes)) if len(networks) == 2 else None
    extent = "input box" if len(boxes) == 1 else f"{len(boxes):,} input boxes"
    region = Region(boxes, f"the {extent} of {name}")
    if declarations.element_type == "float32":
        region.arithmetic = "float32"
    return Spec(region, question, networks, name)


def _partition(inequalities: Conjunction) -> tuple[Conjunction, Conjunction]:
    """Part those on inputs alone from the others."""
    return (
        tuple(inequality for inequality in inequalities if inequality.on_inputs),
        tuple(inequality for inequality in inequalities if not inequality.on_inputs),
    )


def _question(common: Conjunction, boxes_of: dict[Conjunction, list[int]], count: int) -> Avoids:
    if not common and () in boxes_of:
        raise SpecError("a case of it puts no constraint on the outputs, so any input violates it")
    shared = tuple(map(_constraint, common))
    return Avoids(
        tuple(
            Case((*shared, *map(_constraint, own)), None if len(boxes) == count else tuple(boxes))
            for own, boxes in boxes_of.items()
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
