"""A level of the dual problem: some of its variables, side by side, with the others held fixed."""

import numpy as np

from libc.math cimport INFINITY

from kernelrules._engine.table cimport aligned


cdef class Level:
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
        cdef Extremes found
        cdef Py_ssize_t[3] edges = [0, self.split, self.n]
        cdef Py_ssize_t v, group
        cdef double top, bottom, score
        cdef bint rises, falls
        found.violation, found.n_free = -INFINITY, 0
        for group in range(2):
            top, bottom = -INFINITY, INFINITY
            for v in range(edges[group], edges[group + 1]):
                score = self.score[v]
                rises, falls = self.beta[v] < self.high[v], self.beta[v] > self.low[v]
                found.n_free += rises & falls
                # Which bound a variable is at cannot be predicted, but these tests can.
                if (rises & (score > top)) | (falls & (score < bottom)):
                    top = max(top, score) if rises else top
                    bottom = min(bottom, score) if falls else bottom
            found.top[group], found.bottom[group] = top, bottom
            found.violation = max(found.violation, top - bottom)
        return found

    cdef Py_ssize_t best(
        self, int group, bint rising, Py_ssize_t count, Candidate* heap
    ) noexcept nogil:
        """Up to ``count`` variables: the highest that can rise, or the lowest that can fall."""
        cdef const double* bound = self.high if rising else self.low
        cdef double sign = 1 if rising else -1, least = -INFINITY
        cdef Py_ssize_t v, place, child, found = 0
        cdef Candidate new
        for place in range(count):
            heap[place] = Candidate(-INFINITY, -1)
        for v in range(self.split if group else 0, self.n if group else self.split):
            if (sign * self.score[v] > least) & (self.beta[v] != bound[v]):
                new, place = Candidate(sign * self.score[v], v), 0
                while 2 * place + 1 < count:
                    child = 2 * place + 1
                    child += child + 1 < count and heap[child + 1].key < heap[child].key
                    if heap[child].key >= new.key:
                        break
                    heap[place], place = heap[child], child
                heap[place], least = new, heap[0].key if place else new.key
        for place in range(count):
            heap[found] = heap[place]
            found += heap[place].variable >= 0
        return found

    cdef Py_ssize_t pick_near(self, const double* floor, const double* ceiling) noexcept nogil:
        """List in ``members`` those that can rise from above a floor or fall from below a ceiling.

        Each group has its own two. Free variables are always listed.
        """
        cdef Py_ssize_t v, count = 0
        cdef bint rises, falls, group
        for v in range(self.n):
            group = v >= self.split
            rises, falls = self.beta[v] < self.high[v], self.beta[v] > self.low[v]
            self.members[count] = v
            count += (
                (rises & falls)
                | (rises & (self.score[v] >= floor[group]))
                | (falls & (self.score[v] <= ceiling[group]))
            )
        return count

    cdef Py_ssize_t pick_doubtful(self, const double* errors, double margin) noexcept nogil:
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
            # Once for the score's own error, and once for that of the extremes.
            reach = margin + 2 * weight * errors[self.columns.rows[self.column_of(v)]]
            self.members[count] = v
            count += (self.beta[v] < self.high[v] and self.score[v] + reach >= lower) or (
                self.beta[v] > self.low[v] and self.score[v] - reach <= upper
            )
        return count

    cdef bint vouched_for(self, Level part, const double* errors) noexcept nogil:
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

    cdef Level part(self, Py_ssize_t count, Columns columns):
        """The level of the members alone."""
        cdef Level part = Level(columns, count, 0)
        cdef Py_ssize_t k, v
        for k in range(count):
            v = self.members[k]
            part.beta[k], part.score[k] = self.beta[v], self.score[v]
            part.low[k], part.high[k] = self.low[v], self.high[v]
            part.split += v < self.split
        return part

    cdef void take_back(self, Level part) noexcept nogil:
        """Adopt a part's variables. The scores are then behind, by ``change``."""
        cdef Py_ssize_t k, v
        for k in range(part.n):
            v = self.members[k]
            self.change[self.column_of(v)] += part.beta[k] - self.beta[v]
            self.beta[v] = part.beta[k]
