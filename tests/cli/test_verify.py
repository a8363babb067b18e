"""`verify` and `bound`, from the command line to the exit code."""

import re

import numpy as np
import pytest

from reludiff.engine.solve import solve
from tests.shared_data import NNETS
from tests.toy_files import write_box, write_network, write_pair_spec

pytestmark = pytest.mark.usefixtures("toys")

SHIFTED = ("--box", "box.json", "a.nnet", "b.nnet")
STEEP = ("--box", "box.json", "a.nnet", "steep.nnet")
CONTROLLER = (
    *("--box", NNETS / "controller_box.json"),
    *(NNETS / "controller.nnet", NNETS / "controller_fp16.nnet"),
)


def field(text, label):
    return re.search(rf"^  {label}: +(.*)$", text, re.MULTILINE)[1]


@pytest.fixture
def classifiers(toys):
    """A scores (x, -x) and B (x - 0.125, 0.125 - x): they pick alike but for x in [0, 0.125]."""
    hidden = [[1.0], [-1.0]], [[1.0, -1.0], [-1.0, 1.0]]
    write_network(toys / "a.nnet", hidden, [[0, 0], [0, 0]])
    write_network(toys / "b.nnet", hidden, [[0, 0], [-0.125, 0.125]])


def test_the_text_says_what_was_checked_and_what_was_found(cli):
    run = cli("verify", *SHIFTED, 1)
    assert (run.code, run.stderr) == (0, "")
    assert run.stdout.startswith("Verified")
    assert "box.json" in field(run.stdout, "Region")
    assert field(run.stdout, "Outputs") == "0"
    assert field(run.stdout, "Units").startswith("network units")
    assert field(run.stdout, "Arithmetic").startswith("real numbers")
    assert 0.5 <= float(field(run.stdout, "Proved bound").split()[4]) <= 1
    assert float(field(run.stdout, "Largest found").split()[4]) == pytest.approx(0.5, abs=2e-4)
    assert "bounded" in field(run.stdout, "Time")


def test_json_is_one_object_with_the_documented_fields(cli):
    answer = cli("verify", *SHIFTED, 1, "--json").json()
    assert (answer["schema"], answer["verdict"], answer["reason"]) == (1, "verified", None)
    assert 0.499 < answer["lower_bound"] <= 0.5 <= answer["upper_bound"] < 1
    assert (answer["counterexample"], answer["outputs"]) == (None, [0])
    assert answer["nodes"] >= 1
    assert answer["seconds"] >= 0


def test_a_falsified_claim_comes_with_a_witness_that_replays(cli):
    run = cli("verify", *STEEP, 0.75, "--json")
    witness = run.json()["counterexample"]
    (x,) = witness["input"]
    assert run.code == 1
    assert 0.75 <= x <= 1
    assert (witness["output_a"], witness["output_b"]) == ([x], [2 * x])
    text = cli("verify", *STEEP, 0.75).stdout
    assert text.startswith("Falsified")
    assert 0.75 <= float(field(text, "Input").strip("[]")) <= 1


def test_options_may_stand_anywhere(cli):
    assert cli("verify", "a.nnet", "--threads", 1, "b.nnet", "--box", "box.json", 1).code == 0


def test_the_papers_mnist_property_needs_no_data_folder(cli):
    run = cli("verify", "--prop", 400, NNETS / "mnist.nnet", NNETS / "mnist_fp16.nnet", 0.05)
    assert run.code == 0
    assert field(run.stdout, "Outputs") == "7"


@pytest.mark.parametrize("method", ["auto", "reludiff", "reluval", "deeppoly"])
def test_every_method_answers(cli, method):
    answer = cli("verify", *SHIFTED, 2, "--method", method, "--json").json()
    assert (answer["verdict"], answer["method"]) == ("verified", method)


def test_a_depth_gives_the_bounds_at_each_depth(cli):
    answer = cli("bound", *CONTROLLER, "-m", 3, "--gap", 0, "--json").json()
    assert [row["depth"] for row in answer["depth_bounds"]] == [0, 1, 2, 3]
    text = cli("bound", *CONTROLLER, "-m", 3, "--gap", 0).stdout
    assert re.search(r"depth +B - A at least +B - A at most +boxes closed\n +0 +-", text)


def test_an_undecided_claim_exits_with_3_and_says_why(cli):
    epsilon = 1.1 * cli("bound", *CONTROLLER, "--json").json()["upper_bound"]
    run = cli("verify", *CONTROLLER, epsilon, "-m", 0)
    assert run.code == 3
    assert run.stdout.startswith("Unknown: the depth limit was reached")


def test_bound_closes_in_on_the_largest_difference(cli):
    run = cli("bound", *STEEP, "--gap", 0.01, "--timeout", 60, "--json")
    answer = run.json()
    assert (run.code, answer["verdict"]) == (0, "bounded")
    assert answer["lower_bound"] <= 1 <= answer["upper_bound"] <= 1.01 * answer["lower_bound"]


def test_outputs_are_chosen_by_index_and_range(cli):
    answer = cli("verify", *CONTROLLER, 1, "--outputs", "0,2-4", "--json").json()
    assert answer["outputs"] == [0, 2, 3, 4]


def test_a_hidden_layer_can_agree_where_the_outputs_do_not(cli):
    assert cli("verify", *SHIFTED, 0.01).code == 1
    run = cli("verify", *SHIFTED, 0.01, "--layer", 0)
    assert run.code == 0
    assert field(run.stdout, "Outputs") == "0 of layer 0"


@pytest.mark.usefixtures("classifiers")
@pytest.mark.parametrize("order", [(), ("--argmin",)])
def test_top1_fails_at_a_decision_boundary_and_holds_with_confidence(cli, order):
    run = cli("verify", *SHIFTED, "--top1", *order, "--json")
    assert run.code == 1
    assert 0 <= run.json()["counterexample"]["input"][0] <= 0.125
    assert "--confidence" in cli("verify", *SHIFTED, "--top1", *order).stdout
    # A's confidence at x = 0.125 is 1 / (1 + exp(-0.25)) = 0.562.
    assert cli("verify", *SHIFTED, "--top1", *order, "--confidence", 0.55).code == 1
    assert cli("verify", *SHIFTED, "--top1", *order, "--confidence", 0.57).code == 0


@pytest.mark.parametrize(("epsilon", "code"), [(0.75, 0), (0.25, 1)])
def test_a_two_network_spec_holds_its_own_question(cli, toys, epsilon, code):
    spec = write_pair_spec(toys / "pair.vnnlib", epsilon)
    assert cli("verify", "--vnnlib", spec, "a.nnet", "b.nnet").code == code


def test_another_question_on_a_two_network_spec_says_that_it_replaced_its_own(cli, toys):
    spec = write_pair_spec(toys / "pair.vnnlib", 0.25)
    run = cli("verify", "--vnnlib", spec, "a.nnet", "b.nnet", 1)
    assert run.code == 0
    assert "not its own question" in run.stdout


def around_samples(*centres):
    np.save("x.npy", np.array(centres)[:, None])
    return "--center", "x.npy", "--radius", 0.25, "a.nnet", "steep.nnet"


def test_each_sample_gets_a_row_and_the_worst_decides(cli):
    run = cli("verify", *around_samples(-1.0, 1.0, 0.0), 0.5)
    assert run.code == 1
    assert re.findall(r"^ +(\d) +(\w+)", run.stdout, re.MULTILINE) == [
        ("0", "proved"),
        ("1", "broken"),
        ("2", "proved"),
    ]
    assert run.stdout.startswith("2 of 3 samples proved: 1 broken by B.")
    assert field(run.stdout, "Broken by B") == "sample 1"


def test_the_json_of_many_samples_covers_all_their_boxes(cli):
    answer = cli("bound", *around_samples(-1.0, 1.0, 0.0), "--json").json()
    assert answer["lower_bound"] <= 1.25 <= answer["upper_bound"]
    found = [sample["lower_bound"] for sample in answer["samples"]]
    assert found == pytest.approx([0, 1.25, 0.25], rel=0.05)
    assert answer["nodes"] == sum(sample["nodes"] for sample in answer["samples"])


def test_ctrl_c_between_samples_proves_nothing_of_the_rest(cli, monkeypatch):
    answers = []

    def verify_once(*arguments, **options):
        if answers:
            raise KeyboardInterrupt
        answers.append(solve(*arguments, **options))
        return answers[0]

    monkeypatch.setattr("reludiff.workflows.asking.solve", verify_once)
    run = cli("verify", *around_samples(-1.0, 1.0), 0.5, "--json")
    answer = run.json()
    assert (run.code, answer["verdict"], answer["upper_bound"]) == (130, "unknown", None)
    assert [sample["verdict"] for sample in answer["samples"]] == ["verified"]


@pytest.mark.parametrize(("epsilon", "code"), [(0.75, 0), (0.25, 1)])
def test_epsilon_may_be_named_as_in_the_other_commands(cli, toys, epsilon, code):
    run = cli("verify", "--box", "box.json", "a.nnet", "b.nnet", "--epsilon", epsilon, "--json")
    assert (run.code, run.json()["epsilon"]) == (code, epsilon)


def test_a_files_name_cannot_steer_the_terminal(cli, toys):
    box = write_box(toys / "\x1b[2J\nVerified.json", [-1], [1])
    run = cli("verify", "--box", box, "a.nnet", "b.nnet", 0.25)
    assert run.code == 1
    assert "\x1b" not in run.stdout
    assert "\nVerified" not in run.stdout
