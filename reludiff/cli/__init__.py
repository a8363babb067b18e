"""The `reludiff` command.

`commands/` has a module for each command, of which only the chosen one is imported. The modules
beside this one are what the commands share.
"""

from __future__ import annotations

import argparse
import atexit
import gc
import importlib
import os
import re
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

import reludiff
from reludiff.cli.commands import COMMANDS, Command, overview
from reludiff.cli.exits import BAD_INPUT, OK, guarded
from reludiff.cli.printing import print_aside, print_text
from reludiff.support.errors import InputError
from reludiff.support.text import harmless

_HELP = """\
usage: reludiff COMMAND [ARGUMENTS] | --help | --version

Prove that a changed neural network, B, stays close to the original, A.

{commands}
'reludiff COMMAND --help' lists a command's options.

Exit codes: 0 verified or done, 1 falsified, 2 bad input, 3 unknown,
4 internal error, 130 interrupted."""


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit code."""
    return run_guarded(lambda: _dispatch(sys.argv[1:] if argv is None else argv))


def run_guarded(command: Callable[[], int]) -> int:
    """Set the process up for a command, and run it."""
    if "numpy" not in sys.modules:
        # OpenBLAS's idle threads spin for 2^28 cycles after it loads and after each product, which
        # is longer than most searches. 2^18 still bridges the gap between two products.
        os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "18")
        atexit.register(gc.freeze)  # a process that ends need not look for garbage
    return guarded(command)


def parser_of(command: Command) -> Parser:
    """Import a command's module and return its parser, whose `run` default runs it."""
    module = importlib.import_module(f"{__name__}.commands.{command.name}")
    parser = Parser(
        prog=f"reludiff {command.name}",
        description=module.__doc__,
        epilog=f"example:\n  reludiff {command.name} {command.example}",
    )
    module.add_arguments(parser)
    parser.set_defaults(run=module.run)
    return parser


def _dispatch(argv: Sequence[str]) -> int:
    match argv:
        case []:
            print_aside(_HELP.format(commands=overview()))
            return BAD_INPUT
        case ["-h" | "--help" | "help"]:
            print_text(_HELP.format(commands=overview()))
        case ["-h" | "--help" | "help", name, *_]:
            parser_of(_command(name)).print_help()
        case ["--version"]:
            print_text(f"reludiff {reludiff.__version__}")
        case [name, *arguments]:
            args = _imported(_command(name)).read(arguments)
            return args.run(args)
    return OK


def _imported(command: Command) -> Parser:
    """Modules are no garbage, so a new process spares the collector their many objects."""
    if "numpy" in sys.modules:
        return parser_of(command)
    gc.disable()
    try:
        return parser_of(command)
    finally:
        gc.freeze()
        gc.enable()


def _command(name: str) -> Command:
    if name in COMMANDS:
        return COMMANDS[name]
    from difflib import get_close_matches

    close = get_close_matches(name, COMMANDS, n=1)
    hint = f"did you mean '{close[0]}'?" if close else "'reludiff --help' lists the commands"
    raise InputError(f"there is no command '{name}': {hint}")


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
