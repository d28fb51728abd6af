"""Distinct rows, drawn by weight, whatever their order and wherever they are held.

A row is known by a 64-bit code of its values, so copies agree on it without meeting. The code and
the seed give the row an exponential clock, which runs as fast as its copies' total weight. The
first clocks to ring are a weighted sample without replacement. Only codes and weights travel
until the winners are known.
"""

import hashlib
import pickle
from collections import Counter
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._data.nonempty import NonemptyColumns
from .._data.sparsity import stack_rows
from .._data.spread import extent
from .._data.typing import Floats, Indices, Mask
from .._parallel.shards import Shards
from .._parallel.threads import checkpoint
from ._rows import Rows

Codes = NDArray[np.uint64]

_BLOCK_VALUES = 2**16


@dataclass(frozen=True)
class Pool:
    """A shard's distinct rows, in the order of their codes."""

    rows: Rows
    codes: Codes
    #: Where each first appears in ``rows``.
    first: Indices
    weights: Floats

    def find(self, codes: Codes) -> tuple[Mask, Indices]:
        """Which of the codes are here, and where."""
        places = np.searchsorted(self.codes, codes).clip(max=len(self.codes) - 1)
        found = self.codes[places] == codes
        return found, places[found]


def distinct_pools(shards: Shards) -> Shards:
    """Shards of `Rows` as shards of `Pool`."""
    return shards.map(_pool, reduce(np.minimum, shards.collect(_lowest_values)))


def fewest_distinct(pools: Shards) -> int:
    """A lower bound on the number of distinct rows, for which no codes travel."""
    return int(max(pools.collect(_size)))


def every_code(pools: Shards) -> Codes:
    """The codes of all rows, in their order of first appearance."""
    codes, positions = map(np.concatenate, zip(*pools.collect(_appearances), strict=True))
    codes = codes[np.argsort(positions)]
    return codes[np.sort(np.unique(codes, return_index=True)[1])]


def draw_codes(pools: Shards, count: int, seed: int) -> Codes:
    """The codes of ``count`` rows, or of all if there are fewer, in the order drawn."""
    offers = pools.collect(_earliest, count, seed)
    codes, times = map(np.concatenate, zip(*offers, strict=True))
    order = np.argsort(times)
    codes, places = np.unique(codes[order], return_index=True)
    if len(offers) > 1 and len(codes) >= count:
        # A row spread over s shards rings at most s times as soon as in its heaviest one.
        deadline = times[order][np.sort(places)[count - 1]] + np.log(len(offers))
        codes = np.unique(np.concatenate(pools.collect(_ringing_by, deadline, seed)))
    times = _log_times(codes, pools.total(_weights_of, codes), seed)
    return codes[np.argsort(times)[:count]]


def fetch_rows(pools: Shards, codes: Codes) -> Any:
    """The rows that have these codes."""
    places, parts = zip(*pools.collect(_rows_of, codes), strict=True)
    _, first = np.unique(np.concatenate(places), return_index=True)
    return stack_rows(parts)[first]


def _lowest_values(rows: Rows) -> Floats:
    if rows.X.ndim == 1:
        return np.zeros(1)
    nonempty = NonemptyColumns(rows.X)
    return nonempty.spread_out(extent(nonempty.narrow(rows.X))[0])


def _pool(rows: Rows, origin: Floats) -> Pool:
    codes, first, copies = np.unique(
        row_codes(rows.X, origin), return_index=True, return_inverse=True
    )
    return Pool(rows, codes, first, np.bincount(copies, rows.weights).astype(float))


def _size(pool: Pool) -> int:
    return len(pool.codes)


def _appearances(pool: Pool) -> tuple[Codes, NDArray[np.int64]]:
    return pool.codes, pool.rows.positions[pool.first]


def _earliest(pool: Pool, count: int, seed: int) -> tuple[Codes, Floats]:
    times = _log_times(pool.codes, pool.weights, seed)
    chosen = np.argpartition(times, min(count, len(times)) - 1)[:count]
    chosen = chosen[times[chosen] < np.inf]
    return pool.codes[chosen], times[chosen]


def _ringing_by(pool: Pool, deadline: float, seed: int) -> Codes:
    return pool.codes[_log_times(pool.codes, pool.weights, seed) <= deadline]


def _weights_of(pool: Pool, codes: Codes) -> Floats:
    found, places = pool.find(codes)
    weights = np.zeros(len(codes))
    weights[found] = pool.weights[places]
    return weights


def _rows_of(pool: Pool, codes: Codes) -> tuple[Indices, Any]:
    found, places = pool.find(codes)
    return np.flatnonzero(found), pool.rows.X[pool.first[places]]


def _log_times(codes: Codes, weights: Floats, seed: int) -> Floats:
    salt = scramble(np.array([seed], np.uint64))
    uniform = ((scramble(codes + salt) >> np.uint64(12)) + 0.5) / 2.0**52
    with np.errstate(divide="ignore"):
        return np.log(-np.log(uniform)) - np.log(weights)


def row_codes(X: Any, origin: Floats) -> Codes:
    """A sum over a row's values, in which sparse rows can count their zeros all at once."""
    if X.ndim == 1:
        return np.frombuffer(b"".join(map(_digest, X)), "<u8")
    n_rows, n_features = X.shape
    codes = np.zeros(n_rows, np.uint64)
    for start in range(0, n_features if sparse.issparse(X) else 0, _BLOCK_VALUES):
        columns = np.arange(start, min(start + _BLOCK_VALUES, n_features))
        zeros = _value_codes(np.zeros(len(columns)), origin, columns).sum(keepdims=True)
        codes[:1] += zeros
    codes[1:] = codes[:1]
    step = 1 + _BLOCK_VALUES * n_rows // max(X.size, 1)
    for start in range(0, n_rows, step):
        checkpoint()
        block = X[start : start + step]
        if sparse.issparse(X):
            columns = block.indices
            terms = _value_codes(block.data, origin, columns)
            terms -= _value_codes(np.zeros(len(columns)), origin, columns)
            running = np.concatenate([np.zeros(1, np.uint64), np.cumsum(terms)])
            codes[start : start + step] += np.diff(running[block.indptr])
        else:
            terms = _value_codes(block, origin, np.arange(n_features))
            codes[start : start + step] = terms.sum(axis=1)
    return codes


def _digest(item: Any) -> bytes:
    """Eight bytes for an object. Containers are opened, since equal ones' pickles differ."""
    item = item.item() if isinstance(item, np.generic) else item
    if type(item) in (list, tuple):
        content = b"sequence" + b"".join(map(_digest, item))
    elif type(item) in (set, frozenset):
        content = b"set" + b"".join(sorted(map(_digest, item)))
    elif type(item) in (dict, Counter):
        content = b"mapping" + b"".join(sorted(map(_digest, item.items())))
    else:
        content = pickle.dumps(item, 4)
    return hashlib.blake2b(content, digest_size=8).digest()


def _value_codes(values: Floats, origins: Floats, columns: Indices) -> Codes:
    """Values count from the origin where that is exact, so shifted data draws the same rows."""
    origin, salts = origins[columns], scramble(columns.astype(np.uint64) + np.uint64(1))
    shifted = values - origin + 0.0  # Adding zero turns -0.0 into 0.0.
    bits = np.where(
        shifted + origin == values, shifted.view(np.uint64), ~(values + 0.0).view(np.uint64)
    )
    return scramble(bits + salts)


def scramble(bits: Codes) -> Codes:
    """A one-to-one map whose every output bit depends on every input bit (SplitMix64's)."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))
