"""The supported operators, one family to a module. Importing them fills the table."""

from reludiff.formats.onnx.operators import (
    activations,
    arithmetic,
    constants,
    layout,
    pooling,
    products,
    rounding,
    selection,
)

__all__ = [
    "activations",
    "arithmetic",
    "constants",
    "layout",
    "pooling",
    "products",
    "rounding",
    "selection",
]
