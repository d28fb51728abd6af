"""Bounds on what an inexact source does to a kernel's values, and to a query's votes.

A computed squared distance r2 is within ``fixed + relative * r2`` of the true one.
"""

from dataclasses import dataclass

import numpy as np

from .._typing import Floats
from ..kernels._base import Facts

#: No source is used for a query if it could move a squared distance near 1 by more than this.
LARGEST_ERROR = 0.04
#: A uniform window this much wider, in squared radius, holds every row that might be inside.
MARGIN = 1.1
#: The relative error of a kernel value and of a tile's sum, in float32 and in float64.
SUMMING = {True: 1e-5, False: 2e-14}
#: A float32 formula's own error is a few roundings.
_FORMULA_ERROR = 1e-6


def drift(n_rows: int) -> float:
    """The relative error of a running float64 sum.

    A vote meets up to 1,664 additions in a plugin's tile, and then an addition and a rescaling
    for each leaf of 96 rows. Each rounds by half an epsilon.
    """
    return (832 + n_rows / 96) * float(np.finfo(float).eps)


@dataclass(frozen=True)
class StatedBounds:
    """For a hand-written formula: a continuous compact one, or one with a tail exp(-t)."""

    facts: Facts
    has_tail: bool

    @property
    def is_smooth(self) -> bool:
        return self.has_tail and self.facts.slope is not None

    def of_votes(self, fixed: Floats, relative: Floats, *found: Floats) -> Floats:
        """The errors of each query's votes, added over the rows."""
        nearest, shifts, votes, weight = found
        if not self.has_tail:  # Every row near the window errs by slope x error.
            error = fixed + 1.2 * relative
            return self._slope(error, nearest) * error * weight
        # Each vote errs by the share slope x fixed + relative x -log K, since -log K is concave in
        # r². By Gibbs' inequality its mean, weighted by the votes, is at most this depth.
        depth = shifts + np.maximum(np.log(weight) - np.log(np.maximum(votes, 1e-300)), 0)
        share = self._slope(fixed, nearest) * fixed + relative * depth
        # exp(x) - 1 <= 1.1 x while x is small; rows 100 deeper than the mean count for nothing.
        return np.where(share + 100 * relative <= 0.15, 1.1 * share * votes, np.inf)

    def of_values(self, fixed: Floats, relative: Floats) -> Floats:
        """For all of them, r²·|slope| < 1/2."""
        return 1.1 * ((self.facts.slope or 0) * fixed + relative / 2 + _FORMULA_ERROR)

    def _slope(self, error: Floats, nearest: Floats) -> Floats | float:
        if self.facts.slope is not None:
            return self.facts.slope
        # |√a - √b| <= |a - b| / max(√a, √|a - b|)
        return 1 / np.sqrt(np.maximum(np.maximum(nearest, error), 1e-300))
