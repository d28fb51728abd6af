from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._data.typing import Floats, Indices

def tree_order(
    X: Floats,
    rows: Indices,
    bandwidth: Floats,
    leaf_size: int,
    groups: NDArray[np.int32] | None = None,
    n_threads: int = 1,
) -> Indices: ...
def node_boxes(X: NDArray[Any], leaf_size: int) -> NDArray[Any]: ...
