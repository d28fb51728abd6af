"""Edges, ties, empty windows, metrics and planes."""

import numpy as np
import pytest
from scipy import sparse

from kernelrules import KernelDensity, KernelRuleClassifier, KernelRuleRegressor
from kernelrules.export import to_onnx
from kernelrules.kernels import Epanechnikov, Gaussian


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev"])
@pytest.mark.parametrize(("d", "step"), [(2, 1), (3, 0.1), (11, 0.1), (19, 1)])
def test_rows_on_the_edge_of_a_window(agree, rng, metric, d, step):
    X, queries = (step * rng.integers(0, 3 + 12 // d, (n, d)) for n in (300, 100))
    labels = rng.integers(0, 3, 300)
    h = step * {"euclidean": 5, "manhattan": d + 2, "chebyshev": 2}[metric]
    options = {"metric": metric, "bandwidth": h}
    agree(KernelRuleClassifier(kernel="uniform", **options).fit(X, labels), queries)
    agree(KernelDensity(kernel="tophat", **options).fit(X), queries)
    options["bandwidth"] = h * (1 + np.arange(d) % 2)
    agree(KernelRuleRegressor(kernel="uniform", **options).fit(X + 1e9, labels), queries + 1e9)


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
def test_a_tie_holds_at_many_rows_in_any_order(agree, rng, kernel):
    half = rng.integers(1, 4, 30_000) / 7
    X, labels = np.r_[np.sort(half), -half][:, None], np.repeat([0, 1], len(half))
    for y in (labels, 1 - labels):
        rule = KernelRuleClassifier(kernel=kernel, bandwidth=1).fit(X, y)
        winners, shares = agree(rule, [[0.0]])
        assert winners == [0] and shares[0, 0] == shares[0, 1]


@pytest.mark.parametrize("policy", ["nearest", "first", "prior", "nan"])
def test_empty_windows(agree, rng, policy):
    X, queries = rng.integers(0, 9, (40, 2)), rng.integers(-9, 18, (100, 2))
    labels, weights = rng.integers(0, 3, 40), rng.integers(1, 3, 40)
    options = {"kernel": "epanechnikov", "bandwidth": 2, "empty_window": policy}
    rule = KernelRuleRegressor(**options).fit(X, labels + 100, weights)
    assert 10 < np.count_nonzero(rule.total_votes(queries) == 0) < 90
    agree(rule, queries)
    for label in [None, -1, 0.5, "most_frequent"] if policy != "nan" else []:
        agree(KernelRuleClassifier(**options, outlier_label=label).fit(X, labels, weights), queries)


@pytest.mark.parametrize("metric", ["manhattan", "chebyshev", "cosine", "jaccard", "haversine"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_metric(agree, rng, metric, form):
    if metric == "haversine":
        rows = rng.uniform(-1.5, 1.5, (150, 2)) * [1, 2]
    else:
        rows = rng.normal(size=(150, 10)) * (rng.random((150, 10)) < 0.5)
        rows[:100, 3] = rows[0] = 0
    X, queries, y = form(rows[:100]), np.vstack([rows[100:], rows[:5]]), rng.normal(size=100)
    for kernel, h in [("exponential", 0.01), ("gaussian", 0.3), ("uniform", 1), ("tricube", 0.2)]:
        policy = "prior" if metric == "cosine" else "nearest"  # Rounding orders its right angles.
        options = {"kernel": kernel, "metric": metric, "bandwidth": h}
        agree(KernelRuleRegressor(**options, empty_window=policy).fit(X, y), queries)
    if metric not in ("cosine", "jaccard"):
        agree(KernelDensity(metric=metric, bandwidth=0.1).fit(X), queries)


@pytest.mark.parametrize("kernel", ["gaussian", "tophat", "exponential", "linear", "cosine"])
def test_a_density_far_away(agree, rng, kernel):
    queries = np.geomspace(0.01, 1e9, 30)[:, None] * [1, -1]
    (logs,) = agree(KernelDensity(kernel=kernel).fit(rng.normal(size=(50, 2))), queries)
    assert np.isfinite(logs[0]) and np.isfinite(logs[-1]) == (kernel in ("gaussian", "exponential"))


@pytest.mark.parametrize("ridge", [0, 0.1])
@pytest.mark.parametrize("d", [1, 2, 5])
def test_planes(agree, rng, d, ridge):
    X, queries = rng.normal(size=(150, d)) + 1e5, 1.2 * rng.normal(size=(40, d)) + 1e5
    y = np.column_stack([np.sin(X.sum(axis=1)), X[:, 0]])
    for kernel in ["gaussian", "matern32", Gaussian().on([0]), Gaussian().on([0]) * Gaussian()]:
        rule = KernelRuleRegressor(kernel=kernel, bandwidth=1.5, degree=1, ridge=ridge)
        agree(rule.fit(X, y, rng.random(150)), queries)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_planes_that_the_rows_do_not_fix(agree, rng, metric):
    X, y = rng.integers(0, 6, (25, 3)), rng.normal(size=25)
    queries = rng.integers(-2, 14, (80, 3)) / 2
    options = {"degree": 1, "metric": metric, "bandwidth": 2}
    agree(KernelRuleRegressor(kernel=Epanechnikov(), **options).fit(X, y), queries)
    in_a_plane = X[:, [0, 1, 1]] * [1, 1, 2]
    agree(KernelRuleRegressor(**options).fit(in_a_plane, y), queries)


def test_a_plane_takes_its_slope_from_a_wider_window(agree):
    X = np.arange(10.0)[:, None]
    rule = KernelRuleRegressor(bandwidth=0.05, degree=1).fit(X, 2 * X[:, 0])
    np.testing.assert_allclose(agree(rule, [[3.2], [12]])[0], [6.4, 24], atol=1e-5)


def test_a_plane_far_beyond_its_rows_keeps_the_digits_that_the_model_has(load, rng):
    X, queries = rng.normal(size=(120, 2)), np.geomspace(1, 1e3, 20)[:, None] * [0.6, -0.8]
    rule = KernelRuleRegressor(bandwidth=1, degree=1, ridge=0).fit(X, np.sin(X[:, 0]) + X[:, 1])
    (found,) = load(to_onnx(rule)).run(None, {"X": queries})
    np.testing.assert_allclose(found, rule.predict(queries), rtol=1e-4)  # as in docs/rules.md
