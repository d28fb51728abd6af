"""One fit's work on its Gram matrix: solving problems side by side, and reporting on them."""

import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Bunch

from .._data.typing import Floats
from .._data.validation import callers_level
from .._engine.gram.matrix import Gram
from .._parallel.threads import progress_bar, run_blocks
from .._solvers.dual.problem import Solution
from .._solvers.dual.solver import Solver

#: Stands for any larger C, so that sums of squared multipliers stay finite.
_LARGEST_BOUND = 1e150
#: Under this, that bound has held nothing back.
LARGEST_COEFFICIENT = 1e140
#: A step on n rows takes about √n of them, and repays threads from this many nanoseconds.
_SHARED_STEP = 4e5


class Outcome(NamedTuple):
    """How one problem ended."""

    status: str
    violation: float
    gap: float
    steps: int

    @classmethod
    def of(cls, solution: Solution) -> "Outcome":
        return cls(solution.status, solution.violation, solution.gap, solution.steps)


def bounds(C: float, weights: Floats) -> Floats:
    """C times each weight."""
    C = min(float(C), sys.float_info.max)
    return C * np.minimum(weights, _LARGEST_BOUND / C)


def fill(limits: Floats, total: float) -> Floats:
    """Values under ``limits`` that add up to ``total``, of which all but one are 0 or full."""
    return np.clip(total - (np.cumsum(limits) - limits), 0, limits)


def run_tasks(
    task: Callable[[int, Solver], object], sizes: Sequence[float], solver: Solver, label: str | None
) -> None:
    """Call ``task(i, solver)`` for each size, which is about the number of rows that it solves for.

    A task that is much of the whole gets all threads, if its steps are long enough to share. The
    others run side by side.
    """
    if len(sizes) == 1 and label is None:
        task(0, solver)
        return
    work = np.square(sizes, dtype=float)
    order = np.argsort(-work, kind="stable").tolist()
    can_share = work**0.75 * solver.gram.cost >= _SHARED_STEP
    n_large = int(np.sum(can_share & (work * 1.5 * solver.n_threads > work.sum())))
    if not solver.gram.threaded:
        n_large = len(order)
    with progress_bar(label, len(order), unit="task", miniters=0) as bar:

        def show(violation: float) -> None:
            bar.set_postfix_str(f"violation {violation:.1e}, tol {solver.tol:g}", refresh=False)
            bar.update(0)

        shared = replace(solver, show=None if label is None else show)
        alone = replace(shared, n_threads=1)
        for i in order[:n_large]:
            task(i, shared)
            bar.update()
        run_blocks(
            lambda i: (task(order[n_large + i], alone), bar.update()),
            len(order) - n_large,
            solver.n_threads,
        )


def cache_info(gram: Gram) -> Bunch:
    """An estimator's ``cache_info_``."""
    return Bunch(
        hits=gram.cache.hits,
        misses=gram.misses,
        peak_bytes=gram.peak_bytes,
        evaluations=gram.evaluations,
    )


def total_cache_info(infos: Sequence[Bunch]) -> Bunch:
    """Of caches that were used one after another."""
    totals = Bunch(**{key: sum(info[key] for info in infos) for key in infos[0]})
    totals.peak_bytes = max(info.peak_bytes for info in infos)
    return totals


def warn_if_unfinished(estimator: Any, outcomes: Sequence[Outcome], what: str = "problems") -> bool:
    """Warn, once, of the problems that did not reach ``tol``. Returns whether there are any."""
    failed = [outcome for outcome in outcomes if outcome.status != "optimal"]
    if not failed:
        return False
    worst = max(failed, key=lambda outcome: outcome.violation)
    smaller = "lower C" if hasattr(estimator, "C") or hasattr(estimator, "Cs") else "raise nu"
    if worst.status == "max_iter":
        how, cure = f"stopped at max_iter={estimator.max_iter}", "raise max_iter"
    else:
        how, cure = "stalled", "raise tol"
    if getattr(estimator, "C", None) == np.inf:
        smaller = "lower C (C=inf needs classes that can be separated)"
    share = f" in {len(failed)} of {len(outcomes)} {what}" if len(outcomes) > 1 else ""
    warnings.warn(
        f"{type(estimator).__name__}'s solver {how}{share}, with a relative duality gap of "
        f"{worst.gap:.2g} and optimality violated by {worst.violation:.2g} "
        f"(tol={estimator.tol:g}). Scale the features, for example with StandardScaler, "
        f"{smaller}, or {cure}.",
        ConvergenceWarning,
        stacklevel=callers_level(),
    )
    return True
