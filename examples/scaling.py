"""A distance is ruled by the widest feature, unless the features are scaled.

Usage: python examples/scaling.py [folder for the picture]
"""

import sys
import warnings
from pathlib import Path

from matplotlib import pyplot
from sklearn.datasets import load_wine
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from kernelrules import SVC, KernelRuleClassifier
from kernelrules.plot import plot_boundary

# The spread of proline is 300 times that of flavanoids.
wine = load_wine()
FEATURES = ["flavanoids", "proline"]
X, y = wine.data[:, [wine.feature_names.index(name) for name in FEATURES]], wine.target
MODELS = {
    "SVC on raw features": SVC(),
    "SVC after StandardScaler": make_pipeline(StandardScaler(), SVC()),
    "The default rule on raw features": KernelRuleClassifier(),
}

warnings.filterwarnings("ignore", ".*scale the features")  # the first model is meant to be wrong
figure, axes = pyplot.subplots(1, 3, figsize=(11, 3.8), sharey=True, layout="constrained")
for ax, (name, model) in zip(axes, MODELS.items(), strict=True):
    accuracy = cross_val_score(model, X, y).mean()
    print(f"{name}: {accuracy:.3f}")
    plot_boundary(model.fit(X, y), X, y, resolution=200, ax=ax)
    ax.set(title=f"{name}\naccuracy {accuracy:.2f}", xlabel=FEATURES[0], ylabel=FEATURES[1])
    ax.label_outer()
figure.savefig(Path(*sys.argv[1:2], "scaling.png"), dpi=90)
