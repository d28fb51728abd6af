"""Weighted means and spreads of features, dense or sparse, and whether they are comparable."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse

from .moments import dense_moments
from .nonempty import NonemptyColumns
from .typing import Floats, Indices, Matrix
from .validation import callers_level

#: A feature this many times narrower than another hardly counts in a distance.
_LOPSIDED = 200


def extent(X: Matrix) -> tuple[Floats, Floats]:
    """Each feature's lowest and highest value."""
    if sparse.issparse(X):
        return np.ravel(X.min(axis=0).toarray()), np.ravel(X.max(axis=0).toarray())
    return X.min(axis=0), X.max(axis=0)


def mean_and_variance(X: Matrix, weights: Floats) -> tuple[Floats, Floats]:
    """Each feature's weighted mean and variance. A constant feature's variance is exactly 0."""
    shares = weights / weights.max()
    shares /= shares.sum()
    heaviest = int(shares.argmax())
    if not sparse.issparse(X):
        return dense_moments(np.ascontiguousarray(X, np.float64), shares, heaviest)
    d, own = X.shape[1], slice(*X.indptr[heaviest : heaviest + 2])
    origin = np.bincount(X.indices[own], X.data[own], d)
    share = np.repeat(shares, np.diff(X.indptr))
    full = np.bincount(X.indices[share > 0], minlength=d) == np.count_nonzero(shares)
    zeros = np.where(full, 0, np.maximum(1 - np.bincount(X.indices, share, d), 0))
    offsets = X.data - origin[X.indices]
    mean: Floats = np.bincount(X.indices, share * offsets, d) - zeros * origin
    variance: Floats = zeros * (origin + mean) ** 2
    variance += np.bincount(X.indices, share * (offsets - mean[X.indices]) ** 2, d)
    return origin + mean, variance


def spread(X: Matrix, weights: Floats) -> Floats:
    """Each feature's weighted standard deviation."""
    nonempty = NonemptyColumns(X)
    return nonempty.spread_out(np.sqrt(mean_and_variance(nonempty.narrow(X), weights)[1]))


def warn_if_lopsided(estimator: Any, spreads: Floats, columns: Indices | None = None) -> None:
    """Warn when most features are too narrow to count beside the widest.

    ``columns`` are the features that ``spreads`` belong to, if not all.
    """
    widest = int(spreads.argmax())
    if spreads.min() * _LOPSIDED > spreads[widest]:
        return
    shares = spreads[spreads > 0] / spreads[widest]
    narrow = shares[shares * _LOPSIDED <= 1]
    # Thousands of rare words are each narrow, and together they count.
    if 2 * len(narrow) >= len(shares) > 1 and narrow @ narrow < 0.01:
        widest = widest if columns is None else int(columns[widest])
        names = getattr(estimator, "feature_names_in_", range(widest + 1))
        warnings.warn(
            f"Feature {names[widest]!r} has a spread {1 / np.median(narrow):,.0f} times that "
            f"of {len(narrow)} of the other {len(shares) - 1}, which a kernel of distances "
            "then all but ignores. Unless that is meant, scale the features: "
            f"make_pipeline(StandardScaler(), {type(estimator).__name__}()). Scaling usually "
            "gives a much better model.",
            UserWarning,
            stacklevel=callers_level(),
        )
