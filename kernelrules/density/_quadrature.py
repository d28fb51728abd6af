"""Many integrals of positive functions at once. All is in logarithms: r^d has no other range."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from .._data.typing import Floats, Indices
from ._logarithm import LOG_RANGE

#: The logarithms of integrands: a row of points for each of the given integrals' numbers.
LogFunction = Callable[[Floats, Indices], Floats]

# Lobatto's rule has a node at each end, so no jump hides between a panel's last node and its end.
_LEGENDRE = legendre.Legendre.basis(8)
_NODES = np.r_[-1, _LEGENDRE.deriv().roots().real, 1]  # NumPy may give real roots a complex type.
_WEIGHTS = 1 / (72 * _LEGENDRE(_NODES) ** 2)
#: Halving a panel this often finds a jump to the last bit.
_MOST_HALVINGS = 60
#: A value this small, just before the zeros, is a tail that underflows, and not an edge.
_FAINT = np.log(1e-100)
#: Zeros that begin only past this radius come from an overflow, such as that of r**8.
_FARTHEST_EDGE = 1e30
#: A tail r^-p is integrable if p exceeds the dimension by more than its slope's rounding.
_LEAST_DECAY = 1e-9


class NoIntegral(ValueError):
    """Why a kernel cannot be normalised, as the end of a sentence."""


class Integrals(NamedTuple):
    logs: Floats
    #: Estimates of their relative errors.
    errors: Floats
    #: (start, stop, logarithm of the integral) of the panels, on each of which all is smooth.
    panels: Floats


def integrate(
    function: LogFunction,
    start: Floats,
    stop: Floats,
    owners: Indices,
    n: int,
    *,
    tolerance: float,
    noise: float,
    most_panels: int,
) -> Integrals:
    """``n`` integrals, each over the panels that it owns.

    A panel is halved until that changes it by less than ``tolerance`` of the whole integral, or by
    no more than the integrand's relative ``noise``. Only the ``most_panels`` worst go on.
    """

    def rule(start: Floats, stop: Floats, owners: Indices) -> Floats:
        logs = function(start[:, None] + (stop - start)[:, None] * (_NODES + 1) / 2, owners)
        top = np.nan_to_num(logs.max(axis=1), neginf=0)
        return top + np.log((np.exp(logs - top[:, None]) * _WEIGHTS).sum(axis=1) * (stop - start))

    settled, errors, panels = np.full(n, -np.inf), np.full(n, -np.inf), []
    with np.errstate(divide="ignore", over="ignore"):
        whole = rule(start, stop, owners)
        for halving in range(_MOST_HALVINGS + 1):
            middle = (start + stop) / 2
            left, right = rule(start, middle, owners), rule(middle, stop, owners)
            halves, totals = np.logaddexp(left, right), settled.copy()
            np.logaddexp.at(totals, owners, halves)
            unit = np.where(totals > -np.inf, totals, 0)[owners]
            shares = np.exp(halves - unit)
            change = abs(np.exp(whole - unit) - shares)
            rough = change > tolerance + shares * (noise + 8 * np.spacing(abs(unit)))
            rough[np.argsort(-change * rough)[most_panels * (halving < _MOST_HALVINGS) :]] = False
            np.logaddexp.at(settled, owners[~rough], halves[~rough])
            np.logaddexp.at(errors, owners[~rough], (np.log(change) + unit)[~rough])
            panels.append(np.c_[start, stop, halves][~rough])
            if not rough.any():
                break
            start, stop = np.r_[start[rough], middle[rough]], np.r_[middle[rough], stop[rough]]
            whole, owners = np.r_[left[rough], right[rough]], np.tile(owners[rough], 2)
    errors = np.exp(errors - np.where(settled > -np.inf, settled, 0))
    return Integrals(settled, errors, np.vstack(panels))


def along_rays(
    log_kernel: LogFunction, n: int, d: int, radii: Floats, *, has_logs: bool, ends: bool = False
) -> tuple[Integrals, Floats]:
    """∫ r^(d-1)·K(r) dr on ``n`` rays, and the radius past which each is zero, or infinity.

    The first panels lie between ``radii``. With ``ends`` the last of them is the kernel's end.
    Otherwise a tail is followed as far as it has digits, and continued as a power of r. Unless the
    kernel ``has_logs``, that is until it underflows.
    """
    rays, t, top = np.arange(n), np.log(radii), len(radii) - 1
    logs = log_kernel(np.tile(radii, (n, 1)), rays)
    sound = np.isfinite(logs) & (logs > (-np.inf if has_logs else -LOG_RANGE))
    first, last = sound.argmax(axis=1), top - sound[:, ::-1].argmax(axis=1)
    found, after = np.asarray(sound.any(axis=1)), np.minimum(last + 1, top)
    edge = (logs[rays, after] == -np.inf) & (radii[last] < _FARTHEST_EDGE)
    edge = (edge & (has_logs or logs[rays, last] > _FAINT)) | (ends & (after == top)) | ~found
    places = np.arange(top)
    owners, place = np.nonzero(
        found[:, None]
        & (places >= (first - (logs[rays, first - 1] == -np.inf))[:, None])
        & (places < np.where(edge, after, last)[:, None])
    )

    def integrand(t: Floats, rays: Indices) -> Floats:
        values = log_kernel(np.minimum(np.exp(t), radii[-1]), rays)
        if not values.max(initial=0) < np.inf:
            raise FloatingPointError("NaN" if np.isnan(values).any() else "infinity")
        return d * t + values

    totals, errors, panels = integrate(
        integrand,
        t[place],
        t[place + 1],
        owners,
        n,
        tolerance=1e-14,
        noise=4 * d * np.spacing(1.0),
        most_panels=8192 + 16 * n,
    )
    with np.errstate(all="ignore"):
        heights = d * t + logs
        errors += np.where(found & (first == 0), np.exp(heights[:, 0] - totals), 0)
        rim = np.where(edge, 0, np.exp(heights[rays, last] - totals))
        decays = -np.diff(heights) / np.diff(t)
        tail, other = (rim / decays[rays, np.maximum(last - back, 0)] for back in (1, 2))
    counts = rim > np.spacing(1.0)
    if (counts & ~((tail > 0) & (tail < rim / _LEAST_DECAY))).any():
        if has_logs or radii[last[counts]].max() > _FARTHEST_EDGE:
            raise NoIntegral(f"its integral is infinite: its tail is no lighter than r^-{d}")
        raise NoIntegral(
            f"its integral is infinite, or lies where it underflows: it has to fall faster than "
            f"r^-{d}, and a log_profile would show that it does"
        )
    tail, other = np.where(counts, tail, 0), np.where(counts, other, 0)
    reach = np.where(edge, radii[after], np.inf)
    return Integrals(totals + np.log1p(tail), errors + abs(tail - other), panels), reach
