import numpy as np
import pandas as pd
import pytest
import reference
from numpy.testing import assert_allclose
from scipy import sparse

from kernelrules import KernelRuleClassifier, KernelRuleRegressor, gram
from kernelrules.kernels import Gaussian, RadialKernel
from kernelrules.rules._leave_one_out import LeaveOneOut


def overlapping(rng, n, d=2, rare=0.5):
    y = (rng.random(n) < rare).astype(int)
    return rng.normal(size=(n, d)) + 2 * y[:, None] * np.eye(1, d), y


def direct_loss(X, targets, kernel, h, weights):
    """Leave each row out in turn."""
    squares = []
    for i in range(len(X)):
        rest = np.arange(len(X)) != i
        W = reference.vote_weights(X[[i]], X[rest], kernel, h, weights[rest])
        squares.append(((W @ targets[rest] - targets[i]) ** 2).sum())
    return np.average(squares, weights=weights)


@pytest.mark.parametrize("kernel", reference.TEXTBOOK)
@pytest.mark.parametrize("Rule", [KernelRuleClassifier, KernelRuleRegressor])
def test_the_curve_is_the_leave_one_out_loss(build, rng, kernel, Rule):
    X, y = overlapping(rng, 130)
    X, weights = X * [1, 3], rng.uniform(0.5, 2, 130)
    targets = np.eye(2)[y] if Rule is KernelRuleClassifier else 7.0 * y[:, None]
    rule = Rule(kernel=kernel).fit(X, y if Rule is KernelRuleClassifier else targets, weights)
    curve, spread = rule.loo_results_, np.sqrt(np.diag(np.cov(X.T, aweights=weights, ddof=0)))
    widths = curve["bandwidth"][:, None] * np.where(curve["scaled"][:, None], spread, 1)
    expected = [direct_loss(X, targets, kernel, h, weights) for h in widths[::4]]
    assert_allclose(curve["loss"][::4], expected, rtol=1e-3)
    assert_allclose(rule.bandwidth_, widths[curve["loss"].argmin()])


@pytest.mark.parametrize("Rule", [KernelRuleClassifier, KernelRuleRegressor])
def test_discrete_rows_are_left_out_a_unit_at_a_time(rng, Rule):
    X = rng.integers(0, 3, (140, 2)) * 1.0
    y = (rng.random(140) < X.sum(axis=1) / 4).astype(int)
    targets = np.eye(2)[y] if Rule is KernelRuleClassifier else y[:, None]
    curve = Rule().fit(X, y).loo_results_
    raw = np.flatnonzero(~curve["scaled"])[::3]
    expected = [
        direct_loss(X, targets, "gaussian", h, np.ones(140)) for h in curve["bandwidth"][raw]
    ]
    assert_allclose(curve["loss"][raw], expected, rtol=1e-3)


@pytest.mark.parametrize("discrete", [False, True])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("Rule", [KernelRuleClassifier, KernelRuleRegressor])
def test_the_gradient_is_the_slope_of_the_loss(build, rng, discrete, form, Rule):
    X, y = overlapping(rng, 600, 3)
    X = np.clip(np.round(X), -1, 1) if discrete else X * (abs(X) > 0.3)
    rule = Rule(bandwidth=1).fit(form(X), y, rng.uniform(1, 2, 600))
    loo, h = (
        LeaveOneOut(rule._rows, rule._estimates, None, 1000, 1, None),
        np.array([0.6, 0.9, 1.3]),
    )
    loss, gradient = loo.loss_and_gradient(Gaussian(), h)
    assert loss == pytest.approx(loo.losses(Gaussian(), h, np.ones(1))[0])
    slopes = [
        np.subtract(*(loo.losses(Gaussian(), h * np.exp(s * step), np.ones(1))[0] for s in (1, -1)))
        / 0.04
        for step in 0.02 * np.eye(3)
    ]
    assert_allclose(gradient, slopes, atol=0.01 * abs(gradient).max())


def test_a_wide_noise_column(rng):
    X, y = overlapping(rng, 3000, 3)
    scores = [
        KernelRuleClassifier().fit(Z[:1500], y[:1500]).score(Z[1500:], y[1500:])
        for Z in (X / X.std(axis=0), X * [1, 1, 1e6])
    ]
    assert scores[1] > scores[0] - 0.01 > 0.8


@pytest.mark.parametrize("n", [300, 5000])
def test_copies_do_not_vouch_for_each_other(rng, n):
    X, y = overlapping(rng, n)
    plain = KernelRuleClassifier().fit(X, y).bandwidth_
    for times in [3, 20] if n < 1000 else [3]:
        rows = rng.permutation(np.arange(n).repeat(times))
        assert_allclose(KernelRuleClassifier().fit(X[rows], y[rows]).bandwidth_, plain, rtol=1e-3)
    for weight in [1000, 1e-3, 1e300]:
        assert_allclose(
            KernelRuleClassifier().fit(X, y, np.full(n, weight)).bandwidth_, plain, rtol=1e-3
        )


@pytest.mark.parametrize(("scale", "shift"), [(1e-60, 0), (1e60, 0), (1, 1.7e9)])
def test_the_bandwidth_follows_the_units(rng, scale, shift):
    X, y = overlapping(rng, 4000)
    X = np.round(100 * X)
    plain = KernelRuleClassifier().fit(X, y).bandwidth_
    assert_allclose(
        KernelRuleClassifier().fit(X * scale + shift, y).bandwidth_, plain * scale, rtol=0.01
    )


def test_sparse_rows_get_the_dense_bandwidth(rng):
    X, y = overlapping(rng, 3500, 4)
    X[abs(X) < 0.8] = 0
    dense = KernelRuleClassifier().fit(X, y).bandwidth_
    assert_allclose(KernelRuleClassifier().fit(sparse.csc_matrix(X), y).bandwidth_, dense)


@pytest.mark.parametrize("kernel", reference.TEXTBOOK)
def test_parity(rng, kernel):
    X = rng.integers(0, 2, (4000, 3))
    y = X.sum(axis=1) % 2
    assert KernelRuleClassifier(kernel=kernel).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("n", [2000, 12_000])
def test_a_rare_class_is_found_when_weighted(rng, n):
    (X, y), (Q, truth) = overlapping(rng, n, rare=0.05), overlapping(rng, 4000)
    balanced = KernelRuleClassifier(class_weight="balanced").fit(X, y)
    weighted = KernelRuleClassifier().fit(X, y, n / 2 / np.bincount(y)[y])
    assert_allclose(balanced.bandwidth_, weighted.bandwidth_)
    assert balanced.bandwidth_.min() > 0.3
    assert min(balanced.score(Q[truth == c], truth[truth == c]) for c in (0, 1)) > 0.77


def test_schedules(rng):
    X, y = overlapping(rng, 200, 3)
    X[:, 2], weights = 4.2, rng.integers(0, 4, 200)
    spread = np.r_[X.repeat(weights, axis=0).std(axis=0)[:2], 1]
    rate = KernelRuleClassifier(bandwidth="rate").fit(X, y, weights)
    assert_allclose(rate.bandwidth_, spread * weights.sum() ** (-1 / 7))
    own = KernelRuleClassifier(bandwidth=lambda n, d: n / d).fit(X, y)
    assert_allclose(own.bandwidth_, [200 / 3] * 3)


@pytest.mark.parametrize("kernel", reference.TEXTBOOK)
def test_the_rate_comes_close_to_the_bayes_error(rng, kernel):
    (X, y), (Q, _) = overlapping(rng, 100_000), overlapping(rng, 20_000)
    chosen = KernelRuleClassifier(kernel=kernel, bandwidth="rate").fit(X, y).predict(Q)
    chance_of_one = 1 / (1 + np.exp(2 - 2 * Q[:, 0]))
    assert np.where(chosen, 1 - chance_of_one, chance_of_one).mean() < 0.1587 + 0.008


class Wide(RadialKernel):
    def profile(self, r):
        return np.exp(-((r / 1e4) ** 2))


@pytest.mark.parametrize(
    ("kernel", "n", "d"), [("gaussian", 2000, 22), ("uniform", 2000, 22), (Wide(), 600, 4)]
)
def test_irrelevant_features_stop_counting(rng, kernel, n, d):
    X = rng.uniform(-1, 1, (2 * n, d))
    y = X[:, 0] * X[:, 1] > 0
    rule = KernelRuleClassifier(kernel=kernel, bandwidth="loo-per-feature").fit(X[:n], y[:n])
    assert rule.score(X[n:], y[n:]) > 0.95
    assert np.median(rule.bandwidth_[2:]) > 10 * rule.bandwidth_[:2].max()


@pytest.mark.parametrize("bits", [8, 10])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_parity_of_many_bits(rng, bits, form):
    X = rng.integers(0, 2, (4000, bits))
    y = X.sum(axis=1) % 2
    assert KernelRuleClassifier().fit(form(0.3 * X), y).score(form(0.3 * X), y) == 1


def test_a_table_of_many_arbitrary_values(rng):
    X = rng.zipf(1.3, (6000, 1)) % 300
    y = rng.normal(size=300)[X[:, 0]] + 0.1 * rng.normal(size=6000)
    rule = KernelRuleRegressor().fit(X[:5000], y[:5000])
    assert rule.score(X[5000:], y[5000:]) > 0.95
    repeated = KernelRuleRegressor().fit(X[:5000], y[:5000], np.full(5000, 20))
    assert_allclose(repeated.bandwidth_, rule.bandwidth_)


def test_noise_is_no_table_when_evenly_repeated_or_continuous(rng):
    X, y = rng.normal(size=(400, 4)), rng.normal(size=400)
    for rows, weights in [(np.round(30 * X), np.full(400, 20)), (X, rng.integers(2, 9, 400))]:
        assert KernelRuleRegressor().fit(rows, y, weights).score(rows, y) < 0.3


WEIGHTS = {
    "bootstrap": lambda rng, n: rng.poisson(1, n),
    "lognormal": lambda rng, n: rng.lognormal(size=n),
    "survey": lambda rng, n: rng.integers(100, 5000, n),
}


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize(("levels", "d"), [(400, 3), (15, 2)])
@pytest.mark.parametrize("Rule", [KernelRuleClassifier, KernelRuleRegressor])
def test_weights_do_not_make_a_table_of_noise(rng, weights, levels, d, Rule):
    X, noise = rng.integers(0, levels, (700, d)), rng.normal(size=700)
    y = noise > 0 if Rule is KernelRuleClassifier else noise
    assert Rule().fit(X, y, WEIGHTS[weights](rng, 700)).bandwidth_.min() > levels / 20


def test_a_bootstrap_by_rows_is_one_by_weights(rng):
    X, y = rng.integers(0, 400, (700, 3)), rng.integers(0, 2, 700)
    rows = rng.integers(0, 700, 700)
    weighted = KernelRuleClassifier().fit(X, y, np.bincount(rows, minlength=700))
    assert_allclose(KernelRuleClassifier().fit(X[rows], y[rows]).bandwidth_, weighted.bandwidth_)


def test_survey_weights_on_few_rows_are_not_copies(rng):
    (X, y), weights = overlapping(rng, 100), rng.integers(100, 500, 100)
    years = np.arange(100.0)[:, None]
    for rule, data in [
        (KernelRuleClassifier(), (X, y)),
        (KernelRuleRegressor(), (years, years[:, 0] / 20 + rng.normal(size=100))),
    ]:
        found = [rule.fit(*data, w).bandwidth_ for w in (weights, weights / weights.mean())]
        assert_allclose(*found)


@pytest.mark.parametrize(("n_keys", "noise"), [(30, 0), (300, 0), (300, 0.1)])
def test_a_table_with_scattered_keys(rng, n_keys, noise):
    keys, values = rng.integers(0, 10**5, (n_keys, 2)), rng.normal(size=n_keys)
    rows = rng.integers(0, n_keys, 3000)
    rule = KernelRuleRegressor().fit(keys[rows], values[rows] + noise * rng.normal(size=3000))
    assert rule.score(keys, values) > 0.98


def test_a_noisy_table_with_uneven_counts(rng):
    chances, often = rng.beta(1, 1, 200), rng.lognormal(size=200)
    rows = rng.choice(200, 3000, p=often / often.sum())
    rule = KernelRuleClassifier().fit(rows[:, None], rng.random(3000) < chances[rows])
    assert rule.bandwidth_ < 1


@pytest.mark.parametrize("wild", [[99_999], [1e30, -9999, 500, 99_999, 99_999]])
@pytest.mark.parametrize(
    ("rule", "form"),
    [
        (KernelRuleClassifier(), np.asarray),
        (KernelRuleClassifier(kernel="epanechnikov"), sparse.csr_array),
        (KernelRuleClassifier(bandwidth="rate"), np.asarray),
        (KernelRuleRegressor(degree=1), np.asarray),
    ],
)
def test_wild_cells_do_not_hide_a_feature(rng, wild, rule, form):
    X = rng.normal(size=(1000, 3)) * [1, 1000, 1000]
    y = np.sin(2 * X[:, 0]) + 0.3 * rng.normal(size=1000) > 0
    clean = rule.fit(form(X[:500]), y[:500]).score(X[500:], y[500:])
    X[: len(wild), 0] = wild
    assert rule.fit(form(X[:500]), y[:500]).score(X[500:], y[500:]) > clean - 0.03


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n", [1000, 30_000])
def test_a_spread_leaves_out_wild_cells_and_no_others(rng, form, n):
    X = rng.normal(size=(n, 5)) + 7
    X[:, 1] = rng.random(n) < 0.01  # a rare flag
    X[:, 2] *= rng.random(n) < 0.2  # mostly zero
    X[:, 3] += 1e6 * (rng.random(n) < 0.2)  # two clusters
    expected = X.std(axis=0) * n ** (-1 / 9)
    X[0, 0] = X[1, 2] = 1e7
    found = KernelRuleRegressor(bandwidth="rate").fit(form(X), X[:, 4]).bandwidth_
    assert_allclose(found[[1, 3, 4]], expected[[1, 3, 4]])
    assert_allclose(found[[0, 2]], expected[[0, 2]], rtol=0.2)  # from a sample of 300 rows


def test_fractional_weights_on_few_rows_are_not_copies(rng):
    (X, y), weights = overlapping(rng, 100), rng.uniform(0.5, 1.5, 100)
    found = [KernelRuleClassifier().fit(X, y, k * weights).bandwidth_ for k in (1, 1000)]
    assert_allclose(*found)


def test_per_feature_bandwidths_survive_an_outlier(rng):
    Z = rng.normal(size=(2000, 2))
    X, y = Z * [1, 1000], Z[:, 0] * Z[:, 1] > 0
    X[0, 0] = 1e5
    rule = KernelRuleClassifier(bandwidth="loo-per-feature").fit(X[:1000], y[:1000])
    assert rule.score(X[1000:], y[1000:]) > 0.96


@pytest.mark.parametrize("bandwidth", ["loo", "rate"])
def test_spreads_that_underflow_are_refused(rng, bandwidth):
    X, y = overlapping(rng, 50)
    with pytest.raises(ValueError, match="Rescale the features"):
        KernelRuleClassifier(bandwidth=bandwidth).fit(1e-170 * X, y)


def test_labels_out_of_order_are_refused(rng):
    X, y = overlapping(rng, 50)
    frame, h = pd.DataFrame(X, columns=["a", "b"]), pd.Series({"a": 1.0, "b": 2.0})
    assert KernelRuleClassifier(bandwidth=h).fit(frame, y).bandwidth_.tolist() == [1, 2]
    with pytest.raises(ValueError, match="bandwidth is labelled"):
        KernelRuleClassifier(bandwidth=h[::-1]).fit(frame, y)
    with pytest.raises(ValueError, match="Y is labelled"):
        gram(frame, frame[["b", "a"]])


@pytest.mark.parametrize("Rule", [KernelRuleClassifier, KernelRuleRegressor])
def test_survey_weights_with_a_draws_variance_make_no_table(rng, Rule):
    X, noise = rng.normal(size=(2000, 2)), rng.normal(size=2000)
    y = noise > 0 if Rule is KernelRuleClassifier else noise
    assert Rule().fit(X, y, rng.integers(5, 16, 2000)).bandwidth_.min() > 0.1


def test_the_rounding_of_a_mean_is_no_second_target(rng):
    """Copies of a row with unequal weights, which average to its target only within rounding."""
    X, y = rng.normal(size=(300, 2)).repeat(3, axis=0), rng.choice([-0.7, 0.7], 300).repeat(3)
    assert KernelRuleRegressor().fit(X, y, rng.uniform(1, 9, 900)).bandwidth_.min() > 0.1
