"""Steps that treat dense and sparse rows alike."""

from typing import Any

import numpy as np
from scipy import sparse

from .typing import Floats, Indices, Mask

#: SciPy's nanoseconds for a stored value times a dense one, times a stored one, and to set up.
_BY_DENSE, _BY_SPARSE, _TRANSPOSING = 0.4, 4.0, 4.0


def dense(X: Any) -> Floats:
    """``X`` as a float64 array, which is ``X`` itself if it is one."""
    return np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=np.float64)


def compressed(X: Any) -> Any:
    """X as CSR. A flat mask finds the values of a dense X four times as fast as SciPy does."""
    if sparse.issparse(X):
        return sparse.csr_array(X)
    places = np.flatnonzero(X != 0)
    starts = np.searchsorted(places, np.arange(len(X) + 1) * X.shape[1])
    return sparse.csr_array((X.take(places), places % X.shape[1], starts), X.shape)


def dot_products(X: Any, Y: Any) -> Floats:
    """X·Yᵀ as an array. Of two sparse sides the shorter is written out, if that is quicker."""
    if not (sparse.issparse(X) and sparse.issparse(Y)):
        return dense(X @ Y.T)
    if X.shape[0] < Y.shape[0]:
        return np.ascontiguousarray(dot_products(Y, X).T)
    m, d = Y.shape
    if m * (d + _BY_DENSE * X.nnz) < X.nnz * _BY_SPARSE * Y.nnz / d + _TRANSPOSING * (X.nnz + d):
        return dense(X @ Y.T.toarray(order="C"))
    return dense(X @ Y.T)


def stack_rows(parts: Any) -> Any:
    """Dense or sparse blocks of rows, one under the other."""
    if any(map(sparse.issparse, parts)):
        return sparse.csr_array(sparse.vstack([sparse.csr_array(part) for part in parts]))
    return np.concatenate(parts)


def unit_rows(X: Any) -> tuple[Any, Mask]:
    """Each row over its length, and which rows are zero. No square overflows or vanishes."""
    if not sparse.issparse(X):
        X = dense(X)
        tops = abs(X).max(axis=1, keepdims=True)
        X = X / np.where(tops > 0, tops, 1)
        X /= np.maximum(np.linalg.norm(X, axis=1, keepdims=True), 1)
        return X, tops[:, 0] == 0
    X = sparse.csr_array(X, dtype=np.float64, copy=True)
    tops, counts = np.ravel(abs(X).max(axis=1).toarray()), np.diff(X.indptr)
    X.data /= np.where(tops > 0, tops, 1).repeat(counts)
    X.data /= np.maximum(np.sqrt(np.ravel(X.power(2).sum(axis=1))), 1).repeat(counts)
    return X, tops == 0


def are_binary(X: Any) -> bool:
    """Whether every value is 0 or 1."""
    values = X.data if sparse.issparse(X) else X
    return bool(((values == 0) | (values == 1)).all())


def take_rows(X: Any, rows: Any) -> Any:
    """``X[rows]``, without the copy that SciPy makes for a slice of all rows."""
    if sparse.issparse(X) and isinstance(rows, slice):
        n = X.shape[0]
        return X if rows.indices(n) == (0, n, 1) else X[rows]
    return X[rows]


def take_columns(X: Any, columns: Indices) -> Any:
    """Some columns, in the form of validated rows."""
    if sparse.issparse(X):
        return X.tocsr()[:, columns].sorted_indices()
    return dense(X).take(columns, axis=1)


def divide_columns(X: Any, widths: Floats) -> Any:
    """Each column over its width, in the form of validated rows."""
    if not sparse.issparse(X):
        return dense(X) / widths
    X = X.tocsr()
    return sparse.csr_array((X.data / widths[X.indices], X.indices, X.indptr), shape=X.shape)
