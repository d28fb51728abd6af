"""Kernel ridge on all training rows."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from .._data.options import Gamma, KernelCheck
from .._data.saving import public_in
from .._data.sparsity import dense
from .._data.typing import Floats, Indices
from .._data.validation import (
    all_or_nothing,
    callers_level,
    check_bandwidth,
    check_flag,
    check_number,
    check_option,
)
from .._operator.operator import KernelOperator
from .._parallel.threads import single_threaded_blas, thread_count
from .._solvers.least_squares.dual import Solution, solve
from .._solvers.least_squares.moments import Moments, fit_features, moments_of
from ..checks._gate import POLICIES
from ..kernels import Kernel, _CallableKernel
from ..kernels._binding import fitted_kernel
from ..landmarks._basis import Basis, make_features
from ..registry import is_function
from ..svm._any_kernel import AnyKernel, Precomputed, bandwidth_of, warn_if_gamma_is_unused
from ..svm._function import read_if_needed_whole
from ..svm._scale import Scale
from ._base import Errors, RidgeModel, by_alpha, check_alpha, feature_coefficients, read_data
from ._errors import DualErrors, FeatureErrors
from ._finite import finite_basis, linear_basis
from ._kernels import RidgeKernel, make_kernel, read_function
from ._problem import Merged, WeightedGram


class ExactRidge(RidgeModel, AnyKernel):
    """The reading of the kernel and the data, and the fit at given alphas and gamma."""

    degree: float
    coef0: float
    kernel_params: Mapping[str, Any] | None
    fit_intercept: bool
    tol: float
    max_iter: int | None

    #: The fields of a `Basis` and of its `Moments`, or None for a fit in the dual.
    _on_features: Any

    _rebuilt = ("_errors", "_operator")

    def _read(self, X: Any, y: Any, sample_weight: ArrayLike | None) -> Merged:
        """Check the parameters, and keep the training data, which the error bars need."""
        check_number("degree", self.degree, 0, 2**31)
        check_number("coef0", self.coef0)
        check_number("tol", self.tol, 0, above=True)
        if self.max_iter is not None:
            check_number("max_iter", self.max_iter, 1, integer=True)
        if not isinstance(self.kernel_params, Mapping | None):
            raise ValueError(f"kernel_params must be a dict or None, got {self.kernel_params!r}.")
        check_option("kernel_check", self.kernel_check, POLICIES)
        thread_count(self.n_jobs)
        self._free = check_flag("fit_intercept", self.fit_intercept)
        X = self._read_kernel(X)
        given = isinstance(self.kernel_, str)
        objects = not given and self._program.takes_objects
        X, y, self._weights = read_data(self, X, y, sample_weight, objects)
        if self._whole is not None:
            del self.n_features_in_
        if not given:
            self.kernel_ = fitted_kernel(self, self.kernel_, X)
        else:
            self._check_square(X)
        self.X_fit_ = dense(X) if given and sparse.issparse(X) else X.copy()
        self._flat, self._y = y.ndim == 1, y.reshape(len(y), -1)
        return Merged(self.X_fit_, self._y, self._weights)

    def _read_kernel(self, X: Any) -> Any:
        """Set ``kernel_``. A function that needs all rows at once turns X into its matrix."""
        self._whole, self._by_pairs, self._bandwidth = None, False, 1.0
        if self._is_precomputed():
            self.kernel_ = "precomputed"
        elif is_function(self.kernel):
            function, self._by_pairs = read_function(self.kernel, self.kernel_params, X)
            self.kernel_ = _CallableKernel(function)
            if not self._by_pairs and (whole := read_if_needed_whole(function, X)):
                self.kernel_, self._whole, X = "precomputed", (function, whole[0]), whole[1]
        else:
            self.kernel_ = self._make_kernel(1.0)
        return X

    def _make_kernel(self, gamma: float) -> Kernel:
        return make_kernel(self.kernel, gamma, self.degree, self.coef0, self.kernel_params)

    def _takes_gamma(self) -> bool:
        """Whether gamma is a parameter of the named kernel, and not a width."""
        if not isinstance(self.kernel, str):
            return False
        return self.kernel in ("poly", "polynomial") or "gamma" in self._program.facts.takes

    def _at(self, gamma: Any) -> tuple[Any, Any]:
        """The kernel and its bandwidth, at a gamma or one for each feature."""
        if self._takes_gamma():
            return self._make_kernel(gamma), 1.0
        if not self._program.has_width:
            return self.kernel_, 1.0
        return self.kernel_, gamma**-0.5 if np.ndim(gamma) else bandwidth_of(gamma)

    def _gram(self, rows: Merged, kernel: Any, bandwidth: Any, work: str) -> WeightedGram:
        if isinstance(kernel, str):
            operator = KernelOperator(Precomputed(self.X_fit_), rows.first)
        else:
            operator = KernelOperator(kernel, self.X_fit_[rows.first], bandwidth)
        n_threads, label = thread_count(self.n_jobs), self._label(work)
        return WeightedGram(operator, rows.weights, n_threads, label, self._by_pairs)

    def _solve(self, gram: WeightedGram, y: Floats, alpha: float) -> Solution:
        return solve(gram, y, alpha, self._free, self.tol, self.max_iter)

    def _fit(self, rows: Merged, alphas: Floats) -> None:
        """In the dual, or on the features of a kernel that has few."""
        gram = self._gram(rows, self.kernel_, self._bandwidth, "fit")
        self._alphas, self._support, self._on_features = alphas, rows.first, None
        self._coef, intercept = np.empty_like(rows.y), np.empty(len(alphas))
        self.n_iter_, self.residual_ = 1, 0.0
        if (basis := linear_basis(gram)) is None:
            solutions = []
            for alpha, columns in by_alpha(alphas):
                solutions.append(found := self._solve(gram, rows.y[:, columns], alpha))
                self._coef[:, columns] = gram.roots[:, None] * found.u
                intercept[columns] = found.intercept
            worst = max(solutions, key=lambda found: found.residual)
            self.n_iter_ = max(1, *(found.steps for found in solutions))
            if not worst.residual <= self.tol:
                stalled = not (worst.out_of_steps or isinstance(self.kernel_, str))
                if (basis := finite_basis(gram) if stalled else None) is None:
                    self._warn_of(worst)
            self.residual_ = worst.residual if basis is None else 0.0
        merged = self._coef
        if basis is not None:
            intercept = self._fit_features(basis, rows)
        self.intercept_ = float(intercept[0]) if self._flat else intercept
        self._rebuild()
        if basis is not None:
            errors = rows.y - self._mean(gram.operator.rows)
            merged = rows.weights[:, None] * errors / alphas
        dual = np.zeros_like(self._y)
        # At alpha = 0 equal rows share their coefficient, which is the solution of least norm.
        own = rows.own_weights[:, None] * rows.deviations * (alphas > check_alpha(0)) / alphas
        dual[rows.kept] = rows.shares[:, None] * merged[rows.group] + own
        self.dual_coef_ = self._shaped(dual)

    def _fit_features(self, basis: Basis, rows: Merged) -> Floats:
        X = self.X_fit_ if self._weights.all() else self.X_fit_[rows.kept]
        features = make_features(X, basis, thread_count(self.n_jobs), 0)
        moments = moments_of(features, self._y[rows.kept], rows.own_weights, self._label("fit"))
        self._on_features = vars(basis).copy(), vars(moments)
        coef = feature_coefficients(moments, basis, self._alphas, self._free)
        self._coef = basis.to_theta(coef)
        return coef[-1]

    def _warn_of(self, found: Solution) -> None:
        if not np.isfinite(found.residual):
            raise ValueError(
                "The solution overflows, or does not exist. Raise alpha, or scale the features, "
                "the targets or the weights."
            )
        if found.out_of_steps:
            cure = f"It stopped after {found.steps} steps. Raise max_iter or alpha."
        else:
            cure = "Rounding allows no more progress. Raise alpha or tol, or scale the features."
        warnings.warn(
            f"{type(self).__name__} did not converge: the relative residual is "
            f"{found.residual:.2g}, above tol={self.tol:g}. {cure}",
            ConvergenceWarning,
            stacklevel=callers_level(),
        )

    def _rebuild(self) -> None:
        self._errors, self._operator = {}, None
        if not isinstance(self.kernel_, str):
            on_features = self._on_features
            points = on_features[0]["points"] if on_features else self.X_fit_[self._support]
            self._operator = KernelOperator(self.kernel_, points, self._bandwidth)

    def _queries(self, X: Any) -> Any:
        return self._read_queries(X)

    def _bind(self, X: Any) -> tuple[KernelOperator, Any]:
        if (kept := self._operator) is None:
            return KernelOperator(Precomputed(dense(X)), self._support), np.arange(X.shape[0])
        return KernelOperator(self.kernel_, kept.rows, self._bandwidth, like=kept), X

    def _make_errors(self, alpha: float, columns: Indices) -> Errors:
        data = self.X_fit_, self._y, self._weights
        if self._on_features:
            basis, moments = Basis(**self._on_features[0]), Moments(**self._on_features[1])
            fit = fit_features(moments, basis.width - 1, alpha, self._free)
            return FeatureErrors(basis, lambda: basis, fit, columns, alpha, data)
        rows = Merged(*data)
        gram = self._gram(rows, self.kernel_, self._bandwidth, "error bars")
        intercept = np.atleast_1d(self.intercept_)[columns] if self._free else None
        coef = self._coef[:, columns]
        return DualErrors(gram, rows, columns, alpha, coef, intercept, self._solve)


@public_in("kernelrules")
class KernelRidge(ExactRidge):
    """Kernel ridge regression, as scikit-learn's, at any size and with error bars.

    It minimises Σ wᵢ·(yᵢ - b - g(xᵢ))² + alpha·‖g‖², in float64, with a factor of at most 1 GB in
    the place of the Gram matrix.

    Parameters
    ----------
    alpha : float or array-like of shape (n_targets,), default=1
        The weight of the penalty. 0 means the limit.
    kernel : str, Kernel or callable, default="linear"
        A name from `list_kernels`, a kernel object, or one of scikit-learn's "polynomial",
        "additive_chi2" and "precomputed". A function may take two rows and return a number, or
        two sets of rows and return their matrix, which is far quicker.
    gamma : float, "scale", "auto" or array-like of shape (n_features,), default=None
        The Gaussian is exp(-gamma·‖x - y‖²), and any other kernel of distances has the width
        1/√gamma, which may differ by feature. None and "auto" mean 1 / n_features, and "scale"
        is as in `SVC`.
    degree : float, default=3
        Of the polynomial kernel.
    coef0 : float, default=1
        Of the polynomial and sigmoid kernels.
    kernel_params : dict, default=None
        Keyword arguments for a function, or the parameters of a plugin.
    fit_intercept : bool, default=False
        Fit b, which is never penalised. Without it, predictions fall to 0 far from the data.
    tol : float, default=1e-8
        The largest residual of the linear system, relative to the targets. Both are weighted.
    max_iter : int, default=None
        The most steps of conjugate gradients. None means 1,000, and allows a direct solve on up
        to 16,384 rows where that is quicker.
    kernel_check : {"auto", "raise", "warn", "off"}, default="auto"
        What to do about a kernel that is not Mercer.
    n_jobs : int, default=None
        Threads to use. None and -1 mean all cores. Results do not depend on it.
    verbose : bool, default=False
        Show progress bars on long work.

    Attributes
    ----------
    dual_coef_ : ndarray of shape (n_samples,) or (n_samples, n_targets)
        g(x) is Σ dual_coef_·k(X_fit_, x).
    intercept_ : float or ndarray of shape (n_targets,)
    X_fit_ : ndarray or sparse array of shape (n_samples, n_features)
    kernel_ : Kernel or "precomputed"
    n_iter_ : int
        The steps taken. A direct solve is one.
    residual_ : float
        The relative residual, or a bound on it. It is 0 where the kernel has so few features that
        the problem was solved on those.
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from kernelrules import KernelRidge
    >>> model = KernelRidge(kernel="rbf", gamma=1, fit_intercept=True)
    >>> model.fit([[0], [1], [2], [3]], [100, 102, 104, 106]).predict([[0], [1.5], [10]]).round(2)
    array([101.45, 103.  , 103.  ])
    """

    alpha: Any
    gamma: Any

    def __init__(
        self,
        alpha: ArrayLike = 1,
        *,
        kernel: RidgeKernel = "linear",
        gamma: Gamma | ArrayLike | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: Mapping[str, Any] | None = None,
        fit_intercept: bool = False,
        tol: float = 1e-8,
        max_iter: int | None = None,
        kernel_check: KernelCheck = "auto",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._keep_parameters(locals())

    @all_or_nothing
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> KernelRidge:
        """Solve for the coefficients.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Or the objects that a pairwise kernel takes, or a precomputed square matrix.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        self
        """
        with single_threaded_blas():
            rows = self._read(X, y, sample_weight)
            alphas = check_alpha(self.alpha, self._y.shape[1])
            scale = Scale(self.X_fit_, self._weights).seen_by(self._program.kernel)
            self.kernel_, self._bandwidth = self._at(gamma := self._read_gamma(scale))
            self._check_kernel(self.X_fit_, self._weights)
            if self._program.has_width and not np.ndim(gamma):
                scale.warn_if_lopsided(self)
            self._fit(rows, alphas)
        return self

    def _read_gamma(self, scale: Scale) -> Any:
        gamma, has_width = self.gamma, self._program.has_width
        warn_if_gamma_is_unused(self.kernel, self._program, gamma)
        if has_width and np.ndim(gamma):
            return check_bandwidth(gamma, self.n_features_in_, "gamma")
        if gamma is not None and not isinstance(gamma, str):
            return check_number("gamma", gamma, 0)
        if gamma not in (None, "scale", "auto"):
            raise ValueError(f"gamma must be None, 'scale', 'auto' or a number, got {gamma!r}.")
        if not (has_width or self._takes_gamma()):
            return 1.0
        return scale.gamma() if gamma == "scale" else 1 / scale.X.shape[1]
