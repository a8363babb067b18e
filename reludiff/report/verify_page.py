"""The page for a result of `verify` or `bound`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

from reludiff.claim.options import check_options
from reludiff.claim.result import Result
from reludiff.claim.sign_off import SignOff, combined
from reludiff.formats.networks import Source
from reludiff.report import figures, sign_off, sign_off_page
from reludiff.report.one_result import depth_table, findings, headline, output_table, scope
from reludiff.report.page import Section, check_report, files_section, write_page
from reludiff.report.scene import MOST_ROWS, Scene, while_there_is_time
from reludiff.support.errors import InputError
from reludiff.support.files import PathLike
from reludiff.workflows.regions import REGION_OPTIONS, region_files
from reludiff.workflows.subjects import Regions, Subjects, subjects_of


def write_report(
    path: PathLike,
    result: Result,
    a: Source,
    b: Source | None = None,
    region: Regions | None = None,
    *,
    files: Sequence[PathLike] = (),
    samples: Sequence[Result] = (),
    **options: Any,
) -> None:
    """Write one self-contained HTML page on a result, for a reviewer.

    Args:
        path: The page's name, which ends in `.html`.
        result: What `verify`, `bound` or `assert_equivalent` gave, for one region or many samples.
        a: The first network, as that call got it.
        b: The second, if it got one.
        region: The region or the samples, as that call got them.
        files: Further files that the region came from, to be listed with their hashes.
        samples: Results that were asked for one by one, to be shown together in place of `result`.
            Then `region` is that of the worst one.
        **options: The keywords that named the region, such as `center` and `radius`, and
            `channels_last` if it was given.

    Raises:
        InputError: The page cannot be written, or the samples are not those of the result.
    """
    check_report(path)
    check_options({name: x for name, x in options.items() if name not in REGION_OPTIONS})
    as_union = not isinstance(result, SignOff)
    subjects = subjects_of(a, b, region, options | {"units": result.units}, as_union)
    if isinstance(result, SignOff):
        _check_samples(result, subjects)
    listed = [*region_files(dict.fromkeys(REGION_OPTIONS) | options), *files]
    write_page_on(path, combined(samples, len(samples)) if samples else result, subjects, listed)


def write_page_on(
    path: PathLike, result: Result, subjects: Subjects, files: Sequence[PathLike]
) -> None:
    """Write the page, once the networks and the regions have been read."""
    a, b = subjects.a, subjects.b or subjects.a
    if result.alone or subjects.b is None:
        subject, networks = f"{a.name} against its spec", [("network", a.name)]
    else:
        subject, networks = f"{b.name} against {a.name}", [("A", a.name), ("B", b.name)]
    hashes = files_section([*networks, *(("region", file) for file in files)])
    if not isinstance(result, SignOff):
        sections = _sections(result, lambda: Scene(result, a, b, subjects.requests[0].region))
        write_page(path, subject, result.verdict, headline(result), [*sections, hashes])
        return
    known = range(len(result.samples)) if subjects.is_many else result.worst_first[:1]

    @cache
    def scene_of(sample: int) -> Scene:
        request = subjects.requests[sample if subjects.is_many else 0]
        return Scene(result.samples[sample], a, b, request.region)

    sections = sign_off_page.sections(
        result, [k for k in result.worst_first if k in known], scene_of
    )
    claim = " ".join(f"{label}: {value}." for label, value in sign_off.scope_of_all(result)[:2])
    colour, tiles = sign_off_page.colour(result), sign_off_page.tiles(result)
    write_page(path, subject, colour, sign_off.headline(result), [*sections, hashes], tiles, claim)


def _check_samples(signed: SignOff, subjects: Subjects) -> None:
    if len(subjects.requests) != signed.total:
        raise InputError(
            f"the result is of {signed.total:,} samples, but the region has "
            f"{len(subjects.requests):,}: give the samples as they were given to verify"
        )


def _sections(result: Result, scene: Callable[[], Scene]) -> Iterator[Section | None]:
    def measured() -> Iterator[Section | None]:
        yield from scene().sections()

    outputs = output_table(result, MOST_ROWS) if len(result.per_output) > 1 else None
    yield Section("What was checked", fields=scope(result))
    yield Section("What was found", fields=findings(result), table=outputs, notes=result.notes)
    yield from while_there_is_time(measured())
    if len(result.history) > 1 and not result.alone:
        text = "The true largest difference lies between the two curves."
        figure = figures.bounds_over_time(result.history, result.epsilon)
        yield Section("The bounds over time", [text], figure=figure)
    if result.depth_bounds:
        yield Section("Bounds at each depth", table=depth_table(result))
