from libc.stdint cimport int64_t

from kernelrules._engine.gram.cache cimport GramCache, Lease
from kernelrules._engine.tiles.profile cimport Profile
from kernelrules._engine.simd.row_sums cimport RowSums
from kernelrules._engine.tiles.packed_rows cimport Panel, PackedRows
from kernelrules._engine.simd.stages cimport Lanes


# As many columns as fit in one page of the cache.
cdef struct Stripe:
    const Py_ssize_t* columns
    Py_ssize_t width
    Lanes* panels  # NULL: they are packed when needed
    int64_t number  # in the cache
    bint kept  # Its rows are worth keeping.
    bint raw  # It keeps squared distances, which serve any width of the kernel.


cdef class Reader:
    cdef readonly bint float32
    cdef readonly int64_t evaluations, bypasses
    cdef double cost, factor
    cdef Py_ssize_t batch, page_width, value_bytes
    cdef GramCache cache
    cdef const RowSums* sums
    cdef list memory
    cdef Lease* leases
    cdef char** pages
    cdef char** missing_pages
    cdef Py_ssize_t* missing_rows
    cdef char* spare_pages

    cdef int pack(self, Stripe* stripe, list owner) except -1
    cdef int compute(
        self, const Stripe* stripe, const Py_ssize_t* rows, Py_ssize_t n, char** pages
    ) except -1 nogil
    cdef int weigh(self, void* r2, Py_ssize_t n_rows, void* out) except -1 nogil
    cdef int open(self, const Stripe* stripe, const Py_ssize_t* rows, Py_ssize_t n) except -1 nogil
    cdef void close(self, const Stripe* stripe, Py_ssize_t n) noexcept nogil
    cdef int add(
        self, const Stripe* stripe, const Py_ssize_t* rows, const double* weights, Py_ssize_t n,
        double* sums,
    ) except -1 nogil


cdef class TileReader(Reader):
    cdef PackedRows source
    cdef Profile profile
    cdef Panel panel
    cdef bint repairs, packs
    cdef Py_ssize_t span
    cdef char* tile
    cdef Py_ssize_t* zeros

    cdef void fill(
        self, const Stripe* stripe, Py_ssize_t panel, const Py_ssize_t* rows, Py_ssize_t n,
        void* tile,
    ) noexcept nogil


cdef class LookupReader(Reader):
    cdef const double[:, ::1] matrix


cdef class CallReader(Reader):
    cdef object function
