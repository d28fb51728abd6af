from typing import Any

from numpy.typing import NDArray

from ..._data.typing import Floats
from .distance import Distance
from .row_view import RowView

class PackedRows:
    view: RowView
    method: str
    float32: bool
    exact: bool
    packs_sparse: bool
    arrays: dict[str, NDArray[Any]]
    def __init__(
        self,
        view: RowView,
        method: str,
        bandwidth: float | Floats,
        centre: Floats | None = None,
        *,
        float32: bool = False,
        dot: bool = False,
        n_threads: int = 1,
        distance: Distance = ...,
    ) -> None: ...
    def errors(self, queries: RowView, n_threads: int = 1) -> tuple[Floats, Floats]: ...

class Panel:
    def __init__(self, source: PackedRows, queries: RowView) -> None: ...
