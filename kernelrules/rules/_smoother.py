"""A regression as a weighted sum l(x)·y of the targets: its standard error, and its gradient.

With p the rows' shares of the votes, z their offsets from the centroid and g a plane's lever,
l = p·(1 + g·z). The estimate moves with the query along the plane, and by each row's change of
share times its residual and its l / p. Each wider window that lends a slope adds its own p·g·z.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from .._data.sparsity import dense
from .._data.typing import Floats, Indices, Matrix
from .._operator.gradients import Slopes, differentiate, differentiate_logarithm, slope_blocks
from ..kernels._program import describe
from ._planes import Planes, Scatter
from ._training import TrainingSet
from ._votes import Request

#: Offsets are made in blocks of about this many values.
_BLOCK_VALUES = 1 << 16


class _Plane(NamedTuple):
    """One window's plane for some of the queries. The first is the rule's own, for all of them."""

    asked: Indices
    multiple: float
    shares: Floats
    scatter: Scatter
    lever: Floats


class Smoother:
    """Its methods take a few queries, with each row's share of the votes at each."""

    def __init__(self, rows: TrainingSet, request: Request, ridge: float) -> None:
        assert request.kernel is not None
        self._rows, self._request, self._kernel, self._ridge = rows, request, request.kernel, ridge
        program = describe(request.kernel)
        self._widths = request.bandwidth * program.width * program.stretch(rows.X.shape[1])
        # Rows keep one index, which a wider window must not displace.
        self._wider_rows = TrainingSet(rows.X, rows.y, rows.weights, rows.copies, 0)

    def errors(self, queries: Matrix, shares: Floats, squares: Floats) -> Floats:
        """(query, target), given each row's squared residuals. NaN where no row has a share."""
        sizes, smoother = abs(shares), shares.copy()
        for plane in self._planes(queries, shares):
            pulls = self._along(queries[plane.asked], plane.scatter, plane.lever[:, :, None])
            smoother[plane.asked] += plane.shares * pulls[:, :, 0]
        # A weight stands for that many observations, each with its own noise.
        norms = np.square(smoother, out=smoother) @ (1 / np.maximum(self._rows.copies, 1))
        with np.errstate(invalid="ignore"):
            return np.sqrt(sizes @ squares * (norms / sizes.sum(axis=1))[:, None])

    def differentiator(self) -> Callable[[Matrix, Floats], Floats]:
        """What gives the (query, target, feature) gradients, unless the kernel has none."""

        @cache
        def slopes(multiple: float) -> tuple[Slopes, bool]:
            bandwidth = self._request.bandwidth * multiple
            of_logs = differentiate_logarithm(self._kernel, bandwidth)
            return of_logs or differentiate(self._kernel, bandwidth), of_logs is not None

        def gradients(queries: Matrix, shares: Floats) -> Floats:
            y = self._rows.y
            if not self._request.linear:
                return self._moved(queries, shares, y, *slopes(1))
            planes = list(self._planes(queries, shares))
            rises = np.zeros((len(shares), len(self._widths), y.shape[1]))
            out = np.zeros_like(rises).transpose(0, 2, 1)
            for plane in reversed(planes):
                scatter, asked, own = plane.scatter, plane.asked, plane.scatter.slopes()
                rises[asked] += scatter.within(own - rises[asked])
                levers = self._along(queries[asked], scatter, plane.lever[:, :, None])
                above = y - scatter.level[:, None]
                pulls = levers * (above - self._along(queries[asked], scatter, own))
                if plane is planes[0]:
                    # The penalty grows with the centroid's distance, and holds the plane back.
                    by_penalty = plane.lever[:, None] @ own
                    rises += 2 * self._ridge * scatter.centroid[:, :, None] * by_penalty
                    pulls += above - self._along(queries, scatter, rises)
                moved = self._moved(queries[asked], plane.shares, pulls, *slopes(plane.multiple))
                out[asked] += moved
            return out + rises.transpose(0, 2, 1) / self._widths

        slopes(1)
        return gradients

    def _planes(self, queries: Matrix, shares: Floats) -> Iterator[_Plane]:
        """Those that `predict` follows. Degree 0 has none."""
        if not self._request.linear:
            return
        d, sums = len(self._widths), self._rows.votes(queries, self._request, 1).sums[:, 0]
        scatter = Scatter(sums, d, self._ridge)
        lever = scatter.follow(scatter.within(-scatter.centroid))[2]
        yield _Plane(np.arange(len(shares)), 1, shares, scatter, lever)
        planes = Planes.fit(sums, d, None, self._ridge)
        for leg in planes.complete(self._rows, queries, self._request, 1):
            wider = replace(self._request, bandwidth=self._request.bandwidth * leg.multiple)
            votes = self._wider_rows.vote_blocks(queries[leg.windows], wider, 1)
            votes /= np.where((totals := votes.sum(axis=1, keepdims=True)) != 0, totals, 1)
            scatter = Scatter(leg.sums, d, wider=True)
            lever = scatter.follow(scatter.within(leg.ways))[2]
            yield _Plane(leg.windows, leg.multiple, votes, scatter, lever)

    def _along(self, queries: Matrix, scatter: Scatter, vectors: Floats) -> Floats:
        """(query, row, k): each row's offset from the centroid, times (query, feature, k)."""
        X, points = self._rows.X, dense(queries)[:, :, None]
        out = np.empty((len(points), vectors.shape[2], X.shape[0]))
        scaled = vectors.transpose(0, 2, 1) / self._widths
        step = max(1, _BLOCK_VALUES // points.size)
        for start in range(0, X.shape[0], step):
            columns = np.ascontiguousarray(dense(X[start : start + step]).T)
            out[:, :, start : start + step] = scaled @ (columns - points)
        return out.transpose(0, 2, 1) - scatter.centroid[:, None] @ vectors

    def _moved(
        self, queries: Matrix, shares: Floats, pulls: Floats, slopes: Slopes, of_logs: bool
    ) -> Floats:
        """Σ pulls·∇share, shaped (query, target, feature)."""
        weights, totals = self._rows.weights, np.zeros(len(shares))
        pulls = pulls - shares[:, None] @ pulls  # The shares add up to 1.
        out = np.zeros((len(shares), len(self._widths), pulls.shape[2]))
        for taken, values, derivatives in slope_blocks(slopes, queries, self._rows.X):
            factors = shares[:, taken, None] if of_logs else weights[taken, None]
            out += derivatives @ (factors * pulls[:, taken])
            totals += values[:, 0] @ weights[taken]
        if not of_logs:
            out /= np.where(totals != 0, totals, np.inf)[:, None, None]
        return out.transpose(0, 2, 1)
