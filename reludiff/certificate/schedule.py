"""Which passes a box gets. Each choice costs time or tightness, and none can cost soundness."""

from __future__ import annotations

from typing import NamedTuple

from reludiff.certificate.births import Births
from reludiff.certificate.trusted.layers import Pair
from reludiff.certificate.trusted.maps import Stencils

_FEW_INPUTS = 16  # with no more, halving a box gains more than rows for its neurons would


class Passes(NamedTuple):
    """What narrows the ranges besides intervals: forms with these `births`, and then rows."""

    births: Births | None
    has_rows: bool


BY_ROWS, BY_INTERVALS = Passes(None, True), Passes(None, False)


class Schedule:
    """A row costs as much as the whole network, and a generator only as much as its window.

    So rows do all the work in dense networks, and are the last resort in convolutional ones.
    """

    def __init__(self, pair: Pair) -> None:
        self.has_windows = _has_windows(pair)
        self._births = Births(pair) if self.has_windows else None
        self._has_many_inputs = pair.inputs > _FEW_INPUTS

    def passes(self, is_new: bool, is_leaf: bool, own_steps: int) -> Passes:
        """A box `is_new` if no pass has narrowed its ranges since an input was last halved."""
        if not self.has_windows:
            return BY_ROWS
        if is_new or own_steps == 1:
            return Passes(self._births, self._has_many_inputs and (own_steps > 0 or not is_leaf))
        return BY_INTERVALS


def _has_windows(pair: Pair) -> bool:
    """Whether stencils that do more than copy make a fair share of the products."""
    products = [
        (len(layer.bias.T) * maps.fan_in, isinstance(maps, Stencils) and maps.fan_in > 1)
        for layer in pair.layers
        for _, maps in layer.terms
    ]
    return 16 * sum(count for count, is_window in products if is_window) > sum(
        count for count, _ in products
    )
