"""The training data as the solvers take it: distinct rows, and their weighted Gram matrix."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from .._data.sparsity import take_rows
from .._data.typing import Floats, Indices
from .._engine.tiles.distinct import distinct_rows
from .._operator.operator import KernelOperator
from .._parallel.threads import checkpoint
from .._solvers.least_squares.factors import strips
from .._solvers.least_squares.left_out import LeftOut
from .._solvers.least_squares.moments import observations
from ..kernels._base import Pairing, count_rows
from ..landmarks._drawing import row_codes

#: The diagonal is read from square blocks of this many rows, which weighs calls against waste.
_DIAGONAL_ROWS = 32
#: Operations of a matrix product that take as long as a value does, beyond its features: from
#: vector code, from NumPy, and from a Python call of its own. Measured on AVX2.
_IN_ENGINE, _IN_NUMPY, _BY_PAIR = 60, 400, 1e5


class Merged:
    """Rows of positive weight, where equal ones are one row with their total weight and mean y.

    That leaves the fit as it is, and takes the commonest cause of a singular matrix away.
    """

    def __init__(self, X: Any, y: Floats, weights: Floats) -> None:
        self.kept = np.flatnonzero(weights)
        if not weights.all():
            X, y, weights = X[self.kept], y[self.kept], weights[self.kept]
        if X.ndim == 2:
            first, self.group = distinct_rows(X)
        else:
            codes = row_codes(X, np.zeros(1))
            _, first, self.group = np.unique(codes, return_index=True, return_inverse=True)
        #: Where each distinct row first appears among all rows.
        self.first: Indices = self.kept[first]
        self.own_weights, self.count = weights, observations(weights)
        self.weights = np.bincount(self.group, weights).astype(float)
        self.shares = weights / self.weights[self.group]
        #: Each group's y, and each row's y less that.
        self.y, self.deviations = y[first], np.zeros_like(y)
        #: The share of its group that is left out with a row. Its copies go too, or they would
        #: predict it. Equal rows with different targets are observations, and go one at a time.
        self.gone = np.ones(len(y))
        if len(first) < len(y):
            offsets, mean = y - self.y[self.group], np.zeros_like(self.y)
            np.add.at(mean, self.group, self.shares[:, None] * offsets)
            self.y, self.deviations = self.y + mean, offsets - mean[self.group]
            are_copies = np.bincount(self.group, offsets.any(axis=1))[self.group] == 0
            self.gone = np.where(are_copies, 1, self.shares / np.maximum(weights, 1))

    def left_out_residuals(self, fit: LeftOut, columns: Any = slice(None)) -> Floats:
        """For each kept row. They are NaN where no prediction is left."""
        slack = 1 - self.gone + self.gone * fit.slack[self.group]  # a row's, from its group's
        residuals = self.deviations[:, columns] + fit.residuals[self.group]
        return residuals / np.where(slack != 0, slack, np.nan)[:, None]


def diagonal(operator: KernelOperator, X: Any) -> Floats:
    """k(x, x) for each row of X."""
    if operator.program.is_window:
        return np.full(count_rows(X), rebind(operator, X[:1]).block(X[:1]).item())
    values = []
    for rows in strips(count_rows(X), _DIAGONAL_ROWS):
        checkpoint()
        values.append(rebind(operator, X[rows]).block(X[rows]).diagonal())
    return np.concatenate(values)


def rebind(operator: KernelOperator, rows: Any) -> KernelOperator:
    """The same kernel on other rows, without tracing it again."""
    bound = KernelOperator(operator.program.kernel, rows, operator.bandwidth)
    bound.route = operator.route
    return bound


@dataclass(eq=False)
class WeightedGram:
    """The solvers' `Gram`, for an operator's own rows."""

    operator: KernelOperator
    weights: Floats
    n_threads: int
    progress: str | None = None
    by_pairs: bool = False

    def __post_init__(self) -> None:
        self.roots, self._is_weighted = np.sqrt(self.weights), bool((self.weights != 1).any())

    @cached_property
    def diagonal(self) -> Floats:
        return self.weights * diagonal(self.operator, self.operator.rows)

    @property
    def value_cost(self) -> float:
        rows, program = self.operator.rows, self.operator.program
        if self.by_pairs or rows.ndim == 1:
            return _BY_PAIR
        quick = program.pairing is Pairing.MEASURE or self.operator.route.has_float32
        per_feature = 8 if sparse.issparse(rows) else 2
        return (_IN_ENGINE if quick else _IN_NUMPY) + per_feature * rows.size / len(self.roots)

    def block(self, rows: slice | Indices, columns: slice | Indices) -> Floats:
        X = self.operator.rows
        values = rebind(self.operator, take_rows(X, columns)).block(take_rows(X, rows))
        if self._is_weighted:
            values *= self.roots[columns]
            values *= self.roots[rows, None]
        return values

    def dot(self, vectors: Floats) -> Floats:
        roots, operator = self.roots[:, None], self.operator
        return roots * operator.dot(operator.rows, roots * vectors, n_threads=self.n_threads)

    def subset(self, rows: Indices) -> "WeightedGram":
        operator = rebind(self.operator, self.operator.rows[rows])
        return replace(self, operator=operator, weights=self.weights[rows])
