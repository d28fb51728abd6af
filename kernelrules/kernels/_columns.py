"""A kernel on some of the columns."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from .._data.saving import public_in
from .._data.sparsity import take_columns
from .._data.typing import Floats, Indices
from ._base import Kernel
from ._composite import Composite, _Pairwise, _Window


class On(Composite):
    """``kernel.on(columns)``."""

    _operation, _sees_features = "on", True

    def __init__(self, kernel: Kernel, columns: Any) -> None:
        self._require_parts(kernel)
        self.kernel: Any = kernel
        self.columns = columns
        listed = self._listed()
        kinds = {isinstance(column, str) for column in listed}
        known = all(isinstance(c, str | Integral) and not isinstance(c, bool) for c in listed)
        if len(kinds) != 1 or not known or len(set(listed)) < len(listed):
            raise ValueError(
                "columns must be one or more different positions, or names, or a mask with at "
                f"least one True, got {columns!r}."
            )

    def _listed(self) -> list[Any]:
        columns = np.atleast_1d(np.asarray(self.columns, dtype=object))
        is_mask = all(isinstance(column, bool | np.bool_) for column in columns)
        return list((np.flatnonzero(columns) if is_mask else columns).tolist())

    def _places(self, n_features: int, names: Sequence[str] | None = None) -> Indices:
        listed = self._listed()
        if isinstance(listed[0], str):
            places = {name: place for place, name in enumerate(() if names is None else names)}
            there = f"its columns are {list(places)}" if places else "it has no column names"
        else:
            places = {
                place: place % n_features for place in listed if -n_features <= place < n_features
            }
            there = f"it has {n_features} columns"
        if unknown := [column for column in listed if column not in places]:
            raise ValueError(f"{self!r} uses the column {unknown[0]!r}, unknown in X: {there}.")
        if len(listed) != np.size(self.columns) != n_features:
            raise ValueError(
                f"{self!r} has a mask of {np.size(self.columns)} columns, and {there}."
            )
        return np.array([places[column] for column in listed])

    def _bound(self, n_features: int, names: Sequence[str] | None) -> Kernel:
        places = self._places(n_features, names)
        inner = self.kernel._bound(
            len(places), None if names is None else [names[i] for i in places]
        )
        return type(self)(inner, places.tolist())

    def _select(self, X: Any) -> Any:
        return take_columns(X, self._places(np.shape(X)[1]))

    def _handed_down(self, X: Any, Y: Any, bandwidth: Any) -> tuple[Any, Any, Any]:
        own = bandwidth[self._places(len(bandwidth))] if np.ndim(bandwidth) else bandwidth
        return self._select(X), self._select(Y), own

    def _unscaled(self) -> tuple[Kernel, float, float]:
        return self._through(*self.kernel._unscaled())

    def _stretch(self, n_features: int) -> Floats:
        places, stretch = self._places(n_features), np.full(n_features, np.inf)
        stretch[places] = self.kernel._stretch(len(places))
        return stretch

    def _values(self, method: str, at: Floats) -> Floats:
        return super()._values(method, at[..., self._places(at.shape[-1])])

    def __repr__(self) -> str:
        return f"{self._inner_text()}.on({self._listed()!r})"


@public_in("kernelrules.kernels")
class _WindowOn(On, _Window):
    pass


@public_in("kernelrules.kernels")
class _PairwiseOn(On, _Pairwise):
    pass
