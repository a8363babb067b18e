"""One self-contained HTML page, made of sections. The template escapes every value."""

from __future__ import annotations

import base64
import hashlib
import os
from collections.abc import Iterable, Sequence
from importlib import resources
from typing import NamedTuple

import reludiff
from reludiff.claim.sign_off import Standing
from reludiff.support.errors import InputError, require
from reludiff.support.files import PathLike, can_reread, check_writable, open_stored, write_bytes
from reludiff.support.text import Table, as_text, harmless, is_numeric


class Tile(NamedTuple):
    """One count of a tally. `kind` sets its colour."""

    kind: Standing
    number: int
    label: str
    meaning: str


class Card(NamedTuple):
    """One sample at a glance. `kind` sets its colour, and each PNG picture has a caption."""

    kind: Standing
    title: str
    pictures: Sequence[tuple[str, bytes]]
    fields: Sequence[tuple[str, object]]


class Section(NamedTuple):
    """A heading, and whichever of these parts are given, in this order.

    Attributes:
        figure: An SVG picture.
        folded: A label and a long text that stays hidden until the label is clicked.
        is_closed: The whole section stays hidden until its heading is clicked.
    """

    title: str
    paragraphs: Sequence[str] = ()
    fields: Sequence[tuple[str, object]] = ()
    figure: bytes | None = None
    table: Table | None = None
    folded: tuple[str, str] | None = None
    cards: Sequence[Card] = ()
    notes: Sequence[str] = ()
    is_closed: bool = False


def check_report(path: PathLike) -> None:
    """Refuse a report that could not be written, before the work that it is to show."""
    if not os.fspath(path).lower().endswith((".html", ".htm")):
        raise InputError(f"{path}: a report's name must end in .html")
    check_writable(path)
    require("jinja2", "report")
    require("matplotlib", "report")


def write_page(
    path: PathLike,
    subject: str,
    verdict: str,
    headline: str,
    sections: Iterable[Section | None],
    tiles: Sequence[Tile] = (),
    claim: str = "",
) -> None:
    """Write a page. `verdict` sets the colour of the headline; sections that are None drop out."""
    jinja2 = require("jinja2", "report")
    environment = jinja2.Environment(
        autoescape=True,
        finalize=as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"base64": _base64, "numeric_columns": _numeric_columns}
    source = resources.files("reludiff.report").joinpath("page.html").read_text("utf-8")
    page = environment.from_string(source).render(
        subject=subject,
        verdict=verdict,
        headline=headline,
        tiles=tiles,
        claim=claim,
        sections=[section for section in sections if section is not None],
        version=reludiff.__version__,
    )
    write_bytes(path, page.encode())


def files_section(files: Iterable[tuple[str, PathLike]]) -> Section | None:
    """List files with their roles and hashes. Names that are not files are left out."""
    rows: list[tuple[object, ...]] = [
        (role, harmless(path), _sha256(path)) for role, path in files if can_reread(path)
    ]
    note = "Each hash is that of the file as it was when this page was written."
    return (
        Section("Files", [note], table=Table(("role", "file", "SHA-256"), rows)) if rows else None
    )


def _sha256(path: PathLike) -> str:
    try:
        with open_stored(path) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
    except OSError as error:
        return f"cannot read it: {error.strerror}"


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _numeric_columns(table: Table) -> list[bool]:
    return [is_numeric([as_text(row[k]) for row in table.rows]) for k in range(len(table.header))]
