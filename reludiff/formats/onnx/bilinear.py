"""Products of two tensors that both depend on the input."""

from __future__ import annotations

import math

import numpy as np

from reludiff.formats.onnx.builder import Builder, Signal
from reludiff.formats.onnx.tensors import Shape
from reludiff.network import Product, Square
from reludiff.support.arrays import Indices

MAX_PRODUCTS = 1 << 23  # in one model


def entrywise_product(builder: Builder, a: Signal, b: Signal) -> Signal:
    """Return a * b, with broadcasting."""
    places = _products(builder, builder.places(a), builder.places(b))
    return Signal(places.ravel(), places.shape, a.dtype)


def matrix_product(builder: Builder, a: Signal, b: Signal, shape: Shape) -> Signal:
    """Return a @ b, which has this shape: a stage of all the products, and open sums of them."""
    left, right = np.atleast_2d(builder.places(a)), builder.places(b)
    columns = right[None] if right.ndim == 1 else right.swapaxes(-1, -2)
    places = _products(builder, left[..., :, None, :], columns[..., None, :, :])
    taps = places.reshape(math.prod(shape), -1)
    rows = np.arange(len(taps))
    return Signal(
        builder.weighted(np.ones(taps.shape[1])[None], taps, 0 * rows, rows), shape, a.dtype
    )


def _products(builder: Builder, left: Indices, right: Indices) -> Indices:
    """Return the places of left * right. Each factor is read once, and a zero makes no product."""
    shape = np.broadcast_shapes(left.shape, right.shape)
    builder.spend(math.prod(shape), "products of two computed values", MAX_PRODUCTS)
    pairs = np.stack(np.broadcast_arrays(left, right), axis=-1)
    counts = (pairs >= 0).all(axis=-1)
    places = np.full(shape, -1)
    if counts.any():
        pairs = pairs[counts]
        if np.array_equal(pairs[:, 0], pairs[:, 1]):
            places[counts] = builder.selected(pairs[:, 0], Square())
        else:
            factors, numbers = np.unique(pairs, return_inverse=True)
            places[counts] = builder.selected(factors, Product(numbers))
    return places
