"""Support vector classification, with a price C for errors or a share nu of them."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._data.options import ClassWeight, DecisionShape, Gamma, KernelCheck, Probability
from .._data.saving import public_in
from .._data.typing import Floats, Indices
from .._data.validation import all_or_nothing, callers_level, check_number
from ..kernels._names import KernelOrMatrix
from ._base import check_C
from ._docs import with_shared_docs
from ._scale import Scale
from ._training import bounds
from ._voting import VotingSVM


class _Classifier(VotingSVM):
    @all_or_nothing
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> _Classifier:
        """Fit a machine for each pair of classes.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Or the objects that a pairwise kernel takes, or a precomputed square matrix.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of 2 is the row twice, and 0 is the row left out.

        Returns
        -------
        self
        """
        X, targets, weights = self._read(X, y, sample_weight)
        labels, weights = self._set_classes(targets, weights)
        class_weighted = self._price(labels, weights)
        self._set_checked_kernel(self.gamma, Scale(X, weights))
        self._fit_pairs(X, labels, weights, class_weighted)
        return self

    def _price(self, labels: Indices, weights: Floats) -> Floats:
        """The weights that bound the multipliers."""
        return weights * self.class_weight_[labels]


@public_in("kernelrules")
@with_shared_docs
class SVC(_Classifier):
    """The support vector classifier: scikit-learn's model, with any checked kernel.

    Parameters
    ----------
    C : float, default=1.0
        The price of a row on the wrong side of its margin. A smaller C gives a smoother boundary.
    class_weight : dict or "balanced", default=None
        Multiplies C for each class. "balanced" gives each class the same total weight.
    $kernel
    $gamma
    $classifier
    $solver

    Attributes
    ----------
    $classifier_attributes
    $attributes

    Examples
    --------
    >>> from kernelrules import SVC
    >>> X, y = [[0, 0], [1, 1], [0, 1], [1, 0]], ["even", "even", "odd", "odd"]
    >>> SVC(C=10).fit(X, y).predict([[0.9, 0.8], [0.1, 0.9]]).tolist()
    ['even', 'odd']
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: KernelOrMatrix = "rbf",
        degree: int = 3,
        gamma: Gamma = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: Probability = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: ClassWeight = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        decision_function_shape: DecisionShape = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        kernel_check: KernelCheck = "auto",
    ) -> None:
        self._keep_parameters(locals())

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_C(self.C)

    def _limits(self, class_weighted: Floats) -> tuple[Floats, float]:
        return bounds(self.C, class_weighted), 0.0


@public_in("kernelrules")
@with_shared_docs
class NuSVC(_Classifier):
    """The support vector classifier with ``nu`` in place of C, as scikit-learn's is.

    Parameters
    ----------
    nu : float, default=0.5
        In (0, 1]. At most this share of the rows lie on the wrong side of their margin, and at
        least this share are support vectors.
    class_weight : dict or "balanced", default=None
        Has no effect, as in scikit-learn, and a fit warns of that. Use ``sample_weight``.
    $kernel
    $gamma
    $classifier
    $solver

    Attributes
    ----------
    $classifier_attributes
    $attributes

    Examples
    --------
    >>> from kernelrules import NuSVC
    >>> X, y = [[0, 0], [1, 1], [0, 1], [1, 0]], ["even", "even", "odd", "odd"]
    >>> NuSVC().fit(X, y).predict([[0.9, 0.8], [0.1, 0.9]]).tolist()
    ['even', 'odd']
    """

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: KernelOrMatrix = "rbf",
        degree: int = 3,
        gamma: Gamma = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: Probability = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: ClassWeight = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        decision_function_shape: DecisionShape = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        kernel_check: KernelCheck = "auto",
    ) -> None:
        self._keep_parameters(locals())

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("nu", self.nu, 0, 1, above=True)

    def _price(self, labels: Indices, weights: Floats) -> Floats:
        totals = np.bincount(labels, weights)
        largest = 2 * totals.min() / (totals.min() + totals.max())
        if self.nu > largest * (1 + 1e-12):
            rare, common = self.classes_[[totals.argmin(), totals.argmax()]].tolist()
            raise ValueError(
                f"The specified nu is infeasible: class {rare!r} is so much rarer than class "
                f"{common!r} that nu can be at most {largest:.4g}, and it is {self.nu:g}."
            )
        if np.ptp(self.class_weight_) > 0:
            warnings.warn(
                "NuSVC ignores class_weight, as scikit-learn's does. To weigh the classes, pass "
                "sample_weight=sklearn.utils.compute_sample_weight(class_weight, y) to fit.",
                UserWarning,
                stacklevel=callers_level(),
            )
        return weights

    def _limits(self, class_weighted: Floats) -> tuple[Floats, float]:
        return class_weighted, self.nu
