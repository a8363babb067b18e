"""Which runtimes a comparison uses, where the user leaves it open."""

from __future__ import annotations

from collections.abc import Sequence

from reludiff.errors import InputError
from reludiff.runtimes import Builtin, Runtime, general, installed


def for_models(named: Sequence[str | Runtime], readable: bool) -> list[str | Runtime]:
    """Return one runtime for both models, or one for each. `readable`: can the built-in do it?"""
    chosen = _listed(named)
    if len(chosen) > 2:
        raise InputError("two models take one runtime for both, or one for each")
    return chosen or [Builtin.name if readable else general()]


def rivals(named: Sequence[str | Runtime], with_builtin: bool) -> list[str | Runtime]:
    """Return two or more runtimes for one model. A lone one is given an opponent."""
    chosen = _listed(named)
    names = [r.name if isinstance(r, Runtime) else r for r in chosen]
    if len(set(names)) < len(names):
        raise InputError("a runtime is named twice")
    # Two settings of onnxruntime share their kernels, and would outvote a runtime that is right.
    others = [Builtin.name] * with_builtin + [
        n for n in installed() if n != "onnxruntime-unoptimised"
    ]
    if len(chosen) < 2:
        others = [name for name in others if name not in names]
        chosen = [*others[:1], *chosen] if chosen else [*others]
    if len(chosen) < 2:
        raise InputError(
            "this needs two runtimes that can run the model: install reludiff with the extra "
            "'runtimes' (in a checkout, pip install '.[runtimes]')"
        )
    return chosen


def _listed(named: Sequence[str | Runtime]) -> list[str | Runtime]:
    return [named] if isinstance(named, str) else list(named)
