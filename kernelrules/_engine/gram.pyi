from collections.abc import Callable

from .._typing import Floats, Indices
from .cache import GramCache
from .readers import Reader
from .table import Table

class Columns:
    indices: Indices
    single: bool
    def __add__(self, other: Columns) -> Columns: ...

class Gram:
    cache: GramCache
    cost: float
    linear: Table | None
    has_single: bool
    threaded: bool
    evaluations: int
    misses: int
    peak_bytes: int
    term: Gram | None
    def __init__(
        self,
        cache: GramCache,
        make_reader: Callable[[bool], Reader],
        cost: float,
        *,
        height: float = ...,
        errors: Floats | None = ...,
        rounding: float = ...,
        linear: Table | None = ...,
        threaded: bool = ...,
        n_made: int = ...,
    ) -> None: ...
    def diagonal(self, rows: Indices) -> Floats: ...
    def columns(
        self, indices: Indices, single: bool, kept: bool = ..., raw: bool = ...
    ) -> Columns: ...
