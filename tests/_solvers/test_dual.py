import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import minimize

from kernelrules import RadialKernel
from kernelrules._operator.operator import KernelOperator
from kernelrules._solvers.dual.problem import DualProblem
from kernelrules._solvers.dual.solver import Solver
from kernelrules.kernels import Exponential, Gaussian, Linear, Matern32, Matern52, Polynomial


class Cauchy(RadialKernel):
    def profile(self, r):
        return 1 / (1 + r * r)


def random_problem(rng, gram, n, form, C=3.0):
    """Classification, its nu form, or regression, whose rows have two variables."""
    columns = gram.columns(np.arange(n), gram.has_float32)
    signs = np.where(np.arange(n) < n // 2, 1.0, -1.0)
    limits = C * rng.uniform(0.5, 2, n)
    if form == "regression":
        y = rng.normal(size=n)
        target, signs = np.r_[y - 0.2, y + 0.2], np.repeat([1.0, -1.0], n)
        limits = np.tile(limits, 2)
    else:
        target = signs * (form == "C")
    box = np.minimum(signs * limits, 0), np.maximum(signs * limits, 0)
    if form == "nu":
        return DualProblem(columns, target, *box, signs * 0.4 * C, n // 2)
    return DualProblem(columns, target, *box, np.zeros_like(target), len(target))


def violation(K, problem, beta):
    score = problem.target - np.resize(K @ beta.reshape(-1, len(K)).sum(axis=0), len(beta))
    worst = 0
    for part in slice(problem.split), slice(problem.split, None):
        assert beta[part].sum() == pytest.approx(problem.start[part].sum(), abs=1e-8)
        top = score[part][(beta < problem.high)[part]].max(initial=-np.inf)
        worst = max(worst, top - score[part][(beta > problem.low)[part]].min(initial=np.inf))
    assert np.all((problem.low <= beta) & (beta <= problem.high))
    return worst


@pytest.mark.parametrize("form", ["C", "nu", "regression"])
@pytest.mark.parametrize("small", [False, True], ids=["working sets", "one block"])
def test_the_optimum_is_scipys(build, rng, monkeypatch, form, small):
    monkeypatch.setattr(Solver, "is_small", lambda *_: small)
    X = rng.normal(size=(24, 2))
    gram = KernelOperator(Gaussian(), X, 1.0).gram(10, 1)
    problem = random_problem(rng, gram, len(X), form)
    copies = len(problem.target) // len(X)
    Q = np.tile(Gaussian()._evaluate(X, X), (copies, copies))
    groups = np.arange(len(Q)) >= problem.split
    A = np.array([groups == group for group in np.unique(groups)], dtype=float)
    best = minimize(
        lambda b: (b @ Q @ b / 2 - problem.target @ b, Q @ b - problem.target),
        problem.start,
        jac=True,
        method="SLSQP",
        bounds=np.c_[problem.low, problem.high],
        constraints={"type": "eq", "fun": lambda b: A @ (b - problem.start), "jac": lambda b: A},
        options={"ftol": 1e-13, "maxiter": 1000},
    )
    solution = Solver(gram, 1e-9).solve(problem)
    beta = solution.beta
    assert beta @ Q @ beta / 2 - problem.target @ beta == pytest.approx(best.fun, abs=1e-8)
    assert solution.status == "optimal"
    assert 0 <= solution.gap < 1e-6


KERNELS = [Gaussian(), 7 * Matern32(), Matern52(), Exponential(), Cauchy(), Linear(), Polynomial(2)]


@pytest.mark.parametrize("seed", range(21))
def test_tol_holds_in_float64_on_every_row(build, seed):
    rng = np.random.default_rng(seed)
    kernel, form = KERNELS[seed % 7], ["C", "nu", "regression"][seed % 3]
    n, d = rng.choice([2, 32, 34, 130, 700, 1100]), rng.choice([1, 3, 30, 140])
    X = rng.normal(size=(n, d)) * (rng.random((n, d)) < rng.choice([0.15, 1])) / np.sqrt(d)
    X[: n // 2] += X[: n // 2] ** 2
    rows = sparse.csr_array(X) if rng.random() < 0.4 else X
    tol, cache_size = rng.choice([1e-3, 1e-7]), rng.choice([0.001, 0.3, 100])
    gram = KernelOperator(kernel, rows, 0.8).gram(cache_size, 2)
    problem = random_problem(rng, gram, n, form)
    solution = Solver(gram, tol, shrinking=seed % 5 > 0, n_threads=2).solve(problem)
    assert solution.status == "optimal"
    assert violation(kernel._evaluate(X, X, 0.8), problem, solution.beta) < tol
    assert gram.cache.peak_bytes <= cache_size * 2**20


@pytest.mark.parametrize("kernel", [Gaussian(), Matern32(), Matern52()])
@pytest.mark.parametrize("d", [3, 40, 300])
def test_float32_scores_are_within_their_bound(build, rng, kernel, d):
    X = rng.normal(size=(800, d)) * rng.lognormal(size=(800, 1)) / np.sqrt(d) / 3 + 1e4
    gram = KernelOperator(kernel, X, 1.0).gram(10, 1)
    assert gram.has_float32
    columns, K = gram.columns(np.arange(len(X)), True), kernel._evaluate(X, X)
    for start in np.eye(len(X))[:20]:
        problem = DualProblem(columns, 0 * start, 0 * start, start, start, len(X))
        score = Solver(gram, 1e-3, max_iter=0).solve(problem).score
        assert np.all(abs(score + K @ start) <= gram.errors)


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
def test_small_problems_are_solved_together_as_they_are_alone(build, rng, kernel):
    X = rng.normal(size=(150, 3))
    gram = KernelOperator(kernel, X, 1.0).gram(10, 1)
    sizes, forms = [2, 150, 33, 64, 150, 8], ["C", "nu", "regression"] * 2
    problems = [random_problem(rng, gram, n, form) for n, form in zip(sizes, forms, strict=True)]
    solver = Solver(gram, 1e-7)
    for n, problem, found in zip(sizes, problems, solver.solve_all(problems), strict=True):
        assert violation(kernel._evaluate(X[:n], X[:n]), problem, found.beta) < 1e-7
        np.testing.assert_array_equal(found.beta, solver.solve(problem).beta)


def test_a_large_C_is_finished_in_float64(rng):
    X = rng.normal(size=(1000, 2))
    gram = KernelOperator(Gaussian(), X, 30.0).gram(10, 1)
    problem = random_problem(rng, gram, len(X), "C", C=1e5)
    solution = Solver(gram, 1e-3).solve(problem)
    assert gram.has_float32 and solution.status == "optimal"
    assert violation(Gaussian()._evaluate(X, X, 30.0), problem, solution.beta) < 1e-3


@pytest.mark.parametrize("form", ["C", "nu", "regression"])
def test_a_warm_start_may_be_any_point_and_a_good_one_saves_steps(rng, form):
    X = rng.normal(size=(300, 3))
    gram = KernelOperator(Gaussian(), X, 1.0).gram(10, 1)
    problem, solver = random_problem(rng, gram, len(X), form), Solver(gram, 1e-5)
    cold = solver.solve(problem)
    assert solver.solve(problem.near(cold.beta)).steps == 0 < cold.steps
    wild = solver.solve(problem.near(rng.normal(3, 9, len(cold.beta))))
    assert violation(Gaussian()._evaluate(X, X), problem, wild.beta) < 1e-5
