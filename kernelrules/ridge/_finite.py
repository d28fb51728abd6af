"""Kernels with fewer features than there are rows.

Their dual coefficients are the residuals over alpha, and cancel in every prediction. On the
features nothing cancels, however small alpha is.
"""

import numpy as np

from .._solvers.least_squares.factors import Indefinite, pivoted_cholesky
from ..landmarks._basis import Basis, make_basis, wanted_rank
from ._problem import WeightedGram, diagonal

#: Their square matrices take 134 MB each.
_MOST_FEATURES = 4096
#: A search for a kernel's features ends here, after about the time of ten steps in the dual.
_MOST_PIVOTS = 1024
#: A rank is the kernel's own if each pivot is this share of its row's k(x, x), which is far above
#: rounding. Pivots that sink steadily into rounding belong to a kernel with endless features.
_CLEAR = 1e-9


def linear_basis(gram: WeightedGram) -> Basis | None:
    """The unit vectors, whose linear kernel with a row is the row."""
    program, X = gram.operator.program, gram.operator.rows
    if program.formula != "linear" or X.shape[1] > min(X.shape[0], _MOST_FEATURES):
        return None
    return Basis(program.kernel, 1.0, np.eye(X.shape[1]), np.arange(X.shape[1]), None)


def finite_basis(gram: WeightedGram) -> Basis | None:
    """A few rows that express all others, if there are any."""
    operator = gram.operator
    try:
        factor = pivoted_cholesky(gram, 0, _MOST_PIVOTS)
    except Indefinite:
        return None
    if factor.left.any() or not len(factor.pivots):
        return None
    # More rows than the pivots, so that well spread ones are chosen and a lost direction shows.
    spread = np.linspace(0, len(gram.roots) - 1, _MOST_PIVOTS).astype(np.intp)
    points = operator.rows[np.union1d(factor.pivots, spread)]
    basis = make_basis(operator.program.kernel, operator.bandwidth, points, "kernel", 1)
    assert basis.inverse_root is not None
    pivots = basis.inverse_root.diagonal() ** -2 / diagonal(operator, basis.points)
    if pivots.min() < _CLEAR or wanted_rank(basis, points, np.inf) > len(basis.places):
        return None
    return basis
