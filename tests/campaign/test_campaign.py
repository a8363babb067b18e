"""A short slice of the campaign, and that its judge, its tally and its faults are in order."""

from dataclasses import replace

import pytest

from reludiff.claim.result import Counterexample
from reludiff.workflows import api
from tests.campaign.__main__ import main
from tests.campaign.changes import CHANGES, Change
from tests.campaign.families import IN_MEMORY, seeds_of
from tests.campaign.runner import CRASHED, WRONG, Trial, run_case, run_cases
from tests.campaign.sabotage import changed
from tests.campaign.tally import Tally
from tests.shared_data import CHECKOUT

# Their oracle is slow.
BLOCKS = [name for name, family in IN_MEMORY.items() if family.maker.startswith("blocks:")]


@pytest.mark.parametrize("family", BLOCKS)
def test_no_case_of_a_block_is_answered_wrongly(family):
    trials = run_cases(seeds_of(family, 8))
    assert [trial for trial in trials if trial.fault] == []
    assert any(trial.verdict != "unknown" for trial in trials)


@pytest.mark.parametrize("family", [name for name in IN_MEMORY if name not in BLOCKS])
def test_no_case_of_a_family_is_answered_wrongly(family):
    trials = run_cases(seeds_of(family, 40))
    assert [trial for trial in trials if trial.fault] == []
    assert any(trial.planted for trial in trials)
    assert {trial.verdict for trial in trials} >= {"verified", "falsified"}


def test_a_seed_gives_the_same_case_again():
    first, second = [], []
    for shown in (first, second):
        run_case(seeds_of("architectures", 1)[0], shown.append)
    assert repr(first[0]) == repr(second[0])
    assert first[0].b.digest() == second[0].b.digest()


def falsified_at_worst_input(result):
    if result.verdict != "verified":
        return result
    found = Counterexample(result.worst_input, None, None)
    return replace(result, verdict="falsified", counterexample=found)


@pytest.mark.parametrize(
    ("lie", "fault"),
    [
        (lambda result: replace(result, verdict="verified"), "verified a false claim"),
        (lambda result: replace(result, upper_bound=0.99 * result.upper_bound), "leaves"),
        (lambda result: replace(result, lower_bound=1.01 * result.upper_bound), "not reached"),
        (falsified_at_worst_input, "the counterexample is none"),
    ],
)
def test_a_lie_is_found_out(monkeypatch, lie, fault):
    verify = api.verify
    monkeypatch.setattr(api, "verify", lambda *args, **options: lie(verify(*args, **options)))
    trials = run_cases(seeds_of("curves", 30))
    assert any(trial.verdict == WRONG and fault in trial.fault for trial in trials)


@pytest.mark.parametrize(
    ("verdict", "complaint"),
    [
        ("unknown", "too few verified in spikes"),
        ("refused", "too many refused in spikes"),
        (WRONG, "300 wrong"),
        (CRASHED, "300 crashed"),
    ],
)
def test_a_campaign_without_right_answers_fails(verdict, complaint):
    tally = Tally()
    assert list(tally.complaints()) == ["no case was run"]
    for seed in range(300):
        tally.add(Trial(seed, "spikes", verdict, planted=True))
    assert complaint in tally.complaints()


def test_the_command_counts_its_cases_by_family(capsys):
    assert main(["--cases", "30", "--seed", "1000", "--jobs", "2", "--family", "curves"]) == 0
    header, row, *_ = (line.split() for line in capsys.readouterr().out.splitlines())
    assert (header[:2], row[:2]) == (["family", "cases"], ["curves", "30"])


@pytest.mark.parametrize("name", CHANGES)
def test_a_fault_still_fits_the_source(name):
    change = CHANGES[name]
    text = (CHECKOUT / change.path).read_text()
    assert changed(text, change) != text


def test_a_fault_ignores_white_space_and_must_fit_once():
    change = Change("curves", "sum.c", "a + b", "a")
    assert changed("x = a+\n    b;", change) == "x = a;"
    for text in ("x = a - b;", "x = a + b, y = a + b;"):
        with pytest.raises(LookupError, match="and not once"):
            changed(text, change)
