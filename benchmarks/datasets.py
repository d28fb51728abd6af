"""The benchmark's data: generated, bundled with scikit-learn, or read from ``--data``."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import load_digits, make_classification, make_friedman1
from sklearn.preprocessing import StandardScaler

_FLIGHTS_QUERIES = 5000


class Split(NamedTuple):
    X: NDArray[np.float64]
    y: NDArray[Any]
    X_test: NDArray[np.float64]
    y_test: NDArray[Any]

    def standardised(self) -> "Split":
        scaler = StandardScaler().fit(self.X)
        return Split(scaler.transform(self.X), self.y, scaler.transform(self.X_test), self.y_test)


def _split(X: NDArray[np.float64], y: NDArray[Any], n_test: int) -> Split:
    return Split(X[n_test:], y[n_test:], X[:n_test], y[:n_test])


def blobs(n: int, d: int, n_classes: int = 2, n_test: int = 2000) -> Split:
    """Overlapping clusters in up to 10 dimensions, and linear mixtures of those."""
    X, y = make_classification(
        n + n_test,
        d,
        n_informative=min(d, 10),
        n_redundant=d - min(d, 10),
        n_classes=n_classes,
        random_state=0,
    )
    return _split(X, y, n_test).standardised()


def clusters(rng: np.random.Generator, n: int, d: int, n_classes: int, n_test: int) -> Split:
    """A normal cloud for each class, of equal sizes. Neighbouring clouds overlap."""
    y = np.r_[rng.permutation(n_test), rng.permutation(n)] % n_classes
    centres = rng.normal(size=(n_classes, d)) * min(1.5, 3 * d**-0.25 / 2)
    return _split(centres[y] + rng.normal(size=(len(y), d)), y, n_test)


def friedman(n: int, d: int = 8, n_test: int = 2000) -> Split:
    """Friedman's first regression problem, with its target in standard units."""
    X, y = make_friedman1(n + n_test, d, noise=1, random_state=0)
    return _split(X, (y - y.mean()) / y.std(), n_test).standardised()


def digits() -> Split:
    X, y = load_digits(return_X_y=True)
    return _split(X / 16, y, 400)


def real(folder: Path, name: str, *, raw: bool = False) -> Split:
    """A workload from its .npz file; ``flights30k`` is the first 30,000 rows of flights."""
    path = folder / f"{name.removesuffix('30k')}.npz"
    if not path.exists():
        raise SystemExit(f"{path} is missing. docs/benchmarks.md says what the folder must hold.")
    with np.load(path) as file:
        rows = slice(30_000 if name.endswith("30k") else None)
        queries = slice(_FLIGHTS_QUERIES if name.startswith("flights") else None)
        X, X_test = file["X_train"][rows], file["X_test"][queries]
        X, X_test = (np.ascontiguousarray(part, dtype=np.float64) for part in (X, X_test))
        split = Split(X, file["y_train"][rows], X_test, file["y_test"][queries])
    if raw:
        return split
    if name == "fashion10k":
        return split._replace(X=X / 255, X_test=X_test / 255)
    return split.standardised()
