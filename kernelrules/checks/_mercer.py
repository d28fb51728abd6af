"""The numerical search for a violation of Mercer's condition, for radial and window kernels."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from .._data.typing import Floats
from ..kernels import RadialKernel
from ..kernels._base import KernelFailure
from ._declarations import survey_radial
from ._directions import AFFORDABLE, CANCELS, RaySet, is_singular
from ._fourier import HIGHEST_DIMENSION, Dip, Transforms, looks_like_a_gaussian_mixture
from ._lattice import Lattices, Violation
from ._ray import Ray, peaks, window_at
from ._reports import CheckReport, MercerWitness, embed, not_finite, not_positive, not_symmetric

#: A kernel refuted in one dimension is refuted in all higher ones, and most clearly in a low one.
_LADDER = (3, 5, 8, 13, 24, 48)
#: For each dimension of a window's slice, the sides of the lattices tried in it.
_SIDES = {2: (10, 32), 3: (5, 12), 4: (6,), 5: (4,), 6: (3,), 8: (2,)}
#: About this many coordinates go into the lattices of one window.
_BUDGET = 4e7
_ZERO = CheckReport("passed", "K is zero wherever it was evaluated.")
_NONE_FOUND = "No Gram matrix was found that is not symmetric and positive semi-definite."


def search(kernel: Any, dim: int | None) -> CheckReport:
    """Look for a witness in dimension ``dim``; with None, in any."""
    if isinstance(kernel, RadialKernel):
        ray = survey_radial(kernel)
        report = _first(step(ray, dim) for step in (_finite, _bounded, _radial))
        return replace(report, searched=ray.searched() + report.searched)
    if dim is not None:
        return _window(kernel, dim)
    reports, failures = {}, []
    for small in (1, 2, 3):
        try:
            reports[small] = report = _window(kernel, small)
        except KernelFailure as failure:  # A window may be written for one dimension.
            failures.append(failure)
            continue
        if not report.ok:
            return report
    if not reports:
        raise failures[0].advised("Pass the dim that it is written for.") from failures[0]
    return replace(report, searched=f"dimensions {list(reports)} only; {report.searched}")


def _first(reports: Iterable[CheckReport | None]) -> Any:
    """The first report, if any. ``or`` would skip a refutation, which is false."""
    return next((report for report in reports if report is not None), None)


def _pair(point: Floats) -> Floats:
    """Two points x and y with x - y = ``point``."""
    return np.stack([point, np.zeros_like(point)])


def _finite(ray: Ray, dim: int | None) -> CheckReport | None:
    if ray.fault is None:
        return None
    return not_finite(_pair(ray.point(ray.fault, dim)), ray.raw([ray.fault])[0])


def _bounded(ray: Ray, dim: int | None) -> CheckReport | None:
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
        beside = np.abs(ray(ray.r[at] * (1 + 1e-4 * np.linspace(-1, 1, 12)))) - ray.origin
        if np.count_nonzero(beside > 0.5 * excess[at]) >= (
            6 if excess[at] > 0.01 * size[at] else 12
        ):
            c = np.array([1, -1 if ray.f[at] > 0 else 1]) / np.sqrt(2)
            return not_positive(_pair(ray.point(ray.r[at], dim)), c, -excess[at])
    return None


def _strongest(found: Iterable[Violation | None], height: float) -> Violation | None:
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
    noise = max(noise, ray.noise)
    return Lattices(lambda at: ray.trusted(np.linalg.norm(at, axis=1)), dim, ray.height, noise)


def _on_a_line(ray: Ray, effort: float) -> Iterator[Violation | None]:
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
        while step > 1e-9 * place:
            near = place + step * np.arange(-16, 17)
            place = near[np.abs(np.diff(ray(near), 4)).argmax() + 2]
            yield place, step
            step /= 4


def _near_dip(ray: Ray, dim: int, dip: Dip) -> Iterator[Violation | None]:
    """Lattices fine enough to carry the negative frequency."""
    lattices = _lattices(ray, dim)
    spacings = np.pi / max(dip.frequency, 0.1 / max(ray.widths)) * np.geomspace(0.15, 1.5, 40)
    # A lattice that is coarse against the kernel folds high frequencies onto a low dip.
    finer = _ladder(ray.widths, 0.1, 10, 6)
    spacings = np.append(spacings, finer[finer < spacings[0]])
    for side in (256, 2048) if dim == 1 else (8, 16, 32, 64):
        yield lattices.waves(side, spacings)


def _radial(ray: Ray, dim: int | None) -> CheckReport:
    if not ray.height:
        return _ZERO
    found = _strongest(_on_a_line(ray, 1), ray.height)
    if found:
        return not_positive(embed(found.points, dim), found.coefficients, found.value)
    return _by_fourier(ray, dim)


def _by_fourier(ray: Ray, dim: int | None) -> CheckReport:
    """The verdict on a radial kernel that no points on a line refute."""
    transforms = Transforms(ray)
    low = min(dim or 2, 2)
    if dip := transforms.dip(low, thorough=low == dim):
        if found := _strongest(_near_dip(ray, low, dip), ray.height):
            return not_positive(embed(found.points, dim), found.coefficients, found.value)
        if dim == low:
            reason = (
                f"Its Fourier transform is slightly negative at the frequency {dip.frequency:.6g}, "
                "so it is probably not Mercer, but no set of a few thousand points shows it."
            )
            return CheckReport("undecided", reason)
    top = min(dim or HIGHEST_DIMENSION, HIGHEST_DIMENSION)
    mixture = top > 2 and not dip and looks_like_a_gaussian_mixture(ray)
    ladder = [step for step in _LADDER[: 1 if mixture else None] if step < top]
    ladder += [top] if top > 2 else []
    for step in ladder:
        if high := transforms.dip(step, thorough=step in (3, top)):
            witness = MercerWitness(dim=step, frequency=high.frequency, damping=high.damping)
            reason = "A Mercer kernel's Fourier transform is nowhere negative (Bochner)."
            return CheckReport("refuted", reason, "positivity", witness)
    searched = f"; points on a line; Fourier transforms in dimensions {[low, *ladder]}"
    if mixture:
        reason = f"{_NONE_FOUND} It looks like a mixture of Gaussians, Mercer in every dimension."
        return CheckReport("passed", reason, searched=searched)
    if dim == top and not dip:
        reason = f"{_NONE_FOUND} Its Fourier transform was nowhere negative."
        return CheckReport("passed", reason, searched=searched)
    reason = (
        "No witness was found, but it does not look like a mixture of Gaussians, so it probably "
        "fails in some dimension. The Fourier test was clear only up to dimension "
        f"{1 if dip else top}."
    )
    return CheckReport("undecided", reason, searched=searched)


def _window(kernel: Any, dim: int) -> CheckReport:
    star = RaySet(kernel, dim, both_ways=False)
    report = _first(_tests_of_a_window(star))
    points = getattr(report.witness, "points", None)
    if points is not None and star.doubts(points[1] - points[0]):
        report = CANCELS
    return replace(report, searched=star.searched() + report.searched)


def _tests_of_a_window(star: RaySet) -> Iterator[CheckReport | None]:
    yield from (_finite(ray, star.dim) for ray, _ in star.distinct)
    yield _symmetric(star)
    yield from (_bounded(ray, star.dim) for ray, _ in star.distinct)
    yield _positive(star)


def _symmetric(star: RaySet) -> CheckReport | None:
    """Refute unless K(u) and K(-u) are finite and equal."""
    batches = [star.cloud]
    for ray, _ in star.rays:
        near = (ray.r > 1e-3 * min(ray.widths)) & (ray.r < 1e2 * max(ray.widths))
        batches.append(ray.point(ray.r[near][:: 1 + star.dim // 100], star.dim))
    points = np.concatenate(batches)
    forward, backward = window_at(star.kernel, points), window_at(star.kernel, -points)
    for sign, values in ((1, forward), (-1, backward)):
        bad = np.flatnonzero(~np.isfinite(values[: len(star.cloud)]))
        if len(bad):
            return not_finite(_pair(sign * points[bad[0]]), values[bad[0]])
    gap = np.nan_to_num(np.abs(forward - backward), nan=0, posinf=0)
    at = gap.argmax()
    if gap[at] > (1e-10 + 100 * star.noise) * star.height:
        return not_symmetric(_pair(points[at]), forward[at], backward[at])
    return None


def _positive(star: RaySet) -> CheckReport:
    if not star.height:
        return _ZERO
    if found := _strongest(_in_slices(star), star.height):
        return not_positive(found.points, found.coefficients, found.value)
    searched = "; lattices on those lines and in slices through the origin"
    if (report := _as_radial(star, star.dim)) is not None:
        return report
    # A Mercer kernel is Mercer on every subspace, and a small one is quicker to fit.
    span = int(np.clip(np.sqrt(5e4 / star.dim), 4, 24))
    report = _as_radial(star, span) if span < star.dim <= AFFORDABLE else None
    if report is not None and report.verdict == "refuted":
        return report
    return CheckReport("passed", _NONE_FOUND, searched=searched)


def _as_radial(star: RaySet, span: int) -> CheckReport | None:
    """The Fourier test on the first ``span`` axes, if a linear map makes K radial there."""
    form = star.quadratic_form(span)
    if form is None or is_singular(form):
        return None
    report = _by_fourier(star.axes[0], span)
    witness: Any = report.witness
    if witness and witness.points is not None:
        points = np.linalg.solve(np.linalg.cholesky(form).T, witness.points.T).T
        return replace(report, witness=replace(witness, points=embed(points, star.dim)))
    if witness and not np.allclose(form, np.eye(span)):
        reason = (
            " K is a linear image of the radial kernel along its first axis, which has this dip."
        )
        return replace(report, reason=report.reason + reason)
    return report


def _in_slices(star: RaySet) -> Iterator[Violation | None]:
    """Lattices on each ray, then in the subspaces that the axes and the generic rays span."""
    rays = [ray for ray, _ in star.distinct if ray.height]
    for ray in rays:
        effort = 1 if star.dim == 1 else 0.5 if star.dim <= 16 else 0.25
        for line in filter(None, _on_a_line(ray, effort)):
            yield line._replace(points=ray.point(line.points[:, 0], None))
    generic = [ray for ray, span in star.rays if span == star.dim > 2]
    planes = [star.axes[i : i + 2] for i in range(1, len(star.axes) - 1, 2)]
    slices = [star.axes[:size] for size in _SIDES if size <= len(star.axes)]
    slices += planes + ([generic[:2]] if generic else [])
    for spanning in slices:
        basis = np.array([ray.point(ray.widths[0], None) for ray in spanning])
        lattices = Lattices(
            lambda at, basis=basis: window_at(star.kernel, at, basis),  # type: ignore[misc]
            len(basis),
            star.height,
            star.noise,
        )
        for side in _SIDES[len(basis)]:
            cost = (2 * side - 1) ** len(basis) * (star.dim + 12)
            count = int(min(_BUDGET / len(slices) / 2 / cost, 40))
            spacings = np.geomspace(0.3 / side, 2.1, count if count >= 4 else 0)
            # exp(-‖u‖) is Mercer in a plane for any norm, so it takes three axes to tell.
            if count < 4 and len(basis) == 3 and star.dim <= AFFORDABLE:
                spacings = np.array([1.5 / side])
            if found := lattices.waves(side, spacings):
                yield found._replace(points=found.points @ basis)
