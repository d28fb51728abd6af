"""Local linear fits, from the engine's `Moments`.

Offsets from the query are in kernel widths. With a ridge, a plane minimises the rows' mean squared
error plus ridge·‖slope‖²·‖centroid‖². Amid the rows the centroid is near the query, and little
changes. Outside them the plane rises by at most the targets' spread over 2·√ridge, however far.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._data.typing import Floats, Indices, Matrix
from ..kernels._program import describe
from ._votes import Request, TrainingRows

#: The rows' variance along a direction, over their mean square offset from the query, is blurred
#: by about 1e-16. A plane is fixed if none is below the first of these. If it is not, the slope
#: is kept in the directions above the second, where about ten of its digits are sound.
_FIXED_PLANE, _FIXED_DIRECTION = 1e-12, 1e-6
#: A wider window can be had for the asking, so it must leave a slope seven digits.
_FIXED_WIDER_PLANE = 1e-9
#: A way shorter than this share of the rows' offsets is rounding in the directions kept.
_NO_WAY = 1e-6
#: Each step takes the square root of a Gaussian's votes, so few rows enter at a time.
_WIDENING = 2**0.5
#: A kernel that is positive at this many widths has a tail. A Gaussian underflows at 27.
_TAIL = 8
#: Planes are solved in parts of a few milliseconds, between which Ctrl-C is noticed.
_PLANE_WORK = 1 << 24


class Leg(NamedTuple):
    """The part of the way to their queries for which some windows take a wider one's slope."""

    windows: Indices
    multiple: float
    sums: Floats
    ways: Floats


@dataclass
class Planes:
    """Each window's plane, followed from the rows' centroid towards the query."""

    values: Floats  #: (window, target), at the point reached
    distances: Floats  #: the squared Mahalanobis distance of that point from the centroid
    ways: Floats  #: (window, feature): what is left to go, in directions with no slope yet
    sizes: Floats  #: (window, feature): the root mean square offset of the rows from the query

    @staticmethod
    def fit(sums: Floats, d: int, ways: Floats | None = None, ridge: float = 0.0) -> "Planes":
        """The planes of (window, sum) moments. With ``ways``, their rise along those instead."""
        n_parts = min(len(sums), 1 + len(sums) * d**3 // _PLANE_WORK)
        parts = [
            _solve(sums[part], d, None if ways is None else ways[part], ridge)
            for part in np.array_split(np.arange(len(sums)), n_parts)
        ]
        return Planes(*map(np.concatenate, zip(*parts, strict=True)))

    def short(self) -> Indices:
        """The windows whose plane has not reached its query."""
        return np.flatnonzero((abs(self.ways) > _NO_WAY * self.sizes).any(axis=1))

    def complete(
        self, rows: TrainingRows, queries: Matrix, request: Request, n_threads: int
    ) -> Iterator[Leg]:
        """Take each missing slope from the narrowest wider window that shows it, leg by leg.

        Under a kernel with a tail every row votes, and however faint its vote, it fixes the slope
        in a direction that nearer rows leave open. Float64 loses such votes. A wider window brings
        them back, in the same order of strength. The windows are those of ``request``, by query
        and then by multiple.
        """
        d, multiples = self.ways.shape[1], np.array(request.multiples)
        assert request.kernel is not None
        if not len(short := self.short()):
            return
        program, summary = describe(request.kernel), rows.summary()
        if not program.reaches(_TAIL * program.natural_width(d), d):
            return
        box = (summary.high - summary.low) / (request.bandwidth * program.width)
        # At this multiple a window holds every row, and a wider one shows nothing new.
        widest = np.linalg.norm(box + self.sizes, axis=1) * program.width / program.natural_width(d)
        counted = np.tile(multiples, len(self.ways) // len(multiples))
        while len(short := short[counted[short] < widest[short]]):
            multiple = _WIDENING * counted[short].min()
            due = short[counted[short] < multiple]
            ids, inverse = np.unique(due // len(multiples), return_inverse=True)
            leave_out = None if request.leave_out is None else request.leave_out[ids]
            asked = replace(request, multiples=(multiple,), leave_out=leave_out)
            sums = rows.votes(queries[ids], asked, n_threads).sums[inverse, 0]
            yield Leg(due, multiple, sums, self.ways[due])
            wider = Planes.fit(sums, d, self.ways[due])
            self.values[due] += wider.values
            self.ways[due], counted[due] = wider.ways, multiple
            short = self.short()


class Scatter:
    """Each window's rows about their centroid, from (window, sum) moments. Empty ones give 0."""

    def __init__(self, sums: Floats, d: int, ridge: float = 0.0, wider: bool = False) -> None:
        means = sums / np.where(sums[:, :1] != 0, sums[:, :1], np.inf)
        n_terms = (means.shape[1] + d * (d + 1) // 2) // (d + 1)
        moments = np.zeros((len(means), d + 1, n_terms))
        left, right = np.triu_indices(d + 1, m=n_terms)
        moments[:, left, right] = means
        square = right <= d
        moments[:, right[square], left[square]] = means[:, square]
        self.centroid, self.level = moments[:, 0, 1 : d + 1], moments[:, 0, d + 1 :]
        squares = np.einsum("qkk->qk", moments[:, 1:, 1 : d + 1])
        squares += ridge * np.square(self.centroid).sum(axis=1, keepdims=True)  # in ``moments``
        scatter = moments[:, 1:, 1:] - self.centroid[:, :, None] * moments[:, :1, 1:]
        # Rank is judged with each feature in its own size, so that a wide bandwidth hides none.
        self.size = size = np.sqrt(squares)
        size[size < 1e-140] = 1
        scatter /= size[:, :, None]
        self._with_targets = scatter[:, :, d:]
        self._variances, self._axes = np.linalg.eigh(scatter[:, :, :d] / size[:, None, :])
        least = _FIXED_WIDER_PLANE if wider else _FIXED_PLANE
        self._fixed = (self._variances[:, :1] > least) | (self._variances > _FIXED_DIRECTION)

    def within(self, vectors: Floats) -> Floats:
        """The part of each (window, feature, ...) vector that lies in the span of the rows."""
        inside, partial = vectors.copy(), ~self._fixed.all(axis=1)
        if partial.any():
            span = (self.size[:, :, None] * self._axes * self._fixed[:, None, :])[partial]
            basis = np.linalg.qr(span[:, :, ::-1])[0] * self._fixed[partial][:, None, ::-1]
            along = np.einsum("qka,qk...->qa...", basis, vectors[partial])
            inside[partial] = np.einsum("qka,qa...->qk...", basis, along)
        return inside

    def follow(self, ways: Floats) -> tuple[Floats, Floats, Floats]:
        """For ways within the span: the rise, the squared Mahalanobis length, and the lever.

        The rise is the mean over the rows of y times the lever's product with the row's offset
        from the centroid.
        """
        along = np.einsum("qka,qk->qa", self._axes, ways / self.size)
        steps = np.divide(along, self._variances, out=np.zeros_like(along), where=self._fixed)
        lever = np.einsum("qka,qa->qk", self._axes, steps)
        rise = np.einsum("qk,qkt->qt", lever, self._with_targets)
        return rise, (steps * along).sum(axis=1), lever / self.size

    def slopes(self) -> Floats:
        """(window, feature, target). Only their part `within` the span means anything."""
        along = self._axes.transpose(0, 2, 1) @ self._with_targets
        along /= np.where(self._fixed, self._variances, np.inf)[:, :, None]
        return self._axes @ along / self.size[:, :, None]


def _solve(
    sums: Floats, d: int, ways: Floats | None, ridge: float
) -> tuple[Floats, Floats, Floats, Floats]:
    """The fields of `Planes`."""
    scatter = Scatter(sums, d, ridge, wider=ways is not None)
    ways, level = (-scatter.centroid, scatter.level) if ways is None else (ways, 0.0)
    gone = scatter.within(ways)
    rise, distances, _ = scatter.follow(gone)
    return level + rise, distances, ways - gone, scatter.size
