"""See a dual problem through: watch it, rescue it if it has features, and say how it ended."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..._data.typing import Floats, Indices
from ..._engine.gram.matrix import Columns, Gram
from ..._parallel.threads import checkpoint
from .primal import ExplicitKernel, PrimalSolver
from .problem import DualProblem, Solution, bulk_range
from .small import solve_small
from .stalled import EPSILON, salvage, score_errors
from .sweeps import Sweeps
from .trail import Trail
from .working_set import DualSolver

# Work is the solver's estimate of its time, in nanoseconds. It never reads a clock.
#: A problem is small when it has few variables, or up to many and its matrix takes this long.
_FEW, _MANY, _SMALL_WORK = 128, 640, 5e5
#: One block forgoes float32, and computes rows that never move. So it takes this much longer.
_FORGONE = 4
#: Small problems share few values, so keeping one pays only if it takes this long.
_WORTH_KEEPING = 4.0
#: A round of work, after which progress is judged: this much, and five times the Gram matrix.
_ROUND = 2e9
#: A fit has stalled after this many rounds in which neither its violation nor its gap fell...
_PATIENCE = 4
#: ... to this share of the lowest so far.
_PROGRESS = 0.7
#: A scale that a solution shows is at least this share of one row's term in a score. Without a
#: floor, an optimum whose scores are all equal would be chased down to rounding.
_LEAST_SCALE = 1e-3
#: A small scale tightens the goal to no less than this share of itself. A still finer ``tol``
#: may have been given in the scores' own units, as LIBSVM needs it.
_FINEST = 1e-8
#: Rows whose kernel values with themselves show the kernel's height.
_HEIGHT_ROWS = 32
#: Above this gap, a solution that meets its goal has still not resolved its margin.
_HARD_GAP = 0.1
#: A goal that is met proves nothing if rounding could hide a violation of this share of the scale.
#: That is ten default goals, since rounding's bound is some tens of times its usual size.
_DOUBT = 0.01
#: A β this large has run to the bound that stands for infinity. It is no start: a start's sums are
#: the problem's constraints, and its own are lost in rounding.
_RUNAWAY = 1e140


@dataclass(frozen=True)
class Solver:
    """How to solve problems on one Gram matrix, with its squared distances times ``factor``.

    The goal for a violation is ``tol`` times the problem's scale, or ``tol`` if that is less. Where
    rounding puts the second out of reach, the first is enough.
    """

    gram: Gram
    tol: float
    max_iter: int = -1
    shrinking: bool = True
    n_threads: int = 1
    factor: float = 1.0
    #: The same kernel by its features, if it has any.
    explicit: ExplicitKernel | None = None
    #: Is told the violation now and then.
    show: Callable[[float], object] | None = None
    #: For a path of problems, of which each starts near the one before.
    trail: Trail | None = None

    def is_small(self, n_variables: int) -> bool:
        """Whether such a problem is best solved as one block, in float64."""
        cost = self.gram.cost * (_FORGONE if self.gram.has_float32 else 1)
        cheap = n_variables**2 * cost <= _SMALL_WORK
        return n_variables <= (_MANY if cheap else _FEW)

    def columns(self, rows: Indices, n_variables: int, raw: bool = False) -> Columns:
        """These rows as columns, for problems of up to ``n_variables``. ``raw`` is as in `Gram`."""
        if not self.is_small(n_variables):
            return self.gram.columns(rows, self.gram.has_float32, raw=raw)
        return self.gram.columns(rows, False, kept=self.gram.cost > _WORTH_KEEPING, raw=raw)

    def solve(self, problem: DualProblem) -> Solution:
        """The optimum, or where the solver had to stop."""
        return self.solve_all([problem])[0]

    def solve_all(self, problems: list[DualProblem]) -> list[Solution]:
        """`solve` for each, which for small problems is much quicker than one at a time."""
        goal = self._goal(min([1.0, *(each.scale for each in problems if each.scale)]))
        solutions = list(map(self._finish, problems, self._descend(problems, goal)))
        if problems and self._rounding(problems, solutions) > min(each.goal for each in solutions):
            return list(map(self._vouch, problems, solutions))
        return solutions

    def _rounding(self, problems: list[DualProblem], solutions: list[Solution]) -> float:
        """Roughly the most that any score is rounded by, from one block of kernel values."""
        rows = np.concatenate([problem.columns.indices for problem in problems])
        height = np.abs(self.gram.diagonal(rows[:: 1 + len(rows) // _HEIGHT_ROWS].copy())).max()
        mass = np.abs(np.concatenate([solution.beta for solution in solutions])).sum()
        return EPSILON * float(height) * float(mass)

    def _vouch(self, problem: DualProblem, solution: Solution) -> Solution:
        """Scores that are mostly rounding can meet the conditions by chance. That is a stall."""
        if solution.status != "optimal" or solution.weights is not None:
            return solution
        errors = score_errors(self.gram.diagonal(problem.columns.indices), solution.beta)
        allowed = max(_DOUBT, self.tol) * self._scale(problem, solution)
        if problem.violation(solution.beta, solution.score, errors) <= max(allowed, solution.goal):
            return solution
        found = self._by_features(problem, solution)
        return self._judge(problem, solution) if found is None else found

    def _by_features(self, problem: DualProblem, solution: Solution) -> Solution | None:
        """The interior-point solver's answer in place of this one, if it has any."""
        if self.explicit is None or self.explicit.work(len(problem.target)) == np.inf:
            return None
        found = PrimalSolver(self.explicit, problem, self.n_threads).solve(solution.goal, self.tol)
        return None if found is None else found._replace(steps=solution.steps)

    def _goal(self, scale: float) -> float:
        return min(self.tol, scale * max(self.tol, _FINEST))

    def _descend(self, problems: list[DualProblem], goal: float) -> list[Solution]:
        small = (not each.columns.float32 and self.is_small(len(each.target)) for each in problems)
        if not (problems and all(small)):
            return [self._in_working_sets(problem, goal) for problem in problems]
        ends = solve_small(self.gram, problems, goal, self.max_iter, self.factor)
        solutions = [Solution(*end, "optimal", goal) for end in ends]
        for place, (beta, _, _, gap, violation, steps) in enumerate(ends):
            if not (violation < goal and gap < np.inf):
                solutions[place] = self._resume(
                    problems[place], beta, steps, goal, Solver._in_working_sets
                )
        return solutions

    def _descend_one(self, problem: DualProblem, goal: float) -> Solution:
        return self._descend([problem], goal)[0]

    def _finish(self, problem: DualProblem, solution: Solution) -> Solution:
        """Go on where the solution shows that its goal was too loose, and judge a stall."""
        while solution.status == "optimal" and not problem.scale and solution.weights is None:
            goal = self._goal(self._scale(problem, solution))
            if solution.violation < goal:
                return solution._replace(goal=goal)
            # The scale moves with the solution, so aim past it.
            solution = self._resume(problem, solution.beta, solution.steps, goal / 2)
        if solution.weights is not None:
            return solution
        if solution.status == "optimal" and solution.gap > _HARD_GAP:
            return (self._clear_margin if problem.scale else self._find_margin)(problem, solution)
        return self._judge(problem, solution) if solution.status == "stalled" else solution

    def _scale(self, problem: DualProblem, solution: Solution) -> float:
        """The targets' size; without any, the margin between two groups or one group's range."""
        if problem.scale:
            return problem.scale
        if problem.split < len(problem.target):
            scale = (solution.levels[1] - solution.levels[0]) / 2
        else:
            scale = bulk_range(np.sort(solution.score))
        if scale >= 1:
            return scale
        used = np.flatnonzero(solution.beta)
        used = used[:: 1 + len(used) // _HEIGHT_ROWS]
        terms = self.gram.diagonal(problem.columns.indices[used]) * solution.beta[used]
        term = np.abs(terms).max(initial=0)
        return max(scale, min(1.0, _LEAST_SCALE * term)) or 1.0

    def _find_margin(self, problem: DualProblem, solution: Solution) -> Solution:
        """A margin under the least scale may be that of a narrow feature beside a wide one."""
        found = self._by_features(problem, solution)
        if found is None or found.gap > _HARD_GAP or not np.any(found.weights):
            return solution
        return found

    def _clear_margin(self, problem: DualProblem, solution: Solution) -> Solution:
        """Under a huge C, a row that is a hair inside the margin is nearly all of the objective.

        So solve for a margin that is wider, or a tube that is narrower, by the new goal.
        """
        signs, n = problem.signs, len(problem.columns.indices)
        if np.any(signs * solution.beta > (problem.high - problem.low) / 2):
            return solution
        room = solution.goal / 4
        if n < len(signs):
            room = min(room, (problem.target[n] - problem.target[0]) / 4)
        if not room > 0:
            return solution
        harder = problem._replace(target=problem.target + room * signs)
        cleared = self._resume(harder, solution.beta, solution.steps, room)
        if cleared.weights is not None:
            return self._solve_by_interior_point(problem, solution._replace(status="stalled"), 0)
        score = cleared.score - room * signs
        gap = problem.gap(cleared.beta, score, cleared.levels)
        if cleared.status != "optimal" or gap > solution.gap:
            return solution
        violation = problem.violation(cleared.beta, score)
        return cleared._replace(score=score, gap=gap, violation=violation, goal=solution.goal)

    def _judge(self, problem: DualProblem, solution: Solution) -> Solution:
        """Score a stalled solution afresh in float64. It may be within ``tol`` of its scale."""
        rows = problem.columns.indices
        exact = self._start(
            problem._replace(columns=self.gram.columns(rows, False, False), start=solution.beta)
        )
        fresh = self._solution(exact, exact.run(solution.goal, 0), solution.goal)
        fresh = fresh._replace(steps=solution.steps, status="stalled")
        errors = score_errors(self.gram.diagonal(rows), fresh.beta)
        worst = problem.violation(fresh.beta, fresh.score, errors)
        scale = self._scale(problem, fresh)
        goal = max(self.tol * scale, self._goal(scale))
        if worst < goal:
            return fresh._replace(status="optimal", goal=goal)
        return salvage(problem, fresh._replace(violation=worst), errors)

    def _in_working_sets(self, problem: DualProblem, goal: float) -> Solution:
        if Sweeps.may_pay(self.gram, problem):
            return self._after_sweeps(problem, goal)
        work = np.inf if self.explicit is None else self.explicit.work(len(problem.target))
        if work == np.inf:
            return self._run_until_stalled(problem, goal)
        solution = self._for_a_while(problem, goal, work)
        return (
            self._solve_by_interior_point(problem, solution, work)
            if solution.status == "stalled"
            else solution
        )

    def _after_sweeps(self, problem: DualProblem, goal: float) -> Solution:
        """Where the start's scores are known, only what moves from there is ever summed again."""
        sweeps = Sweeps(self.gram, problem, self._start, self.factor, self.n_threads)
        beta, steps, score, error = sweeps.run(goal, self.max_iter)
        if score is None:
            return self._resume(problem, beta, steps, goal, Solver._run_until_stalled)
        low, high, still = problem.low - beta, problem.high - beta, np.zeros(len(beta))
        moves = problem._replace(target=score, low=low, high=high, start=still)
        end = self._resume(moves, still, steps, goal - 2 * error, Solver._run_until_stalled)
        beta = np.select(
            [end.beta == low, end.beta == high],
            [problem.low, problem.high],
            np.clip(beta + end.beta, problem.low, problem.high),
        )
        gap = problem.gap(beta, end.score, end.levels)
        return end._replace(beta=beta, gap=gap, violation=end.violation + 2 * error, goal=goal)

    def _for_a_while(self, problem: DualProblem, goal: float, work: float) -> Solution:
        solver = self._start(problem)
        return self._solution(solver, solver.run(goal, self.max_iter, work), goal)

    def _solve_by_interior_point(
        self, problem: DualProblem, stalled: Solution, work: float
    ) -> Solution:
        """Solve by the features. Where float64 lets a β stand for that model, find the β."""
        goal, steps = stalled.goal, stalled.steps
        found = self._by_features(problem, stalled)
        if found is None:
            return self._resume(problem, stalled.beta, steps, goal, Solver._run_until_stalled)
        errors = score_errors(self.gram.diagonal(problem.columns.indices), found.beta)
        if work and errors.max() < goal:
            done = found.status == "optimal"
            method = partial(Solver._for_a_while, work=work) if done else Solver._run_until_stalled
            polished = self._resume(problem, found.beta, steps, goal, method)
            if polished.status == "optimal" or (polished.status == "max_iter" and not done):
                return polished
        if found.status != "optimal" and self._judge(problem, stalled).status == "optimal":
            return stalled
        return found

    def _resume(
        self,
        problem: DualProblem,
        beta: Floats,
        steps: int,
        goal: float,
        method: Callable[["Solver", DualProblem, float], Solution] = _descend_one,
    ) -> Solution:
        """Go on from ``beta``, with ``steps`` already taken."""
        rest = replace(self, max_iter=self.max_iter if self.max_iter < 0 else self.max_iter - steps)
        is_sound = np.abs(beta).max() < _RUNAWAY
        solution = method(rest, problem.near(beta) if is_sound else problem, goal)
        return solution._replace(steps=steps + solution.steps)

    def _start(self, problem: DualProblem) -> DualSolver:
        return DualSolver(
            self.gram,
            *problem[:6],
            self._report,
            factor=self.factor,
            shrinking=self.shrinking,
            n_threads=self.n_threads,
        )

    def _report(self, violation: float) -> None:
        checkpoint()
        if self.show is not None:
            self.show(violation)

    def _run_until_stalled(self, problem: DualProblem, goal: float) -> Solution:
        solver = self._start(problem)
        work = _ROUND + 5 * self.gram.cost * len(problem.columns.indices) ** 2
        lowest, idle = np.full(2, np.inf), 0
        trail = self.trail if problem.columns.float32 else None
        if trail and (known := trail.recall(problem)):
            solver.assume(*known)
        while True:
            status = solver.run(goal, self.max_iter, solver.work + work)
            solution = self._solution(solver, status, goal)
            if trail and status == "optimal" and solver.rough_score is not None:
                trail.keep(problem, solution.beta, solver.rough_score)
            if status != "paused" or solution.status == "max_iter":
                return solution
            reached = np.array([solution.violation, solution.gap])
            better = reached < _PROGRESS * lowest
            lowest[better] = reached[better]
            idle = 0 if better.any() else idle + 1
            if idle == _PATIENCE:
                return solution

    def _solution(self, solver: DualSolver, status: str, goal: float) -> Solution:
        if status != "optimal":
            status = "max_iter" if solver.steps == self.max_iter else "stalled"
        first, second, gap = solver.summary()
        violation = max(solver.violation, 0)
        return Solution(
            solver.beta, solver.score, (first, second), gap, violation, solver.steps, status, goal
        )
