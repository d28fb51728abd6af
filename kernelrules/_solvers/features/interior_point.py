"""A primal-dual interior-point solver for support vector machines with explicit features.

With features zᵢ, signs yᵢ and v = Σ αᵢyᵢzᵢ, the dual problem is to minimise ½‖v‖² + pᵀα over
0 ≤ α ≤ upper, where v's last entries are not in the norm but are held at given targets. Its
primal has the coefficients w, whose last entries are intercepts, and the loss Σ upperᵢ·max(0, -gᵢ)
in the margins gᵢ = yᵢzᵢᵀw + pᵢ.

A step is Mehrotra's predictor and corrector. Eliminating each row's variables leaves a system of
the size of w, made of sums over rows, so it costs O(n·d²) whatever the features' scales. Each
row's barrier is weighted by its upper bound, so a row of weight 2 takes the path of two copies.
"""

from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from ..._data.typing import Floats
from ..._parallel.shards import Shards
from ..._parallel.threads import checkpoint
from .matrix import Curvature, Features

#: Steps without a better gap after which rounding is taken to have stopped the solver.
_PATIENCE = 5
#: How much of the way to the boundary a step goes.
_CAUTION = 0.995

# The rows of a shard's variables. The share is α / upper. The room is 1 minus that, kept apart
# to keep its digits. The other two are their multipliers, whose difference is the margin.
SHARE, ROOM, SURPLUS, SHORTFALL = range(4)


@dataclass(frozen=True)
class DualRows:
    """One shard of the problem. Every upper bound is positive."""

    features: Features
    signs: Floats
    linear: Floats
    upper: Floats


@dataclass(frozen=True)
class Point:
    """A shard's place on the path."""

    rows: DualRows
    variables: Floats
    margins: Floats
    #: How far each row's share moves for a unit change in its margin.
    inverse_barrier: Floats
    sums: tuple[Floats, float, float, float, float]


@dataclass(frozen=True)
class _Move:
    """A direction from a point, and how far it can be followed."""

    point: Point
    changes: Floats
    longest: float
    #: The barrier's second-order change, and a predictor's terms for the corrector.
    sums: tuple[float, Floats]


class PathEnd(NamedTuple):
    """The best point that `follow_path` reached. The gap is relative to the primal objective."""

    coef: Floats
    gap: float
    n_iter: int
    points: Shards
    #: The dual objective there, which the optimum is not below.
    lower: float


def follow_path(
    shards: Shards,
    width: int,
    targets: Floats,
    *,
    tol: float,
    max_iter: int,
    margin_scale: float = 1.0,
    negligible: float | None = None,
    least_doubts: Floats | None = None,
    start: Floats | None = None,
) -> PathEnd:
    """Solve the problem in shards of `DualRows`, to a relative duality gap of ``tol``.

    ``margin_scale`` is the size expected of a margin, and ``start`` the first share of the
    negative and the positive rows. The gap is relative to at least ``negligible``. A coefficient
    is taken to be off by no more than its own size, or its entry in ``least_doubts``.
    """
    n_penalised = width - len(targets)
    penalised = (np.arange(width) < n_penalised).astype(float)
    held = np.concatenate([np.zeros(n_penalised), targets])
    coef = np.zeros(width)
    if least_doubts is None:
        least_doubts = np.where(penalised, np.inf, margin_scale)
    points = shards.map(_start, margin_scale, start)
    best, least_excess, infeasibility, idle = None, np.inf, 1.0, 0
    for n_iter in range(max_iter + 1):
        checkpoint()
        sums, loss, slack, barrier, mass = points.total(attrgetter("sums"))
        residual = sums[:, 0] - held - penalised * coef
        objective = (penalised * coef) @ coef / 2 + loss + held @ coef
        if negligible is None:
            negligible = 1e-100 * barrier
        size = max(abs(objective), negligible)
        # The primal objective less the dual one, in terms that do not cancel.
        excess = slack + (penalised * residual) @ residual / 2
        # A huge feature's residual is all rounding, but once the barrier is low its
        # coefficient has little way to go.
        misses, doubts = np.abs(residual), np.maximum(np.abs(coef), least_doubts)
        near = slack + (penalised * misses) @ np.minimum(misses / 2, doubts)
        excess = min(excess, max(near, barrier))
        # A missed target costs as much as its intercept is off, which shrinks like √gap.
        missed = misses[n_penalised:] @ doubts[n_penalised:]
        excess += missed * min(1, 100 * np.sqrt(excess / size))
        gap = float(excess / size)
        # In exact arithmetic the residual would be gone, and the excess below the barrier.
        shrunk = infeasibility < 1e-9 and barrier < excess / 10
        idle = idle + 1 if shrunk and excess > 0.9 * least_excess else 0
        if best is None or excess < least_excess:
            best, least_excess = PathEnd(coef, gap, n_iter, points, objective - excess), excess
        if best.gap <= tol or n_iter == max_iter or idle == _PATIENCE or barrier < 1e-30 * size:
            break
        points, coef, length = _step(points, coef, penalised, residual, sums[:, 1], barrier, mass)
        infeasibility *= 1 - length
    assert best is not None
    return best._replace(n_iter=n_iter)


def _step(
    points: Shards,
    coef: Floats,
    penalised: Floats,
    residual: Floats,
    margin_pull: Floats,
    barrier: float,
    mass: float,
) -> tuple[Shards, Floats, float]:
    """The next points and coefficients, and the part of a full step that leads there."""
    hessian = Curvature(points.total(_gram), penalised)
    change = hessian.solve(residual - margin_pull)
    moves = points.map(_predict, change)
    bend, pulls = moves.total(attrgetter("sums"))
    length = min(1, *moves.collect(attrgetter("longest")))
    reached = max((1 - length) * barrier + length**2 * bend, 0)
    centre = min(reached / barrier, 1) ** 3 * barrier / (2 * mass)

    # The corrector also makes up what the predictor missed through rounding.
    missed = residual + pulls[:, 2] - penalised * change
    change = change + hessian.solve(missed + pulls[:, :2] @ [centre, 1])
    moves = moves.map(_correct, change, centre)
    length = min(1, _CAUTION * min(moves.collect(attrgetter("longest"))))
    coef = coef + length * change
    return moves.map(_advance, length, coef), coef, length


def _start(rows: DualRows, margin_scale: float, start: Floats | None) -> Point:
    variables = np.full((4, len(rows.upper)), 0.5)
    if start is None:
        variables[SURPLUS:] = np.maximum([rows.linear, -rows.linear], 0) + margin_scale
    else:
        variables[SHARE] = start[(rows.signs > 0).astype(np.intp)]
        variables[ROOM] = 1 - variables[SHARE]
        variables[SURPLUS:] = 0.1 * margin_scale / variables[:SURPLUS]
    return _visit(rows, variables, np.zeros(rows.features.width))


def _visit(rows: DualRows, variables: Floats, coef: Floats) -> Point:
    share, room, surplus, shortfall = variables
    inverse_barrier = 1 / (surplus / share + shortfall / room)
    signed = rows.signs * rows.upper
    margins = np.empty(len(share))

    def respond(part: slice, scores: Floats) -> Floats:
        margins[part] = rows.signs[part] * scores + rows.linear[part]
        return (signed[part] * [share[part], inverse_barrier[part] * margins[part]]).T

    pulls = rows.features.sweep(coef, respond)
    loss = np.maximum(-margins, 0)
    slack = rows.upper @ (share * np.maximum(margins, 0) + room * loss)
    barrier = rows.upper @ (share * surplus + room * shortfall)
    sums = pulls, float(rows.upper @ loss), float(slack), float(barrier), float(rows.upper.sum())
    return Point(rows, variables, margins, inverse_barrier, sums)


def _gram(point: Point) -> Floats:
    return point.rows.features.gram(point.rows.upper * point.inverse_barrier)


def _predict(point: Point, change: Floats) -> _Move:
    return _move(point, change, None, 0)


def _correct(predictor: _Move, change: Floats, centre: float) -> _Move:
    return _move(predictor.point, change, predictor.changes, centre)


def _move(point: Point, change: Floats, predicted: Floats | None, centre: float) -> _Move:
    """Newton's direction towards each bound's distance times its multiplier being ``centre``."""
    rows, variables = point.rows, point.variables
    changes = np.empty_like(variables)
    falls = [1e-300]

    def respond(part: slice, scores: Floats) -> Floats:
        distances, multipliers = variables[:SURPLUS, part], variables[SURPLUS:, part]
        second_order = (
            0 if predicted is None else predicted[:SURPLUS, part] * predicted[SURPLUS:, part]
        )
        wanted = (centre - second_order) / distances
        margins = point.margins[part] + rows.signs[part] * scores
        step = point.inverse_barrier[part] * (wanted[SHARE] - wanted[ROOM] - margins)
        changes[SHARE, part], changes[ROOM, part] = step, -step
        relative = changes[:SURPLUS, part] / distances
        changes[SURPLUS:, part] = wanted - multipliers * (1 + relative)
        falls.append(-(changes[:, part] / variables[:, part]).min(initial=0))
        if predicted is not None:
            return np.empty((len(scores), 0))
        terms = np.array([1 / distances, -relative * changes[SURPLUS:, part]])
        columns = np.vstack(
            [(terms[:, SHARE] - terms[:, ROOM]) * point.inverse_barrier[part], step]
        )
        return (columns * (rows.signs[part] * rows.upper[part])).T

    pulls = rows.features.sweep(change, respond)
    bend = np.einsum("ki,ki,i", changes[:SURPLUS], changes[SURPLUS:], rows.upper)
    return _Move(point, changes, 1 / max(falls), (bend, pulls))


def _advance(move: _Move, length: float, coef: Floats) -> Point:
    variables = length * move.changes
    variables += move.point.variables
    return _visit(move.point.rows, variables, coef)
