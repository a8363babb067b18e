"""VNN-LIB 1.0 and 2.0: text, then declarations and formulas, then a region and a question."""

from reludiff.formats.vnnlib.spec import Spec, read_vnnlib

__all__ = ["Spec", "read_vnnlib"]
