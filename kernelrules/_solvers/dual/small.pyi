from typing import Any

from ..._data.typing import Floats
from ..._engine.gram.matrix import Gram

def solve_small(
    gram: Gram, problems: list[Any], tol: float, max_steps: int, factor: float
) -> list[tuple[Floats, Floats, tuple[float, float], float, float, int]]: ...
