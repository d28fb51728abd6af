"""Linear support vector classifiers, one class against the rest, by the interior-point method."""

import numpy as np

from ..._data.typing import Floats
from ..._parallel.shards import LocalShards, map_blocks
from .classification import LabelledRows, LinearFit, LinearProblem
from .interior_point import DualRows, Point, follow_path

#: Up to this many rows, classes are solved side by side. Each then keeps 30 numbers a row.
_SIDE_BY_SIDE_ROWS = 100_000
#: Below this many coefficients, an exact matrix costs little more than the passes over the rows.
_NARROW = 200


def fit_hinge(
    problem: LinearProblem,
    *,
    tol: float,
    max_iter: int,
    n_threads: int,
    progress: str | None = None,
) -> LinearFit:
    """Minimise the hinge loss plus ½‖coef‖² for each class, to a relative gap of ``tol``."""
    n_rows, width, totals = problem.n_rows, problem.width, problem.class_totals
    classes = problem.scored_classes
    sample_rows = max(4 * width, 64 * n_rows / width) if width > _NARROW else np.inf

    def solve(index: int) -> LinearFit:
        label = classes[index]
        sides = np.array([np.delete(totals, label).sum(), totals[label]])
        end = follow_path(
            problem.shards.map(_against_the_rest, label),
            width,
            np.zeros(1),
            tol=tol,
            max_iter=max_iter,
            start=sides.min() / sides / 2,
            sample_rows=sample_rows if sample_rows < n_rows / 2 else np.inf,
            progress=progress if len(classes) == 1 else None,
        )
        # With no row on the margin, a range of intercepts is optimal. Take its middle, like SVC.
        kinks = np.array(end.points.collect(_nearest_kinks))
        if abs(kinks[:, 0].sum()) <= 1e-12 * sides.min():
            middle = (kinks[:, 1].max() + kinks[:, 2].min()) / 2
            end.coef[-1] += middle if np.isfinite(middle) else 0
        return LinearFit(end.coef, end.n_iter, end.gap)

    # A cluster moves a shard to an idle worker when tasks queue for it, so it gets one at a time.
    small = max(n_rows, width**2 / 30) <= _SIDE_BY_SIDE_ROWS
    fits = map_blocks(
        solve,
        len(classes),
        n_threads if small and isinstance(problem.shards, LocalShards) else 1,
        progress if len(classes) > 1 else None,
    )
    coefs, n_iters, gaps = zip(*fits, strict=True)
    return LinearFit(np.column_stack(coefs), max(n_iters), max(gaps))


def _against_the_rest(rows: LabelledRows, label: int) -> DualRows:
    signs = np.where(rows.labels == label, 1.0, -1.0)
    return DualRows(rows.features, signs, np.broadcast_to(-1.0, signs.shape), rows.weights)


def _nearest_kinks(point: Point) -> tuple[float, float, float]:
    """The loss's slope in the intercept, and how far down and up that slope holds."""
    rows = point.rows
    shifts: Floats = -rows.signs * point.margins
    slope = -(rows.signs * rows.upper).sum(where=point.margins < 0)
    below = shifts.max(where=shifts <= 0, initial=-np.inf)
    return slope, below, shifts.min(where=shifts >= 0, initial=np.inf)
