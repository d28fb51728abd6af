"""KernelRidgeCV against fits that really leave a row out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from ridge.plain import Cauchy, gaussian, left_out, waves
from scipy import sparse

from kernelrules._operator.operator import KernelOperator
from kernelrules._solvers.least_squares import left_out as spectra
from kernelrules.kernels import Gaussian, Laplacian, Linear
from kernelrules.ridge import KernelRidge, KernelRidgeCV, _search
from kernelrules.ridge._problem import Merged, WeightedGram
from kernelrules.ridge._widths import Deviance

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("free", [False, True])
def test_every_score_is_that_of_leaving_rows_out(build, rng, free):
    (X, y), weights = waves(rng, 40), rng.uniform(0.2, 3, 40)
    y, X[-5:] = y[:, 0], X[:5]
    weights[:5] = weights[-5:] = 1
    model = KernelRidgeCV([1e-3, 0.1, 3], [0.1, 1], fit_intercept=free).fit(X, y, weights)
    results = model.cv_results_
    for point, score in zip(results["params"], results["mean_test_score"], strict=True):
        expected = left_out(gaussian(X, X, point["gamma"]), y, point["alpha"], weights, free)
        assert_allclose(-score, np.average((y - expected) ** 2, weights=weights))
        if point == model.best_params_:
            assert_allclose(model.loo_predictions_, expected)
    assert model.best_params_ == results["params"][results["rank_test_score"].argmin()]
    assert_allclose(model.best_score_, results["mean_test_score"].max())


def test_a_factor_of_low_rank_scores_as_the_whole_matrix_does(rng, monkeypatch):
    X, y = waves(rng, 500, 2)
    model = KernelRidgeCV([1e-3, 0.1], [0.05, 0.5])
    scores = model.fit(X, y).cv_results_["mean_test_score"]
    monkeypatch.setattr(spectra, "_FEW_ROWS", 500)
    exact = model.fit(X, y).cv_results_["mean_test_score"]
    assert_allclose(scores, exact, rtol=1e-3)
    assert (scores != exact).any()


def test_a_factor_that_stops_short_still_gives_exact_predictions(rng, monkeypatch):
    X, y = waves(rng, 500, 6)
    model = KernelRidgeCV([0.01, 0.1, 1], [0.1])
    exact = model.fit(X, y).loo_predictions_
    monkeypatch.setattr(spectra, "MOST_EIGENVECTORS", 300)
    assert_allclose(model.fit(X, y).loo_predictions_, exact)


@pytest.mark.parametrize("per_feature", [False, True])
def test_raw_features_in_mixed_units(rng, per_feature):
    X, y = waves(rng, 500)
    raw = X * [1e-4, 1, 1e5] + [0, 1e3, 0]
    model = KernelRidgeCV(per_feature=per_feature).fit(raw[:200], y[:200] * [1e6, 1])
    assert model.score(raw[200:], y[200:] * [1e6, 1]) > 0.9
    plain = KernelRidgeCV(per_feature=per_feature).fit(X[:200], y[:200])
    assert_allclose(model.predict(raw) / [1e6, 1], plain.predict(X), atol=1e-4)
    same = KernelRidge(model.alpha_, kernel="rbf", gamma=model.gamma_ / model.scale_**2, tol=1e-6)
    same.set_params(fit_intercept=True).fit(raw[:200], y[:200] * [1e6, 1])
    assert_allclose(same.predict(raw), model.predict(raw))
    assert np.shape(model.gamma_) == (3,) * per_feature


def test_the_default_grid_follows_fine_detail(rng):
    x = rng.uniform(0, 1, (800, 1))
    y = np.sin(200 * x[:, 0]) + 0.1 * rng.normal(size=800)
    assert KernelRidgeCV().fit(x[:400], y[:400]).score(x[400:], y[400:]) > 0.95


@pytest.mark.parametrize("tuning_rows", [1000, 150])
def test_per_feature_widths_ignore_idle_features(rng, monkeypatch, tuning_rows):
    monkeypatch.setattr(_search, "TUNING_ROWS", tuning_rows)
    X, y = waves(rng, 200, 6)
    model = KernelRidgeCV(per_feature=True).fit(X, y[:, 0])
    assert model.gamma_[0] > 30 * model.gamma_[1:].max()
    assert -model.best_score_ < 0.5 * -model.cv_results_["mean_test_score"].max()


@pytest.mark.parametrize("free", [False, True])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kernel", [Gaussian(), Cauchy(), Gaussian() + Linear()], ids=str)
def test_the_likelihoods_slopes_are_its_differences(rng, kernel, form, free):
    X, y = waves(rng, 30)
    X[-4:] = X[:4]
    rows = Merged(form(X), y, rng.uniform(0.5, 2, 30))
    gram = WeightedGram(KernelOperator(kernel, form(X[rows.first])), rows.weights, 1)
    error = Deviance(gram, rows.y, free)

    def at(logs):
        return error(np.exp(logs[1:]), np.exp(logs[0]))

    logs = np.array([-2, 0.1, 0.5, 1])
    differences = [(at(logs + h)[0] - at(logs - h)[0]) / 2e-5 for h in 1e-5 * np.eye(4)]
    assert_allclose(at(logs)[1], differences, rtol=1e-5)


def test_copies_do_not_pass_for_a_perfect_fit(rng):
    X, y = waves(rng, 100)
    once = KernelRidgeCV().fit(X, y)
    twice = KernelRidgeCV().fit(np.r_[X, X], np.r_[y, y])
    assert_allclose(twice.loo_predictions_[:100], once.loo_predictions_, atol=1e-6)


def test_replicates_of_a_few_rows_are_observations(rng):
    X = rng.integers(0, 3, (600, 1))
    model = KernelRidgeCV().fit(X, rng.random(600) < np.array([0.1, 0.9, 0.1])[X[:, 0]])
    assert_allclose(model.predict([[0], [1], [2]]), [0.1, 0.9, 0.1], atol=0.06)


@pytest.mark.parametrize("kernel", ["linear", "poly", "precomputed"])
def test_a_kernel_without_a_width(rng, kernel):
    X, y = waves(rng, 40)
    X, weights = X @ X.T if kernel == "precomputed" else X, np.arange(40) > 2
    model = KernelRidgeCV(kernel=kernel).fit(X, y, weights)
    assert len(set(model.cv_results_["param_gamma"])) > 1 or kernel != "poly"
    assert_allclose(model.loo_predictions_[:3], model.predict(X[:3]))
    with pytest.raises(ValueError, match="no width"):
        model.set_params(per_feature=True).fit(X, y)


@pytest.mark.parametrize("params", [{"alphas": []}, {"alphas": [0, 1]}, {"gammas": [-1]}], ids=str)
def test_a_bad_grid_is_named(rng, params):
    with pytest.raises(ValueError, match=next(iter(params))):
        KernelRidgeCV(**params).fit(*waves(rng, 10))


@pytest.mark.parametrize(
    ("units", "offsets"), [([1, 1, 1], [0, 0, 1.7e9]), ([1e-3, 1, 1e6], [5, 0, 0])]
)
def test_a_linear_search_sees_small_features_beside_large_ones(rng, units, offsets):
    X, weights = rng.normal(size=(60, 3)), rng.uniform(0.2, 1, 60)
    y = X @ [2, -1, 0.5] + rng.normal(0, 0.1, 60)
    X = X * units + offsets
    model = KernelRidgeCV(kernel="linear").fit(X, y, weights)
    assert model.best_score_ > -0.02
    assert_allclose(model.cv_results_["mean_test_score"].max(), model.best_score_, rtol=1e-5)
    weights[0] = 0
    without = KernelRidge(model.alpha_, fit_intercept=True).fit(X, y, weights)
    assert_allclose(model.loo_predictions_[0], without.predict(X[:1]), atol=1e-5)


@pytest.mark.parametrize("free", [False, True])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_every_linear_score_is_that_of_leaving_rows_out(rng, free, form):
    X, y, weights = rng.normal(2, 1, (30, 4)), rng.normal(size=30), rng.uniform(0.2, 3, 30)
    X[:, 2], X[:, 3] = 3, X[:, 0]
    model = KernelRidgeCV([1e-3, 1, 50], kernel="linear", fit_intercept=free)
    scores = model.fit(form(X), y, weights).cv_results_["mean_test_score"]
    for alpha, score in zip(model.alphas, scores, strict=True):
        expected = left_out(X @ X.T, y, alpha, weights, free)
        assert_allclose(-score, np.average((y - expected) ** 2, weights=weights))


def test_targets_whose_squares_underflow_are_refused(rng):
    with pytest.raises(ValueError, match="Rescale y"):
        KernelRidgeCV().fit(rng.normal(size=(30, 2)), 1e-170 * rng.normal(size=30))


def test_per_feature_keeps_alpha_near_the_likeliest(rng, monkeypatch):
    X = rng.normal(size=(80, 2))
    monkeypatch.setattr("kernelrules.ridge._search.tune_widths", lambda *_: (np.ones(2), 0.2))
    assert KernelRidgeCV(per_feature=True).fit(X, X[:, 0]).alpha_ >= 0.1


def test_the_default_grid_does_not_extrapolate_like_a_polynomial(rng):
    X = rng.normal(size=(200, 3))
    y = X[:, 0] ** 2 + X[:, 1] + rng.normal(0, 0.01, 200)
    assert abs(KernelRidgeCV().fit(X, y).predict([[0, 0, 60]])[0]) < 5 * np.ptp(y)


@pytest.mark.filterwarnings("error")
def test_gammas_that_a_kernel_object_will_not_use_get_a_warning(rng):
    X = rng.normal(size=(30, 2))
    with pytest.warns(UserWarning, match=r"gammas is ignored: the kernel object Laplacian\("):
        KernelRidgeCV(kernel=Laplacian(), gammas=[0.1, 2]).fit(X, X[:, 0])
    KernelRidgeCV(kernel=Laplacian()).fit(X, X[:, 0])
    assert KernelRidgeCV(kernel="laplacian", gammas=[0.1, 2]).fit(X, X[:, 0]).gamma_ in (0.1, 2)
