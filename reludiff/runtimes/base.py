"""What every runtime offers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, Self

from reludiff.formats.onnx.editor import Graph
from reludiff.formats.onnx.origin import has_origin
from reludiff.runtimes.feeds import Tensors, feeds_for, flat
from reludiff.support.arrays import Floats

if TYPE_CHECKING:
    import onnx
    from numpy.typing import ArrayLike

MESSAGE_LENGTH = 400


def one_line(message: object) -> str:
    """Return the start of a message, such as a library's error, on one line."""
    text = " ".join(str(message).split())
    return text if len(text) <= MESSAGE_LENGTH else text[:MESSAGE_LENGTH] + "..."


class RuntimeFailure(Exception):
    """A runtime gave no answer: it refused the model with an error, crashed or hung."""

    def __init__(self, runtime: str, kind: Literal["error", "crash", "hang"], detail: str) -> None:
        super().__init__(f"{runtime} {detail}")
        self.runtime = runtime
        self.kind = kind
        self.detail = detail


class Runtime(ABC):
    """Runs ONNX models, one sample at a time. It stays usable after a RuntimeFailure."""

    name: str
    runs_the_file = False  # the TFLite file that a graph came of, and not the graph

    @abstractmethod
    def run(self, model: onnx.ModelProto, feeds: Tensors) -> list[Floats]:
        """Return each output of the untouched model as (n, *shape). Spare feeds are ignored."""

    def takes(self, model: onnx.ModelProto) -> bool:
        """Whether the model comes of a kind of file that this runtime is for."""
        return has_origin(model) or not self.runs_the_file

    def close(self) -> None:  # noqa: B027
        """Give back whatever the runtime holds."""

    def outputs(self, model: onnx.ModelProto, samples: ArrayLike) -> Floats:
        """Map (n, ...) samples to (n, outputs), flat and in float64."""
        return flat(self.run(model, feeds_for(model, samples)))

    def tensors(self, model: onnx.ModelProto, samples: ArrayLike, names: Sequence[str]) -> Tensors:
        """Return any of the graph's tensors, each as (n, *shape).

        A runtime cannot fuse away a tensor that is asked for, so this may hide a fault.
        """
        unique = list(dict.fromkeys(names))
        values = self.run(Graph(model).extract(unique), feeds_for(model, samples))
        return dict(zip(unique, values, strict=True))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
