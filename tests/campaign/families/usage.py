"""Raw units, files of samples, typed specs and resumed runs."""

from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tests.campaign.families import classifiers, converted, pick
from tests.campaign.files import models
from tests.campaign.files.case import (
    Box,
    Case,
    Model,
    with_epsilon,
    with_some_outputs,
    with_strategy,
)

# ---- Raw units ----


class Header(NamedTuple):
    """The last of the means and of the ranges is the outputs'."""

    minima: np.ndarray
    maxima: np.ndarray
    means: np.ndarray
    ranges: np.ndarray


def _header(rng, size):
    ranges = 10 ** rng.uniform(-1, 2, size + 1)
    means = ranges * rng.uniform(-3, 3, size + 1)
    limits = [(means + side * ranges * rng.uniform(0.3, 1, size + 1))[:-1] for side in (-1, 1)]
    return Header(*map(np.float32, (*limits, means, ranges)))


def _nnet_text(layers, header):
    sizes = [len(layers[0][0]), *(len(bias) for _, bias in layers)]
    rows = [[len(layers), sizes[0], sizes[-1], max(sizes)], sizes, [0], *header]
    for weights, bias in layers:
        rows += [*weights.T, *bias[:, None]]
    return "".join(",".join(map(str, np.array(row).tolist())) + ",\n" for row in rows)


def _chain(rng, layers, header, layer):
    """The graph that applies a header as the format says, and the tensor that is asked about."""
    g = models.builder(rng, len(layers[0][0]))
    x, tensors = g.x, []
    if header:
        x = g.Min(g.Max(x, header.minima), header.maxima)
        x = g.Div(g.Sub(x, header.means[:-1]), header.ranges[:-1])
    for weights, bias in layers[:-1]:
        tensors.append(x := g.Relu(models.affine(rng, g, x, weights, bias)))
    x = models.affine(rng, g, x, *layers[-1])
    if header:
        x = g.Add(g.Mul(x, header.ranges[-1]), header.means[-1])
    return models.finished(g, x), x if layer is None else tensors[layer]


def _folded(layers, header):
    """A copy for raw inputs, as people make it: it no longer clips them."""
    (first, bias), *middle, (last, last_bias) = layers
    means, ranges = header.means, header.ranges
    start = first / ranges[:-1, None], bias - (means / ranges)[:-1] @ first
    return [start, *middle, (last * ranges[-1], last_bias * ranges[-1] + means[-1])]


def raw_units(rng):
    """Boxes within, across and outside the limits; a copy with the same header, another or none."""
    sizes = rng.integers(2, 5, rng.integers(3, 5))
    shapes = pairwise(sizes)
    layers = [[np.float32(rng.normal(size=s)) for s in (shape, shape[1])] for shape in shapes]
    share = pick(rng, (0, 1e-3, 0.1))
    moved = [[np.float32(t * (1 + share * rng.normal(size=t.shape))) for t in ts] for ts in layers]
    header, is_raw = _header(rng, sizes[0]), rng.random() < 0.85
    layer = int(rng.integers(len(layers) - 1)) if rng.random() < 0.2 else None

    def nnet(layers, header):
        return Model(*_chain(rng, layers, is_raw and header, layer), _nnet_text(layers, header))

    kind, name = rng.random(), pick(rng, Header._fields)
    if kind < 0.3 and is_raw:
        b = Model(*_chain(rng, _folded(moved, header), None, layer))
    elif kind < 0.65:
        nudge = np.float32(0.05 * header.ranges[: len(getattr(header, name))])
        b = nnet(moved, header._replace(**{name: getattr(header, name) + nudge}))
    else:
        b = nnet(moved, header)
    a, b = (nnet(layers, header), b)[:: pick(rng, (1, 1, -1))]
    means, ranges = (header.means[:-1], header.ranges[:-1]) if is_raw else (0, 1)
    centre = means + ranges * rng.uniform(-1, 1, sizes[0]) * pick(rng, (0.2, 1, 3))
    box = Box.around(centre, ranges * pick(rng, (0, 0.01, 0.3)))
    claim = {"units": "raw" if is_raw else "network"} | ({} if layer is None else {"layer": layer})
    case = with_strategy(rng, Case(a, b, [box], claim))
    if layer is None and rng.random() < 0.2:
        return case.asking(top1=True, argmin=bool(rng.random() < 0.5))
    return with_epsilon(rng, with_some_outputs(rng, case))


# ---- Samples ----


def _table(rows, names=None, before=(), after=()):
    """Comma-separated rows, with other columns before and after them."""
    cells = [[f"{value:.12g}" for value in row] for row in np.column_stack([*before, rows, *after])]
    return "".join(",".join(map(str, row)) + "\n" for row in [*[names] * bool(names), *cells])


def _write_samples(rows, form, flags, folder):
    count, size = rows.shape
    names, numbers, labels = [f"x{k}" for k in range(size)], [*range(size)], np.arange(count) % 2
    path = folder / f"samples.{form if form in ('npy', 'npz') else 'csv'}"
    tables = {
        "bare": (),
        "named": (names,),
        "labelled": ([*names, "label"], (), [labels]),
        "label first": (["label", *names], [labels]),
        "target is an input": ([*names[1:], "target"],),
        "frame": (["", *numbers], [np.arange(count)]),
        "frame with no index": (numbers,),
        "frame with labels": (["", *numbers, "label"], [np.arange(count)], [labels]),
    }
    if form == "npy":
        np.save(path, rows)
    elif form == "npz":
        np.savez(path, x=rows, y=labels)
    else:
        path.write_text(_table(rows, *tables[form]))
    return {"center": path} | flags


_FORMS = (
    *("npy", "npz", "bare", "bare", "named", "labelled", "label first", "target is an input"),
    *("frame", "frame with no index", "frame with labels"),
)


def _plain_pair(rng):
    network = models.perceptron(rng, int(rng.integers(1, 3)))
    copy = models.retrained(rng, network.graph, pick(rng, (1e-3, 0.1)))
    return Model(network.graph), Model(copy), network.size


def samples(rng):
    """Values are short binary fractions, so that each sample's box is known exactly."""
    a, b, size = _plain_pair(rng)
    rows, form = rng.integers(-256, 257, (rng.integers(1, 5), size)) / 256, pick(rng, _FORMS)
    if form == "frame with no index" and size == 1:  # nothing tells its header, 0, from a sample
        form = "frame"
    flags = {"radius": pick(rng, (0, 2**-8, 2**-3))}
    if form == "bare" and rng.random() < 0.3:  # a sample that looks like a header
        rows[0] = range(size)
    boxes = [Box.around(row, flags["radius"]) for row in rows]
    if np.abs(rows).max() <= 1 and rng.random() < 0.3:
        flags["clip"], boxes = (-1, 1), [Box(*np.clip(box, -1, 1)) for box in boxes]
    case = with_strategy(rng, Case(a, b, boxes, region=partial(_write_samples, rows, form, flags)))
    if rng.random() < 0.2:  # there the boxes are one region
        case = replace(case, route="batch")
    return case.asking(top1=True) if rng.random() < 0.2 else with_epsilon(rng, case)


# ---- Specs ----


def _write_spec(case, element, folder):
    (box,), outputs = case.boxes, case.a.run(case.points).shape[1]
    inputs, epsilon = len(box.lower), f"{case.claim['epsilon']:.120f}"
    lines = ["(vnnlib-version <2.0>)"]
    for name, x, y in ("fXY", "gUV"):
        lines.append(
            f"(declare-network {name} (declare-input {x} {element} [1, {inputs}])"
            f" (declare-output {y} {element} [1, {outputs}]))"
        )
    for k, (lower, upper) in enumerate(zip(*box, strict=True)):
        lines.append(f"(assert (and (>= X[0, {k}] {lower:.80f}) (<= X[0, {k}] {upper:.80f})))")
        lines.append(f"(assert (== X[0, {k}] U[0, {k}]))")
    ways = [
        f"(>= (- {high}[0, {k}] {low}[0, {k}]) {epsilon})"
        for k in range(outputs)
        for high, low in ("VY", "YV")
    ]
    path = folder / "pair.vnnlib"
    path.write_text("\n".join([*lines, f"(assert (or {' '.join(ways)}))\n"]))
    return {"vnnlib": path}


def specs(rng):
    """B adds a constant and takes it away, which loses bits in float32 and none in the reals."""
    size, element = int(rng.integers(1, 4)), pick(rng, ("float32", "float32", "real"))
    weights, bias = rng.normal(size=(size, 2)), rng.normal(size=2)
    shift = pick(rng, (8.0, 2.0**12, 2.0**22)) if element == "float32" else 8.0
    pair = []
    for is_b in (False, True):
        g = models.builder(rng, size)
        x = g.Sub(g.Relu(g.Add(g.x, shift)), shift) if is_b else g.x
        y = models.affine(rng, g, x, weights, bias + is_b * pick(rng, (0, 0.01)))
        pair.append(Model(models.finished(g, y)))
    box = Box.around(rng.uniform(-1, 1, size), pick(rng, (0.01, 0.5)))
    case = with_strategy(rng, Case(*pair, [box], {"arithmetic": element}))
    while "epsilon" not in (aimed := with_epsilon(rng, case)).claim:
        pass
    region, route = partial(_write_spec, aimed, element), pick(rng, ("command", "batch"))
    return replace(aimed, region=region, route=route, unsaid=("epsilon", "arithmetic"))


# ---- Resumed runs ----


def _plain(rng):
    a, b, size = _plain_pair(rng)
    box = Box.around(rng.uniform(-1, 1, size), pick(rng, (0.01, 0.3, 1)))
    return with_epsilon(rng, with_strategy(rng, Case(a, b, [box], {"depth": 7})))


def _easier(rng, case):
    """A claim that differs in one respect, and may well hold where the case's own does not."""
    claim, (box,) = case.claim, case.boxes
    ways = [
        replace(case, b=case.a),
        replace(case, boxes=[Box(box.lower, box.lower)]),
    ]
    if claim["arithmetic"] == "float32" and case.probabilities is None and not case.play:
        ways.append(case.asking(arithmetic="real"))
    if "epsilon" in claim:
        ways.append(case.asking(epsilon=100 * claim["epsilon"]))
    if claim.get("top1"):
        ways.append(case.asking(outputs=[0, 1]))
    else:
        ways.append(case.asking(outputs=[0]))
    if "confidence" in claim:
        ways.append(case.asking(confidence=0.999))
    elif claim.get("top1"):
        ways.append(case.asking(argmin=not claim.get("argmin")))
    return pick(rng, ways)


def resumed(rng):
    """The files that a run left are met again: by the same claim, or by a harder one."""
    others = classifiers.heads, classifiers.confidence, converted.hidden_layers, converted.quantiser
    case = pick(rng, (_plain, _plain, _plain, raw_units, *others))(rng)
    if rng.random() < (0.7 if case.route == "batch" else 0.25):
        return replace(case, earlier=_easier(rng, case))
    return replace(case, earlier=case.asking(timeout=pick(rng, (1e-6, 1e-3, 3e-3, 60))))
