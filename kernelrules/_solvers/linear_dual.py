"""The dual of any support vector machine with a linear kernel, by the interior-point method.

The method ends near the optimum but strictly inside the box, where every row would count as a
support vector. So the multipliers that belong at a bound are then put there.
"""

import numpy as np

from .._engine.threads import single_threaded_blas
from .._sparsity import dense
from .._spread import mean_and_variance
from .._typing import Floats, Indices, Matrix
from .features import ExplicitFeatures, Features, Response
from .interior_point import DualRows, Point, follow_path
from .shards import LocalShards

#: The relative duality gap to stop at, which is near float64's limit, and the most steps.
_GAP, _MOST_STEPS = 1e-11, 200
#: Up to this many values (64 MB) the features are made once. More are made a tile at a time.
_KEPT_VALUES = 1 << 23


class _CentredRows(Features):
    """``X[rows] - mean``, and then the columns of ``last``."""

    def __init__(
        self, X: Matrix, rows: Indices, mean: Floats, last: Floats, n_threads: int
    ) -> None:
        super().__init__(len(rows), len(mean) + last.shape[1], n_threads)
        self.X, self.rows, self.mean, self.last = X, rows, mean, last

    def take(self, rows: Indices | slice) -> Floats:
        part = self.X[self.rows[rows]]
        values, d = np.empty((part.shape[0], self.width)), len(self.mean)
        np.subtract(dense(part), self.mean, out=values[:, :d])
        values[:, d:] = self.last[rows]
        return values

    def sweep(self, coef: Floats, respond: Response) -> Floats:
        def tile_sum(rows: slice) -> Floats:
            values = self.take(rows)
            return values.T @ respond(rows, values @ coef)

        return self.over_tiles(tile_sum)


def solve_linear_dual(
    X: Matrix,
    rows: Indices,
    signs: Floats,
    linear: Floats,
    upper: Floats,
    *,
    balance: float = 0.0,
    total: float | None = None,
    n_threads: int = 1,
) -> Floats:
    """The α that minimises ½αᵀQα + linear·α, where Qᵢⱼ = signsᵢ·signsⱼ·xᵢᵀxⱼ and xᵢ is X[rowsᵢ].

    The constraints are 0 ≤ α ≤ upper with every bound positive, signs·α = balance and, if
    ``total`` is given, Σα = total. The signs are ±1. A step takes O(n·d²), and a few dozen are
    needed.
    """
    if 2 * len(rows) < X.shape[0]:  # One pair of many classes need not look at the others' rows.
        X, rows = X[rows], np.arange(len(rows))
    targets = np.array([balance] if total is None else [balance, total])
    with single_threaded_blas():
        # Centring X and the linear term changes only the intercept, and keeps the digits.
        weights = np.bincount(rows, upper, X.shape[0]).astype(float)
        mean, variance = mean_and_variance(X, weights)
        last = np.column_stack([np.ones(len(rows)), signs][: len(targets)])
        features: Features = _CentredRows(X, rows, mean, last, n_threads)
        if len(rows) * features.width <= _KEPT_VALUES:
            features = ExplicitFeatures(features.take(np.arange(len(rows))), n_threads)
        linear = linear + balance * signs * ((X @ mean)[rows] - mean @ mean)
        if np.ptp(linear):
            linear -= np.median(signs * linear) * signs
        typical = np.abs(linear).mean() or variance.sum() * upper.mean() or 1.0
        end = follow_path(
            LocalShards([DualRows(features, signs, linear, upper)]),
            features.width,
            targets,
            tol=_GAP,
            max_iter=_MOST_STEPS,
            margin_scale=typical,
            may_vanish=linear.max() >= 0,
        )
        sums = np.append(end.coef[: len(mean)], targets)
        (alpha,) = end.points.collect(_settle, sums, np.sqrt(variance), typical)
    return np.asarray(alpha)


def _settle(point: Point, sums: Floats, spreads: Floats, typical: float) -> Floats:
    """Put multipliers on their bounds, and let the free ones bring Σ signs·α·z back to ``sums``."""
    rows, features = point.rows, point.rows.features
    share, room, surplus, shortfall = point.variables
    # Near the optimum either a distance or its multiplier is tiny, each on its own scale.
    typical = min(typical, np.mean(surplus + shortfall) + 1e-6 * typical)
    at_zero = np.minimum(share / share.max(), 1e-3) < surplus / typical
    at_upper = np.minimum(room, 1e-3) < shortfall / typical
    alpha = rows.upper * np.select([at_zero, at_upper], [0, 1], share)
    free = np.flatnonzero(~(at_zero | at_upper))
    # With more free rows than that, the working-set solver makes up for the change.
    if 0 < len(free) * features.width <= _KEPT_VALUES:
        # An error in a coefficient matters as much as its feature is large. Constraints come first.
        importance = np.full(features.width, 100 * max(spreads.max(), 1) ** 2)
        importance[: len(spreads)] = spreads
        freedom = np.sqrt(rows.upper * share * room)[free]
        basis = (features.take(free) * importance).T * (rows.signs[free] * freedom)
        beta = (rows.signs * alpha)[:, None]
        missing = sums - features.sweep(sums[:, None], lambda part, _: beta[part])[:, 0]
        alpha[free] += freedom * np.linalg.lstsq(basis, missing * importance, rcond=1e-13)[0]
    return np.clip(alpha, 0, rows.upper)
