"""Weighted k-means from sums over shards.

Candidates are drawn in a few rounds, each by squared distance from those before (k-means‖).
k-means++ picks the first centres among them, and Lloyd's iteration moves those.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.cluster import kmeans_plusplus

from .._data.memory_guard import check_fits_in_memory
from .._data.sparsity import dense
from .._data.typing import Floats, Indices, Matrix
from .._parallel.shards import Shards, map_blocks, sum_blocks
from ._drawing import Codes, Pool, draw_codes, fetch_rows

_ROUNDS = 5
#: Landmarks need only cover the data, so Lloyd's iteration stops early.
_MOST_STEPS, _LEAST_GAIN = 30, 1e-3
_BLOCK_VALUES = 2**19

#: A pool, and each of its rows' squared distance from the nearest candidate.
_Distances = tuple[Pool, Floats]


def place_centres(pools: Shards, count: int, n_features: int, seed: int) -> Any:
    """``count`` centres, or the distinct rows themselves if there are no more than that."""
    codes = draw_codes(pools, count + 1, seed)
    if len(codes) <= count:
        return fetch_rows(pools, codes)
    check_fits_in_memory(
        f"k-means with {count:,} dense centres of {n_features:,} features",
        100 * count * n_features,
        "Use selection='random'.",
    )
    candidates = _candidates(pools, codes[:1], count // 2 + 1, seed)
    masses = pools.total(_cluster_sums, candidates)[0]
    _, chosen = kmeans_plusplus(
        candidates - candidates[0], count, sample_weight=masses / masses.max(), random_state=seed
    )
    centres, before = candidates[chosen], np.inf
    for _ in range(_MOST_STEPS):
        masses, offsets, inertia = pools.total(_cluster_sums, centres)
        filled = masses > 0
        centres = centres.copy()
        centres[filled] += offsets[filled] / masses[filled, None]
        if inertia >= (1 - _LEAST_GAIN) * before:
            break
        before = inertia
    return centres


def _candidates(pools: Shards, codes: Codes, batch: int, seed: int) -> Floats:
    found = [dense(fetch_rows(pools, codes))]
    distances = pools.map(_unreached)
    for later_seed in range(seed + 1, seed + 1 + _ROUNDS):
        distances = distances.map(_reach, codes, found[-1])
        codes = draw_codes(distances.map(_weighted_by_distance), batch, later_seed)
        if not len(codes):
            break
        found.append(dense(fetch_rows(pools, codes)))
    return np.concatenate(found)


def _unreached(pool: Pool) -> _Distances:
    return pool, np.full(len(pool.codes), np.inf)


def _reach(distances: _Distances, codes: Codes, points: Floats) -> _Distances:
    pool, before = distances
    blocks, centres = _blocks(pool, points), _Centres(points)
    parts = map_blocks(
        lambda block: centres.nearest(pool.rows.X[pool.first[blocks[block]]])[1],
        len(blocks),
        pool.rows.n_threads,
    )
    # Only a candidate itself is at zero, so that rounding never empties the pool.
    squares = np.minimum(before, np.maximum(np.concatenate(parts), 1e-200))
    squares[pool.find(codes)[1]] = 0
    return pool, squares


def _weighted_by_distance(distances: _Distances) -> Pool:
    pool, squares = distances
    return replace(pool, weights=pool.weights * squares)


def _cluster_sums(pool: Pool, points: Floats) -> tuple[Floats, Floats, float]:
    """Each cluster's weight and weighted offset from its centre, and the squared distances' sum."""
    blocks, centres = _blocks(pool, points), _Centres(points)

    def block_sums(block: int) -> tuple[Floats, Floats, float]:
        X, weights = pool.rows.X[pool.first[blocks[block]]], pool.weights[blocks[block]]
        clusters, squares = centres.nearest(X)
        members = sparse.csr_array(
            (weights, (clusters, np.arange(len(weights)))), (len(points), len(weights))
        )
        masses, inertia = members.sum(axis=1), float(weights @ squares)
        if sparse.issparse(X):
            return masses, (members @ X).toarray() - masses[:, None] * points, inertia
        return masses, members @ (X - points[clusters]), inertia

    return sum_blocks(block_sums, len(blocks), pool.rows.n_threads)


def _blocks(pool: Pool, points: Floats) -> list[slice]:
    size = max(1024, _BLOCK_VALUES // max(points.shape))
    return [slice(start, start + size) for start in range(0, len(pool.codes), size)]


class _Centres:
    """Points to search. Distances count from one of them, which keeps the digits of far data."""

    def __init__(self, points: Floats) -> None:
        self._origin = points[0]
        offsets = points - self._origin
        self._doubled = np.ascontiguousarray(-2 * offsets.T)
        self._squares = np.einsum("ij,ij->i", offsets, offsets)

    def nearest(self, X: Matrix) -> tuple[Indices, Floats]:
        origin = self._origin
        if sparse.issparse(X):
            products = X @ self._doubled - origin @ self._doubled
            own = X.power(2).sum(axis=1) - 2 * (X @ origin) + origin @ origin
        else:
            X = X - origin
            products, own = X @ self._doubled, np.einsum("ij,ij->i", X, X)
        products += self._squares
        clusters = products.argmin(axis=1)
        return clusters, np.maximum(own + products[np.arange(len(own)), clusters], 0)
