"""Penalised logistic regression, by Newton steps with an estimated Hessian.

The gradient is exact, and takes one pass over the rows. The Hessian has one block for each class,
made from a sample of the rows that give it its curvature. Limited-memory BFGS learns what that
leaves out: the other rows, and the terms that join two classes.
"""

from collections import deque

import numpy as np

from ..._data.typing import Floats
from ..._parallel.shards import map_blocks
from ..._parallel.threads import checkpoint, progress_bar
from .classification import LabelledRows, LinearFit, LinearProblem
from .matrix import Curvature

#: Steps that BFGS remembers, and also the steps without progress after which the solver stops.
_MEMORY = 30
#: Classes share a block of the Hessian when one each would take more than this.
_HESSIAN_BYTES = 2**28
#: A Hessian of fewer operations than this costs less than the Python around it.
_FREE_OPERATIONS = 1e8
#: Rounding can move the objective by this much of itself, since landmarks' weights cancel.
_NOISE = 1e-10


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
    value, gradient = _objective(problem, coef)
    hessian = _Hessian(problem, coef, n_threads)
    least_error, idle = np.inf, 0
    with progress_bar(progress, unit="step") as bar:
        for n_iter in range(1, max_iter + 1):
            checkpoint()
            step = -hessian.solve(gradient)
            error = hessian.largest_effect(step)
            if error <= tol or idle == _MEMORY:
                return LinearFit(coef + step * (error <= tol), n_iter, error)
            step, new_value, new_gradient = _search(problem, coef, value, gradient, step)
            gained = error < least_error or new_value < value * (1 - _NOISE)
            least_error, idle = min(least_error, error), 0 if gained else idle + 1
            coef = coef + step
            hessian.learn(coef, step, new_gradient - gradient)
            value, gradient = new_value, new_gradient
            bar.set_postfix_str(f"step {error:.1e}", refresh=False)
            bar.update()
    return LinearFit(coef, max_iter, error)


def _search(
    problem: LinearProblem, coef: Floats, value: float, gradient: Floats, step: Floats
) -> tuple[Floats, float, Floats]:
    """Shorten a step until it goes downhill. Where rounding hides that, the slope shows it."""
    for _ in range(50):
        checkpoint()
        slope = np.vdot(gradient, step)
        new_value, new_gradient = _objective(problem, coef + step)
        rise, new_slope = new_value - value, np.vdot(new_gradient, step)
        if rise <= 1e-4 * slope or new_slope <= -0.8 * slope * (rise <= _NOISE * value):
            return step, new_value, new_gradient
        step = step * np.clip(-slope / max(2 * (rise - slope), -slope, 1e-300), 0.1, 0.5)
    return 0 * step, value, gradient


class _Hessian:
    """An inverse Hessian: factorised blocks, renewed now and then, and BFGS corrections."""

    def __init__(self, problem: LinearProblem, coef: Floats, n_threads: int) -> None:
        self._problem, self._n_threads = problem, n_threads
        n_rows, width, n_scores = problem.n_rows, problem.width, coef.shape[1]
        self._pairs: deque[tuple[Floats, Floats, float]] = deque(maxlen=_MEMORY)
        # Enough rows to see every direction, and more where that costs no more than a pass.
        sample_rows = max(4 * width, 64 * n_rows / width, _FREE_OPERATIONS / width**2)
        self._sample_rows = sample_rows / np.sqrt(n_scores)
        block_bytes = max(8 * width**2, 4 * n_rows)
        self._n_blocks = int(np.clip(_HESSIAN_BYTES // block_bytes, 1, n_scores))
        # Renewing waits until passes have cost as much, so it can at most double the time.
        cost = self._n_blocks * width**2 * (min(self._sample_rows, n_rows) + width)
        pass_cost = n_rows * width * (40 + 4 * n_scores)
        self._wait = cost / pass_cost if cost > _FREE_OPERATIONS else 0
        # At the start every class has the same curvature, but for a factor.
        (gram,) = problem.shards.total(_grams, coef, 1, sample_rows)
        self._row_size = float(np.sqrt(gram.diagonal()[:-1].sum() / max(gram[-1, -1], 1e-300)))
        self._factorise((gram,))

    def largest_effect(self, step: Floats) -> float:
        """A bound on the change in any score of a row of typical size."""
        return float(np.max(np.linalg.norm(step[:-1], axis=0) * self._row_size + np.abs(step[-1])))

    def learn(self, coef: Floats, step: Floats, gradient_change: Floats) -> None:
        """Take account of a step that ended at ``coef``."""
        if (bend := float(np.vdot(step, gradient_change))) > 0:
            self._pairs.append((step, gradient_change, bend))
        self._age += 1
        self._moved += self.largest_effect(step)
        # A row's curvature changes by at most a factor of e when its score changes by 1.
        if self._age >= self._wait and self._moved > 1:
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
        result = self._solve_blocks(gradient)
        if self._pairs:
            _, change, bend = self._pairs[-1]
            result *= bend / max(float(np.vdot(change, self._solve_blocks(change))), 1e-300)
        for (step, change, bend), amount in zip(self._pairs, reversed(amounts), strict=True):
            result += (amount - np.vdot(change, result) / bend) * step
        return result

    def _factorise(self, grams: tuple[Floats, ...]) -> None:
        penalised = np.append(np.ones(self._problem.width - 1), 0)
        self._blocks = map_blocks(
            lambda block: Curvature(grams[block], penalised), len(grams), self._n_threads
        )
        self._age, self._moved = 0, 0.0

    def _solve_blocks(self, gradient: Floats) -> Floats:
        blocks = self._blocks
        result = np.array([blocks[k % len(blocks)].solve(g) for k, g in enumerate(gradient.T)])
        # Adding one function to every class's score changes no probability.
        return (result - result.mean(axis=0) if len(result) > 1 else result).T


def _objective(problem: LinearProblem, coef: Floats) -> tuple[float, Floats]:
    loss, gradient = problem.shards.total(_loss, coef)
    gradient = gradient + np.vstack([coef[:-1], 0 * coef[-1]])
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
    features.sweep(coef, respond)
    return tuple(
        map_blocks(
            lambda block: features.gram(curvatures[block] * rows.weights, sample_rows),
            n_blocks,
            features.n_threads,
        )
    )
