"""Regression, searches and reports under each distance, against plain NumPy."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import PROFILES
from scipy import sparse
from sklearn.metrics import pairwise_distances
from sklearn.utils.estimator_checks import check_estimator

from kernelrules import KernelRuleClassifier, KernelRuleRegressor, gram
from kernelrules.kernels import Epanechnikov, Gaussian
from kernelrules.rules import _regressor

METRICS = ["manhattan", "chebyshev", "cosine", "jaccard", "haversine"]
ONE_WIDTH = METRICS[2:]
each_metric = pytest.mark.parametrize("metric", METRICS)
each_form = pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])


def problem(metric, rng, n=120):
    """Rows, targets, weights, queries, and a bandwidth that reaches a third of the rows."""
    if metric == "haversine":
        X = rng.uniform(-1.5, 1.5, (n + 15, 2)) * [1, 2]
    elif metric == "jaccard":
        X = 1.0 * (rng.random((n + 15, 30)) < 0.4)
    else:
        X = rng.normal(size=(n + 15, 3))
    X, Q = X[:n], X[n:]
    y = np.sin(X[:, 0]) + X[:, 1] + 0.1 * rng.normal(size=n)
    return X, y, rng.random(n), Q, 1.0001 * np.quantile(distances(Q, X, metric), 0.33)


def distances(Q, X, metric):
    return pairwise_distances(*((Q != 0, X != 0) if metric == "jaccard" else (Q, X)), metric=metric)


@each_metric
@each_form
@pytest.mark.parametrize("kernel", ["gaussian", "tricube"])
def test_a_regressor_is_the_direct_sum(metric, form, kernel, rng):
    X, y, weights, Q, h = problem(metric, rng)
    votes = PROFILES[kernel](distances(Q, X, metric) / h) * weights
    Q, votes = Q[votes.any(axis=1)], votes[votes.any(axis=1)]
    shares = votes / votes.sum(axis=1, keepdims=True)
    model = KernelRuleRegressor(kernel=kernel, bandwidth=h, metric=metric).fit(form(X), y, weights)
    assert_allclose(model.predict(Q), shares @ y, atol=1e-9)
    assert_allclose(model.total_votes(Q), votes.sum(axis=1), rtol=1e-8)
    assert_allclose(model.vote_weights(Q).toarray(), shares, atol=1e-9)
    assert_allclose(model.diagnose(Q).effective_neighbours, np.median(1 / (shares**2).sum(axis=1)))


@pytest.mark.parametrize("metric", METRICS[:2])
def test_a_plane_is_weighted_least_squares(metric, rng):
    X, y, weights, Q, h = problem(metric, rng)
    roots = np.sqrt(np.exp(-((distances(Q, X, metric) / h) ** 2)) * weights)
    expected = [
        np.linalg.lstsq(np.c_[np.ones(len(X)), X - q] * root[:, None], y * root, rcond=None)[0][0]
        for q, root in zip(Q, roots, strict=True)
    ]
    model = KernelRuleRegressor(bandwidth=h, degree=1, metric=metric).fit(X, y, weights)
    assert_allclose(model.predict(Q), expected, atol=1e-8)


@each_metric
@each_form
def test_losses_are_those_of_rows_left_out(metric, form, rng):
    X, y, weights, *_ = problem(metric, rng)
    results = KernelRuleRegressor(metric=metric).fit(form(X), y, weights).loo_results_
    squares = distances(X, X, metric) ** 2 + np.diag(np.full(len(X), np.inf))
    squares -= squares.min(axis=1, keepdims=True)
    raw = ~results["scaled"]
    for h, loss in zip(results["bandwidth"][raw], results["loss"][raw], strict=True):
        votes = np.exp(-squares / h**2) * weights
        errors = (votes @ y / votes.sum(axis=1) - y) ** 2
        assert_allclose(loss, np.average(errors, weights=weights), rtol=1e-6)


@pytest.mark.parametrize("metric", ONE_WIDTH)
@pytest.mark.parametrize(
    ("options", "message"),
    [({"bandwidth": "loo-per-feature"}, "one bandwidth"), ({"degree": 1}, "no planes")],
)
def test_what_one_width_rules_out(metric, options, message, rng):
    with pytest.raises(ValueError, match=message):
        KernelRuleRegressor(metric=metric, **options).fit(*problem(metric, rng)[:2])


@pytest.mark.parametrize("metric", METRICS[:4])
@pytest.mark.parametrize(
    "form",
    [
        lambda X: X.astype(bool),
        lambda X: X.astype(np.uint8),
        lambda X: X.astype(np.float32),
        lambda X: pd.DataFrame(X.astype(bool)),
        lambda X: pl.DataFrame(X.astype(np.uint8)),
    ],
)
def test_types_of_input(metric, form, rng):
    X, y, _, Q, _ = problem("jaccard", rng, 40)
    model = KernelRuleRegressor(metric=metric, bandwidth=0.7)
    assert_allclose(model.fit(form(X), y).predict(form(Q)), model.fit(X, y).predict(Q))


@each_metric
def test_a_rate_on_rows_that_store_nothing(metric):
    X = sparse.csr_array((4, 2))
    model = KernelRuleRegressor(metric=metric, bandwidth="rate").fit(X, [0, 1, 2, 5])
    assert_allclose(model.predict(X), 2)


def test_a_new_metric_waits_for_the_next_fit(rng):
    X, y, _, Q, h = problem("manhattan", rng)
    model = KernelRuleClassifier(bandwidth=h, metric="manhattan").fit(X, y > 0)
    before = model.predict_proba(Q)
    assert_array_equal(model.set_params(metric="cosine").predict_proba(Q), before)
    fresh = KernelRuleClassifier(bandwidth=h, metric="cosine").fit(X, y > 0)
    assert_array_equal(model.fit(X, y > 0).predict_proba(Q), fresh.predict_proba(Q))


@pytest.mark.parametrize("metric", ["manhattan", "cosine"])
def test_scikit_learns_checks(metric):
    check_estimator(KernelRuleClassifier(metric=metric))


@pytest.mark.parametrize(
    "kernel", [3 * Gaussian().scaled(2), 2 * Epanechnikov() + Gaussian(), 3 * Gaussian().on([0])]
)
def test_total_votes_count_weights_and_heights_however_far(kernel, rng):
    X, y, weights, Q, _ = problem("manhattan", rng)
    Q, weights, y = np.vstack([Q, [[12, 12, 12]]]), 1e3 * weights, y > 0
    model = KernelRuleClassifier(kernel=kernel, bandwidth=1, class_weight={True: 7, False: 0.1})
    votes = gram(Q, X, kernel=kernel) * weights * np.where(y, 7, 0.1)
    assert_allclose(model.fit(X, y, weights).total_votes(Q), votes.sum(axis=1), rtol=1e-9)
    assert_allclose(model.vote_weights(Q).toarray() * votes.sum(axis=1)[:, None], votes, atol=1e-6)
    del model._vote_unit  # as in a pickle of the first release
    assert_allclose(model.total_votes(Q), votes.sum(axis=1), rtol=1e-9)


@pytest.mark.parametrize(
    ("classes", "label", "given"),
    [
        (["a", "b"], "unknown", "unknown"),
        (["a", "b"], -1, -1),
        ([False, True], -1, -1),
        ([0, 1], "far", "far"),
        (np.array([0, 1], np.uint8), -1, -1),
        ([2**60, 2**60 + 1], 0.5, 0.5),
        (["a", "b"], "most_frequent", "b"),
        ([3, 4], "most_frequent", 4),
        (["most_frequent", "rare"], "most_frequent", "most_frequent"),
    ],
)
def test_an_outliers_label_changes_no_class(classes, label, given):
    model = KernelRuleClassifier(kernel="uniform", bandwidth=1, outlier_label=label)
    model.fit([[0], [5]], classes, sample_weight=[1, 2])
    assert model.predict([[0], [5], [-9]]).tolist() == [*classes, given]
    assert_array_equal(model.predict_proba([[-9]]), [[1, 0]])


def test_fit_refuses_several_outlier_labels():
    with pytest.raises(ValueError, match="outlier_label must be one label"):
        KernelRuleClassifier(outlier_label=[0, 1]).fit([[0], [5]], [0, 1])


@pytest.mark.parametrize("metric", ["euclidean", *METRICS])
def test_an_empty_window_may_give_nan(metric, rng):
    X, y, _, Q, _ = problem(metric, rng)
    nearest = distances(Q, X, metric).min(axis=1)
    options = {"kernel": "uniform", "bandwidth": nearest.mean(), "metric": metric}
    found = KernelRuleRegressor(empty_window="nan", **options).fit(X, y).predict(Q)
    expected = KernelRuleRegressor(**options).fit(X, y).predict(Q)
    assert_array_equal(found, np.where(nearest > nearest.mean(), np.nan, expected))


@each_metric
def test_error_bars_come_from_the_metrics_own_residuals(metric, rng):
    X, y, _, Q, h = problem(metric, rng)
    others = np.exp(-((distances(X, X, metric) / h) ** 2)) * (1 - np.eye(len(X)))
    residuals = y - others @ y / others.sum(axis=1)
    shares = np.exp(-((distances(Q, X, metric) / h) ** 2))
    shares /= shares.sum(axis=1, keepdims=True)
    std = KernelRuleRegressor(bandwidth=h, metric=metric).fit(X, y).predict(Q, return_std=True)[1]
    assert_allclose(std**2, shares @ residuals**2 * (shares**2).sum(axis=1), rtol=1e-6)


def test_the_ridge_is_chosen_under_the_metric(rng, monkeypatch):
    seen = []
    monkeypatch.setattr(_regressor, "best_ridge", lambda loo, *_: seen.append(loo.metric) or 0.0)
    X, y, _, _, h = problem("manhattan", rng)
    KernelRuleRegressor(bandwidth=h, metric="manhattan", degree=1, ridge="auto").fit(X, y)
    assert seen == ["manhattan"]


def test_a_gradient_goes_by_the_metric_of_the_fit(rng):
    X, y, _, Q, h = problem("manhattan", rng)
    model = KernelRuleRegressor(bandwidth=h, metric="manhattan").fit(X, y)
    with pytest.raises(ValueError, match="has 'manhattan'"):
        model.set_params(metric="euclidean").predict_gradient(Q)
