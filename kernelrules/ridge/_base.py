"""What the ridge models share: their targets and alphas, and all that they predict."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import MultiOutputMixin, RegressorMixin

from .._data.calibration import check_level, residual_quantiles
from .._data.estimator import Estimator
from .._data.sparsity import dense
from .._data.typing import Floats, Indices
from .._data.validation import (
    check_number,
    check_objects,
    check_rows,
    check_sample_weight,
    validate_rows_and_target,
)
from .._operator.gradients import gradient
from .._operator.operator import KernelOperator
from .._parallel.shards import map_blocks
from .._parallel.threads import single_threaded_blas, thread_count, threads_for
from .._solvers.least_squares.factors import Indefinite, strips
from .._solvers.least_squares.moments import Moments, fit_features
from ..kernels._base import count_rows
from ..landmarks._basis import Basis
from ._errors import DualErrors, FeatureErrors

#: Stands for alpha = 0, which means the limit. The square of its inverse is finite.
_LEAST_ALPHA = 1e-140
#: A block of standard errors holds about this many kernel values, within these many queries.
_BLOCK_VALUES, _BLOCK_QUERIES = 2**21, (32, 256)

Errors = DualErrors | FeatureErrors

#: Below this, the square of a small residual underflows.
_SMALLEST_TARGETS = 1e-140


def check_alpha(alpha: Any, n_targets: int | None = None) -> Floats:
    """One alpha, or one for each target."""
    if (n_axes := np.ndim(alpha)) > 1 or (n_axes and not len(alpha)):
        raise ValueError(f"alpha must be a number, or one for each target, got {alpha!r}.")
    values = list(alpha) if n_axes else [alpha[()] if hasattr(alpha, "ndim") else alpha]
    alphas = [max(check_number("alpha", value, 0), _LEAST_ALPHA) for value in values]
    if n_targets is not None and len(alphas) not in (1, n_targets):
        raise ValueError(f"alpha has {len(alphas)} values, but y has {n_targets} targets.")
    return np.full(n_targets or len(alphas), alphas)


def by_alpha(alphas: Floats) -> Iterator[tuple[float, Indices]]:
    """Each alpha, and the targets that have it."""
    for alpha in sorted(set(alphas.tolist())):
        yield alpha, (alphas == alpha).nonzero()[0]


def feature_coefficients(moments: Moments, basis: Basis, alphas: Floats, free: bool) -> Floats:
    """A column for each target, with the intercepts in the last row."""
    coef = np.empty((basis.width, len(alphas)))
    for alpha, columns in by_alpha(alphas):
        fit = fit_features(moments, basis.width - 1, alpha, free)
        coef[:, columns] = np.vstack([fit.coef, fit.intercept])[:, columns]
    return coef


def read_data(
    estimator: Any, X: Any, y: Any, sample_weight: Any, objects: bool, reset: bool = True
) -> tuple[Any, Floats, Floats]:
    """Validated rows, float64 targets of one or two axes, and weights. Records the features."""
    rows = check_objects(X) if objects else None
    if rows is not None and rows.ndim == 1:
        X = np.zeros((len(rows), 1))  # The targets are checked as they would be beside numbers.
        reset = True
    X, y = validate_rows_and_target(estimator, X, y, multi_output=True, y_numeric=True, reset=reset)
    if rows is not None and rows.ndim == 1:
        X = rows
        del estimator.n_features_in_
    targets = dense(check_rows(y if sparse.issparse(y) else y.reshape(len(y), -1), name="y"))
    if reset and 0 < (size := abs(targets).max()) < _SMALLEST_TARGETS:
        raise ValueError(
            f"No target is larger than {size:.3g}, and squared errors need at least "
            f"{_SMALLEST_TARGETS:g}. Rescale y."
        )
    return X, targets.reshape(y.shape).copy(), check_sample_weight(sample_weight, count_rows(X))


class RidgeModel(MultiOutputMixin, RegressorMixin, Estimator):
    """A fitted model is a sum of kernel values times ``_coef``, plus ``intercept_``."""

    n_jobs: int | None
    kernel_: Any
    intercept_: Any
    #: A column, and an alpha, for each target.
    _coef: Floats
    _alphas: Floats
    #: Whether y had one axis.
    _flat: bool
    #: Filled when error bars are first asked for, and never stored.
    _errors: dict[float, Errors]

    def _queries(self, X: Any) -> Any:
        raise NotImplementedError

    def _bind(self, X: Any) -> tuple[KernelOperator, Any]:
        """The kernel on the rows that ``_coef`` belongs to, and valid queries as it takes them."""
        raise NotImplementedError

    def _make_errors(self, alpha: float, columns: Indices) -> Errors:
        raise NotImplementedError

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The fitted function, and with ``return_std`` also its standard error.

        The standard error is that of the Gaussian process whose mean the fit is, at its likeliest
        scale. It leaves out the noise of a new observation: for that, see `predict_interval`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)
        return_std : bool, default=False

        Returns
        -------
        mean : ndarray of shape (n_queries,) or (n_queries, n_targets)
        std : ndarray of the same shape, if ``return_std``
        """
        X = self._queries(X)
        if return_std:
            return self._shaped(self._mean(X)), self._shaped(self._std(X))
        return self._shaped(self._mean(X))

    def predict_interval(self, X: Any, level: float = 0.9) -> tuple[Floats, Floats]:
        """An interval for a new observation, from the residuals of training rows left out.

        It covers about ``level`` of new rows that are drawn as the training rows were, whatever
        the shape of the noise. It has one width for all queries.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)
        level : float, default=0.9
            Between 0 and 1. Each tail gets half of the rest.

        Returns
        -------
        low, high : ndarray of shape (n_queries,) or (n_queries, n_targets)
        """
        level, X = check_level(level), self._queries(X)
        ends = np.empty((2, len(self._alphas)))
        with single_threaded_blas():
            for columns, errors in self._each_errors():
                ends[:, columns] = residual_quantiles(*errors.residuals, level)
        mean = self._mean(X)
        return self._shaped(mean + ends[0]), self._shaped(mean + ends[1])

    def predict_gradient(self, X: Any) -> Floats:
        """The derivative of `predict` by each feature. A kernel that has none is a ValueError.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)

        Returns
        -------
        ndarray of shape (n_queries, n_features) or (n_queries, n_targets, n_features)
        """
        operator, X = self._bind(self._queries(X))
        return self._shaped(gradient(operator, X, self._coef, thread_count(self.n_jobs)))

    def _shaped(self, values: Floats) -> Floats:
        return values[:, 0] if self._flat else values

    def _each_errors(self) -> Iterator[tuple[Indices, Errors]]:
        for alpha, columns in by_alpha(self._alphas):
            # No lock, which a fork could catch held: at worst two threads do the same work.
            if alpha not in self._errors:
                self._errors[alpha] = self._make_errors(alpha, columns)
            yield columns, self._errors[alpha]

    def _mean(self, X: Any) -> Floats:
        operator, X = self._bind(X)
        n_threads, label = threads_for(count_rows(X), self.n_jobs), self._label("predict")
        return operator.dot(X, self._coef, n_threads=n_threads, progress=label) + self.intercept_

    def _std(self, X: Any) -> Floats:
        if isinstance(self.kernel_, str):
            raise ValueError(
                "return_std needs k(x, x) at each query, which a precomputed matrix does not hold. "
                "Pass the kernel itself, or use predict_interval."
            )
        out = np.empty((count_rows(X), len(self._alphas)))
        parts = strips(
            len(out), int(np.clip(_BLOCK_VALUES // (len(self._coef) + 1), *_BLOCK_QUERIES))
        )
        with single_threaded_blas():
            for columns, errors in self._each_errors():
                try:
                    std = errors.prepare_std()
                except Indefinite:
                    raise ValueError(
                        f"return_std needs a Mercer kernel, and the matrix of {self.kernel_!r} "
                        "has a negative eigenvalue. predict_interval works with any kernel."
                    ) from None
                blocks = map_blocks(
                    lambda i, std=std: std(X[parts[i]]),  # type: ignore[misc]
                    len(parts),
                    thread_count(self.n_jobs),
                    self._label("standard errors"),
                )
                out[:, columns] = np.concatenate(blocks)
        return out
