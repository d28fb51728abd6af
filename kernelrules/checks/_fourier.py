"""The Fourier test of a radial kernel (Bochner).

A transform is cut off only where the integrand has died away, by itself or under a Gaussian
factor, which keeps a Mercer kernel Mercer. The ripple of a sharp cut would be no witness.
"""

from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre
from scipy.interpolate import make_interp_spline
from scipy.special import gammaln, hyp0f1, jv

from .._data.typing import Floats, Indices
from ._ray import Ray

#: Above this dimension a transform cancels so much that finding no dip says little.
HIGHEST_DIMENSION = 64
#: A dip there still counts. A smooth edge shows only where r^(d - 1) puts the weight on it.
FAR_DIMENSIONS = (128, 256)

_ORDER = 20
#: For each number of panels, the frequencies it serves, times the radius where the integral ends.
#: The first band is covered closely, and the others are sampled.
_BANDS = {
    48: np.arange(0, 300, 0.75),
    192: np.geomspace(300, 1200, 48),
    768: np.geomspace(1200, 4800, 24),
}
_NODES, _WEIGHTS = legendre.leggauss(_ORDER)
#: From the values at a panel's nodes to their Legendre coefficients.
_TO_SERIES = np.linalg.inv(legendre.legvander(_NODES, _ORDER - 1))
_TO_ENDS = legendre.legvander(np.array([-1.0, 1.0]), _ORDER - 1) @ _TO_SERIES
#: From nine evenly spaced values to the polynomial through them, at places around the middle one.
_BETWEEN = np.linspace(-1, 1, 129)
_TO_BETWEEN = np.vander(_BETWEEN, 9) @ np.linalg.inv(np.vander(np.arange(-4.0, 5)))
#: The integral at frequency zero reaches up to this many times the kernel's width.
_FARTHEST = 1e8


class Dip(NamedTuple):
    """A frequency where the transform is negative, under a Gaussian factor of this width."""

    frequency: float
    damping: float
    #: How negative it is, as a share of the integral of the integrand's size.
    depth: float = 0


class _Rule(NamedTuple):
    """∫ K(reach·x) g(x) dx over [0, 1] is ``weights @ g(x)`` to within ``doubt @ |g(x)|``."""

    x: Floats
    weights: Floats
    doubt: Floats


def cover(dim: int) -> float:
    """Beyond this many of its widths, a Gaussian has ended the integrand."""
    return float(np.sqrt(dim / 2) + 6.5)


def natural_reach(ray: Ray, dim: int) -> float | None:
    """The reach of an integral without damping, if the integrand dies away by itself."""
    mass = np.log(np.abs(ray.f)) + dim * np.log(ray.r)
    last = np.flatnonzero(mass >= mass.max() - 40)[-1]
    if last + 1 == len(ray.r) or ray.r[last] > 1e3 * max(ray.widths):
        return None
    return float(ray.r[last + 1])


def _even(panels: int) -> Floats:
    return np.arange(panels + 1) / panels


def _nodes(edges: Floats) -> Floats:
    return np.ravel(edges[:-1, None] + np.diff(edges)[:, None] * (_NODES + 1) / 2)


def is_accurate(ray: Ray) -> bool:
    """Whether small values have small errors. A profile that cancels never gets this fine."""
    size = np.where(ray.f != 0, np.abs(ray.f) / ray.height, np.inf)
    at = size.argmin()
    error = size[at] * np.fmin(ray.relative_errors(0.999 * ray.r[at : at + 1])[0], 1)
    return bool(ray.noise < 1e-12 and error < 1e-25)


def _rule(ray: Ray, reach: float, edges: Floats) -> _Rule:
    """A rule for smooth g on fixed nodes. The panels are split wherever K has a kink or a jump."""
    panels, lengths = len(edges) - 1, np.diff(edges)[:, None]
    weights, doubt = np.zeros((panels, _ORDER)), np.zeros(panels)
    accurate = is_accurate(ray)
    owner: Indices = np.arange(panels)
    centre, half = np.zeros(panels), 1.0  # Of each piece, within its panel's [-1, 1].
    for depth in range(44):
        local = centre[:, None] + half * np.append(_NODES, [-1, 1])
        r = reach * (edges[owner, None] + lengths[owner] * (local + 1) / 2)
        f = ray(r) / ray.height
        inner, size = f[:, :_ORDER], np.abs(f).max(axis=1)
        error = np.maximum(
            np.abs(inner @ _TO_SERIES[-2:].T).max(axis=1),
            np.abs(inner @ _TO_ENDS.T - f[:, _ORDER:]).max(axis=1),
        )
        noise = ray.noise * (10 * size if accurate else size > 0)
        local_noise = ray.noise_beyond(r.max(axis=1))
        noise = np.where(local_noise > 100 * ray.noise, 3 * local_noise * (size > 0), noise)
        split = (half * error > 1e-13 * size) & (error > 30 * noise) & (depth < 43)
        if split.sum() > 64:
            split &= error > np.sort(error[split])[-65]
        # Inside the trusted range's start, K is only known to lie between its values at the ends.
        error += (r.min(axis=1) < ray.r[0]) * abs(ray.origin - ray.f[0]) / ray.height
        done = ~split
        basis = legendre.legvander(local[done, :_ORDER], _ORDER - 1)
        moments = np.einsum("pn,pnk->pk", half * _WEIGHTS * inner[done], basis)
        np.add.at(weights, owner[done], moments @ _TO_SERIES)
        np.add.at(doubt, owner[done], half * (error + 2 * noise)[done])
        if not split.any():
            break
        half /= 2
        owner = np.tile(owner[split], 2)
        centre = np.append(centre[split] - half, centre[split] + half)
    doubts = 1e-12 * np.abs(weights) + doubt[:, None] * _WEIGHTS
    return _Rule(_nodes(edges), np.ravel(weights * lengths / 2), np.ravel(doubts * lengths / 2))


def mean_wave(dim: int, phase: Floats) -> Floats:
    """A plane wave averaged over the sphere."""
    if dim <= HIGHEST_DIMENSION:
        return np.asarray(hyp0f1(dim / 2, -phase * phase / 4))
    # hyp0f1 overflows here. Its series serves while the terms fall, and logarithms after.
    near, order = phase * phase < 2 * dim, dim / 2 - 1
    series, far = np.ones_like(phase), np.where(near, dim, np.abs(phase))
    for k in range(20, 0, -1):
        series = 1 - series * np.where(near, phase, 0) ** 2 / (4 * k * (order + k))
    return np.where(
        near, series, np.exp(gammaln(order + 1) - order * np.log(far / 2)) * jv(order, far)
    )


@lru_cache(maxsize=6)
def _waves(dim: int, panels: int) -> Floats:
    """`mean_wave` at every frequency and node, from a table, since Bessel functions are slow."""
    phases = _BANDS[panels]
    table = np.arange(-2, phases[-1] + 2, 0.125)
    spline = make_interp_spline(table, mean_wave(dim, table), k=7)
    return np.asarray(spline(np.outer(phases, _nodes(_even(panels)))))


class Transforms:
    """The transforms of one profile. The quadrature is shared between dimensions."""

    def __init__(self, ray: Ray) -> None:
        self._ray = ray
        self._rules: dict[tuple[float, int], _Rule] = {}
        centres = {round(np.log(width) / np.log(3)) for width in ray.widths}
        steps = {centre + i for centre in centres for i in range(-1, 6)}
        # A faint negative tail outweighs the body only far beyond every width.
        heavy = -ray.f > ray.height * np.maximum(1e3 * max(ray.widths) / ray.r, ray.rounding)
        if heavy.any() and (ray.f[heavy.argmax() :] <= 0).all():
            steps.add(round(np.log(ray.r[heavy.argmax()]) / np.log(3)))
        reaches = np.array([3.0**step for step in sorted(steps, reverse=True)])
        self._reaches = reaches[np.isfinite(ray.trusted(1.1 * reaches))].tolist()
        self._wide = {*self._reaches[:3:2], *(3.0 ** (c + i) for c in centres for i in (3, 5))}

    def dip(self, dim: int, *, thorough: bool) -> Dip | None:
        """A frequency at which the transform in this dimension is negative beyond doubt."""
        end, steepness = natural_reach(self._ray, dim), cover(dim)
        whole = [(end, 0.0)] if end else []
        damped = [(reach, steepness) for reach in self._reaches]
        low, *high = _BANDS
        trials = [(*integral, low) for integral in whole + damped]
        if thorough and dim <= 13:
            # Each width has its own ripple, which only a Gaussian far wider than it leaves whole.
            wide = [(reach, steepness) for reach in self._reaches if reach in self._wide]
            trials += [(*integral, band) for band in high for integral in whole + wide]
        found = next(filter(None, (self._dip(dim, *trial) for trial in trials)), None)
        return found or self._dip_at_zero(dim)

    def _dip(self, dim: int, reach: float, steepness: float, panels: int) -> Dip | None:
        if (reach, panels) not in self._rules:
            self._rules[reach, panels] = _rule(self._ray, reach, _even(panels))
        rule, waves, phases = self._rules[reach, panels], _waves(dim, panels), _BANDS[panels]
        factor = rule.x ** (dim - 1) * np.exp(-((steepness * rule.x) ** 2))
        values, doubts = waves @ (factor * rule.weights), np.abs(waves) @ (factor * rule.doubt)
        if phases[0] == 0:
            phases, values, doubts = _troughs(phases, values, doubts)
        # The dip that stands clearest of rounding is the easiest to confirm.
        at = np.argmin(np.nan_to_num(values / doubts))
        if not values[at] < -4 * doubts[at]:
            return None
        dip = Dip(float(phases[at] / reach), float(reach / steepness if steepness else np.inf))
        return self._confirmed(dip, dim, reach, _even(2 * panels), values[at])

    def _dip_at_zero(self, dim: int) -> Dip | None:
        """A negative integral of K under a Gaussian, however wide.

        The Gaussian blurs the transform, so a faint dip needs one far wider than the kernel.
        """
        if not (self._ray.f < 0).any():
            return None
        end, rule = self._far
        dips = []
        for reach in end * 0.5 ** np.arange(np.log2(end / max(self._ray.widths)))[::-1]:
            x = np.minimum(rule.x * end / reach, 2)
            factor = (x < 1) * x ** (dim - 1) * np.exp(-((cover(dim) * x) ** 2)) * end / reach
            if (value := factor @ rule.weights) < -4 * (factor @ rule.doubt):
                dips.append((value / (factor @ np.abs(rule.weights)), reach, value))
        # The narrowest Gaussian that shows most of the dip is the easiest to confirm.
        for share, reach, value in dips:
            if share < 0.7 * min(dips)[0]:
                dip = Dip(0.0, float(reach / cover(dim)))
                return self._confirmed(dip, dim, reach, self._growing(reach), value)
        return None

    @cached_property
    def _far(self) -> tuple[float, _Rule]:
        end = min(_FARTHEST * max(self._ray.widths), 1e150)
        if not np.isfinite(self._ray.trusted(np.array([1.1 * end]))[0]):
            end = self._ray.r[-1] / 1.1
        return end, _rule(self._ray, end, self._growing(end))

    def _growing(self, reach: float) -> Floats:
        """The edges of panels that grow with the radius, from well inside the kernel's width."""
        count = int(8 * np.log(1e2 * reach / min(self._ray.widths)))
        return np.append(0, np.exp(np.arange(-count, 1) / 8))

    def _confirmed(
        self, dip: Dip, dim: int, reach: float, edges: Floats, value: float
    ) -> Dip | None:
        """The dip, if a rule on other nodes, with exact Bessel functions, agrees.

        A dip at zero moves to a frequency well inside it, where Hankel's formula holds.
        """
        stretch = 1.0371
        rule = _rule(self._ray, stretch * reach, edges)
        r = stretch * reach * rule.x
        factor = stretch * (r / reach) ** (dim - 1) * np.exp(-((r / dip.damping) ** 2))
        for frequency in [dip.frequency] if dip.frequency else 0.5 ** np.arange(-5, 30) / reach:
            g = factor * mean_wave(dim, frequency * r)
            again = rule.weights @ g
            if again < -4 * (rule.doubt @ np.abs(g)) and abs(again / value - 1) < 0.25:
                return Dip(float(frequency), dip.damping, -again / np.abs(rule.weights * g).sum())
        return None


def _troughs(phases: Floats, values: Floats, doubts: Floats) -> tuple[Floats, Floats, Floats]:
    """A closely covered band, and the bottom of each trough between its samples."""
    around = np.abs(np.arange(len(values) - 4)[:, None] + np.arange(-4, 5))  # It is even.
    at = np.flatnonzero(values[around[:, 4]] <= values[around[:, [3, 5]]].min(axis=1))
    curves = values[around[at]] @ _TO_BETWEEN.T
    places = np.abs(phases[at] + phases[1] * _BETWEEN[curves.argmin(axis=1)])
    return (
        np.append(phases, places),
        np.append(values, curves.min(axis=1)),
        np.append(doubts, doubts[at]),
    )
