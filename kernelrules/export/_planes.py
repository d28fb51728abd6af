"""Local linear fits. ``rules/_planes.py`` defines them, and gives the reason for each threshold."""

from typing import Any

import numpy as np

from .._data.sparsity import dense
from .._data.spread import extent
from .._data.typing import Floats
from ..rules._planes import (
    _FIXED_DIRECTION,
    _FIXED_PLANE,
    _FIXED_WIDER_PLANE,
    _NO_WAY,
    _TAIL,
    _WIDENING,
)
from ._algebra import diagonal, eigh, projector, times

#: More widenings than it takes to cross the whole range of a float64.
_MOST_LEGS = 4200
#: A feature whose offsets are smaller than this has none.
_NO_SIZE = 1e-140


class _Scatter:
    """Each window's rows about their centroid. ``offsets`` are (query, feature, row)."""

    def __init__(self, offsets: Any, votes: Any, targets: Floats, d: int, ridge: float) -> None:
        totals = votes.sum(1, True)
        shares = votes / np.where(totals != 0, totals, np.inf)
        self.d, self.centroid, self.level = d, times(offsets, shares), shares @ targets
        weighted = (offsets - self.centroid[:, :, None]) * shares[:, None]
        penalty = ridge * np.square(self.centroid).sum(1, True)
        # Older runtimes fuse a product with its factor's transpose, into one that lacks float64.
        by_row = offsets.transpose(0, 2, 1) - self.centroid[:, None]
        scatter = weighted @ by_row + penalty[:, None] * np.eye(d)
        size = np.sqrt(diagonal(scatter, d) + np.square(self.centroid))
        self.size = size = np.where(size < _NO_SIZE, 1, size)
        # The centroid is rounded, so the weighted offsets do not quite add up to zero.
        with_targets = weighted @ targets - weighted.sum(2, True) * self.level[:, None]
        self._with_targets = with_targets / size[:, :, None]
        self._variances, self._axes = eigh(scatter / size[:, :, None] / size[:, None], d)

    def follow(self, ways: Any, least: float) -> tuple[Any, Any]:
        """The rise along the part of each way that the rows span, and the part that is left."""
        partial = (self._variances <= least).sum(1, True) > 0
        fixed = ~partial | (self._variances > _FIXED_DIRECTION)
        span = self.size[:, :, None] * self._axes * fixed[:, None]
        gone = ways.graph.where_needed(partial, lambda: times(projector(span, self.d), ways), ways)
        along = times(self._axes.transpose(0, 2, 1), gone / self.size)
        lever = times(self._axes, np.where(fixed, along / self._variances, 0))
        return (lever[:, :, None] * self._with_targets).sum(1), ways - gone


def planes(voters: Any, votes: Any, targets: Floats, ridge: float) -> Any:
    """Each window's plane at its query, with slopes from wider windows where its own has none."""
    X, program, (n, d) = voters.X, voters.program, voters.rows.shape
    X.graph.reserve(max(n, d, targets.shape[1]) * d // 4)
    widths = np.broadcast_to(voters.widths, d)
    offsets = (X.graph.constant(dense(voters.rows).T) - X[:, :, None]) / widths[:, None]
    own = _Scatter(offsets, votes, targets, d, ridge)
    rise, ways = own.follow(-own.centroid, _FIXED_PLANE)
    natural = program.natural_width(d)
    if not program.reaches(_TAIL * natural, d):
        return own.level + rise
    low, high = extent(voters.rows)
    box = (high - low) / (voters.bandwidth * program.width)
    widest = np.sqrt(np.square(box + own.size).sum(1, True)) * program.width / natural

    def are_due(ways: Any, multiple: Any) -> Any:
        return ((abs(ways) > _NO_WAY * own.size).sum(1, True) > 0) & (multiple < widest)

    def leg(_: Any, values: Any, ways: Any, multiple: Any) -> tuple[Any, ...]:
        due, multiple = are_due(ways, multiple), _WIDENING * multiple
        wider = _Scatter(offsets, voters.votes(multiple)[0], targets, d, 0.0)
        rise, left = wider.follow(ways, _FIXED_WIDER_PLANE)
        values, ways = np.where(due, values + rise, values), np.where(due, left, ways)
        return are_due(ways, multiple).any(), values, ways, multiple

    state = [own.level + rise, ways, X.graph.constant(1.0)]
    return X.graph.loop(_MOST_LEGS, are_due(ways, 1).any(), state, leg)[0]
