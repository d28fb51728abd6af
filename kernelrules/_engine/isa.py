"""Choose the build of the vector code: the widest that runs here, or ``KERNELRULES_ISA``."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec

from .cpu import instruction_sets

AVAILABLE = [
    name for name in instruction_sets() if find_spec(f"{__package__}.simd.builds.float64_{name}")
]

_current = os.environ.get("KERNELRULES_ISA") or AVAILABLE[-1]
if _current not in AVAILABLE:
    raise ImportError(
        f"KERNELRULES_ISA={_current} is not a build that this machine can run. "
        f"Choose from {', '.join(AVAILABLE)}, or unset it."
    )


def current() -> str:
    """The name of the build in use."""
    return _current


@contextmanager
def using(name: str) -> Iterator[None]:
    """Use another of the `AVAILABLE` builds for whatever is fitted or computed inside."""
    global _current
    before, _current = _current, name
    try:
        yield
    finally:
        _current = before


def stages(float32: bool) -> object:
    """A capsule that holds the current build's table of functions (``stages.pxd``)."""
    return import_module(f"{__package__}.simd.builds.float{32 if float32 else 64}_{_current}").table
