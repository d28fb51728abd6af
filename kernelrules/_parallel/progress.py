"""The bar of a search whose length is known only when it ends. Its total is a forecast."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from math import log
from threading import Lock
from typing import Any

from .threads import progress_bar

#: What a descent is expected to take, until its gains show its pace.
USUAL_STEPS = 15
#: One step's gain is erratic, so the pace is read from so many.
_PACE_STEPS = 3


class Forecast(AbstractContextManager["Forecast"]):
    """Counts units of work, of which a step of the search takes ``step_size``."""

    def __init__(self, label: str | None = None, **options: Any) -> None:
        self.step_size, self._done, self._total = 1, 0.0, 0.0
        self._bar: Any = progress_bar(label, **options)
        self._lock = Lock()

    def __exit__(self, *failure: object) -> None:
        if failure[0] is None:
            self.expect(0)
        self._bar.__exit__(*failure)

    def advance(self, units: float = 1) -> None:
        with self._lock:  # Each thread of a sweep calls this.
            self._done += units
            if 0 < self._total < self._done:
                self.expect(1)
        self._bar.update(units)

    def expect(self, steps: float) -> None:
        """Say how many steps are left."""
        self._bar.total = self._total = self._done + round(steps) * self.step_size

    def watch(
        self, objective: Callable[..., Any], most: int, ftol: float, later: int
    ) -> Callable[..., Any]:
        """L-BFGS-B's ``objective``, for at most so many steps, with ``later`` ones to follow."""
        least: list[float] = []

        def watched(*arguments: Any) -> Any:
            found = objective(*arguments)
            least.append(min([*least[-1:], float(found[0])]))
            left = _steps_left(least, ftol * max(abs(least[-1]), 1))
            self.expect(max(min(left, most - len(least)), 1) + later)
            return found

        return watched


def _steps_left(least: list[float], enough: float) -> int:
    """Until a step gains no more than ``enough``, if the gains keep shrinking by one factor."""
    n = len(least)
    if n > _PACE_STEPS + 1:
        first, last = least[0] - least[_PACE_STEPS], least[-1 - _PACE_STEPS] - least[-1]
        if 0 < last < first / 2:
            pace = log(first / last) / (n - 1 - _PACE_STEPS)
            return round(log(last / (_PACE_STEPS * enough)) / pace)
    return max(USUAL_STEPS - n, n // 2)
