"""Stages, and the network that is a list of them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from reludiff.network.activations import (
    Activation,
    Clip,
    LogSoftmax,
    MaxPool,
    Quantize,
    Round,
    Softmax,
)
from reludiff.network.curves import Relu
from reludiff.network.features import Feature, check_values
from reludiff.network.layers import Layer, find_layers
from reludiff.network.layouts import Port
from reludiff.network.linear import Dense, LinearMap, Stencil
from reludiff.support.arrays import Floats, Indices, frozen
from reludiff.support.clock import check_time
from reludiff.support.errors import InputError
from reludiff.support.remembering import remembered
from reludiff.support.text import counted

if TYPE_CHECKING:
    import onnx
    from numpy.typing import ArrayLike

Arithmetic = Literal["real", "float32"]
Choice = Literal["ArgMax", "ArgMin"]

_MOMENT = 1 << 27  # multiplications
_TRACE_ENTRIES = 1 << 24  # how many values a call holds at once, unless one input needs more


class Term(NamedTuple):
    """A linear map of an earlier value. Value 0 is the input; value k comes of `stages[k - 1]`."""

    source: int
    map: LinearMap


@dataclass(frozen=True, eq=False)
class Stage:
    """activation(sum of the terms + bias).

    A reader may fold constant scalings and shifts into a stage. Three fields keep that honest:

    Attributes:
        tolerance: Each true weight is within `tolerance * abs(weight)` of the stored one, and the
            true bias within `tolerance * bias_magnitude`. Zero means that both are exact.
        bias_magnitude: At least the sum of the absolute values of all that was added up into the
            bias, since cancellation there hides rounding. By default, `abs(bias)`.
        roundings: How many roundings a float32 runtime makes on the way from one input or constant
            to the sum, beyond those of a plain dot product with a bias.
        folds_exactly: No fold did round, so the tolerance is to spare. Stored proofs name a network
            by its tolerance, so only evaluation at a point makes use of this.
        is_layer: Whether the stage holds learned weights (a dense layer or a convolution), and so
            counts in `--layer`.
    """

    terms: tuple[Term, ...]
    bias: Floats
    activation: Activation | None = None
    name: str = ""
    is_layer: bool = True
    tolerance: float = 0.0
    bias_magnitude: Floats | None = None
    roundings: int = 0
    folds_exactly: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "bias", frozen(self.bias))

    @property
    def width(self) -> int:
        """How many affine sums the stage has."""
        return len(self.bias)

    @property
    def output_size(self) -> int:
        return self.activation.output_size(self.width) if self.activation else self.width

    def sums(self, values: Sequence[Floats]) -> Floats:
        """Return the affine sums, from the network's input and the earlier stages' outputs."""
        total = np.tile(self.bias.astype(values[0].dtype), (len(values[0]), 1))
        for term in self.terms:
            total += term.map(values[term.source])
        return total

    def __call__(self, values: Sequence[Floats]) -> Floats:
        """Return the stage's output, from the network's input and the earlier stages' outputs."""
        sums = self.sums(values)
        return self.activation(sums) if self.activation else sums


class Header(NamedTuple):
    """The normalisation that a `.nnet` file states, one entry per input.

    A raw input is clipped to [minima, maxima], then mapped to (raw - means) / ranges. A raw output
    is output * output_range + output_mean.
    """

    minima: Floats
    maxima: Floats
    means: Floats
    ranges: Floats
    output_mean: float
    output_range: float


@dataclass(frozen=True, eq=False, repr=False)
class Network:
    """A feed-forward network on flat vectors. Its output is that of its last stage.

    Attributes:
        name: What messages call it; for a file, its path.
        header: The normalisation of a `.nnet` file. Calling the network does not apply it.
        model: The ONNX model that it was read from, so that transforms can keep the user's graph.
        inputs, outputs: The tensors that the flat vectors join, if a file has named them.
        integer_ends: The inputs and outputs that the file has as quantised integers.
        hazards: Where a runtime is known to leave the float32 bounds. A part keeps the whole's.
        choice: What the model ends in, if it gives a class. The stages give the scores under that.
        features: By their place, the inputs that are integers or categories, or may be missing.
    """

    input_size: int
    stages: tuple[Stage, ...]
    name: str = "network"
    header: Header | None = None
    model: onnx.ModelProto | None = field(default=None)
    inputs: tuple[Port, ...] = ()
    outputs: tuple[Port, ...] = ()
    hazards: tuple[Hazard, ...] = ()
    integer_ends: tuple[str, ...] = field(default=(), kw_only=True)
    choice: Choice | None = None
    features: Mapping[int, Feature] = field(default_factory=dict, kw_only=True)

    def __post_init__(self) -> None:
        if self.input_size < 1 or not self.stages:
            raise InputError(f"{self.name}: a network needs an input and a layer")
        sizes = [self.input_size]
        for number, stage in enumerate(self.stages):
            _check_stage(stage, sizes, f"{self.name}: layer {stage.name or number}")
            sizes.append(stage.output_size)

    @classmethod
    def dense(
        cls, weights: Sequence[ArrayLike], biases: Sequence[ArrayLike], name: str = "network"
    ) -> Network:
        """Build a chain of (outputs, inputs) matrices, with a ReLU after all but the last."""
        if not weights or len(weights) != len(biases) or any(np.ndim(w) != 2 for w in weights):
            raise InputError(f"{name}: each layer needs a weight matrix and a bias vector")
        stages = tuple(
            Stage((Term(k, Dense(w)),), frozen(bias), Relu() if k + 1 < len(weights) else None)
            for k, (w, bias) in enumerate(zip(weights, biases, strict=True))
        )
        return cls(stages[0].terms[0].map.input_size, stages, name)

    def __repr__(self) -> str:
        sizes = [self.input_size, *(stage.output_size for stage in self.stages)]
        return f"<Network {self.name!r}: {'-'.join(map(str, sizes))}>"

    @property
    def output_size(self) -> int:
        return self.stages[-1].output_size

    @property
    def input_shape(self) -> tuple[int, ...] | None:
        """The shape of the input, if a file has given it as one tensor."""
        return self.inputs[0].shape if len(self.inputs) == 1 else None

    @property
    def takes_whole_inputs(self) -> bool:
        """Whether the stages are the model's function only where some inputs are whole."""
        return any(feature.is_whole for feature in self.features.values())

    @property
    def layers(self) -> tuple[int, ...]:
        """The positions in `stages` of the affine layers, which `--layer` counts from 0."""
        return tuple(k for k, stage in enumerate(self.stages) if stage.is_layer)

    @cached_property
    def outline(self) -> tuple[Layer, ...]:
        """For each of `layers`, where it ends and what marks it out."""
        return find_layers(self.stages)

    @property
    def multiplications(self) -> int:
        """About how much work one input takes."""
        return sum(stage.width * term.map.fan_in for stage in self.stages for term in stage.terms)

    @property
    def rows_at_once(self) -> int:
        """How many inputs `trace` can take in a modest amount of memory."""
        entries = self.input_size + sum(stage.width for stage in self.stages)
        return max(1, _TRACE_ENTRIES // entries)

    def affordable_rows(self, wanted: int) -> int:
        """How many of some inputs can be run in a moment."""
        return min(wanted, _MOMENT // (self.multiplications + 1) + 1)

    def __call__(self, x: ArrayLike, arithmetic: Arithmetic = "real") -> Floats:
        """Map (n, inputs) to (n, outputs), or one flat input to one output, in network units."""
        rows, step = np.atleast_2d(np.asarray(x)), self.rows_at_once
        starts = range(0, max(len(rows), 1), step)
        outputs = np.concatenate([self.trace(rows[k : k + step], arithmetic)[-1] for k in starts])
        return outputs[0] if np.ndim(x) == 1 else outputs

    def decided(self, outputs: Floats) -> Floats:
        """Return what the model itself gives for these (n, outputs): them, or each row's class."""
        if self.choice is None:
            return outputs
        classes = outputs.argmax(axis=1) if self.choice == "ArgMax" else outputs.argmin(axis=1)
        return np.where(np.isnan(outputs).any(axis=1), np.nan, classes)[:, None]

    def trace(self, x: ArrayLike, arithmetic: Arithmetic = "real") -> list[Floats]:
        """Return every value, as (n, size): the input, then each stage's output.

        "real" computes in float64.
        """
        with np.errstate(over="ignore"):
            batch = np.atleast_2d(np.asarray(x, "float32" if arithmetic == "float32" else float))
        if np.prod(batch.shape[1:]) != self.input_size:
            raise InputError(
                f"{self.name} takes rows of {self.input_size} inputs, not shape {np.shape(x)}"
            )
        values = [batch.reshape(len(batch), self.input_size)]
        if self.features:
            check_values(self, np.asarray(x, np.float64).reshape(values[0].shape))
        with np.errstate(all="ignore"):
            for stage in self.stages:
                check_time()
                values.append(stage(values))
        return values

    def layer_output(self, layer: int) -> int:
        """Return which value is an affine layer's output, taken after its activation."""
        layers = self.layers
        if not 0 <= layer < len(layers):
            raise InputError(f"{self.name} has layers 0 to {len(layers) - 1}, and no layer {layer}")
        return self.outline[layer].ends[0].value

    def up_to_layer(self, layer: int) -> Network:
        """Return the network that ends at an affine layer's output."""
        return self.up_to_value(self.layer_output(layer))

    def up_to_value(self, value: int) -> Network:
        """Return the network whose output is this value."""
        return replace(self, stages=self.stages[:value], model=None, outputs=(), choice=None)

    @remembered
    def logits(self) -> Network:
        """Return the network without its final Softmax or LogSoftmax, if it has one."""
        for k in reversed(range(len(self.stages))):
            stage = self.stages[k]
            if isinstance(stage.activation, Softmax | LogSoftmax):
                stages = (*self.stages[:k], replace(stage, activation=None))
                return replace(self, stages=stages, model=None, choice=None)
            only_rounds = isinstance(stage.activation, Round | Quantize | None)
            if not (only_rounds and is_copy(stage.terms, k) and not stage.bias.any()):
                break
        return self

    def digest(self) -> str:
        """Return a SHA-256 of the function that the stages define; names do not count."""
        from reludiff.network.serialisation import digest

        return digest(self)


def selection(terms: tuple[Term, ...]) -> Indices | None:
    """Return which of its source's entries each sum is (-1: zero), if the terms only select."""
    if len(terms) != 1 or not isinstance(linear := terms[0].map, Stencil):
        return None
    if linear.fan_in != 1 or (linear.weights != 1).any():
        return None
    return linear.taps[linear.taps_of, 0]


def is_copy(terms: tuple[Term, ...], value: int) -> bool:
    """Whether the terms add up to just this value."""
    chosen = selection(terms)
    return (
        chosen is not None
        and terms[0].source == value
        and np.array_equal(chosen, np.arange(terms[0].map.input_size))
    )


def only_selects(stage: Stage) -> bool:
    """Whether a stage may just pass entries on. Pad and Concat put constants in its bias."""
    return isinstance(stage.activation, Relu | Clip | MaxPool | None) and all(
        selection((term,)) is not None for term in stage.terms
    )


def _check_stage(stage: Stage, sizes: list[int], place: str) -> None:
    if stage.bias.ndim != 1 or stage.width < 1:
        raise InputError(f"{place}: the bias must be a vector with one entry per neuron")
    if not np.isfinite(stage.bias).all():
        raise InputError(f"{place}: a bias is NaN or infinite")
    for source, linear in stage.terms:
        if not 0 <= source < len(sizes):
            raise InputError(f"{place}: it reads value {source}, which is not computed before it")
        if (linear.output_size, linear.input_size) != (stage.width, sizes[source]):
            raise InputError(
                f"{place}: its weights map {linear.input_size} values to {linear.output_size}, "
                f"but it gets {sizes[source]} and has {stage.width} biases"
            )
        if not np.isfinite(linear.weights).all():
            raise InputError(f"{place}: a weight is NaN or infinite")


_OTHERS = "other node"
ONNXRUNTIME, LITERT = "a default onnxruntime session", "LiteRT"


class Hazard(NamedTuple):
    """`node` is an operator with its name, `effect` what the runtime does, `remedy` what helps."""

    node: str
    effect: str
    remedy: str
    runtime: str = ONNXRUNTIME


def described(hazards: Iterable[Hazard]) -> list[str]:
    """Return words for each kind of hazard, which name its first node."""
    nodes: dict[tuple[str, str, str], list[str]] = {}
    for node, effect, remedy, runtime in hazards:
        nodes.setdefault((runtime, effect, remedy), []).append(node)
    return [
        f"at {first}{f' and {counted(len(rest), _OTHERS)}' if rest else ''}, "
        f"{runtime} {effect}. {remedy}."
        for (runtime, effect, remedy), (first, *rest) in nodes.items()
    ]
