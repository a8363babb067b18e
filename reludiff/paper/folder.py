"""Where the paper's data lies: in the package, or in the folder that `data fetch` fills."""

from __future__ import annotations

import importlib
import os
import sys

from reludiff.support.errors import InputError


def data_folder() -> str:
    """Return `RELUDIFF_DATA` if it is set, else a folder in the user's cache."""
    if folder := os.environ.get("RELUDIFF_DATA"):
        return os.path.expanduser(folder)
    usual = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    cache = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or usual
    return os.path.join(os.path.expanduser(cache), "reludiff")


def data_file(name: str) -> str:
    """Return the path of a file in the data folder, such as `nnet/HAR.nnet`, which must exist."""
    path = os.path.join(data_folder(), name)
    if not os.path.isfile(path):
        raise InputError(
            f"{path} is missing: run 'reludiff data fetch', "
            "or set RELUDIFF_DATA to a folder that has it"
        )
    return path


def shipped_file(name: str) -> str:
    """Return the path of a file that is installed with the package."""
    return os.path.join(importlib.import_module("reludiff.properties").__path__[0], name)
