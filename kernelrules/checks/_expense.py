"""How many special functions a window takes for each value. A count, unlike a time, repeats."""

from contextlib import suppress
from typing import Any

import numpy as np
from scipy import special

from .._data.typing import Floats
from ..kernels._base import KernelFailure


def special_calls(kernel: Any, points: Floats) -> float:
    """The values of `scipy.special` functions for each point, as far as arrays can be followed."""
    sizes = []

    def plain(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(plain, value))
        return value.view(np.ndarray) if isinstance(value, Followed) else value

    def followed(value: Any) -> Any:
        return value.view(Followed) if type(value) is np.ndarray else value

    class Followed(np.ndarray):
        def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
            options = {name: plain(value) for name, value in options.items()}
            result = getattr(ufunc, method)(*plain(inputs), **options)
            if hasattr(special, ufunc.__name__) and not hasattr(np, ufunc.__name__):
                sizes.append(np.size(result))
            return followed(result)

        def __array_function__(self, *call: Any) -> Any:
            return followed(super().__array_function__(*call))

    with suppress(KernelFailure):  # A window need not accept a subclass.
        kernel._call("window", followed(points[None].copy()), shape=(1, len(points)), finite=False)
    return sum(sizes) / len(points)
