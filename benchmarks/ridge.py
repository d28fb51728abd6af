"""The ridge models beside scikit-learn's, at the same test error."""

import time
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import kernel_ridge
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from kernelrules import KernelRidge, KernelRidgeCV, LandmarkRidge

from . import datasets
from .datasets import Split
from .harness import Table, agree, best_time, in_new_process

GAUSSIAN = {"kernel": "rbf", "gamma": 0.1, "alpha": 0.1}
#: Our test error may be this many times the peer's.
SAME_ERROR = 1.05


def load(data: Path | None, name: str, n_rows: int | None, small: int) -> tuple[str, Split]:
    """A workload's first rows, with two classes as 0 and 1. Without data, ``small`` made rows."""
    if data is None:
        return f"friedman, {small:,} rows", datasets.friedman(small)
    X, y, X_test, y_test = datasets.real(data, name, raw=True)
    if len(classes := np.unique(y)) == 2:
        y, y_test = 1.0 * (y == classes[1]), 1.0 * (y_test == classes[1])
    split = Split(X[:n_rows], y[:n_rows], X_test, y_test).standardised()
    return f"{name}, {len(split.y):,} rows", split


def compare(title: str, ours: Any, peer: Any, loads: list[tuple[str, Split]]) -> None:
    table = Table(title, "data", "ours (s)", "peer (s)", "ratio", "our RMSE", "peer's RMSE")
    for name, (X, y, X_test, y_test) in loads:
        times, errors = [], []
        for model in ours, peer:
            with warnings.catch_warnings():
                if model is peer:  # A Gaussian process warns of each feature that it ignores.
                    warnings.simplefilter("ignore", ConvergenceWarning)
                times.append(best_time(partial(model.fit, X, y), give_up=5)[0])
            errors.append(np.sqrt(np.mean((model.predict(X_test) - y_test) ** 2)))
        agree(errors[0] <= SAME_ERROR * errors[1], f"the test error of {title} on {name}")
        table.row(name, *times, times[1] / times[0], *(f"{error:.4g}" for error in errors))


def fit_all(split: Split) -> tuple[float, int, float]:
    start = time.perf_counter()
    model = KernelRidge(fit_intercept=True, **GAUSSIAN).fit(split.X, split.y)
    return time.perf_counter() - start, model.n_iter_, model.score(split.X_test, split.y_test)


def run(data: Path | None) -> None:
    sizes = [("diamonds", 15_000, 5000), ("flights", 15_000, 2500), ("spam", None, 1000)]
    compare(
        "KernelRidge.fit beside scikit-learn's",
        KernelRidge(**GAUSSIAN),
        kernel_ridge.KernelRidge(**GAUSSIAN),
        [load(data, *size) for size in sizes],
    )
    name, split = load(data, "diamonds", None, 6000)
    (seconds, steps, score), peak = in_new_process(fit_all, split)
    print(
        f"\nOn {name}, with an intercept: {seconds:.1f} s, {steps} steps, R² {score:.4f}, peak "
        f"{peak:,.0f} MB (the Gram matrix is {8 * len(split.y) ** 2 / 1e6:,.0f} MB)"
    )
    grid = {"alpha": np.geomspace(1e-4, 10, 8), "gamma": np.geomspace(1e-3, 1, 7)}
    compare(
        "KernelRidgeCV.fit beside GridSearchCV",
        KernelRidgeCV(grid["alpha"], grid["gamma"]),
        GridSearchCV(kernel_ridge.KernelRidge(kernel="rbf"), grid, n_jobs=2),
        [load(data, "diamonds", 2000, 400)],
    )
    name, split = load(data, "diamonds", 800, 200)
    lengths = ConstantKernel() * RBF(np.ones(split.X.shape[1])) + WhiteKernel()
    compare(
        "KernelRidgeCV(per_feature=True).fit beside a Gaussian process",
        KernelRidgeCV(per_feature=True),
        GaussianProcessRegressor(lengths, normalize_y=True),
        [(name, split)],
    )
    count, gamma = (200, 0.1) if data is None else (1000, 1.0)
    compare(
        "LandmarkRidge.fit beside Nystroem + Ridge",
        LandmarkRidge(0.1, landmarks=count, sigma=(2 * gamma) ** -0.5, random_state=0),
        make_pipeline(Nystroem(gamma=gamma, n_components=count, random_state=0), Ridge(0.1)),
        [load(data, "flights", None, 20_000)],
    )
