"""A width for each feature, by descending the leave-one-out error along its gradient."""

import numpy as np
from scipy import linalg, optimize, sparse

from .._data.typing import Floats
from .._operator.operator import KernelOperator
from .._parallel.threads import checkpoint, progress_bar
from .._solvers.least_squares.factors import shifts
from ._problem import Merged, WeightedGram

#: The descent runs on this many distinct rows at most. A step then takes about 0.2 s.
TUNING_ROWS = 1200
#: A width may grow or shrink by these logarithms. At e⁸ times its start a feature no longer counts.
_RANGE = (-5.0, 8.0)
#: A prior on the logarithm of each width, with a standard deviation of 2 about its start. It keeps
#: many features on few rows from fitting the left-out noise.
_PRIOR = 1 / 2**2
#: The descent ends when a step lowers the error by less than this share, or after these many.
_SETTLED, _MOST_STEPS = 1e-4, 50
#: For central differences in a logarithm: they then err by about 1e-9, and round by 1e-12.
_STEP = 1e-4


def tune_widths(
    gram: WeightedGram,
    rows: Merged,
    importance: Floats,
    alpha: float,
    alpha_range: tuple[float, float],
    fit_intercept: bool,
) -> Floats:
    """The bandwidths, from the operator's. alpha moves with them, within its range."""
    start = gram.operator.bandwidth * np.ones(gram.operator.rows.shape[1])
    error = LeftOutError(gram, rows, importance, fit_intercept)
    # The error's logarithm is 2/n times a negative log likelihood.
    prior = _PRIOR / len(rows.y)

    def objective(logs: Floats) -> tuple[float, Floats]:
        value, slopes = error(start * np.exp(logs[1:]), alpha * np.exp(logs[0]))
        bar.update()
        moved = np.r_[0, logs[1:]]
        return np.log(value / first) + prior * moved @ moved, slopes / value + 2 * prior * moved

    if not (first := error(start, alpha)[0]) > 0:
        return start
    with progress_bar(gram.progress, unit="step") as bar:
        found = optimize.minimize(
            objective,
            np.zeros(len(start) + 1),
            jac=True,
            method="L-BFGS-B",
            bounds=[np.log(alpha_range) - np.log(alpha), *[_RANGE] * len(start)],
            options={"ftol": _SETTLED, "maxfun": _MOST_STEPS},
        )
    return start * np.exp(found.x[1:])


class LeftOutError:
    """The mean squared leave-one-out error, and its slopes by log alpha and each log width."""

    def __init__(
        self, gram: WeightedGram, rows: Merged, importance: Floats, fit_intercept: bool
    ) -> None:
        self._gram, self._rows, self._free = gram, rows, fit_intercept
        self._factors = np.outer(rows.own_weights / rows.own_weights.sum(), importance)

    def __call__(self, widths: Floats, alpha: float) -> tuple[float, Floats]:
        checkpoint()
        rows, roots = self._rows, self._gram.roots[:, None]
        matrix = self._matrix(widths)
        matrix[np.diag_indices_from(matrix)] += shifts(matrix.diagonal(), alpha)
        R = alpha * linalg.inv(matrix.T, overwrite_a=True, check_finite=False)
        y = rows.y
        if self._free:
            ones, y = R @ roots, y - np.average(y, axis=0, weights=rows.weights)
            R -= ones * (ones / (roots.T @ ones)).T
        scaled = R @ (roots * y)
        slack = rows.slack_of_each(R.diagonal())[:, None]
        errors = (rows.deviations + (scaled / roots)[rows.group]) / slack
        pulls = 2 * self._factors * errors / slack
        by_scaled = np.zeros_like(scaled)
        np.add.at(by_scaled, rows.group, pulls / roots[rows.group])
        by_slack = -np.bincount(rows.group, rows.gone * (pulls * errors).sum(axis=1))
        # dR = R·(d log alpha) - R·(dB + d alpha)·R / alpha, so this is the slope by B.
        adjoint = ((R * by_slack) @ R + (R @ by_scaled) @ scaled.T) / -alpha
        by_alpha = alpha * adjoint.trace() + by_slack @ R.diagonal() + np.vdot(by_scaled, scaled)
        value = float((self._factors * errors**2).sum())
        return value, np.r_[by_alpha, self._by_widths(adjoint, widths)]

    def _matrix(self, widths: Floats) -> Floats:
        operator, roots = self._gram.operator, self._gram.roots
        bound = KernelOperator(operator.program.kernel, operator.rows, widths)
        bound.route = operator.route
        return bound.block(operator.rows, n_threads=self._gram.n_threads) * np.outer(roots, roots)

    def _by_widths(self, adjoint: Floats, widths: Floats) -> Floats:
        def change(direction: Floats | float) -> Floats:
            factors = np.exp(_STEP * direction)
            return (self._matrix(widths * factors) - self._matrix(widths / factors)) / (2 * _STEP)

        X = self._gram.operator.rows
        if not self._gram.operator.program.is_radial:
            units = (np.eye(1, len(widths), j)[0] for j in range(len(widths)))
            return np.array([np.vdot(adjoint, change(unit)) for unit in units])
        # A feature takes the share of a pair's change that it has of their squared distance.
        Z = X @ sparse.diags_array(1 / widths) if sparse.issparse(X) else (X - X.mean(0)) / widths
        norms = (Z * Z).sum(axis=1)
        squares = norms + norms[:, None] - 2 * (Z @ Z.T)
        apart = squares > _STEP**3 * (norms + norms[:, None])  # beyond the rounding of that sum
        rates = np.divide(adjoint * change(1.0), squares, np.zeros_like(adjoint), where=apart)
        rates = rates + rates.T
        return np.asarray(rates.sum(axis=1) @ (Z * Z) - (Z * (rates @ Z)).sum(axis=0))
