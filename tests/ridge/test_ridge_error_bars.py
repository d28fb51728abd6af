"""Standard errors, intervals and gradients of the three ridge models."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from ridge import plain
from ridge.plain import Cauchy, gaussian, waves

from kernelrules.kernels import Linear, Matern52
from kernelrules.ridge import KernelRidge, KernelRidgeCV, LandmarkRidge, _errors

pytestmark = pytest.mark.filterwarnings("error")
MODELS = {
    "exact": lambda **params: KernelRidge(0.1, gamma=0.5, fit_intercept=True, **params),
    "search": lambda **params: KernelRidgeCV([0.1, 1], [0.5], **params),
    "landmarks": lambda **params: LandmarkRidge(0.1, landmarks=40, random_state=0, **params),
}
every_model = pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)


@pytest.mark.parametrize("free", [False, True])
def test_the_standard_error_is_the_gaussian_processes(build, rng, free):
    (X, y), weights = waves(rng, 300), rng.uniform(0.1, 1, 300)
    X[-20:], queries = X[:20], 2 * rng.normal(size=(50, 3))
    K, k = gaussian(X, X, 0.5), gaussian(queries, X, 0.5)
    model = KernelRidge([0.1, 0.5], kernel="rbf", gamma=0.5, fit_intercept=free).fit(X, y, weights)
    found = model.predict(queries, return_std=True)[1]
    for target, alpha in enumerate(model.alpha):
        assert_allclose(found[:, target], plain.std(K, k, y[:, target], alpha, weights, free))


@pytest.mark.parametrize(("d", "slack"), [(2, 1.1), (8, np.inf)])
@pytest.mark.parametrize("free", [False, True])
def test_on_many_rows_it_is_an_upper_bound(rng, monkeypatch, free, d, slack):
    (X, y), queries = waves(rng, 1100, d), rng.normal(size=(200, d))
    model = KernelRidge(0.1, kernel="rbf", gamma=0.5, fit_intercept=free)
    exact = model.fit(X, y).predict(queries, return_std=True)[1]
    monkeypatch.setattr(_errors, "EXACT_ROWS", 100)
    ratios = model.fit(X, y).predict(queries, return_std=True)[1] / exact
    assert ratios.min() >= 1 - 1e-9 and ratios.max() > 1 + 1e-6 and np.median(ratios) < slack


def test_with_all_rows_as_landmarks_the_model_is_the_exact_one(rng):
    (X, y), weights = waves(rng, 100), rng.integers(1, 4, 100)
    exact = KernelRidge(0.1, kernel="rbf", gamma=2, fit_intercept=True).fit(X, y, weights)
    model = LandmarkRidge(0.1, landmarks="all", sigma=0.5).fit(X, y, weights)
    assert_allclose(model.predict(3 * X, True), exact.predict(3 * X, True), atol=1e-7)
    assert_allclose(model.predict_interval(X), exact.predict_interval(X), atol=1e-7)


def test_the_linear_kernel_has_the_same_error_bars_on_its_features(rng):
    X, y = waves(rng, 60)
    for free in False, True:
        primal = KernelRidge(fit_intercept=free).fit(X, y)
        dual = KernelRidge(kernel="poly", degree=1, gamma=1, coef0=0, fit_intercept=free).fit(X, y)
        assert_allclose(primal.predict(2 * X, True), dual.predict(2 * X, True))
        assert_allclose(primal.predict_interval(X), dual.predict_interval(X))
        assert_allclose(primal.predict_gradient(X), dual.predict_gradient(X))


@pytest.mark.parametrize("penalty", ["kernel", "identity"])
def test_far_from_the_landmarks_it_rises_to_the_priors(rng, penalty):
    X, y = waves(rng, 300)
    model = MODELS["landmarks"](penalty=penalty).fit(X, y[:, 0])
    M = gaussian(model.landmarks_, model.landmarks_, 0.5 / model.sigma_**2)
    size = model.coef_ @ (M if penalty == "kernel" else np.eye(40)) @ model.coef_
    s = np.sqrt((((y[:, 0] - model.predict(X)) ** 2).sum() / 0.1 + size) / 300)
    near, far = model.predict([[0, 0, 0], [50, 0, 0]], return_std=True)[1]
    assert 3 * near < s <= far < 1.5 * s


@pytest.mark.parametrize("way", [*MODELS, "held out"])
def test_intervals_cover_skewed_and_heavy_tailed_noise(rng, monkeypatch, way):
    if way == "held out":
        monkeypatch.setattr(_errors, "EXACT_ROWS", 100)
    X = rng.uniform(-2, 2, (9000, 2))
    y = np.sin(X) + np.c_[rng.lognormal(size=9000), rng.standard_t(2, 9000)]
    model = MODELS.get(way, MODELS["exact"])(kernel="rbf").fit(X[:3000], y[:3000])
    for level in 0.8, 0.95:
        low, high = model.predict_interval(X[3000:], level)
        tails = (y[3000:] < low).mean(axis=0), (y[3000:] > high).mean(axis=0)
        assert_allclose(1 - sum(tails), level, atol=0.03)
        assert_allclose(tails, (1 - level) / 2, atol=0.03)


def test_intervals_cover_where_the_fit_all_but_interpolates(rng):
    X, y = waves(rng, 2400, 4)
    for model in KernelRidge(1e-4, kernel="rbf", gamma=1), LandmarkRidge(1e-4, sigma=0.7):
        model.fit(X[:400].repeat(2, axis=0), y[:400].repeat(2, axis=0))
        low, high = model.predict_interval(X[400:])
        assert_allclose(((low <= y[400:]) & (y[400:] <= high)).mean(), 0.9, atol=0.04)


@every_model
def test_weights_are_repeats_in_the_error_bars_too(rng, make):
    (X, y), weights = waves(rng, 90), rng.integers(0, 4, 90)
    X[-10:] = X[:10]
    weighted = make(kernel="rbf").fit(X, y, weights)
    repeated = make(kernel="rbf").fit(X.repeat(weights, axis=0), y.repeat(weights, axis=0))
    assert_allclose(weighted.predict(X, True), repeated.predict(X, True), atol=1e-8)
    assert_allclose(weighted.predict_interval(X), repeated.predict_interval(X), atol=1e-8)


@every_model
@pytest.mark.parametrize("kernel", ["rbf", "poly", Cauchy(), Matern52() + 0.1 * Linear()], ids=str)
def test_gradients_are_differences(rng, make, kernel):
    (X, y), queries = waves(rng, 80), rng.normal(size=(7, 3))
    model = make(kernel=kernel).fit(X, y)
    slopes = [model.predict(queries + h) - model.predict(queries - h) for h in 1e-5 * np.eye(3)]
    assert_allclose(model.predict_gradient(queries), np.stack(slopes, axis=-1) / 2e-5, atol=1e-5)
    assert model.fit(X, y[:, 0]).predict_gradient(queries).shape == (7, 3)


@every_model
def test_what_cannot_be_given_is_refused(rng, make):
    X, y = waves(rng, 12)
    model = make(kernel="uniform", kernel_check="off").fit(X, y)
    for level in 0, 1, 90, np.nan, "0.9":
        with pytest.raises(ValueError, match="level must be"):
            model.predict_interval(X, level)
    with pytest.raises(ValueError, match="too few rows"):
        model.predict_interval(X, 0.9)
    with pytest.raises(ValueError, match="no gradient"):
        model.predict_gradient(X)


@every_model
def test_error_bars_are_not_stored_and_do_not_outlive_a_fit(rng, make):
    X, y = waves(rng, 200)
    model = make(kernel="rbf").fit(X, y)
    size, bars = len(pickle.dumps(model)), (model.predict(X, True), model.predict_interval(X))
    assert len(saved := pickle.dumps(model)) == size
    loaded = pickle.loads(saved)
    assert_array_equal((loaded.predict(X, True), loaded.predict_interval(X)), bars)
    model.fit(X, 3 * y)
    assert_allclose((model.predict(X, True), model.predict_interval(X)), 3 * np.array(bars))


def test_intervals_outlive_a_change_to_the_callers_precomputed_matrix(rng):
    X, y = waves(rng, 40)
    K = gaussian(X, X, 0.5)
    queries, expected = K[:3].copy(), KernelRidge(kernel="rbf", gamma=0.5).fit(X, y)
    model = KernelRidge(kernel="precomputed").fit(K, y)
    K *= 0.1
    assert_allclose(model.predict_interval(queries), expected.predict_interval(X[:3]))
