"""Sparse rows without their empty columns, so that hashed features cost only what they store."""

from typing import Any

import numpy as np
from scipy import sparse

from .typing import Floats, Indices

#: Work on each of this many columns is too little to matter.
_FEW_COLUMNS = 1 << 14
#: The bits in the first part of a length that is split.
_FIRST_BITS = 13
#: How the values of several columns combine into one, under each of the engine's measures.
_NORMS: dict[str, np.ufunc] = {
    "squares": np.hypot,
    "absolute": np.add,
    "chi2": np.add,
    "largest": np.maximum,
}


def _split(lengths: Floats, owners: Indices, sizes: Floats) -> Floats:
    """Two parts of each length, whose squares add up as those of its ``sizes`` do.

    A root of 3 does not square to 3. The first part has so few bits that its square is exact, and
    the second is so small that its rounding is lost in the sum.
    """
    mantissas, exponents = np.frexp(lengths)
    squares = np.bincount(owners, np.ldexp(sizes, -exponents[owners]) ** 2, len(lengths))
    first = np.floor(mantissas * 2**_FIRST_BITS) / 2**_FIRST_BITS
    parts = np.column_stack([first, np.sqrt(np.maximum(squares - first**2, 0))])
    return np.ldexp(parts, exponents[:, None])


class NonemptyColumns:
    """The ``columns`` that X stores values in, or None if it is not worth dropping the others.

    A window's edge needs ``exact`` squared distances on counts, which takes a second spare column.
    """

    def __init__(self, X: Any, allowed: bool = True, *, exact: bool = False) -> None:
        self.width, self._n_spare = X.shape[-1], 1 + exact
        wide = allowed and sparse.issparse(X) and self.width > _FEW_COLUMNS
        self.columns = np.unique(X.indices) if wide and self.width > X.nnz + self._n_spare else None

    @classmethod
    def given(cls, columns: Indices | None, width: int) -> "NonemptyColumns":
        """From the attributes of another."""
        nonempty = cls(np.empty((0, width)))
        nonempty.columns = columns
        return nonempty

    def narrow(self, rows: Any, measure: str = "squares", widths: Any = None) -> Any:
        """Any rows in those columns, and spare ones for the length of what they hold elsewhere.

        Their distances to X's rows, and dot products with them, stay as they are. With a width for
        each column, the length is for `narrow_widths`.
        """
        if self.columns is None:
            return rows
        rows, last = sparse.csr_array(rows), len(self.columns)
        places = np.searchsorted(self.columns, rows.indices)
        outside = np.append(self.columns, -1)[places] != rows.indices
        owners = np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))[outside]
        sizes = np.abs(rows.data[outside], dtype=np.float64)
        if widths is not None:
            sizes *= self.narrow_widths(widths)[-1] / widths[rows.indices[outside]]
        lengths = np.zeros((rows.shape[0], self._n_spare))
        _NORMS[measure].at(lengths[:, 0], owners, sizes)
        if measure == "squares" and self._n_spare == 2:
            lengths = _split(lengths[:, 0], owners, sizes)
        # Each row's spare columns follow its values, and are stored only if they are not zero.
        holders, spares = np.nonzero(lengths)
        starts = rows.indptr - np.searchsorted(owners, np.arange(rows.shape[0] + 1))
        ends = starts[holders + 1]
        values = np.insert(rows.data[~outside].astype(np.float64), ends, lengths[holders, spares])
        places = np.insert(places[~outside], ends, last + spares)
        starts += np.searchsorted(holders, np.arange(rows.shape[0] + 1))
        narrowed = sparse.csr_array((values, places, starts), (rows.shape[0], last + self._n_spare))
        narrowed.sum_duplicates()
        return narrowed

    def narrow_widths(self, widths: Floats) -> Floats:
        """Those of rows that were narrowed with these. Equal widths stay equal."""
        if self.columns is None:
            return widths
        kept = widths[self.columns]
        least = kept.min(initial=widths[0])
        return np.append(kept, np.full(self._n_spare, least if least < np.inf else 1.0))

    def spread_out(self, values: Floats) -> Floats:
        """A value for each of X's columns, from those of the narrowed ones. The last is empty."""
        if self.columns is None:
            return values
        every = np.full(self.width, values[-1])
        every[self.columns] = values[: len(self.columns)]
        return every

    def widen(self, rows: Any) -> Any:
        """Combinations of X's narrowed rows, in X's own columns."""
        if self.columns is None:
            return rows
        parts = rows.data, self.columns[rows.indices], rows.indptr
        return sparse.csr_array(parts, (rows.shape[0], self.width))
