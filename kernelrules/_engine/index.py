"""Rows put in the order that a sweep takes them, with a tree where one can skip tiles."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._typing import Floats, Indices, Matrix
from .layout import FEW_FEATURES, Layout, check_range
from .profile import Profile
from .reduction import Reduction
from .source import Source
from .sweep import Sweep
from .table import Table
from .tree import node_boxes, tree_order

_PANEL = 32  # WIDTH in stages.pxd
_LEAF = 96  # a multiple of the source's blocks of 6 rows


class Index:
    """Rows at one bandwidth. Rows of one group stay together within a tile.

    Sweeps number the rows as `arrange` orders them.
    """

    def __init__(
        self, X: Matrix, bandwidth: Floats, groups: NDArray[np.int32] | None, n_threads: int
    ) -> None:
        check_range(X, bandwidth)
        self.bandwidth = bandwidth
        self.has_tree = not sparse.issparse(X) and X.shape[1] <= FEW_FEATURES and len(X) > _LEAF
        self._order, self._groups = None, groups
        self._row_orders: dict[bool, Indices] = {}
        if self.has_tree:
            self._order = tree_order(X, np.arange(len(X)), bandwidth, _LEAF, groups, n_threads)
        self.layout = Layout(self.arrange(X), bandwidth)
        self._boxes: dict[bool, NDArray[Any]] = {}

    def arrange(self, per_row: Any) -> Any:
        """Something with an entry for each given row, in the order of a sweep."""
        return per_row if self._order is None else per_row.take(self._order, axis=0)

    def restore(self, per_column: Floats) -> Floats:
        """A matrix with a column for each row of a sweep, in the order given."""
        return per_column if self._order is None else per_column[:, np.argsort(self._order)]

    def _row_order(self, source: Source) -> Indices:
        """By group, and sparse rows then by length: the CPU guesses where each loop ends."""
        if source.packs_sparse not in self._row_orders:
            keys = np.zeros(source.table.n, np.intp)
            if self._groups is not None:
                keys += self._groups * np.intp(source.table.d + 1)
            if source.packs_sparse:
                keys += np.diff(source.arrays["starts"])
            self._row_orders[source.packs_sparse] = np.argsort(keys, kind="stable")
        return self._row_orders[source.packs_sparse]

    def sweep(
        self,
        source: Source,
        queries: Matrix,
        reduction: Reduction,
        profiles: Sequence[Profile],
        factors: Sequence[float],
        n_threads: int,
        advance: Callable[[int], object] | None = None,
        **options: Any,
    ) -> Sweep:
        """Run a relative `Sweep`, with neighbouring queries in one panel."""
        order = boxes = None
        if self.has_tree:
            ids = np.arange(len(queries))
            order = tree_order(queries, ids, self.bandwidth, _PANEL, None, n_threads)
            if source.single not in self._boxes:
                rows = source.table.matrix if source.exact else source.arrays["values"]
                rows = rows.reshape(source.table.n, -1)
                self._boxes[source.single] = node_boxes(rows, _LEAF)
            boxes = self._boxes[source.single]
        return Sweep(
            source,
            Table(queries),
            reduction,
            profiles,
            factors,
            boxes=boxes,
            leaf_size=_LEAF,
            row_order=None if self.has_tree else self._row_order(source),
            relative=True,
            **options,
        ).run(order, n_threads, advance)
