"""Stored tensors, their types, and the limits on size."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
import onnx
from onnx import helper, numpy_helper

from reludiff.support.errors import InputError

Array: TypeAlias = "np.ndarray[Any, np.dtype[Any]]"
DType: TypeAlias = "np.dtype[Any]"
Shape: TypeAlias = tuple[int, ...]

MAX_NEURONS = 1 << 24  # in one tensor that depends on the input
MAX_ENTRIES = 1 << 27  # in one constant, or in one node's table of inputs
MAX_TOTAL_ENTRIES = 1 << 29  # in all that is computed while one model is read

FLOAT_TYPES = ("float64", "float32", "float16", "bfloat16")
# How NumPy reports shapes, axes and types that do not fit. InputError is a ValueError.
MISFITS = (ValueError, IndexError, TypeError, OverflowError, ZeroDivisionError)


def check_size(shape: Iterable[int], limit: int = MAX_ENTRIES) -> int:
    """Return how many entries a shape has. Call this before anything of that shape is made."""
    dims = [int(dim) for dim in shape]
    if any(dim < 0 for dim in dims):
        raise InputError(f"the shape {dims} has a negative size")
    if math.prod(max(dim, 1) for dim in dims) > limit:
        raise InputError(f"the shape {dims} is larger than the limit of {limit:,} entries")
    return math.prod(dims)


def numpy_type(code: int) -> DType:
    """Return the NumPy type for one of ONNX's type codes."""
    try:
        dtype = np.dtype(helper.tensor_dtype_to_np_dtype(code))
    except KeyError:
        raise InputError(f"{code} is not the code of a tensor type") from None
    # Old releases of onnx give float32 for bfloat16, which would hide a rounding.
    if dtype.kind in "Oc" or helper.np_dtype_to_tensor_dtype(dtype) != code:
        raise InputError(f"the type {onnx.TensorProto.DataType.Name(code)} is not supported")
    return dtype


def is_float(dtype: DType) -> bool:
    """Whether networks can compute in this type."""
    return dtype.name in FLOAT_TYPES


def to_array(tensor: onnx.TensorProto | onnx.SparseTensorProto) -> Array:
    """Return a stored tensor's values. This never opens a file."""
    check_size(tensor.dims)
    if isinstance(tensor, onnx.SparseTensorProto):
        return _from_sparse(tensor)
    if tensor.data_location == onnx.TensorProto.EXTERNAL:
        raise InputError(
            f"the tensor {tensor.name!r} is kept in another file: give the model's path instead"
        )
    dtype = numpy_type(tensor.data_type)
    try:
        return numpy_helper.to_array(tensor).astype(dtype, copy=False)
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(f"the tensor {tensor.name!r} is damaged: {error}") from error


def _from_sparse(tensor: onnx.SparseTensorProto) -> Array:
    values, indices = to_array(tensor.values), to_array(tensor.indices)
    dense = np.zeros(tuple(tensor.dims), values.dtype)
    where = tuple(indices.T) if indices.ndim == 2 else np.unravel_index(indices, dense.shape)
    dense[where] = values
    return dense
