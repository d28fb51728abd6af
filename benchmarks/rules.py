"""Kernel rules at a given bandwidth: fit + predict against the fastest peer, and exactness."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from kernelrules import KernelRuleClassifier
from kernelrules._data.typing import Floats
from kernelrules._engine import isa

from . import datasets
from .datasets import Split
from .harness import Table, agree, best_time, geometric_mean, peak_memory
from .harness import peer as peer_module
from .rule_peers import faiss_range_search, peers

#: The Gaussian's and the window's bandwidth.
REAL = {
    "letter": (0.7, 2.0),
    "shuttle": (0.1, 0.2),
    "adult": (2.0, 4.0),
    "fashion10k": (2.0, 7.0),
    "flights": (0.1, 0.15),
}
_CHECKED_QUERIES = 400
#: A peer this many times slower than another, on a tenth of the queries, is not run on them all.
_OUT_OF_THE_RACE = 3

Workload = tuple[str, Callable[[], Split], float, float]


def workloads(data: Path | None) -> list[Workload]:
    if data:
        return [(name, partial(datasets.real, data, name), *h) for name, h in REAL.items()]
    return [
        ("digits", datasets.digits, 0.8, 1.9),
        ("30,000 x 3", partial(datasets.blobs, 30_000, 3, n_test=1000), 0.2, 0.3),
        ("5,000 x 100", partial(datasets.blobs, 5000, 100, 4, n_test=1000), 3.0, 7.0),
    ]


def _predict(split: Split, kernel: str, h: float) -> Floats:
    rule = KernelRuleClassifier(kernel=kernel, bandwidth=h)
    return rule.fit(split.X, split.y).predict(split.X_test)


def _load_and_predict(load: Callable[[], Split], kernel: str, h: float) -> None:
    _predict(load(), kernel, h)


def _count_wrong(split: Split, ours: Floats, shares: Floats) -> int:
    """Where the peer has no answer, or a tie within its own error, either class is right."""
    chosen = shares[np.arange(len(ours)), np.searchsorted(np.unique(split.y), ours)]
    return int(np.count_nonzero(chosen < shares.max(axis=1) - 1e-7))


def _fastest_peer(
    name: str, split: Split, kernel: str, h: float, ours: Floats
) -> tuple[str, float]:
    few = split._replace(X_test=split.X_test[: len(ours) // 10])
    entrants = peers(kernel, split.X.shape[1])
    for work in entrants.values():
        work(split._replace(X_test=split.X_test[:2]), h)  # KeOps compiles its formula here
    heats = {peer: best_time(partial(work, few, h), 0.3)[0] for peer, work in entrants.items()}
    times = {}
    for peer, work in entrants.items():
        if heats[peer] > _OUT_OF_THE_RACE * min(heats.values()) + 0.2:
            continue
        times[peer], shares = best_time(partial(work, split, h))
        wrong = _count_wrong(split, ours, shares)
        agree(wrong == 0, f"{name}, {kernel}: {wrong} predictions differ from {peer}'s")
    return min(times.items(), key=lambda item: item[1])


def _beside_faiss(split: Split, h: float, ours: Floats, seconds: float) -> str:
    """The ratio to a float32 search, and how many of its classes are not the exact ones."""
    if not peer_module("faiss"):
        return "-"
    theirs, shares = best_time(partial(faiss_range_search, split, h))
    return f"{theirs / seconds:.2g} ({_count_wrong(split, ours, shares)} differ)"


def compare(title: str, workloads: list[Workload], with_memory: bool = False) -> None:
    table = Table(
        title,
        *("workload", "accuracy", "ours (s)", "fastest peer ", "peer (s)", "ratio"),
        *("to faiss (float32)", "peak MB"),
    )
    ratios = []
    for name, load, *bandwidths in workloads:
        split = load()
        for kernel, h in zip(["gaussian", "uniform"], bandwidths, strict=True):
            seconds, ours = best_time(partial(_predict, split, kernel, h))
            peer, theirs = _fastest_peer(name, split, kernel, h, ours)
            ratios.append(theirs / seconds)
            table.row(
                *(f"{name}, {kernel}", f"{np.mean(ours == split.y_test):.4f}", seconds, peer),
                *(theirs, ratios[-1]),
                _beside_faiss(split, h, ours, seconds) if kernel == "uniform" else "-",
                peak_memory(_load_and_predict, load, kernel, h) if with_memory else "-",
            )
    print(f"\nGeometric mean {geometric_mean(ratios):.1f}x, least {min(ratios):.1f}x")


def _direct_shares(split: Split, r2: Floats, kernel: str) -> Floats:
    if kernel == "gaussian":
        votes = np.exp(r2.min(axis=1, keepdims=True) - r2)
    else:
        votes = 1.0 * (r2 <= 1) if kernel == "uniform" else np.maximum(1 - r2, 0)
    sums = votes @ (split.y[:, None] == np.unique(split.y))
    sums[:, 0] += sums.sum(axis=1) == 0
    return sums / sums.sum(axis=1, keepdims=True)


def _exactness(data: Path | None) -> None:
    table = Table(
        f"Kernel rules: predict_proba against the direct sum ({', '.join(isa.AVAILABLE)})",
        *("workload", "error", "time (s)", "error at atol=1e-3", "time (s)"),
    )
    for name, load, gaussian_h, window_h in workloads(data):
        split = load()
        # Not cdist, whose running sum rounds rows that lie exactly on the window's edge outside it.
        queries = split.X_test[:_CHECKED_QUERIES]
        squares = np.array([((query - split.X) ** 2).sum(axis=1) for query in queries])
        for kernel in ["gaussian", "uniform", "epanechnikov"]:
            h = gaussian_h if kernel == "gaussian" else window_h
            expected, cells = _direct_shares(split, squares / h**2, kernel), []
            for atol in [1e-10, 1e-3]:
                rule = KernelRuleClassifier(
                    kernel=kernel, bandwidth=h, atol=atol, empty_window="first"
                )
                error = 0.0
                for build in isa.AVAILABLE:
                    with isa.using(build):
                        shares = rule.fit(split.X, split.y).predict_proba(split.X_test)
                    error = max(error, abs(shares[: len(expected)] - expected).max())
                agree(error <= atol, f"{name}, {kernel}: an error of {error:.2g} at atol={atol}")
                rule.fit(split.X, split.y)
                cells += [f"{error:.0e}", best_time(partial(rule.predict_proba, split.X_test))[0]]
            table.row(f"{name}, {kernel}", *cells)


def run(data: Path | None) -> None:
    compare("Kernel rules: fit + predict", workloads(data), with_memory=data is not None)
    _exactness(data)
