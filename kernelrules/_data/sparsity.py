"""Steps that treat dense and sparse rows alike."""

from typing import Any

import numpy as np
from scipy import sparse

from .typing import Floats


def dense(X: Any) -> Floats:
    """``X`` as a float64 array, which is ``X`` itself if it is one."""
    return np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=np.float64)


def stack_rows(parts: Any) -> Any:
    """Dense or sparse blocks of rows, one under the other."""
    if any(map(sparse.issparse, parts)):
        return sparse.csr_array(sparse.vstack([sparse.csr_array(part) for part in parts]))
    return np.concatenate(parts)
