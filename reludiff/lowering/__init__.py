"""Networks in the plain form that bounds are computed on, alone and joined in pairs."""

from reludiff.lowering.form import Kind, Noise, PlainNetwork, PlainStage
from reludiff.lowering.joining import Link, Matching, join, side_by_side
from reludiff.lowering.joint import Joint, JointStage, JointTerm
from reludiff.lowering.restriction import restrict
from reludiff.lowering.rewriting import lower

__all__ = [
    "Joint",
    "JointStage",
    "JointTerm",
    "Kind",
    "Link",
    "Matching",
    "Noise",
    "PlainNetwork",
    "PlainStage",
    "join",
    "lower",
    "restrict",
    "side_by_side",
]
