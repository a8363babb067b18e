"""Taking back a proof that holds for the graphs as written, but not for a runtime."""

from __future__ import annotations

import math
from dataclasses import replace

from reludiff.claim.query import Query
from reludiff.claim.result import Result
from reludiff.network.stages import LITERT
from reludiff.support.text import rounded_up


def heeding_hazards(query: Query, result: Result) -> Result:
    """Withdraw the bounds of a claim about runtimes, if one is known to leave them."""
    if not (hazards := query.hazards_in_words()):
        return result
    advice = "If the graphs run node by node, as with ORT_DISABLE_ALL, say so with --as-written."
    if any(hazard.runtime == LITERT for network in query.given for hazard in network.hazards):
        advice = "No setting of LiteRT runs this as written."
    return withdrawn(result, *hazards, advice + what_was_proved(result, "As written"))


def withdrawn(result: Result, *notes: str) -> Result:
    """Return a result that is no pass and offers no bound. What was found at inputs stays."""
    passed = result.verdict in ("verified", "bounded")
    is_cut_short = result.reason == "interrupted"
    return replace(
        result,
        verdict="unknown" if passed else result.verdict,
        reason="runtime" if passed and not is_cut_short else result.reason,
        withdrawn=True,
        upper_bound=None,
        proved=0.0,
        empty=None,
        a_changes_class=result.a_changes_class or None,
        error_floor=None,
        floor_parts=(),
        weights_bound=None,
        proved_margin=None,
        per_output=tuple(o._replace(least=-math.inf, most=math.inf) for o in result.per_output),
        depth_bounds=(),
        history=tuple(p._replace(upper_bound=None, proved=0.0) for p in result.history),
        notes=(*notes, *result.notes),
    )


def what_was_proved(result: Result, condition: str) -> str:
    """Return a sentence to add to a note, if there is anything to say."""
    facts = ["the claim holds"] if result.verdict == "verified" else []
    if result.upper_bound is not None:
        facts.append(f"|B - A| <= {rounded_up(result.upper_bound)}")
    return f" {condition}, {' and '.join(facts)}." if facts else ""
