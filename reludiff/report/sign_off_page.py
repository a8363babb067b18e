"""The page for many samples: the tally, the worst few, and how all of them spread."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from reludiff.claim.sign_off import SignOff, Standing
from reludiff.claim.sweep import Sweep
from reludiff.report import figures, sign_off
from reludiff.report.one_result import witness
from reludiff.report.page import Card, Section, Tile
from reludiff.report.scene import Scene, while_there_is_time
from reludiff.report.sign_off import Measure
from reludiff.support.arrays import Floats
from reludiff.support.text import Table, counted, rounded_up

_MOST_CARDS = 4
_MOST_CLASSES = 20  # more are folded away
_MOST_CURVES, _POINTS_ON_A_CURVE = 100, 41

_MEANINGS: dict[Standing, str] = {
    "proved": "on the whole region",
    "broken": "with a counterexample",
    "unstable": "A itself changes class",
    "open": "neither proved nor refuted",
    "empty": "the proof covers no input",
}


def colour(signed: SignOff) -> str:
    """Return the verdict whose colour the headline takes. Red is for what B breaks."""
    return signed.verdict if signed.proves or signed.tally.broken else "unknown"


def tiles(signed: SignOff) -> list[Tile]:
    """Return the tally. A standing that this question cannot have is left out."""
    labels, counts = sign_off.labels(signed), signed.tally._asdict()
    is_possible = {
        "broken": labels["proved"] == "proved",
        "unstable": any(result.classes for result in signed.samples),
        "empty": False,
    }
    return [
        Tile(standing, counts[standing], label, _MEANINGS[standing])
        for standing, label in labels.items()
        if counts[standing] or is_possible.get(standing, True)
    ]


def sections(
    signed: SignOff, order: Sequence[int], scene_of: Callable[[int], Scene]
) -> Iterator[Section | None]:
    """`order` has the samples whose regions are at hand, the worst first."""

    def worst() -> Iterator[Section | None]:
        cards = [_card(signed, k, scene_of(k)) for k in order[:_MOST_CARDS]]
        yield Section("The worst samples", cards=cards)

    def measured() -> Iterator[Section | None]:
        for name in ("brightness", "contrast") * (not signed.alone):
            yield _along(name, signed, order, scene_of)
        for section in filter(None, scene_of(order[0]).sections()):
            yield section._replace(title=f"{section.title} (sample {order[0]})", is_closed=True)

    yield from while_there_is_time(worst())
    yield Section("What was checked", fields=sign_off.scope_of_all(signed))
    found = [*sign_off.standings(signed), *sign_off.findings_of_all(signed)]
    yield Section("What was found", fields=found, notes=sign_off.notes(signed))
    yield _spread(signed)
    yield _classes(signed)
    yield from while_there_is_time(measured())
    title = f"All {counted(len(signed.samples), 'sample')}, the worst first"
    yield Section(title, table=sign_off.sample_table(signed, signed.worst_first), is_closed=True)


def _card(signed: SignOff, sample: int, scene: Scene) -> Card:
    result, measure = scene.result, Measure.of(signed)
    fields = [(name, cell) for name, cell in measure.cells(result).items() if cell != "none"]
    if classes := sign_off.classes_in_words(result):
        fields.insert(0, ("class", classes))
    pictures: list[tuple[str, bytes]] = []
    if images := scene.images():
        centre, worst, change, reach = figures.thumbnails(*images)
        role = "counterexample" if result.counterexample else "differs most"
        pictures = [("centre", centre), (role, worst), (f"change, ±{reach:.2g}", change)]
        if not reach:
            pictures = [("centre", centre)]
    if result.counterexample and not images:
        fields += [(label, value) for label, value in witness(result) if label != "Classes"]
    elif few := {
        k: x for k, x in (scene.parameters or {}).items() if k in ("brightness", "contrast")
    }:
        fields.append(
            ("found at", ", ".join(f"{name} {value:+.3g}" for name, value in few.items()))
        )
    title = f"Sample {sample}: {sign_off.standing_of(signed, sample)}"
    return Card(signed.standings[sample], title, pictures, fields)


def _spread(signed: SignOff) -> Section | None:
    measure, labels = Measure.of(signed), sign_off.labels(signed)
    if all(value is None for value in (*measure.proved, *measure.found)):
        return None
    limit: float | None
    if measure.is_margin:
        title, limit = "The margins of all samples", 0.0
        text = (
            "A margin is how far the outputs stay from breaking the claim. Each sample's least one "
            "is no higher than its dot, which an actual input reaches."
        )
        if any(margin is not None for margin in measure.proved):
            text += " Its line goes down to the margin that is proved."
    else:
        title, limit = "The bounds of all samples", signed.epsilon
        text = (
            "Each sample's largest difference lies on its line: no lower than the dot, which an "
            "actual input reaches, and no higher than the proved bound."
        )
    kinds = [(standing, labels[standing]) for standing in signed.standings[: len(signed.samples)]]
    figure = figures.spread(measure.proved, measure.found, kinds, measure.is_margin, limit)
    return Section(title, [text], figure=figure)


def _classes(signed: SignOff) -> Section | None:
    members: dict[int, list[int]] = {}
    for k, result in enumerate(signed.samples):
        if result.classes and result.classes.centre is not None:
            members.setdefault(result.classes.centre, []).append(k)
    if not members:
        return None
    shown = [tile for tile in tiles(signed) if tile.number]
    rows: list[tuple[object, ...]] = []
    for pick, own in sorted(members.items()):
        standings = [signed.standings[k] for k in own]
        margins = [signed.samples[k].margin for k in own]
        least = min((margin for margin in margins if margin is not None), default=None)
        counts = (standings.count(tile.kind) or None for tile in shown)
        rows.append((pick, len(own), *counts, least and rounded_up(least)))
    header = "class", "samples", *(tile.label for tile in shown), "least margin"
    text = "A sample's class is the one that A picks at the centre of its region."
    return Section(
        "By class", [text], table=Table(header, rows), is_closed=len(rows) > _MOST_CLASSES
    )


def _along(
    name: str, signed: SignOff, order: Sequence[int], scene_of: Callable[[int], Scene]
) -> Section | None:
    first = scene_of(order[0])
    if not (isinstance(first.region, Sweep) and getattr(first.region.perturbation, name)):
        return None
    count = max(1, first.pair.affordable(_MOST_CURVES * _POINTS_ON_A_CURVE) // _POINTS_ON_A_CURVE)
    curves = {k: curve for k in order[:count] if (curve := _curve(name, scene_of(k)))}
    if not curves:
        return None
    which = "each sample" if len(curves) == signed.total else f"the {len(curves)} worst samples"
    text = (
        f"The largest difference over the checked outputs as the {name} alone changes, "
        f"for {which}. It is measured at points, and is no part of the proof."
    )
    figure = figures.curves_along(name, curves, _MOST_CARDS, signed.epsilon)
    return Section(f"Along the {name} range", [text], figure=figure)


def _curve(name: str, scene: Scene) -> tuple[Floats, Floats] | None:
    """Return a parameter's values across its range, and the difference at each."""
    region, box = scene.region, scene.region.roots[scene.root]
    free = np.flatnonzero(box.lower < box.upper).tolist()
    at = next((i for i in free if region.name_of(i).startswith(name)), None)
    if at is None or not isinstance(region, Sweep):
        return None
    points = np.tile(region.centre(scene.root), (_POINTS_ON_A_CURVE, 1))
    points[:, at] = np.linspace(box.lower[at], box.upper[at], _POINTS_ON_A_CURVE)
    points = region.nearest(points)
    unit = region.parameters_at(points[-1], scene.root, scene.x)[name] / points[-1, at]
    return unit * points[:, at], scene.pair.difference(points)
