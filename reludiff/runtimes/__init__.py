"""Ways to run an ONNX model, behind one interface."""

from __future__ import annotations

import contextlib
import importlib.util
from collections.abc import Iterator, Sequence

import onnx

from reludiff.runtimes.adapters import ADAPTERS
from reludiff.runtimes.base import Runtime, RuntimeFailure
from reludiff.runtimes.builtin import Builtin
from reludiff.runtimes.feeds import Tensors
from reludiff.runtimes.isolated import Isolated
from reludiff.support.arrays import Floats
from reludiff.support.errors import InputError, check_positive, require

__all__ = [
    "NAMES",
    "PATIENCE",
    "Builtin",
    "Runtime",
    "RuntimeFailure",
    "general",
    "installed",
    "open_runtime",
    "opened",
]

NAMES = (Builtin.name, *ADAPTERS)
PATIENCE = 30.0


class _OnlyTflite(Isolated):
    runs_the_file = True

    def run(self, model: onnx.ModelProto, feeds: Tensors) -> list[Floats]:
        if not self.takes(model):
            raise InputError(
                f"{self.name} runs only TFLite files: name another runtime for the rest"
            )
        return super().run(model, feeds)


def installed(for_tflite: bool = False) -> list[str]:
    """Return the external runtimes that are here: for any graph, or else for TFLite files alone.

    onnx's reference is always one of the first kind.
    """
    fitting = (name for name, entry in ADAPTERS.items() if entry.only_tflite == for_tflite)
    return [name for name in fitting if importlib.util.find_spec(ADAPTERS[name].package)]


def general() -> str:
    """Return a runtime that runs any graph: onnxruntime if it is installed, else the reference."""
    return "onnxruntime" if "onnxruntime" in installed() else "reference"


def open_runtime(name: str | None = None, patience: float = PATIENCE) -> Runtime:
    """Return a runtime, to be used in a `with` block.

    Args:
        name: One of `NAMES`, or the user's own adapter as "module:function" or "file.py:function".
            None picks `general()`.
        patience: Seconds that loading a model, or running one sample, may take before it is a hang.
    """
    check_positive(patience, "a runtime's time limit")
    name = name or general()
    if name == Builtin.name:
        return Builtin()
    if name in ADAPTERS and not importlib.util.find_spec(ADAPTERS[name].package):
        require(ADAPTERS[name].package, ADAPTERS[name].extra)
    if name not in ADAPTERS and ":" not in name:
        raise InputError(
            f"there is no runtime {name!r}: choose from {', '.join(NAMES)}, "
            "or name your own as FILE.py:FUNCTION"
        )
    only_tflite = name in ADAPTERS and ADAPTERS[name].only_tflite
    return (_OnlyTflite if only_tflite else Isolated)(name, patience)


@contextlib.contextmanager
def opened(
    runtimes: Sequence[str | Runtime], patience: float = PATIENCE
) -> Iterator[list[Runtime]]:
    """Open the runtimes that are given by name, and close those, and only those, afterwards."""
    with contextlib.ExitStack() as stack:
        yield [
            r if isinstance(r, Runtime) else stack.enter_context(open_runtime(r, patience))
            for r in runtimes
        ]
