"""Prediction intervals from the residuals of rows that were left out.

If a new residual is exchangeable with n others, it falls below the k-th smallest of them with
probability at most k / (n + 1), whatever their distribution. Each tail gets half of what the level
leaves, so the interval leans the way that skewed noise does.
"""

from numbers import Real
from typing import Any

import numpy as np

from .typing import Floats

#: Ranks are sums and products of decimals, such as 20 · (1 - 0.9) / 2, that are meant to be whole.
_ROUNDING = 1e-12


def check_level(level: Any) -> float:
    """The share of new observations that an interval is to cover."""
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise ValueError(f"level must be a number between 0 and 1, such as 0.9, got {level!r}.")
    return float(level)


def residual_quantiles(
    residuals: Floats, weights: Floats | None, level: float
) -> tuple[Floats, Floats]:
    """What to add to a prediction for the low and the high end of its interval.

    ``residuals`` are y less its left-out prediction, shaped (row,) or (row, target), and each end
    is shaped as one row is. A weight above 1 counts as that many rows, and a smaller one as one
    row with less say.
    """
    tail = (1 - check_level(level)) / 2
    weights = np.ones(len(residuals)) if weights is None else weights
    residuals, weights = residuals[weights > 0], weights[weights > 0]
    count = np.maximum(weights, 1).sum()
    needed = np.ceil((1 - _ROUNDING) / tail) - 1
    if count < needed:
        raise ValueError(
            f"There are too few rows to calibrate an interval at level={level}: that takes "
            f"{needed:,.0f} rows left out, and there are {count:,.0f}. Lower the level, or fit on "
            "more rows."
        )
    if not np.isfinite(residuals).all():
        raise ValueError("An interval cannot be calibrated: a row left out has no prediction.")
    rank = np.floor(tail * (count + 1) * (1 + _ROUNDING))
    repeats = weights / weights.sum() * count

    def from_below(values: Floats) -> Floats:
        order = np.argsort(values, axis=0)
        # Half a row's slack keeps the sums' rounding from choosing between neighbours.
        place = (repeats[order].cumsum(axis=0) < rank - 0.5).sum(axis=0, keepdims=True)
        return np.take_along_axis(values, np.take_along_axis(order, place, 0), 0)[0]

    return from_below(residuals), -from_below(-residuals)
