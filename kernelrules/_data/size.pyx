"""The largest size among some values, in one pass and with no copy."""

from libc.math cimport fabs

cdef enum:
    STREAMS = 16  # so that the compiler uses vectors, and no comparison waits for the last


def largest_size(values):
    """max |values| of a float64 array: 0 if it is empty, and NaN if it holds one."""
    cdef const double[::1] flat = values.ravel()
    cdef double largest[STREAMS]
    cdef double total[STREAMS]  # of sizes, which is NaN only if one of them is
    cdef double size, found = 0
    cdef Py_ssize_t block, i, n = flat.shape[0]
    with nogil:
        for i in range(STREAMS):
            largest[i] = total[i] = 0
        for block in range(n // STREAMS):
            for i in range(STREAMS):
                size = fabs(flat[block * STREAMS + i])
                largest[i] = size if size > largest[i] else largest[i]
                total[i] += size
        for i in range(n % STREAMS):
            size = fabs(flat[n - 1 - i])
            largest[i] = size if size > largest[i] else largest[i]
            total[i] += size
    for i in range(STREAMS):
        if total[i] != total[i]:
            return total[i]
        found = max(found, largest[i])
    return found
