from ..._data.typing import Floats

class Descent:
    n_visits: int
    def __init__(
        self,
        values: Floats,
        signs: Floats,
        upper: Floats,
        mean: Floats,
        along: Floats,
        squares: Floats,
        stiffness: float,
    ) -> None: ...
    def run(self, most_visits: int, most_rounds: int, goal: float) -> float: ...
    def result(self) -> tuple[Floats, Floats]: ...
