"""What the landmark estimators share: their input, and the choice of landmarks and width."""

import warnings
from numbers import Integral, Number
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from .._data.estimator import Estimator
from .._data.spread import warn_if_lopsided
from .._data.validation import (
    as_objects,
    callers_level,
    check_number,
    check_objects,
    check_option,
    check_rows,
    check_same_names,
    check_sample_weight,
    complete,
    validate_rows,
    validate_rows_and_target,
)
from .._operator.operator import KernelOperator, announce
from .._parallel.shards import LocalShards, Shards
from .._parallel.threads import thread_count
from ..checks._gate import POLICIES
from ..kernels import Kernel, _CallableKernel
from ..kernels._binding import fitted_kernel
from ..kernels._domain import check_domain
from ..kernels._program import describe
from ..registry import is_function, resolve_kernel
from ._drawing import distinct_pools, draw_codes, every_code, fetch_rows, fewest_distinct
from ._kmeans import place_centres
from ._rows import SIGMA_RANGE, hold_rows, sigma_and_spreads


class LandmarkEstimator(Estimator):
    """An estimator that compares rows with ``landmarks_``."""

    landmarks: Any
    kernel: Any
    sigma: float | str
    selection: str
    random_state: Any
    kernel_check: str
    n_jobs: int | None

    _rebuilt: ClassVar[tuple[str, ...]] = ("_operator",)

    def _check_parameters(self) -> None:
        """Refuse bad parameters before the data is read, and set ``kernel_``."""
        self.kernel_: Kernel = landmark_kernel(self.kernel, None)
        if isinstance(self.landmarks, Number):
            check_number("landmarks", self.landmarks, 1, integer=True)
        elif isinstance(self.landmarks, str | None) and self.landmarks != "all":
            raise ValueError(
                f"landmarks must be a count, 'all' or an array of points, got {self.landmarks!r}."
            )
        if isinstance(self.sigma, str):
            if self.sigma != "scale":
                raise ValueError(f"sigma must be a positive number or 'scale', got {self.sigma!r}.")
        else:
            check_number("sigma", self.sigma, *SIGMA_RANGE)
        check_option("selection", self.selection, ("random", "kmeans"))
        check_option("kernel_check", self.kernel_check, POLICIES)
        check_random_state(self.random_state)
        thread_count(self.n_jobs)

    def _hold(self, X: Any, y: Any, sample_weight: Any) -> Shards:
        """The training data, validated, as shards of `Rows`. Records the features."""
        self.__dict__.pop("n_features_in_", None)
        if describe(self.kernel_).takes_objects and (objects := check_objects(X)).ndim == 1:
            X = objects
            self.__dict__.pop("feature_names_in_", None)
            y = None if y is None else validate_data(self, y=complete(y, "y"))
            if y is not None and len(y) != len(X):
                raise ValueError(f"X has {len(X)} rows, but y has {len(y)}.")
        elif self.__sklearn_tags__().target_tags.required:
            X, y = validate_rows_and_target(self, X, y)
        else:
            X = validate_rows(self, X, reset=True)
        self.kernel_ = fitted_kernel(self, self.kernel_, X)
        weights = check_sample_weight(sample_weight, X.shape[0])
        positions = np.arange(len(weights))
        return LocalShards([hold_rows(X, y, weights, positions, thread_count(self.n_jobs))])

    def _check_count(self, n_landmarks: int) -> None:
        """Refuse so many landmarks, if they are too many."""

    def _place_landmarks(self, shards: Shards) -> None:
        """Set ``landmarks_`` and ``sigma_``."""
        self.landmarks_ = self._landmarks(shards)
        if self.sigma != "scale":
            self.sigma_ = float(self.sigma)
            self._warn_of_unused_sigma()
        elif not hasattr(self, "n_features_in_"):
            self.sigma_ = 1.0
        else:
            program = describe(fitted_kernel(self, self.kernel_, self.landmarks_))
            units = program.window_units(self.n_features_in_)
            self.sigma_, spreads, columns = sigma_and_spreads(shards, units)
            if program.has_width:
                warn_if_lopsided(self, spreads, columns)
        if isinstance(self.kernel, str):
            self.kernel_ = landmark_kernel(self.kernel, self.sigma_)
        self.kernel_ = fitted_kernel(self, self.kernel_, self.landmarks_)
        announce(self, self.kernel_)
        LandmarkEstimator._rebuild(self)

    def _warn_of_unused_sigma(self) -> None:
        if isinstance(self.kernel, Kernel) and describe(self.kernel).facts.takes == ("gamma",):
            warnings.warn(
                f"sigma={self.sigma!r} is not used: the kernel object {self.kernel!r} keeps its "
                "own gamma. Set that, or give the kernel by name.",
                UserWarning,
                stacklevel=callers_level(),
            )

    def _landmarks(self, shards: Shards) -> Any:
        if not isinstance(self.landmarks, str | Integral):
            points = self._given_landmarks()
            self._check_count(points.shape[0])
            return points
        pools = distinct_pools(shards)
        if isinstance(self.landmarks, str):
            self._check_count(fewest_distinct(pools))
            codes = every_code(pools)
        else:
            self._check_count(min(int(self.landmarks), fewest_distinct(pools)))
            seed = int(check_random_state(self.random_state).randint(2**31))
            codes = draw_codes(pools, int(self.landmarks), seed)
        self._check_count(len(codes))
        if self.selection == "random" or isinstance(self.landmarks, str):
            return fetch_rows(pools, codes)
        if not hasattr(self, "n_features_in_"):
            raise ValueError("selection='kmeans' needs rows of numbers. Use selection='random'.")
        return place_centres(pools, len(codes), self.n_features_in_, seed)

    def _given_landmarks(self) -> Any:
        if not hasattr(self, "n_features_in_"):
            return as_objects(self.landmarks, "landmarks")
        points = check_points(self.landmarks)
        if points.shape[1] != self.n_features_in_:
            raise ValueError(
                f"landmarks has {points.shape[1]} features, but X has {self.n_features_in_}."
            )
        check_same_names("landmarks", self.landmarks, getattr(self, "feature_names_in_", None))
        return points

    def _queries(self, X: Any) -> Any:
        check_is_fitted(self, "landmarks_")
        if self.landmarks_.ndim == 1:
            return as_objects(X, "X")
        X = validate_rows(self, X, reset=False)
        check_domain(self.kernel_, X)
        return X

    @property
    def _bandwidth(self) -> float:
        return self.sigma_ * np.sqrt(2)

    def _rebuild(self) -> None:
        if hasattr(self, "landmarks_"):
            self._operator = KernelOperator(self.kernel_, self.landmarks_, self._bandwidth)

    def _similarities(self) -> KernelOperator:
        """The kernel as it is now, on the landmarks as they were packed for earlier queries."""
        like = self._operator if self._operator.rows is self.landmarks_ else None
        return KernelOperator(self.kernel_, self.landmarks_, self._bandwidth, like=like)


def landmark_kernel(kernel: Any, sigma: float | None) -> Kernel:
    """An estimator's ``kernel`` as an object. By name, one that decays takes gamma = 1/2σ²."""
    if is_function(kernel):
        return _CallableKernel(kernel)
    resolved = resolve_kernel(kernel)
    if sigma and isinstance(kernel, str) and describe(resolved).facts.takes == ("gamma",):
        resolved.set_params(gamma=0.5 / sigma / sigma)
    return resolved


def check_points(landmarks: Any) -> Any:
    """A copy of landmarks that were given as numbers."""
    try:
        return check_rows(landmarks, name="landmarks").copy()
    except ValueError as error:
        raise ValueError(f"landmarks must hold one point in each row. {error}") from error
