"""A few queries take other code than a full panel does, and a model keeps things between calls."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.exceptions import NotFittedError

import kernelrules as kr
from kernelrules._data.size import largest_size
from kernelrules._data.validation import encode_classes
from kernelrules._operator.operator import KernelOperator
from kernelrules.kernels import Gaussian, Linear, Matern32, Polynomial


class Cauchy(kr.RadialKernel):
    def __init__(self, power=1.0):
        self.power = power

    def profile(self, r):
        return (1 + r * r) ** -self.power


#: Each kernel, and its values from the distances and the dot products.
KERNELS = [
    (Gaussian(), lambda r, dots: np.exp(-r * r)),
    (Cauchy(), lambda r, dots: 1 / (1 + r * r)),
    (3 * Gaussian() + 0.5 * Linear(), lambda r, dots: 3 * np.exp(-r * r) + dots / 2),
    (2 * Polynomial(3, 0.5, 1), lambda r, dots: 2 * (dots / 2 + 1) ** 3),
    (Linear() * Linear(), lambda r, dots: dots**2),
]


def rows(rng, n, d, density=1.0):
    return rng.normal(size=(n, d)) * (rng.random((n, d)) < density) / np.sqrt(d * density)


@pytest.mark.parametrize(("d", "density"), [(3, 1), (24, 1), (70, 1), (200, 0.05)])
@pytest.mark.parametrize("n_columns", [1, 5, 9, 70])
def test_a_product_for_any_count_of_queries_is_the_plain_one(build, rng, d, density, n_columns):
    X, Q = rows(rng, 211, d, density), rows(rng, 33, d, density)
    coefficients, groups = rng.normal(size=(211, n_columns)), np.sort(rng.integers(0, 3, 211))
    for kernel, formula in KERNELS:
        K = formula(cdist(Q, X), Q @ X.T)
        expected = np.stack([K[:, groups == g] @ coefficients[groups == g] for g in range(3)], 1)
        operator = KernelOperator(kernel, X)
        for n in (1, 2, 3, 4, 5, 8, 9, 17, 33):
            found = operator.dot(Q[:n], coefficients, groups=groups)
            np.testing.assert_allclose(found, expected[:n], rtol=0, atol=1e-10)


@pytest.mark.parametrize("kernel", ["rbf", Matern32(), Cauchy()], ids=str)
@pytest.mark.parametrize(("d", "density"), [(5, 1), (130, 1), (200, 0.05)])
def test_a_row_has_the_same_digits_alone_and_in_a_batch(build, rng, kernel, d, density):
    X, Q = rows(rng, 150, d, density), rows(rng, 40, d, density)
    model = kr.SVC(kernel=kernel, decision_function_shape="ovo").fit(X, np.arange(150) % 10)
    alone = [model.decision_function(query[None])[0] for query in Q[:6]]
    np.testing.assert_array_equal(alone, model.decision_function(Q)[:6])


@pytest.mark.parametrize("kernel", ["gaussian", "uniform", "matern32", Cauchy(90)], ids=str)
@pytest.mark.parametrize(("d", "density"), [(2, 1), (12, 1), (71, 1), (90, 0.1)])
def test_a_rule_answers_few_queries_as_it_does_many(build, rng, kernel, d, density):
    X, Q = rows(rng, 400, d, density), rows(rng, 70, d, density)
    rule = kr.KernelRuleClassifier(kernel=kernel, bandwidth=1.3, kernel_check="off")
    rule.fit(X, rng.integers(0, 3, 400))
    shares, classes = rule.predict_proba(Q), rule.predict(Q)
    for n in (1, 2, 3, 7, 9):
        np.testing.assert_allclose(rule.predict_proba(Q[:n]), shares[:n], rtol=0, atol=2e-10)
        np.testing.assert_array_equal(rule.predict(Q[:n]), classes[:n])


@pytest.mark.parametrize("metric", ["manhattan", "chebyshev", "cosine", "jaccard"])
@pytest.mark.parametrize("d", [5, 150])
def test_a_few_queries_have_the_distances_of_their_metric(build, rng, metric, d):
    X, Q = (rng.integers(0, 4, (n, d)) + np.eye(1, d) for n in (90, 5))
    plain = [X != 0, Q != 0] if metric == "jaccard" else [X, Q]
    r = cdist(*plain[::-1], {"manhattan": "cityblock"}.get(metric, metric))
    rule = kr.KernelRuleRegressor(bandwidth=r.max(), metric=metric).fit(X, X[:, 1])
    expected = np.exp(-((r / r.max()) ** 2)).sum(axis=1)
    for n in (1, 2, 5):
        np.testing.assert_allclose(rule.total_votes(Q[:n]), expected[:n], rtol=1e-10)


MODELS = {
    "svm": (lambda: kr.SVR(kernel=Gaussian() + 0.1 * Linear()), "predict"),
    "rule": (lambda: kr.KernelRuleRegressor(bandwidth=1.0), "predict"),
    "ridge": (lambda: kr.KernelRidge(kernel="rbf"), "predict"),
    "landmarks": (lambda: kr.LandmarkRidge(landmarks=20, random_state=0), "predict"),
    "density": (kr.KernelDensity, "score_samples"),
}


@pytest.mark.parametrize("name", MODELS)
def test_what_is_kept_serves_threads_stays_out_of_pickles_and_follows_a_refit(rng, name):
    make, method = MODELS[name]
    X, other, Q = (rows(rng, 120, 30) for _ in range(3))
    model = make().fit(X, X[:, 0])
    size, expected = len(pickle.dumps(model)), getattr(make().fit(X, X[:, 0]), method)(Q)
    with ThreadPoolExecutor(4) as pool:
        found = np.concatenate(list(pool.map(getattr(model, method), Q[:, None])))
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-9)
    assert len(pickle.dumps(model)) <= size + 64
    refitted, fresh = model.fit(other, other[:, 1]), make().fit(other, other[:, 1])
    np.testing.assert_array_equal(getattr(refitted, method)(Q[:1]), getattr(fresh, method)(Q[:1]))


def test_a_part_of_a_sum_follows_its_parameter_after_a_call(rng):
    X, Q = rows(rng, 60, 4), rows(rng, 1, 4)
    model = kr.SVR(kernel=Cauchy() + Linear(), gamma=1).fit(X, X[:, 0] ** 2)
    model.predict(Q)
    model.kernel_.k1.power, vectors = 3.0, model.support_vectors_
    K = (1 + cdist(Q, vectors) ** 2) ** -3 + Q @ vectors.T
    np.testing.assert_allclose(model.predict(Q), K @ model.dual_coef_[0] + model.intercept_)


def test_a_polynomial_that_overflows_is_an_error(rng):
    X = rows(rng, 30, 4)
    model = kr.SVR(kernel="poly", degree=5).fit(X, X[:, 0])
    with pytest.raises(ValueError, match="infinity|NaN"):
        model.predict(1e100 * X[:1])


@pytest.fixture
def named(rng):
    table = pd.DataFrame(rng.integers(0, 5, (40, 3)), columns=["a", "b", "c"])
    return kr.SVR().fit(table, table["a"] * 1.0), table


@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        sparse.csr_matrix,
        sparse.csr_array,
        lambda X: X.astype(np.int8),
        lambda X: X.astype(">f8"),
        lambda X: X.astype(object),
        lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    ],
)
def test_a_query_may_come_in_any_form(named, form):
    X = named[1].to_numpy(float)
    model = kr.SVR().fit(X, X[:, 0])
    np.testing.assert_allclose(model.predict(form(X[:2])), model.predict(X)[:2], atol=1e-12)


def test_a_quick_query_is_checked_like_any_other(named):
    model, table = named
    row = table[:1]
    assert model.predict(row) == model.predict(row.astype("Int64")) == model.predict(table)[0]
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        model.predict(row.to_numpy())
    for bad, cause in [
        (row[["b", "a", "c"]], "same order"),
        (row[["a", "b"]], "missing"),
        (row.assign(b=np.nan), "NaN"),
        (row.assign(b=-np.inf), "infinity"),
        (row.assign(b=pd.Timestamp("2020-01-01")), "dates"),
        (row[:0], "0 sample"),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.predict(bad)
    plain = kr.SVR().fit(table.to_numpy(), table["a"].to_numpy())
    for bad, cause in [([[1, 2]], "2 features"), ([1, 2, 3], "2D"), ([[1, None, 3]], "NaN")]:
        with pytest.raises(ValueError, match=cause):
            plain.predict(bad)
    with pytest.raises(NotFittedError):
        kr.SVR().predict([[1.0]])


@pytest.mark.parametrize("n", [1, 15, 16, 17, 50])
def test_the_largest_size_is_found_wherever_it_lies(rng, n):
    for place in range(n):
        for value in (-7.0, np.inf, np.nan):
            values = rng.random(n)
            values[place] = value
            np.testing.assert_equal(largest_size(values), abs(value))
    assert largest_size(np.full(n, 1e308)) == 1e308
    assert largest_size(np.empty((0, n))) == 0


def test_a_small_sparse_frame_stays_sparse(rng):
    X = pd.DataFrame(rng.poisson(1, (20, 4))).astype(pd.SparseDtype(float, 0))
    assert sparse.issparse(kr.SVC().fit(X, np.arange(20) % 2).support_vectors_)


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.uint64])
@pytest.mark.parametrize("labels", [[], [0], [3, 1, 1, 3], [2, 100, 2], [-1, 1, 0]])
def test_integer_labels_are_encoded_as_by_sorting(labels, dtype):
    y = np.array(labels).astype(dtype)
    for found, expected in zip(encode_classes(y), np.unique(y, return_inverse=True), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)
