"""Ridge regression on landmark features, from sums that batches and workers add up."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._data.options import KernelCheck, Landmarks, Penalty, Selection, Sigma
from .._data.saving import public_in
from .._data.sparsity import stack_rows
from .._data.typing import Floats, Indices
from .._data.validation import all_or_nothing, as_objects, check_option
from .._operator.operator import KernelOperator
from .._parallel.shards import LocalShards, Shards
from .._parallel.threads import single_threaded_blas, thread_count
from .._solvers.least_squares.moments import Moments, fit_features, moments_of
from ..kernels._binding import fitted_kernel
from ..kernels._names import KernelOrFunction
from ..kernels._program import describe
from ..landmarks._base import LandmarkEstimator
from ..landmarks._basis import Basis, make_basis, make_features
from ..landmarks._drawing import Codes, row_codes, scramble
from ..landmarks._penalised import PenalisedLandmarks
from ..landmarks._rows import Rows, hold_rows
from ._base import Errors, RidgeModel, check_alpha, feature_coefficients, read_data
from ._errors import FeatureErrors

#: Rows that are kept to calibrate intervals. They fix a coverage of 0.9 to about 0.007.
_SAMPLE_ROWS = 2048


@dataclass(frozen=True)
class TargetRows(Rows):
    """A shard, with a column for each target."""

    y: Floats


def hold_targets(
    X: Any, y: Floats, weights: Floats, positions: NDArray[np.int64], n_threads: int
) -> TargetRows:
    """Validated data as `TargetRows`."""
    rows = hold_rows(X, None, weights, positions, n_threads)
    return TargetRows(**vars(rows), y=y if weights.all() else y[weights > 0])


class _Sample(NamedTuple):
    """The distinct observations with the lowest codes, each with its copies' total weight.

    A code is a hash of the values, so the sample is the same in any order, batches or shards.
    """

    X: Any
    y: Floats
    weights: Floats
    codes: Codes

    def lowest(self) -> _Sample:
        codes, count = self.codes, _SAMPLE_ROWS
        # Sorting all codes is seldom needed: the lowest few hold enough distinct ones.
        while True:
            count = min(4 * count, len(codes))
            few = np.flatnonzero(codes <= np.partition(codes, count - 1)[count - 1])
            found, first, copies = np.unique(codes[few], return_index=True, return_inverse=True)
            if len(found) >= _SAMPLE_ROWS or count == len(codes):
                break
        weights, rows = np.bincount(copies, self.weights[few]), few[first[:_SAMPLE_ROWS]]
        return _Sample(self.X[rows], self.y[rows], weights[: len(rows)].astype(float), codes[rows])


def _sample(rows: TargetRows) -> _Sample:
    of_X, of_y = (
        row_codes(values, np.broadcast_to(0.0, values.shape[1:] or 1))
        for values in (rows.X, rows.y)
    )
    return _Sample(rows.X, rows.y, rows.weights, scramble(scramble(of_X) + of_y)).lowest()


def _moments(rows: TargetRows, basis: Basis, progress: str | None) -> Moments:
    features = make_features(rows.X, basis, rows.n_threads, 0)
    return moments_of(features, rows.y, rows.weights, progress)


def _target_count(rows: TargetRows) -> int:
    return rows.y.shape[1]


@public_in("kernelrules")
class LandmarkRidge(RidgeModel, PenalisedLandmarks):
    """Ridge regression on similarities to landmarks, in one pass over the rows.

    It minimises Σ wᵢ·(yᵢ - sᵢ)² plus alpha times the penalty, where sᵢ = θ₀ + θᵀf(xᵢ). The model
    keeps sums of the size of landmarks², and 2,048 training rows for `predict_interval`.

    Parameters
    ----------
    alpha : float or array-like of shape (n_targets,), default=1.0
        The weight of the penalty.
    landmarks, kernel, sigma, selection, random_state
        As in `LandmarkFeatures`.
    penalty : {"kernel", "identity"}, default="kernel"
        θᵀMθ, with M the landmarks' Gram matrix, which needs a Mercer kernel; or θᵀθ, for any
        similarity. The intercept is not penalised.
    kernel_check, n_jobs, verbose
        As in `LandmarkSVC`.

    Attributes
    ----------
    landmarks_, sigma_, kernel_, n_features_in_, feature_names_in_
        As in `LandmarkFeatures`.
    coef_ : ndarray of shape (n_landmarks,) or (n_targets, n_landmarks)
        θ: a weight for each landmark, and not for each feature of X. Under the kernel penalty it
        is 0 for a landmark that the others make redundant.
    intercept_ : float or ndarray of shape (n_targets,)
        θ₀.

    Examples
    --------
    >>> import numpy as np
    >>> from kernelrules import LandmarkRidge
    >>> X = np.linspace(0, 6, 1000)[:, None]
    >>> model = LandmarkRidge(alpha=1e-3, landmarks=20, random_state=0).fit(X, np.sin(X[:, 0]))
    >>> model.predict([[np.pi / 2]]).round(2)
    array([1.])
    """

    alpha: Any
    #: The fields of the `Moments` and of the `_Sample`, as the plain values that a pickle holds.
    _sums: Any
    _kept: Any

    _exact = "KernelRidge"
    _rebuilt = ("_errors", "_operator")

    def __init__(
        self,
        alpha: ArrayLike = 1.0,
        *,
        landmarks: Landmarks = 1000,
        kernel: KernelOrFunction = "gaussian",
        sigma: Sigma = "scale",
        selection: Selection = "random",
        random_state: Any = None,
        penalty: Penalty = "kernel",
        kernel_check: KernelCheck = "auto",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._keep_parameters(locals())

    @all_or_nothing
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> LandmarkRidge:
        """Choose the landmarks, and find their coefficients.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Or the objects that a pairwise kernel takes.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        self
        """
        self._check_parameters()
        check_alpha(self.alpha)
        check_option("penalty", self.penalty, ("kernel", "identity"))
        with single_threaded_blas():
            shards, self._flat = self._hold_targets(X, y, sample_weight, reset=True)
            self._alphas = check_alpha(self.alpha, shards.collect(_target_count)[0])
            self._place_checked_landmarks(shards)
            basis = self._make_basis(self.penalty)
            self._places, self._inverse_root = basis.places, basis.inverse_root
            self._sums = self._kept = None
            self._add(shards)
            self._warn_of_lost_directions(basis, self._sums["weight"] / self._alphas.min())
        return self

    @all_or_nothing
    def partial_fit(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> LandmarkRidge:
        """Add rows. The result is that of one fit to all rows so far, on the same landmarks.

        The first call is `fit`: it fixes the landmarks, the kernel, sigma and the penalty's kind.
        Each call solves anew, at the present ``alpha``.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.

        Returns
        -------
        self
        """
        if not hasattr(self, "coef_"):
            return self.fit(X, y, sample_weight)
        with single_threaded_blas():
            shards, _ = self._hold_targets(X, y, sample_weight, reset=False)
            if (n_targets := shards.collect(_target_count)[0]) != len(self._alphas):
                raise ValueError(
                    f"y has {n_targets} targets, but the earlier calls had {len(self._alphas)}."
                )
            self._alphas = check_alpha(self.alpha, n_targets)
            self._add(shards)
        return self

    def _hold_targets(self, X: Any, y: Any, sample_weight: Any, reset: bool) -> tuple[Shards, bool]:
        """Shards of `TargetRows`, and whether y has one axis."""
        objects = describe(self.kernel_).takes_objects if reset else self.landmarks_.ndim == 1
        X = as_objects(X, "X") if objects and not reset else X
        X, y, weights = read_data(self, X, y, sample_weight, objects, reset)
        self.kernel_ = fitted_kernel(self, self.kernel_, X)
        positions, n_threads = np.arange(len(y)), thread_count(self.n_jobs)
        rows = hold_targets(X, y.reshape(len(y), -1), weights, positions, n_threads)
        return LocalShards([rows]), y.ndim == 1

    def _make_basis(self, penalty: str) -> Basis:
        n_threads = thread_count(self.n_jobs)
        return make_basis(self.kernel_, self._bandwidth, self.landmarks_, penalty, n_threads)

    def _basis(self) -> Basis:
        points = self.landmarks_[self._places]
        return Basis(self.kernel_, self._bandwidth, points, self._places, self._inverse_root)

    def _add(self, shards: Shards) -> None:
        """Add the shards' rows to the sums and the sample, and solve."""
        basis, local = self._basis(), isinstance(shards, LocalShards)
        moments = shards.total(_moments, basis, self._label("fit") if local else None)
        samples = shards.collect(_sample)
        if self._sums is not None:
            moments, samples = Moments(**self._sums) + moments, [self._kept, *samples]
        self._sums = vars(moments)
        self._kept = tuple(_Sample(*map(stack_rows, zip(*samples, strict=True))).lowest())
        coef = feature_coefficients(moments, basis, self._alphas, True)
        theta = np.zeros((self.landmarks_.shape[0], len(self._alphas)))
        theta[basis.places] = basis.to_theta(coef)
        self.coef_ = self._shaped(theta).T
        self.intercept_ = float(coef[-1, 0]) if self._flat else coef[-1].copy()
        self._rebuild()

    def _rebuild(self) -> None:
        LandmarkEstimator._rebuild(self)
        self._errors = {}

    @property
    def _coef(self) -> Floats:  # type: ignore[override]
        return np.atleast_2d(self.coef_).T

    def _queries(self, X: Any) -> Any:
        return LandmarkEstimator._queries(self, X)

    def _bind(self, X: Any) -> tuple[KernelOperator, Any]:
        return self._similarities(), X

    def _make_errors(self, alpha: float, columns: Indices) -> Errors:
        basis = self._basis()
        fit = fit_features(Moments(**self._sums), basis.width - 1, alpha, True)

        def span() -> Basis:
            return self._make_basis("kernel") if basis.inverse_root is None else basis

        return FeatureErrors(basis, span, fit, columns, alpha, self._kept[:3])
