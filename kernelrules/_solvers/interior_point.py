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

from .._engine.threads import checkpoint, progress_bar
from .._typing import Floats
from .features import Curvature, Features
from .shards import Shards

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
    give: Floats
    sums: tuple[Floats, float, float, float, float]


@dataclass(frozen=True)
class _Move:
    """A direction from a point, and how far it can be followed."""

    point: Point
    changes: Floats
    longest: float
    #: A predictor's effect on the barrier, and on the corrector's right-hand side.
    sums: tuple[float, float, Floats]


class PathEnd(NamedTuple):
    """The best point that `follow_path` reached. The gap is relative to the primal objective."""

    coef: Floats
    objective: float
    gap: float
    n_iter: int
    points: Shards


def follow_path(
    shards: Shards,
    width: int,
    targets: Floats,
    *,
    tol: float,
    max_iter: int,
    margin_scale: float = 1.0,
    sample_rows: float = np.inf,
    progress: str | None = None,
) -> PathEnd:
    """Solve the problem in shards of `DualRows`, to a relative duality gap of ``tol``.

    ``margin_scale`` is the size expected of a margin. Each shard estimates its part of a step's
    matrix from ``sample_rows`` rows.
    """
    n_penalised = width - len(targets)
    penalised = (np.arange(width) < n_penalised).astype(float)
    held = np.concatenate([np.zeros(n_penalised), targets])
    coef = np.zeros(width)
    points = shards.map(_start, margin_scale)
    best, least_excess, infeasibility, idle = None, np.inf, 1.0, 0
    with progress_bar(progress, unit="step") as bar:
        for n_iter in range(max_iter + 1):
            checkpoint()
            sums, loss, slack, barrier, mass = points.total(attrgetter("sums"))
            residual = sums[:, 0] - held - penalised * coef
            objective = (penalised * coef) @ coef / 2 + loss + held @ coef
            intercept_sizes = np.maximum(np.abs(coef[n_penalised:]), margin_scale)
            excess = slack + (penalised * residual) @ residual / 2
            excess += np.abs(residual[n_penalised:]) @ intercept_sizes
            if best is None:
                negligible = 1e-14 * barrier  # Stands in for an optimum of zero.
            gap = excess / max(abs(objective), negligible)
            # In exact arithmetic the residual would be gone, and the excess below the barrier.
            stuck = infeasibility < 1e-9 and barrier < excess / 10 and excess > 0.9 * least_excess
            idle = idle + 1 if stuck else 0
            if best is None or excess < least_excess:
                best, least_excess = PathEnd(coef, objective, gap, n_iter, points), excess
            if best.gap <= tol or n_iter == max_iter or idle == _PATIENCE:
                break

            hessian = Curvature(points.total(_gram, sample_rows), penalised)
            pull = residual - sums[:, 1]
            predictors = points.map(_predict, hessian.solve(pull))
            slope, bend, corrections = predictors.total(attrgetter("sums"))
            length = min(1, *predictors.collect(attrgetter("longest")))
            reached = max(barrier + length * slope + length**2 * bend, 0)
            centre = (reached / barrier) ** 3 * barrier / (2 * mass)
            change = hessian.solve(pull + corrections @ [centre, 1])
            moves = predictors.map(_correct, change, centre)
            length = min(1, _CAUTION * min(moves.collect(attrgetter("longest"))))
            infeasibility *= 1 - length
            coef = coef + length * change
            points = moves.map(_advance, length, coef)
            bar.set_postfix_str(f"gap {gap:.1e}", refresh=False)
            bar.update()
    assert best is not None
    return best._replace(n_iter=n_iter)


def _start(rows: DualRows, margin_scale: float) -> Point:
    variables = np.full((4, len(rows.upper)), 0.5)
    variables[SURPLUS:] = np.maximum([rows.linear, -rows.linear], 0) + margin_scale
    return _visit(rows, variables, np.zeros(rows.features.width))


def _visit(rows: DualRows, variables: Floats, coef: Floats) -> Point:
    share, room, surplus, shortfall = variables
    give = 1 / (surplus / share + shortfall / room)
    signed = rows.signs * rows.upper
    margins = np.empty(len(share))

    def respond(part: slice, scores: Floats) -> Floats:
        margins[part] = rows.signs[part] * scores + rows.linear[part]
        return (signed[part] * [share[part], give[part] * margins[part]]).T

    pulls = rows.features.sweep(coef, respond)
    loss = np.maximum(-margins, 0)
    slack = rows.upper @ (share * np.maximum(margins, 0) + room * loss)
    barrier = rows.upper @ (share * surplus + room * shortfall)
    sums = pulls, float(rows.upper @ loss), float(slack), float(barrier), float(rows.upper.sum())
    return Point(rows, variables, margins, give, sums)


def _gram(point: Point, sample_rows: float) -> Floats:
    return point.rows.features.gram(point.rows.upper * point.give, sample_rows)


def _predict(point: Point, change: Floats) -> _Move:
    return _move(point, change, np.zeros((2, len(point.give))), for_corrector=True)


def _correct(predictor: _Move, change: Floats, centre: float) -> _Move:
    aims = centre - predictor.changes[:SURPLUS] * predictor.changes[SURPLUS:]
    return _move(predictor.point, change, aims, for_corrector=False)


def _move(point: Point, change: Floats, aims: Floats, for_corrector: bool) -> _Move:
    """Newton's direction to the ``aims`` for each bound's distance times its multiplier."""
    rows, variables = point.rows, point.variables
    changes = np.empty_like(variables)

    def respond(part: slice, scores: Floats) -> Floats:
        distances, multipliers = variables[:SURPLUS, part], variables[SURPLUS:, part]
        wanted = aims[:, part] / distances
        margins = point.margins[part] + rows.signs[part] * scores
        step = point.give[part] * (wanted[SHARE] - wanted[ROOM] - margins)
        changes[SHARE, part], changes[ROOM, part] = step, -step
        relative = changes[:SURPLUS, part] / distances
        changes[SURPLUS:, part] = wanted - multipliers * (1 + relative)
        if not for_corrector:
            return np.empty((len(scores), 0))
        terms = np.array([1 / distances, -relative * changes[SURPLUS:, part]])
        net = terms[:, SHARE] - terms[:, ROOM]
        return (net * (rows.signs[part] * rows.upper[part] * point.give[part])).T

    corrections = rows.features.sweep(change, respond)
    longest = 1 / max(-(changes / variables).min(initial=0), 1e-300)
    slope = np.einsum("ki,ki,i", variables[:SURPLUS], variables[SURPLUS:], -rows.upper)
    bend = np.einsum("ki,ki,i", changes[:SURPLUS], changes[SURPLUS:], rows.upper)
    return _Move(point, changes, longest, (slope, bend, corrections))


def _advance(move: _Move, length: float, coef: Floats) -> Point:
    return _visit(move.point.rows, move.point.variables + length * move.changes, coef)
