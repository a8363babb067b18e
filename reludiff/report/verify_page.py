"""The page for a result of `verify` or `bound`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from reludiff.claim.query import claimed_pair
from reludiff.claim.region import Box, Region
from reludiff.claim.result import Counterexample, Parameters, Result
from reludiff.network import Network
from reludiff.report import figures
from reludiff.report.many_results import tally, verdict_table, worst_first
from reludiff.report.measures import Pair, as_image
from reludiff.report.one_result import (
    depth_table,
    findings,
    headline,
    output_table,
    parameters_in_words,
    scope,
)
from reludiff.report.page import Section, check_report, files_section, write_page
from reludiff.support.arrays import Floats
from reludiff.support.clock import OutOfTime
from reludiff.support.files import PathLike
from reludiff.support.text import Table

_RANDOM_POINTS = 255
_MOST_ROWS = 32


def write_report(
    path: PathLike,
    result: Result,
    a: Network,
    b: Network,
    region: Box | Region | Sequence[Box],
    *,
    files: Sequence[PathLike] = (),
    samples: Sequence[Result] = (),
) -> None:
    """Write one self-contained HTML page on a result, for a reviewer.

    Args:
        a, b, region: What `verify` or `bound` was given.
        files: The files that the region came from, to be listed with their hashes.
        samples: Where `result` sums up many samples, each one's own. The figures then show the
            worst of them, and `region` is that sample's.
    """
    check_report(path)
    shown = samples[worst_first(samples)[0]] if samples else result
    region = Region.of(region)
    cut_a, cut_b = claimed_pair(a, b, shown.layer, shown.logits, shown.units, region)
    pair = Pair(cut_a, cut_b, shown.outputs, shown.arithmetic, region.inputs_at)
    sections = [
        Section("What was checked", fields=scope(result)),
        Section("What was found", result.notes, findings(result), table=_outputs(result)),
        _samples(samples),
        *_while_there_is_time(_at_points(pair, region, shown)),
        _history(shown),
        Section("Bounds at each depth", table=depth_table(shown)) if shown.depth_bounds else None,
        files_section([("A", a.name), ("B", b.name), *(("region", file) for file in files)]),
    ]
    write_page(path, f"{b.name} against {a.name}", result.verdict, headline(result), sections)


def _worst(result: Result) -> tuple[Floats | None, Parameters | None]:
    """Return the counterexample, or else the worst input found, in the region's units."""
    witness = result.counterexample
    if witness is None:
        return result.worst_input, result.worst_parameters
    is_raw = result.units == "raw" and witness.raw_input is not None
    return witness.raw_input if is_raw else witness.input, witness.parameters


def _outputs(result: Result) -> Table | None:
    return output_table(result, _MOST_ROWS) if len(result.per_output) > 1 else None


def _samples(samples: Sequence[Result]) -> Section | None:
    if not samples:
        return None
    order = worst_first(samples)
    text = (
        f"{tally((sample.verdict for sample in samples), len(samples))}. The table starts with "
        f"the worst, and the figures below are of sample {order[0]}."
    )
    rows = ((k, samples[k].to_json()) for k in order)
    return Section("Samples", [text], table=verdict_table("sample", rows))


def _history(result: Result) -> Section | None:
    if len(result.history) < 2:
        return None
    text = "The true largest difference lies between the two curves."
    figure = figures.bounds_over_time(result.history, result.epsilon)
    return Section("The bounds over time", [text], figure=figure)


def _while_there_is_time(sections: Iterator[Section | None]) -> Iterator[Section | None]:
    try:
        yield from sections
    except OutOfTime:
        yield Section("Left out", ["There was no time to run the networks for more figures."])


def _at_points(pair: Pair, region: Region, result: Result) -> Iterator[Section | None]:
    points = region.sample_points(pair.affordable(_RANDOM_POINTS), np.random.default_rng(0))
    x, parameters = _worst(result)
    if x is None:
        point = points[pair.difference(points).argmax()]
        root = region.root_of(point)
        x, _ = region.input_at(point, root)
        parameters = region.parameters_at(point, root, x)
    point, root = region.point_of(x, parameters)
    if np.abs([region.lower, region.upper]).max() >= figures.LARGEST:
        exact = "The worst input found", ", ".join(map(repr, x.tolist()))
        yield Section("The region", ["It is too wide to draw."], folded=exact)
        return
    box, shape = region.roots[root], pair.a.input_shape or pair.b.input_shape
    centre, _ = region.input_at(box.lower / 2 + box.upper / 2, root)
    fields = [("Parameters", parameters_in_words(parameters))] if parameters else []
    yield _input(x, centre, region.hulls[root], shape, result)._replace(fields=fields)
    yield _outputs_at(result.counterexample) if result.counterexample else None
    yield _slice(pair, point, box, region, result.epsilon)
    yield _layers(pair, np.vstack([point, points]))


def _input(
    point: Floats, middle: Floats, box: Box, shape: Sequence[int] | None, result: Result
) -> Section:
    title = "The counterexample" if result.counterexample else "The worst input found"
    section = Section(title, folded=("Exact values", ", ".join(map(repr, point.tolist()))))
    image, centre = as_image(point, shape), as_image(middle, shape)
    if image is not None and centre is not None:
        return section._replace(figure=figures.pictures(centre, image))
    rows: list[tuple[object, ...]] = [
        (i, *(f"{values[i]:.7g}" for values in (box.lower, point, box.upper)))
        for i in range(min(len(point), _MOST_ROWS))
    ]
    text = [f"The first {len(rows)} of {len(point):,} inputs."] if len(rows) < len(point) else []
    table = Table(("input", "lower end", "value", "upper end"), rows)
    return section._replace(paragraphs=text, table=table)


def _outputs_at(witness: Counterexample) -> Section:
    a, b = witness.output_a, witness.output_b
    shown = np.sort(np.argsort(-np.abs(b - a), kind="stable")[:_MOST_ROWS])
    rows: list[tuple[object, ...]] = [(i, f"{a[i]:.7g}", f"{b[i]:.7g}", b[i] - a[i]) for i in shown]
    text = [f"The {len(rows)} of {len(a):,} that differ most."] if len(rows) < len(a) else []
    return Section("The outputs there", text, table=Table(("output", "A", "B", "B - A"), rows))


def _slice(
    pair: Pair, point: Floats, box: Box, region: Region, epsilon: float | None
) -> Section | None:
    cut = pair.slice_through(point, box)
    if cut is None:
        return None
    text = (
        "The largest difference over the checked outputs, measured on a grid through the input "
        "above. The axes are what moves it most."
    )
    if cut.crosses(epsilon):
        text += " A dashed line marks where it crosses epsilon."
    figure = figures.heat_map(cut, [*map(region.name_of, cut.inputs)], epsilon)
    return Section("A slice of the region", [text], figure=figure)


def _layers(pair: Pair, points: Floats) -> Section:
    errors = pair.layer_errors(points)
    if all(error is None for error in errors):
        return Section("Error by layer", ["The layers of the two networks differ in shape."])
    text = (
        "The largest difference at each layer's output, with neurons compared in their stored "
        f"order. It was measured at the input above and {len(points) - 1} random ones: no proof."
    )
    stages = [pair.a.stages[k] for k in pair.a.layers]
    rows: list[tuple[object, ...]] = [
        (k, stage.name or None, stage.width, error)
        for k, (stage, error) in enumerate(zip(stages, errors, strict=True))
    ]
    return Section(
        "Error by layer",
        [text],
        figure=figures.errors_by_layer(range(len(errors)), {"largest difference": errors}),
        table=Table(("layer", "name", "neurons", "largest difference"), rows),
    )
