"""The dual problem of two classes, from the bounds on its multipliers to its decision function.

Many classes make thousands of small pairs, which take less time to solve than to set up in Python.
So what nearly all of them need of a `Solver` is done here in one block, without the GIL. A pair
that is large, hard or in any doubt is handed over to the `Solver`, as far as it has come.
"""

from dataclasses import replace

import numpy as np

from . import solver as rules
from .problem import DualProblem

from libc.math cimport fabs, isfinite
from libc.string cimport memcpy

from kernelrules._solvers.dual.block cimport Block
from kernelrules._solvers.dual.feasible cimport settle
from kernelrules._solvers.dual.small cimport End

cdef double EPSILON = rules.EPSILON, FINEST = rules._FINEST, HARD_GAP = rules._HARD_GAP
cdef double LEAST_SCALE = rules._LEAST_SCALE


cdef class PairSolver:
    """For up to ``largest`` rows: the first class's, which are positive, and then the second's.

    With a ``nu`` of 0 it is C-SVC, and ``limits`` bound the multipliers. Otherwise it is nu-SVC,
    and they are the weights. A subclass sets them, and fills the block of a small pair.
    """

    def __init__(self, solver, double nu, Py_ssize_t largest):
        self.solver, self.nu, self.tol = solver, nu, solver.tol
        cdef double[:, ::1] rows = np.empty((9, largest))
        self.limits, self.target, self.low, self.high = rows[0], rows[1], rows[2], rows[3]
        self.start, self.beta, self.score = rows[4], rows[5], rows[6]
        self.spare, self.harder = rows[7], rows[8]

    cdef columns(self):
        """The pair's, for the `Solver`."""
        raise NotImplementedError

    cdef int solve(self, const double* near) except -1 nogil:
        """Find ``beta``, ``score``, ``end`` and the function, from ``near`` unless it is NULL."""
        self.state()
        self.begin(near)
        self.end.steps = 0
        self.handed_over = self.small is None or not self.solve_in_block()
        if self.handed_over:
            with gil:
                self.hand_over()
        else:
            self.set_function(True, False)
        return 0

    cdef void state(self) noexcept nogil:
        cdef double[2] totals = [0, 0]
        cdef double each, limit, sign
        cdef Py_ssize_t t
        cdef bint second
        for t in range(self.n):
            limit, second = self.limits[t], t >= self.n_first
            self.low[t], self.high[t] = -limit if second else 0, 0 if second else limit
            self.target[t], self.start[t] = 0 if self.nu else -1 if second else 1, 0
            totals[second] += limit
        # A fold may have a little less of a class than nu asks for.
        each = min(self.nu * (totals[0] + totals[1]) / 2, totals[0], totals[1])
        totals[0] = totals[1] = 0
        for t in range(self.n if self.nu else 0):
            limit, second = self.limits[t], t >= self.n_first
            sign = -1 if second else 1
            self.start[t] = sign * min(max(each - totals[second], 0.0), limit)
            totals[second] += limit

    cdef void begin(self, const double* near) noexcept nogil:
        """Put ``beta`` at a feasible point near this one, or at the start if there is none."""
        cdef Py_ssize_t t, split = self.n_first if self.nu else self.n
        for t in range(self.n):
            if near == NULL or not isfinite(near[t]):
                memcpy(&self.beta[0], &self.start[0], self.n * sizeof(double))
                return
            self.beta[t] = near[t]
        settle(self.beta, self.low, self.high, self.start, 0, split)
        settle(self.beta, self.low, self.high, self.start, split, self.n)

    cdef bint solve_in_block(self) noexcept nogil:
        """Returns whether the solution is one that `Solver.solve` would leave as it is."""
        cdef Block* block = &self.small.block
        cdef double goal, height = 0, mass = 0
        cdef Py_ssize_t t
        block.n, block.split = self.n, self.n_first if self.nu else self.n
        block.beta, block.score = &self.beta[0], &self.score[0]
        block.low, block.high = &self.low[0], &self.high[0]
        if not self.small.descend(&self.target[0], self.tol, &self.end):
            return False
        while self.nu:
            goal = self.goal_of_margin()
            if self.end.violation < goal:
                self.end.goal = goal
                break
            # The margin moves with the solution, so aim past it.
            if not self.small.descend(&self.target[0], goal / 2, &self.end):
                return False
        if self.end.gap > HARD_GAP and (self.nu or not self.clear_margin()):
            return False
        for t in range(self.n):
            height = max(height, fabs(block.gram[t * block.stride + t]))
            mass += fabs(self.beta[t])
        return EPSILON * height * mass <= self.end.goal

    cdef double goal_of_margin(self) noexcept nogil:
        """nu-SVC has no targets, so ``tol`` is relative to its margin."""
        cdef const Block* block = &self.small.block
        cdef double term = 0, scale = (self.end.levels[1] - self.end.levels[0]) / 2
        cdef Py_ssize_t t
        for t in range(self.n):
            term = max(term, fabs(block.gram[t * block.stride + t] * self.beta[t]))
        scale = max(scale, min(1.0, LEAST_SCALE * term))
        return min(self.tol, (scale if scale else 1.0) * max(self.tol, FINEST))

    cdef bint clear_margin(self) noexcept nogil:
        """As `Solver._clear_margin`. If that fails, ``beta`` is left as it was."""
        cdef End end = self.end
        cdef double room = end.goal / 4, excess, gap = 0, dual = 0
        cdef Py_ssize_t t
        for t in range(self.n):
            if fabs(self.beta[t]) > self.limits[t] / 2:
                return True
            self.spare[t] = self.beta[t]
            self.harder[t] = self.target[t] * (1 + room if self.limits[t] else 1)
        if self.small.descend(&self.harder[0], room, &end):
            for t in range(self.n):
                self.score[t] -= room * self.target[t] if self.limits[t] else 0
                excess = self.score[t] - end.levels[0]
                gap += excess * ((self.high[t] if excess > 0 else self.low[t]) - self.beta[t])
                dual += self.beta[t] * (self.target[t] + self.score[t]) / 2
            end.gap = min(gap / max(fabs(dual), fabs(dual + gap)), 1.0) if gap > 0 else 0
            if end.gap <= self.end.gap:
                end.violation, end.goal = self.small.violation(), self.end.goal
                self.end = end
                return True
        memcpy(&self.beta[0], &self.spare[0], self.n * sizeof(double))
        return False

    cdef hand_over(self):
        cdef Py_ssize_t n = self.n
        solver, steps = self.solver, self.end.steps
        if steps:
            self.begin(&self.beta[0])
            if solver.max_iter >= 0:
                solver = replace(solver, max_iter=solver.max_iter - steps)
        arrays = self.target[:n], self.low[:n], self.high[:n], self.beta[:n]
        split, scale = (self.n_first, 0.0) if self.nu else (n, 1.0)
        found = solver.solve(DualProblem(self.columns(), *map(np.array, arrays), split, scale))
        self.solution = found._replace(steps=steps + found.steps)
        np.asarray(self.beta)[:n], np.asarray(self.score)[:n] = found.beta, found.score
        self.end.levels[0], self.end.levels[1] = found.levels
        self.end.gap, self.end.violation, self.end.goal = found.gap, found.violation, found.goal
        self.end.steps += found.steps
        self.set_function(found.status == "optimal", found.weights is not None)

    cdef void set_function(self, bint optimal, bint explicit) noexcept nogil:
        cdef double first = self.end.levels[0], second = self.end.levels[1], goal = self.end.goal
        cdef double margin = (second - first) / 2, firsts = 0, seconds = 0
        cdef bint constant = first == second == 0
        cdef Py_ssize_t t
        if not self.nu:
            self.scale, self.intercept = 1, first
            return
        # Decision values are divided by the margin, so it has to be known to a hundredth.
        cdef double least = 0 if explicit else max(goal, self.end.violation / max(self.tol, 0.01))
        self.lacks_margin |= optimal and margin <= least
        for t in range(self.n if constant else 0):
            constant &= self.score[t] == 0
            firsts, seconds = firsts + self.high[t], seconds - self.low[t]
        margin = margin if margin > 0 else goal
        self.scale, self.intercept = 1 / margin, (first + second) / 2 / margin
        if constant:  # The heavier class wins.
            self.intercept = (firsts > seconds) - (firsts < seconds)
