"""The best that can be made, and truly said, of a solution that rounding has stopped."""

import numpy as np

from ..._data.typing import Floats
from .problem import DualProblem, Solution, relative_gap

EPSILON = float(np.finfo(float).eps)
#: The multiples of a stalled solution that are tried. The last is the best constant.
_SHARES = (1.0, 0.5, 0.1, 1e-2, 1e-4, 1e-8, 0.0)


def score_errors(diagonal: Floats, beta: Floats) -> Floats:
    """How far rounding may move each score. No kernel value is above √(Kᵢᵢ·Kⱼⱼ)."""
    lengths = np.resize(np.sqrt(np.abs(diagonal)), len(beta))
    return 2 * EPSILON * lengths * float(lengths @ np.abs(beta))


def salvage(problem: DualProblem, solution: Solution, errors: Floats) -> Solution:
    """The multiple of the solution that is surely best, with a gap that allows for ``errors``."""
    beta, values = solution.beta, problem.target - solution.score
    against = problem.signs * errors
    squared_norm = abs(float(beta @ values)) + float(np.abs(beta) @ errors)
    dual = float(beta @ problem.target) - squared_norm / 2
    trials = []
    for share in _SHARES:
        worst = problem.target - share * (values - against)
        levels = problem.best_levels(worst)
        primal = problem.primal(share**2 * squared_norm, worst, levels)
        trials.append((primal if np.isfinite(primal) else np.inf, share, levels))
    primal, share, levels = min(trials)
    return solution._replace(
        beta=share * beta,
        score=problem.target - share * values,
        levels=levels,
        gap=relative_gap(primal, dual),
    )
