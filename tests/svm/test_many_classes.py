"""Pairs that are solved and counted in compiled code, against one pair at a time."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from kernelrules import SVC, NuSVC, gram
from kernelrules._solvers.dual.solver import Solver
from kernelrules.kernels import Gaussian, Linear, Matern32, Polynomial
from kernelrules.svm import _pairs, _voting
from kernelrules.svm._ballot import count

KERNELS = [Gaussian(), 3 * Matern32(), Matern32() + 0.1 * Linear(), Polynomial(2), Linear()]
#: Bands of many classes, of one, and a class that is too large for a block among them.
SIZES = [[9] * 17, [1, 70, 2, 130, 3, 60, 60], [4, 5, 700, 6, 3]]


def clusters(rng, sizes, d=4, spread=2):
    y = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    return (spread * rng.normal(size=(len(sizes), d))[y] + rng.normal(size=(len(y), d))) / 2, y


@pytest.fixture
def handed_over(monkeypatch):
    """The number of variables in each problem that reaches the general solver."""
    sizes, solve = [], Solver.solve

    def noting(self, problem):
        sizes.append(len(problem.target))
        return solve(self, problem)

    monkeypatch.setattr(Solver, "solve", noting)
    return sizes


@pytest.mark.parametrize("sizes", SIZES, ids=["even", "uneven", "one large"])
@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
def test_every_pair_is_optimal_on_the_plain_matrix(build, rng, kernel, sizes):
    X, y = clusters(rng, sizes)
    weights = rng.uniform(0.5, 2, len(y))
    rows = sparse.csr_array(X) if len(sizes) == 7 else X
    model = SVC(kernel=kernel, gamma="auto" if kernel in KERNELS[:3] else "scale", tol=1e-6)
    model.set_params(decision_function_shape="ovo").fit(rows, y, weights)
    K = kernel._evaluate(X, X, 2.0)
    lines = np.zeros((len(sizes) - 1, len(y)))
    lines[:, model.support_] = sparse.csr_array(model.dual_coef_).toarray()
    values = model.decision_function(rows)
    for index, (i, j) in enumerate(combinations(range(len(sizes)), 2)):
        beta, signs = lines[j - 1] * (y == i) + lines[i] * (y == j), 1.0 * (y == i) - (y == j)
        assert_allclose(values[:, index], K @ beta + model.intercept_[index], atol=1e-6)
        alpha, margins = (signs * beta)[signs != 0], (signs * values[:, index])[signs != 0]
        assert abs(beta.sum()) < 1e-9 and alpha.min() >= 0
        assert np.all(margins[alpha < weights[signs != 0]] > 1 - 1e-5)
        assert np.all(margins[alpha > 0] < 1 + 1e-5)


@pytest.mark.parametrize(
    "model",
    [SVC(), SVC(C=1e6), SVC(C=np.inf), NuSVC(nu=0.3), NuSVC(nu=0.9, gamma=1e-4)],
    ids=repr,
)
def test_small_pairs_need_no_python_and_end_as_the_solver_would(
    rng, monkeypatch, handed_over, model
):
    X, y = clusters(rng, [7] * 6 + [3], spread=5)
    if isinstance(model, NuSVC):
        X, y = X[y < 6], y[y < 6]
    model.set_params(probability=True, random_state=0, decision_function_shape="ovo")
    values, chances = model.fit(X, y).decision_function(X), model.predict_proba(X)
    assert handed_over == []
    assert model.duality_gap_ < 0.1
    monkeypatch.setattr(Solver, "is_small", lambda *_: False)
    assert_allclose(model.fit(X, y).decision_function(X), values, atol=1e-2)
    assert_allclose(model.predict_proba(X), chances, atol=1e-2)
    assert len(handed_over) > 5 * values.shape[1]


def test_small_pairs_stay_small_beside_a_large_class(rng, handed_over):
    SVC().fit(*clusters(rng, SIZES[2]))
    assert sorted(handed_over) == [703, 704, 705, 706]


def test_a_dear_value_is_computed_once(rng):
    X, y = clusters(rng, [8] * 50, d=400)
    assert SVC(n_jobs=1).fit(X, y).cache_info_.evaluations < 0.7 * len(X) ** 2


def test_the_model_depends_on_neither_threads_nor_batches(rng, monkeypatch):
    X, y = clusters(rng, [9] * 40)
    one = SVC(probability=True, random_state=0, n_jobs=1).fit(X, y)
    monkeypatch.setattr(_pairs, "_BATCH_WORK", 0)
    monkeypatch.setattr(_voting, "_BLOCK_VALUES", 0)
    two = SVC(probability=True, random_state=0, n_jobs=2).fit(X, y)
    assert_array_equal(one.dual_coef_, two.dual_coef_)
    assert_array_equal(one.n_iter_, two.n_iter_)
    chances = two.predict_proba(X[:70])
    monkeypatch.undo()
    assert_array_equal(one.predict_proba(X[:70]), chances)


def test_max_iter_holds_for_pairs_and_folds(rng):
    X, y = clusters(rng, [10] * 4)
    with pytest.warns(ConvergenceWarning, match=r"max_iter=2 in 3\d of 36 problems"):
        model = SVC(max_iter=2, probability=True, random_state=0).fit(X, y)
    assert_array_equal(model.n_iter_, 2)


@pytest.mark.parametrize("k", [2, 3, 11])
def test_the_count_is_numpys(rng, k):
    n_support = rng.integers(0, 11, k).astype(np.int32)
    groups, (first, second) = np.arange(k).repeat(n_support), np.triu_indices(k, 1)
    # Small integers, so that some values are exactly 0.
    K, lines, intercepts = (
        rng.integers(-1, 2, shape).astype(float)
        for shape in ((50, len(groups)), (len(groups), k - 1), len(first))
    )
    sums = np.einsum("qv,vc,vl->qcl", K, np.eye(k)[groups], lines)
    values = sums[:, first, second - 1] + sums[:, second, first] + intercepts

    def tally(firsts, seconds):
        return firsts @ np.eye(k)[first] + seconds @ np.eye(k)[second]

    sure = tally(values, -values)
    ranks = tally(values >= 0, values < 0) + sure / (3 * (abs(sure) + 1))
    expected = {"values": values, "votes": tally(values > 0, values <= 0), "ranks": ranks}
    for wanted, result in expected.items():
        assert_array_equal(count(K, k, wanted, intercepts, lines, n_support), result)
        assert_array_equal(count(sums.reshape(50, -1).copy(), k, wanted, intercepts), result)
        assert_array_equal(count(values.copy(), k, wanted), result)


def test_attributes_of_the_wrong_shape_are_refused(rng):
    X, y = clusters(rng, [5] * 4)
    model = SVC(kernel="precomputed").fit(K := gram(X), y)
    model.intercept_ = model.intercept_[:2]
    with pytest.raises(ValueError, match="do not agree"):
        model.predict(K)
