"""Training rows in memory."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._data.sparsity import dense, stack_rows
from .._data.spread import extent, mean_and_variance
from .._data.typing import Floats, Indices, Mask, Matrix
from .._engine.tiles.distinct import distinct_rows, row_hashes
from .._operator.operator import KernelOperator
from .._operator.reducing import Accuracy, Advance, BoundedSums
from ..kernels import Gaussian
from ._holdout import Holdout, lowest_hashes
from ._tally import ArrangedRows, VoteTally
from ._votes import Request, Summary, class_totals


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
        self._last: tuple[KernelOperator, ArrangedRows] | None = None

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

    def prepare(self, request: Request, n_threads: int) -> tuple[KernelOperator, ArrangedRows]:
        """The request's operator, and the rows in its order. Those for the last widths are kept."""
        like, arranged = self._last or (None, None)
        operator = KernelOperator(
            request.kernel or request.like or Gaussian(),
            self.X,
            request.bandwidth,
            groups=self._groups,
            like=like,
            nearest=request.kernel is None,
            metric=request.metric,
            all_columns=request.linear or request.loss_gradient is not None,
        )
        if like is None or arranged is None or like.prepared is not operator.prepared:
            self._last = like = arranged = None  # so that two indexes are never held at once
            arranged = ArrangedRows(operator.index(n_threads), self.y, self.weights, self.n_classes)
            self._last = operator, arranged
        return operator, arranged

    def votes(
        self, queries: Matrix, request: Request, n_threads: int, advance: Advance = None
    ) -> BoundedSums:
        queries, (operator, rows) = self._like_rows(queries), self.prepare(request, n_threads)
        sums, *rest = operator.reduce(
            queries,
            VoteTally(rows, request),
            Accuracy(request.distance_error, request.tolerance, request.compensated),
            n_threads,
            multiples=request.multiples,
            keys=self._keys(queries, request.leave_out, rows),
            advance=advance,
        )
        return BoundedSums(sums[..., : self.n_classes] if request.compensated else sums, *rest)

    def vote_blocks(self, queries: Matrix, request: Request, n_threads: int) -> Floats:
        """Every row's vote at each query, in a scale of the query's own."""
        out = self.prepare(request, n_threads)[0].relative_block(
            self._like_rows(queries), n_threads
        )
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
            sums = np.column_stack([self.weights, self.weights[:, None] * self.y]).sum(axis=0)
        count = np.maximum(self.copies, 1).sum()
        moments = mean_and_variance(self.X, self.weights)
        return Summary(count, self.total_weight, sums, *moments, *extent(self.X))

    @cached_property
    def _hashes(self) -> NDArray[np.uint64]:
        return _hash(self.X, self._summary)

    def _keys(self, queries: Matrix, leave_out: Mask | None, rows: ArrangedRows) -> Any:
        """Keys for the rows and the queries, which match where a row is to be left out."""
        if leave_out is None:
            return None
        row_keys = np.full(len(self.y), -1, np.int32)
        query_keys = np.full(len(leave_out), -2, np.int32)
        if not leave_out.any():
            return row_keys, query_keys
        asked = queries[leave_out]
        wanted = np.unique(_hash(asked, self._summary))
        # A table on the hashes' top bits rules out most rows sooner than a search would.
        seen = np.zeros(1 << 20, dtype=bool)
        seen[wanted >> np.uint64(44)] = True
        suspects = np.flatnonzero(seen[self._hashes >> np.uint64(44)])
        keys = distinct_rows(stack_rows([asked, self.X[suspects]]))[1]
        query_keys[leave_out], row_keys[suspects] = np.split(keys, [asked.shape[0]])
        return rows.index.arrange(row_keys), query_keys


def _hash(X: Matrix, whole: Summary) -> NDArray[np.uint64]:
    return row_hashes(X, whole.low, np.where(whole.high > whole.low, whole.high - whole.low, 1))
