"""Penalised logistic regression, by Newton steps with an estimated Hessian.

The gradient is exact, and takes one pass over the rows. The Hessian has one block for each class,
made from a sample of the rows that give it its curvature. Limited-memory BFGS learns what that
leaves out: the other rows, and the terms that join two classes.

With many classes a pass is mostly arithmetic, so the first steps use features rounded to float32.
Only the exact gradient can end a fit.
"""

from collections import deque
from dataclasses import replace
from itertools import cycle

import numpy as np

from ..._data.typing import Floats
from ..._parallel.shards import Shards, map_blocks
from ..._parallel.threads import checkpoint, progress_bar
from .classification import LabelledRows, LinearFit, LinearProblem
from .matrix import FREE_OPERATIONS, Curvature

#: Steps that BFGS remembers, and also the steps without progress after which the solver stops.
_MEMORY = 30
#: Classes share a block of the Hessian when one each would take more than this.
_HESSIAN_BYTES = 2**28
#: Rounding can move the objective by this much of itself, since landmarks' weights cancel.
_NOISE = 1e-10
#: The same in float32, where a step below ten times this part of the coefficients is in doubt.
_ROUGH_NOISE = 1e-6
#: Steps without progress after which float32 is given up.
_ROUGH_PATIENCE = 4
#: Under a new sampled Hessian, each step is about a fifth of the last.
_BEST_PACE = np.log(5)


def fit_logistic(
    problem: LinearProblem,
    *,
    tol: float,
    max_iter: int,
    n_threads: int,
    progress: str | None = None,
) -> LinearFit:
    """Minimise the loss plus ½‖coef‖², until a step would move no score by more than ``tol``."""
    coef = np.zeros((problem.width, len(problem.scored_classes)))
    priors = np.log(problem.class_totals)
    coef[-1] = np.diff(priors) if len(priors) == 2 else priors - priors.mean()
    n_values, totals = problem.n_rows * problem.width, problem.class_totals
    rough = coef.shape[1] > 2 and n_values * coef.shape[1] > FREE_OPERATIONS / 10
    rough = rough and totals.min() > 1e-3 and totals.max() < 1e12
    # Where Hessians take most rows, or are free and so renewed often, rows are best made once.
    few = problem.n_rows < 8 * problem.width or n_values * problem.width < 10 * FREE_OPERATIONS
    exact = problem.shards.map(_held, 0 if few and not rough else tol / 10)
    shards = exact.map(_rounded) if rough else exact
    value, gradient = _objective(shards, coef)
    hessian = _Hessian(problem._replace(shards=shards), coef, tol, n_threads)
    least_error, idle = np.inf, 0
    with progress_bar(progress, unit="step") as bar:
        for n_iter in range(1, max_iter + 1):
            checkpoint()
            step = -hessian.solve(gradient)
            error = hessian.largest_effect(step)
            doubt = max(tol, 10 * _ROUGH_NOISE * hessian.largest_effect(coef))
            if shards is not exact and (error <= doubt or idle == _ROUGH_PATIENCE):
                shards, least_error, idle = exact, np.inf, 0
                value, gradient = _objective(shards, coef)
                step = -hessian.solve(gradient)
                error = hessian.largest_effect(step)
            if error <= tol or idle == _MEMORY:
                return LinearFit(coef + step * (error <= tol), n_iter, error)
            noise = _NOISE if shards is exact else _ROUGH_NOISE
            full = step
            step, new_value, new_gradient = _search(shards, coef, value, gradient, step, noise)
            gained = error < least_error or new_value < value * (1 - noise)
            least_error, idle = min(least_error, error), 0 if gained else idle + 1
            coef = coef + step
            hessian.learn(coef, step, new_gradient - gradient, was_cut=step is not full)
            value, gradient = new_value, new_gradient
            bar.set_postfix_str(f"step {error:.1e}", refresh=False)
            bar.update()
    return LinearFit(coef, max_iter, error)


def _held(rows: LabelledRows, allowed_noise: float) -> LabelledRows:
    features = rows.features
    is_quiet = features.noise * np.linalg.norm(rows.weights) < allowed_noise
    return replace(rows, features=features.kept() if is_quiet else features.explicit())


def _rounded(rows: LabelledRows) -> LabelledRows:
    return replace(rows, features=rows.features.explicit(np.float32))


def _search(
    shards: Shards, coef: Floats, value: float, gradient: Floats, step: Floats, noise: float
) -> tuple[Floats, float, Floats]:
    """Shorten a step until it goes downhill. Where rounding hides that, the slope shows it."""
    for _ in range(50):
        checkpoint()
        slope = np.vdot(gradient, step)
        new_value, new_gradient = _objective(shards, coef + step)
        rise, new_slope = new_value - value, np.vdot(new_gradient, step)
        if rise <= 1e-4 * slope or new_slope <= -0.8 * slope * (rise <= noise * value):
            return step, new_value, new_gradient
        step = step * np.clip(-slope / max(2 * (rise - slope), -slope, 1e-300), 0.1, 0.5)
    return 0 * step, value, gradient


class _Hessian:
    """An inverse Hessian: factorised blocks, renewed now and then, and BFGS corrections."""

    def __init__(self, problem: LinearProblem, coef: Floats, tol: float, n_threads: int) -> None:
        self._problem, self._tol, self._n_threads = problem, tol, n_threads
        n_rows, width, n_scores = problem.n_rows, problem.width, coef.shape[1]
        self._pairs: deque[tuple[Floats, Floats, float]] = deque(maxlen=_MEMORY)
        # Enough rows to see every direction, and more where that costs no more than a pass.
        sample_rows = max(4 * width, 64 * n_rows / width, FREE_OPERATIONS / width**2)
        self._sample_rows = sample_rows / np.sqrt(n_scores)
        block_bytes = max(8 * width**2, 4 * n_rows)
        self._n_blocks = int(np.clip(_HESSIAN_BYTES // block_bytes, 1, n_scores))
        self._pass_cost = n_rows * width * (40 + 4 * n_scores)
        # At the start every class has the same curvature, but for a factor.
        (gram,) = problem.shards.total(_grams, coef, 1, sample_rows)
        self._row_size = float(np.sqrt(gram.diagonal()[:-1].sum() / max(gram[-1, -1], 1e-300)))
        self._factorise((gram,))

    def largest_effect(self, step: Floats) -> float:
        """A bound on the change in any score of a row of typical size."""
        return float(np.max(np.linalg.norm(step[:-1], axis=0) * self._row_size + np.abs(step[-1])))

    def learn(self, coef: Floats, step: Floats, gradient_change: Floats, was_cut: bool) -> None:
        """Take account of a step that ended at ``coef``."""
        if (bend := float(np.vdot(step, gradient_change))) > 0:
            self._pairs.append((step, gradient_change, bend))
        # New blocks that overshoot have missed the few rows that hold some direction.
        if was_cut and not self._moves:
            self._sample_rows *= 2
        self._moves.append(self.largest_effect(step))
        if self._is_stale():
            self._blocks: list[Curvature] = []
            grams = self._problem.shards.total(_grams, coef, self._n_blocks, self._sample_rows)
            self._factorise(grams)
            if coef.shape[1] == 1:
                self._pairs.clear()

    def solve(self, gradient: Floats) -> Floats:
        """The inverse Hessian times the gradient, by the two-loop recursion."""
        amounts = []
        for step, change, bend in reversed(self._pairs):
            amounts.append(np.vdot(step, gradient) / bend)
            gradient = gradient - amounts[-1] * change
        # A block serves both its vectors while it is in the cache.
        _, change, bend = self._pairs[-1] if self._pairs else (None, gradient, 0)
        result, expected = self._solve_blocks(gradient, change)
        if bend:
            result *= bend / max(float(np.vdot(change, expected)), 1e-300)
        for (step, change, bend), amount in zip(self._pairs, reversed(amounts), strict=True):
            result += (amount - np.vdot(change, result) / bend) * step
        return result

    @property
    def _wait(self) -> float:
        """Renewing waits until passes have cost as much, so it can at most double the time."""
        n_rows, width = self._problem.n_rows, self._problem.width
        cost = self._n_blocks * width**2 * (min(self._sample_rows, n_rows) + width)
        return cost / self._pass_cost if cost > FREE_OPERATIONS else 0

    def _is_stale(self) -> bool:
        # A row's curvature changes by at most a factor of e when its score changes by 1.
        if len(self._moves) < self._wait or sum(self._moves) <= 1:
            return False
        early, late = self._moves[(len(self._moves) - 1) // 2], self._moves[-1]
        if not self._wait or late >= early:
            return True
        # New blocks must save more steps than they cost.
        pace = np.log(early / max(late, 1e-300)) / (len(self._moves) // 2)
        left = np.log(max(late / self._tol, 1))
        return bool(left / pace - left / _BEST_PACE > self._wait)

    def _factorise(self, grams: tuple[Floats, ...]) -> None:
        penalised = self._problem.penalised
        self._blocks = map_blocks(
            lambda block: Curvature(grams[block], penalised), len(grams), self._n_threads
        )
        self._moves: list[float] = []

    def _solve_blocks(self, *gradients: Floats) -> Floats:
        pairs = zip(cycle(self._blocks), np.array(gradients).transpose(2, 0, 1))
        result = np.array([[block.solve(each) for each in own] for block, own in pairs])
        # Adding one function to every class's score changes no probability.
        result -= result.mean(axis=0) if len(result) > 1 else 0
        return np.ascontiguousarray(result.transpose(1, 2, 0))


def _objective(shards: Shards, coef: Floats) -> tuple[float, Floats]:
    loss, gradient = shards.total(_loss, coef)
    gradient = np.add(gradient, np.vstack([coef[:-1], 0 * coef[-1]]), order="C")
    return loss + np.vdot(coef[:-1], coef[:-1]) / 2, gradient


def _softmax(scores: Floats) -> tuple[Floats, Floats]:
    """Probabilities and their logarithms, with a row for each class."""
    scores = np.array(
        scores.T if scores.shape[1] > 1 else [0 * scores[:, 0], scores[:, 0]], order="C"
    )
    scores -= scores.max(axis=0)
    powers = np.exp(scores)
    totals = powers.sum(axis=0)
    return powers / totals, scores - np.log(totals)


def _loss(rows: LabelledRows, coef: Floats) -> tuple[float, Floats]:
    losses = np.empty(len(rows.labels))

    def respond(part: slice, scores: Floats) -> Floats:
        slopes, logs = _softmax(scores)
        own = rows.labels[part], np.arange(len(scores))
        losses[part] = -logs[own]
        slopes[own] = 0
        slopes[own] = -slopes.sum(axis=0)  # p - 1, with its digits.
        return (slopes[-coef.shape[1] :] * rows.weights[part]).T

    gradient = rows.features.sweep(coef, respond)
    return float(rows.weights @ losses), gradient


def _grams(
    rows: LabelledRows, coef: Floats, n_blocks: int, sample_rows: float
) -> tuple[Floats, ...]:
    """The loss's Hessian for each block, averaged over the classes that share it."""
    curvatures = np.empty((n_blocks, len(rows.labels)), np.float32)

    def respond(part: slice, scores: Floats) -> Floats:
        chances = _softmax(scores)[0][-coef.shape[1] :]
        variances = chances * (1 - chances)
        for block in range(n_blocks):
            curvatures[block, part] = variances[block::n_blocks].mean(axis=0)
        return scores[:, :0]

    features = rows.features
    if coef[:-1].any():
        features.sweep(coef, respond)
    else:
        respond(slice(None), coef[-1:])
    return tuple(
        map_blocks(
            lambda block: features.gram(curvatures[block] * rows.weights, sample_rows, rough=True),
            n_blocks,
            features.n_threads,
        )
    )
