"""A kernel on some of the columns, or with a width for each."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import svm
from sklearn.base import clone

from kernelrules import (
    SVC,
    KernelRuleClassifier,
    LandmarkSVC,
    PairwiseKernel,
    RadialKernel,
    check_mercer,
    gram,
)
from kernelrules._operator.gradients import gradient
from kernelrules._operator.operator import KernelOperator
from kernelrules.kernels import (
    Chi2,
    Epanechnikov,
    Gaussian,
    Laplacian,
    Linear,
    Polynomial,
    Tanimoto,
)

WIDTHS = np.array([1.0, 2, 0.5, 3, 1.5])


class Cauchy(RadialKernel):
    def profile(self, r):
        return 1 / (1 + r**2)


def squares(A, B):
    return ((A[:, None] - B) ** 2).sum(axis=2)


def gauss(A, B):
    return np.exp(-squares(A, B))


CASES = {
    "on": (Gaussian().on([3, 0]), lambda A, B: gauss(A[:, [0, 3]], B[:, [0, 3]])),
    "mask": (
        Gaussian().on([True, False, False, False, True]),
        lambda A, B: gauss(A[:, ::4], B[:, ::4]),
    ),
    "widths": (Cauchy().scaled(WIDTHS), lambda A, B: 1 / (1 + squares(A / WIDTHS, B / WIDTHS))),
    "nested": (
        2 * Gaussian().on([1]).scaled([9, 2]).on([0, -1]),
        lambda A, B: 2 * gauss(A[:, 4:] / 2, B[:, 4:] / 2),
    ),
    "product": (
        Gaussian().on([0, 1]) * Cauchy().scaled(2).on([2]),
        lambda A, B: gauss(A[:, :2], B[:, :2]) / (1 + squares(A[:, 2:3], B[:, 2:3]) / 4),
    ),
    "mixed": (
        (Gaussian().on([0, 1]) + 3 * Linear().on([2, 3])).scaled(WIDTHS),
        lambda A, B: (
            gauss(A[:, :2] / [1, 2], B[:, :2] / [1, 2]) + 3 * A[:, 2:4] / [0.25, 9] @ B[:, 2:4].T
        ),
    ),
    "divided": (
        2 * Laplacian(0.5).scaled(WIDTHS) + Gaussian(),
        lambda A, B: 2 * np.exp(-0.5 * abs((A[:, None] - B) / WIDTHS).sum(axis=2)) + gauss(A, B),
    ),
    "dots": (
        Polynomial(degree=2, gamma=1, coef0=1).on([4]),
        lambda A, B: (1 + A[:, 4:] @ B[:, 4:].T) ** 2,
    ),
}
each_case = pytest.mark.parametrize(("kernel", "formula"), CASES.values(), ids=list(CASES))


@each_case
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_gram_is_the_formula(kernel, formula, form, build, rng):
    X, Y = rng.normal(size=(40, 5)), rng.normal(size=(300, 5))
    for same in [kernel, pickle.loads(pickle.dumps(kernel)), clone(kernel)]:
        assert_allclose(gram(form(X), form(Y), kernel=same), formula(X, Y), rtol=1e-10, atol=1e-12)


@each_case
@pytest.mark.parametrize("cache_size", [200, 0.05])
def test_an_svm_is_that_of_the_precomputed_matrix(kernel, formula, cache_size, rng):
    X, y = rng.normal(size=(150, 5)), rng.integers(2, size=150)
    K = formula(X, X)
    expected = svm.SVC(kernel="precomputed", tol=1e-5).fit(K, y).decision_function(K)
    gamma = "scale" if kernel is CASES["dots"][0] else 1.0
    model = SVC(kernel=kernel, gamma=gamma, tol=1e-7, cache_size=cache_size).fit(X, y)
    assert_allclose(model.decision_function(X), expected, atol=2e-3)


@each_case
def test_the_gradient_is_a_difference_quotient(kernel, formula, rng):
    X, Q, weights = rng.normal(size=(30, 5)), rng.normal(size=(6, 5)), rng.normal(size=30)
    steps = 1e-6 * np.eye(5)
    expected = [(formula(Q + step, X) - formula(Q - step, X)) @ weights / 2e-6 for step in steps]
    assert_allclose(gradient(KernelOperator(kernel, X), Q, weights, 1)[:, 0].T, expected, atol=1e-6)


@pytest.mark.parametrize("name", ["on", "mask", "widths", "nested", "product"])
def test_a_rule_votes_by_the_formula(name, rng):
    X, Q, y = rng.normal(size=(200, 5)), rng.normal(size=(20, 5)), rng.integers(2, size=200)
    kernel, formula = CASES[name]
    model = KernelRuleClassifier(kernel=kernel, bandwidth=1.0, kernel_check="off").fit(X, y)
    votes = formula(Q, X)
    assert_allclose(model.predict_proba(Q)[:, 1], votes @ y / votes.sum(axis=1), atol=1e-9)


def test_an_empty_window_asks_the_nearest_row_on_the_kernels_columns():
    X, kernel = [[0.0, 100], [5, 0]], Epanechnikov().on([0])
    assert KernelRuleClassifier(kernel=kernel, bandwidth=0.1).fit(X, [0, 1]).predict([[1, 0]]) == 0


@pytest.mark.parametrize("make", [SVC, LandmarkSVC, KernelRuleClassifier])
def test_names_are_positions(make, rng):
    X = pd.DataFrame(rng.normal(size=(80, 3)), columns=["age", "pay", "rent"])
    y = X["age"] > X["rent"]
    named, placed = (make(kernel=Gaussian().on(c)).fit(X, y) for c in (["rent", "age"], [2, 0]))
    method = "predict_proba" if make is KernelRuleClassifier else "decision_function"
    assert_allclose(getattr(named, method)(X), getattr(placed, method)(X))
    assert named.kernel.columns == ["rent", "age"]
    assert named.score(X, y) > 0.85


@pytest.mark.parametrize("make", [SVC, LandmarkSVC, KernelRuleClassifier])
@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (Gaussian().on(["agee"]), "'agee', unknown"),
        (Gaussian().on([2]), "column 2, unknown"),
        (Gaussian().on([True, False, True]), "unknown|mask"),
        (Gaussian().scaled([1, 2, 3]), "each of the 2 features"),
    ],
)
def test_columns_that_are_not_there(make, kernel, message, rng):
    X = pd.DataFrame(rng.normal(size=(20, 2)), columns=["age", "pay"])
    with pytest.raises(ValueError, match=message):
        make(kernel=kernel).fit(X, np.arange(20) % 2)


@pytest.mark.parametrize("columns", [[], [0, 0], [0, "a"], [0.5], [False, False]])
def test_columns_that_mean_nothing(columns):
    with pytest.raises(ValueError, match="columns must be"):
        Gaussian().on(columns)


def test_only_its_own_columns_must_be_in_a_kernels_domain(rng):
    X, y = np.column_stack([rng.normal(size=30), rng.random((30, 2))]), np.arange(30) % 2
    model = SVC(kernel=Gaussian().on([0]) * Chi2().on([1, 2])).fit(X, y)
    with pytest.raises(ValueError, match="negative"):
        model.predict(X[:, ::-1])


def test_what_is_proved_of_the_parts_is_kept():
    kernel = Gaussian().scaled([1, 2]).on([0, 1]) * Tanimoto().on([2, 3]) + Cauchy().on([4])
    assert check_mercer(kernel, dim=5).proof
    assert check_mercer(Epanechnikov().on([0, 1]), dim=5).witness is not None


@pytest.mark.parametrize("make", [SVC, LandmarkSVC])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_default_width_comes_from_what_the_kernel_sees(make, form, rng):
    X, y = rng.normal(size=(80, 3)), rng.integers(2, size=80)
    options = {"tol": 1e-8, "random_state": 0}
    expected = make(**options).fit(X[:, :2], y).decision_function(X[:, :2])
    raw, kernel = form(X * [1e-3, 1e3, 1e9]), Gaussian().scaled([1e-3, 1e3]).on([0, 1])
    model = make(kernel=kernel, **options).fit(raw, y)
    assert_allclose(model.decision_function(raw), expected, atol=1e-4)


def test_one_width_on_a_pairwise_kernel_says_that_it_does_nothing(rng):
    X = rng.random((5, 2))
    with pytest.warns(UserWarning, match="one width changes nothing"):
        assert_allclose(gram(X, kernel=Laplacian().scaled(2)), gram(X, kernel=Laplacian()))


def test_a_plugin_is_judged_on_the_rows_that_it_gets():
    class Shared(PairwiseKernel):
        domain = "binary"

        def pairwise(self, X, Y):
            return X @ Y.T

    X, kernel = np.array([[0.0, 2], [3, 0], [3, 2]]), Shared().scaled([3, 2])
    assert_allclose(gram(X, kernel=kernel), [[1, 0, 1], [0, 1, 1], [1, 1, 2]])
    assert check_mercer(kernel, X=X).ok
    with pytest.raises(ValueError, match="binary"):
        gram(X > 0, kernel=kernel)
