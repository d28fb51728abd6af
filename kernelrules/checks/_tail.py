"""Condition (iii) far from the origin: does K fall faster than ‖u‖⁻ᵈ?

The integral itself cannot be computed: in hundreds of dimensions exp(-r) underflows before its
mass peaks. The slope of log K against log r can, and so can its trend.
"""

from typing import NamedTuple

import numpy as np

from ._ray import Ray, peaks

#: A slope must exceed the dimension by this much to pass: a logarithmic factor adds less.
_MARGIN = 0.02
#: The same, for a slope that does not move at all.
_STEADY_MARGIN = 0.004
#: The error in the logarithm of an envelope that is drawn through sampled crests.
_CRESTS = 0.02


class Tail(NamedTuple):
    """A verdict on a tail, with the slope ``decay`` measured up to the radius ``end``."""

    verdict: str
    reason: str
    decay: float = np.inf
    end: float = 0.0


COMPACT = Tail("passed", "it is bounded, with compact support")


def judge_tail(ray: Ray, dim: int) -> Tail:
    """Whether the envelope along this ray is integrable over ``dim`` dimensions."""
    row = _row_of_spikes(ray, dim)
    if row is not None:
        return row
    size = np.abs(ray.f)
    alive = np.flatnonzero(size)
    if not len(alive) or np.isfinite(getattr(ray.kernel, "support", np.inf)):
        return COMPACT
    # Values near underflow have lost digits, in float32 much sooner.
    single = ray.noise > 1e-9 and size[alive].min() > 1e-47 * ray.height
    tiny = 1e-34 if single else 1e-290
    floor = max(tiny * ray.height, min(tiny, 1e-10 * ray.height))
    last, smallest = alive[-1], size[alive].min()
    if smallest <= 1e3 * floor or size.all():
        return _by_slope(ray, dim, floor, ray.noise)
    if last + 1 < len(size):
        far = ray.r[last] > 1e6 * max(ray.widths) and size[last] < 1e-4 * ray.height
        if far and ray.overflows(ray.r[last + 1]):
            return _by_slope(ray, dim, floor, ray.noise)
        before = np.log(np.abs(ray(ray.r[last] * np.geomspace(0.1, 1, 200))))
        clean = (np.diff(before) < 0).all() or np.abs(np.diff(before, 2)).max() < 0.05
        if clean or size[last] > 1e-4 * ray.height:
            return COMPACT
    # What is left ends raggedly: in a zero of high order, or in the noise of a cancellation.
    if smallest > 1e-4 * ray.height or size[-ray.density :].max() > ray.rounding * ray.height:
        return _by_slope(ray, dim, floor, ray.noise)
    floor = min(1e4 * smallest, 1e-3 * ray.height)
    tail = _by_slope(ray, dim, floor, 2e-4)
    # A slope that held over eight decades of K is the formula's, whatever its rounding does next.
    if tail.verdict == "refuted" and floor > 1e-8 * ray.height:
        return tail._replace(verdict="undecided", reason=f"{tail.reason}, until rounding ends it")
    return tail


def _by_slope(ray: Ray, dim: int, floor: float, noise: float) -> Tail:
    """Judge by three slopes on the last stretch above ``floor``. ``noise`` is relative."""
    envelope = np.maximum.accumulate(np.abs(ray.f)[::-1])[::-1]
    end = ray.r[max(int(np.count_nonzero(envelope > floor)) - 1, 0)]
    # A tail that never falls has a width wherever it oscillates.
    start = min(max(ray.widths), end / 2) if envelope[-1] < 1e-3 * envelope[0] else end / 1e30
    start = max(start, ray.r[0])
    t = np.linspace(0.3 * np.log(start) + 0.7 * np.log(end), np.log(end), 12 * ray.density + 1)
    logs = np.log(np.abs(ray(np.exp(t))))
    if not (np.diff(logs) <= 100 * noise).all():
        # An oscillating tail is measured on its crests, over a longer stretch.
        t = np.linspace(0.6 * np.log(start) + 0.4 * np.log(end), np.log(end), 128 * ray.density)
        logs = np.log(np.abs(ray(np.exp(t))))
        crests = (logs >= np.maximum.accumulate(logs[::-1])[::-1]) & np.isfinite(logs)
        if not crests.any():
            return Tail("undecided", "its tail is too sparse to measure")
        logs = np.interp(t, t[crests], logs[crests])
        t, logs, noise = t[: -len(t) // 8], logs[: -len(t) // 8], _CRESTS
    marks = np.linspace(0, len(t) - 1, 4).round().astype(int)
    slopes = -np.diff(logs[marks]) / np.diff(t[marks])
    if noise == _CRESTS and np.ptp(slopes) < 0.2:
        # The crests of a power are found more exactly once the power is taken out.
        near = np.linspace(-0.2, 0, 4096)
        level = np.log(np.abs(ray(np.exp(t[marks, None] + near)))) + slopes.mean() * near
        if min(len(peaks(row)) for row in level) >= 8:
            slopes, noise = -np.diff(level.max(axis=1)) / np.diff(t[marks]), 1e-3
    error = 10 * noise / (t[marks[1]] - t[0]) + 1e-11 * (1 + abs(slopes[2]))
    decay, (earlier, later) = float(slopes[2]) + 0.0, np.diff(slopes)
    # Over a short stretch, a slope that is about to level off still takes equal steps.
    quickening = 0.98 if t[-1] - t[0] > 3 else np.sqrt(abs(slopes[2] / slopes[1]))
    if later > 2 * error and earlier > 0 and later >= quickening * earlier:
        return Tail("passed", "its tail falls faster than any power", decay, end)
    # How much further the slope may move, if its steps go on shrinking as they have.
    if abs(later) <= 2 * error:
        drift = 0.0
    elif 0 < later / earlier < 1:
        drift = later * later / (earlier - later)
    else:
        drift = later * np.inf
    falls = f"its tail falls like ‖u‖^-{decay:.4g}"
    margin = _MARGIN if drift else min(_MARGIN, _STEADY_MARGIN + 20 * error)
    if decay + 2 * min(drift, 0) > dim + margin + error or slopes[1:].min() > 1.5 * dim + error:
        return Tail("passed", f"{falls}, which is faster than ‖u‖^-{dim}", decay, end)
    steady = drift <= 0.15 * abs(decay) and error < 0.01
    if (steady and decay + 4 * max(drift, 0) <= dim + error) or (
        drift <= 0 and decay + 10 * error < dim and end > 1e6 * start
    ):
        return Tail("refuted", f"{falls}, and must fall faster than ‖u‖^-{dim}", decay, end)
    return Tail(
        "undecided", f"{falls} as far as it can be followed, against ‖u‖^-{dim}", decay, end
    )


class _Spike(NamedTuple):
    centre: float
    width: float
    height: float


def _locate(ray: Ray, centre: float, reach: float) -> _Spike | None:
    """The highest spike within ``reach`` of ``centre``, measured at half its height."""
    for _ in range(8):
        r = centre + reach * np.linspace(-1, 1, 513)
        f = ray(r)
        top = int(f.argmax())
        low = np.flatnonzero(f <= 0.5 * f[top])
        if not f[top] > 0 or not len(low) or not low[0] < top < low[-1]:
            return None
        left, right = low[low < top][-1], low[low > top][0]
        centre, reach = (r[left] + r[right]) / 2, r[right] - r[left]
        if right - left > 32:
            break
    return _Spike(centre, reach, f[top])


def _row_of_spikes(ray: Ray, dim: int) -> Tail | None:
    """Follow evenly spaced spikes that grow too thin for any grid. None if they do no harm."""
    tops = peaks(ray.f)
    tops = tops[ray.f[tops] > 1e-6 * ray.height]
    tops = tops[ray.r[tops] > min(ray.widths)][:4]
    if len(tops) < 3:
        return None
    period = float(np.diff(ray.r[tops]).min())
    first, final = (_locate(ray, ray.r[top], period / 2) for top in tops[[0, -1]])
    if first and final and final.width > 0.9 * first.width:
        return None
    between = [_locate(ray, ray.r[top], period / 2) for top in tops[1:-1]]
    spikes = [spike for spike in (first, *between, final) if spike]
    if len(spikes) < 2 or spikes[-1].width > 0.9 * spikes[0].width:
        return None
    while (last := spikes[-1]).width > 1e-11 * last.centre and last.centre < 1e6 * period:
        gap = last.centre - spikes[-2].centre
        period = gap / max(round(gap / period), 1)
        ahead = last.centre + period * np.ceil(0.15 * last.centre / period)
        found = _locate(ray, ahead, min(2 * last.width, period / 2))
        if found is None:
            return None
        spikes.append(found)
    middle = spikes[2 * len(spikes) // 3 - 1]
    decay = float(np.log(middle.height / last.height) / np.log(last.centre / middle.centre))
    reason = f"it has a row of ever thinner spikes, whose heights fall like ‖u‖^-{decay:.3g}"
    if decay > dim + 0.2:
        return None
    return Tail("refuted" if decay < dim - 0.2 else "undecided", reason, decay, last.centre)
