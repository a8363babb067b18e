"""Notes on how the two files were read, where a user may have meant something else."""

from __future__ import annotations

import math
from collections.abc import Iterator

from reludiff.claim.query import Query
from reludiff.network import Network
from reludiff.network.stages import LITERT, described


def notes_on_files(query: Query) -> Iterator[str]:
    sides = query.sides
    if integers := " and ".join(side for side, network in sides.items() if network.integer_ends):
        yield (
            f"The integer inputs and outputs of {integers} are read through their quantisers: the "
            "region and the differences are in real units, and not in steps."
        )
    if not query.hazards_in_words():  # otherwise the answer is withdrawn, in the same words
        for side, network in sides.items():
            for words in described(each for each in network.hazards if each.runtime == LITERT):
                yield f"This is about {side} as written, and not as a device runs it: {words}"
    for side, other in () if query.claim.alone else ("AB", "BA"):
        if not query.claim.channels_last and _may_be_converted(sides[other], sides[side]):
            yield (
                f"The inputs are paired as they stand, but their shapes would also fit if only "
                f"{side} had its channels last: --channels-last {side} compares them so."
            )


def _may_be_converted(original: Network, copy: Network) -> bool:
    """Whether the copy alone is TFLite, with an image that may be the original's transposed."""
    if original.model is None or copy.model is None:
        return False
    from reludiff.formats.onnx.origin import has_origin

    shapes = ((x.shape, y.shape) for x, y in zip(original.inputs, copy.inputs, strict=False))
    fits = any(
        len(first) > 2 and last == (first[0], *first[2:], first[1])
        for first, last in shapes
        if 1 not in (math.prod(first[1:2]), math.prod(first[2:]))
    )
    return fits and has_origin(copy.model) and not has_origin(original.model)
