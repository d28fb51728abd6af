"""Reports already made, by kernel, parameters and dimension.

A traced kernel's report is filed under its formula. Any other's is filed under its pickled state.
A pickle leaves out code and whatever the code reads besides that state, so those values are noted
with the report, and it lapses when one changes. Only code that the kernel can reach counts, and
only a sample of a large value, so that a script's data costs a fit nothing.
"""

import dis
import hashlib
import pickle
import sys
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from itertools import islice
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from .._formulas.tracing import Untraceable, trace
from ..kernels import Kernel, RadialKernel
from ..kernels._composite import Composite
from ..kernels._reading import read_profile
from ._reports import CheckReport

#: Their code does not change while a program runs.
_LIBRARIES = {"kernelrules", "numpy", "scipy", "sklearn", *sys.stdlib_module_names}
_LIBRARIES |= {"pandas", "polars", "pyarrow"}
_CODE = (FunctionType, type, ModuleType, CodeType, np.ufunc)
_FUNCTION_PARTS = ("__code__", "__defaults__", "__kwdefaults__")
#: What the package itself asks of a kernel, or of an object that stands for a function.
_ENTRIES = {"profile", "window", "pairwise", "support", "decreasing", "__call__"}
_ENTRIES |= {"domain", "log_profile", "compiled_profile"}
#: Of a variable that code reads, this many items of each array count, and this many bytes in all.
_SAMPLED_ITEMS, _SAMPLED_BYTES = 1024, 1 << 16
#: Code that reads more values than this leads into a whole library, which would take minutes.
_MOST_NOTED = 500

#: Fetches one value as it is now.
_Reader = Callable[[], Any]


class _Digest:
    """A file for a pickle, which takes no more once it has ``room`` bytes."""

    def __init__(self, room: float) -> None:
        self.hash, self.room = hashlib.sha256(), room

    def write(self, data: Any) -> None:
        view = memoryview(data).cast("B")
        self.hash.update(view[: int(min(self.room, len(view)))])
        self.room -= len(view)
        if self.room <= 0:
            raise EOFError


class _Pickler(pickle.Pickler):
    """Sets code aside in ``code``, to be compared by identity: a name can be given to new code."""

    code: list[Any]
    samples: bool

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, _CODE):
            self.code.append(value)
            return len(self.code)
        if not self.samples:
            return None
        if isinstance(value, np.ndarray) and value.size > _SAMPLED_ITEMS:
            return value.shape, value.flat[:: -(-value.size // _SAMPLED_ITEMS)]
        if isinstance(value, str | bytes) and len(value) > _SAMPLED_BYTES:
            return len(value), value[:: len(value) // _SAMPLED_ITEMS]
        if isinstance(value, list | tuple | dict | set) and len(value) > _SAMPLED_ITEMS:
            items = value.items() if isinstance(value, dict) else value
            return len(value), list(islice(items, 16))
        return None


def _fingerprint(value: Any, samples: bool = False) -> tuple[bytes, tuple[Any, ...]] | None:
    """A digest of the value's data, and the code that it holds. None if it cannot be pickled."""
    digest = _Digest(_SAMPLED_BYTES if samples else np.inf)
    pickler = _Pickler(digest)
    pickler.code, pickler.samples = [], samples
    try:
        pickler.dump(value)
    except Exception:
        if digest.room > 0:
            return None
    return digest.hash.digest(), tuple(pickler.code)


def _read(reader: _Reader) -> Any:
    try:
        value = reader()
    except (AttributeError, KeyError, ValueError):  # The last is an empty closure cell.
        return None
    return (b"", (value,)) if isinstance(value, _CODE) else _fingerprint(value, samples=True)


def _attribute_names(code: CodeType) -> Iterator[str]:
    """With the strings that ``getattr`` might be given."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _attribute_names(constant)
        elif isinstance(constant, str):
            yield constant


def _global_names(code: CodeType) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _global_names(inner)


def _package(code: Any) -> str:
    return str(getattr(code, "__module__", "")).partition(".")[0]


def _readers(code: FunctionType) -> Iterator[_Reader]:
    """A function's body, defaults, closure and global variables."""
    yield from (partial(getattr, code, name) for name in _FUNCTION_PARTS)
    yield from (partial(getattr, cell, "cell_contents") for cell in code.__closure__ or ())
    space = code.__globals__
    yield from (partial(space.__getitem__, name) for name in set(_global_names(code.__code__)))


def _member(owner: type | ModuleType, name: str) -> Any:
    member = getattr(owner, name)
    return member.fget if isinstance(member, property) else member


def _may_have(owner: type | ModuleType, name: str) -> bool:
    """An entry may be set on a class later. Asking a module could make it import something."""
    if isinstance(owner, ModuleType):
        return name in vars(owner)
    return name in _ENTRIES or hasattr(owner, name)


def _is_followed(code: Any, packages: set[str]) -> bool:
    """Settings may be kept in a module of their own."""
    if isinstance(code, ModuleType):
        return code.__name__.partition(".")[0] not in _LIBRARIES
    return _package(code) in packages


def _surroundings(roots: tuple[Any, ...]) -> list[tuple[_Reader, Any]] | None:
    """What this code reads, each with its fingerprint, or None if that is too much.

    Calls are followed within its packages.
    """
    packages = set(map(_package, roots)) - _LIBRARIES
    noted: list[tuple[_Reader, Any]] = []
    members: set[tuple[type | ModuleType, str]] = set()
    pending, seen, owners, names = list(roots), set(), [], set(_ENTRIES)
    while pending:
        code = pending.pop()
        readers: list[_Reader] = []
        if id(code) in seen or not _is_followed(code, packages):
            continue
        seen.add(id(code))
        if isinstance(code, type | ModuleType):
            owners.append(code)
        elif isinstance(code, FunctionType):
            names.update(_attribute_names(code.__code__))
            readers += _readers(code)
        wanted = {(owner, name) for owner in owners for name in names if _may_have(owner, name)}
        readers += [partial(_member, *member) for member in wanted - members]
        members |= wanted
        for reader in readers:
            state = _read(reader)
            noted.append((reader, state))
            pending += state[1] if state else ()
        if len(noted) > _MOST_NOTED:
            return None
    return noted


def _formula(kernel: Kernel) -> Hashable:
    """All that a check sees of a radial plugin, or None if that cannot be traced."""
    if not isinstance(kernel, RadialKernel) or isinstance(kernel, Composite):
        return None
    if kernel.compiled_profile is not None or "_facts" in vars(type(kernel)):
        return None
    try:
        logs = kernel.log_profile and trace(kernel.log_profile)
        return (
            read_profile(kernel),
            logs,
            kernel._support(),
            bool(kernel.decreasing),
            kernel._label(),
        )
    except Untraceable:
        return None


def _spelled(value: Any) -> Hashable:
    """One of the package's own kernels by its plain parameters, or None. Pickling is slower."""
    if type(value) in (bool, int, float, str):
        return repr(value)
    if not isinstance(value, Kernel) or _package(type(value)) != "kernelrules":
        return None
    parts = tuple(map(_spelled, vars(value).values()))
    return None if None in parts else (type(value), *vars(value), *parts)


def _traces(kernel: Kernel) -> Iterator[Hashable]:
    """Those of a composite's radial plugins, which show a change wherever it was made."""
    for leaf in kernel._leaves() if isinstance(kernel, Composite) else ():
        if isinstance(leaf, RadialKernel) and "_facts" not in vars(type(leaf)):
            with suppress(Untraceable):
                yield trace(leaf.profile)


@lru_cache(maxsize=512)
def _slot(key: Hashable) -> list[tuple[CheckReport, list[tuple[_Reader, Any]]]]:
    return []


def remembered(kernel: Kernel, question: Hashable, check: Callable[[], CheckReport]) -> CheckReport:
    """``check()``, or its earlier result for the same question about an equal kernel."""
    # A plugin pickles by name, so its class is added.
    formula = _spelled(kernel) or _formula(kernel)
    state = (formula, ()) if formula else _fingerprint((kernel, [*map(type, kernel._leaves())]))
    if state is None:
        return check()
    slot = _slot((state, *_traces(kernel), question))
    for report, noted in slot:
        if all(_read(reader) == value for reader, value in noted):
            return report
    read = _surroundings(state[1])
    report = check()
    if read is None:
        return report
    for value in vars(report.witness).values() if report.witness else ():
        if isinstance(value, np.ndarray):
            value.flags.writeable = False
    # What the kernel changes itself, such as a count of calls, is no input.
    slot[:] = [(report, [(reader, value) for reader, value in read if _read(reader) == value])]
    return report
