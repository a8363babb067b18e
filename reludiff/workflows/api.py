"""The verifier's functions."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, cast

from reludiff.claim import units
from reludiff.claim.options import Epsilon, Options, check_options, question_of
from reludiff.claim.question import HowFar, Question, Scores
from reludiff.claim.region import Region
from reludiff.claim.result import Result
from reludiff.formats.networks import Source, load
from reludiff.network import Network
from reludiff.support.errors import InputError
from reludiff.support.floating import in_standard_mode
from reludiff.workflows.asking import ask
from reludiff.workflows.regions import REGION_OPTIONS
from reludiff.workflows.subjects import Regions, subjects_of


@in_standard_mode
def verify(
    a: Source,
    b: Source | None = None,
    region: Regions | None = None,
    epsilon: Epsilon | None = None,
    *,
    rtol: float | None = None,
    top1: bool = False,
    confidence: float | None = None,
    argmin: bool = False,
    scores: Scores | None = None,
    question: Question | None = None,
    **options: Any,
) -> Result:
    """Prove a claim for every input of a region, or refute it.

    Give one of `epsilon`, `top1` and `question`, unless the region is a spec with its own question.

    Args:
        a: The original: a path, an `onnx.ModelProto`, a `torch.nn.Module` or a `Network`.
        b: The changed network. Leave it out to verify A against a one-network spec, as in
            `verify(net, vnnlib=path)` or `verify(net, spec)`.
        region: A `Box`, a `Region`, a list of boxes for their union, or what `read_vnnlib` gives.
            Many samples are a list of `Region`s, or `around` of a batch. Keywords may name the
            region instead: `box`, `vnnlib`, `range_of`, or `center` with `radius` and the like.
        epsilon: The claim is that abs(B - A) < epsilon on every chosen output. It may also be a
            list with one for each output, or a mapping from the names of output tensors.
        rtol: The claim is that abs(B - A) < epsilon + rtol * abs(A).
        top1: The claim is that B's outputs pick A's class. A tie counts against it.
        confidence: With `top1`, claim it only where A gives its class at least this probability.
        argmin: With `top1`, the lowest score wins.
        scores: With a confidence, what A's outputs are, where that cannot be told from the model.
        question: A question as data, such as the one in a two-network VNN-LIB spec.
        **options: Each other flag of `reludiff verify`, such as `outputs`, `arithmetic`, `timeout`
            and `certificate`. With many samples, each has the `timeout` to itself.

    Returns:
        A result whose verdict is "verified", "falsified" or "unknown". For many samples it is a
        `SignOff`. Ctrl-C during the search gives "unknown" with the reason "interrupted" and the
        bounds reached.

    Raises:
        InputError: The networks, the region and the arguments do not fit together.
    """
    if (epsilon is not None or rtol is not None) + bool(top1) + (question is not None) > 1:
        raise InputError("give one thing to verify: an epsilon, top-1, or a question")
    classes = {"top1": top1, "confidence": confidence, "argmin": argmin, "scores": scores}
    asked = question_of({"epsilon": epsilon, "rtol": rtol} | classes)
    return _answer(a, b, region, question or asked, options)


@in_standard_mode
def bound(
    a: Source, b: Source, region: Regions | None = None, gap: float = 0.05, **options: Any
) -> Result:
    """Narrow the largest abs(B - A) on a region between a value reached and a value proved.

    The networks, the region and the options are as for `verify`.

    Args:
        gap: The search ends once `upper_bound <= (1 + gap) * lower_bound` on each chosen output.

    Returns:
        A result whose verdict is "bounded", or "unknown" if no finite bound was reached. If the
        search stops short of the gap, both bounds still hold and `reason` says why. For many
        samples it is a `SignOff`.
    """
    return _answer(a, b, region, HowFar(gap), options)


def in_raw_units(network: Source, region: Region | None = None) -> Network:
    """Return the network that applies its `.nnet` header: it takes and gives raw values.

    A network without a header is returned as it is.

    Args:
        region: The raw inputs that it will get. If they are all within the header's limits, the
            clip to those limits is left out.
    """
    return units.in_raw_units(load(network), region)


def _answer(
    a: Source,
    b: Source | None,
    region: Regions | None,
    question: Question | None,
    keywords: Mapping[str, Any],
) -> Result:
    options = {name: value for name, value in keywords.items() if name not in REGION_OPTIONS}
    check_options(options)
    result, certify = ask(subjects_of(a, b, region, keywords), question, cast(Options, options))
    certify()
    return result
