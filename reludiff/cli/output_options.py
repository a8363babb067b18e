"""`--json` and `--report`, and the check of output paths before any work is done."""

from __future__ import annotations

import argparse
import os
from collections.abc import Iterable, Sequence

from reludiff.errors import InputError
from reludiff.files import check_writable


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
        from reludiff.report import check_report

        check_report(args.report)
