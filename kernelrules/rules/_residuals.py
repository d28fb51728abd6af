"""Each training row's residual under the rule that has not seen it.

Copies of one row and target may be a weight or a resampling, so they leave together. Other targets
at the same row are separate observations, and stay. Where a target recurs at other rows, as a count
does, its copies are separate too, and only as many leave as the row's rarest target has.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._data.typing import Floats, Indices, Mask
from .._engine.tiles.distinct import distinct_rows
from .._parallel.threads import progress_bar, single_threaded_blas
from ..kernels._program import describe
from ._estimates import Estimates
from ._training import TrainingSet
from ._votes import Request


class Residuals(NamedTuple):
    """For each training row, in the units in which targets are held."""

    #: (row, target). Where the window is then ``empty``, from the nearest rows.
    values: Floats
    empty: Mask
    targets: Floats
    copies: Floats


def left_out(
    rows: TrainingSet,
    estimates: Estimates,
    request: Request,
    nearest: Request,
    n_threads: int,
    label: str | None,
) -> Residuals:
    """From the direct sums of a ``request``, and of that for the ``nearest`` rows."""
    cell, target = distinct_rows(rows.X)[1], distinct_rows(rows.y)[1]
    keys = cell.astype(np.int64) * len(target) + target
    _, first, pair = np.unique(keys, return_index=True, return_inverse=True)
    if len(first) == 1:
        raise ValueError("There are too few rows for error bars: they take two that differ.")
    cell, target, y = cell[first], target[first], rows.y[first]
    weights, rarest = np.bincount(pair, rows.weights).astype(float), np.full(len(y), np.inf)
    np.minimum.at(rarest, cell, weights)
    leaving = np.where(np.bincount(target)[target] > 1, rarest[cell], weights)
    staying = _others(cell, weights, leaving, y)

    assert request.kernel is not None
    d = estimates.n_features
    at_zero = describe(request.kernel).at_zero(d)
    # A row at the query has no offset, so it adds only to the votes and to their targets.
    places = np.r_[0, 1 + d * estimates.linear + np.arange(y.shape[1])]
    fitted, empty = np.empty_like(y), np.empty(len(y), bool)
    with progress_bar(label, len(y), unit="row") as bar, single_threaded_blas():
        for batch in estimates.batches(y):
            queries, back = rows.X[first[batch]], staying[batch]
            everyone = np.ones(len(back), bool)
            asked = replace(request, leave_out=everyone)
            votes = rows.votes(queries, asked, n_threads, bar.update)
            sums, shared = votes.sums[:, 0], np.flatnonzero(back[:, 0] > 0)
            sums[shared] *= np.exp(-votes.shifts[shared])
            sums[np.ix_(shared, places)] += at_zero * back[shared]
            fitted[batch] = estimates.read(sums, (rows, queries, asked, n_threads))[0]
            empty[batch] = sums[:, 0] == 0
            if len(ids := np.flatnonzero(empty[batch])):
                asked = replace(nearest, leave_out=everyone[ids])
                sums = rows.votes(queries[ids], asked, n_threads).sums[:, 0]
                fitted[batch][ids] = estimates.flat().read(sums)[0]
    return Residuals((y - fitted)[pair], empty[pair], rows.y, rows.copies)


def _others(cell: Indices, weights: Floats, leaving: Floats, y: Floats) -> Floats:
    """The weight that stays at each row, and its products with the targets."""
    terms = np.column_stack([np.ones(len(y)), y])
    totals = np.zeros((cell.max() + 1, terms.shape[1]))
    np.add.at(totals, cell, weights[:, None] * terms)
    return totals[cell] - leaving[:, None] * terms
