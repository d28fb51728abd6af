"""The built-in radial kernels."""

import numpy as np

from .._data.saving import public_in
from .._data.typing import Floats
from ._base import Facts, RadialKernel

# exp(-t) is zero in float64 long before this, and a polynomial in t does not overflow yet.
_FAR = 1e100
_BOCHNER = "Its Fourier transform is positive in every dimension (Bochner)."
_MIXTURE = "It is a mixture of Gaussians, so it is Mercer in every dimension (Schoenberg)."


@public_in("kernelrules.kernels")
class Uniform(RadialKernel):
    """The moving window: 1 on the closed unit ball, and 0 outside. Regular, not Mercer.

    Examples
    --------
    >>> from kernelrules.kernels import Uniform
    >>> print(Uniform().profile(0.5).round(4))
    1.0
    """

    support = 1.0
    decreasing = True
    _facts = Facts("K(r) = 1 for r ≤ 1, and 0 beyond", (3, 0.6), "uniform", slope=0)

    def profile(self, r: Floats) -> Floats:
        return np.less_equal(r, 1).astype(np.float64)


@public_in("kernelrules.kernels")
class Gaussian(RadialKernel):
    """exp(-r²), with no factor ½. Regular and Mercer.

    Examples
    --------
    >>> from kernelrules.kernels import Gaussian
    >>> print(Gaussian().profile(0.5).round(4))
    0.7788
    """

    decreasing = True
    _facts = Facts("K(r) = exp(-r²)", _BOCHNER, "gaussian", slope=1)

    def profile(self, r: Floats) -> Floats:
        return np.exp(-np.square(r))

    def log_profile(self, r: Floats) -> Floats:
        return -np.square(r)


@public_in("kernelrules.kernels")
class Epanechnikov(RadialKernel):
    """max(1 - r², 0). Regular, not Mercer.

    Examples
    --------
    >>> from kernelrules.kernels import Epanechnikov
    >>> print(Epanechnikov().profile(0.5).round(4))
    0.75
    """

    support = 1.0
    decreasing = True
    _facts = Facts("K(r) = max(1 - r², 0)", (3, 0.5), "epanechnikov", slope=1)

    def profile(self, r: Floats) -> Floats:
        return np.maximum(1.0 - np.square(r), 0)


@public_in("kernelrules.kernels")
class Triangular(RadialKernel):
    """max(1 - r, 0). Regular, and Mercer in one dimension only.

    Examples
    --------
    >>> from kernelrules.kernels import Triangular
    >>> print(Triangular().profile(0.5).round(4))
    0.5
    """

    support = 1.0
    decreasing = True
    _facts = Facts("K(r) = max(1 - r, 0)", formula="triangular")

    def profile(self, r: Floats) -> Floats:
        return np.maximum(np.subtract(1.0, r), 0)


@public_in("kernelrules.kernels")
class Biweight(RadialKernel):
    """max(1 - r², 0)². Regular, not Mercer.

    Examples
    --------
    >>> from kernelrules.kernels import Biweight
    >>> print(Biweight().profile(0.5).round(4))
    0.5625
    """

    support = 1.0
    decreasing = True
    _facts = Facts("K(r) = max(1 - r², 0)²", (8, 0.4), "biweight", slope=2)

    def profile(self, r: Floats) -> Floats:
        return np.maximum(1.0 - np.square(r), 0) ** 2


@public_in("kernelrules.kernels")
class Tricube(RadialKernel):
    """max(1 - r³, 0)³. Regular, not Mercer.

    Examples
    --------
    >>> from kernelrules.kernels import Tricube
    >>> print(Tricube().profile(0.5).round(4))
    0.6699
    """

    support = 1.0
    decreasing = True
    _facts = Facts("K(r) = max(1 - r³, 0)³", (4, 0.4), "tricube", slope=2)

    def profile(self, r: Floats) -> Floats:
        return np.maximum(1.0 - np.square(r) * r, 0) ** 3


@public_in("kernelrules.kernels")
class Exponential(RadialKernel):
    """exp(-r). Regular and Mercer.

    Examples
    --------
    >>> from kernelrules.kernels import Exponential
    >>> print(Exponential().profile(0.5).round(4))
    0.6065
    """

    decreasing = True
    _facts = Facts("K(r) = exp(-r)", _MIXTURE, "exponential")

    def profile(self, r: Floats) -> Floats:
        return np.exp(np.negative(r))

    def log_profile(self, r: Floats) -> Floats:
        return np.multiply(r, -1.0)


@public_in("kernelrules.kernels")
class Matern32(RadialKernel):
    """(1 + t)·exp(-t) with t = √3·r. Regular and Mercer.

    Examples
    --------
    >>> from kernelrules.kernels import Matern32
    >>> print(Matern32().profile(0.5).round(4))
    0.7849
    """

    decreasing = True
    _facts = Facts("K(r) = (1 + √3·r)·exp(-√3·r)", _MIXTURE, "matern32", slope=1.5)

    def profile(self, r: Floats) -> Floats:
        t = np.multiply(np.sqrt(3), r)
        return (1 + np.minimum(t, _FAR)) * np.exp(-t)

    def log_profile(self, r: Floats) -> Floats:
        t = np.multiply(np.sqrt(3), r)
        return np.log1p(np.minimum(t, _FAR)) - t


@public_in("kernelrules.kernels")
class Matern52(RadialKernel):
    """(1 + t + t²/3)·exp(-t) with t = √5·r. Regular and Mercer.

    Examples
    --------
    >>> from kernelrules.kernels import Matern52
    >>> print(Matern52().profile(0.5).round(4))
    0.8286
    """

    decreasing = True
    _facts = Facts("K(r) = (1 + √5·r + 5r²/3)·exp(-√5·r)", _MIXTURE, "matern52", slope=5 / 6)

    def profile(self, r: Floats) -> Floats:
        t = np.multiply(np.sqrt(5), r)
        near = np.minimum(t, _FAR)
        return (1 + near + near * near / 3) * np.exp(-t)

    def log_profile(self, r: Floats) -> Floats:
        t = np.multiply(np.sqrt(5), r)
        near = np.minimum(t, _FAR)
        return np.log1p(near + near * near / 3) - t
