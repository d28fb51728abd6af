"""The kernels that scikit-learn's KernelRidge takes and the SVMs do not."""

from collections.abc import Callable, Mapping
from functools import partial, update_wrapper
from numbers import Real
from typing import Any, Literal, TypeAlias

from sklearn.metrics import pairwise

from .._data.validation import check_objects
from ..kernels import Kernel, _CallableKernel
from ..kernels._base import count_rows
from ..kernels._names import KernelOrMatrix
from ..kernels._program import describe
from ..registry import resolve_kernel
from ..svm._function import works_on_blocks

RidgeKernel: TypeAlias = KernelOrMatrix | Literal["additive_chi2", "polynomial"]
_Function = Callable[..., Any]


def make_kernel(
    kernel: Any, gamma: Any, degree: float, coef0: float, params: Mapping[str, Any] | None
) -> Kernel:
    """The kernel that a name or an object stands for. scikit-learn's names ignore ``params``."""
    if not isinstance(kernel, str):
        return resolve_kernel(kernel).set_params(**(params or {}))
    name = "poly" if kernel == "polynomial" else kernel
    if name == "additive_chi2":
        return _CallableKernel(pairwise.additive_chi2_kernel)
    if name == "poly" and degree != int(degree):
        power = {"degree": degree, "gamma": gamma, "coef0": coef0}
        return _CallableKernel(_with(pairwise.polynomial_kernel, power))
    made, given = resolve_kernel(name), {"gamma": gamma, "coef0": coef0, "degree": int(degree)}
    own = {} if name in pairwise.PAIRWISE_KERNEL_FUNCTIONS else params or {}
    return made.set_params(**{key: given[key] for key in describe(made).facts.takes} | {**own})


def read_function(
    function: _Function, params: Mapping[str, Any] | None, X: Any
) -> tuple[_Function, bool]:
    """A function of two sets of rows, and whether it calls ``function`` for each pair of them.

    One that works both ways is called on blocks.
    """
    function = _with(function, params) if params else function
    try:
        rows = check_objects(X)
    except (TypeError, ValueError):
        return function, False
    if rows.ndim == 2 and not _passes(works_on_blocks, _CallableKernel(function), rows):
        by_pairs = _with(pairwise.pairwise_kernels, {"metric": function}, named=function)
        ends = rows[[0]], rows[[count_rows(rows) - 1]]
        if _passes(lambda: isinstance(by_pairs(*ends).item(), Real)):
            return by_pairs, True
    return function, False


def _passes(probe: _Function, *arguments: Any) -> bool:
    """A function that fails every probe raises again in the fit, where its error is reported."""
    try:
        return bool(probe(*arguments))
    except Exception:
        return False


def _with(function: _Function, params: Mapping[str, Any], named: Any = None) -> _Function:
    return update_wrapper(partial(function, **params), named or function, ["__name__"], [])
