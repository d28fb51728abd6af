"""Sparse rows with far more columns than values, as feature hashing makes them."""

import pickle
import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone

from kernelrules import (
    KernelDensity,
    KernelLogisticRegression,
    KernelRidge,
    KernelRuleClassifier,
    KernelRuleRegressor,
    LandmarkFeatures,
    LandmarkRidge,
    LandmarkSVC,
    RadialKernel,
    WindowKernel,
)
from kernelrules._data import nonempty

WIDTH = 700
WIDTHS = np.linspace(0.5, 4, WIDTH)


class Untraced(RadialKernel):
    def profile(self, r):
        return np.array([np.exp(-value) for value in r.ravel().tolist()]).reshape(r.shape)


class Diamond(WindowKernel):
    def window(self, u):
        return np.exp(-abs(u).sum(axis=-1))


def hashed(rng, n_rows, width):
    """Rows that share a few common columns, and hold some rare ones."""
    columns = np.c_[rng.integers(0, 9, (n_rows, 4)) * 70, rng.integers(0, width, (n_rows, 4))]
    parts = rng.random(columns.size), columns.ravel(), np.arange(n_rows + 1) * 8
    X = sparse.csr_array(parts, (n_rows, width))
    X.sum_duplicates()
    return X


def answers(model, queries):
    names = "decision_function", "predict_proba", "predict", "transform", "score_samples"
    return next(getattr(model, name) for name in names if hasattr(model, name))(queries)


@pytest.mark.parametrize(
    "model",
    [
        *(
            KernelRuleRegressor(bandwidth=bandwidth, metric=metric)
            for metric in ["euclidean", "manhattan", "chebyshev", "cosine", "jaccard"]
            for bandwidth in [0.7, "rate", "loo"]
        ),
        KernelRuleClassifier(bandwidth=WIDTHS),
        KernelRuleClassifier(bandwidth=WIDTHS, metric="manhattan"),
        KernelRuleClassifier(kernel="epanechnikov", bandwidth=WIDTHS / 2),
        KernelRuleClassifier(kernel=Untraced(), bandwidth=1.0, kernel_check="off"),
        KernelRuleClassifier(kernel=Diamond(), bandwidth=1.0, kernel_check="off"),
        KernelDensity(),
        KernelDensity(bandwidth=WIDTHS),
        KernelDensity(bandwidth="loo-per-feature"),
        KernelRidge(kernel="rbf", gamma=WIDTHS),
        *(
            LandmarkFeatures(landmarks=9, kernel=kernel, random_state=0)
            for kernel in ["gaussian", "laplacian", "chi2", "tanimoto", "intersection", "poly"]
        ),
        LandmarkRidge(landmarks=9, random_state=0),
        KernelLogisticRegression(landmarks=9, random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_dropping_the_empty_columns_changes_no_answer(rng, monkeypatch, model):
    X, y = hashed(rng, 40, WIDTH), np.arange(40) % 2
    queries = sparse.vstack([hashed(rng, 9, WIDTH), X[:2], 0 * X[:1]], format="csr")
    expected = answers(clone(model).fit(X, y), queries)
    monkeypatch.setattr(nonempty, "_FEW_COLUMNS", 0)
    model = clone(model).fit(X, y)
    for each, asked in (model, queries), (pickle.loads(pickle.dumps(model)), queries.toarray()):
        np.testing.assert_allclose(answers(each, asked), expected, rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize("kernel", ["uniform", "epanechnikov"])
@pytest.mark.parametrize(
    ("metric", "bandwidth"), [("euclidean", 3), ("euclidean", 5), ("jaccard", 0.75)]
)
def test_unseen_words_leave_a_row_exactly_on_the_edge(monkeypatch, kernel, metric, bandwidth):
    monkeypatch.setattr(nonempty, "_FEW_COLUMNS", 0)
    words = np.arange(WIDTH)
    X, y = np.array([words < k for k in range(1, 12)], float), np.arange(11.0)
    unseen = words[::-1] < np.arange(30)[:, None]
    queries = np.vstack([row + unseen for row in X[:7]])
    rule = KernelRuleRegressor(
        kernel=kernel, bandwidth=bandwidth, metric=metric, empty_window="nan"
    )
    expected = rule.fit(X, y).predict(queries)
    found = rule.fit(sparse.csr_array(X), y).predict(sparse.csr_array(queries))
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-9)


def test_a_rule_reports_on_all_columns(rng, monkeypatch):
    X, y, queries = hashed(rng, 40, WIDTH), rng.normal(size=40), hashed(rng, 5, WIDTH)

    def reports():
        rule = KernelRuleRegressor().fit(X, y)
        yield from (rule.bandwidth_, rule.diagnose(queries).span_per_feature)
        yield from (rule.predict_gradient(queries), *rule.predict(queries, return_std=True))
        yield from (rule.vote_weights(queries).toarray(), *rule.predict_interval(queries))

    expected = list(reports())
    monkeypatch.setattr(nonempty, "_FEW_COLUMNS", 0)
    for found, wanted in zip(reports(), expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize(
    "model",
    [
        KernelRuleClassifier(),
        KernelRuleRegressor(bandwidth="rate", empty_window="prior", kernel="epanechnikov"),
        KernelDensity(),
        KernelRidge(kernel="rbf"),
        LandmarkRidge(),
        LandmarkSVC(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_memory_is_under_two_numbers_a_column(rng, model):
    """One is a rule's ``bandwidth_``."""
    width = 2**22
    X, queries = hashed(rng, 60, width), hashed(rng, 9, width)
    tracemalloc.start()
    try:
        answers(clone(model).fit(X, np.arange(60) % 2), queries)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2 * 8 * width
