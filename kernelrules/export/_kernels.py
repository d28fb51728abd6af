"""Any kernel's values between a block of queries and fixed rows, from its `Program`."""

from typing import Any

import numpy as np

from .._data.sparsity import dense, unit_rows
from .._data.typing import Floats, Indices, Matrix
from .._formulas.tracing import trace
from .._operator.metrics import METRICS
from .._operator.prepared import ORDINARY_DOUBLINGS
from ..kernels._base import Kernel, Pairing
from ..kernels._domain import domain_of
from ..kernels._program import Program, describe
from ._distances import directions, dots, squared_distances, total, total_and_sizes
from ._graph import Value
from ._profiles import apply, profile


def widths_of(program: Program, bandwidth: Any, n_features: int) -> Any:
    """Those at which ``inner`` has unit width."""
    return bandwidth * program.width * program.stretch(n_features)


def values(kernel: Kernel, X: Value, rows: Matrix, bandwidth: Any, **options: Any) -> Any:
    """K(X, rows)."""
    program = describe(kernel)
    inner = inner_values(program, X, rows, bandwidth, **options)
    return inner if program.height == 1 else program.height * inner


def inner_values(
    program: Program, X: Value, rows: Matrix, bandwidth: Any, quick: bool, widening: Any = None
) -> Any:
    """Without the kernel's height. A ``widening`` multiplies the bandwidth when the graph runs."""
    inner, d = program.inner, rows.shape[1]
    if program.pairing is Pairing.DISTANCE:
        widths, quick = widths_of(program, bandwidth, d), quick and inner._support() == np.inf
        s = squared_distances(METRICS["euclidean"], X, rows, widths, quick)
        return profile(program, s if widening is None else s / (widening * widening))
    if program.pairing is Pairing.MEASURE:
        return _similarity(program, X, rows)
    if program.facts.formula == "cosine":
        return dots(directions(X), unit_rows(rows)[0])
    if program.pairing is Pairing.DOT:
        return apply(trace(inner._of_dots), dots(X, rows))
    if not hasattr(inner, "_operation"):
        way = "window" if program.is_window else "pairwise"
        raise ValueError(
            f"the kernel {inner._label()} is Python code with no formula to export: only a "
            f"RadialKernel's profile is traced, and not a {way} kernel or a function. Build it "
            "from radial and built-in kernels, with +, *, on and scaled."
        )
    if inner._operation == "on":
        X = X.take(inner._places(d), 1)
    elif inner._sees_features and not program.is_window:
        X = X / inner._widths(d)
    rows, _, bandwidth = inner._handed_down(rows, rows[:1], bandwidth * program.width)
    parts = (values(k, X, rows, bandwidth, quick=quick, widening=widening) for k in inner._parts())
    return inner._joined(*parts)


def _similarity(program: Program, X: Value, rows: Matrix) -> Any:
    measure, finish = program.facts.measure, program.facts.finish
    if domain_of(program.inner):
        X = X.unless(X < 0, f"The kernel {program.inner!r} needs rows without negative values")
    if finish is None:
        return np.exp(-program.inner.gamma * total(measure, X, rows))
    exponent = int(np.frexp(abs(rows).max())[1])
    if finish == "ratio" and abs(exponent) > ORDINARY_DOUBLINGS:
        X, rows = X / 2.0**exponent, rows / 2.0**exponent
    apart, sizes = total_and_sizes(measure, X, rows)
    if finish == "overlap":
        return np.maximum(sizes - apart, 0) / 2
    return 1 - 2 * apart / np.maximum(sizes + apart, np.finfo(float).tiny)


def expansion(
    kernel: Any, X: Value, rows: Matrix, bandwidth: Any, coef: Floats, counts: Indices | None = None
) -> Any:
    """K(X, rows) @ coef. With ``counts``, side by side for each run of so many rows."""
    edges = np.cumsum([0, len(coef)] if counts is None else [0, *counts])
    runs = [slice(int(a), int(b)) for a, b in zip(edges[:-1], edges[1:], strict=True)]
    zeros, program = 0 * X[:, :1] + np.zeros(coef.shape[1]), describe(kernel)
    X.graph.reserve(len(runs) * coef.shape[1])
    linear = (None, program.height) if program.facts.formula == "linear" else None
    kernel, factor = linear or program.radial_and_linear() or (kernel, 0)
    matrix = None
    if kernel is not None and len(coef):
        matrix = values(kernel, X, rows, bandwidth, quick=True)

    def add_up(run: slice) -> Any:
        if run.start == run.stop:
            return zeros
        sums = zeros if matrix is None else matrix[:, run if runs[1:] else slice(None)] @ coef[run]
        return sums + X @ dense(rows[run].T @ (factor * coef[run])) if factor else sums

    return np.concatenate([add_up(run) for run in runs], axis=1)
