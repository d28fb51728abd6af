"""The Gram matrix of a kernel on the training rows, as the dual solver reads it.

Costs are the time of one value in nanoseconds, as measured on a server core with AVX-512. They
only steer choices between ways that give the same model.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from .._data.sparsity import are_binary, unit_rows
from .._data.typing import Floats, Indices, Matrix
from .._engine.gram.cache import GramCache, slot_bytes
from .._engine.gram.matrix import Gram
from .._engine.gram.readers import CallReader, LookupReader, TileReader
from .._engine.gram.series import FEWEST_ROWS, Series
from .._engine.series.transform import MOST_FEATURES
from .._engine.tiles.layout import Layout
from .._engine.tiles.packed_rows import PackedRows
from .._engine.tiles.profile import Profile
from .._engine.tiles.row_view import RowView
from ..kernels._base import count_rows
from .gaussians import gaussians
from .rounding import Bounds
from .routes import Route

#: A page holds this many bytes of a row; more when each call to Python has to be paid for.
_PAGE, _PYTHON_PAGE = 4096, 16384
_NUMPY_PROFILE_COST, _PYTHON_COST, _LOOKUP_COST = 8.0, 30.0, 0.8
#: For each dense feature, or word of bits, where that is more than a squared difference takes.
_TERM_COSTS = {"absolute": 0.03, "chi2": 0.15, "bits": 0.2}
#: Under this much work for the whole matrix, a float32 copy of the rows does not pay.
_LEAST_FLOAT32_WORK = 3e5
#: Nor does it for so few rows, however wide: a row takes as long to copy as this many values save.
_FEWEST_FLOAT32_ROWS = 200
#: The largest bounds on a value's error, as a share of the height, at which each precision is used.
_FLOAT32_ERROR, _FLOAT64_ERROR = 1e-2, 1e-10


def given(matrix: Floats, cache_size: float, made: bool = False) -> Gram:
    """Of a whole matrix. ``cache_size`` is in megabytes, and counts one ``made`` here."""
    cache = _new_cache(cache_size - made * matrix.nbytes / 2**20, len(matrix), _PAGE)
    reader = partial(LookupReader, cache, matrix, _LOOKUP_COST)
    return Gram(cache, lambda _: reader(), _LOOKUP_COST, n_made=made * matrix.size)


def _new_cache(cache_size: float, n_rows: int, page_bytes: int) -> GramCache:
    page_bytes = min(page_bytes, 256 * -(-n_rows // 32))
    # No fit needs more than the matrix three times over, and some part-filled pages for each row.
    most = n_rows * (3 * 8 * n_rows // page_bytes + 64) * slot_bytes(page_bytes)
    n_bytes = int(min(cache_size * 2**20, most))
    while True:
        try:
            return GramCache(n_bytes, page_bytes)
        except MemoryError:  # More than the machine has, which is a way to ask for all of it.
            if n_bytes < 2**27:
                raise
            n_bytes //= 2


def called(values: Callable[[Indices, Indices], Floats], X: Any, cache_size: float) -> Gram:
    """On one thread: such values can depend, in their last digit, on the block's shape."""
    cache, cost = _new_cache(cache_size, count_rows(X), _PYTHON_PAGE), _PYTHON_COST
    return Gram(cache, lambda _: CallReader(cache, values, cost), cost, threaded=False)


def _cost(source: PackedRows, profile: Profile | None, measure: str = "squares") -> float:
    view = source.view
    if source.packs_sparse:
        cost = 0.05 * (8 if measure == "chi2" else 1) * len(source.arrays["values"]) / view.n
    else:
        cost = (0.011 if source.method == "products" else _TERM_COSTS.get(measure, 0.016)) * view.d
    cost = (0.25 + cost) * (1 if source.float32 else 2.2)
    return cost if profile is None or profile.compiled else cost + _NUMPY_PROFILE_COST


def of_products(route: Route, X: Matrix, cache_size: float, n_threads: int) -> Gram:
    formula = route.program.facts.formula
    view = RowView(unit_rows(X)[0] if formula == "cosine" else X)
    method = "sparse products" if sparse.issparse(X) else "products"
    source = PackedRows(view, method, 1.0, dot=True, n_threads=n_threads)
    linear = formula in ("linear", "cosine")
    profile = None if linear else route.profile(False, X, X, np.ones(1))
    cache, cost = _new_cache(cache_size, view.n, _PAGE), _cost(source, profile)
    return Gram(
        cache,
        lambda _: TileReader(cache, source, profile, cost, False),
        cost,
        height=route.program.height,
        linear=view if linear else None,
    )


def of_distances(route: Route, layout: Layout, cache_size: float, n_threads: int) -> Gram:
    view, height, measure = layout.view, route.program.height, layout.distance.measure
    profiles = [route.profile(False, view.matrix, view.matrix, layout.bandwidth)]
    bounds = route.bounds if route.bounds and route.bounds.is_smooth else None
    double, repairs = layout.source(False, n_threads), False
    # Cancellation matters where the profile is steep, or the rows are many widths apart.
    is_accurate = double.exact or layout.distance.is_similarity
    if not is_accurate and not (bounds and _is_accurate(bounds, double)):
        double, repairs = (double, True) if view.is_sparse else (layout.exact, False)

    sources, errors, rounding = [double], None, 0.0
    if (
        bounds
        and route.has_float32
        and view.n >= _FEWEST_FLOAT32_ROWS
        and view.n**2 * _cost(double, profiles[0]) > _LEAST_FLOAT32_WORK
    ):
        float32 = layout.source(True, n_threads)
        fixed, relative = float32.errors(view)
        if (
            found := bounds.of_values(fixed, relative, True)
        ).max() < _FLOAT32_ERROR * bounds.height:
            sources.append(float32)
            profiles.append(route.profile(True, view.matrix, view.matrix, layout.bandwidth))
            errors = height * found
            # Roundings mostly cancel: a typical error is far inside its bound.
            rounding = 2**-24 + float(np.median(fixed)) / bounds.unit / 200
    elif layout.distance.finish == "ratio" and double.packs_sparse and are_binary(view.matrix):
        # Counts are exact in float32, so only the division and the difference are rounded.
        sources.append(layout.source(True, n_threads))
        errors, rounding = np.full(view.n, height * 2.0**-22), 2.0**-24
    cache = _new_cache(cache_size, view.n, _PAGE if profiles[-1].compiled else _PYTHON_PAGE)

    def make_reader(float32: bool) -> TileReader:
        source, profile = sources[float32], profiles[-float32]
        stage = None if layout.distance.is_similarity else profile
        return TileReader(
            cache, source, stage, _cost(source, profile, measure), repairs and not float32
        )

    cost = _cost(sources[-1], profiles[-1], measure)
    gram = Gram(cache, make_reader, cost, height=height, errors=errors, rounding=rounding)
    gram.series = _series(route, layout)
    return gram


def _series(route: Route, layout: Layout) -> Series | None:
    view, seen = layout.view, np.isfinite(layout.bandwidth)
    if view.n < FEWEST_ROWS or view.is_sparse or not layout.is_euclidean:
        return None
    if not (0 < seen.sum() <= MOST_FEATURES and (terms := gaussians(route.program))):
        return None
    return Series(
        view.matrix if seen.all() else np.ascontiguousarray(view.matrix[:, seen]),
        [
            (width * layout.bandwidth[seen], height * route.program.height)
            for width, height in terms
        ],
    )


def _is_accurate(bounds: Bounds, source: PackedRows) -> bool:
    errors = bounds.of_values(*source.errors(source.view), False)
    return bool(errors.max() <= _FLOAT64_ERROR * bounds.height)
