"""The series of a `Lattice` for those queries where it is estimated to cost less than the pairs.

Costs are in nanoseconds of one core with AVX2. Only their ratios matter, and only to speed.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from ..._data.typing import Floats, Indices, Mask
from ..._parallel.threads import checkpoint, run_blocks, single_threaded_blas
from .lattice import FARTHEST_CELL, Cells, Lattice

#: A point has a window of nodes to the power of this.
MOST_FEATURES = 3
#: Below this, rounding would leave no room for the remainder.
_SMALLEST_ERROR = 5e-13
#: Queries that one lattice leaves are offered to the next. A fourth's terms would underflow.
_STRETCHES = 1, 2, 4
#: The costs of a call, with a sweep for what it leaves; of sorting a point, and of its factor and
#: its product for a node; and of a piece and each of its nodes.
_CALL, _SORT, _FACTOR, _PRODUCT, _PIECE, _NODE = 5e6, 80, 1.5, 0.08, 4e4, 1.0
#: On pieces that cost less, threads would mostly wait for the GIL.
_THREADED_PIECE = 8e4
#: One row in so many stands for all in an estimate, and at first only so many queries do.
_ROW_STRIDE, _FEW_QUERIES = 128, 64
#: Queries drawn at multiples of this share fall in step with no grid.
_GOLDEN = (5**0.5 - 1) / 2
#: A sweep's tiles reach this much deeper, in squared distance, than its tolerance alone says.
_SWEEP_MARGIN = 8
#: A piece's products stay in the second-level cache, and its sums are short enough to round little.
_PIECE_VALUES, _PIECE_POINTS = 1 << 17, 1024
#: The nodes held at once may have this many values, or as many as the rows and queries have.
_BOX_VALUES = 1 << 21


class Columns(NamedTuple):
    """sums[group, column] = Σ K · values[row, column]. The first column is the rows' weights."""

    values: Floats
    groups: NDArray[np.int32] | None = None
    n_groups: int = 1

    @property
    def n_sums(self) -> int:
        return self.n_groups * self.values.shape[1]

    def votes(self, sums: Floats) -> Floats:
        votes: Floats = sums[:, :: self.values.shape[1]].sum(axis=1)
        return votes


@dataclass(frozen=True)
class _Pieces:
    """Runs of ``order``, each of points that share a cell and a group."""

    order: Indices
    starts: Indices
    counts: Indices
    cells: Cells

    @staticmethod
    def of(points: Floats, lattice: Lattice, groups: NDArray[np.int32] | None = None) -> "_Pieces":
        cells = lattice.cells(points)
        keys = list(cells.T) if groups is None else [groups, *cells.T]
        # Short keys get a radix sort. Cells that it takes for one only make more pieces.
        order = np.lexsort([key.astype(np.uint16) for key in keys])
        is_first = np.zeros(len(order), bool)
        is_first[:: _longest_piece(lattice)] = True
        for key in keys:
            is_first[1:] |= np.diff(key[order]) != 0
        starts = np.flatnonzero(is_first)
        return _Pieces(order, starts, np.diff(starts, append=len(order)), cells[order[starts]])

    def where(self, kept: Mask) -> "_Pieces":
        return _Pieces(self.order, self.starts[kept], self.counts[kept], self.cells[kept])

    def members(self, piece: int) -> Indices:
        return self.order[self.starts[piece] : self.starts[piece] + self.counts[piece]]

    def costs(self, lattice: Lattice, n_sums: int) -> Floats:
        nodes = n_sums * lattice.window**lattice.d
        return _PIECE + _NODE * nodes + self.counts * _point_cost(lattice, n_sums)


def _longest_piece(lattice: Lattice) -> int:
    fitting: int = _PIECE_VALUES // lattice.window ** (lattice.d - 1)
    return min(max(fitting, lattice.window), _PIECE_POINTS)


def _point_cost(lattice: Lattice, n_sums: int) -> float:
    d, window = lattice.d, lattice.window
    return float(_FACTOR * d * window + n_sums * window ** (d - 1) * (_PRODUCT * window + 1))


@dataclass(frozen=True)
class Transform:
    """Sums of exp(-r²) over rows, which are in a tree's order.

    A sweep would pay ``pair_cost`` for each row that it cannot skip at its ``tolerance``.
    """

    rows: Floats
    columns: Columns
    total_weight: float
    widths: Floats
    pair_cost: float
    tolerance: float
    n_threads: int

    def run(self, queries: Floats, error: float) -> tuple[Floats, Floats] | None:
        """The sums, and bounds on their votes' errors; or None if no query is worth a series.

        A bound is within the share ``error`` of the votes, or else infinite.
        """
        found, left = None, np.arange(len(queries))
        for stretch in _STRETCHES if error >= _SMALLEST_ERROR else ():
            lattice = Lattice(self.widths, error, stretch)
            for rows, asked in self._plan(lattice, queries, left, error):
                if found is None:
                    shape = len(queries), self.columns.n_sums
                    found = np.zeros(shape), np.full(len(queries), np.inf)
                with single_threaded_blas():
                    self._sum(lattice, rows, asked, queries, error, *found)
            if found is not None:
                left = np.flatnonzero(np.isinf(found[1]))
        return found

    @cached_property
    def _sample(self) -> KDTree:
        return KDTree(self.rows[_ROW_STRIDE // 2 :: _ROW_STRIDE] / self.widths)

    def _sweep_costs(self, lattice: Lattice, queries: Floats, error: float) -> Floats:
        """What a sweep would pay for each query, or 0 if it is out of the lattice's reach."""
        places = queries / self.widths
        nearest = self._sample.query(places)[0] ** 2
        near = nearest <= 2 * lattice.reach**2 + np.log(error)
        radii = np.sqrt(nearest[near] - np.log(max(self.tolerance, 1e-300)) + _SWEEP_MARGIN)
        counts = np.zeros(len(places))
        counts[near] = self._sample.query_ball_point(places[near], radii, return_length=True) - 1
        return counts * _ROW_STRIDE * self.pair_cost

    def _plan(
        self, lattice: Lattice, queries: Floats, ids: Indices, error: float
    ) -> Iterator[tuple[_Pieces, _Pieces]]:
        """The rows and the queries of each box that pays. The quickest tests come first."""
        n, n_sums, n_columns = len(self.rows), self.columns.n_sums, self.columns.values.shape[1]
        room = max(_BOX_VALUES, self.rows.size + queries.size) / n_sums
        spreading = _CALL + n * (_SORT + _point_cost(lattice, n_columns))
        gathering = _SORT + _point_cost(lattice, n_sums)
        if len(ids) * (n * self.pair_cost - gathering) < spreading:
            return
        longest = _longest_piece(lattice)
        if lattice.window**lattice.d > room or lattice.share(0, longest + n // longest) > error:
            return
        few = queries[ids[(np.arange(_FEW_QUERIES) * _GOLDEN % 1 * len(ids)).astype(np.intp)]]
        gain = np.maximum(self._sweep_costs(lattice, few, error) - gathering, 0).mean()
        if len(ids) * gain < spreading:
            return
        asked = _Pieces.of(queries if len(ids) == len(queries) else queries[ids], lattice)
        asked = _Pieces(ids[asked.order], asked.starts, asked.counts, asked.cells)
        costs = asked.costs(lattice, n_sums)
        inside = abs(asked.cells).max(axis=1) < FARTHEST_CELL - lattice.span
        hopeful = inside & (asked.counts * n * self.pair_cost > costs)
        asked, costs = asked.where(hopeful), costs[hopeful]
        _, first, cell = np.unique(asked.cells, axis=0, return_index=True, return_inverse=True)
        swept = self._sweep_costs(lattice, queries[asked.order[asked.starts[first]]], error)
        gains = swept[cell.ravel()] * asked.counts - costs
        if gains[gains > 0].sum() > n * _SORT:
            rows = _Pieces.of(self.rows, lattice, self.columns.groups)
            yield from self._boxes(lattice, rows, asked.where(gains > 0), gains[gains > 0], room)

    def _boxes(
        self, lattice: Lattice, rows: _Pieces, asked: _Pieces, gains: Floats, room: float
    ) -> Iterator[tuple[_Pieces, _Pieces]]:
        """Halve the queries' box until there is ``room`` for its nodes."""
        checkpoint()
        low, high, span = asked.cells.min(axis=0), asked.cells.max(axis=0), lattice.span
        rows = rows.where(((rows.cells >= low - span) & (rows.cells <= high + span)).all(axis=1))
        n_nodes = np.prod((high - low) * float(lattice.size) + lattice.window)
        if n_nodes > room:
            axis = np.argmax(high - low)
            lower = asked.cells[:, axis] <= (low[axis] + high[axis]) // 2
            for half in lower, ~lower:
                yield from self._boxes(lattice, rows, asked.where(half), gains[half], room)
        elif len(rows.cells):
            spreading = rows.costs(lattice, self.columns.values.shape[1]).sum()
            if gains.sum() > spreading + _NODE * n_nodes * self.columns.n_sums:
                yield rows, asked

    def _threads(self, lattice: Lattice, pieces: _Pieces, n_sums: int) -> int:
        return self.n_threads if pieces.costs(lattice, n_sums).mean() > _THREADED_PIECE else 1

    def _spread(
        self, lattice: Lattice, rows: _Pieces, low: Cells, extent: Cells
    ) -> tuple[Floats, Floats]:
        """A box's nodes for each sum, and the weights of its cells and of those within a span."""
        values, groups, n_groups = self.columns
        shape, n_columns = (extent - 1) * lattice.size + lattice.window, values.shape[1]
        nodes = np.zeros((n_groups, n_columns, *shape))
        corners = (rows.cells - low) * lattice.size
        begins, ends = np.maximum(corners, 0), np.minimum(corners + lattice.window, shape)
        own = np.stack([begins - corners, ends - corners], axis=1).tolist()
        piece_weights = np.empty(len(corners))
        patches: dict[int, Floats] = {}

        def work(block: int) -> None:
            piece = wave[block]
            members = rows.members(piece)
            taken = values.take(members, axis=0)
            piece_weights[piece] = taken[:, 0].sum()
            patches[piece] = lattice.spread(
                self.rows.take(members, axis=0),
                taken,
                rows.cells[piece],
                [*map(slice, *own[piece])],
            )

        # Patches are made a wave at a time, and added in one order whatever thread made them.
        step = max(self.n_threads, _BOX_VALUES // 4 // (n_columns * lattice.window**lattice.d))
        n_threads = self._threads(lattice, rows, n_columns)
        for start in range(0, len(corners), step):
            wave = range(start, min(start + step, len(corners)))
            run_blocks(work, len(wave), n_threads)
            for piece in wave:
                group = 0 if groups is None else groups[rows.order[rows.starts[piece]]]
                nodes[group][(..., *map(slice, begins[piece], ends[piece]))] += patches.pop(piece)
        weights = np.zeros(extent + 2 * lattice.span)
        np.add.at(weights, tuple((rows.cells - low + lattice.span).T), piece_weights)
        return nodes.reshape(-1, *shape), weights

    def _sum(
        self,
        lattice: Lattice,
        rows: _Pieces,
        asked: _Pieces,
        queries: Floats,
        error: float,
        sums: Floats,
        bounds: Floats,
    ) -> None:
        """Write the sums and the bounds of one box's queries."""
        low = asked.cells.min(axis=0)
        places = asked.cells - low
        nodes, weights = self._spread(lattice, rows, low, places.max(axis=0) + 1)
        dropped = lattice.dropped(weights, self.total_weight)[tuple((places + lattice.span).T)]
        # A node is added to by the pieces of the cells whose windows hold it.
        crowd = np.unique(rows.cells, axis=0, return_counts=True)[1]
        crowd = np.sort(crowd)[-((lattice.span + 1) ** lattice.d) :].sum()
        n_additions = int(rows.counts.max() + crowd)

        def work(piece: int) -> None:
            members, corner = asked.members(piece), places[piece] * lattice.size
            patch = nodes[(slice(None), *map(slice, corner, corner + lattice.window))]
            sums[members] = lattice.gather(queries.take(members, axis=0), asked.cells[piece], patch)

        run_blocks(work, len(places), self._threads(lattice, asked, len(nodes)))
        ids = np.concatenate([asked.members(piece) for piece in range(len(places))])
        votes, dropped = self.columns.votes(sums.take(ids, axis=0)), dropped.repeat(asked.counts)
        most = votes + dropped
        bound = dropped + most * lattice.share(np.log(self.total_weight / most), n_additions)
        bounds[ids] = np.where(bound <= error * votes, bound, np.inf)
