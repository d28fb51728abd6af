"""What a classifier made of one-against-one machines does: fit its pairs, and count their votes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from .._data.typing import Floats, Indices
from .._data.validation import check_class_count, check_option, class_weights, encode_classes
from .._parallel.threads import single_threaded_blas
from .._solvers.dual.problem import DualProblem, Solution
from .._solvers.dual.sigmoid import fit_sigmoid
from .._solvers.dual.solver import Solver
from ..kernels._base import count_rows
from ._base import BaseSVM, Frame, check_flag
from ._pairs import Classes, Pair, PairTable
from ._probability import couple
from ._training import Outcome, run_tasks

#: Folds in which decision values are held out for the probabilities, as in LIBSVM.
_FOLDS = 5
#: A weak model's intercept leans to the class that its fold took fewer rows from. That has drowned
#: the held-out sums if the sigmoid is this many times steeper with the whole model's intercept.
_DROWNED = 2
#: Queries are taken in blocks that have this many values for their classes squared.
_BLOCK_VALUES = 1 << 21


def _has_probabilities(classifier: "VotingSVM") -> bool:
    if not classifier._wants_probabilities():
        raise AttributeError("predict_proba is not available when probability=False.")
    return True


class VotingSVM(ClassifierMixin, BaseSVM):
    """A subclass states a pair's problem, and how its solution becomes a decision function."""

    probability: bool | str
    class_weight: Mapping[Any, float] | str | None
    decision_function_shape: str
    break_ties: bool
    random_state: Any

    def decision_function(self, X: Any) -> Floats:
        """Decision values for the rows of X.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            With a precomputed kernel, its values against the training rows.

        Returns
        -------
        ndarray
            With two classes, one value a row, positive for the second class. With more, under
            "ovo" one for each pair (0, 1), (0, 2), ..., positive for its first class, and under
            "ovr" each class's votes, plus less than 1/3 for its confidence.
        """
        X = self._read_queries(X)
        if len(self.classes_) == 2:
            return self._values(X)
        return self._map_pairs(
            X, self._ranks if self.decision_function_shape == "ovr" else np.asarray
        )

    def predict(self, X: Any) -> NDArray[Any]:
        """The class with most votes, for each row of X.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            With a precomputed kernel, its values against the training rows.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        X = self._read_queries(X)
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'.")
        return self.classes_[self._winners(X)]

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Floats:
        """Each class's probability, for each row of X. Needs ``probability=True``.

        Near a boundary the likeliest class may differ from `predict`'s.
        """
        X = self._read_queries(X)
        if self._sigmoids is None:
            raise NotFittedError("This model was fitted with probability=False. Fit it again.")
        slopes, offsets = self._sigmoids.T
        with single_threaded_blas():
            return self._map_pairs(
                X, lambda values: couple(slopes * values + offsets, len(self.classes_))
            )

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of `predict_proba`."""
        return np.log(self.predict_proba(X))

    def _problem(self, pair: Pair, weights: Floats) -> DualProblem:
        raise NotImplementedError

    def _scale_and_intercept(self, problem: DualProblem, solution: Solution) -> tuple[float, float]:
        """The decision function is scale · Σ β·K + intercept."""
        return 1.0, solution.levels[0]

    def _wants_probabilities(self) -> bool:
        return not isinstance(self.probability, str) and bool(self.probability)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_option("decision_function_shape", self.decision_function_shape, ("ovr", "ovo"))
        check_flag("break_ties", self.break_ties)
        if not (isinstance(self.probability, str) and self.probability == "deprecated"):
            check_flag("probability", self.probability)
        check_random_state(self.random_state)

    def _set_classes(self, y: NDArray[Any], weights: Floats) -> tuple[Indices, Floats]:
        """Keep the classes that have weight. Returns labels, and the other rows' weights as 0."""
        classes, labels = encode_classes(y)
        check_class_count(int(np.count_nonzero(np.bincount(labels, weights))))
        factors = class_weights(self.class_weight, classes, labels, weights)
        present = (np.bincount(labels, weights) > 0) & (factors > 0)
        self.classes_, self.class_weight_ = classes[present], factors[present]
        if len(self.classes_) < 2:
            raise ValueError(
                "The number of classes has to be greater than one; got 1 class"
                + ("." if len(classes) == 1 else " with a positive weight.")
            )
        return np.maximum(np.cumsum(present) - 1, 0)[labels], weights * present[labels]

    def _fit_pairs(self, X: Any, labels: Indices, weights: Floats, class_weighted: Floats) -> None:
        """Fit with ``kernel_``. ``class_weighted`` are the weights times the classes' factors."""
        solver, frame = self._solver(X, weights)
        classes = Classes(solver, labels, weights)
        table = PairTable(classes, weights, class_weighted, self._deal_folds(labels, weights))
        batches = table.batches()
        run_tasks(
            lambda task, solver: self._fit_batch(solver, table, batches[task]),
            [table.size(batch) for batch in batches],
            replace(solver, n_threads=1) if classes.tiny else solver,
            self._label(),
        )
        self._set_table(X, table, frame)
        self._set_report(solver, table.outcomes, table.trials)

    def _deal_folds(self, labels: Indices, weights: Floats) -> Indices | None:
        """Each row's fold for the probabilities, if they are wanted. Classes are spread evenly."""
        if not self._wants_probabilities():
            return None
        rows = check_random_state(self.random_state).permutation(np.flatnonzero(weights))
        folds = np.full(len(labels), -1, np.intp)
        folds[rows[np.argsort(labels[rows], kind="stable")]] = np.arange(len(rows)) % _FOLDS
        return folds

    def _fit_batch(
        self, solver: Solver, table: PairTable, batch: range, starts: Sequence[Floats] = ()
    ) -> list[Solution]:
        """Solve for some pairs, from near the given ``starts``, and enter them in the table."""
        pairs = [table.pair(index) for index in batch]
        problems = [self._problem(pair, table.class_weighted[pair.rows]) for pair in pairs]
        solutions = solver.solve_all(list(map(DualProblem.near, problems, starts)) or problems)
        for index, pair, problem, solution in zip(batch, pairs, problems, solutions, strict=True):
            scale, intercept = self._scale_and_intercept(problem, solution)
            table.enter(index, solution, scale, intercept)
            if table.folds is not None:
                folds = table.folds[pair.rows]
                used = folds >= 0
                sums, own = self._held_out(solver, table, pair, folds, solution.beta)[:, used]
                rows = pair.signs[used], table.weights[pair.rows][used]
                usual, level = (fit_sigmoid(sums + each, *rows) for each in (own, intercept))
                table.sigmoids[index] = level if level[0] > _DROWNED * usual[0] else usual
        return solutions

    def _held_out(
        self, solver: Solver, table: PairTable, pair: Pair, folds: Indices, beta: Floats
    ) -> Floats:
        """Each row's Σ β·K and intercept, from the model without its fold, begun near ``beta``."""
        class_weighted, values = table.class_weighted[pair.rows], np.zeros((2, len(folds)))
        parts, problems = [], []
        # Each fold's number of rows, and the sum of their signs. Fold -1 has the unused rows.
        counts, sums = (np.bincount(folds + 1, of)[1:].tolist() for of in (None, pair.signs))
        for fold in np.flatnonzero(counts).tolist():
            held, left = folds == fold, sum(sums) - sums[fold]
            if abs(left) == sum(counts) - counts[fold]:  # At most one class is left, and it wins.
                values[1, held] = np.sign(left)
            else:  # The solver scores a row of weight 0 all the same.
                parts.append(held)
                problems.append(self._problem(pair, class_weighted * ~held).near(beta))
        for held, problem, trial in zip(parts, problems, solver.solve_all(problems), strict=True):
            scale, intercept = self._scale_and_intercept(problem, trial)
            values[0, held] = scale * (problem.target - trial.score)[held]
            values[1, held] = intercept
            table.trials.append(Outcome.of(trial))
        return values

    def _set_table(self, X: Any, table: PairTable, frame: Frame) -> None:
        self._set_expansion(X, *table.expansion(), frame)
        self._sigmoids = None if table.folds is None else table.sigmoids
        steps = [outcome.steps for outcome in table.outcomes]
        self.n_iter_ = np.minimum(steps, np.iinfo(np.int32).max).astype(np.int32)

    def _by_problem(self) -> sparse.csr_array:
        n_classes = len(self.n_support_)
        vectors, lines = np.nonzero(self._coefficients)
        own = np.repeat(np.arange(n_classes), self.n_support_)[vectors]
        other = lines + (lines >= own)
        i, j = np.minimum(own, other), np.maximum(own, other)
        problems = i * (2 * n_classes - i - 1) // 2 + j - i - 1
        shape = n_classes * (n_classes - 1) // 2, len(self._coefficients)
        return sparse.csr_array((self._coefficients[vectors, lines], (problems, vectors)), shape)

    def _map_pairs(self, X: Any, reduce: Callable[[Floats], NDArray[Any]]) -> NDArray[Any]:
        """``reduce`` of the pairs' decision values, which are positive for a pair's first class."""
        step = 32 * (1 + _BLOCK_VALUES // (32 * len(self.classes_) ** 2))
        if count_rows(X) <= step:
            return reduce(self._pair_values(X))
        starts = range(0, count_rows(X), step)
        return np.concatenate([reduce(self._pair_values(X[at : at + step])) for at in starts])

    def _pair_values(self, X: Any) -> Floats:
        if len(self.classes_) == 2:
            return -self._values(X)[:, None]
        return self._decide(X, self._pair_sums if self._normals is None else self._linear_values)

    def _pair_sums(self, X: Any) -> Floats:
        n_classes = len(self.classes_)
        sums = self._expansion(X, np.repeat(np.arange(n_classes), self.n_support_))
        sums = sums.reshape(len(sums), -1)
        if sums.shape[1] < n_classes * (n_classes - 1):  # The last classes have no support vectors.
            sums = np.pad(sums, ((0, 0), (0, n_classes * (n_classes - 1) - sums.shape[1])))
        i, j = np.triu_indices(n_classes, 1)
        values = sums.take(i * (n_classes - 1) + j - 1, axis=1)
        values += sums.take(j * (n_classes - 1) + i, axis=1)
        return np.asarray(values)

    def _tally(self, firsts: NDArray[Any], seconds: NDArray[Any]) -> Floats:
        """For each class, the sum of what its pairs give to their first or their second class."""
        n_classes, start = len(self.classes_), 0
        totals = np.zeros((len(firsts), n_classes))
        for i in range(n_classes - 1):
            pairs = slice(start, start := start + n_classes - 1 - i)
            totals[:, i] += firsts[:, pairs].sum(axis=1)
            totals[:, i + 1 :] += seconds[:, pairs]
        return totals

    def _ranks(self, values: Floats) -> Floats:
        confidence = self._tally(values, -values)
        return self._tally(values >= 0, values < 0) + confidence / (3 * (abs(confidence) + 1))

    def _winners(self, X: Any) -> Indices:
        if len(self.classes_) == 2:
            return (self._values(X) >= 0).astype(np.intp)
        if self.break_ties:
            return self._map_pairs(X, lambda values: self._ranks(values).argmax(axis=1))
        return self._map_pairs(
            X, lambda values: self._tally(values > 0, values <= 0).argmax(axis=1)
        )
