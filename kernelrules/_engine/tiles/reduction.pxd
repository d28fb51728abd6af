from kernelrules._engine.tiles.profile cimport Tile
from kernelrules._engine.tiles.packed_rows cimport Panel


cdef class Reduction:
    # Sums kept for each query, float64 values of scratch needed, and work for each pair.
    cdef readonly Py_ssize_t n_sums, n_scratch, cost

    cdef void begin(self, Panel panel, double* scratch) noexcept nogil
    cdef void add(
        self, Panel panel, const Tile* tile, const void* kernel, double* sums, double* scratch
    ) noexcept nogil
    cdef void rescale(self, Panel panel, const double* factors, double* sums) noexcept nogil
    cdef double total(self, const double* sums) noexcept nogil
