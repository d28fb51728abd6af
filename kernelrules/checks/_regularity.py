"""The numerical search for a violation of regularity (Definition 9)."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import gammaln, logsumexp

from .._data.typing import Floats
from ..kernels import RadialKernel
from ._declarations import survey_radial
from ._directions import CANCELS, RaySet
from ._ray import Ray, peaks
from ._reports import CheckReport, RegularityWitness
from ._tail import COMPACT, Tail, judge_tail


def search(kernel: Any, dim: int) -> CheckReport:
    """Try the three conditions in order, on the profile or along a window's rays."""
    if isinstance(kernel, RadialKernel):
        ray = survey_radial(kernel)
        return replace(_judge([(ray, dim)], dim, None), searched=ray.searched())
    survey = RaySet(kernel, dim, both_ways=True)
    survey.follow_extremes()
    report = _judge(survey.distinct, dim, survey)
    if report.ok and survey.has_a_ridge():
        reason = "K seems to be constant along a line through the origin, which would fail (iii)."
        report = replace(report, verdict="undecided", reason=reason)
    elif isinstance(report.witness, RegularityWitness) and survey.doubts(report.witness.point):
        report = CANCELS
    return replace(report, searched=survey.searched())


def _refuted(failed: str, reason: str, point: Floats, value: float) -> CheckReport:
    return CheckReport("refuted", reason, failed, RegularityWitness(point, float(value)))


def _refuted_at(ray: Ray, r: float, dim: int, failed: str, reason: str) -> CheckReport:
    return _refuted(failed, reason, ray.point(r, dim), ray.raw([r])[0])


def _judge(rays: list[tuple[Ray, int]], dim: int, survey: RaySet | None) -> CheckReport:
    poles = [_pole(ray) for ray, _ in rays]
    height = max(ray.height for ray, _ in rays)
    rounding = max(ray.rounding for ray, _ in rays)
    negative = "K must be a non-negative number everywhere."
    for (ray, _), pole in zip(rays, poles, strict=True):
        if (r := _negative(ray, 0 if pole is not None else rounding)) is not None:
            return _refuted_at(ray, r, dim, "i", negative)
    if survey is not None:
        at = np.nan_to_num(survey.values, nan=-np.inf).argmin()
        if not survey.values[at] >= -rounding * height:
            return _refuted("i", negative, survey.cloud[at], survey.values[at])

    for ray, _ in rays:
        if (r := _hole(ray)) is not None:
            reason = "K vanishes at the origin or arbitrarily close to it, so no r and β exist."
            return _refuted_at(ray, r, dim, "ii", reason)
    radii, betas = zip(*(_ball(ray) for ray, _ in rays), strict=True)
    # Between the rays a window can fall sooner than along any of them.
    radius = min(radii) / (1 if survey is None else 2 * dim**0.5)
    beta = min(betas)

    report = _envelope(rays, poles, dim, radius)
    return replace(report, radius=float(radius), beta=float(beta))


def _envelope(
    rays: list[tuple[Ray, int]], poles: list[float | None], dim: int, radius: float
) -> CheckReport:
    """Condition (iii), once the others hold."""
    for (ray, _), pole in zip(rays, poles, strict=True):
        if pole is not None:
            reason = "K is unbounded near a point, so its envelope is infinite on a whole ball."
            return _refuted_at(ray, pole, dim, "iii", reason)
    order = ["refuted", "undecided", "passed"]
    tails: list[tuple[Tail, Ray]] = [(judge_tail(ray, span), ray) for ray, span in rays]
    tail, ray = min(tails, key=lambda pair: (order.index(pair[0].verdict), pair[0].decay))
    along = "" if ray.direction is None or tail is COMPACT else "along its slowest direction "
    if tail.verdict == "refuted":
        witness = RegularityWitness(ray.point(tail.end, dim), ray.raw([tail.end])[0], tail.decay)
        reason = f"The envelope's integral is infinite: {along}{tail.reason}."
        return CheckReport("refuted", reason, "iii", witness)
    if tail.verdict == "undecided":
        return CheckReport("undecided", f"(i) and (ii) hold. For (iii), {along}{tail.reason}.")
    reason = f"(i) and (ii) hold. So does (iii): {along}{tail.reason}"
    if ray.direction is None:
        steps = np.diff(ray.f, prepend=ray.origin)
        if tail is not COMPACT and (steps <= ray.rounding * ray.height).all():
            reason += ", and it is bounded and non-increasing"
        reason += _envelope_integral(ray, dim, radius, tail)
    return CheckReport("passed", reason + ".")


def _envelope_integral(ray: Ray, dim: int, radius: float, tail: Tail) -> str:
    """A bound on the integral, if its mass lies where K can be computed."""
    alive = np.flatnonzero(ray.f)
    highest = np.maximum.accumulate(np.abs(ray.f)[::-1])[::-1][: alive[-1] + 1]
    edges = np.log(radius + np.append(ray.r, ray.r[-1])[: len(highest) + 1])
    shells = dim * edges[1:] + np.log(-np.expm1(-dim * np.diff(edges)))
    terms = np.append(np.log(ray.height) + dim * edges[0], np.log(highest) + shells)
    if tail is not COMPACT and terms[-4:].max() > terms.max() - 15:
        return ""
    ball = dim / 2 * np.log(np.pi) - gammaln(dim / 2 + 1)
    exponent, fraction = divmod((logsumexp(terms) + ball) / np.log(10), 1)
    digits = np.ceil(10 ** (fraction + 1)) / 10
    bound = f"{digits * 10**exponent:g}" if abs(exponent) < 300 else f"{digits}e{exponent:+.0f}"
    return f". The envelope's integral is at most {bound}"


def _zoom(ray: Ray, sign: int) -> Floats:
    """The exact places of the sharpest local maxima of ``sign * K``."""
    f = sign * ray.f
    tops = peaks(f)
    sharpness = np.nan_to_num(2 * f[tops] - f[tops - 1] - f[tops + 1])
    real = sharpness > ray.rounding * np.abs(f[tops])
    tops, sharpness, count = tops[real], sharpness[real], ray.density // 4
    # The innermost are kept too: far out, the grid makes any oscillation look sharp.
    tops = np.union1d(tops[:count], tops[np.argsort(-sharpness)[:count]])
    if not len(tops):
        return np.empty(0)
    low, high = ray.r[tops - 1], ray.r[tops + 1]
    best, rows = ray.r[tops], np.arange(len(tops))
    for _ in range(15):
        r = np.column_stack([best, np.linspace(low, high, 21, axis=1)])
        best = r[rows, np.nan_to_num(sign * ray(r), nan=-np.inf).argmax(axis=1)]
        low, high = best - (high - low) / 20, best + (high - low) / 20
    return best


def _negative(ray: Ray, rounding: float) -> float | None:
    """A radius where K is NaN, or negative beyond rounding."""
    if not ray.origin >= -rounding * ray.height:
        return 0.0
    if np.isnan(ray.f).any():
        return ray.nearest(np.isnan(ray.f))
    # A kernel that grows without bound has no height, so compare with the values so far.
    so_far = np.maximum.accumulate(np.abs(np.nan_to_num(ray.f, posinf=0, neginf=0)))
    bounded = so_far[-1] > np.abs(ray.f[-1])
    scale = np.full_like(so_far, ray.height) if bounded else so_far
    r, f = ray.r, ray.f
    if not (f < -rounding * scale).any():
        dips = _zoom(ray, -1)
        # Beside the dip too, since a removable singularity is noise at its very centre.
        f = np.maximum(ray(dips), np.minimum(ray(dips * (1 + 1e-7)), ray(dips * (1 - 1e-7))))
        r, scale = dips, np.interp(dips, ray.r, scale)
        rounding = max(rounding, 1e-8) if rounding else 0
    below = np.flatnonzero(f < -rounding * scale)
    depth = np.minimum(-f[below], abs(ray.origin) or np.inf)
    below = below[depth >= 0.5 * depth.max(initial=0)][:64]
    if rounding and len(below):
        # A formula may cancel far more here than at its width, as a polynomial does at its edge.
        errors = np.maximum(ray.errors(r[below]), ray.errors(0.92 * r[below]))
        below = below[-f[below] > 30 * errors * scale[below]]
    return float(r[below[0]]) if len(below) else _faintly_negative(ray)


def _faintly_negative(ray: Ray) -> float | None:
    """A radius where K is negative by far less than its height's rounding, but not by its own.

    The residue of a cancellation has no digits, or is dwarfed by the values just inside it.
    """
    if not (ray.f < 0).any():
        return None
    r = np.array([0.99 * ray.r[np.argmax(ray.f < 0)], ray.r[ray.f.argmin()]])
    inside, lowest = ray(r)
    exact = (ray.relative_errors(r) < 1e-8).all()
    return float(r[1]) if exact and lowest < -1e-6 * abs(inside) else None


def _hole(ray: Ray) -> float | None:
    """A radius that shows K vanishing at the origin or right beside it."""
    if ray.origin <= 0:
        return 0.0
    if ray.f[0] <= 0:
        reach = ray.r[np.argmax(ray.f > 0)] if (ray.f > 0).any() else 1.0
        return float(max(ray.r[0], 1e-9 * reach))
    further = ray(np.array([1e10 * ray.r[0]]))[0]
    return float(ray.r[0]) if ray.f[0] < 1e-3 * min(further, ray.origin) else None


def _ball(ray: Ray) -> tuple[float, float]:
    """A radius, and a β that K stays above within it."""
    level = min(ray.origin, ray.f[0])
    if np.isinf(ray.origin):
        # Beside a pole any level will do. Take one that is met at an ordinary radius.
        usable = np.flatnonzero((ray.f > 0) & np.isfinite(ray.f) & (ray.r <= 1))
        level = ray.f[usable[-1]] if len(usable) else 1.0
    within = int(np.count_nonzero(np.minimum.accumulate(ray.f) >= 0.5 * level))
    radius = ray.r[max(within - 1, 0)]
    if within == len(ray.r):
        radius = min(ray.widths) if ray.height <= 1e6 * level else 1.0
    return 0.95 * radius, 0.49 * level


def _pole(ray: Ray) -> float | None:
    """A radius at or beside which K grows without bound."""
    if ray.origin == np.inf:
        return 0.0
    if np.isposinf(ray.f).any():
        return float(ray.r[np.isposinf(ray.f)][-1 if np.isposinf(ray.f[0]) else 0])
    inward = ray(ray.r[0] * np.array([1e20, 1e10, 1]))
    if inward[-1] > 2 * abs(ray.origin) and _diverges(inward):
        return float(ray.r[0])
    for top in _zoom(ray, 1):
        offsets = np.array([1e-4, 1e-7, 1e-10, 1e-13])
        if _diverges(np.fmax(ray(top * (1 + offsets)), ray(top * (1 - offsets)))):
            return float(top)
    return None


def _diverges(values: Floats) -> bool:
    """Whether values taken ever closer to a point rise by steps that do not shrink."""
    steps = np.diff(values)
    return bool(steps[0] > 1e-6 * abs(values[0]) and (steps[1:] >= 0.97 * steps[:-1]).all())
