"""The rows that leave-one-out leaves out.

Rows are drawn by a hash of their values. So the sample does not depend on their order, on how
often each is repeated, or on how they are shared out among machines.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray
from scipy import special

from .._data.sparsity import stack_rows
from .._data.typing import Floats, Indices, Mask, Matrix
from .._engine.tiles.distinct import distinct_rows

#: Data with no more distinct rows than this is discrete if this share has this many copies.
_FEW_ROWS, _HEAVY_SHARE, _HEAVY_COPIES = 128, 0.2, 5
#: Rows repeat of their own accord if this share have two targets. Chance meetings give fewer.
_MIXED_SHARE = 0.1
#: Quantiles of one observation's copies. A heavy one is left out, since those rule a weighted loss.
_LIGHT_AND_HEAVY = (0.1, 0.9)
#: The mean number of copies of the observation that a row of a bootstrap comes from.
_BOOTSTRAP_COPIES = 2
#: In a table, repeated rows hold this share of the copies. In a bootstrap they hold 63%.
_REPEATED_SHARE = 0.75
#: A draw with this many copies to a row has missed under 0.1% of the rows.
_FULL_DRAW = 7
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

    def units(self, on_lattice: Callable[[], bool], as_table: bool = False) -> Floats:
        """The vote of one observation of each entry, or 0 where the whole row is left out.

        A row's copies may vote for it only if they are separate observations, so that a query will
        equal a training row too. Resampling and survey weights make copies as well, so that needs
        evidence: rows seen with two targets, a filled lattice, or the counts of a plain draw.

        It is acted on at once for a few much repeated rows, and with ``as_table`` for any number.
        Few rows then need no evidence.
        """
        row = distinct_rows(self.X)[1]
        copies, counted = np.bincount(row, self.copies), (self.copies % 1 == 0).all()
        mixed = (np.bincount(row) > 1) | (np.bincount(row, self.variances) > _NO_VARIANCE)
        varied, single = mixed.mean() >= _MIXED_SHARE, self._single(row, mixed)
        few, unit = len(copies) <= _FEW_ROWS, 1.0
        if as_table:
            if not few:  # A factor that all rows share says nothing about the queries.
                unit = np.gcd.reduce(_integers(self.copies)) if counted else copies.min()
            repeated = copies >= 2 * unit
            discrete = copies[repeated].sum() >= _REPEATED_SHARE * copies.sum() and (
                varied or (counted and (few or _like_a_draw(copies / unit))) or on_lattice()
            )
        else:
            repeated = copies >= _HEAVY_COPIES
            measured = self.targets.size and single.mean() > 0.5
            discrete = few and repeated.mean() >= _HEAVY_SHARE and not measured
            discrete = discrete and (varied or (counted and on_lattice()))
        # A rare label is one observation only where rows have few, so that some have one label.
        telling = self.targets.size or (as_table and mixed.mean() <= 1 - _MIXED_SHARE)
        if telling and mixed.any() and single.any():
            light, heavy = np.quantile(self.copies[single], _LIGHT_AND_HEAVY, method="lower")
            if mixed.mean() > 0.5:  # In a full table, weights of w make the variance w means.
                heavy = min(heavy, copies.var() / copies.mean())
                if light == unit and not self.targets.size:  # counts, or at worst a bootstrap's
                    heavy = min(heavy, _BOOTSTRAP_COPIES * unit)
            unit = max(unit, heavy)
        repeated &= copies > unit
        return self.weights / np.maximum(self.copies / unit, 1) * (repeated[row] & discrete)

    def _single(self, row: Indices, mixed: Mask) -> Mask:
        """The entries most likely to be one observation, however many copies they have.

        They have a target that no other row has, or a label that their row's others outnumber.
        """
        if self.targets.size:
            target = distinct_rows(self.targets.round(12))[1]
            return ~mixed[row] & (np.bincount(target)[target] == 1)
        return 2 * self.copies <= np.bincount(row, self.copies)[row]


def _like_a_draw(counts: Floats) -> bool:
    """Whether high counts have Poisson's variance and quantiles, within four standard errors.

    The variance alone would pass survey weights that are spread evenly from 5 to 15.
    """
    n, mean = len(counts), counts.mean()
    if mean < _FULL_DRAW or abs(counts.var() / mean - 1) > 4 * np.sqrt(2 / n):
        return False
    values, rows = np.unique(counts, return_counts=True)
    expected = special.pdtr(values, mean)
    # One row more, for the far tails, where an error is far from normal.
    allowed = 4 * np.sqrt(expected * (1 - expected) / n) + 1 / n
    return bool((abs(rows.cumsum() / n - expected) <= allowed).all())


def _integers(copies: Floats) -> NDArray[np.int64]:
    return np.minimum(copies, 2.0**62).astype(np.int64)
