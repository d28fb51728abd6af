"""Training rows in memory."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._engine.distinct import distinct_rows, row_hashes
from .._engine.index import Index
from .._engine.layout import check_range
from .._engine.reduction import Store
from .._shape import Shape
from .._sparsity import dense, stack_rows
from .._spread import extent, mean_and_variance
from .._typing import Floats, Indices, Mask, Matrix
from ..kernels import Kernel
from ._ballot import Ballot, engine_profile
from ._holdout import Holdout, lowest_hashes
from ._votes import Advance, Request, Summary, Votes, class_totals

#: Smaller weights, times small kernel values, would be subnormal in float32.
_SINGLE_WEIGHT = 1e-8


class TrainingSet:
    """Rows with positive vote ``weights`` below 2, and sample weights ``copies``.

    ``y`` holds labels below ``n_classes``. With ``n_classes=0`` it is a matrix of targets, of
    size at most 2.
    """

    def __init__(
        self, X: Matrix, y: NDArray[Any], weights: Floats, copies: Floats, n_classes: int
    ) -> None:
        self.X, self.y, self.weights, self.copies = X, y, weights, copies
        self.n_classes, self.total_weight = n_classes, float(weights.sum())
        self._groups = y.astype(np.int32, copy=False) if n_classes else None
        self._arranged: tuple[Index, dict[Any, Any]] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """Without its caches, for a cluster that moves it or spills it to disk."""
        return TrainingSet, (self.X, self.y, self.weights, self.copies, self.n_classes)

    def summary(self) -> Summary:
        return self._summary

    def holdout(self, whole: Summary, quotas: Indices) -> Holdout:
        """These rows' part of the holdout of all rows, which ``whole`` summarises."""
        n = len(self.y)
        hashes = self._hashes if whole is vars(self).get("_summary") else _hash(self.X, whole)
        labels = self.y.astype(np.intp) if self.n_classes else np.zeros(n, np.intp)
        targets = np.empty((n, 0)) if self.n_classes else self.y
        rows = Holdout(self.X, hashes, labels, self.weights, self.copies, targets, np.zeros(n))
        return rows[lowest_hashes(hashes, labels, quotas)].merged()

    def index(self, bandwidth: Floats, n_threads: int) -> tuple[Index, dict[Any, Any]]:
        """The index for a bandwidth, and a cache of arrays in its order. The last one is kept."""
        arranged = self._arranged
        if arranged is None or not np.array_equal(arranged[0].bandwidth, bandwidth):
            arranged = self._arranged = None
            index = Index(self.X, bandwidth, self._groups, n_threads)
            groups = None if self._groups is None else index.arrange(self._groups)
            arranged = self._arranged = index, {"groups": groups}
        return arranged

    def votes(
        self, queries: Matrix, request: Request, n_threads: int, advance: Advance = None
    ) -> Votes:
        queries = self._like_rows(queries)
        shape = None if request.kernel is None else Shape(request.kernel)
        bandwidth = request.bandwidth * (shape.width if shape else 1)
        check_range(queries, bandwidth)
        index, cache = self.index(bandwidth, n_threads)
        ballot = Ballot(self, index, cache, shape, request, n_threads, advance)
        return ballot.count(queries, self._keys(queries, request.leave_out, index))

    def vote_blocks(
        self, queries: Matrix, kernel: Kernel | None, bandwidth: Floats, n_threads: int
    ) -> Floats:
        """Every row's vote at each query, in a scale of the query's own."""
        queries, shape = self._like_rows(queries), None if kernel is None else Shape(kernel)
        bandwidth = bandwidth * (shape.width if shape else 1)
        check_range(queries, bandwidth)
        index, _ = self.index(bandwidth, n_threads)
        profile = engine_profile(shape, index, queries)
        profile = shape and shape.without_underflow or profile
        out = np.zeros((queries.shape[0], len(self.y)))
        source = index.layout.exact
        index.sweep(source, queries, Store(out), [profile], [1], n_threads, repair_edge=True)
        out = index.restore(out)
        out *= self.weights
        return out

    def _like_rows(self, queries: Matrix) -> Matrix:
        if sparse.issparse(self.X):
            return sparse.csr_array(queries)
        return dense(queries)

    @cached_property
    def _summary(self) -> Summary:
        if self.n_classes:
            sums = class_totals(self.y, self.weights, self.n_classes)
        else:
            sums = self.values.sum(axis=0)
        count = np.maximum(self.copies, 1).sum()
        moments = mean_and_variance(self.X, self.weights)
        return Summary(count, self.total_weight, sums, *moments, *extent(self.X))

    @cached_property
    def values(self) -> Floats:
        """What each row adds to the sums, for each unit of kernel value."""
        weights = self.weights[:, None]
        return weights if self.n_classes else np.hstack([weights, weights * self.y])

    @cached_property
    def takes_single(self) -> bool:
        """Whether float32 has the range for these weights."""
        return bool(self.weights.min() >= _SINGLE_WEIGHT)

    @cached_property
    def counts_exactly(self) -> bool:
        """Whether the weights are so round that even float32 adds a tile's without error."""
        units = self.weights * 2**15
        return bool(self.n_classes and (units == np.rint(units)).all())

    @cached_property
    def _hashes(self) -> NDArray[np.uint64]:
        return _hash(self.X, self._summary)

    def _keys(self, queries: Matrix, leave_out: Mask | None, index: Index) -> Any:
        """Keys for the rows and the queries, which match where a row is to be left out."""
        if leave_out is None or not leave_out.any():
            return None
        asked = queries[leave_out]
        wanted = np.unique(_hash(asked, self._summary))
        # A table on the hashes' top bits rules out most rows sooner than a search would.
        seen = np.zeros(1 << 20, dtype=bool)
        seen[wanted >> np.uint64(44)] = True
        suspects = np.flatnonzero(seen[self._hashes >> np.uint64(44)])
        keys = distinct_rows(stack_rows([asked, self.X[suspects]]))[1]
        row_keys = np.full(len(self.y), -1, np.int32)
        query_keys = np.full(len(leave_out), -2, np.int32)
        query_keys[leave_out], row_keys[suspects] = np.split(keys, [asked.shape[0]])
        return index.arrange(row_keys), query_keys


def _hash(X: Matrix, whole: Summary) -> NDArray[np.uint64]:
    return row_hashes(X, whole.low, np.where(whole.high > whole.low, whole.high - whole.low, 1))
