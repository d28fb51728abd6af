"""One class against one: which pairs are solved together, on columns that all share."""

from collections.abc import Sequence
from itertools import accumulate, combinations, combinations_with_replacement, product
from math import sqrt

import numpy as np

from .._data.typing import Floats, Indices
from .._engine.gram.matrix import Columns
from .._parallel.shards import map_blocks
from .._solvers.dual.all_pairs import Meeting, Results, solve_pairs
from .._solvers.dual.problem import Solution
from .._solvers.dual.solver import Solver
from ._training import Outcome

#: Columns that take less than this many nanoseconds to pack are not worth a second thread.
_LEAST_PACKING = 1e6
#: Neighbouring classes share a band of up to this many rows. Two bands' sheet then takes 0.5 MB.
_BAND_ROWS = 128
#: Nanoseconds to solve a small pair, for each of its kernel values and at the least.
_SOLVING, _SETTING_UP = 5, 1e3
#: Small pairs are solved in batches that take this long, of which Python takes a few hundredths.
_BATCH_WORK = 2e6
_SOLVED = Outcome("optimal", 0, 0, 0)


def _bands(counts: list[int]) -> list[range]:
    bands, first, size = [], 0, 0
    for label, count in enumerate(counts):
        if size and size + count > _BAND_ROWS:
            bands.append(range(first, label))
            first, size = label, 0
        size += count
    return [*bands, range(first, len(counts))]


class Classes:
    """The rows of positive weight, class by class. Every label from 0 up has some.

    ``batches`` are the runs of ``meetings`` that are solved in one call. Each has the number of
    rows of one pair that would be as much work.
    """

    def __init__(self, solver: Solver, labels: Indices, weights: Floats, raw: bool = False) -> None:
        rows = weights.nonzero()[0]
        labels = labels[rows]
        self.rows, self.counts = rows[labels.argsort(kind="stable")], np.bincount(labels)
        counts = self.counts.tolist()
        edges = [0, *accumulate(counts)]
        self.edges = np.array(edges, np.intp)

        small, large = [], []
        for a, b in combinations_with_replacement(_bands(counts), 2):
            firsts, seconds = counts[a.start : a.stop], counts[b.start : b.stop]
            if a == b and len(a) == 1:
                continue
            if solver.is_small(sum(sorted(firsts)[-2:]) if a == b else max(firsts) + max(seconds)):
                small.append((a, b))
            else:
                pairs = combinations(a, 2) if a == b else product(a, b)
                large += [(range(i, i + 1), range(j, j + 1)) for i, j in pairs]

        def columns_of(meetings: list[tuple[range, range]], size: int) -> dict[range, Columns]:
            bands = list(dict.fromkeys(band for both in meetings for band in both))
            members = [self.rows[edges[band.start] : edges[band.stop]] for band in bands]
            threaded = solver.gram.threaded and 200 * solver.gram.cost * len(rows) > _LEAST_PACKING
            made = map_blocks(
                lambda place: solver.columns(members[place], size, raw),
                len(bands),
                solver.n_threads if threaded else 1,
            )
            return dict(zip(bands, made, strict=True))

        self.meetings: list[Meeting] = []
        self.batches: dict[range, float] = {}
        columns, start, work = columns_of(small, 2), 0, 0.0
        for stop, (a, b) in enumerate(small, 1):
            self.meetings.append(Meeting(a, b, columns[a], columns[b], True))
            n, m = len(columns[a].indices), len(columns[b].indices)
            each = _SETTING_UP + _SOLVING * (n / len(a) + m / len(b)) ** 2
            work += 2 * n * m * solver.gram.cost + len(a) * len(b) * each / (1 + (a == b))
            if work > _BATCH_WORK or stop == len(small):
                self.batches[range(start, stop)] = sqrt(work / _SOLVING)
                start, work = stop, 0.0
        columns = columns_of(large, sum(sorted(counts)[-2:])) if large else {}
        for place, (a, b) in enumerate(large, len(small)):
            self.meetings.append(Meeting(a, b, columns[a], columns[b], False))
            self.batches[range(place, place + 1)] = counts[a.start] + counts[b.start]


class PairTable:
    """One classifier's pairs, and their ``results``.

    ``class_weighted`` are the weights times the classes' factors. A class may have no weight here,
    and is then left out. ``folds`` are for the probabilities.
    """

    def __init__(
        self, classes: Classes, weights: Floats, class_weighted: Floats, folds: Indices | None
    ) -> None:
        self.classes, self.folds, rows = classes, folds, classes.rows
        self.class_weighted, weights = class_weighted[rows], weights[rows]
        present = np.maximum.reduceat(weights, classes.edges[:-1]) > 0
        self.present = present.nonzero()[0]
        places = present.cumsum() * present - 1
        self.results = Results(
            classes.edges, places, weights, None if folds is None else folds[rows]
        )

    def batches(self) -> list[range]:
        return list(self.classes.batches)

    def solve(
        self,
        solver: Solver,
        batch: range,
        limits: Floats,
        nu: float,
        starts: Sequence[Floats] | None = None,
    ) -> list[Solution]:
        """`solve_pairs`, with a limit for each of ``class_weighted``."""
        meetings = self.classes.meetings[batch.start : batch.stop]
        return solve_pairs(solver, meetings, limits, nu, self.results, starts)

    @property
    def outcomes(self) -> list[Outcome]:
        """One for each pair. The one with the largest gap stands for all that were solved."""
        found = self.results
        outcomes = [Outcome("optimal", 0, float(found.gaps.max()), 0)] * len(found.gaps)
        for index, status in found.statuses.items():
            ending = found.violations[index], found.gaps[index], int(found.steps[index])
            outcomes[index] = Outcome(status, *ending)
        return outcomes

    @property
    def trials(self) -> list[Outcome]:
        """The same, of the problems that were solved only for their held-out values."""
        failed = [Outcome(*ending) for ending in sorted(self.results.trials)]
        return failed + [_SOLVED] * (self.results.n_trials - len(failed))

    def expansion(self) -> tuple[Indices, Indices, Floats, Floats, dict[int, Floats]]:
        """``support_``, ``n_support_``, ``dual_coef_``, ``intercept_``, and explicit weights."""
        found = self.results
        used = np.flatnonzero(found.coefficients.any(axis=0))
        # With two classes, scikit-learn makes the second one positive.
        sign = -1 if len(self.present) == 2 else 1
        dual_coef = sign * found.coefficients.take(used, axis=1)
        edges = used.searchsorted(self.classes.edges)
        n_support = (edges[1:] - edges[:-1])[self.present]
        explicit = {index: sign * weights for index, weights in found.explicit.items()}
        return self.classes.rows[used], n_support, dual_coef, sign * found.intercepts, explicit
