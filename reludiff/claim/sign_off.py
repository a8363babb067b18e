"""The results of one question about each of many samples, and what they say together."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from reludiff.claim.question import Question, SameClass
from reludiff.claim.result import OutputBound, Result
from reludiff.support.presenting import presentable
from reludiff.support.text import index_ranges

Standing = Literal["proved", "broken", "unstable", "open", "empty"]

WORST_FIRST = ("error", "falsified", "unknown", "bounded", "verified")

_MOST_NOTES = 10


class Tally(NamedTuple):
    """How many samples stand where. Each is counted once, and only `proved` is a pass.

    Attributes:
        proved: The claim holds on the sample's whole region. For `bound`, a bound does.
        broken: There is a counterexample, and the sample is not `unstable`.
        unstable: For top-1 with no confidence: A by itself changes class in the region, or ties.
            Hardly any B shares such a boundary exactly, so this says nothing for or against B.
            But a sample is `broken` if B picks another class than A's at its very centre.
        open: Neither proved nor refuted, or not reached before Ctrl-C.
        empty: Proved, but of no input: A never reaches the confidence there, say.
    """

    proved: int
    broken: int
    unstable: int
    open: int
    empty: int


@presentable("sign_off")
@dataclass(frozen=True, eq=False, repr=False)
class SignOff(Result):
    """The answer of `verify` or `bound` for many samples.

    As a `Result` it is about all their regions together: its verdict is the worst one, its bounds
    hold for all, and its counterexample is the worst sample's. It is true only if all are proved.
    Where the regions choose different outputs, `outputs` has those that all of them check.

    Attributes:
        samples: Each sample's own result, in order. After Ctrl-C, the last ones are missing.
        standings: For every sample, the field of `Tally` that counts it.
    """

    samples: tuple[Result, ...] = ()
    standings: tuple[Standing, ...] = ()

    @property
    def total(self) -> int:
        """How many samples were given."""
        return len(self.standings)

    @property
    def tally(self) -> Tally:
        """How many are proved, broken by B, unstable in A, open, and empty."""
        return Tally(*map(self.standings.count, Tally._fields))

    @property
    def worst_first(self) -> list[int]:
        """The indices of `samples`: those that B breaks first, and the safest last."""
        return _worst_first(self.samples, self.standings)

    def which(self, standing: Standing) -> list[int]:
        """Return the indices of the samples that are "broken", say."""
        if standing not in Tally._fields:
            raise ValueError(f"a standing is one of {Tally._fields}, not {standing!r}")
        return [k for k, each in enumerate(self.standings) if each == standing]

    def to_json(self) -> dict[str, Any]:
        """Return the object that `--json` prints, with one like it for each sample."""
        fields = super().to_json()
        return {"schema": fields["schema"], "tally": self.tally._asdict()} | fields

    def __bool__(self) -> bool:
        return self.proves

    def __repr__(self) -> str:
        counts = [f"{count:,} {name}" for name, count in self.tally._asdict().items() if count]
        return f"<SignOff of {self.total:,} samples, {', '.join(counts)}: {self.claim}>"


def combined(results: Sequence[Result], total: int, question: Question | None = None) -> SignOff:
    """Return what the results for the first samples say of all `total` regions.

    A region that was not reached has no bound, so then the union has neither a bound nor a proof.
    """
    standings = [_standing(result, question) for result in results]
    standings += ["open"] * (total - len(results))
    worst = results[_worst_first(results, standings)[0]]
    at, largest = max(
        enumerate(results), key=lambda each: (each[1].lower_bound, each[1].worst_input is not None)
    )
    uppers = [result.upper_bound for result in results if result.upper_bound is not None]
    margins = [result.proved_margin for result in results if result.proved_margin is not None]
    scopes = {result.outputs for result in results}
    whole = replace(
        SignOff(**vars(worst), samples=tuple(results), standings=tuple(standings)),
        region=f"{total:,} boxes, one for each sample; the worst is {worst.region}",
        outputs=tuple(j for j in worst.outputs if all(j in scope for scope in scopes)),
        output_names=worst.output_names if len(scopes) == 1 else (),
        upper_bound=max(uppers) if len(uppers) == total else None,
        lower_bound=largest.lower_bound,
        proved_margin=min(margins) if len(margins) == total else None,
        margin=min((r.margin for r in results if r.margin is not None), default=None),
        worst_input=largest.worst_input,
        worst_parameters=largest.worst_parameters and {"sample": at, **largest.worst_parameters},
        nodes=sum(result.nodes for result in results),
        seconds=sum(result.seconds for result in results),
        proved=sum(result.proved for result in results) / total,
        per_output=_per_output(results) if len(results) == total and len(scopes) == 1 else (),
        closed_at_depth=(),
        depth_bounds=(),
        history=(),
        empty=_empty_samples(results, total) if worst.empty else None,
        overflow=next((result.overflow for result in results if result.overflow), None),
        a_changes_class=_in_any([result.a_changes_class for result in results], total),
        notes=(*worst.notes, *_other_notes(results, worst), *_where_a_changes(results)),
    )
    if len(results) < total and whole.verdict != "falsified":
        whole = replace(whole, verdict="unknown", empty=None)
    is_cut = len(results) < total or results[-1].reason == "interrupted"
    return replace(whole, reason="interrupted") if is_cut else whole


def caveats_of(run: Mapping[str, Any]) -> list[str]:
    """Return the warnings about a proof or a bound, given the fields of its result."""
    empty = [f"The proof is empty: {run['empty']}."] if run.get("empty") else []
    return [*empty, *run["notes"]] if run["verdict"] in ("verified", "bounded") else []


def grouped(noun: str, notes: Iterable[tuple[int, Iterable[str]]]) -> list[str]:
    """Return each note once, with the numbers of the samples or lines that have it."""
    places: dict[str, list[int]] = {}
    for place, own in notes:
        for note in own:
            places.setdefault(note, []).append(place)
    return [
        f"{note} ({noun}{'s' * (len(at) > 1)} {index_ranges(at)})" for note, at in places.items()
    ]


def _standing(result: Result, question: Question | None) -> Standing:
    """A's own boundary excuses B only if the claim covers it, and B gets the centre right."""
    if result.verdict in ("verified", "bounded"):
        return "empty" if result.empty else "proved"
    covers_boundary = isinstance(question, SameClass) and question.confidence is None
    is_wrong_anyway = result.classes is not None and result.classes.differ_at_centre
    if result.a_changes_class and covers_boundary and not is_wrong_anyway:
        return "unstable"
    return "broken" if result.verdict == "falsified" else "open"


def _worst_first(results: Sequence[Result], standings: Sequence[Standing]) -> list[int]:
    """The verdict comes first, so that the worst sample's stands for all."""

    def rank(k: int) -> tuple[object, ...]:
        result = results[k]
        room = -result.lower_bound if result.margin is None else result.margin
        is_excused = standings[k] == "unstable"
        return (
            WORST_FIRST.index(result.verdict),
            is_excused,
            not result.empty,
            not result.reason,
            room,
        )

    return sorted(range(len(results)), key=rank)


def _in_any(answers: Sequence[bool | None], total: int) -> bool | None:
    return True if any(answers) else False if answers.count(False) == total else None


def _other_notes(results: Sequence[Result], worst: Result) -> list[str]:
    """A warning about one sample's proof must not hide behind a worse sample."""
    own = (
        (k, [note for note in caveats_of(vars(result)) if note not in worst.notes])
        for k, result in enumerate(results)
    )
    return grouped("sample", own)[:_MOST_NOTES]


def _where_a_changes(results: Sequence[Result]) -> list[str]:
    """The worst sample's own note speaks of that sample alone."""
    note = "A itself changes class, or ties, around some of the samples."
    return grouped("sample", ((k, [note]) for k, r in enumerate(results) if r.a_changes_class))


def _empty_samples(results: Sequence[Result], total: int) -> str | None:
    empty = [k for k, result in enumerate(results) if result.empty]
    which = f"{len(empty):,} of {total:,} samples ({index_ranges(empty)})"
    return f"for {which}, {results[empty[0]].empty}"


def _per_output(results: Sequence[Result]) -> tuple[OutputBound, ...]:
    if len({len(result.per_output) for result in results}) > 1:
        return ()
    return tuple(
        OutputBound(
            bounds[0].output,
            min(bound.least for bound in bounds),
            max(bound.most for bound in bounds),
            max(bound.found for bound in bounds),
        )
        for bounds in zip(*(result.per_output for result in results), strict=True)
    )
