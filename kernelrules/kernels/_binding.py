"""A kernel held against the data that it is about to be used on."""

from typing import Any

from ._base import Kernel
from ._domain import check_domain


def bound_to(kernel: Kernel, X: Any, names: Any = None) -> Kernel:
    """The kernel with its columns by position. X is validated, and must be in its domain."""
    if X.ndim == 2:
        kernel = kernel._bound(X.shape[1], None if names is None else list(names))
        check_domain(kernel, X)
    return kernel


def fitted_kernel(estimator: Any, kernel: Kernel, X: Any) -> Kernel:
    """`bound_to` the rows whose features the estimator has just recorded."""
    return bound_to(kernel, X, getattr(estimator, "feature_names_in_", None))
