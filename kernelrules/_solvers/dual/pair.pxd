from kernelrules._solvers.dual.small cimport End, SmallSolver


cdef class PairSolver:
    #: The solver of the block, or None if the pairs are too large for one.
    cdef SmallSolver small
    cdef object solver
    cdef double nu, tol
    cdef Py_ssize_t n, n_first
    cdef double[::1] limits, target, low, high, start, beta, score, spare, harder
    cdef End end
    #: The decision function is scale · Σ β·K + intercept.
    cdef double scale, intercept
    cdef bint lacks_margin, handed_over
    #: The last one that came from the `Solver`.
    cdef object solution

    cdef columns(self)
    cdef int solve(self, const double* near) except -1 nogil
    cdef void state(self) noexcept nogil
    cdef void begin(self, const double* near) noexcept nogil
    cdef bint solve_in_block(self) noexcept nogil
    cdef double goal_of_margin(self) noexcept nogil
    cdef bint clear_margin(self) noexcept nogil
    cdef hand_over(self)
    cdef void set_function(self, bint optimal, bint explicit) noexcept nogil
