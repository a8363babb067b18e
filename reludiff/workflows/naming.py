"""What a result is called in the model's own terms: the names of tensors, and classes."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from reludiff.claim.query import Query
from reludiff.claim.question import SameClass
from reludiff.claim.result import Classes, Named, Result
from reludiff.network import Port
from reludiff.network.features import by_name, input_names, spans
from reludiff.support.arrays import Floats


def with_names(result: Result, query: Query, with_centre: bool) -> Result:
    """Return the result with its names and classes. A's class at the centre costs a run of A."""
    ports = _output_ports(query)
    names = input_names(ports)
    if found := result.counterexample:
        a, columns = max(query.given, key=lambda n: len(n.inputs) > 1), query.claim.region.names
        raw = found.raw_input if result.units == "raw" else None
        own = (found.parameters or {}).get("input_b")
        found = found.noting(
            named=by_name(a, found.input if raw is None else raw, columns),
            named_b=None if own is None else by_name(a, own, columns),
            named_output_a=_by_tensor(found.output_a, ports),
            named_output_b=_by_tensor(found.output_b, ports),
            alone=result.alone,
        )
    return replace(
        result,
        counterexample=found,
        classes=_classes(query, result, with_centre),
        output_names=tuple(names[j] for j in result.outputs) if names else (),
    )


def _by_tensor(values: Floats, ports: tuple[Port, ...]) -> Named | None:
    tensors = {port.name: values[span].squeeze().tolist() for port, span in spans(ports)}
    return tensors if len(tensors) > 1 else None


def _output_ports(query: Query) -> tuple[Port, ...]:
    """A hidden layer, logits and the scores under an ArgMax are not what the file names."""
    a = query.given[0]
    is_cut = query.claim.layer is not None or query.leaves_off_softmax or a.choice
    fits = sum(math.prod(port.shape) for port in a.outputs) == query.a.output_size
    return a.outputs if fits and not is_cut else ()


def _classes(query: Query, result: Result, with_centre: bool) -> Classes | None:
    question, region, found = query.claim.question, query.claim.region, result.counterexample
    if not isinstance(question, SameClass) or not (found or with_centre):
        return None
    classes, sign = np.array(query.claim.outputs), -1 if question.argmin else 1
    picks = Classes()
    if with_centre and len(region.roots) == 1:
        x, _ = region.input_at(region.nearest(region.centre(0)), 0)
        of_a = sign * query.a(x, query.claim.arithmetic)[classes]
        picks = Classes(int(classes[of_a.argmax()]))
        if result.a_changes_class and np.count_nonzero(of_a == of_a.max()) == 1:
            of_b = sign * query.b(x, query.claim.arithmetic)[classes]
            picks = picks._replace(centre_b=int(classes[of_b.argmax()]))
    if found is None:
        return picks
    of_a, of_b = sign * found.output_a[classes], sign * found.output_b[classes]
    pick = np.lexsort((of_b, -of_a))[0]  # of A's best classes, the one that B likes least
    rival = np.where(np.arange(len(classes)) == pick, -np.inf, of_b).argmax()
    is_tie = bool(of_b[rival] == of_b[pick])
    return picks._replace(a=int(classes[pick]), b=int(classes[rival]), is_tie=is_tie)
