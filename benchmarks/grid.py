"""SVCCV beside GridSearchCV(SVC()), on one grid and the same folds."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import load_svmlight_file
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.preprocessing import minmax_scale
from sklearn.svm import SVC

from kernelrules import SVCCV

from . import datasets
from .harness import Table, agree, best_time
from .svm import SAME_SCORE

#: The grid of Hsu, Chang and Lin's guide to LIBSVM.
_CS, _GAMMAS = np.exp2(np.arange(-5, 16, 2)), np.exp2(np.arange(-15, 4, 2))


def workload(data: Path | None) -> tuple[str, Any, Any]:
    """A name, rows scaled to [-1, 1], and labels."""
    if data is None:
        X, y, *_ = datasets.blobs(500, 4)
        return "blobs", minmax_scale(X, (-1, 1)), y
    X, y = load_svmlight_file(data / "libsvm" / "svmguide1")
    return "svmguide1", minmax_scale(X.toarray(), (-1, 1)), y


def run(data: Path | None) -> None:
    name, X, y = workload(data)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    search = SVCCV(Cs=_CS, gammas=_GAMMAS, cv=folds)
    other = GridSearchCV(SVC(), {"C": _CS, "gamma": _GAMMAS}, cv=folds, n_jobs=2)
    ours, theirs = (best_time(partial(each.fit, X, y), 2)[0] for each in (search, other))
    agree(abs(search.best_score_ - other.best_score_) <= SAME_SCORE, f"the best score on {name}")
    gaps = search.cv_results_["mean_test_score"] - other.cv_results_["mean_test_score"]
    table = Table(
        f"SVCCV beside GridSearchCV(SVC(), n_jobs=2): {len(_CS)} x {len(_GAMMAS)} points, 5 folds",
        *("data", "ours (s)", "peer (s)", "ratio", "best score", "peer's"),
        "largest difference on the grid",
    )
    scores = search.best_score_, other.best_score_, abs(gaps).max()
    table.row(name, ours, theirs, theirs / ours, *(f"{score:.4f}" for score in scores))
