"""The Gram matrix of a kernel on the training rows, as the dual solver reads it.

Costs are the time of one value in nanoseconds, as measured on a server core with AVX-512. They
only steer choices between ways that give the same model.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from .._engine.cache import GramCache, slot_bytes
from .._engine.gram import Gram
from .._engine.layout import Layout, check_range
from .._engine.profile import Callback, Profile
from .._engine.readers import CallReader, LookupReader, Power, TileReader
from .._engine.source import Source
from .._engine.table import Table
from .._shape import Shape
from .._typing import Floats, Indices, Matrix
from ..kernels import Kernel, Linear, Polynomial, RadialKernel, Sigmoid
from ..kernels._base import count_rows

#: A page holds this many bytes of a row; more when each call to Python has to be paid for.
_PAGE, _PYTHON_PAGE = 4096, 16384
_NUMPY_PROFILE_COST, _PYTHON_COST, _LOOKUP_COST = 8.0, 30.0, 0.8
#: Under this much work for the whole matrix, a float32 copy of the rows does not pay.
_LEAST_SINGLE_WORK = 3e5
#: The built-ins that float32 serves, with their steepest slope in r². For all, r²·|slope| < 1/2.
_SLOPES = {"gaussian": 1.0, "matern32": 1.5, "matern52": 5 / 6}
#: A float32 profile's own error is a few roundings.
_PROFILE_ERROR = 1e-6
#: The largest bounds on a squared distance's error at which each precision is used as it is.
_SINGLE_ERROR, _DOUBLE_ERROR = 1e-2, 1e-10


def training_gram(
    kernel: Kernel | str, X: Any, bandwidth: float, cache_size: float, n_threads: int
) -> Gram:
    """``kernel`` is an object, or "precomputed". ``cache_size`` is in megabytes."""
    n_rows = count_rows(X)
    if isinstance(kernel, str):
        cache = _new_cache(cache_size, n_rows, _PAGE)
        return Gram(cache, lambda _: LookupReader(cache, X, _LOOKUP_COST), _LOOKUP_COST)
    if isinstance(kernel, RadialKernel):
        return _of_distances(Shape(kernel), X, bandwidth, cache_size, n_threads)
    if type(kernel) in (Linear, Polynomial, Sigmoid):
        return _of_products(kernel, X, cache_size, n_threads)
    return _called(lambda i, j: kernel._evaluate(X[i], X[j], bandwidth), n_rows, cache_size)


def serves_all_widths(kernel: Kernel | str) -> bool:
    """Whether a value costs so little, given its distance, that a grid should keep distances."""
    return isinstance(kernel, RadialKernel) and Shape(kernel).formula is not None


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


def _called(values: Callable[[Indices, Indices], Floats], n_rows: int, cache_size: float) -> Gram:
    """On one thread: such values can depend, in their last digit, on the block's shape."""
    cache, cost = _new_cache(cache_size, n_rows, _PYTHON_PAGE), _PYTHON_COST
    return Gram(cache, lambda _: CallReader(cache, values, cost), cost, threaded=False)


def _cost(source: Source, profile: Profile | None) -> float:
    table = source.table
    if source.packs_sparse:
        cost = 0.05 * len(source.arrays["values"]) / table.n
    else:
        cost = (0.011 if source.method == "products" else 0.016) * table.d
    cost = (0.25 + cost) * (1 if source.single else 2.2)
    return cost if profile is None or profile.compiled else cost + _NUMPY_PROFILE_COST


def _of_products(kernel: Any, X: Matrix, cache_size: float, n_threads: int) -> Gram:
    table = Table(X)
    method = "sparse products" if sparse.issparse(X) else "products"
    source = Source(table, method, 1.0, dot=True, n_threads=n_threads)
    profile: Profile | None = None
    if isinstance(kernel, Polynomial):
        profile = Power(kernel.gamma, kernel.coef0, kernel.degree)
    elif isinstance(kernel, Sigmoid):
        profile = Callback(lambda t, *_: np.tanh(kernel.gamma * t + kernel.coef0))
    cache, cost = _new_cache(cache_size, table.n, _PAGE), _cost(source, profile)
    return Gram(
        cache,
        lambda _: TileReader(cache, source, profile, cost, False),
        cost,
        linear=table if profile is None else None,
    )


def _of_distances(
    shape: Shape, X: Matrix, bandwidth: float, cache_size: float, n_threads: int
) -> Gram:
    layout = Layout(X, bandwidth * shape.width)
    check_range(X, layout.bandwidth)
    table, profile = layout.table, shape.profile(X, X, layout.bandwidth)
    slope = _SLOPES.get(shape.formula or "")
    double, repairs = layout.source(False, n_threads), False
    # Cancellation matters where the profile is steep, or the rows are many widths apart.
    if not double.exact and (slope is None or _error_bounds(double)[0].max() > _DOUBLE_ERROR):
        double, repairs = (double, True) if table.is_sparse else (layout.exact, False)

    sources, errors, rounding = [double], None, 0.0
    if slope and table.n**2 * _cost(double, profile) > _LEAST_SINGLE_WORK:
        single = layout.source(True, n_threads)
        fixed, relative = _error_bounds(single)
        if fixed.max() < _SINGLE_ERROR:
            sources.append(single)
            errors = 1.1 * shape.height * (slope * fixed + relative / 2 + _PROFILE_ERROR)
            # Roundings mostly cancel: a typical error is far inside its bound.
            rounding = 2**-24 + float(np.median(fixed)) / 200
    cache = _new_cache(cache_size, table.n, _PAGE if profile.compiled else _PYTHON_PAGE)

    def make_reader(single: bool) -> TileReader:
        source = sources[single]
        return TileReader(cache, source, profile, _cost(source, profile), repairs and not single)

    cost = _cost(sources[-1], profile)
    return Gram(cache, make_reader, cost, height=shape.height, errors=errors, rounding=rounding)


def _error_bounds(source: Source) -> tuple[Floats, Floats]:
    return source.errors(source.table)
