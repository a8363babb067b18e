"""The argument parser that every command gets."""

from __future__ import annotations

import argparse
import re
from collections.abc import Sequence
from functools import partial
from typing import Any, NoReturn

from reludiff.cli.exits import BAD_INPUT
from reludiff.cli.printing import print_aside, print_text
from reludiff.text import harmless


class Parser(argparse.ArgumentParser):
    """Takes options anywhere and -1e-3 as a number, and says in two lines what is wrong."""

    def __init__(self, **settings: Any) -> None:
        # The docstrings are this wide, and without a width every run would import shutil.
        formatter = partial(argparse.RawDescriptionHelpFormatter, width=100)
        super().__init__(allow_abbrev=False, formatter_class=formatter, **settings)
        self._negative_number_matcher = re.compile(r"-(\.?\d|inf$)")

    def read(self, arguments: Sequence[str]) -> argparse.Namespace:
        """Parse a command's arguments. argparse cannot intermix where there are subcommands."""
        if self._subparsers is None:
            return self.parse_intermixed_args(arguments)
        return self.parse_args(arguments)

    def print_help(self, file: object = None) -> None:
        print_text(self.format_help().removesuffix("\n"))

    def error(self, message: str) -> NoReturn:
        print_aside(f"{self.prog}: error: {harmless(message)}")
        print_aside(f"'{self.prog} --help' shows the usage.")
        raise SystemExit(BAD_INPUT)
