"""What `select`, `coverage` and `mutants` share: progress over several tasks, and saved tests."""

from __future__ import annotations

import argparse
import contextlib
import io
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from reludiff.cli.flags import add_json_argument, check_output
from reludiff.cli.printing import ProgressBar, say
from reludiff.support.errors import InputError
from reludiff.support.files import write_bytes

if TYPE_CHECKING:
    from reludiff.adequacy.data import OnProgress

TESTS_FORMAT = 1


def add_saving_arguments(parser: argparse.ArgumentParser, saved: str) -> None:
    """Declare --out, which saves what `saved` names, and --json."""
    parser.add_argument("--out", metavar="FILE.npz", help=f"save {saved}")
    add_json_argument(parser)


def check_out(path: str | None, *inputs: str | None) -> None:
    """Refuse a bad --out before the work."""
    if path is not None:
        if not path.lower().endswith(".npz"):
            raise InputError(f"{path}: the name of saved tests must end in .npz")
        check_output(path, "--out", inputs)


@contextlib.contextmanager
def saving_tests(args: argparse.Namespace, **arrays: Any) -> Iterator[None]:
    """Write a sample file to --out after the block, which prints the result, even if it fails.

    The inputs are `x` and any labels `y`. Arrays that are None are left out.
    """
    given = {name: array for name, array in arrays.items() if array is not None}
    is_wanted = args.out and given
    try:
        yield
    finally:
        if is_wanted:
            content = io.BytesIO()
            np.savez_compressed(content, format=TESTS_FORMAT, **given)
            write_bytes(args.out, content.getvalue())
    if is_wanted and not args.json:
        say(f"Wrote {args.out}")


@contextlib.contextmanager
def task_progress(title: str) -> Iterator[OnProgress]:
    """Show one bar, which starts again with each task."""
    current = ""
    with ProgressBar(title) as bar:

        def show(task: str, done: int, total: int) -> None:
            nonlocal current
            if task != current:
                current = task
                bar.clear()
            bar(done, total, task)

        yield show
