"""Sparse rows without their empty columns, so that hashed features cost only what they store."""

from typing import Any

import numpy as np
from scipy import sparse

from .._data.typing import Indices

#: Work on each of this many columns is too little to matter.
_FEW_COLUMNS = 1 << 14


class NonemptyColumns:
    """The ``columns`` that X stores values in, or None if it is not worth dropping the others."""

    def __init__(self, X: Any, allowed: bool = True) -> None:
        self.width = X.shape[-1]
        wide = allowed and sparse.issparse(X) and self.width > max(_FEW_COLUMNS, X.nnz)
        self.columns = np.unique(X.indices) if wide else None

    @classmethod
    def given(cls, columns: Indices | None, width: int) -> "NonemptyColumns":
        """From the attributes of another."""
        nonempty = cls(np.empty((0, width)))
        nonempty.columns = columns
        return nonempty

    def narrow(self, rows: Any) -> Any:
        """Any rows in those columns, and one more for the length of all that they hold elsewhere.

        Their distances to X's rows, and dot products with them, stay as they are.
        """
        if self.columns is None:
            return rows
        rows, last = sparse.csr_array(rows), len(self.columns)
        places = np.searchsorted(self.columns, rows.indices)
        inside = np.append(self.columns, -1)[places] == rows.indices
        values = np.where(inside, rows.data, rows.data**2)
        narrowed = sparse.csr_array(
            (values, np.where(inside, places, last), rows.indptr.copy()), (rows.shape[0], last + 1)
        )
        narrowed.sum_duplicates()
        np.sqrt(narrowed.data, out=narrowed.data, where=narrowed.indices == last)
        return narrowed

    def widen(self, rows: Any) -> Any:
        """Combinations of X's narrowed rows, in X's own columns."""
        if self.columns is None:
            return rows
        parts = rows.data, self.columns[rows.indices], rows.indptr
        return sparse.csr_array(parts, (rows.shape[0], self.width))
