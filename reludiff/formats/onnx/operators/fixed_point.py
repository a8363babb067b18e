"""Fixed-point arithmetic as FPGA tools write it: Floor, Ceil, Round, and QONNX's Quant."""

from __future__ import annotations

from typing import cast

import numpy as np

from reludiff.formats.onnx.affine import Factors
from reludiff.formats.onnx.builder import Signal, Tensor, spread
from reludiff.formats.onnx.nodes import Node, operator
from reludiff.formats.onnx.operators.arithmetic import divide
from reludiff.formats.onnx.operators.constants import evaluated
from reludiff.formats.onnx.tensors import Array
from reludiff.network import Clip, Quantize, ToInteger
from reludiff.network.activations import Direction
from reludiff.support.errors import InputError

_QUANT = " ".join(
    f"{domain}.{name}"
    for domain in ("qonnx.custom_op.general", "finn.custom_op.general", "onnx.brevitas")
    for name in ("Quant", "IntQuant")
)
_MODES: dict[str, Direction] = {
    "ROUND": "Round",
    "HALF_EVEN": "Round",
    "FLOOR": "Floor",
    "CEIL": "Ceil",
}
_MOST_BITS = 24  # float32 holds no more whole numbers
_MOST_BITS_OF_A_QUANTISER = 16  # its bounds allow for errors that grow with the range


@operator("Floor Ceil Round")
def to_integer(node: Node) -> Tensor:
    x, rounding = node.tensor(), ToInteger(cast("Direction", node.proto.op_type))
    if isinstance(x, Signal):
        return node.builder.activated(x, rounding)
    return evaluated(node, rounding, x)


@operator(_QUANT, 4, signed=True, narrow=False, rounding_mode="ROUND")
def quant(node: Node) -> Tensor:
    """scale * (round(clip(x / scale + zero)) - zero)."""
    x, builder, scale = node.tensor(), node.builder, node.reals(1)
    zero, bits = (node.constant(slot).astype(np.float64) for slot in (2, 3))
    mode = _MODES.get(node["rounding_mode"].upper())
    if mode is None:
        raise InputError(f"its rounding_mode must be one of {', '.join(_MODES)}")
    if x.dtype != np.float32 or not (np.all(scale > 0) and np.all(np.abs(zero) < 2**_MOST_BITS)):
        raise InputError("it needs float32 values, a positive scale and a zero point in range")
    if np.broadcast_shapes(x.shape, scale.shape, zero.shape) != x.shape:
        raise InputError(f"its scale and zero point do not fit the shape {list(x.shape)}")
    lowest, highest = _ends(node, bits)
    if not isinstance(x, Signal):
        scale, zero = scale.astype(x.dtype), zero.astype(x.dtype)
        return np.asarray(
            (ToInteger(mode)(np.clip(x / scale + zero, lowest, highest)) - zero) * scale
        )
    # An odd zero point turns ties the other way, since it is added before the rounding.
    if mode == "Round" and not (zero % 2).any() and bits <= _MOST_BITS_OF_A_QUANTISER:
        parts = scale, lowest - zero, highest - zero
        is_single = scale.size == zero.size == 1
        grid = (part.item() if is_single else spread(part, x.shape) for part in parts)
        return builder.activated(x, Quantize(*grid))
    steps = builder.activated(builder.shifted(divide(node, x, scale), zero), Clip(lowest, highest))
    return builder.scaled(
        builder.shifted(builder.activated(steps, ToInteger(mode)), -zero), Factors(scale)
    )


def _ends(node: Node, bits: Array) -> tuple[int, int]:
    """One signed bit stands for -1 and +1, which is no grid with a zero."""
    if bits.size != 1 or bits.item() not in range(1 + node["signed"], _MOST_BITS + 1):
        raise InputError(f"it needs one width, of up to {_MOST_BITS} bits, and two if it is signed")
    count, narrow = 2 ** int(bits.item()), int(node["narrow"])
    return (narrow - count // 2, count // 2 - 1) if node["signed"] else (0, count - 1 - narrow)
