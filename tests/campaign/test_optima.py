"""A short slice of the families that a solver judges, and that their judge finds a lie."""

from dataclasses import replace

import pytest

import reludiff
from tests.campaign.families import AT_OPTIMA, seeds_of
from tests.campaign.runner import WRONG, run_cases


@pytest.mark.parametrize("family", AT_OPTIMA)
def test_a_family_agrees_with_the_exact_method(family):
    trials = run_cases(seeds_of(family, 20))
    assert [trial for trial in trials if trial.fault] == []
    verdicts = [trial.verdict for trial in trials]
    assert {"verified", "falsified"} <= set(verdicts)
    assert verdicts.count("unknown") <= 2


@pytest.mark.parametrize(
    ("lie", "fault"),
    [
        ({"verdict": "verified"}, "verified a false claim"),
        ({"proved_margin": 0.02}, "margin is not kept"),
        ({"margin": -0.02}, "margin is not reached"),
    ],
)
def test_a_lie_is_found_out(monkeypatch, lie, fault):
    verify = reludiff.verify
    monkeypatch.setattr(reludiff, "verify", lambda *a, **k: replace(verify(*a, **k), **lie))
    trials = run_cases(seeds_of("alone", 5))
    assert any(trial.verdict == WRONG and fault in trial.fault for trial in trials)
