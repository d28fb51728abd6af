"""What one problem of a path leaves for the next: sums that need not be added up again."""

import numpy as np

from ..._data.typing import Floats
from .problem import DualProblem

#: Multipliers that are this close differ by a product's rounding, which float32's bound covers.
_SAME = 1e-15


class Trail:
    """The last β on each list of columns, and Kβ from float32 values. One thread uses it."""

    def __init__(self) -> None:
        self._ends: dict[bytes, tuple[Floats, Floats]] = {}

    def keep(self, problem: DualProblem, beta: Floats, score: Floats) -> None:
        self._ends[problem.columns.indices.tobytes()] = beta, problem.target - score

    def recall(self, problem: DualProblem) -> tuple[Floats, Floats] | None:
        """A β that is the problem's start in most places, and its scores.

        A start is usually a multiple of the last solution, and Kβ is then the same multiple.
        """
        start = problem.start
        if (end := self._ends.get(problem.columns.indices.tobytes())) is None:
            return None
        beta, sums = end
        if not len(used := np.flatnonzero(beta)):
            return None
        growth = np.sort(start[used] / beta[used])[len(used) // 2]
        beta = growth * beta
        same = np.abs(beta - start) <= _SAME * np.abs(start)
        if not np.count_nonzero(~same) < np.count_nonzero(start):
            return None
        return np.where(same, start, beta), problem.target - growth * sums
