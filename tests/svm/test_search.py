import pickle
import warnings
from importlib.metadata import version

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import config_context, svm
from sklearn.base import clone
from sklearn.datasets import make_classification, make_moons
from sklearn.metrics import make_scorer
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    PredefinedSplit,
    ShuffleSplit,
    cross_validate,
)
from tqdm import tqdm

from kernelrules import SVC, SVCCV, SVR, NuSVC, gram
from kernelrules._parallel import threads
from kernelrules.kernels import Gaussian, Matern32

pytestmark = pytest.mark.filterwarnings("ignore:The best point is on the edge")
CS, GAMMAS = [10.0, 0.3, 300.0], [0.01, 0.3, 0.05]


def data(n_classes=3, d=6):
    return make_classification(
        450,
        d,
        n_informative=4,
        n_classes=n_classes,
        weights=[0.5, 0.3, 0.2][: n_classes - 1],
        flip_y=0.1,
        random_state=0,
    )


@pytest.mark.parametrize(
    "search, parameters",
    [
        ({}, {}),
        (
            {"scoring": "f1_macro", "cv": ShuffleSplit(2, random_state=0)},
            {"class_weight": "balanced"},
        ),
        ({"scoring": lambda model, X, y: model.decision_function(X).std(), "cv": 2}, {}),
        ({"cv": GroupKFold(3)}, {"kernel": "poly", "degree": 2, "coef0": 1}),
        ({"cv": [(np.arange(300).repeat(2), np.arange(300, 450))]}, {"break_ties": True}),
    ],
)
def test_the_results_are_grid_searchs(search, parameters):
    X, y = data()
    groups = {"groups": np.arange(len(X)) % 7} if isinstance(search.get("cv"), GroupKFold) else {}
    Cs = CS[:2] if parameters.get("kernel") else CS
    ours = SVCCV(Cs=Cs, gammas=GAMMAS, tol=1e-7, **search, **parameters).fit(X, y, **groups)
    theirs = GridSearchCV(svm.SVC(tol=1e-7, **parameters), {"C": Cs, "gamma": GAMMAS}, **search)
    theirs.fit(X, y, **groups)
    assert list(ours.cv_results_) == [key for key in theirs.cv_results_ if "time" not in key]
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    for key in ours.cv_results_.keys() - {"params"}:
        expected = np.asarray(theirs.cv_results_[key], dtype=float)
        np.testing.assert_allclose(ours.cv_results_[key], expected, atol=1e-5)
    assert {"C": ours.C_, "gamma": ours.gamma_} == ours.best_params_ == theirs.best_params_
    assert ours.best_score_ == pytest.approx(theirs.best_score_, abs=1e-5)
    ours.set_params(scoring=None)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(ours)).predict(X), theirs.predict(X))


@pytest.mark.parametrize(
    "kernel, form, d",
    [
        ("rbf", np.asarray, 100),
        ("matern32", sparse.csr_array, 40),
        (Gaussian() + Matern32(), np.asarray, 6),
        ("linear", np.asarray, 6),
        ("precomputed", gram, 6),
    ],
)
def test_shared_values_give_each_models_own_scores(kernel, form, d):
    X, y = data(2, d)
    X = form(X / np.sqrt(d))
    settings = {"kernel": kernel, "tol": 1e-8}
    search = {"cv": 3, "scoring": "roc_auc"}
    ours = SVCCV(Cs=CS[:2], gammas=[0.1, 1], **search, **settings).fit(X, y)
    theirs = GridSearchCV(SVC(**settings), {"C": CS[:2], "gamma": ours.gammas_}, **search).fit(X, y)
    found, expected = (model.cv_results_["mean_test_score"] for model in (ours, theirs))
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_distances_are_computed_once_for_the_whole_grid():
    X, y = data(2, 300)
    search = SVCCV(Cs=[1e-3, 1e-2], gammas=[1e-4, 1e-3, 1e-2], cv=4, shrinking=False).fit(X, y)
    # Each of the 24 fits needs most of the matrix in float32, and checks its margin in float64.
    assert search.cache_info_.hits > 24 * len(X)


def test_a_fold_that_lacks_a_class_and_a_scorer_of_probabilities():
    X, y = data()
    X, y = X[np.argsort(y)], np.sort(y)
    grid, cv = (
        {"C": CS[:2], "gamma": [0.1]},
        [
            (np.flatnonzero(y != 1), np.arange(450)),
            *KFold(2, shuffle=True, random_state=0).split(X),
        ],
    )
    ours = SVCCV(Cs=CS[:2], gammas=[0.1], cv=cv, tol=1e-7).fit(X, y)
    theirs = GridSearchCV(svm.SVC(tol=1e-7), grid, cv=cv).fit(X, y)
    assert ours.best_score_ == pytest.approx(theirs.best_score_)
    settings = {"probability": True, "random_state": 0, "tol": 1e-7}
    search = {"scoring": "neg_log_loss", "cv": 3}
    ours = SVCCV(Cs=CS[:2], gammas=[0.1], **search, **settings).fit(X, y)
    theirs = GridSearchCV(SVC(**settings), grid, **search).fit(X, y)
    assert ours.best_score_ == pytest.approx(theirs.best_score_, abs=1e-4)


def test_the_default_grid_follows_the_scale_and_not_the_threads():
    X, y = make_moons(300, noise=0.3, random_state=0)
    plain, scaled = SVCCV(n_jobs=1).fit(X, y), SVCCV(n_jobs=2).fit(X * 1024, y)
    assert scaled.gamma_ * 1024**2 == pytest.approx(plain.gamma_)
    for key in "mean_test_score", "rank_test_score":
        np.testing.assert_array_equal(plain.cv_results_[key], scaled.cv_results_[key])


def test_the_edge_of_the_grid():
    X, y = make_moons(300, noise=0.2, random_state=0)
    with pytest.warns(UserWarning, match="gamma=0.3 is the largest of gammas"):
        SVCCV(Cs=[10], gammas=[0.001, 0.01, 0.3]).fit(X, y)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        SVCCV(Cs=[10], gammas=[0.001, 1, 1e4]).fit(X, y)


@pytest.mark.parametrize(
    "parameters, cause",
    [
        ({"Cs": []}, "Cs must"),
        ({"Cs": [1, -1]}, "Each of Cs must"),
        ({"gammas": "wide"}, "gammas must"),
        ({"scoring": "acuracy"}, "scoring"),
        ({"scoring": ["accuracy", "f1"]}, "one scorer"),
        ({"scoring": lambda *_: np.nan}, "NaN at every point"),
        ({"cv": []}, "no splits"),
        ({"cv": [([0], [1])]}, "fewer than two classes"),
    ],
)
def test_refusals(parameters, cause):
    with pytest.raises(ValueError, match=cause):
        SVCCV(**{"Cs": [1], "gammas": [1], **parameters}).fit(*data())


def test_weights_are_repeats_within_the_same_folds(rng):
    X, y = data()
    counts, folds = rng.integers(0, 4, len(X)), np.arange(len(X)) % 3
    grid = {"Cs": CS[:2], "gammas": 2, "tol": 1e-9, "class_weight": "balanced"}
    weighted = SVCCV(cv=PredefinedSplit(folds), **grid).fit(X, y, counts)
    repeated = SVCCV(cv=PredefinedSplit(folds.repeat(counts)), **grid)
    repeated.fit(X.repeat(counts, axis=0), y.repeat(counts))
    found, expected = (model.cv_results_["mean_test_score"] for model in (weighted, repeated))
    np.testing.assert_allclose(found, expected)
    np.testing.assert_allclose(
        weighted.decision_function(X), repeated.decision_function(X), atol=1e-5
    )


@pytest.mark.parametrize("model", [SVC(), SVR(), SVCCV(Cs=[1], gammas=[0.1])], ids=repr)
def test_progress_shows_only_when_asked_for(monkeypatch, capsys, model):
    monkeypatch.setattr(
        threads, "tqdm", lambda **options: tqdm(**options | {"delay": 0, "mininterval": 0})
    )
    clone(model).fit(*data())
    assert not capsys.readouterr().err
    clone(model).set_params(verbose=True).fit(*data())
    assert f"{type(model).__name__}: 100%" in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore:.*does not support sample_weight")
@pytest.mark.parametrize(
    "scoring",
    [
        pytest.param(
            "roc_auc",
            marks=pytest.mark.skipif(
                version("scikit-learn").startswith("1.6."),
                reason="GridSearchCV weights its scorer only from 1.7 on",
            ),
        ),
        make_scorer(lambda truth, found: (truth == found).mean()),
        lambda model, X, y: np.average(model.predict(X) == y, weights=X["a"].abs()),
        lambda model, X, y: model.score(X, y) ** 2,
    ],
)
def test_any_scorer_on_a_weighted_data_frame(rng, scoring):
    X, y = data(2)
    X, weights = pd.DataFrame(X, columns=list("abcdef")), rng.uniform(1, 2, len(X))
    ours = SVCCV(Cs=CS[:2], gammas=["auto", 0.03], scoring=scoring, tol=1e-8).fit(X, y, weights)
    theirs = GridSearchCV(SVC(tol=1e-8), {"C": CS[:2], "gamma": ["auto", 0.03]}, scoring=scoring)
    theirs.fit(X, y, sample_weight=weights)
    assert ours.best_score_ == pytest.approx(theirs.best_score_)
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y))


@pytest.mark.filterwarnings("error:The groups parameter is ignored")
@pytest.mark.parametrize("cv", [3, KFold(3)])
@pytest.mark.parametrize("weighted", [False, True])
def test_metadata_routing_keeps_groups_from_a_splitter_that_takes_none(rng, cv, weighted):
    X, params = rng.normal(size=(90, 2)), {"groups": np.arange(90) % 9}
    y, search = X[:, 0] > 0, SVCCV(Cs=2, gammas=2, cv=cv)
    with config_context(enable_metadata_routing=True):
        if weighted:
            search.set_fit_request(sample_weight=True).set_score_request(sample_weight=False)
            params["sample_weight"] = rng.uniform(1, 2, 90)
        found = cross_validate(search, X, y, cv=GroupKFold(3), params=params, error_score="raise")
        assert found["test_score"].min() > 0.7
        search.set_params(cv=GroupKFold(3))
        assert search.get_metadata_routing().consumes("fit", ["groups"])


def test_metadata_routing_brings_groups_to_the_splitter(rng):
    X, groups = rng.normal(size=(90, 2)), np.arange(90) % 9
    y, search = X[:, 0] > 0, SVCCV(Cs=2, gammas=2, cv=GroupKFold(3))
    with config_context(enable_metadata_routing=True):
        found = cross_validate(
            search, X, y, cv=KFold(5), params={"groups": groups}, return_estimator=True
        )
        assert cross_validate(SVCCV(Cs=2, gammas=2), X, y, params={})["test_score"].min() > 0.7
    expected = search.fit(X[18:], y[18:], groups=groups[18:])
    for key in "split0_test_score", "split2_test_score":
        np.testing.assert_array_equal(
            found["estimator"][0].cv_results_[key], expected.cv_results_[key]
        )


def test_a_nu_that_is_infeasible_is_refused_before_the_kernel_is_checked(rng):
    with pytest.raises(ValueError, match="nu is infeasible"):
        NuSVC(nu=0.9, kernel="epanechnikov").fit(rng.normal(size=(50, 2)), np.arange(50) < 5)
