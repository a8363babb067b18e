"""Which classes the cases of a top-1 question are about. Proofs and checkpoints store this."""

from __future__ import annotations

from typing import Any, NamedTuple

from reludiff.support.errors import InputError

MAX_CLASSES = 1 << 15

# The most cases times the classes that each one weighs, and the most cases times boxes.
MAX_MEMBERS, MAX_BOUNDS = 1 << 22, 1 << 27


class Focus(NamedTuple):
    """Classes go by their place among the chosen outputs. Any focus is sound, and a bad one slow.

    A *pick* gets a case for each rival: A picks it, and B scores the rival no worse. Any other
    class gets one case: A puts it level with the box's *lead* and with all picks. A lead that is no
    pick gets a case for each rival in B alone. So with no picks, both networks must keep the lead.

    Attributes:
        leads: A class for each box, or none at all if every class is a pick.
        weighed: The classes against which a pick's cases hold A's score, beside their own rival.
        picks: How many of `weighed`, from the first on, are picks.
    """

    leads: tuple[int, ...]
    weighed: tuple[int, ...] = ()
    picks: int = 0

    @classmethod
    def on_all(cls, classes: int) -> Focus:
        """A case for each pair of classes. This is meant by a file that states no focus."""
        return cls((), tuple(range(classes)), classes)

    @classmethod
    def from_json(cls, fields: dict[str, Any] | None) -> Focus | None:
        if fields is None:
            return None
        return cls(tuple(fields["leads"]), tuple(fields["weighed"]), fields["picks"])

    def most_cases(self, classes: int) -> int:
        leads, picks = set(self.leads), set(self.weighed[: self.picks])
        return (len(picks) + len(leads - picks)) * classes + len(leads) * (classes - len(picks))

    def check(self, classes: int, boxes: int) -> None:
        """Raise InputError unless this is a focus for so many classes and boxes, within limits."""
        check_classes(classes)
        if not (
            all(type(k) is int and 0 <= k < classes for k in (*self.leads, *self.weighed))
            and self.picks in range(len(self.weighed) + 1)
            and type(self.picks) is int
            and len(set(self.weighed)) == len(self.weighed) != 1
            and len(self.leads) == (0 if self.picks == classes else boxes)
        ):
            raise InputError("the classes in focus do not fit the networks and the region")
        cases = self.most_cases(classes)
        if cases * max(len(self.weighed), 1) > MAX_MEMBERS or cases * boxes > MAX_BOUNDS:
            raise InputError(
                f"top-1 among {classes:,} classes takes too many cases on these {boxes:,} boxes "
                "together: verify fewer at a time"
            )


def check_classes(classes: int) -> None:
    if not 2 <= classes <= MAX_CLASSES:
        raise InputError(f"top-1 needs from 2 to {MAX_CLASSES:,} outputs, not {classes:,}")
