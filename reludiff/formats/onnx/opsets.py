"""Raising a model's opset, for nodes that its own lacks."""

from __future__ import annotations

import onnx

from reludiff.formats.onnx.graph import opset_of
from reludiff.support.errors import InputError


def with_opset(model: onnx.ModelProto, least: int, name: str) -> onnx.ModelProto:
    """Return the model at this opset or a later one. One that has it is returned as it is."""
    if opset_of(model) >= least:
        return model
    from onnx.version_converter import ConvertError, convert_version

    try:
        raised = convert_version(model, least)
    except (ConvertError, RuntimeError, onnx.shape_inference.InferenceError) as error:
        raise InputError(
            f"{name}: cannot raise it to opset {least}, which this format needs: {error}"
        ) from error
    needed = onnx.helper.find_min_ir_version_for([onnx.helper.make_opsetid("", least)])
    raised.ir_version = max(raised.ir_version, needed)
    return raised
