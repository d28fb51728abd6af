"""Problems so small that each is one block: setting up a `DualSolver` would cost more."""

import numpy as np

from libc.float cimport DBL_EPSILON
from libc.math cimport isfinite
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from kernelrules._engine.gram.matrix cimport Columns, Gram, GramView
from kernelrules._engine.gram.readers cimport Stripe
from kernelrules._engine.tiles.row_view cimport aligned
from kernelrules._solvers.dual.block cimport Block, block_solver, inside, make_room, row_stride
from kernelrules._solvers.dual.subproblem cimport Subproblem

cdef enum:
    STEPS_PER_VARIABLE = 40  # A harder problem is left to the working-set solver.


cdef struct Place:
    const Stripe* stripes
    const Py_ssize_t* rows
    Py_ssize_t n_columns, n, split


cdef class SmallSolver:
    """A ``block`` with room for n variables, to be filled. ``columns`` are any of the matrix."""

    def __init__(self, Columns columns, Py_ssize_t n, int64_t max_steps):
        self.sub, self.solve_block = Subproblem(columns, 0, 0), block_solver()
        self.max_steps, self.memory = max_steps, []
        make_room(&self.block, n, self.memory)
        self.block.rounding = DBL_EPSILON

    cdef bint descend(self, const double* target, double goal, End* end) noexcept nogil:
        """Go on from the block's ``beta`` and the end's ``steps``. Returns whether it is solved.

        The violation is from scores that are computed afresh. The gap is not finite if values
        overflowed.
        """
        cdef Block* block = &self.block
        cdef int64_t steps = STEPS_PER_VARIABLE * block.n if is_finite(block) else 0
        if self.max_steps >= 0:
            steps = min(steps, self.max_steps - end.steps)
        score_afresh(block, target)
        end.steps += self.solve_block(block, inside(goal), steps)
        score_afresh(block, target)
        end.violation, end.goal = self.violation(), goal
        end.gap = self.sub.summarise(target, end.levels)
        return end.violation < goal and isfinite(end.gap)

    cdef double violation(self) noexcept nogil:
        """By the block's scores. This points ``sub`` at the block."""
        self.sub.n, self.sub.split = self.block.n, self.block.split
        self.sub.beta, self.sub.score = self.block.beta, self.block.score
        self.sub.low, self.sub.high = self.block.low, self.block.high
        return max(self.sub.extremes().violation, 0.0)


def solve_small(Gram gram, list problems, double tol, int64_t max_steps, double factor):
    """(beta, score, levels, gap, violation, steps) for each problem, on float64 columns."""
    cdef Py_ssize_t p, start = 0, largest = 0, count = len(problems)
    cdef list memory = []
    cdef Place* places = <Place*> aligned(memory, count * sizeof(Place))
    cdef Columns columns
    for p in range(count):
        columns, target, _, _, _, split, _ = problems[p]
        places[p] = Place(columns.stripes, columns.rows, columns.n, len(target), split)
        largest = max(largest, places[p].n)
    fields = list(zip(*problems))
    cdef double[::1] targets = np.concatenate(fields[1]), betas = np.concatenate(fields[4])
    cdef double[::1] lows = np.concatenate(fields[2]), highs = np.concatenate(fields[3])
    cdef double[::1] scores = np.empty(targets.shape[0])
    cdef End* ends = <End*> aligned(memory, count * sizeof(End))
    cdef SmallSolver small = SmallSolver(columns, largest, max_steps)
    cdef Block* block = &small.block
    cdef GramView view = GramView(gram, factor, 1)
    view.use(False)
    with nogil:
        for p in range(count):
            block.n, block.split, ends[p].steps = places[p].n, places[p].split, 0
            block.beta, block.score = &betas[start], &scores[start]
            block.low, block.high = &lows[start], &highs[start]
            block.stride = row_stride(block.n)
            if not p or places[p].stripes != places[p - 1].stripes or places[p - 1].n != block.n:
                fill(view, places + p, block)
            small.descend(&targets[start], tol, ends + p)
            start += block.n
    view.release()

    results, start = [], 0
    for p in range(count):
        part = slice(start, start + places[p].n)
        results.append((
            betas.base[part], scores.base[part], (ends[p].levels[0], ends[p].levels[1]),
            ends[p].gap, ends[p].violation, ends[p].steps,
        ))
        start += places[p].n
    return results


cdef int fill(GramView view, const Place* place, Block* block) except -1 nogil:
    """The block's matrix. Twin variables have the same kernel values."""
    cdef Py_ssize_t r, n = place.n_columns
    cdef double* line
    view.square(place.stripes, place.rows, n, block.gram, block.stride)
    for r in range(n if block.n > n else 0):
        line = block.gram + r * block.stride
        memcpy(line + n, line, n * sizeof(double))
        memcpy(line + n * block.stride, line, 2 * n * sizeof(double))
    return 0


cdef bint is_finite(const Block* block) noexcept nogil:
    cdef Py_ssize_t t
    for t in range(block.n):
        if not isfinite(4 * block.gram[t * block.stride + t]):
            return False
    return True


cdef void score_afresh(Block* block, const double* target) noexcept nogil:
    cdef Py_ssize_t r, t
    cdef double* score = block.score
    cdef const double* line
    cdef double beta
    memcpy(score, target, block.n * sizeof(double))
    for r in range(block.n):
        beta, line = block.beta[r], block.gram + r * block.stride
        for t in range(block.n if beta else 0):
            score[t] -= beta * line[t]
