"""Proofs for a radial kernel: read its profile as a formula, and cite the theorems that cover it.

`pieces` turns the traced steps into a normal form (`forms`) between each two break points. `signs`,
`bounds` and `series` say what is known of a form, which is all that `regularity` needs. `mercer`
takes the forms apart by `closure`, down to what `transforms` and `compact` know.
"""

from contextlib import suppress
from fractions import Fraction
from itertools import pairwise

import numpy as np

from ..._data.typing import Floats
from ..._formulas.expression import Expression
from ..._formulas.tracing import Untraceable
from ...kernels import RadialKernel
from ...kernels._reading import read_profile
from .._declarations import survey_radial
from .._ray import Ray
from .._reports import CheckReport
from . import mercer, numbers, regularity
from .attempts import Exhausted, NoProof, require, start_work
from .bounds import bounds
from .forms import Form
from .pieces import Piece, on_spans, pieces_of
from .text import formula

#: In widths: where the profile must be finite, though the survey would excuse an overflow.
_ORDINARY = np.geomspace(1.1e-3, 110, 32)
#: In widths: where the formula in real numbers is held against the floats of the profile.
_SAMPLE = np.array([0.0471, 0.613, 3.17, 1370])
#: The share of the height by which they may differ. It allows for a formula that cancels a little.
_MOST_ROUNDING = 1e-9
#: Radii a decade, with no declaration to check. Overflow, all that is left to find, is never thin.
_COARSE = 16
#: An interval stands for a value if it is this narrow, as a share of the value.
_NARROW = 1e-8
#: The last two are a constant beyond the range of its arithmetic, and hundreds of nested steps.
_FAILURES = Untraceable, NoProof, Exhausted, ArithmeticError, RecursionError


def prove(kernel: RadialKernel, condition: str, dim: int | None) -> CheckReport | None:
    """The report with a proof, or None. A false declaration is a ``ValueError``."""
    start_work()
    try:
        return _prove(kernel, condition, dim)
    except _FAILURES:
        return None


def near_breaks(kernel: RadialKernel, gaps: Floats) -> list[tuple[float, Floats]]:
    """Each break point b, and log |the form before it less the next| at each b·(1 - gap).

    The formula shows an edge that the profile's floats lose, in a sum or to underflow.
    """
    found = []
    start_work()
    with suppress(*_FAILURES):
        for before, after in pairwise(pieces_of(on_spans(read_profile(kernel)))[::2]):
            start_work()
            edge, step = after.span.low, before.form - after.form
            logs = [_log_size(step, edge * (1 - Fraction(gap))) for gap in gaps]
            found.append((float(edge), np.array(logs)))
    return found


def _log_size(form: Form, r: Fraction) -> float:
    low, high = bounds(form, r, r)
    known = low and high.is_finite() and abs(float(high / low) - 1) < _NARROW
    return float(abs(high).ln()) if known else np.nan


def _prove(kernel: RadialKernel, condition: str, dim: int | None) -> CheckReport:
    expression = read_profile(kernel)
    table = on_spans(expression)
    pieces, origin = pieces_of(table), float(expression(np.zeros(1))[0])
    require(np.isfinite(origin))
    radius = beta = None
    if condition == "mercer":
        notes = mercer.prove(expression, table, origin, dim)
        _require_no_cut(kernel, pieces)
        ray = _surveyed(kernel, expression, pieces)
    else:
        notes = regularity.prove(pieces, origin, dim or 0)
        ray = _surveyed(kernel, expression, pieces)
        widest = min(_half_width(ray), kernel._support())
        note, radius, beta = regularity.ball(pieces, origin, widest)
        notes.insert(-1, note)
    proof = " ".join([formula(pieces, origin), *dict.fromkeys(notes)])
    reason = "Theorems cover its formula, so there was no need to search."
    return CheckReport("passed", reason, radius=radius, beta=beta, proof=proof)


def _require_no_cut(kernel: RadialKernel, pieces: list[Piece]) -> None:
    """The engine takes K as zero beyond a declared support, which must change nothing."""
    if any(leaf._support() < np.inf for leaf in kernel._leaves()):  # type: ignore[attr-defined]
        cut = pieces_of(on_spans(read_profile(kernel, cut=True)))
        require(len(cut) == len(pieces))
        for one, other in zip(cut[::2], pieces[::2], strict=True):
            require(one.form == other.form and numbers.is_close(one.span.low, other.span.low))


def _surveyed(kernel: RadialKernel, expression: Expression, pieces: list[Piece]) -> Ray:
    """The survey, if the profile's floats are finite and follow its formula."""
    declares = kernel.decreasing or kernel._support() < np.inf
    declares = declares or kernel.log_profile is not None or kernel._compiled() is not None
    ray = survey_radial(kernel) if declares else Ray(kernel, density=_COARSE)
    require(ray.fault is None and np.isfinite(ray.raw(_ORDINARY * ray.widths[0])).all())
    radii = np.clip(_SAMPLE * ray.widths[0], ray.r[0], ray.r[-1])
    radii = np.append(radii, _where_floats_turn(expression, ray))
    for r, value in zip(map(Fraction, radii), ray.raw(radii), strict=True):
        form = next(form for span, form in reversed(pieces[::2]) if span.low < r)
        low, high = map(float, bounds(form, r, r))
        require(low - _MOST_ROUNDING * ray.height <= value <= high + _MOST_ROUNDING * ray.height)
    return ray


def _where_floats_turn(expression: Expression, ray: Ray) -> Floats:
    """The radii on both sides of each place where K moves as a step underflows, overflows or flips.

    In real numbers exp(-r) > 0 is always true, and exp(-50·r)^(1/50) never ends.
    """
    r, f = (values[:: ray.density // _COARSE] for values in (ray.r, ray.f))
    steps = np.array([np.broadcast_to(values, r.shape) for values in expression.values(r)])
    turns = (np.diff(steps == 0) | np.diff(np.isfinite(steps))).any(axis=0)
    rounding = _MOST_ROUNDING * ray.height
    require((np.abs(steps[-1] - f) <= rounding).all())
    at = np.flatnonzero(turns & (np.abs(np.diff(f)) > rounding))
    return np.union1d(r[at], r[at + 1])


def _half_width(ray: Ray) -> float:
    """The last radius before K has fallen by half."""
    count = np.count_nonzero(np.minimum.accumulate(ray.f) >= min(ray.origin, ray.f[0]) / 2)
    return float(ray.r[max(int(count) - 1, 0)])
