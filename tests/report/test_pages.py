import hashlib
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import reludiff
from reludiff.claim.result import Progress
from tests.report.browser import Page, in_browser
from tests.shared_data import NNETS

pytestmark = pytest.mark.usefixtures("toys")

MNIST = NNETS / "mnist.nnet", NNETS / "mnist_fp16.nnet"
MARKUP = "<script>document.title='run'<b a=\"$\\frac{$\">"
REPORT = Path("report.html")


def written():
    return Page(REPORT.read_text())


def test_a_counterexample_on_images_is_a_picture_in_a_page_that_needs_nothing_else(cli):
    assert cli("verify", "--prop", 400, *MNIST, 1e-6, "--report", REPORT).code == 1
    page = written()
    assert page.headings[0].startswith("Falsified")
    figures = {image["alt"] for image in page.attributes("img")}
    assert figures >= {"The counterexample", "A slice of the region", "Error by layer"}
    assert all(hashlib.sha256(path.read_bytes()).hexdigest() in page.text for path in MNIST)
    links = [tag[key] for _, tag in page.elements for key in ("src", "href") if key in tag]
    assert all(link.startswith("data:image/svg+xml;base64,") for link in links)


def test_the_page_states_the_claim_and_the_bound_as_the_terminal_does(cli):
    text = cli("bound", "--box", "box.json", "a.nnet", "steep.nnet", "--report", REPORT).stdout
    values = [line.split(":", 1)[1].strip() for line in text.splitlines() if ":  " in line]
    assert len(values) > 5
    assert [value for value in values if value not in written().text] == []


def test_many_samples_get_a_table_and_the_worst_one_the_figures(cli):
    np.save("x.npy", [[-1.0], [1.0]])
    region = ("--center", "x.npy", "--radius", 0.25)
    assert cli("verify", *region, "a.nnet", "steep.nnet", 0.5, "--report", REPORT).code == 1
    assert written().headings[0] == "1 of 2 samples proved: 1 broken by B."
    assert "The counterexample (sample 1)" in written().headings


@pytest.mark.parametrize("upper", [None, 0.0, 1e308])
def test_bounds_that_are_missing_or_extreme_can_be_drawn(upper):
    a, point = reludiff.load("a.nnet"), reludiff.Box([1], [1])
    history = (Progress(0, 1, 0, 0, upper), Progress(1, 2, 0, 0, upper))
    result = replace(reludiff.verify(a, a, point, 1), history=history, worst_input=None)
    reludiff.write_report(REPORT, result, a, a, point)
    assert "The bounds over time" in written().headings
    assert "A slice of the region" not in written().headings


def test_a_missing_extra_is_named_before_the_search(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    run = cli("verify", "--box", "box.json", "a.nnet", "b.nnet", 1, "--report", REPORT)
    assert (run.code, run.stdout) == (2, "")
    assert "'report'" in run.stderr


def assert_markup_is_text(page, times):
    assert page.attributes("script") == page.attributes("b") == []
    assert page.text.count(MARKUP) >= times


def test_a_layer_and_a_file_named_as_markup_show_as_text_in_a_browser():
    a = reludiff.load(Path("a.nnet").rename(f"{MARKUP}.nnet"))
    a = replace(a, stages=tuple(replace(stage, name=MARKUP) for stage in a.stages))
    b, region = reludiff.load("b.nnet"), reludiff.Region([reludiff.Box([-1], [1])], MARKUP)
    reludiff.write_report(REPORT, reludiff.verify(a, b, region, 1), a, b, region)
    page = in_browser(REPORT)
    assert page.headings[0].startswith("Verified")
    assert_markup_is_text(page, times=6)  # the title twice, the region, two layers and the file


def test_a_batch_shows_every_row_and_its_names_as_text_in_a_browser(cli):
    rows = [f"{MARKUP};a.nnet;b.nnet;box.json;{epsilon}" for epsilon in (1, 0.25, MARKUP)]
    Path("list.csv").write_text("\n".join(["name;a;b;box;epsilon", *rows]))
    assert cli("batch", "list.csv", "--out", "out.jsonl", "--report", REPORT).code == 1
    page = in_browser(REPORT)
    assert page.headings[0] == "3 instances: 1 verified, 1 falsified, 1 error."
    assert_markup_is_text(page, times=4)


def test_a_difftest_page_shows_the_flagged_layer(cli):
    a, box = NNETS / "controller.nnet", NNETS / "controller_box.json"
    assert cli("prune", a, "cut.nnet", "--fraction", 0.3, "--layers", 2).code == 0
    run = cli("difftest", a, "cut.nnet", "--box", box, "--epsilon", 0.02, "--report", REPORT)
    page = written()
    assert run.code == 1
    assert page.headings[0] == run.stdout.splitlines()[0]
    assert page.text.count("FLAGGED") == 1
    assert [image["alt"] for image in page.attributes("img")] == ["Error by layer"]


def test_a_region_too_wide_to_draw_still_gets_a_page():
    a = reludiff.Network.dense([np.eye(2)], [np.zeros(2)])
    box = reludiff.Box([-1e308] * 2, [1e308] * 2)
    reludiff.write_report(REPORT, reludiff.bound(a, a, box, depth=0), a, a, box)
    assert "too wide to draw" in REPORT.read_text()


def test_a_report_that_runs_out_of_time_is_written_without_its_measurements(cli, toys, monkeypatch):
    monkeypatch.setattr("reludiff.cli.comparison._seconds_for_figures", lambda *_: -1.0)
    run = cli("verify", "--box", "box.json", "a.nnet", "b.nnet", 1, "--report", "late.html")
    page = Path("late.html").read_text()
    assert run.stdout.startswith("Verified")
    assert ("There was no time" in page, "Error by layer" in page) == (True, False)


def test_a_sign_off_leads_with_the_tally_and_folds_its_table_in_a_browser():
    a = reludiff.Network.dense([np.ones((2, 64)) * [[1], [-1]]], [[0, 0]], MARKUP)
    b = reludiff.Network.dense([np.ones((2, 64)) * [[1], [-1]]], [[-64, 64]])
    images = np.ones((3, 8, 8)) * np.array([3, 1, 0])[:, None, None]
    where = {"center": images, "brightness": 0.5, "contrast": 0.1, "step": 0.125}
    reludiff.write_report(REPORT, reludiff.verify(a, b, top1=True, **where), a, b, **where)
    page = in_browser(REPORT)
    assert page.headings[0] == "1 of 3 samples proved: 1 broken by B, 1 where A itself is unstable."
    assert page.headings[1] == "The worst samples"
    assert {"By class", "The margins of all samples"} <= {*page.headings}
    assert {"Along the brightness range", "Along the contrast range"} <= {*page.headings}
    assert [image["alt"] for image in page.attributes("img")].count("counterexample") == 1
    assert "<details>\n  <summary><h2>All 3 samples" in REPORT.read_text()
    assert_markup_is_text(page, times=2)


def test_a_sign_off_is_not_drawn_on_other_samples():
    signed = reludiff.verify("a.nnet", "b.nnet", center=[[0], [1]], radius=1, epsilon=1)
    with pytest.raises(reludiff.InputError, match="of 2 samples"):
        reludiff.write_report(REPORT, signed, "a.nnet", "b.nnet", center=[[0], [1], [2]], radius=1)


def test_results_that_were_asked_one_by_one_still_make_a_page():
    boxes = [reludiff.Box([x], [x + 1]) for x in (-2, 2)]
    results = [reludiff.verify("a.nnet", "steep.nnet", box, 1) for box in boxes]
    reludiff.write_report(REPORT, results[1], "a.nnet", "steep.nnet", boxes[1], samples=results)
    assert written().headings[0] == "1 of 2 samples proved: 1 broken by B."


def test_a_sample_that_is_worst_at_its_centre_is_drawn_once():
    level = reludiff.Network.dense([np.zeros((1, 64))], [[0]])
    where = {"center": np.ones((2, 8, 8)), "radius": 0}
    reludiff.write_report(
        REPORT, reludiff.verify(level, level, epsilon=1, **where), level, level, **where
    )
    pictures = [image["alt"] for image in written().attributes("img")]
    assert (pictures.count("centre"), pictures.count("differs most")) == (2, 0)


def test_two_inputs_are_both_given_and_their_difference_is_not_called_an_error():
    region = reludiff.Untied([reludiff.Box([0, 2], [1, 2])], [1])
    result = reludiff.verify("a.nnet", "a.nnet", region, 0.5)
    reludiff.write_report(REPORT, result, "a.nnet", "a.nnet", region)
    assert "B takes 2.0." in written().text
    assert "Error by layer" not in written().headings
