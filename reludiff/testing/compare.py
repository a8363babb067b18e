"""`difftest`: compare two models, or one model on several runtimes."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Unpack, cast

import numpy as np

from reludiff.claim.fitting import fitted_to
from reludiff.claim.options import Options, question_of
from reludiff.claim.perturbation import Perturbation
from reludiff.claim.question import SameClass, Within
from reludiff.claim.region import Amount, Box, Region
from reludiff.claim.units import headers_differ, in_raw_units
from reludiff.formats.networks import load_sized, matched
from reludiff.formats.onnx.origin import has_origin
from reludiff.network.layouts import check_ports
from reludiff.network.stages import LITERT
from reludiff.runtimes import PATIENCE, Builtin, Runtime, general, installed, opened
from reludiff.support.arrays import Floats
from reludiff.support.errors import InputError
from reludiff.testing.findings import Comparison
from reludiff.testing.intake import intake_of
from reludiff.testing.model import Model, Source, exported_for
from reludiff.testing.named_inputs import by_columns, joined
from reludiff.testing.plan import Plan, When
from reludiff.testing.samples import as_samples, drawn
from reludiff.testing.trial import rivals
from reludiff.testing.two_models import compare_models
from reludiff.testing.two_runtimes import compare_runtimes
from reludiff.testing.verdict import decided
from reludiff.workflows.centres import read_changes

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

SAMPLES = 256
BUDGET = 3


def difftest(
    a: Source,
    b: Source | None = None,
    inputs: ArrayLike | Mapping[str, ArrayLike] | None = None,
    *,
    epsilon: float | None = None,
    top1: bool = False,
    argmin: bool = False,
    labels: ArrayLike | None = None,
    region: Region | Box | Sequence[Box] | None = None,
    samples: int = SAMPLES,
    seed: int = 0,
    radius: ArrayLike | Amount = 0.0,
    brightness: Amount = 0.0,
    contrast: Amount = 0.0,
    directions: ArrayLike | None = None,
    clip: tuple[Amount, Amount] | None = None,
    step: Amount | None = None,
    budget: int = BUDGET,
    verify: When = "flagged",
    runtimes: Sequence[str | Runtime] = (),
    patience: float = PATIENCE,
    tolerance: float | None = None,
    status: Callable[[str], None] | None = None,
    **options: Unpack[Options],
) -> Comparison:
    """Find the layers at which two models, or without `b` several runtimes, part ways.

    Args:
        a, b: Paths, networks, ONNX models or modules. A graph need not be one that is verifiable.
        inputs: (n, ...) samples, or such an array for each of the graph's inputs, by name.
        epsilon: The difference at the outputs that counts. Two models need it, or `top1`.
        top1, argmin: The claim is that B picks A's class, as for `verify`.
        labels: A class for each input, for D_MAD and D_CLASS.
        region: Where the claim is to hold. `samples` inputs are drawn from it and tested.
        radius, brightness, contrast, directions, clip, step: In its place, how the inputs may
            change, as for `around`. A proof is then about `budget` revealing and diverse ones.
        verify: "flagged" verifies if a layer stands out, or if none could be compared.
        runtimes: For two models, one for both or one for each; by default the built-in one, and
            LiteRT for a TFLite file of integers. For one model, those to compare; by default all
            that are installed.
        patience: Seconds without an answer after which a runtime counts as hung.
        tolerance: Where there is no envelope, the gap between runtimes that is taken for
            rounding, as a share of the largest value. By default 0.001, or 0.05 with 16-bit floats.
        status: Called with a few words when a step begins.
        options: Of the verifier's: outputs, units, arithmetic, threads, method, branching,
            progress, and timeout, which limits tests and proofs together. Without it, the proofs
            get 30 s.

    Raises:
        InputError: A model, the inputs or an argument cannot be used.
    """
    where = None if region is None else Region.of(region)
    examples = where if inputs is None else inputs
    given = [Model.of(exported_for(each, examples)) for each in (a, b) if each is not None]
    if channels_last := options.get("channels_last"):
        first, second = given[0].network, given[-1].network
        if b is None or first is None or second is None:
            raise InputError("channels_last is for two models that can both be verified")
        given[1] = Model.of(matched(first, second, channels_last))
    options = cast(Options, {name: x for name, x in options.items() if name != "channels_last"})
    if b is not None and inputs is not None and not isinstance(inputs, Mapping):
        given = [_at_the_size_of(inputs, model) for model in given]
    is_raw = options.get("units") == "raw"
    models = [_in_raw_units(m) for m in given] if is_raw else given
    question = question_of({"epsilon": epsilon, "top1": top1, "argmin": argmin})
    assert isinstance(question, Within | SameClass | None)
    question, remarks = _about_choices(models, question, options)
    if b is not None and question is None:
        raise InputError("comparing two models needs an epsilon, or top1")
    if b is None and verify == "always":
        raise InputError("only two models can be verified; runtimes are held to the envelope")
    if b is not None and tolerance is not None:
        raise InputError(
            "a tolerance is for one model on several runtimes; two models have epsilon"
        )
    intake = intake_of(*models)
    where, inputs = where and fitted_to(where, intake), by_columns(inputs, *models)
    changes, matching = read_changes({"radius": radius, "directions": directions}, intake)
    remarks += matching
    to_draw = 0 if inputs is None else samples
    if isinstance(inputs, Mapping):
        models, inputs = joined(models, inputs)
    elif inputs is None:
        if where is None:
            raise InputError("give some inputs, or a region to draw them from")
        inputs = drawn(where, samples, seed)
    x = as_samples(inputs, _input_size(models, where))
    _check_layouts(models, x)
    classes = None if labels is None else np.asarray(labels)
    if classes is not None and classes.shape != (len(x),):
        raise InputError(f"there are {len(x)} samples, but the labels have shape {classes.shape}")
    plan = Plan(
        x,
        classes,
        where,
        question,
        Perturbation(brightness=brightness, contrast=contrast, clip=clip, step=step, **changes),
        budget,
        verify,
        tolerance,
        options,
        status or _quiet,
        tuple(model.network for model in given if model.network and is_raw),
        to_draw,
        seed,
        intake,
    )
    if where and plan.moves:
        remarks.append("The region was used, and not the changes to the inputs.")
    elif clip is not None and not plan.moves:
        remarks.append("The clip was not used: it limits changes, such as a radius.")
    if b is None:
        opponents = rivals(runtimes, models[0].network is not None, has_origin(models[0].graph))
        with opened(opponents, patience) as started:
            return decided(
                compare_runtimes(models[0], started, plan).noting(*remarks), two_models=False
            )
    chosen = [runtimes] if isinstance(runtimes, str) else list(runtimes)
    if len(chosen) > 2:
        raise InputError("two models take one runtime for both, or one for each")
    with opened(chosen or _default_runtimes(models, options), patience) as started:
        found = compare_models(models, (started[0], started[-1]), plan)
    if not runtimes and not all(model.network for model in models):
        found = found.noting(
            f"The builtin runtime cannot run these graphs, so {started[0].name} did."
        )
    first, second = (model.network for model in models)
    if first and second and headers_differ(first, second) and first.header and second.header:
        found = found.noting("The .nnet headers differ, and were not applied: see --units raw.")
    return decided(found.noting(*remarks), two_models=True, needs_proof=verify == "always")


def _default_runtimes(models: Sequence[Model], options: Options) -> list[str]:
    """Only LiteRT computes what a device does with a TFLite file of integers."""
    networks = [model.network for model in models if model.network]
    if len(networks) < len(models):
        return [general()]
    if options.get("as_written") or "litert" not in installed(for_tflite=True):
        return [Builtin.name]
    on_device = (any(hazard.runtime == LITERT for hazard in each.hazards) for each in networks)
    return list(dict.fromkeys("litert" if needed else Builtin.name for needed in on_device))


def _at_the_size_of(inputs: ArrayLike, model: Model) -> Model:
    """Return a model that can be verified, if only its open sizes kept it from that."""
    if model.network is None:
        with contextlib.suppress(InputError):
            network = load_sized(model.graph, lambda: [np.shape(inputs)[1:]])
            return Model.of(replace(network, name=model.name))
    return model


def _about_choices(
    models: Sequence[Model], question: Within | SameClass | None, options: Options
) -> tuple[Within | SameClass | None, list[str]]:
    """A model that ends in ArgMax is run up to its scores, but its output is still the class."""
    choices = {model.network and model.network.choice for model in models}
    if not (choice := next(filter(None, choices), None)):
        return question, []
    asked = SameClass(argmin=choice == "ArgMin")
    if len(choices) > 1 and (None not in choices or question != asked):
        raise InputError(f"only one model ends in {choice}: give top1 for its class")
    if isinstance(question, SameClass) and question != asked:
        raise InputError(f"argmin does not fit a model that ends in {choice}")
    if not isinstance(options.get("outputs"), str | None):
        raise InputError(f"a model that ends in {choice} has one output, its class")
    return asked, [f"The output is the class that {choice} picks, so the claim is top-1."]


def _in_raw_units(model: Model) -> Model:
    if model.network is None or model.network.header is None:
        return model
    return Model.of(in_raw_units(model.network))


def _input_size(models: Sequence[Model], region: Region | None) -> int | None:
    sizes = {model.name: model.input_size for model in models if model.input_size}
    if region is not None:
        sizes["the region"] = region.size
    if len({*sizes.values(), *(model.input_size for model in models)} - {None}) > 1:
        counts = ", ".join(f"{name} has {size}" for name, size in sizes.items())
        raise InputError(f"the numbers of inputs differ: {counts}")
    return next(iter(sizes.values()), None)


def _check_layouts(models: Sequence[Model], x: Floats) -> None:
    first, last = models[0].network, models[-1].network
    if first and last:
        check_ports("inputs", (first.name, last.name), first.inputs, last.inputs)
        check_ports("outputs", (first.name, last.name), first.outputs, last.outputs)
    for model in models:
        model.check_layout("the inputs", x.shape[1:])


def _quiet(step: str) -> None:
    """Show no status."""
