from typing import Any

from .._engine.gram import Gram
from .._typing import Floats

def solve_small(
    gram: Gram, problems: list[Any], tol: float, max_steps: int, factor: float
) -> list[tuple[Floats, Floats, tuple[float, float], float, float, int]]: ...
