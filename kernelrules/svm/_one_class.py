"""Novelty detection: the one-class support vector machine."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OutlierMixin

from .._data.options import Gamma, KernelCheck
from .._data.saving import public_in
from .._data.typing import Floats, Indices
from .._data.validation import all_or_nothing, check_number
from .._engine.gram.matrix import Columns
from .._solvers.dual.problem import DualProblem, Solution
from ..kernels._names import KernelOrMatrix
from ._docs import with_shared_docs
from ._single import SingleProblemSVM
from ._training import fill


@public_in("kernelrules")
@with_shared_docs
class OneClassSVM(OutlierMixin, SingleProblemSVM):
    """Learn the region that holds most of the data, as scikit-learn's class of this name does.

    Parameters
    ----------
    nu : float, default=0.5
        In (0, 1]. At most this share of the rows lie outside the region, and at least this share
        are support vectors.
    $kernel
    $gamma
    $solver

    Attributes
    ----------
    $attributes
    offset_ : ndarray of shape (1,)
        ``score_samples`` less ``decision_function``.
    n_iter_ : int
        The solver's steps.

    Examples
    --------
    >>> import numpy as np
    >>> from kernelrules import OneClassSVM
    >>> X = np.random.default_rng(0).normal(size=(500, 2))
    >>> OneClassSVM(nu=0.1, gamma=0.1).fit(X).predict([[0, 0], [5, 5]])
    array([ 1, -1])
    """

    _shiftable = False

    def __init__(
        self,
        *,
        kernel: KernelOrMatrix = "rbf",
        degree: int = 3,
        gamma: Gamma = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        nu: float = 0.5,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool | int = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
        kernel_check: KernelCheck = "auto",
    ) -> None:
        self._keep_parameters(locals())

    @all_or_nothing
    def fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> OneClassSVM:
        """Fit the model.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Or the objects that a pairwise kernel takes, or a precomputed square matrix.
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of 2 is the row twice, and 0 is the row left out.

        Returns
        -------
        self
        """
        X, _, weights = self._read(X, None, sample_weight)
        self._fit(X, np.zeros_like(weights), weights)
        self.offset_ = -self.intercept_
        return self

    def decision_function(self, X: Any) -> Floats:
        """A value for each row of X: positive inside the region, and negative outside."""
        return self._values(self._read_queries(X))

    def score_samples(self, X: Any) -> Floats:
        """The kernel expansion at each row of X, which is lower for a more unusual row."""
        return self.decision_function(X) + self.offset_

    def predict(self, X: Any) -> Indices:
        """1 for each row of X that is inside the region, and -1 for the others."""
        return np.where(self.decision_function(X) > 0, 1, -1)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("nu", self.nu, 0, 1, above=True)

    def _problem(self, columns: Columns, y: Floats, weights: Floats) -> DualProblem:
        start = fill(weights, self.nu * weights.sum())
        return DualProblem(columns, y, np.zeros_like(y), weights, start, len(y), scale=0)

    def _adjust(self, problem: DualProblem, solution: Solution) -> Solution:
        """The level moves by at most the goal, so that no row of the boundary is outside."""
        if solution.status == "stalled":
            return solution
        level = solution.levels[0]
        if solution.weights is not None:
            # With no weights and a level of 0, every row is on the boundary.
            return solution._replace(levels=(np.nextafter(level + 1e-12 * abs(level), np.inf), 0.0))
        outermost = solution.score[solution.beta < problem.high].max(initial=-np.inf)
        levels = float(np.clip(outermost + 1e-12 * abs(level), level, level + solution.goal)), 0.0
        gap = problem.gap(solution.beta, solution.score, levels)
        return solution._replace(levels=levels, gap=gap)
