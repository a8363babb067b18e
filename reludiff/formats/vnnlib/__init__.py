"""VNN-LIB 1.0 and 2.0: text, then declarations and formulas, then a region and a question."""

from reludiff.formats.vnnlib.spec import Spec, declared_networks, read_vnnlib

__all__ = ["Spec", "declared_networks", "read_vnnlib"]
