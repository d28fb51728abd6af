"""Any SVM whose kernel has explicit features, by the interior-point method, which scaling does not
slow. The answer is a weight for each feature: that keeps digits which no float64 β can.

Badly scaled features are first turned to their principal axes. The norm stays as it is, and the
method's sums no longer square their likeness.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from ..._data.sparsity import dense
from ..._data.typing import Floats, Indices, Matrix
from ..._parallel.threads import checkpoint, single_threaded_blas
from ..features.matrix import ExplicitFeatures, Features, Response, SumsOverflow
from .linear_dual import KEPT_VALUES, LinearEnd, solve_linear_dual
from .monomials import Expansion, Monomials
from .problem import DualProblem, Solution, relative_gap
from .stalled import EPSILON

#: The interior-point solver factors a matrix of up to this many features, or rows once turned.
_MOST_FEATURES = 2000
#: Turning cannot be interrupted, so it may take only this many operations.
_TURNING_WORK = 2e9
#: Rows whose middle values make the origin.
_CENTRE_ROWS = 64
#: Features are left unturned while rounding moves no score by this share of the goal.
_CALM = 1e-3
#: Where rounding spoils the optimum, features are shrunk until theirs is at most this large.
_TAMED_ROUNDING = 1e-4
#: Weights that are longer by this share lift rows off a hard margin, whatever the rounding.
_STRETCH = 1e-9


def centre(X: Matrix, rows: Indices) -> Floats:
    """Each column's median on a sample of these rows. A wild cell would carry off a mean."""
    sample = dense(X[rows[:: 1 + len(rows) // _CENTRE_ROWS]])
    return np.sort(sample, axis=0)[len(sample) // 2]


@dataclass(frozen=True)
class ExplicitKernel:
    """A kernel's features on the rows of X. If ``centred``, the origin is among those of weight."""

    expansion: Expansion
    X: Matrix
    weights: Floats
    centred: bool

    @cached_property
    def monomials(self) -> Monomials:
        origin = centre(self.X, np.flatnonzero(self.weights)) if self.centred else None
        return Monomials(self.expansion, self.X.shape[1], origin)

    def work(self, n: int) -> float:
        """Nanoseconds for about 25 steps on n variables. Infinite if the solver cannot."""
        d = self.expansion.width(self.X.shape[1])
        if d > _MOST_FEATURES and not _can_turn(n, d):
            return np.inf
        making, d = 10 * n * d * (self.expansion.degree - 1), min(d, max(n, _MOST_FEATURES))
        return float(making + 25 * (4e5 + n * (300 + 8 * d + 0.04 * d * d) + 0.03 * d**3))


def _can_turn(n: int, width: float) -> bool:
    return n * width <= KEPT_VALUES and n * width * min(n, width) <= _TURNING_WORK


class _Tiles(Features):
    """What ``make`` gives for some rows, and then their columns of ``last``."""

    def __init__(
        self, make: Callable[[Indices | slice], Floats], width: int, last: Floats, n_threads: int
    ) -> None:
        super().__init__(len(last), width + last.shape[1], n_threads)
        self._make, self._last = make, last

    def take(self, rows: Indices | slice, dtype: type = np.float64) -> Floats:
        return np.hstack([self._make(rows), self._last[rows]], dtype=dtype)

    def sweep(self, coef: Floats, respond: Response) -> Floats:
        def tile_sum(rows: slice) -> Floats:
            values = self.take(rows)
            return values.T @ respond(rows, values @ coef)

        return self.over_tiles(tile_sum)


class PrimalSolver:
    """One problem on an `ExplicitKernel`."""

    def __init__(self, kernel: ExplicitKernel, problem: DualProblem, n_threads: int) -> None:
        self._X, self._monomials = kernel.X, kernel.monomials
        self._problem, self._n_threads = problem, n_threads
        self._used = np.flatnonzero(problem.low < problem.high)
        self._rows = np.resize(problem.columns.indices, len(problem.low))[self._used]
        sample = self._monomials.of(self._X[self._rows[:: 1 + len(self._rows) // _CENTRE_ROWS]])
        # One pair of many classes can lie far from the origin that all share.
        self._middle = centre(sample, np.arange(len(sample))) * kernel.centred

    def solve(self, goal: float, tol: float) -> Solution | None:
        """The best model found, which is "optimal" if its gap is within ``tol``."""
        n, width = len(self._rows), self._monomials.width
        # A hard margin that does not exist overflows.
        with single_threaded_blas(), np.errstate(all="ignore"):
            try:
                if not _can_turn(n, width):
                    return self._solution(self._follow(self._make, width), goal, tol)
                return self._solve_in_memory(self._make(slice(None)), goal, tol)
            except (SumsOverflow, np.linalg.LinAlgError):
                return None

    def _make(self, places: Indices | slice) -> Floats:
        return self._monomials.of(self._X[self._rows[places]]) - self._middle

    def _solve_in_memory(self, values: Floats, goal: float, tol: float) -> Solution:
        peaks, width = np.abs(values).max(axis=0), values.shape[1]
        if not np.isfinite(peaks @ peaks):
            raise SumsOverflow
        bound = (self._problem.high - self._problem.low).max()
        if width <= _MOST_FEATURES and EPSILON * (peaks @ peaks) * bound <= _CALM * goal:
            return self._solution(self._follow(values.__getitem__, width), goal, tol)
        end = self._follow_turned(values, np.ones(width))
        solution = self._solution(end, goal, tol)
        shrinks = 1 / np.hypot(1, EPSILON * peaks / _TAMED_ROUNDING)
        if solution.status == "optimal" or shrinks.min() > 0.5:
            return solution
        # That is a heavier penalty on their weights, so its bound says nothing of this problem.
        tamed = self._follow_turned(values, shrinks)
        best = min(end, tamed, key=lambda each: self._judge(each.weights)[0])
        return self._solution(best._replace(lower=-np.inf), goal, tol)

    def _follow_turned(self, values: Floats, shrinks: Floats) -> LinearEnd:
        """Householder's method keeps small rows and columns, if the large ones come first."""
        varied = np.flatnonzero(values.any(axis=0))
        axes = np.zeros((values.shape[1], min(len(values), len(varied))))
        if len(varied):
            ordered = (values * shrinks)[:, varied]
            ordered = ordered[np.argsort(-np.abs(ordered).max(axis=1), kind="stable")]
            upper, pivots = linalg.qr(ordered, mode="r", pivoting=True, check_finite=False)
            checkpoint()
            axes[varied[pivots]] = np.linalg.qr(upper[: axes.shape[1]].T)[0]
        axes *= shrinks[:, None]
        end = self._follow((values @ axes).__getitem__, axes.shape[1], turned=True)
        return end._replace(weights=axes @ end.weights)

    def _follow(
        self, make: Callable[[Indices | slice], Floats], width: int, turned: bool = False
    ) -> LinearEnd:
        problem, used = self._problem, self._used
        signs, sums = problem.signs[used], [problem.start.sum(), np.abs(problem.start).sum()]
        last = np.column_stack([np.ones(len(used)), signs][: len(problem.groups)])
        features: Features = _Tiles(make, width, last, self._n_threads)
        if len(used) * features.width <= KEPT_VALUES:
            features = ExplicitFeatures(features.take(np.arange(len(used))), self._n_threads)
        return solve_linear_dual(
            features,
            signs,
            -signs * problem.target[used],
            (problem.high - problem.low)[used],
            np.array(sums[: last.shape[1]]),
            turned=turned,
        )

    def _judge(self, weights: Floats) -> tuple[float, Floats, tuple[float, float]]:
        """The objective at its worst under rounding, with the scores and the best levels."""
        problem, rows = self._problem, self._problem.columns.indices
        step, parts = 1 + KEPT_VALUES // 8 // len(weights), []
        for start in range(0, len(rows), step):
            checkpoint()
            values = self._monomials.of(self._X[rows[start : start + step]])
            parts.append([values @ weights, np.abs(values) @ np.abs(weights)])
        values, sizes = np.tile(np.hstack(parts), len(problem.target) // len(rows))
        score = problem.target - values
        worst = score + problem.signs * 2 * EPSILON * sizes
        levels = problem.best_levels(worst)
        primal = problem.primal(float(weights @ weights), worst, levels)
        return primal if np.isfinite(primal) else np.inf, score, levels

    def _solution(self, end: LinearEnd, goal: float, tol: float) -> Solution:
        problem, weights = self._problem, end.weights
        beta = np.zeros_like(problem.start)
        beta[self._used] = problem.signs[self._used] * end.alpha
        primal, score, levels = self._judge(weights)
        if relative_gap(primal, end.lower) > _STRETCH:
            longer = weights * (1 + _STRETCH)
            if (judged := self._judge(longer))[0] < primal:
                (primal, score, levels), weights = judged, longer
        constant = problem.best_levels(problem.target)
        if not primal < (flat := problem.primal(0, problem.target, constant)):
            primal, score, levels, weights = flat, problem.target, constant, np.zeros(len(weights))
        # A bound above a model's objective is itself the work of rounding.
        sound = end.lower <= primal + 1e-6 * abs(primal) + end.negligible
        gap = relative_gap(primal, end.lower if sound else -np.inf)
        gap = 0.0 if sound and primal - end.lower <= end.negligible else gap
        status = "optimal" if gap <= tol else "stalled"
        violation = problem.violation(beta, score)
        return Solution(beta, score, levels, gap, violation, 0, status, goal, weights)
