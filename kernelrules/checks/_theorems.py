"""What is known about the built-in kernels. A subclass is not a built-in."""

import numpy as np

from .. import kernels
from .._data.typing import Floats
from ..kernels import Kernel, RadialKernel
from ..kernels._program import describe
from ._reports import CheckReport, embed, not_positive


def is_built_in(kernel: Kernel) -> bool:
    """Whether the theorems here are about this very kernel."""
    return "_facts" in vars(type(kernel)) and vars(kernel).keys() == kernel.get_params().keys()


def regularity(kernel: RadialKernel) -> CheckReport:
    """Every built-in radial kernel is regular in every dimension."""
    shortcut = (
        "bounded, with compact support"
        if np.isfinite(kernel.support)
        else "bounded, non-increasing and integrable in every dimension"
    )
    reason = f"It is non-negative and positive around the origin. It is {shortcut}: so (iii) holds."
    beta = np.floor(100 * kernel.profile(np.array([0.5]))[0]) / 100
    return CheckReport("proved", reason, radius=0.5, beta=float(beta))


def mercer(kernel: Kernel, dim: int | None) -> CheckReport:
    """The verdict in dimension ``dim``, or with None in all dimensions."""
    known = describe(kernel).facts.mercer
    if isinstance(known, str):
        return CheckReport("proved", known)
    if isinstance(kernel, kernels.Polynomial | kernels.Sigmoid):
        return _of_dot_product(kernel, dim)
    if known is not None:
        return _refute(kernel, known[1] * np.arange(known[0], dtype=float)[:, None], dim)
    assert isinstance(kernel, kernels.Triangular), "A built-in states its Mercer fact."
    if dim == 1:
        return CheckReport("proved", "On a line it is a box convolved with itself.")
    # On a square lattice with diagonals of length 1, a point's four neighbours outweigh it.
    lattice = np.indices((8, 8)).reshape(2, -1).T
    signs = (-1.0) ** lattice.sum(axis=1)
    taper = np.sin(np.pi * (lattice + 1) / 9).prod(axis=1)
    return _refute(kernel, lattice / np.sqrt(2), dim, signs * taper / np.linalg.norm(taper))


def _of_dot_product(kernel: kernels.Polynomial | kernels.Sigmoid, dim: int | None) -> CheckReport:
    gamma, coef0 = kernel.gamma, kernel.coef0
    origin = np.zeros((1, 1))
    if gamma == 0 or getattr(kernel, "degree", None) == 0:
        if kernel.pairwise(origin, origin)[0, 0] >= 0:
            return CheckReport("proved", "It is a constant that is not negative.")
        return _refute(kernel, origin, dim)
    if isinstance(kernel, kernels.Sigmoid):
        far = 20 + abs(coef0)
        return _refute(kernel, np.array([[-far], [0], [1], [far]]) / np.sqrt(gamma), dim)
    if coef0 >= 0:
        return CheckReport("proved", "It is a power of an inner product plus a constant ≥ 0.")
    # k(x, x) is zero at the second point, and k(0, x) is not.
    return _refute(kernel, np.array([[0], [np.sqrt(-coef0 / gamma)]]), dim)


def _refute(
    kernel: Kernel, points: Floats, dim: int | None, c: Floats | None = None
) -> CheckReport:
    G = kernel._evaluate(points, points)
    if c is None:
        c = np.linalg.eigh(G)[1][:, 0]
        c = -c if c[0] < 0 else c
    return not_positive(embed(points, dim), c, float(c @ G @ c))
