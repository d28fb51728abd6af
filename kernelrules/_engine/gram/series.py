"""Sums of many rows of a Gaussian's Gram matrix, in a time that is linear in rows plus columns.

Weights have both signs and cancel, so errors are bounded by a share of Σ|weight|, not of the sum.
"""

from typing import NamedTuple

import numpy as np

from ..._data.typing import Floats, Indices
from ..._parallel.shards import map_blocks
from ..._parallel.threads import run_blocks
from ..series.lattice import FARTHEST_CELL, Lattice

#: With fewer rows, direct sums are as quick.
FEWEST_ROWS = 15_000
#: The shares of Σ|weight| between which an error may be asked for. The least is rounding's.
_FINEST, _COARSEST = 1e-12, 1e-5
#: An absolute error needs only this much of the reach that a relative one does.
_STRETCH = 0.85
#: A piece of a cell has at most this many points, so that its products stay in cache.
_PIECE_POINTS = 128
#: Pieces in one thread's task.
_TASK_PIECES = 8
#: The nodes of all terms take at most 32 MB.
_MOST_NODES = 1 << 22
#: Nanoseconds for a point's factor and its product for a node; for a piece and each of its nodes.
_FACTOR, _PRODUCT, _PIECE, _NODE = 1.5, 0.1, 2e4, 1.0


class Series(NamedTuple):
    """The kernel Σ height · exp(-‖(x - y) / widths‖²) on the rows of X."""

    X: Floats
    #: Each term's widths and height.
    terms: list[tuple[Floats, float]]


class RunningSums:
    """Σ weight · K over some ``rows``, at the same rows, with squared distances times ``factor``.

    Each value of K is to be within about ``error``. Rows are named by their places in ``rows``.
    """

    def __init__(
        self, series: Series, rows: Indices, error: float, factor: float, n_threads: int
    ) -> None:
        self._heights = [height for _, height in series.terms]
        share = min(max(error / sum(map(abs, self._heights)), _FINEST), _COARSEST)
        points = series.X[rows]
        self._boxes = [
            _Box(points, Lattice(widths / factor**0.5, share, _STRETCH), n_threads)
            for widths, _ in series.terms
        ]
        self._mass = 0.0

    @property
    def fits(self) -> bool:
        """Whether the rows lie close enough together. Nothing else may be asked if not."""
        return sum(box.n_nodes for box in self._boxes) <= _MOST_NODES

    @property
    def bound(self) -> float:
        """The most that a sum is off by."""
        errors = [box.error() for box in self._boxes]
        return self._mass * float(np.abs(self._heights) @ errors)

    def cost(self, places: Indices) -> float:
        """Nanoseconds to add these rows, or to get their sums."""
        return sum(box.cost(places) for box in self._boxes)

    def add(self, places: Indices, weights: Floats) -> None:
        used = np.flatnonzero(weights)
        self._mass += float(np.abs(weights).sum())
        for box in self._boxes:
            box.spread(places[used], weights[used])

    def at(self, places: Indices) -> Floats:
        sums: Floats = self._heights @ np.array([box.gather(places) for box in self._boxes])
        return sums


class _Box:
    """A lattice's nodes around some points, without the empty stretches between them."""

    def __init__(self, points: Floats, lattice: Lattice, n_threads: int) -> None:
        self._points, self._lattice, self._n_threads = points, lattice, n_threads
        self._cells = lattice.cells(points)
        self._corners = np.empty_like(self._cells)
        for axis, cells in enumerate(self._cells.T):
            used = np.unique(cells)
            gaps = np.minimum(np.diff(used, prepend=used[0]), lattice.span + 1)
            self._corners[:, axis] = (lattice.size * np.cumsum(gaps))[np.searchsorted(used, cells)]
        self._shape = tuple(self._corners.max(axis=0) + lattice.window)
        in_reach = np.abs(self._cells).max() < FARTHEST_CELL
        self.n_nodes = np.prod(self._shape, dtype=float) if in_reach else np.inf
        self._nodes = np.zeros(self._shape if self.n_nodes <= _MOST_NODES else 0)
        self._n_pieces = 0

    def cost(self, places: Indices) -> float:
        d, window = self._lattice.d, self._lattice.window
        pieces = sum(map(len, self._tasks(places))) * (_PIECE + _NODE * window**d)
        return float(pieces + len(places) * (_FACTOR * d * window + _PRODUCT * window**d))

    def error(self) -> float:
        """The most that one pair's value is off by."""
        lattice = self._lattice
        dropped = lattice.dropped(np.ones((1,) * lattice.d), 1).item()
        return float(dropped + lattice.share(0, _PIECE_POINTS + self._n_pieces))

    def _tasks(self, places: Indices) -> list[list[Indices]]:
        """Indices into ``places``, in pieces that each lie in one cell."""
        keys = np.ravel_multi_index(tuple(self._corners[places].T), self._shape)
        order = np.argsort(keys, kind="stable")
        edges = [*np.flatnonzero(np.diff(keys[order], prepend=-1)).tolist(), len(keys)]
        pieces = [
            order[start : min(start + _PIECE_POINTS, stop)]
            for first, stop in zip(edges, edges[1:], strict=False)
            for start in range(first, stop, _PIECE_POINTS)
        ]
        return [pieces[at : at + _TASK_PIECES] for at in range(0, len(pieces), _TASK_PIECES)]

    def _window(self, place: int) -> Floats:
        corner = self._corners[place].tolist()
        return self._nodes[tuple(slice(at, at + self._lattice.window) for at in corner)]

    def spread(self, places: Indices, weights: Floats) -> None:
        whole, tasks = [slice(None)] * self._lattice.d, self._tasks(places)

        def patch(piece: Indices) -> Floats:
            own = places[piece]
            cell, values = self._cells[own[0]], weights[piece, None]
            return self._lattice.spread(self._points[own], values, cell, whole)

        def patches(task: int) -> list[Floats]:
            return list(map(patch, wave[task]))

        # Patches are made a wave at a time, and added in one order whatever thread made them.
        for start in range(0, len(tasks), 2 * self._n_threads):
            wave = tasks[start : start + 2 * self._n_threads]
            for task, made in zip(
                wave, map_blocks(patches, len(wave), self._n_threads), strict=True
            ):
                for piece, values in zip(task, made, strict=True):
                    self._window(places[piece[0]])[:] += values[0]
                    self._n_pieces += 1

    def gather(self, places: Indices) -> Floats:
        sums, tasks = np.empty(len(places)), self._tasks(places)

        def work(task: int) -> None:
            for piece in tasks[task]:
                own = places[piece]
                cell, nodes = self._cells[own[0]], self._window(own[0])
                sums[piece] = self._lattice.gather(self._points[own], cell, nodes)[:, 0]

        run_blocks(work, len(tasks), self._n_threads)
        return sums
