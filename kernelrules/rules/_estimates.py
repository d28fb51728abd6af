"""From sums of votes to estimates: class shares, weighted means and local linear fits."""

from dataclasses import dataclass

import numpy as np

from .._typing import Floats, Mask, Matrix

#: Compensated sums this close are equal but for the rounding of single votes: 32 epsilons.
_TIE = 2.0**-47
#: The rows' variance along a direction, over their mean square offset from the query, is blurred
#: by about 1e-16. A plane is fixed if none is below the first of these. If it is not, the slope
#: is kept in the directions above the second, where about ten of its digits are sound.
_FIXED_PLANE, _FIXED_DIRECTION = 1e-12, 1e-6
#: Queries are taken in batches, so that no array of a batch has many more values than this.
_BATCH_VALUES = 1 << 21
_PLANE_WORK = 1 << 24


def winner_is_sure(sums: Floats, doubt: Floats) -> Mask:
    """Which queries have a class that leads by more than the doubt, or have no doubt."""
    if sums.shape[1] == 1:
        return (sums[:, 0] > doubt) | (doubt == 0)
    if sums.shape[1] == 2:
        return (abs(sums[:, 0] - sums[:, 1]) > doubt) | (doubt == 0)
    ordered = np.sort(sums, axis=1)
    return (ordered[:, -1] - ordered[:, -2] > doubt) | (doubt == 0)


@dataclass(frozen=True)
class Estimates:
    """How a rule's sums are read. ``n_classes`` is 0 in regression."""

    n_classes: int
    n_targets: int
    n_features: int
    linear: bool = False

    def batches(self, queries: Matrix, n_multiples: int = 1) -> list[slice]:
        """Slices of the queries whose sums, and whose own dense rows, take bounded memory."""
        width = self.n_classes or 1 + self.n_targets
        if self.linear:
            width = (self.n_features + width) * (self.n_features + 1)
        size = _BATCH_VALUES // max(width * n_multiples, min(self.n_features, 4096) // 4, 8)
        size = max(64, size)
        return [slice(start, start + size) for start in range(0, queries.shape[0], size)]

    def totals(self, sums: Floats) -> Floats:
        """The votes of all rows together."""
        return sums.sum(axis=-1) if self.n_classes else sums[..., 0]

    def read(self, sums: Floats) -> tuple[Floats, Floats]:
        """The estimates, and the leverage in each of a unit vote at the query itself.

        Both are zero where a window is empty.
        """
        totals = self.totals(sums)[..., None]
        totals = np.where(totals != 0, totals, np.inf)
        leverage = 1 / np.maximum(totals[..., 0], 1e-300)
        if self.linear:
            means = (sums / totals).reshape(-1, sums.shape[-1])
            # In parts of a few milliseconds, between which Ctrl-C is noticed.
            n_parts = min(len(means), 1 + len(means) * self.n_features**3 // _PLANE_WORK)
            parts = [
                _local_linear(part, self.n_features, self.n_targets)
                for part in np.array_split(means, n_parts)
            ]
            fitted, distance = map(np.concatenate, zip(*parts, strict=True))
            leverage *= 1 + np.minimum(distance, 1e6).reshape(leverage.shape)
            return fitted.reshape(*leverage.shape, -1), leverage
        if not self.n_classes:
            return sums[..., 1:] / totals, leverage
        top = sums.max(axis=-1, keepdims=True)
        return np.where(sums >= top * (1 - _TIE), top, sums) / totals, leverage

    def flat(self) -> "Estimates":
        """The same without a slope."""
        return Estimates(self.n_classes, self.n_targets, self.n_features)


def _local_linear(means: Floats, d: int, n_targets: int) -> tuple[Floats, Floats]:
    """Each weighted plane's value at its query, and the query's squared Mahalanobis distance.

    ``means`` are the engine's `Moments` over their total. The plane passes through the rows'
    centroid, and is level in every direction that they leave open.
    """
    moments = np.zeros((len(means), d + 1, d + 1 + n_targets))
    left, right = np.triu_indices(d + 1, m=d + 1 + n_targets)
    moments[:, left, right] = means
    square = right <= d
    moments[:, right[square], left[square]] = means[:, square]
    centroid, level = moments[:, 0, 1 : d + 1], moments[:, 0, d + 1 :]
    scatter = moments[:, 1:, 1:] - centroid[:, :, None] * moments[:, :1, 1:]
    # Rank is judged with each feature in its own size, so that a wide bandwidth hides none.
    size = np.sqrt(np.einsum("qkk->qk", moments[:, 1:, 1 : d + 1]))
    size[size < 1e-140] = 1
    scatter /= size[:, :, None]
    variances, axes = np.linalg.eigh(scatter[:, :, :d] / size[:, None, :])
    fixed = (variances[:, :1] > _FIXED_PLANE) | (variances > _FIXED_DIRECTION)
    offset = centroid.copy()
    partial = ~fixed.all(axis=1)
    if partial.any():  # keep the part of the offset that lies in the span of the rows
        span = (size[:, :, None] * axes * fixed[:, None, :])[partial][:, :, ::-1]
        basis = np.linalg.qr(span)[0] * fixed[partial][:, None, ::-1]
        offset[partial] = np.einsum(
            "qka,qa->qk", basis, np.einsum("qka,qk->qa", basis, centroid[partial])
        )
    along = np.einsum("qka,qk->qa", axes, offset / size)
    steps = np.divide(along, variances, out=np.zeros_like(along), where=fixed)
    rise = np.einsum("qk,qkt->qt", np.einsum("qka,qa->qk", axes, steps), scatter[:, :, d:])
    return level - rise, (steps * along).sum(axis=1)
