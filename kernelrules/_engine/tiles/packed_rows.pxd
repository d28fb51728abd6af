from libc.stdint cimport int32_t

from kernelrules._engine.simd.stages cimport WIDTH, Fill, Lanes, Rows, Stages
from kernelrules._engine.tiles.row_view cimport RowView


cdef class PackedRows:
    cdef readonly RowView view
    cdef readonly str method
    cdef readonly bint float32, exact, packs_sparse
    cdef readonly object arrays
    cdef const Stages* stages
    cdef Fill fill
    cdef Rows rows
    cdef RowView centre
    cdef const double[::1] bandwidth, scales
    cdef bint one_bandwidth
    # A computed squared distance r2 is within fixed + relative * r2 of the true one, where
    # fixed = by_norm * |q| + by_square * |q|^2 and relative = by_norm * |q| + rounding.
    cdef double by_norm, by_square, rounding
    cdef double width  # of a distance that is finished from a total in the rows' own units

    cdef (double, double) error_bounds(self, double norm) noexcept nogil
    cdef double norm(self, RowView X, Py_ssize_t i) noexcept nogil
    cdef Py_ssize_t transform(
        self, RowView X, Py_ssize_t i, int32_t* features, double* out
    ) noexcept nogil
    cdef void prepare(
        self, Py_ssize_t start, Py_ssize_t stop, int32_t* features, double* buffer
    ) noexcept nogil


cdef class Panel:
    cdef PackedRows source
    cdef RowView queries
    cdef list memory
    cdef Lanes lanes
    cdef Py_ssize_t count
    cdef Py_ssize_t ids[WIDTH]
    cdef double fixed_error[WIDTH]
    cdef double relative_error[WIDTH]
    cdef double* buffer
    cdef double* sums
    cdef int32_t* features
    cdef int32_t* slot_features
    cdef Py_ssize_t n_slots

    cdef void load(self, const Py_ssize_t* ids, Py_ssize_t count) noexcept nogil
    cdef void fill(self, const Py_ssize_t* rows, Py_ssize_t n, void* tile) noexcept nogil
    cdef double distance(self, Py_ssize_t lane, Py_ssize_t row) noexcept nogil
    cdef double total(self, Py_ssize_t lane, Py_ssize_t row) noexcept nogil
    cdef void repair_edge(
        self, const Py_ssize_t* rows, Py_ssize_t n, void* tile, double edge
    ) noexcept nogil
    cdef void repair_close(self, const Py_ssize_t* rows, Py_ssize_t n, void* tile) noexcept nogil
    cdef void repair(
        self, const Py_ssize_t* rows, Py_ssize_t n, void* tile, const double* low,
        const double* high, double edge,
    ) noexcept nogil


cdef const Stages* current_stages(bint float32) except NULL


cdef inline double get(const void* array, Py_ssize_t i, bint float32) noexcept nogil:
    return (<const float*> array)[i] if float32 else (<const double*> array)[i]


cdef inline void put(void* array, Py_ssize_t i, double value, bint float32) noexcept nogil:
    if float32:
        (<float*> array)[i] = <float> value
    else:
        (<double*> array)[i] = value
