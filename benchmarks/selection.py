"""Rules that choose their own bandwidth, against tuned k-NN and statsmodels."""

import warnings
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier

from kernelrules import KernelRuleClassifier, KernelRuleRegressor

from . import datasets
from .datasets import Split
from .harness import Table, agree, best_time, peak_memory, peer


def _defaults(splits: dict[str, Split]) -> None:
    table = Table(
        "The default rule on raw features, and k-NN tuned on standardised ones",
        *("data", "accuracy", "fit (s)", "k-NN's", "search (s)", "ratio"),
        *("per feature", "fit (s)"),
    )
    for name, split in splits.items():
        seconds, rule = best_time(partial(KernelRuleClassifier().fit, split.X, split.y))
        tuned = KernelRuleClassifier(bandwidth="loo-per-feature")
        longer, _ = best_time(partial(tuned.fit, split.X, split.y), give_up=1)
        scaled, grid = split.standardised(), {"n_neighbors": [1, 3, 5, 9, 15, 25, 45]}
        search = GridSearchCV(KNeighborsClassifier(weights="distance"), grid, cv=5, n_jobs=-1)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # a class with fewer rows than there are folds
            theirs, _ = best_time(partial(search.fit, scaled.X, scaled.y))
        scores = [
            f"{model.score(rows.X_test, rows.y_test):.4f}"
            for model, rows in [(rule, split), (search, scaled), (tuned, split)]
        ]
        table.row(name, scores[0], seconds, scores[1], theirs, theirs / seconds, scores[2], longer)


def _fit_flights(data: Path) -> None:
    split = datasets.real(data, "flights", raw=True)
    KernelRuleClassifier().fit(split.X, split.y).predict(split.X_test)


def _many_rows(data: Path) -> None:
    split = datasets.real(data, "flights", raw=True)
    seconds, rule = best_time(partial(KernelRuleClassifier().fit, split.X, split.y))
    table = Table("The default rule on 300,000 rows", "data", "accuracy", "fit (s)", "peak MB")
    accuracy = f"{rule.score(split.X_test, split.y_test):.4f}"
    table.row("flights", accuracy, seconds, peak_memory(_fit_flights, data))


def _regression(name: str, split: Split, n_rows: int, n_features: int) -> None:
    X, y = split.X[:n_rows, :n_features], split.y[:n_rows]
    queries, targets = split.X_test[:2000, :n_features], split.y_test[:2000]
    X, _, queries, _ = Split(X, y, queries, targets).standardised()
    rule = KernelRuleRegressor(bandwidth="loo-per-feature")
    seconds, _ = best_time(partial(rule.fit, X, y))
    if (statsmodels := peer("statsmodels.nonparametric.kernel_regression")) is None:
        return
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # its search tries windows that underflow
        fit = partial(statsmodels.KernelReg, y, X, "c" * n_features, reg_type="lc")
        theirs, model = best_time(fit, give_up=0.5)
        expected = model.fit(queries)[0]
    # At its bandwidths the two are one model, wherever its own sums do not underflow.
    same = KernelRuleRegressor(bandwidth=abs(model.bw) * 2**0.5).fit(X, y).predict(queries)
    found = np.isfinite(expected)
    agree(np.quantile(abs(same - expected)[found], 0.99) < 1e-6, f"{name}: KernelReg's fit")
    errors = [
        f"{root_mean_squared_error(targets[found], guess[found]):.4f}"
        for guess in (rule.predict(queries), expected)
    ]
    table = Table(
        "Per-feature bandwidths for regression",
        *("data", "RMSE", "fit (s)", "statsmodels' RMSE", "fit (s)", "ratio"),
    )
    table.row(
        f"{name}, {n_rows:,} x {n_features}",
        errors[0],
        seconds,
        errors[1],
        theirs,
        theirs / seconds,
    )


def run(data: Path | None) -> None:
    if data is None:
        _defaults({"digits": datasets.digits()})
        _regression("Friedman", datasets.friedman(1000, n_test=200), 100, 2)
        return
    _defaults({name: datasets.real(data, name, raw=True) for name in ["letter", "shuttle", "spam"]})
    _many_rows(data)
    _regression("diamonds", datasets.real(data, "diamonds"), 1000, 4)
