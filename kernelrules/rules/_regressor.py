"""Kernel regression: Nadaraya-Watson and local linear."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from .._data.saving import public_in
from .._data.typing import Floats, Mask
from .._data.validation import (
    all_or_nothing,
    check_number,
    check_rows,
    check_sample_weight,
    validate_rows_and_target,
)
from ..kernels import Kernel
from ._base import Bandwidth, KernelRule, power_of_two
from ._estimates import Estimates

#: A local plane costs d^2 for each pair of rows, and d^3 for each query.
_MOST_FEATURES_FOR_A_PLANE = 300


@public_in("kernelrules")
class KernelRuleRegressor(RegressorMixin, KernelRule):
    """Predict by a mean, or a plane, in which each row counts as its weight times K((x - row) / h).

    Parameters
    ----------
    kernel : str or Kernel, default="gaussian"
        A registered name, or a radial or window kernel.
    bandwidth : str, float, array-like of shape (n_features,) or callable, default="loo"
        As for `KernelRuleClassifier`. The leave-one-out loss is the squared error, added over
        the targets.
    degree : {0, 1}, default=0
        0 is Nadaraya-Watson: a weighted mean. 1 is local linear: a weighted least-squares plane,
        level in any direction that the window's rows leave open. It takes up to 300 features.
    empty_window : {"nearest", "prior", "first", "raise"}, default="nearest"
        What a query gets when no row reaches it: the mean of the nearest rows, the overall
        mean, zero (the textbook estimate, with 0/0 = 0), or a ValueError.
    atol : float, default=1e-10
        With degree 0, `predict` is within this of the direct float64 sum, and within this share
        of the targets' range. Degree 1 always uses the direct sum.
    kernel_check : {"auto", "raise", "warn", "off"}, default="auto"
        What `fit` does about a kernel that is not regular.
    n_jobs : int, default=None
        Threads to use. None and -1 mean all cores. Results do not depend on it.
    verbose : bool, default=False
        Show a progress bar on long work.

    Attributes
    ----------
    kernel_ : Kernel
    bandwidth_ : ndarray of shape (n_features,)
    loo_results_ : dict of ndarray
        As for `KernelRuleClassifier`.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        When X had column names.

    Examples
    --------
    >>> from kernelrules import KernelRuleRegressor
    >>> X, y = [[0], [1], [2], [3]], [0, 2, 4, 6]
    >>> KernelRuleRegressor(bandwidth=1).fit(X, y).predict([[3]]).round(2)
    array([5.42])
    >>> KernelRuleRegressor(bandwidth=1, degree=1).fit(X, y).predict([[3]]).round(2)
    array([6.])
    """

    def __init__(
        self,
        *,
        kernel: str | Kernel = "gaussian",
        bandwidth: Bandwidth = "loo",
        degree: int = 0,
        empty_window: str = "nearest",
        atol: float = 1e-10,
        kernel_check: str = "auto",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._keep_parameters(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    @property
    def _estimates(self) -> Estimates:
        return Estimates(0, len(self._centre), self.n_features_in_, self._linear)

    @property
    def _first(self) -> Floats:
        return -self._centre / self._unit

    @all_or_nothing
    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> "KernelRuleRegressor":
        """Store the rows, and choose the bandwidth.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
        sample_weight : array-like of shape (n_rows,), default=None
            A weight of 0 is as if the row were absent, and an integer as if it were repeated.

        Returns
        -------
        self
        """
        self._take_rows(X, y, sample_weight)
        self._choose_bandwidth(loss_unit=self._unit**2)
        return self

    def _take_rows(self, X: Any, y: Any, sample_weight: Any) -> None:
        """Check everything, and set ``kernel_``, ``_rows`` and how targets are held."""
        rows, y = validate_rows_and_target(self, X, y, multi_output=True, y_numeric=True)
        y = y.toarray() if sparse.issparse(y) else y
        targets = check_rows(y.reshape(len(y), -1), name="y")
        copies = check_sample_weight(sample_weight, len(y))
        self._check_degree()
        self._check_kernel()
        voting = targets[copies > 0]
        mean = np.average(voting, axis=0, weights=copies[copies > 0] / copies.max())
        self._hold_targets(y.ndim, mean, voting.min(axis=0), voting.max(axis=0))
        targets = np.where(copies[:, None] > 0, targets - self._centre, 0) / self._unit
        self._keep(X, rows, targets, copies, copies)

    def _check_degree(self) -> None:
        self._linear = check_number("degree", self.degree, 0, 1, integer=True) == 1
        if self._linear and self.n_features_in_ > _MOST_FEATURES_FOR_A_PLANE:
            raise ValueError(
                f"degree=1 takes at most {_MOST_FEATURES_FOR_A_PLANE} features, and X has "
                f"{self.n_features_in_:,}. Use degree=0, or reduce the features first."
            )

    def _hold_targets(self, ndim: int, mean: Floats, low: Floats, high: Floats) -> None:
        """Targets are held as (y - centre) / unit, which lies within 2 of zero."""
        self._one_target = ndim == 1
        # Only an offset larger than the range is taken out: that rounds no target.
        self._centre = np.where(np.minimum(abs(low), abs(high)) > 2 * (high - low), mean, 0.0)
        self._centre = np.clip(self._centre, np.minimum(low, 0), np.maximum(high, 0))
        self._unit = power_of_two(np.maximum(high - self._centre, self._centre - low).max() or 1)

    def predict(self, X: ArrayLike) -> Floats:
        """The local mean or plane at each query.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)

        Returns
        -------
        ndarray of shape (n_queries,) or (n_queries, n_targets)
        """
        queries = self._queries(X)
        # Two targets differ by less than 4 units, and their range is at least a third of one.
        share = self.atol / max(12, 4 * self._unit)

        def settled(sums: Floats, error_bound: Floats) -> Mask:
            return error_bound * (1 + share) <= share * sums[:, 0]

        rounds = [] if self._linear else self._rounds_within(share)
        fitted = np.concatenate(list(self._estimate(queries, rounds, settled)))
        fitted = self._centre + self._unit * fitted
        return fitted[:, 0] if self._one_target else fitted
