import numpy as np
from numpy.typing import NDArray

from .._data.typing import Floats

def count(
    given: Floats,
    n_classes: int,
    wanted: str,
    intercepts: Floats | None = None,
    coefficients: Floats | None = None,
    n_support: NDArray[np.int32] | None = None,
    n_threads: int = 1,
) -> Floats: ...
