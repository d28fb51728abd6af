"""The conformance test for a plugin's own test suite."""

import copy
import pickle
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from joblib import wrap_non_picklable_objects
from sklearn.base import clone

from ._data.containers import column_names
from ._data.typing import Floats
from ._data.validation import check_number
from ._operator.matrix import gram
from .checks import CheckReport, check_mercer, check_regularity
from .checks._pairwise import as_rows, sample_rows
from .kernels import Kernel, PairwiseKernel, RadialKernel
from .kernels._base import count_rows
from .kernels._binding import bound_to
from .kernels._domain import domain_of
from .kernels._names import KernelLike
from .kernels._program import describe
from .registry import resolve_kernel

__all__ = ["check_kernel"]

_ROWS = 40
#: Of the largest value. It lets a kernel compute in float32.
_TOLERANCE = 1e-5


class _Nonconforming(AssertionError, ValueError):
    """A failure to a test runner, and the ``ValueError`` that a faulty kernel is elsewhere."""


def check_kernel(
    kernel: KernelLike, *, dims: Iterable[int] = (1, 2, 10), X: Any = None
) -> list[CheckReport]:
    """Test that a kernel keeps the plugin interface.

    Its parameters must survive ``set_params``, cloning and pickling. Its values must be finite,
    of the right shape, repeatable, the same in any block, and the same through the engine. What
    it declares must agree with its profile. A pairwise kernel must be symmetric and must leave
    its arguments alone.

    A kernel need not be Mercer or regular to conform: the reports say where it is.

    Parameters
    ----------
    kernel : str or Kernel
    dims : sequence of int, default=(1, 2, 10)
        The numbers of features to generate rows with, within the kernel's ``domain``.
    X : array-like or sequence of objects, optional
        Rows to use instead, for a kernel of strings, graphs, histograms and the like.

    Returns
    -------
    list of CheckReport
        For each dimension, Mercer's condition and then, unless the kernel is pairwise, regularity.

    Raises
    ------
    AssertionError
        If the kernel does not conform. The message names the fault. It is also a ``ValueError``.

    Examples
    --------
    >>> from kernelrules.testing import check_kernel
    >>> [report.verdict for report in check_kernel("epanechnikov", dims=[2])]
    ['refuted', 'proved']
    """
    kernel = resolve_kernel(kernel)
    dims = [int(check_number("Each of dims", dim, 1, integer=True)) for dim in dims]
    if X is not None:
        names, (X, features) = column_names(X), as_rows(X)
        if features is None and not isinstance(kernel, PairwiseKernel):
            raise ValueError("X must be a 2-D array of numbers for a radial or window kernel.")
        kernel = bound_to(kernel, X, names)
    elif not dims:
        raise ValueError("dims is empty: give at least one dimension, or sample rows as X.")
    reports = []
    try:
        twins = dict(_twins(kernel))
        for dim in dims if X is None else [features]:
            reports += _reports(kernel, dim, X)
            rows = _generated(kernel, dim or 1) if X is None else sample_rows(X)
            _check_values(kernel, twins, rows)
    except ValueError as error:
        raise _Nonconforming(str(error)) from error
    return reports


def _require(holds: Any, kernel: Kernel, fault: str) -> None:
    if not holds:
        raise ValueError(f"The kernel {kernel._label()} {fault}.")


def _pickled(kernel: Kernel) -> Any:
    # A class that cannot be imported, such as one inside a test, goes by value, as to a worker.
    classes = [type(leaf) for leaf in kernel._leaves()]
    local = any("<locals>" in c.__qualname__ or c.__module__ not in sys.modules for c in classes)
    portable = wrap_non_picklable_objects(kernel, keep_wrapper=False) if local else kernel
    return pickle.loads(pickle.dumps(portable))


def _rebuilt(kernel: Kernel) -> Kernel:
    return type(kernel)(**kernel.get_params(deep=False))


def _twins(kernel: Kernel) -> Iterator[tuple[str, Kernel]]:
    """The copies that scikit-learn's tools make of a kernel, and how each was made."""
    ways = {"rebuilt from its parameters": _rebuilt, "cloned": clone, "pickled": _pickled}
    for way, make in ways.items():
        try:
            yield way, make(kernel)
        except Exception as error:
            raise kernel._failure(f"it cannot be {way}: {type(error).__name__}: {error}") from error


def _reports(kernel: Kernel, dim: Any, X: Any) -> list[CheckReport]:
    mercer = check_mercer(kernel, dim, X=X)
    pairwise = isinstance(kernel, PairwiseKernel)
    _require(mercer.failed != "finite", kernel, f"is not finite at {mercer.witness}")
    if pairwise:
        _require(mercer.failed != "symmetry", kernel, f"is not symmetric at {mercer.witness}")
    return [mercer] if pairwise else [mercer, check_regularity(kernel, dim)]


def _generated(kernel: Kernel, dim: int) -> Floats:
    """Rows whose distances run from well inside the kernel's width to beyond it."""
    width = 1.0 if isinstance(kernel, PairwiseKernel) else describe(kernel).natural_width(dim)
    sizes = np.geomspace(0.05, 2, _ROWS)[:, None] * width / np.sqrt(dim)
    rows = sizes * np.random.default_rng(0).normal(size=(_ROWS, dim))
    if (domain := domain_of(kernel)) == "binary":
        # No row is all zeros, as none is in the other domains.
        return 1.0 * ((rows > 0) | (rows == rows.max(axis=1, keepdims=True)))
    return np.abs(rows) if domain else rows


def _check_values(kernel: Kernel, twins: dict[str, Kernel], rows: Any) -> None:
    given = copy.deepcopy(rows)
    G = kernel._evaluate(given, given).copy()
    if isinstance(rows, np.ndarray) and rows.dtype.kind != "O":
        _require(np.array_equal(given, rows), kernel, "changes the rows that it is given")

    def same(values: Floats, expected: Floats, fault: str) -> None:
        gap = np.abs(values - expected).max()
        _require(gap <= _TOLERANCE * np.abs(G).max(), kernel, f"{fault}, by up to {gap:.3g}")

    same(kernel._evaluate(rows, rows), G, "gives other values when it is called again")
    for way, twin in twins.items():
        same(twin._evaluate(rows, rows), G, f"gives other values once it is {way}")
    order = np.random.default_rng(0).permutation(count_rows(rows))
    for i, j in [(order[:1], order[-1:]), (order[:3], order[::2]), (order, order[:1])]:
        block = kernel._evaluate(rows[i], rows[j])
        same(block, G[np.ix_(i, j)], "gives values that depend on the other rows of a block")
    same(gram(rows, kernel=kernel), G, "gives other values through the engine")
    if isinstance(kernel, RadialKernel):
        r = np.linspace(0, 2 * describe(kernel).natural_width(1), 24)
        flat = kernel._call("profile", r.copy(), shape=r.shape)
        cube = kernel._call("profile", r.reshape(2, 3, 4), shape=(2, 3, 4))
        same(cube.ravel(), flat, "gives values that depend on the shape of r")
