"""A start for a large problem whose scores a series can give, in a time that is nearly linear.

The working-set solver pays a pass over all rows for each multiplier that moves. Here the rows near
the margin are dealt at random into parts, and each part is solved in turn with the rest held
fixed. A move then costs a pass over its part alone. After the first sweep the free variables join
every part: they are few, and they can make up for any move, wherever it is.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._data.typing import Floats, Indices
from ..._engine.gram.matrix import Gram
from ..._engine.gram.series import FEWEST_ROWS, RunningSums
from ..._parallel.threads import checkpoint, single_threaded_blas
from .problem import DualProblem
from .working_set import DualSolver

#: The rows of a first part. Solving it costs about as much as the series does for them.
_FIRST_PART = 3000
#: Parts grow by this factor from sweep to sweep.
_GROWTH = 1.25
#: The most free variables that join a part.
_MOST_FREE = 1500
#: Sweeps begin if the direct sums would cost this many series, and end below the second figure.
_PAYS, _STILL_PAYS = 3, 0.5
#: The share of the violators that show how far off the scores are. The rest may be stragglers.
_BULK = 0.9
#: A part is solved until its violation is this share of that distance.
_FALL = 0.1
#: The series' bound for one value, in sweeps, as a share of the kernel's height.
_ROUGH = 1e-6
#: Sweeps seldom pay for half as many.
_MOST_SWEEPS = 12
#: A part may take this many times the work of its whole matrix.
_PART_WORK = 10
#: The last scores' bound, as a share of the goal, that is aimed for and that is still of use.
_FINE, _USABLE = 0.005, 0.05


class Start(NamedTuple):
    """A feasible β, and its scores if they are known to within a useful ``error``."""

    beta: Floats
    steps: int
    score: Floats | None = None
    error: float = 0.0


class Sweeps:
    """``begin`` makes the working-set solver for a problem."""

    def __init__(
        self,
        gram: Gram,
        problem: DualProblem,
        begin: Callable[[DualProblem], DualSolver],
        factor: float,
        n_threads: int,
    ) -> None:
        self._gram, self._problem, self._begin = gram, problem, begin
        self._factor, self._n_threads = factor, n_threads
        self._rows, self._beta, self._steps = problem.columns.indices, problem.start.copy(), 0
        self._all = np.arange(len(self._rows))

    @staticmethod
    def may_pay(gram: Gram, problem: DualProblem) -> bool:
        is_large = len(problem.columns.indices) >= FEWEST_ROWS
        return is_large and gram.series is not None and gram.term is None

    def run(self, goal: float, max_steps: int) -> Start:
        """Sweep while that is quicker than the working-set solver would be."""
        height = abs(self._gram.diagonal(self._rows[:1]).item())
        rng, n = np.random.default_rng(0), len(self._all)
        with single_threaded_blas():
            if (sums := self._sums(_ROUGH * height)) is None:
                return Start(self._beta, 0)
            # The multipliers whose direct sums cost as much as a series.
            few = sums.cost(self._all[:: n // _FIRST_PART]) / _FIRST_PART / self._gram.cost
            for sweep in range(_MOST_SWEEPS):
                near, distance = self._near(self._scores(sums, self._all), goal)
                count, n_moved = -(-len(near) // int(_FIRST_PART * _GROWTH**sweep)), 0
                for part in np.array_split(rng.permutation(near), count) if count else ():
                    free = rng.permutation(self._free())[: _MOST_FREE if sweep else 0]
                    aim = max(goal, _FALL * distance)
                    n_moved += self._solve(sums, np.union1d(part, free), aim, max_steps)
                    if not sweep and n_moved * count < _PAYS * few:
                        return self._finish(goal, few)
                if n_moved < _STILL_PAYS * few:
                    break
            return self._finish(goal, few)

    def _free(self) -> Indices:
        """The rows that have a variable between its bounds."""
        is_free = (self._problem.low < self._beta) & (self._beta < self._problem.high)
        return np.flatnonzero(is_free) % len(self._all)

    def _finish(self, goal: float, few: float) -> Start:
        """With scores from a series that is fine enough for ``goal``, if there is one that pays."""
        if np.count_nonzero(self._beta) > _PAYS * few:
            sums = self._sums(_FINE * goal / np.abs(self._beta).sum())
            if sums is not None and sums.bound <= _USABLE * goal:
                return Start(self._beta, self._steps, self._scores(sums, self._all), sums.bound)
        return Start(self._beta, self._steps)

    def _sums(self, error: float) -> RunningSums | None:
        """Those of the present β."""
        assert self._gram.series is not None
        sums = RunningSums(self._gram.series, self._rows, error, self._factor, self._n_threads)
        if not sums.fits:
            return None
        sums.add(self._all, self._beta.reshape(-1, len(self._all)).sum(axis=0))
        return sums

    def _scores(self, sums: RunningSums, places: Indices) -> Floats:
        target = self._problem.target.reshape(-1, len(self._all))[:, places]
        return (target - (sums.at(places) if self._beta.any() else 0)).ravel()

    def _near(self, score: Floats, goal: float) -> tuple[Indices, float]:
        """The rows that may have to move, and about how far the scores are from the optimum's."""
        problem, beta = self._problem, self._beta
        levels = np.where(np.arange(len(score)) < problem.split, *problem.best_levels(score))
        excess = np.maximum(
            np.where(beta < problem.high, score - levels, -np.inf),
            np.where(beta > problem.low, levels - score, -np.inf),
        )
        if not len(violators := excess[excess > goal / 2]):
            return self._all[:0], 0.0
        distance = float(np.quantile(violators, _BULK))
        near = excess.reshape(-1, len(self._all)).max(axis=0) > -distance
        return np.flatnonzero(near), distance

    def _solve(self, sums: RunningSums, places: Indices, goal: float, max_steps: int) -> int:
        """Solve for these rows' variables. Returns how many rows moved."""
        checkpoint()
        problem, gram = self._problem, self._gram
        own = (np.arange(0, len(self._beta), len(self._all))[:, None] + places).ravel()
        before = self._beta[own]
        solver = self._begin(
            DualProblem(
                gram.columns(self._rows[places], problem.columns.float32),
                problem.target[own],
                problem.low[own],
                problem.high[own],
                before,
                int(np.searchsorted(own, problem.split)),
            )
        )
        solver.assume(before, self._scores(sums, places))
        left = max_steps if max_steps < 0 else max_steps - self._steps
        solver.run_roughly(goal, left, _PART_WORK * gram.cost * max(len(places), _FIRST_PART) ** 2)
        self._beta[own], self._steps = solver.beta, self._steps + solver.steps
        change = (solver.beta - before).reshape(-1, len(places)).sum(axis=0)
        sums.add(places, change)
        return int(np.count_nonzero(change))
