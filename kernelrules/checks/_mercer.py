"""The numerical search for a violation of Mercer's condition, for radial and window kernels."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ..kernels import RadialKernel
from ..kernels._base import KernelFailure
from . import _radial, _slices
from ._declarations import survey_radial
from ._directions import AFFORDABLE, CANCELS, RaySet, is_singular
from ._edge import too_sharp
from ._fourier import FAR_DIMENSIONS
from ._radial import (
    NONE_FOUND,
    ZERO,
    bounded,
    by_fourier,
    finite,
    first,
    pair,
    strongest,
    unwitnessed,
)
from ._ray import window_at
from ._reports import CheckReport, not_finite, not_positive, not_symmetric

#: Where a window is tried when no dimension is given.
_SMALL_DIMENSIONS = (1, 2, 3, 5)
#: The error in the order p of a norm, as it is fitted.
_ORDER_ERROR = 1e-6


def search(kernel: Any, dim: int | None) -> CheckReport:
    """Look for a witness in dimension ``dim``; with None, in any."""
    if isinstance(kernel, RadialKernel):
        return _radial.search(survey_radial(kernel), dim)
    if dim is None:
        return _window_in_any_dimension(kernel)
    return _window(RaySet(kernel, dim, both_ways=False), thorough=True)


def _window_in_any_dimension(kernel: Any) -> CheckReport:
    surveys, failures = [], []
    for dim in _SMALL_DIMENSIONS:
        try:
            survey = RaySet(kernel, dim, both_ways=False)
            report = _window(survey, thorough=False)
        except KernelFailure as failure:  # A window may be written for one dimension.
            failures.append(failure)
            continue
        if not report.ok:
            return report
        surveys.append(survey)
    if not surveys:
        raise failures[0].advised("Pass the dim that it is written for.") from failures[0]
    dims = [survey.dim for survey in surveys]
    if (beyond := _in_higher_dimensions(surveys[-1])) is not None:
        return beyond
    reason = f"{NONE_FOUND} This says nothing of other dimensions than {dims}: pass dim."
    return replace(report, reason=reason, searched=f"dimensions {dims} only; {report.searched}")


def _in_higher_dimensions(survey: RaySet) -> CheckReport | None:
    """The doubts about a window that stays one radial kernel as the dimension grows."""
    ray, random = survey.axes[0], np.random.default_rng(0)
    r = ray.widths[0] * np.geomspace(1e-2, 1e2, 256)

    def is_radial(dim: int) -> bool:
        U = random.normal(size=(len(r), dim))
        with suppress(KernelFailure):
            values = window_at(survey.kernel, U * (r / np.linalg.norm(U, axis=1))[:, None])
            return bool(np.abs(values - ray(r)).max() <= 100 * ray.rounding * ray.height)
        return False

    if not ray.height or not is_radial(2 * survey.dim):
        return None
    report = by_fourier(ray, None)
    if report.ok or not is_radial(getattr(report.witness, "dim", None) or FAR_DIMENSIONS[-1]):
        return None
    return replace(report, searched=ray.searched() + report.searched)


def _window(survey: RaySet, *, thorough: bool) -> CheckReport:
    report = first(_tests_of_a_window(survey, thorough))
    points = getattr(report.witness, "points", None)
    if points is not None and survey.doubts(points[1] - points[0]):
        report = CANCELS
    return replace(report, searched=survey.searched() + report.searched)


def _tests_of_a_window(survey: RaySet, thorough: bool) -> Iterator[CheckReport | None]:
    yield from (finite(ray, survey.dim) for ray, _ in survey.distinct)
    yield _symmetric(survey)
    yield from (bounded(ray, survey.dim) for ray, _ in survey.distinct)
    yield None if survey.height else ZERO
    yield _by_points(survey, _slices.on_rays(survey))
    # A radial kernel or a product is settled by one-dimensional integrals.
    settled = _as_radial(survey, range(survey.dim))
    if settled is None and survey.is_a_product():
        settled = _on_subspaces(survey, survey.groups)
    if settled is not None and (settled.ok or getattr(settled.witness, "points", None) is not None):
        yield settled
    yield _by_points(survey, _slices.along_axes(survey))
    yield settled
    # A Mercer kernel is Mercer on every subspace. Among many features, a small one is quick to fit.
    span = min(int(np.clip(np.sqrt(5e4 / survey.dim), 4, 24)), survey.dim - 1)
    subspaces = survey.groups or [list(range(span))] * (survey.dim <= AFFORDABLE)
    within = _on_subspaces(survey, [columns for columns in subspaces if len(columns) > 1])
    yield within if within.verdict == "refuted" else None
    yield _by_points(survey, _slices.across_axes(survey, thorough))
    yield _slices.at_lowest_frequencies(survey)
    yield None if within.ok else within
    yield _as_norm(survey)
    if thorough and (found := strongest(_slices.oversized(survey), survey.height)):
        reason = (
            f"A lattice of {len(found.points):,} points gives cᵀGc = {found.value:.3g}, so it is "
            "almost surely not Mercer, but no set small enough to be a witness shows it."
        )
        yield CheckReport("undecided", reason)
    searched = "; lattices on those lines and in slices through the origin"
    searched += ", fewer than usual since K calls special functions" * bool(survey.special_calls)
    yield CheckReport("passed", NONE_FOUND, searched=searched)


def _by_points(survey: RaySet, violations: Iterator[Any]) -> CheckReport | None:
    found = strongest(violations, survey.height)
    return not_positive(found.points, found.coefficients, found.value) if found else None


def _symmetric(survey: RaySet) -> CheckReport | None:
    """Refute unless K(u) and K(-u) are finite and equal."""
    batches = [survey.cloud]
    for ray, _ in survey.rays:
        near = (ray.r > 1e-3 * min(ray.widths)) & (ray.r < 1e2 * max(ray.widths))
        batches.append(ray.point(ray.r[near][:: 1 + survey.dim // 100], survey.dim))
    points = np.concatenate(batches)
    forward, backward = window_at(survey.kernel, points), window_at(survey.kernel, -points)
    for sign, values in ((1, forward), (-1, backward)):
        bad = np.flatnonzero(~np.isfinite(values[: len(survey.cloud)]))
        if len(bad):
            return not_finite(pair(sign * points[bad[0]]), values[bad[0]])
    gap = np.nan_to_num(np.abs(forward - backward), nan=0, posinf=0)
    at = gap.argmax()
    if gap[at] > (1e-10 + 100 * survey.noise) * survey.height:
        return not_symmetric(pair(points[at]), forward[at], backward[at])
    return None


def _as_radial(survey: RaySet, columns: Sequence[int]) -> CheckReport | None:
    """The Fourier test on these axes, if a linear map makes K radial there."""
    form = survey.quadratic_form(columns)
    if form is None or is_singular(form):
        return None
    report = by_fourier(survey.along(columns[0]), len(columns))
    witness: Any = report.witness
    if witness and witness.points is not None:
        points = np.linalg.solve(np.linalg.cholesky(form).T, witness.points.T).T
        return replace(report, witness=replace(witness, points=survey.spread(points, columns)))
    if not report.ok and len(columns) < survey.dim:
        report = replace(report, reason=f"Take K on the axes {list(columns)}. {report.reason}")
    if witness and not np.allclose(form, np.eye(len(columns))):
        reason = (
            " K is a linear image of the radial kernel along its first axis, which has this dip."
        )
        return replace(report, reason=report.reason + reason)
    return report


def _on_subspaces(survey: RaySet, subspaces: list[list[int]]) -> CheckReport:
    """The worst of the Fourier tests on these sets of axes. If K is a product, that settles it."""
    reason = f"{NONE_FOUND} It is a product of radial factors, and no transform was negative."
    worst = CheckReport("passed", reason, searched="; points and Fourier transforms of each factor")
    # Rays with the same values share one survey.
    unlike = {(id(survey.along(axes[0]).f), len(axes)): axes for axes in reversed(subspaces)}
    for columns in sorted(unlike.values()):
        report = _as_radial(survey, columns)
        if report is not None and not report.ok:
            worst = report
            if report.witness:
                break
    return worst


def _as_norm(survey: RaySet) -> CheckReport | None:
    """Necessary conditions on a function of ‖u‖ₚ, whose witnesses can take millions of points."""
    p, dim = survey.norm_order() or (2, 0)
    if p > 2 + _ORDER_ERROR and dim > 2:
        return unwitnessed(
            f"It is a function of ‖u‖ₚ with p = {p:.7g}. For p > 2, in three dimensions or more, "
            "only a constant one is Mercer (Koldobsky, Zastavnyi)."
        )
    # In a plane, the largest coordinate is ‖u‖₁ turned by 45°.
    taxicab = abs(p - 1) < _ORDER_ERROR or p > 1 / _ORDER_ERROR
    edge = taxicab and too_sharp(survey.axes[0], dim, taxicab=True)
    return unwitnessed(edge.evidence) if edge else None
