"""The built-in kernels for histograms, fingerprints and directions.

The engine computes each from its `Facts`. ``pairwise`` is the formula in plain NumPy.
"""

from typing import Any

import numpy as np
from scipy import sparse

from .._data.saving import public_in
from .._data.sparsity import dense, unit_rows
from .._data.typing import Floats, Matrix
from .._data.validation import check_number
from ._base import Facts, Pairing, PairwiseKernel

_BLOCK_VALUES = 1 << 18
_NEGATIVE_TYPE = (
    "Each term of the sum is of negative type, so exp(-gamma·sum) is Mercer (Schoenberg)."
)
_RATIO = "With a Mercer m, m(x, y) / (m(x, x) + m(y, y) - m(x, y)) is a series in Mercer kernels."


def _total(term: Any, X: Matrix, Y: Matrix) -> Floats:
    """Σ term(xⱼ, yⱼ), for a term that is 0 where both are."""
    if sparse.issparse(X) and sparse.issparse(Y):
        used = np.union1d(X.tocsr().indices, Y.tocsr().indices)
        X, Y = X.tocsr()[:, used], Y.tocsr()[:, used]
    X, Y = dense(X), dense(Y)
    totals, step = np.empty((len(X), len(Y))), 1 + _BLOCK_VALUES // max(Y.size, 1)
    for start in range(0, len(X), step):
        totals[start : start + step] = term(X[start : start + step, None], Y).sum(axis=2)
    return totals


def _ratio(top: Floats, bottom: Floats, otherwise: float) -> Floats:
    return np.divide(top, bottom, out=np.full(top.shape, float(otherwise)), where=bottom != 0)


class _OfVectors(PairwiseKernel):
    _pairing = Pairing.VECTORS


class _Decaying(_OfVectors):
    def __init__(self, gamma: float = 1.0) -> None:
        check_number("gamma", gamma, 0)
        self.gamma = gamma


@public_in("kernelrules.kernels")
class Laplacian(_Decaying):
    """exp(-gamma·Σ|xⱼ - yⱼ|). Mercer.

    Parameters
    ----------
    gamma : float, default=1.0

    Examples
    --------
    >>> from kernelrules.kernels import Laplacian
    >>> Laplacian(gamma=0.5).pairwise([[0, 0]], [[1, -1]]).round(4)
    array([[0.3679]])
    """

    _facts = Facts(
        "k(x, y) = exp(-gamma·Σ|xⱼ - yⱼ|)",
        _NEGATIVE_TYPE,
        slope=1,
        pairing=Pairing.MEASURE,
        takes=("gamma",),
        measure="absolute",
    )

    def pairwise(self, X: Matrix, Y: Matrix) -> Floats:
        return np.exp(-self.gamma * _total(lambda x, y: abs(x - y), X, Y))


@public_in("kernelrules.kernels")
class Chi2(_Decaying):
    """exp(-gamma·Σ (xⱼ - yⱼ)² / (xⱼ + yⱼ)), with 0/0 = 0. Mercer on rows without negative values.

    Parameters
    ----------
    gamma : float, default=1.0

    Examples
    --------
    >>> from kernelrules.kernels import Chi2
    >>> Chi2().pairwise([[1, 0]], [[3, 0]]).round(4)
    array([[0.3679]])
    """

    domain = "nonnegative"
    _facts = Laplacian._facts._replace(
        text="k(x, y) = exp(-gamma·Σ (xⱼ - yⱼ)² / (xⱼ + yⱼ)), for x, y ≥ 0", measure="chi2"
    )

    def pairwise(self, X: Matrix, Y: Matrix) -> Floats:
        return np.exp(-self.gamma * _total(lambda x, y: (x - y) * _ratio(x - y, x + y, 0), X, Y))


@public_in("kernelrules.kernels")
class Cosine(_OfVectors):
    """x·y / (‖x‖·‖y‖), and 0 for a zero row. Mercer.

    Examples
    --------
    >>> from kernelrules.kernels import Cosine
    >>> Cosine().pairwise([[3, 4]], [[1, 0], [0, 0]])
    array([[0.6, 0. ]])
    """

    _facts = Facts(
        "k(x, y) = x·y / (‖x‖·‖y‖)", "It is an inner product.", "cosine", pairing=Pairing.DOT
    )

    def pairwise(self, X: Matrix, Y: Matrix) -> Floats:
        return dense(unit_rows(X)[0] @ unit_rows(Y)[0].T)


@public_in("kernelrules.kernels")
class Tanimoto(_OfVectors):
    """x·y / (x·x + y·y - x·y), and 1 for two zero rows. Mercer.

    On rows of 0 and 1 it is the share of their set bits that both have.

    Examples
    --------
    >>> from kernelrules.kernels import Tanimoto
    >>> Tanimoto().pairwise([[1, 1, 0]], [[0, 1, 0], [1, 1, 0]])
    array([[0.5, 1. ]])
    """

    _facts = Facts(
        "k(x, y) = x·y / (x·x + y·y - x·y)",
        f"{_RATIO} Here m is x·y.",
        pairing=Pairing.MEASURE,
        measure="squares",
        finish="ratio",
    )

    def pairwise(self, X: Matrix, Y: Matrix) -> Floats:
        # In a unit of the rows' own size, so that no square underflows.
        stored = (Z.tocsr().data if sparse.issparse(Z) else dense(Z) for Z in (X, Y))
        size = max(np.abs(values, dtype=float).max(initial=0) for values in stored)
        unit = np.ldexp(1.0, np.frexp(size)[1] - 1)
        dots = _total(lambda x, y: (x / unit) * (y / unit), X, Y)
        return _ratio(dots, dots + _total(lambda x, y: ((x - y) / unit) ** 2, X, Y), 1)


@public_in("kernelrules.kernels")
class Intersection(_OfVectors):
    """Σ min(xⱼ, yⱼ), the overlap of two histograms. Mercer on rows without negative values.

    Examples
    --------
    >>> from kernelrules.kernels import Intersection
    >>> Intersection().pairwise([[1, 3]], [[2, 2]])
    array([[3.]])
    """

    domain = "nonnegative"
    _facts = Facts(
        "k(x, y) = Σ min(xⱼ, yⱼ), for x, y ≥ 0",
        "min(a, b) is the inner product of the indicators of [0, a] and [0, b].",
        pairing=Pairing.MEASURE,
        measure="absolute",
        finish="overlap",
    )

    def pairwise(self, X: Matrix, Y: Matrix) -> Floats:
        return _total(np.minimum, X, Y)


@public_in("kernelrules.kernels")
class MinMax(_OfVectors):
    """Σ min(xⱼ, yⱼ) / Σ max(xⱼ, yⱼ), and 1 for two zero rows. Mercer without negative values.

    Examples
    --------
    >>> from kernelrules.kernels import MinMax
    >>> MinMax().pairwise([[1, 3]], [[2, 2]])
    array([[0.6]])
    """

    domain = "nonnegative"
    _facts = Intersection._facts._replace(
        text="k(x, y) = Σ min(xⱼ, yⱼ) / Σ max(xⱼ, yⱼ), for x, y ≥ 0",
        mercer=f"{_RATIO} Here m is Σ min(xⱼ, yⱼ), an inner product of indicators.",
        finish="ratio",
    )

    def pairwise(self, X: Matrix, Y: Matrix) -> Floats:
        return _ratio(_total(np.minimum, X, Y), _total(np.maximum, X, Y), 1)
