"""The kernel classification rule."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin

from .._data.options import ClassWeight, EmptyWindow, KernelCheck, MetricName
from .._data.saving import public_in
from .._data.typing import Floats, Mask
from .._data.validation import (
    all_or_nothing,
    check_sample_weight,
    class_weights,
    encode_classes,
    validate_rows_and_target,
)
from ..kernels._names import WindowLike
from ._base import Bandwidth, power_of_two
from ._estimates import Estimates, winner_is_sure
from ._votes import class_totals
from ._weights import ExplainedRule

#: The first round of ``predict``, in float32. It leaves about 1% of queries unsettled where
#: classes overlap heavily; a tighter round would visit more rows for all of them.
_SCREENING = (0.02, 4e-3)
_CLOSE_CALLS = 1e-8


@public_in("kernelrules")
class KernelRuleClassifier(ClassifierMixin, ExplainedRule):
    """Classify by a vote in which each training row counts as its weight times K((x - row) / h).

    The class with the most votes wins, and a tie goes to the first of the tied classes.

    Parameters
    ----------
    kernel : str or Kernel, default="gaussian"
        A registered name, or a radial or window kernel.
    bandwidth : str, float, array-like of shape (n_features,) or callable, default="loo"
        - A number, or one for each feature: h, in the features' own units.
        - "loo": the factor with the least leave-one-out Brier score, on the features as given
          or on their spreads, whichever does better.
        - "loo-per-feature": starts there, and tunes each feature's own h.
        - "rate": each feature's spread times ``n ** (-1 / (d + 4))``.
        - A callable: ``bandwidth(n, d)`` returns h.
    empty_window : {"nearest", "first", "prior", "raise"}, default="nearest"
        What a query gets when no row reaches it: the vote of the nearest rows, the first class,
        the overall class shares, or a ValueError. A Gaussian window is never empty.
    class_weight : dict or "balanced", default=None
        Multiplies each class's votes, and its part in the leave-one-out loss.
    atol : float, default=1e-10
        `predict_proba` is within this of the direct float64 sum. A larger value is faster.
        It never changes `predict`.
    kernel_check : {"auto", "raise", "warn", "off"}, default="auto"
        What `fit` does about a kernel that is not regular.
    n_jobs : int, default=None
        Threads to use. None and -1 mean all cores. Results do not depend on it.
    verbose : bool, default=False
        Say which way the kernel runs, and show a progress bar on long work.
    metric : str, default="euclidean"
        Or "manhattan", "chebyshev", "cosine", "jaccard" or "haversine" (latitude and longitude in
        radians), as scikit-learn defines them. A radial kernel then gives profile(distance / h).
        The last three take one h, and not one for each feature.
    outlier_label : object, default=None
        If it is set, `predict` gives it to an empty window, whatever ``empty_window`` is.
        "most_frequent" stands for the class with the most weight, unless it is a class itself.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    kernel_ : Kernel
    bandwidth_ : ndarray of shape (n_features,)
    loo_results_ : dict of ndarray
        After a search: each factor tried ("bandwidth"), whether it multiplied the features'
        spreads ("scaled"), and its "loss".
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        When X had column names.

    Examples
    --------
    >>> from kernelrules import KernelRuleClassifier
    >>> rule = KernelRuleClassifier(bandwidth=1).fit([[0], [1], [2]], ["no", "yes", "yes"])
    >>> rule.predict_proba([[0.5]]).round(6)
    array([[0.468311, 0.531689]])
    >>> rule.predict([[0.5]]).tolist()
    ['yes']
    """

    outlier_label: Any = None  # Pickles of the first release lack it.

    def __init__(
        self,
        *,
        kernel: WindowLike = "gaussian",
        bandwidth: Bandwidth = "loo",
        empty_window: EmptyWindow = "nearest",
        class_weight: ClassWeight = None,
        atol: float = 1e-10,
        kernel_check: KernelCheck = "auto",
        n_jobs: int | None = None,
        verbose: bool = False,
        metric: MetricName = "euclidean",
        outlier_label: Any = None,
    ) -> None:
        self._keep_parameters(locals())

    @property
    def _estimates(self) -> Estimates:
        return Estimates(len(self.classes_), 0, self.n_features_in_)

    @property
    def _first(self) -> Floats:
        present = self._rows.summary().sums > 0
        return np.eye(1, len(self.classes_), int(present.argmax()))[0]

    @all_or_nothing
    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> "KernelRuleClassifier":
        """Store the rows, and choose the bandwidth.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
        y : array-like of shape (n_rows,)
        sample_weight : array-like of shape (n_rows,), default=None
            A weight of 0 is as if the row were absent, and an integer as if it were repeated.

        Returns
        -------
        self
        """
        self._take_rows(X, y, sample_weight)
        self._with_outlier_label()  # Refuses a bad one before the search.
        self._choose_bandwidth()
        return self

    def _take_rows(self, X: Any, y: Any, sample_weight: Any) -> None:
        """Check everything, and set ``classes_``, ``kernel_`` and ``_rows``."""
        rows, y = validate_rows_and_target(self, X, y)
        self.classes_, labels = encode_classes(y)
        copies = check_sample_weight(sample_weight, len(labels))
        unit = power_of_two(copies.max())
        weights = copies / unit
        if self.class_weight is not None:
            totals = class_totals(labels, weights, len(self.classes_))
            factors = class_weights(
                self.class_weight, self.classes_, np.arange(len(totals)), totals
            )
            weights *= (factors / power_of_two(factors.max()))[labels]
            unit *= power_of_two(factors.max())
        self._check_kernel()
        self._keep(X, rows, labels.astype(np.int32), weights, copies, unit)

    def _first_unit(self) -> float:
        labels, copies = self._training["y"], self._training["copies"]
        factors = class_weights(self.class_weight, self.classes_, labels, copies)
        return super()._first_unit() * float(factors[labels[0]])

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Each class's share of the votes, to within ``atol``.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)

        Returns
        -------
        ndarray of shape (n_queries, n_classes)
        """
        queries = self._queries(X)

        def settled(sums: Floats, error_bound: Floats) -> Mask:
            close = error_bound * (1 + self.atol) <= self.atol * sums.sum(axis=1)
            return close & winner_is_sure(sums, error_bound)

        rounds = self._rounds_within(self.atol)
        if self.atol > _CLOSE_CALLS:
            rounds += self._rounds_within(_CLOSE_CALLS)
        return np.concatenate(list(self._estimate(queries, rounds, settled)))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The class with the most votes: the argmax of `predict_proba`, found sooner.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)

        Returns
        -------
        ndarray of shape (n_queries,)
        """
        queries = self._queries(X)
        rounds = [_SCREENING, *self._rounds_within(_CLOSE_CALLS)]
        marks_outliers = self.outlier_label is not None
        batches = self._estimate(queries, rounds, winner_is_sure, "nan" if marks_outliers else None)
        found = [np.where(np.isnan(shares[:, 0]), -1, shares.argmax(axis=1)) for shares in batches]
        return (self._with_outlier_label() if marks_outliers else self.classes_)[
            np.concatenate(found)
        ]

    def _with_outlier_label(self) -> NDArray[Any]:
        """The classes and then that label, in a type that changes none of them."""
        label = np.asarray(self.outlier_label)
        if label.ndim:
            raise ValueError(f"outlier_label must be one label, got {self.outlier_label!r}.")
        labels = [*self.classes_.tolist(), label.item()]
        if isinstance(labels[-1], str) and labels[-1] == "most_frequent" not in labels[:-1]:
            return np.append(self.classes_, self.classes_[[self._rows.summary().sums.argmax()]])
        kinds = {label.dtype.kind, self.classes_.dtype.kind}
        if len(kinds) == 1 or kinds <= set("iuf"):
            joined = np.append(self.classes_, label)
            if joined[:-1].tolist() == labels[:-1]:  # A float rounds a long integer.
                return joined
        return np.array(labels, dtype=object)
