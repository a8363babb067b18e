"""The questions that `verify` takes as `question=`."""

from reludiff.claim.question import Avoids, Case, Constraint, HowFar, Question, SameClass, Within

__all__ = ["Avoids", "Case", "Constraint", "HowFar", "Question", "SameClass", "Within"]
