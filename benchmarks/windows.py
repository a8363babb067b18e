"""The pass on windows by itself, on random chains of 3x3 convolutions."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from threadpoolctl import threadpool_limits

from benchmarks.tools import median_seconds
from reludiff.claim.query import make_query
from reludiff.claim.question import HowFar
from reludiff.claim.region import Box
from reludiff.engine._native import kernels
from reludiff.engine.problem import Problem, Settings, make_problem
from reludiff.engine.search.local import bound_once
from reludiff.network import Activation, Dense, Network, Relu, Stage, Stencil, Term
from reludiff.transforms.truncate import truncate

_MATRIX_SIZE = 1024

# The side, the channels and the depth; then ten times the pixels, the channels and the depth.
_SHAPES = ((16, 8, 4), (51, 8, 4), (16, 80, 4), (16, 8, 40))


def chain(side: int, channels: int, depth: int, activation: Activation | None) -> Network:
    """Convolutions that keep the image's size, and a matrix to four outputs."""
    rng, area, stages = np.random.default_rng(0), side * side, []
    for k in range(depth):
        image = np.arange((channels if k else 3) * area).reshape(-1, side, side)
        padded = np.pad(image, [(0, 0), (1, 1), (1, 1)], constant_values=-1)
        taps = sliding_window_view(padded, (3, 3), (1, 2)).transpose(1, 2, 0, 3, 4)
        fan_in = 9 * len(image)
        weights = rng.normal(0, (2 / fan_in) ** 0.5, (channels, fan_in))
        kernel_of, taps_of = np.divmod(np.arange(channels * area), area)
        stencil = Stencil(weights, taps.reshape(area, -1), kernel_of, taps_of, image.size)
        stages.append(Stage((Term(k, stencil),), np.zeros(channels * area), activation))
    head = Dense(rng.normal(0, (channels * area) ** -0.5, (4, channels * area)))
    return Network(3 * area, (*stages, Stage((Term(depth, head),), np.zeros(4))))


def against_fp16(network: Network, radius: float) -> Problem:
    x = np.random.default_rng(0).random(network.input_size)
    query = make_query(network, truncate(network), Box(x - radius, x + radius), HowFar(), {})
    return make_problem(query, "auto")


def scaling_rows() -> Iterator[tuple[object, ...]]:
    first = None
    for side, channels, depth in _SHAPES:
        network = chain(side, channels, depth, Relu())
        once = partial(bound_once, against_fp16(network, 1e-5), Settings(depth=0))
        bound, seconds = once()[1].max(), median_seconds({"pass": once}, 1)["pass"]
        first = first or seconds
        name = f"{side}x{side}, {depth} layers of {channels}"
        yield name, network.multiplications, seconds, seconds / first, float(bound)


def rate_rows() -> Iterator[tuple[object, ...]]:
    """Without activations, each parameter's generator goes through each weight of both networks.

    Only those products count, while the time includes all else that a pass does.
    """
    side, channels, depth, parameters = 12, 48, 5, 192
    images = chain(side, channels, depth, None)
    directions = Dense(np.random.default_rng(0).normal(size=(images.input_size, parameters)))
    first = Stage((Term(0, directions),), np.zeros(images.input_size))
    later = [replace(s, terms=(Term(k, s.terms[0].map),)) for k, s in enumerate(images.stages, 1)]
    problem = against_fp16(Network(parameters, (first, *later)), 0.1)
    products = (3 * side - 2) ** 2 * channels * (3 + channels * (depth - 1))  # without padding
    jobs = {
        kernel: partial(bound_once, problem, Settings(depth=0, kernel=kernel))
        for kernel in kernels()
    }
    matrix = np.ones((_MATRIX_SIZE, _MATRIX_SIZE))
    single = matrix.astype(np.float32)
    blas = {"dgemm": partial(np.dot, matrix, matrix), "sgemm": partial(np.dot, single, single)}
    with threadpool_limits(1):
        seconds = median_seconds({**jobs, **blas}, 3)
    for kernel in jobs:
        rate = 2 * 2 * products * parameters / seconds[kernel]
        shares = (f"{rate * seconds[name] / (2 * _MATRIX_SIZE**3):.0%}" for name in blas)
        yield kernel, rate / 1e9, *shares
