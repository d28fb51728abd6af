"""An SVM that does not warn meets ``tol`` on every row, by exact sums of float64 kernel values."""

import math
import warnings

import numpy as np
import pytest
from reference import PROFILES
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning

from kernelrules import SVC, SVR, OneClassSVM

pytestmark = pytest.mark.filterwarnings("ignore:Feature .* has a spread")


def violation(model, K, y):
    """How far a row that can rise scores above one that can fall, or the intercept."""
    beta = np.zeros(len(y))
    beta[model.support_] = sparse.csr_array(model.dual_coef_).toarray()[0]
    score = y - [math.fsum(terms) for terms in K[:, model.support_] * beta[model.support_]]
    if isinstance(model, SVC):
        low, high, tube = np.minimum(model.C * y, 0), np.maximum(model.C * y, 0), 0
    else:
        low, high, tube = -model.C, model.C, model.epsilon
    rising = score - np.where(beta < 0, -tube, tube)
    falling = score - np.where(beta > 0, tube, -tube)
    top, bottom, level = rising[beta < high].max(), falling[beta > low].min(), model.intercept_[0]
    return max(top - bottom, top - level, level - bottom)


def two_clusters(rng, d, offset, noise, n=700):
    """Too many rows to be solved as one float64 block. The smaller cluster is off centre."""
    X = rng.normal(size=(n, d))
    y = np.sign(X[:, 0] + noise * rng.normal(size=n))
    X[: 3 * n // 7] += offset
    return X / d**0.5, y


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("d", "offset", "C"), [(4, 1e5, 0.1), (2, 1e5, 1000), (30, 60, 0.1)])
def test_rows_that_float32_puts_clear_of_the_margin_are_checked(seed, d, offset, C):
    X, y = two_clusters(np.random.default_rng(seed), d, offset, noise=0.5 if C < 1 else 0.1)
    model = SVC(C=C, gamma=0.1, tol=1e-6).fit(X, y)
    assert violation(model, np.exp(-0.1 * cdist(X, X, "sqeuclidean")), y) < model.tol


@pytest.mark.parametrize("half_gap", np.linspace(3e-4, 6e-4, 8))
def test_a_row_that_the_float64_finish_pushes_out_of_the_tube_is_taken_in(build, half_gap):
    """Two close rows set a steep slope, which float32 gets wrong by some per cent.

    A third lies just outside the tube of the right slope, so well inside that of a gentler one.
    """
    X, y = np.zeros((900, 1)), np.zeros(900)
    X[:3, 0] = -half_gap, half_gap, 0.7
    K = np.exp(-cdist(X, X, "sqeuclidean"))
    y[:3] = -100.01, 100.01, 0.01 * (K[2, 1] - K[2, 0]) / (1 - K[0, 1]) - 100.02
    model = SVR(C=1e6, gamma=1, epsilon=100, tol=1e-6).fit(X, y)
    assert violation(model, K, y) < model.tol


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("kernel", "offset", "tol"),
    [("gaussian", 1e6, 1e-6), ("gaussian", 1e20, 1e-6), ("exponential", 3, 1e-9)],
)
def test_close_rows_keep_the_digits_of_their_distance(rng, kernel, offset, tol, form):
    """A matrix product loses them far from the centre, and a square root magnifies the loss."""
    X, y = two_clusters(rng, 30, offset, noise=0.5)
    model = SVC(kernel=kernel, C=10, gamma=1, tol=tol).fit(form(X), y)
    assert violation(model, PROFILES[kernel](cdist(X, X)), y) < tol


@pytest.mark.parametrize("seed", range(3))
def test_scores_that_have_drifted_do_not_pass_for_optimal(seed):
    """Thousands of updates of size C each round, and ``tol`` is a few roundings of one."""
    X, y = two_clusters(np.random.default_rng(seed), 2, 0, noise=0.5)
    K, C = np.exp(-6 * cdist(X, X, "sqeuclidean")), 2.0**20
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        model = SVC(kernel="precomputed", C=C, tol=2e-15 * C).fit(K, y)
    warned = any(issubclass(warning.category, ConvergenceWarning) for warning in caught)
    assert violation(model, K, y) < (1e-6 if warned else model.tol)


@pytest.mark.parametrize("n", [60, 700])
@pytest.mark.parametrize("seed", range(4))
def test_rounding_puts_no_row_of_the_boundary_outside(seed, n):
    X = np.random.default_rng(seed).normal(size=(n, 2))
    model = OneClassSVM(nu=0.1, gamma=1, tol=1e-7).fit(X)
    at_bound = model.support_[model.dual_coef_[0] == 1]
    assert (np.delete(model.predict(X), at_bound) == 1).all()


def test_a_far_origin_costs_the_weights_of_a_linear_model_no_digits(rng):
    """The shift rounds no feature. Its products with the coefficients would not cancel."""
    X = rng.integers(-20, 20, (200, 2)) * 1.0
    model = SVC(kernel="linear", C=0.7).fit(X + 1e14, X[:, 0] + rng.normal(0, 9, 200) > 0)
    np.testing.assert_allclose(model.coef_, model.dual_coef_ @ X[model.support_], atol=1e-8)


@pytest.mark.parametrize("seed", range(6))
def test_a_coefficient_a_rounding_from_its_bound_does_not_set_the_intercept(seed):
    """The classes weigh the same but for rounding, and at so small a C all rows are at a bound."""
    X, y = np.random.default_rng(seed).normal(size=(37, 2)), np.where(np.arange(37) < 11, 1, -1)
    model = SVC(C=0.01, gamma=1, class_weight="balanced", tol=1e-9).fit(X, y)
    score = y - (model.decision_function(X) - model.intercept_)
    assert model.intercept_[0] == pytest.approx((score[y < 0].max() + score[y > 0].min()) / 2)


def test_fresh_scores_are_summed_without_growing(rng):
    X = rng.normal(size=(1500, 2))
    y, C, tol = np.sign(X[:, 0] + 2 * rng.normal(size=1500)), 2.0**20, 3e-7
    K = np.exp(-0.1 * ((X[:, None] - X) ** 2).sum(axis=2))
    model = SVC(kernel="precomputed", C=C, tol=tol, kernel_check="off").fit(K, y)
    beta = np.zeros(len(X))
    beta[model.support_] = model.dual_coef_[0]
    score = y - np.array([math.fsum(row * beta) for row in K])
    low, high = np.minimum(C * y, 0), np.maximum(C * y, 0)
    assert model.fit_status_ == 0
    assert score[beta < high].max() - score[beta > low].min() < tol
