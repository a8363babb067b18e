"""Work off the goals by following a proof's tree, and try again where a leaf does not close."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from reludiff.certificate.contents import (
    TUNING_FIELDS,
    CertificateError,
    Hint,
    Proof,
    Split,
)
from reludiff.certificate.heuristics import STYLES, Heuristics
from reludiff.certificate.schedule import Schedule, schedule_for
from reludiff.certificate.trusted.cases import Cases
from reludiff.certificate.trusted.goals import Goals
from reludiff.certificate.trusted.layers import A, B, Pair
from reludiff.claim.options import MAX_DEPTH

# The checker's own tries go on for this many steps from a leaf, and for this many boxes per node of
# the tree in all.
MAX_OWN_STEPS, MAX_OWN_BOXES = 32, 64

_BATCH_TERMS = 1 << 23


class _Task(NamedTuple):
    """A goal that is a node of the tree or, after `own_steps` further tries, part of a leaf."""

    goal: int
    node: int
    own_steps: int
    share: float  # of the region, for the display of progress
    hints: dict[int, Hint]  # by case
    is_new: bool = True  # a root of the tree, or a node whose parent halves an input


class Effort(NamedTuple):
    """The proof's leaves, the boxes that were bounded, and how many of those were further tries."""

    leaves: int
    boxes: int
    own_boxes: int


def walk(goals: Goals, proof: Proof, progress: Callable[[float], None] | None = None) -> Effort:
    """Close every goal, or raise CertificateError."""
    pair, cases, roots = goals.pair, goals.cases, len(goals)
    tree, schedule = Tree(proof, roots, pair, cases), schedule_for(pair)
    terms = cases.members.size * cases.places.shape[1]
    size = min(schedule.batch_size, 1 + _BATCH_TERMS // terms)
    stack = [_Task(root, root, 0, 1 / roots, {}) for root in reversed(range(roots))]
    boxes, own_boxes, done = 0, 0, 0.0
    while batch := [stack.pop() for _ in stack[-size:]]:
        batch = [task._replace(hints=task.hints | tree.hints_at(task.node)) for task in batch]
        first = batch[0]  # a schedule that tells boxes apart takes them one at a time
        split = step[0] if (step := tree.split_at(first.node)) else None
        if schedule.skips(split):
            stack.extend(_next_tasks(goals, tree, schedule, first, 0))
            continue
        passes = schedule.passes(first.own_steps, first.is_new, split is None)
        styles = STYLES[[task.own_steps % len(STYLES) for task in batch]]
        advice = Heuristics(pair, cases, styles, [task.hints for task in batch], passes)
        goals.bound([task.goal for task in batch], advice)
        for task, votes in zip(batch, advice.votes, strict=True):
            if task.goal in goals:
                stack.extend(_next_tasks(goals, tree, schedule, task, int(votes.argmax())))
            else:
                done += task.share
        boxes += len(batch)
        own_boxes += sum(task.own_steps > 0 for task in batch)
        if own_boxes > MAX_OWN_BOXES * tree.size:
            raise _stays_open(next(task for task in batch if task.own_steps))
        if progress:
            progress(done)
    return Effort(tree.leaves, boxes, own_boxes)


def _next_tasks(
    goals: Goals, tree: Tree, schedule: Schedule, task: _Task, best_input: int
) -> list[_Task]:
    half = task._replace(share=task.share / 2)
    if step := tree.split_at(task.node):
        split, index, first = step
        if split == Split.CASE:
            rest = goals.set_apart(task.goal, index)
        else:
            rest = goals.cut(task.goal, B if split == Split.NEURON_B else A, index)
        half = half._replace(is_new=split == Split.INPUT)
        return [half._replace(node=first), half._replace(goal=rest, node=first + 1)]
    steps = task.own_steps + 1
    if steps > MAX_OWN_STEPS:
        raise _stays_open(task)
    if not schedule.halves(steps):
        return [task._replace(own_steps=steps)]
    parts = task.goal, goals.cut(task.goal, A, best_input)
    return [half._replace(goal=goal, own_steps=steps) for goal in parts]


def _stays_open(task: _Task) -> CertificateError:
    return CertificateError(
        f"the bounds do not prove the claim at node {task.node} of the tree, "
        "even when it is split further"
    )


# The largest value of each field of `Hint.tuning`. None may be negative.
_MOST_TUNING = (1.0, 1.0, 1.0, 1.0, np.finfo(np.float32).max, np.finfo(np.float32).max)


class Tree:
    """Every root has a tree, every split has two children, and every hint is in range."""

    def __init__(self, proof: Proof, roots: int, pair: Pair, cases: Cases) -> None:
        self._codes = np.asarray(proof.tree, np.int64)
        self.size = len(self._codes)
        # The children of the k-th inner node are the k-th two after the roots.
        self._ends = roots + 2 * np.cumsum(self._codes != 0)
        self._check_shape(roots)
        self._check_splits(pair.inputs, pair.neurons, len(cases.members))
        self._hints: dict[int, dict[int, Hint]] = {}
        for hint in proof.hints:
            self._check_hint(hint, pair.neurons, cases)
            self._hints.setdefault(hint.node, {})[hint.case] = hint

    @property
    def leaves(self) -> int:
        return self.size - int(np.count_nonzero(self._codes))

    def split_at(self, node: int) -> tuple[Split, int, int] | None:
        """Return an inner node's split, what it splits, and its first child; None for a leaf."""
        if not self._codes[node]:
            return None
        index, split = divmod(int(self._codes[node]) - 1, len(Split))
        return Split(split), index, int(self._ends[node]) - 2

    def hints_at(self, node: int) -> dict[int, Hint]:
        return self._hints.get(node, {})

    def _check_shape(self, roots: int) -> None:
        end = roots  # of the levels so far
        for _ in range(MAX_DEPTH + 1):
            if end > self.size:
                raise CertificateError("the leaves do not cover the region: a node is missing")
            if self._ends[end - 1] == end:
                if end < self.size:
                    raise CertificateError("the tree has a node that no split leads to")
                return
            end = int(self._ends[end - 1])
        raise CertificateError(f"the tree is deeper than the limit of {MAX_DEPTH:,} splits")

    def _check_splits(self, inputs: int, neurons: int, cases: int) -> None:
        index, split = np.divmod(self._codes[self._codes != 0] - 1, len(Split))
        least, end = np.array([[0, inputs, inputs, 0], [inputs, neurons, neurons, cases]])[:, split]
        if not ((least <= index) & (index < end)).all():
            raise CertificateError("the tree splits an input, neuron or case that does not exist")

    def _check_hint(self, hint: Hint, neurons: int, cases: Cases) -> None:
        if not (
            0 <= hint.node < self.size
            and 0 <= hint.case < len(cases.members)
            and hint.multipliers.shape == cases.members.shape[1:]
            and hint.tuning.shape == (len(hint.neurons), TUNING_FIELDS)
            and ((hint.neurons >= 0) & (hint.neurons < neurons)).all()
        ):
            raise CertificateError(f"a hint for node {hint.node} does not fit the networks")
        if not (
            ((hint.multipliers >= 0) & (hint.multipliers < np.inf)).all()
            and ((hint.tuning >= 0) & (hint.tuning <= _MOST_TUNING)).all()
        ):
            raise CertificateError(f"a hint for node {hint.node} has a value that is out of range")
