"""Features' spreads without the few wild cells, such as a 99999 for "missing", that rule them."""

import numpy as np
from scipy import sparse

from .._data.sparsity import dense
from .._data.typing import Floats, Mask, Matrix
from ._votes import Summary

#: A cell is wild this many typical deviations from the median: 16 sigma, for normal values.
_WILD = 30
#: More cells than this share are a part of the data.
_FEW = 0.05
#: Wild cells rule a spread if it is this many times that of the others.
_RULED = 2


def has_far_cells(whole: Summary) -> bool:
    """Whether any cell lies a sigma further out than so many normal values would reach."""
    farthest = np.maximum(whole.high - whole.mean, whole.mean - whole.low)
    return bool((farthest > (1 + np.sqrt(2 * np.log(whole.count))) * whole.spread).any())


def tame_spread(whole: Summary, X: Matrix, shares: Floats) -> tuple[Floats, Mask]:
    """Each feature's spread, and which rows of the sample ``X`` hold a cell that it leaves out.

    A feature's typical deviation is the geometric mean of those that are not zero. Unlike a
    quantile, that also suits a column that is mostly one value.
    """
    n, d = X.shape
    median, cells = _deviations(X)
    logs, tame = np.log(abs(cells.data)), np.ones(cells.nnz, dtype=bool)
    while True:  # The wildest cells may hide others.
        counts = np.maximum(np.bincount(cells.col, tame, d), 1)
        limits = _WILD * np.exp(np.bincount(cells.col, logs * tame, d) / counts)
        within = tame & (abs(cells.data) <= limits[cells.col])
        if (within == tame).all():
            break
        tame = within
    votes = shares[cells.row] * tame
    total = np.maximum(1 - np.bincount(cells.col, shares[cells.row] * ~tame, d), 1e-300)
    mean = np.bincount(cells.col, votes * cells.data, d) / total
    variance = np.bincount(cells.col, votes * cells.data * cells.data, d) / total - mean**2
    ruled = (variance > 0) & (whole.variance > _RULED**2 * variance)
    ruled &= np.maximum(whole.high - median, median - whole.low) > limits
    ruled &= np.bincount(cells.col, ~tame, d) <= np.ceil(_FEW * n)
    wild = np.bincount(cells.row, ~tame & ruled[cells.col], n) > 0
    return np.where(ruled, np.sqrt(abs(variance)), whole.spread), wild


def _deviations(X: Matrix) -> tuple[Floats, sparse.coo_array]:
    """Each feature's median, and the cells that differ from it."""
    if not sparse.issparse(X):
        median = np.median(X, axis=0)
        return median, sparse.coo_array(X - median)
    full = np.flatnonzero(2 * np.bincount(X.indices, minlength=X.shape[1]) >= X.shape[0])
    median = np.zeros(X.shape[1])
    median[full] = np.median(dense(X[:, full]), axis=0)
    cells = X - sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(median[None])
    return median, sparse.coo_array(cells)
