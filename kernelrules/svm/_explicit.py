"""Problems that were solved for the weights of a kernel's explicit features, and their values."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._data.nonempty import NonemptyColumns
from .._data.typing import Floats, Indices, Matrix
from .._parallel.threads import checkpoint, single_threaded_blas
from .._solvers.dual.monomials import Expansion, Monomials
from ..kernels._program import Program

#: Features are made for this many values at a time.
_TILE_VALUES = 1 << 18


def expansion_of(program: Program) -> Expansion | None:
    """The kernel as a polynomial, if it is one and has real features."""
    power = program.power
    return Expansion(*power, program.height) if power and power[1] >= 0 else None


class ExplicitModel(NamedTuple):
    """Some ``problems``' decision functions. A model stores these fields in a plain dict."""

    problems: Indices
    #: Of `Monomials`, a row for each problem.
    weights: Floats
    intercepts: Floats
    origin: Floats | None
    #: Those of `NonemptyColumns`, on the training rows.
    columns: Indices | None

    def _monomials(self, program: Program, n_features: int) -> Monomials:
        expansion = expansion_of(program)
        assert expansion is not None
        d = n_features if self.columns is None else len(self.columns) + 1
        return Monomials(expansion, d, self.origin)

    def values(self, program: Program, X: Matrix) -> Floats:
        """A column for each of the problems."""
        monomials = self._monomials(program, X.shape[1])
        X = NonemptyColumns.given(self.columns, X.shape[1]).narrow(X)
        values = np.empty((X.shape[0], len(self.problems)))
        step = 1 + _TILE_VALUES // monomials.width
        with single_threaded_blas():
            for start in range(0, len(values), step):
                checkpoint()
                rows = slice(start, start + step)
                values[rows] = monomials.of(X[rows]) @ self.weights.T
        return values + self.intercepts

    def plain_intercepts(self, program: Program, n_features: int) -> Floats:
        """The intercepts that go with the kernel itself, whose features have no origin."""
        return self.intercepts - self.weights @ self._monomials(program, n_features).at_origin()

    def put_into(self, coef: Any) -> Any:
        """A copy of a linear kernel's ``coef_``, with these problems' rows in it."""
        if not sparse.issparse(coef):
            coef = coef.copy()
            coef[self.problems] = self.weights
            coef.flags.writeable = False
            return coef
        own = NonemptyColumns.given(self.columns, coef.shape[1]).widen(
            sparse.csr_array(self.weights)
        )
        order = np.arange(coef.shape[0])
        order[self.problems] = len(order) + np.arange(len(self.problems))
        return sparse.vstack([coef, own], format="csr")[order]
