"""Linear classifiers on landmark features."""

import warnings
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from .._data.memory_guard import memory_left
from .._data.options import KernelCheck, Landmarks, Penalty, Selection, Sigma
from .._data.saving import public_in
from .._data.typing import Floats
from .._data.validation import all_or_nothing, callers_level, check_number, check_option
from .._parallel.threads import single_threaded_blas, thread_count
from .._solvers.features.classification import LabelledRows, LinearFit, LinearProblem
from .._solvers.features.hinge import fit_hinge
from .._solvers.features.newton import fit_logistic
from ..kernels._binding import fitted_kernel
from ..kernels._names import KernelOrFunction
from ._base import check_points, landmark_kernel
from ._basis import Basis, make_basis, make_features
from ._penalised import SQUARE_MATRICES, PenalisedLandmarks
from ._rows import SIGMA_RANGE, Rows, weigh_classes

#: C times each class's total weight must be in this range, so that the solvers' squares are finite.
_WEIGHT_RANGE = 1e-100, 1e100

_Self = TypeVar("_Self", bound="_LandmarkClassifier")


class _LandmarkClassifier(ClassifierMixin, PenalisedLandmarks):
    """A score θ₀ + θᵀf(x) for each class, or one for the second of two."""

    _solve: ClassVar[Callable[..., LinearFit]]
    #: What the solver compares with ``tol``.
    _error_name: ClassVar[str]
    _exact = "SVC"
    C: float
    class_weight: Any
    tol: float
    max_iter: int

    @all_or_nothing
    def fit(self: _Self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> _Self:
        """Choose the landmarks, and find their coefficients."""
        self._check_parameters()
        n_threads = thread_count(self.n_jobs)
        with single_threaded_blas():
            shards = self._hold(X, y, sample_weight)
            self.classes_, factors, totals = weigh_classes(shards, self.class_weight)
            self._check_total_weights(totals)
            self._place_checked_landmarks(shards)
            basis = make_basis(
                self.kernel_, self._bandwidth, self.landmarks_, self.penalty, n_threads
            )
            self._warn_of_lost_directions(basis, self.C * totals.sum())
            shards = shards.map(_label, basis, self.classes_, self.C * factors)
            problem = LinearProblem(shards, shards.total(_count), basis.width, self.C * totals)
            fit = type(self)._solve(
                problem,
                tol=self.tol,
                max_iter=self.max_iter,
                n_threads=n_threads,
                progress=self._label("fit"),
            )
            self.coef_ = np.zeros((fit.coef.shape[1], self.landmarks_.shape[0]))
            self.coef_[:, basis.places] = basis.to_theta(fit.coef).T
        self.intercept_ = fit.coef[-1].copy()
        self.n_iter_ = fit.n_iter
        self._warn_unless_converged(fit)
        return self

    def decision_function(self, X: Any) -> Floats:
        """The scores: of shape (n_rows,) for two classes, otherwise (n_rows, n_classes)."""
        X = self._queries(X)
        scores = self._similarities().dot(
            X,
            self.coef_.T,
            n_threads=thread_count(self.n_jobs),
            progress=self._label("predict"),
        )
        scores += self.intercept_
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> NDArray[Any]:
        """The class with the highest score. Of two classes, the second if its score is ≥ 0."""
        scores = self.decision_function(X)
        return self.classes_[(scores >= 0).astype(int) if scores.ndim == 1 else scores.argmax(1)]

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("C", self.C, 0, above=True)
        check_option("penalty", self.penalty, ("kernel", "identity"))
        check_number("tol", self.tol, 0, above=True)
        check_number("max_iter", self.max_iter, 1, integer=True)

    def _check_total_weights(self, totals: Floats) -> None:
        low, high = float(self.C) * float(totals.min()), float(self.C) * float(totals.max())
        if low < _WEIGHT_RANGE[0] or high > _WEIGHT_RANGE[1]:
            raise ValueError(
                f"C times a class's total weight must be from {_WEIGHT_RANGE[0]:g} to "
                f"{_WEIGHT_RANGE[1]:g}, but is from {low:.3g} to {high:.3g}."
            )

    def _warn_unless_converged(self, fit: LinearFit) -> None:
        if fit.error <= self.tol:
            return
        if fit.n_iter >= self.max_iter:
            cure = "It reached max_iter. Raise max_iter, lower C, or scale the features."
        else:
            cure = "Rounding allows no more progress. Raise tol, lower C, or scale the features."
        warnings.warn(
            f"{type(self).__name__} did not converge: after {fit.n_iter} steps "
            f"{self._error_name} is {fit.error:.2g}, above tol={self.tol:g}. {cure}",
            ConvergenceWarning,
            stacklevel=callers_level(),
        )


def _count(rows: LabelledRows) -> int:
    return len(rows.labels)


def _label(rows: Rows, basis: Basis, classes: NDArray[Any], factors: Floats) -> LabelledRows:
    """A shard as the solvers take it: labels among all shards' classes, and no weightless row."""
    places = np.searchsorted(classes, rows.classes).clip(max=len(classes) - 1)
    own_factors = np.where(classes[places] == rows.classes, factors[places], 0)
    X, labels, weights = rows.X, places[rows.labels], rows.weights * own_factors[rows.labels]
    if not weights.all():
        kept = np.flatnonzero(weights)
        X, labels, weights = X[kept], labels[kept], weights[kept]
    # Half of what is spare, since the solver's numbers for each row and its threads need room too.
    spare = memory_left() - 8 * SQUARE_MATRICES * basis.width**2
    features = make_features(X, basis, rows.n_threads, min(rows.kept_bytes, spare / 2))
    return LabelledRows(features, labels, weights)


@public_in("kernelrules")
class LandmarkSVC(_LandmarkClassifier):
    """A support vector classifier on similarities to landmarks, one class against the rest.

    It minimises C·Σ wᵢ·max(0, 1 - yᵢsᵢ) plus half the penalty, where sᵢ = θ₀ + θᵀf(xᵢ). The
    features f are made in tiles, so they need not fit in memory.

    Parameters
    ----------
    landmarks, kernel, sigma, selection, random_state
        As in `LandmarkFeatures`.
    C : float, default=1.0
        The weight of the loss. A larger C fits the training rows more closely.
    penalty : {"kernel", "identity"}, default="kernel"
        θᵀMθ, with M the landmarks' Gram matrix, which needs a Mercer kernel; or θᵀθ, for any
        similarity. The intercept is not penalised.
    class_weight : dict, "balanced" or None, default=None
        Multiplies the weights of each class's rows.
    tol : float, default=1e-8
        The largest duality gap, relative to the objective.
    max_iter : int, default=200
        The most Newton steps for a class.
    kernel_check : {"auto", "raise", "warn", "off"}, default="auto"
        What to do when the kernel penalty meets a kernel that is not Mercer.
    n_jobs : int, default=None
        Threads to use. None and -1 mean all cores. Results do not depend on it.
    verbose : bool, default=False
        Show a progress bar on long work.

    Attributes
    ----------
    landmarks_, sigma_, kernel_, n_features_in_, feature_names_in_
        As in `LandmarkFeatures`.
    classes_ : ndarray of shape (n_classes,)
        The classes that have rows of positive weight.
    coef_ : ndarray of shape (1, n_landmarks) or (n_classes, n_landmarks)
        θ: a weight for each landmark, and not for each feature of X. ``RFE`` and
        ``SelectFromModel`` take it for the second, so their choice means nothing: use
        ``permutation_importance`` or ``SequentialFeatureSelector``. Under the kernel penalty it
        is 0 for a landmark that the others make redundant.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        θ₀.
    n_iter_ : int
        The most steps that a class took.

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> from kernelrules import LandmarkSVC
    >>> X, y = make_circles(200, factor=0.4, noise=0.05, random_state=0)
    >>> LandmarkSVC(landmarks=20, random_state=0).fit(X, y).score(X, y)
    1.0
    """

    _solve = staticmethod(fit_hinge)
    _error_name = "the relative duality gap"

    def __init__(
        self,
        *,
        landmarks: Landmarks = 1000,
        kernel: KernelOrFunction = "gaussian",
        sigma: Sigma = "scale",
        selection: Selection = "random",
        random_state: Any = None,
        C: float = 1.0,
        penalty: Penalty = "kernel",
        class_weight: Any = None,
        tol: float = 1e-8,
        max_iter: int = 200,
        kernel_check: KernelCheck = "auto",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._keep_parameters(locals())

    @classmethod
    def from_coefficients(
        cls,
        landmarks: ArrayLike,
        coef: ArrayLike,
        intercept: ArrayLike,
        sigma: float = 1.0,
        *,
        kernel: KernelOrFunction = "gaussian",
        classes: ArrayLike | None = None,
    ) -> "LandmarkSVC":
        """A fitted model with the scores ``intercept + coef @ f(x)``.

        Parameters
        ----------
        landmarks : array-like of shape (n_landmarks, n_features)
        coef : array-like of shape (n_landmarks,) or (n_classes, n_landmarks)
            θ: one row for two classes, or one for each of three or more.
        intercept : float or array-like of shape (n_classes,)
            θ₀.
        sigma : float, default=1.0
        kernel : str or Kernel, default="gaussian"
        classes : array-like, default=None
            The labels to predict. By default they are 0, 1, ...

        Examples
        --------
        >>> from kernelrules import LandmarkSVC
        >>> landmarks = [[3, 5], [9, 5], [6, -1]]
        >>> model = LandmarkSVC.from_coefficients(landmarks, [1, 1, 0], -0.5, sigma=1.0)
        >>> model.predict([[3, 5], [6, -1], [20, 20]])
        array([1, 0, 0])
        """
        model = cls(landmarks=landmarks, kernel=kernel, sigma=sigma)
        model.sigma_ = check_number("sigma", sigma, *SIGMA_RANGE)
        model.landmarks_ = check_points(landmarks)
        validate_data(model, landmarks, skip_check_array=True)
        model.kernel_ = fitted_kernel(model, landmark_kernel(kernel, sigma), model.landmarks_)
        model.coef_ = check_array(np.atleast_2d(coef), dtype=float, copy=True, input_name="coef")
        intercepts = check_array([np.ravel(intercept)], dtype=float, input_name="intercept")
        model.intercept_ = intercepts[0]
        n_scores, n_landmarks = len(model.coef_), model.landmarks_.shape[0]
        if model.coef_.shape[1] != n_landmarks or n_scores == 2:
            raise ValueError(
                f"coef has shape {np.shape(coef)}. It needs one value for each of the "
                f"{n_landmarks} landmarks, without the intercept: one row for two classes, or a "
                "row for each of three or more."
            )
        if len(model.intercept_) != n_scores:
            raise ValueError(f"intercept has {len(model.intercept_)} values; expected {n_scores}.")
        n_classes = max(n_scores, 2)
        model.classes_ = np.arange(n_classes) if classes is None else np.array(classes)
        if model.classes_.shape != (n_classes,) or len(set(model.classes_)) != n_classes:
            raise ValueError(f"classes must hold {n_classes} different labels, got {classes!r}.")
        model._rebuild()
        return model


@public_in("kernelrules")
class KernelLogisticRegression(_LandmarkClassifier):
    """Logistic regression on similarities to landmarks; multinomial for three or more classes.

    It minimises C·Σ wᵢ·log(1 + exp(-yᵢsᵢ)) plus half the penalty, where sᵢ = θ₀ + θᵀf(xᵢ). The
    features f are made in tiles, so they need not fit in memory.

    Parameters
    ----------
    landmarks, kernel, sigma, selection, random_state
        As in `LandmarkFeatures`.
    C, penalty, class_weight, kernel_check, n_jobs, verbose
        As in `LandmarkSVC`.
    tol : float, default=1e-3
        The fit ends when a Newton step would move no decision value by more than about this.
    max_iter : int, default=1000
        The most steps. Each takes about one pass over the rows.

    Attributes
    ----------
    landmarks_, sigma_, kernel_, classes_, intercept_, n_features_in_, feature_names_in_
        As in `LandmarkSVC`.
    coef_ : ndarray of shape (1, n_landmarks) or (n_classes, n_landmarks)
        θ: a weight for each landmark, and not for each feature of X. As in `LandmarkSVC`, it
        does not serve ``RFE`` or ``SelectFromModel``.
    n_iter_ : int
        The steps taken.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from kernelrules import KernelLogisticRegression
    >>> X, y = load_iris(return_X_y=True)
    >>> model = KernelLogisticRegression(landmarks=30, C=10, random_state=0).fit(X, y)
    >>> model.predict_proba(X[:1]).round(1)
    array([[1., 0., 0.]])
    """

    _solve = staticmethod(fit_logistic)
    _error_name = "the next step's effect on the decision values"

    def __init__(
        self,
        *,
        landmarks: Landmarks = 1000,
        kernel: KernelOrFunction = "gaussian",
        sigma: Sigma = "scale",
        selection: Selection = "random",
        random_state: Any = None,
        C: float = 1.0,
        penalty: Penalty = "kernel",
        class_weight: Any = None,
        tol: float = 1e-3,
        max_iter: int = 1000,
        kernel_check: KernelCheck = "auto",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._keep_parameters(locals())

    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithms of `predict_proba`."""
        scores = self.decision_function(X)
        if scores.ndim == 1:
            return special.log_expit(np.column_stack([-scores, scores]))
        return special.log_softmax(scores, axis=1)

    def predict_proba(self, X: Any) -> Floats:
        """Each class's probability, of shape (n_rows, n_classes)."""
        return np.exp(self.predict_log_proba(X))
