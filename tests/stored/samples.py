"""What a release stores and offers, and the means to write it down.

`python -m tests.stored.samples FOLDER`, run with a release installed, writes that release's
samples. A folder is never written again: it stands for files that users have.
"""

import contextlib
import importlib
import inspect
import json
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import onnx

import reludiff
from reludiff.cli import COMMANDS, parser_of
from reludiff.engine import _native
from tests.formats.onnx.graphs import Graph

KINDS = ("convolutional", "pooled", "residual", "smooth", "quantised")
PUBLIC_MODULES = ("reludiff", "reludiff.adequacy", "reludiff.question")
CENTRE = np.random.default_rng(1).uniform(-1, 1, 16)


def model(kind, change):
    """A classifier of 4x4 images, whose weights are off by about the share `change`."""
    g, noise = Graph([1, 1, 4, 4], seed=KINDS.index(kind)), np.random.default_rng(7)

    def weights(*shape):
        return (g.random(*shape) / 2 * (1 + change * noise.normal(size=shape))).astype(np.float32)

    def convolve(x, channels, before):
        return g.Conv(x, weights(channels, before, 3, 3), weights(channels), pads=[1] * 4)

    x = g.Relu(convolve(g.x, 2, 1))
    if kind == "pooled":
        x = g.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        x = g.AveragePool(g.Relu(convolve(x, 8, 2)), kernel_shape=[2, 1])
    elif kind == "residual":
        x = g.Relu(g.Add(g.normalised(convolve(x, 2, 2), 2), x))
    elif kind == "smooth":
        x = g.Tanh(g.LeakyRelu(convolve(g.Sigmoid(x), 2, 2), alpha=0.25))
    elif kind == "quantised" and change:
        grid = np.float32(1 / 64), np.uint8(0)
        x = g.DequantizeLinear(g.QuantizeLinear(x, *grid), *grid)
    elif kind == "convolutional":
        x = g.Clip(g.Conv(x, weights(8, 1, 2, 2), weights(8), strides=[2, 2], group=2), 0.0, 6.0)
    x = g.Relu(g.Gemm(g.Flatten(x), weights(16 if kind == "pooled" else 32, 8), weights(8)))
    x = g.Gemm(x, weights(8, 3), weights(3))
    return g.model(g.Softmax(x) if kind == "convolutional" else x)


def arguments(folder, sample):
    """Return the networks and the region of a sample."""
    pair = (reludiff.load(folder / f"{sample['kind']}_{side}.onnx") for side in "ab")
    return *pair, reludiff.Box(CENTRE - sample["radius"], CENTRE + sample["radius"])


def run(folder, sample, **options):
    asks_how_far = "gap" in sample["options"]
    function = reludiff.bound if asks_how_far else reludiff.verify
    return function(*arguments(folder, sample), **sample["options"], threads=1, **options)


@contextlib.contextmanager
def neurons_searched():
    """Yield a list that gets the ranges of a search's neurons, at its region's lowest corner."""
    found, prepare = [], _native.Prepared

    def spy(joint, table, lower, upper, *settings):
        found[:] = [prepare(joint, table, lower, lower, *settings).bound_once(0, ())[0]]
        return prepare(joint, table, lower, upper, *settings)

    with mock.patch.object(_native, "Prepared", spy):
        yield found


def interface():
    """Return each public name with its parameters and attributes, and each command's flags."""
    from reludiff.cli.delta_network_test import _parser

    found = {}
    for module in map(importlib.import_module, PUBLIC_MODULES):
        own = [
            n for n, x in vars(module).items() if getattr(x, "__module__", "") == module.__name__
        ]
        for name in getattr(module, "__all__", own):
            if not name.startswith("_"):
                found |= _described(f"{module.__name__}.{name}", getattr(module, name))
    parsers = [*map(parser_of, COMMANDS.values()), _parser()]
    for parser in parsers:
        for action in parser._actions:
            choices = action.choices or ()
            if isinstance(choices, dict):
                parsers.extend(choices.values())
            for flag in action.option_strings:
                found[f"{parser.prog} {flag}"] = sorted(map(str, choices))
    return found


def _described(name, thing):
    found = {name: []}
    with contextlib.suppress(ValueError, TypeError):
        for k, parameter in enumerate(inspect.signature(thing).parameters.values()):
            by_place = parameter.kind == parameter.POSITIONAL_OR_KEYWORD
            found[name] += [parameter.name, *[f"{k}: {parameter.name}"] * by_place]
    if inspect.isclass(thing) and not issubclass(thing, Exception):
        for member in {*dir(thing), *getattr(thing, "__annotations__", ())} - {*dir(tuple)}:
            if not member.startswith("_"):
                found |= _described(f"{name}.{member}", getattr(thing, member, None))
    return found


def _write(folder):
    from reludiff.engine import solve

    for kind in KINDS:
        onnx.save(model(kind, 0), folder / f"{kind}_a.onnx")
        onnx.save(model(kind, 0.01), folder / f"{kind}_b.onnx")
    neurons, settings = {}, solve.make_settings
    for name, sample in json.loads((folder / "samples.json").read_text()).items():
        proof = {"certificate": folder / f"{name}.proof"} if sample["certified"] else {}
        whole = run(folder, sample, **proof)
        assert whole.verdict == sample["verdict"]
        if whole.verdict == "falsified":
            continue

        def interrupt(progress, most=whole.nodes // 2):
            if progress.nodes >= most:
                raise KeyboardInterrupt

        def halfway(options, most=whole.nodes // 2):
            return settings(options)._replace(most_nodes=most)

        with mock.patch.object(solve, "make_settings", halfway), neurons_searched() as found:
            path = folder / f"{name}.checkpoint"
            part = run(folder, sample, checkpoint=path, progress=interrupt, **proof)
        assert part.reason == "interrupted"
        neurons[name] = found[0].mean(axis=2).astype(np.float32)
    np.savez_compressed(folder / "neurons.npz", **neurons)
    digests = {path.name: reludiff.load(path).digest() for path in sorted(folder.glob("*.onnx"))}
    (folder / "digests.json").write_text(json.dumps(digests, indent=1) + "\n")
    lines = [f"{json.dumps(name)}: {json.dumps(x)}" for name, x in sorted(interface().items())]
    (folder / "interface.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    _write(Path(sys.argv[1]))
