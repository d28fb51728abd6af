"""The cross-validated choice of C and gamma."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.stats import rankdata
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils import Bunch, _safe_indexing
from sklearn.utils.validation import check_is_fitted

from .._data.saving import public_in
from .._data.typing import Floats, Indices
from .._data.validation import all_or_nothing, callers_level, check_number, class_weights
from .._solvers.dual.problem import DualProblem, Solution
from .._solvers.dual.solver import Solver
from ._base import check_C
from ._classifiers import SVC
from ._docs import with_shared_docs
from ._pairs import Classes, Pair, PairTable
from ._scale import Scale
from ._training import Outcome, bounds, cache_info, run_tasks, total_cache_info, warn_if_unfinished
from ._voting import VotingSVM

#: The default grids, as (first, last, count) for powers of 2. gamma's multiplies gamma="scale".
_C_GRID, _GAMMA_GRID = (-4, 10, 8), (-8, 4, 7)
#: A margin is soft while C times the slack is more than this share of Σ|β|.
_SOFT = 0.2
#: What the models of the grid take from the search, to be whole `SVC`s for a scorer.
_SHARED_WITH_MODELS = {*SVC().get_params(), "kernel_", "shape_fit_"} - {"n_jobs", "verbose"}
_SHARED_WITH_MODELS |= {"n_features_in_", "feature_names_in_"}


class _Fold(NamedTuple):
    #: For every row: 0 outside the training part.
    weights: Floats
    class_weighted: Floats
    class_weight: Floats
    #: Within the training part, if the scorer may ask for probabilities.
    folds: Indices | None
    test: Indices


def _read_grid(
    name: str, values: Any, default: tuple[int, int, int], unit: float, check: Callable[..., float]
) -> Floats:
    if values is None or isinstance(values, Integral):
        count = default[2] if values is None else check_number(name, values, 2, integer=True)
        return unit * np.exp2(np.linspace(default[0], default[1], int(count)))
    if np.ndim(values) != 1 or not len(values):
        raise ValueError(f"{name} must be None, a count, or a list of numbers, got {values!r}.")
    return np.array([check(value, f"Each of {name}") for value in values])


def _call_scorer(scorer: Any, model: SVC, X: Any, y: Any, weights: ArrayLike | None) -> float:
    """With the weights, if the scorer takes them. A scorer's signature does not tell."""
    if weights is not None:
        try:
            return float(scorer(model, X, y, sample_weight=weights))
        except TypeError as error:
            if "unexpected keyword argument 'sample_weight'" not in str(error):
                raise
    return float(scorer(model, X, y))


def _warm_start(last: Solution, growth: float) -> Floats:
    """Where to start at ``growth`` times the last C.

    While the box holds many multipliers back, they grow with it. Once the margin is nearly hard
    they stay. Then βᵀKβ, which is Σ|β| less C times the slack, is close to Σ|β|.
    """
    total = np.abs(last.beta).sum()
    held_back = last.beta @ last.score > _SOFT * total
    return last.beta * growth if held_back and growth < np.inf else last.beta


@public_in("kernelrules")
@with_shared_docs
class SVCCV(VotingSVM):
    """An `SVC` whose C and gamma are chosen on a grid by cross-validation, and then refitted.

    It scores the same models as ``GridSearchCV(SVC())`` does. Each starts from the solution at the
    C before, and all share one cache of kernel values.

    Parameters
    ----------
    Cs : array-like or int, default=None
        The values of C to try, or how many to space from 2⁻⁴ to 2¹⁰. None means 8. With the
        linear kernel that range is divided by the features' total variance.
    gammas : array-like or int, default=None
        The values of gamma to try, or how many to space from 2⁻⁸ to 2⁴ times ``gamma="scale"``.
        None means 7. A value may be "scale" or "auto", as found on all rows. A kernel that has no
        gamma ignores it.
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
    Cs_, gammas_ : ndarray
        The grid.
    cv_results_ : dict of arrays
        As `GridSearchCV`'s, without the times: ``params``, ``param_C``, ``param_gamma``,
        ``split0_test_score`` and so on, ``mean_test_score``, ``std_test_score`` and
        ``rank_test_score``. gamma varies fastest.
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

    # With metadata routing on, `fit` asks for ``groups``, as a splitter that needs them does.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    def __init__(
        self,
        *,
        Cs: ArrayLike | None = None,
        gammas: ArrayLike | None = None,
        cv: Any = 5,
        scoring: Any = None,
        kernel: Any = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool | str = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Mapping[Any, float] | str | None = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        kernel_check: str = "auto",
    ) -> None:
        self._keep_parameters(locals())

    @all_or_nothing
    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> SVCCV:
        """Score every point of the grid, and fit the best on all rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Or the objects that a pairwise kernel takes, or a precomputed square matrix.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            Weighs the rows in the fits, and in the scores if the scorer takes weights.
        groups : array-like of shape (n_samples,), default=None
            For a splitter that keeps groups together, such as ``GroupKFold``.

        Returns
        -------
        self
        """
        frame = X if self.scoring is not None and hasattr(X, "columns") else None
        X, targets, weights = self._read(X, y, sample_weight)
        labels, kept = self._set_classes(targets, weights)
        scale = Scale(X, kept)
        self._set_grid(scale)
        self._set_checked_kernel(float(self.gammas_.max()), scale)
        splits = check_cv(self.cv, targets, classifier=True).split(X, targets, groups)
        folds = [self._fold(train, test, labels, kept, weights) for train, test in splits]
        if not folds:
            raise ValueError("cv gave no splits. A generator can be used only once: pass a list.")
        score = self._scorer(
            X if frame is None or self._whole else frame,
            targets,
            None if sample_weight is None else weights,
        )
        scores, cache_infos = self._search(X, labels, kept, folds, score)
        self._set_results(scores)
        self._set_gamma(self.gamma_)
        self._fit_pairs(X, labels, kept, kept * self.class_weight_[labels])
        self.cache_info_ = total_cache_info([*cache_infos, self.cache_info_])
        self._warn_if_on_edge()
        return self

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The refitted model's score by ``scoring``, as `GridSearchCV`'s is."""
        if self.scoring is None:
            return float(super().score(X, y, sample_weight))
        check_is_fitted(self)
        model = SVC(C=self.C_, gamma=self.gamma_)  # whose own ``score`` a scorer may call
        model.__dict__.update(vars(self))
        return _call_scorer(check_scoring(model, self.scoring), model, X, y, sample_weight)

    def _problem(self, pair: Pair, weights: Floats) -> DualProblem:
        return pair.problem(bounds(self.C_, weights))

    def _set_grid(self, scale: Scale) -> None:
        self._set_kernel("scale", scale)
        unit = scale.gamma() if self._program.formula == "linear" else 1.0
        self.Cs_ = _read_grid("Cs", self.Cs, _C_GRID, unit, check_C)
        named = {"scale": self._gamma, "auto": 1 / scale.X.shape[-1]}

        def check_gamma(value: Any, name: str) -> float:
            value = named.get(value, value) if isinstance(value, str) else value
            return check_number(name, value, 0)

        self.gammas_ = _read_grid("gammas", self.gammas, _GAMMA_GRID, self._gamma, check_gamma)
        if not self._uses_gamma():
            self.gammas_ = np.ones(1) if self.gammas is None else self.gammas_[:1]

    def _fold(
        self, train: ArrayLike, test: ArrayLike, labels: Indices, kept: Floats, weights: Floats
    ) -> _Fold:
        rows = np.arange(len(labels))
        part = kept * np.bincount(rows[np.asarray(train)], minlength=len(rows))
        if np.count_nonzero(np.bincount(labels, part)) < 2:
            raise ValueError(
                "A training fold has fewer than two classes. Use a stratified splitter, or fewer "
                "folds; each class needs at least two rows."
            )
        factors = self.class_weight_
        if isinstance(self.class_weight, str):
            factors = class_weights(self.class_weight, self.classes_, labels, part)
        test = rows[np.asarray(test)]
        if not weights[test].any():
            raise ValueError("A test fold has no rows of positive weight. Use fewer folds.")
        folds = None if self.scoring is None else self._deal_folds(labels, part)
        return _Fold(part, part * factors[labels], factors, folds, test[weights[test] > 0])

    def _scorer(
        self, X: Any, y: NDArray[Any], weights: Floats | None
    ) -> Callable[[SVC, Indices], float]:
        if isinstance(self.scoring, list | tuple | set | dict):
            raise ValueError(f"scoring must be one scorer or one name, got {self.scoring!r}.")
        scorer = None if self.scoring is None else check_scoring(self, self.scoring)

        def score(model: SVC, test: Indices) -> float:
            part = None if weights is None else weights[test]
            if scorer is not None:
                return _call_scorer(scorer, model, _safe_indexing(X, test), y[test], part)
            right = model.classes_[model._winners(X[test])] == y[test]
            return float(np.average(right, weights=part))

        return score

    def _search(
        self,
        X: Any,
        labels: Indices,
        weights: Floats,
        folds: list[_Fold],
        score: Callable[[SVC, Indices], float],
    ) -> tuple[Floats, list[Bunch]]:
        """The score for each C, gamma and fold, and what each Gram matrix's cache did."""
        scores = np.empty((len(self.Cs_), len(self.gammas_), len(folds)))
        outcomes: list[Outcome] = []

        def search(batch: Indices) -> Bunch:
            """These gammas share a Gram matrix, which is made for the first and largest."""
            self._set_gamma(float(self.gammas_[batch[0]]))
            solver, frame = self._solver(X, weights)
            classes = Classes(solver, labels, weights, raw=len(batch) > 1)

            def follow(task: int, solver: Solver) -> None:
                g, f = batch[task // len(folds)], task % len(folds)
                gamma = float(self.gammas_[g])
                solver = replace(solver, factor=gamma / self._gamma if len(batch) > 1 else 1.0)
                for c, model, table in self._along_C(solver, classes, gamma, folds[f]):
                    model._set_table(X, table, frame)
                    scores[c, g, f] = score(model, folds[f].test)
                    outcomes.append(max(table.outcomes, key=lambda end: end.status != "optimal"))

            run_tasks(follow, [len(weights)] * (len(batch) * len(folds)), solver, self._label())
            return cache_info(solver.gram)

        order = np.argsort(-self.gammas_, kind="stable")
        shared = self._bind(X).serves_all_widths and self.gammas_.min() > 0
        cache_infos = [search(batch) for batch in ([order] if shared else order[:, None])]
        warn_if_unfinished(self, outcomes, "fits of the grid")
        return scores, cache_infos

    def _along_C(
        self, solver: Solver, classes: Classes, gamma: float, fold: _Fold
    ) -> Iterator[tuple[int, SVC, PairTable]]:
        """For each C, from the lowest up: its place in the grid, a model, and its solved pairs."""
        shared = {name: value for name, value in vars(self).items() if name in _SHARED_WITH_MODELS}
        starts: dict[range, list[Floats]] = {}
        order = np.argsort(self.Cs_, kind="stable").tolist()
        for c, following in zip(order, [*order[1:], order[-1]], strict=True):
            table = PairTable(classes, fold.weights, fold.class_weighted, fold.folds)
            model = SVC(C=float(self.Cs_[c]), gamma=gamma, n_jobs=solver.n_threads)
            model.__dict__.update(shared, _gamma=gamma, classes_=self.classes_[table.present])
            model.class_weight_ = fold.class_weight[table.present]
            growth = float(self.Cs_[following]) / model.C
            for batch in table.batches():
                solutions = model._fit_batch(solver, table, batch, starts.get(batch, ()))
                starts[batch] = [_warm_start(solution, growth) for solution in solutions]
            yield c, model, table

    def _set_results(self, scores: Floats) -> None:
        points = [{"C": C, "gamma": g} for C in self.Cs_.tolist() for g in self.gammas_.tolist()]
        scores = scores.reshape(len(points), -1)
        means = scores.mean(axis=1)
        if np.isnan(means).all():
            raise ValueError(
                "The score is NaN at every point of the grid. A test fold may lack a class that "
                "the scorer needs: use a stratified splitter, or fewer folds."
            )
        ranks = rankdata(np.where(np.isnan(means), np.inf, -means), method="min").astype(np.int32)
        self.cv_results_ = {
            "param_C": np.ma.masked_array([point["C"] for point in points], False),
            "param_gamma": np.ma.masked_array([point["gamma"] for point in points], False),
            "params": points,
            **{f"split{f}_test_score": column for f, column in enumerate(scores.T.copy())},
            "mean_test_score": means,
            "std_test_score": scores.std(axis=1),
            "rank_test_score": ranks,
        }
        best = int(np.argmin(ranks))
        self.best_params_, self.best_score_ = dict(points[best]), float(means[best])
        self.C_, self.gamma_ = points[best]["C"], points[best]["gamma"]

    def _warn_if_on_edge(self) -> None:
        edges = [
            f"{name}={best:g} is the {end} of {name}s"
            for name, best, grid in (("C", self.C_, self.Cs_), ("gamma", self.gamma_, self.gammas_))
            for end, value in (("smallest", grid.min()), ("largest", grid.max()))
            if best == value and grid.min() < grid.max() and 0 < value < np.inf
        ]
        if edges:
            warnings.warn(
                f"The best point is on the edge of the grid: {' and '.join(edges)}. A better one "
                "may lie beyond it, so extend the grid that way.",
                UserWarning,
                stacklevel=callers_level(),
            )
