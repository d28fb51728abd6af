"""A survey of a kernel along one ray from the origin: its height, its widths and its rounding.

Every search starts here. The survey also decides which values to trust: a formula that is right
on paper can cancel near the origin or overflow far from it, and neither is evidence.
"""

from __future__ import annotations

import copy
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._data.typing import Floats, Mask
from ..kernels._base import KernelFailure
from ._reports import embed

#: Radii run from 10^-_DECADES to 10^_DECADES, where their squares still fit in a float64.
_DECADES = 150
#: The least share of the height that is told apart from zero.
_RESOLUTION = 1e-13
#: A golden section keeps grids off round numbers, where formulas have removable singularities.
_OFFSET = 0.381966


class Ray:
    """The function r -> K(r·direction), or the profile when there is no direction.

    Attributes
    ----------
    r, f : the trusted radii, ascending and positive, and the values there.
    origin : K(0).
    fault : a radius (perhaps 0) with a value that is not finite, or None.
    height : the largest finite |K|.
    widths : the radii around which K changes most, the main one first.
    noise : the usual rounding error of a value, as a share of the height.
    cancels : whether the trusted radii start where they do because the formula cancels below.
    """

    def __init__(self, kernel: Any, direction: Floats | None = None, density: int = 128) -> None:
        self.kernel = kernel
        self.direction = direction
        self.density = density
        self.origin = float(self.raw(np.zeros(1))[0])
        steps = np.arange(-_DECADES * density, _DECADES * density) + _OFFSET
        self.r = 10.0 ** (steps / density)
        self.f = self._raw_or_nan(self.r)
        self.noise = float(np.finfo(float).eps)
        self.cancels = False
        self._residue = 0.0
        self._measure()
        if self.height:  # A product of hundreds of densities can be too small to have many digits.
            self.noise = max(self.noise, 4 * float(np.spacing(0.0)) / self.height)
        if 0 < abs(self.origin) < np.inf:
            self._drop_inner_overflow()
            self._drop_outer_overflow()
            self._drop_cancellation()
            self._measure()
        elif self.origin == 0:
            self._drop_outer_overflow()
        self.noise = max(self.noise, self.noise_at(np.outer(self.widths, [0.03, 0.2, 0.7, 2])))
        self._drop_residue()
        self._refine()
        self.fault = self.nearest(~np.isfinite(self.f)) if np.isfinite(self.origin) else 0.0

    @property
    def rounding(self) -> float:
        """The share of the height below which a value may be nothing but rounding."""
        return max(_RESOLUTION, 30 * self.noise)

    def nearest(self, chosen: Mask) -> float | None:
        """Of the chosen radii, the one closest to the main width."""
        r = self.r[chosen]
        return float(r[np.abs(np.log(r / self.widths[0])).argmin()]) if len(r) else None

    def turned(self, direction: Floats) -> Ray | None:
        """This survey for another direction, if K has the very same values there."""
        other = copy.copy(self)
        other.direction = direction
        parts = slice(None, None, 16), slice(None)
        same = all(np.array_equal(other._raw_or_nan(self.r[at]), self.f[at]) for at in parts)
        return other if same else None

    def raw(self, r: Any) -> Floats:
        """The kernel's own values at these radii."""
        r = np.array(r, dtype=np.float64)
        if not r.size:
            return r
        if self.direction is None:
            flat = self.kernel._at("profile", r.ravel())
        else:
            flat = window_at(self.kernel, r.reshape(-1, 1), self.direction[None])
        return np.reshape(flat, r.shape)

    def __call__(self, r: Floats) -> Floats:
        """The values at any radii, continued as a constant past the ends of the trusted range."""
        return self.raw(np.where(r > 0, np.clip(r, self.r[0], self.r[-1]), 0))

    def trusted(self, r: Floats) -> Floats:
        """The values at any radii, with NaN where nothing is known of them."""
        settled = abs(self.f[-1]) <= self.rounding * self.height
        unknown = ((r > 0) & (r < self.r[0])) | ((r > self.r[-1]) & (not settled))
        return np.where(unknown, np.nan, self(r))

    def point(self, r: Any, dim: int | None) -> Floats:
        """The offsets at these radii."""
        r = np.asarray(r, dtype=np.float64)[..., None]
        return embed(r, dim) if self.direction is None else r * self.direction

    def searched(self) -> str:
        """The trusted range, for a report."""
        return f"radii from {self.r[0]:.0e} to {self.r[-1]:.0e}"

    def overflows(self, r: float) -> bool:
        """Whether the kernel's arithmetic leaves the range of floating point at this radius."""
        method = self.kernel.profile if self.direction is None else self.kernel.window
        at = np.array([r]) if self.direction is None else self.point([r], None)
        raised: list[Any] = []
        leaves = [leaf for leaf in self.kernel._leaves() if leaf is not self.kernel]
        try:
            with np.errstate(over="call", invalid="call", call=lambda *_: raised.append(True)):
                method(at)
        except OverflowError:
            return True
        # A composite calls its parts with the floating-point flags ignored.
        return bool(raised or (leaves and not np.isfinite(self.raw([r])[0])))

    def _raw_or_nan(self, r: Floats) -> Floats:
        """`raw`, with NaN where scalar Python code raises instead of overflowing."""
        try:
            return self.raw(r)
        except KernelFailure as failure:
            if not isinstance(failure.__cause__, OverflowError):
                raise
        if len(r) <= self.density // 4:
            return np.full(len(r), np.nan)
        return np.concatenate([self._raw_or_nan(half) for half in np.array_split(r, 2)])

    def _keep(self, part: slice) -> None:
        self.r, self.f = self.r[part], self.f[part]

    def _measure(self) -> None:
        """Find the height, and the widths: the half-decades where K moves more than nearby."""
        f = np.nan_to_num(self.f, nan=0, posinf=0, neginf=0)
        self.height = float(max(np.abs(f).max(), abs(np.nan_to_num(self.origin, posinf=0))))
        size = self.density // 2
        count = (len(f) - 1) // size
        self.widths = [float(np.clip(1, self.r[0], self.r[-1]))]
        if not count or not self.height:
            return
        at = size * np.arange(count)[:, None] + np.arange(size + 1)
        bins = f[at] / self.height
        moves = np.where(np.isfinite(self.f[at]).all(axis=1), np.ptp(bins, axis=1), 0)
        moves = moves if moves.any() else np.ptp(bins, axis=1)
        nearby = _local_maxima(np.pad(moves, 2), 5)
        stands_out = np.flatnonzero((moves >= 0.7 * nearby) & (moves > 1e-10))
        found = []
        for run in np.split(stands_out, np.flatnonzero(np.diff(stands_out) > 2) + 1):
            if len(run):
                best = run[np.argmax(moves[run] >= 0.7 * moves[run].max())]
                halfway = np.argmax(np.abs(bins[best] - bins[best, 0]) >= moves[best] / 2)
                found.append((-round(moves[best], 9), float(self.r[at[best, halfway]])))
        self.widths = [width for _, width in sorted(found)[:4]] or self.widths

    def _drop_inner_overflow(self) -> None:
        """Near the origin a formula such as r^ν·K_ν(r) ends in 0·∞, after it has settled."""
        first = int(np.isfinite(self.f).argmax())
        if not first or not (self.overflows(self.r[first - 1]) or self.overflows(self.r[0])):
            return
        after = np.nan_to_num(self.f[first : first + 12 * self.density] / self.origin, nan=np.inf)
        if self.r[first] < 1e-30 * max(self.widths) and abs(after[-1]) <= 2:
            self._keep(slice(first + len(after), None))
            return
        error = _local_maxima(np.abs(after - 1), self.density // 2)
        if error.min(initial=np.inf) < (1 if self.r[first] < 1e-4 * max(self.widths) else 1e-2):
            self._keep(slice(first + np.argmax(error <= 2 * error.min() + 1e-12), None))

    def _drop_outer_overflow(self) -> None:
        """Far out a formula can end in ∞/∞ or 1/∞, or come back to life long after it has died."""
        alive = np.flatnonzero(np.abs(self.f) > _RESOLUTION * abs(self.origin))
        gaps = np.flatnonzero(np.diff(alive) > 12 * self.density)
        if self.origin and len(gaps):
            self._keep(slice(alive[gaps[0] + 1] - self.density))
        end = alive.max(initial=0) + 1
        cut = end < len(self.r) and not self.f[end:].any() and self.r[end] > 1e12 * min(self.widths)
        if cut and len(alive) and self.overflows(self.r[end]):
            self._keep(slice(end))
        last = int(np.isfinite(self.f).argmin())
        if last < 2 * self.density:
            return
        size, edge = np.abs(self.f[:last]), self.r[last]
        faded = size[self.r[:last] > edge / 3].max() < 1e-6 * size.max()
        body = self.r[np.argmax(np.abs(size - size[0]) > 1e-3 * size[0])]
        flagged = self.overflows(edge) or self.overflows(2 * edge)
        explained = faded or size[-1] > 1e100 * abs(self.origin) or edge > 1e30 * body
        if (flagged and explained) or edge > 1e6 * max(self.widths):
            self._keep(slice(last))

    def _drop_cancellation(self) -> None:
        """Near the origin a formula such as (1 - cos r) / r² is nothing but rounding.

        That shows as a crowd of jumps, which shrink as r grows while K itself is still large.
        """
        scale = abs(self.origin)
        rough = np.flatnonzero(np.abs(np.diff(self.f, 6)) > 1e-9 * scale)[: 24 * self.density] + 3
        rough = rough[:: len(rough) // 500 + 1]
        jumps = self._jumps(self.r[rough], self.r[rough + 1]) / scale
        rough, jumps = rough[jumps > 1e-10], jumps[jumps > 1e-10]
        starts = np.flatnonzero(np.diff(rough) > self.density) + 1
        for at, sizes in zip(np.split(rough, starts), np.split(jumps, starts), strict=True):
            if len(at) < 8 or sizes.max() < 1e-6:
                continue
            # A real step or two further out is not part of the crowd.
            usual = np.median(sliding_window_view(np.pad(sizes, (0, 4)), 5), axis=1)
            ahead = np.maximum.accumulate(usual[::-1])[::-1]
            moved = np.minimum(np.abs(self.f[at] - self.origin), np.abs(self.f[at])) / scale
            end = min(int(np.argmax(ahead <= np.maximum(1e-9, 1e-4 * moved))), len(at) - 4)
            level = usual[max(end - 4, 0) : end + 1].max()
            if (
                level < 1e-2 * usual[: end + 1].max()
                and level < 1e-3 * abs(self.f[at[end]]) / scale
            ):
                self.noise, self.cancels = max(self.noise, level), True
                self._keep(slice(at[end], None))
                return

    def _jumps(self, low: Floats, high: Floats) -> Floats:
        """The size of a discontinuity in each interval, found by bisection; or next to nothing."""
        left, right = self.raw(low), self.raw(high)
        for _ in range(40):
            middle = (low + high) / 2
            value = self.raw(middle)
            lower = np.abs(value - left) > np.abs(right - value)
            low, left = np.where(lower, low, middle), np.where(lower, left, value)
            high, right = np.where(lower, middle, high), np.where(lower, value, right)
        return np.nan_to_num(np.abs(right - left), nan=0, posinf=0)

    def noise_at(self, radii: Any) -> float:
        """The largest rounding error around these radii, as a share of the height."""
        return float(self.errors(radii).max())

    def relative_errors(self, r: Floats) -> Floats:
        """A bound on each value's error as a share of itself. NaN where it may be all rounding."""
        logs = np.log(np.abs(self.trusted(r[..., None] * (1 + 1e-6 * np.arange(8)))))
        # A value that a small step leaves as it is has no digits of its own to show an error in.
        return np.where(np.diff(logs).all(axis=-1), np.abs(np.diff(logs, 3)).max(axis=-1), np.nan)

    def noise_beyond(self, radius: Any) -> Any:
        """The largest rounding error from each radius out to several widths.

        A formula in 1 - r² loses more digits the smaller r is, until it is constant and looks
        exact. So an error that shows at one radius is assumed at all smaller ones.
        """
        radii, errors = self._errors_in_the_body
        worst = np.maximum.accumulate(np.append(errors, self.noise)[::-1])[::-1]
        return worst[np.searchsorted(radii, radius / 2)]

    @cached_property
    def _errors_in_the_body(self) -> tuple[Floats, Floats]:
        low, high = 1e-10 * min(self.widths), 10 * max(self.widths)
        radii = np.geomspace(low, high, int(np.log10(high / low) * max(self.density // 8, 4)))
        # Where a formula has only a digit or two, its stairs are too wide for `errors` to see.
        f = self(radii[:, None] * np.exp(0.03 * np.arange(40))) / self.height
        close = np.abs(f - self.origin / self.height).max(axis=1) < 1e-4
        stairs = np.where(close, np.median(np.abs(np.diff(f, 8)), axis=1) / 75, 0)
        return radii, np.maximum(self.errors(radii), stairs)

    def errors(self, radii: Any) -> Floats:
        """The usual rounding error of the values around each radius, as a share of the height.

        High differences of close values cancel the function and leave its rounding.
        """
        centres = np.reshape(radii, (-1, 1))
        coarse, fine = (self(centres * np.exp(step * np.arange(40))) for step in (2e-3, 1e-4))
        levels = [np.median(np.abs(np.diff(f, 8)), axis=1) / 75 for f in (coarse, fine)]
        # Repeated values mean that the fine step is below the rounding. Otherwise it is the
        # better guide, since the coarse one mistakes a quick oscillation for noise.
        noise = np.where(np.diff(fine).all(axis=1), np.minimum(3 * levels[1], levels[0]), levels[0])
        return np.minimum(np.nan_to_num(noise / self.height, posinf=0), 1e-3)

    def _drop_residue(self) -> None:
        """A constant tail at the level of rounding, as in cos(π/2·min(r, 1)), is zero."""
        last = abs(self.f[-1])
        constant = np.ptp(self.f[-self.density // 2 :]) == 0 and abs(self.f[0]) != last
        if constant and last <= self.rounding * min(self.height, 1e6 * abs(self.origin)):
            self._residue = float(last)
            self.f = np.where(np.abs(self.f) <= last, 0, self.f)

    def _refine(self) -> None:
        """Add evenly spaced radii around each width."""
        count = 32 * self.density
        unit = (np.arange(count) + _OFFSET) / count
        r = np.concatenate([reach * width * unit for width in self.widths for reach in (4, 64)])
        r = r[(r > self.r[0]) & (r < self.r[-1])]
        f = self.raw(r)
        f[np.abs(f) <= self._residue] = 0
        self.r, order = np.unique(np.concatenate([self.r, r]), return_index=True)
        self.f = np.concatenate([self.f, f])[order]
        self.height = float(np.abs(self.f[np.isfinite(self.f)]).max(initial=self.height))


def _local_maxima(values: Floats, size: int) -> Floats:
    """The maximum of each run of ``size`` values."""
    if len(values) < size:
        return values[:0]
    return np.asarray(sliding_window_view(values, size).max(axis=1))


def window_at(kernel: Any, coordinates: Floats, basis: Floats | None = None) -> Floats:
    """A window's values at the offsets ``coordinates @ basis``, a block at a time."""
    dim = (coordinates if basis is None else basis).shape[1]
    values = np.empty(len(coordinates))
    step = max(1, (1 << 16) // dim)
    for start in range(0, len(coordinates), step):
        block = coordinates[start : start + step]
        U = block if basis is None else np.dot(block, basis)
        values[start : start + step] = kernel._at("window", U[None])
    return values


def peaks(f: Floats) -> Any:
    """The indices of the local maxima; for a flat top, of its middle."""
    steps = np.diff(f)
    moving = np.flatnonzero(steps)
    turns = np.flatnonzero((steps[moving[:-1]] > 0) & (steps[moving[1:]] < 0))
    return (moving[turns] + 1 + moving[turns + 1]) // 2
