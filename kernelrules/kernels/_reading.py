"""A radial kernel's profile as a formula, held against the profile itself."""

from contextlib import suppress
from functools import lru_cache
from itertools import islice
from operator import is_
from types import FunctionType
from typing import Any

import numpy as np

from .._data.typing import Floats
from .._formulas.expression import Builder, Expression
from .._formulas.tracing import Untraceable, trace
from ._base import KernelFailure, RadialKernel
from ._composite import Pair, Scaled

#: Where a trace is replayed: zero, the usual edge, and radii that are no simple fractions.
_RADII = np.r_[0, 1, np.geomspace(1e-6, 1e6, 60), np.linspace(0, np.pi, 66)[1:]]
#: The replay does the same operations, so only the last digit of NumPy's functions may differ.
_REPLAY_ERROR = 1e-14
#: A count of calls is kept in a container with few items, or at the end of a list.
_WATCHED_ITEMS = 32


def read_profile(kernel: RadialKernel, cut: bool = False) -> Expression:
    """The profile's formula, or `Untraceable`. With ``cut`` it is zero beyond each ``support``.

    Sums, products and scalings are read by their structure.
    """
    if not isinstance(kernel, Scaled | Pair):
        return _read_one(kernel, cut)
    steps = Builder()

    def read(part: Any, r: int) -> int:
        if isinstance(part, Scaled):
            inner = read(part.kernel, steps.add("divide", r, steps.number(part.width)))
            return steps.add("multiply", steps.number(part.height), inner)
        if isinstance(part, Pair):
            return steps.add(part._join.__name__, read(part.k1, r), read(part.k2, r))
        return steps.include(_read_one(part, cut), r)

    return steps.expression(read(kernel, 0))


def _read_one(kernel: RadialKernel, cut: bool) -> Expression:
    cls, support = type(kernel), kernel._support()
    is_fixed = "_facts" in vars(cls) and not vars(kernel)
    formula = _built_in(cls, cls.profile) if is_fixed else _replayed(kernel)
    return _cut(formula, support) if cut and support < np.inf else formula


@lru_cache(maxsize=64)
def _cut(formula: Expression, support: float) -> Expression:
    steps = Builder()
    values, inside = steps.include(formula, 0), steps.add("less_equal", 0, steps.number(support))
    return steps.expression(steps.add("where", inside, values, steps.number(0)))


@lru_cache(maxsize=64)
def _built_in(cls: type[RadialKernel], profile: FunctionType) -> Expression:
    """One without parameters reads nothing that can change, unless its ``profile`` is replaced."""
    return _replayed(cls())


def _replayed(kernel: RadialKernel) -> Expression:
    for _ in range(2):  # The first call may fill a cache.
        before, expression = _state(kernel), trace(kernel.profile)
        if len(after := _state(kernel)) == len(before) and all(map(is_, before, after)):
            break
    else:
        raise Untraceable("it changes its own state with each call")
    inside = kernel._support() >= _RADII
    r = _RADII[inside]
    try:
        expected = kernel._at("profile", r)
    except KernelFailure as failure:
        raise Untraceable(f"it fails on a sample of distances. {failure}") from failure
    if np.array_equal(found := _sampled(expression)[inside], expected):
        return expression
    with np.errstate(all="ignore"):
        same = (found == expected) | (abs(found - expected) <= _REPLAY_ERROR * abs(expected))
    if not (same | (np.isnan(found) & np.isnan(expected))).all():
        raise Untraceable("its trace gives other values than it does")
    return expression


@lru_cache(maxsize=64)
def _sampled(expression: Expression) -> Floats:
    return expression(_RADII)


def _state(kernel: RadialKernel) -> list[Any]:
    """The variables within the profile's own reach, and the items of the small containers."""
    values = [*vars(kernel).values(), *vars(type(kernel)).values()]
    if isinstance(function := getattr(kernel.profile, "__func__", kernel.profile), FunctionType):
        values += map(function.__globals__.get, function.__code__.co_names)
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # It is empty.
                values.append(cell.cell_contents)
    # A dict is copied, since the profile may be adding to it on another thread.
    boxes = [v.copy().values() if type(v) is dict else v for v in values if type(v) in (dict, list)]
    return values + [item for box in boxes for item in islice(reversed(box), _WATCHED_ITEMS)]
