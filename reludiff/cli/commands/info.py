"""Describe a network: its sizes, its layers, how its weights are stored, and its header."""

from __future__ import annotations

import argparse
from typing import Any

import numpy as np

from reludiff.claim.result import SCHEMA
from reludiff.cli.exits import OK
from reludiff.cli.flags import add_json_argument
from reludiff.cli.printing import print_fields, print_json, print_table, say
from reludiff.formats.networks import load
from reludiff.network import Dense, Header, Network, Port, Round, Stage
from reludiff.support.arrays import Floats

_HEADER_ROWS = 16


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
            ("Outputs", _with_ports(network.output_size, network.outputs)),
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


def _describe(network: Network) -> dict[str, Any]:
    layers = [network.stages[k] for k in network.layers]
    number_of = {k: number for number, k in enumerate(network.layers)}
    ending = {network.layer_output(number) - 1: number for number in number_of.values()}
    return {
        "schema": SCHEMA,
        "format": _format(network),
        "inputs": network.input_size,
        "input_shape": network.input_shape,
        "outputs": network.output_size,
        "input_tensors": network.inputs,
        "output_tensors": network.outputs,
        "layers": len(layers),
        "parameters": sum(len(_parameters(layer)) for layer in layers),
        "weight_format": _narrowest_format([m.weights for s in layers for _, m in s.terms]),
        "bias_format": _narrowest_format([layer.bias for layer in layers]),
        "digest": network.digest(),
        "stages": [
            _stage(stage, number_of.get(k)) | {"ends_layer": ending.get(k)}
            for k, stage in enumerate(network.stages)
        ],
        "header": network.header and network.header._asdict(),
    }


def _format(network: Network) -> str:
    if network.model is None:
        return ".nnet"
    from reludiff.formats.onnx.origin import has_origin

    return "TFLite" if has_origin(network.model) else "ONNX"


def _stage(stage: Stage, layer: int | None) -> dict[str, Any]:
    parameters = _parameters(stage)
    is_dense = any(isinstance(term.map, Dense) for term in stage.terms)
    return {
        "layer": layer,
        "name": stage.name or None,
        "kind": ("dense" if is_dense else "convolution") if stage.is_layer else "fixed",
        "activation": type(stage.activation).__name__ if stage.activation else None,
        "outputs": stage.output_size,
        "parameters": len(parameters) if stage.is_layer else None,
        "zeros": int((parameters == 0).sum()) if stage.is_layer else None,
        "largest": float(np.abs(parameters).max()) if stage.is_layer else None,
    }


def _parameters(stage: Stage) -> Floats:
    """Return the weights, and a bias per kernel: a convolution's positions share theirs."""
    if not stage.terms:
        return stage.bias
    linear = max((term.map for term in stage.terms), key=lambda linear: linear.weights.size)
    biases = stage.bias
    if not isinstance(linear, Dense):
        biases = biases[np.unique(linear.kernel_of, return_index=True)[1]]
    learned = [m.weights.ravel() for _, m in stage.terms if m is linear or m.fan_in > 1]
    return np.concatenate([*learned, biases])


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
