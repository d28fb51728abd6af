"""One row at a time, as a service asks, after a fit on 6,000 rows."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import kernel_ridge, neighbors, svm

import kernelrules

from .datasets import Split
from .harness import Table, agree, geometric_mean
from .svm import NumPyGaussian, workloads
from .sweep import race

_ROWS, _QUERIES, _SECONDS = 6000, 50, 0.3
#: Ridge's peer takes a cube of the rows to fit.
_RIDGE_ROWS = 2000


def _one_by_one(answer: Callable[[Any], Any], split: Split) -> Any:
    return np.concatenate([answer(query[None]) for query in split.X_test[:_QUERIES]])


def _times(answers: list[Callable[[Any], Any]], split: Split, what: str) -> list[float]:
    """Microseconds for each row. The last is the peer."""
    seconds, found = race([partial(_one_by_one, answer, split) for answer in answers], _SECONDS)
    for ours in found[:-1]:  # An SVM's label may differ within tol of the boundary.
        same = abs(ours - found[-1]) <= 0.01 if ours.dtype.kind == "f" else ours == found[-1]
        agree(same.mean() >= 0.97, f"one row of {what}")
    return [1e6 * time / _QUERIES for time in seconds]


def _others(split: Split, gamma: float) -> dict[str, list[Callable[[Any], Any]]]:
    """For each kind of model, ours and the peer's way to answer."""
    labels = np.unique(split.y, return_inverse=True)[1] % 26
    X, y, few = split.X, labels / 26, slice(_RIDGE_ROWS)
    # A window that holds at least the five nearest rows of each query.
    distances = neighbors.NearestNeighbors().fit(X).kneighbors(split.X_test[:_QUERIES])[0]
    h, sigma = 1.0001 * np.median(distances[:, -1]), (2 * gamma) ** -0.5
    rule = kernelrules.KernelRuleClassifier(kernel="uniform", bandwidth=h, outlier_label=0)
    window = neighbors.RadiusNeighborsClassifier(h, outlier_label=0)
    return {
        "rule": [model.fit(X, labels).predict for model in (rule, window)],
        "ridge": [
            library.KernelRidge(kernel="rbf", gamma=gamma).fit(X[few], y[few]).predict
            for library in (kernelrules, kernel_ridge)
        ],
        "density": [
            library.KernelDensity(bandwidth=sigma).fit(X).score_samples
            for library in (kernelrules, neighbors)
        ],
    }


def run(data: Path | None) -> None:
    table = Table(
        "One row through predict",
        *("workload", "SVM (µs)", "scikit-learn (µs)", "ratio", "plugin's ratio"),
        *("rule's ratio", "ridge's ratio", "density's ratio"),
    )
    ratios = []
    for workload in workloads(data):
        split = workload.load()
        split = split._replace(X=split.X[:_ROWS], y=split.y[:_ROWS])
        models = [workload.model(kernelrules), workload.model(kernelrules, kernel=NumPyGaussian())]
        answers = [model.fit(split.X, split.y).predict for model in [*models, workload.model(svm)]]
        ours, plugin, theirs = _times(answers, split, workload.name)
        ratios.append([theirs / ours, theirs / plugin])
        for kind, pair in _others(split, workload.parameters["gamma"]).items():
            mine, peers = _times(pair, split, f"{workload.name}, {kind}")
            ratios[-1].append(peers / mine)
        table.row(workload.name, ours, theirs, *ratios[-1])
    table.row("geometric mean", "", "", *map(geometric_mean, zip(*ratios, strict=True)))
