"""Sparse rows without their empty columns, so that hashed features cost only what they store."""

from typing import Any

import numpy as np
from scipy import sparse

from .typing import Floats, Indices

#: Work on each of this many columns is too little to matter.
_FEW_COLUMNS = 1 << 14
#: How the values of several columns combine into one, under each of the engine's measures.
_NORMS: dict[str, np.ufunc] = {
    "squares": np.hypot,
    "absolute": np.add,
    "chi2": np.add,
    "largest": np.maximum,
}


class NonemptyColumns:
    """The ``columns`` that X stores values in, or None if it is not worth dropping the others."""

    def __init__(self, X: Any, allowed: bool = True) -> None:
        self.width = X.shape[-1]
        wide = allowed and sparse.issparse(X) and self.width > max(_FEW_COLUMNS, X.nnz + 1)
        self.columns = np.unique(X.indices) if wide else None

    @classmethod
    def given(cls, columns: Indices | None, width: int) -> "NonemptyColumns":
        """From the attributes of another."""
        nonempty = cls(np.empty((0, width)))
        nonempty.columns = columns
        return nonempty

    def narrow(self, rows: Any, measure: str = "squares", widths: Any = None) -> Any:
        """Any rows in those columns, and one more for the length of all that they hold elsewhere.

        Their distances to X's rows, and dot products with them, stay as they are. With a width for
        each column, the length is in widths.
        """
        if self.columns is None:
            return rows
        rows, last = sparse.csr_array(rows), len(self.columns)
        places = np.searchsorted(self.columns, rows.indices)
        outside = np.append(self.columns, -1)[places] != rows.indices
        owners = np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))[outside]
        sizes = abs(rows.data[outside]) / (1 if widths is None else widths[rows.indices[outside]])
        lengths = np.zeros(rows.shape[0])
        _NORMS[measure].at(lengths, owners, sizes)
        places[outside] = last
        parts = rows.data.astype(np.float64), places, rows.indptr.copy()
        narrowed = sparse.csr_array(parts, (rows.shape[0], last + 1))
        narrowed.sum_duplicates()
        narrowed.data[narrowed.indices == last] = lengths[np.unique(owners)]
        return narrowed

    def narrow_widths(self, widths: Floats) -> Floats:
        """Those of rows that were narrowed with these."""
        return widths if self.columns is None else np.append(widths[self.columns], 1.0)

    def spread_out(self, values: Floats) -> Floats:
        """A value for each of X's columns, from those of the narrowed ones. The last is empty."""
        if self.columns is None:
            return values
        every = np.full(self.width, values[-1])
        every[self.columns] = values[:-1]
        return every

    def widen(self, rows: Any) -> Any:
        """Combinations of X's narrowed rows, in X's own columns."""
        if self.columns is None:
            return rows
        parts = rows.data, self.columns[rows.indices], rows.indptr
        return sparse.csr_array(parts, (rows.shape[0], self.width))
