"""Other ways to compute a kernel rule. Each returns the class shares, NaN in an empty window."""

import contextlib
import io
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from scipy.special import softmax
from sklearn.neighbors import KernelDensity, RadiusNeighborsClassifier
from threadpoolctl import threadpool_limits

from kernelrules._data.typing import Floats
from kernelrules._parallel.threads import thread_count

from .datasets import Split
from .harness import peer

Peer = Callable[[Split, float], Floats]

# Tiles that stay in the cache are NumPy's best setting; wide rows want larger products.
_NUMPY_TILE = {True: (128, 1024), False: (500, 2048)}


def _one_hot(split: Split) -> Floats:
    return 1.0 * (split.y[:, None] == np.unique(split.y))


def _in_blocks(work: Callable[[Floats], Floats], queries: Floats, size: int) -> Floats:
    blocks = [queries[start : start + size] for start in range(0, len(queries), size)]
    with threadpool_limits(1), ThreadPoolExecutor(thread_count(None)) as pool:
        return np.vstack(list(pool.map(work, blocks)))


def _shares(votes: Floats) -> Floats:
    with np.errstate(invalid="ignore"):
        return votes / votes.sum(axis=1, keepdims=True)


def blocked_numpy(split: Split, h: float) -> Floats:
    """A matrix product, exp, and a product with the one-hot labels; one block for each thread."""
    X, labels = split.X, _one_hot(split)
    norms = np.einsum("ij,ij->i", X, X) / h**2
    n_queries, n_rows = _NUMPY_TILE[X.shape[1] < 64]

    def work(Q: Floats) -> Floats:
        votes, own = np.zeros((len(Q), labels.shape[1])), np.einsum("ij,ij->i", Q, Q) / h**2
        Q = Q * (2 / h**2)
        for start in range(0, len(X), n_rows):
            rows = slice(start, start + n_rows)
            tile = Q @ X[rows].T
            tile -= norms[rows]
            tile -= own[:, None]
            votes += np.exp(tile, out=tile) @ labels[rows]
        return votes

    votes = _in_blocks(work, split.X_test, n_queries)
    return _shares(np.where(votes.sum(axis=1, keepdims=True) > 1e-290, votes, 0))


def kernel_density(split: Split, h: float) -> Floats:
    members = [split.X[split.y == label] for label in np.unique(split.y)]
    models = [KernelDensity(bandwidth=h / 2**0.5, rtol=1e-10).fit(X) for X in members]
    sizes = np.log([len(X) for X in members])
    logs = _in_blocks(
        lambda Q: np.column_stack([model.score_samples(Q) for model in models]), split.X_test, 64
    )
    return softmax(logs + sizes, axis=1)


def keops(split: Split, h: float) -> Floats:
    from pykeops.numpy import LazyTensor

    Q, X = LazyTensor(split.X_test[:, None] / h), LazyTensor(split.X[None] / h)
    with contextlib.redirect_stdout(io.StringIO()):
        votes = (-((Q - X) ** 2).sum(-1)).exp() @ _one_hot(split)
    return _shares(np.where(votes.sum(axis=1, keepdims=True) > 1e-290, votes, 0))


def radius_neighbours(algorithm: str, split: Split, h: float) -> Floats:
    """``predict_proba``, which is what its ``predict`` calls."""
    model = RadiusNeighborsClassifier(h, algorithm=algorithm, outlier_label=-1, n_jobs=-1)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that the outlier label is not a class
        labels = np.unique(split.y, return_inverse=True)[1]
        return _shares(model.fit(split.X, labels).predict_proba(split.X_test))


def faiss_range_search(split: Split, h: float) -> Floats:
    """In float32, so rows near the window's edge may fall on the wrong side of it."""
    import faiss

    index = faiss.IndexFlatL2(split.X.shape[1])
    index.add(split.X.astype(np.float32))
    ends, _, rows = index.range_search(split.X_test.astype(np.float32), h * h)
    classes, labels = np.unique(split.y, return_inverse=True)
    n, k = len(split.X_test), len(classes)
    cells = np.arange(0, n * k, k).repeat(np.diff(ends.astype(np.intp))) + labels[rows]
    return _shares(np.bincount(cells, minlength=n * k).reshape(n, k))


def peers(kernel: str, n_features: int) -> dict[str, Peer]:
    """The installed peers for a kernel. Trees are left out where they can skip nothing."""
    trees = n_features <= 20
    if kernel == "uniform":
        found = {"brute force": partial(radius_neighbours, "brute")}
        return found | ({"k-d tree": partial(radius_neighbours, "kd_tree")} if trees else {})
    with contextlib.redirect_stdout(io.StringIO()) as notes:
        has_keops = peer("pykeops.numpy")
    print(end="" if has_keops else notes.getvalue())
    return (
        {"NumPy": blocked_numpy}
        | ({"KernelDensity": kernel_density} if trees else {})
        | ({"KeOps": keops} if has_keops else {})
    )
