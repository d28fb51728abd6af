"""The leave-one-out squared error of a rule, and its gradient."""

from copy import copy
from dataclasses import replace

import numpy as np
from scipy import sparse

from .._data.typing import Floats, Mask
from .._operator.metrics import METRICS
from .._parallel.progress import Forecast
from ..kernels import Kernel
from ..kernels._program import describe
from ._estimates import Estimates
from ._holdout import Holdout, class_quotas
from ._votes import Request, TrainingRows
from ._wild_cells import tame_spread

#: A distance error and a tolerance. A loss is only compared with others, so four digits will do,
#: but a slope needs more, and on few rows they cost little.
_ROUGH, _FINE, _FEW_ROWS = (0.01, 1e-5), (1e-9, 1e-14), 500
#: Rows whose nearest neighbours set the scale of the data.
_SCALE_SAMPLE = 192
#: The middle 90% of a normal distribution spans this many standard deviations.
_NORMAL_RANGE = 3.29
#: Rows lie on a lattice if this share have their nearest neighbour at one and the same distance.
_LATTICE_SHARE = 1 / 3
#: Rows that differ can be at no distance, under a metric or in a kernel's own columns. Rounding
#: leaves their squared distance under this share of a metric's diameter squared.
_SAME_PLACE = 1e-28


def draw(rows: TrainingRows, size: int, n_classes: int) -> tuple[Holdout, Floats]:
    """About ``size`` distinct rows, and shares in which each class counts as in all the data."""
    class_weights = rows.summary().sums[: max(1, n_classes)]
    sample = rows.holdout(rows.summary(), class_quotas(class_weights, size))
    drawn = np.bincount(sample.labels, sample.weights, len(class_weights))
    shares = sample.weights / drawn[sample.labels] * class_weights[sample.labels]
    return sample, shares / shares.sum()


class LeaveOneOut:
    """About ``size`` distinct rows, each predicted from all the others.

    An empty window gets ``stand_in`` or, if that is None, the vote of the nearest rows.
    """

    def __init__(
        self,
        rows: TrainingRows,
        estimates: Estimates,
        stand_in: Floats | None,
        size: int,
        n_threads: int,
        progress: Forecast | None,
        metric: str = "euclidean",
    ) -> None:
        self.metric = metric
        self.rows, self.estimates, self.stand_in = rows, estimates, stand_in
        self.n_threads, self.progress = n_threads, progress or Forecast()
        self.summary = rows.summary()
        sample, shares = draw(rows, size, estimates.n_classes)
        #: The features' spreads without their wild cells.
        self.spread, wild = tame_spread(self.summary, sample.X, shares)
        # A plane followed out to a wild cell errs by more than all other rows together.
        if estimates.linear and not wild.all():
            sample, shares = sample[np.flatnonzero(~wild)], shares[~wild] / shares[~wild].sum()
        self.sample, self.shares, self.progress.step_size = sample, shares, len(shares)
        #: The vote of the unit that is left out, where its other copies stay in.
        self.units = sample.units(self._on_lattice)
        self.prior = estimates.flat().read(self.summary.sums)[0]

    @property
    def whole(self) -> Mask:
        """Which entries are left out with all their copies."""
        return self.units == 0

    def treat_as_table(self) -> bool:
        """Let copies vote for each other if the rows can be a table's. Say if that is a change."""
        units = self.sample.units(self._on_lattice, as_table=True)
        if changed := bool(units.any() and not self.units.any()):
            self.units = units
        return changed

    def bulk_spread(self) -> Floats:
        """Each feature's spread without its tails, where the sample shows one."""
        if sparse.issparse(self.sample.X):
            return self.summary.spread
        widths = np.ptp(np.quantile(self.sample.X, [0.05, 0.95], axis=0), axis=0) / _NORMAL_RANGE
        return np.where(widths > 0, widths, self.summary.spread)

    def _on_lattice(self) -> bool:
        """Whether the rows fill a lattice. Unlike their counts, no weight can feign that."""
        squares = np.sort(self._neighbour_squares(np.full_like(self.spread, self.spread.max())))
        equal = np.searchsorted(squares, squares * (1 + 1e-6), "right") - np.arange(len(squares))
        return bool(equal.max(initial=0) >= _LATTICE_SHARE * len(squares))

    @property
    def _precision(self) -> tuple[float, float]:
        return _FINE if self.estimates.linear or len(self.shares) <= _FEW_ROWS else _ROUGH

    def first(self, size: int) -> "LeaveOneOut":
        """The same with fewer rows left out."""
        part = copy(self)
        part.sample, part.units = self.sample[:size], self.units[:size]
        part.shares = self.shares[:size] / self.shares[:size].sum()
        return part

    def for_gradients(self) -> "LeaveOneOut":
        """The same rows under a rule of degree 0, and the Euclidean distance."""
        flat = copy(self)
        flat.estimates, flat.metric = self.estimates.flat(), "euclidean"
        return flat

    def baseline(self) -> float:
        """The loss of the overall shares or mean."""
        return float(
            sum(
                self.shares[batch] @ self._squares(self.prior[None, None], batch)[1][:, 0]
                for batch in self.estimates.batches(self.sample.X)
            )
        )

    def neighbour_distance(self, scales: Floats, like: Kernel | None = None) -> float:
        """The typical distance to the nearest other row, in units of ``scales``; 0 if none."""
        squares = self._neighbour_squares(scales, like)
        squares = squares[squares > _SAME_PLACE * (METRICS[self.metric].diameter or 0) ** 2]
        return float(np.sqrt(np.median(squares))) if len(squares) else 0.0

    def _neighbour_squares(self, scales: Floats, like: Kernel | None = None) -> Floats:
        queries = self.sample.X[:_SCALE_SAMPLE]
        whole = np.ones(queries.shape[0], dtype=bool)
        request = Request(None, scales, leave_out=whole, metric=self.metric, like=like)
        votes = self.rows.votes(queries, request, self.n_threads)
        return votes.shifts[self.estimates.totals(votes.sums[:, 0]) > 0, 0]

    def losses(self, kernel: Kernel, bandwidth: Floats, multiples: Floats) -> Floats:
        """The loss at each multiple of a bandwidth, from one pass over the distances."""
        linear = self.estimates.linear
        request = Request(
            kernel, bandwidth, tuple(multiples), *self._precision, linear=linear, metric=self.metric
        )
        at_zero = describe(kernel).at_zero(len(bandwidth))
        total = np.zeros(len(multiples))
        for batch in self.estimates.batches(self.sample.X, len(multiples)):
            queries, asked = self.sample.X[batch], replace(request, leave_out=self.whole[batch])
            votes = self.rows.votes(queries, asked, self.n_threads, self.progress.advance)
            fitted, leverage = self.estimates.read(
                votes.sums, (self.rows, queries, asked, self.n_threads)
            )
            empty = self.estimates.totals(votes.sums) == 0
            if empty.any():
                fitted = np.where(empty[..., None], self._stand_in(asked, batch), fitted)
            inflation = self._inflation(leverage * at_zero, votes.shifts, batch)
            total += self.shares[batch] @ (self._squares(fitted, batch)[1] * inflation**2)
        return total

    def loss_and_gradient(self, gaussian: Kernel, bandwidth: Floats) -> tuple[float, Floats]:
        """The loss of degree 0, and its derivative by the logarithm of each bandwidth."""
        estimates, loss, gradient = self.estimates, 0.0, np.zeros(len(bandwidth))
        for batch in estimates.batches(self.sample.X):
            queries, shares = self.sample.X[batch], self.shares[batch, None]
            request = Request(gaussian, bandwidth, (1,), *self._precision, self.whole[batch])
            votes = self.rows.votes(queries, request, self.n_threads, self.progress.advance)
            fitted, leverage = estimates.read(votes.sums)
            inflation = self._inflation(leverage, votes.shifts, batch)
            residuals, squares = self._squares(fitted, batch)
            terms = shares * squares * inflation**2
            # Derivatives by the logarithm of the total: of the estimate, and of the inflation.
            by_estimate = 2 * shares * inflation**2 * residuals[:, 0]
            by_total = -(by_estimate * fitted[:, 0]).sum(axis=1, keepdims=True)
            by_total -= 2 * terms * (inflation - 1)
            by_sums = (
                by_estimate + by_total
                if estimates.n_classes
                else np.hstack([by_total, by_estimate])
            )
            pulled = self.rows.votes(
                queries, replace(request, loss_gradient=by_sums), self.n_threads
            )
            sums = pulled.sums[pulled.sums[:, 0, 0] > 0, 0]
            loss += terms.sum()
            gradient += 2 * (sums[:, 1:] / sums[:, :1]).sum(axis=0)
        return loss, gradient

    def _squares(self, fitted: Floats, batch: slice) -> tuple[Floats, Floats]:
        """Residuals (query, multiple, output), and mean squared errors (query, multiple)."""
        targets = self.sample.targets[batch]
        if self.estimates.n_classes:
            targets = self.sample.labels[batch, None] == np.arange(self.estimates.n_classes)
        residuals = fitted - targets[:, None, :]
        squares = np.einsum("qmk,qmk->qm", residuals, residuals)
        return residuals, squares + self.sample.variances[batch, None]

    def _inflation(self, leverage: Floats, shifts: Floats, batch: slice) -> Floats:
        """Taking a unit out of a linear smoother divides its residual by 1 - leverage."""
        own = self.units[batch, None] * np.exp(np.where(self.whole[batch, None], 0, shifts))
        return 1 / np.maximum(1 - own * leverage, 1e-3)

    def _stand_in(self, request: Request, batch: slice) -> Floats:
        """What the rule would say where a window is empty."""
        if self.stand_in is not None:
            return self.stand_in
        nearest = Request(
            None,
            request.bandwidth,
            leave_out=request.leave_out,
            metric=self.metric,
            like=request.kernel,
        )
        votes = self.rows.votes(self.sample.X[batch], nearest, self.n_threads)
        return self.estimates.flat().read(votes.sums)[0]
