"""Rules and SVMs on a few thousand rows of small integers, or of 0 and 1."""

from functools import partial
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist

from . import datasets, rules, svm
from .datasets import Split

#: Rows, features, classes, the count of a feature's values, and the share of rows at its least.
_SETS = [
    (2000, 180, 3, 2, 0.75),
    (3000, 60, 3, 4, 0.25),
    (4000, 64, 10, 17, 0.45),
    (4500, 36, 6, 100, 0.01),
    (5000, 200, 2, 2, 0.5),
    (6000, 110, 2, 2, 0.85),
]
#: A typical window holds this many rows, and the Gaussian is this many times narrower.
_NEIGHBOURS, _NARROWER = 30, 2.5


def _levels(n: int, d: int, n_classes: int, n_levels: int, least: float) -> Split:
    """Clusters with noise in every feature, each cut into levels. There is a query for 3 rows."""
    split, rng = datasets.blobs(n, d, n_classes, n_test=n // 3), np.random.default_rng(0)
    X, X_test = (part + rng.normal(0, 0.5, part.shape) for part in (split.X, split.X_test))
    cuts = np.quantile(X, np.linspace(least, 1, n_levels)[:-1])
    X, X_test = (1.0 * np.searchsorted(cuts, part) for part in (X, X_test))
    return Split(X, split.y, X_test, split.y_test).standardised()


def run(data: Path | None) -> None:
    windows, machines = [], []
    for n, d, n_classes, n_levels, least in _SETS:
        name = f"{n:,} x {d}, {n_levels} levels"
        split = (load := partial(_levels, n, d, n_classes, n_levels, least))()
        h = float(np.median(np.sort(cdist(split.X_test[:200], split.X))[:, _NEIGHBOURS]))
        windows.append((name, load, h / _NARROWER, h))
        machines.append(svm.Workload(name, load, {"C": 10, "gamma": 1 / d}))
    rules.compare("Kernel rules on a few thousand rows: fit + predict", windows)
    svm.compare_with_all("SVMs on a few thousand rows", machines, give_up=1)
