"""K(X, rows) times coefficients in float32, with a bound on the error: enough for most signs."""

from typing import NamedTuple

import numpy as np

from .._data.typing import Floats, Matrix
from .._engine.tiles.layout import Layout
from .._engine.tiles.reduction import Sums
from .._engine.tiles.row_view import RowView
from .._engine.tiles.sweep import Sweep
from .rounding import LARGEST_ERROR, SUMMING, Pass
from .routes import Route

#: A source is used if it moves a typical query's squared distances by less than this.
_DISTANCE_ERROR = 1e-3
#: Each value may also err by this share of the kernel's height, where float32 ends.
_FAINTEST = 1e-20


class RoughSums(NamedTuple):
    """The true sums are about ``unit * sums[..., 1:]``."""

    sums: Floats  #: (query, group, 1 + column)
    unit: float
    #: For each query, on the error of any total of one true sum from each group.
    error_bound: Floats


def has_rough_sums(route: Route) -> bool:
    """Whether the route's float32 values are close, and their sizes a guide to their errors."""
    is_smooth = route.bounds is not None and route.bounds.is_smooth
    return route.has_float32 and is_smooth and not route.yields(_DISTANCE_ERROR, True)


def rough_sums(
    route: Route,
    layout: Layout,
    X: Matrix,
    coefficients: Floats,
    groups: np.ndarray,
    n_groups: int,
    n_threads: int,
) -> RoughSums | None:
    """None if the queries lie too many widths from the rows' centre for float32."""
    queries, bounds = RowView(X), route.bounds
    assert bounds is not None
    for method, share in layout.methods:
        fixed, relative = layout.errors(queries, True, n_threads, method)
        if np.median(errors := fixed / bounds.unit + relative) <= share * _DISTANCE_ERROR:
            break
    else:
        return None
    # A row weighs what its largest coefficient does, so its vote bounds each of its terms.
    sizes = abs(coefficients).max(axis=1)
    unit = float(sizes.max()) or 1.0
    values = (np.column_stack([sizes, coefficients]) / unit).astype(np.float32)
    profile = route.profile(True, layout.view.matrix, X, layout.bandwidth)
    source = layout.source(True, n_threads, method)
    sweep = Sweep(source, queries, Sums(values, groups, n_groups), [profile])
    sums = sweep.run(None, n_threads).sums.reshape(queries.n, n_groups, -1)
    votes, weight, zeros = sums[..., 0].sum(axis=1), sizes.sum() / unit, np.zeros(queries.n)
    faint = _FAINTEST * bounds.height * len(sizes)
    error = SUMMING[True] * abs(votes) + faint
    error += bounds.of_votes(Pass(True, votes + faint, weight, fixed, relative, zeros, zeros))
    unit *= route.program.height
    return RoughSums(sums, unit, np.where(errors <= LARGEST_ERROR, abs(unit) * error, np.inf))
