# cython: language_level=3
"""The binding of decimals.h."""

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer


cdef extern from "support/decimals.h" nogil:
    size_t rd_read_rows(const char **cursor, size_t rows, size_t columns, double *values)


def read_rows(bytes text not None, size_t start, values):
    """Fill a float64 matrix from `text[start:]`. Return the rows read and where reading stopped."""
    cdef const char *begin = text
    cdef const char *cursor = begin + min(start, <size_t>len(text))
    cdef Py_buffer view
    cdef size_t rows
    if values.ndim != 2 or values.dtype != "float64":
        raise TypeError("the values must be a float64 matrix")
    PyObject_GetBuffer(values, &view, PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE)
    with nogil:
        rows = rd_read_rows(&cursor, view.shape[0], view.shape[1], <double *>view.buf)
    PyBuffer_Release(&view)
    return rows, cursor - begin
