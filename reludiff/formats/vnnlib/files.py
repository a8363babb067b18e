"""Which file is which of a spec's networks, in the ways that VNN-COMP says it."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from reludiff.formats.vnnlib.declarations import DeclaredNetwork
from reludiff.support.errors import InputError

# A Python string. Inside a quoted cell of a CSV file, double quotes are doubled.
_STRING = r"""(?:'([^']+)'|"{1,2}([^"]+)"{1,2})"""
_TUPLE = rf"\(\s*{_STRING}\s*,\s*{_STRING}\s*\)"
NAMED_FILES = re.compile(rf"\[\s*{_TUPLE}\s*(?:,\s*{_TUPLE}\s*)?\]")


def network_paths(text: str) -> dict[str, str]:
    """Read `[('f', 'a.onnx'), ('g', 'b.onnx')]`, or a path alone, whose name is then empty."""
    if not re.match(r"\s*\[\s*\(", text):
        return {"": text}
    match = NAMED_FILES.fullmatch(text.strip())
    if match is None:
        raise InputError(f"expected [('f', 'a.onnx'), ('g', 'b.onnx')], but got {text[:80]}")
    strings = [string for string in match.groups() if string is not None]
    return by_name(list(zip(strings[::2], strings[1::2], strict=True)))


def by_name(pairs: Sequence[tuple[str, str]]) -> dict[str, str]:
    paths: dict[str, str] = {}
    for name, path in pairs:
        if name in paths:
            raise InputError(f"the network {name!r} is given twice")
        paths[name] = path
    return paths


def in_declared_order(
    paths: Mapping[str, str], networks: Sequence[DeclaredNetwork], spec: str
) -> list[str]:
    """Return a path for each network. One that is `equal-to` the first needs none of its own.

    The network of version 1.0 has no name, so any will do.
    """
    names = [network.name for network in networks] or list(paths)[:1]
    given = {name or names[0]: path for name, path in paths.items()} if names else {}
    if len(names) == 2 and networks[1].relation == "equal-to" and names[0] in given:
        given.setdefault(names[1], given[names[0]])
    if not given or sorted(given) != sorted(names) or ("" in paths and len(paths) > 1):
        declared = f"the networks {names}" if networks else "one network"
        found = [name or path for name, path in paths.items()] or "none"
        raise InputError(f"{spec} declares {declared}, but {found} are given")
    return [given[name] for name in names]
