"""A witness against an edge that is too sharp, in the troughs of the ripple that it makes.

An edge (e - r)^ν adds ±cos(ωe - (ν + 1)π/2 - (d - 1)π/4) times a power of ω to the transform. The
dips are narrow and faint, so they are sought at those phases, with a sum that loses no digits:
its nodes are even in ωr and exact in binary, where any other node's phase is off by ωr roundings.
"""

import numpy as np
from scipy.special import jv

from .._data.typing import Floats
from ._fourier import Dip, cover, is_accurate, natural_reach
from ._ray import Ray

#: Steps in ωr, to search and to confirm. A sum with step h folds in the transform at about 2π/h
#: times the frequency, and at each multiple of that.
_COARSE, _FINE = 1 / 2, 3 / 16
#: The values of ωr where the integral ends. The last one takes 2¹⁹ nodes on the coarse grid.
_PHASES = 2 ** np.arange(5, 18.1, 0.5)
#: A Gaussian factor this many times as wide as the edge leaves 94% of its ripple.
_DAMPING = 4


class _Grid:
    """The midpoint rule in ωr. Its Bessel functions serve every frequency."""

    def __init__(self, ray: Ray, dim: int, step: float) -> None:
        self._ray, self._dim, self._step = ray, dim, step
        self._accurate = is_accurate(ray)
        self._waves: Floats = np.empty(0)

    def transform(self, frequency: float, reach: float, damping: float) -> tuple[float, float]:
        """The transform and a bound on its rounding, as shares of the integrand's size."""
        ray = self._ray
        phases = self._step * (np.arange(int(frequency * reach / self._step) + 1) + 0.5)
        self._waves = np.append(self._waves, jv(self._dim / 2 - 1, phases[len(self._waves) :]))
        r = phases / frequency
        weights = self._waves[: len(r)] * (r / reach) ** (self._dim / 2)
        weights *= np.exp(-((r / damping) ** 2))
        f = ray.trusted(r) / ray.height
        errors = ray.noise_beyond(r) * (np.abs(f) if self._accurate else f != 0)
        size = np.abs(weights * f).sum()
        return (weights * f).sum() / size, np.abs(weights) @ errors / size


def trough(ray: Ray, dim: int, edge: float, power: float) -> Dip | None:
    """A dip beyond rounding, in the ripple of an edge like (edge - r)^power."""
    coarse, fine = _Grid(ray, dim, _COARSE), _Grid(ray, dim, _FINE)
    reach, damping = natural_reach(ray, dim) or np.inf, np.inf
    if reach > cover(dim) * _DAMPING * edge:
        reach, damping = cover(dim) * _DAMPING * edge, _DAMPING * edge
    shift = (power + 1) / 2 + (dim - 1) / 4
    # The share of the ripple's swing that the fine sum folds in: 2ζ(ν + 1) < 8 bounds the series.
    folded = 8 * (2 * np.pi / _FINE - 1) ** -(power + 1)
    for turns in np.unique(np.ceil(_PHASES * edge / reach / np.pi)):
        # The edge may have either sign, so one of two neighbouring extremes is the trough.
        (value, doubt, frequency), (crest, *_) = sorted(
            (*coarse.transform(frequency, reach, damping), frequency)
            for frequency in np.pi * (turns + shift + np.arange(2)) / edge
        )
        if value < -4 * doubt:
            again, doubt = fine.transform(frequency, reach, damping)
            if again < -4 * doubt - folded * (crest - value) and abs(again / value - 1) < 0.25:
                return Dip(float(frequency), float(damping), float(-again))
    return None
