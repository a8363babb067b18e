"""A call's arguments, checked, and turned into exactly what the claim is about."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import NamedTuple, get_args

from reludiff.engine._native import MAX_DEPTH
from reludiff.engine.cases import epsilon_of
from reludiff.engine.options import Branching, Options
from reludiff.errors import InputError
from reludiff.network import Arithmetic, Network
from reludiff.question import Avoids, Question, SameClass
from reludiff.region import Box, Region
from reludiff.result import Method, Units
from reludiff.transforms.claimed import check_logits, claimed_pair

MAX_THREADS = 1024

_CHOICES = {"units": Units, "method": Method, "branching": Branching, "arithmetic": Arithmetic}


class Query(NamedTuple):
    """`a` and `b` are the networks of the claim: in its units, and ending where it looks."""

    given: tuple[Network, Network]
    a: Network
    b: Network
    region: Region
    question: Question
    outputs: tuple[int, ...]
    layer: int | None
    logits: bool
    units: Units
    arithmetic: Arithmetic


def make_query(
    a: Network,
    b: Network,
    region: Box | Region | Sequence[Box],
    question: Question,
    options: Options,
) -> Query:
    """Check a call's arguments, and raise InputError for any that cannot be used."""
    _check_options(options)
    if not (isinstance(a, Network) and isinstance(b, Network)):
        raise InputError("A and B must be networks: read files with reludiff.load")
    region = Region.of(region)
    layer, units = options.get("layer"), options.get("units", "network")
    if (
        layer is not None
        and epsilon_of(question) is None
        and isinstance(question, SameClass | Avoids)
    ):
        raise InputError("a hidden layer can be asked about epsilon only")
    # A final Softmax keeps the order of the scores, and a confidence is defined on its inputs.
    logits = options.get("logits", False) or isinstance(question, SameClass)
    cut_a, cut_b = claimed_pair(a, b, layer, logits, units, region)
    outputs = _chosen_outputs(question, region, options, cut_a.output_size)
    if logits and layer is None:
        check_logits(a, b, question, outputs)
    arithmetic = options.get("arithmetic", "real")
    return Query((a, b), cut_a, cut_b, region, question, outputs, layer, logits, units, arithmetic)


def _check_options(options: Options) -> None:
    for name in options.keys() - Options.__annotations__.keys():
        raise TypeError(f"there is no option {name!r}")
    for name, choices in _CHOICES.items():
        if name in options and options.get(name) not in get_args(choices):
            listed = ", ".join(get_args(choices))
            raise InputError(f"{name} must be one of {listed}, not {options.get(name)!r}")
    for name, least, most in (("threads", 1, MAX_THREADS), ("depth", 0, MAX_DEPTH)):
        value = options.get(name)
        if value is not None and value not in range(least, most + 1):
            raise InputError(f"{name} must be a whole number from {least} to {most}, not {value}")
    layer = options.get("layer")
    if layer is not None and not hasattr(layer, "__index__"):
        raise InputError(f"the layer must be a whole number, not {layer!r}")
    timeout = options.get("timeout")
    if timeout is not None and not 0 < timeout <= math.inf:
        raise InputError(f"the timeout must be a positive number of seconds, not {timeout}")


def _chosen_outputs(
    question: Question, region: Region, options: Options, size: int
) -> tuple[int, ...]:
    chosen = options.get("outputs")
    if isinstance(question, Avoids):
        if chosen is not None:
            raise InputError("the spec names its own outputs, so none can be chosen")
        constraints = [each for case in question.cases for each in case.constraints]
        chosen = sorted({j for each in constraints for j, _ in (*each.a, *each.b)})
    elif chosen is None and options.get("layer") is None and not isinstance(question, SameClass):
        chosen = region.outputs
    if chosen is None or (isinstance(chosen, str) and chosen == "all"):
        return tuple(range(size))
    try:
        outputs = tuple(dict.fromkeys(map(operator.index, chosen)))
    except TypeError as error:
        raise InputError(f"outputs must be 'all' or a list of indices, not {chosen!r}") from error
    if not outputs:
        raise InputError("no output is chosen")
    for output in outputs:
        if not 0 <= output < size:
            raise InputError(f"there is no output {output}: they run from 0 to {size - 1}")
    return outputs
