"""A fold's test rows, classified by the solver's own scores, with no model to build and ask."""

import numpy as np

from .._data.typing import Floats, Indices
from .._engine.gram.matrix import GramView
from .._solvers.dual.problem import Solution
from .._solvers.dual.solver import Solver

#: Float64's errors are below this share of float32's.
_FLOAT64 = 1e-3


def sides(solver: Solver, own: Indices, targets: Floats, end: Solution, test: Indices) -> Indices:
    """Each test row's class, 0 or 1, or -1 if it is in doubt.

    ``end`` has a score for each of the ``own`` rows, also for those that had no weight.
    """
    gram = solver.gram
    # After a series, the scores' errors no longer follow from the solution alone.
    if end.status != "optimal" or not gram.has_float32 or gram.series is not None:
        return np.full(len(test), -1)
    errors = np.asarray(gram.errors)
    values = np.zeros(len(errors))
    values[own] = targets - end.score + end.levels[0]
    values, errors = values[test], errors[test] * np.abs(end.beta).sum() + solver.tol
    if len(unsure := np.flatnonzero(np.abs(values) <= errors)):
        used, view = np.flatnonzero(end.beta), GramView(gram, solver.factor, solver.n_threads)
        sums = view.sums(gram.columns(test[unsure], False, False), own[used], end.beta[used])
        values[unsure] = sums + end.levels[0]
        errors[unsure] *= _FLOAT64
    return np.where(np.abs(values) > errors, values < 0, -1)
