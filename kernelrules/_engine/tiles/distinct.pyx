"""Find equal rows, and hash rows, in ways that do not depend on the rows' order."""

import numpy as np

from ..._parallel.threads import checkpoint

from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcpy

from kernelrules._engine.tiles.row_view cimport RowView


cdef int compare(RowView X, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    """The sign of the first difference between two rows, or 0."""
    cdef Py_ssize_t k, p, q
    cdef int32_t mine, theirs
    cdef double a, b
    if not X.is_sparse:
        for k in range(X.d):
            if X.dense[i, k] != X.dense[j, k]:
                return 1 if X.dense[i, k] > X.dense[j, k] else -1
        return 0
    p, q = X.starts[i], X.starts[j]
    while p < X.starts[i + 1] or q < X.starts[j + 1]:
        mine = X.features[p] if p < X.starts[i + 1] else <int32_t> X.d
        theirs = X.features[q] if q < X.starts[j + 1] else <int32_t> X.d
        a = X.values[p] if mine <= theirs else 0
        b = X.values[q] if theirs <= mine else 0
        if a != b:
            return 1 if a > b else -1
        p += mine <= theirs
        q += theirs <= mine
    return 0


cdef void merge_runs(
    RowView X, const Py_ssize_t[::1] runs, Py_ssize_t length, Py_ssize_t[::1] out
) noexcept nogil:
    cdef Py_ssize_t i, left, right, middle, stop, start = 0
    while start < X.n:
        middle, stop = min(start + length, X.n), min(start + 2 * length, X.n)
        left, right = start, middle
        for i in range(start, stop):
            if right == stop or (left < middle and compare(X, runs[left], runs[right]) <= 0):
                out[i] = runs[left]
                left += 1
            else:
                out[i] = runs[right]
                right += 1
        start = stop


def distinct_rows(X):
    """(first, inverse): X[first] are the distinct rows in lexicographic order, each where it
    first appears, and X[first][inverse] is X."""
    cdef RowView view = RowView(X)
    cdef Py_ssize_t[::1] order = np.arange(view.n, dtype=np.intp), spare = np.empty_like(order)
    cdef Py_ssize_t i, length = 1
    cdef unsigned char[::1] is_new = np.ones(view.n, np.uint8)
    while length < view.n:
        with nogil:
            merge_runs(view, order, length, spare)
        order, spare, length = spare, order, 2 * length
        checkpoint()
    with nogil:
        for i in range(1, view.n):
            is_new[i] = compare(view, order[i - 1], order[i]) != 0
    inverse = np.empty(view.n, np.intp)
    inverse[np.asarray(order)] = np.cumsum(is_new, dtype=np.intp) - 1
    return np.asarray(order)[np.asarray(is_new, dtype=bool)], inverse


cdef inline uint64_t mix(Py_ssize_t feature, double position) noexcept nogil:
    """Scatter a feature's number and the top 40 bits of a mantissa (SplitMix64's constants)."""
    cdef uint64_t bits
    position += 0.0  # -0.0 is 0.0
    memcpy(&bits, &position, sizeof(bits))
    bits = ((bits + 2048) >> 12) + <uint64_t> (feature + 1) * 0x9E3779B97F4A7C15ULL
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9ULL
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL
    return bits ^ (bits >> 31)


def row_hashes(X, const double[::1] low, const double[::1] span):
    """A hash of where each row lies in the box from `low` to `low + span`.

    It is the same for dense and sparse rows, and nearly always after a change of units.
    """
    cdef RowView view = RowView(X)
    cdef uint64_t[::1] hashes = np.zeros(view.n, np.uint64)
    cdef uint64_t zero_row = 0
    cdef Py_ssize_t i, k, p
    with nogil:
        for k in range(view.d):
            zero_row += mix(k, -low[k] / span[k])
        for i in range(view.n):
            if view.is_sparse:
                hashes[i] = zero_row
                for p in range(view.starts[i], view.starts[i + 1]):
                    k = view.features[p]
                    hashes[i] += mix(k, (view.values[p] - low[k]) / span[k])
                    hashes[i] -= mix(k, -low[k] / span[k])
            else:
                for k in range(view.d):
                    hashes[i] += mix(k, (view.dense[i, k] - low[k]) / span[k])
    return np.asarray(hashes)
