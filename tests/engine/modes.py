"""Floating-point modes that another library may leave switched on."""

import contextlib
import ctypes
import platform

import pytest

# Bits of the x86 MXCSR register, which is the last word of the C library's fenv_t.
MODES = {"flush to zero": 0x8040, "downwards": 0x2000, "upwards": 0x4000, "towards zero": 0x6000}


@contextlib.contextmanager
def floating_point_mode(name):
    """Switch a mode on for this thread, and check that the block leaves it on."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        pytest.skip("sets the mode as x86-64 Linux does")
    libm = ctypes.CDLL("libm.so.6")
    before, changed, after = ((ctypes.c_uint32 * 8)() for _ in range(3))
    libm.fegetenv(before)
    changed[:] = [*before[:7], before[7] | MODES[name]]
    libm.fesetenv(changed)
    try:
        yield
    finally:
        libm.fegetenv(after)
        libm.fesetenv(before)
    assert after[7] & 0xE040 == MODES[name]
