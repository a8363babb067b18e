"""Put a case of files to the public interface, and hold the answer against onnxruntime."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from tests.campaign.files.asking import ask
from tests.campaign.files.case import as_they_come
from tests.campaign.runner import require

_CHECKPOINT = "search.ckpt"
_SCORES = {None: "logits", as_they_come: "probabilities", np.exp: "log-probabilities"}


def try_case(rng, make, show):
    """Return the verdict, and whether the claim was known to be false."""
    with np.errstate(all="ignore"), tempfile.TemporaryDirectory(prefix="campaign-") as name:
        case, folder = make(rng), Path(name)
        show(case)
        answer = _resume(case, folder, show) if case.earlier else _converse(case, folder, show)[0]
        return answer["verdict"], bool(case.runs(case.points).break_the_claim())


def _resume(case, folder, show):
    keeping = {} if case.route == "batch" else {"checkpoint": folder / _CHECKPOINT}
    first, added = _converse(case.earlier, folder, show, **keeping)
    answer = _judged(case, folder, show, keeping)
    if "timeout" in case.earlier.claim and added == keeping and first["verdict"] != "refused":
        require(answer["verdict"] != "refused", "the same claim was not resumed")
    return answer


def _converse(case, folder, show, **more):
    """Ask, and where an answer names a way on, start afresh that way. Each answer is judged.

    Returns:
        The last answer, and the arguments that it had beside the claim.
    """
    answer, scores = _judged(case, folder, show, more), _SCORES.get(case.probabilities)
    if scores and "scores" not in more and "--scores" in answer.get("error", ""):
        way_on = {"scores": scores}
    elif "as_written" not in more and answer.get("reason") == "runtime":
        way_on = {"as_written": True}
    else:
        return answer, more
    (folder / _CHECKPOINT).unlink(missing_ok=True)
    return _converse(case, folder, show, **more, **way_on)


def _judged(case, folder, show, more):
    answer = ask(case, folder, **more)
    show(answer)
    if answer["verdict"] == "refused":
        return answer
    as_written = more.get("as_written", False)
    _check(case, answer, as_written)
    if case.route == "command" and "checkpoint" not in more:
        samples = answer.get("samples", [answer])
        require(len(samples) == len(case.boxes), f"{len(samples)} of {len(case.boxes)} samples")
        for box, sample in zip(case.boxes, answer.get("samples", ()), strict=False):
            _check(replace(case, boxes=[box]), sample, as_written)
    return answer


def _check(case, answer, as_written):
    points, worst = case.points, answer["worst_input"]
    if worst is not None:  # the search's own best point is one more place to try its claims
        points = np.vstack([points, _inside(case, worst, "worst input")])
    runs = case.runs(points, as_written)
    if answer["verdict"] == "verified":
        require(not runs.break_the_claim(), "verified a false claim")
    if answer.get("empty") and "confidence" in case.claim:
        require(not runs.reach_the_confidence(), "called a proof empty that is not")
    if answer["counterexample"]:
        _check_counterexample(case, answer["counterexample"])
    if not case.claim.get("top1"):
        _check_bounds(runs, answer)
        if worst is not None:
            _check_lower_bound(case, points[-1:], answer["lower_bound"])


def _inside(case, x, what):
    x = np.array(x, float)
    inside = any(box.holds(x.astype(np.float32)) for box in case.boxes)
    require(inside, f"the {what} lies outside the region")
    return x[None]


def _check_lower_bound(case, x, lower):
    if lower == 0:
        require(case.runs(x, as_written=True).apart() < np.inf, "an overflow counts as 0")
    elif lower:
        is_reached = any(lower <= run.apart() + run.slack + case.play for run in case.replays(x))
        require(is_reached, "the lower bound is not reached")


def _check_counterexample(case, found):
    is_raw = case.claim.get("units") == "raw" and "raw_input" in found
    x = _inside(case, found["raw_input" if is_raw else "input"], "counterexample")
    require(any(run.may_break_the_claim() for run in case.replays(x)), "the counterexample is none")


def _check_bounds(runs, answer):
    upper = answer["upper_bound"]
    holds = upper is None or runs.apart() - runs.doubt <= upper
    require(holds, f"|B - A| reaches {runs.apart():.9g}, above the bound {upper}")
    for each in answer["per_output"]:
        output, least, most = each["output"], each["least"], each["most"]
        require(output in runs.chosen, f"there is a bound on output {output}")
        apart = (runs.yb - runs.ya)[:, output]
        holds = least is None or least <= apart.min() + runs.doubt
        holds &= most is None or apart.max() - runs.doubt <= most
        require(holds, f"B - A on output {output} leaves [{least}, {most}]")
