"""Kernel regression: Nadaraya-Watson and local linear."""

from collections.abc import Callable
from copy import copy
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from .._data.calibration import check_level, residual_quantiles
from .._data.nonempty import NonemptyColumns
from .._data.options import EmptyWindow, KernelCheck, MetricName
from .._data.saving import public_in
from .._data.typing import Floats, Mask, Matrix
from .._data.validation import (
    all_or_nothing,
    check_number,
    check_rows,
    check_sample_weight,
    validate_rows_and_target,
)
from .._operator.gradients import empty_gradient
from .._parallel.threads import run_blocks, single_threaded_blas, thread_count
from ..kernels._names import WindowLike
from ._base import (
    _HOLDOUT_ROWS,
    Bandwidth,
    power_of_two,
)
from ._estimates import Estimates
from ._residuals import Residuals, left_out
from ._ridge import FIRST_RIDGE, best_ridge, is_far_from_first
from ._smoother import Smoother
from ._training import TrainingSet
from ._weights import ExplainedRule

#: A local plane costs d^2 for each pair of rows, and d^3 for each query.
_MOST_FEATURES_FOR_A_PLANE = 300
#: Queries whose error bars or slopes are found together: one panel of the engine.
_PANEL = 32
#: With this ridge a plane is level to the last digit, and a far larger one would overflow.
_LARGEST_RIDGE = 1e20


@public_in("kernelrules")
class KernelRuleRegressor(RegressorMixin, ExplainedRule):
    """Predict by a mean, or a plane, in which each row counts as its weight times K((x - row) / h).

    Parameters
    ----------
    kernel : str or Kernel, default="gaussian"
        A registered name, or a radial or window kernel.
    bandwidth : str, float, array-like of shape (n_features,) or callable, default="loo"
        As for `KernelRuleClassifier`. The leave-one-out loss is the squared error, added over
        the targets.
    metric : str, default="euclidean"
        As for `KernelRuleClassifier`.
    degree : {0, 1}, default=0
        0 is Nadaraya-Watson: a weighted mean. 1 is local linear: a weighted least-squares plane,
        level in any direction that the window's rows leave open. It takes up to 300 features.
    ridge : float or "auto", default=0.0
        With degree 1, how much the slope shrinks where the rows lie to one side of the query. The
        prediction stays within 1 / (2·√ridge) standard deviations of the window's mean target.
        "auto" chooses it by leave-one-out, along with the bandwidth.
    empty_window : {"nearest", "prior", "first", "nan", "raise"}, default="nearest"
        What a query gets when no row reaches it: the mean of the nearest rows, the overall
        mean, zero (the textbook estimate, with 0/0 = 0), NaN, or a ValueError.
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
    ridge_ : float
        The ridge in use, which is 0 with degree 0.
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

    # Older pickles lack these names.
    ridge: Literal["auto"] | float = 0.0
    ridge_ = 0.0

    _empty_policies = (*ExplainedRule._empty_policies, "nan")
    _residuals: Residuals | None = None

    def __init__(
        self,
        *,
        kernel: WindowLike = "gaussian",
        bandwidth: Bandwidth = "loo",
        metric: MetricName = "euclidean",
        degree: int = 0,
        ridge: Literal["auto"] | float = 0.0,
        empty_window: EmptyWindow | Literal["nan"] = "nearest",
        atol: float = 1e-10,
        kernel_check: KernelCheck = "auto",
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
        return Estimates(0, len(self._centre), self.n_features_in_, self._linear, self.ridge_)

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
        self._residuals = None
        self._take_rows(X, y, sample_weight)
        self._choose_bandwidth(loss_unit=self._unit**2)
        if self._linear and self.ridge == "auto":
            self._choose_ridge()
            if hasattr(self, "loo_results_") and is_far_from_first(self.ridge_):
                self._choose_bandwidth(loss_unit=self._unit**2)
                self._choose_ridge()
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_residuals": None}

    def _choose_ridge(self) -> None:
        with self._leaving_out(_HOLDOUT_ROWS["loo"], "ridge") as loo:
            self.ridge_ = best_ridge(loo, self.kernel_, self.bandwidth_)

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
        if isinstance(self.ridge, str) and self.ridge != "auto":
            raise ValueError(f"ridge must be 'auto' or a number, got {self.ridge!r}.")
        ridge = FIRST_RIDGE if isinstance(self.ridge, str) else check_number("ridge", self.ridge, 0)
        self.ridge_ = min(ridge, _LARGEST_RIDGE) if self._linear else 0.0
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

    @overload
    def predict(self, X: ArrayLike, return_std: Literal[False] = False) -> Floats: ...
    @overload
    def predict(self, X: ArrayLike, return_std: Literal[True]) -> tuple[Floats, Floats]: ...
    def predict(self, X: ArrayLike, return_std: bool = False) -> Floats | tuple[Floats, Floats]:
        """The local mean or plane at each query.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)
        return_std : bool, default=False
            Also give the standard error s(x)·‖l(x)‖, where the prediction is l(x)·y and s(x)² is
            the window's mean squared leave-one-out residual. It holds neither the bias of
            smoothing nor the noise of a new observation.

        Returns
        -------
        mean : ndarray of shape (n_queries,) or (n_queries, n_targets)
        std : ndarray of the same shape
            With ``return_std``. NaN in an empty window under "first" or "nan".
        """
        queries = self._queries(X)
        if not return_std:
            return self._means(queries)
        squares, means = self._left_out("return_std").values ** 2, self._means(queries)
        smoother, errors = self._smoother(), np.empty((queries.shape[0], len(self._centre)))
        self._fill(errors, queries, True, lambda Q, W: smoother.errors(Q, W, squares))
        return means, self._as_given(errors)

    def predict_interval(self, X: ArrayLike, level: float = 0.9) -> tuple[Floats, Floats]:
        """A range for a new observation at each query, from the residuals of rows left out.

        Its width is the same everywhere. Whatever the noise's shape, it covers about ``level`` of
        new rows that are drawn as the training rows were. The first call predicts all of those.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)
        level : float, default=0.9
            Between 0 and 1. It takes at least 2 / (1 - level) - 1 training rows.

        Returns
        -------
        low, high : ndarray of shape (n_queries,) or (n_queries, n_targets)
        """
        queries, level = self._queries(X), check_level(level)
        found = self._left_out("predict_interval")
        residuals, copies = found.values, found.copies
        if self.empty_window in ("nan", "raise"):  # Such a query gets no interval.
            copies = copies * ~found.empty
        elif (stand_in := self._fixed_stand_in()) is not None:
            residuals = np.where(found.empty[:, None], found.targets - stand_in, residuals)
        low, high = (self._unit * end for end in residual_quantiles(residuals, copies, level))
        means = self._means(queries)
        return means + low, means + high

    def predict_gradient(self, X: ArrayLike) -> Floats:
        """The derivative of `predict` by each feature.

        With degree 1 that is not the plane's slope alone, since the plane moves with the query. A
        corner of the kernel gives the mean of its two sides, and an empty window gives 0, or NaN
        under "nan". A kernel that jumps, or is no formula in the distance, is a ValueError.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)

        Returns
        -------
        ndarray of shape (n_queries, n_features) or (n_queries, n_targets, n_features)
        """
        if self._nonempty.columns is not None:  # A query has slopes in the empty columns too.
            whole = copy(self)
            whole._hold(NonemptyColumns.given(None, self.n_features_in_))
            return whole.predict_gradient(X)
        queries = self._queries(X)
        self._rows_in_memory("predict_gradient")
        if self._metric != "euclidean":
            raise ValueError(
                f"predict_gradient needs metric='euclidean', and this rule has {self._metric!r}."
            )
        gradients = empty_gradient(queries.shape[0], len(self._centre), queries.shape[1])
        empty = self._fill(gradients, queries, False, self._smoother().differentiator())
        self._refuse_empty(int(empty.sum()), len(empty))
        self.kernel_._require_finite("its derivative", gradients)
        gradients[empty] = np.nan if self.empty_window == "nan" else 0
        return self._as_given(gradients)

    def _left_out(self, what: str) -> Residuals:
        # No lock, which a fork could catch held: at worst two threads find the same residuals.
        if self._residuals is None:
            self._residuals = left_out(
                self._rows_in_memory(what),
                self._estimates,
                self._request(linear=self._linear),
                self._nearest_request,
                thread_count(self.n_jobs),
                self._label("residuals"),
            )
        return self._residuals

    def _smoother(self) -> Smoother:
        assert isinstance(self._rows, TrainingSet)
        return Smoother(self._rows, self._request(linear=self._linear), self.ridge_)

    def _fill(
        self, out: Floats, X: Matrix, stand_ins: bool, compute: Callable[[Matrix, Floats], Floats]
    ) -> Mask:
        """Set ``out`` from the queries and their vote weights. Returns which windows are empty."""
        n_threads, start, empties = thread_count(self.n_jobs), 0, []
        for shares, empty in self._weight_blocks(X, stand_ins):

            def work(panel: int, shares: Floats = shares, start: int = start) -> None:
                part = shares[panel * _PANEL : (panel + 1) * _PANEL]
                asked = slice(start + panel * _PANEL, start + panel * _PANEL + len(part))
                out[asked] = compute(X[asked], part)

            with single_threaded_blas():
                run_blocks(work, -(-len(shares) // _PANEL), n_threads)
            start += len(shares)
            empties.append(empty)
        return np.concatenate(empties)

    def _as_given(self, amounts: Floats) -> Floats:
        """Differences of targets, in the units and the shape of y."""
        amounts *= self._unit
        return amounts[:, 0] if self._one_target else amounts

    def _means(self, queries: Matrix) -> Floats:
        # Two targets differ by less than 4 units, and their range is at least a third of one.
        share = self.atol / max(12, 4 * self._unit)

        def settled(sums: Floats, error_bound: Floats) -> Mask:
            return error_bound * (1 + share) <= share * sums[:, 0]

        rounds = [] if self._linear else self._rounds_within(share)
        fitted = np.concatenate(list(self._estimate(queries, rounds, settled)))
        fitted = self._centre + self._unit * fitted
        return fitted[:, 0] if self._one_target else fitted
