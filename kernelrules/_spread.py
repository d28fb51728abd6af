"""Weighted means and spreads of features, dense or sparse."""

import numpy as np
from scipy import sparse

from ._typing import Floats, Matrix

_BLOCK_VALUES = 1 << 17


def extent(X: Matrix) -> tuple[Floats, Floats]:
    """Each feature's lowest and highest value."""
    if sparse.issparse(X):
        return np.ravel(X.min(axis=0).toarray()), np.ravel(X.max(axis=0).toarray())
    return X.min(axis=0), X.max(axis=0)


def mean_and_variance(X: Matrix, weights: Floats) -> tuple[Floats, Floats]:
    """Each feature's weighted mean and variance. A constant feature's variance is exactly 0."""
    shares = weights / weights.max()
    shares /= shares.sum()
    heaviest = int(np.argmax(shares))
    if sparse.issparse(X):
        d = X.shape[1]
        origin = X[[heaviest]].toarray()[0]
        share = np.repeat(shares, np.diff(X.indptr))
        full = np.bincount(X.indices[share > 0], minlength=d) == np.count_nonzero(shares)
        zeros = np.where(full, 0, np.maximum(1 - np.bincount(X.indices, share, d), 0))
        offsets = X.data - origin[X.indices]
        mean: Floats = np.bincount(X.indices, share * offsets, d) - zeros * origin
        variance: Floats = zeros * (origin + mean) ** 2
        variance += np.bincount(X.indices, share * (offsets - mean[X.indices]) ** 2, d)
        return origin + mean, variance
    origin, mean, variance = X[heaviest], np.zeros(X.shape[1]), np.zeros(X.shape[1])
    step = 1 + _BLOCK_VALUES // X.shape[1]
    blocks = [slice(start, start + step) for start in range(0, len(X), step)]
    for block in blocks:
        mean += np.einsum("i,ij->j", shares[block], X[block] - origin)
    for block in blocks:
        variance += np.einsum("i,ij->j", shares[block], (X[block] - origin - mean) ** 2)
    return origin + mean, variance


def spread(X: Matrix, weights: Floats) -> Floats:
    """Each feature's weighted standard deviation."""
    return np.sqrt(mean_and_variance(X, weights)[1])
