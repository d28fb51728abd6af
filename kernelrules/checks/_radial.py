"""The numerical search for a violation of Mercer's condition, along one ray or profile."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from .._data.typing import Floats
from ._edge import breaks, too_sharp
from ._fourier import FAR_DIMENSIONS, HIGHEST_DIMENSION, Dip, Transforms
from ._lattice import Lattices, Violation
from ._mixtures import looks_like_a_gaussian_mixture
from ._ray import Ray, peaks
from ._reports import CheckReport, MercerWitness, embed, not_finite, not_positive
from ._ripple import trough

#: A kernel refuted in one dimension is refuted in all higher ones, and most clearly in a low one.
_LADDER = (3, 5, 8, 13, 24, 48)
#: A dip of this depth shows in a simple quadrature. A fainter one may be plainer higher up.
_PLAIN_DIP = 1e-5
ZERO = CheckReport("passed", "K is zero wherever it was evaluated.")
NONE_FOUND = "No Gram matrix was found that is not symmetric and positive semi-definite."


def search(ray: Ray, dim: int | None) -> CheckReport:
    """Look for a witness against a radial kernel in dimension ``dim``; with None, in any."""
    report = first(step(ray, dim) for step in (finite, bounded, _radial))
    return replace(report, searched=ray.searched() + report.searched)


def first(reports: Iterable[CheckReport | None]) -> CheckReport:
    """The first report. ``or`` would skip a refutation, which is false."""
    return next(report for report in reports if report is not None)


def pair(point: Floats) -> Floats:
    """Two points x and y with x - y = ``point``."""
    return np.stack([point, np.zeros_like(point)])


def finite(ray: Ray, dim: int | None) -> CheckReport | None:
    """Refute a kernel that is NaN or infinite somewhere."""
    if ray.fault is None:
        return None
    return not_finite(pair(ray.point(ray.fault, dim)), ray.raw([ray.fault])[0])


def bounded(ray: Ray, dim: int | None) -> CheckReport | None:
    """Two points refute a kernel unless |K(u)| ≤ K(0)."""
    size = np.abs(ray.f)
    excess = size - ray.origin
    over = np.flatnonzero(excess > (1e-9 + ray.rounding) * np.maximum(size, abs(ray.origin)))
    if not len(over):
        return None
    if max(size[0], size[-1]) < 0.99 * size.max():
        over = over[excess[over] >= 0.9 * excess.max()]
    else:  # It may be unbounded, and its extremes lie at absurd radii.
        over = over[excess[over] >= min(0.9 * excess.max(), abs(ray.origin))]
    for at in over[np.argsort(np.abs(np.log(ray.r[over])))[:: len(over) // 8 + 1]]:
        if excess[at] <= 30 * ray.noise_beyond(ray.r[at]) * min(ray.height, size[at]):
            continue
        beside = np.abs(ray(ray.r[at] * (1 + 1e-4 * np.linspace(-1, 1, 12)))) - ray.origin
        needed = 6 if excess[at] > 0.01 * size[at] else 12
        if np.count_nonzero(beside > 0.5 * excess[at]) >= needed:
            c = np.array([1, -1 if ray.f[at] > 0 else 1]) / np.sqrt(2)
            return not_positive(pair(ray.point(ray.r[at], dim)), c, -excess[at])
    return None


def strongest(found: Iterable[Violation | None], height: float) -> Violation | None:
    """The first clear violation, or else the best of the faint ones."""
    best = None
    for violation in filter(None, found):
        best = violation if best is None or violation.value < best.value else best
        if best.value < -1e-4 * height:
            break
    return best


def _ladder(widths: Iterable[float], low: float, high: float, per_decade: float) -> Floats:
    """Spacings from ``low`` to ``high`` times each width, none of them twice."""
    steps = [
        np.arange(*np.round(per_decade * np.log10([low * width, high * width]) + [0, 1]))
        for width in widths
    ]
    return 10 ** ((np.unique(np.concatenate(steps)) + 0.2371) / per_decade)


def _lattices(ray: Ray, dim: int, noise: float = 0) -> Lattices:
    return Lattices(
        lambda at: ray.trusted(np.linalg.norm(at, axis=1)),
        dim,
        ray.height,
        lambda spacing: max(noise, ray.noise_beyond(spacing)),
    )


def on_a_line(ray: Ray, effort: float) -> Iterator[Violation | None]:
    """Evenly spaced points at many spacings; with an ``effort`` below 1, at fewer."""
    line = _lattices(ray, 1)
    yield line.eigenvectors(64, _ladder(ray.widths, 1e-3, 10, 12 * effort))
    if effort >= 0.5:
        yield line.waves(512, _ladder(ray.widths, 3e-3, 3, 4 * effort))
    if effort >= 1:
        for place, step in _sharp_features(ray):
            # Far out on a wave, the rounding of r itself makes steps that look like jumps.
            yield _lattices(ray, 1, ray.noise_at(place)).across(place, step)


def _sharp_features(ray: Ray) -> Iterator[tuple[float, float]]:
    """The places of jumps, kinks and thin bumps, ever more exactly, each with its step."""
    r = np.geomspace(1e-2 * min(ray.widths), 1e3 * max(ray.widths), 4096)
    rough = np.abs(np.diff(ray.trusted(r), 8))
    tops = peaks(np.nan_to_num(rough))
    tops = tops[rough[tops] > (1e-8 + 1e3 * ray.noise) * ray.height]
    for top in tops[np.argsort(-rough[tops])[:3]] + 4:
        place, step = r[top], (r[top + 1] - r[top]) / 2
        # The steps also meet at the origin, so they stay well clear of where K loses digits.
        while step > 1e-9 * place and ray.noise_beyond(step) < 1e-12 + 100 * ray.noise:
            near = place + step * np.arange(-16, 17)
            place = near[np.abs(np.diff(ray(near), 4)).argmax() + 2]
            yield place, step
            step /= 4


def _near_dip(ray: Ray, dim: int, dip: Dip) -> Iterator[Violation | None]:
    """Lattices fine enough to carry the negative frequency."""
    lattices = _lattices(ray, dim)
    spacings = np.pi / max(dip.frequency, 0.1 / max(ray.widths)) * np.geomspace(0.15, 1.5, 40)
    # A lattice that is coarse against the kernel folds high frequencies onto a low dip.
    finer = _ladder(ray.widths, 0.1, 10, 24 / len(ray.widths))
    spacings = np.append(spacings, finer[finer < spacings[0]])
    for side in (256, 2048) if dim == 1 else (8, 16, 32, 64):
        yield lattices.waves(side, spacings)


def _radial(ray: Ray, dim: int | None) -> CheckReport:
    if not ray.height:
        return ZERO
    found = strongest(on_a_line(ray, 1), ray.height)
    if found:
        return not_positive(embed(found.points, dim), found.coefficients, found.value)
    return by_fourier(ray, dim)


def by_fourier(ray: Ray, dim: int | None) -> CheckReport:
    """The verdict on a radial kernel that no points on a line refute."""
    transforms = Transforms(ray)
    low = min(dim or 2, 2)
    dip = transforms.dip(low, thorough=low == dim)
    if dip and (found := strongest(_near_dip(ray, low, dip), ray.height)):
        return not_positive(embed(found.points, dim), found.coefficients, found.value)
    top = min(dim or HIGHEST_DIMENSION, HIGHEST_DIMENSION)
    mixture = top > 2 and not dip and looks_like_a_gaussian_mixture(ray) and not breaks(ray)
    ladder = [step for step in _LADDER[: 1 if mixture else None] if step < top]
    ladder += [top] if top > 2 else []
    if dim != top and not mixture:
        ladder += sorted({min(step, dim or step) for step in FAR_DIMENSIONS})
    dips = {low: dip} if dip else {}
    for step in ladder:
        if high := transforms.dip(step, thorough=step in (3, top)):
            dips[step] = high
            if high.depth > _PLAIN_DIP:
                break
    if dips:
        step = max(dips, key=lambda step: (step > 2, dips[step].depth))
        return negative_transform(step, dips[step].frequency, dips[step].damping)
    searched = f"; points on a line; Fourier transforms in dimensions {[low, *ladder]}"
    if dim is not None and (edge := too_sharp(ray, dim)):
        if dim == top and (dip := trough(ray, dim, edge.radius, edge.power)):
            return negative_transform(dim, dip.frequency, dip.damping)
        return replace(unwitnessed(edge.evidence), searched=searched)
    if dim == top:
        reason = f"{NONE_FOUND} Its Fourier transform was nowhere negative."
        return CheckReport("passed", reason, searched=searched)
    if mixture:
        reason = (
            f"{NONE_FOUND} Above dimension {top}, this rests on its looking like a mixture of "
            "Gaussians, which would be Mercer in every dimension."
        )
        return CheckReport("passed", reason, searched=searched)
    reason = (
        "No witness was found, but it does not look like a mixture of Gaussians, so it probably "
        f"fails in some dimension. The Fourier test was clear only up to dimension {top}."
    )
    return CheckReport("undecided", reason, searched=searched)


def unwitnessed(evidence: str) -> CheckReport:
    """The report when a necessary condition seems to fail."""
    reason = f"{evidence} So it is almost surely not Mercer, but no witness shows it."
    return CheckReport("undecided", reason)


def negative_transform(dim: int, frequency: float, damping: float) -> CheckReport:
    """The refutation by a frequency."""
    witness = MercerWitness(dim=dim, frequency=frequency, damping=damping)
    reason = "A Mercer kernel's Fourier transform is nowhere negative (Bochner)."
    return CheckReport("refuted", reason, "positivity", witness)
