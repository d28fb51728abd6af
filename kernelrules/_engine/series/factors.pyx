"""A Gaussian at evenly spaced nodes, from two exponentials for each point and feature."""

import numpy as np

from libc.math cimport exp


def node_factors(
    const double[:, ::1] places, const double[::1] rates, const double[:, ::1] falls,
):
    """exp(-rate·(place - j)²) as (feature, node, point), for j from -n to n.

    `falls` has exp(-rate·(2j + 1)) for each feature, and j from 0 to n - 1. Each step outwards
    from j = 0 adds at most 8 roundings.
    """
    cdef Py_ssize_t n_points = places.shape[0], n = falls.shape[1], k, j, i
    factors = np.empty((places.shape[1], 2 * n + 1, n_points))
    cdef double[:, :, ::1] out = factors
    cdef double[::1] up = np.empty(n_points), down = np.empty(n_points)
    cdef double fall
    with nogil:
        for k in range(places.shape[1]):
            for i in range(n_points):
                out[k, n, i] = exp(-rates[k] * places[i, k] * places[i, k])
                up[i] = exp(2 * rates[k] * places[i, k])
                down[i] = 1 / up[i]
            for j in range(n):
                fall = falls[k, j]
                for i in range(n_points):
                    out[k, n + j + 1, i] = out[k, n + j, i] * (up[i] * fall)
                for i in range(n_points):
                    out[k, n - j - 1, i] = out[k, n - j, i] * (down[i] * fall)
    return factors
