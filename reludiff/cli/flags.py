"""The flags that commands share, from the rows of the options' tables, and their values back."""

from __future__ import annotations

import argparse
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, cast

from reludiff.claim import values
from reludiff.claim.options import ASKING, OPTIONS, Option, Options, Role
from reludiff.claim.region import Region
from reludiff.claim.result import Units
from reludiff.network import Network
from reludiff.support.errors import InputError
from reludiff.support.files import check_writable
from reludiff.workflows.regions import FORMS, REGION_OPTIONS, RULES, RegionSource

_TITLES: dict[Role, str] = {
    "claim": "what is compared",
    "search": "search",
    "effort": "limits",
    "file": "proofs and long runs",
}


class _Once(argparse.Action):
    """Whoever names two regions means both, so the last must not replace the first."""

    def __call__(self, parser: Any, namespace: Any, value: Any, option_string: Any = None) -> None:
        if (first := getattr(namespace, self.dest)) not in (None, value):
            raise argparse.ArgumentError(
                self, f"it takes one value, not {first} and {value}: join them, or use a batch"
            )
        setattr(namespace, self.dest, value)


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
        elif name in RULES:
            details["action"] = "append"
        elif name in (*FORMS, "directions"):
            details["action"] = _Once
        flags = filter(None, [option.short, flag])
        group.add_argument(*flags, dest=name, default=None, help=option.help, **details)


def add_epsilon(group: argparse._ActionsContainer, help: str = "", required: bool = False) -> None:
    """Declare --epsilon, for a command that means something of its own by it."""
    help = help or ASKING["epsilon"].help
    group.add_argument("--epsilon", type=number, required=required, metavar="E", help=help)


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


def add_json_argument(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def add_output_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare --json and --report."""
    group = parser.add_argument_group("output")
    add_json_argument(group)
    group.add_argument("--report", metavar="FILE.html", help="write a page for a reviewer")


def check_output(path: str, option: str, inputs: Iterable[str | None]) -> None:
    """Refuse a path that cannot be written, or that would replace one of the command's inputs."""
    check_writable(path)
    if os.path.realpath(path) in {os.path.realpath(given) for given in inputs if given}:
        raise InputError(f"{path}: {option} would overwrite an input")


def check_outputs(
    args: argparse.Namespace, options: Sequence[str], inputs: Sequence[str | None]
) -> None:
    """Check the paths of these options, which must also differ from each other."""
    taken: dict[str, str] = {}
    for option in options:
        if (path := getattr(args, option)) is None:
            continue
        check_output(path, f"--{option}", inputs)
        if (other := taken.setdefault(os.path.realpath(path), option)) != option:
            raise InputError(f"{path}: --{option} would overwrite the file of --{other}")
    if args.report is not None:
        from reludiff.report.page import check_report

        check_report(args.report)


def add_region_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the forms of region. `source_from` checks that exactly one is given."""
    group = parser.add_argument_group("region (--box, --vnnlib, --range-of, --center or --prop)")
    add_flags(group, REGION_OPTIONS)


def source_from(args: argparse.Namespace) -> RegionSource:
    """Return the region options, checked for consistency. No file is read yet."""
    return RegionSource(**given(args, REGION_OPTIONS))


def region_from(args: argparse.Namespace, network: Network, other: Network | None = None) -> Region:
    """Return one region, for a command that has its own question. Samples make one union."""
    units: Units = getattr(args, "units", None) or "network"
    return source_from(args).read_whole(network, units, other).region
