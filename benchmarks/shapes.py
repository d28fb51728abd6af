"""SVC beside scikit-learn's on small and awkward shapes, where fixed costs decide."""

import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import svm

from kernelrules import SVC

from .datasets import Split, clusters
from .harness import Table, agree, geometric_mean
from .sweep import race

#: Classes, rows in each, and features.
SHAPES = [(100, 5, 10), (30, 60, 10), (2, 25, 4), (3, 50, 4), (2, 30, 20_000), (12, 8, 300)]
#: The share of labels that must be the peer's. The others lie within ``tol`` of a boundary.
SAME_LABELS = 0.98
_SECONDS = 0.3


def _fit_and_predict(model: Any, split: Split) -> Any:
    model.fit(split.X, split.y)
    if model.probability is True:
        model.predict_proba(split.X_test)
    return model.predict(split.X_test)


def _compare(title: str, **parameters: Any) -> None:
    table = Table(title, "classes x rows x features", "ours (ms)", "peer (ms)", "ratio", "agree")
    ratios = []
    for n_classes, n_each, d in SHAPES:
        name, n = f"{n_classes} x {n_each} x {d:,}", n_classes * n_each
        split = clusters(np.random.default_rng(0), n, d, n_classes, n_test=n)
        works = [partial(_fit_and_predict, cls(**parameters), split) for cls in (SVC, svm.SVC)]
        (ours, theirs), (found, wanted) = race(works, _SECONDS)
        share = float(np.mean(found == wanted))
        agree(share >= SAME_LABELS, f"{title}: the labels on {name}")
        ratios.append(theirs / ours)
        table.row(name, 1e3 * ours, 1e3 * theirs, ratios[-1], f"{share:.1%}")
    print(f"\nGeometric mean {geometric_mean(ratios):.1f}x, least {min(ratios):.1f}x.")


def run(data: Path | None) -> None:
    _compare("SVC on small clusters: fit + predict")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*probability.*deprecated", FutureWarning)
        _compare("SVC on small clusters, with probabilities", probability=True, random_state=0)
