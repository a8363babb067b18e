"""Are the tests good enough? Diverse selection, coverage and mutation analysis."""

from reludiff.adequacy.criteria import CoverageSettings
from reludiff.adequacy.generation import Generation, generate
from reludiff.adequacy.measurement import Coverage, Profile, coverage, profile
from reludiff.adequacy.mutation import MutationAnalysis, analyse_mutants
from reludiff.adequacy.selection import Selection, select
from reludiff.adequacy.training import TrainingAnalysis, analyse_training

__all__ = [
    "Coverage",
    "CoverageSettings",
    "Generation",
    "MutationAnalysis",
    "Profile",
    "Selection",
    "TrainingAnalysis",
    "analyse_mutants",
    "analyse_training",
    "coverage",
    "generate",
    "profile",
    "select",
]
