"""Problems so small that each is one block, solved one after another without the GIL.

Many classes make thousands of them, and then setting up a `DualSolver` costs more than solving.
"""

import numpy as np

from libc.float cimport DBL_EPSILON
from libc.math cimport isfinite
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from kernelrules._engine.gram.matrix cimport Columns, Gram, GramView
from kernelrules._engine.gram.readers cimport Stripe
from kernelrules._engine.tiles.row_view cimport aligned
from kernelrules._solvers.dual.block cimport (
    Block, BlockSolver, block_solver, inside, make_room, row_stride,
)
from kernelrules._solvers.dual.subproblem cimport Subproblem

cdef enum:
    STEPS_PER_VARIABLE = 40  # A harder problem is left to the working-set solver.


cdef struct Place:
    const Stripe* stripes
    const Py_ssize_t* rows
    Py_ssize_t n_columns, n, split


def solve_small(Gram gram, list problems, double tol, int64_t max_steps, double factor):
    """(beta, score, levels, gap, violation, steps) for each problem, on float64 columns.

    The violation is from scores that are computed afresh. It is under ``tol`` if the problem is
    solved, and the gap is not finite if values overflowed.
    """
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
    cdef double[:, ::1] ends = np.empty((count, 5))
    cdef Subproblem sub = Subproblem(columns, 0, 0)  # to look at each problem where it lies
    cdef GramView view = GramView(gram, factor, 1)
    cdef BlockSolver solve_block = block_solver()
    cdef Block block
    cdef int64_t steps
    make_room(&block, largest, memory)
    block.rounding = DBL_EPSILON
    view.use(False)
    with nogil:
        for p in range(count):
            sub.n = block.n = places[p].n
            sub.split = block.split = places[p].split
            sub.beta = block.beta = &betas[start]
            sub.score = block.score = &scores[start]
            sub.low = block.low = &lows[start]
            sub.high = block.high = &highs[start]
            block.stride = row_stride(block.n)
            if not p or places[p].stripes != places[p - 1].stripes or places[p - 1].n != block.n:
                fill(view, places + p, &block)
            steps = STEPS_PER_VARIABLE * block.n if is_finite(&block) else 0
            score_afresh(&block, &targets[start])
            ends[p, 4] = solve_block(
                &block, inside(tol), steps if max_steps < 0 else min(steps, max_steps)
            )
            score_afresh(&block, &targets[start])
            ends[p, 3] = max(sub.extremes().violation, 0.0)
            ends[p, 2] = sub.summarise(&targets[start], &ends[p, 0])
            start += block.n
    view.release()

    results, start = [], 0
    for p in range(count):
        part = slice(start, start + places[p].n)
        results.append((
            betas.base[part], scores.base[part], (ends[p, 0], ends[p, 1]), ends[p, 2], ends[p, 3],
            <int64_t> ends[p, 4],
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
