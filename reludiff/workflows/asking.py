"""From networks and a region, as users have them, to an answer: for one region or many samples."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import cast

from reludiff.claim.options import Options
from reludiff.claim.query import Query, make_query
from reludiff.claim.question import Avoids, HowFar, Question
from reludiff.claim.result import Result
from reludiff.engine.solve import Answer, solve
from reludiff.network import Network
from reludiff.support.errors import InputError
from reludiff.support.floating import in_standard_mode
from reludiff.support.remembering import remembering
from reludiff.workflows.naming import with_names
from reludiff.workflows.regions import Request
from reludiff.workflows.subjects import Subjects


@in_standard_mode
def ask(
    subjects: Subjects,
    question: Question | None,
    options: Options,
    on_sample: Callable[[Result], None] | None = None,
) -> Answer:
    """Ask about the region, or about each sample's in turn. With no question, a spec has its own.

    For many samples the result is a `SignOff`, which after Ctrl-C has those that were reached.
    """
    if not subjects.is_many:
        return _ask_one(subjects, subjects.requests[0], question, options)
    from reludiff.claim.sign_off import combined

    if options.get("certificate") or options.get("checkpoint"):
        raise InputError(
            "a certificate or a checkpoint is of one search: ask about each region by itself, or "
            "give the samples as center=, which then count as one region"
        )
    results: list[Result] = []
    with remembering(), _with_runtime(options) as shared, contextlib.suppress(KeyboardInterrupt):
        for request in subjects.requests:
            results.append(_ask_one(subjects, request, question, shared).result)
            if on_sample:
                on_sample(results[-1])
            if results[-1].reason == "interrupted":
                break
    if not results:
        raise KeyboardInterrupt
    return Answer(combined(results, len(subjects.requests), question), lambda: None)


@contextlib.contextmanager
def _with_runtime(options: Options) -> Iterator[Options]:
    """Start a runtime's process once for all the samples."""
    if (name := options.get("runtime")) is None:
        yield options
        return
    from reludiff.runtimes import opened

    with opened([name]) as (runtime,):
        yield cast(Options, {**options, "runtime": runtime})


def _ask_one(
    subjects: Subjects, request: Request, question: Question | None, options: Options
) -> Answer:
    query = query_of(subjects, request, question, options)
    result, certify = solve(query, options)
    result = with_names(result, query, with_centre=subjects.is_many)
    if request.question is not None and not isinstance(question, HowFar | None):
        note = f"Only {request.region.description} was used, and not its own question."
        result = replace(result, notes=(*result.notes, note))
    return Answer(result, certify)


def query_of(
    subjects: Subjects, request: Request, question: Question | None, options: Options
) -> Query:
    """Settle what is claimed. B may be missing only where nothing could be asked with it."""
    a, b = subjects.a, subjects.b
    if b is None and a.header and not options.get("units"):
        from reludiff.formats.vnnlib.fitting import check_units

        check_units(request.region, a)
    if b is None and question is None and request.posed:
        return make_query(a, None, *request.posed(), options)
    if b is None and question is None and request.question and request.is_of_one_model:
        b = a
    if (question := question or request.question) is None:
        raise InputError(_what_to_ask(b is not None, request.posed is not None))
    if b is not None and isinstance(question, Avoids):
        _check_asks_about_b(question, a, b)
    return make_query(a, b, request.region, question, options)


def _check_asks_about_b(question: Avoids, a: Network, b: Network) -> None:
    from reludiff.formats.vnnlib.spec import Requirement

    if isinstance(question, Requirement) and a.digest() != b.digest():
        raise InputError(
            f"the spec is about one network, so {b.name} would go unchecked: verify each by "
            "itself, as in verify(network, spec)"
        )


def _what_to_ask(has_b: bool, has_spec: bool) -> str:
    if not has_b:
        return "give a second network; one alone is verified against a one-network --vnnlib spec"
    hint = (
        "the spec is about one network, so name only one to verify it, as in "
        "'reludiff verify --vnnlib SPEC NET'. To compare two on its inputs, "
    )
    return (
        f"{hint * has_spec}give EPSILON or --top1; "
        "'reludiff bound' tells how large the difference gets"
    )
