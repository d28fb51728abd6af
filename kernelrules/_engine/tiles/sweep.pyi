from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._data.typing import Floats, Indices
from .packed_rows import PackedRows
from .profile import Profile
from .reduction import Reduction
from .row_view import RowView

class Sweep:
    sums: Floats
    shifts: Floats
    nearest: Floats
    def __init__(
        self,
        source: PackedRows,
        queries: RowView,
        reduction: Reduction,
        profiles: Sequence[Profile],
        factors: Sequence[float] = ...,
        *,
        boxes: NDArray[Any] | None = None,
        leaf_size: int = ...,
        row_order: Indices | None = None,
        sketch: tuple[PackedRows, RowView, Floats] | None = None,
        relative: bool = False,
        tolerance: float = 0.0,
        total_weight: float = 1.0,
        row_keys: NDArray[np.int32] | None = None,
        query_keys: NDArray[np.int32] | None = None,
        repair_edge: bool = False,
        repair_close: bool = False,
        earlier: Sweep | None = None,
    ) -> None: ...
    def run(
        self,
        order: Indices | None = None,
        n_threads: int = 1,
        advance: Callable[[int], object] | None = None,
    ) -> Sweep: ...
