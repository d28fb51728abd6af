"""What leaving a row out does to kernel ridge, for one alpha or for many at once.

R = alpha·(B + alpha)⁻¹ turns the weighted targets into their residuals. Its diagonal is each
row's slack, 1 minus its leverage, and a row's residual over its slack is that of a fit without it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._data.typing import Floats
from ..._parallel.threads import checkpoint, run_blocks
from .dual import FACTOR_BYTES
from .factors import Gram, Indefinite, pivoted_cholesky, row_products, shifts, strips, whole

#: The eigenvectors of this many rows take about a second, which Ctrl-C has to wait for.
MOST_EIGENVECTORS = 2048
#: Up to this many they take so little that no factor is tried first.
_FEW_ROWS = 400
#: A factor stands for the matrix when the trace that it leaves is this share of the least alpha.
#: No residual is then off by more than that share of their norm, and most by far less.
_NEGLIGIBLE = 0.01


class LeftOut(NamedTuple):
    """Each row's residuals in the fit to all rows, and its slack."""

    residuals: Floats
    slack: Floats


def right_sides(roots: Floats, y: Floats, fit_intercept: bool) -> Floats:
    """The weighted targets, after the intercept's column if there is one."""
    if fit_intercept:
        y = np.c_[np.ones(len(y)), y - y[0] - np.average(y - y[0], axis=0, weights=roots**2)]
    return roots[:, None] * y


def left_out(images: Floats, slack: Floats, roots: Floats, fit_intercept: bool) -> LeftOut:
    """From R times the `right_sides`, and R's diagonal. An intercept takes a direction out of R."""
    if fit_intercept:
        ones, sums = images[:, 0], roots @ images
        images = images[:, 1:] - np.outer(ones, sums[1:] / sums[0])
        slack = slack - ones * (ones / sums[0])
    return LeftOut(images / roots[:, None], slack)


def combine(rows: Floats, mixture: Floats, n_threads: int) -> Floats:
    """``mixture @ rows``, which takes the place of the first of those wide rows."""
    parts = strips(rows.shape[1])

    def work(i: int) -> None:
        rows[: len(mixture), parts[i]] = mixture @ rows[:, parts[i]]

    run_blocks(work, len(parts), n_threads)
    return rows[: len(mixture)]


class Spectrum:
    """B's eigenvalues and eigenvectors, or those of a factor of it, which serve every alpha.

    A factor treats what it leaves as noise.
    """

    def __init__(self, gram: Gram, least_alpha: float) -> None:
        n, factor = len(gram.roots), None
        self._roots, self._left, self._floor = gram.roots, 0.0, shifts(gram.diagonal, 0).mean()
        may_hold, trace = n <= MOST_EIGENVECTORS, _NEGLIGIBLE * least_alpha
        # Past 0.6 of the rows, the factor and its eigenvectors cost as much as those of the whole.
        most = int(0.6 * n) if may_hold else min(MOST_EIGENVECTORS, FACTOR_BYTES // (8 * n) + 1)
        try:
            if n > _FEW_ROWS and gram.diagonal.any():
                factor = pivoted_cholesky(gram, trace, most)
        except Indefinite:
            if not may_hold:
                raise
        self.is_whole = factor is None or (may_hold and factor.left.sum() > trace)
        if factor is None or self.is_whole:
            self._values, vectors = np.linalg.eigh(whole(gram))
            self._rows = vectors.T
            return
        self._left = float(factor.left.mean())
        self._values, turn = np.linalg.eigh(row_products(factor.F, gram.n_threads))
        self._rows = combine(factor.F, turn.T, gram.n_threads)

    def left_out(self, y: Floats, alphas: Floats, fit_intercept: bool) -> Iterator[LeftOut]:
        """For each alpha."""
        rows, base, roots = self._rows, float(not self.is_whole), self._roots
        alphas = np.maximum(alphas, self._floor)[:, None] + self._left
        gains = (alphas if self.is_whole else -1) / (self._values + alphas)
        slacks = np.hstack([gains @ rows[:, part] ** 2 for part in strips(len(y))])
        vectors = right_sides(roots, y, fit_intercept)
        inner = rows @ vectors
        for gain, slack in zip(gains, slacks, strict=True):
            checkpoint()
            images = base * vectors + ((gain * inner.T) @ rows).T
            yield left_out(images, base + slack, roots, fit_intercept)


class FeatureSpectrum(Spectrum):
    """That of B = Z·Zᵀ, from Z itself: B would round away all features but the largest."""

    def __init__(self, Z: Floats, roots: Floats) -> None:
        self._roots, self._left, self._floor, self.is_whole = roots, 0.0, 0.0, False
        vectors, singular, _ = np.linalg.svd(Z, full_matrices=False)
        vectors *= singular
        self._values, self._rows = singular**2, vectors.T
