"""A seeded sweep over shapes, for every estimator that scikit-learn also has. It prints the losses.

``python -m benchmarks.sweep SVR KernelRidge --seed 1`` sweeps some estimators over other shapes.
"""

import argparse
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
from scipy import sparse
from sklearn import kernel_ridge, linear_model, neighbors, svm
from sklearn.base import clone
from sklearn.kernel_approximation import Nystroem
from sklearn.metrics import pairwise_distances
from sklearn.pipeline import make_pipeline

import kernelrules

from . import harness
from .datasets import Split, clusters
from .landmarks import loss

N_SHAPES = 30
ROWS, FEATURES = (30, 5000), (1, 3000)
CLASSES, BATCHES, FILLED = (2, 2, 3, 10, 40), (1, 10, 100, 2000), (1, 1, 1, 0.2, 0.02)
#: Rows times the larger of rows and batch, times values in a row: about a second of LIBSVM.
_MOST_WORK = 4e8
#: Answers are compared on at least this many queries, whatever the batch.
_CHECKED = 100
#: Each step of each model is repeated for about this long, and a long one runs once.
_SECONDS, _LONG_RUN = 0.04, 0.25


class Shape(NamedTuple):
    rows: int
    features: int
    classes: int  # or, for a model without classes, clusters
    kernel: str
    filled: float  # the share of values that are not 0; under 1, rows are sparse
    batch: int

    def __str__(self) -> str:
        stored = "" if self.filled == 1 else f", {self.filled:.0%} filled"
        return (
            f"{self.rows:,} x {self.features:,}{stored}, {self.classes} classes, {self.kernel}, "
            f"batch {self.batch:,}"
        )


class Rivals(NamedTuple):
    """Our model and the peer, and whether they agree once they are fitted."""

    ours: Any
    peer: Any
    agree: Callable[[Split], bool]


class Estimator(NamedTuple):
    rivals: Callable[[str, Shape, Split], Rivals]
    kernels: Sequence[str]
    regresses: bool = False
    takes_sparse: bool = True
    predict: str = "predict"


def race(works: Sequence[Callable[[], Any]], seconds: float) -> tuple[list[float], list[Any]]:
    """Each work's best time, and its result. They take turns, so both meet the same machine."""
    times: list[list[float]] = [[] for _ in works]
    results: list[Any] = [None] * len(works)
    for turn in count():
        wanted = [
            i
            for i, spent in enumerate(times)
            if sum(spent) < (max(seconds, _LONG_RUN) if turn < 3 else seconds)
        ]
        if not wanted:
            break
        for i in wanted:
            start = time.perf_counter()
            results[i] = works[i]()
            times[i].append(time.perf_counter() - start)
    return [min(spent) for spent in times], results


def _close(ours: Any, peer: Any, method: str, share: float, split: Split) -> bool:
    """Whether the answers differ by at most this share of the largest, or of 1."""
    found, wanted = (getattr(model, method)(split.X_test) for model in (ours, peer))
    return bool(abs(found - wanted).max() <= share * max(1, abs(wanted).max()))


def _by(method: str, share: float, ours: Any, peer: Any) -> Rivals:
    return Rivals(ours, peer, partial(_close, ours, peer, method, share))


def _machines(name: str, shape: Shape, split: Split) -> Rivals:
    """Both stop at a ``tol`` of 1e-3, which leaves the values some tens of that apart."""
    settings: dict[str, Any] = {"kernel": shape.kernel}
    if shape.kernel == "poly":
        settings["coef0"] = 1
    if name.endswith("SVC"):
        settings["decision_function_shape"] = "ovo"
    ours, peer = (getattr(library, name)(**settings) for library in (kernelrules, svm))
    method = "predict" if name.endswith("SVR") else "decision_function"

    def agree(split: Split) -> bool:
        """Beside a narrow margin LIBSVM's ``tol`` is too loose, so it gets a second try."""
        if _close(ours, peer, method, 0.03, split):
            return True
        closer = clone(peer).set_params(tol=1e-6).fit(split.X, split.y)
        return _close(ours, closer, method, 0.03, split)

    return Rivals(ours, peer, agree)


def _ridges(name: str, shape: Shape, split: Split) -> Rivals:
    gamma = 0.5 / shape.features if shape.kernel == "laplacian" else 0.5
    models = (
        library.KernelRidge(kernel=shape.kernel, gamma=gamma)
        for library in (kernelrules, kernel_ridge)
    )
    return _by("predict", 1e-5, *models)


def _radius(split: Split, metric: str = "euclidean") -> float:
    """One that holds a twentieth of the rows, and is not itself a distance between two."""
    distances = pairwise_distances(split.X[:300], metric=metric)
    return 1.001 * float(np.quantile(distances[distances > 1e-6], 0.05))


def _densities(name: str, shape: Shape, split: Split) -> Rivals:
    settings = {"kernel": shape.kernel, "bandwidth": _radius(split)}
    ours, peer = (library.KernelDensity(**settings) for library in (kernelrules, neighbors))

    def agree(split: Split) -> bool:
        """Not in the tails, where scikit-learn is wrong."""
        found, wanted = (model.score_samples(split.X_test) for model in (ours, peer))
        return bool(abs(np.exp(found - found.max()) - np.exp(wanted - found.max())).max() <= 1e-6)

    return Rivals(ours, peer, agree)


def _rules(name: str, shape: Shape, split: Split) -> Rivals:
    """The kernel is uniform, and the shape's ``kernel`` names the metric."""
    radius, rule = _radius(split, shape.kernel), getattr(kernelrules, name)
    ours = rule(kernel="uniform", bandwidth=radius, metric=shape.kernel)
    if name == "KernelRuleClassifier":
        peer = neighbors.RadiusNeighborsClassifier(radius, metric=shape.kernel, outlier_label=0)
        return _by("predict", 0, ours.set_params(outlier_label=0), peer)
    peer = neighbors.RadiusNeighborsRegressor(radius, metric=shape.kernel)

    def agree(split: Split) -> bool:
        found, wanted = (model.predict(split.X_test) for model in (ours, peer))
        return np.allclose(found, wanted, rtol=0, atol=1e-8, equal_nan=True)

    return Rivals(ours.set_params(empty_window="nan"), peer, agree)


class _GivenNystroem(Nystroem):
    """Takes the first rows as its landmarks, as our model is told to."""

    def fit(self, X: Any, y: Any = None) -> Any:
        return super().fit(X[: self.n_components])


def _landmarks(name: str, shape: Shape, split: Split) -> Rivals:
    m = min(shape.rows // 3, 300)
    ours = getattr(kernelrules, name)(landmarks=split.X[:m], sigma=1.0)
    nystroem = _GivenNystroem(gamma=0.5, n_components=m, random_state=0)
    if name == "LandmarkRidge":
        return _by("predict", 1e-3, ours, make_pipeline(nystroem, linear_model.Ridge()))
    if name == "LandmarkSVC":
        linear = svm.LinearSVC(loss="hinge", random_state=0)
    else:
        linear = linear_model.LogisticRegression()
    peer = make_pipeline(nystroem, linear)

    def agree(split: Split) -> bool:
        """The peers stop early, so ours must reach an objective that is no higher, up to tol."""
        K = kernelrules.gram(split.X[:m], bandwidth=2**0.5)
        objective = loss(ours, split.X, split.y) + np.vdot(ours.coef_ @ K, ours.coef_) / 2
        to_beat = loss(peer, split.X, split.y) + np.sum(linear.coef_**2) / 2
        return bool(objective <= to_beat * (1 + ours.tol))

    return Rivals(ours, peer, agree)


_SVM_KERNELS, _METRICS = ("rbf", "rbf", "linear", "poly"), ("euclidean", "euclidean", "manhattan")
ESTIMATORS = {
    "SVC": Estimator(_machines, _SVM_KERNELS),
    "NuSVC": Estimator(_machines, _SVM_KERNELS),
    "SVR": Estimator(_machines, _SVM_KERNELS, regresses=True),
    "NuSVR": Estimator(_machines, _SVM_KERNELS, regresses=True),
    "OneClassSVM": Estimator(_machines, _SVM_KERNELS),
    "KernelRidge": Estimator(_ridges, (*_SVM_KERNELS, "laplacian"), regresses=True),
    "KernelDensity": Estimator(
        _densities,
        ("gaussian", "gaussian", "epanechnikov", "tophat", "exponential"),
        takes_sparse=False,
        predict="score_samples",
    ),
    "KernelRuleClassifier": Estimator(_rules, _METRICS),
    "KernelRuleRegressor": Estimator(_rules, _METRICS, regresses=True),
    "LandmarkSVC": Estimator(_landmarks, ("rbf",)),
    "KernelLogisticRegression": Estimator(_landmarks, ("rbf",)),
    "LandmarkRidge": Estimator(_landmarks, ("rbf",), regresses=True),
}


def _draw_shape(rng: np.random.Generator, estimator: Estimator) -> Shape:
    while True:
        rows, features = (round(np.exp(rng.uniform(*np.log(ends)))) for ends in (ROWS, FEATURES))
        filled = float(rng.choice(FILLED)) if estimator.takes_sparse else 1.0
        classes, batch = int(rng.choice(CLASSES)), int(rng.choice(BATCHES))
        values = features * filled
        work = rows * max(rows, batch) * (values + 20)
        if rows >= 4 * classes and (filled == 1 or values >= 4) and work <= _MOST_WORK:
            return Shape(rows, features, classes, str(rng.choice(estimator.kernels)), filled, batch)


def _draw_data(rng: np.random.Generator, shape: Shape, regresses: bool) -> Split:
    """Clusters with rows of about unit length. A target is a smooth function of them, and noise."""
    split = clusters(rng, shape.rows, shape.features, shape.classes, max(shape.batch, _CHECKED))
    X, y = np.vstack([split.X, split.X_test]), np.r_[split.y, split.y_test]
    X *= rng.random(X.shape) < shape.filled
    X /= np.sqrt(np.mean(X * X) * shape.features)
    if regresses:
        y = np.sin(2 * X @ rng.normal(size=shape.features)) + 0.2 * rng.normal(size=len(y))
    rows = X if shape.filled == 1 else sparse.csr_matrix(X)
    return Split(rows[: shape.rows], y[: shape.rows], rows[shape.rows :], y[shape.rows :])


def cases(name: str, seed: int) -> Iterator[tuple[Shape, Split, Rivals]]:
    """Each has a generator of its own, so an estimator meets the same shapes when run alone."""
    estimator = ESTIMATORS[name]
    for number in range(N_SHAPES):
        rng = np.random.default_rng([seed, crc32(name.encode()), number])
        shape = _draw_shape(rng, estimator)
        split = _draw_data(rng, shape, estimator.regresses)
        yield shape, split, estimator.rivals(name, shape, split)


def _times(name: str, shape: Shape, split: Split, rivals: Rivals) -> list[list[float]] | None:
    """Ours and the peer's, for fit and for predict, or None if the answers differ."""
    models, method = rivals[:2], ESTIMATORS[name].predict
    fits, _ = race([partial(model.fit, split.X, split.y) for model in models], _SECONDS)
    checked = split._replace(X_test=split.X_test[:_CHECKED])
    if not harness.agree(rivals.agree(checked), f"{name} on {shape}"):
        return None
    batch = split.X_test[: shape.batch]
    return [fits, race([partial(getattr(model, method), batch) for model in models], _SECONDS)[0]]


def sweep(names: Sequence[str], seed: int) -> None:
    losses = harness.Table(
        "Sweep: where scikit-learn is faster",
        *("estimator".ljust(24), "shape".ljust(58), "step", "ours (ms)", "peer (ms)", "speed"),
        "with both",
    )
    ratios: dict[str, list[list[float]]] = {name: [] for name in names}
    for name in names:
        for shape, split, rivals in cases(name, seed):
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # of empty windows, and of peers that stop early
                times = _times(name, shape, split, rivals)
            if times is None:
                continue
            ratios[name].append([theirs / ours for ours, theirs in times])
            together = sum(step[1] for step in times) / sum(step[0] for step in times)
            for step, (ours, theirs) in zip(["fit", "predict"], times, strict=True):
                if theirs < ours:
                    losses.row(name, shape, step, 1e3 * ours, 1e3 * theirs, theirs / ours, together)
    summary = harness.Table(
        "Sweep, in geometric mean",
        *("estimator".ljust(24), "fit".ljust(14), "least", "ratio"),
        *("predict".ljust(14), "least", "ratio"),
    )
    for name, found in ratios.items():
        cells: list[object] = []
        for step in zip(*found, strict=True):
            lost = f"{sum(ratio < 1 for ratio in step)} of {len(step)} lost"
            cells += [lost, min(step), harness.geometric_mean(step)]
        if found:
            summary.row(name, *cells)


def run(data: Path | None) -> None:
    sweep(list(ESTIMATORS), 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="ESTIMATOR", help=", ".join(ESTIMATORS))
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in ESTIMATORS]:
        parser.error(f"{unknown[0]!r} is not swept; choose from {', '.join(ESTIMATORS)}")
    sweep(arguments.names or list(ESTIMATORS), arguments.seed)
    for failure in harness.disagreements:
        print(f"DISAGREEMENT: {failure}")
    sys.exit(bool(harness.disagreements))
