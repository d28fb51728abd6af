"""The whole matrix of a kernel's values, for users."""

from typing import Any

from numpy.typing import ArrayLike

from .._data.containers import column_names
from .._data.float_errors import tolerant
from .._data.memory_guard import check_fits_in_memory
from .._data.typing import Floats
from .._data.validation import check_bandwidth, check_objects, check_rows, check_same_names
from .._parallel.threads import thread_count
from ..kernels._base import count_rows
from ..kernels._binding import bound_to
from ..kernels._names import KernelLike
from ..kernels._program import describe
from ..registry import resolve_kernel
from .operator import KernelOperator


@tolerant
def gram(
    X: Any,
    Y: Any = None,
    *,
    kernel: KernelLike = "gaussian",
    bandwidth: ArrayLike = 1.0,
    n_jobs: int | None = None,
) -> Floats:
    """The matrix of a kernel's values between the rows of X and those of Y.

    The kernel is not checked, so this also serves to confirm a check's witness.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_x, n_features)
        For a pairwise kernel, also any sequence of objects that it takes.
    Y : like X, of shape (n_y, n_features), default=None
        None means X.
    kernel : str or Kernel, default="gaussian"
        A registered name, or a kernel object.
    bandwidth : float or array-like of shape (n_features,), default=1.0
        The h in K((x - y) / h). Pairwise kernels ignore it.
    n_jobs : int, default=None
        Threads to use. None and -1 mean all cores.

    Returns
    -------
    ndarray of shape (n_x, n_y)

    Examples
    --------
    >>> from kernelrules import gram
    >>> gram([[0.0], [1.0]], [[0.0], [1.0], [3.0]], kernel="epanechnikov", bandwidth=2)
    array([[1.  , 0.75, 0.  ],
           [0.75, 1.  , 0.  ]])
    """
    kernel, n_threads = resolve_kernel(kernel), thread_count(n_jobs)
    check = check_objects if describe(kernel).takes_objects else check_rows
    for name, labelled in [("Y", Y), ("bandwidth", bandwidth)]:
        check_same_names(name, labelled, column_names(X))
    names, X = column_names(X), check(X, name="X")
    Y = X if Y is None else check(Y, name="Y")
    widths: float | Floats = 1.0
    if getattr(X, "ndim", 1) == getattr(Y, "ndim", 1) == 2:
        if X.shape[1] != Y.shape[1]:
            raise ValueError(f"X has {X.shape[1]} features, but Y has {Y.shape[1]}.")
        widths = check_bandwidth(bandwidth, X.shape[1])
        kernel = bound_to(bound_to(kernel, X, names), Y)
    n_x, n_y = count_rows(X), count_rows(Y)
    check_fits_in_memory(
        f"A {n_x:,} x {n_y:,} Gram matrix", 8 * n_x * n_y, "Compute it a few rows of X at a time."
    )
    return KernelOperator(kernel, Y, widths, tabulated=False).block(X, n_threads=n_threads)
