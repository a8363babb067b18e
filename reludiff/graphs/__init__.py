"""Looking into and cutting up any ONNX graph, whether or not it can be read as a Network."""

from reludiff.graphs.feeds import Tensors, feeds_for, flat
from reludiff.graphs.graph import Graph, label
from reludiff.graphs.layers import GraphLayer, weighted_layers

__all__ = ["Graph", "GraphLayer", "Tensors", "feeds_for", "flat", "label", "weighted_layers"]
