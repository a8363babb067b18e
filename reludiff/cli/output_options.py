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


def check_outputs(args: argparse.Namespace, options: Sequence[str], inputs: Iterable[str]) -> None:
    """Refuse the paths of these options if they cannot be written, or would replace another."""
    taken = {os.path.realpath(path): "an input" for path in inputs}
    for option in options:
        if (path := getattr(args, option)) is None:
            continue
        check_writable(path)
        target = os.path.realpath(path)
        if target in taken:
            raise InputError(f"{path}: --{option} would overwrite {taken[target]}")
        taken[target] = f"the file of --{option}"
    if args.report is not None:
        from reludiff.report import check_report

        check_report(args.report)
