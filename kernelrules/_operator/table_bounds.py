"""What a table, and an inexact distance, can do to a traced profile's values and to their sums.

A value's error has three parts: the table's own, the slope times the distance's fixed error, and
the slope times its relative error. Each is a function g of the squared distance. For any rate τ,

    g <= τ·K + excess(τ),     so     Σ w·g <= τ·votes + excess(τ)·Σ w.

Each query takes the best τ of a ladder. A high one suits a tail, where K is tiny and most rows lie.
τ = 0 suits the edge of a window, where K vanishes and its slope does not. Near the origin the slope
may have no bound, as with exp(-r), so there it is taken only from the query's nearest row outwards.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .._data.typing import Floats
from .._formulas.pieces import N_TERMS, TOLERANCE
from .._formulas.table import ProfileTable
from .rounding import Pass

#: The rates, in units of the largest g over the largest K.
_RUNGS = np.r_[0, 4.0 ** np.arange(12)][:, None]
#: While τ times a distance's error is under the first, K changes on the way by under the second.
_SHORT_STEP, _GROWTH = 0.1, 1.25
#: Two distances' values differ by their table values' difference, two errors, and a gap between
#: pieces at each end.
_ERRORS = 4
#: The first two pieces hold 0 and whatever is closer than any source can tell.
_ORIGIN = 2
#: A profile has a tail if values that err by over this share cover over this share of a doubling.
_TAIL = 1e-3


class _Ladder(NamedTuple):
    rates: Floats
    excess: Floats

    @classmethod
    def over(cls, g: Floats, least: Floats) -> "_Ladder":
        rates = _RUNGS * (g[g < np.inf].max(initial=0) / (least.max() or 1))
        return cls(rates, (g - rates * least).max(axis=1, keepdims=True, initial=0))

    def total(self, found: Pass, step: Floats | None = None) -> Floats:
        """A bound on Σ w·g, or on Σ w·g·step."""
        sums = self.rates * found.votes + self.excess * found.weight
        if step is None:
            return np.asarray(sums.min(axis=0))
        sums[self.rates * step > _SHORT_STEP] = np.inf
        return np.asarray(_GROWTH * step * sums.min(axis=0))


class TableBounds:
    """The `Bounds` of a table's values."""

    def __init__(self, table: ProfileTable) -> None:
        pieces, self._table, self.height = table.pieces, table, table.height
        holes = pieces.holes & (pieces.size > 0)
        terms, widths = np.nan_to_num(pieces.terms), pieces.stop - pieces.start
        gaps = abs(terms[1:] @ (-1.0) ** np.arange(N_TERMS) - terms[:-1].sum(axis=1))
        gaps = np.r_[0, np.where(holes[1:] | holes[:-1], 0, gaps)]
        jumps = gaps > 8 * TOLERANCE * np.maximum(pieces.size, table.height)
        outside = pieces.start > table.edge
        self.jumps_at_edge = bool(jumps[outside].any())
        gaps[jumps] = 0
        # The table's own slope, by Markov's inequality. The profile's is within its errors of that.
        slopes = (2 * abs(terms) @ np.arange(N_TERMS) ** 2 + gaps) / widths
        slopes[holes | (jumps & ~outside)] = np.inf

        level = pieces.size[_ORIGIN]
        self._n_near = n = _ORIGIN + int(np.argmin(pieces.low[_ORIGIN:] >= level / 2))
        self._least_near = level / 2 if n > _ORIGIN else table.height
        self.unit = float(min(pieces.start[n] if n > _ORIGIN else 1, table.edge))
        self._near_slopes = np.r_[np.maximum.accumulate(slopes[:n][::-1])[::-1], 0]
        self._near_range = np.maximum.accumulate(pieces.high) - np.minimum.accumulate(pieces.low)
        errors = (_ERRORS - 1) * np.maximum(table.errors(False), gaps)
        self._fixed, self._relative, self._own = [], [], []
        for own in table.errors(False), table.errors(True):
            # Votes are sums of the table's values, which may be 0 where the profile is not.
            least = np.maximum(pieces.low - own, 0)
            self._fixed.append(_Ladder.over(slopes[n:], least[n:]))
            self._relative.append(_Ladder.over((slopes * pieces.stop)[_ORIGIN:], least[_ORIGIN:]))
            self._own.append(_Ladder.over(errors + own, least))

        rough = pieces[table.errors(True) > _TAIL * pieces.size]
        #: Whether small votes can lack digits. A profile may fade long before its edge.
        self.has_tail = bool(table.edge == np.inf or (1 - rough.start / rough.stop).sum() > _TAIL)
        #: Votes are no guide to their own error if they can cancel.
        self.is_signed = bool(pieces.low.min() < -TOLERANCE * table.height)
        self.is_continuous = bool(self._relative[False].excess[0, 0] < np.inf)
        probe = np.array([1e-6 * self.unit])
        steep = self.of_values(probe, 0 * probe, False)[0] > 1e-4 * table.height
        self.is_smooth = self.is_continuous and not (steep or self.jumps_at_edge)

    def _near(self, fixed: Floats, nearest: Floats | float) -> Floats:
        """The error of a value near the origin, given a bound on the true nearest distance."""
        fixed = np.maximum(fixed, self._table.pieces.stop[_ORIGIN])
        first = np.minimum(self._table.piece_at(np.maximum(nearest, fixed)), self._n_near)
        rest = np.where(nearest < fixed, self._near_range[self._table.piece_at(fixed)], 0)
        return np.asarray(self._near_slopes[first] * fixed + rest)

    def of_votes(self, found: Pass) -> Floats:
        error = self._own[found.float32].total(found)
        if not found.relative.any():
            return error
        near = self._near(found.fixed, found.nearest * (1 - found.relative) - found.fixed)
        error += np.where(found.votes > 0, near, 0) * _GROWTH * found.votes / self._least_near
        error += self._fixed[found.float32].total(found, found.fixed)
        error += self._relative[found.float32].total(found, found.relative)
        return error

    def of_values(self, fixed: Floats, relative: Floats, float32: bool) -> Floats:
        error = np.maximum(self._near(fixed, 0.0), self._fixed[float32].excess[0, 0] * fixed)
        error = error + self._relative[float32].excess[0, 0] * relative
        return np.asarray(1.1 * error + self._own[float32].excess[0, 0])

    def of_table(self, votes: Floats, weight: float) -> Floats:
        """The error of votes from exact distances."""
        return self._own[False].total(Pass(False, votes, weight, *np.zeros((4, 1))))


@lru_cache(maxsize=32)
def bounds_of(table: ProfileTable) -> TableBounds:
    with np.errstate(all="ignore"):
        return TableBounds(table)
