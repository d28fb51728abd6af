"""Choose bandwidths by leave-one-out: one factor on a ladder, or each feature's by gradient."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from .._data.typing import Floats
from .._data.validation import LARGEST_VALUE
from .._operator.metrics import METRICS
from .._parallel.progress import USUAL_STEPS
from ..kernels import Gaussian, Kernel
from ..kernels._program import describe
from ._leave_one_out import LeaveOneOut

#: The lowest rung, in distances to the nearest neighbour. A Gaussian is then a nearest-row rule.
#: It is no simple fraction, so that no rung puts rows of a lattice on a window's edge.
_LOWEST_RUNG = 1 / (4 * np.pi)
#: The lowest for a plane between rows. Below it, the plane for a row left out still averages over
#: the neighbours on all sides, while the fitted rule joins the dots: the loss cannot see that.
_LOWEST_PLANE_RUNG = 16 * _LOWEST_RUNG
#: The highest rung, in root-mean-square distances from the centroid. Any kernel is then flat.
_HIGHEST_RUNG = 4
_TWINS_RUNG = 1 / 64
_RUNGS_PER_PASS = 14
#: Rungs double, and the best is then refined to a quarter of a doubling.
_REFINEMENT = np.exp2(np.array([-3, -2, -1, 1, 2, 3]) / 4)
#: Losses below this share of the baseline's are all as good as zero.
_NO_LOSS = 1e-9
#: Losses above this share of the baseline's are hardly better than it.
_NO_GAIN = 0.9
#: A bandwidth above this share of a feature's own spread begins to blur it.
_HIDDEN = 0.25
#: Rows on which spreads without wild cells are tried first: a fifth of the usual work.
_TRIAL_ROWS = 600
#: Long tails rule a feature's spread if it is this many times that of the bulk of its values.
_OUTLYING = 3
#: Against overfitting, each feature adds this many rows' loss times (first h / its h)^2 ...
_PENALTY_ROWS = 5
#: ... but the weight of the mean of those squares is at most this, beside a relative loss.
_MOST_PENALTY = 0.5
_MOST_STEPS, _SETTLED = 60, 1e-5
#: The passes that a ladder usually takes, for the progress bar.
_LADDER_PASSES = 2
#: How far a feature's bandwidth may move from where it started.
_NARROWEST, _WIDEST = 1e-3, 1e4


@dataclass(frozen=True)
class Curve:
    """Losses at ``factors`` times ``scales``, and which is chosen."""

    scales: Floats
    factors: Floats
    losses: Floats
    best: int

    @property
    def bandwidth(self) -> Floats:
        return np.clip(self.factors[self.best] * self.scales, 1 / LARGEST_VALUE, LARGEST_VALUE)

    @property
    def loss(self) -> float:
        return float(self.losses[self.best])


def _best(losses: Floats, floor: float) -> int:
    """The least loss; among equals the last, which is the widest and so the most stable."""
    return len(losses) - 1 - int(np.argmin(np.maximum(losses, floor)[::-1]))


def _climb(loo: LeaveOneOut, kernel: Kernel, scales: Floats) -> Curve:
    """Find the best single factor on ``scales``."""
    program, floor = describe(kernel), _NO_LOSS * loo.baseline()
    width, varies = program.natural_width(len(scales)), loo.summary.variance > 0
    spreads = (loo.spread / scales / program.stretch(len(scales)))[varies]
    size = np.linalg.norm(spreads, 1 if loo.metric == "manhattan" else 2)
    top = _HIGHEST_RUNG * (METRICS[loo.metric].diameter or size) / width
    # Where every row has a twin at no distance, the ladder starts far below its top.
    nearest = loo.neighbour_distance(scales, kernel) or varies.any() * _TWINS_RUNG * top * width
    if nearest == 0:  # one distinct row: all bandwidths are alike
        return Curve(scales, np.ones(1) / width, np.array([loo.baseline()]), 0)
    between_rows = loo.estimates.linear and loo.whole.all()
    rung = (_LOWEST_PLANE_RUNG if between_rows else _LOWEST_RUNG) * nearest / width
    if not METRICS[loo.metric].one_width:
        rung = max(rung, 1e-139 * (np.maximum(loo.summary.high, -loo.summary.low) / scales).max())
    factors, losses = np.empty(0), np.empty(0)
    while True:
        n_rungs = int(np.clip(np.ceil(np.log2(max(top / rung, 1))) + 1, 1, _RUNGS_PER_PASS))
        multiples = np.exp2(np.arange(n_rungs if len(factors) else max(n_rungs, 8)))
        factors = np.r_[factors, rung * multiples]
        losses = np.r_[losses, loo.losses(kernel, rung * scales, multiples)]
        rung = 2 * factors[-1]
        # Go on only while the loss has not clearly turned upwards.
        if factors[-1] >= top or losses[-1] > max(1.05 * losses.min(), floor):
            break
    finer = factors[_best(losses, floor)] * _REFINEMENT
    losses = np.r_[losses, loo.losses(kernel, finer[0] * scales, finer / finer[0])]
    factors = np.r_[factors, finer]
    order = np.argsort(factors)
    return Curve(scales, factors[order], losses[order], _best(losses[order], floor))


def search(
    loo: LeaveOneOut, kernel: Kernel, each_feature: bool
) -> tuple[Floats, dict[str, NDArray[Any]]]:
    """The bandwidth of the least leave-one-out loss, and the curves on the way to it."""
    loo.progress.expect(2 * _LADDER_PASSES + each_feature * USUAL_STEPS)
    curve, results = one_factor(loo, kernel)
    return per_feature(loo, kernel, curve) if each_feature else curve.bandwidth, results


def one_factor(loo: LeaveOneOut, kernel: Kernel) -> tuple[Curve, dict[str, NDArray[Any]]]:
    """The better of a factor on the features as given and on their spreads, and both curves."""
    spread = loo.summary.spread
    raw = _climb(loo, kernel, np.ones_like(spread))
    if METRICS[loo.metric].one_width:
        if raw.loss > _NO_GAIN * loo.baseline() and loo.treat_as_table():
            return one_factor(loo, kernel)
        unscaled = np.zeros(len(raw.factors), dtype=bool)
        return raw, {"bandwidth": raw.factors, "scaled": unscaled, "loss": raw.losses.copy()}
    scaled = _climb(loo, kernel, spread)
    # Wild cells may hide a feature that matters, or one that is noise. The loss tells which.
    if ((loo.spread != spread) & (scaled.bandwidth > _HIDDEN * loo.spread)).any():
        trial = loo.first(_TRIAL_ROWS)
        to_beat = trial.losses(kernel, scaled.bandwidth, np.ones(1))[0]
        if _climb(trial, kernel, loo.spread).loss < to_beat:
            scaled = min(scaled, _climb(loo, kernel, loo.spread), key=lambda curve: curve.loss)
    # Where neighbours tell next to nothing, discrete rows may be the cells of a table.
    if min(raw.loss, scaled.loss) > _NO_GAIN * loo.baseline() and loo.treat_as_table():
        return one_factor(loo, kernel)
    results = {
        "bandwidth": np.r_[raw.factors, scaled.factors],
        "scaled": np.repeat([False, True], [len(raw.factors), len(scaled.factors)]),
        "loss": np.r_[raw.losses, scaled.losses],
    }
    return (
        raw if raw.loss < scaled.loss and scaled.loss > _NO_LOSS * loo.baseline() else scaled,
        results,
    )


def per_feature(loo: LeaveOneOut, kernel: Kernel, start: Curve) -> Floats:
    """Every feature's own bandwidth, from the best single factor.

    The gradient is that of a Euclidean Gaussian without a slope. Any other rule takes its
    proportions, and chooses one factor on them.
    """
    if start.loss <= _NO_LOSS * loo.baseline() or len(start.scales) == 1:
        return start.bandwidth
    if (
        describe(kernel).formula == "gaussian"
        and loo.metric == "euclidean"
        and not loo.estimates.linear
    ):
        return _descend(loo, start)
    flat = loo.for_gradients()
    loo.progress.expect(3 * _LADDER_PASSES + USUAL_STEPS)
    curve = _climb(loo, kernel, _descend(flat, one_factor(flat, Gaussian())[0], _LADDER_PASSES))
    return (curve if curve.loss < start.loss else start).bandwidth


def _descend(loo: LeaveOneOut, start: Curve, passes_after: int = 0) -> Floats:
    if (loo.summary.spread > _OUTLYING * (bulk := loo.bulk_spread())).any():
        start = min(start, _climb(loo, Gaussian(), bulk), key=lambda curve: curve.loss)
    d, first = len(start.scales), start.bandwidth
    unit = max(start.loss, _NO_LOSS * loo.baseline(), 1e-300)
    weight = min(_PENALTY_ROWS * d / len(loo.shares), _MOST_PENALTY) / d

    def objective(steps: Floats) -> tuple[float, Floats]:
        loss, gradient = loo.loss_and_gradient(Gaussian(), first * np.exp(steps))
        penalty = weight * np.exp(-2 * steps)
        return loss / unit + penalty.sum(), gradient / unit - 2 * penalty

    found = minimize(
        loo.progress.watch(objective, _MOST_STEPS, _SETTLED, passes_after),
        np.zeros(d),
        jac=True,
        method="L-BFGS-B",
        bounds=[(np.log(_NARROWEST), np.log(_WIDEST))] * d,
        options={"maxiter": _MOST_STEPS, "maxfun": 2 * _MOST_STEPS, "ftol": _SETTLED, "gtol": 1e-6},
    )
    return np.clip(first * np.exp(found.x), 1 / LARGEST_VALUE, LARGEST_VALUE)
