"""The fit of the machines that are one dual problem: regression and novelty detection."""

from typing import Any

import numpy as np

from .._data.typing import Floats
from .._engine.gram.matrix import Columns
from .._solvers.dual.problem import DualProblem, Solution, bulk_range
from .._solvers.dual.solver import Solver
from ._base import BaseSVM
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
        solver, frame = self._solver(X, weights)
        rows = np.flatnonzero(weights)
        # The intercept takes up the targets' level, which would cost the scores their digits.
        ordered = np.sort(y[rows])
        level = ordered[len(rows) // 2]
        columns = solver.columns(rows, self._variables_per_row * len(rows))
        problem = self._problem(columns, y[rows] - level, weights[rows])
        if problem.scale:
            problem = problem._replace(scale=bulk_range(ordered) or 1.0)
        solutions: list[Solution] = []

        def solve(_: int, solver: Solver) -> None:
            solutions.append(solver.solve(problem))

        run_tasks(solve, [len(rows)], solver, self._label())
        solution = self._adjust(problem, solutions[0])
        beta = solution.beta.reshape(-1, len(rows)).sum(axis=0)
        intercept = np.array([level + sum(solution.levels) / len(problem.groups)])
        used = np.flatnonzero(beta)
        explicit = {} if solution.weights is None else {0: solution.weights}
        self._set_expansion(
            X, rows[used], [len(used)], beta[None, used], intercept, explicit, frame
        )
        self.n_iter_ = solution.steps
        self._set_report(solver, [Outcome.of(solution)])
