"""What one request adds up over the training rows."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data.typing import Floats, Indices
from .._engine.pruning.index import Index
from .._engine.series.transform import Columns
from .._engine.tiles.reduction import CompensatedSums, Moments, Reduction, Sums, WidthGradient
from .._operator.rounding import drift
from ._votes import Request

#: Smaller weights, times small kernel values, would be subnormal in float32.
_FLOAT32_WEIGHT = 1e-8


class ArrangedRows:
    """The rows' weights, and labels or targets, in the order of an index."""

    def __init__(self, index: Index, y: NDArray[Any], weights: Floats, n_classes: int) -> None:
        self.index, self.n_classes, self.total_weight = index, n_classes, float(weights.sum())
        self.y, self.weights = index.arrange(y), index.arrange(weights)[:, None]
        self.groups = self.y.astype(np.int32, copy=False) if n_classes else None
        self.takes_float32 = bool(weights.min() >= _FLOAT32_WEIGHT)

    @cached_property
    def values(self) -> Floats:
        """What each row adds to the sums, for each unit of kernel value."""
        return self.weights if self.n_classes else np.hstack([self.weights, self.weights * self.y])

    @cached_property
    def float32_values(self) -> NDArray[np.float32]:
        return self.values.astype(np.float32)

    @cached_property
    def weights_and_targets(self) -> Floats:
        return np.column_stack([self.weights, self.y])

    @cached_property
    def counts_exactly(self) -> bool:
        """Whether the weights are so round that even float32 adds a tile's without error."""
        units = self.weights * 2**15
        return bool(self.n_classes and (units == np.rint(units)).all())


class VoteTally:
    """The operator's `Tally` for a request."""

    def __init__(self, rows: ArrangedRows, request: Request) -> None:
        self._rows, self._request = rows, request
        self.total_weight, self.takes_float32 = rows.total_weight, rows.takes_float32
        self.counts_exactly = rows.counts_exactly
        self.drift = drift(len(rows.y)) if rows.n_classes else 0.0  # so that a tie is recounted

    @property
    def columns(self) -> Columns | None:
        rows, request = self._rows, self._request
        if request.linear or request.loss_gradient is not None or request.compensated:
            return None
        return Columns(rows.values, rows.groups, max(1, rows.n_classes))

    def reduction(self, float32: bool, ids: Indices) -> Reduction:
        rows, request, d = self._rows, self._request, len(self._request.bandwidth)
        if request.linear:
            return Moments(rows.weights_and_targets, d)
        if request.loss_gradient is not None:
            return WidthGradient(rows.values, rows.groups, request.loss_gradient[ids], d)
        if request.compensated and rows.groups is not None:
            return CompensatedSums(rows.values, rows.groups, rows.n_classes)
        values = rows.float32_values if float32 else rows.values
        return Sums(values, rows.groups, max(1, rows.n_classes))

    def totals(self, sums: Floats) -> Floats:
        n_classes = self._rows.n_classes if self._request.loss_gradient is None else 0
        return sums[..., :n_classes].sum(axis=-1) if n_classes else sums[..., 0]
