"""Other distances and their kernels, in fit + predict, beside scikit-learn's quickest way."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import svm
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.neighbors import RadiusNeighborsClassifier

from kernelrules import SVC, KernelRuleClassifier
from kernelrules._data.typing import Floats

from . import datasets
from .datasets import Split
from .harness import Table, agree, best_time, geometric_mean, peak_memory
from .svm import SAME_SCORE

_GIVE_UP, _SVM_ROWS, _C, _GAMMA = 3.0, 8000, 10, 0.1

#: A label, what loads the data, our model, the peer's name, and the peer's predictions.
Case = tuple[str, Callable[[], Split], Any, str, Callable[[Split], Floats]]


def _predict(model: Any, split: Split) -> Floats:
    return model.fit(split.X, split.y).predict(split.X_test)


def _load_and_predict(model: Any, load: Callable[[], Split]) -> None:
    _predict(model, load())


def _precomputed(kernel: Callable[..., Floats], split: Split) -> Floats:
    model = svm.SVC(kernel="precomputed", C=_C).fit(kernel(split.X, split.X), split.y)
    return model.predict(kernel(split.X_test, split.X))


def _tanimoto(A: Floats, B: Floats) -> Floats:
    A, B = A.astype(np.float32), B.astype(np.float32)
    both = A @ B.T
    return both / (A.sum(axis=1)[:, None] + B.sum(axis=1) - both)


def _fingerprints(data: Path | None) -> Split:
    if data:
        split = datasets.real(data, "molecules", raw=True)
    else:
        split = datasets.blobs(3000, 1024)
        split = split._replace(X=split.X > 1.5, X_test=split.X_test > 1.5)
    return split._replace(X=split.X.astype(np.uint8), X_test=split.X_test.astype(np.uint8))


def _counts(data: Path | None, n_rows: int | None, raw: bool) -> Split:
    split = datasets.real(data, "letter", raw=raw) if data else datasets.digits()
    return split._replace(X=split.X[:n_rows], y=split.y[:n_rows])


def _globe(n_rows: int, n_queries: int = 20_000) -> Split:
    rng, n = np.random.default_rng(0), n_rows + n_queries
    X = np.column_stack([np.arcsin(rng.uniform(-1, 1, n)), rng.uniform(-np.pi, np.pi, n)])
    y = np.sin(5 * X).prod(axis=1) + rng.normal(0, 0.3, n) > 0
    return Split(X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:])


def _cases(data: Path | None) -> Iterator[Case]:
    molecules, counts = ("molecules", "letter") if data else ("random bits", "digits")
    model, peer = SVC(kernel="tanimoto", C=_C), partial(_precomputed, _tanimoto)
    yield f"{molecules}, tanimoto", partial(_fingerprints, data), model, "precomputed", peer
    for name in "laplacian", "chi2":
        matrix = partial(pairwise_kernels, metric=name, gamma=_GAMMA, n_jobs=-1)
        load = partial(_counts, data, _SVM_ROWS, name == "chi2")
        model = SVC(kernel=name, gamma=_GAMMA, C=_C)
        yield f"{counts}, {name}", load, model, "precomputed", partial(_precomputed, matrix)
    for label, load, metric, h, algorithm in [
        (counts, partial(_counts, data, None, False), "manhattan", 6.0, "brute"),
        ("globe", partial(_globe, 300_000), "haversine", 0.03, "ball_tree"),
    ]:
        shared = {"metric": metric, "outlier_label": "most_frequent"}
        model = KernelRuleClassifier(kernel="uniform", bandwidth=h, **shared)
        neighbours = RadiusNeighborsClassifier(h, algorithm=algorithm, n_jobs=-1, **shared)
        yield f"{label}, {metric}", load, model, algorithm, partial(_predict, neighbours)


def run(data: Path | None) -> None:
    columns = "workload", "accuracy", "ours (s)", "peer".ljust(11), "its time (s)", "ratio"
    table, ratios = Table("Other distances", *columns, "peak MB"), []
    for label, load, model, name, peer in _cases(data):
        split = load()
        seconds, ours = best_time(partial(_predict, model, split), _GIVE_UP)
        against, theirs = best_time(partial(peer, split), _GIVE_UP)
        share = np.mean(ours != theirs)
        allowed = SAME_SCORE if isinstance(model, SVC) else 0
        agree(share <= allowed, f"{label}: {share:.2%} of the predictions differ")
        ratios.append(against / seconds)
        accuracy, peak = np.mean(ours == split.y_test), peak_memory(_load_and_predict, model, load)
        table.row(label, f"{accuracy:.4f}", seconds, name, against, ratios[-1], peak)
    table.row("**geometric mean**", "", "", "", "", geometric_mean(ratios), "")
