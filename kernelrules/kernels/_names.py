"""What a ``kernel`` parameter takes, as types.

An editor completes the built-in names, and ``str`` leaves room for those of plugins.
"""

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

from ._base import Kernel

RadialName: TypeAlias = Literal[
    "biweight",
    "epanechnikov",
    "exponential",
    "gaussian",
    "matern32",
    "matern52",
    "rbf",
    "triangular",
    "tricube",
    "uniform",
]
PairwiseName: TypeAlias = Literal[
    "chi2", "cosine", "intersection", "laplacian", "linear", "minmax", "poly", "sigmoid", "tanimoto"
]
KernelName: TypeAlias = RadialName | PairwiseName | str

WindowLike: TypeAlias = RadialName | str | Kernel
KernelLike: TypeAlias = KernelName | Kernel
KernelOrFunction: TypeAlias = KernelLike | Callable[..., Any]
KernelOrMatrix: TypeAlias = KernelOrFunction | Literal["precomputed"]
