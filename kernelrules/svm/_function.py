"""A bare function as an SVM's kernel: on float64 blocks, or else as scikit-learn calls it."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from .._data.memory_guard import check_fits_in_memory
from .._data.typing import Floats
from .._data.validation import check_objects
from ..kernels import _CallableKernel
from ..kernels._base import count_rows

_Function = Callable[[Any, Any], Any]
_PROBED_ROWS = 7
#: Blocks of one matrix agree to this share of its largest value, even if it is made in float32.
_AGREEMENT = 1e-4


def whole_matrix(function: _Function, X: Any, rows: Any) -> Floats:
    """The function of X and the training rows, both as the user gave them."""
    shape = count_rows(X), count_rows(rows)
    check_fits_in_memory(
        f"The kernel function's {shape[0]:,} x {shape[1]:,} matrix",
        8 * shape[0] * shape[1],
        "A function that takes float64 arrays, and whose values each depend on two rows alone, "
        "is called on blocks instead.",
    )
    return _CallableKernel(function)._call("pairwise", X, rows, shape=shape)


def read_if_needed_whole(function: _Function, X: Any) -> tuple[Any, Floats] | None:
    """A copy of X and its Gram matrix, unless the function can be called on blocks of its rows."""
    try:
        if works_on_blocks(_CallableKernel(function), check_objects(X)):
            return None
        first_failure = None
    except (TypeError, ValueError) as failure:
        first_failure = failure
    try:
        rows = copy.deepcopy(X)
        return rows, whole_matrix(function, rows, rows)
    except (TypeError, ValueError) as failure:
        if first_failure is None or isinstance(failure, MemoryError):
            raise
        if str(failure) == str(first_failure):
            raise first_failure from first_failure.__cause__
        raise ValueError(f"{first_failure} On X as it was given: {failure}") from failure


def works_on_blocks(kernel: _CallableKernel, rows: Any) -> bool:
    """The second block is not square, so that a product by elements cannot pass for a matrix's."""
    some = rows[np.linspace(0, count_rows(rows) - 1, _PROBED_ROWS).astype(np.intp)]
    square = kernel._evaluate(some, some).copy()
    part = kernel._evaluate(some[:3], some[1:])
    return bool(abs(part - square[:3, 1:]).max() <= _AGREEMENT * abs(square).max())
