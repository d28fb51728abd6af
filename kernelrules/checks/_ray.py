"""A survey of a kernel along one ray from the origin: its height, its widths and its rounding.

Every search starts here. The survey also decides which values to trust: a formula that is right
on paper can cancel near the origin or overflow far from it, and neither is evidence.
"""

from typing import Any

import numpy as np

from .._typing import Floats
from ..kernels._base import KernelFailure
from .reports import embed

#: Radii run from 10^-DECADES to 10^DECADES, where their squares still fit in a float64.
DECADES = 150
#: The least share of the height that is told apart from zero.
_RESOLUTION = 1e-13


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
    """

    def __init__(self, kernel: Any, direction: Floats | None = None, density: int = 128) -> None:
        self.kernel = kernel
        self.direction = direction
        self.density = density
        self.origin = float(self.raw(np.zeros(1))[0])
        # The offset keeps the grid off round numbers, where formulas have removable singularities.
        steps = np.arange(-DECADES * density, DECADES * density) + 0.381966
        self.r = 10.0 ** (steps / density)
        self.f = self._raw_or_nan(self.r)
        self.noise = float(np.finfo(float).eps)
        self._measure()
        self._drop_overflow()
        self._drop_cancellation()
        self._measure()
        self.noise = max(self.noise, self._measure_noise())
        self._drop_residue()
        self._refine()
        bad = self.r[~np.isfinite(self.f)]
        self.fault: float | None = None
        if not np.isfinite(self.origin):
            self.fault = 0.0
        elif len(bad):
            self.fault = float(bad[np.abs(np.log(bad / self.widths[0])).argmin()])

    @property
    def rounding(self) -> float:
        """The share of the height below which a value may be nothing but rounding."""
        return max(_RESOLUTION, 30 * self.noise)

    def raw(self, r: Any) -> Floats:
        """The kernel's own values at these radii."""
        r = np.array(r, dtype=np.float64)
        if not r.size:
            return r
        if self.direction is None:
            flat = self.kernel._call("profile", r.ravel(), shape=(r.size,), finite=False)
        else:
            flat = window_at(self.kernel, r.reshape(-1, 1), self.direction[None])
        return np.reshape(flat, r.shape)

    def __call__(self, r: Floats) -> Floats:
        """The values at any radii, continued as a constant past the ends of the trusted range."""
        return self.raw(np.where(r > 0, np.clip(r, self.r[0], self.r[-1]), 0))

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
        nearby = np.lib.stride_tricks.sliding_window_view(np.pad(moves, 2), 5).max(axis=1)
        stands_out = np.flatnonzero((moves >= 0.7 * nearby) & (moves > 1e-10))
        found = []
        for run in np.split(stands_out, np.flatnonzero(np.diff(stands_out) > 2) + 1):
            if len(run):
                best = run[np.argmax(moves[run] >= 0.7 * moves[run].max())]
                halfway = np.argmax(np.abs(bins[best] - bins[best, 0]) >= moves[best] / 2)
                found.append((-round(moves[best], 9), float(self.r[at[best, halfway]])))
        self.widths = [width for _, width in sorted(found)[:4]] or self.widths

    def _drop_overflow(self) -> None:
        """Leave out the ends of the range, where the formula breaks down."""
        if not self.height or not np.isfinite(self.origin):
            return
        finite = np.isfinite(self.f)
        first = int(finite.argmax())
        # Near the origin, as in r^ν·K_ν(r): the values have settled at K(0) before they fail.
        settled = np.abs(self.f[first : first + self.density // 2] - self.origin)
        close = settled.max() <= 1e-2 * abs(self.origin) and self.r[first] < 0.1 * self.widths[0]
        lost = first > 0 and (self.overflows(self.r[first - 1]) or self.overflows(self.r[0]))
        if lost and (close or self._cancels_until(first)):
            self._keep(slice(first, None))
        # Far out, a formula can come back to life long after it has fallen to nothing.
        alive = np.flatnonzero(np.abs(self.f) > _RESOLUTION * abs(self.origin))
        gaps = np.flatnonzero(np.diff(alive) > 12 * self.density)
        if self.origin and len(gaps):
            self._keep(slice(alive[gaps[0] + 1] - self.density))
        finite = np.isfinite(self.f)
        last = int(finite.argmin())
        if finite.all() or last < 2 * self.density:
            return
        size, edge = np.abs(self.f[:last]), self.r[last]
        body = self.r[np.argmax(np.abs(size - abs(self.origin)) > 1e-3 * size.max())]
        faded = size[self.r[:last] > edge / 3].max() < 1e-6 * size.max()
        flagged = self.overflows(edge) or self.overflows(2 * edge)
        far = edge > 1e6 * body and size[-1] < 0.5 * size.max()
        if (flagged and (faded or size[-1] > 1e100 or edge > 1e30 * body)) or (far and faded):
            self._keep(slice(last))

    def _cancels_until(self, first: int = 0) -> int:
        """Where noise that grows towards the origin has died away, or 0 if there is none.

        It looks like this: K is far from K(0) at tiny radii, then rough, then close to K(0).
        """
        if not np.isfinite(self.origin) or not self.origin:
            return 0
        error = np.nan_to_num(np.abs(self.f[first:] / self.origin - 1), nan=0, posinf=0)
        size = self.density // 2
        if len(error) <= size:
            return 0
        local = np.lib.stride_tricks.sliding_window_view(error, size).max(axis=1)
        before = np.maximum.accumulate(local)
        calm = np.flatnonzero((local < 1e-2 * np.minimum(before, 1)) & (before > 1e-9))
        if not len(calm):
            return 0
        calm = calm[calm < calm[0] + 8 * self.density]
        end = calm[local[calm].argmin()]
        peak = min(before[end], 1)
        start = np.flatnonzero(error[:end] >= 0.5 * peak)[-1]
        r = np.geomspace(self.r[first + max(start - size, 0)], self.r[first + end], 400)
        steps = np.diff(self.raw(r)) / abs(self.origin)
        steps = steps[np.abs(steps) > max(1e-4 * peak, local[end])]
        return first + int(end) if np.count_nonzero(steps[1:] * steps[:-1] < 0) >= 12 else 0

    def _drop_cancellation(self) -> None:
        if start := self._cancels_until():
            self._keep(slice(start, None))
            self.noise = max(self.noise, np.abs(self.f[:4] / self.origin - 1).max() / 10)

    def _measure_noise(self) -> float:
        """High differences of close values cancel the function and leave its rounding."""
        estimates = []
        for width in {min(self.widths), self.widths[0]}:
            levels = []
            for step in (2e-3, 2e-5):
                f = self(0.7 * width * np.exp(step * np.arange(-48, 48)))
                # Repeated values mean that the step is finer than the rounding.
                if not levels or np.diff(f).all():
                    levels.append(np.median(np.abs(np.diff(f, 8))) / 75)
            estimates.append(min(levels))
        noise = np.nan_to_num(max(estimates) / self.height) if self.height else 0
        return float(min(noise, 1e-3))

    def _drop_residue(self) -> None:
        """A constant tail at the level of rounding, as in cos(π/2·min(r, 1)), is zero."""
        last = self.f[-1]
        constant = (self.f[-4 * self.density :] == last).all()
        self.residue = abs(last) if constant and abs(last) <= self.rounding * self.height else 0.0
        if self.residue and self.height <= 1e6 * abs(self.origin):
            self.f = np.where(np.abs(self.f) <= self.residue, 0, self.f)
        else:
            self.residue = 0.0

    def _refine(self) -> None:
        """Add evenly spaced radii around each width."""
        count = 32 * self.density
        unit = (np.arange(count) + 0.381966) / count
        r = np.concatenate([reach * width * unit for width in self.widths for reach in (4, 64)])
        r = r[(r > self.r[0]) & (r < self.r[-1])]
        f = self.raw(r)
        f[np.abs(f) <= self.residue] = 0
        self.r, order = np.unique(np.concatenate([self.r, r]), return_index=True)
        self.f = np.concatenate([self.f, f])[order]
        self.height = float(np.abs(self.f[np.isfinite(self.f)]).max(initial=self.height))


def window_at(kernel: Any, coordinates: Floats, basis: Floats | None = None) -> Floats:
    """A window's values at the offsets ``coordinates @ basis``, a block at a time."""
    dim = (coordinates if basis is None else basis).shape[1]
    values = np.empty(len(coordinates))
    step = max(1, (1 << 16) // dim)
    for start in range(0, len(coordinates), step):
        block = coordinates[start : start + step]
        U = block.copy() if basis is None else np.dot(block, basis)
        values[start : start + step] = kernel._call(
            "window", U[None], shape=(1, len(U)), finite=False
        )
    return values


def peaks(f: Floats) -> Any:
    """The indices of the local maxima; for a flat top, of its middle."""
    steps = np.diff(f)
    moving = np.flatnonzero(steps)
    turns = np.flatnonzero((steps[moving[:-1]] > 0) & (steps[moving[1:]] < 0))
    return (moving[turns] + 1 + moving[turns + 1]) // 2
