"""Third parties' kernels that the recorded pickles refer to. Their paths must not change."""

import numpy as np

from kernelrules import PairwiseKernel, RadialKernel, WindowKernel


class Cauchy(RadialKernel):
    def __init__(self, power=2.0):
        self.power = power

    def profile(self, r):
        return (1 + r * r) ** -self.power


class Laplace(WindowKernel):
    def window(self, U):
        return np.exp(-abs(U).sum(axis=-1))


class Quadratic(PairwiseKernel):
    def pairwise(self, X, Y):
        return (X @ Y.T + 1) ** 2


def cubic(X, Y):
    return (X @ Y.T / 3 + 1) ** 3
