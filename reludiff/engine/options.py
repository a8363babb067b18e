"""The options that `verify` and `bound` share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypedDict

from reludiff.files import PathLike
from reludiff.network import Arithmetic
from reludiff.result import Method, Progress, Units

Branching = Literal["auto", "inputs", "neurons"]


class Options(TypedDict, total=False):
    """Keyword arguments of `verify`, `bound` and `assert_equivalent`.

    Attributes:
        outputs: The outputs to check, or "all". By default the region's own, else all.
        layer: Ask about this affine layer's output, counted from 0, in place of the last.
        logits: Leave off a final Softmax or LogSoftmax.
        units: "raw" applies each `.nnet` header to the region, the outputs and epsilon.
        method: "auto", or one of the baselines "reludiff", "reluval" and "deeppoly".
        branching: What "auto" may split: "inputs", "neurons", or whichever pays ("auto").
        arithmetic: "real", or "float32" for the networks as a runtime executes them.
        threads: By default, the cores that the process may use.
        timeout: Seconds after which the search stops and reports what it has.
        depth: Split this deep and no deeper, and report the bounds at each depth. 0 is one pass.
        attack: False leaves out the gradient attack, so that only the boxes' own points are tried.
        certificate: A file to write the proof or the counterexample to.
        checkpoint: A file that the open boxes are saved to, and resumed from.
        scheduler: A Dask client, or a scheduler's address, to spread the search over.
        progress: Called a few times a second, on the caller's thread, while the search runs.
    """

    outputs: Sequence[int] | Literal["all"] | None
    layer: int | None
    logits: bool
    units: Units
    method: Method
    branching: Branching
    arithmetic: Arithmetic
    threads: int | None
    timeout: float | None
    depth: int | None
    attack: bool
    certificate: PathLike | None
    checkpoint: PathLike | None
    scheduler: Any
    progress: Callable[[Progress], None] | None
