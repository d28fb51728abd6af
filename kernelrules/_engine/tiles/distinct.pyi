import numpy as np
from numpy.typing import NDArray

from ..._data.typing import Floats, Indices, Matrix

def distinct_rows(X: Matrix) -> tuple[Indices, Indices]: ...
def row_hashes(X: Matrix, low: Floats, span: Floats) -> NDArray[np.uint64]: ...
