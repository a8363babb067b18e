"""TFLite models, which are read by translating them to ONNX graphs."""

from reludiff.formats.tflite.reader import read_tflite, translated

__all__ = ["read_tflite", "translated"]
