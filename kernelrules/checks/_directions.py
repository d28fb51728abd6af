"""The rays along which a window is surveyed, and a cloud of points between them."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from .._data.typing import Floats
from ._expense import special_calls
from ._ray import Ray, window_at
from ._reports import CheckReport

#: About this many coordinates go into the survey of one window.
_BUDGET = 2e7
#: Up to this dimension a few steps may go over the budget.
AFFORDABLE = 1000
#: A ridge is followed for this many widths. Its direction is too inexact to go much further.
_RIDGE = 1e6
#: A quadratic form takes a bisection for each of its entries.
_MOST_FITTED = 32
#: A form of K that spares the lattices is tried on this many of the cloud's points.
_TRIED = 4096

#: The report in place of a refutation that `RaySet.doubts`.
CANCELS = CheckReport(
    "undecided",
    "K's formula cancels where a coordinate is close to zero, and a violation was found there.",
)


class RaySet:
    """A window's rays: the telling axes, diagonals, and generic directions.

    Attributes
    ----------
    axes : up to eight rays along coordinate axes, the most unusual ones among them.
    columns : the feature of each of those.
    rays : every ray, with its span: the dimension of the subspace in which it is generic.
    distinct : the rays, without those that repeat the values of an earlier one.
    cloud, values : points around the origin at the window's widths, and K there.
    """

    def __init__(self, kernel: Any, dim: int, *, both_ways: bool) -> None:
        self.kernel = kernel
        self.dim = dim
        self._density = int(np.clip(_BUDGET / (dim * 400 * 24), 4, 32)) // 2 * 2
        self._random = np.random.default_rng(0)
        self.rays: list[tuple[Ray, int]] = []
        self.distinct: list[tuple[Ray, int]] = []
        lengths, chosen = self._screen_axes(self._add(self._axis(0), 1))
        self.axes = [self.rays[0][0]] + [self._add(self._axis(i), 1) for i in chosen[1:]]
        self.columns = chosen
        lengths[chosen] = [ray.widths[0] for ray in self.axes]
        directions = self._diagonals(chosen) + self._generic(chosen, lengths)
        if both_ways:
            directions += [(-self._axis(i), 1) for i in chosen[: 8 if dim <= 100 else 2]]
            directions += [(-np.ones(dim), 1)] if dim > 1 else []
        for direction, span in directions:
            self._add(direction, span)
        self.cloud = self._scatter(lengths)
        self.values = window_at(kernel, self.cloud)
        self.height = max(ray.height for ray, _ in self.rays)
        self.noise = max(ray.noise for ray, _ in self.rays)

    @cached_property
    def worst_noise(self) -> float:
        """The largest rounding error on any ray. Each coordinate of a point may be a small one."""
        return max(ray.noise_beyond(0) * ray.height for ray, _ in self.distinct) / self.height

    @cached_property
    def special_calls(self) -> float:
        """The values of special functions that go into one value of K."""
        return special_calls(self.kernel, self.cloud[:64])

    def searched(self) -> str:
        """What the survey covered, for a report."""
        first = self.axes[0].searched()
        return f"{len(self.rays)} directions at {first}, and {len(self.cloud)} points between them"

    def follow_extremes(self) -> None:
        """Add rays through the highest and the lowest point, which may lie between the others."""
        for sign in (1, -1) if 1 < self.dim <= 16 else ():
            best = self.cloud[np.nan_to_num(sign * self.values, nan=-np.inf).argmax()]
            step = start = np.linalg.norm(best)
            for _ in range(120):
                trials = best + step * self._random.normal(size=(64, self.dim)) / self.dim**0.5
                trials[0] = best
                heights = np.nan_to_num(sign * window_at(self.kernel, trials), nan=-np.inf)
                best, step = trials[heights.argmax()], 0.75 * step
            if np.linalg.norm(best) > 1e-6 * start:
                self._add(best, 1)

    def doubts(self, offset: Floats) -> bool:
        """Whether one coordinate is so small that K's formula cancels in it, as on the axes."""
        floor = max((ray.r[0] for ray in self.axes if ray.cancels), default=0)
        return bool(((offset != 0) & (np.abs(offset) < floor)).any())

    def has_a_ridge(self) -> bool:
        """Whether K seems constant along a line, as when it first projects onto a subspace."""
        if self.dim == 1:
            return False
        form = self.quadratic_form(range(self.dim))
        if form is not None and (is_singular(form) or self.noise < 1e-12):
            return is_singular(form)
        size = self.axes[0].widths[0]
        for line in (np.full(self.dim, size), *self._across_gradients()):
            askew = line * (1 + 1e-2 * self._random.normal(size=self.dim))
            on, off = window_at(self.kernel, _RIDGE * np.array([line, askew])) / self.axes[0].origin
            if on > 0.5 and off < 1e-3:
                return True
        return False

    def _across_gradients(self) -> Iterator[Floats]:
        """The direction most nearly at right angles to K's gradient everywhere, if it has one."""
        share = self.values / self.height
        count = min(2 * self.dim + 8, int(_BUDGET / 2 / self.dim**2))
        points = self.cloud[(share > 0.02) & (share < 0.9) & self.cloud.all(axis=1)][:count]
        if len(points) < 2:
            return
        units = np.abs(points).mean(axis=0)
        steps = np.diag(1e-5 * units)
        slopes = np.array(
            [window_at(self.kernel, u + steps) - window_at(self.kernel, u - steps) for u in points]
        )
        if not np.isfinite(slopes).all() or not slopes.any():
            return
        # A step across a kink spoils a gradient, so the worst fitting points are dropped once.
        line = np.linalg.svd(slopes)[2][-1]
        misfit = np.abs(slopes @ line)
        yield units * line
        yield units * np.linalg.svd(slopes[misfit <= np.quantile(misfit, 0.8)])[2][-1]

    def along(self, column: int) -> Ray:
        """The ray on a surveyed axis."""
        return self.axes[self.columns.index(column)]

    @cached_property
    def groups(self) -> list[list[int]]:
        """All the features, in sets on which a linear map makes K radial; or none, among many."""
        groups: list[list[int]] = []
        for column in range(self.dim if len(self.axes) == self.dim else 0):
            for group in groups:
                form = self.quadratic_form([*group, column])
                if form is not None and not is_singular(form):
                    group.append(column)
                    break
            else:
                groups.append([column])
        return groups

    def is_a_product(self) -> bool:
        """Whether K is the product of its values on the `groups`."""
        origin = self.axes[0].origin
        if not self.groups or not origin:
            return False
        cloud, values = self.cloud[:_TRIED], self.values[:_TRIED]
        factors = [self._on(cloud[:, group], group) / origin for group in self.groups]
        gap = np.abs(origin * np.prod(factors, axis=0) - values).max()
        return bool(gap <= (1e-12 + 100 * self.noise) * self.height)

    def quadratic_form(self, columns: Sequence[int]) -> Floats | None:
        """A, if on these axes K(u) is the first one's function of √(uᵀAu)."""
        span, (cloud, values) = len(columns), self._cloud_on(columns)

        def fits(form: Floats) -> bool:
            return self._fits(
                np.sqrt(np.abs(((cloud @ form) * cloud).sum(axis=1))), values, columns
            )

        if fits(form := np.eye(span)):
            return form
        if span > _MOST_FITTED:
            return None
        lengths = self._reach(form, self.along(columns[0]).widths[0], columns)
        i, j = np.triu_indices(span, 1)
        axes = np.diag(lengths)
        form[i, j] = form[j, i] = self._reach(axes[i] + axes[j], 1, columns) ** -2 / 2 - 1
        form *= np.outer(lengths[0] / lengths, lengths[0] / lengths)
        return form if fits(form) else None

    def norm_order(self) -> tuple[float, int] | None:
        """p and n, if on the first n axes, each in its own unit, K(u) varies with ‖u‖ₚ alone."""
        columns = range(min(self.dim, _MOST_FITTED))
        cloud, values = self._cloud_on(columns)
        if self.dim == 1 or not np.ptp(values) > 1e-3 * self.height:
            return None
        lengths = self._reach(np.eye(len(columns)), self.axes[0].widths[0], columns)
        corner = self._reach(np.diag(lengths)[:2].sum(axis=0)[None], 1, columns)[0]
        p = 1 / max(-np.log2(corner), 1e-12)
        sizes = np.abs(cloud) * lengths[0] / lengths
        largest = sizes.max(axis=1)
        r = largest * ((sizes / largest[:, None]) ** p).sum(axis=1) ** (1 / p)
        return (float(p), len(columns)) if self._fits(r, values, columns) else None

    def spread(self, points: Floats, columns: Sequence[int]) -> Floats:
        """Points on these axes, with all their coordinates."""
        wide = np.zeros((len(points), self.dim))
        wide[:, columns] = points
        return wide

    def _on(self, points: Floats, columns: Sequence[int]) -> Floats:
        return window_at(self.kernel, self.spread(points, columns))

    def _cloud_on(self, columns: Sequence[int]) -> tuple[Floats, Floats]:
        cloud = self.cloud[: _TRIED if self.dim <= 16 else 256, columns]
        cloud = cloud[cloud.any(axis=1)] * np.sqrt(self.dim / len(columns))
        return cloud, self._on(cloud, columns)

    def _fits(self, r: Floats, values: Floats, columns: Sequence[int]) -> bool:
        """Whether these are K's values at the radii r on the first of the axes."""
        gap = np.abs(self.along(columns[0])(r) - values).max()
        return bool(gap <= (1e-7 + 100 * self.noise) * self.height)

    def _reach(self, directions: Floats, guess: float, columns: Sequence[int]) -> Floats:
        """The multiple of each direction at which K first falls to one level, by bisection."""
        first = self.along(columns[0])
        directions = self.spread(directions, columns)
        level = first.origin - 0.3 * (first.origin - first.f.min())

        def below(logs: Any) -> Any:
            return window_at(self.kernel, np.reshape(np.exp(logs), (-1, 1)) * directions) < level

        grid = np.linspace(-30, 30, 121) + np.log(guess)
        high = grid[np.array([below(t) | (t == grid[-1]) for t in grid]).argmax(axis=0)]
        for step in 0.5 ** np.arange(2, 48):
            high = np.where(below(high - step), high - step, high)
        return np.asarray(np.exp(high))

    def _axis(self, index: int) -> Floats:
        return np.eye(1, self.dim, index)[0]

    def _add(self, direction: Floats, span: int) -> Ray:
        direction = direction / np.abs(direction).max()
        direction /= np.linalg.norm(direction)
        # Most windows treat all features alike, and one survey then serves several rays.
        twins = (
            ray.turned(direction)
            for ray, its_span in self.distinct
            if its_span == span == 1
            and np.count_nonzero(ray.point(1, None)) == np.count_nonzero(direction)
        )
        ray = next(filter(None, twins), None)
        if ray is None:
            # The first survey is close enough to tell cancellation from a real jump.
            density = max(self._density, 4 if self.rays or self.dim > AFFORDABLE else 16)
            ray = Ray(self.kernel, direction, density)
            self.distinct.append((ray, span))
        self.rays.append((ray, span))
        return ray

    def _screen_axes(self, first: Ray) -> tuple[Floats, list[int]]:
        """A length for each axis, and the axes to survey: all, or those where K stands out."""
        lengths = np.full(self.dim, first.widths[0])
        if self.dim <= 8:
            return lengths, list(range(self.dim))
        tried = np.linspace(0, self.dim - 1, min(self.dim, 10**6 // self.dim)).astype(int)
        axes = np.zeros((len(tried), self.dim))
        axes[np.arange(len(tried)), tried] = first.widths[0]
        chosen = [0]
        for factor in (1e20, 1e-4, 0.7, 3, 1e-2, 30):
            values = np.nan_to_num(window_at(self.kernel, factor * axes))
            if np.ptp(values) > first.rounding * first.height:
                chosen += [tried[values.argmax()], tried[values.argmin()]]
        chosen += [self.dim - 1, *range(1, 8)]
        return lengths, list(dict.fromkeys(map(int, chosen)))[: 8 if self.dim <= 100 else 4]

    def _diagonals(self, chosen: list[int]) -> list[tuple[Floats, int]]:
        if self.dim == 1:
            return []
        a, b = self._axis(chosen[0]), self._axis(chosen[1])
        found: list[Any] = [np.ones(self.dim), a - b]
        if 2 < self.dim <= 100:
            found += [a + b, (-1.0) ** np.arange(self.dim)]
        if self.dim <= 16:
            found += [2 * a + b, 2 * a - b, a + 2 * b, a - 2 * b]
        return [(direction, 1) for direction in found]

    def _generic(self, chosen: list[int], lengths: Floats) -> list[tuple[Floats, int]]:
        count = 0 if self.dim == 1 else 6 if self.dim <= 100 else 2
        found = [(lengths * self._random.normal(size=self.dim), self.dim) for _ in range(count)]
        for span in range(2, min(self.dim, len(chosen) + 1, 5)):
            direction = np.zeros(self.dim)
            direction[chosen[:span]] = self._random.normal(size=span)
            found.append((lengths * direction, span))
        return found

    def _scatter(self, lengths: Floats) -> Floats:
        """Points in all directions and in few coordinates, out to many widths."""
        count = int(np.clip(1e6 / self.dim, 256, 30_000))
        cloud = self._random.normal(size=(count, self.dim))
        if self.dim > 3:
            cloud[::2] *= self._random.random(cloud[::2].shape) < 3 / self.dim
            cloud = cloud[cloud.any(axis=1)]
        cloud *= lengths / np.linalg.norm(cloud, axis=1, keepdims=True)
        reach = np.log10(4 * self.dim**0.5)
        return cloud * 10 ** self._random.uniform(-1, reach, (len(cloud), 1))


def is_singular(form: Floats) -> bool:
    """Whether a quadratic form is zero in some direction, whatever the units of the axes."""
    units = np.sqrt(form.diagonal())
    return bool(np.linalg.eigvalsh(form / np.outer(units, units))[0] < 1e-11)
