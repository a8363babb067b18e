"""A ResNet-18 that was trained on ImageNet, as ONNX. Its weights come from Hugging Face."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from benchmarks.version import digest_of
from reludiff.support.errors import require
from reludiff.support.files import write_bytes

MODEL = "timm/resnet18.a1_in1k"
INPUT_SHAPE = (1, 3, 224, 224)

_BATCH_NORM_EPSILON = 1e-5


def resnet18(fp16_weights: bool = False) -> Path:
    """Return the file, from Hugging Face's cache of assets. It takes a normalised image."""
    hub = require("huggingface_hub", "benchmarks")
    weights = Path(hub.hf_hub_download(MODEL, "model.safetensors"))
    version = f"{weights.parent.name[:16]}-{digest_of(Path(__file__))}"  # its commit, and our code
    folder = hub.cached_assets_path("reludiff", subfolder=version)
    path = folder / ("resnet18_w16.onnx" if fp16_weights else "resnet18.onnx")
    if not path.exists():
        tensors = require("safetensors.numpy", "benchmarks").load_file(weights)
        model = _Builder(tensors, np.float16 if fp16_weights else np.float32).model()
        write_bytes(path, model.SerializeToString())
    return path


class _Builder:
    """Writes the graph as PyTorch exports it, with each batch norm folded into its convolution."""

    def __init__(self, tensors: Mapping[str, np.ndarray], precision: type) -> None:
        self._tensors, self._precision = tensors, precision
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def model(self) -> onnx.ModelProto:
        x = self._node("Relu", self._convolution("image", "conv1", "bn1", stride=2))
        x = self._node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        for group in range(1, 5):
            x = self._block(x, f"layer{group}.0", stride=1 if group == 1 else 2)
            x = self._block(x, f"layer{group}.1", stride=1)
        x = self._node("Flatten", self._node("GlobalAveragePool", x))
        head = [self._constant(name, self._tensors[name]) for name in ("fc.weight", "fc.bias")]
        self._nodes.append(helper.make_node("Gemm", [x, *head], ["logits"], "fc", transB=1))
        image, logits = (
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
            for name, shape in (("image", INPUT_SHAPE), ("logits", (1, 1000)))
        )
        graph = helper.make_graph(self._nodes, "resnet18", [image], [logits], self._constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)

    def _block(self, x: str, name: str, stride: int) -> str:
        y = self._node("Relu", self._convolution(x, f"{name}.conv1", f"{name}.bn1", stride))
        y = self._convolution(y, f"{name}.conv2", f"{name}.bn2", stride=1)
        if stride > 1:
            x = self._convolution(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return self._node("Relu", self._node("Add", y, x))

    def _convolution(self, x: str, name: str, norm: str, stride: int) -> str:
        gain, shift, mean, variance = (
            self._tensors[f"{norm}.{part}"].astype(np.float64)
            for part in ("weight", "bias", "running_mean", "running_var")
        )
        scale = gain / np.sqrt(variance + _BATCH_NORM_EPSILON)
        kernel = self._tensors[f"{name}.weight"] * scale[:, None, None, None]
        size = kernel.shape[-1]
        weight = self._constant(f"{name}.weight", kernel)
        bias = self._constant(f"{name}.bias", shift - mean * scale)
        window = {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [size // 2] * 4}
        return self._node("Conv", x, weight, bias, **window)

    def _constant(self, name: str, values: np.ndarray) -> str:
        rounded = values.astype(np.float32).astype(self._precision).astype(np.float32)
        self._constants.append(numpy_helper.from_array(rounded, name))
        return name

    def _node(self, operator: str, *inputs: str, **attributes: object) -> str:
        name = f"{operator.lower()}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name
