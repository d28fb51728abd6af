"""What a fitted rule can tell of its votes: each row's share, and how local they are."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from .._data.memory_guard import check_fits_in_memory
from .._data.typing import Floats, Mask, Matrix
from .._data.validation import (
    LARGEST_VALUE,
    check_number,
)
from .._operator.metrics import METRICS
from .._parallel.threads import progress_bar, thread_count
from ..kernels._program import describe
from ._base import KernelRule
from ._diagnosis import Diagnosis
from ._training import TrainingSet

_WEIGHTS_PER_BLOCK = 1 << 22


class ExplainedRule(KernelRule):
    """A rule whose votes can be looked at, row by row."""

    def _rows_in_memory(self, what: str) -> TrainingSet:
        if not isinstance(self._rows, TrainingSet):
            raise TypeError(
                f"{what} needs the training rows, and this {type(self).__name__} only refers to "
                f"Dask arrays. Fit kernelrules.{type(self).__name__} on rows in memory for that."
            )
        return self._rows

    def _weight_blocks(self, X: Matrix, stand_ins: bool) -> Iterator[tuple[Floats, Mask]]:
        """The W of each voting row for a few queries at a time, and which windows are empty."""
        rows = self._rows_in_memory("Listing each row's vote, as vote_weights and diagnose do,")
        n_threads = thread_count(self.n_jobs)
        step = max(1, min(_WEIGHTS_PER_BLOCK // len(rows.y), 4096))
        with progress_bar(self._label("vote weights"), X.shape[0], unit="row") as bar:
            for start in range(0, X.shape[0], step):
                queries = X[start : start + step]
                votes = rows.vote_blocks(queries, self._request(), n_threads)
                empty = votes.sum(axis=1) == 0
                if stand_ins and empty.any() and self.empty_window == "prior":
                    votes[empty] = rows.weights
                elif stand_ins and empty.any() and self.empty_window == "nearest":
                    votes[empty] = rows.vote_blocks(
                        queries[empty], self._nearest_request, n_threads
                    )
                totals = votes.sum(axis=1, keepdims=True)
                votes /= np.where(totals != 0, totals, 1)
                yield votes, empty
                bar.update(len(votes))

    def vote_weights(self, X: ArrayLike, top: int | None = None) -> sparse.csr_array:
        """Each training row's share W of the votes at each query.

        Where a window is empty, the weights are those that ``empty_window`` implies: the nearest
        rows', all rows' for "prior", and none for "first". With ``degree=1`` they are the weights
        with which the plane is fitted, so ``W @ y`` is still the estimate of degree 0.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)
        top : int, default=None
            Keep only this many of each query's largest weights, as they are. Among equal
            weights, the earlier rows are kept.

        Returns
        -------
        scipy.sparse.csr_array of shape (n_queries, n_training_rows)
            Columns are the rows given to ``fit``, in that order.
        """
        X = self._queries(X)
        if top is not None:
            check_number("top", top, 1, integer=True)
        blocks, n_empty, n_done, n_stored = [], 0, 0, 0
        for weights, empty in self._weight_blocks(X, stand_ins=True):
            if top is not None and top < weights.shape[1]:
                least = np.partition(weights, -top, axis=1)[:, -top, None]
                ties = weights == least
                room = top - (weights > least).sum(axis=1, keepdims=True)
                weights *= (weights > least) | (ties & (ties.cumsum(axis=1) <= room))
            blocks.append(sparse.csr_array(weights))
            n_empty, n_done = n_empty + int(empty.sum()), n_done + len(weights)
            n_stored += blocks[-1].nnz
            check_fits_in_memory(
                f"The vote weights of {X.shape[0]:,} queries",
                2 * 12 * n_stored / n_done * X.shape[0],  # the blocks, and then the whole
                "Pass top=, or fewer queries at a time.",
                held=12 * n_stored,
            )
        self._refuse_empty(n_empty, X.shape[0])
        found = sparse.vstack(blocks, format="csr")
        columns = np.flatnonzero(self._voting).astype(found.indices.dtype)[found.indices]
        return sparse.csr_array(
            (found.data, columns, found.indptr), shape=(X.shape[0], len(self._voting))
        )

    def diagnose(self, X: ArrayLike) -> Diagnosis:
        """Report how local the rule is at the queries X.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)
            Use rows that were not in ``fit``: a training row is its own neighbour.

        Returns
        -------
        report
            It prints as a few lines, and has ``empty_share``, ``effective_neighbours`` (the
            median of 1 / sum(W ** 2)), ``alpha`` (that, as a share of the rows), ``span`` and
            ``span_per_feature`` (how much of the data's range a window covers), and
            ``uniform_span``, which is ``alpha ** (1 / d)``.
        """
        X = self._queries(X)
        squares = np.concatenate(
            [np.einsum("qi,qi->q", W, W)[~empty] for W, empty in self._weight_blocks(X, False)]
        )
        neighbours = float(np.median(1 / squares)) if len(squares) else 0.0
        summary = self._rows.summary()
        ranges = summary.high - summary.low
        program = describe(self.kernel_)
        diameter = 2 * self._widths * program.natural_width(len(ranges))
        diameter = np.minimum(diameter * program.stretch(len(ranges)), LARGEST_VALUE)
        if (metric := METRICS[self._metric]).one_width and metric.finish != "arc":
            ranges = np.where(ranges > 0, metric.diameter or 0, 0)
        spans = diameter / np.maximum(ranges, diameter)
        varying = spans[ranges > 0]
        return Diagnosis(
            X.shape[0],
            1 - len(squares) / X.shape[0],
            neighbours,
            neighbours / int(self._voting.sum()),
            self._nonempty.spread_out(spans),
            float(np.exp(np.log(varying).mean())) if len(varying) else 1.0,
            len(varying),
        )
