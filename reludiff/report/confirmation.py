"""What `check` confirmed, in words. A file's labels are free text, so its numbers are shown."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import TYPE_CHECKING

from reludiff.claim.constraints import Halfspace
from reludiff.claim.grid import SteppedBox
from reludiff.claim.question import Avoids, Constraint, Within
from reludiff.claim.region import Region
from reludiff.claim.sweep import Sweep
from reludiff.claim.untied import Untied
from reludiff.report.blocks import Block, Fields, Notes
from reludiff.report.one_result import parameters_in_words
from reludiff.support.text import counted, index_ranges

if TYPE_CHECKING:
    from reludiff.certificate import Confirmation
    from reludiff.claim.claim import Claim
    from reludiff.support.arrays import Floats

_MOST_BOXES, _MOST_ITEMS, _MOST_PLACES = 4, 12, 40

Field = tuple[str, str]


def summary(confirmed: Confirmation, paths: Sequence[str] = ("", "")) -> list[Block]:
    claim = confirmed.claim
    networks = zip(["Network"] if claim.alone else "AB", paths, claim.digests, strict=False)
    layer = "" if claim.layer is None else f" of layer {claim.layer}"
    logits = ", before any final Softmax" if claim.logits else ""
    fields = [
        *((name, f"{path} (digest {digest[:16]})".lstrip()) for name, path, digest in networks),
        *([("Spec", confirmed.spec)] if confirmed.spec else []),
        ("Claim", confirmed.in_words),
        *(("", line) for line in _question_lines(claim)),
        ("Region", f"labelled '{claim.region.description}'; what was checked is"),
        *(("", line) for line in _region_lines(claim.region)),
        ("Outputs", index_ranges(claim.outputs) + layer + logits),
        (
            "Units",
            claim.units + f", channels last in {claim.channels_last}" * bool(claim.channels_last),
        ),
        ("Arithmetic", claim.arithmetic + ", with the graphs run as written" * claim.as_written),
        *_evidence(confirmed),
    ]
    return [_headline(confirmed), "", Fields(fields), Notes(confirmed.notes)]


def _headline(confirmed: Confirmation) -> str:
    if confirmed.counterexample is not None:
        return "Confirmed: the claim is FALSE at an input in the region."
    if confirmed.empty:
        return f"Confirmed, but empty: {confirmed.empty}."
    return "Confirmed: the claim holds for every input in the region."


def _evidence(confirmed: Confirmation) -> Iterator[Field]:
    if (witness := confirmed.counterexample) is None:
        leaves, boxes = confirmed.leaves, confirmed.boxes
        by_bounds = f"{counted(leaves, 'leaf', 'leaves')}, {counted(boxes, 'box', 'boxes')} bounded"
        yield "Proof", by_bounds if boxes else f"{counted(leaves, 'point')} evaluated"
        return
    parameters = dict(witness.parameters or {})
    input_b = parameters.pop("input_b", None)
    if parameters:
        yield "Parameters", parameters_in_words(parameters)
    yield "Input", _vector(witness.input)
    if input_b is not None:
        yield "B's input", _vector(input_b)
    if confirmed.claim.alone:
        yield "It gives", _vector(witness.output_a)
    else:
        yield from (("A gives", _vector(witness.output_a)), ("B gives", _vector(witness.output_b)))


def _question_lines(claim: Claim) -> list[str]:
    question = claim.question
    if isinstance(question, Within) and isinstance(question.epsilon, tuple):
        pairs = zip(claim.outputs, question.epsilon, strict=True)
        return [_listed([f"{epsilon!r} on output {output}" for output, epsilon in pairs])]
    if not isinstance(question, Avoids):
        return []
    lines = [
        "forbidden"
        + ("" if boxes is None else f" in boxes [{index_ranges(boxes)}]")
        + f": {_listed([_condition(each, claim.alone) for each in constraints], ' and ')}"
        for constraints, boxes in question.cases
    ]
    return _shortened(lines)


def _condition(constraint: Constraint, alone: bool) -> str:
    a, b, threshold, strict = constraint
    sides = ("Y" if alone else "A", a), ("B", b)
    terms = [(f"{name}[{output}]", factor) for name, own in sides for output, factor in own]
    return _inequality(terms, ">" if strict else ">=", threshold)


def _region_lines(region: Region) -> Iterator[str]:
    if isinstance(region, Untied):
        own = [
            str(i) for i, entry in sorted(enumerate(region.of_b), key=lambda p: p[1]) if i != entry
        ]
        yield f"A's {counted(len(region.of_b), 'input')}, then B's own inputs {_listed(own)}, in"
    if isinstance(region, Sweep):
        yield region.perturbation.in_words(counted(len(region.roots), "sample"), region.size)
        for name, rows in region.arrays().items():
            for k, row in enumerate(rows.reshape(-1, region.size)[:_MOST_BOXES]):
                yield f"{name}[{k}] = {_vector(row)}"
    for root, box in enumerate(region.roots[:_MOST_BOXES]):
        if isinstance(region, SteppedBox):
            yield _listed(region.sides(root), " x ")
        elif not isinstance(region, Sweep):
            ends = zip(box.lower.tolist(), box.upper.tolist(), strict=True)
            yield _listed([f"[{low!r}, {high!r}]" for low, high in ends], " x ")
        if region.constraints:
            yield from _shortened([*_constraint_lines(region, region.constraints[root])])
    if len(region.roots) > _MOST_BOXES and not isinstance(region, Sweep):
        yield f"... (--json gives all {len(region.roots):,} boxes)"


def _constraint_lines(region: Region, halfspaces: Sequence[Halfspace]) -> Iterator[str]:
    """The two sides of an equality share a line."""
    known = set(halfspaces)
    for each in halfspaces:
        is_equality = not each.strict and each.opposite() in known
        if not (is_equality and each < each.opposite()):
            relation = "=" if is_equality else ">" if each.strict else ">="
            terms = [(region.name_of(entry), factor) for entry, factor in each.terms]
            yield f"  where {_inequality(terms, relation, each.threshold)}"


def _inequality(terms: Sequence[tuple[str, Fraction]], relation: str, limit: Fraction) -> str:
    """It is turned round if that makes its first factor positive."""
    sign = -1 if terms and terms[0][1] < 0 else 1
    parts = [
        ("- " if sign * factor < 0 else "+ ")
        + f"{_number(abs(factor))} * " * (abs(factor) != 1)
        + name
        for name, factor in terms
    ]
    relation = relation if sign > 0 else relation.replace(">", "<")
    return f"{_listed(parts, ' ').removeprefix('+ ') or 0} {relation} {_number(sign * limit)}"


def _number(value: Fraction) -> str:
    """Exactly: as a decimal if a short one will do, and otherwise as a fraction."""
    value = Fraction(value)
    places = next((n for n in range(_MOST_PLACES) if 10**n % value.denominator == 0), 0)
    if not places:
        return str(value)
    whole, rest = divmod(int(abs(value) * 10**places), 10**places)
    return f"{'-' * (value < 0)}{whole}.{rest:0{places}}"


def _vector(values: Floats) -> str:
    return _listed([*map(repr, values.tolist())])


def _listed(items: list[str], separator: str = ", ") -> str:
    return separator.join(_shortened(items))


def _shortened(items: list[str]) -> list[str]:
    rest = [f"... (--json gives all {len(items):,})"] if len(items) > _MOST_ITEMS else []
    return items[:_MOST_ITEMS] + rest
