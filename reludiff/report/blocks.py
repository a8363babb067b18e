"""A summary as a list of blocks, and those as text for a terminal or HTML for a notebook."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

from reludiff.support.text import Table, as_text, harmless, is_numeric


class Fields(NamedTuple):
    """Labels and their values."""

    rows: Sequence[tuple[str, object]]


class Notes(NamedTuple):
    """Hints and warnings, which stand below a result."""

    lines: Sequence[str]


Block: TypeAlias = str | Fields | Table | Notes
"""A string is one line, and an empty one parts the blocks around it."""


def as_plain_text(blocks: Iterable[Block]) -> str:
    """Users' names are made harmless on the way."""
    return "\n".join(harmless(line) for block in blocks for line in lines_of(block))


def lines_of(block: Block) -> list[str]:
    """In a table floats get four digits, None a dash, and numbers go to the right."""
    match block:
        case Fields(rows):
            pairs = [(f"{label}:" if label else "", as_text(value)) for label, value in rows]
            width = max((len(label) for label, _ in pairs), default=0)
            return [f"  {label:<{width}}  {value}" for label, value in pairs]
        case Table(header, cells):
            texts = [[as_text(value) for value in row] for row in (header, *cells)]
            columns = [_aligned(column) for column in zip(*texts, strict=True)]
            return ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]
        case Notes(lines):
            return [""] * bool(lines) + [f"Note: {line}" for line in lines]
        case _:
            return [block]


def as_html(blocks: Sequence[Block]) -> str:
    """The first line is the headline. Notebooks are told to leave dollar signs alone."""
    parts = [_element("strong", blocks[0]), *map(_html_of, blocks[1:])]
    return f'<div class="reludiff tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _html_of(block: Block) -> str:
    left = ' style="text-align:left"'
    match block:
        case Fields(rows):
            return _table([_element("th", k, left) + _element("td", v, left) for k, v in rows])
        case Table(header, cells):
            head = "".join(_element("th", name) for name in header)
            return _table([head, *("".join(_element("td", x) for x in row) for row in cells)])
        case Notes(lines):
            return "".join(_element("p", f"Note: {line}") for line in lines)
        case _:
            return _element("p", block) if block else ""


def _table(rows: Sequence[str]) -> str:
    return "<table>" + "".join(f"<tr>{row}</tr>" for row in rows) + "</table>"


def _element(tag: str, value: object, attributes: str = "") -> str:
    from html import escape

    return f"<{tag}{attributes}>{escape(as_text(value))}</{tag}>"


def _aligned(column: Sequence[str]) -> list[str]:
    width = max(map(len, column))
    numeric = is_numeric(column[1:])
    return [cell.rjust(width) if numeric else cell.ljust(width) for cell in column]
