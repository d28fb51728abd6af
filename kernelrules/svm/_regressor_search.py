"""The cross-validated choice of a regressor."""

from collections.abc import Iterator, Mapping
from typing import Any

from numpy.typing import ArrayLike, NDArray
from sklearn.metrics import r2_score

from .._data.options import KernelCheck
from .._data.saving import public_in
from .._data.spread import spread
from .._data.typing import Floats, Indices
from .._data.validation import check_number
from .._engine.gram.matrix import Columns
from .._solvers.dual.problem import DualProblem
from .._solvers.dual.solver import Solver
from ..kernels._names import KernelOrMatrix
from ._base import Frame, check_C
from ._docs import with_shared_docs
from ._regressors import SVR, Regressor
from ._search import GridSearch, Path, Rows, read_grid, rising, warm_start
from ._training import Outcome

#: Both multiply the targets' spread, in whose units C and epsilon are.
_C_GRID, _EPSILON_GRID = (-3, 7, 6), (-6, -2, 3)


@public_in("kernelrules")
@with_shared_docs
class SVRCV(GridSearch, Regressor):
    """An `SVR` whose C, gamma and epsilon are chosen on a grid by cross-validation, and refitted.

    It scores the same models as ``GridSearchCV(SVR())`` does. Each starts from the solution at the
    C before, and all share one cache of kernel values.

    Parameters
    ----------
    Cs : array-like or int, default=None
        The values of C to try, or how many to space from 2⁻³ to 2⁷ times the standard deviation
        of y. None means 6. With the linear kernel that is divided by the features' total variance.
    $grid
    epsilons : array-like or int, default=None
        The values of epsilon to try, or how many to space from 2⁻⁶ to 2⁻² times the standard
        deviation of y. None means 3.
    cv : int, splitter or iterable of (train, test), default=5
        As in scikit-learn. A number means that many folds, of rows in the order given.
    scoring : str or callable, default=None
        A scikit-learn scorer, or its name. None means R².
    $kernel
    $solver

    Attributes
    ----------
    C_, gamma_, epsilon_ : float
        The best point. Of equally good ones it is the first in ``cv_results_``.
    best_score_ : float
        Its mean score over the folds.
    best_params_ : dict
    Cs_, gammas_, epsilons_ : ndarray
        The grid.
    cv_results_ : dict of arrays
        As `SVCCV`'s, with ``param_epsilon``.
    $attributes
    n_iter_ : int
        The solver's steps.

    Examples
    --------
    >>> import numpy as np
    >>> from kernelrules import SVRCV
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 6, (80, 1))
    >>> SVRCV().fit(X, 100 * np.sin(X[:, 0]) + rng.normal(0, 20, 80)).best_score_ > 0.85
    True
    """

    _machine = SVR

    def __init__(
        self,
        *,
        Cs: ArrayLike | None = None,
        gammas: ArrayLike | None = None,
        epsilons: ArrayLike | None = None,
        kernel_grid: Mapping[str, Any] | None = None,
        cv: Any = 5,
        scoring: Any = None,
        kernel: KernelOrMatrix = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 200,
        verbose: bool | int = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
        kernel_check: KernelCheck = "auto",
    ) -> None:
        self._keep_parameters(locals())

    def _take(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None) -> Rows:
        X, targets, weights = self._read_numbers(X, y, sample_weight)
        return Rows(X, targets, weights, targets, weights)

    def _set_axes(self, rows: Rows, unit_of_C: float) -> None:
        def check_epsilon(value: Any, name: str) -> float:
            return check_number(name, value, 0)

        unit = float(spread(rows.y[:, None], rows.weights)[0]) or 1.0
        self.Cs_ = read_grid("Cs", self.Cs, _C_GRID, unit * unit_of_C, check_C)
        self.epsilons_ = read_grid("epsilons", self.epsilons, _EPSILON_GRID, unit, check_epsilon)

    @property
    def _axes(self) -> dict[str, Floats]:
        return {"C": self.Cs_, "epsilon": self.epsilons_}

    def _fold(self, rows: Rows, weights: Floats) -> Floats:
        if not weights.any():
            raise ValueError("A training fold has no rows of positive weight. Use fewer folds.")
        return weights

    def _path(self, rows: Rows, folds: list[Any], solver: Solver, frame: Frame, raw: bool) -> Path:
        columns = self._columns(solver, rows.kept, raw)

        def along_C(solver: Solver, gamma: float, f: int) -> Iterator[Any]:
            for e, epsilon in enumerate(self.epsilons_.tolist()):
                start = None
                for c, C, growth in rising(self.Cs_):
                    model = self._model(solver, gamma, C=C, epsilon=epsilon)
                    problem, level = model._pose(columns, rows.y, folds[f])
                    solution = solver.solve(problem if start is None else problem.near(start))
                    start = warm_start(solution, solution.beta @ problem.target, growth)
                    model._set_solution(rows.X, problem, solution, level, frame)
                    yield (c, e), model, [Outcome.of(solution)]

        return along_C

    def _default_score(
        self, model: Any, X: Any, test: Indices, y: NDArray[Any], weights: Floats | None
    ) -> float:
        return float(r2_score(y, model._values(X[test]), sample_weight=weights))

    def _refit(self, rows: Rows) -> None:
        self._fit_with_kernel(rows.X, rows.y, rows.kept)

    def _problem(self, columns: Columns, y: Floats, weights: Floats) -> DualProblem:
        return SVR(C=self.C_, epsilon=self.epsilon_)._problem(columns, y, weights)
