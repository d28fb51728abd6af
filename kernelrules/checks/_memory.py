"""Reports already made, by kernel, parameters and dimension."""

import hashlib
import pickle
from collections.abc import Callable, Hashable
from functools import lru_cache
from types import FunctionType
from typing import Any

import numpy as np

from ..kernels import Kernel
from .reports import CheckReport

_MEMBERS = ("profile", "window", "pairwise", "log_profile", "compiled_profile")


class _NoFingerprint(Exception):
    """Nothing tells whether this value has changed."""


def _fingerprint(value: Any) -> Hashable:
    """Equal for two values only if a kernel would compute the same from both."""
    if value is None or isinstance(value, bool | int | float | str | np.generic | type):
        return type(value), value
    if isinstance(value, Kernel):
        cls = type(value)
        methods = tuple(getattr(cls, name, None) for name in _MEMBERS)
        declared = {name: getattr(value, name, None) for name in ("support", "decreasing")}

        params = value.get_params(deep=False) if getattr(cls, "__slots__", ()) else {}
        return cls, methods, _fingerprint({**declared, **params, **vars(value)})
    if isinstance(value, tuple | list):
        return type(value), tuple(map(_fingerprint, value))
    if isinstance(value, dict):
        return tuple((key, _fingerprint(item)) for key, item in value.items())
    if isinstance(value, FunctionType):
        return value, _fingerprint([cell.cell_contents for cell in value.__closure__ or ()])
    try:
        return hashlib.sha256(pickle.dumps(value)).digest()
    except Exception as error:
        raise _NoFingerprint from error


@lru_cache(maxsize=512)
def _slot(key: Hashable) -> list[CheckReport]:
    return []


def remembered(kernel: Kernel, question: Hashable, check: Callable[[], CheckReport]) -> CheckReport:
    """``check()``, or its earlier result for the same question about an equal kernel."""
    try:
        slot = _slot((_fingerprint(kernel), question))
    except (_NoFingerprint, RecursionError, ValueError):  # The last is an empty closure cell.
        slot = []
    if not slot:
        report = check()
        for value in vars(report.witness).values() if report.witness else ():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
        slot.append(report)
    return slot[0]
