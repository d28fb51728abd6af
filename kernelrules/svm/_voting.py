"""What a classifier made of one-against-one machines does: fit its pairs, and count their votes."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from .._data.typing import Floats, Indices
from .._data.validation import (
    callers_level,
    check_class_count,
    check_flag,
    check_option,
    class_weights,
    encode_classes,
)
from .._parallel.threads import progress_bar, thread_count, threads_for
from ..kernels._base import count_rows
from ._ballot import count, sure_winners
from ._base import BaseSVM, Frame
from ._pairs import Classes, PairTable
from ._probability import couple
from ._training import run_tasks

#: Folds in which decision values are held out for the probabilities, as in LIBSVM.
_FOLDS = 5
#: Queries are taken in blocks that hold about this many sums, or kernel values.
_BLOCK_VALUES = 1 << 20
#: On fewer queries, or pairs of a query and a support vector, a first round in float32 saves
#: less than it costs. So it does with few vectors to a class, where the sums are most of the work.
_SCREENED_QUERIES, _SCREENED_PAIRS, _SCREENED_VECTORS = 32, 1 << 18, 4
_MOST_STEPS = np.iinfo(np.int32).max


def _has_probabilities(classifier: "VotingSVM") -> bool:
    if not classifier._wants_probabilities():
        raise AttributeError("predict_proba is not available when probability=False.")
    return True


def _in_blocks(work: Callable[[Any], NDArray[Any]], X: Any, n_values: int) -> NDArray[Any]:
    """``work(X)``, if it holds ``n_values`` for each row. A block is whole panels."""
    step, n = 32 * (1 + _BLOCK_VALUES // (32 * n_values + 1)), count_rows(X)
    if n <= step:
        return work(X)
    return np.concatenate([work(X[start : start + step]) for start in range(0, n, step)])


class VotingSVM(ClassifierMixin, BaseSVM):
    """A subclass states the limits of its multipliers, and its nu if it has one."""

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
        return self._count(X, "ranks" if self.decision_function_shape == "ovr" else "values")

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
        n_classes = len(self.classes_)

        def work(X: Any) -> Floats:
            return couple(slopes * self._count(X, "values") + offsets, n_classes)

        return _in_blocks(work, X, n_classes**2)

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of `predict_proba`."""
        return np.log(self.predict_proba(X))

    def _limits(self, class_weighted: Floats) -> tuple[Floats, float]:
        """C-SVC's bounds on the multipliers and 0, or nu-SVC's weights and nu."""
        raise NotImplementedError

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
        batches, limits = table.batches(), self._limits(table.class_weighted)
        run_tasks(
            lambda task, solver: table.solve(solver, batches[task], *limits),
            list(classes.batches.values()),
            solver,
            self._label(),
        )
        if table.results.lacks_margin:
            warnings.warn(
                f"At nu={limits[1]:g} two classes overlap so much that no margin is left between "
                "them, and their decision values mean little. Raise nu, or lower tol.",
                ConvergenceWarning,
                stacklevel=callers_level(),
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

    def _set_table(self, X: Any, table: PairTable, frame: Frame) -> None:
        self._set_expansion(X, *table.expansion(), frame)
        self._sigmoids = None if table.folds is None else table.results.sigmoids.copy()
        self.n_iter_ = np.minimum(table.results.steps, _MOST_STEPS).astype(np.int32)

    def _by_problem(self) -> sparse.csr_array:
        n_classes = len(self.n_support_)
        vectors, lines = np.nonzero(self._coefficients)
        own = np.repeat(np.arange(n_classes), self.n_support_)[vectors]
        other = lines + (lines >= own)
        i, j = np.minimum(own, other), np.maximum(own, other)
        problems = i * (2 * n_classes - i - 1) // 2 + j - i - 1
        shape = n_classes * (n_classes - 1) // 2, len(self._coefficients)
        return sparse.csr_array((self._coefficients[vectors, lines], (problems, vectors)), shape)

    def _count(self, X: Any, wanted: str, n_batch: int = 0) -> Floats:
        """What `count` gives for validated rows."""
        k, n_threads = len(self.classes_), threads_for(count_rows(X), self.n_jobs)
        if k == 2:
            return count(-self._values(X)[:, None], k, wanted)
        if self._explicit is None and self._normals is None:
            return self._count_by_support(X, wanted, self.intercept_, n_threads, n_batch)

        def by_support(X: Any) -> Floats:
            if self._normals is not None:
                return self._linear_values(X)
            return self._count_by_support(X, "values", np.zeros(len(self.intercept_)), n_threads)

        def work(X: Any) -> Floats:
            values = np.ascontiguousarray(self._decide(X, by_support))
            return count(values, k, wanted, n_threads=n_threads)

        return _in_blocks(work, X, 4 * k * k)

    def _count_by_support(
        self, X: Any, wanted: str, intercepts: Any, n_threads: int, n_batch: int = 0
    ) -> Floats:
        """From the kernel values or from the classes' sums, whichever are fewer."""
        k, n_vectors, n_batch = len(self.classes_), len(self.support_), n_batch or count_rows(X)
        intercepts, operator = np.ascontiguousarray(intercepts, np.float64), self._operator

        def by_values(X: Any) -> Floats:
            if operator is None:
                values = X.take(self.support_, axis=1)
            else:
                bound = self._bind(operator.rows, operator, n_batch)
                values = bound.block(self._nonempty.narrow(X), n_threads=n_threads)
            model = intercepts, self._coefficients, self.n_support_
            return count(values, k, wanted, *model, n_threads)

        def by_sums(X: Any) -> Floats:
            sums = self._expansion(X, np.arange(k).repeat(self.n_support_), n_batch)
            if sums.shape[1] < k:  # The last classes have no support vectors.
                sums = np.pad(sums, ((0, 0), (0, k - sums.shape[1]), (0, 0)))
            return count(sums.reshape(len(sums), -1), k, wanted, intercepts, n_threads=n_threads)

        if operator is None or n_vectors < k * k:
            return _in_blocks(by_values, X, n_vectors)
        return _in_blocks(by_sums, X, k * k)

    def _winners(self, X: Any) -> Indices:
        """Most are plain from float32 values. Only the close calls are counted in float64."""
        k, n, n_vectors = len(self.classes_), count_rows(X), len(self.support_)
        kept = self._operator
        pays = n >= _SCREENED_QUERIES and n * n_vectors >= _SCREENED_PAIRS
        if not pays or n_vectors < _SCREENED_VECTORS * k * k or kept is None or self._explicit:
            return self._exact_winners(X)
        operator, groups = self._bind(kept.rows, kept), np.arange(k).repeat(self.n_support_)
        sign = -1 if k == 2 else 1  # Two classes' values are positive for the second.
        n_threads, intercepts = thread_count(self.n_jobs), sign * np.asarray(self.intercept_, float)

        def work(X: Any) -> Indices:
            rows = self._nonempty.narrow(X)
            rough = operator.rough_dot(rows, self._coefficients, groups, k, n_threads)
            bar.update(rows.shape[0])
            if rough is None:
                return np.full(rows.shape[0], -1)
            return sure_winners(rough.sums, sign * rough.unit, rough.error_bound, intercepts)

        with progress_bar(self._label(), n, unit="row") as bar:
            winners = _in_blocks(work, X, max(k * k, n_vectors // 512))
        if len(left := np.flatnonzero(winners < 0)):
            winners[left] = self._exact_winners(X if len(left) == n else X[left], n)
        return winners

    def _exact_winners(self, X: Any, n_batch: int = 0) -> Indices:
        if len(self.classes_) == 2:
            return (self._values(X, n_batch) >= 0).astype(np.intp)
        return self._count(X, "ranks" if self.break_ties else "votes", n_batch).argmax(axis=1)
