"""Where to put points, to refute a window that has no simple form."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from .._data.typing import Floats
from ._directions import AFFORDABLE, RaySet
from ._fourier import mean_wave
from ._lattice import Lattices, Violation
from ._radial import negative_transform, on_a_line
from ._ray import Ray, window_at
from ._reports import CheckReport

#: For each dimension of a slice, the sides of the lattices along its axes.
_SIDES = {2: (10, 32), 3: (5, 12), 4: (6,), 5: (4,), 6: (3,), 8: (2,)}
#: The sides of the largest lattices whose Gram matrix anyone can compute: up to 4,096 points.
_LARGEST = {2: 64, 3: 16, 4: 8, 5: 5}
#: The sides of lattices that only an FFT can judge.
_OVERSIZED = {2: 256, 3: 40}
#: About this many coordinates go into each kind of lattice.
_BUDGET = 2e7
#: A special function counts as this many coordinates: a sum of five gets a quarter of the values.
_SPECIAL = 10
#: A lattice this many widths across sees only how K leaves the origin, at any smaller size too.
_FINE = 0.05
#: Wider lattices, in widths: they resolve ever lower frequencies.
_EXTENTS = np.geomspace(1.5, 72, 12)


def on_rays(survey: RaySet) -> Iterator[Violation | None]:
    """Evenly spaced points on each ray."""
    effort = 1 if survey.dim == 1 else 0.5 if survey.dim <= 16 else 0.25
    for ray, _ in survey.distinct:
        for line in filter(None, on_a_line(ray, effort) if ray.height else ()):
            yield line._replace(points=ray.point(line.points[:, 0], None))


def along_axes(survey: RaySet) -> Iterator[Violation | None]:
    """Small lattices in the subspaces that the axes and the generic rays span."""
    generic = [ray for ray, span in survey.rays if span == survey.dim > 2]
    planes = [survey.axes[i : i + 2] for i in range(1, len(survey.axes) - 1, 2)]
    slices = [survey.axes[:size] for size in _SIDES if size <= len(survey.axes)]
    slices += planes + ([generic[:2]] if generic else [])
    for spanning in slices:
        for side in _SIDES[len(spanning)]:
            count = int(min(_BUDGET / len(slices) / 2 / _cost(survey, len(spanning), side), 40))
            extents = np.geomspace(0.3, 2.1 * side, count if count >= 4 else 0)
            # exp(-‖u‖) is Mercer in a plane for any norm, so it takes three axes to tell.
            if count < 4 and len(spanning) == 3 and survey.dim <= AFFORDABLE:
                extents = np.array([1.5])
            yield _waves(survey, _basis(spanning), side, extents)


def across_axes(survey: RaySet, thorough: bool) -> Iterator[Violation | None]:
    """Large lattices that are askew to the axes, as many as the budget allows.

    A window's transform tends to dip along an axis, and to be largest there too. A lattice along
    the axes folds those large values onto the dip, and one askew to them does not.
    """
    spent = 0.0
    for basis, extents in _askew(survey.axes, thorough):
        side = _LARGEST[len(basis)]
        spent += len(extents) * _cost(survey, len(basis), side)
        if spent > 3 * _BUDGET:
            return
        yield _waves(survey, basis, side, extents)


def _askew(axes: list[Ray], thorough: bool) -> Iterator[tuple[Floats, list[float]]]:
    """The bases of lattices and their extents, the most telling first."""
    triples = list(combinations(axes[:5], 3)) + ([tuple(axes[-3:])] if len(axes) > 5 else [])
    for triple in triples:
        yield from ((frame @ _basis(triple), [_FINE]) for frame in _frames(3))
    if not thorough:
        return
    # After a linear map of the features, the dip may lie in any direction.
    turns = np.linalg.qr(np.random.default_rng(0).normal(size=(16, 3, 3)))[0]
    for turn in turns if triples else ():
        yield _frames(3)[1] @ turn @ _basis(triples[0]), [_FINE]
    for size in range(2, min(len(axes), 5) + 1):
        extents = [_FINE, *(extent for extent in _EXTENTS if extent < 1.2 * _LARGEST[size])]
        for spanning in [axes[:size]] + ([axes[-size:]] if len(axes) > size <= 3 else []):
            yield from ((frame @ _basis(spanning), extents) for frame in _frames(size))


def oversized(survey: RaySet) -> Iterator[Violation | None]:
    """Lattices too large to be a witness, which resolve what those of `across_axes` blur."""
    size = min(survey.dim, 3)
    if size > 1 and (count := int(0.6 * _BUDGET / _cost(survey, size, _OVERSIZED[size]))):
        basis = _frames(size)[0] @ _basis(survey.axes[:size])
        yield _waves(survey, basis, _OVERSIZED[size], [_FINE, 4, 8, 16, 32][:count])


def _frames(size: int) -> list[Floats]:
    """Bases of unit vectors: the first two axes turned by 45°, and a dense packing."""
    turned = np.eye(size)
    turned[:2, :2] = [[1, 1], [1, -1]]
    packed = np.array([[2, 0], [1, 3**0.5]]) if size == 2 else 1 - 2 * np.eye(size)
    return [frame / np.linalg.norm(frame, axis=1, keepdims=True) for frame in (turned, packed)]


def _basis(spanning: Sequence[Ray]) -> Floats:
    return np.array([ray.point(ray.widths[0], None) for ray in spanning])


def _cost(survey: RaySet, size: int, side: int) -> float:
    """The coordinates in half of a lattice's offsets. A value's own handling costs about 12."""
    return float((2 * side - 1) ** size / 2 * (survey.dim + 12 + _SPECIAL * survey.special_calls))


def _waves(
    survey: RaySet, basis: Floats, side: int, extents: Floats | list[float]
) -> Violation | None:
    lattices = Lattices(
        lambda at: window_at(survey.kernel, at, basis),
        len(basis),
        survey.height,
        lambda _: survey.worst_noise,
    )
    found = lattices.waves(side, np.divide(extents, side))
    return found and found._replace(points=found.points @ basis)


def at_lowest_frequencies(survey: RaySet) -> CheckReport | None:
    """Refute a window whose integral under a wide Gaussian is negative along nearly every line.

    In three dimensions or more, no few thousand points are both close and wide enough to show it.
    The lines are random, so a few of them must not carry the integral.
    """
    dim, random = survey.dim, np.random.default_rng(0)
    if len(survey.axes) < dim or not (survey.values < 0).any():
        return None
    lines = np.vstack([np.eye(dim), random.normal(size=(512, dim))])
    lines = lines / np.linalg.norm(lines, axis=1, keepdims=True) @ _basis(survey.axes)
    # Each line has its own shift of the grid, so what the grid misses shows as scatter.
    steps = np.exp((np.arange(-128, 160) + random.random((len(lines), 1))) / 16)
    offsets = (steps[..., None] * lines[:, None]).reshape(-1, dim)
    values = window_at(survey.kernel, offsets).reshape(steps.shape) / survey.height
    r = steps * np.linalg.norm(lines, axis=1, keepdims=True)
    for damping in r[:, -1].min() / 10 * 0.5 ** np.arange(10, -1, -1):
        weights = steps**dim * np.exp(-((r / damping) ** 2))
        terms = np.where(weights > 0, weights * values, 0)
        sizes = np.abs(terms).sum(axis=1)
        rounding = 30 * survey.worst_noise * (weights * (values != 0)).sum(axis=1)
        # The wave hardly turns within the kernel's reach.
        frequency = 1e-2 / np.average(r, weights=np.abs(terms) + 1e-300)
        if (terms.sum(axis=1) < 0).mean() < 0.99 or sizes.max() > 0.05 * sizes.sum():
            continue
        sums = (terms * mean_wave(dim, frequency * r)).sum(axis=1) + rounding
        if (sums < 0).mean() >= 0.99 and (sums[:dim] < 0).all():
            report = negative_transform(dim, float(frequency), float(damping))
            reason = f"{report.reason} This one is, on average over the frequency's directions."
            return replace(report, reason=reason)
    return None
