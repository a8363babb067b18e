"""A short slice of the families that go from files, and that their judge finds a lie."""

import subprocess
import sys

import pytest

from tests.campaign.families import FROM_FILES, seeds_of
from tests.campaign.files import trial
from tests.campaign.runner import WRONG, run_case, run_cases
from tests.shared_data import CHECKOUT


@pytest.mark.parametrize("family", FROM_FILES)
def test_no_case_of_a_family_is_answered_wrongly(family):
    trials = run_cases(seeds_of(family, 16))
    assert [each for each in trials if each.fault] == []
    assert any(each.planted for each in trials)
    assert any(each.verdict == "verified" for each in trials)


def verified(answer):
    return {"verdict": "verified"}


def falsified_at_worst_input(answer):
    if answer["verdict"] != "verified":
        return {}
    return {"verdict": "falsified", "counterexample": {"input": answer["worst_input"]}}


@pytest.mark.parametrize(
    ("family", "lie", "fault"),
    [
        ("heads", verified, "verified a false claim"),
        ("confidence", verified, "verified a false claim"),
        ("confidence", lambda answer: {"empty": "nowhere"}, "called a proof empty"),
        ("hidden-layers", verified, "verified a false claim"),
        ("fp16", falsified_at_worst_input, "the counterexample is none"),
        ("quantiser", lambda answer: {"upper_bound": answer["lower_bound"] / 2}, "above the bound"),
        ("raw-units", lambda answer: {"lower_bound": 1e9}, "not reached"),
        ("samples", lambda answer: {"samples": answer.get("samples", [])[1:]}, "samples"),
    ],
)
def test_a_lie_is_found_out(monkeypatch, family, lie, fault):
    def lying(*arguments, ask=trial.ask, **more):
        answer = ask(*arguments, **more)
        return answer if answer["verdict"] == "refused" else answer | lie(answer)

    monkeypatch.setattr(trial, "ask", lying)
    trials = map(run_case, seeds_of(family, 60))
    assert any(each.verdict == WRONG and fault in each.fault for each in trials)


def test_cases_and_their_oracle_are_made_without_reludiff():
    modules = {FROM_FILES[name].maker.partition(":")[0] for name in FROM_FILES}
    imports = "".join(f"import tests.campaign.families.{module}\n" for module in modules)
    code = f"import sys\nsys.modules['reludiff'] = None\n{imports}import tests.campaign.__main__"
    subprocess.run([sys.executable, "-c", code], cwd=CHECKOUT, check=True)
