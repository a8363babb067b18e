"""Are the tests good enough? Diverse selection, coverage and mutation analysis."""

from reludiff.adequacy.criteria import CoverageSettings
from reludiff.adequacy.generation import Generation, generate
from reludiff.adequacy.model_mutants import MutationAnalysis, analyse_mutants
from reludiff.adequacy.profiles import Coverage, Profile, coverage, profile
from reludiff.adequacy.selection import Selection, select
from reludiff.adequacy.training_mutants import TrainingAnalysis, analyse_training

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
