"""What a network certainly gives at one input, and whether that violates a question."""

from reludiff.exact.enclosure import Enclosure
from reludiff.exact.violation import difference_reached, violating_outputs

__all__ = ["Enclosure", "difference_reached", "violating_outputs"]
