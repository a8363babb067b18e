"""Turn what a search recorded into a certificate."""

from __future__ import annotations

import numpy as np

from reludiff.certificate.contents import TUNING_FIELDS, Certificate, Hint, Proof
from reludiff.certificate.limits import refuse_many_constraints, refuse_unsupported
from reludiff.certificate.storage import refuse_unstorable, write_certificate
from reludiff.claim.query import Query
from reludiff.claim.question import Avoids, SameClass, epsilon_of
from reludiff.claim.result import Result
from reludiff.engine.problem import Problem, Settings
from reludiff.engine.verdict import Outcome
from reludiff.exact.points import is_checked_by_points
from reludiff.support.arrays import Floats, Indices
from reludiff.support.errors import InputError
from reludiff.support.files import PathLike, check_writable

# The words of a record, as `rd_snapshot` in the core's header defines it.
_ROOT, _DEPTH, _CASE, _PATH = range(4)
_LEAF = 0xFFFFFFFF


def refuse_uncertifiable(
    path: PathLike, query: Query, problem: Problem, settings: Settings
) -> None:
    """Raise InputError, before any work is lost, if the checker could not confirm this search."""
    refuse_unstorable(query.claim)
    if is_checked_by_points(query):
        refuse_many_constraints(query.claim.region, query.claim.region.roots[0].size)
        check_writable(path)
        return
    if settings.passes == "forward":
        raise InputError("a certificate needs the method auto or deeppoly")
    is_plain = epsilon_of(query.claim.question) is not None and settings.branching != "neurons"
    if settings.depth is not None and not is_plain:
        raise InputError("with a fixed depth, certificates cover one epsilon and input splits only")
    refuse_unsupported(problem.joint, problem.question, query.claim.region)
    check_writable(path)


def write_evidence(
    path: PathLike, query: Query, outcome: Outcome | None, result: Result, witness: Floats | None
) -> None:
    """Write the certificate of a result that is verified or falsified."""
    evidence: Proof | Floats
    if witness is not None:
        evidence = witness
    elif is_checked_by_points(query):
        evidence = Proof(None, np.zeros(0, np.uint32), ())
    else:
        assert outcome is not None
        evidence = proof_of(outcome.problem, outcome.state.proof)
    write_certificate(path, Certificate(query.stored_claim(), evidence, result.empty))


def proof_of(problem: Problem, records: Indices) -> Proof:
    """Grow the tree level by level, moving all records down their paths together.

    `records` is the proof of one search, or those of all its parts joined in any order.
    """
    words = np.asarray(records, np.uint32)
    members = np.diff(problem.table.case_start).tolist()
    most = max(members)
    starts, hints = _starts(words, members), []
    nodes = words[starts + _ROOT].astype(np.int64)  # counted within the level
    levels: list[Indices] = []
    first, count = 0, len(problem.lower)
    while count:
        ends = words[starts + _DEPTH] == len(levels)
        is_leaf = words[starts + _CASE] == _LEAF
        for start, node in zip(starts[ends & ~is_leaf], nodes[ends & ~is_leaf], strict=True):
            hints.append(_hint(words[start:], first + int(node), members, most))
        leaves = nodes[ends & is_leaf]
        starts, nodes, is_leaf = starts[~ends], nodes[~ends], is_leaf[~ends]
        decisions = words[starts + _PATH + len(levels)]
        splits = (decisions >> 1) + 1
        level = _level(count, leaves, nodes[is_leaf], splits[is_leaf])
        levels.append(level)

        # A box that was searched twice may have left records off the tree that is kept.
        on_tree = level[nodes] == splits
        nodes = (2 * (np.cumsum(level > 0) - 1)[nodes] + (decisions & 1))[on_tree]
        starts = starts[on_tree]
        first, count = first + count, 2 * int(np.count_nonzero(level))
    if not (problem.table.is_about_distance or isinstance(problem.question, SameClass)):
        hints = _rescaled(hints, problem)
    return Proof(problem.matching, np.concatenate(levels), tuple(hints), problem.focus)


def stored_size(problem: Problem, records: Indices) -> tuple[int, int]:
    """Return the bytes that these records add to a certificate, and how many hints they hold."""
    starts = _starts(records, np.diff(problem.table.case_start).tolist())
    leaves = int(np.count_nonzero(records[starts + _CASE] == _LEAF))
    # Paths are not stored. A hint takes one word less besides, and so do a leaf and its split.
    words = len(records) - int(records[starts + _DEPTH].sum()) - len(starts)
    return words * records.itemsize, len(starts) - leaves


def _rescaled(hints: list[Hint], problem: Problem) -> list[Hint]:
    """Restate the multipliers for the checker's rows: a spec's largest factor is 1, or else B's.

    Its own first try gives a case's rows equal weights. Where the search's differs from that, it
    is a hint at the roots.
    """
    table, largest = problem.table, np.zeros(len(problem.table.offset))
    on_a = table.on_a - table.on_delta if isinstance(problem.question, Avoids) else table.on_delta
    row_of = np.repeat(np.arange(len(largest)), np.diff(table.row_start))
    np.maximum.at(largest, row_of, np.abs([on_a, table.on_delta]).max(0))
    sizes = np.diff(table.case_start)
    is_member = np.arange(sizes.max()) < sizes[:, None]
    scales, first = np.zeros((2, *is_member.shape))
    scales[is_member] = np.where(largest, largest, 1.0)[table.member_row]
    first[is_member] = table.member_weight
    no_tuning = np.zeros(0, np.uint32), np.zeros((0, TUNING_FIELDS))
    at_roots = [
        Hint(root, case, first[case], *no_tuning)
        for case in np.flatnonzero((is_member & (scales != scales[:, :1])).any(axis=1)).tolist()
        for root in range(len(problem.lower))
        if table.concerns is None or table.concerns[root, case]
    ]
    return [h._replace(multipliers=h.multipliers * scales[h.case]) for h in (*at_roots, *hints)]


def _level(count: int, leaves: Indices, inner: Indices, splits: Indices) -> Indices:
    level = np.full(count, -1)
    level[inner] = splits
    level[leaves] = 0
    if (level < 0).any():
        raise RuntimeError("the recorded proof does not cover the region; please report this")
    return level


def _starts(words: Indices, members: list[int]) -> Indices:
    starts, at, view = [], 0, words.data
    while at < len(words):
        starts.append(at)
        case = view[at + _CASE]
        at += _PATH + view[at + _DEPTH]
        if case != _LEAF:
            at += members[case]
            at += 1 + view[at] * (1 + TUNING_FIELDS)
    return np.array(starts, np.int64)


def _hint(record: Indices, node: int, sizes: list[int], most: int) -> Hint:
    """The checker gives each case the `most` members, and those that it adds get no weight.

    A curve's slopes may be anything. They are not tuned or read, but must be in a ReLU's range.
    """
    body, members = record[_PATH + record[_DEPTH] :], sizes[record[_CASE]]
    rows = body[members + 1 :][: body[members] * (1 + TUNING_FIELDS)].reshape(-1, 1 + TUNING_FIELDS)
    multipliers, tuning = body[:members].view(np.float32), rows[:, 1:].view(np.float32)
    tuning = np.hstack([np.clip(np.nan_to_num(tuning[:, :2]), 0, 1), tuning[:, 2:]])
    return Hint(
        node, int(record[_CASE]), np.pad(multipliers, (0, most - members)), rows[:, 0], tuning
    )
