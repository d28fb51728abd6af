"""The built-in kernels of the dot product, and the wrapper for a bare function."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from .._data.saving import public_in
from .._data.sparsity import dot_products
from .._data.typing import Floats, Matrix
from .._data.validation import check_number
from ._base import Facts, Pairing, PairwiseKernel


class _OfDots(PairwiseKernel):
    """A function of x·y."""

    _pairing = Pairing.VECTORS

    def pairwise(self, X: Matrix, Y: Matrix) -> Floats:
        X, Y = (Z if sparse.issparse(Z) else np.asarray(Z, dtype=np.float64) for Z in (X, Y))
        return self._of_dots(dot_products(X, Y))

    def _of_dots(self, dots: Floats) -> Floats:
        return dots


@public_in("kernelrules.kernels")
class Linear(_OfDots):
    """x·y. Mercer.

    Examples
    --------
    >>> from kernelrules.kernels import Linear
    >>> Linear().pairwise([[1, 2]], [[3, 4]])
    array([[11.]])
    """

    _facts = Facts("k(x, y) = x·y", "It is an inner product.", "linear", pairing=Pairing.DOT)


@public_in("kernelrules.kernels")
class Polynomial(_OfDots):
    """(gamma·x·y + coef0)^degree. Mercer when ``coef0`` is not negative.

    Parameters
    ----------
    degree : int, default=3
    gamma : float, default=1.0
    coef0 : float, default=1.0

    Examples
    --------
    >>> from kernelrules.kernels import Polynomial
    >>> Polynomial(degree=2).pairwise([[1, 2]], [[3, 4]])
    array([[144.]])
    """

    _facts = Facts(
        "k(x, y) = (gamma·x·y + coef0)^degree",
        formula="power",
        pairing=Pairing.DOT,
        takes=("gamma", "coef0", "degree"),
    )

    def __init__(self, degree: int = 3, gamma: float = 1.0, coef0: float = 1.0) -> None:
        check_number("degree", degree, 0, integer=True)
        check_number("gamma", gamma, 0)
        check_number("coef0", coef0)
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0

    def _of_dots(self, dots: Floats) -> Floats:
        base = dots * self.gamma
        base += self.coef0
        # By repeated squaring: NumPy's power is many times slower on negative numbers.
        values = base.copy() if self.degree else np.ones_like(base)
        for bit in f"{int(self.degree):b}"[1:]:
            values *= values
            if bit == "1":
                values *= base
        return values


@public_in("kernelrules.kernels")
class Sigmoid(_OfDots):
    """tanh(gamma·x·y + coef0). Not Mercer.

    Parameters
    ----------
    gamma : float, default=1.0
    coef0 : float, default=1.0

    Examples
    --------
    >>> from kernelrules.kernels import Sigmoid
    >>> Sigmoid(gamma=0.1, coef0=0).pairwise([[1, 2]], [[3, 4]]).round(4)
    array([[0.8005]])
    """

    _facts = Facts(
        "k(x, y) = tanh(gamma·x·y + coef0)", pairing=Pairing.DOT, takes=("gamma", "coef0")
    )

    def __init__(self, gamma: float = 1.0, coef0: float = 1.0) -> None:
        check_number("gamma", gamma, 0)
        check_number("coef0", coef0)
        self.gamma = gamma
        self.coef0 = coef0

    def _of_dots(self, dots: Floats) -> Floats:
        return np.tanh(self.gamma * dots + self.coef0)


@public_in("kernelrules.kernels")
class _CallableKernel(PairwiseKernel):
    """A bare ``function(X, Y)`` that returns the kernel matrix, as scikit-learn's SVMs take."""

    def __init__(self, function: Callable[[Any, Any], Any]) -> None:
        self.function = function

    def pairwise(self, X: Any, Y: Any) -> Any:
        return self.function(X, Y)

    def __repr__(self) -> str:
        return getattr(self.function, "__name__", None) or repr(self.function)
