"""The Fourier test of a radial kernel (Bochner), and the test for all dimensions (Schoenberg).

A transform is cut off only where the integrand has died away, by itself or under a Gaussian
factor, which keeps a Mercer kernel Mercer. The ripple of a sharp cut would be no witness.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre
from scipy.interpolate import make_interp_spline
from scipy.special import hyp0f1

from .._data.typing import Floats, Indices
from ._ray import Ray

#: Above this dimension a transform cancels so much that finding no dip says little.
HIGHEST_DIMENSION = 64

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


class Dip(NamedTuple):
    """A frequency where the transform is negative, under a Gaussian factor of this width."""

    frequency: float
    damping: float


class _Rule(NamedTuple):
    """∫ K(reach·x) g(x) dx over [0, 1] is ``weights @ g(x)`` to within ``doubt @ |g(x)|``."""

    x: Floats
    weights: Floats
    doubt: Floats


def _nodes(panels: int) -> Floats:
    return ((np.arange(panels)[:, None] + (_NODES + 1) / 2) / panels).ravel()


def _rule(ray: Ray, reach: float, panels: int) -> _Rule:
    """A rule for smooth g on fixed nodes. The panels are split wherever K has a kink or a jump."""
    weights, doubt = np.zeros((panels, _ORDER)), np.zeros(panels)
    alive = np.abs(ray.f[ray.f != 0])
    # A profile that gets this small does not cancel, so its small values are accurate.
    accurate = ray.noise < 1e-12 and alive.min(initial=np.inf) < 1e-100 * ray.height
    owner: Indices = np.arange(panels)
    centre, half = np.zeros(panels), 1.0  # Of each piece, within its panel's [-1, 1].
    for depth in range(44):
        local = centre[:, None] + half * np.append(_NODES, [-1, 1])
        r = reach * (owner[:, None] + (local + 1) / 2) / panels
        f = ray(r) / ray.height
        inner, size = f[:, :_ORDER], np.abs(f).max(axis=1)
        error = np.maximum(
            np.abs(inner @ _TO_SERIES[-2:].T).max(axis=1),
            np.abs(inner @ _TO_ENDS.T - f[:, _ORDER:]).max(axis=1),
        )
        noise = ray.noise * (10 * size if accurate else size > 0)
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
        owner, centre = (
            np.tile(owner[split], 2),
            np.append(centre[split] - half, centre[split] + half),
        )
    doubts = 1e-12 * np.abs(weights) + doubt[:, None] * _WEIGHTS
    return _Rule(_nodes(panels), weights.ravel(), doubts.ravel())


def _wave(dim: int, phase: Floats) -> Floats:
    """A plane wave averaged over the sphere."""
    return np.asarray(hyp0f1(dim / 2, -phase * phase / 4))


@lru_cache(maxsize=6)
def _waves(dim: int, panels: int) -> Floats:
    """`_wave` at every frequency and node, from a table, since Bessel functions are slow."""
    phases = _BANDS[panels]
    table = np.arange(-2, phases[-1] + 2, 0.125)
    spline = make_interp_spline(table, _wave(dim, table), k=7)
    return np.asarray(spline(np.outer(phases, _nodes(panels))))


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
        # Beyond this many of its widths, the Gaussian has ended the integrand.
        cover = np.sqrt(dim / 2) + 6.5
        whole, damped = self._whole(dim), [(reach, cover) for reach in self._reaches]
        low, *high = _BANDS
        trials = [(*integral, low) for integral in whole + damped]
        if thorough and dim <= 13:
            # Each width has its own ripple, which only a Gaussian far wider than it leaves whole.
            wide = [(reach, cover) for reach in self._reaches if reach in self._wide]
            trials += [(*integral, band) for band in high for integral in whole + wide]
        return next(filter(None, (self._dip(dim, *trial) for trial in trials)), None)

    def _dip(self, dim: int, reach: float, steepness: float, panels: int) -> Dip | None:
        if (reach, panels) not in self._rules:
            self._rules[reach, panels] = _rule(self._ray, reach, panels)
        rule, waves, phases = self._rules[reach, panels], _waves(dim, panels), _BANDS[panels]
        factor = rule.x ** (dim - 1) * np.exp(-((steepness * rule.x) ** 2))
        values = waves @ (factor * rule.weights)
        negative = values < -4 * (np.abs(waves) @ (factor * rule.doubt))
        if not negative.any():
            return None
        at = int(np.where(negative, values, 0).argmin())
        if phases[0] == 0 and negative[: at + 1].all():
            at = max(at // 2, 1)  # The middle of a band is safer than its edge.
        dip = Dip(float(phases[at] / reach), float(reach / steepness if steepness else np.inf))
        return dip if self._confirm(dip, dim, reach, panels, values[at]) else None

    def _whole(self, dim: int) -> list[tuple[float, float]]:
        """The reach of an integral without damping, if the integrand dies away by itself."""
        ray = self._ray
        mass = np.log(np.abs(ray.f)) + dim * np.log(ray.r)
        last = np.flatnonzero(mass >= mass.max() - 40)[-1]
        if last + 1 == len(ray.r) or ray.r[last] > 1e3 * max(ray.widths):
            return []
        return [(float(ray.r[last + 1]), 0.0)]

    def _confirm(self, dip: Dip, dim: int, reach: float, panels: int, value: float) -> bool:
        """Whether a finer rule on other nodes, with exact Bessel functions, agrees."""
        stretch = 1.0371
        rule = _rule(self._ray, stretch * reach, 2 * panels)
        r = stretch * reach * rule.x
        g = (r / reach) ** (dim - 1) * np.exp(-((r / dip.damping) ** 2))
        g *= _wave(dim, dip.frequency * r) * stretch / 2
        again = rule.weights @ g
        return bool(again < -4 * (rule.doubt @ np.abs(g)) and abs(again / value - 1) < 0.1)


def looks_like_a_gaussian_mixture(ray: Ray) -> bool:
    """Whether K(√s) looks completely monotone, which makes K Mercer in every dimension.

    It is when every matrix [K(√(sᵢ + sⱼ))] is positive semi-definite, and K is bounded.
    """
    tolerance = 1e-12 + 150 * ray.noise
    if (np.diff(ray.f) > tolerance * ray.height).any():
        return False
    for width in ray.widths:
        for scale in width * np.geomspace(1e-2, 1e2, 9):
            s = np.append(0, np.geomspace(1e-3, 30, 39))
            H = ray.trusted(scale * np.sqrt(s[:, None] + s)) / ray.height
            if np.isfinite(H).all() and np.linalg.eigvalsh(H)[0] < -tolerance:
                return False
    # A mixture of Gaussians has no edge.
    alive = np.flatnonzero(ray.f > 0)
    return (
        not len(alive) or alive[-1] + 1 == len(ray.f) or ray.f[alive[-1]] < tolerance * ray.height
    )
