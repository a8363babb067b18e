"""Small TFLite files, float and quantised, and LiteRT's answers. Nothing here imports reludiff."""

import copy

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

SAME, VALID = 0, 1
RELU, RELU_N1_TO_1, RELU6 = 1, 2, 3
KERNELS = "BUILTIN_REF", "BUILTIN_WITHOUT_DEFAULT_DELEGATES", "AUTO"

_TABLES = {
    "CONV_2D": "Conv2D",
    "DEPTHWISE_CONV_2D": "DepthwiseConv2D",
    "AVERAGE_POOL_2D": "Pool2D",
    "MAX_POOL_2D": "Pool2D",
    "MEAN": "Reducer",
    "SUM": "Reducer",
    "REDUCE_MAX": "Reducer",
}
_CHANNEL_AXES = {"CONV_2D": 0, "DEPTHWISE_CONV_2D": 3, "FULLY_CONNECTED": 0}
_FIXED_GRIDS = {
    "SOFTMAX": (1 / 256, -128),
    "LOGISTIC": (1 / 256, -128),
    "TANH": (1 / 128, 0),
    "LOG_SOFTMAX": (1 / 16, 127),
}
_NEW_GRID = {
    *_CHANNEL_AXES,
    *("ADD", "SUB", "MUL", "MEAN", "SUM", "LEAKY_RELU", "PRELU", "HARD_SWISH", "ELU", "ABS"),
    *("RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1"),
}


class File:
    """A model as the schema's own objects. Tensors go by their numbers."""

    def __init__(self):
        self.graph = schema.SubGraphT(tensors=[], operators=[], inputs=[], outputs=[])
        buffers = [schema.BufferT()]
        self.model = schema.ModelT(3, [], [self.graph], buffers=buffers)

    def tensor(self, shape, dtype="float32", values=None, grid=None, axis=0):
        entry = schema.TensorT(list(shape), getattr(schema.TensorType, str(dtype).upper()))
        entry.name = f"t{len(self.graph.tensors)}"
        if values is not None:
            entry.buffer = len(self.model.buffers)
            data = np.ascontiguousarray(values, dtype).reshape(-1).view(np.uint8)
            self.model.buffers.append(schema.BufferT(data))
        if grid:
            scale, zero = np.broadcast_arrays(*map(np.atleast_1d, grid))
            entry.quantization = schema.QuantizationParametersT(
                scale=scale.tolist(), zeroPoint=zero.tolist(), quantizedDimension=axis
            )
        self.graph.tensors.append(entry)
        return len(self.graph.tensors) - 1

    def operator(self, kind, inputs, outputs, **options):
        code = getattr(schema.BuiltinOperator, kind)
        self.model.operatorCodes.append(schema.OperatorCodeT(min(code, 127), builtinCode=code))
        entry = schema.OperatorT(len(self.model.operatorCodes) - 1, list(inputs), list(outputs))
        if options:
            table = _TABLES.get(kind, kind.title().replace("_", "")) + "Options"
            entry.builtinOptionsType = getattr(schema.BuiltinOptions, table)
            entry.builtinOptions = getattr(schema, f"{table}T")(**options)
        self.graph.operators.append(entry)

    def content(self):
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())

    def save(self, path):
        path.write_bytes(self.content())
        return path


class Builder(File):
    """`g.RELU(g.x)` adds a float operator, whose result becomes the output. LiteRT finds shapes."""

    def __init__(self, shape, seed=0):
        super().__init__()
        self.rng = np.random.default_rng(seed)
        self.x = self.tensor(shape)
        self.graph.inputs, self.steps, self.values = [self.x], [], {}

    def __getattr__(self, kind):
        if not kind.isupper():
            raise AttributeError(kind)

        def add(*operands, outputs=1, dtype="float32", **options):
            inputs = [x if type(x) is int else self.constant(x) for x in operands]
            self.graph.outputs = results = [self.tensor([], dtype) for _ in range(outputs)]
            self.operator(kind, inputs, results, **options)
            self.steps.append((kind, inputs, results, options))
            interpreter = started(self.content())
            interpreter.invoke()
            for number in results:
                self.graph.tensors[number].shape = interpreter.get_tensor(number).shape
            return results[0] if outputs == 1 else results

        return add

    def constant(self, values):
        """Python's own numbers, in a list, are stored in 32 bits."""
        array = np.asarray(values)
        array = array.astype(
            {"float64": "float32", "int64": "int32"}.get(array.dtype.name, array.dtype)
        )
        number = self.tensor(array.shape, array.dtype, array)
        self.values[number] = array
        return number

    def random(self, *shape):
        return np.float32(self.rng.normal(size=shape))

    def with_weights(self, change):
        """A copy whose float constants have gone through `change`."""
        other = copy.deepcopy(self)
        for number, values in other.values.items():
            if values.dtype == np.float32:
                other.values[number] = values = np.float32(change(values))
                buffer = other.model.buffers[other.graph.tensors[number].buffer]
                buffer.data = values.reshape(-1).view(np.uint8)
        return other


def quantised(g, rows, dtype="int8", per_channel=True, float_ends=False, simulated=False):
    """Return a builder's model in integers, with ranges from some inputs, as the converter does.

    With `simulated`, each operator computes in float32 on dequantised operands, and only QUANTIZE
    rounds. That is the model as written.
    """
    return _Converter(g, rows, dtype, per_channel, simulated).converted(float_ends or simulated)


class _Converter:
    def __init__(self, g, rows, dtype, per_channel, simulated):
        self.g, self.dtype, self.per_channel, self.simulated = g, dtype, per_channel, simulated
        self.file, self.shift = File(), 128 * (dtype == "uint8")
        self.seen = all_tensors(g.content(), rows)
        self.numbers, self.grids = {}, {}

    def converted(self, float_ends):
        g, file = self.g, self.file
        self.grids[g.x] = self.range_of(self.seen[g.x])
        if float_ends:
            file.graph.inputs = [file.tensor(self.shape(g.x))]
            self.numbers[g.x] = self.changed("QUANTIZE", file.graph.inputs[0], self.grids[g.x])
        else:
            self.numbers[g.x] = file.tensor(self.shape(g.x), self.dtype, grid=self.grids[g.x])
            file.graph.inputs = [self.numbers[g.x]]
        for step in g.steps:
            self.add(*step)
        ends = [self.numbers[number] for number in g.graph.outputs]
        file.graph.outputs = [self.changed("DEQUANTIZE", y) for y in ends] if float_ends else ends
        return file

    def add(self, kind, inputs, results, options):
        first = next(self.grids[number] for number in inputs if number in self.grids)
        grid = self.range_of(self.seen[results[0]]) if kind in _NEW_GRID else first
        if kind in _FIXED_GRIDS:
            grid = _FIXED_GRIDS[kind][0], _FIXED_GRIDS[kind][1] + self.shift
        if kind in _CHANNEL_AXES:
            operands = [self.operand(inputs[0]), *self.parameters(kind, first[0], *inputs[1:])]
        else:
            shared = None if kind in _NEW_GRID or kind in _FIXED_GRIDS else grid
            operands = [self.operand(number, shared) for number in inputs]
        stored = ("float32", None, None) if self.simulated else (self.dtype, None, grid)
        outputs = [self.file.tensor(self.shape(number), *stored) for number in results]
        self.file.operator(kind, operands, outputs, **options)
        for number, y in zip(results, outputs, strict=True):
            self.grids[number] = grid
            self.numbers[number] = self.changed("QUANTIZE", y, grid) if self.simulated else y

    def operand(self, number, grid=None):
        values = self.g.values.get(number)
        if values is not None and values.dtype != np.float32:
            return self.file.tensor(values.shape, values.dtype, values)
        if values is not None:
            return self.constant(values, self.dtype, grid or self.range_of(values))
        x = self.numbers[number]
        x = x if grid in (None, self.grids[number]) else self.changed("QUANTIZE", x, grid)
        return self.changed("DEQUANTIZE", x) if self.simulated else x

    def parameters(self, kind, input_scale, weights, bias=-1):
        values, axis = self.g.values[weights], _CHANNEL_AXES[kind]
        others = tuple(k for k in range(values.ndim) if k != axis) if self.per_channel else None
        grid = np.float32(np.abs(values).max(others) / 127), 0
        grid = self.range_of(values) if self.shift else grid
        stored = self.constant(values, self.dtype, grid, axis)
        if bias < 0:
            return [stored, bias]
        steps = np.float32(input_scale) * np.float32(grid[0])
        return [stored, self.constant(self.g.values[bias], "int32", (steps, 0))]

    def constant(self, values, dtype, grid, axis=0):
        scale = np.reshape(np.float32(grid[0]), (-1, *[1] * (values.ndim - axis - 1)))
        whole = np.iinfo(dtype)
        integers = np.clip(np.rint(values / scale).astype(float) + grid[1], whole.min, whole.max)
        if self.simulated:
            return self.file.tensor(values.shape, values=np.float32(integers - grid[1]) * scale)
        return self.file.tensor(values.shape, dtype, integers, grid, axis)

    def changed(self, kind, x, grid=None):
        y = self.file.tensor(
            self.file.graph.tensors[x].shape, self.dtype if grid else "float32", None, grid
        )
        self.file.operator(kind, [x], [y])
        return y

    def shape(self, number):
        return self.g.graph.tensors[number].shape

    def range_of(self, values):
        least, most = min(values.min(), 0), max(values.max(), 1e-3)
        scale = float(np.float32((most - least) / 255))
        return scale, round(-least / scale) - 128 + self.shift


def started(content, kernels=KERNELS[0], **settings):
    resolver = getattr(OpResolverType, kernels)
    interpreter = Interpreter(
        model_content=content, num_threads=1, experimental_op_resolver_type=resolver, **settings
    )
    interpreter.allocate_tensors()
    return interpreter


def run(content, rows, kernels=KERNELS[0]):
    """Return a file's flat outputs for each flat input, both in real units."""
    interpreter = started(content, kernels)
    outputs = interpreter.get_output_details()
    results = [[_real(it, y).ravel() for y in outputs] for it in _invoked(interpreter, rows)]
    return np.array([np.concatenate(row) for row in results])


def all_tensors(content, rows):
    """Return each tensor of the reference kernels by number, as (rows, *shape) in real units."""
    interpreter = started(content, experimental_preserve_all_tensors=True)
    tensors = [each for each in interpreter.get_tensor_details() if each["name"]]
    values = [[_real(it, each) for each in tensors] for it in _invoked(interpreter, rows)]
    return {each["index"]: np.array(column) for each, *column in zip(tensors, *values, strict=True)}


def _invoked(interpreter, rows):
    (place,) = interpreter.get_input_details()
    (scale, zero), dtype = place["quantization"], place["dtype"]
    for row in np.float32(rows):
        if scale:
            row = np.clip(np.rint(row / scale) + zero, np.iinfo(dtype).min, np.iinfo(dtype).max)
        interpreter.set_tensor(place["index"], row.reshape(place["shape"]).astype(dtype))
        interpreter.invoke()
        yield interpreter


def _real(interpreter, place):
    values, (scale, zero) = interpreter.get_tensor(place["index"]), place["quantization"]
    return (values.astype(float) - zero) * scale if scale else values.astype(float)
