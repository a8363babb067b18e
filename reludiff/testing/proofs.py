"""What a flag sets off: the questions that the verifier is asked."""

from __future__ import annotations

import math
import time
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

from reludiff.claim.options import Options
from reludiff.claim.question import Question
from reludiff.claim.region import Region
from reludiff.claim.result import Result
from reludiff.network import Network, Stage, Term
from reludiff.support.errors import InputError
from reludiff.testing.findings import Comparison, LayerRow
from reludiff.testing.layer_outputs import NetworkSubject
from reludiff.workflows.api import bound, verify

_LAYER_GAP = 0.25
_SECONDS_TO_REFINE = 2.0  # a layer's bounds come early and then improve slowly


def with_attack(
    found: Comparison,
    a: Network,
    b: Network,
    region: Region,
    question: Question | None,
    options: Options,
) -> Comparison:
    """Look for a counterexample that the samples missed, without splitting the region."""
    if found.broken:
        return found
    try:
        result = verify(a, b, region, question=question, **(options | {"depth": 0}))
    except InputError as error:
        return found.noting(f"The region was only sampled: {error}")
    if result.verdict == "falsified" or result.reason == "interrupted":
        return replace(found, verification=result)
    return found.noting(
        "The region was sampled and attacked. For a proof on it, give --verify always."
    )


def with_proofs(
    found: Comparison,
    a: NetworkSubject,
    b: NetworkSubject,
    region: Region,
    question: Question | None,
    options: Options,
) -> Comparison:
    """Decide the claim at the outputs; then bound each flagged layer, and try B with them restored.

    The questions share `options["timeout"]`. One that the verifier refuses becomes a note.
    """
    total = options.get("timeout") or math.inf
    deadline = time.monotonic() + total
    blamed = found.blamed
    try:
        limit = options | {"timeout": total / 2 if blamed else total}
        result = verify(a.network, b.network, region, question=question, **limit)
        found = replace(found, verification=result)
        for k, row in enumerate(found.layers):
            if row.flagged and not found.interrupted and time.monotonic() < deadline:
                result = _bound_layer(
                    a, b, row, region, options | {"timeout": total / (4 * len(blamed))}
                )
                rows = (
                    *found.layers[:k],
                    replace(row, verification=result),
                    *found.layers[k + 1 :],
                )
                found = replace(found, layers=rows)
        if 0 < len(blamed) < len(found.layers) and not found.interrupted:
            mended = _restored(a, b, [(row.index, row.index_b) for row in found.layers], blamed)
            limit = options | {"timeout": max(deadline - time.monotonic(), total / 4)}
            result = verify(a.network, mended, region, question=question, **limit)
            found = replace(found, restored=result)
    except InputError as error:
        return found.noting(f"Verification stopped: {error}")
    return found


def _bound_layer(
    a: NetworkSubject, b: NetworkSubject, row: LayerRow, region: Region, options: Options
) -> Result:
    """Make one pass, and split for a moment only if it leaves the largest difference vague.

    The networks are cut short, since the layer need not have the same index in both.
    """
    first, second = (
        side.network.up_to_value(side.ends[layer])
        for side, layer in ((a, row.index), (b, row.index_b))
    )
    ask = partial(bound, first, second, region, _LAYER_GAP)
    options = options | {"outputs": "all"}
    result = ask(**(options | {"depth": 0}))
    if result.reason == "depth" and not _is_narrow(result):
        seconds = min(options.get("timeout") or math.inf, _SECONDS_TO_REFINE)
        refined = ask(**(options | {"timeout": seconds}))
        if refined.reason == "interrupted" or _upper(refined) <= _upper(result):
            result = refined
    settled = _is_narrow(result) and result.reason != "interrupted"
    return replace(result, layer=row.index, reason=None if settled else result.reason)


def _upper(result: Result) -> float:
    return math.inf if result.upper_bound is None else result.upper_bound


def _is_narrow(result: Result) -> bool:
    return _upper(result) <= (1 + _LAYER_GAP) * result.lower_bound


def _restored(
    a: NetworkSubject, b: NetworkSubject, pairs: Sequence[tuple[int, int]], layers: Collection[int]
) -> Network:
    """Return the network that has A's stages for these of A's layers, and B's for the others."""
    sides = (a, b)
    chosen = tuple(zip(*pairs, strict=True))
    stages: list[Stage] = []
    # For each side, where its values are in the new network. A matched layer's serves both.
    places: tuple[dict[int, int], ...] = ({0: 0}, {0: 0})
    for pair in pairs:
        side = 0 if pair[0] in layers else 1
        subject, place = sides[side], places[side]
        for value in subject.segment(pair[side], chosen[side]):
            if value not in place:
                stage = subject.network.stages[value - 1]
                if not all(term.source in place for term in stage.terms):
                    raise InputError("the layers of A and B are not joined in the same order")
                terms = tuple(Term(place[source], linear) for source, linear in stage.terms)
                stages.append(replace(stage, terms=terms))
                place[value] = len(stages)
        places[1 - side][sides[1 - side].ends[pair[1 - side]]] = place[subject.ends[pair[side]]]
    return replace(b.network, stages=tuple(stages), name=f"{b.network.name}, restored", model=None)
