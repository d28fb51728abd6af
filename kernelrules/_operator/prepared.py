"""An operator's rows in the forms that the engine takes, each made when it is first asked for."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._data.nonempty import NonemptyColumns
from .._data.sparsity import are_binary, compressed
from .._data.typing import Floats, Matrix
from .._engine.pruning.index import Index
from .._engine.tiles.distance import Distance, as_bits
from .._engine.tiles.layout import Layout, check_range
from .._engine.tiles.packed_rows import PackedRows
from .._engine.tiles.row_view import RowView
from .metrics import Metric

#: Counting bits costs the same for a 0 as for a 1, so below this density a sparse sum is quicker.
_BITS_DENSITY = 0.2
#: Fewer features than this are no quicker in a word than side by side.
_FEWEST_BITS = 12
#: Below this, as in fingerprints, a panel of dense rows is mostly zeros that crowd the cache.
_SPARSE_DENSITY = 1 / 16
_DENSITY_SAMPLE = 256
#: Rows within this many doublings of 1 have squares far inside the range of a float64.
ORDINARY_DOUBLINGS = 100


class PreparedRows:
    """Rows under a metric, at its ``widths``. `index` keeps each of the ``groups`` together.

    If they ``may_narrow``, hashed rows lose their empty columns.
    """

    def __init__(
        self,
        rows: Matrix,
        metric: Metric,
        widths: float | Floats,
        groups: NDArray[np.int32] | None,
        may_narrow: bool,
    ) -> None:
        self.rows, self.metric, self.widths, self._groups = rows, metric, widths, groups
        self.may_narrow = may_narrow
        self._layouts: dict[tuple[bool, bool], Layout] = {}
        self._index: Index | None = None
        #: The last operator of the radial part of a sum, which has prepared these rows for itself.
        self.radial_part: Any = None

    def serves(self, metric: Metric, widths: float | Floats, may_narrow: bool) -> bool:
        are_numbers = isinstance(widths, float) and isinstance(self.widths, float)
        same = widths == self.widths if are_numbers else np.array_equal(widths, self.widths)
        return bool(same and metric == self.metric and may_narrow == self.may_narrow)

    def index(self, X: Matrix | None, n_threads: int) -> tuple[Index, Matrix]:
        """The rows in the order of a sweep that skips, and the queries X in their form."""
        bits = self.metric.finish == "jaccard" and self._suit_bits
        if self._index is None:
            rows, widths, distance = self._form(bits, False)
            self._index = Index(rows, widths, self._groups, n_threads, distance)
        return self._index, X if X is None else self._queries(X, self._index.layout, bits, False)

    def layout(self, X: Matrix | None = None) -> tuple[Layout, Matrix]:
        """The rows in their own order, and the queries X in their form."""
        bits = self._counts_bits and (X is None or are_binary(X))
        as_sparse = not bits and (sparse.issparse(X) or self._are_sparse)
        if (bits, as_sparse) not in self._layouts:
            rows, widths, distance = self._form(bits, as_sparse)
            check_range(rows, widths)
            self._layouts[bits, as_sparse] = Layout(rows, widths, distance)
        layout = self._layouts[bits, as_sparse]
        return layout, X if X is None else self._queries(X, layout, bits, as_sparse)

    @cached_property
    def for_dot_products(self) -> PackedRows:
        return PackedRows(RowView(self.rows), "products", 1.0, dot=True)

    @cached_property
    def _density(self) -> float:
        sample = self.rows[:: 1 + self.rows.shape[0] // _DENSITY_SAMPLE]
        return float((sample != 0).sum() / max(1, np.prod(sample.shape, dtype=float)))

    @cached_property
    def _are_sparse(self) -> bool:
        is_similarity = self.metric.name == "similarity"
        return sparse.issparse(self.rows) or (is_similarity and self._density < _SPARSE_DENSITY)

    @property
    def _suit_bits(self) -> bool:
        return bool(self.rows.shape[1] >= _FEWEST_BITS and self._density >= _BITS_DENSITY)

    @property
    def _may_be_bits(self) -> bool:
        return self.metric.name in ("similarity", "jaccard") and self._suit_bits

    @cached_property
    def _counts_bits(self) -> bool:
        """On rows of 0 and 1, a similarity's measure is the count of the bits that differ."""
        return self.metric.name == "similarity" and self._suit_bits and are_binary(self.rows)

    @cached_property
    def _factor(self) -> float:
        """A power of two that brings extreme rows near 1. It changes no ratio."""
        values = self.rows.data if sparse.issparse(self.rows) else self.rows
        exponent = np.frexp(max(values.max(initial=0), -values.min(initial=0)))[1]
        return 2.0 ** -max(int(exponent), -1000) if abs(exponent) > ORDINARY_DOUBLINGS else 1.0

    def _queries(self, X: Matrix, layout: Layout, bits: bool, as_sparse: bool) -> Matrix:
        X = self._mapped(X, True, bits, as_sparse)
        check_range(X, layout.bandwidth)
        return X

    def _mapped(self, X: Matrix, are_queries: bool, bits: bool, as_sparse: bool) -> Matrix:
        if bits:
            X = as_bits(X)
        elif self.metric.finish == "jaccard":
            X = (X != 0).astype(np.float64)
        elif self.metric.finish == "ratio" and self._factor != 1:
            X = X * self._factor
        X = self.metric.mapped(compressed(X) if as_sparse else X, self.rows, are_queries)
        if not are_queries:
            allowed = self.may_narrow and not self._may_be_bits
            self._nonempty = NonemptyColumns(X, allowed, exact=True)
        if self._nonempty.columns is None:
            return X
        each = np.ndim(self.widths) and not self.metric.one_width
        return self._nonempty.narrow(X, self.metric.measure, self.widths if each else None)

    def _form(self, bits: bool, as_sparse: bool) -> tuple[Matrix, Floats, Distance]:
        metric, first = self.metric, float(np.ravel(self.widths)[0])
        X = self._mapped(self.rows, False, bits, as_sparse)
        distance = Distance("bits" if bits else metric.measure, metric.finish)
        if metric.one_width:
            return X, np.ones(X.shape[1]), distance._replace(width=first)
        widths: Any = first if bits else self.widths
        widths = self._nonempty.narrow_widths(widths) if np.ndim(widths) else widths
        return X, np.broadcast_to(widths, X.shape[1]), distance
