"""Rows put in the order that a sweep takes them, with a tree where one can skip tiles."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..._data.typing import Floats, Indices, Matrix
from ..tiles.distance import EUCLIDEAN, Distance
from ..tiles.layout import FEW_FEATURES, Layout, check_range
from ..tiles.packed_rows import PackedRows
from ..tiles.profile import Profile
from ..tiles.reduction import Reduction
from ..tiles.row_view import RowView
from ..tiles.sweep import Sweep
from .sketch import FEWEST_FEATURES, MOST_FEATURES, Sketch, leading_axes
from .tree import node_boxes, tree_order

_PANEL = 32  # WIDTH in stages.pxd
_LEAF = 96  # a multiple of the source's blocks of 6 rows
#: A sketch costs as much to make as about 100 queries do.
_FEWEST_QUERIES_TO_SKETCH, _FEWEST_ROWS_TO_SKETCH = 256, 2000
#: Finding its axes takes a millisecond, and a sweep of this many multiply-adds about ten.
_LEAST_WORK_TO_SKETCH = 5e8


class Index:
    """Rows at one bandwidth. Rows of one group stay together within a tile.

    Sweeps number the rows as `arrange` orders them.
    """

    def __init__(
        self,
        X: Matrix,
        bandwidth: Floats,
        groups: NDArray[np.int32] | None,
        n_threads: int,
        distance: Distance = EUCLIDEAN,
    ) -> None:
        check_range(X, bandwidth)
        self.bandwidth = bandwidth
        n, d = X.shape
        self._order, self._groups = None, groups
        self._row_orders: dict[bool, Indices] = {}
        if not sparse.issparse(X) and d <= FEW_FEATURES and n > _LEAF and not distance.needs_origin:
            self._order = _tree_order(X, bandwidth, _LEAF, groups, n_threads)
        self.layout = Layout(self.arrange(X), bandwidth, distance)
        self._boxes: dict[tuple[bool, bool], NDArray[Any]] = {}
        self._may_sketch = (
            self.layout.method == "products"
            and self.layout.is_euclidean
            and FEWEST_FEATURES <= d <= MOST_FEATURES
            and n >= _FEWEST_ROWS_TO_SKETCH
        )
        self._sketches: list[tuple[Sketch, Indices, NDArray[Any]] | None] = []

    def arrange(self, per_row: Any) -> Any:
        """Something with an entry for each given row, in the order of a sweep."""
        return per_row if self._order is None else per_row.take(self._order, axis=0)

    def restore(self, per_column: Floats) -> Floats:
        """A matrix with a column for each row of a sweep, in the order given."""
        return per_column if self._order is None else per_column[:, np.argsort(self._order)]

    def _row_order(self, source: PackedRows) -> Indices:
        """By group, and sparse rows then by length: the CPU guesses where each loop ends."""
        if source.packs_sparse not in self._row_orders:
            keys = np.zeros(source.view.n, np.intp)
            if self._groups is not None:
                keys += self._groups * np.intp(source.view.d + 1)
            if source.packs_sparse:
                keys += np.diff(source.arrays["starts"])
            self._row_orders[source.packs_sparse] = np.argsort(keys, kind="stable")
        return self._row_orders[source.packs_sparse]

    def _sketch(self, n_threads: int) -> tuple[Sketch, Indices, NDArray[Any]] | None:
        """A sketch with its tree's order and boxes, if the rows lie near a subspace."""
        if not self._sketches:
            rows, found = self.layout.source(True, n_threads), None
            if (axes := leading_axes(rows)) is not None:
                sketch = Sketch(rows, axes, n_threads)
                places = sketch.source.view.matrix
                order = _tree_order(places, 1.0, _LEAF, self._groups, n_threads)
                found = sketch, order, node_boxes(places.take(order, 0).astype(np.float32), _LEAF)
            self._sketches.append(found)
        return self._sketches[0]

    def sweep(
        self,
        source: PackedRows,
        queries: Matrix,
        reduction: Reduction,
        profiles: Sequence[Profile],
        factors: Sequence[float],
        n_threads: int,
        advance: Callable[[int], object] | None = None,
        *,
        local: bool = False,
        **options: Any,
    ) -> Sweep:
        """Run a relative `Sweep`, with neighbouring queries in one panel.

        ``local`` says that most rows are likely to be out of reach, so that a sketch may pay.
        """
        view, order = RowView(queries), None
        local = local and self._may_sketch and view.n >= _FEWEST_QUERIES_TO_SKETCH
        local = local and view.n * view.d * source.view.n >= _LEAST_WORK_TO_SKETCH
        if self._order is not None:
            order = _tree_order(queries, self.bandwidth, _PANEL, None, n_threads)
            if (key := (source.float32, source.exact)) not in self._boxes:
                rows = source.view.matrix if source.exact else source.arrays["values"]
                self._boxes[key] = node_boxes(rows.reshape(source.view.n, -1), _LEAF)
            options["boxes"] = self._boxes[key]
        elif local and (sketched := self._sketch(n_threads)):
            sketch, options["row_order"], options["boxes"] = sketched
            asked = self.layout.source_of(view, "products", True, n_threads)
            places, margins = sketch.project(asked, n_threads)
            options["sketch"] = sketch.source, places, margins
            order = _tree_order(places.matrix, 1.0, _PANEL, None, n_threads)
        else:
            options["row_order"] = self._row_order(source)
            if not view.is_sparse:
                order = _tree_order(queries, self.bandwidth, _PANEL, None, n_threads)
        return Sweep(
            source, view, reduction, profiles, factors, leaf_size=_LEAF, relative=True, **options
        ).run(order, n_threads, advance)


def _tree_order(
    X: Floats,
    bandwidth: float | Floats,
    leaf: int,
    groups: NDArray[np.int32] | None,
    n_threads: int,
) -> Indices:
    if len(X) <= leaf and groups is None:
        return np.arange(len(X))
    widths = np.broadcast_to(bandwidth, X.shape[1])
    return tree_order(X, np.arange(len(X)), widths, leaf, groups, n_threads)
