"""A VNN-LIB query as a solver answers it: `unsat`, or `sat` with an assignment."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Literal, NamedTuple

import numpy as np

from reludiff.claim.options import Options
from reludiff.claim.query import make_query
from reludiff.claim.question import Avoids, Constraint
from reludiff.claim.region import Region
from reludiff.claim.result import Result
from reludiff.engine.solve import solve
from reludiff.formats.networks import load_sized
from reludiff.formats.vnnlib import Spec, declared_networks, read_vnnlib
from reludiff.formats.vnnlib.assignments import Run
from reludiff.formats.vnnlib.files import in_declared_order
from reludiff.formats.vnnlib.fitting import check_units
from reludiff.formats.vnnlib.spec import input_shapes
from reludiff.network import Arithmetic, Network
from reludiff.support.arrays import Floats
from reludiff.support.errors import InputError
from reludiff.support.floating import in_standard_mode

_LEAST_SECONDS = 0.01


class Instance(NamedTuple):
    """A spec, with a model for each of its networks, and what it asks."""

    spec: Spec
    networks: tuple[Network, ...]
    region: Region
    question: Avoids


class Reply(NamedTuple):
    """The spec states the violation, so `unsat` is a proof. After `sat`, each network has a run."""

    word: Literal["unsat", "sat", "timed-out", "unknown"]
    result: Result
    runs: tuple[Run, ...] = ()


def read_instance(path: str, files: Mapping[str, str]) -> Instance:
    """Read a spec and the files of its networks, which are given by the spec's names for them."""
    declared = declared_networks(path)
    if any(tensor.role == "hidden" for network in declared for tensor in network.tensors):
        raise InputError(f"{path}: hidden variables are not supported")
    paths = in_declared_order(files, declared, path)
    loaded = {each: load_sized(each, lambda: input_shapes(path)) for each in dict.fromkeys(paths)}
    networks = tuple(loaded[each] for each in paths)
    for network in networks:
        # Neither real nor float32 says "whole", and quantised ends are read in other units.
        if network.integer_ends or network.takes_whole_inputs:
            raise InputError(f"{network.name}: integer inputs and outputs are not supported")
    spec = read_vnnlib(path, *networks)
    if spec.is_of_one_model:
        check_units(spec.region, networks[0])
    return Instance(spec, networks, *spec.posed())


@in_standard_mode
def answer(
    instance: Instance, deadline: float | None, arithmetic: Arithmetic | None = None
) -> Reply:
    """Decide an instance by a time of `time.monotonic`, in the spec's arithmetic unless given."""
    spec, (a, *others), region, question = instance
    options: Options = {"arithmetic": arithmetic or region.arithmetic or "real"}
    query = make_query(a, others[0] if others else None, region, question, options)
    if deadline is not None:
        options["timeout"] = max(deadline - time.monotonic(), _LEAST_SECONDS)
    result = solve(query, options).result
    if result.verdict == "verified":
        return Reply("unsat", result)
    if (witness := result.counterexample) is None:
        return Reply("timed-out" if result.reason == "timeout" else "unknown", result)
    point = spec.as_written(region.point_of(witness.input, witness.parameters)[0])
    if region.arithmetic == "float32":
        point = point.astype(np.float32)
        if not any(_is_inside(point, region, root) for root in range(len(region.roots))):
            return Reply("unknown", result)  # a witness over the reals, but no assignment
    outputs = (witness.output_a, witness.output_b)[: len(instance.networks)]
    return Reply("sat", result, tuple(map(Run, region.inputs_of(point), outputs)))


def witness_fault(instance: Instance, runs: Sequence[Run], source: str) -> str | None:
    """Return why these runs, whose outputs `source` gave, do not meet the spec's violation."""
    region = instance.region
    (x, a), (x_of_b, b) = runs[0], runs[-1]
    if not (np.isfinite(a).all() and np.isfinite(b).all()):
        return f"{source}'s outputs are not finite"
    point, _ = region.point_of(x, {"input_b": x_of_b})
    if not all(map(np.array_equal, region.inputs_of(point), (x, x_of_b))):
        return "the inputs differ where they are tied"
    holding = {root for root in range(len(region.roots)) if _is_inside(point, region, root)}
    if not holding:
        return "the input is outside the region"
    for constraints, boxes in instance.question.cases:
        if holding.intersection(boxes or holding) and all(_holds(c, a, b) for c in constraints):
            return None
    return f"{source}'s outputs do not violate the spec"


def _is_inside(point: Floats, region: Region, root: int) -> bool:
    """The ends count as the spec's type has them."""
    box = region.roots[root]
    ends = np.where(np.greater(*box.inner), (box.lower, box.upper), box.inner)
    lower, upper = ends.astype(np.float32) if region.arithmetic == "float32" else ends
    is_in_box = (lower <= point).all() and (point <= upper).all()
    return bool(is_in_box and region.holds(np.clip(point, *ends), root))


def _holds(constraint: Constraint, a: Floats, b: Floats) -> bool:
    sides = (constraint.a, a), (constraint.b, b)
    total = sum(c * Fraction(float(values[i])) for terms, values in sides for i, c in terms)
    return total > constraint.threshold if constraint.strict else total >= constraint.threshold
