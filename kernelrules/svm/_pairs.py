"""One class against one: the dual problem of each pair of classes, on columns that all share."""

from itertools import accumulate, combinations, pairwise
from math import hypot
from typing import NamedTuple

import numpy as np

from .._data.typing import Floats, Indices
from .._engine.gram.matrix import Columns
from .._parallel.shards import map_blocks
from .._solvers.dual.problem import DualProblem, Solution
from .._solvers.dual.solver import Solver
from ._training import Outcome, fill

#: Columns that take less than this many nanoseconds to pack are not worth a second thread.
_LEAST_PACKING = 1e6
#: Small pairs are solved in batches of at most this many kernel values, and pairs.
_BATCH_VALUES, _BATCH_PAIRS = 1 << 20, 256
#: Nanoseconds to solve a small pair, for each of its kernel values, and to set one up in Python.
_SOLVING, _SETTING_UP = 15, 1e4


class Pair(NamedTuple):
    """The rows of two classes: the first's, which are positive, and then the second's."""

    columns: Columns
    n_first: int
    signs: Floats

    @property
    def rows(self) -> Indices:
        return self.columns.indices

    def problem(self, limits: Floats, nu: float | None = None) -> DualProblem:
        """C-SVC with these bounds on the multipliers, or nu-SVC with these weights."""
        signs, n = self.signs, self.n_first
        low, high = np.zeros(len(signs)), limits.copy()
        low[n:], high[n:] = -limits[n:], 0
        if nu is None:
            return DualProblem(self.columns, signs, low, high, np.zeros(len(signs)), len(signs))
        # A fold may have a little less of a class than nu asks for.
        each = min(nu * limits.sum() / 2, limits[:n].sum(), limits[n:].sum())
        start = np.concatenate([fill(limits[:n], each), -fill(limits[n:], each)])
        return DualProblem(self.columns, np.zeros_like(signs), low, high, start, n, scale=0)


class Classes:
    """The rows of positive weight, class by class. Every label from 0 up has some."""

    def __init__(self, solver: Solver, labels: Indices, weights: Floats, raw: bool = False) -> None:
        rows = np.flatnonzero(weights)
        self.rows = rows[np.argsort(labels[rows], kind="stable")]
        self.counts = np.bincount(labels[rows])
        edges = [0, *accumulate(self.counts.tolist())]
        members = [self.rows[start:stop] for start, stop in pairwise(edges)]
        #: The number of rows in the largest pair.
        self.largest = int(np.sort(self.counts)[-2:].sum())
        self.small = solver.is_small(self.largest)
        self._signs = np.repeat([1.0, -1.0], self.largest)
        gram = solver.gram
        #: Setting a pair up is most of its time, so threads would only wait for the GIL.
        self.tiny = self.largest**2 * (gram.cost + _SOLVING) < _SETTING_UP
        threaded = gram.threaded and 200 * gram.cost * len(rows) > _LEAST_PACKING
        self._columns: list[Columns] = map_blocks(
            lambda label: solver.columns(members[label], self.largest, raw),
            len(members),
            solver.n_threads if threaded else 1,
        )

    def pair(self, first: int, second: int) -> Pair:
        n_first, n_second = len(self._columns[first].indices), len(self._columns[second].indices)
        signs = self._signs[self.largest - n_first : self.largest + n_second]
        return Pair(self._columns[first] + self._columns[second], n_first, signs)


class PairTable:
    """One classifier's pairs, and their results in LIBSVM's layout.

    A row of class i has its coefficient against class j in line j - 1 if j > i, else in line j.
    ``class_weighted`` are the weights times the classes' factors. A class may have no weight here,
    and is then left out. ``folds`` are for the probabilities.
    """

    def __init__(
        self, classes: Classes, weights: Floats, class_weighted: Floats, folds: Indices | None
    ) -> None:
        self.classes, self.weights, self.class_weighted, self.folds = (
            classes,
            weights,
            class_weighted,
            folds,
        )
        starts = np.cumsum(classes.counts) - classes.counts
        present = np.maximum.reduceat(weights[classes.rows], starts) > 0
        self.present = np.flatnonzero(present).tolist()
        self._pairs = list(combinations(range(len(self.present)), 2))
        self._edges = np.cumsum([0, *classes.counts[present]]).tolist()
        self._rows = classes.rows[present.repeat(classes.counts)]
        self._coefficients = np.zeros((len(self.present) - 1, len(self._rows)))
        self._intercepts = np.zeros(len(self._pairs))
        self._explicit: dict[int, Floats] = {}
        self.sigmoids = np.zeros((len(self._pairs), 2))
        self.outcomes = [Outcome("optimal", 0, 0, 0)] * len(self._pairs)
        #: Of the problems that were solved only for their held-out values.
        self.trials: list[Outcome] = []

    def batches(self) -> list[range]:
        """The pairs, in runs that are solved together."""
        n, largest = len(self._pairs), self.classes.largest
        step = min(_BATCH_VALUES // largest**2, _BATCH_PAIRS) if self.classes.small else 1
        return [range(start, min(start + step, n)) for start in range(0, n, step)]

    def size(self, batch: range) -> float:
        """The rows of one pair that would be as much work as the batch."""
        edges, pairs = self._edges, self._pairs[batch.start : batch.stop]
        return hypot(*(edges[i + 1] - edges[i] + edges[j + 1] - edges[j] for i, j in pairs))

    def pair(self, index: int) -> Pair:
        i, j = self._pairs[index]
        return self.classes.pair(self.present[i], self.present[j])

    def enter(self, index: int, solution: Solution, scale: float, intercept: float) -> None:
        (i, j), edges, beta = self._pairs[index], self._edges, solution.beta * scale
        n_first = edges[i + 1] - edges[i]
        self._coefficients[j - 1, edges[i] : edges[i + 1]] = beta[:n_first]
        self._coefficients[i, edges[j] : edges[j + 1]] = beta[n_first:]
        self._intercepts[index], self.outcomes[index] = intercept, Outcome.of(solution)
        if solution.weights is not None:
            self._explicit[index] = scale * solution.weights

    def expansion(self) -> tuple[Indices, Indices, Floats, Floats, dict[int, Floats]]:
        """``support_``, ``n_support_``, ``dual_coef_``, ``intercept_``, and explicit weights."""
        used = np.flatnonzero(self._coefficients.any(axis=0))
        # With two classes, scikit-learn makes the second one positive.
        sign = -1 if len(self._pairs) == 1 else 1
        dual_coef = np.ascontiguousarray(sign * self._coefficients[:, used])
        n_support = np.diff(np.searchsorted(used, self._edges))
        explicit = {index: sign * weights for index, weights in self._explicit.items()}
        return self._rows[used], n_support, dual_coef, sign * self._intercepts, explicit
