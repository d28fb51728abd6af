"""Factors of a Gram matrix that is read in blocks: of low rank, or whole."""

from typing import NamedTuple, Protocol

import numpy as np
from scipy import linalg

from ..._data.memory_guard import check_fits_in_memory
from ..._data.typing import Floats, Indices
from ..._parallel.shards import map_blocks, sum_blocks
from ..._parallel.threads import checkpoint, progress_bar, run_blocks

#: Rows in a panel of the whole factor. Products of this depth run at BLAS's full speed.
PANEL = 256
#: Rows that a thread takes at a time from a factor of low rank.
_STRIP = 1024
#: Pivots are drawn this many at a time.
_CANDIDATES = 128
#: A candidate is dropped when those drawn with it express all but this share of what it had left.
_NEW_SHARE = 0.02
#: What is left of a diagonal entry is rounding below this share of it: a few hundred roundings.
_ROUNDING = 1e-13
#: Below minus this share it is no rounding, even after the growth that small pivots cause.
_NEGATIVE = 1e-6


class Gram(Protocol):
    """B = W^½·K·W^½, for the kernel's matrix K and the rows' weights W."""

    #: The diagonal of W^½.
    roots: Floats
    n_threads: int
    #: The label of progress bars, or None.
    progress: str | None

    @property
    def diagonal(self) -> Floats: ...

    @property
    def value_cost(self) -> float:
        """The operations of a matrix product that take as long as one entry does."""

    def block(self, rows: slice | Indices, columns: slice | Indices) -> Floats: ...

    def dot(self, vectors: Floats) -> Floats: ...


class Indefinite(Exception):
    """The matrix has a negative eigenvalue that is no rounding."""


def strips(n: int, size: int = _STRIP) -> list[slice]:
    return [slice(start, min(start + size, n)) for start in range(0, n, size)]


def over_lower(lower: Floats, vectors: Floats, transposed: bool = False) -> Floats:
    """L⁻¹·vectors or L⁻ᵀ·vectors, for a Cholesky factor. SciPy's checks outlast a small solve."""
    return np.asarray(linalg.blas.dtrsm(1.0, lower.T, vectors, trans_a=not transposed))


def shifts(diagonal: Floats, alpha: float) -> Floats:
    """alpha for each row, but no less than what keeps a rounded Gram matrix positive definite."""
    # An entry errs by some roundings of its size, and an eigenvalue by up to n entries' errors.
    return np.maximum(alpha, np.finfo(float).eps * (len(diagonal) + 16) * abs(diagonal))


class LowRank(NamedTuple):
    """B = FᵀF + E, where E is positive semi-definite and has the diagonal ``left``."""

    F: Floats
    left: Floats
    pivots: Indices


def pivoted_cholesky(gram: Gram, trace: float, most: int) -> LowRank:
    """Draw pivots in proportion to ``left``, until that adds up to ``trace`` or ``most`` are in."""
    n, rng = len(gram.roots), np.random.default_rng(0)
    F, pivots = np.empty((min(most, n), n)), np.empty(0, np.intp)
    left, parts = gram.diagonal.copy(), strips(n)

    def extend(part: int) -> None:
        rows = parts[part]
        values = gram.block(rows, new)
        values -= F[:rank, rows].T @ known
        values = linalg.blas.dtrsm(1.0, root, values.T, trans_a=1, overwrite_b=True)
        F[rank : rank + len(new), rows] = values
        left[rows] -= np.einsum("ij,ij->j", values, values)

    with progress_bar(gram.progress, len(F), unit="pivot") as bar:
        while True:
            if (left < -_NEGATIVE * abs(gram.diagonal)).any():
                raise Indefinite
            left[left <= _ROUNDING * gram.diagonal] = 0
            if (rank := len(pivots)) == len(F) or left.sum() <= trace:
                return LowRank(F[:rank], left, pivots)
            new = np.unique(rng.choice(n, _CANDIDATES, p=left / left.sum()))
            known = F[:rank, new]
            square = gram.block(new, new) - known.T @ known
            left[new] = square.diagonal()
            tol = max(_NEW_SHARE * left[new].min(), _ROUNDING * gram.diagonal[new].min())
            root, order, count, _ = linalg.lapack.dpstrf(square, tol=tol)
            # Rows of very different sizes are each judged by their own rounding.
            sound = root.diagonal()[:count] ** 2 > _ROUNDING * gram.diagonal[new[order[:count] - 1]]
            count = min(int(np.cumprod(sound).sum()), len(F) - rank)
            if not count:
                left[new[order[0] - 1]] = 0
                continue
            order = order[:count] - 1
            new, known, root = new[order], known[:, order], root[:count, :count]
            run_blocks(extend, len(parts), gram.n_threads)
            left[new], pivots = 0, np.r_[pivots, new]
            bar.update(count)


def row_products(F: Floats, n_threads: int) -> Floats:
    """F·Fᵀ, for a wide F."""
    parts = strips(F.shape[1], 2 * _STRIP)
    return sum_blocks(lambda i: F[:, parts[i]] @ F[:, parts[i]].T, len(parts), n_threads)


class Woodbury:
    """The inverse of FᵀF plus a diagonal, which is near that of B + shift. It overwrites F."""

    def __init__(self, factor: LowRank, shift: Floats, n_threads: int) -> None:
        self._F, self._n_threads = factor.F, n_threads
        self._scales = (shift + factor.left)[:, None] ** -0.5
        self._F *= self._scales.T
        core = row_products(self._F, n_threads)
        core[np.diag_indices_from(core)] += shifts(core.diagonal(), 1)
        checkpoint()
        self._upper = np.linalg.cholesky(core).T

    def solve(self, vectors: Floats) -> Floats:
        F, parts, scaled = self._F, strips(len(vectors)), self._scales * vectors
        if len(F):
            inner = sum_blocks(
                lambda i: F[:, parts[i]] @ scaled[parts[i]], len(parts), self._n_threads
            )
            inner = linalg.cho_solve((self._upper, False), inner, check_finite=False)
            scaled -= np.concatenate(
                map_blocks(lambda i: F[:, parts[i]].T @ inner, len(parts), self._n_threads)
            )
        return self._scales * scaled


class Triangle:
    """The Cholesky factor L of B + alpha, in panels of rows that end at the diagonal.

    That is half the matrix's memory, on the package's threads, in steps that Ctrl-C can end.
    """

    def __init__(self, gram: Gram, alpha: float) -> None:
        n, self._n_threads = len(gram.roots), gram.n_threads
        self._parts = parts = strips(n, PANEL)
        self._panels = panels = map_blocks(
            lambda i: gram.block(parts[i], slice(parts[i].stop)),
            len(parts),
            gram.n_threads,
            gram.progress,
        )
        diagonal = np.concatenate([p[:, -len(p) :].diagonal() for p in panels])
        self.trace, self.shift = float(diagonal.sum()), shifts(diagonal, alpha)

        def eliminate(i: int) -> None:
            panel = panels[j + 1 + i]
            values = panel[:, own] - panel[:, : own.start] @ known.T
            panel[:, own] = linalg.blas.dtrsm(1.0, root.T, values.T, trans_a=1, overwrite_b=True).T

        with progress_bar(gram.progress, len(parts), unit="panel") as bar:
            for j, own in enumerate(parts):
                known = panels[j][:, : own.start]
                square = panels[j][:, own] - known @ known.T if j else panels[0]
                square.flat[:: len(square) + 1] += self.shift[own]
                upper, failed = linalg.lapack.dpotrf(square.T, overwrite_a=True)
                if failed:
                    raise Indefinite
                panels[j][:, own] = root = upper.T
                run_blocks(eliminate, len(parts) - j - 1, gram.n_threads)
                bar.update()

    def whiten(self, vectors: Floats, first: int = 0) -> Floats:
        """L⁻¹·vectors, where the rows before panel ``first`` are 0."""
        out, start = vectors.copy(), self._parts[first].start
        for own, panel in zip(self._parts[first:], self._panels[first:], strict=True):
            checkpoint()
            rest = out[own] - panel[:, start : own.start] @ out[start : own.start]
            out[own] = over_lower(panel[:, own], rest)
        return out

    def solve(self, vectors: Floats) -> Floats:
        out = self.whiten(vectors)
        for own, panel in zip(self._parts[::-1], self._panels[::-1], strict=True):
            out[own] = over_lower(panel[:, own], out[own], transposed=True)
            out[: own.start] -= panel[:, : own.start].T @ out[own]
        return out

    def inverse_diagonal(self) -> Floats:
        def of_panel(i: int) -> Floats:
            own = self._parts[i]
            columns = self.whiten(np.eye(len(self.shift), own.stop - own.start, -own.start), i)
            return np.einsum("ij,ij->j", columns, columns)

        return np.concatenate(map_blocks(of_panel, len(self._parts), self._n_threads))


def whole(gram: Gram) -> Floats:
    """B itself."""
    n = len(gram.roots)
    out, parts = np.empty((n, n)), strips(n, PANEL)

    def fill(i: int) -> None:
        rows, columns = parts[i], slice(parts[i].stop)
        out[rows, columns] = values = gram.block(rows, columns)
        out[columns, rows] = values.T

    run_blocks(fill, len(parts), gram.n_threads)
    return out


class Unsigned:
    """The LU factors of B + alpha, for a kernel that is not Mercer and is used all the same."""

    def __init__(self, gram: Gram, alpha: float) -> None:
        check_fits_in_memory(
            "The Gram matrix of a kernel that is not Mercer",
            8 * len(gram.roots) ** 2,
            "Use a Mercer kernel, or LandmarkRidge(penalty='identity').",
        )
        matrix = whole(gram)
        self.shift = shifts(matrix.diagonal(), alpha)
        matrix[np.diag_indices_from(matrix)] += self.shift
        self._factors = linalg.lu_factor(matrix.T, overwrite_a=True, check_finite=False)

    def solve(self, vectors: Floats) -> Floats:
        return linalg.lu_solve(self._factors, vectors, check_finite=False)

    def inverse_diagonal(self) -> Floats:
        return self.solve(np.eye(len(self.shift))).diagonal()


def factorise(gram: Gram, alpha: float) -> Triangle | Unsigned:
    """A factor of the whole of B + alpha."""
    try:
        return Triangle(gram, alpha)
    except Indefinite:
        return Unsigned(gram, alpha)
