"""The landmark classifiers beside Nystroem and a linear model, and their growth with the rows."""

import time
import warnings
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from kernelrules import SVC, KernelLogisticRegression, LandmarkSVC, gram

from . import datasets
from .harness import Table, agree, best_time, geometric_mean, peak_memory


class Workload(NamedTuple):
    name: str
    split: datasets.Split
    n_landmarks: int
    gamma: float
    C: float


def workloads(data: Path | None) -> Iterator[Workload]:
    if data is None:
        yield Workload("digits", datasets.digits(), 100, 0.1, 1)
        yield Workload("blobs", datasets.blobs(4000, 10), 220, 0.1, 1)
    else:
        yield Workload("letter", datasets.real(data, "letter"), 1000, 0.1, 100)
        yield Workload("adult", datasets.real(data, "adult"), 1000, 0.01, 1)
        yield Workload("flights", datasets.real(data, "flights"), 500, 1, 1)


def first_rows(load: Workload, n_rows: int) -> Workload:
    X, y, *_ = load.split
    if len(X) <= n_rows:
        return load
    split = load.split._replace(X=X[:n_rows], y=y[:n_rows])
    return load._replace(name=f"{load.name}, {n_rows:,} rows", split=split)


def loss(model: Any, X: Any, y: Any) -> float:
    """The hinge or logistic loss, added over the rows."""
    scores = model.decision_function(X).reshape(len(y), -1)
    own = y[:, None] == model.classes_
    if not hasattr(model, "predict_proba"):
        return np.maximum(1 - np.where(own[:, -scores.shape[1] :], scores, -scores), 0).sum()
    scores = np.c_[0 * scores, scores] if scores.shape[1] == 1 else scores
    return -log_softmax(scores, axis=1)[own].sum()


def fit_peer(linear: Any, landmarks: Any, gamma: float, X: Any, y: Any) -> tuple[Nystroem, Any]:
    nystroem = Nystroem(gamma=gamma, n_components=len(landmarks), random_state=0).fit(landmarks)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # Its objective shows how far it got.
        return nystroem, linear.fit(nystroem.transform(X), y)


def compare(cls: type, linear: Any, loads: list[Workload]) -> None:
    table = Table(
        f"{cls.__name__}.fit beside Nystroem + {linear!r}",
        *("data", "ours (s)", "peer (s)", "ratio", "our objective", "peer's objective"),
        *("our score", "peer's score"),
    )
    ratios = []
    for name, (X, y, X_test, y_test), n_landmarks, gamma, C in loads:
        landmarks = X[np.random.default_rng(0).choice(len(X), n_landmarks, replace=False)]
        model = cls(landmarks=landmarks, sigma=(2 * gamma) ** -0.5, C=C)
        ours, _ = best_time(partial(model.fit, X, y), give_up=5)
        work = partial(fit_peer, linear.set_params(C=C), landmarks, gamma, X, y)
        theirs, (nystroem, _) = best_time(work, give_up=5)
        penalty = np.vdot(model.coef_ @ gram(landmarks, bandwidth=gamma**-0.5), model.coef_)
        objective = C * loss(model, X, y) + penalty / 2
        to_beat = C * loss(linear, nystroem.transform(X), y) + np.sum(linear.coef_**2) / 2
        agree(objective <= to_beat * (1 + 1e-7), f"{cls.__name__}'s objective on {name}")
        ratios.append(theirs / ours)
        scores = model.score(X_test, y_test), linear.score(nystroem.transform(X_test), y_test)
        figures = f"{objective:,.2f}", f"{to_beat:,.2f}", *(f"{score:.4f}" for score in scores)
        table.row(name, ours, theirs, ratios[-1], *figures)
    table.row("geometric mean", "", "", geometric_mean(ratios), "", "", "", "")


def rings(n_rows: int) -> tuple[Any, Any]:
    """A disc and the ring around it, with a noisy edge, in two of 10 features."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 10))
    return X, np.hypot(X[:, 0], X[:, 1]) + 0.3 * rng.normal(size=n_rows) > 1.2


def fit_generated(cls: type, n_rows: int) -> None:
    """Fit 500 landmarks to the rings, and print the time and the steps."""
    X, y = rings(n_rows)
    start = time.perf_counter()
    model = cls(landmarks=500, random_state=0).fit(X, y)
    seconds = time.perf_counter() - start
    print(
        f"- {cls.__name__}, {n_rows:,} rows: {model.n_iter_} steps, {seconds:.1f} s, "
        f"{1e6 * seconds / n_rows:.1f} µs a row, ",
        end="",
        flush=True,
    )


def growth(cls: type, sizes: list[int]) -> None:
    for n_rows in sizes:
        peak = peak_memory(fit_generated, cls, n_rows)
        print(
            f"peak {peak:,.0f} MB (the features are {n_rows * 500 * 8 / 1e6:,.0f} MB)", flush=True
        )


def crossover(splits: dict[str, datasets.Split], sizes: list[int]) -> None:
    """The figures behind the row count at which `advise` leaves the exact SVM."""
    table = Table(
        "The exact SVM beside 1,000 landmarks, at their defaults",
        *("data", "rows", "SVC (s)", "landmarks (s)", "SVC's score", "landmarks' score"),
    )
    for (name, (X, y, X_test, y_test)), n_rows in product(splits.items(), sizes):
        models = SVC(), KernelLogisticRegression(random_state=0)
        times = [best_time(partial(m.fit, X[:n_rows], y[:n_rows]), give_up=0.3)[0] for m in models]
        scores = [f"{model.score(X_test, y_test):.4f}" for model in models]
        table.row(name, f"{n_rows:,}", *times, *scores)


def run(data: Path | None) -> None:
    loads = list(workloads(data))
    compare(KernelLogisticRegression, LogisticRegression(max_iter=1000), loads)
    compare(LandmarkSVC, LinearSVC(loss="hinge"), [first_rows(load, 100_000) for load in loads])
    if data is not None:
        compare(LandmarkSVC, LinearSVC(loss="hinge"), loads[-1:])
    print("\n## Landmark models on many rows\n", flush=True)
    if data is None:
        growth(KernelLogisticRegression, [50_000])
        return
    growth(KernelLogisticRegression, [300_000, 1_000_000, 3_000_000])
    growth(LandmarkSVC, [250_000, 1_000_000, 3_000_000])
    splits = {"blobs": datasets.blobs(100_000, 10), "flights": datasets.real(data, "flights")}
    crossover(splits, [25_000, 50_000, 100_000])
