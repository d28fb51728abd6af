from collections.abc import Callable

from ..._data.typing import Floats, Indices
from ..tiles.packed_rows import PackedRows
from ..tiles.profile import Profile
from .cache import GramCache

class Reader: ...

class TileReader(Reader):
    def __init__(
        self,
        cache: GramCache,
        source: PackedRows,
        profile: Profile | None,
        cost: float,
        repairs: bool,
    ) -> None: ...

class Power(Profile):
    def __init__(self, gamma: float, coef0: float, degree: int) -> None: ...

class LookupReader(Reader):
    def __init__(self, cache: GramCache, matrix: Floats, cost: float) -> None: ...

class CallReader(Reader):
    def __init__(
        self, cache: GramCache, function: Callable[[Indices, Indices], Floats], cost: float
    ) -> None: ...
