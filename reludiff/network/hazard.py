"""A place where a runtime is known to compute something that the float32 bounds do not cover."""

from __future__ import annotations

from typing import NamedTuple


class Hazard(NamedTuple):
    """`node` is an operator with its name, `effect` what the runtime does, `remedy` what helps."""

    node: str
    effect: str
    remedy: str

    def in_words(self) -> str:
        return f"at {self.node}, a default onnxruntime session {self.effect}. {self.remedy}."
