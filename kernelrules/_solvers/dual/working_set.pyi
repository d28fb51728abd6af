from collections.abc import Callable

from ..._data.typing import Floats
from ..._engine.gram.matrix import Columns, Gram

class DualSolver:
    beta: Floats
    score: Floats
    rough_score: Floats | None
    steps: int
    work: float
    violation: float
    def __init__(
        self,
        gram: Gram,
        columns: Columns,
        target: Floats,
        low: Floats,
        high: Floats,
        start: Floats,
        split: int,
        report: Callable[[float], object],
        *,
        factor: float = ...,
        shrinking: bool = ...,
        n_threads: int = ...,
    ) -> None: ...
    def assume(self, beta: Floats, score: Floats) -> None: ...
    def run_roughly(self, goal: float, max_steps: int, max_work: float) -> None: ...
    def run(self, tol: float, max_steps: int = ..., max_work: float = ...) -> str: ...
    def summary(self) -> tuple[float, float, float]: ...
