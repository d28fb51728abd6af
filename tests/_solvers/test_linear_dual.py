from types import SimpleNamespace

import numpy as np
import pytest
from scipy import optimize, sparse
from sklearn.datasets import load_breast_cancer

from kernelrules._solvers.dual import primal
from kernelrules._solvers.dual.monomials import Expansion
from kernelrules._solvers.dual.problem import DualProblem


def solve_linear_dual(X, signs, linear, upper, balance=0.0, total=None, n_threads=1):
    """α, from the problem in β = signs·α."""
    order = np.argsort(-signs, kind="stable")
    signs, linear, upper = signs[order], linear[order], upper[order]
    sums = np.where(signs > 0, balance + (total or 0) / 2, (total or 0) / 2)
    start = signs * sums * upper / np.where(signs > 0, upper @ (signs > 0), upper @ (signs < 0))
    box = np.minimum(signs * upper, 0), np.maximum(signs * upper, 0)
    split = len(signs) if total is None else int(np.sum(signs > 0))
    problem = DualProblem(SimpleNamespace(indices=order), -signs * linear, *box, start, split)
    kernel = primal.ExplicitKernel(Expansion(), X, np.ones(len(signs)), centred=not balance)
    solution = primal.PrimalSolver(kernel, problem, n_threads).solve(1e-3, 1e-8)
    assert solution.status == "optimal"
    return (signs * solution.beta)[np.argsort(order)]


def problem(form, seed, n=24):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3)) + 1
    signs = np.resize([1.0, -1.0], n)
    X[:, 0] += signs
    upper = rng.uniform(0.5, 2, n)
    if form == "classes":
        return X, signs, -np.ones(n), upper, {}
    if form == "nu":
        return X, signs, np.zeros(n), upper, {"total": 0.6 * upper.sum()}
    if form == "one class":
        return X, np.ones(n), np.zeros(n), upper, {"balance": 0.3 * upper.sum()}
    y = np.tile(X[:, 0] + rng.normal(size=n), 2)
    X, signs, upper = np.tile(X, (2, 1)), np.repeat([1.0, -1.0], n), np.tile(upper, 2)
    if form == "regression":
        return X, signs, 0.1 - signs * y, upper, {}
    return X, signs, -signs * y, upper, {"total": 0.2 * upper.sum()}


def violation(X, signs, linear, upper, alpha, grouped=False):
    """As the working-set solver measures it. If ``grouped``, each sign has its own sum."""
    score = -signs * linear - X @ (X.T @ (signs * alpha))
    rises, falls = np.where(signs > 0, [alpha < upper, alpha > 0], [alpha > 0, alpha < upper])
    groups = [signs > 0, signs < 0] if grouped else [True]
    return max(score[rises & group].max() - score[falls & group].min() for group in groups)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("form", ["classes", "nu", "one class", "regression", "nu regression"])
def test_optimum_is_that_of_a_general_optimiser(form, seed):
    X, signs, linear, upper, constraints = problem(form, seed)
    Q = np.outer(signs, signs) * (X @ X.T)
    targets = [constraints.get("balance", 0)] + [constraints.get("total")] * ("nu" in form)
    A = np.array([signs, np.ones(len(X))][: len(targets)])
    expected = optimize.minimize(
        lambda a: (a @ Q @ a / 2 + linear @ a, Q @ a + linear),
        upper / 2,
        jac=True,
        method="SLSQP",
        bounds=optimize.Bounds(0, upper),
        constraints=optimize.LinearConstraint(A, targets, targets),
        options={"ftol": 1e-12, "maxiter": 1000},
    )
    alpha = solve_linear_dual(X, signs, linear, upper, **constraints)
    assert alpha @ Q @ alpha / 2 + linear @ alpha == pytest.approx(expected.fun, rel=1e-6)
    np.testing.assert_allclose(A @ alpha, targets, atol=1e-9)
    assert violation(X, signs, linear, upper, alpha, "nu" in form) < 2e-6


def test_unscaled_features_far_from_the_origin():
    X, y = load_breast_cancer(return_X_y=True)
    signs, ones = 2.0 * y - 1, np.ones(len(y))
    alpha, shifted = (solve_linear_dual(X + by, signs, -ones, 100 * ones) for by in (0, 1e6))
    coef = X.T @ (signs * alpha)
    assert alpha.sum() - coef @ coef / 2 == pytest.approx(2892.09, abs=0.01)
    assert violation(X, signs, -ones, 100 * ones, alpha) < 2e-6
    assert np.count_nonzero(alpha) == 43
    np.testing.assert_allclose(shifted, alpha, atol=1e-3)


def test_threads_do_not_change_the_result():
    X, signs, linear, upper, _ = problem("classes", 0, n=20_000)
    one, two = (solve_linear_dual(X, signs, linear, upper, n_threads=n) for n in (1, 2))
    np.testing.assert_array_equal(one, two)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_features_made_by_tiles_give_the_same_optimum(monkeypatch, form):
    X, signs, linear, upper, _ = problem("classes", 0, n=10_000)
    expected = solve_linear_dual(X, signs, linear, upper)
    monkeypatch.setattr(primal, "KEPT_VALUES", 1000)
    found = solve_linear_dual(form(X), signs, linear, upper)
    np.testing.assert_allclose(found, expected, atol=1e-6)
