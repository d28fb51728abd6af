import numpy as np
from numpy.typing import NDArray

from .._data.typing import Floats, Indices

def count(
    given: Floats,
    n_classes: int,
    wanted: str,
    intercepts: Floats | None = None,
    coefficients: Floats | None = None,
    n_support: NDArray[np.int32] | None = None,
    n_threads: int = 1,
) -> Floats: ...
def sure_winners(sums: Floats, unit: float, bounds: Floats, intercepts: Floats) -> Indices: ...
