"""See a dual problem through: watch it, rescue it if it is linear, and say how it ended."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._engine.gram import Columns, Gram
from .._engine.threads import checkpoint
from .._typing import Floats, Indices
from .dual import DualSolver
from .feasible import feasible
from .linear_dual import solve_linear_dual
from .small import solve_small

# Work is the solver's estimate of its time, in nanoseconds. It never reads a clock.
#: A problem is small when it has few variables, or up to many and its matrix takes this long.
_FEW, _MANY, _SMALL_WORK = 128, 640, 5e5
#: Small problems share few values, so keeping one pays only if it takes this long.
_WORTH_KEEPING = 4.0
#: A round of work, after which progress is judged: this much, and five times the Gram matrix.
_ROUND = 2e9
#: A fit has stalled after this many rounds in which neither its violation nor its gap fell...
_PATIENCE = 4
#: ... to this share of the lowest so far.
_PROGRESS = 0.7
#: The interior-point solver factors a matrix of this many features.
_MOST_FEATURES = 2000


class Problem(NamedTuple):
    """The problem that `DualSolver` states. Each variable has one of its bounds at zero."""

    columns: Columns
    target: Floats
    low: Floats
    high: Floats
    start: Floats
    #: Where group 1 starts. Then it holds the variables that are never positive.
    split: int

    def near(self, beta: Floats) -> "Problem":
        """The same problem, with its start near any given point."""
        return self._replace(start=feasible(beta, self.low, self.high, self.start, self.split))


class Solution(NamedTuple):
    """``levels`` are the scores that each group's free variables share."""

    beta: Floats
    score: Floats
    levels: tuple[float, float]
    #: The duality gap, relative to the objective.
    gap: float
    violation: float
    steps: int
    #: "optimal", "max_iter" or "stalled".
    status: str


@dataclass(frozen=True)
class Solver:
    """How to solve problems on one Gram matrix, with its squared distances times ``factor``."""

    gram: Gram
    tol: float
    max_iter: int = -1
    shrinking: bool = True
    n_threads: int = 1
    factor: float = 1.0
    #: Is told the violation now and then.
    show: Callable[[float], object] | None = None

    def is_small(self, n_variables: int) -> bool:
        """Whether such a problem is best solved as one block, in float64."""
        cheap = n_variables**2 * self.gram.cost <= _SMALL_WORK
        return n_variables <= (_MANY if cheap else _FEW)

    def columns(self, rows: Indices, n_variables: int, raw: bool = False) -> Columns:
        """These rows as columns, for problems of up to ``n_variables``. ``raw`` is as in `Gram`."""
        if not self.is_small(n_variables):
            return self.gram.columns(rows, self.gram.has_single, raw=raw)
        return self.gram.columns(rows, False, kept=self.gram.cost > _WORTH_KEEPING, raw=raw)

    def solve(self, problem: Problem) -> Solution:
        """The optimum, or where the solver had to stop."""
        return self.solve_all([problem])[0]

    def solve_all(self, problems: list[Problem]) -> list[Solution]:
        """`solve` for each, which for small problems is much quicker than one at a time."""
        small = (not each.columns.single and self.is_small(len(each.target)) for each in problems)
        if not (problems and all(small)):
            return [self._in_working_sets(problem) for problem in problems]
        ends = solve_small(self.gram, problems, self.tol, self.max_iter, self.factor)
        solutions = [Solution(*end, "optimal") for end in ends]
        for place, (beta, _, _, gap, violation, steps) in enumerate(ends):
            if not (violation < self.tol and gap < np.inf):
                solutions[place] = self._resume(
                    problems[place], beta, steps, Solver._in_working_sets
                )
        return solutions

    def _in_working_sets(self, problem: Problem) -> Solution:
        rescue_work = self._rescue_work(problem)
        if rescue_work == np.inf:
            return self._persevere(problem)
        solver = self._start(problem)
        status = solver.run(self.tol, self.max_iter, rescue_work)
        if status != "optimal" and solver.steps != self.max_iter:
            return self._resume(problem, self._rescue(problem), solver.steps, Solver._persevere)
        return self._solution(solver, status)

    def _resume(
        self,
        problem: Problem,
        beta: Floats,
        steps: int,
        method: Callable[["Solver", Problem], Solution],
    ) -> Solution:
        """Go on from ``beta`` by another method, with ``steps`` already taken."""
        rest = replace(self, max_iter=self.max_iter if self.max_iter < 0 else self.max_iter - steps)
        solution = method(rest, problem.near(beta) if np.isfinite(beta).all() else problem)
        return solution._replace(steps=steps + solution.steps)

    def _start(self, problem: Problem) -> DualSolver:
        return DualSolver(
            self.gram,
            *problem,
            self._report,
            factor=self.factor,
            shrinking=self.shrinking,
            n_threads=self.n_threads,
        )

    def _report(self, violation: float) -> None:
        checkpoint()
        if self.show is not None:
            self.show(violation)

    def _persevere(self, problem: Problem) -> Solution:
        solver = self._start(problem)
        work = _ROUND + 5 * self.gram.cost * len(problem.columns.indices) ** 2
        lowest, idle = np.full(2, np.inf), 0
        while True:
            status = solver.run(self.tol, self.max_iter, solver.work + work)
            solution = self._solution(solver, status)
            if status != "paused" or solution.status == "max_iter":
                return solution
            reached = np.array([solution.violation, solution.gap])
            better = reached < _PROGRESS * lowest
            lowest[better] = reached[better]
            idle = 0 if better.any() else idle + 1
            if idle == _PATIENCE:
                return solution

    def _solution(self, solver: DualSolver, status: str) -> Solution:
        if status != "optimal":
            status = "max_iter" if solver.steps == self.max_iter else "stalled"
        first, second, gap = solver.summary()
        violation = max(solver.violation, 0)
        return Solution(
            solver.beta, solver.score, (first, second), gap, violation, solver.steps, status
        )

    def _rescue_work(self, problem: Problem) -> float:
        """What the interior-point solver would take: about 25 steps. Infinite if it cannot."""
        if self.gram.linear is None or self.gram.linear.d > _MOST_FEATURES:
            return np.inf
        n, d = len(problem.target), self.gram.linear.d
        return float(25 * (4e5 + n * (300 + 8 * d + 0.04 * d * d) + 0.03 * d**3))

    def _rescue(self, problem: Problem) -> Floats:
        """The interior-point solver's answer, which scaling does not slow."""
        assert self.gram.linear is not None
        used = np.flatnonzero(problem.low < problem.high)
        signs = np.where(problem.high[used] > 0, 1.0, -1.0)
        upper = (problem.high - problem.low)[used]
        two_groups = problem.split < len(problem.target)
        with np.errstate(all="ignore"):  # A hard margin that does not exist overflows.
            alpha = solve_linear_dual(
                self.gram.linear.matrix,
                np.resize(problem.columns.indices, len(problem.low))[used],
                signs,
                -signs * problem.target[used],
                upper,
                balance=problem.start.sum(),
                total=np.abs(problem.start).sum() if two_groups else None,
                n_threads=self.n_threads,
            )
        start = np.zeros_like(problem.start)
        start[used] = signs * alpha
        return start
