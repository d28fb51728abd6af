"""Support vector regression. Each row has two variables: one pulls the fit up, and one down."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from .._data.options import Gamma, KernelCheck
from .._data.saving import public_in
from .._data.typing import Floats
from .._data.validation import all_or_nothing, check_number, check_rows
from .._engine.gram.matrix import Columns
from .._solvers.dual.problem import DualProblem
from ..kernels._names import KernelOrMatrix
from ._base import check_C
from ._docs import with_shared_docs
from ._single import SingleProblemSVM
from ._training import bounds, fill


class Regressor(RegressorMixin, SingleProblemSVM):
    C: float
    _variables_per_row = 2

    @all_or_nothing
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Regressor:
        """Fit the model.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Or the objects that a pairwise kernel takes, or a precomputed square matrix.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            Multiplies C. A weight of 2 is the row twice, and 0 is the row left out.

        Returns
        -------
        self
        """
        self._fit(*self._read_numbers(X, y, sample_weight))
        return self

    def predict(self, X: Any) -> Floats:
        """The fitted function at each row of X.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            With a precomputed kernel, its values against the training rows.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self._values(self._read_queries(X))

    def _read_numbers(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> tuple[Any, Floats, Floats]:
        X, targets, weights = self._read(X, y, sample_weight, y_numeric=True)
        return X, check_rows(targets.astype(np.float64)[:, None], name="y")[:, 0], weights

    def _box(self, weights: Floats) -> tuple[Floats, Floats]:
        limits, zeros = bounds(self.C, weights), np.zeros_like(weights)
        return np.concatenate([zeros, -limits]), np.concatenate([limits, zeros])


@public_in("kernelrules")
@with_shared_docs
class SVR(Regressor):
    """Support vector regression that ignores errors up to ``epsilon``, as scikit-learn's does.

    Parameters
    ----------
    C : float, default=1.0
        The price of an error. A smaller C gives a flatter function.
    epsilon : float, default=0.1
        Errors up to this size, in the units of y, cost nothing.
    $kernel
    $gamma
    $solver

    Attributes
    ----------
    $attributes
    n_iter_ : int
        The solver's steps.

    Examples
    --------
    >>> import numpy as np
    >>> from kernelrules import SVR
    >>> X = np.linspace(0, 6, 200)[:, None]
    >>> SVR(C=10, epsilon=0.01).fit(X, np.sin(X[:, 0])).predict([[np.pi / 2]]).round(1)
    array([1.])
    """

    def __init__(
        self,
        *,
        kernel: KernelOrMatrix = "rbf",
        degree: int = 3,
        gamma: Gamma = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool | int = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
        kernel_check: KernelCheck = "auto",
    ) -> None:
        self._keep_parameters(locals())

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_C(self.C)
        check_number("epsilon", self.epsilon, 0)

    def _problem(self, columns: Columns, y: Floats, weights: Floats) -> DualProblem:
        target = np.concatenate([y - self.epsilon, y + self.epsilon])
        return DualProblem(columns, target, *self._box(weights), np.zeros_like(target), len(target))


@public_in("kernelrules")
@with_shared_docs
class NuSVR(Regressor):
    """Support vector regression that chooses its own ``epsilon``, as scikit-learn's does.

    Parameters
    ----------
    nu : float, default=0.5
        In (0, 1]. At most this share of the rows lie outside the tube, and at least this share
        are support vectors.
    C : float, default=1.0
        The price of an error. A smaller C gives a flatter function.
    $kernel
    $gamma
    $solver

    Attributes
    ----------
    $attributes
    n_iter_ : int
        The solver's steps.

    Examples
    --------
    >>> import numpy as np
    >>> from kernelrules import NuSVR
    >>> X = np.linspace(0, 6, 200)[:, None]
    >>> NuSVR(C=10).fit(X, np.sin(X[:, 0])).predict([[np.pi / 2]]).round(1)
    array([1.])
    """

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: KernelOrMatrix = "rbf",
        degree: int = 3,
        gamma: Gamma = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 200,
        verbose: bool | int = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
        kernel_check: KernelCheck = "auto",
    ) -> None:
        self._keep_parameters(locals())

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("C", self.C, 0, above=True)
        check_number("nu", self.nu, 0, 1, above=True)

    def _problem(self, columns: Columns, y: Floats, weights: Floats) -> DualProblem:
        low, high = self._box(weights)
        up = fill(high[: len(y)], self.nu * high.sum() / 2)
        return DualProblem(columns, np.tile(y, 2), low, high, np.concatenate([up, -up]), len(y))
