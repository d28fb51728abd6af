"""Time and peak memory at ten times the rows, on generated data of 8 features and on flights."""

import time
from pathlib import Path
from typing import Any

from kernelrules import SVC, KernelLogisticRegression, KernelRuleClassifier, LandmarkSVC

from . import datasets
from .harness import Table, in_new_process

#: Each model, and the smaller of its two row counts.
_MODELS = {
    'rule, bandwidth="rate"': (KernelRuleClassifier(bandwidth="rate"), 100_000),
    "default rule": (KernelRuleClassifier(), 100_000),
    'rule, "loo-per-feature"': (KernelRuleClassifier(bandwidth="loo-per-feature"), 10_000),
    "SVC": (SVC(), 20_000),
    "logistic, 500 landmarks": (KernelLogisticRegression(landmarks=500, random_state=0), 100_000),
    "SVM, 500 landmarks": (LandmarkSVC(landmarks=500, random_state=0), 30_000),
}


def _fit_and_predict(model: Any, X: Any, y: Any, queries: Any) -> float:
    start = time.perf_counter()
    model.fit(X, y).predict(queries)
    return time.perf_counter() - start


def run(data: Path | None) -> None:
    table = Table(
        "Growth: fit + 2,000 predictions, one run each in a new process",
        "model".ljust(24),
        *("rows", "time (s)", "peak MB", "at 10x: time (s)", "peak MB", "time grew"),
    )

    def grow(name: str, model: Any, split: datasets.Split) -> None:
        X, y, queries, n_rows = split.X, split.y, split.X_test[:2000], len(split.X) // 10
        few = in_new_process(_fit_and_predict, model, X[:n_rows], y[:n_rows], queries)
        many = in_new_process(_fit_and_predict, model, X, y, queries)
        table.row(name, f"{n_rows:,}", *few, *many, f"{many[0] / few[0]:.1f}x")

    for name, (model, n_rows) in _MODELS.items():
        # One draw serves both sizes: the generator's clusters depend on the number of rows.
        grow(name, model, datasets.blobs(10 * n_rows, 8))
    if data is not None:
        grow("SVC on flights", SVC(gamma=1), datasets.real(data, "flights"))
