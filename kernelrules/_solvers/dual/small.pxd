from libc.stdint cimport int64_t

from kernelrules._solvers.dual.block cimport Block, BlockSolver
from kernelrules._solvers.dual.subproblem cimport Subproblem


# The numbers of a `Solution`.
cdef struct End:
    double levels[2]
    double gap, violation, goal
    int64_t steps


cdef class SmallSolver:
    cdef Block block
    cdef Subproblem sub
    cdef BlockSolver solve_block
    cdef int64_t max_steps
    cdef list memory

    cdef bint descend(self, const double* target, double goal, End* end) noexcept nogil
    cdef double violation(self) noexcept nogil
