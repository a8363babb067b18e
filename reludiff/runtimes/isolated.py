"""An external runtime in a process of its own, so that its crash or hang is only a finding."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from reludiff.formats.onnx.editor import Graph
from reludiff.runtimes.base import Runtime, RuntimeFailure, one_line
from reludiff.runtimes.child import SECONDS_TO_START, Child, NoAnswer
from reludiff.runtimes.feeds import Tensors
from reludiff.support.arrays import Floats
from reludiff.support.errors import InputError

if TYPE_CHECKING:
    import onnx


class Isolated(Runtime):
    """Starts its process when first used, and a new one after a crash or a hang."""

    def __init__(self, name: str, patience: float) -> None:
        self.name = name
        self._patience = patience
        self._child: Child | None = None

    def run(self, model: onnx.ModelProto, feeds: Tensors) -> list[Floats]:
        content = np.frombuffer(model.SerializeToString(), np.uint8)
        request = [content, *(feeds[value.name] for value in Graph(model).inputs)]
        child, self._child = self._child, None  # it closes itself if it fails
        try:
            child = child or self._start()
            word, arrays = child.ask("run", request, self._patience)
        except NoAnswer as failure:
            raise RuntimeFailure(self.name, failure.kind, failure.detail) from None
        self._child = child
        if word == "error":
            raise RuntimeFailure(self.name, "error", f"refused the model: {one_line(arrays[0])}")
        return arrays

    def close(self) -> None:
        if self._child is not None:
            self._child.close()
            self._child = None

    def _start(self) -> Child:
        child = Child(f"{__package__}.worker")
        word, arrays = child.ask(self.name, (), max(self._patience, SECONDS_TO_START))
        if word == "error":
            child.close()
            raise InputError(f"cannot start the runtime {self.name}: {one_line(arrays[0])}")
        return child
