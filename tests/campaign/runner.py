"""One case from its seed, and how it ended."""

from pkgutil import resolve_name
from typing import NamedTuple

import numpy as np

from tests.campaign.families import AT_OPTIMA, FAMILIES, FROM_FILES, family_of

VERDICTS = ("verified", "falsified", "bounded", "unknown", "refused")
WRONG, CRASHED = "WRONG", "CRASHED"


class Trial(NamedTuple):
    """`verdict` is one of VERDICTS, or WRONG or CRASHED with a `fault`."""

    seed: int
    family: str
    verdict: str
    planted: bool = False  # the claim was known to be false
    fault: str = ""


class WrongAnswer(AssertionError):
    pass


def require(holds, what):
    if not holds:
        raise WrongAnswer(what)


def run_case(seed, show=lambda *_: None):
    """`show` is given the case and then the result."""
    family = family_of(seed)
    make = resolve_name(f"tests.campaign.families.{FAMILIES[family].maker}")
    judge = "files.trial" if family in FROM_FILES else "optimum" if family in AT_OPTIMA else "trial"
    trial = resolve_name(f"tests.campaign.{judge}")
    try:
        return Trial(seed, family, *trial.try_case(np.random.default_rng(seed), make, show))
    except WrongAnswer as error:
        return Trial(seed, family, WRONG, fault=str(error))
    except Exception as error:
        if "proved bound is broken" in str(error):
            return Trial(seed, family, WRONG, fault="the verifier broke its own bound")
        return Trial(seed, family, CRASHED, fault=repr(error))


def run_cases(seeds):
    return [run_case(seed) for seed in seeds]
