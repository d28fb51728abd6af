"""The cross-validated search over a grid, which `SVCCV` and `SVRCV` share."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from numbers import Integral
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.stats import rankdata
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import ParameterGrid, check_cv
from sklearn.utils import Bunch, _safe_indexing
from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object
from sklearn.utils.validation import check_is_fitted

from .._data.typing import Floats, Indices
from .._data.validation import all_or_nothing, callers_level, check_number
from .._solvers.dual.problem import Solution
from .._solvers.dual.solver import Solver
from .._solvers.dual.trail import Trail
from ..kernels import Kernel
from ._base import BaseSVM, Frame
from ._scale import Scale
from ._training import Outcome, cache_info, run_tasks, total_cache_info, warn_if_unfinished

#: A default grid is (first, last, count) for powers of 2. gamma's multiplies gamma="scale".
_GAMMA_GRID = (-8, 4, 7)
#: A margin is soft while C times the slack is more than this share of the dual's linear term.
_SOFT = 0.2
#: What the models of the grid take from the search besides its parameters, for a scorer.
_FITTED = {"kernel_", "shape_fit_", "n_features_in_", "feature_names_in_"}

#: From a solver, a gamma and a fold's number: each fitted model, with its place in `_axes` and how
#: its problems ended.
Path = Callable[[Solver, float, int], Iterator[tuple[tuple[int, ...], Any, Sequence[Outcome]]]]


class Rows(NamedTuple):
    """What a search is fitted to."""

    X: Any
    #: The targets and weights as a scorer takes them, ...
    y: NDArray[Any]
    weights: Floats
    #: ... and as a solver does.
    targets: NDArray[Any]
    kept: Floats


def read_grid(
    name: str, values: Any, default: tuple[int, int, int], unit: float, check: Callable[..., float]
) -> Floats:
    """A grid as it was given, or ``unit`` times the ``default`` powers of 2."""
    if values is None or isinstance(values, Integral):
        count = default[2] if values is None else check_number(name, values, 2, integer=True)
        return unit * np.exp2(np.linspace(default[0], default[1], int(count)))
    if np.ndim(values) != 1 or not len(values):
        raise ValueError(f"{name} must be None, a count, or a list of numbers, got {values!r}.")
    return np.array([check(value, f"Each of {name}") for value in values])


def _call_scorer(scorer: Any, model: Any, X: Any, y: Any, weights: ArrayLike | None) -> float:
    """With the weights, if the scorer takes them. A scorer's signature does not tell."""
    if weights is not None:
        try:
            return float(scorer(model, X, y, sample_weight=weights))
        except TypeError as error:
            if "unexpected keyword argument 'sample_weight'" not in str(error):
                raise
    return float(scorer(model, X, y))


def rising(Cs: Floats) -> Iterator[tuple[int, float, float]]:
    """From the lowest C up: its place in the grid, its value, and the next C over it."""
    order = np.argsort(Cs, kind="stable").tolist()
    for c, following in zip(order, [*order[1:], order[-1]], strict=True):
        yield c, float(Cs[c]), float(Cs[following]) / float(Cs[c])


def warm_start(last: Solution, gain: float, growth: float) -> Floats:
    """Where to start at ``growth`` times the last C. ``gain`` is targetᵀβ.

    While the box holds many multipliers back, they grow with it. Once the margin is nearly hard
    they stay. Then βᵀKβ, which is the gain less C times the slack, is close to the gain.
    """
    held_back = last.beta @ last.score > _SOFT * gain
    return last.beta * growth if held_back and growth < np.inf else last.beta


def _column(values: list[Any]) -> Any:
    """A parameter's values as `GridSearchCV` has them: numbers, or else objects."""
    plain = all(isinstance(value, int | float | np.number) for value in values)
    return np.ma.masked_array(values if plain else np.fromiter(values, object), False)


class GridSearch(BaseSVM):
    """A subclass has the grid's first axes, and fits its models along them."""

    gammas: ArrayLike | None
    cv: Any
    scoring: Any
    #: Older pickles lack both names.
    kernel_grid: Mapping[str, Any] | None = None
    _kernel_params: Mapping[str, Any] | None = None

    #: The machine whose parameters are chosen.
    _machine: ClassVar[type[BaseSVM]]
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    def get_metadata_routing(self) -> MetadataRequest:
        """With metadata routing on, `fit` asks for ``groups`` if its splitter does."""
        request = super().get_metadata_routing()
        splitter = get_routing_for_object(self.cv if hasattr(self.cv, "split") else None)
        if request.fit.requests["groups"] is True and not splitter.consumes("split", ["groups"]):
            request.fit.add_request(param="groups", alias=False)
        return request

    def _take(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None) -> Rows:
        raise NotImplementedError

    def _set_axes(self, rows: Rows, unit_of_C: float) -> None:
        raise NotImplementedError

    @property
    def _axes(self) -> dict[str, Floats]:
        """The values of the parameters that leave the kernel as it is."""
        raise NotImplementedError

    def _fold(self, rows: Rows, weights: Floats) -> Any:
        """What a `Path` needs of a fold, whose weights are 0 outside its training part."""
        raise NotImplementedError

    def _path(self, rows: Rows, folds: list[Any], solver: Solver, frame: Frame, raw: bool) -> Path:
        """For one Gram matrix, which with ``raw`` serves several gammas."""
        raise NotImplementedError

    def _default_score(
        self, model: Any, X: Any, test: Indices, y: NDArray[Any], weights: Floats | None
    ) -> float:
        """On the ``test`` rows of X, which have these targets and weights."""
        raise NotImplementedError

    def _refit(self, rows: Rows) -> None:
        raise NotImplementedError

    @all_or_nothing
    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> GridSearch:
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
        candidates, self._kernel_params = self._candidates(), None
        rows = self._take(X, y, sample_weight)
        scale = Scale(rows.X, rows.kept)
        self._set_grid(rows, scale, candidates)
        for self._kernel_params in candidates:
            self._set_checked_kernel(float(self.gammas_.max()), scale)
        folds, tests = self._split(rows, groups)
        score = self._scorer(
            rows.X if frame is None or self._whole else frame,
            rows.y,
            None if sample_weight is None else rows.weights,
        )
        scores, cache_infos, outcomes = [], [], []
        for self._kernel_params in candidates:
            self._set_kernel(1.0, scale)
            found, caches, ends = self._search(rows, folds, lambda model, f: score(model, tests[f]))
            scores.append(found)
            cache_infos += caches
            outcomes += ends
        warn_if_unfinished(self, outcomes, "fits of the grid")
        best = self._set_results(np.stack(scores, axis=-2), candidates)
        self._kernel_params = candidates[best % len(candidates)]
        self._set_kernel(self.gamma_, scale)
        self._refit(rows)
        self.cache_info_ = total_cache_info([*cache_infos, self.cache_info_])
        self._warn_if_on_edge()
        return self

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The refitted model's score by ``scoring``, as `GridSearchCV`'s is."""
        if self.scoring is None:
            return float(super().score(X, y, sample_weight))
        check_is_fitted(self)
        # A scorer may call the machine's own ``score``.
        model = self._machine(**{name: self.best_params_[name] for name in [*self._axes, "gamma"]})
        model.__dict__.update(vars(self))
        return _call_scorer(check_scoring(model, self.scoring), model, X, y, sample_weight)

    def _candidates(self) -> list[dict[str, Any]]:
        """Each setting of the kernel's own parameters."""
        grid = {} if self.kernel_grid is None else self.kernel_grid
        try:
            candidates = list(ParameterGrid(dict(grid.items())))
        except (AttributeError, TypeError, ValueError) as error:
            raise ValueError(
                "kernel_grid must map the kernel's parameters to lists of values, as in "
                f"{{'power': [2, 3]}}, got {grid!r}."
            ) from error
        if grid and not isinstance(self.kernel, Kernel):
            raise ValueError(
                f"kernel_grid needs a kernel object, and the kernel is {self.kernel!r}. For a "
                "name, pass kernel=get_kernel(name)."
            )
        return candidates

    def _resolve_kernel(self, gamma: float) -> Kernel | str:
        kernel = super()._resolve_kernel(gamma)
        return kernel if isinstance(kernel, str) else kernel.set_params(**self._kernel_params or {})

    def _set_grid(self, rows: Rows, scale: Scale, candidates: list[dict[str, Any]]) -> None:
        for self._kernel_params in candidates:
            self._set_kernel("scale", scale)
            if self._uses_gamma():
                break
        self._set_axes(rows, scale.gamma() if self._program.formula == "linear" else 1.0)
        named = {"scale": self._gamma, "auto": 1 / scale.seen_by(self._program.kernel).X.shape[-1]}

        def check_gamma(value: Any, name: str) -> float:
            value = named.get(value, value) if isinstance(value, str) else value
            return check_number(name, value, 0)

        self.gammas_ = read_grid("gammas", self.gammas, _GAMMA_GRID, self._gamma, check_gamma)
        if not self._uses_gamma():
            self.gammas_ = np.ones(1) if self.gammas is None else self.gammas_[:1]
            if self.gammas is not None and isinstance(self.kernel, Kernel):
                warnings.warn(
                    f"gammas is ignored: the kernel object {self.kernel._label()} has no width, "
                    "and uses no gamma but its own. Search its parameters with kernel_grid.",
                    UserWarning,
                    stacklevel=callers_level(),
                )

    def _split(self, rows: Rows, groups: ArrayLike | None) -> tuple[list[Any], list[Indices]]:
        """Each `_fold`, and its test rows."""
        splitter = check_cv(self.cv, rows.y, classifier=is_classifier(self))
        places, folds, tests = np.arange(len(rows.y)), [], []
        for train, test in splitter.split(rows.X, rows.y, groups):
            counts = np.bincount(places[np.asarray(train)], minlength=len(places))
            folds.append(self._fold(rows, rows.kept * counts))
            test = places[np.asarray(test)]
            tests.append(test[rows.weights[test] > 0])
            if not len(tests[-1]):
                raise ValueError("A test fold has no rows of positive weight. Use fewer folds.")
        if not folds:
            raise ValueError("cv gave no splits. A generator can be used only once: pass a list.")
        return folds, tests

    def _scorer(
        self, X: Any, y: NDArray[Any], weights: Floats | None
    ) -> Callable[[Any, Indices], float]:
        if isinstance(self.scoring, list | tuple | set | dict):
            raise ValueError(f"scoring must be one scorer or one name, got {self.scoring!r}.")
        scorer = None if self.scoring is None else check_scoring(self, self.scoring)

        def score(model: Any, test: Indices) -> float:
            part = None if weights is None else weights[test]
            if scorer is not None:
                return _call_scorer(scorer, model, _safe_indexing(X, test), y[test], part)
            return self._default_score(model, X, test, y[test], part)

        return score

    def _search(
        self, rows: Rows, folds: list[Any], score: Callable[[Any, int], float]
    ) -> tuple[Floats, list[Bunch], list[Outcome]]:
        """For ``kernel_``: the scores by `_axes`, gamma and fold; the caches; how fits ended."""
        scores = np.empty((*map(len, self._axes.values()), len(self.gammas_), len(folds)))
        outcomes: list[Outcome] = []

        def search(batch: Indices) -> Bunch:
            """These gammas share a Gram matrix, which is made for the first and largest."""
            self._set_gamma(float(self.gammas_[batch[0]]))
            solver, frame = self._solver(rows.X, rows.kept, searching=True)
            path = self._path(rows, folds, solver, frame, raw=len(batch) > 1)

            def follow(task: int, solver: Solver) -> None:
                g, f = batch[task // len(folds)], task % len(folds)
                gamma = float(self.gammas_[g])
                factor = gamma / self._gamma if len(batch) > 1 else 1.0
                solver = replace(solver, factor=factor, trail=Trail())
                for place, model, ends in path(solver, gamma, f):
                    scores[(*place, g, f)] = score(model, f)
                    outcomes.append(max(ends, key=lambda end: end.status != "optimal"))

            run_tasks(follow, [len(rows.y)] * (len(batch) * len(folds)), solver, self._label())
            return cache_info(solver.gram)

        order = np.argsort(-self.gammas_, kind="stable")
        shared = self._bind(rows.X).serves_all_widths and self.gammas_.min() > 0
        cache_infos = [search(batch) for batch in ([order] if shared else order[:, None])]
        return scores, cache_infos, outcomes

    def _model(self, solver: Solver, gamma: float, **point: float) -> Any:
        """A point's machine, with all but its solution."""
        model = self._machine(gamma=gamma, n_jobs=solver.n_threads, **point)
        shared = (vars(model).keys() - {"n_jobs", "verbose"} | _FITTED) & vars(self).keys()
        model.__dict__.update({name: vars(self)[name] for name in shared}, _gamma=gamma)
        if self._kernel_params:
            model.kernel = self.kernel_
        return model

    def _set_results(self, scores: Floats, candidates: list[dict[str, Any]]) -> int:
        """Returns the best point's place."""
        axes = {**self._axes, "gamma": self.gammas_}
        points = [
            dict(zip(axes, values, strict=True))
            | {f"kernel__{name}": value for name, value in candidate.items()}
            for *values, candidate in product(*(a.tolist() for a in axes.values()), candidates)
        ]
        scores = scores.reshape(len(points), -1)
        means = scores.mean(axis=1)
        if np.isnan(means).all():
            raise ValueError(
                "The score is NaN at every point of the grid. A test fold may be too small for "
                "the scorer, or lack a class that it needs: use fewer folds, or stratified ones."
            )
        ranks = rankdata(np.where(np.isnan(means), np.inf, -means), method="min").astype(np.int32)
        self.cv_results_ = {
            **{f"param_{name}": _column([point[name] for point in points]) for name in points[0]},
            "params": points,
            **{f"split{f}_test_score": column for f, column in enumerate(scores.T.copy())},
            "mean_test_score": means,
            "std_test_score": scores.std(axis=1),
            "rank_test_score": ranks,
        }
        best = int(np.argmin(ranks))
        self.best_params_, self.best_score_ = dict(points[best]), float(means[best])
        self.__dict__.update({f"{name}_": points[best][name] for name in axes})
        return best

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
