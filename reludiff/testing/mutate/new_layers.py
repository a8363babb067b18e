"""The layers that LA and MLA insert, with random attributes and weights."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import helper

from reludiff.testing.mutate.mutation import Mutation

_ACTIVATIONS = ("Relu", "Tanh", "Sigmoid", "LeakyRelu", "Elu", "Selu", "Softplus", "HardSigmoid")
_RECURRENT_OPTIONS: list[dict[str, Any]] = [{}, {"clip": 0.5}, {"direction": "reverse"}]
_WIDEST = 1024  # no layer with weights is put on a wider axis: it would dwarf the model


class Site:
    """The end of a growing chain of new nodes, and the shape of the tensor there."""

    def __init__(self, edit: Mutation, tensor: str) -> None:
        self._edit = edit
        self._pick = edit.pick
        self._opset = edit.graph.opset
        element, shape = edit.graph.types[tensor]
        self._dtype = helper.tensor_dtype_to_np_dtype(element)
        self._shape = list(shape)
        self.tensor = tensor
        self.added: list[str] = []

    def add_any(self) -> None:
        """Add one layer that keeps the shape."""
        rank = len(self._shape)
        channels, width = self._size(1) if rank > 1 else 0, self._size(-1)
        choices: list[Callable[[], None]] = [self._activation, self._softmax]
        if width:
            choices.append(lambda: self._dense(width))
        if self._opset >= 7 and channels:
            choices.append(self._batch_normalisation)
        if self._opset >= 7 and rank == 3 and width:
            choices.append(self._recurrent)
        if self._opset >= 7 and rank == 4 and channels:
            choices += [lambda: self._convolution(channels), self._pool, self._padded_pool]
        self._pick(choices)()

    def add_chain(self) -> None:
        """Change the width, add one to three layers, and change it back."""
        is_image = len(self._shape) == 4 and self._opset >= 7
        resize = self._convolution if is_image else self._dense
        size = self._size(1 if is_image else -1)
        if size:
            resize(self._pick(range(2, 17)))
        for _ in range(self._pick((1, 2, 3) if size else (2, 3))):
            self.add_any()
        if size:
            resize(size)

    def _size(self, axis: int) -> int:
        """Return an axis's length, or 0 if it is open or too long."""
        size = self._shape[axis]
        return size if isinstance(size, int) and size <= _WIDEST else 0

    def _add(self, operator: str, *constants: Any, **attributes: Any) -> None:
        names = [self._edit.constant(values) for values in constants]
        self.tensor = self._edit.add(operator, self.tensor, *names, **attributes)
        self.added.append(operator)

    def _random(self, *shape: int, fan_in: int = 1) -> Any:
        return self._edit.rng.normal(0, 1 / math.sqrt(fan_in), shape).astype(self._dtype)

    def _activation(self) -> None:
        self._add(self._pick(_ACTIVATIONS))

    def _softmax(self) -> None:
        rank = len(self._shape)
        axis = self._pick(range(min(1, rank - 1), rank))
        self._add(self._pick(("Softmax", "LogSoftmax")), axis=axis)

    def _dense(self, width: int) -> None:
        inputs = self._size(-1)
        self._add("MatMul", self._random(inputs, width, fan_in=inputs))
        if self._opset >= 7:  # Add broadcasts from then on
            self._add("Add", self._random(width, fan_in=100))
        self._shape[-1] = width

    def _batch_normalisation(self) -> None:
        channels = self._size(1)
        scale, variance = self._edit.rng.uniform(0.5, 1.5, (2, channels)).astype(self._dtype)
        shift, mean = self._random(2, channels, fan_in=100)
        self._add("BatchNormalization", scale, shift, mean, variance)

    def _convolution(self, channels: int) -> None:
        inputs = self._size(1)
        kernel, dilation = self._pick(((1, 1), (3, 1), (3, 2), (2, 1)))
        groups = self._pick((1, math.gcd(inputs, channels)))
        reach = dilation * (kernel - 1)
        shape = (channels, inputs // groups, kernel, kernel)
        self._add(
            "Conv",
            self._random(*shape, fan_in=math.prod(shape[1:])),
            self._random(channels, fan_in=100),
            kernel_shape=[kernel] * 2,
            dilations=[dilation] * 2,
            pads=[reach // 2] * 2 + [reach - reach // 2] * 2,
            group=groups,
        )
        self._shape[1] = channels

    def _pool(self) -> None:
        kernel = self._pick((2, 3))
        window = {"kernel_shape": [kernel] * 2, "pads": [(kernel - 1) // 2] * 2 + [kernel // 2] * 2}
        if self._pick((True, False)):
            self._add("MaxPool", **window)
        else:
            self._add("AveragePool", count_include_pad=self._pick((0, 1)), **window)

    def _padded_pool(self) -> None:
        self._add_with_list("Pad", "pads", [0, 0, 1, 1] * 2, an_input_from=11)
        self._add(self._pick(("MaxPool", "AveragePool")), kernel_shape=[3, 3])

    def _recurrent(self) -> None:
        units = self._size(-1)
        operator, gates = self._pick((("LSTM", 4), ("GRU", 3)))
        weights, recurrence = self._random(2, 1, gates * units, units, fan_in=units)
        biases = self._random(1, 2 * gates * units, fan_in=100)
        options = self._pick(_RECURRENT_OPTIONS)
        self._add(operator, weights, recurrence, biases, hidden_size=units, **options)
        self._add_with_list("Squeeze", "axes", [1], an_input_from=13)

    def _add_with_list(self, operator: str, key: str, items: list[int], an_input_from: int) -> None:
        """Add a node whose list of integers was an attribute until a certain opset."""
        if self._opset >= an_input_from:
            self._add(operator, np.array(items, np.int64))
        else:
            self._add(operator, **{key: items})
