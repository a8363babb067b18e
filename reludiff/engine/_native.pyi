from collections.abc import Sequence
from typing import Any

from reludiff.engine.cases import CaseTable
from reludiff.engine.evaluation import Evaluate, Evaluation
from reludiff.engine.halfspaces import Halfspaces
from reludiff.engine.problem import Settings
from reludiff.engine.search import Status
from reludiff.lowering import Joint
from reludiff.support.arrays import Floats, Indices

KINDS: tuple[str, ...]
MAX_DEPTH: int

def kernels() -> tuple[str, ...]: ...

class Prepared:
    def __init__(
        self,
        joint: Joint,
        table: CaseTable,
        lower: Floats,
        upper: Floats,
        settings: Settings,
        gemms: Sequence[object],
    ) -> None: ...
    def set_halfspaces(self, given: Halfspaces) -> None: ...
    def set_grid(
        self, whole: Indices | None, evaluation: Evaluation | None, evaluate: Evaluate | None
    ) -> None: ...
    def bound_once(self, root: int, path: Sequence[int]) -> tuple[Floats, Floats]: ...

class Search:
    def __init__(
        self, prepared: Prepared, boxes: Indices, box_bounds: Floats, reached: Floats
    ) -> None: ...
    def start(self) -> None: ...
    def wait(self, seconds: float) -> Status: ...
    def stop(self) -> None: ...
    def progress(self) -> dict[str, Any]: ...
    def snapshot(self, take_boxes: bool) -> dict[str, Any]: ...
