"""The parts of a graph that count: its opset, real inputs, compared outputs and live nodes."""

from __future__ import annotations

import graphlib
import itertools
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import onnx

from reludiff.formats.onnx.tensors import DType, Shape, is_float, numpy_type, to_array
from reludiff.support.errors import InputError

OLDEST_OPSET = 6
NEWEST_OPSET = 29
MAX_NODES = 100_000
MAX_OUTPUTS = 1000

STANDARD_DOMAINS = ("", "ai.onnx")
_WHOLE_TYPES = ("int32", "int64", "bool")  # narrower integers are read through a quantiser
_LONGEST_LABEL_PATH = 32
_PASSING_ON = ("Identity", "ai.onnx.ml.ZipMap")
_CLASSIFIER = "ai.onnx.ml.LinearClassifier"  # it gives the class, and then the scores
_KEEPING_A_CLASS = ("Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze")
_NAMING_A_CLASS = ("Identity", "Cast", "Reshape", "ai.onnx.ml.ArrayFeatureExtractor")


def kind_of(node: onnx.NodeProto) -> str:
    """Return a node's operator, with its domain unless that is the standard one."""
    return f"{node.op_type}" if node.domain in STANDARD_DOMAINS else f"{node.domain}.{node.op_type}"


def opset_of(model: onnx.ModelProto) -> int:
    """Return the version of the standard operators that a model uses."""
    versions = {entry.version for entry in model.opset_import if entry.domain in STANDARD_DOMAINS}
    if len(versions) != 1:
        raise InputError("it does not state one opset; the file may be cut short")
    if min(versions) < OLDEST_OPSET:
        raise InputError(f"its opset is {min(versions)}; the oldest supported is {OLDEST_OPSET}")
    return int(min(versions))


def may_have_changed(kind: str, opset: int) -> bool:
    """Whether an operator may mean something else in `opset` than in those that we know."""
    if opset <= NEWEST_OPSET:
        return False
    known = opset <= onnx.defs.onnx_opset_version()
    return not known or onnx.defs.get_schema(kind, opset).since_version > NEWEST_OPSET


def stored_tensors(graph: onnx.GraphProto) -> dict[str, onnx.TensorProto | onnx.SparseTensorProto]:
    """Return the initializers by name."""
    stored: dict[str, onnx.TensorProto | onnx.SparseTensorProto] = {}
    stored.update((tensor.name, tensor) for tensor in graph.initializer)
    stored.update((tensor.values.name, tensor) for tensor in graph.sparse_initializer)
    if len(stored) < len(graph.initializer) + len(graph.sparse_initializer):
        raise InputError("two of its initializers have the same name")
    return stored


def real_inputs(graph: onnx.GraphProto) -> dict[str, tuple[Shape, DType]]:
    """Return the inputs that are not initializers. An open first dimension becomes 1."""
    stored = stored_tensors(graph)
    inputs = {value.name: _declared(value) for value in graph.input if value.name not in stored}
    if not inputs:
        raise InputError("its graph has no input")
    return inputs


def final_choice(graph: onnx.GraphProto) -> onnx.NodeProto | None:
    """Return the ArgMax or ArgMin whose result is a graph's only output, if there is one."""
    if len(graph.output) != 1:
        return None
    producers = {name: node for node in graph.node for name in node.output}
    node = producers.get(_origin(producers, graph.output[0].name, _KEEPING_A_CLASS))
    return node if node and kind_of(node) in ("ArgMax", "ArgMin") and node.input else None


def compared_outputs(graph: onnx.GraphProto) -> list[str]:
    """Return the outputs, less any class label that only names the largest of another output."""
    if not 0 < len(graph.output) <= MAX_OUTPUTS:
        raise InputError(f"its graph must have 1 to {MAX_OUTPUTS:,} outputs")
    producers = {name: node for node in graph.node for name in node.output}
    origin = partial(_origin, producers)

    def is_label(name: str) -> bool:
        node = producers.get(label := origin(name, _NAMING_A_CLASS))
        if node is not None and kind_of(node) == _CLASSIFIER and label == node.output[0]:
            return not scores.isdisjoint(node.output[1:])
        if node is None or kind_of(node) != "ArgMax" or not node.input:
            return False
        ranked = origin(node.input[0], _PASSING_ON)
        if (
            any(each.name == "axis" and each.i == 1 for each in node.attribute)
            and ranked not in scores
        ):
            return any(_logits_of(graph, producers, y) == ranked for y in scores)
        return ranked in scores

    paths = (_PASSING_ON, (*_PASSING_ON, "ai.onnx.ml.Normalizer"))
    scores = {origin(value.name, through) for value in graph.output for through in paths}
    return [value.name for value in graph.output if not is_label(value.name)]


def live_nodes(graph: onnx.GraphProto, outputs: Sequence[str]) -> list[int]:
    """Return the numbers of the nodes that the outputs need, each after those that it reads."""
    if len(graph.node) > MAX_NODES:
        raise InputError(f"its graph has more than the limit of {MAX_NODES:,} nodes")
    producers = _producers(graph)
    needs: dict[int, list[int]] = {}
    waiting = [producers[name] for name in outputs if name in producers]
    while waiting:
        number = waiting.pop()
        if number not in needs:
            reads = names_read(graph.node[number])
            needs[number] = [producers[name] for name in reads if name in producers]
            waiting += needs[number]
    if all(earlier < number for number, needed in needs.items() for earlier in needed):
        return sorted(needs)
    try:
        return list(graphlib.TopologicalSorter(needs).static_order())
    except graphlib.CycleError:
        raise InputError("its graph has a cycle") from None


def names_read(node: onnx.NodeProto) -> Iterator[str]:
    """Yield the tensors that a node reads, in its sub-graphs too."""
    yield from node.input
    for graph in bodies(node):
        yield from (value.name for value in graph.output)
        for inner in graph.node:
            yield from names_read(inner)


def bodies(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    """Return a node's sub-graphs, such as the branches of an If."""
    return [graph for each in node.attribute for graph in (each.g, *each.graphs) if graph.output]


def all_nodes(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """Return a graph's nodes, and after them those of its sub-graphs."""
    inner = (all_nodes(body) for node in graph.node for body in bodies(node))
    return [*graph.node, *itertools.chain.from_iterable(inner)]


def _logits_of(graph: onnx.GraphProto, producers: dict[str, onnx.NodeProto], name: str) -> str:
    """Return the tensor whose rows' order these probabilities keep, or else nothing.

    scikit-learn's float64 classifiers take its Softmax or Sigmoid, and divide by each row's sum.
    """

    def is_along_rows(node: onnx.NodeProto) -> bool:
        given = [to_array(x).tolist() for x in graph.initializer if x.name in node.input[1:]]
        given += [[*each.ints] or [each.i] for each in node.attribute if each.name[:2] == "ax"]
        drops_axis = any(each.name == "keepdims" and not each.i for each in node.attribute)
        return not drops_axis and given in ([[1]], [[-1]], *[[]] * (node.op_type != "ReduceSum"))

    node = producers.get(name)
    if node and kind_of(node) == "Div" and node.input and (total := producers.get(node.input[-1])):
        is_sum = kind_of(total) == "ReduceSum" and total.input and is_along_rows(total)
        if is_sum and _origin(producers, total.input[0], ["Abs"]) == node.input[0]:
            node = producers.get(node.input[0])
    keeps_order = node and kind_of(node) in ("Softmax", "Sigmoid") and is_along_rows(node)
    return node.input[0] if node and keeps_order and node.input else ""


def _origin(producers: dict[str, onnx.NodeProto], name: str, through: Sequence[str]) -> str:
    """Follow a tensor back through nodes of these kinds."""
    for _ in range(_LONGEST_LABEL_PATH):
        node = producers.get(name)
        if node is None or kind_of(node) not in through or not node.input:
            break
        name = node.input[-1 if node.op_type == "ArrayFeatureExtractor" else 0]
    return name


def _producers(graph: onnx.GraphProto) -> dict[str, int]:
    given = {value.name for value in graph.input} | stored_tensors(graph).keys()
    producers: dict[str, int] = {}
    for number, node in enumerate(graph.node):
        for name in filter(None, node.output):
            if name in producers or name in given:
                raise InputError(f"the tensor {name!r} is defined twice")
            producers[name] = number
    return producers


def _declared(value: onnx.ValueInfoProto) -> tuple[Shape, DType]:
    declared = value.type.tensor_type
    if not declared.HasField("shape"):
        raise InputError(f"its input {value.name!r} is not a tensor of a stated shape")
    is_text = declared.elem_type == onnx.TensorProto.STRING
    dtype = np.dtype(object) if is_text else numpy_type(declared.elem_type)
    if not (is_text or is_float(dtype) or dtype.name in _WHOLE_TYPES):
        raise InputError(f"its input {value.name!r} takes {dtype.name}, not floating-point numbers")
    for axis, dim in enumerate(declared.shape.dim):
        if axis > 0 and dim.dim_value < 1:
            raise InputError(
                f"axis {axis} of its input {value.name!r} has no fixed size: let a sample fix it, "
                "with --center or reludiff.load(path, example), or export the model with at most "
                "the first axis dynamic"
            )
    return tuple(max(dim.dim_value, 1) for dim in declared.shape.dim), dtype
