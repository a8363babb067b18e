"""A claim as a file states it: fields of JSON, and arrays.

In version 1 the region is a union of boxes. In version 2 it is samples and their perturbation, and
a witness holds parameters. In version 3 the region has steps, which a witness counts, or the proof
has no tree and leaves the checker to evaluate every point. Version 4 adds constraints, untied
inputs, grids with gaps, a spec's cases, an epsilon for each output and `rtol`.

A file has the lowest version that can state its claim, so that no reader takes it for another.
"""

from __future__ import annotations

import re
from fractions import Fraction
from typing import Any, NamedTuple, TypeVar, get_args

import numpy as np

from reludiff.claim.claim import Claim, Side
from reludiff.claim.constraints import Halfspace
from reludiff.claim.grid import SteppedBox, SteppedSweep
from reludiff.claim.perturbation import Perturbation
from reludiff.claim.question import (
    Avoids,
    Case,
    Constraint,
    HowFar,
    Question,
    SameClass,
    Within,
    epsilon_of,
    serialised,
)
from reludiff.claim.region import Box, Region
from reludiff.claim.result import Units
from reludiff.claim.sweep import Sweep
from reludiff.claim.untied import Untied
from reludiff.claim.values import fraction
from reludiff.network import Arithmetic
from reludiff.support.errors import InputError

VERSIONS = BOXES, SWEEP, POINTS, GENERAL = 1, 2, 3, 4

MAX_DIGITS = 2300  # of a fraction's numerator, and of its denominator
_TOO_LONG = 10**MAX_DIGITS
_FRACTION = re.compile(rf"-?\d{{1,{MAX_DIGITS}}}(/[1-9]\d{{0,{MAX_DIGITS}}})?", re.ASCII)

T = TypeVar("T")
Terms = tuple[tuple[int, Fraction], ...]


class Statement(NamedTuple):
    version: int
    fields: dict[str, Any]
    arrays: dict[str, Any]


def statement_of(claim: Claim) -> Statement:
    """Raise InputError for a claim that no version can state."""
    region = claim.region
    version, own, arrays = region_statement(region)
    fields = claim.terms() | {"digests": claim.digests, "region": region.description}
    layout = max(region.shapes, key=len)  # it fixes the sizes that a model leaves open
    fields |= {"layout": layout} if len(layout) > 1 else {}
    fields |= own | {"question": question_fields(stated(claim.question))}
    return Statement(GENERAL if _needs_general(claim) else version, fields, arrays)


def stated(question: Question) -> Question:
    """A spec that limits abs(B - A) alone is stated by its epsilon."""
    if isinstance(question, HowFar):
        raise InputError("bound writes no certificate: verify an epsilon just above its bound")
    return question if (epsilon := epsilon_of(question)) is None else Within(epsilon)


def question_fields(question: Question) -> dict[str, Any]:
    if not isinstance(question, Avoids):
        return serialised(question)[1]
    cases = [
        {
            "constraints": [_inequality(*each[2:], a=each.a, b=each.b) for each in own],
            "boxes": boxes,
        }
        for own, boxes in question.cases
    ]
    return {"cases": cases}


def region_statement(region: Region) -> Statement:
    """State all of a region but its label and layout. A kind that is not known here is refused."""
    if type(region) in (Region, Untied):
        version, fields, arrays = BOXES, {}, _box_arrays(region)
    elif type(region) is SteppedBox:
        version, fields, arrays = POINTS, {"grid": region.terms()}, {}
    elif isinstance(region, Sweep) and type(region) in (Sweep, SteppedSweep):
        version = SWEEP if region.whole is None else POINTS
        fields, arrays = {"perturbation": region.perturbation.terms()}, region.arrays()
    else:
        raise InputError(f"a certificate cannot state this kind of region: {region.description}")
    more: dict[str, Any] = {"of_b": region.of_b.tolist()} if isinstance(region, Untied) else {}
    if region.constraints:
        more["constraints"] = [
            [_inequality(threshold, strict, terms=terms) for terms, threshold, strict in own]
            for own in region.constraints
        ]
    return Statement(version, fields | more, arrays)


def claim_of(statement: Statement) -> Claim:
    """Raise ValueError, TypeError or LookupError if it states none."""
    version, fields, _ = statement
    if fields["units"] not in get_args(Units) or fields["arithmetic"] not in get_args(Arithmetic):
        raise ValueError("its units or its arithmetic are unknown")
    if fields.get("channels_last") not in (None, *get_args(Side)):
        raise ValueError("its layout is unknown")
    region = _region(statement)
    claim = Claim(
        digests=_listed(fields["digests"], str),
        region=region,
        question=_question(fields["question"], len(region.roots)),
        outputs=_listed(fields["outputs"], int),
        layer=None if fields["layer"] is None else typed(fields["layer"], int),
        logits=typed(fields["logits"], bool),
        units=fields["units"],
        arithmetic=fields["arithmetic"],
        as_written=typed(fields.get("as_written", False), bool),
        channels_last=fields.get("channels_last"),
        alone=typed(fields.get("alone", False), bool),
    )
    if len(claim.digests) != (1 if claim.alone else 2):
        raise ValueError("it has not one digest for each network")
    if version < GENERAL and _needs_general(claim):
        raise ValueError(f"version {version} cannot state its claim")
    return claim


def typed(value: object, kind: type[T]) -> T:
    if type(value) is not kind:
        raise TypeError(f"a {type(value).__name__} stands where a {kind.__name__} belongs")
    return value


def _needs_general(claim: Claim) -> bool:
    question, region = claim.question, claim.region
    is_plain = isinstance(question, SameClass) or epsilon_of(question) is not None
    is_uneven = isinstance(region, SteppedBox) and bool(region.listed or region.pieces)
    is_cut = is_uneven or bool(region.constraints) or isinstance(region, Untied)
    return is_cut or claim.alone or not is_plain


def _box_arrays(region: Region) -> dict[str, Any]:
    """What point a witness stands for, under constraints, depends on the inner ends too."""
    lower, upper = (
        np.array([getattr(box, end) for box in region.roots]) for end in ("lower", "upper")
    )
    inner = np.clip(np.swapaxes([box.inner for box in region.roots], 0, 1), lower, upper)
    return {"lower": lower, "upper": upper} | ({"inner": inner} if region.constraints else {})


def _inequality(threshold: Fraction, strict: bool, **sums: Terms) -> dict[str, Any]:
    listed = {name: [[int(i), _text(c)] for i, c in terms] for name, terms in sums.items()}
    return listed | {"threshold": _text(threshold), "strict": bool(strict)}


def _text(value: Fraction) -> str:
    if max(map(abs, value.as_integer_ratio())) >= _TOO_LONG:
        raise InputError(f"a certificate cannot hold a number of over {MAX_DIGITS:,} digits")
    return str(Fraction(value))


def _region(statement: Statement) -> Region:
    fields, region = statement.fields, _uncut_region(statement)
    if "constraints" in fields:
        per_root = [
            [Halfspace(_terms(each["terms"]), *_limit(each)) for each in typed(own, list)]
            for own in typed(fields["constraints"], list)
        ]
        if len(per_root) != len(region.roots):
            raise ValueError("it has not one list of constraints for each box")
        region = region.with_constraints(per_root)
    region.description = fields["region"]
    return region


def _uncut_region(statement: Statement) -> Region:
    version, fields, arrays = statement
    label, layout = typed(fields["region"], str), _listed(fields.get("layout", []), int) or (-1,)
    if version >= POINTS and "grid" in fields:
        return SteppedBox.from_terms(typed(fields["grid"], dict), layout)
    if version == BOXES or (version >= POINTS and "perturbation" not in fields):
        boxes = [box.reshaped(layout) for box in _boxes(arrays)]
        return Untied(boxes, _listed(fields["of_b"], int)) if "of_b" in fields else Region(boxes)
    terms = fields["perturbation"]
    radius = arrays["radii"] if terms["radius"] is None else fraction(typed(terms["radius"], str))
    amounts = terms["brightness"], terms["contrast"], *terms["clip"]
    brightness, contrast, low, high = (fraction(typed(each, str)) for each in amounts)
    step = fraction(typed(terms["step"], str)) if version >= POINTS and "step" in terms else None
    directions = arrays.get("directions")
    perturbation = Perturbation(radius, brightness, contrast, directions, (low, high), step)
    samples = arrays["samples"]
    return perturbation.sweep(samples.reshape(len(samples), *layout), label)


def _boxes(arrays: dict[str, Any]) -> list[Box]:
    lower, upper = arrays["lower"], arrays["upper"]
    if (inner := arrays.get("inner")) is None:
        return [Box(*ends) for ends in zip(lower, upper, strict=True)]
    if inner.shape != (2, *lower.shape) or not ((lower <= inner) & (inner <= upper)).all():
        raise ValueError("its inner ends lie outside its boxes")
    return [Box(lower[k], upper[k], (inner[0, k], inner[1, k])) for k in range(len(lower))]


def _question(fields: dict[str, Any], boxes: int) -> Question:
    if "cases" in typed(fields, dict):
        return Avoids(tuple(_case(case, boxes) for case in typed(fields["cases"], list)))
    if "epsilon" in fields:
        given, rtol = fields["epsilon"], typed(fields.get("rtol", 0.0), float)
        return Within(_listed(given, float) if type(given) is list else typed(given, float), rtol)
    confidence = None if fields["confidence"] is None else typed(fields["confidence"], float)
    return SameClass(confidence, typed(fields["argmin"], bool), fields.get("scores"))


def _case(fields: dict[str, Any], boxes: int) -> Case:
    constraints = tuple(
        Constraint(_terms(each["a"]), _terms(each["b"]), *_limit(each))
        for each in typed(fields["constraints"], list)
    )
    own = None if fields["boxes"] is None else _listed(fields["boxes"], int)
    if not all(0 <= box < boxes for box in own or ()):
        raise ValueError("a case concerns a box that does not exist")
    return Case(constraints, own)


def _terms(pairs: object) -> Terms:
    return tuple((typed(i, int), _rational(factor)) for i, factor in typed(pairs, list))


def _limit(fields: dict[str, Any]) -> tuple[Fraction, bool]:
    return _rational(fields["threshold"]), typed(fields["strict"], bool)


def _rational(text: object) -> Fraction:
    if not _FRACTION.fullmatch(ratio := typed(text, str)):
        raise ValueError(f"{ratio[:40]!r} is no fraction")
    return Fraction(ratio)


def _listed(values: object, kind: type[T]) -> tuple[T, ...]:
    return tuple(typed(value, kind) for value in typed(values, list))
