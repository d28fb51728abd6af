"""The moments of dense features, in two passes and with no copy of the rows."""

import numpy as np


def dense_moments(const double[:, ::1] X, const double[::1] shares, Py_ssize_t heaviest):
    """Each column's mean and variance, by ``shares`` that add up to 1.

    Values are taken from those of the ``heaviest`` row, so a far origin costs no digits.
    """
    cdef Py_ssize_t i, j, n = X.shape[0], d = X.shape[1]
    cdef double[:, ::1] found = np.zeros((2, d))
    cdef double* mean = &found[0, 0]
    cdef double* variance = &found[1, 0]
    cdef const double* origin = &X[heaviest, 0]
    cdef const double* row
    cdef double share, offset
    with nogil:
        for i in range(n):
            row, share = &X[i, 0], shares[i]
            for j in range(d):
                mean[j] += share * (row[j] - origin[j])
        for i in range(n):
            row, share = &X[i, 0], shares[i]
            for j in range(d):
                offset = row[j] - origin[j] - mean[j]
                variance[j] += share * (offset * offset)
        for j in range(d):
            mean[j] += origin[j]
    return found.base[0], found.base[1]
