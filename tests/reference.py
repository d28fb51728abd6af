"""The slow twins of the engine: the formulas, in a few lines of NumPy."""

import numpy as np

PROFILES = {
    "uniform": lambda r: 1.0 * (r <= 1),
    "epanechnikov": lambda r: np.maximum(1 - r**2, 0),
    "triangular": lambda r: np.maximum(1 - r, 0),
    "biweight": lambda r: np.maximum(1 - r**2, 0) ** 2,
    "tricube": lambda r: np.maximum(1 - np.minimum(r, 1) ** 3, 0) ** 3,
    "gaussian": lambda r: np.exp(-(r**2)),
    "exponential": lambda r: np.exp(-r),
    "matern32": lambda r: (1 + 3**0.5 * r) * np.exp(-(3**0.5) * r),
    "matern52": lambda r: (1 + 5**0.5 * r + 5 * r**2 / 3) * np.exp(-(5**0.5) * r),
}
TEXTBOOK = ["uniform", "gaussian", "epanechnikov"]


def squared_distances(Q, X, h):
    if np.ndim(h):
        return (((Q[:, None] - X) / h) ** 2).sum(axis=2)
    return ((Q[:, None] - X) ** 2).sum(axis=2) / h**2


def kernel_values(Q, X, kernel, h):
    r2 = squared_distances(Q, X, h)
    return 1.0 * (r2 <= 1) if kernel == "uniform" else PROFILES[kernel](np.sqrt(r2))


def vote_weights(Q, X, kernel, h, weights=1.0):
    """Each row's share of the votes. The nearest rows stand in for an empty window."""
    r2 = squared_distances(Q, X, h)
    least = r2.min(axis=1, keepdims=True)
    votes = np.exp(least - r2) if kernel == "gaussian" else kernel_values(Q, X, kernel, h)
    votes = np.where(votes.any(axis=1, keepdims=True), votes, r2 == least) * weights
    return votes / votes.sum(axis=1, keepdims=True)


def shares(Q, X, y, kernel, h, weights=1.0):
    return vote_weights(Q, X, kernel, h, weights) @ (y[:, None] == np.unique(y))
