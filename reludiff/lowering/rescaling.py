"""A quantiser whose step follows its input, as the input itself plus an error of half that step."""

from __future__ import annotations

import numpy as np

from reludiff.lowering import float32, trees
from reludiff.lowering.builder import NOTHING, Builder
from reludiff.lowering.form import PlainStage
from reludiff.lowering.noise import disturbed, error
from reludiff.network import DynamicQuantize

# In steps. A runtime rounds the step, the zero point and each quotient a few times in float32, and
# none of them exceeds 255 steps.
_MOST_ERROR = 0.5 + 2.0**-12
# A step that underflows makes every result zero, where each sum is below 255 such steps.
_UNDERFLOW = 512 * float32.TINY


def dynamic_quantize(builder: Builder, sums: PlainStage, is_unsigned: bool) -> int:
    """Each result is within half a step of its sum, and the step is computed here with the rest.

    That holds of a clipped result too. The zero point is rounded by at most half a step, so the
    grid's ends lie within half a step of the least and the largest sum.
    """
    z = builder.add(sums)
    ends = []
    for sign in (1.0,) if is_unsigned else (1.0, -1.0):
        with_zero = builder.pick("linear", (np.append(builder.addresses(z), NOTHING), sign))
        everything = np.arange(builder.size(with_zero))[None]
        ends.append(trees.max_pool(builder, builder.mix("linear", (with_zero, 1.0)), everything))
    repeated = (np.repeat(builder.addresses(end), builder.size(z)) for end in ends)
    span = builder.pick("linear", *((addresses, 1.0) for addresses in repeated))
    result = builder.mix("linear", (z, 1.0))
    moves = builder.share_of(span, _MOST_ERROR / DynamicQuantize.STEPS)
    result = result._replace(terms=result.terms + moves)
    return builder.add(disturbed(result, error(result.bias, absolute=_UNDERFLOW)))
