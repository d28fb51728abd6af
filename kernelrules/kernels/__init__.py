"""What a kernel is: the three base classes, the built-in kernels, and their sums and products."""

from ._base import Kernel, PairwiseKernel, RadialKernel, WindowKernel

# Pickles find the private names here.
from ._columns import _PairwiseOn as _PairwiseOn
from ._columns import _WindowOn as _WindowOn
from ._composite import _PairwiseProduct as _PairwiseProduct
from ._composite import _PairwiseScaled as _PairwiseScaled
from ._composite import _PairwiseSum as _PairwiseSum
from ._composite import _RadialProduct as _RadialProduct
from ._composite import _RadialScaled as _RadialScaled
from ._composite import _RadialSum as _RadialSum
from ._composite import _WindowProduct as _WindowProduct
from ._composite import _WindowScaled as _WindowScaled
from ._composite import _WindowSum as _WindowSum
from ._pairwise import Linear, Polynomial, Sigmoid
from ._pairwise import _CallableKernel as _CallableKernel
from ._parameters import _new_plugin as _new_plugin
from ._radial import (
    Biweight,
    Epanechnikov,
    Exponential,
    Gaussian,
    Matern32,
    Matern52,
    Triangular,
    Tricube,
    Uniform,
)
from ._similarities import Chi2, Cosine, Intersection, Laplacian, MinMax, Tanimoto

__all__ = [
    "Biweight",
    "Chi2",
    "Cosine",
    "Epanechnikov",
    "Exponential",
    "Gaussian",
    "Intersection",
    "Kernel",
    "Laplacian",
    "Linear",
    "Matern32",
    "Matern52",
    "MinMax",
    "PairwiseKernel",
    "Polynomial",
    "RadialKernel",
    "Sigmoid",
    "Tanimoto",
    "Triangular",
    "Tricube",
    "Uniform",
    "WindowKernel",
]
