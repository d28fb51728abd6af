"""The support vector machines beside scikit-learn's and scikit-learn-intelex's."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn import svm
from sklearn.datasets import make_blobs, make_moons
from sklearn.metrics import accuracy_score, r2_score
from sklearn.preprocessing import normalize

import kernelrules
from kernelrules._data.typing import Floats

from . import datasets
from .datasets import Split
from .harness import Table, agree, best_time, geometric_mean, peak_memory, peer

#: Test scores agree when they are this close.
SAME_SCORE = 0.002
#: Work of less than this many seconds is timed this many times more.
_SHORT, _REPEATS = 0.005, 10
#: C and gamma.
_REAL = {
    "spam": (10, 0.01),
    "letter": (10, 0.2),
    "shuttle": (100, 1),
    "adult": (1, 0.01),
    "fashion10k": (10, 0.01),
    "diamonds": (1, 0.1),
    "flights30k": (1, 1),
}


class NumPyGaussian(kernelrules.RadialKernel):
    """The Gaussian as a plugin, which gives the built-in's model."""

    def profile(self, r: Floats) -> Floats:
        return np.exp(-r * r)


class Workload(NamedTuple):
    name: str
    load: Callable[[], Split]
    parameters: dict[str, Any]

    def model(self, library: Any, **changes: Any) -> Any:
        cls = library.SVR if self.name in ("diamonds", "friedman") else library.SVC
        return cls(**{"cache_size": 1000, **self.parameters, **changes})


class Timing(NamedTuple):
    fit: float
    predict: float
    score: float


def real(data: Path, name: str) -> Workload:
    C, gamma = _REAL.get(name) or _REAL[f"{name}30k"]
    return Workload(name, partial(datasets.real, data, name), {"C": C, "gamma": gamma})


def workloads(data: Path | None) -> list[Workload]:
    if data is not None:
        return [real(data, name) for name in _REAL]
    return [
        Workload("digits", datasets.digits, {"C": 10, "gamma": 0.1}),
        Workload("blobs", partial(datasets.blobs, 5000, 20), {"C": 1, "gamma": 0.05}),
        Workload("friedman", partial(datasets.friedman, 4000), {"C": 1, "gamma": 0.1}),
    ]


def _moons() -> Split:
    """So few support vectors that a fit is nearly all overhead."""
    X, y = make_moons(400, noise=0.1, random_state=0)
    return Split(X[:200], y[:200], X[200:], y[200:])


def _tiny_classes() -> Split:
    """4,950 pairs of ten rows, where each pair's fixed cost is the whole fit."""
    X, y = make_blobs(1000, 10, centers=100, cluster_std=3, shuffle=False, random_state=0)
    return Split(X[::2], y[::2], X[1::2], y[1::2])


def _documents(n: int, n_words: int = 100_000, length: int = 135) -> Split:
    """Rows of about 100 distinct words with Zipf's frequencies, which two topics tilt."""
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 2 * n)
    chances = np.exp(0.3 * rng.normal(size=(2, n_words))) / np.arange(1, n_words + 1)
    words = np.empty((2 * n, length), np.int32)
    for topic, p in enumerate(chances):
        words[y == topic] = rng.choice(n_words, words[y == topic].shape, p=p / p.sum())
    rows = np.arange(2 * n, dtype=np.int32).repeat(length)
    X = sparse.csr_matrix((np.ones(words.size), (rows, words.ravel())), (2 * n, n_words))
    X = normalize(X.log1p())
    return Split(X[:n], y[:n], X[n:], y[n:])


def _steady_time(work: Callable[[], Any], give_up: float) -> tuple[float, Any]:
    """`best_time`, repeated when it is so short that one pause of the machine would decide it."""
    seconds, result = best_time(work, give_up)
    for _ in range(_REPEATS if seconds < _SHORT else 0):
        seconds = min(seconds, best_time(work)[0])
    return seconds, result


def _time(model: Any, split: Split, give_up: float) -> Timing:
    fit, _ = _steady_time(partial(model.fit, split.X, split.y), give_up)
    predict, predicted = _steady_time(partial(model.predict, split.X_test), give_up)
    metric = accuracy_score if hasattr(model, "classes_") else r2_score
    return Timing(fit, predict, metric(split.y_test, predicted))


def _compare(
    title: str, workloads: list[Workload], peers: dict[str, Any], give_up: float
) -> list[list[float]]:
    """Each workload's ratios for fit and predict, to the peer that is faster at that."""
    table = Table(
        title,
        *("workload", "fit (s)", "faster peer ", "peer (s)", "ratio"),
        *("predict (s)", "faster peer ", "peer (s)", "ratio", "score", "scikit-learn's"),
    )
    ratios: list[list[float]] = []
    for workload in workloads:
        split = workload.load()
        ours = _time(workload.model(kernelrules), split, give_up)
        theirs = {name: _time(workload.model(lib), split, give_up) for name, lib in peers.items()}
        cells: list[object] = []
        ratios.append([])
        for step in range(2):
            seconds, faster = min((timing[step], name) for name, timing in theirs.items())
            ratios[-1].append(seconds / ours[step])
            cells += [ours[step], faster, seconds, ratios[-1][-1]]
        wanted = theirs["scikit-learn"].score
        agree(abs(ours.score - wanted) <= SAME_SCORE, f"the SVM's score on {workload.name}")
        table.row(workload.name, *cells, f"{ours.score:.4f}", f"{wanted:.4f}")
    return ratios


def _speed(data: Path | None) -> None:
    peers = {"scikit-learn": svm}
    give_up = 0.3 if data is None else 3
    side = [
        Workload("200 rows", partial(datasets.blobs, 200, 10, n_test=200), {}),
        Workload("200 rows, 3 classes", partial(datasets.blobs, 200, 10, 3, n_test=200), {}),
        Workload("200 rows, easy", _moons, {}),
        Workload("100 classes of 5 rows", _tiny_classes, {}),
        Workload("sparse text", partial(_documents, 5000 if data else 800), {"kernel": "linear"}),
    ]
    _compare("SVMs on few rows, and with a linear kernel on text", side, peers, give_up)
    compare_with_all("SVMs with the Gaussian kernel", workloads(data), give_up)


def compare_with_all(title: str, workloads: list[Workload], give_up: float) -> None:
    peers = {"scikit-learn": svm}
    if intelex := peer("sklearnex.svm"):
        peers["intelex"] = intelex
    ratios = _compare(title, workloads, peers, give_up)
    for step, of in zip(["fit", "predict"], zip(*ratios, strict=True), strict=True):
        print(f"\n{step}: geometric mean {geometric_mean(of):.1f}x, least {min(of):.1f}x")


def _fit_once(workload: Workload, kernel: Any, cache_size: float) -> None:
    X, y, X_test, y_test = workload.load()
    model = workload.model(kernelrules, kernel=kernel, cache_size=cache_size)
    start = time.perf_counter()
    model.fit(X, y)
    seconds = time.perf_counter() - start
    ending = "converged" if model.fit_status_ == 0 else "NOT CONVERGED"
    print(
        f"- {workload.name}, {len(X):,} rows ({X.nbytes / 1e6:.0f} MB; the Gram matrix is "
        f"{8 * len(X) ** 2 / 1e9:,.1f} GB), {kernel!r}, cache_size={cache_size}: {ending} in "
        f"{seconds:.2f} s, score {model.score(X_test, y_test):.4f}, ",
        end="",
        flush=True,
    )


def _memory(data: Path | None) -> None:
    print("\n## SVMs: peak memory of the whole process\n", flush=True)
    if data is None:
        blobs = Workload("blobs", partial(datasets.blobs, 15_000, 10), {"gamma": 0.1})
        fits: list[tuple[Workload, Any]] = [(blobs, NumPyGaussian())]
    else:
        fits = [(real(data, "shuttle"), NumPyGaussian())]
        fits += [(real(data, name), "rbf") for name in ["fashion10k", "adult", "flights"]]
    for workload, kernel in fits:
        print(f"peak {peak_memory(_fit_once, workload, kernel, 200):,.0f} MB", flush=True)


def run(data: Path | None) -> None:
    _speed(data)
    _memory(data)
