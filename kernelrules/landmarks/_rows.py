"""A shard of training rows, and the sums over shards that come before a fit."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data.nonempty import NonemptyColumns
from .._data.spread import extent, mean_and_variance
from .._data.typing import Floats, Indices
from .._data.validation import check_class_count, class_weights, encode_classes
from .._parallel.shards import Shards

KEPT_BYTES = 768 * 2**20
#: Widths whose squares stay within a float64.
SIGMA_RANGE = 1e-150, 1e150


@dataclass(frozen=True)
class Rows:
    """The rows of positive weight that one process holds."""

    #: Dense, CSR, or a 1-d array of objects.
    X: Any
    weights: Floats
    #: Numbers that put the rows of all shards in their given order.
    positions: NDArray[np.int64]
    #: All shards' sorted classes, with those of weightless rows, and each row's index into them.
    classes: NDArray[Any]
    labels: Indices
    n_threads: int
    #: Features are kept up to this size. Each pass makes the others anew.
    kept_bytes: float


def hold_rows(
    X: Any, y: Any, weights: Floats, positions: NDArray[np.int64], n_threads: int
) -> Rows:
    """Validated data as `Rows`. ``y`` may be None."""
    classes, labels = (
        (np.zeros(1), np.zeros(len(weights), np.intp)) if y is None else encode_classes(y)
    )
    if not weights.all():
        kept = np.flatnonzero(weights)
        X, weights, positions, labels = X[kept], weights[kept], positions[kept], labels[kept]
    return Rows(X, weights, positions, classes, labels, n_threads, KEPT_BYTES)


def sigma_and_spreads(
    shards: Shards, units: Floats | None = None
) -> tuple[float, Floats, Indices | None]:
    """The sigma of ``gamma="scale"``, the features' standard deviations, and which, if not all.

    2σ² is the number of features times their joint variance. Features are measured in their
    ``units``, and those whose unit is infinite do not count.
    """
    nonempty, *others = shards.collect(_nonempty)
    if others or units is not None:
        nonempty.columns = None
    moments = shards.collect(_moments, nonempty)
    weights, means, variances = map(np.array, zip(*moments, strict=True))
    shares, used = weights / weights.sum(), slice(None) if units is None else units < np.inf
    if units is not None:
        means, variances = means / units, variances / units / units
    offsets = means[:, used] - means[0, used][0]
    counts = np.ones(offsets.shape[1])
    counts[-1] += nonempty.width - means.shape[1]  # That one stands for all the empty columns.
    offsets -= ((shares @ offsets) * counts).sum() / counts.sum()
    total = ((shares @ (variances[:, used] + offsets**2)) * counts).sum()
    if total < 2 * SIGMA_RANGE[0] ** 2 and (width := np.ptp(shards.collect(_ends))):
        raise ValueError(
            f"X varies too little for sigma='scale', which must be at least {SIGMA_RANGE[0]:g}: "
            f"its values span {width:.3g}. Rescale the features."
        )
    means -= means[0]
    spreads = np.sqrt(shares @ (variances + (means - shares @ means) ** 2))
    return float(np.sqrt((total or 1) / 2)), spreads, nonempty.columns


def _ends(rows: Rows) -> tuple[float, float]:
    lows, highs = extent(rows.X)
    return lows.min(), highs.max()


def _nonempty(rows: Rows) -> NonemptyColumns:
    return NonemptyColumns(rows.X)


def _moments(rows: Rows, nonempty: NonemptyColumns) -> tuple[float, Floats, Floats]:
    return float(rows.weights.sum()), *mean_and_variance(nonempty.narrow(rows.X), rows.weights)


def weigh_classes(shards: Shards, class_weight: Any) -> tuple[NDArray[Any], Floats, Floats]:
    """The classes that have any weight, a factor for each, and their total weights with it."""
    names, weights = zip(*shards.collect(_class_totals), strict=True)
    classes, totals = names[0], np.sum(weights, axis=0)
    check_class_count(int(np.count_nonzero(totals)))
    factors = class_weights(class_weight, classes, np.arange(len(classes)), totals)
    totals *= factors
    present = totals > 0
    if present.sum() < 2:
        raise ValueError(
            "A classifier needs rows of at least two classes with positive weight, but y has "
            f"one class with any weight: {classes[present].tolist()}."
        )
    return classes[present], factors[present], totals[present]


def _class_totals(rows: Rows) -> tuple[NDArray[Any], Floats]:
    return rows.classes, np.bincount(rows.labels, rows.weights, len(rows.classes)).astype(float)
