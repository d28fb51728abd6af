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

from .._typing import Floats, Indices
from ._ray import Ray

#: Above this dimension the transform cancels to nothing in float64.
HIGHEST_DIMENSION = 100

_ORDER = 20
_PANELS = 48
#: Frequencies, times the radius at which the integral ends.
_PHASES = np.arange(0, 300, 0.75)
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
    owner: Indices = np.arange(panels)
    centre, half = np.zeros(panels), 1.0  # Of each piece, within its panel's [-1, 1].
    for depth in range(44):
        local = centre[:, None] + half * np.append(_NODES, [-1, 1])
        f = np.nan_to_num(ray(reach * (owner[:, None] + (local + 1) / 2) / panels) / ray.height)
        inner, size = f[:, :_ORDER], np.abs(f).max(axis=1)
        error = np.maximum(
            np.abs(inner @ _TO_SERIES[-2:].T).max(axis=1),
            np.abs(inner @ _TO_ENDS.T - f[:, _ORDER:]).max(axis=1),
        )
        split = (half * error > 1e-13 * size) & (error > 30 * ray.noise) & (depth < 43)
        if split.sum() > 64:
            split &= error > np.sort(error[split])[-65]
        done = ~split
        basis = legendre.legvander(local[done, :_ORDER], _ORDER - 1)
        moments = np.einsum("pn,pnk->pk", half * _WEIGHTS * inner[done], basis)
        np.add.at(weights, owner[done], moments @ _TO_SERIES)
        np.add.at(doubt, owner[done], half * (error + 2 * ray.noise * (size > 0))[done])
        if not split.any():
            break
        half /= 2
        owner, centre = (
            np.tile(owner[split], 2),
            np.append(centre[split] - half, centre[split] + half),
        )
    doubts = 1e-10 * np.abs(weights) + doubt[:, None] * _WEIGHTS
    return _Rule(_nodes(panels), weights.ravel(), doubts.ravel())


def _wave(dim: int, phase: Floats) -> Floats:
    """A plane wave averaged over the sphere."""
    return np.asarray(hyp0f1(dim / 2, -phase * phase / 4))


@lru_cache(maxsize=4)
def _waves(dim: int) -> Floats:
    """`_wave` at every frequency and node, from a table, since Bessel functions are slow."""
    table = np.arange(-2, _PHASES[-1] + 2, 0.1)
    spline = make_interp_spline(table, _wave(dim, table), k=7)
    return np.asarray(spline(np.outer(_PHASES, _nodes(_PANELS))))


class Transforms:
    """The transforms of one profile. The quadrature is shared between dimensions."""

    def __init__(self, ray: Ray) -> None:
        self._ray = ray
        self._rules: dict[float, _Rule] = {}
        steps = {round(np.log(width) / np.log(3)) + i for width in ray.widths for i in range(-1, 6)}
        self._reaches = [3.0**step for step in sorted(steps, reverse=True)]

    def dip(self, dim: int) -> Dip | None:
        """A frequency at which the transform in this dimension is negative beyond doubt."""
        waves = _waves(dim)
        sizes = np.abs(waves)
        # Beyond this many of its widths, the Gaussian has ended the integrand.
        cover = np.sqrt(dim / 2) + 6.5
        for reach, steepness in self._whole(dim) + [(reach, cover) for reach in self._reaches]:
            if reach not in self._rules:
                self._rules[reach] = _rule(self._ray, reach, _PANELS)
            rule = self._rules[reach]
            factor = rule.x ** (dim - 1) * np.exp(-((steepness * rule.x) ** 2))
            values = waves @ (factor * rule.weights)
            negative = values < -4 * (sizes @ (factor * rule.doubt))
            if not negative.any():
                continue
            at = int(np.where(negative, values, 0).argmin())
            if negative[: at + 1].all():
                at = max(at // 2, 1)  # The middle of a band is safer than its edge.
            damping = reach / steepness if steepness else np.inf
            dip = Dip(float(_PHASES[at] / reach), float(damping))
            if self._confirm(dip, dim, reach, values[at]):
                return dip
        return None

    def _whole(self, dim: int) -> list[tuple[float, float]]:
        """The reach of an integral without damping, if the integrand dies away by itself."""
        ray = self._ray
        mass = np.log(np.abs(ray.f)) + dim * np.log(ray.r)
        last = np.flatnonzero(mass >= mass.max() - 40)[-1]
        if last + 1 == len(ray.r) or ray.r[last] > 1e3 * max(ray.widths):
            return []
        return [(float(ray.r[last + 1]), 0.0)]

    def _confirm(self, dip: Dip, dim: int, reach: float, value: float) -> bool:
        """Whether a finer rule on other nodes, with exact Bessel functions, agrees."""
        stretch = 1.0371
        rule = _rule(self._ray, stretch * reach, 2 * _PANELS)
        r = stretch * reach * rule.x
        g = (r / reach) ** (dim - 1) * np.exp(-((r / dip.damping) ** 2))
        g *= _wave(dim, dip.frequency * r) * stretch / 2
        again = rule.weights @ g
        return bool(again < -4 * (rule.doubt @ np.abs(g)) and abs(again / value - 1) < 0.1)


def looks_like_a_gaussian_mixture(ray: Ray) -> bool:
    """Whether K(√s) looks completely monotone, which makes K Mercer in every dimension.

    It is when every matrix [K(√(sᵢ + sⱼ))] is positive semi-definite, and K is bounded.
    """
    tolerance = 1e-12 + 100 * ray.noise
    if (np.diff(ray.f) > tolerance * ray.height).any():
        return False
    for width in ray.widths:
        for scale in width * np.geomspace(1e-2, 1e2, 9):
            s = np.append(0, np.geomspace(1e-3, 30, 39))
            H = ray(scale * np.sqrt(s[:, None] + s)) / ray.height
            if not np.linalg.eigvalsh(np.nan_to_num(H))[0] >= -tolerance:
                return False
    # A mixture of Gaussians has no edge.
    alive = np.flatnonzero(ray.f > 0)
    return (
        not len(alive) or alive[-1] + 1 == len(ray.f) or ray.f[alive[-1]] < tolerance * ray.height
    )
