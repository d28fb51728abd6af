import pickle
import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_breast_cancer, make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from kernelrules import (
    KernelCheckError,
    KernelLogisticRegression,
    LandmarkFeatures,
    LandmarkSVC,
    PairwiseKernel,
    RadialKernel,
    gram,
)
from kernelrules.landmarks import _rows

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
both = pytest.mark.parametrize("cls", [LandmarkSVC, KernelLogisticRegression])
penalties = pytest.mark.parametrize("penalty", ["kernel", "identity"])


def data(n=150, n_classes=2, d=4):
    return make_classification(
        n, d, n_informative=3, n_redundant=0, n_classes=n_classes, flip_y=0.05, random_state=0
    )


def scores(cls, X, y, weights=None, queries=None, **params):
    model = cls(**{"landmarks": 25, "random_state": 0, **params}).fit(X, y, weights)
    return model.decision_function(X if queries is None else queries)


@parametrize_with_checks(
    [
        LandmarkFeatures(),
        LandmarkFeatures(landmarks=5, selection="kmeans"),
        LandmarkSVC(landmarks=40),
        KernelLogisticRegression(landmarks=40, tol=1e-9),
    ]
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_worked_example():
    landmarks = [[3, 5], [12, 5], [7, -4]]
    model = LandmarkSVC.from_coefficients(landmarks, [1, 1, 0], -0.5, sigma=1.0)
    queries = [*landmarks, [40, 40], [4, 5]]
    expected = [0.5, 0.5, -0.5, -0.5, np.exp(-0.5) - 0.5]
    np.testing.assert_allclose(model.decision_function(queries), expected, atol=1e-9)
    assert pickle.loads(pickle.dumps(model)).predict(queries).tolist() == [1, 1, 0, 0, 1]
    assert (model.coef_.shape, model.intercept_.shape) == ((1, 3), (1,))


def test_a_score_of_zero_is_the_second_class():
    model = LandmarkSVC.from_coefficients([[0.0]], [1], -1, classes=["no", "yes"])
    assert model.predict([[0.0], [0.1]]).tolist() == ["yes", "no"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"coef": [-0.5, 1, 1]}, "without the intercept"),
        ({"coef": [1, np.nan]}, "coef contains NaN"),
        ({"intercept": [0, 1]}, "intercept has 2"),
        ({"sigma": "scale"}, "sigma"),
        ({"classes": [1, 1]}, "2 different labels"),
    ],
)
def test_bad_coefficients_are_refused(change, message):
    given = {"landmarks": [[0], [1]], "coef": [1, 1], "intercept": 0, **change}
    with pytest.raises(ValueError, match=message):
        LandmarkSVC.from_coefficients(**given)


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
@pytest.mark.parametrize("C", [0.1, 100])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_identity_penalty_is_a_linear_model_on_the_features(kernel, C, n_classes):
    X, y = data(n_classes=n_classes)
    shared = {"landmarks": X[:25], "kernel": kernel, "sigma": 2.0}
    F = LandmarkFeatures(**shared).fit_transform(X)
    for cls, peer in [
        (LandmarkSVC, OneVsRestClassifier(SVC(kernel="linear", C=C, tol=1e-8))),
        (KernelLogisticRegression, LogisticRegression(C=C, tol=1e-12, solver="newton-cg")),
    ]:
        found = scores(cls, X, y, C=C, penalty="identity", **shared)
        # The peer SVC keeps its kernel values in float32, which costs it up to 0.005 here.
        np.testing.assert_allclose(found, peer.fit(F, y).decision_function(F), atol=0.01)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("C", [1e-3, 1, 100])
def test_kernel_penalty_on_all_rows_is_the_kernel_svm(rng, kernel, C):
    X, y = data()
    X, y = (np.concatenate([part[y == 0][:70], part[y == 1][:70]]) for part in (X, y))
    queries = rng.normal(size=(50, 4))
    found = scores(LandmarkSVC, X, y, None, queries, landmarks="all", kernel=kernel, C=C)
    expected = SVC(kernel=kernel, C=C, tol=1e-8).fit(X, y).decision_function(queries)
    np.testing.assert_allclose(found, expected, atol=3e-3)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_kernel_penalty_meets_the_logistic_optimality_conditions(rng, n_classes):
    X, y = data(n_classes=n_classes)
    weights = rng.uniform(0, 2, len(y))
    model = KernelLogisticRegression(landmarks=X[:20], sigma=1.0, C=5, tol=1e-9).fit(X, y, weights)
    F = gram(X, X[:20], bandwidth=np.sqrt(2))
    slopes = 5 * weights[:, None] * (model.predict_proba(X) - np.eye(n_classes)[y])
    slopes = slopes[:, -len(model.coef_) :]
    np.testing.assert_allclose(F.T @ slopes + F[:20] @ model.coef_.T, 0, atol=1e-7)
    np.testing.assert_allclose(slopes.sum(axis=0), 0, atol=1e-7)


@both
@pytest.mark.parametrize("distance", [0, 1e-10])
def test_repeated_landmarks_change_nothing_under_the_kernel_penalty(cls, distance):
    X, y = data()
    repeated = np.concatenate([X[:10], X[:10] + distance])
    np.testing.assert_allclose(
        scores(cls, X, y, landmarks=repeated), scores(cls, X, y, landmarks=X[:10]), atol=1e-5
    )


@both
@penalties
def test_weights_are_repeats_and_class_weights_multiply_them(rng, cls, penalty):
    X, y = data(n_classes=4)
    weights = rng.integers(0, 4, len(y)) * (y != 1)
    params = {"queries": X, "penalty": penalty, "class_weight": "balanced", "tol": 1e-8}
    found = scores(cls, X, y, weights, **params)
    repeated = scores(cls, X.repeat(weights, axis=0), y.repeat(weights), **params)
    assert found.shape == (len(X), 3)
    np.testing.assert_allclose(found, repeated, atol=1e-6)
    params = {"landmarks": X[:9], "sigma": 1.0, "penalty": penalty}
    np.testing.assert_allclose(
        scores(cls, X, y, class_weight={0: 3, 2: 0}, **params),
        scores(cls, X, y, np.array([3, 1, 0, 1])[y], **params),
        atol=1e-8,
    )


@both
@penalties
def test_tiles_and_threads_do_not_change_the_model(monkeypatch, cls, penalty):
    X, y = data(9000, 3)
    kept = scores(cls, X, y, penalty=penalty, n_jobs=1)
    np.testing.assert_array_equal(scores(cls, X, y, penalty=penalty, n_jobs=2), kept)
    monkeypatch.setattr(_rows, "KEPT_BYTES", 0)
    tiled = scores(cls, X, y, penalty=penalty, n_jobs=1)
    np.testing.assert_allclose(tiled, kept, atol=1e-4)
    np.testing.assert_array_equal(scores(cls, X, y, penalty=penalty, n_jobs=2), tiled)


def test_a_sampled_hessian_reaches_the_same_optimum():
    X, y = data(4000)
    params = {"landmarks": X[:220], "sigma": 1.0, "C": 10}
    F = LandmarkFeatures(landmarks=X[:220], sigma=1.0).fit_transform(X)
    peer = LogisticRegression(C=10, tol=1e-12, solver="newton-cholesky").fit(F, y)
    found = scores(KernelLogisticRegression, X, y, penalty="identity", **params)
    np.testing.assert_allclose(found, peer.decision_function(F), atol=3e-3)


def test_the_features_are_not_held_when_they_exceed_the_budget(monkeypatch):
    X, y = data(100_000)
    monkeypatch.setattr(_rows, "KEPT_BYTES", 2**20)
    tracemalloc.start()
    try:
        KernelLogisticRegression(landmarks=200, n_jobs=2, random_state=0).fit(X, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * 100_000 * 200 / 4


@both
def test_other_forms_of_the_same_data(cls):
    X, y = data()
    X = np.c_[np.round(4 * X), np.ones(len(X))]
    expected = scores(cls, X, y)
    for same in (X.astype(">f4"), X.astype(int).tolist(), sparse.coo_array(X), X + 1.7e9):
        np.testing.assert_allclose(scores(cls, same, np.array(["a", "b"])[y]), expected, atol=1e-6)


@both
@pytest.mark.parametrize("kernel", ["gaussian", "linear"])
def test_constant_rows_leave_the_intercept(cls, kernel):
    model = cls(kernel=kernel).fit(np.zeros((10, 2)), [0] * 3 + [1] * 7)
    expected = 1 if cls is LandmarkSVC else np.log(7 / 3)
    assert model.decision_function([[0, 0]])[0] == pytest.approx(expected, abs=1e-4)


def test_unscaled_linear_problem():
    X, y = load_breast_cancer(return_X_y=True)
    model = LandmarkSVC(landmarks="all", kernel="linear", C=100).fit(X, y)
    coef = model.coef_[0] @ model.landmarks_
    loss = np.maximum(1 - (2 * y - 1) * model.decision_function(X), 0).sum()
    assert coef @ coef / 2 + 100 * loss == pytest.approx(2892.09, rel=5e-3)


def test_directions_lost_to_rounding_are_reported():
    X, y = data()
    with pytest.warns(ConvergenceWarning) as caught:
        KernelLogisticRegression(kernel="linear", max_iter=20).fit(X + 1e8, y)
    assert "resolve only 1 of the landmarks' 4" in str(caught[0].message)


@both
def test_only_the_kernel_penalty_needs_mercer(cls):
    X, y = data()
    with pytest.raises(KernelCheckError, match="penalty='identity'"):
        cls(kernel="epanechnikov").fit(X, y)
    assert cls(kernel="epanechnikov", penalty="identity").fit(X, y).score(X, y) > 0.8


@both
@pytest.mark.parametrize(
    ("params", "cure"), [({"max_iter": 2}, "max_iter"), ({"tol": 1e-40}, "tol")]
)
def test_a_fit_that_does_not_converge_warns(cls, params, cure):
    X, y = data()
    with pytest.warns(ConvergenceWarning, match=f"Raise {cure}") as caught:
        model = cls(landmarks=20, random_state=0, **params).fit(X, y)
    assert caught[0].filename == __file__
    assert model.score(X, y) > 0.7


class SharedLetters(PairwiseKernel):
    def pairwise(self, X, Y):
        return np.array([[len(set(x) & set(y)) for y in Y] for x in X])


@both
@pytest.mark.parametrize("landmarks", [5, "all", ["ab", "xy"]])
def test_rows_may_be_strings(cls, landmarks):
    words = ["ab", "abc", "bac", "ab", "xy", "xyz", "zx", "yz"]
    model = cls(landmarks=landmarks, kernel=SharedLetters(), random_state=0)
    model = pickle.loads(pickle.dumps(model.fit(words, [0] * 4 + [1] * 4)))
    assert model.predict(["cab", "zyx"]).tolist() == [0, 1]


class FailsFarAway(RadialKernel):
    def profile(self, r):
        return np.where(r > 50, np.nan, np.exp(-r))


@both
def test_a_failing_plugin_is_named_and_the_old_model_kept(cls):
    X, y = data()
    model = cls(landmarks=X[:5], kernel=FailsFarAway(), sigma=1.0, kernel_check="off").fit(X, y)
    before = model.coef_
    with pytest.raises(ValueError, match="FailsFarAway"):
        model.fit(np.concatenate([X, X + 100]), np.tile(y, 2))
    assert model.coef_ is before


@pytest.mark.parametrize(
    "params",
    [
        {"landmarks": 0},
        {"landmarks": 0.5},
        {"landmarks": True},
        {"landmarks": None},
        {"landmarks": "some"},
        {"landmarks": [1, 2, 3, 4]},
        {"landmarks": [[1, 2]]},
        {"landmarks": [[1, 2, 3, np.nan]]},
        {"sigma": 0},
        {"sigma": "auto"},
        {"selection": "best"},
        {"C": 0},
        {"C": 1e300},
        {"penalty": "l2"},
        {"tol": -1},
        {"max_iter": 0},
        {"kernel_check": "no"},
        {"n_jobs": 0},
        {"class_weight": "even"},
    ],
    ids=str,
)
def test_a_bad_parameter_is_named(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        LandmarkSVC(**params).fit(*data())


def test_too_many_landmarks_are_refused():
    X = np.arange(1e6)[:, None]
    with pytest.raises(MemoryError, match="1,000,000 landmarks"):
        KernelLogisticRegression(landmarks="all").fit(X, X[:, 0] % 2)


def test_a_polynomial_warns_only_of_directions_that_rounding_took():
    X, y = data()
    model = KernelLogisticRegression(kernel="poly", landmarks=60, random_state=0)
    for harmless in [X, X * 1e-4, X * 30, np.c_[X, X[:, 0], np.ones(len(X))] * 30]:
        assert np.count_nonzero(model.fit(harmless, y).coef_) <= 35  # The cubics in 4 variables.
    for lossy in [X + 1000, X * [1e4, 1, 1, 1]]:
        with pytest.warns(ConvergenceWarning, match="of the landmarks' 35 directions"):
            model.fit(lossy, y)
