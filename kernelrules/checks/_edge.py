"""Is an edge, such as that of a compact support, too sharp for the dimension?

A term r^α at the origin adds ω^-(d + α) to the transform, and an edge (1 - r)^ν adds a ripple of
size ω^-(ν + (d + 1)/2). So a Mercer kernel has ν ≥ α + (d - 1)/2. Just short of that, the ripple
wins only at frequencies where no float64 sum can show it, but the two orders can be measured.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import comb

from .._data.typing import Floats
from ..kernels import RadialKernel
from ._ray import Ray

#: A central difference of this order cancels the smooth terms at the origin, up to r¹⁰.
_DIFFERENCE = (-1.0) ** np.arange(13) * comb(12, np.arange(13))
#: The distances from an edge at which its order is measured, as shares of its radius.
_GAPS = np.ldexp(1.0, -np.arange(2, 30))
#: A kernel on its limit is Mercer, so an order must fall short by more than a measurement's error.
_MARGIN = 1e-5


class _Order(NamedTuple):
    """A measured power, and a bound on its error."""

    power: float
    doubt: float


class SharpEdge(NamedTuple):
    """An edge like (radius - r)^power, and in words why it is too sharp."""

    radius: float
    power: float
    evidence: str


def too_sharp(ray: Ray, dim: int, *, taxicab: bool = False) -> SharpEdge | None:
    """An edge whose order rules out Mercer's condition in this dimension.

    With ``taxicab`` K is a function of ‖u‖₁. Its flat faces ripple like ω^-(ν + 1) along a
    diagonal, where the first whole power of r to add anything is r^d (Berens and Xu).
    """
    edges = [*_end(ray), *breaks(ray)]
    if not edges or (alpha := _at_origin(ray)) is None:
        return None
    needed = alpha + (dim - 1) / 2
    if taxicab:
        needed = (dim if alpha.is_integer() else min(alpha, dim)) + dim - 1
    for edge, (nu, doubt) in edges:
        if nu + doubt + _MARGIN < needed:
            evidence = (
                f"It has an edge like ({edge:.4g} - r)^{nu:.6g} and a term r^{alpha:.6g} at the "
                f"origin, where a Mercer kernel {'of r = ‖u‖₁ ' * taxicab}in dimension {dim} "
                f"needs an edge with a power of at least {needed:.6g}."
            )
            return SharpEdge(edge, nu, evidence)
    return None


def breaks(ray: Ray) -> list[tuple[float, _Order]]:
    """The edges in a traced formula. Orders up to 1 are left out: a clamp against overflow has one.

    A jump or a kink of any real size shows on points.
    """
    if not isinstance(ray.kernel, RadialKernel):
        return []
    from ._proofs import near_breaks  # On first use, so that importing the package stays quick.

    found = [(edge, _at_edge(logs)) for edge, logs in near_breaks(ray.kernel, _GAPS)]
    return [(edge, order) for edge, order in found if order.power - order.doubt > 1 + _MARGIN]


def _end(ray: Ray) -> list[tuple[float, _Order]]:
    """The edge at which the values end, if they do."""
    last = np.flatnonzero(ray.f)[-1:]
    if not len(last) or last[0] + 1 == len(ray.f):
        return []
    edge, beyond = ray.r[last[0] : last[0] + 2]
    for _ in range(52):
        middle = (edge + beyond) / 2
        edge, beyond = (middle, beyond) if ray.raw([middle])[0] else (edge, middle)
    order = _at_edge(np.log(np.abs(ray(edge * (1 - _GAPS)))))
    # An order of 0 is a cut or an underflow, at a value too small to have mattered to the search.
    return [(edge, order)] if order.power - order.doubt > 0.5 else []


def _at_edge(logs: Floats) -> _Order:
    orders, doubts = _orders(logs, 2)
    return _Order(orders[doubts.argmin()], doubts.min())


def _at_origin(ray: Ray) -> float | None:
    """The lowest power at the origin that is not even: an odd one if it may be, or else a bound."""
    steps = max(ray.widths) * 0.5 ** np.arange(0, 40, 0.5)
    rough = np.abs(ray(steps[:, None] * np.abs(np.arange(-6, 7))) @ _DIFFERENCE)
    errors = ray.height * np.abs(_DIFFERENCE).sum() * ray.noise_beyond(steps) / rough
    orders, doubts = _orders(np.log(np.where(errors < 1 / 300, rough, np.nan)), 2**0.5)
    known = np.isfinite(doubts)
    if not known.any():
        return None
    orders, doubts = orders[known], (doubts + 3 * errors[3:])[known]
    # Only the finest steps tell the order at the origin itself. Coarser ones that agree with them
    # have more digits.
    agrees = ~np.triu(np.abs(orders[:, None] - orders) > doubts[:, None] + doubts).any(axis=1)
    best = np.where(agrees, doubts, np.inf).argmin()
    order, doubt = orders[best], doubts[best]
    odd = 2 * (order // 2) + 1
    return float(odd if abs(order - odd) <= doubt < 0.5 else order - doubt)


def _orders(logs: Floats, ratio: float) -> tuple[Floats, Floats]:
    """The powers by which values fall as a step shrinks by ``ratio``, and their likely errors."""
    orders = -np.diff(logs) / np.log(ratio)
    moves = 3 * np.abs(np.diff(orders))
    return orders[2:], np.nan_to_num(np.maximum(moves[:-1], moves[1:]), nan=np.inf, posinf=np.inf)
