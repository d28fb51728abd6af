"""The cross-validated choice of a classifier."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._data.options import ClassWeight, DecisionShape, KernelCheck, Probability
from .._data.saving import public_in
from .._data.typing import Floats, Indices
from .._data.validation import callers_level, class_weights
from .._solvers.dual.solver import Solver
from ..kernels._names import KernelOrMatrix
from ._base import Frame, check_C
from ._classifiers import SVC
from ._docs import with_shared_docs
from ._held_out import sides
from ._pairs import Classes, PairTable
from ._search import GridSearch, Path, Rows, read_grid, rising, warm_start
from ._training import bounds
from ._voting import VotingSVM

_C_GRID = (-4, 10, 8)
#: So many rows nearly always show two predicted classes, which spares a pass over all of them.
_GLANCE = 256


class _Fold(NamedTuple):
    #: For every row: 0 outside the training part.
    weights: Floats
    class_weighted: Floats
    class_weight: Floats
    #: Within the training part, if the scorer may ask for probabilities.
    folds: Indices | None


class _Point(NamedTuple):
    """A point of the grid. Its model is made only if the solver cannot classify a test row."""

    make: Callable[[], Any]
    #: The classes of some rows, or -1 for those in doubt. None if there are more than two.
    sides: Callable[[Indices], Indices] | None


@public_in("kernelrules")
@with_shared_docs
class SVCCV(GridSearch, VotingSVM):
    """An `SVC` whose C and gamma are chosen on a grid by cross-validation, and then refitted.

    It scores the same models as ``GridSearchCV(SVC())`` does. Each starts from the solution at the
    C before, and all share one cache of kernel values.

    Parameters
    ----------
    Cs : array-like or int, default=None
        The values of C to try, or how many to space from 2⁻⁴ to 2¹⁰. None means 8. With the
        linear kernel that range is divided by the features' total variance.
    $grid
    cv : int, splitter or iterable of (train, test), default=5
        As in scikit-learn. A number means that many stratified folds.
    scoring : str or callable, default=None
        A scikit-learn scorer, or its name. None means accuracy.
    class_weight : dict or "balanced", default=None
        Multiplies C for each class. "balanced" gives each class the same total weight.
    $kernel
    $classifier
    $solver

    Attributes
    ----------
    C_, gamma_ : float
        The best point. Of equally good ones it is the first in ``cv_results_``.
    best_score_ : float
        Its mean score over the folds.
    best_params_ : dict
        The point, with ``kernel__power`` for "power" in ``kernel_grid``, and so on.
    Cs_, gammas_ : ndarray
        The grid.
    cv_results_ : dict of arrays
        As `GridSearchCV`'s, without the times: ``params``, ``param_C``, ``param_gamma``,
        ``split0_test_score`` and so on, ``mean_test_score``, ``std_test_score`` and
        ``rank_test_score``. The kernel's parameters vary fastest, and then gamma.
    $classifier_attributes
    $attributes

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from kernelrules import SVCCV
    >>> X, y = make_moons(300, noise=0.3, random_state=0)
    >>> search = SVCCV().fit(X, y)
    >>> search.best_score_ > 0.88
    True
    """

    _machine = SVC

    def __init__(
        self,
        *,
        Cs: ArrayLike | None = None,
        gammas: ArrayLike | None = None,
        kernel_grid: Mapping[str, Any] | None = None,
        cv: Any = 5,
        scoring: Any = None,
        kernel: KernelOrMatrix = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: Probability = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: ClassWeight = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        decision_function_shape: DecisionShape = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        kernel_check: KernelCheck = "auto",
    ) -> None:
        self._keep_parameters(locals())

    def _take(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None) -> Rows:
        X, targets, weights = self._read(X, y, sample_weight)
        return Rows(X, targets, weights, *self._set_classes(targets, weights))

    def _set_axes(self, rows: Rows, unit_of_C: float) -> None:
        self.Cs_ = read_grid("Cs", self.Cs, _C_GRID, unit_of_C, check_C)

    @property
    def _axes(self) -> dict[str, Floats]:
        return {"C": self.Cs_}

    def _fold(self, rows: Rows, weights: Floats) -> _Fold:
        labels = rows.targets
        if np.count_nonzero(np.bincount(labels, weights)) < 2:
            raise ValueError(
                "A training fold has fewer than two classes. Use a stratified splitter, or fewer "
                "folds; each class needs at least two rows."
            )
        factors = self.class_weight_
        if isinstance(self.class_weight, str):
            factors = class_weights(self.class_weight, self.classes_, labels, weights)
        folds = None if self.scoring is None else self._deal_folds(labels, weights)
        return _Fold(weights, weights * factors[labels], factors, folds)

    def _path(self, rows: Rows, folds: list[Any], solver: Solver, frame: Frame, raw: bool) -> Path:
        classes = Classes(solver, rows.targets, rows.kept, raw)
        binary, targets = len(self.classes_) == 2, 1.0 - 2 * rows.targets[classes.rows]

        def along_C(solver: Solver, gamma: float, f: int) -> Iterator[Any]:
            fold = folds[f]
            starts: dict[range, list[Floats]] = {}
            for c, C, growth in rising(self.Cs_):
                table = PairTable(classes, fold.weights, fold.class_weighted, fold.folds)
                limits = bounds(C, table.class_weighted)
                for batch in table.batches():
                    ends = table.solve(solver, batch, limits, 0.0, starts.get(batch, ()))
                    starts[batch] = [warm_start(end, abs(end.beta).sum(), growth) for end in ends]
                make = partial(model_at, solver, gamma, C, fold, table)
                known = partial(sides, solver, classes.rows, targets, ends[0]) if binary else None
                point = _Point(make, known) if self.scoring is None else make()
                yield (c,), point, table.outcomes

        def model_at(solver: Solver, gamma: float, C: float, fold: _Fold, table: PairTable) -> Any:
            model = self._model(solver, gamma, C=C)
            model.classes_ = self.classes_[table.present]
            model.class_weight_ = fold.class_weight[table.present]
            model._set_table(rows.X, table, frame)
            return model

        return along_C

    def _default_score(
        self, model: Any, X: Any, test: Indices, y: NDArray[Any], weights: Floats | None
    ) -> float:
        winners = model.sides(test) if model.sides else np.full(len(test), -1)
        predicted = self.classes_[winners]
        if len(unsure := np.flatnonzero(winners < 0)):
            machine = model.make()
            predicted[unsure] = machine.classes_[machine._winners(X[test[unsure]])]
        return float(np.average(predicted == y, weights=weights))

    def _refit(self, rows: Rows) -> None:
        labels = rows.targets
        self._fit_pairs(rows.X, labels, rows.kept, rows.kept * self.class_weight_[labels])
        self._warn_if_one_class(rows)

    def _warn_if_one_class(self, rows: Rows) -> None:
        used = np.flatnonzero(rows.kept)
        for part in used[:: 1 + len(used) // _GLANCE], used:
            if np.ptp(winners := self._winners(rows.X[part])):
                return
        share = np.average(rows.targets == winners[0], weights=rows.kept)
        warnings.warn(
            f"The best model predicts one class, {self.classes_.tolist()[winners[0]]!r}, for every "
            f"training row. That class has {share:.0%} of the rows. If the classes are uneven, "
            "accuracy rewards ignoring the rare ones: use class_weight='balanced' with "
            "scoring='balanced_accuracy'. Otherwise scale the features, or extend the grid.",
            UserWarning,
            stacklevel=callers_level(),
        )

    def _limits(self, class_weighted: Floats) -> tuple[Floats, float]:
        return bounds(self.C_, class_weighted), 0.0
