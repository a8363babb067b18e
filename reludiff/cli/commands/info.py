"""Describe a network: its sizes, its layers, how its weights are stored, and its header."""

from __future__ import annotations

import argparse
from typing import Any, NamedTuple

import numpy as np

from reludiff.claim.result import SCHEMA
from reludiff.cli.exits import OK
from reludiff.cli.flags import add_json_argument
from reludiff.cli.printing import print_fields, print_json, print_table, say
from reludiff.formats.networks import load
from reludiff.network import Dense, Header, Network, Port, Round, Stage, Stencil
from reludiff.network.activations import ideal
from reludiff.network.features import input_names
from reludiff.support.arrays import Floats
from reludiff.support.text import listing

_HEADER_ROWS = 16
# A stage holds these nodes' weights in another arrangement, or not at all.
_REARRANGED = {"ConvTranspose": "convolution"} | dict.fromkeys(("LSTM", "GRU", "RNN"), "recurrent")


class _Learned(NamedTuple):
    kind: str
    weights: list[Floats]
    biases: list[Floats]

    @property
    def parameters(self) -> Floats:
        return np.concatenate([values.ravel() for values in self.weights + self.biases])


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("network", metavar="NET", help=".nnet, ONNX or TFLite, gzipped or not")
    add_json_argument(parser)


def run(args: argparse.Namespace) -> int:
    network = load(args.network)
    facts = _describe(network)
    if args.json:
        print_json(facts)
        return OK
    say(network.name)
    print_fields(
        [
            ("Format", facts["format"]),
            ("Inputs", _with_ports(network.input_size, network.inputs)),
            *[("Takes only", _whole_inputs(network))] * network.takes_whole_inputs,
            ("Outputs", _with_ports(network.output_size, network.outputs)),
            *[("Ends in", f"{network.choice} of those")] * bool(network.choice),
            ("Layers", facts["layers"]),
            ("Parameters", facts["parameters"]),
            ("Exact in", f"{facts['weight_format']} (weights), {facts['bias_format']} (biases)"),
            ("Header", "below; --units raw applies it" if network.header else "none"),
            ("Digest", facts["digest"]),
        ]
    )
    say()
    stages = facts["stages"]
    print_table([key.replace("_", " ") for key in stages[0]], [[*s.values()] for s in stages])
    if network.header:
        say()
        _print_header(network.header)
    return OK


def _with_ports(size: int, ports: tuple[Port, ...]) -> str:
    return f"{size:,}, in {', '.join(map(str, ports))}" if ports else f"{size:,}"


def _whole_inputs(network: Network) -> str:
    whole = [(i, feature) for i, feature in network.features.items() if feature.is_whole]
    names = input_names(network.inputs)
    return listing(
        [f"{names[i] if names else f'input {i}'} ({each.in_words()})" for i, each in whole]
    )


def _describe(network: Network) -> dict[str, Any]:
    layers = _layers(network)
    number_of = {k: number for number, k in enumerate(network.layers)}
    ending = {network.layer_output(number) - 1: number for number in number_of.values()}
    return {
        "schema": SCHEMA,
        "format": _format(network),
        "inputs": network.input_size,
        "input_shape": network.input_shape,
        "outputs": network.output_size,
        "input_tensors": network.inputs,
        "whole_inputs": [
            {"input": i, "values": each.accepted and [*map(each.shown, each.accepted)]}
            for i, each in network.features.items()
            if each.is_whole
        ],
        "output_tensors": network.outputs,
        "choice": network.choice,
        "layers": len(layers),
        "parameters": sum(len(layer.parameters) for layer in layers),
        "weight_format": _narrowest_format([w for layer in layers for w in layer.weights]),
        "bias_format": _narrowest_format([b for layer in layers for b in layer.biases]),
        "digest": network.digest(),
        "stages": [
            _stage(stage, number_of.get(k), layers) | {"ends_layer": ending.get(k)}
            for k, stage in enumerate(network.stages)
        ],
        "header": network.header and network.header._asdict(),
    }


def _format(network: Network) -> str:
    if network.model is None:
        return ".nnet"
    from reludiff.formats.onnx.origin import has_origin

    return "TFLite" if has_origin(network.model) else "ONNX"


def _stage(stage: Stage, number: int | None, layers: list[_Learned]) -> dict[str, Any]:
    values = None if number is None else layers[number].parameters
    return {
        "layer": number,
        "name": stage.name or None,
        "kind": "fixed" if number is None else layers[number].kind,
        "activation": type(ideal(stage.activation)).__name__ if stage.activation else None,
        "outputs": stage.output_size,
        "parameters": None if values is None else len(values),
        "zeros": None if values is None else int((values == 0).sum()),
        "largest": None if values is None else float(np.abs(values).max()),
    }


def _learned(stage: Stage) -> _Learned:
    """Return the weights, and a bias per kernel: a convolution's positions share theirs."""
    maps = [term.map for term in stage.terms]
    kind = "dense" if any(isinstance(m, Dense) for m in maps) else "convolution"
    linear = max(maps, key=lambda linear: linear.weights.size, default=None)
    biases = stage.bias
    if isinstance(linear, Stencil):
        biases = biases[np.unique(linear.kernel_of, return_index=True)[1]]
    return _Learned(kind, [m.weights for m in maps if m is linear or m.fan_in > 1], [biases])


def _layers(network: Network) -> list[_Learned]:
    """Go by the stages, unless the graph has a node whose weights they do not show."""
    layers = [_learned(network.stages[k]) for k in network.layers]
    nodes = network.model.graph.node if network.model else []
    if network.model and any(node.op_type in _REARRANGED for node in nodes):
        from reludiff.formats.onnx.parameters import layers_of
        from reludiff.formats.onnx.unfusing import spelt_out

        model = spelt_out(network.model)
        for number, (_, *tensors) in enumerate(layers_of(model, network.name)):
            kind = _REARRANGED.get(
                model.graph.node[tensors[0][0].node].op_type, layers[number].kind
            )
            weights, biases = ([p.values.astype(np.float64) for p in each] for each in tensors)
            layers[number] = _Learned(kind, weights, biases)
    return layers


def _narrowest_format(arrays: list[Floats]) -> str:
    for rounding in (Round("float16"), Round("bfloat16"), Round("float32")):
        if all(np.array_equal(rounding(values), values) for values in arrays):
            return rounding.to
    return "float64"


def _print_header(header: Header) -> None:
    inputs = np.transpose(header[:4]).tolist()
    rows = [[f"input {i}", *map(repr, row)] for i, row in enumerate(inputs[:_HEADER_ROWS])]
    if len(inputs) > _HEADER_ROWS:
        rows.append([f"{len(inputs) - _HEADER_ROWS} more", "-", "-", "-", "-"])
    rows.append(["outputs", "-", "-", repr(header.output_mean), repr(header.output_range)])
    print_table(["raw", "minimum", "maximum", "mean", "range"], rows)
