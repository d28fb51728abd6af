from libc.stdint cimport int32_t


cdef class RowView:
    cdef readonly object matrix
    cdef readonly Py_ssize_t n, d, longest
    cdef readonly bint is_sparse
    cdef const double[:, ::1] dense
    cdef const double[::1] values
    cdef const int32_t[::1] features
    cdef const Py_ssize_t[::1] starts

    cdef const double* row(self, Py_ssize_t i, double* buffer) noexcept nogil
    cdef Py_ssize_t combine(
        self, Py_ssize_t i, double sign, RowView other, Py_ssize_t j, int32_t* features, double* out
    ) noexcept nogil


cdef double sum_of_squares(const double* x, Py_ssize_t n) noexcept nogil
cdef void* aligned(object owner, Py_ssize_t n_bytes) except NULL
