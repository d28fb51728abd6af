# The dual problem on one working set, and the vector loops that solve it.

cdef enum:
    WORK_VECTORS = 6


cdef struct Block:
    # Group 0 is the variables before split, and group 1 the rest. Each group keeps its sum.
    Py_ssize_t n
    Py_ssize_t split
    Py_ssize_t stride  # between the rows of gram, factor and work
    double* gram
    double* beta
    double* low
    double* high
    double* score  # minus the gradient
    double rounding  # the relative precision of gram
    # Scratch space: n rows, WORK_VECTORS rows, and n indices.
    double* factor
    double* work
    Py_ssize_t* free


ctypedef Py_ssize_t (*BlockSolver)(Block* block, double tol, Py_ssize_t max_steps) noexcept nogil


cdef BlockSolver block_solver() except NULL
cdef int make_room(Block* block, Py_ssize_t n, list owner) except -1


cdef inline Py_ssize_t row_stride(Py_ssize_t n) noexcept nogil:
    """An odd number of cache lines, so that the rows of a block do not compete for one set."""
    return 8 * ((n + 7) // 8 | 1)


cdef inline double inside(double tol) noexcept nogil:
    """What solvers aim for: a little under ``tol``, which leaves room for the scores' rounding."""
    return 0.9 * tol
