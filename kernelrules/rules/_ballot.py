"""Count votes: each query goes to the quickest source that is good enough for it."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from .._engine.index import Index
from .._engine.profile import BuiltIn, Profile
from .._engine.reduction import CompensatedSums, Moments, Reduction, Sums, WidthGradient
from .._engine.source import Source
from .._engine.table import Table
from .._shape import Shape
from .._typing import Floats, Indices, Matrix
from . import _rounding
from ._votes import Advance, Request, Votes

if TYPE_CHECKING:
    from ._training import TrainingSet

#: Float32 is not tried for less slack than this.
_SINGLE_SLACK = 3e-5
#: A hasty source gets this share of the slack: its doubt would unsettle more queries.
_HASTY_SHARE = 0.05
#: Laying dense rows out in float64 costs more than it saves on fewer queries than this.
_FEWEST_QUERIES = 64
#: Votes below this, from a profile that is not relative, may have lost digits to underflow.
_UNDERFLOW = 1e-200


def engine_profile(shape: Shape | None, index: Index, queries: Matrix) -> Profile:
    """The profile of a kernel's shape, or of the nearest rows."""
    if shape is None:
        return BuiltIn("nearest")
    return shape.profile(index.layout.table.matrix, queries, index.bandwidth)


class Ballot:
    """The counting of one request."""

    def __init__(
        self,
        rows: TrainingSet,
        index: Index,
        cache: dict[Any, Any],
        shape: Shape | None,
        request: Request,
        n_threads: int,
        advance: Advance,
    ) -> None:
        self.rows, self.index, self.cache, self.shape = rows, index, cache, shape
        self.request, self.n_threads, self.advance = request, n_threads, advance
        self.formula = shape.formula if shape else "nearest"
        self.plain = len(request.multiples) == 1 and request.leave_out is None

    def count(self, queries: Matrix, keys: Any) -> Votes:
        total = None
        for source, ids, fixed, relative in self._routes(queries):
            part = self._sweep(source, queries, ids, keys, fixed, relative)
            if len(ids) == queries.shape[0]:
                total = part
                break
            if total is None:
                total = Votes(
                    *(np.empty((queries.shape[0], *a.shape[1:])) for a in vars(part).values())
                )
            total.sums[ids], total.shifts[ids], total.doubt[ids] = vars(part).values()
        assert total is not None
        if self.shape and self.shape.without_underflow and self.plain:
            ids = np.flatnonzero(self._totals(total.sums[:, 0]) < _UNDERFLOW)
            if len(ids):
                self.advance, zeros = None, np.zeros(len(ids))
                part = self._sweep(self.index.layout.exact, queries, ids, keys, zeros, zeros, True)
                total.sums[ids], total.shifts[ids], total.doubt[ids] = vars(part).values()
        return total

    def _routes(self, queries: Matrix) -> Iterator[tuple[Source, Indices, Floats, Floats]]:
        """Each source with the queries for it, and the bounds on their distances' errors."""
        slack, left = min(self.request.slack, _rounding.LARGEST_SLACK), np.arange(queries.shape[0])
        if self.formula == "nearest":  # the least distances are repaired, which takes float64
            single, slack = False, _rounding.LARGEST_SLACK
        elif self.formula == "uniform" and slack > 0:
            # Distances at the edge are repaired, so all that can round is the weights.
            single = self.rows.counts_exactly or slack >= _SINGLE_SLACK
            slack = _rounding.LARGEST_SLACK
        else:
            single = slack >= _SINGLE_SLACK
        precisions = [True, False] if single and self.rows.takes_single else [False]
        layout = self.index.layout
        methods = [(layout.hasty, _HASTY_SHARE)] * bool(layout.hasty) + [(layout.method, 1)]
        for precision, (method, share) in product(precisions, methods):
            few = len(left) < _FEWEST_QUERIES and not (precision or layout.table.is_sparse)
            if few or not self.formula or slack == 0:
                break
            source = layout.source(precision, self.n_threads, method)
            if source.exact:
                break
            asked = queries if len(left) == queries.shape[0] else queries[left]
            fixed, relative = source.errors(Table(asked), self.n_threads)
            good = fixed + relative <= share * slack
            if good.any():
                yield source, left[good], fixed[good], relative[good]
            left = left[~good]
            if not len(left):
                return
        yield layout.exact, left, np.zeros(len(left)), np.zeros(len(left))

    def _reduction(self, single: bool, ids: Indices) -> Reduction:
        rows, request, d = self.rows, self.request, self.rows.X.shape[1]
        key = "linear" if request.linear else single and request.pulls is None
        if key not in self.cache:
            values = np.column_stack([rows.weights, rows.y]) if request.linear else rows.values
            dtype = np.float32 if key is True else np.float64
            self.cache[key] = self.index.arrange(values.astype(dtype, copy=False))
        if request.linear:
            return Moments(self.cache[key], d)
        if request.pulls is not None:
            return WidthGradient(self.cache[key], self.cache["groups"], request.pulls[ids], d)
        if request.compensated:
            return CompensatedSums(self.cache[key], self.cache["groups"], rows.n_classes)
        return Sums(self.cache[key], self.cache["groups"], max(1, rows.n_classes))

    def _totals(self, sums: Floats) -> Floats:
        by_class = self.rows.n_classes and self.request.pulls is None
        return sums.sum(axis=-1) if by_class else sums[..., 0]

    def _sweep(
        self,
        source: Source,
        queries: Matrix,
        ids: Indices,
        keys: Any,
        fixed: Floats,
        relative: Floats,
        underflowed: bool = False,
    ) -> Votes:
        request, formula = self.request, self.formula
        asked = queries if len(ids) == queries.shape[0] else queries[ids]
        profile = engine_profile(self.shape, self.index, asked)
        if self.shape and (underflowed or not self.plain):
            profile = self.shape.without_underflow or profile
        factors = [multiple**-2 for multiple in request.multiples]
        profiles = [profile] * len(factors)
        # The votes of a compact kernel say little about their error: count the rows near it too.
        counted = self.plain and not source.exact and not profile.relative and formula != "uniform"
        if counted:
            profiles, factors = [profile, BuiltIn("uniform")], [1, 1 / _rounding.MARGIN]
        run = partial(
            self.index.sweep,
            source,
            asked,
            self._reduction(source.single, ids),
            profiles,
            factors,
            self.n_threads,
            self.advance,
            local=self.plain and (source.single or formula == "nearest" or profile.edge < np.inf),
            tolerance=request.tolerance,
            total_weight=self.rows.total_weight,
            row_keys=None if keys is None else keys[0],
            query_keys=None if keys is None else keys[1][ids],
            repair_edge=self.plain and not counted,
        )
        sweep = run()
        if request.compensated and profile.relative and formula != "nearest":
            sweep = run(earlier=sweep)
        n_multiples = len(request.multiples)
        sums, shifts = sweep.sums[:, :n_multiples], sweep.shifts[:, :n_multiples]
        if request.compensated:
            sums = sums[..., : self.rows.n_classes]
        if not self.plain:
            return Votes(sums, shifts, np.full(shifts.shape, np.inf))

        votes = abs(self._totals(sums[:, 0]))
        exact_sums = formula == "uniform" and self.rows.counts_exactly
        doubt = votes * (0 if exact_sums else _rounding.SUMMING[source.single])
        if self.rows.n_classes and not exact_sums:  # so that a tie is recounted
            doubt += votes * _rounding.drift(len(self.rows.y))
        if profile.relative or not formula:
            doubt += 1.1 * request.tolerance * votes
        if formula and counted:
            near = self._totals(sweep.sums[:, 1])
            doubt += _rounding.compact_doubt(formula, fixed + 1.2 * relative, sweep.nearest, near)
        elif self.shape and formula and profile.relative and not source.exact:
            doubt += _rounding.tail_doubt(
                formula, fixed, relative, sweep.nearest, shifts[:, 0], votes, self.rows.total_weight
            )
        return Votes(sums, shifts, doubt[:, None])
