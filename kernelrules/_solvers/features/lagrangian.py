"""Linear support vector classifiers by the method of multipliers, with Newton steps.

The hinge's corner is replaced by a bend of some softness, placed by each row's multiplier. Only the
rows in the bend give the loss any curvature, so a Newton system is a sum over few rows, and has no
more unknowns than there are of those. Once the smoothed problem is nearly solved, its multipliers
place the next bend, which is sharper. Rows far from the margin are set aside between reviews, and
only a review of all rows can end a fit: it measures the true problem's duality gap.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..._data.typing import Floats, Indices
from ..._parallel.shards import Shards, map_blocks
from ..._parallel.threads import checkpoint
from . import margins
from .classification import LinearProblem
from .margins import LONGEST, Bend, Smoothing
from .matrix import Curvature

#: Each bend is this many times sharper than the last. From 2 to 5 the steps are about as many.
_SHARPENING = 3
#: The bend moves on when the gradient's part of the gap is within this many times the rows' part.
_NEARLY = 10
#: A bend sharper than this is lost in the margins' rounding.
_SHARPEST = 1e-14
#: Steps between reviews.
_STRETCH = 4
#: Steps without a lower gap after which a class is given up.
_PATIENCE = 40
#: A Hessian is sampled from this many rows for each coefficient, until that cuts a step short.
_OVERSAMPLING = 16


class End(NamedTuple):
    """Where one class ended. It is the given line of ``rows``, which are shards of `Margins`."""

    label: int
    coef: Floats
    gap: float
    n_iter: int
    rows: Shards
    line: int


@dataclass
class _Class:
    """One class against the rest."""

    label: int
    coef: Floats
    softness: float
    most_rows: float
    #: The objective at the last review, which the gap is relative to.
    objective: float = np.inf
    gap: float = np.inf
    least_gap: float = np.inf
    #: Whether the next step is the first on a new bend.
    recentred: bool = False
    #: Widens the band of rows that are kept, after one that was set aside has crossed the margin.
    caution: float = 1.0
    slack: float = np.inf
    n_iter: int = 0
    idle: int = 0
    #: Minus the smoothed problem's gradient.
    downhill: Floats = field(init=False)

    def judge(self, pull: Floats, slack: float) -> bool:
        """Find the gradient and the gap. Returns whether the smoothed problem is nearly solved."""
        self.downhill = pull - self.coef
        self.downhill[-1] = pull[-1]
        square, imbalance = self.downhill[:-1] @ self.downhill[:-1] / 2, abs(pull[-1])
        # The primal objective less the dual one, in terms that do not cancel. An imbalance costs
        # as much as the intercept is off, which shrinks like √gap.
        gap = (slack + square) / self.objective
        doubt = max(1, abs(self.coef[-1])) * min(1, 100 * np.sqrt(gap + imbalance / self.objective))
        self.gap, self.slack = float(gap + imbalance * doubt / self.objective), slack
        return bool(square + imbalance * self.softness <= _NEARLY * slack)

    def has_ended(self, tol: float, max_iter: int) -> bool:
        stalled = self.idle >= _PATIENCE or self.softness < _SHARPEST
        return not tol < self.gap < np.inf or self.n_iter >= max_iter or stalled


def solve_classes(
    problem: LinearProblem,
    rows: Shards,
    labels: range,
    coef: Floats,
    softness: Floats,
    *,
    warm: bool,
    tol: float,
    max_iter: int,
    n_threads: int,
    bar: Any,
) -> Iterator[End]:
    """Go on from shards of `Margins`, just measured at ``coef``. Yields each class as it ends.

    ``warm`` says that their shares are estimates of the optimal ones.
    """
    most_rows = max(_OVERSAMPLING * problem.width, 32 * problem.n_rows / problem.width)
    classes = [
        _Class(*each, most_rows, recentred=warm)
        for each in zip(labels, coef, softness, strict=True)
    ]
    while True:
        for each, pull, loss, slack in zip(classes, *rows.total(margins.sums), strict=True):
            if slack > 2 * each.slack + tol * each.objective / 10:
                each.caution *= 2
            each.objective = loss + each.coef[:-1] @ each.coef[:-1] / 2
            each.judge(pull, slack)
        going = np.array([not each.has_ended(tol, max_iter) for each in classes])
        for line in np.flatnonzero(~going):
            each = classes[line]
            yield End(each.label, each.coef, each.gap, each.n_iter, rows, int(line))
        classes = [each for each, goes in zip(classes, going, strict=True) if goes]
        if not classes:
            return
        softness, caution = np.array([(each.softness, each.caution) for each in classes]).T
        rows = rows.map(margins.narrow, going, softness, caution)
        for _ in range(_STRETCH):
            lines = np.flatnonzero([not each.has_ended(tol, max_iter) for each in classes])
            if len(lines):
                rows = _step(problem, rows, classes, lines, min(tol, 1e-8) / 10, n_threads)
                bar.set_postfix_str(f"gap {max(each.gap for each in classes):.1e}", refresh=False)
                bar.update()
        rows = rows.map(margins.review, np.array([each.coef for each in classes]))


def _step(
    problem: LinearProblem,
    rows: Shards,
    classes: list[_Class],
    lines: Indices,
    lift: float,
    n_threads: int,
) -> Shards:
    checkpoint()
    recentred = np.zeros(len(classes), bool)
    recentred[lines] = [classes[line].recentred for line in lines]
    smoothing = Smoothing(np.array([each.softness for each in classes]), recentred, lift)

    def newton(index: int) -> tuple[Floats, bool]:
        each = classes[lines[index]]
        bends = rows.collect(margins.bend, lines[index], smoothing, each.most_rows)
        downhill = each.downhill + sum(bend.pull for bend in bends)
        return _solve(bends, downhill, problem.penalised), any(bend.is_sampled for bend in bends)

    steps, sampled = zip(*map_blocks(newton, len(lines), n_threads), strict=True)
    moves = rows.map(margins.aim, smoothing, lines, np.array(steps))
    lengths = np.zeros(len(classes))
    for line, step, is_sampled, *knots in zip(
        lines, steps, sampled, *moves.collect(margins.slopes), strict=True
    ):
        each = classes[line]
        lengths[line] = _length(knots, -each.downhill @ step, step[:-1] @ step[:-1])
        each.coef = each.coef + lengths[line] * step
        each.most_rows *= 2 if is_sampled and lengths[line] < 0.3 else 1
    rows = moves.map(margins.advance, lengths)
    pulls, _, slacks = rows.total(margins.sums)
    for line in lines:
        each = classes[line]
        each.recentred = each.judge(pulls[line], slacks[line])
        each.softness /= _SHARPENING if each.recentred else 1
        each.idle = 0 if each.gap < each.least_gap else each.idle + 1
        each.least_gap, each.n_iter = min(each.least_gap, each.gap), each.n_iter + 1
    return rows


def _solve(bends: list[Bend], downhill: Floats, penalised: Floats) -> Floats:
    """Newton's step, from a system the size of the coefficients or of the bent rows."""
    n_bent = sum(len(bend.matrix) for bend in bends)
    if n_bent >= len(downhill):
        gram: Any = sum(
            bend.matrix if bend.is_gram else bend.matrix.T @ bend.matrix for bend in bends
        )
        return Curvature(gram, penalised).solve(downhill)
    if not n_bent:
        # Nothing holds the intercept, so the search along the step finds how far it can go.
        return np.append(downhill[:-1], np.sign(downhill[-1]))
    values = bends[0].matrix if len(bends) == 1 else np.vstack([bend.matrix for bend in bends])
    # About the rows' mean the intercept is free of the rest, and Woodbury's identity applies.
    roots = values[:, -1].copy()
    mean = roots @ values / (roots @ roots)
    values = values - np.outer(roots, mean)
    step = downhill - downhill[-1] * mean
    step -= Curvature(values @ values.T, np.ones(n_bent)).solve(values @ step) @ values
    step[-1] = downhill[-1] / (roots @ roots) - mean[:-1] @ step[:-1]
    return step


def _length(knots: list[tuple[Floats, Floats]], slope: float, curvature: float) -> float:
    """Where the slope along a step is zero, from its value at the start and the shards' parts."""
    lengths = knots[0][0] if len(knots) == 1 else np.unique(np.concatenate([k[0] for k in knots]))
    slopes = slope + curvature * lengths + sum(np.interp(lengths, *each) for each in knots)
    return float(np.interp(0, slopes, lengths, 0, LONGEST))
