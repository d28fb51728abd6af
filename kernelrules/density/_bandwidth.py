"""Choose a density's bandwidths: by a rule of thumb, or by the leave-one-out likelihood."""

import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from .._data.sparsity import dense
from .._data.typing import Floats, Matrix
from .._data.validation import LARGEST_VALUE, callers_level
from .._parallel.progress import USUAL_STEPS, Forecast
from ..kernels import Gaussian
from ..rules._leave_one_out import draw
from ..rules._training import TrainingSet
from ..rules._votes import Request, Summary
from ._copies import ROUNDING, has_collapsed, variances, with_copies_equal
from ._normalising import Normalised
from ._sums import LogSums, logs_of

#: All rows are left out while that makes no more pairs than this, and never fewer than so many.
_MOST_PAIRS, _FEWEST_ROWS = 1e8, 3000
#: Rows that show the distance to a neighbour, and the step to which a feature is rounded.
_SCALE_ROWS = 1000
#: Likelihoods a few percent of h apart differ in the fifth digit, which float32 would blur.
_ACCURACY: dict[str, Any] = {"distance_error": 1e-7, "tolerance": 1e-8}
#: The ladder doubles, from well below the distance to a neighbour to well above the rows' extent.
#: The margin is no simple fraction, so that no rung puts rows of a lattice on a window's edge.
_MARGIN, _RUNGS_PER_PASS = 4 * np.pi / 3, 6
#: It ends once the loss is this far above its least, in nats for each row.
_CLEARLY_WORSE = 0.05
#: The best rung is refined in steps of a quarter of a doubling, and then of a sixteenth.
_REFINEMENTS = [np.exp2(np.array([-3, -2, -1, 1, 2, 3]) / parts) for parts in (4, 16)]
#: A Gaussian this wide, in steps of a rounded feature, has σ = step / 2, and ripples by 1.4%.
_LEAST_STEPS = 0.5**0.5
_MOST_STEPS, _SETTLED = 60, 1e-8
#: A kernel without a gradient is tuned by the simplex method, on no more features than this.
_MOST_SIMPLEX_FEATURES = 4
#: For the progress bar: a ladder's usual passes, and the simplex method's for each feature.
_LADDER_PASSES, _SIMPLEX_STEPS = 4, 20


def rule_of_thumb(rule: str, rows: TrainingSet, on_sphere: bool, names: Any) -> Floats:
    """Scott's or Silverman's factor, times each feature's standard deviation."""
    n, d, variance = rows.summary().count, rows.X.shape[1], variances(rows, on_sphere)
    if not variance.all():
        column = int(np.argmin(variance))
        cause = f"feature {column if names is None else names[column]!r} is constant"
        if on_sphere:
            cause = "all rows are one place"
        elif np.ptp(dense(rows.X[:, [column]])):
            cause += ", to within rounding or 1e-150"
        raise ValueError(
            f"bandwidth={rule!r} is a multiple of each feature's standard deviation, and "
            f"{'X has 1 sample' if n == 1 else cause}. Drop constant columns, or give the "
            "bandwidth as a number."
        )
    factor = (n if rule == "scott" else n * (d + 2) / 4) ** (-1 / (d + 4))
    return np.asarray(factor * np.sqrt(variance * n / (n - 1)))


def rounding_steps(X: Matrix, whole: Summary) -> Floats:
    """The median gap between the values of each feature in which the distinct rows X tie."""
    steps, width = np.zeros(X.shape[1]), 1 + 2**20 // X.shape[0]
    for block in (slice(start, start + width) for start in range(0, len(steps), width)):
        values = np.sort(dense(X[:, block]), axis=0)
        gaps = np.diff(np.vstack([whole.low[block], values, whole.high[block]]), axis=0)
        tied = gaps <= ROUNDING * np.spacing(abs(np.vstack([values, values[-1]])))
        middle = (np.count_nonzero(~tied, axis=0) - 1) // 2
        median = np.sort(np.where(tied, np.inf, gaps), axis=0)[middle, np.arange(len(middle))]
        steps[block] = np.where(tied[1:-1].any(axis=0) & (middle >= 0), median, 0)
    return steps


class Curve(NamedTuple):
    """Losses at rising factors on some scales, and the bandwidth with the least."""

    factors: Floats
    losses: Floats
    bandwidth: Floats

    @property
    def loss(self) -> float:
        return float(self.losses.min())


class Likelihood:
    """Minus the mean log density of some rows, each without itself and its copies.

    That alone would still reward a bandwidth of zero for a feature whose values other rows share.
    So a rounded feature's bandwidth has a floor, and a constant one's does not count.
    """

    def __init__(self, sums: LogSums, progress: Forecast) -> None:
        self.sums, self.progress, rows = sums, progress, sums.rows
        self.summary = summary = rows.summary()
        self.on_sphere, self.d = sums.kernel.metric == "haversine", len(summary.low)
        sample, self.shares = draw(rows, max(_FEWEST_ROWS, int(_MOST_PAIRS / summary.count)), 1)
        self.X, self.whole = sample.X, np.ones(len(self.shares), dtype=bool)
        progress.step_size = len(self.shares)
        self.spread = np.sqrt(variances(rows, self.on_sphere))
        if not self.spread.any():
            raise ValueError(
                "Leave-one-out needs two rows that differ by more than 1e-150, and X has 1 sample "
                "or only copies of it. Give the bandwidth as a number."
            )
        others = np.maximum(rows.total_weight - sample.weights, np.spacing(rows.total_weight))
        self.log_weight = float(self.shares @ np.log(others))
        self.constant = self.spread == 0
        program = sums.kernel.program
        self.width: Any = program.natural_width(self.d) * program.stretch(self.d)
        steps = rounding_steps(self.X[:_SCALE_ROWS], summary)
        if self.on_sphere:  # One angle, and a step in longitude is shorter towards the poles.
            shrinkage = self.shares @ np.cos(dense(self.X)[:, 0])
            steps[:] = max(steps[0], steps[1] * shrinkage)
        self.floors = np.maximum(_LEAST_STEPS * steps / self.width, 1 / LARGEST_VALUE)

    def one_factor(self) -> tuple[Curve, dict[str, NDArray[Any]]]:
        """The better of a factor on the features as given and on their spreads, and both curves."""
        curves, spread = [self._climb(np.ones(self.d))], self.spread.copy()
        if not self.on_sphere and np.ptp(varying := spread[~self.constant]) > 0:
            spread[self.constant] = np.exp(np.log(varying).mean())
            # One row of huge weight would leave a spread of next to nothing.
            least = np.spacing(self.summary.high - self.summary.low)
            curves.append(self._climb(np.maximum(spread, least)))
        results = {
            "bandwidth": np.concatenate([curve.factors for curve in curves]),
            "scaled": np.concatenate([np.full(len(c.losses), c is not curves[0]) for c in curves]),
            "loss": np.concatenate([curve.losses for curve in curves]),
        }
        return min(curves, key=lambda curve: curve.loss), results

    def per_feature(self, start: Curve) -> Floats:
        """Every feature's own bandwidth. Other kernels start from a Gaussian's proportions."""
        kernel, n_free = self.sums.kernel, int(np.count_nonzero(~self.constant))
        if n_free == 1:
            return start.bandwidth
        if kernel.program.facts.formula == "gaussian" and kernel.metric == "euclidean":
            return self._descend(start.bandwidth)
        bell = Normalised(Gaussian().scaled(self.width), "euclidean", self.d)
        guide = Likelihood(replace(self.sums, kernel=bell), self.progress)
        simplex_steps = _SIMPLEX_STEPS * n_free * (n_free <= _MOST_SIMPLEX_FEATURES)
        self.progress.expect(3 * _LADDER_PASSES + USUAL_STEPS + simplex_steps)
        shape = guide._descend(guide.one_factor()[0].bandwidth, _LADDER_PASSES + simplex_steps)
        curve = self._climb(shape)
        first = min(start, curve, key=lambda curve: curve.loss).bandwidth
        if n_free > _MOST_SIMPLEX_FEATURES:
            return first

        def moved(steps: Floats) -> Floats:
            bandwidth = first.copy()
            bandwidth[~self.constant] *= np.exp(steps)
            return np.maximum(bandwidth, self.floors)

        simplex = 0.2 * np.eye(n_free + 1, n_free, -1)
        options = {"initial_simplex": simplex, "xatol": 0.02, "maxfev": _MOST_STEPS * n_free}
        self.progress.expect(simplex_steps)
        found = minimize(
            lambda steps: min(self._losses(moved(steps), np.ones(1))[0], LARGEST_VALUE),
            simplex[0],
            method="Nelder-Mead",
            options=options,
        )
        return moved(found.x)

    def _climb(self, scales: Floats) -> Curve:
        """Find the best single factor on ``scales``."""
        rows, few, summary = self.sums.rows, self.X[:_SCALE_ROWS], self.summary
        least = 1e-130 * (np.maximum(summary.high, -summary.low) / scales).max()
        unit = max(least, 1)
        request = Request(
            None,
            unit * scales * self.width,
            leave_out=self.whole[:_SCALE_ROWS],
            metric=self.sums.kernel.metric,
        )
        nearest = unit * np.sqrt(np.median(rows.votes(few, request, self.sums.n_threads).shifts))
        # In d dimensions, most of a kernel's mass lies up to d widths from its centre.
        rung = max(nearest / (_MARGIN * self.d), (self.floors / scales).min(), least)
        top = _MARGIN * ((summary.high - summary.low) / (scales * self.width)).sum()
        factors, losses = np.empty(0), np.empty(0)
        while True:
            rungs = rung * np.exp2(np.arange(_RUNGS_PER_PASS))
            factors, losses = np.r_[factors, rungs], np.r_[losses, self._at(rungs, scales)]
            rung = 2 * rungs[-1]
            if rung > top or losses[-1] > losses.min() + _CLEARLY_WORSE:
                break
        for multiples in _REFINEMENTS:
            finer = factors[losses.argmin()] * multiples
            factors, losses = np.r_[factors, finer], np.r_[losses, self._at(finer, scales)]
        order, best = np.argsort(factors), factors[losses.argmin()]
        return Curve(factors[order], losses[order], np.maximum(best * scales, self.floors))

    def _at(self, factors: Floats, scales: Floats) -> Floats:
        """The losses at rising factors. Those that no floor holds up share one pass."""
        held = (factors[:, None] * scales < self.floors).any(axis=1)
        losses = [
            self._losses(np.maximum(factor * scales, self.floors), np.ones(1))
            for factor in factors[held]
        ]
        if len(free := factors[~held]):
            losses.append(self._losses(free[0] * scales, free / free[0]))
        return np.concatenate(losses)

    def _losses(self, bandwidth: Floats, multiples: Floats) -> Floats:
        sums, request = self.sums, self._request(bandwidth, multiples=tuple(multiples))
        logs = logs_of(sums.rows.votes(self.X, request, sums.n_threads, self.progress.advance))
        lost, losses = sums.are_lost(logs), np.full(len(multiples), np.inf)
        for i in reversed(range(len(multiples))):
            widths, far = multiples[i] * bandwidth, lost[:, i]
            offset = self.log_weight + self._log_volume(widths)
            # Sums that underflowed are dear to count again: only if this rung may be the best.
            at_least = offset - self.shares @ np.where(far, sums.floor, logs[:, i])
            if far.any() and at_least < losses.min():
                found = sums.by_formula(self.X[far], widths, self.whole[far])
                logs[far, i] = logs[far, i] if found is None else found
            if logs[:, i].min() > -np.inf:
                losses[i] = offset - self.shares @ logs[:, i]
        return losses

    def _request(self, bandwidth: Floats, **more: Any) -> Request:
        return replace(self.sums.request(bandwidth), leave_out=self.whole, **_ACCURACY, **more)

    def _log_volume(self, bandwidth: Floats) -> float:
        return self.sums.kernel.log_volume(np.where(self.constant, 1, bandwidth))

    def _descend(self, first: Floats, passes_after: int = 0) -> Floats:
        """For a Gaussian, whose loss has the slope 1 - 2·mean(u²) in each log h."""
        sums, ones = self.sums, np.ones((len(self.shares), 1))

        def objective(steps: Floats) -> tuple[float, Floats]:
            request = self._request(first * np.exp(steps), loss_gradient=ones)
            votes = sums.rows.votes(self.X, request, sums.n_threads, self.progress.advance)
            squares = self.shares @ (votes.sums[:, 0, 1:] / votes.sums[:, 0, :1])
            loss = steps.sum() - self.shares @ logs_of(votes)[:, 0]
            return loss, np.where(self.constant, 0, 1 - 2 * squares)

        # No feature gains from a Gaussian wider than its range, or from a step of a millionfold.
        widest = np.maximum(2 * (self.summary.high - self.summary.low) / self.width, first)
        low, high = np.log(np.maximum(self.floors / first, 1e-6)), np.log(widest / first)
        found = minimize(
            self.progress.watch(objective, _MOST_STEPS, _SETTLED, passes_after),
            np.zeros(self.d),
            jac=True,
            method="L-BFGS-B",
            bounds=np.c_[low, high] * ~self.constant[:, None],
            options={
                "maxiter": _MOST_STEPS,
                "maxfun": 2 * _MOST_STEPS,
                "ftol": _SETTLED,
                "gtol": 1e-4,
            },
        )
        return np.asarray(first * np.exp(found.x))


def search(
    sums: LogSums, per_feature: bool, progress: Forecast
) -> tuple[Floats, dict[str, NDArray[Any]]]:
    """The bandwidth of the largest leave-one-out likelihood, and the curves on the way to it."""
    rows = with_copies_equal(sums.rows, sums.kernel.metric == "haversine")
    likelihood = Likelihood(replace(sums, rows=rows), progress)
    progress.expect(2 * _LADDER_PASSES + per_feature * USUAL_STEPS)
    curve, results = likelihood.one_factor()
    if has_collapsed(rows.X, likelihood.spread, curve.bandwidth * likelihood.width):
        warnings.warn(
            "Leave-one-out chose a bandwidth below a millionth of the spread of X, since the rows "
            "have near copies. If those are the same rows, say in float32 and in float64, round X "
            "so that they are equal. Or use bandwidth='scott'.",
            UserWarning,
            stacklevel=callers_level(),
        )
    return likelihood.per_feature(curve) if per_feature else curve.bandwidth, results
