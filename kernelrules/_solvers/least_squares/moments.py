"""Ridge regression on features, from sums over the rows whose size does not grow with them."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from ..._data.typing import Floats
from ..._parallel.shards import sum_blocks
from ..._parallel.threads import checkpoint, progress_bar
from ..features.matrix import Features, SumsOverflow
from .factors import over_lower, strips

#: A tile takes about this many operations, so that Ctrl-C is noticed, within these many rows.
_TILE_OPERATIONS, _TILE_ROWS = 4e9, (256, 4096)
#: The least penalty of a feature, as a share of its scatter: a few hundred roundings. Each of the
#: others is tried if rounding has outweighed the one before.
_FLOORS = np.logspace(-13, -1, 7)


class Moments:
    """Of the features, and after them the targets. The scatter is about the mean: no digits cancel.

    ``count`` is the number of observations. Adding two gives those of both sets of rows.
    """

    def __init__(self, weight: float, count: float, mean: Floats, scatter: Floats) -> None:
        self.weight, self.count, self.mean, self.scatter = weight, count, mean, scatter

    def __add__(self, other: "Moments") -> "Moments":
        weight, gap = self.weight + other.weight, other.mean - self.mean
        share = other.weight / weight
        scatter = np.outer(self.weight * share * gap, gap)
        scatter += self.scatter
        scatter += other.scatter
        return Moments(weight, self.count + other.count, self.mean + share * gap, scatter)


def observations(weights: Floats) -> float:
    """A weight above 1 stands for repeats. A row with less is still one observation."""
    return float(np.maximum(weights[weights > 0], 1).sum())


def moments_of(features: Features, y: Floats, weights: Floats, progress: str | None) -> Moments:
    """One pass over rows of positive weight."""
    size = int(np.clip(_TILE_OPERATIONS / features.width**2, *_TILE_ROWS))
    tiles = strips(features.n_rows, size)

    def of_tile(tile: int) -> Moments:
        rows = tiles[tile]
        values, own = features.take(np.arange(rows.start, rows.stop)), weights[rows]
        if y.shape[1] > 1:
            values = np.c_[values, y[rows, 1:]]
        values[:, features.width - 1] = y[rows, 0]  # in the place of the column of ones
        origin = values[own.argmax()].copy()  # so that a constant column becomes exactly 0
        values -= origin
        mean = (own / own.sum()) @ values
        values -= mean
        if (own != 1).any():
            values *= np.sqrt(own)[:, None]
        bar.update(len(own))
        return Moments(float(own.sum()), observations(own), origin + mean, values.T @ values)

    with progress_bar(progress, features.n_rows, unit="row") as bar:
        return sum_blocks(of_tile, len(tiles), features.n_threads)


class FeatureFit(NamedTuple):
    """The minimum of Σ w·(y - b - βᵀz)² + alpha·‖β‖², with a column of β for each target."""

    coef: Floats
    intercept: Floats
    #: The minimum for each observation, which is the likeliest variance of the noise.
    noise: Floats
    #: The Hessian's Cholesky factor, about this centre, and the intercept's own leverage.
    lower: Floats
    centre: Floats
    base: float

    def leverage(self, Z: Floats) -> Floats:
        """The variance of the fit at these features, over that of the noise."""
        half = linalg.solve_triangular(self.lower, (Z - self.centre).T, lower=True)
        return self.base + np.einsum("ij,ij->j", half, half)


def fit_features(moments: Moments, width: int, alpha: float, fit_intercept: bool) -> FeatureFit:
    """The first ``width`` columns of the moments are features."""
    scatter, mean = moments.scatter, moments.mean
    if not fit_intercept:
        scatter, mean = scatter + np.outer(moments.weight * mean, mean), np.zeros_like(mean)
    lower = _cholesky(scatter, width, alpha)
    half = over_lower(lower, scatter[:width, width:])
    coef = over_lower(lower, half, transposed=True)
    minimum = np.maximum(scatter.diagonal()[width:] - np.einsum("ij,ij->j", half, half), 0)
    intercept, base = mean[width:] - mean[:width] @ coef, fit_intercept / moments.weight
    return FeatureFit(coef, intercept, minimum / moments.count, lower, mean[:width], base)


def _cholesky(scatter: Floats, width: int, alpha: float) -> Floats:
    hessian, diagonal = scatter[:width, :width].copy(), scatter.diagonal()[:width]
    for floor in _FLOORS if np.isfinite(scatter).all() else ():
        checkpoint()
        np.fill_diagonal(hessian, diagonal + np.maximum(alpha, floor * diagonal))
        try:
            return np.asarray(np.linalg.cholesky(hessian), np.float64)
        except np.linalg.LinAlgError:
            continue
    raise SumsOverflow(
        "The solver's sums overflow. Scale the features, the targets or the weights."
    )
