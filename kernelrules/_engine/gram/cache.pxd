cimport cython
from libc.stdint cimport int64_t, uint8_t


cdef struct Lease:
    char* page  # NULL when there is no page, to read or to write
    int slot
    bint hit  # The page holds the values. Otherwise its holder writes them.


cdef struct Slot:
    int64_t key
    int same_bucket  # the next slot in this one's bucket, or in the list of vacant slots
    int older
    int newer
    short holders
    short filled


@cython.final
cdef class GramCache:
    cdef cython.pymutex lock
    cdef uint8_t[:, ::1] pages
    cdef Slot[::1] slots
    cdef int[::1] buckets
    cdef int capacity, n_used, vacant, shift
    cdef int64_t n_stripes
    cdef readonly Py_ssize_t page_bytes
    cdef readonly int64_t max_bytes, hits, misses

    cdef int64_t new_stripes(self, Py_ssize_t count) noexcept nogil
    cdef void borrow(
        self, int64_t stripe, const Py_ssize_t* rows, Py_ssize_t n, Lease* leases
    ) noexcept nogil
    cdef void give_back(self, const Lease* leases, Py_ssize_t n, bint filled) noexcept nogil
    cdef void forget(self, int64_t first_stripe, Py_ssize_t count) noexcept nogil
    cdef int* link_to(self, int64_t key) noexcept nogil
    cdef void unlist(self, int slot) noexcept nogil
    cdef void vacate(self, int slot) noexcept nogil
    cdef int take_slot(self) noexcept nogil
