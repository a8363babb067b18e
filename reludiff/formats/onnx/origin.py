"""The TFLite file that a graph was translated from. It travels along, for LiteRT to run."""

from __future__ import annotations

import base64

import onnx

_KEY = "reludiff.tflite"


def with_origin(model: onnx.ModelProto, content: bytes) -> onnx.ModelProto:
    """Attach a file's content to a model, and return that model."""
    model.metadata_props.add(key=_KEY, value=base64.b64encode(content).decode())
    return model


def has_origin(model: onnx.ModelProto) -> bool:
    return any(entry.key == _KEY for entry in model.metadata_props)


def origin_of(model: onnx.ModelProto) -> bytes | None:
    """Return the content. The graph may have been cut or changed since."""
    found = (base64.b64decode(entry.value) for entry in model.metadata_props if entry.key == _KEY)
    return next(found, None)


def drop_origin(model: onnx.ModelProto) -> None:
    for k in reversed(range(len(model.metadata_props))):
        if model.metadata_props[k].key == _KEY:
            del model.metadata_props[k]
