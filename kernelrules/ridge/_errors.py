"""A fit's error bars, for the targets that share one alpha. Each part is made when first needed."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from .._data.typing import Floats, Indices
from .._operator.operator import KernelOperator
from .._solvers.least_squares.dual import Solution
from .._solvers.least_squares.factors import Indefinite, Triangle, factorise, strips
from .._solvers.least_squares.left_out import LeftOut, left_out, right_sides
from .._solvers.least_squares.moments import FeatureFit
from .._solvers.least_squares.projection import Projection
from ..kernels._base import count_rows
from ..landmarks._basis import Basis, make_features
from ._problem import Merged, WeightedGram, diagonal

#: Up to this many distinct rows the error bars are exact, from a factor of 144 MB at most.
EXACT_ROWS = 6000
#: Beyond that, this many are held out, which fix a coverage to about 0.005, and the model is fitted
#: again without them. At most one row in five goes at a time, so that it is nearly the same model.
_HELD_OUT, _FOLDS = 4000, 5
#: What the landmarks leave of k(x, x) is rounding below this share of it.
_ROUNDING = 1e-12
_BLOCK_ROWS = 1024


def _squares(columns: Floats) -> Floats:
    return np.einsum("ij,ij->j", columns, columns)


class DualErrors:
    """Of a fit with the coefficients ``coef``, which ``solve`` can repeat on part of the rows."""

    def __init__(
        self,
        gram: WeightedGram,
        rows: Merged,
        columns: Indices,
        alpha: float,
        coef: Floats,
        intercept: Floats | None,
        solve: Callable[[WeightedGram, Floats, float], Solution],
    ) -> None:
        self._gram, self._rows, self._columns, self._alpha = gram, rows, columns, alpha
        self._coef, self._intercept, self._solve = coef, intercept, solve
        self._y, self._is_exact = rows.y[:, columns], len(rows.y) <= EXACT_ROWS

    @cached_property
    def _factor(self) -> Any:
        return (factorise if self._is_exact else Projection)(self._gram, self._alpha)

    def prepare_std(self) -> Callable[[Any], Floats]:
        """A function from a block of queries to their standard errors, for any thread."""
        if not isinstance(factor := self._factor, Triangle | Projection):
            raise Indefinite
        rows, operator, roots = self._rows, self._gram.operator, self._gram.roots[:, None]
        free = self._intercept is not None
        centred = self._y if self._intercept is None else self._y - self._intercept
        # yᵀA⁻¹y is the merged rows', plus the scatter within each of them over alpha.
        energy = np.einsum("ij,ij->j", self._coef, centred)
        energy += (rows.own_weights @ rows.deviations[:, self._columns] ** 2) / factor.shift.mean()
        scale, ones = np.sqrt(np.maximum(energy, 0) / rows.count), factor.whiten(roots)[:, 0]

        def std(X: Any) -> Floats:
            half = factor.whiten(roots * operator.block(X).T)
            variance = np.maximum(diagonal(operator, X) - _squares(half), 0)
            if free:
                variance += (1 - ones @ half) ** 2 / (ones @ ones)
            return np.outer(np.sqrt(variance), scale)

        return std

    @cached_property
    def residuals(self) -> tuple[Floats, Floats]:
        """Those of rows left out, and the rows' weights."""
        rows, gram, free = self._rows, self._gram, self._intercept is not None
        if self._is_exact:
            factor, vectors = self._factor, right_sides(gram.roots, self._y, free)
            images = factor.shift[:, None] * factor.solve(vectors)
            fit = left_out(images, factor.shift * factor.inverse_diagonal(), gram.roots, free)
            return rows.left_out_residuals(fit, self._columns), rows.own_weights
        drawn = np.random.default_rng(0).permutation(len(self._y))[:_HELD_OUT]
        errors = self._y.copy()
        for held in np.array_split(drawn, -(-_FOLDS * len(drawn) // len(errors))):
            rest = np.delete(np.arange(len(errors)), held)
            found = self._solve(part := gram.subset(rest), self._y[rest], self._alpha)
            errors[held] -= found.intercept + part.operator.dot(
                gram.operator.rows[held], part.roots[:, None] * found.u, n_threads=gram.n_threads
            )
        asked = np.isin(rows.group, drawn)
        errors = rows.deviations[:, self._columns] + errors[rows.group]
        return errors[asked], rows.own_weights[asked]


class FeatureErrors:
    """Of a fit on a basis. ``sample`` gives training rows, their targets and their weights.

    ``span`` gives the kernel penalty's basis, which shows how much of k(x, x) the landmarks miss.
    """

    def __init__(
        self,
        basis: Basis,
        span: Callable[[], Basis],
        fit: FeatureFit,
        columns: Indices,
        alpha: float,
        sample: tuple[Any, Floats, Floats],
    ) -> None:
        self._basis, self._make_span, self._fit = basis, span, fit
        self._columns, self._alpha, self._sample = columns, alpha, sample

    @cached_property
    def _span(self) -> Basis:
        return self._make_span()

    def prepare_std(self) -> Callable[[Any], Floats]:
        """A function from a block of queries to their standard errors, for any thread."""
        basis, span, fit = self._basis, self._span, self._fit
        operator = KernelOperator(basis.kernel, basis.points, basis.bandwidth)

        def std(X: Any) -> Floats:
            Z, whole = _features(X, basis), diagonal(operator, X)
            missed = whole - _squares((Z if span is basis else _features(X, span)).T)
            missed[missed <= _ROUNDING * abs(whole)] = 0
            ratios = fit.leverage(Z) + missed / self._alpha
            return np.outer(np.sqrt(ratios), np.sqrt(fit.noise[self._columns]))

        return std

    @cached_property
    def residuals(self) -> tuple[Floats, Floats]:
        """Those of rows left out, and the rows' weights."""
        rows, fit = Merged(*self._sample), self._fit
        errors, slack = rows.y - fit.intercept, np.empty(len(rows.y))
        for part in strips(len(slack), _BLOCK_ROWS):
            Z = _features(self._sample[0][rows.first[part]], self._basis)
            errors[part] -= Z @ fit.coef
            slack[part] = 1 - rows.weights[part] * fit.leverage(Z)
        found = LeftOut(errors[:, self._columns], slack)
        return rows.left_out_residuals(found, self._columns), rows.own_weights


def _features(X: Any, basis: Basis) -> Floats:
    return make_features(X, basis, 1, 0).take(np.arange(count_rows(X)))[:, :-1]
