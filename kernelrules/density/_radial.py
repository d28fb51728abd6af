"""A radial kernel as a distribution: its integral under a metric, and draws from it."""

from collections.abc import Hashable
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import special

from .._data.typing import Floats, Indices
from .._formulas.expression import Expression
from .._formulas.table import tabulate
from .._formulas.tracing import Untraceable
from ..kernels import RadialKernel
from ..kernels._program import Program
from ._logarithm import keeps_its_tail, log_of
from ._quadrature import Integrals, NoIntegral, along_rays

#: Eight first panels to a doubling where kernels have their shape, and wide ones out to 1e150.
_RADII = np.exp2(np.r_[-120:-40:4, -40:40:0.125, 40:500:2])
_TAIL_RADII = _RADII[(_RADII > 2.0**-10) & (_RADII < 2.0**40)]
#: A polynomial that ends at zero may round to this share of its height below it.
_ROUNDING = 1e-12
#: Draws are uniform in log r within each of this many cells of a panel.
_CELLS = 256
#: No draw comes from a panel with less than this share of the integral.
_NEVER_DRAWN = np.log(1e-17)


def log_surface(metric: str, d: int) -> float:
    """Of d times the volume of the unit ball."""
    if metric == "chebyshev":
        return float(np.log(d) + d * np.log(2))
    if metric == "manhattan":
        return float(d * np.log(2) - special.gammaln(d))
    return float(np.log(2) + d / 2 * np.log(np.pi) - special.gammaln(d / 2))


def checked_log(values: Floats, height: float) -> Floats:
    if (values < -_ROUNDING * height).any():
        raise NoIntegral("it takes negative values")
    with np.errstate(divide="ignore"):
        return np.log(np.maximum(values, 0))


class Traced(RadialKernel):
    """A kernel with the ``log_profile`` that its formula gives."""

    def __init__(self, formula: Expression, support: float, decreasing: bool) -> None:
        self.formula, self.support, self.decreasing = formula, support, decreasing

    def profile(self, r: Floats) -> Floats:
        return self.formula(r)

    def log_profile(self, r: Floats) -> Floats:
        return log_of(self.formula, r)


@lru_cache(maxsize=256)
def _found(identity: Hashable, d: int, curvature: float) -> list[float]:
    return []


class Radial:
    """The ``inner`` kernel of a radial program."""

    def __init__(self, program: Program) -> None:
        self.inner: RadialKernel = program.inner
        self.formula, radii = None, _RADII
        self.has_logs = bool(program.facts.formula) or self.inner.log_profile is not None
        if not program.facts.formula:
            try:
                self.formula = program.expression()
                # Its pieces end at each jump, and around any spike that samples would miss.
                breaks = np.sqrt(tabulate(self.formula).pieces.start)
                radii = np.union1d(radii, breaks[(breaks > radii[0]) & (breaks < 2.0**40)])
            except Untraceable:
                pass
        # The zeros of such a formula would pass for the kernel's edge, with no warning.
        if self.formula is not None and not keeps_its_tail(self.formula, _TAIL_RADII):
            self.formula = None
        self._radii = radii
        #: All that the integral depends on, if that is known.
        self._identity: Any = None
        if program.facts.formula and not vars(self.inner):
            self._identity = type(self.inner), type(self.inner).profile
        elif self.formula is not None and not self.has_logs:
            self._identity = self.formula, self.inner._support()

    def _logs(self, r: Floats, curvature: float) -> Floats:
        """Of the profile, times the shrinkage of a circle on the sphere."""
        if self.inner.log_profile is not None:
            logs = self.inner._at("log_profile", r)
        elif self.formula is not None:
            logs = log_of(self.formula, r)
        else:
            with np.errstate(divide="ignore"):
                logs = np.log(np.maximum(self.inner._at("profile", r), 0))
        return logs + np.log(abs(np.sinc(r * curvature / np.pi))) if curvature else logs

    def refuse_negative(self) -> None:
        values = self.inner._at("profile", self._radii[self._radii <= self.inner._support()])
        checked_log(values, values[np.isfinite(values)].max(initial=0))

    def integral(self, d: int, curvature: float = 0.0) -> tuple[Integrals, float]:
        """∫ r^(d-1)·profile(r) dr, and a radius past which the profile is zero, or infinity.

        On a sphere, ``curvature`` is the angle of a unit of r, and circles shrink by sin θ / θ.
        """
        end = min(self.inner._support(), np.pi / curvature if curvature else np.inf)
        radii = self._radii
        if end < np.inf:
            radii = np.union1d(radii[radii < end], end * _RADII[_RADII <= 1])
        found, reach = along_rays(
            lambda r, _: self._logs(r, curvature),
            1,
            d,
            radii,
            has_logs=self.has_logs or self.formula is not None,
            ends=end < np.inf,
        )
        return found, float(reach[0])

    def log_integral(self, d: int, curvature: float) -> tuple[float, float, float]:
        """The logarithm of `integral`, its error and the radius. A formula's are found once."""
        slot = [] if self._identity is None else _found(self._identity, d, curvature)
        if not slot:
            found, reach = self.integral(d, curvature)
            slot[:] = found.logs[0], found.errors[0], reach
        return slot[0], slot[1], slot[2]

    def quantiles(self, shares: Floats, d: int, curvature: float = 0.0) -> Floats:
        """The radii within which these shares of the integral lie."""
        found = self.integral(d, curvature)[0]
        panels = found.panels[found.panels[:, 2] > found.logs[0] + _NEVER_DRAWN]
        start, stop, logs = panels[np.argsort(panels[:, 0])].T[..., None]
        ends = start + (stop - start) * np.linspace(0, 1, _CELLS + 1)
        r = np.exp((ends[:, 1:] + ends[:, :-1]) / 2)
        heights = np.maximum(d * np.log(r) + self._logs(r, curvature), -1e300)
        masses = (special.softmax(heights, axis=1) * np.exp(logs - found.logs[0])).ravel()
        totals = masses.cumsum()
        wanted = shares * totals[-1]
        cell: Indices = np.searchsorted(totals, wanted)
        within = 1 - (totals[cell] - wanted) / np.maximum(masses[cell], 1e-300)
        return np.exp(ends[:, :-1].ravel()[cell] + np.diff(ends).ravel()[cell] * within.clip(0, 1))


def draw_around(
    rows: Floats, radial: Radial, metric: str, widths: Floats, random: np.random.RandomState
) -> Floats:
    """A draw from the kernel around each row.

    One normal vector gives both a direction and, by its length, a quantile of the radius. So a seed
    gives the draws of scikit-learn's "gaussian" and "tophat".
    """
    normal, d = random.normal(size=rows.shape), rows.shape[1]
    lengths = np.linalg.norm(normal, axis=1, keepdims=True)
    curvature = widths[0] if metric == "haversine" else 0.0
    radii = radial.quantiles(special.gammainc(d / 2, lengths**2 / 2), d, curvature)
    if metric == "haversine":
        return _walk(rows, normal / lengths, radii[:, 0] * curvature)
    if metric == "euclidean":
        return np.asarray(rows + widths * radii * normal / lengths)
    # Any density that depends on the norm alone has the directions that are needed.
    if metric == "manhattan":
        points, order = random.laplace(size=rows.shape), 1.0
    else:
        points, order = random.uniform(-1, 1, rows.shape), np.inf
    return np.asarray(rows + widths * radii * points / np.linalg.norm(points, order, 1, True))


def _walk(places: Floats, headings: Floats, angles: Floats) -> Floats:
    """Latitudes and longitudes after going along great circles. A heading is (north, east)."""
    (latitude, longitude), (north, east) = places.T, headings.T * np.sin(angles)
    up = np.sin(latitude) * np.cos(angles) + np.cos(latitude) * north
    out = np.cos(latitude) * np.cos(angles) - np.sin(latitude) * north
    longitude = (longitude + np.arctan2(east, out) + np.pi) % (2 * np.pi) - np.pi
    return np.column_stack([np.arctan2(up, np.hypot(out, east)), longitude])
