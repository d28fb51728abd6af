"""Warm starts: from any point to one nearby that meets a dual problem's constraints."""

import numpy as np

from libc.math cimport fabs

# Which variables make up a group's sum, in order of preference.
cdef enum:
    FREE, SHRINKING, ANY


def feasible(point, const double[:] low, const double[:] high, const double[:] start,
             Py_ssize_t split):
    """A point near ``point``: in the box, and with the sums of ``start`` on each side of ``split``.

    Free variables make up the difference, then those that shrink towards zero, then any.
    """
    result = np.array(point, np.float64)
    cdef double[::1] beta = result
    with nogil:
        settle(beta, low, high, start, 0, split)
        settle(beta, low, high, start, split, beta.shape[0])
    return result


cdef void settle(double[::1] beta, const double[:] low, const double[:] high,
                 const double[:] start, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
    cdef long double missing = 0, room  # A long sum of doubles would drift off the constraint.
    cdef double bound, share
    cdef Py_ssize_t t
    cdef int kind
    cdef bint rising
    for t in range(first, stop):
        beta[t] = min(max(beta[t], low[t]), high[t])
        missing += <long double> start[t] - beta[t]
    rising = missing > 0
    for kind in range(ANY + 1):
        room = 0
        for t in range(first, stop):
            bound = high[t] if rising else low[t]
            if moves(kind, beta[t], low[t], high[t], bound):
                room += bound - beta[t]
        share = <double> (missing / room) if fabs(room) > fabs(missing) else 1
        for t in range(first, stop):
            bound = high[t] if rising else low[t]
            if moves(kind, beta[t], low[t], high[t], bound):
                bound = bound if share == 1 else beta[t] + share * (bound - beta[t])
                beta[t] = min(max(bound, low[t]), high[t])
        if share < 1:
            return
        missing -= room


cdef inline bint moves(int kind, double beta, double low, double high, double bound) noexcept nogil:
    return low < beta < high if kind == FREE else bound == 0 or kind != SHRINKING
