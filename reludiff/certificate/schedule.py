"""Which passes a box gets. Each choice costs time or tightness, and none can cost soundness.

Lines are chosen by rules that jump, so a leaf that closed in the search may miss here. It is then
tried in each of the other `STYLES`, and halved. Those tries are its own steps.
"""

from __future__ import annotations

from reludiff.certificate.births import Births
from reludiff.certificate.contents import Split
from reludiff.certificate.heuristics import BY_INTERVALS, BY_ROWS, STYLES, Passes
from reludiff.certificate.trusted.layers import Pair
from reludiff.certificate.trusted.maps import Stencils

_BATCH_BOXES, _BATCH_NEURONS = 32, 1 << 14
_FEW_INPUTS = 4  # with no more, halving a box gains more than rows for its neurons would
_LEAST_SHARE = 1 / 16  # of all products, for stencils to matter


class OnMatrices:
    """Rows narrow the ranges at every node. Once it has had every style, a leaf is halved."""

    def __init__(self, pair: Pair) -> None:
        self.batch_size = min(_BATCH_BOXES, 1 + _BATCH_NEURONS // pair.neurons)

    def skips(self, split: Split | None) -> bool:
        return False

    def halves(self, own_steps: int) -> bool:
        return own_steps >= len(STYLES)

    def passes(self, own_steps: int, is_new: bool, is_leaf: bool) -> Passes:
        return BY_ROWS


class OnWindows:
    """A row costs as much as the whole network, and a generator only as much as its window.

    So a new box gets forms, and its ranges then serve all styles and neuron splits. A leaf that is
    still open gets rows as well if there are many inputs, and after that it is halved.
    """

    batch_size = 1

    def __init__(self, pair: Pair) -> None:
        self._births, self._has_many_inputs = Births(pair), pair.inputs > _FEW_INPUTS

    def skips(self, split: Split | None) -> bool:
        """The halves of a box need forms of their own, and a wide box costs the most."""
        return split == Split.INPUT

    def halves(self, own_steps: int) -> bool:
        rounds, style = divmod(own_steps, len(STYLES))
        return style == 0 and rounds > self._has_many_inputs

    def passes(self, own_steps: int, is_new: bool, is_leaf: bool) -> Passes:
        if own_steps == 0 and is_new:
            return Passes(self._births, self._has_many_inputs and not is_leaf)
        if own_steps > 0 and own_steps % len(STYLES) == 0:
            return Passes(self._births, self._has_many_inputs)
        return BY_INTERVALS


Schedule = OnMatrices | OnWindows


def schedule_for(pair: Pair) -> Schedule:
    """Windows pay where there is a convolution, and stencils make a fair share of the products."""
    products, in_stencils, has_convolution = 0, 0, False
    for layer in pair.layers:
        for _, maps in layer.terms:
            products += layer.width * maps.fan_in
            if isinstance(maps, Stencils) and maps.fan_in > 1:
                in_stencils += layer.width * maps.fan_in
                has_convolution |= len(maps.weights[0]) < layer.width  # outputs share kernels
    pays = has_convolution and in_stencils > _LEAST_SHARE * products
    return OnWindows(pair) if pays else OnMatrices(pair)
