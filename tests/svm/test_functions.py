"""A bare function as the kernel: what it is given, and how often it is called."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel

import kernelrules
from kernelrules import SVC, SVCCV, gram
from kernelrules.kernels import Gaussian, Linear, Matern32, Polynomial

RNG = np.random.default_rng(0)
NUMBERS = RNG.normal(size=(90, 4))
Y = (NUMBERS[:, 0] + RNG.normal(size=90) > 0) * 1
FRAME = pd.DataFrame(NUMBERS, columns=list("abcd")).assign(town=RNG.choice(["x", "y", "z"], 90))
LOOKUP = rbf_kernel(NUMBERS)


def by_name(A, B):
    return rbf_kernel(A[["a", "b"]], B[["a", "b"]])


def with_text(A, B):
    return by_name(A, B) * (1 + (A["town"].to_numpy()[:, None] == B["town"].to_numpy()))


def images(A, B):
    return np.einsum("aij,bij->ab", A, B)


def shared_bits(A, B):
    return (A[:, None] & B).sum(axis=2)


def looked_up(A, B):
    return LOOKUP[np.ix_(A[:, 0], B[:, 0])]


def looked_up_flat(A, B):
    return LOOKUP[np.ix_(A, B)]


def skipping_gaps(A, B):
    return np.nan_to_num(A) @ np.nan_to_num(B).T


def starred(A, B):
    return A * B.T


def self_scaled(A, B):
    return rbf_kernel(A, B, gamma=1 / B.var())


def jittered(A, B):
    return rbf_kernel(A, B) + (0.5 * np.eye(len(A)) if A is B else 0)


CASES = [
    (by_name, FRAME[list("dcba")]),
    (with_text, FRAME),
    (images, NUMBERS.reshape(-1, 2, 2)),
    (shared_bits, NUMBERS > 0),
    (looked_up, np.arange(90)[:, None]),
    (looked_up_flat, np.arange(90)),
    (skipping_gaps, np.where(NUMBERS > 1.5, np.nan, NUMBERS)),
    (starred, sparse.csr_matrix(NUMBERS)),
    (self_scaled, NUMBERS),
    (jittered, NUMBERS),
]


@pytest.mark.parametrize("name", ["SVC", "SVR", "OneClassSVM"])
@pytest.mark.parametrize(("function", "X"), CASES, ids=lambda case: getattr(case, "__name__", ""))
def test_a_function_gets_the_rows_that_scikit_learn_would_give_it(function, X, name):
    train, test = X[:70], X[70:]
    ours = getattr(kernelrules, name)(kernel=function, tol=1e-8).fit(train, Y[:70])
    K, Q = (sparse.csr_array(function(rows, train) * 1.0).toarray() for rows in (train, test))
    theirs = getattr(kernelrules, name)(kernel="precomputed", tol=1e-8).fit(K, Y[:70])
    method = "predict" if name == "SVR" else "decision_function"
    found = getattr(pickle.loads(pickle.dumps(ours)), method)(test)
    assert_allclose(found, getattr(theirs, method)(Q), atol=1e-4)


@pytest.mark.filterwarnings("ignore:The best point")
@pytest.mark.parametrize("scoring", [None, "roc_auc"])
def test_a_search_takes_such_a_function_too(scoring):
    search = SVCCV(kernel=with_text, Cs=[0.1, 3], cv=2, scoring=scoring).fit(FRAME, Y)
    peer = SVCCV(kernel="precomputed", Cs=[0.1, 3], cv=2, scoring=scoring)
    K = with_text(FRAME, FRAME)
    assert search.best_score_ == peer.fit(K, Y).best_score_
    assert search.score(FRAME, Y) == peer.score(K, Y)


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame])
def test_a_function_that_takes_float64_gets_it(form):
    X = np.random.default_rng(0).integers(100, 250, (90, 5)).astype(np.uint8)

    def function(A, B):
        return A[:, :3] @ B[:, :3].T / 1e4

    expected = SVC(kernel=function).fit(X * 1.0, Y).decision_function(X * 1.0)
    model = SVC(kernel=function).fit(form(X), Y)
    assert_allclose(model.decision_function(form(X)), expected)
    assert model.support_vectors_.shape == (len(model.support_), 5)


def test_a_function_that_fails_either_way_gets_both_causes():
    with pytest.raises(ValueError, match="by_name.*IndexError.*as it was given.*KeyError"):
        SVC(kernel=by_name).fit(FRAME[["c", "d"]], Y)
    with pytest.raises(ValueError, match="Input X contains NaN"):
        SVC(kernel=rbf_kernel).fit(NUMBERS * np.nan, Y)


def test_a_refit_forgets_the_rows_as_they_were_given():
    model = SVC(kernel=by_name).fit(FRAME, Y).set_params(kernel="rbf").fit(NUMBERS, Y)
    assert_allclose(
        model.decision_function(NUMBERS), SVC().fit(NUMBERS, Y).decision_function(NUMBERS)
    )


def test_a_matrix_that_fits_the_cache_is_made_in_few_calls(rng):
    X, y, sizes = rng.normal(size=(1500, 4)), rng.integers(0, 12, 1500), []

    def function(A, B):
        sizes.append(len(A) * len(B))
        return laplacian_kernel(A, B)

    model = SVC(kernel=function, kernel_check="off", tol=1e-7, cache_size=18).fit(X, y)
    assert len(sizes) <= 5
    assert sum(sizes) < 0.8 * 1500**2
    assert 8 * 1500**2 <= model.cache_info_.peak_bytes <= 18 * 2**20
    tight = SVC(kernel=laplacian_kernel, kernel_check="off", tol=1e-7, cache_size=17).fit(X, y)
    assert tight.cache_info_.peak_bytes <= 17 * 2**20
    assert_allclose(model.decision_function(X), tight.decision_function(X), atol=1e-4)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("n", "cache_size"), [(60, 200), (900, 200), (900, 1)])
@pytest.mark.parametrize(
    "kernel",
    [
        Matern32() + 0.05 * Linear(),
        3 * (Linear() + Gaussian() + 0.5 * Matern32().scaled(2)).scaled(0.7) + Linear(),
        2 * (Gaussian() * Polynomial(2, 0.1)).scaled(2),
        0.3 * Linear(),
        0.3 * Polynomial(2),
    ],
    ids=repr,
)
def test_a_mixed_kernel_is_its_matrix(build, rng, kernel, n, cache_size, form):
    X = rng.normal(size=(n, 4))
    y, K = (X[:, 0] + rng.normal(size=n)).clip(-1, 1).round(), kernel._evaluate(X, X, 2.0)
    options = {"tol": 1e-7, "decision_function_shape": "ovo"}
    model = SVC(kernel=kernel, gamma=0.25, cache_size=cache_size, **options).fit(form(X), y)
    expected = SVC(kernel="precomputed", **options).fit(K, y).decision_function(K)
    assert_allclose(model.decision_function(form(X)), expected, atol=1e-4)
    assert_allclose(gram(form(X), kernel=kernel, bandwidth=2), K, rtol=1e-12, atol=1e-12)
