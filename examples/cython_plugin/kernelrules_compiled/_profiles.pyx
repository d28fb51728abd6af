# cython: language_level=3
"""The profiles, as functions of the squared distance."""

from libc.math cimport exp

from kernelrules.plugin cimport as_callable


cdef int parabola(const double* r2, double* out, Py_ssize_t n, void* user_data) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = max(1 - r2[i], 0.0)
    return 0


cdef int bell(const double* r2, double* out, Py_ssize_t n, void* user_data) noexcept nogil:
    cdef double rate = (<const double*> user_data)[0]
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = exp(-rate * r2[i])
    return 0


def epanechnikov():
    return as_callable(parabola, [])


def gaussian(rate):
    return as_callable(bell, [rate])
