"""The two checks: by theorem, by a closure rule, by a proof, or else by a numerical search."""

import copy
import math
from dataclasses import replace
from typing import Any

import numpy as np

from .._data.containers import column_names
from .._data.validation import check_number
from .._parallel.threads import single_threaded_blas
from ..kernels import Kernel, PairwiseKernel, RadialKernel
from ..kernels._binding import bound_to
from ..kernels._columns import On
from ..kernels._composite import Composite, Product, Scaled, Sum
from ..kernels._names import KernelLike, WindowLike
from ..kernels._program import describe
from ..registry import as_kernel
from . import _mercer, _pairwise, _regularity, _theorems
from ._cache import remembered
from ._reports import CheckReport

#: A window takes every coordinate of every point, so a search in more dimensions is too slow.
_MOST_WINDOW_DIMENSIONS = 4096


def check_mercer(kernel: KernelLike, dim: int | None = None, *, X: Any = None) -> CheckReport:
    """Check that a kernel is symmetric, with positive semi-definite Gram matrices.

    Support vector machines and the kernel penalty need this. The check is deterministic, and
    blind to the kernel's width and height.

    Parameters
    ----------
    kernel : str or Kernel
    dim : int, optional
        The number of features; by default that of ``X``. With neither, a radial kernel is
        checked for every dimension, and another kernel in a few small ones.
    X : array-like or sequence of objects, optional
        Sample rows for a pairwise kernel, which is then judged on these alone.

    Returns
    -------
    CheckReport

    Raises
    ------
    ValueError
        If the kernel's code fails, or what it declares disagrees with its profile.

    Examples
    --------
    >>> from kernelrules import check_mercer
    >>> check_mercer("triangular", 1).verdict, check_mercer("triangular", 2).verdict
    ('proved', 'refuted')
    """
    kernel = as_kernel(kernel)
    dim = None if dim is None else _check_dim(dim)
    if X is not None:
        names, (X, features) = column_names(X), _pairwise.as_rows(X)
        kernel = bound_to(kernel, X, names)
        if None not in (dim, features) and dim != features:
            raise ValueError(f"dim is {dim}, but X has {features} features.")
        dim = features or dim
    return verdict(kernel, "mercer", dim, X)


def check_regularity(kernel: WindowLike, dim: int) -> CheckReport:
    """Check that a kernel is regular (Definition 9), which makes a kernel rule consistent.

    The conditions are (i) K ≥ 0; (ii) K ≥ β > 0 on a ball of radius r around the origin; and
    (iii) the largest value of K within r of x has a finite integral over x. The check is
    deterministic, and blind to the kernel's width and height.

    Parameters
    ----------
    kernel : str, RadialKernel or WindowKernel
    dim : int
        The number of features.

    Returns
    -------
    CheckReport

    Raises
    ------
    ValueError
        If the kernel is pairwise, its code fails, or what it declares disagrees with its profile.

    Examples
    --------
    >>> from kernelrules import check_regularity
    >>> report = check_regularity("epanechnikov", 10)
    >>> report.verdict, report.radius, report.beta
    ('proved', 0.5, 0.75)
    """
    kernel = as_kernel(kernel)
    require_window(kernel, "Regularity")
    return verdict(kernel, "regularity", _check_dim(dim), None)


def _check_dim(dim: Any) -> int:
    return int(check_number("dim", dim, 1, integer=True))


def require_window(kernel: Kernel, use: str) -> None:
    """Refuse a pairwise kernel."""
    if isinstance(kernel, PairwiseKernel):
        raise ValueError(
            f"{use} needs a radial or window kernel, such as 'gaussian', but {kernel._label()} "
            "is a pairwise kernel."
        )


def verdict(kernel: Kernel, condition: str, dim: int | None, X: Any) -> CheckReport:
    """The report on valid arguments. It is cached, unless it depends on the rows ``X``."""
    if all(
        _theorems.is_built_in(leaf) or not isinstance(leaf, PairwiseKernel)
        for leaf in kernel._leaves()
    ):
        X = None

    def check() -> CheckReport:
        report = _decide(kernel, condition, dim, X)
        subject = _snapshot(kernel) if report.verdict == "refuted" else None
        return replace(
            report, kernel=kernel._label(), condition=condition, dim=dim, _subject=subject
        )

    return remembered(kernel, (condition, dim), check) if X is None else check()


def _snapshot(kernel: Kernel) -> Kernel:
    """A copy that later changes of the parameters do not reach."""
    try:
        return copy.deepcopy(kernel)
    except (TypeError, ValueError):  # It holds a lock, a pointer or the like.
        return copy.copy(kernel)


def _decide(kernel: Any, condition: str, dim: Any, X: Any) -> CheckReport:
    mercer = condition == "mercer"
    if _theorems.is_built_in(kernel):
        report = _theorems.mercer(kernel, dim) if mercer else _theorems.regularity(kernel)
        return _with_formula(kernel, report) if report.ok else report
    closed = None
    if isinstance(kernel, Composite):
        parts = _of_parts(kernel, condition, dim, X)
        closed = _by_closure(kernel, parts) if parts and all(part.ok for part in parts) else None
        if closed is not None and closed.proof:
            return closed
    with single_threaded_blas(), np.errstate(all="ignore"):
        if isinstance(kernel, RadialKernel):
            from ._proofs import prove  # On first use, so that importing the package stays quick.

            if (proved := prove(kernel, condition, dim)) is not None:
                return proved
        if closed is not None:
            return closed
        if isinstance(kernel, PairwiseKernel):
            return _pairwise.search(kernel, dim, X)
        if not isinstance(kernel, RadialKernel) and (dim or 0) > _MOST_WINDOW_DIMENSIONS:
            reason = f"A window is searched in up to {_MOST_WINDOW_DIMENSIONS} dimensions."
            return CheckReport("undecided", reason)
        return _mercer.search(kernel, dim) if mercer else _regularity.search(kernel, dim)


def _of_parts(kernel: Composite, condition: str, dim: Any, X: Any) -> list[CheckReport]:
    """The reports from which the composite's follows, if they are all sound.

    A kernel on some columns is Mercer if it is so on them. It is constant along the others, so it
    is regular only as a factor of a product that leaves no column out.
    """
    if isinstance(kernel, On) and condition == "mercer":
        rows = None if X is None else kernel._select(X)
        return [verdict(kernel.kernel, condition, len(kernel._listed()), rows)]
    if condition == "mercer" or not isinstance(kernel, On | Product):
        X = None if X is None else kernel._handed_down(X, X, 1.0)[0]
        return [verdict(part, condition, dim, X) for part in kernel._parts()]
    factors = _factors(kernel, np.arange(dim))
    if len(set().union(*(columns for _, columns in factors))) < dim:
        return []
    return [verdict(factor, condition, len(columns), None) for factor, columns in factors]


def _factors(kernel: Any, columns: Any) -> list[tuple[Kernel, Any]]:
    """Kernels whose product it is, each with the columns that it takes."""
    if isinstance(kernel, On):
        return _factors(kernel.kernel, columns[kernel._places(len(columns))])
    if isinstance(kernel, Product):
        return _factors(kernel.k1, columns) + _factors(kernel.k2, columns)
    if isinstance(kernel, Scaled) and kernel.kernel._tells_features_apart():
        (first, taken), *rest = _factors(kernel.kernel, columns)
        width = np.min(kernel.width)  # The verdict is the same, and β holds in the smaller ball.
        return [(first._rescaled(width, kernel.height), taken)] + [
            (factor._rescaled(width, 1), taken) for factor, taken in rest
        ]
    return [(kernel, columns)]


def _with_formula(kernel: Kernel, report: CheckReport) -> CheckReport:
    """A built-in's theorem, as its proof."""
    formula = describe(kernel).facts.text or repr(kernel)
    return replace(report, proof=f"The kernel is {formula}. {report.reason}")


def _by_closure(kernel: Composite, parts: list[Any]) -> CheckReport:
    """Sums, products and scalings of sound kernels are sound, for both conditions."""
    proved = all(part.verdict == "proved" for part in parts)
    listed = ", ".join(f"{part.kernel} {part.verdict}" for part in parts)
    report = CheckReport(
        "proved" if proved else "passed",
        f"Sums, products and scaling keep the condition, and the parts meet it: {listed}.",
        searched="; ".join(dict.fromkeys(part.searched for part in parts if part.searched)),
    )
    if all(part.proof for part in parts):
        proofs = dict.fromkeys(f"For {part.kernel}: {part.proof}" for part in parts)
        closure = "Sums, products and scaling keep the condition."
        report = replace(report, proof=" ".join([closure, *proofs]))
    if parts[0].radius is None:
        return report
    radius, betas = min(part.radius for part in parts), [part.beta for part in parts]
    if isinstance(kernel, Scaled):
        return replace(
            report, radius=radius * float(np.min(kernel.width)), beta=betas[0] * kernel.height
        )
    beta = sum(betas) if isinstance(kernel, Sum) else math.prod(betas)
    return replace(report, radius=radius, beta=beta)
