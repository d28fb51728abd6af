from typing import Any

from numpy.typing import NDArray

from .._typing import Floats
from .table import Table

class Source:
    table: Table
    method: str
    single: bool
    exact: bool
    packs_sparse: bool
    arrays: dict[str, NDArray[Any]]
    def __init__(
        self,
        table: Table,
        method: str,
        bandwidth: float | Floats,
        centre: Floats | None = None,
        *,
        single: bool = False,
        dot: bool = False,
        n_threads: int = 1,
    ) -> None: ...
    def errors(self, queries: Table, n_threads: int = 1) -> tuple[Floats, Floats]: ...

class Panel:
    def __init__(self, source: Source, queries: Table) -> None: ...
