"""Bounds on what rounding does to a query's votes, when they come from an inexact source.

A computed squared distance r2 is within ``fixed + relative * r2`` of the true one.
"""

import numpy as np

from .._typing import Floats

#: No source is used for a query if it could move a squared distance near 1 by more than this.
LARGEST_SLACK = 0.04
#: A uniform window this much wider, in squared radius, holds every row that might be inside.
MARGIN = 1.1
#: The relative error of a kernel value and of a tile's sum, in float32 and in float64.
SUMMING = {True: 1e-5, False: 2e-14}
#: The steepest slope against r2: of the profile where it is compact, of its logarithm otherwise.
_SLOPES = {"epanechnikov": 1, "biweight": 2, "tricube": 2, "matern32": 1.5, "matern52": 5 / 6}


def drift(n_rows: int) -> float:
    """The relative error of a running float64 sum.

    A vote meets up to 1,664 additions in a plugin's tile, and then an addition and a rescaling
    for each leaf of 96 rows. Each rounds by half an epsilon.
    """
    return (832 + n_rows / 96) * float(np.finfo(float).eps)


def _slope(formula: str, error: Floats, nearest: Floats) -> Floats | float:
    if formula in ("triangular", "exponential"):  # |√a - √b| <= |a - b| / max(√a, √|a - b|)
        return 1 / np.sqrt(np.maximum(np.maximum(nearest, error), 1e-300))
    return _SLOPES.get(formula, 1)


def compact_doubt(formula: str, error: Floats, nearest: Floats, weight_near: Floats) -> Floats:
    """For a continuous compact kernel: every row near the window errs by slope x error."""
    return _slope(formula, error, nearest) * error * weight_near


def tail_doubt(
    formula: str,
    fixed: Floats,
    relative: Floats,
    nearest: Floats,
    shifts: Floats,
    votes: Floats,
    total_weight: float,
) -> Floats:
    """For an exponential tail exp(-t): each vote errs by the share slope x fixed + relative x t."""
    # By Gibbs' inequality the mean of -log K, weighted by the votes, is at most this.
    depth = shifts + np.maximum(np.log(total_weight) - np.log(np.maximum(votes, 1e-300)), 0)
    if formula.startswith("matern"):  # -log K >= 3t/4 - 3/2
        depth = (depth + 1.5) / 0.75
    share = _slope(formula, fixed, nearest) * fixed + relative * depth
    # exp(x) - 1 <= 1.1 x while x is small; rows 100 deeper than the mean count for nothing.
    return np.where(share + 100 * relative <= 0.15, 1.1 * share * votes, np.inf)
