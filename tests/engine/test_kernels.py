"""Each kernel, and BLAS, against the portable kernel, at sizes that leave lanes ragged."""

import ctypes
from collections import Counter
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from reludiff.claim.region import Box
from reludiff.engine._native import kernels
from reludiff.engine.problem import Settings
from reludiff.engine.search import local as blas
from reludiff.engine.search.local import bound_once
from reludiff.network import Network, Relu, Stage, Term
from tests.engine.containment import assert_encloses, truth_at
from tests.engine.problems import PASSES, close_pair, cube, problem_of
from tests.oracles import generators

WIDTHS = (1, 3, 17, 33, 150, 300)

_Gemm = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 13)
_pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_of = ctypes.PYFUNCTYPE(ctypes.py_object, _Gemm, ctypes.c_void_p, ctypes.c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)


@pytest.fixture
def gemm_calls(monkeypatch):
    """Count the core's calls of sgemm (False) and of dgemm (True), which still do their work."""
    calls = Counter()

    def counting(precise, capsule):
        gemm = _Gemm(_pointer_of(capsule, _name_of(capsule)))
        return _Gemm(lambda *arguments: (calls.update([precise]), gemm(*arguments))[1])

    routines = [counting(*each) for each in enumerate(blas._capsules())]
    monkeypatch.setattr(blas, "_capsules", lambda: [_capsule_of(r, None, None) for r in routines])
    return calls


def awake(network, rises):
    """Raise the biases, since only neurons that can be active count towards a product's size."""
    stages = [replace(s, bias=s.bias + rise) for s, rise in zip(network.stages, rises, strict=True)]
    return Network(network.input_size, tuple(stages))


@cache
def dense_problem(inputs, width):
    a, b = close_pair(width, [inputs, width, width + 1, width, 3])
    a, b = (awake(network, [2, 8, 30, 0]) if width == 150 else network for network in (a, b))
    return problem_of(a, b, cube(inputs, 1 / inputs))


def assert_agrees_with_portable(problem, settings):
    expected = bound_once(problem, settings._replace(kernel="portable", blas=False))
    tolerance = 1e-9 if settings.precise else 2e-3
    # Tuning steps by the signs of gradients, so a last digit can lead it to other slopes.
    tolerances = tolerance, 0.02 if settings.passes == "combined" else tolerance
    found = bound_once(problem, settings)
    for values, portable, share in zip(found, expected, tolerances, strict=True):
        assert np.isfinite(portable).all()
        np.testing.assert_allclose(values, portable, share, share / 100)


def test_the_portable_kernel_comes_first():
    assert kernels()[0] == "portable"


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("kernel", kernels()[1:])
def test_a_kernel_agrees_on_dense_layers(kernel, width):
    for inputs in (1, 3, 17, 33) if width < 100 else (3,):
        for passes in PASSES:
            for precise in (False, True):
                settings = Settings(passes, kernel=kernel, precise=precise)
                assert_agrees_with_portable(dense_problem(inputs, width), settings)


@pytest.mark.parametrize("channels", [1, 3, 17])
@pytest.mark.parametrize("kernel", kernels()[1:])
def test_a_kernel_agrees_on_convolutions_in_float32_arithmetic(kernel, channels):
    rng = np.random.default_rng(channels)
    shapes = (((channels, 1, 3, 3), 5), ((channels, channels, 2, 2), 3), ((2, channels, 2, 2), 2))
    maps = [generators.convolution(generators.normal(rng, s, 0.3), side) for s, side in shapes]
    stages = [Stage((Term(k, m),), np.full(m.output_size, 0.1), Relu()) for k, m in enumerate(maps)]
    a = Network(25, tuple(stages))
    problem = problem_of(a, generators.perturbed(rng, a), cube(25, 0.1), arithmetic="float32")
    for passes in ("forward", "backward"):
        for precise in (False, True):
            assert_agrees_with_portable(problem, Settings(passes, kernel=kernel, precise=precise))


@pytest.mark.parametrize("precise", [False, True])
@pytest.mark.parametrize("width", WIDTHS)
def test_blas_agrees_and_takes_the_wide_products(gemm_calls, width, precise):
    for kernel in (kernels()[0], kernels()[-1]):
        settings = Settings("backward", kernel=kernel, precise=precise, blas=True)
        assert_agrees_with_portable(dense_problem(3, width), settings)
    assert bool(gemm_calls[precise]) == (width >= 150)


@pytest.mark.parametrize("scale", [1e-30, 1.0, 1e30])
def test_wide_layers_enclose_exact_values_with_blas_and_without(gemm_calls, scale):
    """The box is so narrow that the allowance for rounding makes up the whole of each range."""
    rng = np.random.default_rng(0)
    a = generators.random_mlp(rng, [2, 130, 131, 2], scale)
    a = awake(a, scale * np.array([9, 90, 0]))
    x = np.array([0.3, -0.7])
    problem = problem_of(a, generators.perturbed(rng, a), Box(x, x + 1e-13))
    truths = [truth_at(problem, x)]
    for kernel in kernels():
        for options in ({}, {"precise": True}, {"blas": True}, {"blas": True, "precise": True}):
            for passes in PASSES:
                assert_encloses(problem, Settings(passes, kernel=kernel, **options), truths)
    assert gemm_calls[True]


def test_blas_is_held_to_one_thread_until_its_last_user_is_done():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    problem, settings = dense_problem(1, 1), Settings(blas=True)
    bound_once(problem, settings)
    with threadpool_limits(2, "blas"):
        before = threads()
        with blas.gemms(problem, settings):
            bound_once(problem, settings)
            assert threads() == {1}
        assert threads() == before
