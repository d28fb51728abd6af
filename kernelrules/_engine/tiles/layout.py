"""Choose how tiles of distances are made from a set of rows, and keep the sources for it."""

from typing import Any

import numpy as np
from scipy import sparse

from ..._data.size import largest_size
from ..._data.typing import Floats, Matrix
from .distance import EUCLIDEAN, Distance
from .packed_rows import PackedRows
from .row_view import RowView

#: Up to this many features, differences cost little more than a product, and lose no digits.
FEW_FEATURES = 24
#: From this many, a product is quicker by enough to be tried first where digits can be spared.
_PRODUCTS_PAY = 8
#: A sparse product loads an operand for each multiply-add, so it wins below this density.
_SPARSE_DENSITY = 0.25
#: Rows that stand for all in choosing the centre. The choice affects speed only.
_CENTRE_SAMPLE = 127
#: Few, wide rows take longer to sort than to use. Past this many values, one row in 16 will do.
_CENTRE_VALUES, _LEAST_CENTRE_SAMPLE = 1 << 12, 9
#: Past this many bandwidths, a squared distance could overflow.
_WIDEST_RANGE = 1e140


def _centre(X: Matrix, at_origin: bool) -> tuple[Floats, float]:
    """Each feature's median, and the share of values that differ from it, from a sample.

    Outliers do not move a median, and one-hot columns are zero at it however they are scaled.
    """
    n, d = X.shape
    count = min(n, _CENTRE_SAMPLE, max(_LEAST_CENTRE_SAMPLE, n // 16, _CENTRE_VALUES // max(d, 1)))
    sample = X if count == n else X[np.arange(count) * (n - 1) // (count - 1)]
    centre = np.zeros(d)
    full: Any = slice(None)
    if sparse.issparse(X):
        full = np.flatnonzero(2 * np.bincount(sample.indices, minlength=d) > count)
        sample = sample[:, full].toarray() if len(full) else np.empty((count, 0))
    centre[full] = 0 if at_origin else np.sort(sample.T, axis=1)[:, count // 2]
    return centre, np.count_nonzero(sample != centre[full]) / max(1, sample.size)


def check_range(X: Matrix, bandwidth: Floats) -> None:
    """Refuse rows so many bandwidths from the origin that squared distances would overflow."""
    if largest_size(X.data if sparse.issparse(X) else X) / _WIDEST_RANGE <= bandwidth.min():
        return
    top = abs(X).max(axis=0)
    top = np.ravel(top.toarray() if sparse.issparse(X) else top)
    feature = int(np.argmax(top / bandwidth))
    if top[feature] > _WIDEST_RANGE * bandwidth[feature]:
        raise ValueError(
            f"Feature {feature} holds a value of size {top[feature]:.3g}, which is more than "
            f"{_WIDEST_RANGE:g} times its bandwidth of {bandwidth[feature]:.3g}. Use a wider "
            "kernel, or drop that value."
        )


def is_exact(method: str, float32: bool) -> bool:
    return method == "exact" or (method == "differences" and not float32)


class Layout:
    """Rows at one bandwidth. Each source is made when it is first asked for."""

    def __init__(
        self, X: Matrix, bandwidth: float | Floats, distance: Distance = EUCLIDEAN
    ) -> None:
        self.view, self.distance, self.is_euclidean = RowView(X), distance, distance == EUCLIDEAN
        self.bandwidth = np.array(np.broadcast_to(bandwidth, X.shape[1]), dtype=np.float64)
        self.centre, density = _centre(X, distance.needs_origin)
        # Only squares come from a product. Few features are packed only where float32 has a bound.
        squares = distance.measure == "squares"
        packs = squares and distance.finish in (None, "cosine")
        if distance.measure in ("largest", "bits"):
            self.method = "exact"
        elif sparse.issparse(X) or (X.shape[1] > FEW_FEATURES and density < _SPARSE_DENSITY):
            self.method = "sparse products"
        elif X.shape[1] <= FEW_FEATURES:
            self.method = "differences" if packs else "exact"
        else:
            self.method = "products" if squares else "exact"
        self._sources: dict[tuple[str, bool], PackedRows] = {}
        #: From the quickest to ``method``, each with the share of an allowed error that it gets.
        #: One that loses digits must leave some over: its bound would unsettle more queries.
        self.methods = [(self.method, 1.0)]
        if self.method == "differences" and X.shape[1] >= _PRODUCTS_PAY:
            self.methods.insert(0, ("products", 0.05))

    def errors(
        self, queries: RowView, float32: bool, n_threads: int, method: str
    ) -> tuple[Floats, Floats]:
        """A source's bounds. A dense one's do not depend on its rows, so it need not be made."""
        if method == "sparse products" or (method, float32) in self._sources:
            source = self.source(float32, n_threads, method)
        else:
            source = self.source_of(RowView(self.view.matrix[:1]), method, float32, 1)
        return source.errors(queries, n_threads)

    @property
    def exact(self) -> PackedRows:
        return self.source(False, 1, "exact")

    def source(self, float32: bool, n_threads: int = 1, method: str | None = None) -> PackedRows:
        """The source in float32 or float64. Either may turn out to be the exact one."""
        key = method or self.method, float32
        if is_exact(*key):
            key = "exact", False
        # No lock, which a fork could catch held: at worst two threads make the same source.
        if key not in self._sources:
            self._sources[key] = self.source_of(self.view, *key, n_threads)
        return self._sources[key]

    def source_of(self, view: RowView, method: str, float32: bool, n_threads: int) -> PackedRows:
        """Any rows, centred and scaled as these are."""
        return PackedRows(
            view,
            method,
            self.bandwidth,
            self.centre,
            float32=float32,
            n_threads=n_threads,
            distance=self.distance,
        )
