"""The check that samples are laid out as a model takes them."""

from __future__ import annotations

from collections.abc import Sequence

from reludiff.errors import InputError
from reludiff.network.layouts import same_layout


def check_layout(what: str, given: Sequence[int], taken: Sequence[int] | None) -> None:
    """Refuse samples of the right size that flattening would scramble, such as channels last."""
    if taken and not same_layout(given, taken):
        raise InputError(
            f"{what} each have the shape {list(given)}, but the model takes {list(taken)}: "
            "transpose them, or flatten them if their entries are in the model's order"
        )
