"""KernelRidge against plain NumPy and scikit-learn, on each way to its solution."""

import pickle
import tracemalloc
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from ridge.plain import Cauchy, SharedLetters, gaussian, solve, waves
from scipy import sparse
from sklearn import kernel_ridge
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel
from sklearn.model_selection import cross_val_score

from kernelrules import KernelCheckError, KernelCheckWarning, gram
from kernelrules._solvers.least_squares import dual
from kernelrules.kernels import Gaussian, Linear, Matern32
from kernelrules.ridge import KernelRidge

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(params=[None, 500], ids=["direct", "by steps"])
def max_iter(request, monkeypatch):
    monkeypatch.setattr(dual, "_FEW_ROWS", 0)
    return request.param


def test_a_free_intercept():
    x = np.arange(4.0)[:, None]
    model = KernelRidge(kernel="rbf", gamma=1, fit_intercept=True).fit(x, 100 + 2 * x[:, 0])
    assert_allclose(model.predict([[0], [1.5], [10]]), [101.447175, 103, 103], atol=1e-6)


@pytest.mark.parametrize("free", [False, True])
def test_the_plain_solution(build, rng, max_iter, free):
    (X, y), weights = waves(rng, 600), rng.uniform(0.1, 3, 600)
    model = KernelRidge(0.01, kernel="rbf", gamma=2, fit_intercept=free, max_iter=max_iter)
    c, b = solve(gaussian(X, X, 2), y, 0.01, weights, free)
    assert_allclose(model.fit(X, y, weights).dual_coef_, c, atol=1e-6 * abs(c).max())
    assert_allclose(model.predict(X + 0.1), gaussian(X + 0.1, X, 2) @ c + b, atol=1e-6)
    assert model.residual_ <= 1e-8 and (model.n_iter_ > 1) == bool(max_iter)


@pytest.mark.parametrize("kernel", [Cauchy(), Matern32() + 0.1 * Linear(), Gaussian() * Linear()])
def test_any_kernel(rng, max_iter, kernel):
    X, y = waves(rng, 300)
    K = gram(X, kernel=kernel, bandwidth=[2, 1, 0.5])
    model = KernelRidge(0.1, kernel=kernel, gamma=[0.25, 1, 4], max_iter=max_iter).fit(X, y)
    assert_allclose(model.predict(X), K @ solve(K, y, 0.1)[0], atol=1e-6)


def of_two_rows(x, y, width=1.0):
    return np.exp(-abs(x - y).sum() / width)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"kernel": "polynomial"},
        {"kernel": "poly", "degree": 2.0, "gamma": 0.5, "coef0": 2},
        {"kernel": "polynomial", "degree": 1.5},
        {"kernel": "rbf", "kernel_params": {"ignored": 1}},
        {"kernel": "rbf", "gamma": 0},
        {"kernel": "sigmoid"},
        {"kernel": "laplacian"},
        {"kernel": "chi2", "gamma": 0.7},
        {"kernel": "cosine"},
        {"kernel": "additive_chi2"},
        {"kernel": of_two_rows, "kernel_params": {"width": 3}},
    ],
)
def test_as_scikit_learn(rng, params):
    warnings.filterwarnings("ignore", "Singular matrix|KernelRidge needs a Mercer")
    (X, y), weights = waves(rng, 40), rng.integers(0, 4, 40)
    X, alphas = abs(X), np.array([0.3, 2])
    X[30:] = X[:10]
    if params.get("kernel") in ("sigmoid", "additive_chi2"):
        alphas = 0.3  # scikit-learn fails on an indefinite matrix with several.
    ours = KernelRidge(alphas, **params).fit(X, y, weights)
    theirs = kernel_ridge.KernelRidge(alphas, **params).fit(X, y, weights)
    assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=1e-8)
    assert_allclose(
        pickle.loads(pickle.dumps(ours)).predict(X + 1), theirs.predict(X + 1), atol=1e-8
    )
    assert_array_equal(ours.X_fit_, X)


def test_a_precomputed_matrix_and_functions_of_blocks(rng, max_iter):
    X, y = waves(rng, 90)
    K, expected = rbf_kernel(X), KernelRidge(kernel="rbf").fit(X, y)
    given = KernelRidge(kernel="precomputed", max_iter=max_iter)
    assert_allclose(given.fit(K, y).predict(K[:5]), expected.predict(X[:5]), atol=1e-7)
    assert_allclose(given.predict_interval(K), expected.predict_interval(X), atol=1e-7)
    assert_allclose(cross_val_score(given, K, y), cross_val_score(expected, X, y), rtol=1e-6)
    with pytest.raises(ValueError, match=r"needs k\(x, x\)"):
        given.predict(K, return_std=True)
    with pytest.raises(ValueError, match="square"):
        given.fit(K[:, :5], y)
    model = KernelRidge(kernel=laplacian_kernel, kernel_params={"gamma": 1}, max_iter=max_iter)
    by_pairs = KernelRidge(kernel=of_two_rows).fit(X[:30], y[:30])
    assert_allclose(model.fit(X[:30], y[:30]).predict(X), by_pairs.predict(X), atol=1e-7)


def test_a_function_that_needs_the_rows_as_they_were_given(rng):
    X, y = waves(rng, 30)
    frame = pytest.importorskip("pandas").DataFrame(X, columns=list("abc"))
    model = KernelRidge(kernel=lambda A, B: rbf_kernel(A[["a"]], B[["a"]])).fit(frame, y)
    expected = KernelRidge(kernel="rbf").fit(X[:, :1], y).predict(X[:4, :1])
    assert_allclose(model.predict(frame[:4]), expected)


def test_objects():
    words, y = ["kernel", "ridge", "rule", "ridge", "box"], np.arange(5.0)
    K = SharedLetters().pairwise(words, words)
    model = KernelRidge(kernel=SharedLetters()).fit(words, y)
    assert_allclose(model.predict(words, return_std=True)[0], K @ solve(K, y, 1)[0])


@pytest.mark.parametrize("alpha", [1e-14, 1e-300, 0])
@pytest.mark.parametrize("gap", [0, 1e-12])
def test_repeated_rows_and_a_tiny_alpha_give_the_limit(max_iter, alpha, gap):
    model = KernelRidge(alpha, kernel="rbf", gamma=1, max_iter=max_iter)
    model.fit([[0], [gap], [1], [2]], [0, 2, 3, 5])
    mean, std = model.predict([[0], [1], [2]], return_std=True)
    assert_allclose(mean, [1, 3, 5], atol=1e-9)
    assert np.isfinite(std).all() and np.isfinite(model.dual_coef_).all()


@pytest.mark.parametrize("alpha", [1e-12, 0])
def test_a_kernel_of_few_features_and_a_tiny_alpha_give_least_squares(rng, max_iter, alpha):
    X, y = waves(rng, 300, 2)
    Z = np.c_[np.ones(300), X, X**2, X.prod(axis=1)]
    model = KernelRidge(alpha, kernel="poly", degree=2, max_iter=max_iter).fit(X, y)
    assert_allclose(model.predict(X), Z @ np.linalg.lstsq(Z, y, rcond=None)[0], atol=1e-8)


def test_the_linear_kernel_on_raw_features(rng):
    X, y = waves(rng, 200)
    raw = X * [1e-3, 1, 1e6] + [0, 0, 1.7e9]
    Z = np.c_[X, np.ones(200)]
    model = KernelRidge(0, fit_intercept=True).fit(np.c_[raw, np.full(200, 0.1)], y)
    assert_allclose(
        model.predict(model.X_fit_), Z @ np.linalg.lstsq(Z, y, rcond=None)[0], atol=1e-8
    )


def test_units_change_nothing(rng, max_iter):
    X, y = waves(rng, 200)
    params = {"kernel": "rbf", "gamma": "scale", "fit_intercept": True, "max_iter": max_iter}
    expected = KernelRidge(0.1, **params).fit(X, y).predict(X)
    for unit in 1e-100, 1e100:
        model = KernelRidge(0.1 * unit, **params).fit(X * unit, y * unit, np.full(200, unit))
        assert_allclose(model.predict(X * unit) / unit, expected, atol=1e-7)
    assert_array_equal(KernelRidge(**params).fit(X, np.full(200, 0.1)).predict(X), 0.1)


def test_a_solve_that_stops_short_warns_with_its_residual(rng, monkeypatch):
    monkeypatch.setattr(dual, "_FEW_ROWS", 0)
    X, y = waves(rng, 600, 6)
    model = KernelRidge(1e-3, kernel="rbf", max_iter=2)
    with pytest.warns(ConvergenceWarning, match="relative residual is .* after 2 steps"):
        model.fit(X, y[:, 0])
    residual = y[:, 0] - model.predict(X) - 1e-3 * model.dual_coef_
    assert_allclose(model.residual_, np.linalg.norm(residual) / np.linalg.norm(y[:, 0]))
    for max_iter in None, 1000:
        with pytest.warns(ConvergenceWarning, match="Rounding"):
            model.set_params(alpha=1e-16, max_iter=max_iter).fit(X[:, :1], y)
        assert model.score(X[:, :1], y) > 0.3


@pytest.mark.parametrize("kernel", ["uniform", "epanechnikov"])
def test_a_kernel_that_is_not_mercer(rng, max_iter, kernel):
    X, y = waves(rng, 200)
    with pytest.raises(KernelCheckError) as refusal:
        KernelRidge(kernel=kernel).fit(X, y)
    assert refusal.value.report.witness is not None
    model = KernelRidge(0.013, kernel=kernel, gamma=1, kernel_check="warn", max_iter=max_iter)
    with pytest.warns(KernelCheckWarning):
        model.fit(X, y)
    assert_allclose(model.dual_coef_, solve(gram(X, kernel=kernel), y, 0.013)[0], rtol=1e-5)
    with pytest.raises(ValueError, match="negative eigenvalue"):
        model.predict(X, return_std=True)


def test_many_rows_need_no_gram_matrix_and_threads_change_nothing(rng):
    X, y = waves(rng, 6000, 2)
    tracemalloc.start()
    model = KernelRidge(0.1, kernel="rbf", n_jobs=1).fit(X, y[:, 0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * 6000**2 and 1 < model.n_iter_ < 15
    assert_array_equal(
        model.dual_coef_.copy(), model.set_params(n_jobs=2).fit(X, y[:, 0]).dual_coef_
    )


def test_sparse_rows_by_steps(rng, max_iter):
    X, y = sparse.random(200, 500, 0.02, "csr", random_state=0), rng.normal(size=200)
    for kernel in "linear", "rbf":
        expected = kernel_ridge.KernelRidge(kernel=kernel).fit(X, y).predict(X)
        model = KernelRidge(kernel=kernel, max_iter=max_iter).fit(X, y)
        assert_allclose(model.predict(X), expected, atol=1e-7)


@pytest.mark.parametrize(
    "params",
    [
        {"alpha": -1},
        {"alpha": np.nan},
        {"alpha": "1"},
        {"alpha": [1, 2, 3]},
        {"gamma": -1},
        {"gamma": "wide"},
        {"gamma": [1, 2]},
        {"tol": 0},
        {"max_iter": 0},
        {"degree": -1},
        {"fit_intercept": "yes"},
        {"kernel_params": 3},
    ],
    ids=str,
)
def test_a_bad_parameter_is_named(rng, params):
    with pytest.raises(ValueError, match=next(iter(params))):
        KernelRidge(kernel="rbf", **params).fit(*waves(rng, 10))


@pytest.mark.parametrize("precomputed", [False, True])
def test_a_witness_gives_the_numbers_of_the_users_rows(rng, precomputed):
    def kernel(X, Y):
        return -X @ Y.T

    X, weights = rng.normal(size=(30, 2)), np.arange(30) % 2
    X, kernel = (kernel(X, X), "precomputed") if precomputed else (X, kernel)
    with pytest.raises(KernelCheckError) as refusal:
        KernelRidge(kernel=kernel, kernel_check="raise").fit(X, X[:, 0], weights)
    witness = refusal.value.report.witness
    assert_array_equal(X[witness.rows], witness.points)
    assert weights[witness.rows].all()
