"""From names to kernels: the built-ins, installed plugins, and `register_kernel`."""

import copy
import difflib
import inspect
import sys
from functools import lru_cache
from importlib import metadata
from typing import Any

from . import kernels
from .kernels import Kernel
from .kernels._names import KernelName

__all__ = ["get_kernel", "list_kernels", "register_kernel"]

ENTRY_POINT_GROUP = "kernelrules.kernels"

BUILT_IN: dict[str, type[Kernel]] = {
    "biweight": kernels.Biweight,
    "epanechnikov": kernels.Epanechnikov,
    "exponential": kernels.Exponential,
    "gaussian": kernels.Gaussian,
    "linear": kernels.Linear,
    "matern32": kernels.Matern32,
    "matern52": kernels.Matern52,
    "poly": kernels.Polynomial,
    "rbf": kernels.Gaussian,
    "sigmoid": kernels.Sigmoid,
    "triangular": kernels.Triangular,
    "tricube": kernels.Tricube,
    "uniform": kernels.Uniform,
}
#: These names were free in a release, so a plugin or a registration that has one keeps it.
YIELDING: dict[str, type[Kernel]] = {
    "chi2": kernels.Chi2,
    "cosine": kernels.Cosine,
    "intersection": kernels.Intersection,
    "laplacian": kernels.Laplacian,
    "minmax": kernels.MinMax,
    "tanimoto": kernels.Tanimoto,
}
_RESERVED = {*BUILT_IN, "precomputed"}
_KINDS = "RadialKernel, WindowKernel or PairwiseKernel"

_registered: dict[str, type[Kernel]] = {}


def get_kernel(name: KernelName, /, **params: Any) -> Kernel:
    """Make the kernel that has this name. A plugin is imported now, and not before.

    Parameters
    ----------
    name : str
        One of `list_kernels`.
    **params
        The kernel's parameters.

    Returns
    -------
    Kernel

    Examples
    --------
    >>> from kernelrules import get_kernel
    >>> get_kernel("poly", degree=2)
    Polynomial(degree=2, gamma=1.0, coef0=1.0)
    """
    if not isinstance(name, str):
        raise ValueError(f"A kernel's name must be a string, got {name!r}.")
    cls = BUILT_IN.get(name) or _registered.get(name)
    if cls is None and name in YIELDING and name not in _scan(tuple(sys.path)):
        cls = YIELDING[name]
    if cls is not None:
        return _construct(name, cls, params)
    package, entry = _only_claim(name)
    source = f"The kernel {name!r} of the package {package!r} ({entry.value})"
    try:
        cls = entry.load()
    except (Exception, SystemExit) as error:
        raise ValueError(f"{source} failed to import: {type(error).__name__}: {error}") from error
    _require_kernel_class(cls, source)
    kernel = _construct(name, cls, params)
    vars(kernel)["_origin"] = (name, package, f"{entry.module}:{entry.attr}")
    return kernel


def list_kernels() -> list[str]:
    """The names of all kernels, sorted. No plugin is imported.

    Examples
    --------
    >>> from kernelrules import list_kernels
    >>> "epanechnikov" in list_kernels()
    True
    """
    return sorted({*BUILT_IN, *YIELDING, *_registered, *installed_plugins()})


def register_kernel(name: str, kernel_class: type[Kernel]) -> None:
    """Give a kernel class a name in this process.

    Worker processes do not see the name: pass them the object, or use an entry point.

    Parameters
    ----------
    name : str
        It replaces an earlier registration, and hides a plugin. Of the built-in names only
        "chi2", "cosine", "intersection", "laplacian", "minmax" and "tanimoto" may be taken.
    kernel_class : type
        A subclass of `RadialKernel`, `WindowKernel` or `PairwiseKernel`.

    Examples
    --------
    >>> from kernelrules import get_kernel, register_kernel
    >>> from kernelrules.kernels import RadialKernel
    >>> class InverseQuartic(RadialKernel):
    ...     def profile(self, r):
    ...         return 1 / (1 + r**4)
    >>> register_kernel("inverse-quartic", InverseQuartic)
    >>> get_kernel("inverse-quartic")
    InverseQuartic()
    """
    if not isinstance(name, str) or not name:
        raise ValueError(f"A kernel's name must be a non-empty string, got {name!r}.")
    if name in _RESERVED:
        raise ValueError(f"The name {name!r} is reserved for a built-in kernel. Choose another.")
    _require_kernel_class(kernel_class, f"{kernel_class!r}, given for the name {name!r},")
    _registered[name] = kernel_class


def is_function(kernel: Any) -> bool:
    """Whether an estimator's ``kernel`` is a bare function of two sets of rows."""
    return callable(kernel) and not isinstance(kernel, Kernel | type)


def resolve_kernel(kernel: Any) -> Kernel:
    """An estimator's ``kernel`` as an object of its own, which later changes do not reach."""
    if isinstance(kernel, str):
        return get_kernel(kernel)
    try:
        return copy.deepcopy(as_kernel(kernel))
    except TypeError as error:
        raise kernel._failure(
            f"it cannot be copied: {error}. Keep only what pickles in its attributes, and make "
            "anything else inside the method that needs it."
        ) from error


def as_kernel(kernel: Any) -> Kernel:
    """The kernel with this name, or this kernel object itself."""
    if isinstance(kernel, str):
        return get_kernel(kernel)
    if isinstance(kernel, Kernel):
        return kernel
    if isinstance(kernel, type) and issubclass(kernel, Kernel):
        raise ValueError(f"kernel must be an object, not a class: pass {kernel.__name__}().")
    raise ValueError(f"kernel must be a name from list_kernels() or a {_KINDS}, got {kernel!r}.")


_Claims = dict[str, list[tuple[str, metadata.EntryPoint]]]


def installed_plugins() -> _Claims:
    """For each plugin's name, the packages that claim it and their entry points, read afresh."""
    _scan.cache_clear()
    return _scan(tuple(sys.path))


@lru_cache(maxsize=1)
def _scan(path: tuple[str, ...]) -> _Claims:
    """Reading every package's metadata is too slow for each ``fit``: keep it for this path."""
    claims: _Claims = {}
    for entry in metadata.entry_points(group=ENTRY_POINT_GROUP):
        if entry.name not in _RESERVED:
            package = entry.dist.name if entry.dist else entry.module
            claims.setdefault(entry.name, []).append((package, entry))
    return claims


def _only_claim(name: str) -> tuple[str, metadata.EntryPoint]:
    if name == "precomputed":
        raise ValueError("kernel='precomputed' is only for the SVMs and KernelRidge.")
    claims = _scan(tuple(sys.path)).get(name, [])
    if len(claims) != 1:
        claims = installed_plugins().get(name, [])
    if len(claims) > 1:
        rivals = " and ".join(sorted(f"{package!r} ({entry.value})" for package, entry in claims))
        raise ValueError(
            f"The kernel name {name!r} is claimed by the packages {rivals}. Uninstall all but "
            "one, or import the class that you want and pass an object."
        )
    if not claims:
        names = list_kernels()
        nearest = difflib.get_close_matches(name.lower(), names, n=1)
        raise ValueError(
            f"Unknown kernel {name!r}. "
            + (f"Did you mean {nearest[0]!r}? " if nearest else "")
            + f"The kernels are: {', '.join(names)}. A name from register_kernel does not reach "
            "worker processes: pass the kernel object there, or use an entry point."
        )
    return claims[0]


def _require_kernel_class(cls: Any, source: str) -> None:
    kinds = (kernels.RadialKernel, kernels.WindowKernel, kernels.PairwiseKernel)
    if not (isinstance(cls, type) and issubclass(cls, kinds)):
        raise ValueError(f"{source} is not a kernel class: it must subclass {_KINDS}.")
    if inspect.isabstract(cls):
        missing = ", ".join(sorted(cls.__abstractmethods__))
        raise ValueError(f"{source} is not a complete kernel: it does not define {missing}.")


def _construct(name: str, cls: type[Kernel], params: dict[str, Any]) -> Kernel:
    try:
        return cls(**params)
    except Exception as error:
        given = f" with {params}" if params else ""
        raise ValueError(
            f"The kernel {name!r} could not be made{given}: {type(error).__name__}: {error}"
        ) from error
