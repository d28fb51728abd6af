"""What the Gram cache saves: fit time and kernel evaluations against ``cache_size``."""

from functools import partial
from pathlib import Path
from typing import Any

import kernelrules

from . import datasets
from .harness import Table, agree, best_time
from .svm import SAME_SCORE, NumPyGaussian, Workload, real

#: In megabytes. The first holds nothing.
_SIZES = [0.001, 2, 10, 50, 200, 1000]


def _sweep(workload: Workload, kernel: Any, sizes: list[float], give_up: float) -> None:
    X, y, X_test, y_test = workload.load()
    table = Table(
        f"The Gram cache: {workload.name}, {len(X):,} x {X.shape[1]}, kernel={kernel!r}",
        *("cache_size (MB)", "fit (s)", "speed-up", "evaluations (millions)", "hit rate"),
        *("used (MB)", "score"),
    )
    times, scores = [], []
    # Untimed: the first fit with a plugin also checks it.
    workload.model(kernelrules, kernel=kernel).fit(X[:200], y[:200])
    for size in sizes:
        model = workload.model(kernelrules, kernel=kernel, cache_size=size)
        times.append(best_time(partial(model.fit, X, y), give_up)[0])
        scores.append(model.score(X_test, y_test))
        info = model.cache_info_
        table.row(
            *(f"{size:g}", times[-1], times[0] / times[-1], info.evaluations / 1e6),
            f"{info.hits / (info.hits + info.misses):.0%}",
            *(info.peak_bytes / 2**20, f"{scores[-1]:.4f}"),
        )
    agree(max(scores) - min(scores) <= SAME_SCORE, f"{workload.name}'s score across cache sizes")


def run(data: Path | None) -> None:
    if data is None:
        wide = Workload("blobs", partial(datasets.blobs, 3000, 500), {"C": 10, "gamma": 0.002})
        narrow = Workload("blobs", partial(datasets.blobs, 3000, 10), {"C": 10, "gamma": 0.1})
        _sweep(wide, "rbf", _SIZES[:-1], 0.3)
        _sweep(narrow, NumPyGaussian(), _SIZES[:-1], 0.3)
    else:
        _sweep(real(data, "fashion10k"), "rbf", _SIZES, 3)
        for name in "spam", "shuttle":
            _sweep(real(data, name), NumPyGaussian(), _SIZES, 3)
