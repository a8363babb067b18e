"""The error that bad input raises, a common check, and the import of optional packages."""

from __future__ import annotations

import importlib
from types import ModuleType

OUT_OF_MEMORY = "there is not enough memory for these files"


class InputError(ValueError):
    """A file, argument or network cannot be used. The message gives the place and the cause."""


def check_positive(value: float, what: str) -> None:
    """Refuse a setting that is not a positive, finite number."""
    if not 0 < value < float("inf"):
        raise InputError(f"{what} must be a positive, finite number, not {value}")


def require(module: str, extra: str) -> ModuleType:
    """Import an optional package, or say which extra of reludiff brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"this needs the package {module.partition('.')[0]}: install reludiff with the extra "
            f"'{extra}' (in a checkout, pip install '.[{extra}]')"
        ) from error
