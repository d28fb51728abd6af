"""Too smooth, about right, and too rough: a rule's h, an SVM's C, and a landmark model's sigma.

Usage: python examples/bias_and_variance.py [folder for the picture]
"""

import sys
from pathlib import Path

from matplotlib import pyplot
from sklearn.datasets import make_moons

from kernelrules import SVC, KernelLogisticRegression, KernelRuleClassifier
from kernelrules.plot import plot_boundary

X, y = make_moons(150, noise=0.3, random_state=0)
X_test, y_test = make_moons(5000, noise=0.3, random_state=1)
ROWS = [
    (KernelRuleClassifier(), "bandwidth", [3, 0.3, 0.02]),
    (SVC(gamma=1), "C", [0.01, 3, 100_000]),
    (KernelLogisticRegression(landmarks=40, C=30, random_state=0), "sigma", [10, 0.7, 0.07]),
]

figure, axes = pyplot.subplots(3, 3, figsize=(10, 8.4), layout="constrained")
for row, (model, parameter, values) in zip(axes, ROWS, strict=True):
    for ax, value in zip(row, values, strict=True):
        model.set_params(**{parameter: value}).fit(X, y)
        setting = f"{type(model).__name__}, {parameter} = {value:g}"
        scores = f"training {model.score(X, y):.3f}, test {model.score(X_test, y_test):.3f}"
        print(f"{setting}: {scores}")
        plot_boundary(model, X, y, resolution=200, ax=ax)
        ax.set_title(f"{setting}\n{scores}", fontsize="medium")
        ax.set(xticks=[], yticks=[], xlabel="", ylabel="")
figure.savefig(Path(*sys.argv[1:2], "bias_and_variance.png"), dpi=85)
