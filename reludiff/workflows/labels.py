"""What a result is called in the model's own terms: the names of tensors, and classes."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from reludiff.claim.query import Query
from reludiff.claim.question import SameClass
from reludiff.claim.result import Classes, Counterexample, Named, Result
from reludiff.network import Port
from reludiff.support.arrays import Floats


def labelled(result: Result, query: Query, with_centre: bool) -> Result:
    """Return the result with its names and classes. A's class at the centre costs a run of A."""
    ports = _output_ports(query)
    names = [
        f"{name}[{k}]" if math.prod(shape) > 1 else name
        for name, shape in (ports if len(ports) > 1 else ())
        for k in range(math.prod(shape))
    ]
    if found := result.counterexample:
        inputs, own = query.given[0].inputs, (found.parameters or {}).get("input_b")
        found = found.noting(
            named=_by_name(found.input, inputs),
            named_b=None if own is None else _by_name(own, inputs),
            named_output_a=_by_name(found.output_a, ports),
            named_output_b=_by_name(found.output_b, ports),
            alone=result.alone,
        )
    return replace(
        result,
        counterexample=found,
        classes=_classes(query, found, with_centre),
        output_names=tuple(names[j] for j in result.outputs) if names else (),
    )


def _by_name(values: Floats, ports: tuple[Port, ...]) -> Named | None:
    if len(ports) < 2:
        return None
    parts = np.split(values, np.cumsum([math.prod(port.shape) for port in ports])[:-1])
    return {port.name: x.squeeze().tolist() for port, x in zip(ports, parts, strict=True)}


def _output_ports(query: Query) -> tuple[Port, ...]:
    """A hidden layer, logits and the scores under an ArgMax are not what the file names."""
    a = query.given[0]
    is_cut = query.claim.layer is not None or query.leaves_off_softmax or a.choice
    fits = sum(math.prod(port.shape) for port in a.outputs) == query.a.output_size
    return a.outputs if fits and not is_cut else ()


def _classes(query: Query, found: Counterexample | None, with_centre: bool) -> Classes | None:
    question, region = query.claim.question, query.claim.region
    if not isinstance(question, SameClass) or not (found or with_centre):
        return None
    classes, sign = np.array(query.claim.outputs), -1 if question.argmin else 1
    centre = None
    if with_centre and len(region.roots) == 1:
        x, _ = region.input_at(region.nearest(region.centre(0)), 0)
        centre = int(classes[(sign * query.a(x, query.claim.arithmetic)[classes]).argmax()])
    if found is None:
        return Classes(centre)
    of_a, of_b = sign * found.output_a[classes], sign * found.output_b[classes]
    pick = np.lexsort((of_b, -of_a))[0]  # of A's best classes, the one that B likes least
    rival = np.where(np.arange(len(classes)) == pick, -np.inf, of_b).argmax()
    return Classes(centre, int(classes[pick]), int(classes[rival]))
