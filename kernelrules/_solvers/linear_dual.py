"""The dual of any support vector machine with a linear kernel, by the interior-point method.

The method ends near the optimum but strictly inside the box, where every row would count as a
support vector. So the multipliers that belong at a bound are then put there.
"""

import numpy as np

from .._engine.threads import single_threaded_blas
from .._typing import Floats
from .features import ExplicitFeatures
from .interior_point import DualRows, Point, follow_path
from .shards import LocalShards

#: The relative duality gap to stop at, which is near float64's limit, and the most steps.
_GAP, _MOST_STEPS = 1e-11, 200


def solve_linear_dual(
    X: Floats,
    signs: Floats,
    linear: Floats,
    upper: Floats,
    *,
    balance: float = 0.0,
    total: float | None = None,
    n_threads: int = 1,
) -> Floats:
    """The α that minimises ½αᵀQα + linear·α, where Qᵢⱼ = signsᵢ·signsⱼ·xᵢᵀxⱼ and the signs are ±1.

    The constraints are 0 ≤ α ≤ upper with every bound positive, signs·α = balance and, if
    ``total`` is given, Σα = total. A step takes O(n·d²), and a few dozen are needed.
    """
    n_rows, n_features = X.shape
    signs = np.asarray(signs, dtype=float)
    with single_threaded_blas():
        # Centring X and the linear term changes only the intercept, and keeps the digits.
        mean = upper @ X / upper.sum()
        centred = X - mean
        linear = linear + balance * signs * (centred @ mean)
        if np.ptp(linear):
            linear -= np.median(signs * linear) * signs
        targets = np.array([balance] if total is None else [balance, total])
        values = np.column_stack([centred, np.ones(n_rows), signs][: 1 + len(targets)])
        rows = DualRows(ExplicitFeatures(values, n_threads), signs, linear, upper)
        typical = np.abs(linear).mean() or centred.var(axis=0).sum() * upper.mean() or 1.0
        end = follow_path(
            LocalShards([rows]),
            values.shape[1],
            targets,
            tol=_GAP,
            max_iter=_MOST_STEPS,
            margin_scale=typical,
            may_vanish=linear.max() >= 0,
        )
        (alpha,) = end.points.collect(_settle, values, end.coef[:n_features], targets, typical)
    return np.asarray(alpha)


def _settle(point: Point, values: Floats, coef: Floats, targets: Floats, typical: float) -> Floats:
    """Put multipliers on their bounds, and let the free ones make up for the change."""
    rows = point.rows
    share, room, surplus, shortfall = point.variables
    # Near the optimum either a distance or its multiplier is tiny, each on its own scale.
    typical = min(typical, np.mean(surplus + shortfall) + 1e-6 * typical)
    at_zero = np.minimum(share / share.max(), 1e-3) < surplus / typical
    at_upper = np.minimum(room, 1e-3) < shortfall / typical
    alpha = rows.upper * np.select([at_zero, at_upper], [0, 1], share)
    free = ~(at_zero | at_upper)
    if free.any():
        # An error in a coefficient matters as much as its feature is large. Constraints come first.
        sizes = values[:, : len(coef)].std(axis=0)
        importance = np.append(sizes, np.full(len(targets), 100 * max(sizes.max(), 1) ** 2))
        freedom = np.sqrt(rows.upper * share * room)[free]
        basis = (values[free] * importance).T * (rows.signs[free] * freedom)
        missing = np.append(coef, targets) - (rows.signs * alpha) @ values
        alpha[free] += freedom * np.linalg.lstsq(basis, missing * importance, rcond=1e-13)[0]
    return np.clip(alpha, 0, rows.upper)
