"""Is the edge of a compact support too sharp for the dimension?

A term r^α at the origin adds ω^-(d + α) to the transform, and an edge (1 - r)^ν adds a ripple of
size ω^-(ν + (d + 1)/2). So a Mercer kernel has ν ≥ α + (d - 1)/2. Just short of that, the ripple
wins only at frequencies where no float64 sum can show it, but the two orders can be measured.
"""

import numpy as np
from scipy.special import comb

from .._data.typing import Floats
from ._ray import Ray

#: A central difference of this order cancels the smooth terms at the origin, up to r¹⁰.
_DIFFERENCE = (-1.0) ** np.arange(13) * comb(12, np.arange(13))
#: Two powers this close look like one, at every radius that has digits.
_MARGIN = 0.01


def too_sharp(ray: Ray, dim: int) -> str | None:
    """The orders in words, if they rule out Mercer's condition in this dimension."""
    last = np.flatnonzero(ray.f)[-1:]
    if not len(last) or last[0] + 1 == len(ray.f):
        return None
    edge, beyond = ray.r[last[0] : last[0] + 2]
    for _ in range(52):
        middle = (edge + beyond) / 2
        edge, beyond = (middle, beyond) if ray.raw([middle])[0] else (edge, middle)
    gaps = edge * 0.5 ** np.arange(2, 30)
    orders, doubts = _orders(ray(edge - gaps))
    nu, doubt = orders[doubts.argmin()], doubts.min()

    steps = max(ray.widths) * 0.5 ** np.arange(0, 40, 0.5)
    rough = ray(steps[:, None] * np.abs(np.arange(-6, 7))) @ _DIFFERENCE
    rounding = ray.height * np.abs(_DIFFERENCE).sum() * ray.noise_beyond(steps)
    orders, doubts = _orders(np.where(np.abs(rough) > 300 * rounding, rough, np.nan), 2**0.5)
    # Only the finest steps tell the order at the origin itself.
    finest = np.flatnonzero(np.isfinite(doubts))[-1:]
    # An order of 0 is a cut or an underflow, at a value too small to have mattered to the search.
    if not len(finest) or not nu - 3 * doubt > 0.5:
        return None
    alpha = orders[finest[0]]
    needed = alpha + (dim - 1) / 2
    if nu + 3 * (doubt + doubts[finest[0]]) + _MARGIN > needed:
        return None
    return (
        f"It ends like ({edge:.4g} - r)^{nu:.3g} and has a term r^{alpha:.3g} at the origin, where "
        f"a Mercer kernel in dimension {dim} would end with a power of at least {needed:.3g}."
    )


def _orders(values: Floats, ratio: float = 2) -> tuple[Floats, Floats]:
    """The powers by which values fall as a step shrinks by ``ratio``, and how much those vary."""
    orders = np.log(values[:-1] / values[1:]) / np.log(ratio)
    moves = np.abs(np.diff(orders))
    return orders[2:], np.nan_to_num(np.maximum(moves[:-1], moves[1:]), nan=np.inf, posinf=np.inf)
