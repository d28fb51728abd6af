"""Distances and dot products between a block of queries and fixed rows, as (query, row)."""

from typing import Any

import numpy as np
from scipy import sparse

from .._data.sparsity import dense, take_columns, unit_rows
from .._data.typing import Floats, Matrix
from .._engine.tiles.layout import _WIDEST_RANGE
from .._operator.metrics import _ANGLE_ROUNDING, Metric
from ._graph import FLOAT, Value, check_size

#: Features are taken this many at a time, which is how NumPy, and so the engine, adds squares.
_LANES = 8
#: From this many features on, a matrix product is several times quicker than differences.
_PRODUCT_FEATURES = 16
#: A product loses ten bits of a squared distance that is this share of its rows' squared lengths.
_CLOSE = 2.0**-10
_TINY = np.finfo(float).tiny


def _stored(X: Value, rows: Matrix) -> tuple[Value, Floats, Any]:
    """The queries and the dense rows, without the columns that sparse rows leave empty."""
    used: Any = slice(None)
    if sparse.issparse(rows):
        used = np.union1d(rows.tocsr().indices, [0])
        X, rows = X.take(used, 1), take_columns(rows, used)
    check_size(8 * rows.shape[0] * rows.shape[1])
    X.graph.reserve(rows.shape[0])
    return X, dense(rows), used


def dots(X: Value, rows: Matrix) -> Any:
    X, rows, _ = _stored(X, rows)
    return X @ rows.T


def directions(X: Value) -> Any:
    """As `unit_rows`."""
    tops = abs(X).max(1, True)
    X = X / np.where(tops > 0, tops, 1)
    return X / np.maximum(np.sqrt((X * X).sum(1, True)), 1)


def _terms(measure: str, a: Any, b: Any, widths: Any) -> Any:
    offsets = a - b
    if measure == "chi2":
        return offsets * (offsets / np.maximum(a + b, _TINY))
    offsets = offsets if widths is None else offsets / widths
    return offsets * offsets if measure == "squares" else abs(offsets)


def _by_differences(measure: str, X: Value, rows: Floats, widths: Floats | None) -> Any:
    """The terms are added in the engine's order, on which a row on a window's edge depends."""
    graph, d = X.graph, rows.shape[1]
    queries, columns = X.transpose(1, 0)[:, :, None], graph.constant(rows.T)

    def terms(features: Any) -> Any:
        own = None if widths is None else graph.constant(widths).take(features, 0)[:, None, None]
        return _terms(measure, queries.take(features, 0), columns.take(features, 0)[:, None], own)

    def gathered(*parts: Any) -> Any:
        both: Any = np.concatenate(parts, axis=0) if parts[1:] else parts[0]
        return both.max(0, True) if measure == "largest" else both.sum(0, True)

    def step(turn: Any, totals: Any) -> tuple[bool, Any]:
        more = terms(turn * _LANES + np.arange(_LANES, 2 * _LANES))
        return True, totals + more if measure == "squares" else gathered(totals, more)

    parts = []
    if d >= _LANES:
        first = terms(np.arange(_LANES))
        first = first if measure == "squares" else gathered(first)
        (totals,) = graph.loop(d // _LANES - 1, True, [first], step)
        for size in (4, 2, 1) if measure == "squares" else ():
            totals = totals.take(np.arange(size) * 2, 0) + totals.take(np.arange(size) * 2 + 1, 0)
        parts.append(totals)
    if d % _LANES:
        parts.append(terms(np.arange(d - d % _LANES, d)))
    return gathered(*parts).take(0, 0)


def _by_product(X: Value, rows: Floats, widths: Floats | None) -> Any:
    """Squared distances. A block in which any has cancelled is done again by differences."""
    centre = np.sort(rows, axis=0)[len(rows) // 2]  # Whole numbers stay whole, and so exact.
    queries, columns = X - centre, X.graph.constant(rows.T) - centre[:, None]
    if widths is not None:
        queries, columns = queries / widths, columns / widths[:, None]
    lengths = (queries * queries).sum(1, True) + (columns * columns).sum(0)
    squares = lengths - (queries + queries) @ columns
    close = ~(squares >= _CLOSE * lengths)
    return X.graph.where_needed(close, lambda: _by_differences("squares", X, rows, widths), squares)


def total(measure: str, X: Value, rows: Matrix, widths: Any = 1.0, quick: bool = False) -> Any:
    """One of the engine's measures, at one width or at one for each feature.

    With ``quick`` it may err by 1e-13 of itself, which would break ties and blur a window's edge.
    """
    each = np.broadcast_to(widths, rows.shape[1])
    if each.min() == each.max():
        width = each[0]
        return _total(measure, X, rows, None, quick) / (
            width * width if measure == "squares" else width
        )
    used = np.flatnonzero(each < np.inf)
    return _total(measure, X.take(used, 1), take_columns(rows, used), each[used], quick)


def _total(measure: str, X: Value, rows: Matrix, widths: Floats | None, quick: bool) -> Any:
    narrow, stored, used = _stored(X, rows)
    own = None if widths is None else widths[used]
    if quick and measure == "squares" and stored.shape[1] >= _PRODUCT_FEATURES:
        totals = _by_product(narrow, stored, own)
    else:
        totals = _by_differences(measure, narrow, stored, own)
    if stored.shape[1] == rows.shape[1]:
        return totals
    is_empty = np.ones(rows.shape[1], dtype=bool)
    is_empty[used] = False
    rest: Any = np.where(is_empty, _terms(measure, X, 0, widths), 0)
    return (
        np.maximum(totals, rest.max(1, True))
        if measure == "largest"
        else totals + rest.sum(1, True)
    )


def total_and_sizes(measure: str, X: Value, rows: Matrix) -> tuple[Any, Any]:
    """The measure between two rows, and the sum of their measures from the origin."""
    sizes = np.ravel((abs(rows) if measure == "absolute" else _squared(rows)).sum(axis=1))
    return total(measure, X, rows, quick=True), _terms(measure, X, 0, None).sum(1, True) + sizes


def _squared(rows: Matrix) -> Any:
    return rows.power(2) if sparse.issparse(rows) else rows * rows


def squared_distances(metric: Metric, X: Value, rows: Matrix, widths: Any, quick: bool) -> Any:
    """In units of the widths, each as the engine defines it."""
    if not metric.one_width:
        X = X.unless(abs(X) / widths > _WIDEST_RANGE, "X is too many bandwidths from the origin")
        totals = total(metric.measure, X, rows, widths, quick)
        return totals if metric.finish is None else totals * totals
    finishes = {"cosine": _cosine, "jaccard": _jaccard, "arc": _arc}
    return np.square(finishes[str(metric.finish)](X, rows) / np.ravel(widths)[0])


def _cosine(X: Value, rows: Matrix) -> Any:
    """Close rows keep their digits, and rows at right angles are exactly 1 apart, as is zero."""
    X, rows = directions(X), unit_rows(rows)[0]
    products = dots(X, rows)
    return np.where(products > 0.5, total("squares", X, rows) / 2, 1 - products)


def _jaccard(X: Value, rows: Matrix) -> Any:
    X, rows = (X != 0).astype(FLOAT), (rows != 0).astype(np.float64)
    shared = dots(X, rows)
    either = X.sum(1, True) + np.ravel(rows.sum(axis=1)) - shared
    return (either - shared) / np.maximum(either, 1)


def _arc(X: Value, rows: Matrix) -> Any:
    limits = np.array([np.pi / 2, 2 * np.pi]) + _ANGLE_ROUNDING
    X = X.unless(abs(X) > limits, "X must hold a latitude and a longitude, in radians")
    X.graph.reserve(rows.shape[0])
    latitudes, longitudes = dense(rows).T
    rise, turn = np.sin((X[:, :1] - latitudes) / 2), np.sin((X[:, 1:] - longitudes) / 2)
    haversine = rise * rise + np.cos(X[:, :1]) * np.cos(latitudes) * (turn * turn)
    return 2 * np.arcsin(np.sqrt(np.minimum(abs(haversine), 1)))
