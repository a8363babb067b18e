"""Flags from the rows of the options' tables, and their values back."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Collection, Mapping
from typing import Any, cast

from reludiff.claim import values
from reludiff.claim.options import OPTIONS, Option, Options, Role
from reludiff.errors import InputError

_TITLES: dict[Role, str] = {
    "claim": "what is compared",
    "search": "search",
    "effort": "limits",
    "file": "proofs and long runs",
}


def add_flags(group: argparse._ActionsContainer, rows: Mapping[str, Option]) -> None:
    """Declare a flag for each row. One that is not given is None, so defaults stay the API's."""
    for name, option in rows.items():
        flag = f"--{'no-' * option.is_on}{name.replace('_', '-')}"
        details: dict[str, Any] = {"metavar": option.metavar, "type": typed(option.read)}
        if option.kind is bool:
            details = {"action": "store_false" if option.is_on else "store_true"}
        elif option.choices:
            details = {"choices": option.choices}
        elif isinstance(option.metavar, tuple):
            details["nargs"] = len(option.metavar)
        flags = filter(None, [option.short, flag])
        group.add_argument(*flags, dest=name, default=None, help=option.help, **details)


def given(args: argparse.Namespace, rows: Collection[str]) -> dict[str, Any]:
    """Return the values of those rows whose flags were given."""
    return {name: value for name in rows if (value := getattr(args, name)) is not None}


def add_search_arguments(parser: argparse.ArgumentParser, without: Collection[str] = ()) -> None:
    """Declare the verifier's options, but for those that are named."""
    rows = {name: row for name, row in OPTIONS.items() if row.help and name not in without}
    parser.set_defaults(search_rows=tuple(rows))
    for role, title in _TITLES.items():
        own = {name: row for name, row in rows.items() if row.role == role}
        add_flags(parser.add_argument_group(title), own)


def search_options(args: argparse.Namespace) -> Options:
    """Return the options of `add_search_arguments` that were given."""
    return cast(Options, given(args, args.search_rows))


def typed(read: Callable[[str], Any]) -> Callable[[str], Any]:
    """Make a reader the `type` of an argument. It keeps its message, where argparse has its own."""

    def convert(text: str) -> Any:
        try:
            return read(text)
        except InputError as error:
            raise argparse.ArgumentTypeError(str(error)) from error

    return convert


number = typed(values.number)
seconds = typed(values.seconds)
output_list = typed(values.output_list)


def at_least(least: int) -> Callable[[str], int]:
    """Return the type of a whole number from `least` upwards."""
    return typed(values.at_least(least))


def name_list(text: str) -> list[str]:
    """Read names with commas between them."""
    return [name.strip() for name in text.split(",")]
