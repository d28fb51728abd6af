"""Keep a caller's ``np.errstate`` or ``np.seterr`` from stopping sound arithmetic.

Kernel values underflow by design, and the package is written for NumPy's defaults. So each public
call starts from those. NumPy's setting belongs to a thread, and the pool's threads have the
defaults already.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import wraps
from types import FunctionType
from typing import Any, TypeVar, cast

import numpy as np

_Function = TypeVar("_Function", bound=Callable[..., Any])
_MARK = "_tolerates_float_errors"


def tolerant_state() -> AbstractContextManager[Any]:
    """The caller's setting, but that underflow is ignored and nothing raises."""
    modes = np.geterr()
    if modes["under"] == "ignore" and "raise" not in modes.values():
        return nullcontext()
    changes: dict[str, Any] = {kind: "warn" for kind, mode in modes.items() if mode == "raise"}
    changes["under"] = "ignore"
    return np.errstate(**changes)


def tolerant(function: _Function) -> _Function:
    """Run a function in the `tolerant_state`."""
    if hasattr(function, _MARK):
        return function

    @wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        with tolerant_state():
            return function(*args, **kwargs)

    return cast(_Function, already_tolerant(run))


def already_tolerant(function: _Function) -> _Function:
    """Mark a function that enters the `tolerant_state` itself."""
    setattr(function, _MARK, True)
    return function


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
