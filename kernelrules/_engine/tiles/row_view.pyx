"""Float64 rows as the user gave them, dense or CSR, behind one interface."""

import numpy as np
from scipy import sparse

from cpython.mem cimport PyMem_RawCalloc, PyMem_RawFree
from libc.stdint cimport int32_t, uintptr_t
from libc.string cimport memset


cdef class RowView:
    """A view of validated rows. `longest` is the most values that one row stores."""

    def __init__(self, X):
        self.matrix = X
        self.n, self.d = X.shape
        self.is_sparse = type(X) is not np.ndarray and sparse.issparse(X)
        if self.is_sparse:
            if self.d > np.iinfo(np.int32).max:
                raise ValueError(f"X has {self.d:,} features, above the limit of 2**31 - 1.")
            self.values = np.ascontiguousarray(X.data)
            self.features = np.ascontiguousarray(X.indices, dtype=np.int32)
            self.starts = np.ascontiguousarray(X.indptr, dtype=np.intp)
            self.longest = np.diff(X.indptr).max(initial=0)
        else:
            self.dense = X
            self.longest = self.d

    cdef const double* row(self, Py_ssize_t i, double* buffer) noexcept nogil:
        """All d values of a row. A sparse row is written out in `buffer`."""
        cdef Py_ssize_t p
        if not self.is_sparse:
            return &self.dense[i, 0]
        memset(buffer, 0, self.d * sizeof(double))
        for p in range(self.starts[i], self.starts[i + 1]):
            buffer[self.features[p]] = self.values[p]
        return buffer

    cdef Py_ssize_t combine(
        self, Py_ssize_t i, double sign, RowView other, Py_ssize_t j, int32_t* features, double* out
    ) noexcept nogil:
        """Row i plus ``sign`` times row j of a view of the same kind. Returns the values' count.

        Dense rows give all d. Sparse rows give those that either stores, with their `features`.
        """
        cdef Py_ssize_t k, p, q, p_end, q_end, count = 0
        cdef const double* mine
        cdef const double* theirs
        cdef int32_t feature
        if not self.is_sparse:
            mine, theirs = &self.dense[i, 0], &other.dense[j, 0]
            for k in range(self.d):
                out[k] = mine[k] + sign * theirs[k]
            return self.d
        p, p_end = self.starts[i], self.starts[i + 1]
        q, q_end = other.starts[j], other.starts[j + 1]
        while p < p_end or q < q_end:
            if q == q_end or (p < p_end and self.features[p] <= other.features[q]):
                feature = self.features[p]
                out[count] = self.values[p]
                p += 1
            else:
                feature = other.features[q]
                out[count] = 0
            if q < q_end and other.features[q] == feature:
                out[count] += sign * other.values[q]
                q += 1
            features[count] = feature
            count += 1
        return count


cdef double sum_of_squares(const double* x, Py_ssize_t n) noexcept nogil:
    """Summed pairwise and in NumPy's order, so that it equals ``(x**2).sum()`` to the last bit."""
    cdef double part[8]
    cdef double total = 0
    cdef Py_ssize_t block, k, whole = n - n % 8
    if n > 128:
        k = n // 16 * 8
        return sum_of_squares(x, k) + sum_of_squares(x + k, n - k)
    if whole:
        for k in range(8):
            part[k] = 0
        for block in range(n // 8):
            for k in range(8):
                part[k] += x[8 * block + k] * x[8 * block + k]
        total = (part[0] + part[1]) + (part[2] + part[3])
        total += (part[4] + part[5]) + (part[6] + part[7])
    for k in range(whole, n):
        total += x[k] * x[k]
    return total


cdef class _Memory:
    """An array would take ten times as long to make, and one query needs a dozen."""

    cdef char* start

    def __dealloc__(self):
        PyMem_RawFree(self.start)


cdef void* aligned(object owner, Py_ssize_t n_bytes) except NULL:
    """Zeroed memory on a cache line's edge, which lives as long as the list `owner`."""
    cdef _Memory memory = _Memory.__new__(_Memory)
    memory.start = <char*> PyMem_RawCalloc(n_bytes + 64, 1)
    if memory.start == NULL:
        raise MemoryError(f"Unable to allocate {n_bytes:,} bytes.")
    owner.append(memory)
    return memory.start + -<uintptr_t> memory.start % 64
