"""Kernel ridge in the dual: (B + alpha)·u + b·s = s·y, where s holds the roots of the weights.

A free intercept b adds the constraint sᵀu = 0. Otherwise b is 0. The rows' coefficients are s·u.

Conjugate gradients solve it without holding B, preconditioned by a factor of low rank. Where they
would take longer than a Cholesky factor of the whole, and that is small enough, it is used instead.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._data.typing import Floats
from ..._parallel.threads import progress_bar
from .factors import (
    Gram,
    Indefinite,
    LowRank,
    Triangle,
    Unsigned,
    Woodbury,
    factorise,
    pivoted_cholesky,
    shifts,
)

#: The most that a factor of either kind takes.
FACTOR_BYTES = 2**30
#: Up to this many rows, the whole factor takes a tenth of a second.
_FEW_ROWS = 2048
#: The factor of low rank ends when this many alphas of the trace are left, or at this many times √n
#: rows. Measured: about there, more of it costs as much as the steps that it saves.
_TRACE_LEFT, _RANK = 100, 15
#: The steps that a good preconditioner needs, with the check of the result.
_FEWEST_STEPS = 10
_MOST_STEPS = 1000


class Solution(NamedTuple):
    """A column of ``u``, and an intercept, for each target."""

    u: Floats
    intercept: Floats
    #: The largest residual, relative to its target.
    residual: float
    steps: int
    out_of_steps: bool = False


def most_rank(n: int) -> int:
    """The most rows that a factor of low rank may have."""
    return max(1, int(min(_RANK * n**0.5, FACTOR_BYTES / 8 / n)))


def solve(
    gram: Gram, y: Floats, alpha: float, fit_intercept: bool, tol: float, max_iter: int | None
) -> Solution:
    """Solve for each column of ``y``. ``alpha`` is positive."""
    level = np.zeros(y.shape[1])
    if fit_intercept:  # From the first row's, so that a constant target becomes exactly 0.
        level = y[0] + np.average(y - y[0], axis=0, weights=gram.roots**2)
    targets = gram.roots[:, None] * (y - level)
    units = abs(targets).max(axis=0)
    units[units == 0] = 1
    found = _System(gram, targets / units, alpha, fit_intercept, tol, max_iter).solve()
    return found._replace(u=found.u * units, intercept=level + found.intercept * units)


def _dots(left: Floats, right: Floats) -> Floats:
    return np.einsum("ij,ij->j", left, right)


@dataclass(eq=False)
class _System:
    gram: Gram
    targets: Floats
    alpha: float
    free: bool
    tol: float
    max_iter: int | None

    def __post_init__(self) -> None:
        self.roots = self.gram.roots[:, None]
        self.sizes = np.maximum(np.linalg.norm(self.targets, axis=0), 1)

    def solve(self) -> Solution:
        gram, n = self.gram, len(self.targets)
        # How many steps take as long as the whole factor. A limit on steps asks for steps.
        may_hold = self.max_iter is None and 4 * n * n <= FACTOR_BYTES
        price = n / 3 / (gram.value_cost + 2 * self.targets.shape[1]) if may_hold else np.inf
        if n > _FEW_ROWS and price > _FEWEST_STEPS:
            with suppress(Indefinite):
                if found := self._by_steps(price):
                    return found
            if 4 * n * n > FACTOR_BYTES:
                return self._directly(Unsigned(gram, self.alpha))
        return self._directly(factorise(gram, self.alpha))

    def _by_steps(self, price: float) -> Solution | None:
        """None if it would take more steps than ``price``."""
        gram, shift = self.gram, shifts(self.gram.diagonal, self.alpha)
        factor = pivoted_cholesky(gram, _TRACE_LEFT * self.alpha, most_rank(len(shift)))
        if self._expected_steps(factor) > price:
            return None
        inverse = Woodbury(factor, shift, gram.n_threads)
        limit = int(min(self.max_iter or _MOST_STEPS, 2 * price))
        found = self._iterate(inverse, shift[:, None], limit)
        return None if found.out_of_steps and price < np.inf else found

    def _expected_steps(self, factor: LowRank) -> float:
        """The root of the condition number, for each factor of e² that the residual must fall."""
        # The last rows of the factor are about as large as the largest eigenvalue that is left.
        largest = min(factor.left.sum(), _dots(factor.F[-32:].T, factor.F[-32:].T).max(initial=0))
        condition = 1 + largest / (self.alpha + factor.left.mean() / 10)
        return float(np.sqrt(condition) * np.log(2 / self.tol) / 2)

    def _directly(self, inverse: Triangle | Unsigned) -> Solution:
        u, intercept = inverse.solve(self.targets), np.zeros(len(self.sizes))
        if self.free:
            ones = inverse.solve(self.roots)
            intercept = _dots(self.roots, u) / _dots(self.roots, ones)
            u -= ones * intercept
        if isinstance(inverse, Triangle):
            # Cholesky's residual is a rounding of ‖B‖·‖u‖. Where that will do, it saves a pass.
            error = np.finfo(float).eps * inverse.trace + (inverse.shift.max() - self.alpha)
            if (bound := error * self._size(u).max()) <= self.tol / 10:
                return Solution(u, intercept, bound, 1)
        residual = self.targets - self.gram.dot(u) - self.alpha * u - self.roots * intercept
        return Solution(u, intercept, float(self._size(residual).max()), 1)

    def _size(self, residual: Floats) -> Floats:
        return np.linalg.norm(residual, axis=0) / self.sizes

    def _level(self, residual: Floats) -> Floats:
        """The intercept that takes most of a residual."""
        return self.free * _dots(self.roots, residual) / _dots(self.roots, self.roots)

    def _iterate(self, inverse: Woodbury, shift: Floats, limit: int) -> Solution:
        """Conjugate gradients within the constraint, begun anew while the true residual halves."""
        ones = inverse.solve(self.roots)

        def precondition(residual: Floats) -> Floats:
            step = inverse.solve(residual)
            return step - self.free * ones * (_dots(self.roots, step) / _dots(self.roots, ones))

        u, residual = np.zeros_like(self.targets), self.targets.copy()
        steps, last = 0, np.inf
        with progress_bar(self.gram.progress, unit="step") as bar:
            while True:
                direction, energy = np.zeros_like(u), np.ones(u.shape[1])
                while steps < limit and (live := self._size(residual) > self.tol / 2).any():
                    step = precondition(residual)
                    energy, before = _dots(residual, step), energy
                    if not (live := live & (energy > 0)).any():
                        break
                    energy[~live] = 1
                    direction = (step + direction * (energy / before)) * live
                    image = self.gram.dot(direction) + shift * direction
                    curvature = np.where(live, _dots(direction, image), 1)
                    if (curvature <= 0).any():
                        raise Indefinite
                    u += direction * (energy / curvature)
                    residual -= image * (energy / curvature)
                    residual -= self.roots * self._level(residual)
                    steps += 1
                    bar.set_postfix_str(f"residual {self._size(residual).max():.1e}", refresh=False)
                    bar.update()
                residual = self.targets - self.gram.dot(u) - shift * u
                intercept = self._level(residual)
                residual -= self.roots * intercept
                size = self._size(residual).max()
                if size <= self.tol or size > last / 2 or steps == limit:
                    break
                last = size
        size = float(self._size(residual + (shift - self.alpha) * u).max())
        return Solution(u, intercept, size, steps, steps == limit and size > self.tol)
