"""A dual problem, its solution, and the objectives by which any model of it is judged.

A model has a weight vector w and a level for each group. With score = target − w·φ(x), its primal
objective is ½‖w‖², plus each level times its group's sum of β, plus each variable's excess of
score over level times the bound on that side. The dual objective, targetᵀβ − ½βᵀKβ, is never
higher.
"""

from typing import NamedTuple

import numpy as np

from ..._data.typing import Floats
from ..._engine.gram.matrix import Columns
from .feasible import feasible

Levels = tuple[float, float]


class DualProblem(NamedTuple):
    """The problem that `DualSolver` states. Each variable has one of its bounds at zero."""

    columns: Columns
    target: Floats
    low: Floats
    high: Floats
    start: Floats
    #: Where group 1 starts. Then it holds the variables that are never positive.
    split: int
    #: The size of the targets. With 0 there are none, and only a solution shows the scores' size.
    scale: float = 1.0

    @property
    def groups(self) -> list[slice]:
        return [slice(self.split), slice(self.split, None)][: 1 + (self.split < len(self.target))]

    @property
    def signs(self) -> Floats:
        """The side of zero that each variable may move to, or 0."""
        return np.sign(self.low + self.high)

    def near(self, beta: Floats) -> "DualProblem":
        """The same problem, with its start near any given point."""
        return self._replace(start=feasible(beta, self.low, self.high, self.start, self.split))

    def primal(self, squared_norm: float, score: Floats, levels: Levels) -> float:
        """The primal objective of a model."""
        total = squared_norm / 2
        for group, level in zip(self.groups, levels, strict=False):
            excess = score[group] - level
            total += level * self.start[group].sum()
            total += excess @ np.where(excess > 0, self.high[group], self.low[group])
        return float(total)

    def best_levels(self, score: Floats) -> Levels:
        """The levels with the least primal objective. Of an interval, its middle."""
        levels = [0.0, 0.0]
        for place, group in enumerate(self.groups):
            low, high, total = self.low[group], self.high[group], self.start[group].sum()
            order = np.flatnonzero(low < high)
            order = order[np.argsort(-score[group][order])]
            # The objective's slope above all scores, between each two, and below all.
            rising = np.append(0, np.cumsum(high[order]))
            falling = np.append(np.cumsum(low[order][::-1])[::-1], 0)
            slopes, hair = total - rising - falling, 1e-12 * (rising - falling)
            ends = np.array([np.sum(slopes > hair) - 1, np.sum(slopes >= -hair) - 1])
            levels[place] = score[group][order[ends.clip(0, len(order) - 1)]].mean()
        return levels[0], levels[1]

    def violation(self, beta: Floats, score: Floats, errors: Floats | float = 0.0) -> float:
        """The most by which a variable that can rise outscores one of its group that can fall."""
        tops = np.where(beta < self.high, score + errors, -np.inf)
        bottoms = np.where(beta > self.low, score - errors, np.inf)
        return max(0.0, *(float(tops[part].max() - bottoms[part].min()) for part in self.groups))

    def gap(self, beta: Floats, score: Floats, levels: Levels) -> float:
        """The relative duality gap of the model that ``beta`` expands to."""
        squared_norm = float(beta @ (self.target - score))
        dual = float(beta @ self.target) - squared_norm / 2
        return relative_gap(self.primal(squared_norm, score, levels), dual)


class Solution(NamedTuple):
    """``levels`` are the scores that each group's free variables share."""

    beta: Floats
    score: Floats
    levels: Levels
    #: The duality gap, relative to the objective.
    gap: float
    violation: float
    steps: int
    #: "optimal", "max_iter" or "stalled".
    status: str
    #: The violation that was asked for, in the scores' units.
    goal: float
    #: If the model is a weight for each explicit feature. Then ``beta`` only comes near it.
    weights: Floats | None = None


def relative_gap(primal: float, dual: float) -> float:
    """Their difference over the larger. The optimum's sign is known, so 1 always holds."""
    if primal <= dual:
        return 0.0
    gap = (primal - dual) / max(abs(primal), abs(dual))
    return gap if gap < 1 else 1.0


def bulk_range(values: Floats) -> float:
    """The range of sorted values without a tenth at each end, or if that is 0, of all."""
    tail = len(values) // 10
    return float(values[-1 - tail] - values[tail] or values[-1] - values[0])
