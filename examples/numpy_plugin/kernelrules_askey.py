"""A kernel of each kind, in NumPy."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from kernelrules import PairwiseKernel, RadialKernel, WindowKernel


class Askey(RadialKernel):
    """max(1 - r, 0)^power. Regular, and Mercer in d dimensions when power ≥ (d + 1) / 2."""

    support = 1.0
    decreasing = True

    def __init__(self, power: float = 2.0) -> None:
        self.power = power

    def profile(self, r: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.maximum(1 - r, 0) ** self.power


class Box(WindowKernel):
    """1 on the cube of half-width 1. Regular, not Mercer."""

    def window(self, U: NDArray[np.float64]) -> NDArray[np.float64]:
        return 1.0 * (abs(U).max(axis=-1) <= 1)


class Spectrum(PairwiseKernel):
    """The number of pairs of equal substrings of a given length in two strings. Mercer."""

    def __init__(self, length: int = 2) -> None:
        self.length = length

    def pairwise(self, X: Sequence[str], Y: Sequence[str]) -> NDArray[np.float64]:
        left, right = [self._counts(x) for x in X], [self._counts(y) for y in Y]
        sums = [[sum(n * b[part] for part, n in a.items()) for b in right] for a in left]
        return np.array(sums, dtype=np.float64)

    def _counts(self, text: str) -> Counter[str]:
        return Counter(text[i : i + self.length] for i in range(len(text) - self.length + 1))
