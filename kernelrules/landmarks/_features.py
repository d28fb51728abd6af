"""The transformer from rows to their similarities with the landmarks."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from .._data.memory_guard import check_fits_in_memory
from .._data.options import KernelCheck, Landmarks, Selection, Sigma
from .._data.saving import public_in
from .._data.typing import Floats
from .._data.validation import all_or_nothing
from .._parallel.threads import run_blocks, single_threaded_blas, thread_count
from ..kernels._names import KernelOrFunction
from ._base import LandmarkEstimator

_ROWS_PER_TICK = 4096


@public_in("kernelrules")
class LandmarkFeatures(ClassNamePrefixFeaturesOutMixin, TransformerMixin, LandmarkEstimator):
    """Each row's similarity to each landmark, as features for another model.

    With the Gaussian kernel, feature j is exp(-‖x - lⱼ‖² / 2σ²).

    Parameters
    ----------
    landmarks : int, "all" or array-like of shape (n_landmarks, n_features), default=1000
        How many landmarks to choose, or the points themselves. "all" is the distinct rows of
        positive weight, in their order of first appearance. A count above the number of those
        rows takes them all.
    kernel : str, Kernel or callable, default="gaussian"
        A registered name, a kernel object, or a function of two blocks of rows. Any similarity
        will do.
    sigma : float or "scale", default="scale"
        The width: a distance-based kernel gets the bandwidth σ·√2. "scale" is the width of an
        SVM's ``gamma="scale"``. The names "laplacian" and "chi2" take gamma = 1/2σ². Other
        pairwise kernels ignore it.
    selection : {"random", "kmeans"}, default="random"
        For a count: distinct rows drawn by weight, whatever their order, or k-means centres.
    random_state : int, RandomState or None, default=None
        Seeds the selection.
    kernel_check : {"auto", "raise", "warn", "off"}, default="auto"
        Accepted as by every estimator. Features put no condition on the kernel.
    n_jobs : int, default=None
        Threads to use. None and -1 mean all cores. Results do not depend on it.
    verbose : bool, default=False
        Show a progress bar on long work.

    Attributes
    ----------
    landmarks_ : ndarray or sparse array of shape (n_landmarks, n_features)
    sigma_ : float
    kernel_ : Kernel
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only when X has string column names.

    Examples
    --------
    >>> from kernelrules import LandmarkFeatures
    >>> features = LandmarkFeatures(landmarks=[[3, 5], [9, 1]], sigma=1.0)
    >>> features.fit_transform([[3, 5], [4, 5]]).round(3)
    array([[1.   , 0.   ],
           [0.607, 0.   ]])
    """

    def __init__(
        self,
        *,
        landmarks: Landmarks = 1000,
        kernel: KernelOrFunction = "gaussian",
        sigma: Sigma = "scale",
        selection: Selection = "random",
        random_state: Any = None,
        kernel_check: KernelCheck = "auto",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._keep_parameters(locals())

    @all_or_nothing
    def fit(
        self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> "LandmarkFeatures":
        """Choose the landmarks and the width. ``y`` is ignored."""
        self._check_parameters()
        with single_threaded_blas():
            self._place_landmarks(self._hold(X, None, sample_weight))
        return self

    def transform(self, X: Any) -> Floats:
        """The similarities, of shape (n_rows, n_landmarks)."""
        X = self._queries(X)
        n_rows, n_landmarks = X.shape[0], self._n_features_out
        check_fits_in_memory(
            f"The {n_rows:,} x {n_landmarks:,} features",
            8 * n_rows * n_landmarks,
            "Transform fewer rows at a time, or use KernelLogisticRegression or LandmarkSVC, "
            "which never hold them all.",
        )
        matrix, n_threads = self._similarities(), thread_count(self.n_jobs)
        if not self.verbose:
            return matrix.block(X, n_threads=n_threads)
        out = np.empty((n_rows, n_landmarks))

        def fill(block: int) -> None:
            rows = slice(block * _ROWS_PER_TICK, (block + 1) * _ROWS_PER_TICK)
            out[rows] = matrix.block(X[rows], n_threads=n_threads)

        run_blocks(fill, -(-n_rows // _ROWS_PER_TICK), 1, "LandmarkFeatures: transform")
        return out

    @property
    def _n_features_out(self) -> int:
        return int(self.landmarks_.shape[0])
