# The one source of builds/row_sums_*.pyx. It fills the tables that row_sums.pxd describes.

from cpython.pycapsule cimport PyCapsule_New
from cython cimport floating

from kernelrules._engine.simd.row_sums cimport RowSums
from kernelrules._engine.simd.stages cimport WIDTH


cdef inline void add_tile(
    double* sums, const floating* tile, const double* weights, Py_ssize_t n
) noexcept nogil:
    cdef double part[WIDTH]
    cdef Py_ssize_t r, lane
    for lane in range(WIDTH):
        part[lane] = sums[lane]
    for r in range(n):
        for lane in range(WIDTH):
            part[lane] += weights[r] * tile[r * WIDTH + lane]
    for lane in range(WIDTH):
        sums[lane] = part[lane]


cdef inline void add_pages(
    double* sums, Py_ssize_t width, floating** pages, const double* weights, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t r = 0, c
    cdef floating** four
    cdef double w0, w1, w2, w3
    while r + 4 <= n:
        four = pages + r
        w0, w1, w2, w3 = weights[r], weights[r + 1], weights[r + 2], weights[r + 3]
        for c in range(width):
            sums[c] = (
                sums[c] + w0 * four[0][c] + w1 * four[1][c] + w2 * four[2][c] + w3 * four[3][c]
            )
        r += 4
    while r < n:
        w0 = weights[r]
        for c in range(width):
            sums[c] += w0 * pages[r][c]
        r += 1


cdef void add_tile32(double* sums, const void* tile, const double* w, Py_ssize_t n) noexcept nogil:
    add_tile(sums, <float*> tile, w, n)


cdef void add_tile64(double* sums, const void* tile, const double* w, Py_ssize_t n) noexcept nogil:
    add_tile(sums, <double*> tile, w, n)


cdef void add_pages32(
    double* sums, Py_ssize_t width, char** pages, const double* w, Py_ssize_t n
) noexcept nogil:
    add_pages(sums, width, <float**> pages, w, n)


cdef void add_pages64(
    double* sums, Py_ssize_t width, char** pages, const double* w, Py_ssize_t n
) noexcept nogil:
    add_pages(sums, width, <double**> pages, w, n)


cdef RowSums by_precision[2]
by_precision[0] = RowSums(add_tile64, add_pages64)
by_precision[1] = RowSums(add_tile32, add_pages32)

tables = PyCapsule_New(by_precision, "row sums", NULL)
