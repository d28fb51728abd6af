"""The rules under each distance, against scikit-learn's distances and plain NumPy."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import PROFILES
from scipy import sparse
from sklearn.metrics import pairwise_distances

from kernelrules import KernelRuleClassifier, RadialKernel
from kernelrules.kernels import Gaussian

METRICS = ["manhattan", "chebyshev", "cosine", "jaccard", "haversine"]
each_metric = pytest.mark.parametrize("metric", METRICS)


class Cauchy(RadialKernel):
    def profile(self, r):
        return (1 + r**2) ** -30.0


class Looped(RadialKernel):
    """It cannot be read as a formula."""

    support = 1.0

    def profile(self, r):
        return np.array([max(1 - value, 0.0) for value in r.ravel().tolist()]).reshape(r.shape)


KERNELS = {
    **{name: (name, PROFILES[name]) for name in ["uniform", "gaussian", "tricube", "matern32"]},
    "formula": (Cauchy(), Cauchy().profile),
    "table": (Looped(), PROFILES["triangular"]),
}


def rows(metric, rng, n, d=5):
    if metric == "haversine":
        return np.column_stack([np.arcsin(rng.uniform(-1, 1, n)), rng.uniform(-np.pi, np.pi, n)])
    if metric == "jaccard":
        return 1.0 * (rng.random((n, 4 * d)) < 0.4)
    return rng.normal(size=(n, d))


def distances(Q, X, metric):
    if metric == "jaccard":
        Q, X = Q != 0, X != 0
    return pairwise_distances(Q, X, metric=metric)


def expected_shares(r, y, profile, weights=1.0):
    votes = profile(r)
    nearest = np.isclose(r, r.min(axis=1, keepdims=True), rtol=1e-12, atol=0)
    votes = np.where(votes.any(axis=1, keepdims=True), votes, nearest) * weights
    return votes @ (y[:, None] == np.unique(y)) / votes.sum(axis=1, keepdims=True)


def rule(metric, kernel="gaussian", bandwidth=0.5, **options):
    return KernelRuleClassifier(kernel=kernel, bandwidth=bandwidth, metric=metric, **options)


@each_metric
@pytest.mark.parametrize("name", KERNELS)
def test_shares_are_the_formula(metric, name, build, rng):
    X, Q = rows(metric, rng, 700), rows(metric, rng, 90)
    y, weights = rng.integers(3, size=700), rng.uniform(0.5, 2, 700)
    kernel, profile = KERNELS[name]
    between = distances(Q, X, metric)
    h = 1.0001 * np.quantile(between, 0.003)
    model = rule(metric, kernel, h).fit(X, y, sample_weight=weights)
    expected = expected_shares(between / h, y, profile, weights)
    assert_allclose(model.predict_proba(Q), expected, atol=1e-9)
    clear = np.diff(np.sort(expected)[:, -2:])[:, 0] > 1e-8
    assert_array_equal(model.predict(Q)[clear], expected.argmax(axis=1)[clear])
    assert_allclose(model.total_votes(Q), profile(between / h) @ weights, rtol=1e-9, atol=1e-12)


@each_metric
@pytest.mark.parametrize(("n", "d"), [(20_000, 2), (300, 1), (500, 70)])
@pytest.mark.parametrize("name", ["uniform", "gaussian"])
def test_any_shape(metric, n, d, name, rng):
    """Many rows in few features are skipped by the box."""
    X, Q, y = rows(metric, rng, n, d), rows(metric, rng, 150, d), rng.integers(2, size=n)
    between = distances(Q, X, metric)
    h = max(1.0001 * np.quantile(between, 0.01), 1e-3)
    model = rule(metric, name, h, n_jobs=2).fit(X, y)
    assert_allclose(
        model.predict_proba(Q), expected_shares(between / h, y, PROFILES[name]), atol=1e-8
    )


@each_metric
@pytest.mark.parametrize("forms", ["ss", "sd", "ds"])
def test_sparse_rows_give_what_dense_rows_give(metric, forms, build, rng):
    X, Q = (rows(metric, rng, n, 12) for n in (300, 40))
    X, Q = (A * (rng.random(A.shape) < 0.3) for A in (X, Q))
    y, h = rng.integers(3, size=300), 1.0001 * np.quantile(distances(Q, X, metric), 0.3)
    given = [
        sparse.csr_array(A) if form == "s" else A for A, form in zip((X, Q), forms, strict=True)
    ]
    expected = expected_shares(distances(Q, X, metric) / h, y, PROFILES["gaussian"])
    found = rule(metric, bandwidth=h).fit(given[0], y).predict_proba(given[1])
    assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize("metric", ["manhattan", "chebyshev", "cosine", "jaccard"])
def test_very_wide_sparse_rows_stay_sparse(metric, rng):
    narrow = rng.uniform(1, 2, (260, 30)) * (rng.random((260, 30)) < 0.2)
    few = sparse.csr_array(narrow)
    wide = sparse.csr_array((few.data, few.indices * 30_000, few.indptr), shape=(260, 1_000_000))
    y, between = rng.integers(2, size=200), distances(narrow[200:], narrow[:200], metric)
    found = rule(metric, bandwidth=1.0).fit(wide[:200], y).predict_proba(wide[200:])
    assert_allclose(found, expected_shares(between, y, PROFILES["gaussian"]), atol=1e-9)


@pytest.mark.parametrize(
    ("metric", "h"), [("manhattan", 3), ("chebyshev", 1), ("jaccard", 0.5), ("jaccard", 0.6)]
)
@pytest.mark.parametrize("d", [6, 14])
def test_a_row_on_the_edge_is_inside(metric, h, d, build, rng):
    X, Q = (1.0 * rng.integers(2 + (metric != "jaccard"), size=(n, d)) for n in (900, 60))
    between = distances(Q, X, metric)
    assert (between == h).any()
    model = rule(metric, "uniform", h).fit(X, rng.integers(2, size=900))
    assert_array_equal(model.total_votes(Q), (between <= h).sum(axis=1))


@pytest.mark.parametrize("metric", ["manhattan", "chebyshev"])
def test_a_width_for_each_feature_and_any_units(metric, rng):
    X, Q, y = rows(metric, rng, 300), rows(metric, rng, 30), rng.integers(2, size=300)
    units = np.array([1e-9, 1, 1e9, 3, 1e4])
    found = rule(metric, bandwidth=units).fit(X * units, y).predict_proba(Q * units)
    expected = expected_shares(distances(Q, X, metric), y, PROFILES["gaussian"])
    assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize("unit", [1e-140, 1e140])
def test_cosine_sees_only_directions(unit, rng):
    X, Q, y = rows("cosine", rng, 200), rows("cosine", rng, 30), rng.integers(2, size=200)
    expected = rule("cosine").fit(X, y).predict_proba(Q)
    assert_allclose(rule("cosine").fit(X * unit, y).predict_proba(Q / unit), expected, atol=1e-12)


def test_metres_on_the_globe_keep_their_digits(build, rng):
    centre = np.radians([48.85, 179.99999])
    X, Q = (centre + rng.normal(size=(n, 2)) * 1e-6 for n in (300, 30))
    y = rng.integers(2, size=300)
    expected = expected_shares(distances(Q, X, "haversine") / 5e-7, y, PROFILES["gaussian"])
    found = rule("haversine", bandwidth=5e-7).fit(X, y).predict_proba(Q)
    assert_allclose(found, expected, atol=1e-8)


def test_millimetres_in_one_town_keep_theirs(rng):
    X, Q = (np.radians([48.85, 2.35]) + rng.normal(size=(n, 2)) * 1e-9 for n in (300, 30))
    expected = PROFILES["gaussian"](distances(Q, X, "haversine") / 5e-10).sum(axis=1)
    model = rule("haversine", bandwidth=5e-10).fit(X, np.arange(300) % 2)
    assert_allclose(model.total_votes(Q), expected, rtol=1e-10)


@pytest.mark.parametrize(("metric", "to_zero"), [("cosine", 1), ("jaccard", 0)])
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_a_zero_row(metric, to_zero, form):
    model = rule(metric, bandwidth=1.0).fit(form([[0.0, 0], [1, 0]]), [0, 1])
    totals = model.total_votes(form([[0.0, 0], [1, 0]]))
    assert_allclose(totals, [np.exp(-to_zero) + np.exp(-1), np.exp(-1) + 1])


@each_metric
@pytest.mark.parametrize("bandwidth", ["loo", "rate"])
@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
def test_a_chosen_bandwidth_learns(metric, bandwidth, kernel, rng):
    X = rows(metric, rng, 1500, 2)
    y = X[:, 0] > (0.5 if metric == "jaccard" else 0)
    model = rule(metric, kernel, bandwidth).fit(X[:1200], y[:1200])
    assert model.score(X[1200:], y[1200:]) > 0.85
    again = pickle.loads(pickle.dumps(model))
    assert_array_equal(again.predict_proba(X[1200:]), model.predict_proba(X[1200:]))


@each_metric
def test_an_empty_window_gets_the_outlier_label(metric, rng):
    X, Q = rows(metric, rng, 200), rows(metric, rng, 80)
    between = distances(Q, X, metric)
    h = 1.0001 * np.median(between.min(axis=1))
    model = rule(metric, "uniform", h, outlier_label=-1).fit(X, rng.integers(2, size=200))
    assert_array_equal(model.predict(Q) == -1, between.min(axis=1) > h)


def test_degrees_are_refused_in_fit_and_in_predict(rng):
    X, y = rows("haversine", rng, 50), np.arange(50) % 2
    with pytest.raises(ValueError, match="radians"):
        rule("haversine").fit(np.degrees(X), y)
    with pytest.raises(ValueError, match="radians"):
        rule("haversine").fit(X, y).predict(np.degrees(X))
    with pytest.raises(ValueError, match="two features"):
        rule("haversine").fit(np.hstack([X, X]), y)


@pytest.mark.parametrize("metric", ["cosine", "jaccard", "haversine"])
def test_one_width_only(metric, rng):
    X, y = rows("haversine", rng, 50), np.arange(50) % 2
    with pytest.raises(ValueError, match="one bandwidth"):
        rule(metric, bandwidth=[1.0, 2.0]).fit(X, y)
    with pytest.raises(ValueError, match="one width"):
        rule(metric, Gaussian().scaled([1.0, 2.0])).fit(X, y)


def test_an_unknown_metric_lists_the_known_ones():
    with pytest.raises(ValueError, match="haversine"):
        rule("minkowski").fit([[0.0], [1.0]], [0, 1])
