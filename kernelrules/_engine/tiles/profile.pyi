from collections.abc import Callable
from typing import NoReturn

from ..._data.typing import Floats, Indices

FORMULAS: dict[str, int]

class Profile:
    edge: float
    relative: bool
    compiled: bool
    nearest_only: bool

class BuiltIn(Profile):
    def __init__(self, name: str) -> None: ...

class Compiled(Profile):
    def __init__(
        self,
        owner: object,
        addresses: tuple[int, int],
        fail: Callable[[str], NoReturn],
        edge: float,
        envelope: tuple[Floats, Floats] | None,
    ) -> None: ...

class InNumPy(Profile):
    def __init__(
        self,
        function: Callable[[str, Floats], Floats],
        fail: Callable[[str], NoReturn],
        edge: float,
        relative: bool,
        envelope: tuple[Floats, Floats] | None,
    ) -> None: ...

class Callback(Profile):
    def __init__(self, function: Callable[[Floats, float, Indices, Indices], Floats]) -> None: ...
