"""From sums of votes to estimates: class shares, weighted means and local linear fits."""

from dataclasses import dataclass

import numpy as np

from .._data.typing import Floats, Mask, Matrix
from ._planes import Planes
from ._votes import Request, TrainingRows

#: Compensated sums this close are equal but for the rounding of single votes: 32 epsilons.
_TIE = 2.0**-47
#: Queries are taken in batches, so that no array of a batch has many more values than this.
_BATCH_VALUES = 1 << 21


def winner_is_sure(sums: Floats, error_bound: Floats) -> Mask:
    """Which queries have a class that leads by more than the doubt, or have no doubt."""
    if sums.shape[1] == 1:
        return (sums[:, 0] > error_bound) | (error_bound == 0)
    if sums.shape[1] == 2:
        return (abs(sums[:, 0] - sums[:, 1]) > error_bound) | (error_bound == 0)
    ordered = np.sort(sums, axis=1)
    return (ordered[:, -1] - ordered[:, -2] > error_bound) | (error_bound == 0)


@dataclass(frozen=True)
class Estimates:
    """How a rule's sums are read. ``n_classes`` is 0 in regression."""

    n_classes: int
    n_targets: int
    n_features: int
    linear: bool = False
    ridge: float = 0.0

    def batches(self, queries: Matrix, n_multiples: int = 1, n_rows: int = 0) -> list[slice]:
        """Slices of the queries whose sums, and whose own dense rows, take bounded memory.

        A batch may cost a pass over the ``n_rows`` training rows, so the bound grows with them.
        """
        width = self.n_classes or 1 + self.n_targets
        if self.linear:
            width = (self.n_features + width) * (self.n_features + 1)
        each = max(width * n_multiples, min(self.n_features, 4096) // 4, 8)
        size = max(64, max(_BATCH_VALUES, 8 * n_rows) // each)
        return [slice(start, start + size) for start in range(0, queries.shape[0], size)]

    def totals(self, sums: Floats) -> Floats:
        """The votes of all rows together."""
        return sums.sum(axis=-1) if self.n_classes else sums[..., 0]

    def read(
        self, sums: Floats, asked: tuple[TrainingRows, Matrix, Request, int] | None = None
    ) -> tuple[Floats, Floats]:
        """The estimates, and the leverage in each of a unit vote at the query itself.

        Both are zero where a window is empty. ``asked`` is the rows, queries, request and thread
        count that gave the sums, with which a plane can ask for more.
        """
        totals = self.totals(sums)[..., None]
        totals = np.where(totals != 0, totals, np.inf)
        leverage = 1 / np.maximum(totals[..., 0], 1e-300)
        if self.linear:
            planes = Planes.fit(sums.reshape(-1, sums.shape[-1]), self.n_features, None, self.ridge)
            for _ in planes.complete(*asked) if asked else ():
                pass
            leverage *= 1 + np.minimum(planes.distances, 1e6).reshape(leverage.shape)
            return planes.values.reshape(*leverage.shape, -1), leverage
        if not self.n_classes:
            return sums[..., 1:] / totals, leverage
        top = sums.max(axis=-1, keepdims=True)
        return np.where(sums >= top * (1 - _TIE), top, sums) / totals, leverage

    def flat(self) -> "Estimates":
        """The same without a slope."""
        return Estimates(self.n_classes, self.n_targets, self.n_features)
