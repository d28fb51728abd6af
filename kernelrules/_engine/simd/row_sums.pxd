# Weighted sums of rows of kernel values. The sums are float64 whatever the rows are, and rows are
# added in their given order.

from cpython.pycapsule cimport PyCapsule_GetPointer


ctypedef struct RowSums:
    # sums[lane] += weights[r] * tile[r, lane]
    void (*add_tile)(
        double* sums, const void* tile, const double* weights, Py_ssize_t n
    ) noexcept nogil
    # sums[c] += weights[r] * pages[r][c], for c < width
    void (*add_pages)(
        double* sums, Py_ssize_t width, char** pages, const double* weights, Py_ssize_t n
    ) noexcept nogil


cdef inline const RowSums* row_sums_in(object build, bint float32) except NULL:
    return <const RowSums*> PyCapsule_GetPointer(build.tables, "row sums") + float32
