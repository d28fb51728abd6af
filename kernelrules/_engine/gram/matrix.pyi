from collections.abc import Callable

from ..._data.typing import Floats, Indices
from ..tiles.row_view import RowView
from .cache import GramCache
from .readers import Reader
from .series import Series

class Columns:
    indices: Indices
    float32: bool
    def __add__(self, other: Columns) -> Columns: ...

class Gram:
    cache: GramCache
    cost: float
    linear: RowView | None
    has_float32: bool
    threaded: bool
    evaluations: int
    misses: int
    peak_bytes: int
    term: Gram | None
    series: Series | None
    errors: Floats
    def __init__(
        self,
        cache: GramCache,
        make_reader: Callable[[bool], Reader],
        cost: float,
        *,
        height: float = ...,
        errors: Floats | None = ...,
        rounding: float = ...,
        linear: RowView | None = ...,
        threaded: bool = ...,
        n_made: int = ...,
    ) -> None: ...
    def diagonal(self, rows: Indices) -> Floats: ...
    def columns(
        self, indices: Indices, float32: bool, kept: bool = ..., raw: bool = ...
    ) -> Columns: ...

class GramView:
    def __init__(self, gram: Gram, factor: float, n_threads: int) -> None: ...
    def sums(self, columns: Columns, rows: Indices, weights: Floats) -> Floats: ...
