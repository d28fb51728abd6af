"""Linear support vector classifiers, one class against the rest.

Coordinate descent gives a start where one process holds all features, and `lagrangian` goes on from
there or from zero. What that leaves unsolved, as features of huge or unlike sizes can, goes to the
interior-point method, which is slower but is not slowed by scales.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._data.typing import Floats
from ..._parallel.shards import LocalShards, map_blocks
from ..._parallel.threads import checkpoint, progress_bar
from .classification import LabelledRows, LinearFit, LinearProblem
from .coordinates import Descent
from .interior_point import SHARE, DualRows, Point, follow_path
from .lagrangian import End, solve_classes
from .margins import THREADED_VALUES, Margins, measure
from .matrix import ExplicitFeatures

#: Classes are solved side by side up to this many rows in all. Each keeps a dozen numbers a row.
_SIDE_BY_SIDE_ROWS = 2**21
#: Descent goes over all rows this many times, and visits near rows twice as often. After that its
#: gains cost more than Newton's.
_RUNS = 3
#: Or it may do this many multiply-adds, which is the time of the Python in ten Newton steps.
_FREE_WORK = 1e7
#: A visit's own cost, in multiply-adds.
_VISIT_WORK = 40
#: The weight of the intercept's constraint in a descent, over the rows' mean square.
_STIFFNESS = 0.1
#: From zero, the first bend runs from a score of -1 to one of 3.
_COLD_SOFTNESS = 4.0


def fit_hinge(
    problem: LinearProblem,
    *,
    tol: float,
    max_iter: int,
    n_threads: int,
    progress: str | None = None,
) -> LinearFit:
    """Minimise the hinge loss plus ½‖coef‖² for each class, to a relative gap of ``tol``."""
    shards, classes = problem.shards.map(_explicit), problem.scored_classes
    problem = problem._replace(shards=shards)
    # A cluster moves a shard to an idle worker when tasks queue for it, so it gets one at a time.
    if not isinstance(shards, LocalShards) or problem.n_rows * problem.width <= THREADED_VALUES:
        n_threads = 1
    warm = shards.collect(_is_held) == [True]
    size = max(1, _SIDE_BY_SIDE_ROWS // problem.n_rows)
    fits: dict[int, LinearFit] = {}
    with progress_bar(progress, unit="step") as bar:
        for first in range(0, len(classes), size):
            labels = classes[first : first + size]
            if warm:
                starts = shards.map(_descend, labels, tol, max_iter)
                ((coef, softness),) = starts.collect(_estimates)
                rows = starts.map(_rows)
                del starts
            else:
                coef = np.zeros((len(labels), problem.width))
                softness = np.full(len(labels), _COLD_SOFTNESS)
                rows = shards.map(_at_zero, labels)
            ends = solve_classes(
                problem,
                rows,
                labels,
                coef,
                softness,
                warm=warm,
                tol=tol,
                max_iter=max_iter,
                n_threads=n_threads,
                bar=bar,
            )
            del rows
            for end in ends:
                fits[end.label] = _finish(problem, end, tol, max_iter)
    coefs, n_iters, gaps = zip(*(fits[label] for label in classes), strict=True)
    return LinearFit(np.column_stack(coefs), max(1, *n_iters), max(gaps))


def _finish(problem: LinearProblem, end: End, tol: float, max_iter: int) -> LinearFit:
    totals = problem.class_totals
    sides = np.array([np.delete(totals, end.label).sum(), totals[end.label]])
    fit, ranges = LinearFit(end.coef, end.n_iter, end.gap), end.rows.collect(_line_range, end.line)
    if not end.gap <= tol:
        rows = problem.shards.map(_against_the_rest, end.label)
        start = sides.min() / sides / 2
        path = follow_path(
            rows, problem.width, np.zeros(1), tol=tol, max_iter=max_iter, start=start
        )
        if not end.gap < min(path.gap, 1):
            fit = LinearFit(path.coef, path.n_iter, path.gap)
            ranges = path.points.collect(_point_range)
    # With no row on the margin, a range of intercepts is optimal. Take its middle, like SVC.
    slopes, lows, highs = zip(*ranges, strict=True)
    if abs(sum(slopes)) <= 1e-12 * sides.min() and -np.inf < max(lows) <= min(highs) < np.inf:
        fit.coef[-1] += (max(lows) + min(highs)) / 2
    return fit


def _explicit(rows: LabelledRows) -> LabelledRows:
    return replace(rows, features=rows.features.explicit())


def _is_held(rows: LabelledRows) -> bool:
    return isinstance(rows.features, ExplicitFeatures)


def _signs(rows: LabelledRows, labels: range) -> Floats:
    return np.where(rows.labels == np.array(labels)[:, None], 1.0, -1.0)


def _at_zero(rows: LabelledRows, labels: range) -> Margins:
    signs, coef = _signs(rows, labels), np.zeros((len(labels), rows.features.width))
    return measure(rows.features, rows.weights, signs, np.full(signs.shape, 0.5), coef)


class _Start(NamedTuple):
    rows: Margins
    coef: Floats


def _descend(rows: LabelledRows, labels: range, tol: float, max_iter: int) -> _Start:
    """A rough solution, or on a small problem often a certain one."""
    features, signs = rows.features, _signs(rows, labels)
    assert isinstance(features, ExplicitFeatures)
    values, n_rows = features.values, features.n_rows
    mean = features.over_tiles(lambda part: values[part, :-1].sum(axis=0)) / n_rows
    along, squares = np.empty((2, n_rows))

    def centre(part: slice) -> float:
        tile = values[part, :-1] - mean
        along[part], squares[part] = tile @ mean, np.einsum("ij,ij->i", tile, tile)
        return float(squares[part].sum())

    stiffness = _STIFFNESS * features.over_tiles(centre) / n_rows or 1.0
    squares += stiffness
    free_visits = int(_FREE_WORK / (features.width + _VISIT_WORK))

    def solve(line: int) -> tuple[Floats, Floats]:
        descent = Descent(values, signs[line], rows.weights, mean, along, squares, stiffness)
        for n_runs in range(1, max_iter + 1):
            checkpoint()
            violation = descent.run(max(2 * n_rows, free_visits // 8), max_iter, tol / 1000)
            if violation <= tol / 100 or (n_runs >= _RUNS and descent.n_visits > free_visits):
                break
        return descent.result()

    shares, coef = map(
        np.array, zip(*map_blocks(solve, len(labels), features.n_threads), strict=True)
    )
    return _Start(measure(features, rows.weights, signs, shares, coef), coef)


def _rows(start: _Start) -> Margins:
    return start.rows


def _estimates(start: _Start) -> tuple[Floats, Floats]:
    """The coefficients, and a softness that covers most errors in the margins."""
    margins, shares = start.rows.margins, start.rows.shares
    wrong = shares != (margins < 0)
    squares = np.sum(margins**2, axis=1, where=wrong) / np.maximum(wrong.sum(axis=1), 1)
    return start.coef, np.maximum(3 * np.sqrt(squares), 1e-6)


def _against_the_rest(rows: LabelledRows, label: int) -> DualRows:
    signs = np.where(rows.labels == label, 1.0, -1.0)
    return DualRows(rows.features, signs, np.broadcast_to(-1.0, signs.shape), rows.weights)


def _line_range(rows: Margins, line: int) -> tuple[float, float, float]:
    return _flat_range(rows.signs[line], rows.upper, rows.margins[line], rows.shares[line])


def _point_range(point: Point) -> tuple[float, float, float]:
    return _flat_range(point.rows.signs, point.rows.upper, point.margins, point.variables[SHARE])


def _flat_range(
    signs: Floats, upper: Floats, margins: Floats, shares: Floats
) -> tuple[float, float, float]:
    """The loss's slope in the intercept at the rounded shares, and the moves that keep to them."""
    inside, shifts = shares > 0.5, -signs * margins
    caps = inside == (signs > 0)
    low, high = shifts[~caps].max(initial=-np.inf), shifts[caps].min(initial=np.inf)
    return float(signs[inside] @ upper[inside]), low, high
