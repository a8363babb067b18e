"""The part of each network that a claim is about, and whether the two parts can be compared."""

from __future__ import annotations

import itertools
from dataclasses import replace

from reludiff.errors import InputError
from reludiff.network import LogSoftmax, Network, Softmax
from reludiff.network.counterparts import cut_at_layer
from reludiff.network.layouts import check_ports, same_layout
from reludiff.question import Question, SameClass
from reludiff.region import Region
from reludiff.result import Units
from reludiff.transforms.units import in_raw_units


def _as_claimed(
    network: Network, layer: int | None, logits: bool, units: Units, region: Region
) -> Network:
    """Return the network in the claim's units, and without a Softmax that it leaves off."""
    if logits:
        network = network.logits()
    if units == "raw":
        # A hidden layer has no raw units, so there the header applies to the inputs alone.
        if layer is not None and network.header:
            header = network.header._replace(output_mean=0.0, output_range=1.0)
            network = replace(network, header=header)
        network = in_raw_units(network, region)
    return network


def claimed_pair(
    a: Network, b: Network, layer: int | None, logits: bool, units: Units, region: Region
) -> tuple[Network, Network]:
    """Return both networks as claimed, if they fit each other and the region."""
    a, b = (_as_claimed(network, layer, logits, units, region) for network in (a, b))
    if layer is not None:
        a, b = cut_at_layer(a, b, layer)
    _check_sizes(a, b, region, layer)
    _check_layouts(a, b, region)
    return a, b


def check_logits(a: Network, b: Network, question: Question, outputs: tuple[int, ...]) -> None:
    """Refuse whole networks whose logits do not mean what a question about them takes them for."""
    for network in (a, b):
        if not isinstance(question, SameClass) or question.confidence is not None:
            _check_has_logits(network)
        if isinstance(question, SameClass):
            _check_one_softmax(network, outputs)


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
