"""TFLite's operators as ONNX nodes, one family to a module. Importing them fills the table."""

from reludiff.formats.tflite.operators import entrywise, layers, layout

__all__ = ["entrywise", "layers", "layout"]
