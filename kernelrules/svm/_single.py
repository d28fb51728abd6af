"""The fit of the machines that are one dual problem: regression and novelty detection."""

from typing import Any

import numpy as np

from .._data.typing import Floats
from .._engine.gram.matrix import Columns
from .._solvers.dual.problem import DualProblem, Solution, bulk_range
from .._solvers.dual.solver import Solver
from ._base import BaseSVM, Frame
from ._scale import Scale
from ._training import Outcome, run_tasks


class SingleProblemSVM(BaseSVM):
    """A subclass states its problem."""

    _variables_per_row = 1

    def _problem(self, columns: Columns, y: Floats, weights: Floats) -> DualProblem:
        raise NotImplementedError

    def _adjust(self, problem: DualProblem, solution: Solution) -> Solution:
        return solution

    def _fit(self, X: Any, y: Floats, weights: Floats) -> None:
        self._set_checked_kernel(self.gamma, Scale(X, weights))
        self._fit_with_kernel(X, y, weights)

    def _fit_with_kernel(self, X: Any, y: Floats, weights: Floats) -> None:
        solver, frame = self._solver(X, weights)
        problem, level = self._pose(self._columns(solver, weights), y, weights)
        solutions: list[Solution] = []

        def solve(_: int, solver: Solver) -> None:
            solutions.append(solver.solve(problem))

        run_tasks(solve, [len(problem.columns.indices)], solver, self._label())
        solution = self._adjust(problem, solutions[0])
        self._set_solution(X, problem, solution, level, frame)
        self._set_report(solver, [Outcome.of(solution)])

    def _columns(self, solver: Solver, weights: Floats, raw: bool = False) -> Columns:
        rows = np.flatnonzero(weights)
        return solver.columns(rows, self._variables_per_row * len(rows), raw)

    def _pose(self, columns: Columns, y: Floats, weights: Floats) -> tuple[DualProblem, float]:
        """The problem, and the targets' level, which would cost the scores their digits."""
        rows, ordered = columns.indices, np.sort(y[weights > 0])
        level = ordered[len(ordered) // 2]
        problem = self._problem(columns, y[rows] - level, weights[rows])
        if problem.scale:
            problem = problem._replace(scale=bulk_range(ordered) or 1.0)
        return problem, level

    def _set_solution(
        self, X: Any, problem: DualProblem, solution: Solution, level: float, frame: Frame
    ) -> None:
        rows = problem.columns.indices
        beta = solution.beta.reshape(-1, len(rows)).sum(axis=0)
        intercept = np.array([level + sum(solution.levels) / len(problem.groups)])
        used = np.flatnonzero(beta)
        explicit = {} if solution.weights is None else {0: solution.weights}
        self._set_expansion(
            X, rows[used], [len(used)], beta[None, used], intercept, explicit, frame
        )
        self.n_iter_ = solution.steps
