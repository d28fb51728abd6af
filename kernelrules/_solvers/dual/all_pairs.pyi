from collections.abc import Sequence
from typing import NamedTuple

from ..._data.typing import Floats, Indices
from ..._engine.gram.matrix import Columns
from .problem import Solution
from .solver import Solver

class Meeting(NamedTuple):
    firsts: range
    seconds: range
    first_columns: Columns
    second_columns: Columns
    small: bool

class Results:
    coefficients: Floats
    intercepts: Floats
    gaps: Floats
    violations: Floats
    steps: Floats
    sigmoids: Floats
    statuses: dict[int, str]
    explicit: dict[int, Floats]
    trials: list[tuple[str, float, float, int]]
    n_trials: int
    lacks_margin: bool
    def __init__(
        self, edges: Indices, places: Indices, weights: Floats, folds: Indices | None
    ) -> None: ...

def solve_pairs(
    solver: Solver,
    meetings: Sequence[Meeting],
    limits: Floats,
    nu: float,
    results: Results,
    starts: Sequence[Floats] | None,
) -> list[Solution]: ...
