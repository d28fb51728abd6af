"""A width for each feature, by the likelihood of the Gaussian process whose mean the fit is.

The leave-one-out error is ruled by a few rows of high leverage, and many widths overfit it.
"""

from typing import Any

import numpy as np
from scipy import linalg, optimize, sparse

from .._data.spread import spread
from .._data.typing import Floats
from .._operator.operator import KernelOperator
from .._parallel.progress import USUAL_STEPS, Forecast
from .._parallel.threads import checkpoint
from .._solvers.least_squares.factors import Indefinite, shifts
from .._solvers.least_squares.left_out import right_sides
from ._problem import WeightedGram

#: The descent runs on this many distinct rows at most. A step then takes about 0.2 s.
TUNING_ROWS = 1200
#: A width may grow or shrink by these logarithms. At e⁸ times its start a feature no longer counts.
_RANGE = (-5.0, 8.0)
#: A prior on the logarithm of each width, with a standard deviation of 2 about its start. It keeps
#: many features on few rows from fitting the noise.
_PRIOR = 1 / 2**2
#: The likelihood often has two peaks: a trend of great height, and a local fit with more noise. So
#: there is a second start, at this many standard deviations, with this share of noise.
_LOCAL_WIDTH, _LOCAL_NOISE = 2.0, 0.01
#: The descent ends when a step gains less than this share of the gain so far, or after these many.
_SETTLED, _MOST_STEPS = 1e-3, 40
#: For central differences in a logarithm: they then err by about 1e-9, and round by 1e-12.
_STEP = 1e-4


def tune_widths(
    gram: WeightedGram,
    y: Floats,
    alpha: float,
    alpha_range: tuple[float, float],
    fit_intercept: bool,
) -> tuple[Floats, float]:
    """The bandwidths, from the operator's, and alpha, which moves with them within its range."""
    start = gram.operator.bandwidth * np.ones(gram.operator.rows.shape[1])
    if not (varies := np.ptp(y, axis=0) > 0).any():
        return start, alpha
    deviance, program = Deviance(gram, y[:, varies], fit_intercept), gram.operator.program

    def objective(logs: Floats, origin: Floats) -> tuple[float, Floats]:
        value, slopes = deviance(np.exp(logs[1:]), np.exp(logs[0]))
        bar.advance()
        moved = np.r_[0, (logs - origin)[1:]]
        value, slopes = value - first + _PRIOR * moved @ moved, slopes + 2 * _PRIOR * moved
        return value / unit, slopes / unit

    def descend(alpha: float, widths: Floats, steps_after: int) -> Any:
        origin = np.log(np.r_[np.clip(alpha, *alpha_range), widths])
        return optimize.minimize(
            bar.watch(objective, _MOST_STEPS, _SETTLED, steps_after),
            origin,
            args=(origin,),
            jac=True,
            method="L-BFGS-B",
            bounds=[np.log(alpha_range), *(origin[1:, None] + _RANGE)],
            options={"ftol": _SETTLED, "maxfun": _MOST_STEPS},
        )

    unit = np.sqrt(len(y))  # so that the first step, which is the slope itself, is of order 1
    spreads = spread(gram.operator.rows, gram.roots**2)
    local = np.where(spreads > 0, spreads * _LOCAL_WIDTH / program.natural_width(len(start)), start)
    try:
        first = deviance(start, alpha)[0]
        with Forecast(gram.progress, unit="step") as bar:
            bar.expect(2 * USUAL_STEPS)
            noise = _LOCAL_NOISE * gram.diagonal.mean()
            ends = descend(alpha, start, USUAL_STEPS), descend(noise, local, 0)
    except Indefinite:
        raise ValueError(
            "per_feature=True needs a Mercer kernel, and the Gram matrix of "
            f"{gram.operator.program.kernel!r} has a negative eigenvalue."
        ) from None
    found = np.exp(min(ends, key=lambda end: end.fun).x)
    return found[1:], found[0]


class Deviance:
    """Minus twice the log likelihood, at each target's likeliest scale, averaged over the targets.

    A free intercept is integrated out. The slopes are by log alpha and by each log width.
    """

    def __init__(self, gram: WeightedGram, y: Floats, fit_intercept: bool) -> None:
        self._gram, self._free = gram, fit_intercept
        targets = right_sides(gram.roots, y, fit_intercept)[:, int(fit_intercept) :]
        self._targets = targets / abs(targets).max(axis=0)

    def __call__(self, widths: Floats, alpha: float) -> tuple[float, Floats]:
        checkpoint()
        roots, matrix = self._gram.roots, self._matrix(widths)
        matrix[np.diag_indices_from(matrix)] += shifts(matrix.diagonal(), alpha)
        lower, failed = linalg.lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
        if failed:
            raise Indefinite
        value = 2 * np.log(lower.diagonal()).sum()
        half = linalg.lapack.dpotri(lower, lower=True, overwrite_c=True)[0]
        inverse = half.T + np.tril(half, -1)
        if self._free:
            ones = inverse @ roots
            value += np.log(roots @ ones)
            inverse -= np.outer(ones, ones / (roots @ ones))
        u, count = inverse @ self._targets, len(roots) - self._free
        energies = (u * self._targets).sum(axis=0)
        value += count * np.log(energies).mean()
        inverse -= (u * (count / len(energies) / energies)) @ u.T  # now the slope by the matrix
        return float(value), np.r_[alpha * inverse.trace(), self._by_widths(inverse, widths)]

    def _matrix(self, widths: Floats) -> Floats:
        operator, roots = self._gram.operator, self._gram.roots
        bound = KernelOperator(operator.program.kernel, operator.rows, widths)
        bound.route = operator.route
        values = bound.block(operator.rows, n_threads=self._gram.n_threads)
        return values * np.outer(roots, roots) if (roots != 1).any() else values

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
