"""The rows on which a pairwise kernel declares that it is defined."""

from contextlib import suppress
from typing import Any

import numpy as np
from scipy import sparse

from ._base import Kernel, PairwiseKernel
from ._columns import On

#: Each lies within those after it.
_DOMAINS = ("binary", "nonnegative")


def _declared(kernel: Kernel) -> str | None:
    # A plugin may use the name for something of its own, even a property that raises.
    with suppress(Exception):
        domain = getattr(kernel, "domain", None) if isinstance(kernel, PairwiseKernel) else None
        if isinstance(domain, str) and domain in _DOMAINS:
            return domain
    return None


def domain_of(kernel: Kernel) -> str | None:
    """The strictest domain that a part of the kernel declares: "binary", "nonnegative" or None."""
    declared = {_declared(leaf) for leaf in kernel._leaves()}
    return next((domain for domain in _DOMAINS if domain in declared), None)


def check_domain(kernel: Kernel, X: Any, columns: Any = None) -> None:
    """Refuse validated rows, dense or CSR, outside the kernel's domain. Objects are let through."""
    if X.ndim != 2 or (domain := domain_of(kernel)) is None:
        return
    if kernel._tells_features_apart():  # Each part is asked about its own columns.
        numbers = np.arange(X.shape[1]) if columns is None else columns
        if isinstance(kernel, On):
            X, numbers = kernel._select(X), numbers[kernel._places(X.shape[1])]
        elif domain == "binary":  # A width keeps a sign, but not a 1.
            X = kernel._handed_down(X, X, 1.0)[0]  # type: ignore[attr-defined]
        for part in kernel._parts():  # type: ignore[attr-defined]
            check_domain(part, X, numbers)
        return
    values = X.data if sparse.issparse(X) else X
    if domain == "nonnegative" and values.min(initial=0) >= 0:
        return
    if domain == "binary":
        outside, needed = (values != 0) & (values != 1), "binary rows, of 0 and 1 only"
    else:
        outside, needed = values < 0, "rows without negative values"
    if not outside.any():
        return
    at = outside.argmax()
    if sparse.issparse(X):
        row, column = np.searchsorted(X.indptr, at, side="right") - 1, X.indices[at]
    else:
        row, column = divmod(at, X.shape[1])
    column = column if columns is None else columns[column]
    raise ValueError(
        f"The kernel {kernel._label()} needs {needed}, but X[{row}, {column}] is {values.flat[at]}."
    )
