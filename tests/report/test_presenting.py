"""Results compare, pickle and print."""

import copy
import pickle
from dataclasses import replace

import pytest

import reludiff
from reludiff import Box, Region, around
from tests.report.browser import Page
from tests.toy_files import relu

BOX, MARKUP = Box([-1], [1]), "<script>$x$</script>"
A, B = replace(relu(), name=MARKUP), relu(slope=1.001)
ONE = {"threads": 1}

# Each gives a pass for a large epsilon, and no pass for a small one.
KINDS = {
    "Result": lambda e: reludiff.verify(A, B, Region([BOX], MARKUP), e, **ONE),
    "SignOff": lambda e: reludiff.verify(A, B, [Region([BOX], MARKUP), around([0], 1)], e, **ONE),
    "Comparison": lambda e: reludiff.difftest(A, B, [[0.5], [1.0]], region=BOX, epsilon=e, **ONE),
    "Compression": lambda e: reludiff.compress(
        B, Region([BOX], MARKUP), e, formats=["fp16"], **ONE
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_results_compare_pickle_and_have_a_short_repr(kind):
    good, bad = KINDS[kind](0.1), KINDS[kind](1e-9)
    assert good != bad
    assert good == KINDS[kind](0.1)
    for result in good, bad:
        assert result == pickle.loads(pickle.dumps(result))
        assert repr(result).startswith(f"<{kind}")
        assert len(repr(result)) < 100


@pytest.mark.parametrize("kind", KINDS)
def test_a_notebook_shows_users_text_as_text(kind):
    page = Page(KINDS[kind](0.1)._repr_html_())
    assert MARKUP in page.text
    assert page.attributes("script") == []


def test_a_confirmation_does_too(tmp_path):
    def confirmed(epsilon):
        reludiff.verify(A, B, Region([BOX], MARKUP), epsilon, certificate=tmp_path / "proof")
        return reludiff.check(tmp_path / "proof", A, B)

    good, bad = confirmed(0.1), confirmed(1e-9)
    assert (good.proves, bad.proves, good == bad) == (True, False, False)
    assert [good, bad] == pickle.loads(pickle.dumps([good, bad]))
    assert MARKUP in Page(good._repr_html_()).text


def test_a_counterexample_keeps_its_parameters_and_compares_by_them():
    found = reludiff.verify(A, B, around([1], brightness=1), 1e-9).counterexample
    for twin in pickle.loads(pickle.dumps(found)), copy.deepcopy(found):
        assert twin == found
        assert twin.parameters["brightness"] == found.parameters["brightness"]
    assert found != found.with_parameters({"brightness": 7.0})
    assert found != found._replace(input=found.input + 1).with_parameters(found.parameters)
    assert "brightness" in str(found)


@pytest.mark.parametrize("region", [("--box", "box.json"), ("--center", "x.csv", "--radius", 1)])
def test_a_result_prints_as_its_command_does(cli, toys, region):
    (toys / "x.csv").write_text("-3\n3\n")
    keywords = {flag[2:]: value for flag, value in zip(region[::2], region[1::2], strict=True)}
    text = str(reludiff.verify("a.nnet", "steep.nnet", epsilon=9, **ONE, **keywords))
    printed = cli("verify", *region, "a.nnet", "steep.nnet", 9, "--threads", 1).stdout
    timeless = [line for line in text.splitlines() if not ("s, " in line or line.endswith("s"))]
    assert len(timeless) > 6
    words = [line.split() for line in printed.splitlines()]  # a column is as wide as its times
    assert [line for line in timeless if line.split() not in words] == []


@pytest.mark.parametrize(("share", "shown"), [(0, "0%"), (2e-66, "under 0.01%"), (0.5, "50%")])
def test_a_tiny_share_of_the_region_gets_no_digits(share, shown):
    result = replace(KINDS["Result"](0.1), verdict="unknown", reason="timeout", proved=share)
    assert f" {shown} of the region" in str(result)


def test_a_result_that_proves_nothing_is_true_with_a_warning():
    good, bad = KINDS["Result"](0.1), KINDS["Result"](1e-9)
    assert (bool(good), good.proves, bad.proves) == (True, True, False)
    with pytest.warns(UserWarning, match="proves nothing"):
        assert bad


def test_a_sign_off_is_true_only_if_it_proves():
    assert KINDS["SignOff"](0.1)
    assert not KINDS["SignOff"](1e-9)
