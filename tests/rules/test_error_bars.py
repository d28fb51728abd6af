"""The regressor's standard errors, intervals, gradients and ridge."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from kernelrules import KernelRuleRegressor as Rule
from kernelrules import RadialKernel
from kernelrules.kernels import Biweight, Gaussian, Matern32

MODELS = [{"degree": 0}, {"degree": 1}, {"degree": 1, "ridge": 0.3}]
every_model = pytest.mark.parametrize("model", MODELS, ids=str)


class Cauchy(RadialKernel):
    def profile(self, r):
        return 3 / (1 + r * r) ** 3


@pytest.fixture
def data(rng):
    X = rng.normal(size=(70, 2)) * [1, 10]
    y = np.c_[np.sin(X[:, 0]) + X[:, 1] / 10, 50 + X[:, 0] ** 2] + rng.normal(0, 0.2, (70, 2))
    return X, y, rng.integers(0, 4, 70), rng.normal(size=(40, 2)) * [1, 10]


def differences(rule, Q, step=1e-5):
    steps = np.diag(step * rule.bandwidth_)
    slopes = [(rule.predict(Q + s) - rule.predict(Q - s)) / (2 * s.sum()) for s in steps]
    return np.stack(slopes, axis=-1)


def left_out(settings, X, y, weights):
    """By refitting without each row."""
    return np.array(
        [
            y[i] - Rule(**settings).fit(X, y, weights * (np.arange(len(X)) != i)).predict(X[[i]])[0]
            for i in range(len(X))
        ]
    )


@every_model
@pytest.mark.parametrize(
    "kernel",
    [
        *("gaussian", "exponential", "epanechnikov", Cauchy()),
        2 * (Gaussian() + Matern32()).scaled(2),
        *(Gaussian().scaled([2, 0.5]), Matern32().on([1]), Gaussian().on(0) * Cauchy().on(1)),
    ],
    ids=str,
)
def test_gradients_against_differences(data, model, kernel):
    X, y, weights, Q = data
    rule = Rule(kernel=kernel, bandwidth=[0.9, 8], atol=0, **model).fit(X, y, weights)
    assert_allclose(rule.predict_gradient(Q), differences(rule, Q), rtol=1e-5, atol=1e-6)


@every_model
def test_gradients_where_votes_underflow_or_leave_a_slope_open(rng, model):
    X = np.c_[np.arange(8.0), rng.normal(size=8) / 100]
    y, settings = rng.normal(size=8), {"atol": 0, **model}
    far = Rule(bandwidth=10, **settings).fit(X[:, :1], y)
    expected = differences(far, np.array([[400]]), 1e-2)  # a step above the rounding of predict
    assert_allclose(far.predict_gradient([[400]]), expected, rtol=1e-3)
    for kernel, h, Q in [
        ("gaussian", 0.05, [[2.1, 0], [4.8, 0.01]]),
        (Biweight(), 0.9, [[2.3, 0.1], [7.5, 0], [20, 0]]),
    ]:
        rule = Rule(kernel=kernel, bandwidth=h, **settings).fit(X, y)
        expected = differences(rule, np.array(Q), 1e-2)
        assert_allclose(rule.predict_gradient(Q), expected, rtol=1e-3, atol=1e-3)


def test_a_plane_has_its_own_slope(data):
    X, _, _, Q = data
    rule = Rule(degree=1, bandwidth=[1, 10]).fit(sparse.csr_array(X), X @ [2, -3])
    assert_allclose(rule.predict_gradient(Q), np.tile([2, -3], (40, 1)), rtol=1e-8)


def test_a_jump_has_error_bars_and_no_gradient(data):
    X, y, _, Q = data
    rule = Rule(kernel="uniform", bandwidth=[2, 20]).fit(X, y)
    assert (rule.predict(Q, return_std=True)[1] > 0).all()
    with pytest.raises(ValueError, match=r"Uniform\(\) has no gradient: it jumps"):
        rule.predict_gradient(Q)


@every_model
@pytest.mark.parametrize(
    "kernel, h, metric",
    [
        *((kernel, 1, "euclidean") for kernel in ["gaussian", Cauchy(), Gaussian().on(1)]),
        ("gaussian", 0.05, "euclidean"),
        ("epanechnikov", 0.6, "euclidean"),
        (Gaussian().scaled([2, 0.5]), 1, "manhattan"),
    ],
)
def test_the_standard_error_is_its_formula(data, model, kernel, h, metric):
    X, y, weights, Q = (part[:25] for part in data)
    settings = {"kernel": kernel, "bandwidth": [h, 10 * h], "atol": 0, "metric": metric, **model}
    rule = Rule(**settings).fit(X, y, weights)
    smoother = Rule(**settings).fit(X, np.eye(25), weights).predict(Q)
    variances = rule.vote_weights(Q) @ left_out(settings, X, y, weights) ** 2
    norms = smoother**2 @ (1 / np.maximum(weights, 1))
    mean, std = rule.predict(Q, return_std=True)
    assert_array_equal(mean, rule.predict(Q))
    assert_allclose(std, np.sqrt(variances * norms[:, None]), rtol=1e-3 if h < 0.1 else 1e-7)


@pytest.mark.parametrize("degree", [0, 1])
def test_the_standard_error_follows_the_noise(rng, degree):
    X, Q = rng.uniform(-1, 1, (600, 1)), [[-0.6], [0.6], [1.0]]
    noise = rng.normal(size=(600, 400)) * np.where(X > 0, 3, 1)
    mean, std = Rule(bandwidth=0.15, degree=degree).fit(X, noise).predict(Q, return_std=True)
    assert_allclose(std.mean(axis=1), mean.std(axis=1), rtol=0.12)


@pytest.mark.parametrize("degree", [0, 1])
def test_intervals_cover_skewed_and_heavy_tailed_noise(rng, degree):
    X = rng.uniform(-2, 2, (6000, 2))
    noise = np.c_[rng.lognormal(size=6000), rng.standard_t(2, 6000), -rng.pareto(2, 6000)]
    y = 3 * np.sin(2 * X[:, :1]) + X[:, 1:] + noise
    rule = Rule(degree=degree, bandwidth=0.3).fit(X[:3000], y[:3000])
    for level in 0.5, 0.9:
        low, high = rule.predict_interval(X[3000:], level)
        tails = np.array([(y[3000:] < low).mean(axis=0), (y[3000:] > high).mean(axis=0)])
        assert_allclose(1 - tails.sum(axis=0), level, atol=0.03)
        assert_allclose(tails, (1 - level) / 2, atol=0.03)


@every_model
@pytest.mark.parametrize("kind", ["resampled", "levels", "counts"])
def test_copies_neither_flatter_nor_starve_an_interval(rng, model, kind):
    X = rng.uniform(0, 6, (3000, 1))
    X = X if kind == "resampled" else X.round()
    y = rng.poisson(30 + 20 * X[:, 0] ** 2 % 70) + (kind != "counts") * rng.uniform(size=3000)
    rule = Rule(bandwidth=0.004 if kind == "resampled" else 0.1, **model)
    rule.fit(X[:1000], y[:1000], np.full(1000, 5 if kind == "resampled" else 1))
    low, high = rule.predict_interval(X[1000:], 0.8)
    assert np.mean((low <= y[1000:]) & (y[1000:] <= high)) == pytest.approx(0.8, abs=0.04)


@pytest.mark.parametrize("policy", ["nearest", "first"])
def test_an_interval_counts_what_an_empty_window_gets(data, policy):
    X, y, _, Q = (part[:39] for part in data)
    settings = {"kernel": "biweight", "bandwidth": [0.4, 4], "empty_window": policy}
    ordered = np.sort(left_out(settings, X, y, np.ones(39)), axis=0)
    rule = Rule(**settings).fit(X, y)
    assert_allclose(rule.predict_interval(Q), rule.predict(Q) + ordered[[1, -2], None])


@pytest.mark.parametrize("metric", ["chebyshev", "cosine", "haversine"])
def test_another_metric_has_intervals_and_no_gradient(data, metric):
    X, y, Q = data[0][:19] / 30, data[1][:19], data[3] / 30
    settings = {"bandwidth": 0.2, "metric": metric}
    residuals, rule = left_out(settings, X, y, np.ones(19)), Rule(**settings).fit(X, y)
    ends = np.sort(residuals, axis=0)[[0, -1], None]
    assert_allclose(rule.predict_interval(Q), rule.predict(Q) + ends, atol=1e-8)
    with pytest.raises(ValueError, match="needs metric='euclidean'"):
        rule.predict_gradient(Q)


@every_model
def test_an_empty_window_under_nan(data, model):
    rule = Rule(kernel="biweight", bandwidth=5, empty_window="nan", **model).fit(*data[:2])
    for near, far in everything(rule, [[0, 0], [100, 0]]):
        assert np.isfinite(near).all()
        assert np.isnan(far).all()


def everything(rule, Q):
    return [*rule.predict(Q, return_std=True), *rule.predict_interval(Q), rule.predict_gradient(Q)]


@pytest.mark.parametrize("model", [*MODELS, {"degree": 1, "ridge": "auto"}], ids=str)
def test_weights_units_sparse_rows_and_threads(data, model):
    X, y, weights, Q = data
    rule = Rule(**model).fit(X, y, weights)
    saved = pickle.dumps(rule)
    expected = everything(rule, Q)
    assert pickle.dumps(rule) == saved
    shared = pickle.loads(saved).set_params(n_jobs=2)
    with ThreadPoolExecutor(3) as pool:
        for found in pool.map(lambda _: everything(shared, Q), range(3)):
            assert all(map(np.array_equal, found, expected))
    rule.fit(sparse.csr_array(1e-9 * X.repeat(weights, 0)), 1e6 * y.repeat(weights, 0))
    for found, wanted, unit in zip(
        everything(rule, 1e-9 * Q), expected, [1e6] * 4 + [1e15], strict=True
    ):
        assert_allclose(found / unit, wanted, rtol=1e-5, atol=1e-8)


def test_refusals(data):
    X, y, _, Q = data
    with pytest.raises(ValueError, match="level must be"):
        Rule().fit(X, y).predict_interval(Q, 95)
    with pytest.raises(ValueError, match="too few rows"):
        Rule().fit(X[:18], y[:18]).predict_interval(Q)
    with pytest.raises(ValueError, match="too few rows"):
        Rule().fit(X[:1], y[:1], [100]).predict(Q, return_std=True)
    rule = Rule(kernel="biweight", bandwidth=5, empty_window="raise").fit(X, y)
    for method in rule.predict_gradient, rule.predict_interval:
        with pytest.raises(ValueError, match="1 of 1 queries have an empty window"):
            method([[100, 0]])
    for ridge in -1, "loo", np.nan, None:
        with pytest.raises(ValueError, match="ridge must be"):
            Rule(degree=1, ridge=ridge).fit(X, y)


def test_the_ridge_is_its_formula(data, build):
    X, y, weights, Q = data
    found = Rule(degree=1, ridge=0.3, bandwidth=[1, 8]).fit(X, y, weights).predict(3 * Q)
    for query, fitted in zip(3 * Q, found, strict=True):
        U = (X - query) / [1, 8]
        p = weights * np.exp(-(U**2).sum(axis=1))
        p /= p.sum()
        Z, penalty = np.c_[np.ones(len(X)), U], 0.3 * ((p @ U) ** 2).sum() * np.diag([0, 1, 1])
        assert_allclose(fitted, np.linalg.solve(Z.T * p @ Z + penalty, Z.T * p @ y)[0], rtol=1e-8)
        assert (abs(fitted - p @ y) <= np.sqrt(p @ (y - p @ y) ** 2 / 1.2) + 1e-9).all()
    flat = Rule(degree=1, ridge=1e300, bandwidth=[1, 8]).fit(X, y).predict(Q)
    assert_allclose(flat, Rule(bandwidth=[1, 8]).fit(X, y).predict(Q))


def test_auto_tames_thin_data_and_leaves_a_true_plane(rng):
    t = rng.uniform(0, 3, 300)
    X = np.c_[np.cos(t), np.sin(t)] + rng.normal(0, 0.03, (300, 2))
    y, Q = np.sin(4 * t) + rng.normal(0, 0.3, 300), rng.uniform(X.min(0), X.max(0), (500, 2))
    wild, tame = (Rule(degree=1, ridge=ridge).fit(X, y) for ridge in (0, "auto"))
    assert abs(tame.predict(Q)).max() < abs(y).max() < abs(wild.predict(Q)).max()
    assert tame.score(X, np.sin(4 * t)) > 0.95
    assert_allclose(tame.fit(X, X @ [1, 2]).predict(Q), Q @ [1, 2], atol=1e-6)
