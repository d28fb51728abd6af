"""Searches over a kernel's own parameters, and for a regressor."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import svm
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, PredefinedSplit

from kernelrules import SVC, SVCCV, SVR, SVRCV, KernelCheckError, RadialKernel, gram
from kernelrules.kernels import Gaussian, Linear, Polynomial

pytestmark = pytest.mark.filterwarnings("ignore:The best point is on the edge")


class Stable(RadialKernel):
    """Mercer up to the power 2."""

    def __init__(self, power=2.0):
        self.power = power

    def profile(self, r):
        return np.exp(-(r**self.power))


def data(n=120):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 3))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] + rng.normal(0, 0.3, n)


def assert_same_search(ours, theirs, atol):
    assert list(ours.cv_results_) == [key for key in theirs.cv_results_ if "time" not in key]
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    for key, found in ours.cv_results_.items():
        if key.startswith("param_"):
            assert list(found) == list(theirs.cv_results_[key])
        elif key.startswith("split"):
            assert_allclose(found, theirs.cv_results_[key], atol=atol)
    assert ours.best_params_ == theirs.best_params_


@pytest.mark.parametrize(
    "kernel, form, n",
    [
        ("rbf", np.asarray, 60),
        ("rbf", np.asarray, 700),
        ("rbf", sparse.csr_matrix, 120),
        ("linear", np.asarray, 400),
        ("poly", np.asarray, 120),
        ("precomputed", gram, 120),
    ],
)
def test_a_regressors_results_are_grid_searchs(kernel, form, n):
    X, y = data(n)
    X, settings = form(X), {"kernel": kernel, "tol": 1e-7}
    ours = SVRCV(Cs=[4, 0.3], gammas=[0.1, 0.4], epsilons=[0.3, 0], cv=2, **settings).fit(X, y)
    grid = {"C": [4, 0.3], "gamma": ours.gammas_, "epsilon": [0.3, 0]}
    theirs = GridSearchCV(svm.SVR(**settings), grid, cv=2).fit(X, y)
    assert_same_search(ours, theirs, 1e-4)
    assert {"C": ours.C_, "gamma": ours.gamma_, "epsilon": ours.epsilon_} == ours.best_params_
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-3)


@pytest.mark.parametrize(
    "kernel, grid",
    [
        (Stable(), {"power": [2, 1, 1.5]}),
        (Stable() + 0.5 * Linear(), {"k2__height": [1, 0.01], "k1__power": np.array([1.0, 2])}),
        (Linear() + Linear(), {"k1": [Linear(), Gaussian()]}),
    ],
)
@pytest.mark.parametrize("regression", [False, True])
@pytest.mark.filterwarnings("ignore:gamma")
def test_a_kernels_parameters(kernel, grid, regression):
    X, y = data(60)
    settings, before = {"kernel": kernel, "tol": 1e-8}, repr(kernel)
    whole = {"C": [0.5, 5], "gamma": [0.1, 1]} | {f"kernel__{k}": v for k, v in grid.items()}
    if regression:
        ours, model = SVRCV(epsilons=[0.1], scoring="neg_mean_absolute_error"), SVR(**settings)
        whole["epsilon"] = [0.1]
    else:
        ours, model, y = SVCCV(scoring="roc_auc"), SVC(**settings), y > 0
    ours.set_params(Cs=[0.5, 5], gammas=[0.1, 1], kernel_grid=grid, cv=2, **settings).fit(X, y)
    theirs = GridSearchCV(model, whole, cv=2, scoring=ours.scoring).fit(X, y)
    assert_same_search(ours, theirs, 1e-6)
    assert repr(ours.kernel_) == repr(theirs.best_estimator_.kernel_)
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y), abs=1e-6)
    assert repr(kernel) == before
    assert repr(ours.set_params(kernel_grid=None).fit(X, y).kernel_) == before


@pytest.mark.parametrize("kernel", ["laplacian", Stable().on([0, 1])], ids=str)
def test_other_distances_and_columns(kernel):
    (X, y), settings = data(60), {"kernel": kernel, "tol": 1e-8}
    ours = SVRCV(Cs=[3], gammas=["auto", 0.05], epsilons=[0.1], cv=2, **settings).fit(X, y)
    theirs = GridSearchCV(SVR(C=3, **settings), {"gamma": ["auto", 0.05]}, cv=2).fit(X, y)
    found, expected = (model.cv_results_["mean_test_score"] for model in (ours, theirs))
    assert_allclose(found, expected, atol=1e-6)


def test_every_candidate_is_checked_before_any_is_fitted():
    X, y = data()
    search = SVCCV(kernel=Stable(), kernel_grid={"power": [1, 3, 2]}, scoring=pytest.fail)
    with pytest.raises(KernelCheckError, match=r"Stable\(power=3\)"):
        search.fit(X, y > 0)


@pytest.mark.filterwarnings("error:.*gamma.* ignored")
def test_gammas_that_a_kernel_object_will_not_use():
    X, y = data()
    search = SVCCV(Cs=[1], gammas=[0.1, 1], cv=2, kernel=Polynomial())
    with pytest.warns(UserWarning, match=r"gammas is ignored.*Polynomial.*kernel_grid") as seen:
        search.fit(X, y > 0)
    assert len(seen) == 1
    for change in {"gammas": None}, {"kernel": "linear"}, {"kernel": Gaussian()}:
        clone(search).set_params(**change).fit(X, y > 0)


@pytest.mark.parametrize(
    "parameters, cause",
    [
        ({"kernel_grid": {"power": [1]}, "kernel": "rbf"}, "needs a kernel object"),
        ({"kernel_grid": {"pover": [1]}}, "Invalid parameter 'pover'"),
        ({"kernel_grid": {"power": 1}}, "lists of values"),
        ({"kernel_grid": {"power": []}}, "lists of values"),
        ({"kernel_grid": [1, 2]}, "lists of values"),
        ({"epsilons": [0.1, -1]}, "Each of epsilons"),
        ({"epsilons": 0.1}, "epsilons must"),
        ({"cv": [(np.zeros(120, bool), [1, 2])]}, "training fold has no rows"),
    ],
)
def test_refusals(parameters, cause):
    with pytest.raises(ValueError, match=cause):
        SVRCV(**{"kernel": Stable(), **parameters}).fit(*data())


def test_the_default_grid_follows_the_units():
    X, y = data(60)
    plain, scaled = (SVRCV(cv=2, tol=1e-6).fit(X * a, y * b + b) for a, b in [(1, 1), (50, 1e-4)])
    assert plain.best_score_ > 0.5
    assert_allclose(scaled.predict(X * 50) * 1e4, plain.predict(X), atol=1e-4)


def test_weights_are_repeats_within_the_same_folds(rng):
    X, y = data()
    counts, folds = rng.integers(0, 4, len(X)), np.arange(len(X)) % 3
    grid = {"Cs": 2, "gammas": 2, "epsilons": 2, "tol": 1e-9}
    weighted = SVRCV(cv=PredefinedSplit(folds), **grid).fit(X, y, counts)
    repeated = SVRCV(cv=PredefinedSplit(folds.repeat(counts)), **grid)
    repeated.fit(X.repeat(counts, axis=0), y.repeat(counts))
    found, expected = (model.cv_results_["mean_test_score"] for model in (weighted, repeated))
    assert_allclose(found, expected, atol=1e-6)
