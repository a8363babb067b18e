"""Counts by family and by verdict, and whether they amount to a pass."""

from collections import Counter, defaultdict

from tests.campaign.families import FAMILIES
from tests.campaign.runner import CRASHED, VERDICTS, WRONG

_COLUMNS = ("cases", "planted", *VERDICTS, WRONG, CRASHED)

# A verifier that never commits itself is never wrong. So once a family has had this many cases,
# each of these columns must hold at least this share of them, and at most a third be refused.
_ENOUGH_CASES, _LEAST_SHARE, _NEEDED = 300, 0.01, ("planted", "verified", "falsified")


class Tally:
    def __init__(self):
        self._counts = defaultdict(Counter)

    def add(self, trial):
        self._counts[trial.family].update(["cases", trial.verdict, *["planted"] * trial.planted])

    @property
    def total(self):
        return sum(self._counts.values(), Counter())

    def complaints(self):
        """Why the campaign fails; nothing if it passes."""
        total = self.total
        if not total["cases"]:
            yield "no case was run"
        yield from (f"{total[bad]} {bad.lower()}" for bad in (WRONG, CRASHED) if total[bad])
        for name, counts in self._rows():
            for column in _NEEDED if counts["cases"] >= _ENOUGH_CASES else ():
                if counts[column] < _LEAST_SHARE * counts["cases"]:
                    yield f"too few {column} in {name}"
            if counts["cases"] >= _ENOUGH_CASES and counts["refused"] > counts["cases"] / 3:
                yield f"too many refused in {name}"

    def table(self):
        rows = [("family", *map(str.lower, _COLUMNS))]
        rows += [(name, *(counts[c] for c in _COLUMNS)) for name, counts in self._rows()]
        return "\n".join(f"{name:14}" + "".join(f"{n:>10}" for n in row) for name, *row in rows)

    def _rows(self):
        ran = [(name, self._counts[name]) for name in FAMILIES if name in self._counts]
        return [*ran, ("all", self.total)]
