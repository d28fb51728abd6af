"""A level of the dual problem: some of its variables, side by side, with the others held fixed."""

import numpy as np

from libc.math cimport INFINITY, isfinite, sqrt

from kernelrules._engine.tiles.row_view cimport aligned

# A score's own error bound, and a little for the extremes, whose errors are seldom near theirs.
cdef double ERROR_MARGIN = 1.05


cdef class Subproblem:
    """``n`` variables: one for each column, or two, in two runs. Group 1 starts at ``split``."""

    def __init__(self, Columns columns, Py_ssize_t n, Py_ssize_t split):
        self.columns, self.n, self.split, self.memory = columns, n, split, []
        self.beta = <double*> aligned(self.memory, (5 * n + 2 * columns.n) * sizeof(double) + n)
        self.low, self.high, self.score = self.beta + n, self.beta + 2 * n, self.beta + 3 * n
        self.change = self.score + n
        self.sums = self.change + columns.n
        self.members = <Py_ssize_t*> (self.sums + columns.n)
        self.marks = <char*> (self.beta + 5 * n + 2 * columns.n)

    cdef Extremes extremes(self) noexcept nogil:
        """Where the level stands. This also finds the ``leaders``."""
        cdef Extremes found
        cdef Py_ssize_t[3] edges = [0, self.split, self.n]
        cdef double n_free[PILES]
        cdef Py_ssize_t v, pile, group, n_piles
        cdef double* tops
        cdef double* bottoms
        cdef double top, bottom, total = 0
        found.violation = -INFINITY
        for group in range(2):
            tops, bottoms = self.leaders[group][True], self.leaders[group][False]
            v, n_piles = edges[group], min(edges[group + 1] - edges[group], PILES)
            for pile in range(n_piles):
                tops[pile], bottoms[pile], n_free[pile] = -INFINITY, -INFINITY, 0
            while v < edges[group + 1]:
                deal(
                    self.score + v, self.beta + v, self.low + v, self.high + v,
                    min(edges[group + 1] - v, PILES), tops, bottoms, n_free,
                )
                v += PILES
            top = bottom = -INFINITY
            for pile in range(n_piles):
                top, bottom = max(top, tops[pile]), max(bottom, bottoms[pile])
                total += n_free[pile]
            found.top[group], found.bottom[group] = top, -bottom
            found.violation = max(found.violation, top + bottom)
        found.n_free = <Py_ssize_t> total
        return found

    cdef double summarise(self, const double* target, double* levels) noexcept nogil:
        """The duality gap relative to the objective. Each group's multiplier goes in ``levels``.

        A multiplier is the mean score of the group's free variables. Without any it is the middle
        of the interval that the others allow, as in LIBSVM.
        """
        cdef Py_ssize_t[3] edges = [0, self.split, self.n]
        cdef double total, count, above, below, hair, excess, gap = 0, objective = 0, size = 0
        cdef Py_ssize_t v, group
        cdef bint rises, falls
        for v in range(self.n):
            size += self.beta[v] * self.beta[v]
        size = sqrt(size)
        for group in range(2):
            total, count, above, below = 0, 0, -INFINITY, INFINITY
            for v in range(edges[group], edges[group + 1]):
                # Rounding leaves variables a hair from the bound that they belong at.
                hair = 1e-13 * min(self.high[v] - self.low[v], size)
                rises, falls = self.beta[v] < self.high[v] - hair, self.beta[v] > self.low[v] + hair
                if rises and falls:
                    total, count = total + self.score[v], count + 1
                elif rises:
                    above = max(above, self.score[v])
                elif falls:
                    below = min(below, self.score[v])
            if count:
                levels[group] = total / count
            elif isfinite(above) and isfinite(below):
                levels[group] = (above + below) / 2
            else:
                levels[group] = above if isfinite(above) else below if isfinite(below) else 0
            for v in range(edges[group], edges[group + 1]):
                excess = self.score[v] - levels[group]
                gap += excess * ((self.high[v] if excess > 0 else self.low[v]) - self.beta[v])
                objective -= self.beta[v] * (target[v] + self.score[v]) / 2
        return gap / max(abs(objective), abs(gap - objective)) if gap else 0

    cdef Py_ssize_t best(
        self, int group, bint rising, Py_ssize_t count, Candidate* found
    ) noexcept nogil:
        """Up to ``count`` of the ``leaders``: the highest that can rise, or the lowest to fall.

        ``found`` has room for one from each pile. At twice ``count``, its worse half is dropped.
        """
        cdef const double* bound = self.high if rising else self.low
        cdef const double* keys = self.leaders[group][rising]
        cdef double sign = 1 if rising else -1, least = -INFINITY
        cdef Py_ssize_t first = self.split if group else 0, end = self.n if group else self.split
        cdef Py_ssize_t k, v, n = 0
        for k in range(min(end - first, PILES)):
            found[n] = Candidate(keys[k], first + k)
            n += keys[k] > least
            if n == 2 * count:
                least, n = keep_best(found, n, count), count
        if n > count:
            keep_best(found, n, count)
        for k in range(min(n, count)):
            v = found[k].variable
            while (sign * self.score[v] != found[k].key) or self.beta[v] == bound[v]:
                v += PILES
            found[k].variable = v
        return min(n, count)

    cdef Py_ssize_t pick_near(
        self, const double* floor, const double* ceiling, Py_ssize_t step
    ) noexcept nogil:
        """List in ``members`` those that can rise from above a floor or fall from below a ceiling.

        Each group has its own two. Free variables are always listed. A ``step`` above 1 looks only
        at a sample, and returns an estimate of the count.
        """
        cdef Py_ssize_t v = 0, count = 0
        cdef bint rises, falls, group
        while v < self.n:
            group = v >= self.split
            rises, falls = self.beta[v] < self.high[v], self.beta[v] > self.low[v]
            self.members[count] = v
            count += (
                (rises & falls)
                | (rises & (self.score[v] >= floor[group]))
                | (falls & (self.score[v] <= ceiling[group]))
            )
            v += step
        return count * step

    cdef Py_ssize_t pick_uncertified(self, const double* errors, double margin) noexcept nogil:
        """List in ``members`` those that may be within ``margin`` of violating.

        A score's error is at most its row's entry in ``errors``, times Σ|β|.
        """
        cdef Extremes ends = self.extremes()
        cdef double reach, lower, upper, weight = self.total_weight()
        cdef Py_ssize_t v, count = 0
        cdef bint group
        for v in range(self.n):
            group = v >= self.split
            lower = min(ends.top[group], ends.bottom[group])
            upper = max(ends.top[group], ends.bottom[group])
            reach = margin + ERROR_MARGIN * weight * errors[self.columns.rows[self.column_of(v)]]
            self.members[count] = v
            count += (self.beta[v] < self.high[v] and self.score[v] + reach >= lower) or (
                self.beta[v] > self.low[v] and self.score[v] - reach <= upper
            )
        return count

    cdef bint is_certified(self, Subproblem part, const double* errors) noexcept nogil:
        """Whether no variable outside a part can have a true score beyond the part's extremes."""
        cdef Extremes ends = part.extremes()
        cdef double reach, weight = self.total_weight()
        cdef Py_ssize_t v, k = 0
        cdef bint group
        for v in range(self.n):
            if k < part.n and self.members[k] == v:
                k += 1
                continue
            group, reach = v >= self.split, weight * errors[self.columns.rows[self.column_of(v)]]
            if self.beta[v] < self.high[v] and self.score[v] + reach > ends.top[group]:
                return False
            if self.beta[v] > self.low[v] and self.score[v] - reach < ends.bottom[group]:
                return False
        return True

    cdef double total_weight(self) noexcept nogil:
        cdef Py_ssize_t v
        cdef double total = 0
        for v in range(self.n):
            total += abs(self.beta[v])
        return total

    cdef member_rows(self, Py_ssize_t count):
        """The Gram matrix's row for each of the members."""
        cdef Py_ssize_t[::1] rows = np.empty(count, np.intp)
        cdef Py_ssize_t k
        for k in range(count):
            rows[k] = self.columns.rows[self.column_of(self.members[k])]
        return rows.base

    cdef Subproblem part(self, Py_ssize_t count, Columns columns):
        """The level of the members alone."""
        cdef Subproblem part = Subproblem(columns, count, 0)
        cdef Py_ssize_t k, v
        for k in range(count):
            v = self.members[k]
            part.beta[k], part.score[k] = self.beta[v], self.score[v]
            part.low[k], part.high[k] = self.low[v], self.high[v]
            part.split += v < self.split
        return part

    cdef void take_back(self, Subproblem part) noexcept nogil:
        """Adopt a part's variables. The scores are then behind, by ``change``."""
        cdef Py_ssize_t k, v
        for k in range(part.n):
            v = self.members[k]
            self.change[self.column_of(v)] += part.beta[k] - self.beta[v]
            self.beta[v] = part.beta[k]


cdef inline void deal(
    const double* score, const double* beta, const double* low, const double* high, Py_ssize_t n,
    double* tops, double* bottoms, double* n_free,
) noexcept nogil:
    """One variable to each pile. Compilers vectorise this, but not a search for one maximum."""
    cdef Py_ssize_t k
    cdef double value, up, down, free
    for k in range(n):
        value = score[k]
        up = value if beta[k] < high[k] else -INFINITY
        down = -value if beta[k] > low[k] else -INFINITY
        free = 1.0 if min(up, down) > -INFINITY else 0.0
        tops[k], bottoms[k], n_free[k] = max(tops[k], up), max(bottoms[k], down), n_free[k] + free


cdef double keep_best(Candidate* found, Py_ssize_t n, Py_ssize_t count) noexcept nogil:
    """Move the ``count`` highest keys to the front, and return the least of them.

    Quickselect, with a partition that has no branch to mispredict. Ties go to the first variable.
    """
    cdef Py_ssize_t start = 0, stop = n, k, edge
    cdef Candidate pivot, item
    while True:
        k = (start + stop) // 2
        pivot = found[k]
        found[k], edge = found[stop - 1], start
        for k in range(start, stop - 1):
            item = found[k]
            found[k] = found[edge]
            found[edge] = item
            edge += (item.key > pivot.key) | (
                (item.key == pivot.key) & (item.variable < pivot.variable)
            )
        found[stop - 1] = found[edge]
        found[edge] = pivot
        if edge == count - 1:
            return pivot.key
        if edge < count:
            start = edge + 1
        else:
            stop = edge
