"""What a network certainly gives at one input, and whether that violates a question."""

from reludiff.exact.activations import Enclosure
from reludiff.exact.violation import (
    differences_reached,
    first_overflow,
    outputs_violate,
    violating_outputs,
)

__all__ = [
    "Enclosure",
    "differences_reached",
    "first_overflow",
    "outputs_violate",
    "violating_outputs",
]
