"""The numerical search for a violation of Mercer's condition, for pairwise kernels.

Given rows, only they are used: many kernels are Mercer on their own domain (histograms, unit
vectors, codes) and nowhere else, and few declare it.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.metrics.pairwise import euclidean_distances

from .._data.typing import Floats, Indices
from .._data.validation import check_objects
from ..kernels import Kernel
from ..kernels._base import KernelFailure, count_rows
from ..kernels._domain import check_domain, domain_of
from ._reports import CheckReport, not_finite, not_positive, not_symmetric, renumbered, with_rows

#: The size of the sample. A kernel of objects usually costs a Python call for each pair.
_VECTORS, _OBJECTS = 200, 64
_PASSED = "Every Gram matrix tried was symmetric and positive semi-definite."


def as_rows(X: Any) -> tuple[Any, int | None]:
    """Rows as an estimator would hand them to the kernel, and their number of features, if any."""
    rows = check_objects(X)
    return rows, rows.shape[1] if rows.ndim == 2 else None


def search(kernel: Kernel, dim: int | None, X: Any) -> CheckReport:
    """Look for a witness among the rows ``X``, or else among generated vectors."""
    if X is not None:
        check_domain(kernel, X)
        chosen = _choose(X)
        found = _examine(kernel, X[chosen])
        report = CheckReport("passed", _PASSED) if found is None else renumbered(found, chosen)
        return replace(report, searched=f"{len(chosen)} of the {count_rows(X)} rows given")
    domain = domain_of(kernel)
    # Few features make too few binary rows.
    dims = [dim] if dim else [1, 2, 5, 16] if domain == "binary" else [1, 2, 5]
    if dims[0] > 100_000:
        return CheckReport("undecided", "There are too many features to generate rows. Pass X.")
    generate, kind = _GENERATORS[domain]
    searched = f"{kind}, in dimensions {dims} (pass X to use your own)"
    try:
        reports = [_examine(kernel, points) for d in dims for points in generate(d)]
    except KernelFailure as failure:
        raise failure.advised("It was given vectors: pass sample rows as X.") from failure
    # Any kernel that grows overflows on large vectors, so that counts only if it is everywhere.
    refuted = [report for report in reports if report is not None]
    if any(report is None or report.failed != "finite" for report in reports):
        refuted = [
            report
            for report in refuted
            if report.failed != "finite" or (report is reports[0] and _is_nan(report))
        ]
    refuted.sort(key=lambda report: ["finite", "symmetry", "positivity"].index(str(report.failed)))
    report = renumbered(refuted[0], None) if refuted else CheckReport("passed", _PASSED)
    return replace(report, searched=searched)


def _is_nan(report: Any) -> bool:
    return bool(np.isnan(report.witness.value))


def _vectors(dim: int) -> Iterator[Floats]:
    """Clouds, lines and planes of points at many scales, the ordinary scales first."""
    random = np.random.default_rng(0)
    count = 48 if dim <= 100 else 24
    for exponent in sorted(np.arange(-9, 9.1, 0.5 if dim <= 1000 else 3), key=abs):
        for span in sorted({dim, 1, min(dim, 2)}, reverse=True):
            if span == dim:
                points = random.normal(size=(count, dim))
            else:
                points = random.normal(size=(count, span)) @ random.normal(size=(span, dim))
            yield 10**exponent / np.sqrt(dim) * points


def _nonnegative(dim: int) -> Iterator[Floats]:
    """`_vectors` folded into the positive orthant, and then cut off at its faces."""
    yield from map(np.abs, _vectors(dim))
    for points in _vectors(dim):
        points = np.maximum(points, 0)
        yield points[points.any(axis=1)]


def _binary(dim: int) -> Iterator[Floats]:
    """Rows of several densities, and the corners of a small face of the cube around one of each."""
    random = np.random.default_rng(0)
    span = min(dim, 7 if dim <= 1000 else 4)
    corners = np.indices((2,) * span).reshape(span, -1).T
    for density in (0.5, 0.2, 0.8, 2 / dim, 0.05):
        scattered = random.random(corners.shape[:1] + (dim,)) < density
        scattered[0, 0] = True
        face = np.tile(scattered[-1], (len(corners), 1))
        face[:, random.choice(dim, span, replace=False)] = corners
        # Many kernels divide by a row's size, and 0/0 would hide what the other rows show.
        for points in (scattered, face):
            yield points[points.any(axis=1)].astype(np.float64)
    yield np.vstack([np.zeros(dim), face])


_GENERATORS = {
    None: (_vectors, "vectors of sizes from 1e-9 to 1e9"),
    "nonnegative": (_nonnegative, "non-negative vectors of sizes from 1e-9 to 1e9"),
    "binary": (_binary, "binary vectors"),
}


def sample_rows(X: Any) -> Any:
    """As many of the rows as a check can afford."""
    return X[_choose(X)]


def _choose(X: Any) -> Indices:
    """Rows from all over the data. Half of the vectors are neighbours, which show more."""
    total, size = count_rows(X), _VECTORS if X.ndim == 2 else _OBJECTS
    if total <= size:
        return np.arange(total)
    pool = np.random.default_rng(0).choice(total, min(total, 10 * size), replace=False)
    if X.ndim != 2:
        return np.sort(pool[:size])
    rest = pool[size // 2 :]
    nearest = euclidean_distances(X[pool[:1]], X[rest])[0].argsort(kind="stable")
    return np.sort(np.append(pool[: size // 2], rest[nearest[: size // 2]]))


def _examine(kernel: Kernel, points: Any) -> CheckReport | None:
    """The refutation that the Gram matrix of these points gives, if any."""
    G = kernel._matrix(points, points, 1.0)
    if not np.isfinite(G).all():
        i, j = pair = np.argwhere(~np.isfinite(G))[0]
        return with_rows(not_finite(points[pair], G[i, j]), pair)
    top = np.abs(G).max()
    if not top > 1e-290:
        return None
    single = (G.astype(np.float32) == G).all() and (G.astype(np.float16) != G).any()
    precision = 1e-6 if single else 1e-10
    # Rows are scaled to a common size, so that a few large ones cannot hide the others.
    sizes = np.sqrt(np.maximum(np.abs(G.diagonal()), 1e-4 * top))
    scale = np.outer(sizes, sizes)
    H = G / scale
    lowest, vectors = np.linalg.eigh((H + H.T) / 2)
    skew = np.abs(H - H.T)
    if skew.max() <= 10 * precision and lowest[0] >= -precision * max(lowest[-1], 10):
        return None
    noise = _noise(kernel, points) / scale
    if skew.max() > 10 * precision * np.abs(H).max() + 10 * np.abs(noise).max():
        i, j = pair = np.array(np.unravel_index(skew.argmax(), skew.shape))
        return with_rows(not_symmetric(points[pair], G[i, j], G[j, i]), pair)
    doubt = precision * max(lowest[-1], 10) + 4 * np.linalg.norm(noise, 2)
    if lowest[0] >= -doubt:
        return None
    # The rows that matter most often show it by themselves.
    order = np.argsort(-np.abs(vectors[:, 0]), kind="stable")
    for count in (2, 3, 4, 8, 16, 32, len(G)):
        rows = np.sort(order[:count])
        values, part = np.linalg.eigh((H + H.T)[np.ix_(rows, rows)] / 2)
        if values[0] < min(0.1 * lowest[0], -doubt):
            break
    c = part[:, 0] / sizes[rows] * sizes.min()
    c /= np.linalg.norm(c)
    return with_rows(not_positive(points[rows], c, c @ G[np.ix_(rows, rows)] @ c), rows)


def _noise(kernel: Kernel, points: Any) -> Floats:
    """The rounding errors in a Gram matrix: a second difference under a slight stretch."""
    none = np.zeros((count_rows(points),) * 2)
    if points.ndim != 2 or domain_of(kernel) == "binary":
        return none
    try:
        a, b, c = (kernel._matrix(Z, Z, 1.0) for Z in (points * (1 + i * 7e-7) for i in (1, 2, 3)))
    except KernelFailure:  # It takes only exact codes.
        return none
    return np.nan_to_num(a - 2 * b + c, nan=0, posinf=0, neginf=0)
