"""Keep a caller's ``np.errstate`` or ``np.seterr`` from stopping sound arithmetic.

Kernel values underflow by design, and the package is written for NumPy's defaults. So each public
call starts from those. The pool's threads take on that setting, or with NumPy 1 have the defaults.
"""

from collections.abc import Callable
from functools import wraps
from types import FunctionType
from typing import Any, TypeVar, cast

import numpy as np

_Function = TypeVar("_Function", bound=Callable[..., Any])
_MARK = "_tolerates_float_errors"


def tolerant(function: _Function) -> _Function:
    """Run a function with the caller's setting, but that underflow is ignored and none raises."""
    if hasattr(function, _MARK):
        return function

    @wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        modes = np.geterr()
        if modes["under"] == "ignore" and "raise" not in modes.values():
            return function(*args, **kwargs)
        changes: dict[str, Any] = {kind: "warn" for kind, mode in modes.items() if mode == "raise"}
        changes["under"] = "ignore"
        with np.errstate(**changes):
            return function(*args, **kwargs)

    setattr(run, _MARK, True)
    return cast(_Function, run)


def make_tolerant(cls: type) -> None:
    """Apply `tolerant` to the public methods and properties that the class itself defines."""
    for name, member in list(vars(cls).items()):
        if name.startswith("_"):
            continue
        if isinstance(member, FunctionType):
            setattr(cls, name, tolerant(member))
        elif isinstance(member, classmethod):
            setattr(cls, name, classmethod(tolerant(member.__func__)))
        elif isinstance(member, property) and member.fget:
            setattr(cls, name, member.getter(tolerant(member.fget)))
        elif hasattr(member, "fn"):  # A method under scikit-learn's ``available_if``.
            member.fn = tolerant(member.fn)
