"""Looking into and cutting up any ONNX graph, whether or not it can be read as a Network."""

from reludiff.graphs.feeds import Tensors, feeds_for, flat
from reludiff.graphs.graph import Graph, label
from reludiff.graphs.layers import GraphLayer, layers_of

__all__ = ["Graph", "GraphLayer", "Tensors", "feeds_for", "flat", "label", "layers_of"]
