from libc.stdint cimport int64_t

from kernelrules._engine.gram.cache cimport GramCache
from kernelrules._engine.gram.readers cimport Reader, Stripe
from kernelrules._engine.tiles.row_view cimport RowView

cdef enum:
    LARGEST_BLOCK = 1024  # a power of two


cdef class Columns:
    cdef readonly object indices
    cdef readonly bint float32
    cdef const Py_ssize_t* rows
    cdef Py_ssize_t n, n_stripes
    cdef Stripe* stripes
    cdef bint kept, whole_rows
    cdef list memory


cdef class Gram:
    cdef readonly GramCache cache
    cdef readonly bint has_float32, threaded
    cdef readonly double cost, height, rounding
    cdef readonly const double[::1] errors
    cdef readonly RowView linear
    cdef public Gram term
    cdef public object series
    cdef int64_t n_made
    cdef object make_reader
    cdef list readers, idle

    cdef Reader take_reader(self, bint float32, double factor)
    cdef put_back(self, Reader reader)
    cpdef Columns columns(self, indices, bint float32, bint kept=*, bint raw=*)


cdef class GramView:
    cdef Gram gram
    cdef Reader reader
    cdef double factor
    cdef int n_threads
    cdef Py_ssize_t last_hits  # pages of the last block that were in the cache
    cdef double[::1] direction, spare
    cdef GramView term

    cdef use(self, bint float32)
    cdef release(self)
    cdef double row_cost(self, Columns columns, Py_ssize_t n_in_play) noexcept nogil
    cdef int add(
        self, Columns columns, const Py_ssize_t* rows, const double* weights, Py_ssize_t n,
        double* sums,
    ) except -1 nogil
    cdef int block(
        self, Columns columns, const Py_ssize_t* places, const Py_ssize_t* rows, Py_ssize_t n,
        double* out, Py_ssize_t stride,
    ) except -1 nogil
    cdef int square(
        self, const Stripe* stripes, const Py_ssize_t* rows, Py_ssize_t n, double* out,
        Py_ssize_t stride,
    ) except -1 nogil
    cdef int complete(
        self, const Py_ssize_t* rows, Py_ssize_t n, double* out, Py_ssize_t stride
    ) except -1 nogil
    cdef void add_linear(
        self, Columns columns, const Py_ssize_t* rows, const double* weights, Py_ssize_t n,
        double* sums,
    ) noexcept nogil
    cdef void forget(self, Columns columns) noexcept nogil
