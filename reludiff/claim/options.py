"""Every option, as one row. Flags, batch columns and keys, and checks all derive from the rows.

A row is a keyword argument with its type. A `bool` is a switch, and a `Literal` lists its choices.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple, TypedDict, get_args, get_origin

from reludiff.claim.claim import Side
from reludiff.claim.question import HowFar, Question, SameClass, Scores, Within
from reludiff.claim.result import Method, Progress, Units
from reludiff.claim.values import at_least, number, numbers, output_list, seconds
from reludiff.network import Arithmetic
from reludiff.support.errors import InputError
from reludiff.support.files import PathLike

MAX_THREADS = 1024
MAX_DEPTH = 4095

Branching = Literal["auto", "inputs", "neurons"]

Epsilon = float | Sequence[float] | Mapping[str, float]
"""One for all outputs, one for each chosen output or tensor, or one by the name of each tensor."""

Role = Literal["claim", "search", "effort", "file"]
"""An option says what is claimed, how it is searched, how hard, or where one run's work goes."""


class Option(NamedTuple):
    """What a row says beside its name and type.

    Attributes:
        help: For `--help`. An option with none has no flag.
        read: Turns the text of a flag or a cell into a value. A `tuple` option has one per word.
        limits: The least and the most of a whole number.
        short: A flag of one letter, beside the one that the name gives.
        is_on: A switch that is on unless `--no-NAME` is given.
        is_path: In a batch, it is relative to the list's folder.
    """

    role: Role
    help: str = ""
    metavar: str | tuple[str, ...] | None = None
    read: Callable[[str], Any] = str
    limits: tuple[int, int] | None = None
    short: str = ""
    is_on: bool = False
    is_path: bool = False
    kind: Any = None  # the row's type, which `rows_of` fills in

    @property
    def choices(self) -> tuple[str, ...]:
        return get_args(self.kind) if get_origin(self.kind) is Literal else ()


def whole(role: Role, help: str, metavar: str, least: int, most: int, short: str = "") -> Option:
    """Return the row of a whole number."""
    return Option(role, help, metavar, at_least(least), (least, most), short)


def rows_of(table: type) -> dict[str, Option]:
    """Return the options that a class declares, by name."""
    rows = {name: get_args(hint) for name, hint in table.__annotations__.items()}
    return {name: option._replace(kind=kind) for name, (kind, option) in rows.items()}


class Options(TypedDict, total=False):
    """Keyword arguments of `verify`, `bound` and `assert_equivalent`. Each is also a flag."""

    outputs: Annotated[
        Sequence[int] | Sequence[str] | str | None,
        Option(
            "claim",
            "the outputs to check, by index or by a tensor's name (default: the one that --prop "
            "names, else all)",
            "all|I,J|NAME",
            output_list,
        ),
    ]
    layer: Annotated[
        int | None, whole("claim", "compare this layer's output, counted from 0", "L", 0, 1 << 30)
    ]
    logits: Annotated[bool, Option("claim", "leave off a final Softmax or LogSoftmax")]
    channels_last: Annotated[
        Side,
        Option(
            "claim", "which network has NHWC images, if only one does; regions are in A's layout"
        ),
    ]
    units: Annotated[
        Units,
        Option("claim", "'raw' applies each .nnet header to inputs and outputs (default: network)"),
    ]
    arithmetic: Annotated[
        Arithmetic,
        Option(
            "claim",
            "'float32' covers the networks as a runtime executes them (default: a spec's own, "
            "else real)",
        ),
    ]
    as_written: Annotated[
        bool, Option("claim", "promise that no runtime rewrites the graphs, under float32")
    ]
    runtime: Annotated[
        str | None, Option("search", "also run the worst inputs and some samples there", "NAME")
    ]
    method: Annotated[Method, Option("search", "the others are baselines (default: auto)")]
    branching: Annotated[Branching, Option("search", "what is split (default: auto)")]
    depth: Annotated[
        int | None,
        whole(
            "search",
            "split this deep and report the bounds at each depth; 0 is one pass",
            "DEPTH",
            0,
            MAX_DEPTH,
            "-m",
        ),
    ]
    attack: Annotated[
        bool, Option("search", "look for counterexamples only at the boxes' own points", is_on=True)
    ]
    timeout: Annotated[
        float | None, Option("effort", "stop then, with the bounds reached", "S", seconds)
    ]
    threads: Annotated[
        int | None,
        whole("effort", "default: the cores that the process may use", "N", 1, MAX_THREADS),
    ]
    certificate: Annotated[
        PathLike | None, Option("file", "write a proof that 'reludiff check' confirms", "FILE")
    ]
    checkpoint: Annotated[
        PathLike | None, Option("file", "save the search there, and resume it from there", "FILE")
    ]
    scheduler: Annotated[Any, Option("file", "spread the work over a Dask cluster", "ADDRESS")]
    progress: Annotated[Callable[[Progress], None] | None, Option("file")]


class Asking(TypedDict, total=False):
    """The options that make a question."""

    epsilon: Annotated[
        Epsilon | None,
        Option(
            "claim", "the difference to stay below, or one for each output: 0.1,0.02", "E", numbers
        ),
    ]
    rtol: Annotated[
        float | None, Option("claim", "add R * |A| to epsilon, as numpy.allclose does", "R", number)
    ]
    top1: Annotated[bool, Option("claim", "prove that B picks A's class")]
    argmin: Annotated[bool, Option("claim", "the lowest score wins (ACAS Xu)")]
    confidence: Annotated[
        float | None, Option("claim", "ask only where A gives its class at least C", "C", number)
    ]
    scores: Annotated[
        Scores, Option("claim", "what A's outputs are, for a confidence (default: from the model)")
    ]
    gap: Annotated[
        float | None,
        Option(
            "claim",
            f"stop once proved <= (1 + G) * reached, on each output (default: {HowFar.gap})",
            "G",
            number,
        ),
    ]


OPTIONS, ASKING = rows_of(Options), rows_of(Asking)


def question_of(asking: Mapping[str, Any]) -> Question | None:
    """Return the question that the options of `Asking` make, if they make one."""
    epsilon, top1, gap = (asking.get(name) for name in ("epsilon", "top1", "gap"))
    rtol = asking.get("rtol")
    if rtol is not None and (top1 or gap is not None):
        raise InputError("rtol goes with epsilon only")
    if (epsilon is not None) + bool(top1) + (gap is not None) > 1:
        raise InputError("give only one of epsilon, top1 and gap")
    confidence, argmin, scores = (asking.get(name) for name in ("confidence", "argmin", "scores"))
    if top1:
        return SameClass(confidence, bool(argmin), scores)
    if confidence is not None or argmin or scores:
        raise InputError("argmin, confidence and scores go with top1 only")
    if gap is not None:
        return HowFar(gap)
    if epsilon is None and rtol is None:
        return None
    return Within(0.0 if epsilon is None else epsilon, 0.0 if rtol is None else rtol)


def check_options(options: Mapping[str, Any]) -> None:
    """Refuse keyword arguments that no flag could have given."""
    for name, value in options.items():
        if name not in OPTIONS:
            raise TypeError(f"there is no option {name!r}")
        if wanted := _unmet(OPTIONS[name], value):
            raise InputError(f"{name} must be {wanted}, not {value!r}")


def _unmet(option: Option, value: Any) -> str:
    if option.choices:
        return "" if value in option.choices else f"one of {', '.join(option.choices)}"
    if value is not None and option.limits:
        least, most = option.limits
        fits = hasattr(value, "__index__") or (isinstance(value, float) and value.is_integer())
        return "" if fits and least <= value <= most else f"a whole number from {least} to {most}"
    if value is not None and option.read is seconds and not value > 0:
        return "a positive number of seconds"
    return ""
