"""Local linear fits, from the engine's `Moments`."""

from dataclasses import dataclass, replace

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


@dataclass
class Planes:
    """Each window's plane, followed from the rows' centroid towards the query."""

    values: Floats  #: (window, target), at the point reached
    distances: Floats  #: the squared Mahalanobis distance of that point from the centroid
    ways: Floats  #: (window, feature): what is left to go, in directions with no slope yet
    sizes: Floats  #: (window, feature): the root mean square offset of the rows from the query

    @staticmethod
    def fit(sums: Floats, d: int, ways: Floats | None = None) -> "Planes":
        """The planes of (window, sum) moments. With ``ways``, their rise along those instead."""
        n_parts = min(len(sums), 1 + len(sums) * d**3 // _PLANE_WORK)
        parts = [
            _solve(sums[part], d, None if ways is None else ways[part])
            for part in np.array_split(np.arange(len(sums)), n_parts)
        ]
        return Planes(*map(np.concatenate, zip(*parts, strict=True)))

    def short(self) -> Indices:
        """The windows whose plane has not reached its query."""
        return np.flatnonzero((abs(self.ways) > _NO_WAY * self.sizes).any(axis=1))

    def complete(
        self, rows: TrainingRows, queries: Matrix, request: Request, n_threads: int
    ) -> None:
        """Take each missing slope from the narrowest wider window that shows it.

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
            wider = Planes.fit(sums, d, self.ways[due])
            self.values[due] += wider.values
            self.ways[due], counted[due] = wider.ways, multiple
            short = self.short()


def _solve(sums: Floats, d: int, ways: Floats | None) -> tuple[Floats, Floats, Floats, Floats]:
    """The fields of `Planes`. An empty window gives zeros."""
    means = sums / np.where(sums[:, :1] != 0, sums[:, :1], np.inf)
    n_terms = (means.shape[1] + d * (d + 1) // 2) // (d + 1)
    moments = np.zeros((len(means), d + 1, n_terms))
    left, right = np.triu_indices(d + 1, m=n_terms)
    moments[:, left, right] = means
    square = right <= d
    moments[:, right[square], left[square]] = means[:, square]
    centroid, level = moments[:, 0, 1 : d + 1], moments[:, 0, d + 1 :]
    scatter = moments[:, 1:, 1:] - centroid[:, :, None] * moments[:, :1, 1:]
    # Rank is judged with each feature in its own size, so that a wide bandwidth hides none.
    size = np.sqrt(np.einsum("qkk->qk", moments[:, 1:, 1 : d + 1]))
    size[size < 1e-140] = 1
    scatter /= size[:, :, None]
    variances, axes = np.linalg.eigh(scatter[:, :, :d] / size[:, None, :])
    least = _FIXED_PLANE if ways is None else _FIXED_WIDER_PLANE
    fixed = (variances[:, :1] > least) | (variances > _FIXED_DIRECTION)
    ways, level = (-centroid, level) if ways is None else (ways, np.zeros_like(level))
    gone = ways.copy()
    partial = ~fixed.all(axis=1)
    if partial.any():  # go the part of the way that lies in the span of the rows
        span = (size[:, :, None] * axes * fixed[:, None, :])[partial][:, :, ::-1]
        basis = np.linalg.qr(span)[0] * fixed[partial][:, None, ::-1]
        gone[partial] = np.einsum(
            "qka,qa->qk", basis, np.einsum("qka,qk->qa", basis, ways[partial])
        )
    along = np.einsum("qka,qk->qa", axes, gone / size)
    steps = np.divide(along, variances, out=np.zeros_like(along), where=fixed)
    rise = np.einsum("qk,qkt->qt", np.einsum("qka,qa->qk", axes, steps), scatter[:, :, d:])
    return level + rise, (steps * along).sum(axis=1), ways - gone, size
