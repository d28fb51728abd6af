"""What a kernel of one's own costs: NumPy plugins, composites and functions, in fit + predict."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from sklearn import svm
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel

from kernelrules import SVC, KernelRuleClassifier, RadialKernel
from kernelrules._data.typing import Floats
from kernelrules.kernels import Epanechnikov, Gaussian, Linear, Matern32

from . import datasets, rules
from .datasets import Split
from .harness import Table, agree, best_time, geometric_mean
from .svm import SAME_SCORE, NumPyGaussian, Workload, real

#: A run of more than this many seconds is timed once.
_GIVE_UP = 1.0
#: Rows of the fit that makes a kernel's verdict and table, which later fits remember.
_WARM_UP_ROWS = 200
_FUNCTION_ROWS, _CHECKED_ROWS = 4000, 1500


class NumPyEpanechnikov(RadialKernel):
    def profile(self, r: Floats) -> Floats:
        return np.maximum(1 - r * r, 0)


class NumPyMatern32(RadialKernel):
    def profile(self, r: Floats) -> Floats:
        return (1 + np.sqrt(3) * r) * np.exp(-np.sqrt(3) * r)


_GAUSSIAN, _MATERN, _LINEAR = Gaussian(), Matern32(), 1e-4 * Linear()
_PLUGINS = {
    _GAUSSIAN: NumPyGaussian(),
    Epanechnikov(): NumPyEpanechnikov(),
    _MATERN: NumPyMatern32(),
}
#: Each with its parts, and its formula in the distances and the dot products.
_COMPOSITES = [
    (
        0.5 * Gaussian() + 0.5 * Matern32(),
        [_GAUSSIAN, _MATERN],
        lambda r, _: (NumPyGaussian().profile(r) + NumPyMatern32().profile(r)) / 2,
    ),
    (
        Matern32() + 1e-4 * Linear(),
        [_MATERN, _LINEAR],
        lambda r, dots: NumPyMatern32().profile(r) + 1e-4 * dots,
    ),
]

#: A label, our seconds, and what they are held against, with its seconds.
Row = tuple[str, float, str, float]


def _head(split: Split, n_rows: int) -> Split:
    return Split(*(part[:n_rows] for part in split))


def _predict(model: Any, split: Split) -> Floats:
    return model.fit(split.X, split.y).predict(split.X_test)


def _time(model: Any, split: Split) -> tuple[float, Floats]:
    _predict(model, _head(split, _WARM_UP_ROWS))
    return best_time(partial(_predict, model, split), _GIVE_UP)


def _agree(ours: Floats, theirs: Floats, label: str) -> None:
    """Two SVMs within ``tol`` of one optimum may differ on a few queries at the boundary."""
    share = np.mean(ours != theirs)
    agree(share <= SAME_SCORE, f"{label}: {share:.2%} of the predictions differ")


def _rules(name: str, split: Split, tail_h: float, window_h: float) -> list[Row]:
    rows = []
    for built_in, plugin in _PLUGINS.items():
        h = window_h if isinstance(built_in, Epanechnikov) else tail_h
        models = [KernelRuleClassifier(kernel=k, bandwidth=h) for k in (plugin, built_in)]
        (seconds, ours), (against, theirs) = (_time(model, split) for model in models)
        label = f"{name}, rule, {plugin}"
        shares, expected = (model.predict_proba(split.X_test) for model in models)
        agree(abs(shares - expected).max() <= 2e-10, f"{label}: not the built-in's shares")
        tied = np.diff(np.sort(expected)[:, -2:])[:, 0] <= 2e-10
        agree((tied | (ours == theirs)).all(), f"{label}: not the built-in's predictions")
        rows.append((label, seconds, repr(built_in), against))
    return rows


def _svms(workload: Workload) -> tuple[list[Row], list[Row]]:
    """The plugins and the composites. Epanechnikov's kernel is not Mercer, so no SVM takes it."""
    split, plugins, composites = workload.load(), [], []
    model = partial(SVC, cache_size=1000, **workload.parameters)
    built_in = {part: _time(model(kernel=part), split) for part in (_GAUSSIAN, _MATERN)}
    built_in[_LINEAR] = _time(model(kernel=_LINEAR, gamma="scale"), split)
    for part in _GAUSSIAN, _MATERN:
        label = f"{workload.name}, SVC, {_PLUGINS[part]}"
        seconds, ours = _time(model(kernel=_PLUGINS[part]), split)
        _agree(ours, built_in[part][1], label)
        plugins.append((label, seconds, repr(part), built_in[part][0]))
    few, (C, gamma) = _head(split, _CHECKED_ROWS), map(workload.parameters.get, ["C", "gamma"])
    for kernel, parts, formula in _COMPOSITES:
        label = f"{workload.name}, SVC, {kernel}"
        peer = svm.SVC(C=C, kernel=partial(_matrix, formula, gamma))
        _agree(_predict(model(kernel=kernel), few), _predict(peer, few), label)
        against, dearest = max((built_in[part][0], repr(part)) for part in parts)
        composites.append((label, _time(model(kernel=kernel), split)[0], dearest, against))
    return plugins, composites


def _matrix(formula: Callable[..., Floats], gamma: float, X: Floats, Y: Floats) -> Floats:
    return formula(np.sqrt(gamma) * cdist(X, Y), X @ Y.T)


def _functions(workload: Workload) -> list[Row]:
    split, rows = workload.load(), []
    many = split._replace(X=split.X[:_FUNCTION_ROWS], y=split.y[:_FUNCTION_ROWS])
    classes = np.unique(many.y)
    two = many._replace(y=np.isin(many.y, classes[: len(classes) // 2]))
    for function in laplacian_kernel, rbf_kernel:
        for n_classes, part in (len(classes), many), (2, two):
            (seconds, ours), (against, theirs) = (
                _time(cls(kernel=function, C=workload.parameters["C"]), part)
                for cls in (SVC, svm.SVC)
            )
            label = f"{workload.name}, {n_classes} classes, {function.__name__}"
            _agree(ours, theirs, label)
            rows.append((label, seconds, "scikit-learn", against))
    return rows


def run(data: Path | None) -> None:
    if data:
        names = ["letter", "flights", "adult"]
        machines = [real(data, name) for name in ["letter", "flights30k", "adult"]]
    else:
        names = ["digits", "30,000 x 3"]
        machines = [
            Workload("digits", datasets.digits, {"C": 10, "gamma": 0.1}),
            Workload("blobs", partial(datasets.blobs, 5000, 20), {"C": 1, "gamma": 0.05}),
        ]
    plugins, composites = [], []
    for name, load, *bandwidths in rules.workloads(data):
        plugins += _rules(name, load(), *bandwidths) if name in names else []
    for own, joined in map(_svms, machines):
        plugins, composites = plugins + own, composites + joined
    kinds = [
        ("NumPy plugins", "the built-in", plugins),
        ("composites", "the dearest part", composites),
        ("functions", "scikit-learn", _functions(machines[0])),
    ]
    columns = "workload and kernel".ljust(52), "time (s)", "against".ljust(17), "its time (s)"
    table = Table("Plugins: each fit + predict", *columns, "times as long")
    for *_, rows in kinds:
        for row in rows:
            table.row(*row, row[1] / row[3])
    table = Table(
        "Plugins: times as long", "kernel", "against".ljust(17), "geometric mean", "worst"
    )
    for kind, against, rows in kinds:
        ratios = [seconds / other for _, seconds, _, other in rows]
        table.row(kind, against, geometric_mean(ratios), max(ratios))
