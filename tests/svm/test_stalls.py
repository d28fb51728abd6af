"""Raw features reach the optimum. Where float64 cannot, the fit says so, and does no harm."""

import pickle
from contextlib import nullcontext

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning

from kernelrules import SVC, SVCCV, SVR, NuSVC, NuSVR, OneClassSVM
from kernelrules._solvers.dual.monomials import Expansion, Monomials
from kernelrules.kernels import Linear

pytestmark = pytest.mark.filterwarnings("error")
YEARS = 1990 + np.arange(30.0)[:, None]
TREND = np.arange(30) / 2 + np.random.default_rng(1).normal(size=30)


def noisy_plane(n=500):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 3))
    return X, X[:, 0] + X[:, 1] + 0.3 * rng.normal(size=n)


def values(model, X):
    return getattr(model, "decision_function", model.predict)(X)


@pytest.mark.parametrize("expansion", [(1, 1, 0, 1), (1, 2, 3, 1), (3, 0.5, 0, 7), (4, 0.3, 2, 1)])
def test_monomials_multiply_to_the_kernel(rng, expansion):
    X, (degree, gamma, coef0, height) = rng.normal(size=(9, 3)), expansion
    for origin in None, X[0]:
        monomials = Monomials(Expansion(*expansion), 3, origin)
        features = monomials.of(X) + monomials.at_origin()
        assert features.shape[1] == monomials.width
        assert_allclose(
            features @ features.T, height * (gamma * X @ X.T + coef0) ** degree, atol=1e-12
        )


def test_monomials_keep_their_digits_far_from_zero():
    found = Monomials(Expansion(3), 1, np.array([1e12])).of(np.array([[1e12 + 1]]))
    assert found[0, 0] == pytest.approx((10**12 + 1) ** 3 - 10**36, rel=1e-14)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_years_and_timestamps(form):
    model = SVR(kernel="poly", degree=4).fit(form(YEARS), TREND)
    assert model.score(YEARS, TREND) == pytest.approx(0.963, abs=0.001)
    t = np.arange(200)
    X, y = 1.7e12 + 8.64e7 * t[:, None], t / 10 + np.random.default_rng(0).normal(size=200)
    model = SVR(kernel="linear").fit(form(X), y)
    assert model.score(X, y) > 0.96 and model.duality_gap_ < 1e-6
    assert_allclose((X @ model.coef_.T)[:, 0] + model.intercept_, model.predict(X), atol=1e-9)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("cls", [SVC, NuSVC, SVR, NuSVR])
def test_a_wide_feature_is_as_good_as_free(cls, form):
    """So beyond some width the model stays as it is, and the dual solver can find that one."""
    X, y = noisy_plane(200)
    y = y if cls in (SVR, NuSVR) else y > 0
    expected = values(cls(kernel="linear", tol=1e-6).fit(X * [1, 300, 1], y), X * [1, 300, 1])
    for width, level in (1e8, 0), (1e10, 0), (1e9, 1.7e12), (1e17, 0):
        wide = form(X * [1, width, 1] + [0, level, 0])
        model = pickle.loads(pickle.dumps(cls(kernel="linear").fit(wide, y)))
        assert_allclose(values(model, wide), expected, atol=1e-3 * np.ptp(expected))


@pytest.mark.parametrize("column", [1, 2])
@pytest.mark.parametrize("wild", [1e12, -1e12, 1e20])
def test_one_wild_cell(column, wild):
    X, y = noisy_plane()
    y, X[0, column] = y > 0, wild
    y[0] = wild > 0
    model = SVC(kernel="linear").fit(X, y)
    assert model.score(X, y) > 0.9
    X[0, column] = np.sign(wild) * 1e4
    assert_allclose(model.coef_, SVC(kernel="linear", tol=1e-6).fit(X, y).coef_, atol=0.02)


@pytest.mark.parametrize("degree, coef0", [(2, 0), (2, 1), (3, 0), (3, 1)])
@pytest.mark.parametrize("cls", [SVC, NuSVC, SVR, NuSVR])
def test_polynomials_of_years_and_prices(cls, degree, coef0):
    X, y = noisy_plane(150)
    X, y = X * [10, 1e4, 1] + [2000, 1e5, 5], y if cls in (SVR, NuSVR) else y > 0
    model = cls(kernel="poly", degree=degree, coef0=coef0, gamma=0.01)
    if cls is NuSVC:  # At 0.5 the widest feature alone gives the widest margin.
        model.set_params(nu=0.3)
    assert model.fit(X, y).score(X, y) > 0.85 and model.duality_gap_ < 1e-3


def test_one_class_beside_a_wide_feature():
    X = noisy_plane(200)[0] + [5, 0, 5]
    models = [OneClassSVM(kernel="linear", nu=0.2).fit(X * [1, w, 1]) for w in (300, 1e10)]
    expected = values(models[0], X * [1, 300, 1])
    assert_allclose(values(models[1], X * [1, 1e10, 1]), expected, atol=0.01 * np.ptp(expected))
    assert np.mean(models[1].predict(X * [1, 1e10, 1]) < 0) <= 0.2


def test_many_classes_a_search_and_probabilities():
    X, y = load_iris(return_X_y=True)
    model = SVC(kernel="poly", probability=True, random_state=0).fit(X + 2000, y)
    assert np.mean(model.predict_proba(X + 2000).argmax(axis=1) == y) > 0.9
    wide = X * [1, 1, 1e10, 1]
    assert SVCCV(kernel="linear", Cs=[1.0], cv=3).fit(wide, y).best_score_ > 0.9
    assert SVC(kernel=2 * Linear()).fit(wide, y).score(wide, y) > 0.9


def test_hashed_timestamps():
    X, y = noisy_plane(200)
    thin = sparse.csr_array(X * [1, 1e9, 1] + [0, 1.7e12, 0])
    hashed = sparse.csr_array((thin.data, thin.indices * 10**6, thin.indptr), (200, 2**24))
    narrow, wide = (SVR(kernel="linear").fit(rows, y) for rows in (thin, hashed))
    assert_allclose(wide.predict(hashed), narrow.predict(thin), atol=1e-6)
    assert_allclose(wide.coef_.data, narrow.coef_.data, rtol=1e-6)


def test_a_refit_forgets_the_explicit_weights():
    X, y = noisy_plane(100)
    model = SVR(kernel="linear").fit(X * 1e10, y).fit(X, y)
    assert_array_equal(model.predict(X), SVR(kernel="linear").fit(X, y).predict(X))


@pytest.mark.parametrize("kernel, width", [("rbf", 1), ("linear", 1), ("linear", 1e9)])
@pytest.mark.parametrize("C", [1e10, np.inf])
def test_a_hard_margin_has_a_small_gap_and_no_row_inside(build, kernel, width, C):
    X, y = load_iris(return_X_y=True)
    X = X * [1, width, 1, 1]
    model = SVC(C=C, kernel=kernel).fit(X, y == 0)
    assert model.duality_gap_ < 0.01
    assert 1 - 1e-12 <= (np.where(y == 0, 1, -1) * model.decision_function(X)).min() < 1.001


def test_out_of_reach_a_fit_warns_is_no_worse_than_a_constant_and_tells_its_gap():
    """The same kernel as a matrix has no features to turn to."""
    reached = SVR(kernel="poly", degree=4).fit(YEARS, TREND)
    K = (YEARS @ YEARS.T / YEARS.var()) ** 4
    with pytest.warns(ConvergenceWarning, match="stalled"):
        model = SVR(kernel="precomputed", kernel_check="off").fit(K, TREND)

    def loss(predictions):
        return np.maximum(abs(predictions - TREND) - 0.1, 0).sum()

    found = loss(model.predict(K))
    assert found <= loss(np.median(TREND)) * (1 + 1e-9)
    assert model.duality_gap_ >= 1 - loss(reached.predict(YEARS)) / found


def test_a_wild_cell_under_a_polynomial_spoils_no_other_row():
    X, y = noisy_plane(200)
    X[0, 2] = 1e12
    with pytest.warns(ConvergenceWarning, match="stalled"):
        model = SVR(kernel="poly", coef0=1, gamma=1).fit(X, y)
    assert model.score(X, y) > 0.9


@pytest.mark.parametrize("as_matrix", [False, True])
def test_scores_that_are_all_rounding_do_not_pass_for_an_optimum(as_matrix):
    """On few rows they often meet the optimality conditions by chance."""
    for seed in range(60):
        rng = np.random.default_rng(seed)
        X, degree = 2000 + 10 * rng.normal(size=(8, 1)), 3 + seed % 5
        y = X[:, 0] + rng.normal(size=8)
        model = SVR(kernel="poly", degree=degree, gamma=1, epsilon=0)
        if as_matrix:
            X = (X @ X.T) ** degree
            model.set_params(kernel="precomputed", kernel_check="off")
        with pytest.warns(ConvergenceWarning) if as_matrix else nullcontext():
            errors = model.fit(X, y).predict(X) - y
        assert abs(errors).sum() <= abs(y - np.median(y)).sum() * (1 + 1e-9)
