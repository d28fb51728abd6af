"""The dual of any support vector machine on explicit features, by the interior-point method.

The method ends near the optimum but strictly inside the box, where every row would count as a
support vector. So the multipliers that belong at a bound are then put there.
"""

from typing import NamedTuple

import numpy as np

from ..._data.typing import Floats
from ..._parallel.shards import LocalShards
from ..features.interior_point import DualRows, Point, follow_path
from ..features.matrix import Features

#: The relative duality gap to stop at, which is near float64's limit, and the most steps.
_GAP, _MOST_STEPS = 1e-11, 200
#: Up to this many values (64 MB) the features are made once. More are made a tile at a time.
KEPT_VALUES = 1 << 23
#: Rows that show each feature's usual size.
_SIZE_ROWS = 256
#: Bounds that are _HARD times too large for any use ask for a hard margin. Their squares would
#: overflow, so _AMPLE times what the narrowest feature needs stands for them.
_HARD, _AMPLE = 1e30, 1e12


class LinearEnd(NamedTuple):
    """Where the method ended. The optimum is at least ``lower``."""

    alpha: Floats
    weights: Floats
    lower: float
    #: An objective that cannot be told from zero.
    negligible: float


def solve_linear_dual(
    features: Features,
    signs: Floats,
    linear: Floats,
    upper: Floats,
    targets: Floats,
    *,
    turned: bool = False,
) -> LinearEnd:
    """The α that minimises ½‖Σ αᵢ·signsᵢ·zᵢ‖² + linear·α, with 0 ≤ α ≤ upper.

    The features' last columns are not in z: their sums are held at ``targets``. The signs are ±1,
    and every bound is positive. ``turned`` says that z's columns are nearly orthogonal. A step
    takes O(n·d²), and a few dozen are needed.
    """
    n, d = features.n_rows, features.width - len(targets)
    sample = np.abs(features.take(np.arange(0, n, 1 + n // _SIZE_ROWS))[:, :d])
    usual = np.median(sample, axis=0)
    sizes = np.where(usual > 0, usual, sample.mean(axis=0))
    narrowest = sizes[sizes > 0].min() ** 2 if sizes.any() else 1.0
    if linear.any():
        least = typical = np.median(np.abs(linear)) or np.abs(linear).mean()
        ample = _AMPLE * typical / narrowest
        if len(targets) == 1 and upper.min() > _HARD * max(ample, 1):
            upper = np.full(n, ample)
    else:  # Margins may be those of the widest feature, or only of the narrowest.
        share = min(upper.mean(), targets[-1])
        typical = sizes @ sizes * share or 1.0
        least = max(narrowest * share, 1e-40 * typical)
    mass = np.minimum(upper, max(targets[-1], least / narrowest)).sum()
    negligible = 1e-14 * least * mass if linear.max() >= 0 else 1e-100 * least * mass
    doubts = np.append(least / sizes if turned else np.full(d, np.inf), [least] * len(targets))
    end = follow_path(
        LocalShards([DualRows(features, signs, linear, upper)]),
        features.width,
        targets,
        tol=_GAP,
        max_iter=_MOST_STEPS,
        margin_scale=typical,
        negligible=negligible,
        least_doubts=doubts,
    )
    if not linear.any():
        typical = max(np.abs(end.coef[d:]).max(), least)
    (alpha,) = end.points.collect(_settle, np.append(end.coef[:d], targets), sizes, typical)
    return LinearEnd(alpha, end.coef[:d], end.lower, 100 * negligible)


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
    if 0 < len(free) * features.width <= KEPT_VALUES:
        # An error in a coefficient matters as much as its feature is large. Constraints come first.
        importance = np.full(features.width, 100 * max(spreads.max(initial=0), 1) ** 2)
        importance[: len(spreads)] = spreads
        freedom = np.sqrt(rows.upper * share * room)[free]
        basis = (features.take(free) * importance).T * (rows.signs[free] * freedom)
        beta = (rows.signs * alpha)[:, None]
        missing = sums - features.sweep(sums[:, None], lambda part, _: beta[part])[:, 0]
        alpha[free] += freedom * np.linalg.lstsq(basis, missing * importance, rcond=1e-13)[0]
    return np.clip(alpha, 0, rows.upper)
