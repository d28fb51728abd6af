from collections.abc import Callable

from .._typing import Floats, Indices
from .cache import GramCache
from .profile import Profile
from .source import Source

class Reader: ...

class TileReader(Reader):
    def __init__(
        self, cache: GramCache, source: Source, profile: Profile | None, cost: float, repairs: bool
    ) -> None: ...

class Power(Profile):
    def __init__(self, gamma: float, coef0: float, degree: int) -> None: ...

class LookupReader(Reader):
    def __init__(self, cache: GramCache, matrix: Floats, cost: float) -> None: ...

class CallReader(Reader):
    def __init__(
        self, cache: GramCache, function: Callable[[Indices, Indices], Floats], cost: float
    ) -> None: ...
