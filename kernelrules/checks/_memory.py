"""Reports already made, by kernel, parameters and dimension.

A report is filed under the kernel's pickled state. A pickle leaves out code and whatever the code
reads besides that state, so those values are noted with the report, and it lapses when one changes.
"""

import dis
import hashlib
import io
import pickle
import sys
from collections.abc import Callable, Hashable, Iterator
from functools import lru_cache, partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from ..kernels import Kernel
from ._reports import CheckReport

#: Their code does not change while a program runs.
_LIBRARIES = {"kernelrules", "numpy", "scipy", "sklearn", *sys.stdlib_module_names}
_CODE = (FunctionType, type, ModuleType, CodeType, np.ufunc)

#: Fetches one value as it is now.
_Reader = Callable[[], Any]


class _Pickler(pickle.Pickler):
    """Sets code aside in ``code``, to be compared by identity: a name can be given to new code."""

    code: list[Any]

    def persistent_id(self, value: Any) -> int | None:
        if not isinstance(value, _CODE):
            return None
        self.code.append(value)
        return len(self.code)


def _fingerprint(value: Any) -> tuple[bytes, tuple[Any, ...]] | None:
    """A digest of the value's data, and the code that it holds. None if it cannot be pickled."""
    stream = io.BytesIO()
    pickler = _Pickler(stream)
    pickler.code = []
    try:
        pickler.dump(value)
    except Exception:
        return None
    return hashlib.sha256(stream.getbuffer()).digest(), tuple(pickler.code)


def _read(reader: _Reader) -> Any:
    try:
        value = reader()
    except (AttributeError, KeyError, ValueError):  # The last is an empty closure cell.
        return None
    return (b"", (value,)) if isinstance(value, _CODE) else _fingerprint(value)


def _global_names(code: CodeType) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _global_names(inner)


def _package(code: Any) -> str:
    return str(getattr(code, "__module__", "")).partition(".")[0]


def _readers(code: Any) -> Iterator[_Reader]:
    """A class's attributes; or a function's body, defaults, closure and global variables."""
    if isinstance(code, type):
        bases = [base for base in code.__mro__ if _package(base) not in _LIBRARIES]
        names = {name for base in bases for name in vars(base)} - {"_abc_impl"}
        names = {name for name in names if name == "__call__" or not name.startswith("__")}
        if issubclass(code, Kernel):  # These may be set on the class later.
            names |= {"profile", "support", "decreasing", "log_profile", "compiled_profile"}
        yield from (partial(_member, code, name) for name in names)
    elif isinstance(code, FunctionType):
        yield from (partial(getattr, code, name) for name in ("__code__", "__defaults__"))
        yield from (partial(getattr, cell, "cell_contents") for cell in code.__closure__ or ())
        space = code.__globals__
        yield from (partial(space.__getitem__, name) for name in set(_global_names(code.__code__)))


def _member(cls: type, name: str) -> Any:
    member = getattr(cls, name)
    return member.fget if isinstance(member, property) else member


def _surroundings(roots: tuple[Any, ...]) -> list[tuple[_Reader, Any]]:
    """What this code reads, each with its fingerprint. Calls are followed within its packages."""
    packages = set(map(_package, roots)) - _LIBRARIES
    noted, pending, seen = [], list(roots), set()
    while pending:
        code = pending.pop()
        if id(code) in seen or _package(code) not in packages:
            continue
        seen.add(id(code))
        for reader in _readers(code):
            state = _read(reader)
            noted.append((reader, state))
            pending += state[1] if state else ()
    return noted


@lru_cache(maxsize=512)
def _slot(key: Hashable) -> list[tuple[CheckReport, list[tuple[_Reader, Any]]]]:
    return []


def remembered(kernel: Kernel, question: Hashable, check: Callable[[], CheckReport]) -> CheckReport:
    """``check()``, or its earlier result for the same question about an equal kernel."""
    # A plugin pickles by name, so its class is added.
    state = _fingerprint((kernel, [type(leaf) for leaf in kernel._leaves()]))
    if state is None:
        return check()
    slot = _slot((state, question))
    for report, noted in slot:
        if all(_read(reader) == value for reader, value in noted):
            return report
    noted = _surroundings(state[1])
    report = check()
    for value in vars(report.witness).values() if report.witness else ():
        if isinstance(value, np.ndarray):
            value.flags.writeable = False
    # What the kernel changes itself, such as a count of calls, is no input.
    slot[:] = [(report, [(reader, value) for reader, value in noted if _read(reader) == value])]
    return report
