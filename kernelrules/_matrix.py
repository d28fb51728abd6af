"""Matrices of kernel values, and products with them that never form the matrix."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray
from scipy import sparse

from ._engine.layout import Layout, check_range
from ._engine.reduction import Reduction, Store, Sums
from ._engine.sweep import Sweep
from ._engine.table import Table
from ._engine.threads import (
    checkpoint,
    progress_bar,
    run_blocks,
    single_threaded_blas,
    thread_count,
)
from ._shape import Shape, check_bandwidth
from ._typing import Floats, Indices, Matrix
from ._validation import check_fits_in_memory, check_objects, check_rows, check_same_names
from .kernels import Kernel, Linear, PairwiseKernel, Polynomial, Sigmoid
from .kernels._base import count_rows
from .registry import resolve_kernel

#: A pairwise kernel is called on at most this many queries and rows: 4 MB of values.
_BLOCK_QUERIES, _BLOCK_ROWS = 256, 2048
#: Float32 is given up when it could put a squared distance out by more than this.
_SINGLE_ERROR = 1e-3


class KernelMatrix:
    """The values of any kernel against fixed rows.

    Rows are validated: dense, CSR or, for a pairwise kernel, any sequence of objects.
    """

    def __init__(self, kernel: Kernel, rows: Any, bandwidth: float | Floats = 1.0) -> None:
        self.kernel, self.rows, self.bandwidth = kernel, rows, bandwidth
        self.n_rows = count_rows(rows)
        self._shape = None if isinstance(kernel, PairwiseKernel) else Shape(kernel)
        self._layouts: dict[bool, Layout] = {}

    def block(self, X: Any, *, dtype: DTypeLike = np.float64, n_threads: int = 1) -> NDArray[Any]:
        """K(X, rows). A float32 block of a built-in kernel is also computed in float32."""
        out = np.empty((count_rows(X), self.n_rows), dtype)
        if self._shape is None:

            def store(asked: slice) -> None:
                for taken, values in self._pairwise(X[asked]):
                    out[asked, taken] = values

            self._over_queries(store, len(out), n_threads, None)
        elif out.size:
            single = out.dtype == np.float32 and self._shape.formula is not None
            self._sweep(self._shape, X, Store(out), single, n_threads, None)
            if self._shape.height != 1:
                out *= self._shape.height
        return out

    def dot(
        self,
        X: Any,
        coefficients: Floats,
        *,
        groups: Indices | None = None,
        n_threads: int = 1,
        progress: str | None = None,
    ) -> Floats:
        """K(X, rows) @ coefficients, in float64.

        With ``groups``, one small integer for each row, there is a product for each group of
        rows, on a second axis. It costs no more than one, if the groups are sorted.
        """
        values = np.ascontiguousarray(coefficients, dtype=np.float64)
        values = values if values.ndim == 2 else values[:, None]
        n_groups = 1 if groups is None else int(groups.max(initial=0)) + 1
        labels = None if groups is None else np.ascontiguousarray(groups, dtype=np.int32)
        sums = np.zeros((count_rows(X), n_groups, values.shape[1]))
        if self._shape is None:

            def add(asked: slice) -> None:
                for taken, block in self._pairwise(X[asked]):
                    for group in [0] if labels is None else np.unique(labels[taken]):
                        members = slice(None) if labels is None else labels[taken] == group
                        sums[asked, group] += block[:, members] @ values[taken][members]

            self._over_queries(add, len(sums), n_threads, progress)
        elif self.n_rows and sums.size:
            reduction = Sums(values * self._shape.height, labels, n_groups)
            found = self._sweep(self._shape, X, reduction, False, n_threads, progress)
            sums = found.reshape(sums.shape)
        sums = sums if np.ndim(coefficients) == 2 else sums[..., 0]
        return sums[:, 0] if groups is None else sums

    def _sweep(
        self,
        shape: Shape,
        X: Matrix,
        reduction: Reduction,
        single: bool,
        n_threads: int,
        progress: str | None,
    ) -> Floats:
        either_sparse = sparse.issparse(X) or sparse.issparse(self.rows)
        X = sparse.csr_array(X) if either_sparse else X
        if either_sparse not in self._layouts:
            rows = sparse.csr_array(self.rows) if either_sparse else self.rows
            layout = Layout(rows, self.bandwidth * shape.width)
            check_range(rows, layout.bandwidth)
            self._layouts[either_sparse] = layout
        layout, queries = self._layouts[either_sparse], Table(X)
        check_range(X, layout.bandwidth)
        source = layout.source(single, n_threads)
        if single and source.errors(queries)[0].max() > _SINGLE_ERROR:
            source = layout.source(False, n_threads)
        profile = shape.profile(layout.table.matrix, X, layout.bandwidth)
        sweep = Sweep(
            source, queries, reduction, [profile], repair_edge=True, repair_close=not source.exact
        )
        if progress is None:
            sweep.run(None, n_threads)
        else:
            with progress_bar(progress, queries.n, unit="row") as bar:
                sweep.run(None, n_threads, bar.update)
        return sweep.sums

    def _pairwise(self, X: Any) -> Iterator[tuple[slice, Floats]]:
        for start in range(0, self.n_rows, _BLOCK_ROWS):
            taken = slice(start, start + _BLOCK_ROWS)
            checkpoint()
            yield taken, self.kernel._evaluate(X, self.rows[taken], self.bandwidth)

    @staticmethod
    def _over_queries(
        work: Callable[[slice], None], n_queries: int, n_threads: int, progress: str | None
    ) -> None:
        with single_threaded_blas():
            run_blocks(
                lambda block: work(slice(block * _BLOCK_QUERIES, (block + 1) * _BLOCK_QUERIES)),
                -(-n_queries // _BLOCK_QUERIES),
                n_threads,
                progress,
            )


def gram(
    X: Any,
    Y: Any = None,
    *,
    kernel: str | Kernel = "gaussian",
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
    check = check_objects if takes_objects(kernel) else check_rows
    for name, labelled in [("Y", Y), ("bandwidth", bandwidth)]:
        check_same_names(name, labelled, getattr(X, "columns", None))
    X = check(X, name="X")
    Y = X if Y is None else check(Y, name="Y")
    widths: float | Floats = 1.0
    if getattr(X, "ndim", 1) == getattr(Y, "ndim", 1) == 2:
        if X.shape[1] != Y.shape[1]:
            raise ValueError(f"X has {X.shape[1]} features, but Y has {Y.shape[1]}.")
        widths = check_bandwidth(bandwidth, X.shape[1])
    n_x, n_y = count_rows(X), count_rows(Y)
    check_fits_in_memory(
        f"A {n_x:,} x {n_y:,} Gram matrix", 8 * n_x * n_y, "Compute it a few rows of X at a time."
    )
    return KernelMatrix(kernel, Y, widths).block(X, n_threads=n_threads)


def uses_distances(kernel: Kernel) -> bool:
    """Whether any part of the kernel is radial or a window, and so has a width."""
    return not all(isinstance(part, PairwiseKernel) for part in kernel._leaves())


def takes_objects(kernel: Kernel) -> bool:
    """Whether the kernel's rows may be something other than vectors of numbers."""
    return all(
        isinstance(part, PairwiseKernel) and not isinstance(part, Linear | Polynomial | Sigmoid)
        for part in kernel._leaves()
    )
