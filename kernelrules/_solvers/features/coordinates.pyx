"""Coordinate descent on the dual of a linear support vector classifier.

Rows are centred, which the free intercept allows: their common part would otherwise tie every
coordinate to every other. The intercept is the multiplier of Σ βᵢ = 0, in an augmented Lagrangian.
"""

import numpy as np

from libc.math cimport INFINITY, fabs
from libc.stdint cimport uint64_t

# A row at a bound is set aside when its margin is this much of the last round's largest error.
# That is bolder than is safe, but every run begins with all rows.
cdef double FAR = 0.1
# Solving the rows that are left more closely than this is wasted, since others will join them.
cdef double LEAD = 0.01


cdef inline double dot(const double* x, const double* y, Py_ssize_t n) noexcept nogil:
    # Separate sums, which the compiler may keep in vectors without changing a rounding.
    cdef double sums[16]
    cdef double total = 0
    cdef Py_ssize_t block, j
    for j in range(16):
        sums[j] = 0
    for block in range(n // 16):
        for j in range(16):
            sums[j] += x[16 * block + j] * y[16 * block + j]
    for j in range(8):
        sums[j] += sums[j + 8]
    for j in range(n - n % 16, n):
        total += x[j] * y[j]
    for j in range(4):
        total += sums[j] + sums[j + 4]
    return total


cdef class Descent:
    """The multipliers βᵢ = signsᵢ·upperᵢ·sharesᵢ of rows zᵢ, which end in a 1 that is not read.

    ``along`` holds (zᵢ - mean)·mean, and ``squares`` ‖zᵢ - mean‖² plus ``stiffness``, the weight of
    the constraint's square.
    """

    cdef const double[:, ::1] values
    cdef const double[::1] signs, upper, mean, along, squares
    cdef double[::1] alpha, sums
    cdef Py_ssize_t[::1] order
    cdef double stiffness, level, total, sums_along, mean_square, violation
    cdef uint64_t random
    cdef Py_ssize_t n_active
    cdef readonly Py_ssize_t n_visits

    def __init__(self, values, signs, upper, mean, along, squares, double stiffness):
        self.values, self.signs, self.upper = values, signs, upper
        self.mean, self.along, self.squares, self.stiffness = mean, along, squares, stiffness
        self.alpha, self.sums = np.zeros(len(signs)), np.zeros(len(mean))
        self.order = np.arange(len(signs), dtype=np.intp)
        self.mean_square, self.violation = mean @ mean, INFINITY

    def run(self, Py_ssize_t most_visits, Py_ssize_t most_rounds, double goal):
        """Visit all rows, and then those near the margin until they are well ahead of the rest.

        Returns the largest error in a margin that the first round met.
        """
        cdef double first
        cdef Py_ssize_t last_visit = self.n_visits + self.order.shape[0] + most_visits
        self.n_active = self.order.shape[0]
        with nogil:
            self.visit_rows()
            first = self.violation
            goal = max(goal, LEAD * first)
            while self.n_visits < last_visit and most_rounds > 1 and self.violation > goal:
                most_rounds -= 1
                self.visit_rows()
        return first

    def result(self):
        """The shares, and the coefficients with the intercept last."""
        mean = np.asarray(self.mean)
        coef = np.asarray(self.sums) - self.total * mean
        return np.divide(self.alpha, self.upper), np.append(coef, self.level - coef @ mean)

    cdef void visit_rows(self) noexcept nogil:
        cdef Py_ssize_t width = self.sums.shape[0], place = 0, other, i, j
        cdef double* sums = &self.sums[0]
        cdef const double* row
        cdef double margin, old, new, change, worst = 0
        self.n_visits += self.n_active
        while place < self.n_active:
            # Knuth's 64-bit congruential generator, of which the high bits are the good ones.
            self.random = self.random * 6364136223846793005ULL + 1442695040888963407ULL
            other = place + <Py_ssize_t>(
                (self.random >> 32) * <uint64_t>(self.n_active - place) >> 32
            )
            i = self.order[other]
            self.order[other] = self.order[place]
            self.order[place] = i
            row, old = &self.values[i, 0], self.alpha[i]
            margin = dot(row, sums, width) - self.sums_along + self.level
            margin = self.signs[i] * (margin + self.total * (self.stiffness - self.along[i])) - 1
            if (old == 0 and margin >= 0) or (old == self.upper[i] and margin <= 0):
                if fabs(margin) > FAR * self.violation:
                    self.n_active -= 1
                    self.order[place] = self.order[self.n_active]
                    self.order[self.n_active] = i
                    continue
            else:
                worst = max(worst, fabs(margin))
                new = min(max(old - margin / self.squares[i], 0), self.upper[i])
                self.alpha[i], change = new, self.signs[i] * (new - old)
                for j in range(width):
                    sums[j] += change * row[j]
                self.total += change
                self.sums_along += change * (self.along[i] + self.mean_square)
            place += 1
        self.level += self.stiffness * self.total
        self.violation = worst
