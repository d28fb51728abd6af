"""The features that the solvers see: similarities, changed so that the penalty is a plain norm.

For the kernel penalty, a pivoted Cholesky factorisation picks the landmarks that the others do not
already express, with Gram matrix M = RᵀR. Then θ = R⁻¹w has θᵀMθ = ‖w‖², and the other landmarks'
coefficients are 0. For the identity penalty θ is w.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from .._data.typing import Floats, Indices
from .._operator.operator import KernelOperator
from .._parallel.threads import checkpoint
from .._solvers.features.matrix import (
    FLOAT32_ROUNDING,
    ExplicitFeatures,
    Features,
    Response,
    cast,
    score_rows,
    sum_rows,
)
from ..kernels import Kernel
from ..kernels._program import describe

#: A landmark is left out when the others express all but this much of its squared norm. That is
#: a few hundred roundings: below it, the factorisation would follow noise.
_REDUNDANT = 1e-13
#: A product with the triangular R⁻¹ goes by panels of this many columns, to skip its zeros.
_PANEL = 192
#: Keeping the similarities of a smaller part of the rows saves too little for its memory.
_WORTH_KEEPING = 1 / 3
#: Features beyond this are not rounded to float32, where their sums could overflow.
_LARGEST_FLOAT32 = 1e6


@dataclass(frozen=True)
class Basis:
    """What a shard needs to make features."""

    kernel: Kernel
    bandwidth: float | Floats
    #: The landmarks in use, and their places among all.
    points: Any
    places: Indices
    #: R⁻¹, or None for the identity.
    inverse_root: Floats | None
    #: R⁻¹ magnifies roundings so little in this many first columns, that a Gram matrix is no worse
    #: for their being made in float32 than for being summed in it.
    n_steady: int = 0
    #: `Features.noise`, where R⁻¹ is applied to sums.
    noise: float = 0.0

    @property
    def width(self) -> int:
        """The number of features, with the intercept's column of ones."""
        return len(self.places) + 1

    def to_theta(self, coef: Floats) -> Floats:
        """The coefficients of the landmarks in use, from a solver's."""
        return coef[:-1] if self.inverse_root is None else self.inverse_root @ coef[:-1]


def make_basis(
    kernel: Kernel, bandwidth: float | Floats, landmarks: Any, penalty: str, n_threads: int
) -> Basis:
    """The basis for this penalty."""
    if penalty == "identity":
        return Basis(kernel, bandwidth, landmarks, np.arange(landmarks.shape[0]), None)
    gram = KernelOperator(kernel, landmarks, bandwidth).block(landmarks, n_threads=n_threads)
    # On a unit diagonal each landmark is judged by its own size.
    sizes = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), np.inf))
    gram /= sizes
    gram /= sizes[:, None]
    root, pivots, rank, _ = lapack.dpstrf(gram.T, tol=_REDUNDANT, overwrite_a=True)
    checkpoint()
    places = pivots[:rank].astype(np.intp) - 1
    inverse = np.triu(lapack.dtrtri(root[:rank, :rank])[0]) if rank else np.zeros((0, 0))
    squares = np.einsum("ij,ij->j", inverse, inverse)
    n_steady = int(np.searchsorted(squares.cumsum(), 1 / FLOAT32_ROUNDING))
    noise = float(2.0**-53 * np.sqrt(squares.sum()) * sizes[places].max(initial=0) ** 2)
    inverse /= sizes[places, None]
    return Basis(kernel, bandwidth, landmarks[places], places, inverse, n_steady, noise)


def wanted_rank(basis: Basis, landmarks: Any, total_weight: float) -> int:
    """How many landmarks the basis would use, were the features centred and of like scales.

    Dot products raise the ratio of the scales to a power, and rounding takes the small ones.
    """
    kernel, rank, program = basis.kernel, len(basis.places), describe(basis.kernel)
    if rank == landmarks.shape[0] or sparse.issparse(landmarks):
        return rank
    if program.formula == "linear" and rank < landmarks.shape[1]:
        return int(np.linalg.matrix_rank(_within_one(landmarks)))
    degree, gamma, coef0 = program.power or (0, 0, 0)
    if program.formula != "power" or coef0 < 0 or not gamma:
        return rank
    # What was left out can move a score by about this much.
    if total_weight * _REDUNDANT * KernelOperator(kernel, landmarks).block(landmarks).max() < 0.01:
        return rank
    points = _within_one(landmarks - landmarks[0] if coef0 else landmarks)
    gram = (points @ points.T / points.shape[1] + bool(coef0)) ** degree
    return int(lapack.dpstrf(gram, tol=1000 * _REDUNDANT * gram.max())[2])


def _within_one(points: Floats) -> Floats:
    sizes = np.abs(points).max(axis=0)
    return points / np.where(sizes, sizes, 1)


class _TiledFeatures(Features):
    """Features made when they are needed. A pass applies R⁻¹ to its sums, not to every row.

    What is made for later passes takes at most ``spare_bytes``.
    """

    def __init__(
        self, X: Any, basis: Basis, n_threads: int, spare_bytes: float, keep: bool = False
    ) -> None:
        super().__init__(X.shape[0], basis.width, n_threads)
        self._X, self._basis, self._spare_bytes = X, basis, spare_bytes
        self._matrix = KernelOperator(basis.kernel, basis.points, basis.bandwidth)
        self.noise = basis.noise
        n_kept = int(min(keep * spare_bytes / (8 * self.width), self.n_rows))
        if n_kept < self.n_rows:
            n_kept -= n_kept % self.tile_rows if n_kept > _WORTH_KEEPING * self.n_rows else n_kept
        #: The similarities of the first rows.
        self._kept = np.empty((0, self.width - 1))
        if n_kept > 0:
            rows = X if n_kept == self.n_rows else X[:n_kept]
            self._kept = self._matrix.block(rows, n_threads=n_threads)

    def __reduce__(self) -> tuple[Any, ...]:
        """Without what can be made again, for a cluster that moves it or spills it to disk."""
        keep = len(self._kept) > 0
        return _TiledFeatures, (self._X, self._basis, self.n_threads, self._spare_bytes, keep)

    def kept(self) -> Features:
        if len(self._kept):
            return self
        return _TiledFeatures(self._X, self._basis, self.n_threads, self._spare_bytes, keep=True)

    def explicit(self, dtype: type = np.float64) -> Features:
        n_bytes = self.n_rows * self.width * np.dtype(dtype).itemsize
        if n_bytes + self._kept.nbytes > self._spare_bytes:
            return self.kept()
        values: Floats = np.empty((self.n_rows, self.width), dtype)

        def fill(rows: slice) -> int:
            if dtype is np.float64:
                self._fill(rows, values[rows])
                return 0
            tile = self._fill(rows, np.empty(values[rows].shape))
            if max(tile.max(), -tile.min()) > _LARGEST_FLOAT32:
                return 1
            values[rows] = cast(tile, dtype)
            return 0

        return self.kept() if self.over_tiles(fill) else ExplicitFeatures(values, self.n_threads)

    def take(self, rows: Indices, dtype: type = np.float64) -> Floats:
        return self._fill(rows, np.empty((len(rows), self.width), dtype))

    def subset(self, rows: Indices) -> Features:
        # Half, since the last subset is still held.
        spare_bytes = max(self._spare_bytes - self._kept.nbytes, self._spare_bytes / 2) / 2
        return _TiledFeatures(self._X[rows], self._basis, self.n_threads, spare_bytes, keep=True)

    def combine(self, rows: Indices, amounts: Floats) -> Floats:
        def tile_sum(part: slice) -> Floats:
            return amounts[part] @ self._similarities(rows[part])

        return np.append(self._whiten(self.over_tiles(tile_sum, len(rows))), amounts.sum())

    def sweep(self, coef: Floats, respond: Response) -> Floats:
        theta = self._basis.to_theta(coef)

        def tile_sums(rows: slice) -> tuple[Floats, Floats]:
            values = self._similarities(rows)
            response = respond(rows, score_rows(values, theta) + coef[-1])
            return sum_rows(values, response), response.sum(axis=0)

        sums, totals = self.over_tiles(tile_sums)
        return np.concatenate([self._whiten(sums).T, [totals]])

    def _fill(self, rows: slice | Indices, out: Floats) -> Floats:
        """Write the features of some rows into ``out``, and return it."""
        exact, inverse_root = self._similarities(rows), self._basis.inverse_root
        values = cast(exact, out.dtype.type)
        out[:, -1] = 1
        if inverse_root is None:
            out[:, :-1] = values
            return out
        n_rounded = 0 if values is exact else self._basis.n_steady
        edges = sorted({*range(0, len(inverse_root), _PANEL), n_rounded, len(inverse_root)})
        for start, stop in pairwise(edges):
            checkpoint()
            left = (values if stop <= n_rounded else exact)[:, :stop]
            panel = cast(inverse_root[:stop, start:stop], left.dtype.type)
            np.matmul(left, panel, out=out[:, start:stop])
        return out

    def _similarities(self, rows: slice | Indices) -> Floats:
        kept = self._kept
        if isinstance(rows, slice):
            return kept[rows] if rows.start < len(kept) else self._matrix.block(self._X[rows])
        n_kept = np.searchsorted(rows, len(kept))
        if n_kept == len(rows):
            return kept[rows]
        made = self._matrix.block(self._X[rows[n_kept:]])
        return np.concatenate([kept[rows[:n_kept]], made]) if n_kept else made

    def _whiten(self, sums: Floats) -> Floats:
        return sums if self._basis.inverse_root is None else sums @ self._basis.inverse_root


def make_features(X: Any, basis: Basis, n_threads: int, spare_bytes: float) -> Features:
    """The features of a shard's rows."""
    return _TiledFeatures(X, basis, n_threads, spare_bytes)
