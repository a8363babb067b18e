"""The words for many samples. They lead with the tally."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from reludiff.claim.result import Result, largest_found
from reludiff.claim.sign_off import SignOff, Standing
from reludiff.report.blocks import Block, Fields, Notes
from reludiff.report.one_result import findings, pick_of_b, scope, witness
from reludiff.support.text import Table, counted, duration, index_ranges, rounded_down, rounded_up

_MOST_SAMPLES = 5
_MOST_NUMBERS = 20
_MOST_NOTES = 10


class Measure(NamedTuple):
    """What samples are compared by: the difference, or where there is one, the margin."""

    is_margin: bool
    proved: list[float | None]
    found: list[float | None]

    @classmethod
    def of(cls, signed: SignOff) -> Measure:
        results = signed.samples
        if signed.alone or any(result.margin is not None for result in results):
            return cls(True, [r.proved_margin for r in results], [r.margin for r in results])
        found = [None if r.worst_input is None else r.lower_bound for r in results]
        return cls(False, [r.upper_bound for r in results], found)

    def cells(self, result: Result) -> dict[str, str]:
        """Return a sample's figures by their names. Evaluating every point proves no margin."""
        if not self.is_margin:
            proved, found = rounded_up(result.upper_bound), largest_found(vars(result))
            return {"proved bound": proved, "largest found": found}
        cells = {"proved margin": rounded_down(result.proved_margin)}
        is_proved = any(margin is not None for margin in self.proved)
        return (cells if is_proved else {}) | {"least margin": rounded_up(result.margin)}


def summary(signed: SignOff, about: Sequence[tuple[str, str]] = ()) -> list[Block]:
    """Return the tally, what was checked and found, and the few worst samples."""
    order = signed.worst_first
    shown = order[:_MOST_SAMPLES]
    fields = [*standings(signed), *about, *scope_of_all(signed), *findings_of_all(signed)]
    blocks: list[Block] = [headline(signed), "", Fields(fields), ""]
    if len(shown) < len(order):
        blocks.append(f"The {len(shown)} worst of {len(order):,} samples:")
    blocks.append(sample_table(signed, shown if len(shown) < len(order) else sorted(shown)))
    if signed.counterexample is not None:
        blocks += ["", f"Counterexample for sample {order[0]}:", Fields(_brief(signed))]
    return [*blocks, Notes(notes(signed))]


def labels(signed: SignOff) -> dict[Standing, str]:
    """Return what each standing is called."""
    is_bound = any(result.verdict == "bounded" for result in signed.samples)
    return {
        "proved": "bounded" if is_bound else "proved",
        "broken": "broken" if signed.alone else "broken by B",
        "unstable": "unstable in A",
        "open": "open",
        "empty": "empty",
    }


def headline(signed: SignOff) -> str:
    """Return "97 of 100 samples proved: 1 broken by B, 2 where A itself is unstable."."""
    words = labels(signed)
    words.update({"unstable": "where A itself is unstable", "empty": "where the proof is empty"})
    counts = {standing: len(signed.which(standing)) for standing in words}
    lead = f"{counts.pop('proved'):,} of {counted(signed.total, 'sample')} {words['proved']}"
    rest = ", ".join(f"{count:,} {words[name]}" for name, count in counts.items() if count)
    if signed.verdict == "bounded" and signed.upper_bound is not None and not rest:
        rest = f"the largest difference is at most {rounded_up(signed.upper_bound)}"
    return f"{lead}: {rest}." if rest else f"{lead}."


def standings(signed: SignOff) -> list[tuple[str, str]]:
    """Return which samples are not proved, and for the open ones why."""
    fields = []
    for standing, label in labels(signed).items():
        if standing != "proved" and (which := signed.which(standing)):
            causes = dict.fromkeys(_cause(signed, k) for k in which)
            why = f" ({_some(list(causes))})" if standing in ("open", "empty") else ""
            fields.append((label[0].upper() + label[1:], numbered(which) + why))
    return fields


def numbered(samples: Sequence[int]) -> str:
    """Return "samples 3, 8-11", with no more than fit on a line."""
    more = len(samples) - _MOST_NUMBERS
    rest = f" and {more:,} more" if more > 0 else ""
    return f"sample{'s' * (len(samples) > 1)} {index_ranges(samples[:_MOST_NUMBERS])}{rest}"


def scope_of_all(signed: SignOff) -> list[tuple[str, str]]:
    """Return what was checked. Where the samples differ in something, each value is given."""
    values: dict[str, dict[str, None]] = {}
    for k, result in enumerate(signed.samples):
        for label, value in scope(result):
            own = value.replace(f"sample {k} of ", "each sample of ", 1)
            values.setdefault(label, {})[own.replace("sample of the samples", "sample")] = None
    return [(label, _some(list(each))) for label, each in values.items()]


def findings_of_all(signed: SignOff) -> list[tuple[str, str]]:
    """Return what holds on all the regions together, and how the samples' own results spread."""
    measure = Measure.of(signed)
    proved = [x for k in signed.which("proved") if (x := measure.proved[k]) is not None]
    kept = ("Proved margin", "Least margin", "Proved bound", "Largest found", "Found", "Time")
    *fields, time = (field for field in findings(signed) if field[0] in kept)
    if len(proved) > 1:
        ends = rounded_down(min(proved)), rounded_up(max(proved))
        spread = f"{ends[0]} to {ends[1]}, with a median of {statistics.median(proved):.4g}"
        label = "Margins" if measure.is_margin else "Bounds"
        fields.append((label, f"{spread}, on the {len(proved):,} {labels(signed)['proved']}"))
    return [*fields, time]


def notes(signed: SignOff) -> list[str]:
    """Return the notes on the worst sample and on any proof, each with the samples that have it."""
    worst, proved = signed.samples[signed.worst_first[0]], signed.which("proved")
    on_proofs = (signed.samples[k].notes for k in (*proved, *signed.which("empty")))
    places: dict[str, list[int]] = {note: [] for note in chain(worst.notes, *on_proofs)}
    for k, result in enumerate(signed.samples):
        for note in places.keys() & result.notes:
            places[note].append(k)
    lines = []
    for note, at in places.items():
        which = "all that are proved" if at == proved and len(at) > 1 else numbered(at)
        lines.append(note if len(at) == signed.total else f"{note} ({which})")
    if (more := len(lines) - _MOST_NOTES) > 0:
        lines[_MOST_NOTES:] = [f"The samples' own results have {counted(more, 'more note')}."]
    return lines


def sample_table(signed: SignOff, shown: Sequence[int]) -> Table:
    """Return a row for each of these samples."""
    measure, has_classes = Measure.of(signed), any(r.classes for r in signed.samples)
    rows: list[tuple[object, ...]] = []
    for k in shown:
        result = signed.samples[k]
        classes = [classes_in_words(result)] * has_classes
        effort = result.nodes, duration(result.seconds)
        rows.append((k, standing_of(signed, k), *classes, *measure.cells(result).values(), *effort))
    header = "sample", "standing", *["class"] * has_classes, *measure.cells(signed), "boxes", "time"
    return Table(header, rows)


def standing_of(signed: SignOff, sample: int) -> str:
    """Return a sample's standing in words, with whatever stopped its search."""
    label, reason = labels(signed)[signed.standings[sample]], signed.samples[sample].reason
    return f"{label} ({reason})" if reason else label


def classes_in_words(result: Result) -> str | None:
    """Return A's class at the centre, and what each network picks at a counterexample."""
    if result.classes is None:
        return None
    centre, a, *_ = result.classes
    if result.classes.differ_at_centre:
        return f"{centre}, but B picks {result.classes.centre_b} at the centre"
    if a is None:
        return str(centre)
    if centre in (a, None):
        return f"{a}, but {pick_of_b(result.classes)}"
    return f"{centre}, but A picks {a} and {pick_of_b(result.classes)}"


def _brief(signed: SignOff) -> list[tuple[str, str]]:
    """Parameters alone say what a long input is, unless each entry has moved by itself."""
    found = signed.counterexample
    assert found is not None
    is_told = found.parameters and found.parameters.keys().isdisjoint(("offsets", "input_b"))
    is_left_out = is_told and not found.named and len(found.input) > _MOST_NUMBERS
    return [field for field in witness(signed) if not (is_left_out and field[0] == "Input")]


def _cause(signed: SignOff, sample: int) -> str:
    if sample >= len(signed.samples):
        return "not run"
    return str(signed.samples[sample].empty or signed.samples[sample].reason)


def _some(values: Sequence[str]) -> str:
    return "; ".join(values) if len(values) < 3 else f"{values[0]}; and {len(values) - 1:,} others"
