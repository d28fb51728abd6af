cdef void settle(double[::1] beta, const double[:] low, const double[:] high,
                 const double[:] start, Py_ssize_t first, Py_ssize_t stop) noexcept nogil
