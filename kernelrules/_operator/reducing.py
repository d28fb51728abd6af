"""Sums over the rows, with error bounds. Each query gets the quickest source that will do."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from typing import Any, NamedTuple, Protocol

import numpy as np

from .._data.typing import Floats, Indices, Matrix
from .._engine.pruning.index import Index
from .._engine.series.transform import MOST_FEATURES, Columns, Transform
from .._engine.tiles.layout import is_exact
from .._engine.tiles.packed_rows import PackedRows
from .._engine.tiles.profile import BuiltIn
from .._engine.tiles.reduction import Reduction
from .._engine.tiles.row_view import RowView
from .gaussians import Gaussians, gaussians
from .left_out import own_sums
from .rounding import LARGEST_ERROR, MARGIN, SUMMING, Pass
from .routes import HandWritten, Route

#: A share of the votes that cannot change a float64 sum.
NEGLIGIBLE = 1e-18
#: Float32 is not tried where a squared distance may err by less than this.
_FLOAT32_ERROR = 3e-5
#: Laying dense rows out in float64 costs more than it saves on fewer queries than this.
_FEWEST_QUERIES = 64
#: On fewer pairs, a sweep is over before a series could be planned.
_FEWEST_PAIRS = 1 << 22
#: Beyond these, a multiple of a width might overflow, or lose digits.
_WIDTH_DECADES = 250
#: What a sweep pays for a pair, in the series' units: in float32, in float64, and in NumPy.
_PAIR_FLOAT32, _PAIR_FLOAT64, _PAIR_CALLED = 0.7, 1.8, 8.0
#: A series is held to this, as float32 is in practice: a rougher one would save little.
_ROUGHEST_SERIES = 1e-5
#: Gaussians of both signs are each summed this much more closely, since they cancel.
_CANCELLING = 16
#: Smaller votes are left to the kernel's own route, which knows where it underflows.
_FAINTEST = 1e-200

Advance = Callable[[int], object] | None


class Accuracy(NamedTuple):
    """What a count may give up for speed. The default is the direct float64 sum."""

    #: How far rounding may move a squared distance near 1.
    distance_error: float = 0.0
    #: The share of a query's votes that may be skipped.
    tolerance: float = NEGLIGIBLE
    #: Equal distances must give equal values, wherever their rows lie.
    repeatable: bool = False


class Tally(Protocol):
    """What is added up over the rows, which are in the order of the operator's index."""

    total_weight: float
    #: Whether float32 has the range for the weights, and whether it even adds them without error.
    takes_float32: bool
    counts_exactly: bool
    #: The relative error that adding up the tiles may bring.
    drift: float

    @property
    def columns(self) -> Columns | None:
        """What is added up, if the reduction is plain `Sums`. A series can then stand in for it."""

    def reduction(self, float32: bool, ids: Indices) -> Reduction:
        """For the queries with these numbers."""

    def totals(self, sums: Floats) -> Floats:
        """The votes of all rows together."""


class BoundedSums(NamedTuple):
    """The true sums are ``sums * exp(-shifts)``, which could underflow."""

    sums: Floats  #: (query, multiple, sum)
    shifts: Floats  #: (query, multiple)
    error_bound: Floats  #: like shifts: on the errors of a query's votes, added over all rows


@dataclass(frozen=True)
class Count:
    """One call of `KernelOperator.reduce`."""

    route: Route
    index: Index
    queries: Matrix
    tally: Tally
    accuracy: Accuracy
    multiples: Sequence[float]
    keys: Any
    n_threads: int
    advance: Advance
    #: Whether it is some of the multiples of a larger count.
    is_part: bool = False

    @property
    def _is_bounded(self) -> bool:
        """Leave-one-out only compares its sums, and gets no bound."""
        return len(self.multiples) == 1 and self.keys is None and not self.is_part

    def run(self) -> BoundedSums:
        """By a series wherever that pays and is close enough, and otherwise by pairs."""
        series = {i: part for i, m in enumerate(self.multiples) if (part := self._by_series(m))}
        if not series:
            return self._by_pairs()
        n_queries, n_sums = next(iter(series.values()))[0].shape
        shape = n_queries, len(self.multiples)
        total = BoundedSums(np.empty((*shape, n_sums)), np.zeros(shape), np.empty(shape))
        others = [channel for channel in range(shape[1]) if channel not in series]
        jobs = [(np.arange(n_queries), others)] if others else []
        for channel, (sums, bounds) in series.items():
            total.sums[:, channel], total.error_bound[:, channel] = sums, bounds
            jobs.append((np.flatnonzero(np.isinf(bounds)), [channel]))
        # Progress counts each query once, by the first job.
        advance = self.advance
        if advance is not None:
            advance(n_queries - len(jobs[0][0]))
        for ids, channels in jobs:
            if len(ids):
                rest = replace(
                    self,
                    queries=self.queries[ids],
                    multiples=[self.multiples[channel] for channel in channels],
                    keys=None if self.keys is None else (self.keys[0], self.keys[1][ids]),
                    advance=advance,
                    is_part=not self._is_bounded,
                )
                for whole, values in zip(total, rest._by_pairs(), strict=True):
                    whole[ids[:, None], channels] = values
            advance = None
        return total

    @property
    def _seen(self) -> Indices | slice:
        """The features that the kernel sees: it is infinitely wide in the others."""
        finite = self.index.bandwidth < np.inf
        return slice(None) if finite.all() else np.flatnonzero(finite)

    @cached_property
    def _gaussians(self) -> Gaussians:
        """The widths and heights of those that make up the kernel, if a series may be used."""
        if self.queries.shape[0] * (layout := self.index.layout).view.n < _FEWEST_PAIRS:
            return ()
        widths = self.index.bandwidth[self._seen]
        fits = (
            0 < len(widths) <= MOST_FEATURES
            and layout.is_euclidean
            and not layout.view.is_sparse
            and abs(np.log10(widths)).max() < _WIDTH_DECADES
            and self.accuracy.distance_error > 0
            and not self.accuracy.repeatable
            and self.route.formula != "nearest"
            and self.tally.columns is not None
        )
        return gaussians(self.route.program) if fits else ()

    @property
    def _pair_cost(self) -> float:
        route, allowed, bounded = self.route, self.accuracy.distance_error, self._is_bounded
        if not route.formula and (route.bounds is None or route.yields(allowed, bounded)):
            return _PAIR_CALLED
        float32 = allowed >= _FLOAT32_ERROR and route.has_float32 and self.tally.takes_float32
        return _PAIR_FLOAT32 if float32 and not route.loses(bounded) else _PAIR_FLOAT64

    def _by_series(self, multiple: float) -> tuple[Floats, Floats] | None:
        """Sums, and error bounds that are infinite for the queries that are left to the pairs."""
        if not self._gaussians:
            return None
        seen, columns = self._seen, self.tally.columns
        rows = np.ascontiguousarray(self.index.layout.view.matrix[:, seen])
        queries = np.ascontiguousarray(self.queries[:, seen])
        assert columns is not None
        allowed = min(self.accuracy.distance_error, _ROUGHEST_SERIES)
        signed = any(height < 0 for _, height in self._gaussians)
        error = allowed / (_CANCELLING if signed else 1)
        ids, sums, bounds = np.arange(len(queries)), None, np.zeros(len(queries))
        for width, height in self._gaussians:
            found = Transform(
                rows,
                columns,
                self.tally.total_weight,
                self.index.bandwidth[seen] * (multiple * width),
                self._pair_cost / len(self._gaussians),
                self.accuracy.tolerance,
                self.n_threads,
            ).run(queries, error)
            if sums is None:  # The widest Gaussian decides which queries are taken.
                if found is None:
                    return None
                sums, ids = np.zeros_like(found[0]), np.flatnonzero(np.isfinite(found[1]))
            part, bound = found or (np.zeros_like(sums), np.full(len(sums), np.inf))
            if len(left := ids[np.isinf(bound[ids])]):
                part[left], bound[left] = self._one_gaussian(left, multiple * width, error)
            sums += height * part
            bounds += abs(height) * bound
        assert sums is not None
        if self.keys is not None:
            own, rounding = own_sums(rows, queries, columns, *self.keys)
            for _, height in self._gaussians:
                sums -= height * own
                bounds += abs(height) * rounding
            if not signed:  # A class that had only the copies is left with their error.
                votes = sums[:, :: columns.values.shape[1]]
                np.maximum(votes, 0, out=votes)
        good = np.maximum(bounds, _FAINTEST) <= allowed * abs(columns.votes(sums))
        return sums, np.where(good, bounds, np.inf)

    def _one_gaussian(self, ids: Indices, width: float, error: float) -> tuple[Floats, Floats]:
        """The sums and bounds of a term that is too narrow for a series, with no row left out."""
        route, accuracy = HandWritten(self.route.program, "gaussian"), Accuracy(0, error / 4)
        count = replace(
            self, route=route, accuracy=accuracy, multiples=[width], keys=None, advance=None
        )
        sums, shifts, bounds = count._sweep(self.index.layout.exact, ids, *np.zeros((2, len(ids))))
        return sums[:, 0] * np.exp(-shifts), (bounds * np.exp(-shifts))[:, 0]

    def _by_pairs(self) -> BoundedSums:
        route, n_queries, total = self.route, self.queries.shape[0], None
        if route.fallback and route.yields(self.accuracy.distance_error, self._is_bounded):
            return replace(self, route=route.fallback)._by_pairs()
        for source, ids, fixed, relative in self._sources():
            part = self._sweep(source, ids, fixed, relative)
            if len(ids) == n_queries:
                total = part
                break
            total = total or BoundedSums(*(np.empty((n_queries, *a.shape[1:])) for a in part))
            for whole, values in zip(total, part, strict=True):
                whole[ids] = values
        assert total is not None
        for channel, multiple in enumerate(self.multiples if route.loses(self._is_bounded) else ()):
            votes = self.tally.totals(total.sums[:, channel])
            lost = route.are_lost(votes, self.tally.total_weight, self.accuracy.distance_error)
            if len(ids := np.flatnonzero(lost)):
                again = replace(self, route=route.last, multiples=[multiple], advance=None)
                part = again._sweep(self.index.layout.exact, ids, *np.zeros((2, len(ids))))
                for whole, values in zip(total, part, strict=True):
                    whole[ids, channel] = values[:, 0]
        return total

    def _sources(self) -> Iterator[tuple[PackedRows, Indices, Floats, Floats]]:
        """Each source with the queries for it, and the bounds on their distances' errors."""
        route, queries, layout = self.route, self.queries, self.index.layout
        allowed, left = (
            min(self.accuracy.distance_error, LARGEST_ERROR),
            np.arange(queries.shape[0]),
        )
        float32 = allowed >= _FLOAT32_ERROR
        if route.formula == "nearest":  # the least distances are repaired, which takes float64
            float32, allowed = False, LARGEST_ERROR
        elif route.formula == "uniform" and allowed > 0:
            # Distances at the edge are repaired, so all that can round is the weights.
            float32, allowed = float32 or self.tally.counts_exactly, LARGEST_ERROR
        elif not (route.formula or (route.bounds and route.bounds.is_continuous)):
            allowed = 0
        float32 = float32 and route.has_float32 and self.tally.takes_float32
        # Float32 has too little range for a tail that is not relative, and nothing would tell.
        float32 = float32 and not route.loses(self._is_bounded)
        unit = route.bounds.unit if route.bounds else 1
        precisions = [True, False] if float32 else [False]
        for precision, (method, share) in product(precisions, layout.methods):
            few = len(left) < _FEWEST_QUERIES and not (precision or method == "sparse products")
            if few or allowed == 0 or is_exact(method, precision):
                break
            asked = RowView(queries if len(left) == queries.shape[0] else queries[left])
            fixed, relative = layout.errors(asked, precision, self.n_threads, method)
            if n_good := np.count_nonzero(good := fixed / unit + relative <= share * allowed):
                source = layout.source(precision, self.n_threads, method)
                yield source, left[good], fixed[good], relative[good]
                if n_good == len(left):
                    return
                left = left[~good]
        yield layout.exact, left, np.zeros(len(left)), np.zeros(len(left))

    def _sweep(
        self, source: PackedRows, ids: Indices, fixed: Floats, relative: Floats
    ) -> BoundedSums:
        route, tally, index, bounded = self.route, self.tally, self.index, self._is_bounded
        asked = self.queries if len(ids) == self.queries.shape[0] else self.queries[ids]
        profile = route.profile(source.float32, index.layout.view.matrix, asked, index.bandwidth)
        factors = [multiple**-2 for multiple in self.multiples]
        profiles, n_multiples = [profile] * len(factors), len(factors)
        bounds = route.bounds if bounded and not (source.exact and route.formula) else None
        # The votes of a compact kernel say little about their error: count the rows near it too.
        counted = bounds is not None and profile.edge < np.inf
        if counted:
            profiles, factors = [profile, BuiltIn("uniform")], [1, 1 / (MARGIN * profile.edge)]
        run = partial(
            index.sweep,
            source,
            asked,
            tally.reduction(source.float32, ids),
            profiles,
            factors,
            self.n_threads,
            self.advance,
            local=bounded and (source.float32 or profile.nearest_only or profile.edge < np.inf),
            tolerance=self.accuracy.tolerance,
            total_weight=tally.total_weight,
            row_keys=None if self.keys is None else self.keys[0],
            query_keys=None if self.keys is None else self.keys[1][ids],
            repair_edge=bounded and (not counted or bool(bounds and bounds.jumps_at_edge)),
        )
        sweep = run()
        if self.accuracy.repeatable and profile.relative and not profile.nearest_only:
            sweep = run(earlier=sweep)
        sums, shifts = sweep.sums[:, :n_multiples], sweep.shifts[:, :n_multiples]
        if not bounded:
            return BoundedSums(sums, shifts, np.full(shifts.shape, np.inf))

        votes = abs(tally.totals(sums[:, 0]))
        exact_sums = route.formula == "uniform" and tally.counts_exactly
        error = votes * (0 if exact_sums else SUMMING[source.float32] + tally.drift)
        if profile.relative or not route.formula:
            error += 1.1 * self.accuracy.tolerance * votes
        if bounds is not None:
            weight = tally.totals(sweep.sums[:, 1]) if counted else tally.total_weight
            error += bounds.of_votes(
                Pass(source.float32, votes, weight, fixed, relative, sweep.nearest, shifts[:, 0])
            )
        return BoundedSums(sums, shifts, error[:, None])
