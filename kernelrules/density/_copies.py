"""Values and rows that differ by rounding alone, which no bandwidth should measure."""

import numpy as np
from scipy import sparse

from .._data.sparsity import dense
from .._data.spread import mean_and_variance
from .._data.typing import Floats, Matrix
from .._engine.tiles.distinct import distinct_rows
from .._operator.metrics import METRICS
from ..rules._training import TrainingSet

#: Values this many units in the last place apart count as equal, as 0.1 + 0.2 and 0.3 should.
ROUNDING = 16
#: Rounding to this many bits joins over 99% of the values that differ in their last two.
_SOUND_BITS = 43
#: A grid whose cells are this share of the spread is finer than bandwidths are, unless the rows
#: are so few far clusters that the spread says nothing of each.
_CELL, _FEW_CLUSTERS = 1e-3, 10
#: A bandwidth below this share of the spread is within some ten roundings of float32.
_COLLAPSED = 1e-6


def variances(rows: TrainingSet, on_sphere: bool) -> Floats:
    """Each feature's. It is zero where the values differ by rounding alone."""
    if on_sphere:  # One spread, of the points in space: longitude has none of its own.
        points = METRICS["haversine"].mapped(rows.X, rows.X, False)
        variance = mean_and_variance(points, rows.weights)[1].sum() / 2
        return np.full(2, variance * (variance > (ROUNDING * np.spacing(1.0)) ** 2))
    summary = rows.summary()
    varies = summary.high - summary.low > ROUNDING * np.spacing(abs(summary.high))
    return np.where(varies, summary.variance, 0)


def with_copies_equal(rows: TrainingSet, on_sphere: bool) -> TrainingSet:
    """The rows, rounded if that joins some that differ in their last bits or by a whole turn."""
    summary, spread = rows.summary(), np.sqrt(variances(rows, on_sphere))
    steps = np.ldexp(np.maximum(summary.high, -summary.low), -_SOUND_BITS)
    if not _is_narrow(rows.X, spread, steps, _CELL):
        return rows
    if on_sphere:  # An angle's error is that of a turn, however small the angle is.
        X = dense(rows.X).copy()
        X[:, 1] %= 2 * np.pi
        X = _rounded(X + 2 * np.pi) - 2 * np.pi
    elif sparse.issparse(rows.X):
        X = rows.X.copy()
        X.data = _rounded(X.data)
    else:
        X = _rounded(rows.X)
    if len(distinct_rows(X)[0]) == len(distinct_rows(rows.X)[0]):
        return rows
    return TrainingSet(X, rows.y, rows.weights, rows.copies, rows.n_classes)


def has_collapsed(X: Matrix, spread: Floats, widths: Floats) -> bool:
    """Whether a kernel of these widths measures only the distance between near copies."""
    return _is_narrow(X, spread, widths, _COLLAPSED)


def _is_narrow(X: Matrix, spread: Floats, widths: Floats, share: float) -> bool:
    """Whether all widths are below this share of the spread, of rows that are not few clusters."""
    if not spread.any() or (widths >= share * spread)[spread > 0].any():
        return False
    widest = int(spread.argmax())
    cells = np.round(dense(X[:, [widest]]) / (_CELL * spread[widest]))
    return len(np.unique(cells)) > _FEW_CLUSTERS


def _rounded(values: Floats) -> Floats:
    fractions, powers = np.frexp(values)
    return np.asarray(np.ldexp(np.round(np.ldexp(fractions, _SOUND_BITS)), powers - _SOUND_BITS))
