"""Wide rows in a few dimensions, where distances are cheap and never longer than the true ones.

Images and embeddings lie near a subspace. A row that is out of reach there needs no full distance.
"""

import numpy as np
from numpy.typing import NDArray

from ..._data.typing import Floats
from ..._parallel.threads import run_blocks, single_threaded_blas
from ..tiles.packed_rows import PackedRows
from ..tiles.row_view import RowView

_AXES = 32
#: Below four times that a sketch is too dear, and above this its rounding is.
FEWEST_FEATURES, MOST_FEATURES = 4 * _AXES, 20_000
#: Axes that hold less of the variance than this rule out too few rows.
_LEAST_VARIANCE = 0.6
#: The axes come from this many rows and power steps. The choice affects speed only.
_SAMPLE, _STEPS = 384, 2
_ROWS_PER_BLOCK = 1024


def _values(source: PackedRows) -> NDArray[np.float32]:
    return source.arrays["values"].reshape(source.view.n, -1)


def leading_axes(rows: PackedRows) -> Floats | None:
    """Orthonormal columns along which the rows vary most, or None if they vary every way."""
    picks = np.linspace(0, rows.view.n - 1, _SAMPLE).astype(np.intp)
    sample = _values(rows)[picks].astype(np.float64)
    sample -= sample.mean(axis=0)
    # Half of the sample finds the axes, and the other half judges them.
    known, unseen, axes = sample[::2], sample[1::2], sample[: 2 * _AXES : 2].T
    with single_threaded_blas():
        for _ in range(_STEPS):
            axes = np.linalg.qr(known.T @ (known @ axes))[0]
        held = np.square(unseen @ axes).sum()
    return axes if held > _LEAST_VARIANCE * np.square(unseen).sum() else None


class Sketch:
    """The rows of a float32 "products" source, projected on orthonormal ``axes``.

    A squared distance from `source` is at most the true one plus the query's margin.
    """

    def __init__(self, rows: PackedRows, axes: Floats, n_threads: int) -> None:
        # A projected row errs by at most e|x|, and |x| <= |q| + r. That puts a squared distance
        # out by less than 8e (r^2 + |q|^2). Shorter axes take up the first part.
        self._error = 8 * np.sqrt(_AXES) * (len(axes) + 4) * 2.0**-24
        self._axes = (axes / np.sqrt(1 + self._error)).astype(np.float32)
        view = self.project(rows, n_threads)[0]
        self.source = PackedRows(view, "products", 1.0, float32=True, n_threads=n_threads)

    def project(self, rows: PackedRows, n_threads: int) -> tuple[RowView, Floats]:
        """The rows' places in the sketch, and their margins as queries."""
        values, places = _values(rows), np.empty((rows.view.n, _AXES))

        def work(block: int) -> None:
            taken = slice(block * _ROWS_PER_BLOCK, (block + 1) * _ROWS_PER_BLOCK)
            places[taken] = values[taken] @ self._axes

        with single_threaded_blas():
            run_blocks(work, -(-len(values) // _ROWS_PER_BLOCK), n_threads)
        return RowView(places), self._error * rows.arrays["norms"].astype(np.float64)
