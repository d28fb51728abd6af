"""The features that the solvers see: similarities, changed so that the penalty is a plain norm.

For the kernel penalty, a pivoted Cholesky factorisation picks the landmarks that the others do not
already express, with Gram matrix M = RᵀR. Then θ = R⁻¹w has θᵀMθ = ‖w‖², and the other landmarks'
coefficients are 0. For the identity penalty θ is w.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from .._data.typing import Floats, Indices
from .._operator.operator import KernelOperator
from .._parallel.threads import checkpoint
from .._solvers.features.matrix import ExplicitFeatures, Features, Response, score_rows, sum_rows
from ..kernels import Kernel
from ..kernels._program import describe

#: A landmark is left out when the others express all but this much of its squared norm. That is
#: a few hundred roundings: below it, the factorisation would follow noise.
_REDUNDANT = 1e-13
#: A product with the triangular R⁻¹ goes by panels of this many columns, to skip its zeros.
_PANEL = 192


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
    return Basis(kernel, bandwidth, landmarks[places], places, inverse / sizes[places, None])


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


def make_features(X: Any, basis: Basis, n_threads: int, kept_bytes: float) -> Features:
    """The features of a shard's rows, in memory if they fit in ``kept_bytes``."""
    features = _TiledFeatures(X, basis, n_threads)
    if 8 * features.n_rows * basis.width > kept_bytes:
        return features
    values = np.empty((features.n_rows, basis.width))
    features.over_tiles(lambda rows: features.fill(rows, values[rows]).size)
    return ExplicitFeatures(values, n_threads)


class _TiledFeatures(Features):
    """Features made when they are needed. A pass applies R⁻¹ to its sums, not to every row."""

    def __init__(self, X: Any, basis: Basis, n_threads: int) -> None:
        super().__init__(X.shape[0], basis.width, n_threads)
        self._X, self._basis = X, basis
        self._matrix = KernelOperator(basis.kernel, basis.points, basis.bandwidth)

    def __reduce__(self) -> tuple[Any, ...]:
        """Without its packed landmarks, for a cluster that moves it or spills it to disk."""
        return _TiledFeatures, (self._X, self._basis, self.n_threads)

    def fill(self, rows: slice | Indices, out: Floats) -> Floats:
        """Write the features of some rows into ``out``, and return it."""
        values, inverse_root = self._matrix.block(self._X[rows]), self._basis.inverse_root
        out[:, -1] = 1
        if inverse_root is None:
            out[:, :-1] = values
            return out
        for start in range(0, len(inverse_root), _PANEL):
            checkpoint()
            stop = min(start + _PANEL, len(inverse_root))
            np.matmul(values[:, :stop], inverse_root[:stop, start:stop], out=out[:, start:stop])
        return out

    def take(self, rows: Indices) -> Floats:
        return self.fill(rows, np.empty((len(rows), self.width)))

    def sweep(self, coef: Floats, respond: Response) -> Floats:
        theta, inverse_root = self._basis.to_theta(coef), self._basis.inverse_root

        def tile_sums(rows: slice) -> tuple[Floats, Floats]:
            values = self._matrix.block(self._X[rows])
            response = respond(rows, score_rows(values, theta) + coef[-1])
            return sum_rows(values, response), response.sum(axis=0)

        sums, totals = self.over_tiles(tile_sums)
        return np.concatenate([(sums if inverse_root is None else sums @ inverse_root).T, [totals]])
