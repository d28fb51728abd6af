"""What the classifier and the regressor share: everything but the meaning of y."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from .._data.estimator import Estimator
from .._data.nonempty import NonemptyColumns
from .._data.options import EmptyWindow
from .._data.typing import Floats, Mask, Matrix
from .._data.validation import (
    check_bandwidth,
    check_fitted,
    check_number,
    check_option,
    check_same_names,
    validate_rows,
)
from .._operator.metrics import METRICS
from .._operator.operator import announce
from .._operator.reducing import Advance, BoundedSums
from .._parallel.progress import Forecast
from .._parallel.threads import progress_bar, single_threaded_blas, thread_count, threads_for
from ..checks._gate import check_before_use
from ..kernels import Gaussian, Kernel
from ..kernels._program import describe
from ..registry import resolve_kernel
from ._bandwidth import search
from ._estimates import Estimates, winner_is_sure
from ._leave_one_out import LeaveOneOut, draw
from ._training import TrainingSet
from ._votes import Request, Summary, TrainingRows
from ._wild_cells import has_far_cells, tame_spread

Bandwidth = Literal["loo", "loo-per-feature", "rate"] | ArrayLike | Callable[[int, int], ArrayLike]
#: A round of counting: a request's distance error and tolerance.
Round = tuple[float, float]
#: Given sums and their doubt, which queries need no further round.
Settled = Callable[[Floats, Floats], Mask]

#: Distinct rows to leave out. Many parameters need more evidence than one does.
_HOLDOUT_ROWS = {"loo": 3000, "loo-per-feature": 12_000}
#: A plane costs d^2 for each row, so this many over d^2 are left out, or the fewest that will do.
_HOLDOUT_PLANES, _FEWEST_PLANES = 300_000, 200
#: Rows from which "rate" takes a spread without its wild cells, to about 4%.
_SPREAD_ROWS = 300
_NARROWEST_RANGE = 1e-140
#: Each feature is a pass over every tile, and a dimension of the search.
_MOST_FEATURES_TO_TUNE = 10_000
#: Below this, rounding leaves no room for a first, quicker round.
_SMALLEST_ATOL = 1e-13
#: Rows whose distances give the spread under a metric that has no features' spreads.
_PAIRED_ROWS = 200


def power_of_two(value: float) -> float:
    """The largest that is no more than a positive value. Dividing by it rounds nothing."""
    return float(np.ldexp(1.0, np.frexp(value)[1] - 1))


class KernelRule(Estimator):
    """A rule's parameters, its choice of bandwidth, and its rounds of counting."""

    kernel: str | Kernel
    bandwidth: Bandwidth
    empty_window: str
    atol: float
    kernel_check: str
    n_jobs: int | None
    # Pickles of the first release lack these two.
    metric: str = "euclidean"
    #: The true vote of a unit of the weights that are held.
    _vote_unit: float | None = None

    _empty_policies: tuple[str, ...] = get_args(EmptyWindow)
    _rebuilt = ("_rows", "_nonempty")
    #: The columns of ``_rows``, and of the queries and widths that they are asked with.
    _nonempty = NonemptyColumns.given(None, 0)
    _rows: TrainingRows

    @cached_property
    def _metric(self) -> str:
        """That of the bandwidth. `fit` sets it, and a model saved without it has its parameter."""
        return self.metric

    @property
    def _estimates(self) -> Estimates:
        raise NotImplementedError

    @property
    def _first(self) -> Floats:
        """The estimate of ``empty_window="first"``."""
        raise NotImplementedError

    def _check_settings(self) -> None:
        """Check the parameters that predictions read."""
        check_option("empty_window", self.empty_window, self._empty_policies)
        check_option("metric", self.metric, METRICS)
        check_number("atol", self.atol, 0, 1)
        threads_for(1, self.n_jobs)

    def _check_kernel(self) -> None:
        """Check all other parameters, once the number of features is known. Sets ``kernel_``."""
        self._check_settings()
        self._metric = self.metric
        d, metric = self.n_features_in_, METRICS[self._metric]
        names = getattr(self, "feature_names_in_", None)
        if isinstance(self.bandwidth, str):
            if self.bandwidth not in (*_HOLDOUT_ROWS, "rate"):
                raise ValueError(
                    "bandwidth must be 'loo', 'loo-per-feature', 'rate', a positive number, one "
                    f"for each feature, or a callable (n, d) -> h, got {self.bandwidth!r}."
                )
            if self.bandwidth == "loo-per-feature":
                metric.check_widths(np.ones(2))
            if self.bandwidth == "loo-per-feature" and d > _MOST_FEATURES_TO_TUNE:
                raise ValueError(
                    f"bandwidth='loo-per-feature' takes at most {_MOST_FEATURES_TO_TUNE:,} "
                    f"features, and X has {d:,}. Use 'loo', or select features first."
                )
        elif not callable(self.bandwidth):
            check_bandwidth(self.bandwidth, d)
            check_same_names("bandwidth", self.bandwidth, names)
            metric.check_widths(self.bandwidth)
        kernel = resolve_kernel(self.kernel)._bound(d, None if names is None else list(names))
        program = describe(kernel)
        if not program.is_window:
            raise ValueError(
                f"{type(self).__name__} needs a radial or window kernel, such as 'gaussian', but "
                f"{kernel._label()} is pairwise: it has no window to scale by a bandwidth. "
                "Support vector machines and landmark models take pairwise kernels."
            )
        metric.check_kernel(program)
        if metric.one_width and getattr(self, "_linear", False):
            raise ValueError(f"metric={self._metric!r} has no planes to fit. Use degree=0.")
        # A rule on some columns is consistent on them. Any regular kernel may stand for the others.
        unused = np.flatnonzero(kernel._stretch(d) == np.inf)
        whole = kernel * Gaussian().on(unused) if len(unused) else kernel
        use = type(self).__name__
        check_before_use(whole, "regularity", dim=d, policy=self.kernel_check, use=use)
        announce(self, kernel)
        self.kernel_ = kernel

    def _keep(
        self,
        given: Any,
        X: Matrix,
        y: NDArray[Any],
        weights: Floats,
        copies: Floats,
        unit: float = 1.0,
    ) -> None:
        """Store the rows that have a vote, of ``unit * weights``. X is ``given``, validated."""
        METRICS[self._metric].check(X)
        self._vote_unit = unit * power_of_two(weights.max())
        weights = weights / power_of_two(weights.max())
        self._voting = weights > 0
        if not self._voting.all():
            X, y, weights, copies = (part[self._voting] for part in (X, y, weights, copies))
        elif sparse.issparse(X) or X is given or not X.flags.owndata:
            X = X.copy()  # the caller's array may change later
        self._training = {"X": X, "y": y, "weights": weights, "copies": np.minimum(copies, 1e18)}
        self._rebuild()

    def _rebuild(self) -> None:
        # Jaccard's distance counts a query's values, so they cannot be joined into one.
        allowed = describe(self.kernel_).is_radial and self._metric != "jaccard"
        self._hold(NonemptyColumns(self._training["X"], allowed, exact=True))

    def _hold(self, nonempty: NonemptyColumns) -> None:
        training = {**self._training, "X": nonempty.narrow(self._training["X"])}
        self._rows = TrainingSet(**training, n_classes=self._estimates.n_classes)
        self._nonempty = nonempty

    def _choose_bandwidth(self, loss_unit: float = 1.0) -> None:
        """Set ``bandwidth_`` from ``_rows``, and ``loo_results_`` if there is a search."""
        d, n_threads = self.n_features_in_, thread_count(self.n_jobs)
        self.__dict__.pop("loo_results_", None)
        if callable(self.bandwidth):
            h = self.bandwidth(round(self._rows.summary().count), d)
            self.bandwidth_ = check_bandwidth(h, d, "The result of the bandwidth callable")
            METRICS[self._metric].check_widths(h)
        elif not isinstance(self.bandwidth, str):
            self.bandwidth_ = check_bandwidth(self.bandwidth, d)
        elif self.bandwidth == "rate":
            summary = self._measurable_summary()
            spread = summary.spread
            if METRICS[self._metric].one_width:
                sample = draw(self._rows, _PAIRED_ROWS, self._estimates.n_classes)[0].X
                spread = np.full_like(spread, METRICS[self._metric].spread(sample))
            elif has_far_cells(summary):
                sample, shares = draw(self._rows, _SPREAD_ROWS, self._estimates.n_classes)
                spread = tame_spread(summary, sample.X, shares)[0]
            widths = check_bandwidth(spread * summary.count ** (-1 / (d + 4)), len(spread))
            self.bandwidth_ = self._nonempty.spread_out(widths)
        else:
            self._measurable_summary()
            with self._leaving_out(_HOLDOUT_ROWS[self.bandwidth], "leave-one-out") as loo:
                each = self.bandwidth != "loo"
                widths, self.loo_results_ = search(loo, self.kernel_, each)
                self.bandwidth_ = self._nonempty.spread_out(widths)
                self.loo_results_["loss"] *= loss_unit
        if isinstance(self._rows, TrainingSet):
            self._rows.prepare(self._request(), n_threads)

    @contextmanager
    def _leaving_out(self, size: int, work: str) -> Iterator[LeaveOneOut]:
        """A search's left-out rows: ``size`` of them, or fewer where each needs a plane."""
        if self._estimates.linear:
            size = min(size, max(_HOLDOUT_PLANES // self.n_features_in_**2, _FEWEST_PLANES))
        stand_in, n_threads = self._fixed_stand_in(), thread_count(self.n_jobs)
        bar = Forecast(self._label(work), unit=" predictions", unit_scale=True)
        with bar, single_threaded_blas():
            yield LeaveOneOut(
                self._rows, self._estimates, stand_in, size, n_threads, bar, self._metric
            )

    def _measurable_summary(self) -> Summary:
        """The rows' summary, unless they lie so close together that their spreads underflow."""
        summary = self._rows.summary()
        if 0 < (widest := (summary.high - summary.low).max()) < _NARROWEST_RANGE:
            raise ValueError(
                f"No feature's range is above {widest:.3g}, and choosing a bandwidth needs "
                f"{_NARROWEST_RANGE:g}. Rescale the features."
            )
        return summary

    @property
    def _n_local_rows(self) -> int:
        return self._rows.X.shape[0] if isinstance(self._rows, TrainingSet) else 0

    @property
    def _widths(self) -> Floats:
        return self._nonempty.narrow_widths(self.bandwidth_)

    def _request(self, **options: Any) -> Request:
        return Request(self.kernel_, self._widths, metric=self._metric, **options)

    def _queries(self, X: ArrayLike) -> Matrix:
        check_fitted(self)
        self._check_settings()
        rows = validate_rows(self, X, reset=False)
        metric = METRICS[self._metric]
        metric.check(rows)
        widths = None if metric.one_width else self.bandwidth_
        return self._nonempty.narrow(rows, metric.measure, widths)

    @staticmethod
    def _rounds_within(atol: float) -> list[Round]:
        """The quicker rounds that may settle a share to within ``atol``."""
        return [(atol * 0.7, atol / 4)] if atol >= _SMALLEST_ATOL else []

    def _estimate(
        self, X: Matrix, rounds: list[Round], settled: Settled, policy: str | None = None
    ) -> Iterator[Floats]:
        """The estimates, a batch at a time. ``policy`` takes the place of ``empty_window``."""
        n_threads, estimates, n_empty = threads_for(X.shape[0], self.n_jobs), self._estimates, 0
        policy, request = policy or self.empty_window, self._request(linear=estimates.linear)
        with progress_bar(self._label("predict"), X.shape[0], unit="row") as bar:
            for batch in estimates.batches(X, n_rows=self._n_local_rows):
                queries = X[batch]
                sums = self._count(queries, request, rounds, settled, n_threads, bar.update).sums
                fitted = estimates.read(sums[:, 0], (self._rows, queries, request, n_threads))[0]
                empty = np.flatnonzero(estimates.totals(sums[:, 0]) == 0)
                if policy == "raise":
                    n_empty += len(empty)
                elif len(empty):
                    nan = policy == "nan"
                    fitted[empty] = np.nan if nan else self._stand_in(queries[empty], n_threads)
                yield fitted
        self._refuse_empty(n_empty, X.shape[0])

    def _count(
        self,
        queries: Matrix,
        request: Request,
        rounds: list[Round],
        settled: Settled,
        n_threads: int,
        advance: Advance,
    ) -> BoundedSums:
        """Each round counts the queries that the one before left unsettled.

        An exact round ends it, but for classes so close that the order of the rows might decide.
        """
        total, left = None, np.arange(queries.shape[0])
        has_classes = self._estimates.n_classes > 0
        changes: list[dict[str, Any]] = [{"distance_error": e, "tolerance": t} for e, t in rounds]
        for change in [*changes, {}] + [{"compensated": True}] * has_classes:
            asked = replace(request, **change) if change else request
            if total is None:
                votes = total = self._rows.votes(queries, asked, n_threads, advance)
            else:
                votes = self._rows.votes(queries[left], asked, n_threads)
                for whole, part in zip(total, votes, strict=True):
                    whole[left] = part
            is_settled = winner_is_sure if asked is request and has_classes else settled
            if not len(left := left[~is_settled(votes.sums[:, 0], votes.error_bound[:, 0])]):
                break
        assert total is not None
        return total

    def total_votes(self, X: ArrayLike) -> Floats:
        """Σ wᵢ·K((x - xᵢ) / h) at each query: how much data the rule has there.

        It is 0 for an empty window, and where the sum is too small for a float64.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)

        Returns
        -------
        ndarray of shape (n_queries,)
            Each is within the share ``atol`` of the direct sum.
        """
        X, n_threads, flat = self._queries(X), thread_count(self.n_jobs), self._estimates.flat()

        def settled(sums: Floats, error_bound: Floats) -> Mask:
            return error_bound * (1 + self.atol) <= self.atol * flat.totals(sums)

        totals, rounds = np.empty(X.shape[0]), self._rounds_within(self.atol)
        with progress_bar(self._label("total votes"), X.shape[0], unit="row") as bar:
            for batch in flat.batches(X, n_rows=self._n_local_rows):
                sums, shifts, _ = self._count(
                    X[batch], self._request(), rounds, settled, n_threads, bar.update
                )
                totals[batch] = flat.totals(sums[:, 0]) * np.exp(-shifts[:, 0])
        return totals * describe(self.kernel_).height * (self._vote_unit or self._first_unit())

    def _first_unit(self) -> float:
        """``_vote_unit``, for a model that was saved without it."""
        return float(self._training["copies"][0] / self._training["weights"][0])

    def _fixed_stand_in(self) -> Floats | None:
        """The estimate for every empty window; None if it depends on the query."""
        if self.empty_window in ("nearest", "nan"):
            return None
        if self.empty_window == "first":
            return self._first
        return self._estimates.flat().read(self._rows.summary().sums)[0]

    @property
    def _nearest_request(self) -> Request:
        """At the kernel's own width, for which the rows are arranged already."""
        widths = self._widths * describe(self.kernel_).width
        return Request(None, widths, metric=self._metric, like=self.kernel_)

    def _stand_in(self, queries: Matrix, n_threads: int) -> Floats:
        """The estimates for queries that no row reaches."""
        if (fixed := self._fixed_stand_in()) is not None:
            return fixed
        flat = self._estimates.flat()
        request = replace(self._nearest_request, compensated=flat.n_classes > 0)
        return flat.read(self._rows.votes(queries, request, n_threads).sums[:, 0])[0]

    def _refuse_empty(self, n_empty: int, n_queries: int) -> None:
        if n_empty and self.empty_window == "raise":
            raise ValueError(
                f"{n_empty} of {n_queries} queries have an empty window: no training row reaches "
                "them. Widen the bandwidth, or set empty_window='nearest' or 'prior'."
            )
