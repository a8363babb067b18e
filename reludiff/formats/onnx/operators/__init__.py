"""The supported operators, one family to a module. Importing them fills the table."""

from reludiff.formats.onnx.operators import (
    activations,
    arithmetic,
    constants,
    einsum,
    layout,
    linear_models,
    pooling,
    products,
    resizing,
    rounding,
    scatters,
    selection,
    transposed,
)

__all__ = [
    "activations",
    "arithmetic",
    "constants",
    "einsum",
    "layout",
    "linear_models",
    "pooling",
    "products",
    "resizing",
    "rounding",
    "scatters",
    "selection",
    "transposed",
]
