from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._data.typing import Floats

class Reduction:
    n_sums: int

class Sums(Reduction):
    def __init__(
        self, values: NDArray[Any], groups: NDArray[np.int32] | None = None, n_groups: int = 1
    ) -> None: ...

class CompensatedSums(Sums):
    def __init__(self, values: Floats, groups: NDArray[np.int32], n_groups: int) -> None: ...

class Store(Reduction):
    def __init__(self, out: NDArray[Any]) -> None: ...

class Moments(Reduction):
    def __init__(self, values: Floats, d: int) -> None: ...

class WidthGradient(Reduction):
    def __init__(
        self, values: Floats, groups: NDArray[np.int32] | None, loss_gradient: Floats, d: int
    ) -> None: ...
