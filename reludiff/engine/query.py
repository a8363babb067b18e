"""A call's arguments, checked, and turned into exactly what the claim is about."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Sequence
from typing import NamedTuple, get_args

from reludiff.engine._native import MAX_DEPTH
from reludiff.engine.cases import epsilon_of
from reludiff.engine.options import Branching, Options
from reludiff.errors import InputError
from reludiff.network import Arithmetic, LogSoftmax, Network, Softmax
from reludiff.network.layouts import check_ports, same_layout
from reludiff.question import Avoids, Question, SameClass
from reludiff.region import Box, Region
from reludiff.result import Method, Units
from reludiff.transforms.claimed import as_claimed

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
    cut_a, cut_b = (as_claimed(network, layer, logits, units, region) for network in (a, b))
    _check_sizes(cut_a, cut_b, region, layer)
    _check_layouts(cut_a, cut_b, region)
    outputs = _chosen_outputs(question, region, options, cut_a.output_size)
    confident = isinstance(question, SameClass) and question.confidence is not None
    if layer is None and (options.get("logits") or confident):
        _check_has_logits(a)
        _check_has_logits(b)
    if isinstance(question, SameClass):
        _check_one_softmax(a, outputs)
        _check_one_softmax(b, outputs)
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


def _check_sizes(a: Network, b: Network, region: Region, layer: int | None) -> None:
    if a.input_size != b.input_size:
        raise InputError(f"{a.name} has {a.input_size} inputs, but {b.name} has {b.input_size}")
    if a.output_size != b.output_size:
        what = "outputs" if layer is None else f"neurons in layer {layer}"
        raise InputError(f"{a.name} has {a.output_size} {what}, but {b.name} has {b.output_size}")
    if region.size != a.input_size:
        raise InputError(f"the region has {region.size} inputs, but {a.name} has {a.input_size}")


def _check_layouts(a: Network, b: Network, region: Region) -> None:
    check_ports("inputs", (a.name, b.name), a.inputs, b.inputs)
    check_ports("outputs", (a.name, b.name), a.outputs, b.outputs)
    for network, shape in itertools.product((a, b), {box.shape for box in region.boxes}):
        if network.input_shape and not same_layout(shape, network.input_shape):
            raise InputError(
                f"the region ({region.description}) has the shape {list(shape)}, but "
                f"{network.name} takes {list(network.input_shape)}: transpose it, or flatten it "
                "if its entries are in the network's order"
            )


def _check_has_logits(network: Network) -> None:
    """Probabilities must not pass for logits: their own softmax is never confident."""
    if network.logits() is not network:
        return
    for stage in network.stages:
        if isinstance(stage.activation, Softmax | LogSoftmax):
            raise InputError(
                f"{network.name}: its {type(stage.activation).__name__} cannot be left off, since "
                "it is not the whole output: for logits or a confidence, export it without that"
            )


def _check_one_softmax(network: Network, classes: tuple[int, ...]) -> None:
    """Logits have the order of their probabilities only within one Softmax."""
    left_off = network.stages[len(network.logits().stages) - 1].activation
    if isinstance(left_off, Softmax | LogSoftmax) and not any(
        set(classes) <= set(group) for group in left_off.groups.tolist()
    ):
        raise InputError(
            f"{network.name} ends in {len(left_off.groups)} separate Softmaxes: "
            "for top-1, choose the outputs of one"
        )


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
