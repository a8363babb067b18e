"""ONNX models: reading them safely, turning them into networks, and writing networks."""

from reludiff.formats.onnx.loading import read_model
from reludiff.formats.onnx.reader import from_model
from reludiff.formats.onnx.writer import to_model

__all__ = ["from_model", "read_model", "to_model"]
