"""What a network certainly gives at one input, and whether that violates a question."""

from reludiff.exact.failures import doubtful_stages, first_overflow
from reludiff.exact.violation import (
    differences_reached,
    outputs_violate,
    violating_outputs,
)
from reludiff.lowering.intervals import Enclosure

__all__ = [
    "Enclosure",
    "differences_reached",
    "doubtful_stages",
    "first_overflow",
    "outputs_violate",
    "violating_outputs",
]
