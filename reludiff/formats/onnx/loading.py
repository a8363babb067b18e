"""Reading an ONNX file, with its external data, from a source that is not trusted."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator

import onnx

from reludiff.support import files
from reludiff.support.errors import InputError


def read_model(path: files.PathLike) -> onnx.ModelProto:
    """Return the model in a file, gzipped or not, with all its tensors in memory.

    Any graph is accepted. External data must lie in the model's folder or below it.
    """
    content = files.read_bytes(path)
    model = _parse(content, path)
    room = files.MAX_FILE_BYTES - len(content)
    for tensor in _tensors(model):
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            try:
                if files.is_stream(path):
                    raise InputError("a pipe has no folder: give the model by its path")
                data = _external_data(tensor, os.path.dirname(path), room)
            except (OSError, ValueError) as error:
                cause = error.strerror if isinstance(error, OSError) else error
                raise InputError(
                    f"{path}: cannot read the external data of tensor {tensor.name!r} "
                    f"from {_entries(tensor).get('location')!r}: {cause}"
                ) from error
            room -= len(data)
            tensor.raw_data = data
            tensor.ClearField("data_location")
            tensor.ClearField("external_data")
    return model


def _parse(content: bytes, path: files.PathLike) -> onnx.ModelProto:
    from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]

    if content.startswith(b"version https://git-lfs"):
        raise InputError(f"{path}: this is a Git LFS pointer, not the model: run `git lfs pull`")
    model = onnx.ModelProto()
    try:
        model.ParseFromString(content)
    except (DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: this is not an ONNX model, or it is cut short") from error
    if not model.graph.output:
        raise InputError(f"{path}: this is not an ONNX model: it has no graph with an output")
    return model


def _entries(tensor: onnx.TensorProto) -> dict[str, str]:
    return {entry.key: entry.value for entry in tensor.external_data}


def _external_data(tensor: onnx.TensorProto, folder: str, room: int) -> bytes:
    entries = _entries(tensor)
    root = os.path.realpath(folder)
    target = os.path.realpath(os.path.join(root, str(entries.get("location", ""))))
    if os.path.commonpath([root, target]) != root:
        raise InputError("it lies outside the model's folder")
    if not os.path.isfile(target):
        raise InputError("there is no such file beside the model")
    with open(target, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        offset = int(entries.get("offset", 0))
        length = int(entries.get("length", size - offset))
        if not 0 <= offset <= offset + length <= size:
            raise InputError(f"the file has {size:,} bytes, not {length:,} from byte {offset:,}")
        if length > room:
            raise InputError(f"the model is over the limit of {files.MAX_FILE_BYTES:,} bytes")
        file.seek(offset)
        return file.read(length)


def _tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    """Yield every stored tensor. The parser has already limited how deep graphs nest."""
    yield from _in_graph(model.graph)
    for function in model.functions:
        yield from _in_attributes(function.attribute_proto)
        for node in function.node:
            yield from _in_attributes(node.attribute)
    for training in model.training_info:
        yield from _in_graph(training.initialization)
        yield from _in_graph(training.algorithm)


def _in_graph(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    yield from graph.initializer
    for sparse in graph.sparse_initializer:
        yield from (sparse.values, sparse.indices)
    for node in graph.node:
        yield from _in_attributes(node.attribute)


def _in_attributes(attributes: Iterable[onnx.AttributeProto]) -> Iterator[onnx.TensorProto]:
    for attribute in attributes:
        yield from (attribute.t, *attribute.tensors)
        for sparse in (attribute.sparse_tensor, *attribute.sparse_tensors):
            yield from (sparse.values, sparse.indices)
        for graph in (attribute.g, *attribute.graphs):
            yield from _in_graph(graph)
