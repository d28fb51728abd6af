"""Kernel shapes, a leave-one-out curve, a grid search, witnesses, curves and densities.

Usage: python examples/gallery.py [folder for the pictures]
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib import pyplot
from numpy.typing import NDArray
from sklearn.datasets import load_wine, make_moons

from kernelrules import (
    SVCCV,
    KernelDensity,
    KernelRidgeCV,
    KernelRuleClassifier,
    RadialKernel,
    check_mercer,
    check_regularity,
)
from kernelrules.plot import (
    plot_boundary,
    plot_curve,
    plot_density,
    plot_grid,
    plot_kernel,
    plot_loo,
    plot_witness,
)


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

rng = np.random.default_rng(0)
X = rng.uniform(0, 10, (150, 2))
noise = rng.normal(0, 0.25, len(X))
_, (left, right) = pyplot.subplots(1, 2, figsize=(11, 4), layout="constrained")
y = np.sin(X[:, 0]) + noise
plot_curve(KernelRidgeCV().fit(X[:, :1], y), X[:, :1], y, ax=left)
y = y + X[:, 1] / 4
plot_boundary(KernelRidgeCV().fit(X, y), X, y, resolution=150, ax=right)
save("regression")

X = make_moons(400, noise=0.12, random_state=0)[0]
_, axes = pyplot.subplots(1, 2, figsize=(11, 4), layout="constrained")
for rows, ax in zip([X[:, :1], X], axes, strict=True):
    plot_density(KernelDensity(bandwidth="loo").fit(rows), rows, ax=ax)
save("density")
