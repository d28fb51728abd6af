"""The contract of a compiled profile: its C signature, and how to reach it."""

import ctypes
import re
from typing import Any

import numpy as np
from scipy import LowLevelCallable

from .._data.typing import Floats

SIGNATURE = "int (const double *r2, double *out, Py_ssize_t n, void *user_data)"

# Cython, ctypes, cffi and Numba each spell the same C types in their own way.
_SIZE_TYPES = ["Py_ssize_t", "ssize_t", "intptr_t", "npy_intp", "ptrdiff_t"] + [
    name
    for name, kind in [
        ("int", ctypes.c_int),
        ("long", ctypes.c_long),
        ("long ?long", ctypes.c_longlong),
        ("int64_t", ctypes.c_int64),
    ]
    if ctypes.sizeof(kind) == ctypes.sizeof(ctypes.c_ssize_t)
]
_PATTERN = re.compile(
    r"int ?\( ?double ?\* ?\w*, ?double ?\* ?\w*, ?"
    rf"({'|'.join(_SIZE_TYPES)})( (?!long|double)\w+)?, ?void ?\* ?\w* ?\)"
)
_Profile = ctypes.CFUNCTYPE(
    ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_void_p
)
_get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_get_context = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object)(
    ("PyCapsule_GetContext", ctypes.pythonapi)
)


def signature_fault(compiled: Any) -> str | None:
    """Why this result of ``compiled_profile`` is not safe to call, if it is not."""
    if not isinstance(compiled, LowLevelCallable):
        kind = type(compiled).__name__
        return f"compiled_profile must return a scipy.LowLevelCallable, but gave {kind}."
    if not _PATTERN.fullmatch(" ".join(re.sub(r"\bconst\b", "", compiled.signature).split())):
        return f"compiled_profile has the signature {compiled.signature!r}; expected {SIGNATURE!r}."
    return None


def addresses(compiled: LowLevelCallable) -> tuple[int, int]:
    """The addresses of the function and of its user data, valid while ``compiled`` lives."""
    capsule: Any = tuple.__getitem__(compiled, 0)
    return _get_pointer(capsule, compiled.signature.encode()), _get_context(capsule) or 0


def call_compiled(compiled: LowLevelCallable, r2: Floats) -> tuple[int, Floats]:
    """The function's status and its values at the squared distances; NaN where it wrote none."""
    function, user_data = addresses(compiled)
    r2 = np.array(r2, dtype=np.float64, order="C")
    out = np.full_like(r2, np.nan)
    return _Profile(function)(r2.ctypes.data, out.ctypes.data, r2.size, user_data), out
