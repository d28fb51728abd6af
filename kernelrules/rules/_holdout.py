"""The rows that leave-one-out leaves out.

Rows are drawn by a hash of their values. So the sample does not depend on their order, on how
often each is repeated, or on how they are shared out among machines.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._engine.distinct import distinct_rows
from .._sparsity import stack_rows
from .._typing import Floats, Indices, Matrix

#: Data with no more distinct rows than this is discrete if this share has this many copies.
_FEW_ROWS, _HEAVY_SHARE, _HEAVY_COPIES = 128, 0.2, 5
#: Equal targets, which are at most 2 in size, have less variance than this after rounding.
_NO_VARIANCE = 1e-20


def class_quotas(class_weights: Floats, size: int) -> Indices:
    """Distinct rows to draw from each class: its share of ``size``, or an equal share if more."""
    shares = np.maximum(class_weights / class_weights.sum(), 1 / np.count_nonzero(class_weights))
    return np.ceil(size * shares - 1e-6).astype(np.intp)


def lowest_hashes(hashes: NDArray[np.uint64], labels: Indices, quotas: Indices) -> Indices:
    """The rows whose hash is among the ``quotas[label]`` lowest of their class."""
    order = np.argsort(hashes)
    order = order[np.argsort(labels[order], kind="stable")]
    hashes, labels = hashes[order], labels[order]
    rank = np.cumsum(np.r_[0, hashes[1:] != hashes[:-1]])
    rank -= rank[np.searchsorted(labels, np.arange(labels[-1] + 1))][labels]
    return np.sort(order[rank < quotas[labels]])


@dataclass(frozen=True)
class Holdout:
    """Rows with their labels (0 in regression), or with the mean and variance of their targets."""

    X: Matrix
    hashes: NDArray[np.uint64]
    labels: Indices
    weights: Floats  #: of their votes
    copies: Floats  #: their sample weights, without class weights
    targets: Floats
    variances: Floats  #: added over the targets

    def __getitem__(self, rows: Indices | slice) -> "Holdout":
        return Holdout(*(getattr(self, field.name)[rows] for field in fields(self)))

    def merged(self) -> "Holdout":
        """One entry for each distinct row and label, in the order of their hashes."""
        pairs = distinct_rows(self.X)[1] * (self.labels.max() + 1) + self.labels
        _, first, unit = np.unique(pairs, return_index=True, return_inverse=True)
        weights = np.bincount(unit, self.weights).astype(float)
        shares = self.weights / weights[unit]
        means = np.zeros((len(first), self.targets.shape[1]))
        np.add.at(means, unit, shares[:, None] * self.targets)
        squares = self.variances + ((self.targets - means[unit]) ** 2).sum(axis=1)
        return Holdout(
            self.X[first],
            self.hashes[first],
            self.labels[first],
            weights,
            np.bincount(unit, self.copies).astype(float),
            means,
            np.bincount(unit, shares * squares).astype(float),
        )[np.argsort(self.hashes[first], kind="stable")]

    @staticmethod
    def merge(parts: Sequence["Holdout"], quotas: Indices) -> "Holdout":
        """The holdout of several sets of rows together."""
        columns = [[getattr(part, field.name) for part in parts] for field in fields(Holdout)]
        whole = Holdout(*map(stack_rows, columns))
        return whole[lowest_hashes(whole.hashes, whole.labels, quotas)].merged()

    def units(self, as_table: bool = False) -> Floats:
        """The vote of one copy of each entry, or 0 where the whole row is left out together.

        A row's other copies may vote for it only in discrete data, where a query will equal a
        training row. That is taken to be so for a few much repeated rows. With ``as_table`` it is
        so for any number, if their values are discrete and they repeat unevenly.
        """
        row = distinct_rows(self.X)[1]
        copies, counted = np.bincount(row, self.copies), (self.copies % 1 == 0).all()
        few, unit = len(copies) <= _FEW_ROWS, 1.0
        if as_table:
            if not few:  # A factor that all rows share says nothing about the queries.
                unit = np.gcd.reduce(_integers(self.copies)) if counted else copies.min()
            repeated = copies >= 2 * unit
            discrete = 2 * copies[repeated].sum() >= copies.sum() and self._has_levels()
        else:
            # Fractional weights count as copies only if some row has been seen with two targets.
            varied = len(copies) < len(row) or self.variances.max() > _NO_VARIANCE
            repeated = copies >= _HEAVY_COPIES
            discrete = few and repeated.mean() >= _HEAVY_SHARE and (counted or varied)
        return self.weights / np.maximum(self.copies / unit, 1) * (repeated[row] & discrete)

    def _has_levels(self) -> bool:
        """Whether the values are whole numbers, or are mostly shared among the rows."""
        values = self.X.data if sparse.issparse(self.X) else self.X
        return bool((values % 1 == 0).all() or 2 * len(np.unique(values)) <= values.size)


def _integers(copies: Floats) -> NDArray[np.int64]:
    return np.minimum(copies, 2.0**62).astype(np.int64)
