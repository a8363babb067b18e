"""How VNN-COMP names the two networks of an instance: `[('f', 'a.onnx'), ('g', 'b.onnx')]`."""

from __future__ import annotations

import re
from collections.abc import Mapping

from reludiff.errors import InputError
from reludiff.formats.vnnlib import Spec

# A Python string. Inside a quoted cell of a CSV file, double quotes are doubled.
_STRING = r"""(?:'([^']+)'|"{1,2}([^"]+)"{1,2})"""
_TUPLE = rf"\(\s*{_STRING}\s*,\s*{_STRING}\s*\)"
PAIR = re.compile(rf"\[\s*{_TUPLE}\s*,\s*{_TUPLE}\s*\]")


def network_paths(text: str) -> dict[str, str]:
    """Return each network's path by its name."""
    match = PAIR.fullmatch(text.strip())
    if match is None:
        raise InputError(f"expected [('f', 'a.onnx'), ('g', 'b.onnx')], but got {text[:80]}")
    strings = [string for string in match.groups() if string is not None]
    return dict(zip(strings[::2], strings[1::2], strict=True))


def in_declared_order(paths: Mapping[str, str], spec: Spec) -> tuple[str, str]:
    """Return the paths of A and B, which are the spec's first and second network."""
    names = [network.name for network in spec.networks]
    if spec.question is None:
        raise InputError(f"{spec.name}: it is about one network, and reludiff compares two")
    if sorted(paths) != sorted(names):
        raise InputError(f"{spec.name} declares the networks {names}, but {list(paths)} are given")
    return paths[names[0]], paths[names[1]]
