"""The `type` of each kind of argument, so that all commands read and refuse values alike."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from typing import Any

from reludiff.arguments import values
from reludiff.errors import InputError


def _argument(read: Callable[[str], Any]) -> Callable[[str], Any]:
    """Keep a reader's message, where argparse would put its own."""

    def convert(text: str) -> Any:
        try:
            return read(text)
        except InputError as error:
            raise argparse.ArgumentTypeError(str(error)) from error

    return convert


number = _argument(values.number)
seconds = _argument(values.seconds)
output_list = _argument(values.output_list)


def at_least(least: int) -> Callable[[str], int]:
    """Return the type of a whole number from `least` upwards."""
    return _argument(values.at_least(least))


def name_list(text: str) -> list[str]:
    """Read names with commas between them."""
    return [name.strip() for name in text.split(",")]
