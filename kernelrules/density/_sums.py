"""The logarithm of a kernel's sum over the rows, to a stated accuracy."""

import warnings
from dataclasses import dataclass, replace

import numpy as np

from .._data.typing import Floats, Mask, Matrix
from .._data.validation import callers_level
from .._operator.reducing import NEGLIGIBLE, Advance, BoundedSums
from ..kernels import Kernel
from ..rules._training import TrainingSet
from ..rules._votes import Request
from ._logarithm import LOG_RANGE
from ._normalising import Normalised

#: Of the 1e-9 by which a log density may err, the sum gets this much.
_EXACT = 5e-10
#: No round is rougher than this, where error bounds stop being tight, nor finer than float64.
_ROUGHEST, _FINEST = 0.02, 1e-12
#: The part of the error allowed that goes to distances, and to rows that are skipped.
_DISTANCES, _SKIPPED = 0.7, 0.25


def logs_of(votes: BoundedSums) -> Floats:
    """(query, multiple)."""
    with np.errstate(divide="ignore"):
        return np.log(np.maximum(votes.sums[..., 0], 0)) - votes.shifts


@dataclass(frozen=True)
class LogSums:
    """log Σ wᵢ·K((x - xᵢ) / h), for rows that are all of one class."""

    rows: TrainingSet
    kernel: Normalised
    n_threads: int

    def request(self, bandwidth: Floats, kernel: Kernel | None = None) -> Request:
        return Request(kernel or self.kernel.kernel, bandwidth, metric=self.kernel.metric)

    def within(
        self, X: Matrix, bandwidth: Floats, log_atol: float, rtol: float, advance: Advance
    ) -> Floats:
        """Each sum within exp(log_atol) + rtol·sum. A round counts what the last left in doubt."""
        rtol = rtol if rtol or log_atol > -np.inf else _EXACT
        # No sum of a kernel that falls is larger than this, so atol is at least that share of any.
        peak = self.rows.total_weight * max(self.kernel.at_zero, 1e-300)
        share = min(rtol + float(np.exp(min(log_atol - np.log(peak), 0))), _ROUGHEST)
        shares = [share] * (share >= _FINEST) + [_EXACT] * (share > 1e3 * _EXACT)
        logs, left = np.empty(X.shape[0]), np.arange(X.shape[0])
        for share in [*shares, 0]:
            request = replace(
                self.request(bandwidth),
                distance_error=_DISTANCES * share,
                tolerance=_SKIPPED * share or NEGLIGIBLE,
            )
            asked = X if len(left) == len(logs) else X[left]
            votes = self.rows.votes(asked, request, self.n_threads, advance)
            logs[left], advance = logs_of(votes)[:, 0], None
            sums, errors = votes.sums[:, 0, 0], votes.error_bound[:, 0]
            with np.errstate(over="ignore", invalid="ignore"):
                allowed = rtol * (sums - errors)
                if log_atol > -np.inf:
                    allowed += np.exp(log_atol + votes.shifts[:, 0])
            left = left[~((errors <= allowed) & (errors < np.inf))]
            if not len(left):
                break
        lost = self.are_lost(logs)
        if lost.any() and log_atol < self.floor:
            logs[lost] = self._far(X[lost], bandwidth, logs[lost])
        return logs

    @property
    def floor(self) -> float:
        """Below this, a sum of plain values may have lost digits to underflow."""
        # A formula can tell, so it is also asked where a root of something may have underflowed.
        depth = LOG_RANGE / 3 if self.kernel.has_formula else LOG_RANGE
        # A large factor in the profile lifts values that have lost their digits already.
        height = max(self.kernel.at_zero, 1)
        return float(np.log(self.rows.total_weight) + np.log(height)) - depth

    def are_lost(self, logs: Floats) -> Mask:
        return np.zeros(logs.shape, bool) if self.kernel.has_logs else logs < self.floor

    def by_formula(self, X: Matrix, bandwidth: Floats, leave_out: Mask | None) -> Floats | None:
        """The sums from the logarithm of the kernel's formula, if it has one."""
        if (kernel := self.kernel.with_logs(bandwidth)) is None:
            return None
        request = replace(self.request(bandwidth, kernel), leave_out=leave_out)
        return logs_of(self.rows.votes(X, request, self.n_threads))[:, 0]

    def _far(self, X: Matrix, bandwidth: Floats, plain: Floats) -> Floats:
        found = self.by_formula(X, bandwidth, None)
        logs = plain if found is None else found
        n_lost = len(logs) if found is None else np.count_nonzero(found == -np.inf)
        if n_lost and self.kernel.reach(bandwidth) == np.inf:
            warnings.warn(
                f"The kernel {self.kernel.kernel._label()} underflows at {n_lost:,} queries, which "
                "are far from all rows. Their log densities are -inf or inexact. A RadialKernel "
                "with a log_profile has no such limit.",
                UserWarning,
                stacklevel=callers_level(),
            )
        return logs
