# Sequential minimal optimisation on a working set, with the second-order choice of pairs of
# Fan, Chen and Lin (JMLR 6, 2005). Where pairs zigzag, Newton steps move all free variables.

from cpython.pycapsule cimport PyCapsule_New
from libc.math cimport INFINITY
from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t
from libc.string cimport memcpy

from kernelrules._engine.gram.matrix cimport LARGEST_BLOCK
from kernelrules._solvers.dual.block cimport Block

include "block_newton.pxi"

# The least curvature of a pair, relative to its diagonal, as in LIBSVM.
cdef double LEAST_CURVATURE = 1e-12
cdef double TINY = 1e-300
cdef enum:
    STEP_COST = 8  # A step costs about this many multiply-adds for each variable.


cdef inline int64_t ranked(double value, Py_ssize_t index) noexcept nogil:
    """An integer that sorts as ``value`` does and ends in ``index``.

    Compilers vectorise the maximum of integers, but not a search for the largest double.
    """
    cdef int64_t bits
    memcpy(&bits, &value, sizeof(double))
    bits ^= (bits >> 63) & INT64_MAX
    return (bits & -LARGEST_BLOCK) | index


cdef inline Py_ssize_t index_of(int64_t rank) noexcept nogil:
    return rank & (LARGEST_BLOCK - 1)


cdef inline double curvature(double k_ii, double k_jj, double k_ij) noexcept nogil:
    cdef double both = k_ii + k_jj
    return max(both - 2 * k_ij, LEAST_CURVATURE * abs(both) + TINY)


cdef inline Py_ssize_t move_and_rank(
    double* score, const double* row_i, const double* row_j, double step, const double* no_rise,
    Py_ssize_t start, Py_ssize_t stop,
) noexcept nogil:
    """Update the scores for a step, and find the highest of a variable that can rise."""
    cdef Py_ssize_t t
    cdef int64_t best = INT64_MIN
    cdef double value
    for t in range(start, stop):
        value = score[t] - step * (row_i[t] - row_j[t])
        score[t] = value
        best = max(best, ranked(value + no_rise[t], t))
    return index_of(best)


cdef inline int64_t best_partner(
    const double* score, const double* row, const double* diagonal, const double* no_fall,
    double top, double k_ii, double tol, Py_ssize_t start, Py_ssize_t stop, int64_t* violators,
) noexcept nogil:
    """The rank of the largest gain, among variables that can fall. Counts violations of tol."""
    cdef Py_ssize_t t
    cdef int64_t best = 0, count = 0, bits
    cdef double excess, gain
    for t in range(start, stop):
        excess = max(top - score[t] + no_fall[t], 0.0)
        count += excess >= tol
        gain = excess * excess / curvature(k_ii, diagonal[t], row[t])
        memcpy(&bits, &gain, sizeof(double))  # It is not negative, so its bits sort as it does.
        best = max(best, (bits & -LARGEST_BLOCK) | t)
    violators[0] += count
    return best


cdef inline void mark_bounds(Block* block, Py_ssize_t t) noexcept nogil:
    block.work[block.stride + t] = 0 if block.beta[t] < block.high[t] else -INFINITY
    block.work[2 * block.stride + t] = 0 if block.beta[t] > block.low[t] else -INFINITY


cdef Py_ssize_t solve_block(Block* block, double tol, Py_ssize_t max_steps) noexcept nogil:
    """Step until no pair violates optimality by ``tol``. Returns the number of steps."""
    cdef Py_ssize_t n = block.n, stride = block.stride, steps = 0, i = 0, j = 0, t, group, n_free
    cdef double* diagonal = block.work
    cdef double* no_rise = block.work + stride
    cdef double* no_fall = block.work + 2 * stride
    cdef double* beta = block.beta
    cdef double* score = block.score
    cdef Py_ssize_t[3] edges = [0, block.split, n]
    cdef Py_ssize_t[2] tops
    cdef int64_t best, rank, violators
    cdef double step = 0, rise, fall, newton_cost = 0
    cdef Py_ssize_t last_newton = 0, next_look = n
    for t in range(n):
        diagonal[t] = block.gram[t * stride + t]
        mark_bounds(block, t)

    while True:
        for group in range(2):
            tops[group] = move_and_rank(
                score, block.gram + i * stride, block.gram + j * stride, step, no_rise,
                edges[group], edges[group + 1],
            )
        step = 0
        if steps >= max_steps:
            return steps
        if steps >= next_look:
            # Newton's method never gets more time than the pairs have had.
            n_free = list_free(block)
            next_look = steps + n // 4 + 1
            if (steps - last_newton) * STEP_COST * n >= newton_cost + factor_cost(n_free):
                newton_cost = 0
                steps += descend(block, n_free, max_steps - steps, &newton_cost)
                last_newton, next_look = steps, steps + n // 4 + 1
                for t in range(n):
                    mark_bounds(block, t)
                continue

        best = violators = 0
        for group in range(2):
            t = tops[group]
            if edges[group] == edges[group + 1] or no_rise[t]:
                continue
            rank = best_partner(
                score, block.gram + t * stride, diagonal, no_fall, score[t], diagonal[t], tol,
                edges[group], edges[group + 1], &violators,
            )
            if rank > best:
                best, i = rank, t
        if not violators or best < LARGEST_BLOCK:
            return steps

        j = index_of(best)
        rise, fall = block.high[i] - beta[i], beta[j] - block.low[j]
        step = curvature(diagonal[i], diagonal[j], block.gram[i * stride + j])
        step = min((score[i] - score[j]) / step, rise, fall)
        beta[i] = block.high[i] if step == rise else min(beta[i] + step, block.high[i])
        beta[j] = block.low[j] if step == fall else max(beta[j] - step, block.low[j])
        mark_bounds(block, i)
        mark_bounds(block, j)
        steps += 1


solver = PyCapsule_New(<void*> solve_block, "block solver", NULL)
