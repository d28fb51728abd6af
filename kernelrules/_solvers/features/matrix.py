"""A matrix Z of features, seen a tile of rows at a time, and the sums that solvers take over it.

Solvers penalise the squared norm of their coefficients, except for Z's last columns, which
belong to intercepts.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg

from ..._data.typing import Floats, Indices
from ..._parallel.shards import sum_blocks
from ..._parallel.threads import checkpoint

#: Given a tile's rows and their scores, the columns to weight those rows' features by.
Response = Callable[[slice, Floats], Floats]

_TILE_VALUES = 2**19
_MOST_TILE_ROWS = 2**13
#: OpenBLAS does a product of up to this many terms without first copying its factors. For a few
#: columns that copy is most of the time, so such products go by strips of rows.
_SMALL_PRODUCT = 10**6
_FEWEST_STRIP_ROWS = 64
_GRAM_ROWS = 2**11
_RIDGES = (0, *np.logspace(-15, 0, 16))
#: A block of a Gram matrix takes at most about this many operations, so that Ctrl-C is noticed.
_GRAM_OPERATIONS = 1e10
#: Work of fewer operations than this costs less than the Python around it.
FREE_OPERATIONS = 1e8
FLOAT32_ROUNDING = 2.0**-24


class Features(ABC):
    """The features of one shard's rows."""

    #: How far a pass's roundings can move the scores, for weights of norm 1, unless `explicit`.
    noise = 0.0

    def __init__(self, n_rows: int, width: int, n_threads: int) -> None:
        self.n_rows = n_rows
        self.width = width
        self.n_threads = n_threads
        self.tile_rows = int(np.clip(_TILE_VALUES // width, 64, _MOST_TILE_ROWS))

    @abstractmethod
    def take(self, rows: Indices, dtype: type = np.float64) -> Floats:
        """A copy of some rows of Z, given in increasing order."""

    @abstractmethod
    def sweep(self, coef: Floats, respond: Response) -> Floats:
        """``Z.T @ respond(rows, Z @ coef)``, in one pass. Tiles are handled side by side."""

    def kept(self) -> "Features":
        """The same features, for many passes."""
        return self

    def explicit(self, dtype: type = np.float64) -> "Features":
        """The same as `ExplicitFeatures`, from which rows are cheap to take, if there is room."""
        return self

    def subset(self, rows: Indices) -> "Features":
        """The features of some rows, given in increasing order, for many passes."""
        return ExplicitFeatures(self.take(rows), self.n_threads)

    def combine(self, rows: Indices, amounts: Floats) -> Floats:
        """``amounts @ Z[rows]``."""
        return self.over_tiles(lambda part: amounts[part] @ self.take(rows[part]), len(rows))

    def over_tiles(self, work: Callable[[slice], Any], n_rows: int | None = None) -> Any:
        """The sum of ``work(rows)`` over the tiles of all rows, or of so many."""
        return sum_blocks(
            lambda tile: work(slice(tile * self.tile_rows, (tile + 1) * self.tile_rows)),
            max(1, -(-(self.n_rows if n_rows is None else n_rows) // self.tile_rows)),
            self.n_threads,
        )

    def gram(self, weights: Floats, most_rows: float = np.inf, *, rough: bool = False) -> Floats:
        """``Z.T @ diag(weights) @ Z``, estimated from a sample if it has over ``most_rows``.

        A ``rough`` one is made in float32, if its error is then well below the penalty's 1.
        """
        rows, weights = _importance_sample(weights, most_rows)
        size = int(np.clip(_GRAM_OPERATIONS / self.width**2, 256, max(_GRAM_ROWS, self.tile_rows)))
        n_blocks = 2 * -(-len(rows) // (2 * size)) if len(rows) > min(size, 512) else 1

        def block_gram(dtype: type, block: int) -> Floats:
            part = slice(block * len(rows) // n_blocks, (block + 1) * len(rows) // n_blocks)
            with np.errstate(over="ignore", invalid="ignore"):
                scaled = self.take(rows[part], dtype)
                scaled *= np.sqrt(weights[part]).astype(dtype)[:, None]
                return scaled.T @ scaled

        most_trace = 0.1 / FLOAT32_ROUNDING
        pays = len(rows) * self.width**2 > FREE_OPERATIONS
        if rough and pays and 1e-3 < weights.sum() < most_trace:
            gram = sum_blocks(partial(block_gram, np.float32), n_blocks, self.n_threads)
            if gram.trace() < most_trace:
                return gram
        return sum_blocks(partial(block_gram, np.float64), n_blocks, self.n_threads)


class ExplicitFeatures(Features):
    """Features that are all in memory."""

    def __init__(self, values: Floats, n_threads: int = 1) -> None:
        super().__init__(len(values), values.shape[1], n_threads)
        self.values = values

    def take(self, rows: Indices, dtype: type = np.float64) -> Floats:
        return self.values[rows].astype(dtype, copy=False)

    def sweep(self, coef: Floats, respond: Response) -> Floats:
        dtype = self.values.dtype.type
        coef = cast(coef, dtype)

        def tile_sum(rows: slice) -> Floats:
            values = self.values[rows]
            response = cast(respond(rows, score_rows(values, coef)), dtype)
            return sum_rows(values, response).astype(np.float64, copy=False)

        return self.over_tiles(tile_sum).T


def cast(values: Floats, dtype: type) -> Floats:
    """In float32, without the tiny values whose products are subnormal, and so very slow."""
    if dtype is np.float64:
        return values
    rounded: Floats = values.astype(dtype)
    rounded += 1e-15
    return rounded


def score_rows(values: Floats, coef: Floats) -> Floats:
    """``values @ coef``, for few columns of coefficients."""
    if not (size := _strip_rows(values, coef)):
        return values @ coef
    strips, rest = _strips(values, size)
    return np.concatenate([*(strips @ np.ascontiguousarray(coef)), rest @ coef])


def sum_rows(values: Floats, weights: Floats) -> Floats:
    """``weights.T @ values``, for few columns of weights."""
    if not (size := _strip_rows(values, weights)):
        return weights.T @ values
    (strips, rest), (factors, last) = _strips(values, size), _strips(weights, size)
    return (factors.swapaxes(1, 2) @ strips).sum(axis=0) + last.T @ rest


def _strip_rows(values: Floats, columns: Floats) -> int:
    """The rows in a strip, or 0 where strips would not pay."""
    n_columns = columns.shape[1] if columns.ndim == 2 else 1
    size = _SMALL_PRODUCT // max(values.shape[1] * n_columns, 1)
    return size if n_columns > 1 and _FEWEST_STRIP_ROWS <= size < len(values) else 0


def _strips(array: Floats, size: int) -> tuple[Floats, Floats]:
    count = len(array) // size
    return array[: count * size].reshape(count, size, *array.shape[1:]), array[count * size :]


def _importance_sample(weights: Floats, size: float) -> tuple[Indices, Floats]:
    """About ``size`` rows, drawn by weight, and new weights that keep weighted sums unbiased.

    The heaviest rows are certain to be drawn, and keep their weights.
    """
    rows = np.flatnonzero(weights)
    weights = weights[rows]
    if len(rows) <= size:
        return rows, weights
    # Find the level at which the chances, min(1, weight / level), add up to the size.
    level = weights.sum() / size
    for _ in range(50):
        light = weights < level
        lower = weights.sum(where=light) / max(size - len(rows) + np.count_nonzero(light), 1)
        if lower > 0.95 * level or lower == 0:
            break
        level = lower
    drawn = np.random.default_rng(0).random(len(rows)) * level < weights
    return rows[drawn], np.maximum(weights[drawn], level)


class SumsOverflow(ValueError):
    """A Hessian is not finite."""


class Curvature:
    """A factorised Hessian: a Gram matrix, plus one on the diagonal for each penalised column.

    It keeps the precision of the matrix.
    """

    def __init__(self, gram: Floats, penalised: Floats) -> None:
        diagonal = gram.diagonal() + penalised
        diagonal[diagonal == 0] = 1
        self._trsv = linalg.get_blas_funcs("trsv", (gram,))
        # Rounding in a huge Gram matrix can outweigh the penalty. A ridge then restores it.
        for ridge in _RIDGES if np.isfinite(diagonal).all() else ():
            checkpoint()
            np.fill_diagonal(gram, diagonal * (1 + ridge))
            with suppress(np.linalg.LinAlgError):
                # NumPy lets other threads run, but has only float64.
                self._upper = (
                    np.linalg.cholesky(gram).T
                    if gram.dtype == np.float64
                    else linalg.cholesky(gram.T, check_finite=False)
                )
                return
        raise SumsOverflow("The solver's sums overflow. Scale the features, or lower C.")

    def solve(self, vector: Floats) -> Floats:
        """The inverse Hessian times a vector."""
        half = self._trsv(self._upper, vector, trans=1)
        return self._trsv(self._upper, half, overwrite_x=True).astype(np.float64, copy=False)
