"""The search for the smallest mix of per-layer number formats that is still proved."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Unpack, cast

import numpy as np

from reludiff.claim.emptiness import why_clipped
from reludiff.claim.fitting import fitted
from reludiff.claim.options import Epsilon, Options
from reludiff.claim.question import Within
from reludiff.claim.region import Box, Region
from reludiff.claim.result import SCHEMA, Result
from reludiff.claim.units import to_network_units
from reludiff.claim.untied import Untied
from reludiff.formats.networks import Source, load_to_fit
from reludiff.network import Network
from reludiff.support.errors import InputError
from reludiff.support.presenting import presentable
from reludiff.support.remembering import remembering
from reludiff.support.text import counted
from reludiff.transforms.number_formats import Rounder, number_format
from reludiff.transforms.parameters import chosen_layers, layer_tensors
from reludiff.transforms.truncate import round_layers
from reludiff.workflows.api import verify
from reludiff.workflows.format_mixes import (
    UNCHANGED,
    Ladders,
    Mix,
    build_ladders,
    descent,
    storage_bits,
)

DEFAULT_FORMATS = (
    *("fp16", "bf16", "e4m3", "e5m2"),
    *(f"int{bits}{scales}" for bits in range(2, 17) for scales in ("", "-channel")),
)
PROOF_TIMEOUT = 2.0

_MOST_SAMPLES, _FEWEST_SAMPLES = 256, 4
_WORK = 1 << 30  # multiplications for the samples of one layer in one format
_SINGLE_RUN_OPTIONS = ("certificate", "checkpoint", "depth")

Stop = Literal["timeout", "interrupted"]
_Copier = Callable[[Network, Mapping[int, Rounder], str], Network]


class LayerFormat(NamedTuple):
    """How one layer is stored. `bits` counts its weights, biases and scales."""

    layer: int
    format: str
    parameters: int
    bits: int


class Attempt(NamedTuple):
    """One mix that was put to the verifier."""

    layers: tuple[LayerFormat, ...]
    result: Result

    @property
    def bits(self) -> int:
        return sum(layer.bits for layer in self.layers)


@presentable("compression")
@dataclass(frozen=True, eq=False, repr=False)
class Compression:
    """The answer of `compress`.

    Attributes:
        network: The smallest copy that was verified, or None if none was.
        best: That copy's formats, bits and proof.
        attempts: Every mix that was tried, in order.
        stopped: Why the search ended early, if it did.
    """

    network: Network | None
    best: Attempt | None
    attempts: tuple[Attempt, ...]
    stopped: Stop | None

    def to_json(self) -> dict[str, Any]:
        """Return the object that `--json` prints."""
        return {
            "schema": SCHEMA,
            "verdict": "verified" if self.best else "unknown",
            "stopped": self.stopped,
            "bits": self.best and self.best.bits,
            "upper_bound": self.best and self.best.result.upper_bound,
            "layers": [layer._asdict() for layer in self.best.layers] if self.best else [],
            "verification": self.best and self.best.result.to_json(),
            "attempts": [
                {
                    "formats": [layer.format for layer in attempt.layers],
                    "bits": attempt.bits,
                    "verdict": attempt.result.verdict,
                    "upper_bound": attempt.result.upper_bound,
                }
                for attempt in self.attempts
            ],
        }

    def __repr__(self) -> str:
        best = f"{self.best.bits:,} bits proved" if self.best else "none proved"
        return f"<Compression: {best}, of {counted(len(self.attempts), 'mix', 'mixes')}>"


def compress(
    network: Source,
    region: Box | Region | Sequence[Box],
    epsilon: Epsilon,
    *,
    rtol: float = 0.0,
    formats: Sequence[str] | None = None,
    packed: bool = False,
    layers: Sequence[int] | None = None,
    proof_timeout: float = PROOF_TIMEOUT,
    on_attempt: Callable[[Attempt], None] | None = None,
    **options: Unpack[Options],
) -> Compression:
    """Round each layer to as small a format as still lets `verify` prove the copy within epsilon.

    The search is a heuristic, so a smaller mix may exist. The copy that it returns is proved.

    Args:
        network: A path, an `onnx.ModelProto`, a `torch.nn.Module` or a `Network`.
        region: Where the copy is to stay close.
        epsilon: As for `verify`: one for all outputs, or one for each.
        rtol: As for `verify`.
        formats: The formats to choose from, named as for `truncate`. A layer may also stay fp32.
        packed: The copy is an ONNX model that stores its weights in those formats, so that its file
            is smaller. That model is what is proved, and what `save` writes.
        layers: The affine layers that may change, counted from 0. By default, all.
        proof_timeout: Seconds that each mix gets. More of them can buy a smaller network.
        on_attempt: Called after each mix.
        **options: As for `verify`, but `timeout` limits the whole search. When it runs out, or on
            Ctrl-C, the best copy so far is returned.
    """
    question, region = Within(cast(float, epsilon), rtol), Region.of(region)
    network = load_to_fit(network, region)
    region = fitted(region, network)
    numbers, make_copy = _packing(formats) if packed else _rounding(formats)
    if packed and options.get("units") == "raw" and network.header:
        raise InputError("a packed copy is ONNX, which has no header for a proof in raw units")
    chosen = chosen_layers(network, layers)
    _check(network, region, proof_timeout, options)
    search = _Search(network, region, question, proof_timeout, on_attempt, options, make_copy)
    count = min(_MOST_SAMPLES, _FEWEST_SAMPLES + _WORK // network.multiplications)
    samples = region.sample(count, np.random.default_rng(0))
    if options.get("units") == "raw":
        samples = to_network_units(network, samples)
    stopped: Stop | None = None
    try:
        with remembering():
            ladders = dict(build_ladders(network, chosen, numbers, samples, search.seconds_left))
        if mix := _bisect(descent(ladders), search.proves):
            _polish(mix, ladders, search.proves)
    except TimeoutError:
        stopped = "timeout"
    except KeyboardInterrupt:
        stopped = "interrupted"
    copy, best = search.best or (None, None)
    return Compression(copy, best, tuple(search.attempts), stopped)


def _rounding(formats: Sequence[str] | None) -> tuple[Sequence[Rounder], _Copier]:
    names = DEFAULT_FORMATS if formats is None else formats
    return list(dict.fromkeys(map(number_format, names))), round_layers


def _packing(formats: Sequence[str] | None) -> tuple[Sequence[Rounder], _Copier]:
    from reludiff.transforms.packing import PACKED_FORMATS, Packed, pack_layers

    numbers = dict.fromkeys(map(number_format, PACKED_FORMATS if formats is None else formats))
    return [Packed.of(number) for number in numbers if number != UNCHANGED], pack_layers


def _check(network: Network, region: Region, proof_timeout: float, options: Options) -> None:
    if isinstance(region, Untied):
        raise InputError(
            f"a copy is compared on the same inputs, but the region is {region.description}: "
            "give a box, or a spec that ties all inputs"
        )
    if region.size != network.input_size:
        raise InputError(
            f"{network.name} takes {network.input_size} inputs, but the region has {region.size}"
        )
    if options.get("units") == "raw" and (clipped := why_clipped([network], region.hulls)):
        raise InputError(f"a proof on {region.description} would be empty: {clipped}")
    for seconds in proof_timeout, options.get("timeout"):
        if seconds is not None and not seconds > 0:
            raise InputError(f"a time limit must be a positive number of seconds, not {seconds}")
    for name in _SINGLE_RUN_OPTIONS:
        if options.get(name) is not None:
            raise InputError(f"compress takes no '{name}': give it to verify, on the finished copy")


def _bisect(mixes: list[Mix], proves: Callable[[Mix], bool]) -> Mix | None:
    """Find the last mix that is proved, supposing that all before it would be."""
    proved, failed = -1, len(mixes)
    while failed - proved > 1:
        middle = (proved + failed) // 2
        proved, failed = (middle, failed) if proves(mixes[middle]) else (proved, middle)
    return mixes[proved] if proved >= 0 else None


def _polish(mix: Mix, ladders: Ladders, proves: Callable[[Mix], bool]) -> None:
    """Spend what is left of epsilon: lower each layer on its own, the largest first."""
    for layer in sorted(mix, key=lambda layer: -mix[layer].bits):
        for rung in ladders[layer][ladders[layer].index(mix[layer]) + 1 :]:
            if not proves(mix | {layer: rung}):
                break
            mix = mix | {layer: rung}


@dataclass
class _Search:
    """Puts mixes to the verifier. Only `proves` sets `best`, and only on a "verified"."""

    network: Network
    region: Region
    question: Within
    proof_timeout: float
    on_attempt: Callable[[Attempt], None] | None
    options: Options
    make_copy: _Copier
    started: float = field(default_factory=time.monotonic)
    attempts: list[Attempt] = field(default_factory=list)
    best: tuple[Network, Attempt] | None = None

    def seconds_left(self) -> float:
        left = self.started + (self.options.get("timeout") or math.inf) - time.monotonic()
        if left <= 0:
            raise TimeoutError
        return left

    def proves(self, mix: Mix) -> bool:
        """Verify a mix, which must be smaller than the best so far."""
        layers = self._describe(mix)
        if any(attempt.layers == layers for attempt in self.attempts):
            return False
        formats = {layer: rung.format for layer, rung in mix.items()}
        copy = self.make_copy(self.network, formats, f"{self.network.name} (compressed)")
        options = self.options.copy()
        options["timeout"] = min(self.proof_timeout, self.seconds_left())
        result = verify(self.network, copy, self.region, question=self.question, **options)
        if result.reason == "interrupted":
            raise KeyboardInterrupt
        self.attempts.append(Attempt(layers, result))
        if result.verdict == "verified":
            self.best = copy, self.attempts[-1]
        if self.on_attempt:
            self.on_attempt(self.attempts[-1])
        return result.verdict == "verified"

    def _describe(self, mix: Mix) -> tuple[LayerFormat, ...]:
        rows = []
        for layer, tensors in enumerate(layer_tensors(self.network)):
            number = mix[layer].format if layer in mix else UNCHANGED
            count = sum(tensor.size for tensor in tensors)
            rows.append(LayerFormat(layer, number.name, count, storage_bits(tensors, number)))
        return tuple(rows)
