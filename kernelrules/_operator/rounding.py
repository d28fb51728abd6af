"""Bounds on what an inexact source does to a kernel's values, and to a query's votes.

A computed squared distance r2 is within ``fixed + relative * r2`` of the true one.
"""

from typing import NamedTuple, Protocol

import numpy as np

from .._data.typing import Floats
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


class Pass(NamedTuple):
    """What a sweep found for each query, and how exact its distances were."""

    float32: bool
    votes: Floats
    #: Of the rows near a compact kernel's window, and otherwise of all rows.
    weight: Floats | float
    #: Both are zero for the exact source.
    fixed: Floats
    relative: Floats
    nearest: Floats
    shifts: Floats


class Bounds(Protocol):
    """Errors are in units of a kernel's ``inner``."""

    #: The kernel's size at the origin, and a squared distance within which it falls by little.
    height: float
    unit: float
    #: Whether it has no jump but at its edge, where distances can be repaired; and one there.
    is_continuous: bool
    jumps_at_edge: bool
    #: Whether its slope is bounded, so that close rows need no extra digits.
    is_smooth: bool

    def of_votes(self, found: Pass) -> Floats:
        """For each query, the errors of its votes, added over the rows."""

    def of_values(self, fixed: Floats, relative: Floats, float32: bool) -> Floats:
        """For each query, the error of any one value of a smooth kernel."""


class StatedBounds:
    """For a hand-written formula: a continuous compact one, or one with a tail exp(-t)."""

    height = unit = 1.0
    is_continuous, jumps_at_edge = True, False

    def __init__(self, facts: Facts, has_tail: bool) -> None:
        self.facts, self.has_tail = facts, has_tail
        self.is_smooth = has_tail and facts.slope is not None

    def of_votes(self, found: Pass) -> Floats:
        _, votes, weight, fixed, relative, nearest, shifts = found
        if not self.has_tail:  # Every row near the window errs by slope x error.
            error = fixed + 1.2 * relative
            return self._slope(error, nearest) * error * weight
        # Each vote errs by the share slope x fixed + relative x -log K, since -log K is concave in
        # r². By Gibbs' inequality its mean, weighted by the votes, is at most this depth.
        depth = shifts + np.maximum(np.log(weight) - np.log(np.maximum(votes, 1e-300)), 0)
        share = self._slope(fixed, nearest) * fixed + relative * depth
        # exp(x) - 1 <= 1.1 x while x is small; rows 100 deeper than the mean count for nothing.
        return np.where(share + 100 * relative <= 0.15, 1.1 * share * votes, np.inf)

    def of_values(self, fixed: Floats, relative: Floats, float32: bool) -> Floats:
        """For all of them, r²·|slope| < 1/2."""
        return 1.1 * ((self.facts.slope or 0) * fixed + relative / 2 + _FORMULA_ERROR * float32)

    def _slope(self, error: Floats, nearest: Floats) -> Floats | float:
        if self.facts.slope is not None:
            return self.facts.slope
        # |√a - √b| <= |a - b| / max(√a, √|a - b|)
        return 1 / np.sqrt(np.maximum(np.maximum(nearest, error), 1e-300))
