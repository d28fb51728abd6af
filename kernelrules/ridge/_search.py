"""The choice of alpha and gamma by leave-one-out."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import rankdata

from .._data.options import KernelCheck
from .._data.saving import public_in
from .._data.sparsity import dense
from .._data.spread import spread
from .._data.typing import Floats
from .._data.validation import all_or_nothing, callers_level, check_flag, check_number
from .._parallel.shards import map_blocks
from .._parallel.threads import single_threaded_blas, thread_count
from .._solvers.least_squares.dual import FACTOR_BYTES
from .._solvers.least_squares.factors import Indefinite
from .._solvers.least_squares.left_out import MOST_EIGENVECTORS, FeatureSpectrum, Spectrum
from ..kernels import Kernel
from ..svm._scale import Scale
from ._base import check_alpha
from ._errors import EXACT_ROWS
from ._exact import ExactRidge
from ._finite import linear_basis
from ._kernels import RidgeKernel
from ._problem import Merged, WeightedGram
from ._widths import TUNING_ROWS, tune_widths

#: The default grids, as (first, last, count). alpha's multiplies the weighted Gram matrix's trace,
#: and starts where rounding still allows the default tol. gamma's multiplies 1 / total variance.
#: A kernel wider than its first acts as a polynomial, which runs wild on a query with a wild cell.
_ALPHA_GRID, _GAMMA_GRID = (1e-10, 1.0, 31), (2.0**-4, 2.0**6, 6)
#: A linear kernel's alphas start at this share of the least feature's scatter, which it spares.
_UNSHRUNK = 1e-4
#: A default grid of gammas grows while its best is its narrowest, by at most this many values.
_MOST_EXTENSIONS = 8
#: The share of the error that a step of the grid must save to be worth another.
_WORTHWHILE = 1e-3
#: Multiples of the tuned gammas to try on all rows, when a sample was tuned on.
_ON_ALL_ROWS = [1.0, 2.0, 4.0]


class _Trial(NamedTuple):
    """One gamma: the error at each alpha, and the left-out residuals at the best."""

    gamma: Any
    alphas: Floats
    errors: Floats
    residuals: Floats
    is_exact: bool

    @property
    def error(self) -> float:
        return float(self.errors.min())

    @property
    def alpha(self) -> float:
        return float(self.alphas[self.errors.argmin()])


def _read_grid(name: str, values: Any, default: tuple[float, float, int]) -> tuple[Floats, bool]:
    """The values, and whether they are multiples of a unit that the data gives."""
    if values is None or isinstance(values, Integral):
        count = default[2] if values is None else check_number(name, values, 2, integer=True)
        return np.geomspace(default[0], default[1], int(count)), True
    if np.ndim(values) != 1 or not len(values):
        raise ValueError(f"{name} must be None, a count, or a list of numbers, got {values!r}.")
    return np.array([check_number(f"Each of {name}", v, 0, above=True) for v in values]), False


@public_in("kernelrules")
class KernelRidgeCV(ExactRidge):
    """A `KernelRidge` whose alpha and gamma have the least leave-one-out error.

    One decomposition for each gamma gives every row's left-out prediction at every alpha. Beyond
    400 distinct rows a factor of low rank may stand for the matrix in the search. Copies of a row
    are left out with it.

    Parameters
    ----------
    alphas : array-like or int, default=None
        The values of alpha to try, or how many to space from 1e-10 to 1 times Σ wᵢ·k(xᵢ, xᵢ).
        None means 31. With the linear kernel they span the features' sums of squares instead.
    gammas : array-like or int, default=None
        The values of gamma to try, on the features as they are. With None or a count, each feature
        is measured in its own standard deviation, and gamma goes from 2⁻⁴ to 2⁶ over their number.
        None means 6 values, then more while the narrowest is best, then the best's neighbours at
        half the spacing. A kernel that has no gamma ignores it, with a warning if it is an object.
    kernel : str, Kernel or callable, default="rbf"
    per_feature : bool, default=False
        From the grid's best point, go on to tune each feature's gamma by the likelihood, on up to
        1,200 rows. Leave-one-out then chooses alpha, from half the likeliest one upwards.
    fit_intercept : bool, default=True
    tol : float, default=1e-6
        Of the last fit. It is looser than `KernelRidge`'s, since the best alpha may be tiny.
    degree, coef0, kernel_params, max_iter, kernel_check, n_jobs, verbose
        As in `KernelRidge`.

    Attributes
    ----------
    alpha_ : float
    gamma_ : float or ndarray of shape (n_features,)
        It applies to ``X / scale_``. With ``per_feature`` there is one for each feature.
    scale_ : float or ndarray of shape (n_features,)
        The standard deviations, where one gamma was chosen in those units, and otherwise 1. So
        the same model is ``KernelRidge(alpha_, gamma=gamma_ / scale_**2, ...)``.
    best_score_ : float
        Minus the weighted mean of the squared left-out residuals. Several targets count equally,
        whatever their units: each is rescaled to their mean variance.
    best_params_ : dict
    loo_predictions_ : ndarray of shape (n_samples,) or (n_samples, n_targets)
        Each row's prediction by the model without it.
    cv_results_ : dict of arrays
        ``params``, ``param_alpha``, ``param_gamma``, ``mean_test_score`` and ``rank_test_score``
        for the grid, where gamma varies fastest.
    dual_coef_, intercept_, X_fit_, kernel_, n_iter_, residual_, n_features_in_, feature_names_in_
        As in `KernelRidge`.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from kernelrules import KernelRidgeCV
    >>> X, y = make_friedman1(300, n_features=6, noise=0.5, random_state=0)
    >>> model = KernelRidgeCV(per_feature=True).fit(X, y)
    >>> int(model.gamma_.argmin())  # the one feature that y does not depend on
    5
    """

    alphas: Any
    gammas: Any
    per_feature: bool

    def __init__(
        self,
        alphas: ArrayLike | None = None,
        gammas: ArrayLike | None = None,
        kernel: RidgeKernel = "rbf",
        per_feature: bool = False,
        fit_intercept: bool = True,
        *,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: Mapping[str, Any] | None = None,
        tol: float = 1e-6,
        max_iter: int | None = None,
        kernel_check: KernelCheck = "auto",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._keep_parameters(locals())

    @all_or_nothing
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> KernelRidgeCV:
        """Score every point of the grid, and fit the best.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Or the objects that a pairwise kernel takes, or a precomputed square matrix.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
        sample_weight : array-like of shape (n_samples,), default=None
            Weighs the rows in the fits and in the error.

        Returns
        -------
        self
        """
        _read_grid("alphas", self.alphas, _ALPHA_GRID)
        with single_threaded_blas():
            rows = self._read(X, y, sample_weight)
            if check_flag("per_feature", self.per_feature) and not self._program.has_width:
                raise ValueError(
                    f"per_feature=True needs a kernel of distances, and {self.kernel_!r} has no "
                    "width to tune."
                )
            if len(rows.y) == 1 and (rows.gone == 1).all():
                raise ValueError(
                    "Leave-one-out needs two different rows of positive weight, but there is only "
                    "1 sample, or copies of it."
                )
            gammas = self._set_scale()
            self.kernel_, _ = self._at(gammas.max())
            self._check_kernel(self.X_fit_, self._weights)
            best = self._search(rows, gammas)
            if self.per_feature:
                best = self._tune(rows, best)
            self.alpha_, self.gamma_ = best.alpha, best.gamma
            self.best_params_ = {"alpha": self.alpha_, "gamma": self.gamma_}
            self.kernel_, self._bandwidth = self._at(self.gamma_ / self.scale_**2)
            self._fit(rows, check_alpha(self.alpha_, self._y.shape[1]))
            self._set_left_out(rows, best)
        return self

    def _set_scale(self) -> Floats:
        """Set ``scale_``, and return the first gammas to try."""
        gammas, relative = _read_grid("gammas", self.gammas, _GAMMA_GRID)
        self.scale_: Any = 1.0
        scale = Scale(self.X_fit_, self._weights).seen_by(self._program.kernel)
        if not self._program.has_width:
            if self._takes_gamma():
                return gammas * scale.gamma() if relative else gammas
            if self.gammas is not None and isinstance(self.kernel, Kernel):
                warnings.warn(
                    f"gammas is ignored: the kernel object {self.kernel._label()} has no width, "
                    "and uses no gamma but its own. Give the kernel by name to search that.",
                    UserWarning,
                    stacklevel=callers_level(),
                )
            return np.ones(1)
        if not relative:
            if not self.per_feature:
                scale.warn_if_lopsided(self)
            return gammas
        spreads = spread(self.X_fit_, self._weights)
        units = self._program.window_units(self.n_features_in_)
        used = slice(None) if units is None else units < np.inf
        if units is not None and np.ptp(units[used]):  # The kernel brings proportions of its own.
            return gammas * scale.gamma()
        self.scale_ = np.where(spreads > 0, spreads, spreads.max() or 1)
        width = self._program.natural_width(len(spreads)) * (1 if units is None else units.min())
        return gammas * width**2 / (int(np.count_nonzero(spreads[used])) or 1)

    def _importance(self) -> Floats:
        """Each target's factor in the error."""
        variances = spread(self._y, self._weights) ** 2
        variances[variances == 0] = variances.max() or 1
        return variances.mean() / variances / len(variances)

    def _try(self, rows: Merged, gammas: Any, least_alpha: float = 0.0) -> list[_Trial]:
        """Small decompositions run side by side. A large one takes all threads, and the memory."""
        side_by_side = len(rows.y) <= MOST_EIGENVECTORS
        shares, importance = rows.own_weights / rows.own_weights.sum(), self._importance()

        def trial(i: int) -> _Trial:
            gram = self._gram(rows, *self._at(gammas[i] / self.scale_**2), "factor")
            if side_by_side:
                gram.progress = None
            alphas, spectrum = self._spectrum(gram)
            alphas = alphas[alphas >= min(least_alpha, alphas.max())]
            errors, best = np.full(len(alphas), np.inf), np.full_like(rows.deviations, np.nan)
            for place, fit in enumerate(spectrum.left_out(rows.y, alphas, self._free)):
                residuals = rows.left_out_residuals(fit)
                if np.isfinite(error := shares @ residuals**2 @ importance):
                    best = residuals if error < errors.min() else best
                    errors[place] = error
            return _Trial(gammas[i], alphas, errors, best, spectrum.is_whole)

        n_threads = thread_count(self.n_jobs) if side_by_side else 1
        # The narrowest take longest, so they start first and the threads end together.
        trials = map_blocks(lambda i: trial(-1 - i), len(gammas), n_threads, self._label("search"))
        return trials[::-1]

    def _spectrum(self, gram: WeightedGram) -> tuple[Floats, Spectrum]:
        alphas, relative = _read_grid("alphas", self.alphas, _ALPHA_GRID)
        X = gram.operator.rows
        if linear_basis(gram) is not None and 8 * np.prod(X.shape) <= FACTOR_BYTES:
            Z = dense(X)
            if self._free:  # The intercept takes any offset. A constant column becomes exactly 0.
                Z = Z - Z[0]
                Z -= np.average(Z, axis=0, weights=gram.weights)
            if relative and (scatters := gram.weights @ Z**2).any():
                least = min(alphas[0] * scatters.sum(), _UNSHRUNK * scatters[scatters > 0].min())
                alphas = np.geomspace(least, scatters.sum(), len(alphas))
            return alphas, FeatureSpectrum(gram.roots[:, None] * Z, gram.roots)
        alphas = alphas * (abs(gram.diagonal).sum() or 1) if relative else alphas
        try:
            return alphas, Spectrum(gram, alphas.min())
        except Indefinite:
            raise ValueError(
                f"Leave-one-out on more than {MOST_EIGENVECTORS:,} rows needs a Mercer kernel, and "
                f"the Gram matrix of {self.kernel_!r} has a negative eigenvalue."
            ) from None

    def _search(self, rows: Merged, gammas: Floats) -> _Trial:
        """Set ``cv_results_``, and return the best."""
        trials = self._try(rows, gammas.tolist())
        if self.gammas is None and len(gammas) > 1:
            ratio = float(gammas[1] / gammas[0])
            for _ in range(_MOST_EXTENSIONS):
                if trials[-1].error >= (1 - _WORTHWHILE) * trials[-2].error:
                    break
                trials += self._try(rows, [trials[-1].gamma * ratio])
            if not self.per_feature:
                middle = min(trials, key=lambda trial: trial.error).gamma
                trials += self._try(rows, [middle / ratio**0.5, middle * ratio**0.5])
                trials.sort(key=lambda trial: trial.gamma)
        alphas = np.column_stack([trial.alphas for trial in trials]).ravel()
        errors = np.column_stack([trial.errors for trial in trials]).ravel()
        gammas = np.resize([trial.gamma for trial in trials], len(alphas))
        points = zip(alphas.tolist(), gammas.tolist(), strict=True)
        self.cv_results_ = {
            "params": [{"alpha": alpha, "gamma": gamma} for alpha, gamma in points],
            "param_alpha": alphas,
            "param_gamma": gammas,
            "mean_test_score": -errors,
            "rank_test_score": rankdata(errors, method="min").astype(np.int32),
        }
        best = trials[int(errors.argmin()) % len(trials)]
        if best.error == np.inf:
            raise ValueError("No point of the grid has a finite error. Scale the targets.")
        return best

    def _tune(self, rows: Merged, start: _Trial) -> _Trial:
        """From here on the gammas are in the features' own units."""
        gammas = start.gamma / self.scale_**2 * np.ones(self.n_features_in_)
        self.scale_, sample, multiples = 1.0, rows, _ON_ALL_ROWS[:1]
        if len(rows.y) > TUNING_ROWS:
            drawn = np.random.default_rng(0).permutation(len(rows.y))[:TUNING_ROWS]
            weights = np.zeros_like(self._weights)
            weights[rows.kept] = rows.own_weights * np.isin(rows.group, drawn)
            sample, multiples = Merged(self.X_fit_, self._y, weights), _ON_ALL_ROWS
        gram = self._gram(sample, *self._at(gammas), "widths")
        limits = start.alphas.min(), start.alphas.max()
        widths, alpha = tune_widths(gram, sample.y, start.alpha, limits, self._free)
        # A far smaller alpha gains little on rows left out, and runs wild beyond the data.
        trials = self._try(rows, [multiple / widths**2 for multiple in multiples], alpha / 2)
        return min(trials, key=lambda trial: trial.error)

    def _set_left_out(self, rows: Merged, best: _Trial) -> None:
        residuals = best.residuals
        if not best.is_exact and len(rows.y) <= EXACT_ROWS:
            residuals = next(self._each_errors())[1].residuals[0]
        predictions = self._y.copy()
        predictions[rows.kept] -= residuals
        if not self._weights.all():
            absent = self._weights == 0
            predictions[absent] = self._mean(self.X_fit_[absent])
        self.loo_predictions_ = self._shaped(predictions)
        shares = rows.own_weights / rows.own_weights.sum()
        self.best_score_ = -float(shares @ residuals**2 @ self._importance())
