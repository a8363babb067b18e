"""Many samples through `verify`, `bound` and `assert_equivalent`."""

import pickle
import re

import numpy as np
import pytest

import reludiff
from reludiff import Box, InputError, NotProved, SignOff, Tally, around, assert_equivalent, verify
from reludiff.claim.sign_off import combined
from reludiff.runtimes.isolated import Isolated
from tests.engine.problems import linear
from tests.shared_data import shared
from tests.toy_files import relu

# A scores (x, -x). B picks class 0 only from x = 1 on.
A, B = linear([[1.0], [-1.0]], [0.0, 0.0]), linear([[1.0], [-1.0]], [-1.0, 1.0])
PROVED, BROKEN, UNSTABLE = [3.0], [1.0], [0.0]


def top1(*samples, ask=verify, **options):
    return ask(A, B, center=np.array(samples), radius=0.5, top1=True, **options)


def test_the_hundred_digits_are_signed_off():
    folder = shared("deployed/trained")
    digits = reludiff.around(np.load(folder / "cnn_digits.npy"), radius=1 / 255, clip=(0, 1))
    signed = assert_equivalent(folder / "cnn.onnx", folder / "cnn_w16.onnx", digits, 0.1)
    assert signed.tally.proved == 100


def test_and_so_are_their_classes_in_half_precision():
    folder, changes = shared("deployed/trained"), {"brightness": "2/255", "step": "1/255"}
    models, digits = (folder / "cnn.onnx", folder / "cnn_fp16.onnx"), folder / "cnn_digits.npy"
    signed = assert_equivalent(*models, center=digits, **changes, top1=True, max_unstable=2)
    assert signed.tally.proved >= 98


def test_a_tie_is_not_called_a_pick():
    level = linear([[0.0], [0.0]], [0.0, 0.0])
    assert "A picks 0, and B ties it with 1" in str(verify(A, level, Box([1], [2]), top1=True))


def test_each_sample_is_counted_once():
    signed = top1(PROVED, UNSTABLE, BROKEN, [-3.0])
    assert signed.standings == ("proved", "unstable", "broken", "proved")
    assert (signed.verdict, signed.tally) == ("falsified", Tally(2, 1, 1, 0, 0))
    assert signed.worst_first[:2] == [2, 1]
    assert signed.counterexample == signed.samples[2].counterexample
    assert [sample.classes.centre for sample in signed.samples] == [0, 0, 0, 1]
    assert signed.classes[1:3] == (0, 1)
    assert list(signed.to_json())[:2] == ["schema", "tally"]


def test_a_boundary_of_a_excuses_nothing_where_a_is_confident():
    signed = verify(A, B, [around([0.0], 1)], top1=True, confidence=0.6)
    assert (signed.samples[0].a_changes_class, signed.standings) == (True, ("broken",))


@pytest.mark.parametrize("change", [{"radius": 0.25}, {"brightness": 0.25, "step": 0.125}])
def test_a_batch_a_list_and_a_file_are_the_same_samples(tmp_path, change):
    x = np.array([[-1.0], [1.0], [0.0]])
    np.save(tmp_path / "x.npy", x)
    forms = [
        {"region": around(x, **change)},
        {"region": [around(row, **change) for row in x]},
        {"region": (around(row, **change) for row in x)},
        {"center": x, **change},
        {"center": tmp_path / "x.npy", **change},
    ]
    for form in forms:
        signed = verify(relu(), relu(slope=2), epsilon=0.5, **form)
        assert signed.standings == ("proved", "broken", "proved")
        assert 1.25 <= reludiff.bound(relu(), relu(slope=2), **forms[0]).upper_bound < 1.4


def test_keywords_take_the_text_of_their_flags():
    exact = verify(A, B, center=[PROVED], radius="1/255", clip=("0", "9/2"), top1=True)
    assert exact.region == "within 1/255 of the samples, clipped to [0, 4.5]"


def test_contrast_is_about_each_samples_own_mean():
    a, b = linear([[1.0, 1.0]], [0.0]), linear([[2.0, 1.0]], [0.0])
    signed = reludiff.bound(a, b, around([[0.0, 0.0], [8.0, 8.0]], contrast=0.5))
    assert [sample.upper_bound for sample in signed.samples] == pytest.approx([0, 8], abs=1e-3)


def test_a_matrix_that_the_network_takes_whole_is_one_sample():
    a = linear([[1.0] * 4], [0.0])
    assert not isinstance(verify(a, a, around(np.zeros((2, 2)), 1), 1), SignOff)


def test_the_whole_claims_only_outputs_that_every_sample_checks():
    regions = [reludiff.Region([Box([0], [1])], outputs=chosen) for chosen in ([0, 1], [1])]
    assert verify(A, B, regions, 2).outputs == (1,)


def test_a_list_of_boxes_is_still_one_union():
    assert not isinstance(verify(A, A, [Box([0], [1]), Box([2], [3])], 1), SignOff)


@pytest.mark.parametrize("form", [{"region": []}, {"center": np.empty((0, 1)), "radius": 1}])
def test_no_samples_are_no_pass(form):
    with pytest.raises(InputError, match=r"no box|no samples"):
        assert_equivalent(A, A, epsilon=1, **form)


def test_the_failure_names_the_sample_its_classes_and_its_parameters():
    with pytest.raises(NotProved) as failure:
        assert_equivalent(A, B, around([PROVED, BROKEN], brightness=0.5), top1=True)
    text = str(failure.value)
    assert text.startswith("1 of 2 samples proved: 1 broken by B.")
    assert "Counterexample for sample 1" in text
    assert re.search("A picks 0, and B (picks|ties it with) 1", text)
    assert "brightness " in text.partition("Parameters:")[2]
    assert pickle.loads(pickle.dumps(failure.value)).result.which("broken") == [1]


def test_unstable_samples_pass_only_up_to_the_number_allowed():
    assert top1(PROVED, UNSTABLE, ask=assert_equivalent, max_unstable=1).tally.unstable == 1
    with pytest.raises(NotProved, match="max_unstable=1 would"):
        top1(PROVED, UNSTABLE, ask=assert_equivalent)
    for samples in (PROVED, UNSTABLE, UNSTABLE), (PROVED, UNSTABLE, BROKEN):
        with pytest.raises(NotProved):
            top1(*samples, ask=assert_equivalent, max_unstable=1)
    with pytest.raises(NotProved, match="0 of 2 samples proved"):
        top1(UNSTABLE, UNSTABLE, ask=assert_equivalent, max_unstable=2)
    with pytest.raises(InputError, match="a number of samples"):
        top1(PROVED, UNSTABLE, ask=assert_equivalent, max_unstable=0.05)


@pytest.mark.parametrize("argmin", [False, True])
def test_a_boundary_nearby_does_not_excuse_a_wrong_class_on_the_sample_itself(argmin):
    wrong, agreed = [0.25], [-0.25]
    with pytest.raises(NotProved, match=r"but B picks \d at the centre") as failure:
        top1(PROVED, wrong, agreed, ask=assert_equivalent, max_unstable=2, argmin=argmin)
    assert failure.value.result.standings == ("proved", "broken", "unstable")


def test_ctrl_c_is_not_lost_behind_a_counterexample():
    signed = combined(top1(BROKEN, PROVED).samples, 3)
    assert (signed.verdict, signed.reason) == ("falsified", "interrupted")


def test_samples_where_a_is_never_confident_are_no_pass():
    assert not top1(PROVED, UNSTABLE, confidence=0.99)
    with pytest.raises(NotProved, match="1 where the proof is empty"):
        top1(PROVED, UNSTABLE, ask=assert_equivalent, confidence=0.99)
    top1(PROVED, UNSTABLE, ask=assert_equivalent, confidence=0.99, max_empty=1)


def test_an_open_sample_is_no_pass():
    loose = {"method": "deeppoly", "depth": 0, "max_unstable": 2, "max_empty": 2}
    with pytest.raises(NotProved, match=r"1 open(.|\n)*sample 1 \(depth\)"):
        assert_equivalent(relu(), relu(), center=[[5.0], [0.0]], radius=1, epsilon=0.25, **loose)


def test_a_certificate_covers_all_the_samples_or_is_refused(tmp_path):
    proof = tmp_path / "proof"
    assert verify(A, B, around([PROVED, [-3.0]], 0.5), top1=True, certificate=proof).proves
    assert len(reludiff.check(proof, A, B).claim.region.roots) == 2
    with pytest.raises(InputError, match="one search"):
        verify(A, B, [around(PROVED, 0.5)] * 2, top1=True, certificate=proof)


def test_one_process_of_a_runtime_serves_all_the_samples(monkeypatch):
    pytest.importorskip("onnxruntime")
    started, start = [], Isolated._start
    monkeypatch.setattr(Isolated, "_start", lambda self: started.append(self) or start(self))
    signed = top1(PROVED, [-3.0], runtime="onnxruntime", arithmetic="float32")
    assert [sample.runtime.name for sample in signed.samples] == ["onnxruntime"] * 2
    assert len(started) == 1


def test_a_region_is_given_once_and_rules_go_with_any():
    with pytest.raises(InputError, match="not both"):
        verify(A, B, Box([0], [1]), 9, center=[[0.0]], radius=1)
    with pytest.raises(InputError, match="only with --center"):
        verify(A, B, Box([0], [1]), 9, radius=1)
    for region in Box([-1], [1]), [around([0.0], 1)] * 2:
        assert not verify(relu(), relu(slope=2), region, 0.75).proves
        assert verify(relu(), relu(slope=2), region, 0.75, where="x0 <= 0.5").proves
