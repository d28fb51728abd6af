"""Two familiar kernels as compiled plugins, so that they can be compared with the built-ins."""

import numpy as np
from numpy.typing import NDArray
from scipy import LowLevelCallable

from kernelrules import RadialKernel

from . import _profiles


class CompiledEpanechnikov(RadialKernel):
    """max(1 - r², 0)."""

    support = 1.0
    decreasing = True

    def profile(self, r: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.maximum(1 - r * r, 0)

    def compiled_profile(self) -> LowLevelCallable:
        return _profiles.epanechnikov()


class CompiledGaussian(RadialKernel):
    """exp(-rate·r²). The parameter reaches the C function through ``user_data``."""

    decreasing = True

    def __init__(self, rate: float = 1.0) -> None:
        self.rate = rate

    def profile(self, r: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.exp(self.log_profile(r))

    def log_profile(self, r: NDArray[np.float64]) -> NDArray[np.float64]:
        return -self.rate * r * r

    def compiled_profile(self) -> LowLevelCallable:
        return _profiles.gaussian(self.rate)
