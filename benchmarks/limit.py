"""How near the engine comes to the machine's matrix-product rate, with nothing skipped."""

from functools import partial
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist

from kernelrules._engine.tiles.layout import Layout
from kernelrules._engine.tiles.profile import BuiltIn
from kernelrules._engine.tiles.reduction import Sums
from kernelrules._engine.tiles.row_view import RowView
from kernelrules._engine.tiles.sweep import Sweep
from kernelrules._parallel.threads import thread_count

from .harness import Table, agree, best_time

_FEATURES = [3, 9, 16, 32, 107, 256, 784]
_PRECISIONS = [np.float32, np.float64]


def product_rate(dtype: type, size: int = 2000) -> float:
    """Multiply-adds a second in a large product by NumPy's BLAS, on all cores."""
    A, out = (
        np.random.default_rng(0).random((size, size)).astype(dtype),
        np.ones((size, size), dtype),
    )
    return size**3 / best_time(partial(np.matmul, A, A.copy(), out=out))[0]


def pair_rate(dtype: type, d: int) -> float:
    """Gaussian votes a second: each is a distance, an exponential and an addition."""
    n_rows, n_threads = 400_000 // (d + 20), thread_count(None)
    X, queries = np.split(np.random.default_rng(0).normal(size=(n_rows + 4096, d)), [n_rows])
    layout = Layout(X, np.sqrt(d))
    source = layout.source(dtype is np.float32, n_threads, layout.methods[0][0])
    votes, gaussian = Sums(np.ones((n_rows, 1), dtype)), BuiltIn("gaussian")
    seconds, sweep = best_time(
        lambda: Sweep(source, RowView(queries), votes, [gaussian]).run(None, n_threads)
    )
    expected = np.exp(-cdist(queries[:20], X, "sqeuclidean") / d).sum(axis=1)
    error = abs(sweep.sums[:20, 0, 0] / expected - 1).max()
    agree(error < 100 * np.finfo(dtype).eps, f"the engine's sums at {d} features")
    return n_rows * len(queries) / seconds


def run(data: Path | None) -> None:
    # The engine goes first: BLAS threads spin for a while after their work.
    pairs = {d: [pair_rate(dtype, d) for dtype in _PRECISIONS] for d in _FEATURES}
    limits = [product_rate(dtype) for dtype in _PRECISIONS]
    rows = Table(
        "The engine beside the matrix product, which does "
        f"{limits[0] / 1e9:.0f} (float32) and {limits[1] / 1e9:.0f} (float64) billion "
        "multiply-adds a second",
        *("features", "float32: 10⁹ pairs/s", "share of limit"),
        *("float64: 10⁹ pairs/s", "share of limit"),
    )
    for d, rates in pairs.items():
        cells = [
            cell
            for rate, limit in zip(rates, limits, strict=True)
            for cell in (rate / 1e9, f"{rate * d / limit:.0%}")
        ]
        rows.row(d, *cells)
