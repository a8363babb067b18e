"""The calling thread's floating-point state."""

cdef extern from "<fenv.h>":
    ctypedef struct fenv_t:
        pass
    int fegetenv(fenv_t *)
    int fesetenv(const fenv_t *)

cdef extern from "support/rounding.h":
    void rd_reset_floating_point()


cdef class StandardMode:
    cdef fenv_t callers

    def __enter__(self):
        fegetenv(&self.callers)
        rd_reset_floating_point()

    def __exit__(self, *_):
        fesetenv(&self.callers)
