from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..._data.typing import Indices

class GramCache:
    page_bytes: int
    max_bytes: int
    peak_bytes: int
    hits: int
    misses: int
    def __init__(self, max_bytes: int, page_bytes: int) -> None: ...
    def fetch(
        self, stripe: int, rows: Indices, compute: Callable[[int], ArrayLike]
    ) -> NDArray[np.uint8]: ...

def slot_bytes(page_bytes: int) -> int: ...
