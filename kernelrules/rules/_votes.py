"""What a rule asks of its training rows, and what it gets back. Both are small enough to send."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from .._data.typing import Floats, Indices, Mask, Matrix
from .._operator.reducing import NEGLIGIBLE, Advance, BoundedSums
from ..kernels import Kernel
from ._holdout import Holdout


def _add_in_pairs(terms: Sequence[Floats]) -> Floats:
    """Their sum, with an error that grows only as the logarithm of their count."""
    half = len(terms) // 2
    return _add_in_pairs(terms[:half]) + _add_in_pairs(terms[half:]) if half else terms[0]


def class_totals(labels: NDArray[Any], weights: Floats, n_classes: int) -> Floats:
    """Each class's weight. NumPy's ``sum`` adds in pairs, where ``bincount`` would drift."""
    ends = np.bincount(labels, minlength=n_classes).cumsum()
    return np.array([part.sum() for part in np.split(weights[np.argsort(labels)], ends[:-1])])


@dataclass(frozen=True)
class Request:
    """Sums of votes, at ``bandwidth`` times each of ``multiples``.

    The sums are one for each class; or the votes and then their products with each target; or,
    with ``linear`` or ``loss_gradient``, those of the engine's `Moments` or `WidthGradient`.
    """

    kernel: Kernel | None  #: None gives all the votes to the nearest rows.
    bandwidth: Floats
    multiples: tuple[float, ...] = (1.0,)  #: none below 1
    #: How far rounding may move a squared distance. 0 is the exact source.
    distance_error: float = 0.0
    tolerance: float = NEGLIGIBLE  #: the share of a query's votes that may be skipped
    leave_out: Mask | None = None  #: the queries whose copies among the rows do not vote
    linear: bool = False
    loss_gradient: Floats | None = None
    #: In an exact round, add each class's votes so that their count and order do not matter.
    compensated: bool = False
    metric: str = "euclidean"
    #: The kernel by whose columns and proportions the nearest rows are found.
    like: Kernel | None = None


def merge_votes(parts: Sequence[BoundedSums], request: Request) -> BoundedSums:
    """The votes of several sets of rows together."""
    shifts = np.min([part.shifts for part in parts], axis=0)
    scaled, error_bound = [], np.zeros_like(shifts)
    for part in parts:
        level = part.shifts == shifts
        gap = np.subtract(shifts, part.shifts, out=np.zeros_like(shifts), where=~level)
        scale = level * 1.0 if request.kernel is None else np.exp(gap)
        scaled.append(part.sums * scale[..., None])
        error_bound += np.where(np.isinf(part.error_bound), 1, scale) * part.error_bound
    return BoundedSums(_add_in_pairs(scaled), shifts, error_bound)


@dataclass(frozen=True)
class Summary:
    """The training rows as a whole. Means and variances are weighted by the rows' votes."""

    count: float  #: of rows, where a weight above 1 counts as that many
    weight: float
    sums: Floats  #: as in `Request`, under a flat kernel
    mean: Floats
    variance: Floats
    low: Floats
    high: Floats

    @property
    def spread(self) -> Floats:
        """Each feature's standard deviation, or 1 where it is constant."""
        return np.where(self.variance > 0, np.sqrt(self.variance), 1.0)

    @staticmethod
    def merge(parts: Sequence["Summary"]) -> "Summary":
        """The summary of several sets of rows together."""
        weights = np.array([part.weight for part in parts])
        shares, origin = weights / weights.sum(), parts[int(weights.argmax())].mean
        offsets = np.array([part.mean for part in parts]) - origin
        variances = np.array([part.variance for part in parts])
        return Summary(
            sum(part.count for part in parts),
            weights.sum(),
            _add_in_pairs([part.sums for part in parts]),
            origin + shares @ offsets,
            shares @ (variances + (offsets - shares @ offsets) ** 2),
            np.min([part.low for part in parts], axis=0),
            np.max([part.high for part in parts], axis=0),
        )


class TrainingRows(Protocol):
    """Training rows, wherever they are kept. `TrainingSet` keeps them in memory."""

    def summary(self) -> Summary: ...

    def holdout(self, whole: Summary, quotas: Indices) -> Holdout: ...

    def votes(
        self, queries: Matrix, request: Request, n_threads: int, advance: Advance = None
    ) -> BoundedSums: ...
