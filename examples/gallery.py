"""Kernel shapes, a leave-one-out curve, a grid search, and witnesses against three kernels.

Usage: python examples/gallery.py [folder for the pictures]
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib import pyplot
from numpy.typing import NDArray
from sklearn.datasets import load_wine, make_moons

from kernelrules import SVCCV, KernelRuleClassifier, RadialKernel, check_mercer, check_regularity
from kernelrules.plot import plot_grid, plot_kernel, plot_loo, plot_witness


class Cauchy(RadialKernel):
    def profile(self, r: NDArray[np.float64]) -> NDArray[np.float64]:
        return 1 / (1 + r**2)


class Askey(RadialKernel):
    def profile(self, r: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.maximum(1 - r, 0) ** 2


def save(name: str) -> None:
    pyplot.savefig(Path(*sys.argv[1:2], f"{name}.png"), dpi=90)
    pyplot.close()


pyplot.rcParams["figure.figsize"] = (6.4, 4)
plot_kernel(["uniform", "gaussian", "epanechnikov", "tricube", "exponential"])
save("kernels")

plot_loo(KernelRuleClassifier().fit(*load_wine(return_X_y=True)))
save("loo")

plot_grid(SVCCV().fit(*make_moons(400, noise=0.3, random_state=0)))
save("grid")

reports = [check_mercer("uniform", 1), check_mercer(Askey(), 5), check_regularity(Cauchy(), 3)]
_, axes = pyplot.subplots(1, 3, figsize=(13, 4), layout="constrained")
for report, ax in zip(reports, axes, strict=True):
    plot_witness(report, ax=ax)
save("witness")
