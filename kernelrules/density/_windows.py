"""The integral of a window kernel, which may be any function of d coordinates.

All ways to it go along rays from the origin. A product over groups of features is taken group by
group. A function of a norm has the same integral along every ray to that norm's unit sphere. Any
other window is integrated over the angle in two dimensions, and averaged over directions in more.
"""

from collections.abc import Callable, Iterator
from itertools import combinations

import numpy as np
from scipy import special
from scipy.sparse.csgraph import connected_components

from .._data.typing import Floats, Indices, Mask
from ._quadrature import along_rays, integrate
from ._radial import checked_log, log_surface

#: Fewer first panels than a radial kernel has, since there are many rays.
_RADII = np.exp2(np.r_[-100:-20:20, -20:-8:3, -8:8:0.5, 8:20:2, 20:140:8])
#: Coordinates in one call of the window, and rays in one quadrature.
_BLOCK_VALUES, _BLOCK_RAYS = 1 << 20, 512
#: Points at which a window must equal the product of its factors, to within `_EXACT`.
_PRODUCT_POINTS, _EXACT = 8192, 1e-10
#: Directions that show whether a window is a function of a norm, and for an average if it is not.
_TRIAL_RAYS, _AVERAGE_RAYS = 128, 4096
#: Groups of features, and an ellipsoid, cost work on d coordinates for each pair of features.
_MOST_PAIRED_FEATURES = 64


class Window:
    """A window's function, on ``d`` features. ``underflows`` once a ray has shown a tail."""

    def __init__(self, function: Callable[[Floats], Floats], d: int) -> None:
        self.function, self.d, self.underflows = function, d, False
        self._height = float(function(np.zeros((1, d)))[0])
        self._random = np.random.default_rng(0)
        self._error = 0.0

    def integral(self) -> tuple[float, float]:
        """Its logarithm, and an estimate of that one's error."""
        axes = np.logaddexp(*(self._rays(sign * np.eye(self.d), 1) for sign in (1, -1)))
        if self.d == 1:
            return float(axes[0]), self._error
        scales = np.ones(self.d)
        if self._height > 0 and np.isfinite(axes).all():
            scales = np.exp(axes) / (2 * self._height)
            if len(groups := self._factors(scales)) > 1:
                logs, errors = zip(*(self._of_factor(group, axes) for group in groups), strict=True)
                return sum(logs) - (len(groups) - 1) * np.log(self._height), sum(errors)
        trials = [(*self._average(*norm, _TRIAL_RAYS), norm) for norm in self._norms(scales)]
        log, error, norm = min(trials, key=lambda trial: trial[1])
        if error > _EXACT:
            log, error = (
                self._around(scales) if self.d == 2 else self._average(*norm, _AVERAGE_RAYS)
            )
        return log, error + self._error

    def _logs(self, U: Floats) -> Floats:
        return checked_log(self.function(U), abs(self._height))

    def _rays(self, directions: Floats, d: int) -> Floats:
        """log ∫ r^(d-1)·K(r·direction) dr for each direction."""
        if len(directions) > _BLOCK_RAYS:
            return np.concatenate([self._rays(half, d) for half in np.array_split(directions, 2)])

        def logs(r: Floats, rays: Indices) -> Floats:
            step = 1 + _BLOCK_VALUES // (r.shape[1] * self.d)
            blocks = [slice(start, start + step) for start in range(0, len(r), step)]
            found = [self._logs(r[at, :, None] * directions[rays[at], None]) for at in blocks]
            return np.vstack([r[:0], *found])

        found, reach = along_rays(logs, len(directions), d, _RADII, has_logs=False)
        self._error = max(self._error, float(found.errors.max()))
        self.underflows |= bool(np.isinf(reach).any())
        return found.logs

    def _factors(self, scales: Floats) -> list[Mask]:
        """The smallest groups of features over which the window is a product."""
        n = min(_PRODUCT_POINTS, max(256, 64 * _BLOCK_VALUES // self.d**2))
        sizes = np.geomspace(0.1 / self.d, 16, n)[:, None]
        points = sizes * scales * self._random.uniform(-1, 1, (n, self.d))
        singles = list(np.eye(self.d, dtype=bool))
        if self._is_product(points, singles):
            return singles
        if self.d <= _MOST_PAIRED_FEATURES:
            linked = np.zeros((self.d, self.d), dtype=bool)
            for i, j in combinations(range(self.d), 2):
                linked[i, j] = not self._is_product(points[::32], [singles[i], singles[j]])
            count, labels = connected_components(linked, directed=False)
            if self._is_product(points, groups := [labels == label for label in range(count)]):
                return groups
        return []

    def _is_product(self, points: Floats, groups: list[Mask]) -> bool:
        product = sum(self._logs(points * group) - np.log(self._height) for group in groups)
        whole = self.function(points * np.any(groups, axis=0)) / self._height
        return bool(np.allclose(whole, np.exp(product), rtol=_EXACT, atol=1e-200))

    def _of_factor(self, group: Mask, axes: Floats) -> tuple[float, float]:
        """The integral over these features, with the others at zero."""
        if group.sum() == 1:
            return axes[group][0], self._error
        factor = Window(lambda U: self.function(U @ np.eye(self.d)[group]), int(group.sum()))
        return factor.integral()

    def _norms(self, scales: Floats) -> Iterator[tuple[str, Floats]]:
        """Metrics, each with a matrix that takes its unit ball to the window's likely shape."""
        for metric in "euclidean", "manhattan", "chebyshev":
            yield metric, np.diag(scales)
        if self.d <= _MOST_PAIRED_FEATURES:
            # For a function of u·Au, a ray's integral is a constant over √(u·Au).
            i, j = np.triu_indices(self.d)
            form, axes = np.empty((self.d, self.d)), np.diag(scales)
            logs = self._rays(axes[i] + axes[j], 1)
            if np.isfinite(logs).all():
                form[i, j] = form[j, i] = np.exp(-2 * (logs - logs[0]))
                values, vectors = np.linalg.eigh(form - np.add.outer(*[np.diag(form)] * 2) / 4)
                if values[0] > 0:
                    yield "euclidean", (vectors / np.sqrt(values)).T * scales

    def _average(self, metric: str, shape: Floats, n: int) -> tuple[float, float]:
        """The integral from ``n`` random rays, and three standard errors."""
        random, size = self._random, (n, self.d)
        points, order = {
            "euclidean": (random.normal(size=size), 2),
            "manhattan": (random.laplace(size=size), 1),
            "chebyshev": (random.uniform(-1, 1, size), np.inf),
        }[metric]
        logs = self._rays(points / np.linalg.norm(points, order, 1, True) @ shape, self.d)
        mean = special.logsumexp(logs) - np.log(n)
        error = 3 * np.exp(logs - mean).std() / np.sqrt(n) if mean > -np.inf else 0.0
        return mean + log_surface(metric, self.d) + np.linalg.slogdet(shape)[1], error

    def _around(self, scales: Floats) -> tuple[float, float]:
        def logs(angles: Floats, _: Indices) -> Floats:
            directions = np.column_stack([np.cos(angles.ravel()), np.sin(angles.ravel())])
            return self._rays(directions * scales, 2).reshape(angles.shape)

        ends, owners = np.linspace(0, 2 * np.pi, 17), np.zeros(16, np.intp)
        found = integrate(
            logs, ends[:-1], ends[1:], owners, 1, tolerance=1e-12, noise=1e-12, most_panels=32
        )
        return found.logs[0] + np.log(scales).sum(), found.errors[0]
