"""The working-set solver of the dual problem that every support vector machine reduces to:

    minimise ½βᵀKβ − targetᵀβ,   low ≤ β ≤ high,   keeping the sum of β in each of two groups.

β is LIBSVM's α times its sign, so K holds plain kernel values. With score = target − Kβ, β is
optimal to ``tol`` when in each group no variable that can rise scores ``tol`` above one that can
fall.

A step picks the worst violators, solves for them on their own block of K, and updates the scores
from the rows that moved. Shrinking is recursion: the variables that may still move become a
smaller `Subproblem`, and its parent catches up with them afterwards, in one update.

The top level works in float32 where it can. Its scores are then within a known bound of the true
ones, so only the variables that this bound leaves in doubt are scored again, and solved to the
end, in float64.
"""

import numpy as np

from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, isfinite, sqrt
from libc.stdint cimport INT64_MAX, int64_t

from kernelrules._engine.gram.matrix cimport LARGEST_BLOCK, Columns, Gram, GramView
from kernelrules._engine.tiles.row_view cimport aligned
from kernelrules._solvers.dual.block cimport (
    Block, BlockSolver, block_solver, inside, make_room, row_stride,
)
from kernelrules._solvers.dual.subproblem cimport PILES, Candidate, Extremes, Subproblem

# A block, and a smaller level, are solved until the violation has fallen by these factors.
cdef double BLOCK_FALL = 0.15, SUBPROBLEM_FALL = 0.1
# A smaller level has at most this share of its parent's columns. It has the variables whose
# scores are on the wrong side of the middle, or within this share of the violation from it.
cdef double SHRINK_TO = 0.5, NEAR = 0.3
# A block has this many times √n variables, or as many as are free, within these limits.
cdef double BLOCK_PER_ROOT = 1.5
cdef Py_ssize_t SMALLEST_BLOCK = 64, USUAL_BLOCK = 512
cdef Py_ssize_t WHOLE_BLOCK = 128  # A level up to this size is one block.
# The most of a block that goes to the free variables of the one before.
cdef double KEEP = 0.4
cdef enum:
    STEPS_PER_VARIABLE = 20  # in one block
    REFRESHES = 4
    SAMPLE = 256  # variables that show whether a level can shrink
# Estimated times, in nanoseconds.
cdef double SCAN_COST = 4, STEP_COST = 0.8, LEVEL_COST = 1e5, REPORT_EVERY = 2e7

OVERFLOW = (
    "The kernel's values, times C, are too large for float64. Scale the features, or lower C, "
    "gamma or degree."
)


cdef class DualSolver:
    """One problem, on ``columns`` of ``gram`` with its squared distances times ``factor`` ≤ 1.

    ``target``, ``low``, ``high`` and the feasible ``start`` have an entry for each column, or two
    runs of them. Group 1 starts at ``split``. ``report(violation)`` is called now and then, and
    may raise.
    """

    cdef GramView view
    cdef Subproblem top
    cdef const double[::1] target
    cdef object report
    cdef bint shrinking, stalled, scored, assumed
    cdef BlockSolver solve_block
    cdef Block block
    cdef list memory, block_memory
    cdef Py_ssize_t capacity
    cdef Py_ssize_t n_working
    cdef Py_ssize_t working[LARGEST_BLOCK]  # the newest first
    cdef Py_ssize_t variables[LARGEST_BLOCK]  # the same, by group
    cdef Py_ssize_t places[LARGEST_BLOCK]
    cdef Py_ssize_t rows[LARGEST_BLOCK]
    cdef Py_ssize_t* moved_rows
    cdef double* moved_by
    cdef int64_t max_steps
    cdef double max_work, next_report
    # What the scores' rounding follows from: Σβ², Σ(changes)², and the largest K[i, i] in play.
    cdef double mass, travel, height
    cdef double signal  # the largest target, if there is any
    cdef readonly object rough_score  # from float32 values alone, after a run that ended in float64
    cdef readonly int64_t steps
    cdef readonly double work, violation

    def __init__(
        self, Gram gram, Columns columns, const double[::1] target, const double[::1] low,
        const double[::1] high, const double[::1] start, Py_ssize_t split, report, *,
        double factor=1, bint shrinking=True, int n_threads=1,
    ):
        cdef Py_ssize_t v, n = target.shape[0]
        cdef Subproblem top = Subproblem(columns, n, split)
        self.view, self.top, self.target = GramView(gram, factor, n_threads), top, target
        self.report, self.shrinking, self.next_report = report, shrinking, REPORT_EVERY
        self.solve_block, self.memory = block_solver(), []
        self.moved_rows = <Py_ssize_t*> aligned(self.memory, n * sizeof(Py_ssize_t))
        self.moved_by = <double*> aligned(self.memory, n * sizeof(double))
        for v in range(n):
            top.beta[v], top.low[v], top.high[v] = start[v], low[v], high[v]
            self.mass += start[v] * start[v]
            self.signal = max(self.signal, abs(target[v]))

    @property
    def beta(self):
        return np.array(<double[:self.top.n]> self.top.beta)

    @property
    def score(self):
        """Exact wherever that matters for optimality, and to float32's precision elsewhere."""
        return np.array(<double[:self.top.n]> self.top.score)

    def run(self, double tol, int64_t max_steps=-1, double max_work=INFINITY):
        """Go on until "optimal", "stalled" by rounding, or "paused" by one of the limits.

        They limit the totals so far: ``steps``, and ``work``, an estimate in nanoseconds.
        """
        self.max_steps, self.max_work = max_steps if max_steps >= 0 else INT64_MAX, max_work
        cdef bint float32 = self.top.columns.float32
        self.stalled = False
        self.view.use(float32)
        try:
            with nogil:
                if self.assumed:
                    self.catch_up(self.top)
                elif not self.scored:
                    self.score_afresh(self.top, NULL)
                self.assumed = False
                if float32:
                    self.violation = self.optimise(self.top, inside(tol))
                else:
                    self.optimise_exactly(self.top, tol)
            self.scored = True
            if float32 and not self.paused():
                self.refine_in_float64(tol)
                # The scores are now of two precisions, and cannot be updated any more.
                float32 = self.scored = False
        finally:
            self.view.release()
        if not np.isfinite(self.score).all():
            raise ValueError(OVERFLOW)
        if self.violation < tol and not float32:
            return "optimal"
        return "paused" if self.paused() else "stalled"

    def assume(self, const double[::1] beta, const double[::1] score):
        """Take the first scores from those of another ``beta``, in the columns' precision."""
        cdef Subproblem top = self.top
        cdef Py_ssize_t v
        for v in range(top.n):
            top.score[v] = score[v]
            top.change[top.column_of(v)] += top.beta[v] - beta[v]
        self.assumed = True

    def run_roughly(self, double goal, int64_t max_steps, double max_work):
        """`run` from assumed scores, in the columns' precision alone."""
        self.max_steps, self.max_work = max_steps if max_steps >= 0 else INT64_MAX, max_work
        self.view.use(self.top.columns.float32)
        try:
            with nogil:
                self.catch_up(self.top)
                self.violation = self.optimise(self.top, goal)
                self.view.forget(self.top.columns)
        finally:
            self.view.release()

    def summary(self):
        """The two groups' multipliers, and the duality gap relative to the objective."""
        cdef double[2] levels
        cdef double gap = self.top.summarise(&self.target[0], levels)
        return levels[0], levels[1], gap

    cdef inline bint paused(self) noexcept nogil:
        return self.steps >= self.max_steps or self.work >= self.max_work

    cdef refine_in_float64(self, double tol):
        """Finish in float64, on the variables that float32 cannot vouch for."""
        cdef Subproblem top = self.top, part = None
        cdef const double* errors = &self.view.gram.errors[0]
        cdef Py_ssize_t k, count
        # The first margin is nearly always enough. The last takes every variable.
        for margin in tol, 30 * tol, INFINITY:
            self.stalled = False
            count = top.pick_uncertified(errors, margin)
            if not count:  # No variable can move.
                return
            part = top.part(count, self.view.gram.columns(top.member_rows(count), False, False))
            self.view.use(False)
            with nogil:
                self.score_afresh(part, top.members)
                self.optimise_exactly(part, tol)
                top.take_back(part)
            self.view.use(True)
            with nogil:
                self.catch_up(top)
            if self.stalled or self.paused() or top.is_certified(part, errors):
                break
        self.rough_score = self.score
        for k in range(part.n):
            top.score[top.members[k]] = part.score[k]

    cdef int score_afresh(self, Subproblem sub, const Py_ssize_t* members) except -1 nogil:
        """The scores of the top level, or of a part made of its ``members``, from nothing.

        Rows of the two signs take turns. Class by class, the partial sums would grow to Σ|β| and
        round by far more than `noise`.
        """
        cdef Py_ssize_t[2] turns = [0, 0]
        cdef Py_ssize_t v, n_rows = 0, n = self.top.columns.n
        cdef double total = 0, beta
        cdef bint negative
        while min(turns[0], turns[1]) < n:
            negative = turns[0] == n or (total > 0 and turns[1] < n)
            v = turns[negative]
            turns[negative] += 1
            beta = self.top.beta[v] + (self.top.beta[n + v] if self.top.n > n else 0)
            if beta < 0 if negative else beta > 0:
                self.moved_rows[n_rows], self.moved_by[n_rows] = self.top.columns.rows[v], beta
                n_rows, total = n_rows + 1, total + beta
        for v in range(sub.n):
            sub.score[v] = self.target[members[v] if members else v]
        self.travel = 0
        return self.update(sub, n_rows)

    cdef int optimise_exactly(self, Subproblem sub, double tol) except -1 nogil:
        """In float64. Scores that rounding may have carried off are computed again."""
        cdef double drift
        for _ in range(REFRESHES):
            self.violation = self.optimise(sub, inside(tol))
            drift = DBL_EPSILON * self.height * sqrt(self.travel)
            if self.paused() or 8 * drift < tol - inside(tol):
                break
            if sub is not self.top:
                self.top.take_back(sub)
            self.score_afresh(sub, NULL if sub is self.top else self.top.members)
            self.violation = sub.extremes().violation
            if self.violation < tol or self.stalled:
                break
        return 0

    cdef double optimise(
        self, Subproblem sub, double goal, double enough=0, double return_cost=0
    ) except? -1 nogil:
        """Step until the violation is under ``goal``, or cannot be brought there. Returns it.

        Under ``enough`` will do, once the work is worth a ``return_cost`` for each free variable.
        """
        cdef Extremes ends
        cdef double aim, entered = self.work, begun = self.work
        cdef Py_ssize_t size, count
        self.n_working = 0
        while True:
            ends = sub.extremes()
            aim = max(goal, self.noise(sub), last_digits(&ends))
            if not aim <= ends.violation < INFINITY or self.stalled or self.paused():
                return ends.violation
            if ends.violation < enough and self.work - begun >= return_cost * ends.n_free:
                return ends.violation
            # Multipliers grow without end under a hard margin that does not exist.
            if 0 < self.signal < DBL_EPSILON * self.height * sqrt(max(self.mass, 0.0)) > goal:
                self.stalled = True
                return ends.violation
            if self.work >= self.next_report:
                self.next_report = self.work + REPORT_EVERY
                with gil:
                    self.report(ends.violation)
            size = block_size(sub.n, ends.n_free)
            if self.shrinking and size < sub.n:
                count = self.shrunk(sub, &ends, ends.n_free + size, self.work - entered)
                if count:
                    self.descend(sub, count, aim, SUBPROBLEM_FALL * ends.violation)
                    entered = self.work
                    continue
            self.choose(sub, size)
            self.step(sub, aim if size >= sub.n else max(aim / 2, BLOCK_FALL * ends.violation))

    cdef Py_ssize_t shrunk(
        self, Subproblem sub, const Extremes* ends, Py_ssize_t n_in_play, double spent
    ) noexcept nogil:
        """If a smaller level would pay, list its members and count them. Otherwise 0."""
        cdef double[2] floor, ceiling
        cdef double most = SHRINK_TO * sub.columns.n, cost = self.view.reader.cost
        cdef Py_ssize_t group, count
        for group in range(2):
            floor[group], ceiling[group] = near_middle(ends, group)
        # A smaller level computes its rows anew. Wait until this one has cost as much.
        if self.view.row_cost(sub.columns, n_in_play) < sub.columns.n * cost:
            most = min(most, (spent - LEVEL_COST) / (n_in_play * cost))
        if sub.n > 2 * SAMPLE and sub.pick_near(floor, ceiling, sub.n // SAMPLE | 1) > most:
            return 0
        count = sub.pick_near(floor, ceiling, 1)
        return count if count <= most else 0

    cdef inline double noise(self, Subproblem sub) noexcept nogil:
        """The typical rounding error of a score. A violation under it means nothing."""
        cdef double rounding = self.view.gram.rounding if sub.columns.float32 else DBL_EPSILON
        return rounding * self.height * sqrt(max(self.mass, 0.0))

    cdef int descend(
        self, Subproblem sub, Py_ssize_t count, double goal, double enough
    ) except -1 with gil:
        """Optimise the level's members alone, until they have cost as much as the return will."""
        cdef Columns columns = self.view.gram.columns(
            sub.member_rows(count), sub.columns.float32
        )
        cdef Subproblem part = sub.part(count, columns)
        cdef int64_t before = self.steps
        with nogil:
            self.work += count * 100 * self.view.reader.cost
            self.optimise(part, goal, enough, self.view.row_cost(sub.columns, count))
            self.view.forget(columns)
            sub.take_back(part)
            self.catch_up(sub)
        self.n_working = 0
        self.stalled |= self.steps == before and not self.paused()
        return 0

    cdef void choose(self, Subproblem sub, Py_ssize_t size) noexcept nogil:
        """The next working set: the worst violators, then the newest free variables of the last."""
        cdef Py_ssize_t[LARGEST_BLOCK] old
        cdef Candidate[PILES] found
        cdef Py_ssize_t k, v, side, n_old = 0, n = 0
        cdef Py_ssize_t sides = 4 if 0 < sub.split < sub.n else 2
        if size >= sub.n:
            for v in range(sub.n):
                self.working[n] = v
                n += sub.low[v] < sub.high[v]
            self.n_working = n
            return
        for k in range(self.n_working):
            old[n_old] = self.working[k]
            n_old += sub.is_free(self.working[k])
        cdef Py_ssize_t each = (size - min(n_old, <Py_ssize_t> (size * KEEP))) // sides
        for side in range(4):
            for k in range(sub.best(side // 2, side % 2, each, found)):
                v = self.working[n] = found[k].variable
                n += not sub.marks[v]
                sub.marks[v] = True
        for k in range(n_old):
            if n < size and not sub.marks[old[k]]:
                self.working[n] = old[k]
                n += 1
        for k in range(n):
            sub.marks[self.working[k]] = False
        self.n_working = n

    cdef const Py_ssize_t* in_order(self, Subproblem sub) noexcept nogil:
        """The working set, sorted if its block is cut from kept rows: memory streams that way."""
        cdef Py_ssize_t k, v, n = 0
        if not sub.columns.whole_rows:
            return self.working
        for k in range(self.n_working):
            sub.marks[self.working[k]] = True
        for v in range(sub.n):
            self.moved_rows[n] = v
            n += sub.marks[v]
            sub.marks[v] = False
        return self.moved_rows

    cdef int step(self, Subproblem sub, double tol) except -1 nogil:
        """Solve for the working set, and update the scores."""
        cdef Block* block = &self.block
        cdef Py_ssize_t k, v, group, steps, n = 0, n_moved = 0
        cdef double change, height = 0
        if self.n_working > self.capacity:
            self.capacity = min(self.n_working * 3 // 2, LARGEST_BLOCK)
            with gil:
                self.block_memory = []
                make_room(block, self.capacity, self.block_memory)
        cdef const Py_ssize_t* chosen = self.in_order(sub)
        for group in range(2):
            block.split = n
            for k in range(self.n_working):
                v = chosen[k]
                if (v >= sub.split) == group:
                    self.variables[n], self.places[n] = v, sub.column_of(v)
                    self.rows[n] = sub.columns.rows[self.places[n]]
                    block.beta[n], block.score[n] = sub.beta[v], sub.score[v]
                    block.low[n], block.high[n] = sub.low[v], sub.high[v]
                    n += 1
        block.n, block.stride = n, row_stride(n)
        block.rounding = self.view.gram.rounding if sub.columns.float32 else DBL_EPSILON
        self.view.block(sub.columns, self.places, self.rows, n, block.gram, block.stride)
        for k in range(n):
            if not isfinite(4 * block.gram[k * block.stride + k]):
                raise ValueError(OVERFLOW)
        steps = self.solve_block(
            block, tol, <Py_ssize_t> min(STEPS_PER_VARIABLE * n, self.max_steps - self.steps)
        )
        self.steps += steps
        self.work += n * (steps * STEP_COST + n * self.view.reader.cost) + sub.n * SCAN_COST
        for k in range(n):
            v = self.variables[k]
            change = block.beta[k] - sub.beta[v]
            if change:
                self.moved_rows[n_moved], self.moved_by[n_moved] = self.rows[k], change
                n_moved += 1
                self.mass += change * (block.beta[k] + sub.beta[v])
                self.travel += block.beta[k] * block.beta[k] + change * change
                height = max(height, abs(block.gram[k * block.stride + k]))
                sub.beta[v] = block.beta[k]
        if n_moved:
            self.height = height
        self.stalled = not n_moved
        return self.update(sub, n_moved)

    cdef int catch_up(self, Subproblem sub) except -1 nogil:
        """Bring the scores up to date with the level's ``change``."""
        cdef Py_ssize_t c, n_moved = 0
        for c in range(sub.columns.n):
            self.moved_rows[n_moved] = sub.columns.rows[c]
            self.moved_by[n_moved] = sub.change[c]
            n_moved += sub.change[c] != 0
            sub.change[c] = 0
        return self.update(sub, n_moved)

    cdef int update(self, Subproblem sub, Py_ssize_t n_moved) except -1 nogil:
        """Take the moved rows off the scores."""
        cdef Py_ssize_t c, first = 0, n = sub.columns.n
        if not n_moved:
            return 0
        self.view.add(sub.columns, self.moved_rows, self.moved_by, n_moved, sub.sums)
        self.work += n_moved * self.view.row_cost(sub.columns, n_moved)
        while first < sub.n:
            for c in range(n):
                sub.score[first + c] -= sub.sums[c]
            first += n
        return 0


cdef inline Py_ssize_t block_size(Py_ssize_t n, Py_ssize_t n_free) noexcept nogil:
    """Large enough to repay a pass over all n variables, and to move the free ones together."""
    cdef Py_ssize_t size = <Py_ssize_t> max(BLOCK_PER_ROOT * sqrt(n), n_free, SMALLEST_BLOCK)
    if n <= min(max(WHOLE_BLOCK, 3 * size // 2), LARGEST_BLOCK):
        return n
    return min(size, USUAL_BLOCK) // 16 * 16


cdef inline double last_digits(const Extremes* ends) noexcept nogil:
    """A few steps between neighbouring float64s, at the size of the scores that must meet."""
    cdef double size = 0
    cdef int group
    for group in range(2):
        if ends.top[group] > ends.bottom[group]:
            size = max(size, min(abs(ends.top[group]), abs(ends.bottom[group])))
    return 4 * DBL_EPSILON * size


cdef inline (double, double) near_middle(const Extremes* ends, int group) noexcept nogil:
    """The scores between which a group's variables may soon move."""
    cdef double top = ends.top[group], bottom = ends.bottom[group]
    if not isfinite(top - bottom):
        return INFINITY, -INFINITY
    cdef double reach = NEAR * ends.violation
    return (top + bottom) / 2 - reach, (top + bottom) / 2 + reach
