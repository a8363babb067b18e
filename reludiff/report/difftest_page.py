"""The page for a comparison by `difftest`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from reludiff.report import figures
from reludiff.report.one_result import findings, headline, scope
from reludiff.report.page import Section, check_report, files_section, write_page
from reludiff.support.files import PathLike
from reludiff.support.text import Table

if TYPE_CHECKING:
    from reludiff.testing.findings import Comparison

_COLOUR_OF = {"same": "verified", "different": "falsified", "undecided": "unknown"}


def write_difftest_report(
    path: PathLike, comparison: Comparison, *, files: Sequence[PathLike] = ()
) -> None:
    """Write one self-contained HTML page on a comparison. `files` are those of its inputs."""
    from reludiff.testing import tables  # it brings onnx, which the other pages do not need

    check_report(path)
    proofs, cause = tables.proof_table(comparison), tables.cause(comparison)
    roles = [("A", comparison.a), ("B", comparison.b), *(("inputs", file) for file in files)]
    sections = [
        Section(
            "What was tested",
            [*tables.statistics(comparison), *comparison.notes],
            tables.overview(comparison),
        ),
        Section("Runtimes", table=tables.runtime_table(comparison))
        if comparison.runtimes
        else None,
        _findings(comparison),
        _layers(comparison, tables.layer_table(comparison)),
        Section("Verification", [cause] if cause else [], table=proofs) if proofs.rows else None,
        _at_the_outputs(comparison),
        files_section(roles),
    ]
    subject = f"{comparison.b} against {comparison.a}"
    write_page(path, subject, _COLOUR_OF[comparison.verdict], comparison.summary, sections)


def _findings(comparison: Comparison) -> Section | None:
    rows: list[tuple[object, ...]] = [
        (f.kind, f.runtime, ", ".join(" ".join(node) for node in f.nodes) or None, f.detail)
        for f in comparison.findings
    ]
    table = Table(("kind", "runtime", "nodes", "detail"), rows)
    return Section("Findings", table=table) if rows else None


def _layers(comparison: Comparison, table: Table) -> Section | None:
    if not comparison.layers:
        return None
    text = (
        "The local error is the difference when both layers get the same input, and the "
        "accumulated one when each model runs by itself. Both are measured on the samples."
    )
    errors = {
        "local": [row.local_error for row in comparison.layers],
        "accumulated": [row.accumulated_error for row in comparison.layers],
    }
    figure = figures.errors_by_layer([row.index for row in comparison.layers], errors)
    return Section("Error by layer", [text], figure=figure, table=table)


def _at_the_outputs(comparison: Comparison) -> Section | None:
    result = comparison.verification
    if result is None:
        return None
    fields = [*scope(result), *findings(result)]
    return Section("The claim at the outputs", [headline(result)], fields)
