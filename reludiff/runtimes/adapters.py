"""The external runtimes. An adapter loads a model and returns the function that runs it."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple, TypeAlias

import onnx

from reludiff.formats.onnx.editor import Graph
from reludiff.runtimes.litert import load_litert
from reludiff.support.arrays import Floats
from reludiff.support.errors import require

Session: TypeAlias = Callable[[dict[str, Floats]], Sequence[Floats]]
Adapter: TypeAlias = Callable[[onnx.ModelProto], Session]


def load_onnxruntime(model: onnx.ModelProto, optimise: bool = True) -> Session:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    ort = require("onnxruntime", "runtimes")
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    if not optimise:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return partial(session.run, None)


def load_reference(model: onnx.ModelProto) -> Session:
    from onnx.reference import ReferenceEvaluator

    evaluator: Any = ReferenceEvaluator(model)
    return partial(evaluator.run, None)


def load_tract(model: onnx.ModelProto) -> Session:
    tract = require("tract", "runtimes")
    graph = Graph(model)

    @cache
    def compiled(facts: tuple[str, ...]) -> Any:
        """tract reads files only, and wants every input's shape before it will run."""
        with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
            file.write(model.SerializeToString())
            file.flush()
            loaded = tract.onnx().load(file.name)
        for k, fact in enumerate(facts):
            loaded.set_input_fact(k, fact)
        for k in range(len(graph.outputs)):
            loaded.set_output_fact(k, None)
        return loaded.into_model().into_runnable()

    def run(feeds: dict[str, Floats]) -> list[Floats]:
        values = [feeds[value.name] for value in graph.inputs]
        results = compiled(tuple(map(_tract_fact, values))).run(values)
        return [result.to_numpy().copy() for result in results]

    return run


def _tract_fact(value: Floats) -> str:
    element = "bool" if value.dtype == bool else f"{value.dtype.kind}{8 * value.itemsize}"
    return ",".join([*map(str, value.shape), element])


class Entry(NamedTuple):
    package: str
    load: Adapter
    extra: str = "runtimes"
    only_tflite: bool = False


ADAPTERS = {
    "onnxruntime": Entry("onnxruntime", load_onnxruntime),
    "onnxruntime-unoptimised": Entry("onnxruntime", partial(load_onnxruntime, optimise=False)),
    "reference": Entry("onnx", load_reference),
    "tract": Entry("tract", load_tract),
    "litert": Entry("ai_edge_litert", load_litert, "litert", True),
    "litert-reference": Entry(
        "ai_edge_litert", partial(load_litert, resolver="BUILTIN_REF"), "litert", True
    ),
}
