"""Building small ONNX graphs, with no help from reludiff."""

import numpy as np
import onnx
from onnx import helper, numpy_helper


class Builder:
    """`g.Relu(g.x)` adds a node and gives its output. Arrays become initializers."""

    def __init__(self, shape, opset=19, dtype=np.float32, seed=0):
        self.x, self.opset, self.dtype = "x", opset, np.dtype(dtype)
        self.rng = np.random.default_rng(seed)
        code = helper.np_dtype_to_tensor_dtype(self.dtype)
        self.inputs = [helper.make_tensor_value_info("x", code, shape)]
        self.nodes, self.initializers = [], []

    def __getattr__(self, kind):
        def add(*operands, outputs=1, **attributes):
            name = f"{kind.lower()}{len(self.nodes)}"
            results = [f"{name}_{k}" for k in range(outputs)]
            inputs = [x if isinstance(x, str) else self.constant(x) for x in operands]
            self.nodes.append(helper.make_node(kind, inputs, results, name, **attributes))
            return results[0] if outputs == 1 else results

        return add

    def constant(self, values):
        """Python floats take the graph's type, and Python integers are int64."""
        array = np.asarray(values)
        if array.dtype == float and not isinstance(values, np.ndarray):
            array = array.astype(self.dtype)
        self.initializers.append(numpy_helper.from_array(array, f"c{len(self.initializers)}"))
        return self.initializers[-1].name

    def random(self, *shape):
        return np.asarray(self.rng.normal(size=shape), self.dtype)

    def positive(self, *shape):
        return np.asarray(self.rng.uniform(0.5, 2, shape), self.dtype)

    def normalised(self, x, channels, **attributes):
        statistics = (self.random(channels) for _ in range(3))
        return self.BatchNormalization(x, *statistics, self.positive(channels), **attributes)

    def model(self, *outputs):
        names = outputs or self.nodes[-1].output
        values = [onnx.ValueInfoProto(name=name) for name in names]
        graph = helper.make_graph(self.nodes, "test", self.inputs, values, self.initializers)
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)
