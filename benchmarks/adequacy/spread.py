"""Tables of figures that were measured once per seed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np

from reludiff.cli.printing import print_table

# One seed's figures, by the labels of their row.
Figures: TypeAlias = Mapping[tuple[str, ...], Sequence[float]]


def print_spread(header: Sequence[str], seeds: Sequence[Figures], digits: int = 1) -> None:
    """Print each figure's mean over the seeds, and its range."""

    def cell(values: Sequence[float]) -> str:
        mean, low, high = (f"{v:.{digits}f}" for v in (np.mean(values), min(values), max(values)))
        return f"{mean} ({low} to {high})"

    columns = {row: zip(*(figures[row] for figures in seeds), strict=True) for row in seeds[0]}
    print_table(header, [(*row, *map(cell, values)) for row, values in columns.items()])
