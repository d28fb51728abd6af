"""One class against one: solve many pairs, hold out their folds, and enter them in one table.

The rows are sorted by class, and neighbouring small classes form a band. When two bands meet, their
kernel values are written on one sheet, from which each pair's block is cut:

    firsts  | kept from the meeting before | the mirror image |
    seconds | computed                     | computed         |
"""

from collections import namedtuple

import numpy as np

from .problem import Solution

cimport cython
from libc.string cimport memcpy

from kernelrules._engine.gram.matrix cimport Columns, GramView
from kernelrules._engine.gram.readers cimport Stripe
from kernelrules._engine.tiles.row_view cimport aligned
from kernelrules._solvers.dual.block cimport row_stride
from kernelrules._solvers.dual.pair cimport PairSolver
from kernelrules._solvers.dual.sigmoid cimport fit_sigmoid
from kernelrules._solvers.dual.small cimport End, SmallSolver

# A weak model's intercept leans to the class that its fold took fewer rows from. That has drowned
# the held-out sums if the sigmoid is this many times steeper with the whole model's intercept.
cdef double DROWNED = 2

#: The pairs between two bands of classes, or within one. Unless ``small``, each is a single class.
Meeting = namedtuple("Meeting", "firsts seconds first_columns second_columns small")


cdef struct Band:
    Py_ssize_t first, stop  # its classes
    void* columns


cdef struct Bands:
    Band a, b


cdef struct Kept:
    Py_ssize_t index, n
    End end


cdef class Results:
    """Of all pairs, in LIBSVM's order and layout. Threads fill in different pairs.

    ``edges`` are where each class's rows start and end, and ``places`` its number in the model, or
    -1 if it is left out. A row of class i has its coefficient against class j in line j - 1 if
    j > i, else in line j. With ``folds``, which are -1 for unused rows, each pair gets a sigmoid.

    ``statuses`` and ``trials`` have only what did not end as "optimal". A trial is a problem that
    is solved only for its held-out values.
    """

    cdef readonly object coefficients, intercepts, gaps, violations, steps, sigmoids
    cdef readonly object statuses, explicit, trials
    cdef readonly Py_ssize_t n_trials
    cdef readonly bint lacks_margin
    cdef const Py_ssize_t[::1] edges, places, folds
    cdef const double[::1] weights
    cdef double[:, ::1] lines, ends
    cdef Py_ssize_t n_classes, n_folds

    def __init__(self, edges, places, weights, folds):
        self.edges, self.places, self.weights, self.folds = edges, places, weights, folds
        self.n_classes = max(places.tolist()) + 1
        self.n_folds = 0 if folds is None else folds.max() + 1
        self.lines = self.coefficients = np.zeros((self.n_classes - 1, len(weights)))
        self.ends = ends = np.zeros((6, self.n_classes * (self.n_classes - 1) // 2))
        self.intercepts, self.gaps, self.violations, self.steps = ends[:4]
        self.sigmoids = ends[4:].T
        self.statuses, self.explicit, self.trials = {}, {}, []


def solve_pairs(solver, meetings, limits, double nu, Results results, starts):
    """Enter the meetings' pairs in ``results``. ``limits`` and ``nu`` are a `PairSolver`'s.

    The meetings are all small, or none is. Unless ``starts`` is None, this returns each pair's
    `Solution`. Unless it is empty too, it has a point to start near for each, in the same order.
    """
    return Batch(solver, meetings, limits, nu, results).run(starts)


cdef class Batch(PairSolver):
    cdef Results results
    cdef const double[::1] all_limits
    cdef GramView view
    cdef list memory
    cdef Bands* meetings
    cdef Py_ssize_t n_meetings, most_pairs, most_rows, n_trials
    # The pair at hand: its meeting, and its classes' first rows.
    cdef const Bands* meeting
    cdef Py_ssize_t first_row, second_row
    # The sheet, the meeting that it shows, and the room for a block that is only a part of it.
    cdef double* sheet
    cdef const Bands* shown
    cdef double[::1] cutting
    cdef Py_ssize_t stride
    cdef double[:, ::1] held_out

    def __init__(self, solver, meetings, limits, double nu, Results results):
        cdef Py_ssize_t m, n, largest = 0
        cdef Columns a, b
        self.results, self.all_limits, self.memory = results, limits, [meetings]
        self.n_meetings = len(meetings)
        self.meetings = <Bands*> aligned(self.memory, self.n_meetings * sizeof(Bands))
        for m in range(self.n_meetings):
            firsts, seconds, a, b, small = meetings[m]
            self.meetings[m] = Bands(
                Band(firsts.start, firsts.stop, <void*> a),
                Band(seconds.start, seconds.stop, <void*> b),
            )
            n = a.n if a is b else a.n + b.n
            largest = max(largest, n)
            self.most_pairs += len(firsts) * len(seconds)
            self.most_rows += a.n * len(seconds) + b.n * len(firsts)
        super().__init__(solver, nu, largest)
        if results.n_folds:
            self.held_out = np.empty((6, largest))
        if small:
            self.view, self.stride = GramView(solver.gram, solver.factor, 1), row_stride(largest)
            self.small = SmallSolver(a, largest, solver.max_iter)
            self.sheet = self.small.block.gram
            self.cutting = np.empty(largest * self.stride)

    def run(self, starts):
        cdef bint keeps = starts is not None, warm = bool(starts)
        cdef Py_ssize_t m, i, j, index, count = 0, at = 0
        cdef double[:, ::1] found = np.empty((2, self.most_rows if keeps else 0))
        cdef Kept* kept = <Kept*> aligned(self.memory, keeps * self.most_pairs * sizeof(Kept))
        cdef const double[::1] nears = np.concatenate(starts) if warm else None
        cdef const Py_ssize_t[::1] places = self.results.places
        if self.view is not None:
            self.view.use(False)
        with nogil:
            for m in range(self.n_meetings):
                self.meeting = self.meetings + m
                for i in range(self.meeting.a.first, self.meeting.a.stop):
                    for j in range(max(i + 1, self.meeting.b.first), self.meeting.b.stop):
                        if places[i] < 0 or places[j] < 0:
                            continue
                        self.take(i, j)
                        self.solve(&nears[at] if warm else NULL)
                        index = self.enter(places[i], places[j])
                        if keeps:
                            kept[count] = Kept(index, self.n, self.end)
                            memcpy(&found[0, at], &self.beta[0], self.n * sizeof(double))
                            memcpy(&found[1, at], &self.score[0], self.n * sizeof(double))
                            count, at = count + 1, at + self.n
                        if self.results.n_folds:
                            self.fit_probabilities(index)
        if self.view is not None:
            self.view.release()
        with cython.critical_section(self.results):
            self.results.n_trials += self.n_trials
            self.results.lacks_margin |= self.lacks_margin
        return solutions_of(kept, count, found.base, self.results)

    cdef columns(self):
        a, b = <Columns> self.meeting.a.columns, <Columns> self.meeting.b.columns
        if self.small is None:
            return a + b
        first = self.first_row - self.results.edges[self.meeting.a.first]
        second = self.second_row - self.results.edges[self.meeting.b.first]
        rows = a.indices[first:][:self.n_first], b.indices[second:][:self.n - self.n_first]
        return self.solver.columns(np.concatenate(rows), self.n)

    cdef inline Py_ssize_t row(self, Py_ssize_t t) noexcept nogil:
        """The place among all rows of one of the pair's."""
        return self.first_row + t if t < self.n_first else self.second_row + t - self.n_first

    cdef int take(self, Py_ssize_t i, Py_ssize_t j) except -1 nogil:
        """Make this the pair at hand."""
        cdef const Py_ssize_t* edges = &self.results.edges[0]
        cdef const Bands* bands = self.meeting
        cdef Py_ssize_t t, n_first = edges[i + 1] - edges[i], n_second = edges[j + 1] - edges[j]
        self.first_row, self.second_row = edges[i], edges[j]
        self.n_first, self.n = n_first, n_first + n_second
        for t in range(self.n):
            self.limits[t] = self.all_limits[self.row(t)]
        if self.small is None:
            return 0
        if self.shown != bands:
            self.write_sheet()
        # Where the two classes start on the sheet.
        cdef Py_ssize_t first = edges[i] - edges[bands.a.first]
        cdef Py_ssize_t second = edges[j] - edges[bands.b.first]
        if bands.a.first != bands.b.first:
            second += edges[bands.a.stop] - edges[bands.a.first]
        if second == n_first:
            self.small.block.gram, self.small.block.stride = self.sheet, self.stride
            return 0
        cdef Py_ssize_t stride = row_stride(self.n)
        cdef const double* line
        self.small.block.gram, self.small.block.stride = &self.cutting[0], stride
        for t in range(self.n):
            line = self.sheet + (first + t if t < n_first else second + t - n_first) * self.stride
            memcpy(&self.cutting[t * stride], line + first, n_first * sizeof(double))
            memcpy(&self.cutting[t * stride + n_first], line + second, n_second * sizeof(double))
        return 0

    cdef int write_sheet(self) except -1 nogil:
        cdef const Bands* bands = self.meeting
        cdef Py_ssize_t r, c, stride = self.stride, n = (<Columns> bands.a.columns).n
        cdef double* below = self.sheet + n * stride
        if self.shown == NULL or self.shown.a.columns != bands.a.columns:
            square(self.view, <Columns> bands.a.columns, self.sheet, stride)
        self.shown = bands
        if bands.a.first == bands.b.first:
            return 0
        square(self.view, <Columns> bands.b.columns, below + n, stride)
        rectangle(self.view, <Columns> bands.b.columns, <Columns> bands.a.columns, below, stride)
        for c in range(n):
            for r in range((<Columns> bands.b.columns).n):
                self.sheet[c * stride + n + r] = below[r * stride + c]
        return 0

    cdef Py_ssize_t enter(self, Py_ssize_t i, Py_ssize_t j) except -1 nogil:
        """Write down the solution for the model's classes i and j. Returns the pair's number."""
        cdef Py_ssize_t t, index = i * (2 * self.results.n_classes - i - 1) // 2 + j - i - 1
        for t in range(self.n):
            self.results.lines[j - 1 if t < self.n_first else i, self.row(t)] = (
                self.scale * self.beta[t]
            )
        self.results.ends[0, index], self.results.ends[1, index] = self.intercept, self.end.gap
        self.results.ends[2, index] = self.end.violation
        self.results.ends[3, index] = self.end.steps
        if self.handed_over:
            with gil:
                if self.solution.status != "optimal":
                    self.results.statuses[index] = self.solution.status
                if self.solution.weights is not None:
                    self.results.explicit[index] = self.scale * self.solution.weights
        return index

    cdef int fit_probabilities(self, Py_ssize_t index) except -1 nogil:
        """The solved pair's sigmoid, from each row's value in the model without its fold."""
        cdef double* beta = &self.held_out[0, 0]
        cdef double* sums = &self.held_out[1, 0]
        cdef double* values = &self.held_out[2, 0]
        cdef double* levelled = &self.held_out[3, 0]
        cdef double* signs = &self.held_out[4, 0]
        cdef double* weights = &self.held_out[5, 0]
        cdef double intercept = self.intercept
        cdef Py_ssize_t t, fold, n = 0
        memcpy(beta, &self.beta[0], self.n * sizeof(double))
        for fold in range(self.results.n_folds):
            self.hold_out(fold, beta, sums, values)
        for t in range(self.n):
            if self.results.folds[self.row(t)] >= 0:
                values[n], levelled[n] = sums[t] + values[t], sums[t] + intercept
                signs[n] = 1 if t < self.n_first else -1
                weights[n] = self.results.weights[self.row(t)]
                n += 1
        cdef (double, double) usual, level
        usual = fit_sigmoid(self.held_out[2, :n], self.held_out[4, :n], self.held_out[5, :n])
        level = fit_sigmoid(self.held_out[3, :n], self.held_out[4, :n], self.held_out[5, :n])
        if level[0] > DROWNED * usual[0]:
            usual = level
        self.results.ends[4, index], self.results.ends[5, index] = usual[0], usual[1]
        return 0

    cdef int hold_out(
        self, Py_ssize_t fold, const double* near, double* sums, double* intercepts
    ) except -1 nogil:
        """For the fold's rows, Σ β·K and the intercept of the model without them."""
        cdef const Py_ssize_t* folds = &self.results.folds[0]
        cdef bint[2] left = [False, False]
        cdef bint held, any_held = False
        cdef Py_ssize_t t
        for t in range(self.n):
            held = folds[self.row(t)] == fold
            any_held |= held
            left[t >= self.n_first] |= not held and folds[self.row(t)] >= 0
            # The solver scores a row of weight 0 all the same.
            self.limits[t] = 0 if held else self.all_limits[self.row(t)]
        # If at most one class is left, it wins.
        cdef bint solves = any_held and left[0] and left[1]
        if solves:
            self.solve(near)
            self.n_trials += 1
        if solves and self.handed_over:
            with gil:
                if (status := self.solution.status) != "optimal":
                    ending = status, self.end.violation, self.end.gap, self.end.steps
                    self.results.trials.append(ending)
        for t in range(self.n):
            if folds[self.row(t)] == fold:
                sums[t] = self.scale * (self.target[t] - self.score[t]) if solves else 0
                intercepts[t] = self.intercept if solves else <int> left[0] - <int> left[1]
        return 0


cdef list solutions_of(const Kept* kept, Py_ssize_t count, found, Results results):
    cdef Py_ssize_t p, at = 0
    cdef const End* end
    solutions = []
    for p in range(count):
        end = &kept[p].end
        beta, score = found[0, at:at + kept[p].n], found[1, at:at + kept[p].n]
        solutions.append(Solution(
            beta, score, (end.levels[0], end.levels[1]), end.gap, end.violation, end.steps,
            results.statuses.get(kept[p].index, "optimal"), end.goal,
            results.explicit.get(kept[p].index),
        ))
        at += kept[p].n
    return solutions


cdef inline int square(
    GramView view, Columns columns, double* out, Py_ssize_t stride
) except -1 nogil:
    return view.square(columns.stripes, columns.rows, columns.n, out, stride)


cdef int rectangle(
    GramView view, Columns rows, Columns columns, double* out, Py_ssize_t stride
) except -1 nogil:
    """out = K[rows, columns]"""
    cdef const Stripe* stripe
    cdef const double* page
    cdef double* line
    cdef double height = view.gram.height, one = 1
    cdef Py_ssize_t s, r, c, start, count, offset = 0
    for s in range(columns.n_stripes):
        stripe, start = columns.stripes + s, 0
        while start < rows.n:
            count = min(view.reader.batch, rows.n - start)
            view.reader.open(stripe, rows.rows + start, count)
            for r in range(count):
                page, line = <double*> view.reader.pages[r], out + (start + r) * stride + offset
                for c in range(stripe.width):
                    line[c] = height * page[c]
            view.reader.close(stripe, count)
            start += count
        offset += stripe.width
    for r in range(rows.n if view.term is not None else 0):
        view.term.add_linear(columns, rows.rows + r, &one, 1, out + r * stride)
    return 0
