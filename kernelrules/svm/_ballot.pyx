"""From a query's kernel values to its classes' votes, one query at a time, so that all stays hot.

    kernel values -> each class's sums -> each pair's value -> votes, or ranks
"""

import numpy as np

from .._parallel.threads import run_blocks

from libc.math cimport fabs
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

cdef enum:
    TASK = 1 << 21  # multiply-adds that repay waking a thread, and take about a millisecond

DISAGREEING = "The shapes of the model's fitted attributes do not agree. Fit it again."


def count(
    const double[:, ::1] given, Py_ssize_t n_classes, str wanted,
    const double[::1] intercepts=None, const double[:, ::1] coefficients=None,
    const int32_t[::1] n_support=None, n_threads=1,
):
    """For each row, the pairs' "values", or the classes' "votes" or "ranks".

    ``given`` are the pairs' values, which are positive for a pair's first class. With
    ``intercepts`` they are the sums over each class's support vectors, for each line of LIBSVM's
    layout. With ``coefficients`` too, they are the kernel values at the support vectors.

    A rank is a class's votes, plus less than 1/3 for its confidence.
    """
    cdef Py_ssize_t k = n_classes, n_pairs = k * (k - 1) // 2, n = given.shape[0]
    cdef Py_ssize_t width = n_pairs if intercepts is None else 2 * n_pairs, cost = 8 * n_pairs
    cdef bint fits = intercepts is None or intercepts.shape[0] == n_pairs
    cdef bint tallies = wanted != "values", ranks = wanted == "ranks"
    if coefficients is not None:
        width, cost = coefficients.shape[0], cost + coefficients.shape[0] * k
        fits &= coefficients.shape[1] + 1 == n_support.shape[0] == k and sum(n_support) == width
    if not fits or given.shape[1] != width:
        raise ValueError(DISAGREEING)
    result = np.zeros((n, k if tallies else n_pairs))
    cdef double[:, ::1] out = result
    cdef Py_ssize_t step = 1 + TASK // cost

    def work(Py_ssize_t task):
        cdef double[::1] room = np.empty(3 * n_pairs + k)
        cdef const double* line
        cdef Py_ssize_t row
        with nogil:
            for row in range(task * step, min(task * step + step, n)):
                line = &given[row, 0] if width else NULL
                if coefficients is not None:
                    add_by_class(line, coefficients, &n_support[0], k, &room[n_pairs])
                    line = &room[n_pairs]
                if intercepts is not None:
                    add_by_pair(line, &intercepts[0], k, &room[0])
                    line = &room[0]
                if ranks:
                    rank(line, k, &room[3 * n_pairs], &out[row, 0])
                elif tallies:
                    vote(line, k, &out[row, 0])
                else:
                    memcpy(&out[row, 0], line, n_pairs * sizeof(double))

    run_blocks(work, (n + step - 1) // step, n_threads)
    return result


def sure_winners(
    const double[:, :, ::1] sums, double unit, const double[::1] bounds,
    const double[::1] intercepts,
):
    """For each row of `RoughSums`, the class that beats each other by more than the bound, or -1.

    No other class can then have as many votes.
    """
    cdef Py_ssize_t row, best, other, k = sums.shape[1]
    if sums.shape[2] != k or intercepts.shape[0] != k * (k - 1) // 2:
        raise ValueError(DISAGREEING)
    cdef Py_ssize_t[::1] winners = np.empty(sums.shape[0], np.intp)
    with nogil:
        for row in range(sums.shape[0]):
            best = 0
            for other in range(1, k):  # Such a class wins a knock-out.
                if lead(&sums[row, 0, 0], unit, &intercepts[0], k, best, other) <= 0:
                    best = other
            winners[row] = best
            for other in range(k):
                if other != best and not (
                    lead(&sums[row, 0, 0], unit, &intercepts[0], k, best, other) > bounds[row]
                ):
                    winners[row] = -1
    return winners.base


cdef double lead(
    const double* sums, double unit, const double* intercepts, Py_ssize_t k, Py_ssize_t i,
    Py_ssize_t j,
) noexcept nogil:
    """The value of a pair, positive for class i."""
    if i > j:
        return -lead(sums, unit, intercepts, k, j, i)
    cdef double intercept = intercepts[i * (2 * k - i - 1) // 2 + j - i - 1]
    return unit * (sums[i * k + j] + sums[j * k + i + 1]) + intercept


cdef void add_by_class(
    const double* kernel, const double[:, ::1] coefficients, const int32_t* n_support,
    Py_ssize_t k, double* sums,
) noexcept nogil:
    """Four vectors at a time, so that a sum is loaded and stored once for them."""
    cdef Py_ssize_t i, j, v = 0, stop = 0, m = k - 1
    cdef const double* lines
    cdef double a, b, c, d
    memset(sums, 0, k * m * sizeof(double))
    for i in range(k):
        stop += n_support[i]
        while v + 4 <= stop:
            a, b, c, d = kernel[v], kernel[v + 1], kernel[v + 2], kernel[v + 3]
            lines, v = &coefficients[v, 0], v + 4
            for j in range(m):
                sums[j] += a * lines[j] + b * lines[m + j] + (
                    c * lines[2 * m + j] + d * lines[3 * m + j]
                )
        while v < stop:
            a, lines, v = kernel[v], &coefficients[v, 0], v + 1
            for j in range(m):
                sums[j] += a * lines[j]
        sums += m


cdef void add_by_pair(
    const double* sums, const double* intercepts, Py_ssize_t k, double* values
) noexcept nogil:
    cdef Py_ssize_t i, j, pair = 0
    for i in range(k):
        for j in range(i + 1, k):
            values[pair] = sums[i * (k - 1) + j - 1] + sums[j * (k - 1) + i] + intercepts[pair]
            pair += 1


cdef void vote(const double* values, Py_ssize_t k, double* votes) noexcept nogil:
    """A value of 0 is a vote for the second class, as in LIBSVM."""
    cdef Py_ssize_t i, j, n
    cdef double* seconds
    cdef double won
    for i in range(k):
        n, seconds, won = k - 1 - i, votes + i + 1, 0
        for j in range(n):
            won += 1.0 if values[j] > 0 else 0.0
            seconds[j] += 1.0 if values[j] <= 0 else 0.0
        votes[i] += won
        values += n


cdef void rank(const double* values, Py_ssize_t k, double* sure, double* ranks) noexcept nogil:
    """Here a value of 0 is a vote for the first class, as in scikit-learn."""
    cdef Py_ssize_t i, j, n
    cdef double won, confidence
    memset(sure, 0, k * sizeof(double))
    for i in range(k):
        n, won, confidence = k - 1 - i, ranks[i], sure[i]
        for j in range(n):
            won, confidence = won + (1.0 if values[j] >= 0 else 0.0), confidence + values[j]
            ranks[i + 1 + j] += 1.0 if values[j] < 0 else 0.0
            sure[i + 1 + j] -= values[j]
        ranks[i] = won + confidence / (3 * (fabs(confidence) + 1))
        values += n
