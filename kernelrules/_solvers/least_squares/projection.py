"""What a few combinations of the targets say of the fit, where all of them are too many."""

import numpy as np
from scipy import linalg

from ..._data.typing import Floats
from ..._parallel.shards import sum_blocks
from ..._parallel.threads import checkpoint, progress_bar
from .dual import most_rank
from .factors import Gram, Indefinite, pivoted_cholesky, row_products, shifts, strips
from .left_out import MOST_EIGENVECTORS, combine

#: A direction whose eigenvalue is under this share of the largest is rounding.
_ROUNDING = 1e-14


class Projection:
    """Rows P with P·(B + alpha)·Pᵀ = I, which span the weights' roots and a factor of B.

    A Gaussian process that is shown only P·y is less sure than one that is shown y. So a variance
    from ``whiten`` is an upper bound, which is tight where the factor leaves little of B.
    """

    def __init__(self, gram: Gram, alpha: float) -> None:
        n, self.shift = len(gram.roots), shifts(gram.diagonal, alpha)
        F = pivoted_cholesky(gram, alpha, min(most_rank(n), MOST_EIGENVECTORS)).F
        self._rows = np.vstack([F, gram.roots])
        del F
        self._rows /= np.sqrt(np.einsum("ij,ij->i", self._rows, self._rows))[:, None]
        values, turn = np.linalg.eigh(row_products(self._rows, gram.n_threads))
        kept = values > _ROUNDING * values[-1]
        self._rows = combine(self._rows, (turn[:, kept] / np.sqrt(values[kept])).T, gram.n_threads)
        try:
            lower = np.linalg.cholesky(self._energies(gram))
        except np.linalg.LinAlgError:
            raise Indefinite from None
        self._rows = combine(self._rows, linalg.lapack.dtrtri(lower, lower=True)[0], gram.n_threads)

    def whiten(self, vectors: Floats) -> Floats:
        return self._rows @ vectors

    def _energies(self, gram: Gram) -> Floats:
        """P·(B + alpha)·Pᵀ, from the blocks of B on and below its diagonal."""
        P, parts = self._rows, strips(len(gram.roots))

        def half(i: int) -> Floats:
            own = parts[i]
            image = (P[:, own] @ gram.block(own, own) + P[:, own] * self.shift[own]) / 2
            for other in parts[:i]:
                checkpoint()
                image += P[:, other] @ gram.block(other, own)
            bar.update(i + 1)
            return image @ P[:, own].T

        with progress_bar(gram.progress, len(parts) * (len(parts) + 1) // 2, unit="block") as bar:
            total = sum_blocks(half, len(parts), gram.n_threads)
        return total + total.T
