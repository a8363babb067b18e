"""What a benchmark is made of: suites of cases, and the record of one tool's run on one case."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

Arguments: TypeAlias = Sequence[str]

AUTO: Mapping[str, Arguments] = {"auto": ()}


@dataclass(frozen=True)
class Case:
    """One question about one pair of files.

    Attributes:
        b: By default, the fp16 copy of `a`.
        command: A `reludiff` command line, less the two files.
        peers: The arguments of each peer that can ask the same question, less the two files. A
            second way to run a peer is named "PEER, VARIANT".
        found: A difference known to be reached, which no sound upper bound is below.
        reference_nodes: The boxes that an earlier program needed.
        published_splits: NeuroDiff's count in its paper's logs, which predicts its time.
    """

    group: str
    name: str
    a: Path
    command: Arguments
    b: Path | None = None
    peers: Mapping[str, Arguments] = field(default_factory=dict)
    found: float = 0.0
    reference_nodes: int | None = None
    published_splits: int | None = None

    @property
    def title(self) -> str:
        return f"{self.group}: {self.name}"


@dataclass(frozen=True)
class Suite:
    """`tools` names the ways to run reludiff. The first is what the others are compared with."""

    summary: str
    cases: Callable[[], Iterable[Case]]
    tools: Mapping[str, Arguments] = field(default_factory=lambda: AUTO)
    timeout: float = 60.0
    threads: int = 1
    columns: Sequence[str] = ()
    each_case: bool = False


@dataclass(frozen=True)
class Outcome:
    """`seconds` is the solving time, without reading files. `verdict` may also be "failed"."""

    verdict: str
    seconds: float
    reason: str | None = None
    nodes: int | None = None
    upper_bound: float | None = None
    lower_bound: float | None = None
    idle_share: float | None = None
    peak_megabytes: float | None = None
    closed_at_depth: Sequence[int] = ()

    @property
    def solved(self) -> bool:
        """Whether the question was answered. `bound` must reach its gap, or its given depth."""
        if self.verdict == "bounded":
            return self.reason in (None, "depth") and self.upper_bound is not None
        return self.verdict in ("verified", "falsified")


# By case title, then by tool.
Outcomes: TypeAlias = dict[str, dict[str, Outcome]]
