"""On awkward random data, each fitted model meets its optimality conditions, in plain NumPy."""

import numpy as np
import pytest
from reference import PROFILES
from scipy import sparse
from scipy.spatial.distance import cdist

from kernelrules import SVC, SVR, NuSVC, NuSVR, OneClassSVM

pytestmark = pytest.mark.filterwarnings("ignore:Feature .* has a spread", "ignore:At nu=")

#: Around the edges of a panel, a block, a stripe, and the largest problem that is one block.
ROWS = [2, 3, 31, 32, 33, 65, 127, 129, 321, 511, 513, 641, 1023, 1025, 1300]
FEATURES = [1, 2, 7, 8, 24, 25, 63, 65, 130]
KERNELS = ["gaussian", "gaussian", "linear", "poly", "exponential", "matern32"]


class Case:
    """Rows, weights and parameters, with the kernel's values on the unscaled rows."""

    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        n, d = rng.choice(ROWS), rng.choice(FEATURES)
        kernel = str(rng.choice(KERNELS))
        X = rng.normal(size=(n, d)) * (rng.random((n, d)) < rng.choice([0.15, 1, 1])) / d**0.5
        if rng.random() < 0.4:
            X = X[rng.integers(0, n // 3 + 2, n)]
        self.signal = X.sum(axis=1) + rng.normal(0, 0.3, n)
        if rng.random() < 0.4:
            far = 10.0 ** rng.choice([2, 6, 15]) if kernel in PROFILES else 5
            X[rng.integers(0, n, 3)] *= far
        gamma = 10 ** rng.uniform(-1.5, 1)
        if kernel in PROFILES:
            self.K = PROFILES[kernel](cdist(X, X) * gamma**0.5)
        else:
            self.K = X @ X.T if kernel == "linear" else (gamma * X @ X.T / 10 + 1) ** 2
        scale = 10.0 ** rng.choice([-60, -20, -3, 0, 0, 5, 25, 60])
        #: A linear kernel's values grow with the rows, and C shrinks to match.
        self.height = scale**2 if kernel == "linear" else 1.0
        self.K *= self.height
        self.X = sparse.csr_array(X * scale) if rng.random() < 0.3 else X * scale
        self.weights = [
            np.ones(n),
            rng.integers(0, 4, n) * 1.0,
            10 ** rng.uniform(-12, 2, n),
            np.where(rng.random(n) < 0.5, 1e-200, 1),
        ][rng.integers(4)]
        self.weights[:2] = 1
        self.C, self.tol = 10 ** rng.uniform(-2, 2) / self.height, rng.choice([1e-3, 1e-6])
        self.parameters = {
            "kernel": kernel,
            "gamma": gamma / scale**2 / (10 if kernel == "poly" else 1),
            "degree": 2,
            "coef0": 1,
            "shrinking": rng.random() < 0.8,
            "cache_size": rng.choice([0.001, 0.5, 200]),
        }

    def labels(self, n_classes):
        y = np.searchsorted(np.quantile(self.signal, [0.6, 0.9][: n_classes - 1]), self.signal)
        y[:2] = 0, 1
        return y

    def fit(self, cls, y, tol=None, **parameters):
        """The model, and its coefficients with a column for every row."""
        model = cls(tol=tol or self.tol, **self.parameters, **parameters)
        assert model.fit(self.X, y, self.weights).fit_status_ == 0
        beta = np.zeros((model.dual_coef_.shape[0], len(self.K)))
        beta[:, model.support_] = sparse.csr_array(model.dual_coef_).toarray()
        return model, beta

    def sums(self, beta, values, intercept):
        """K @ beta, which the model's own ``values`` must bear out."""
        rounding = 1e-9 * (abs(self.K) @ abs(beta)).max() + 1e-14 * abs(intercept)
        np.testing.assert_allclose(values, self.K @ beta + intercept, rtol=0, atol=rounding)
        return self.K @ beta


def assert_optimal(beta, low, high, score, level, tol):
    """No variable that can rise scores ``tol`` above one that can fall, or above the level."""
    hair = 1e-12 * (high - low)
    assert np.all((low - hair <= beta) & (beta <= high + hair))
    top = score[beta < high - hair].max(initial=-np.inf)
    bottom = score[beta > low + hair].min(initial=np.inf)
    assert max(top - bottom, top - level, level - bottom) <= 1.001 * tol


def box(signs, limits):
    return np.minimum(signs * limits, 0), np.maximum(signs * limits, 0)


def seeds(first):
    return pytest.mark.parametrize("seed", range(first, first + 30))


@seeds(0)
def test_svc(build, seed):
    case = Case(seed)
    y = case.labels(2 + seed % 2)
    model, table = case.fit(SVC, y, C=case.C, decision_function_shape="ovo")
    values = model.decision_function(case.X).reshape(len(y), -1)
    flip = -1 if len(model.classes_) == 2 else 1
    for pair, (i, j) in enumerate(zip(*np.triu_indices(len(model.classes_), 1), strict=True)):
        first, second = y == model.classes_[i], y == model.classes_[j]
        beta, signs = first * table[j - 1] + second * table[i], flip * (1.0 * first - second)
        score = signs - case.sums(beta, values[:, pair], model.intercept_[pair])
        limits = box(signs, case.C * case.weights)
        assert_optimal(beta, *limits, score, model.intercept_[pair], case.tol)
        assert abs(beta.sum()) <= 1e-10 * abs(beta).sum()


@seeds(10_000)
def test_nusvc(seed):
    case = Case(seed)
    y, weights = case.labels(2), case.weights
    total = case.rng.uniform(0.3, 1) * 2 * np.bincount(y, weights).min()
    tol = case.tol * case.height
    model, (beta,) = case.fit(NuSVC, y, tol, nu=total / weights.sum())
    score = 2 * y - 1 - case.sums(beta, model.decision_function(case.X), model.intercept_[0])
    scale = abs(beta).sum() / total
    for signs in y, y - 1:
        limits = box(signs, scale * weights)
        assert signs @ beta == pytest.approx(scale * total / 2, rel=1e-9)
        # With no margin left the scale is 1 / tol, and the intercept is not a class's level.
        level = model.intercept_[0] if scale * tol < 0.999 else np.nan
        assert_optimal(beta * abs(signs), *limits, score, level, scale * tol)


@seeds(20_000)
@pytest.mark.parametrize("cls", [SVR, NuSVR])
def test_regressors(cls, seed):
    case = Case(seed)
    unit = 10.0 ** case.rng.choice([-60, 0, 0, 60 if case.C < 1e60 else 0])
    y, tol, limits = case.signal * unit, case.tol * unit, case.C * unit * case.weights
    tube = {"epsilon": 0.1 * unit} if cls is SVR else {"nu": case.rng.uniform(0.1, 0.9)}
    model, (beta,) = case.fit(cls, y, tol, C=case.C * unit, **tube)
    errors = y - case.sums(beta, model.predict(case.X), model.intercept_[0])
    epsilon = tube.get("epsilon")
    if cls is NuSVR:
        budget = tube["nu"] * limits.sum()
        assert abs(beta).sum() <= budget * (1 + 1e-9)
        # The widest tube that the support vectors allow, or none if the budget is not all used.
        reach = (np.sign(beta) * (errors - model.intercept_[0]))[beta != 0].min(initial=np.inf)
        epsilon, tol = reach if abs(beta).sum() > budget * (1 - 1e-9) else 0, 4 * tol
    signs = np.repeat([1, -1], len(y))
    twins = np.r_[np.maximum(beta, 0), np.minimum(beta, 0)]
    score = np.tile(errors, 2) - signs * epsilon
    assert_optimal(twins, *box(signs, np.tile(limits, 2)), score, model.intercept_[0], tol)
    assert abs(beta.sum()) <= 1e-10 * limits.sum()


@seeds(30_000)
def test_one_class(seed):
    case = Case(seed)
    nu, tol = case.rng.uniform(0.02, 0.98), case.tol * case.height
    model, (beta,) = case.fit(OneClassSVM, None, tol, nu=nu)
    score = -case.sums(beta, model.decision_function(case.X), model.intercept_[0])
    assert_optimal(beta, *box(1, case.weights), score, model.intercept_[0], tol)
    assert beta.sum() == pytest.approx(nu * case.weights.sum(), rel=1e-10)


@pytest.mark.parametrize("cls", [SVC, SVR, NuSVR])
def test_a_huge_C_is_honoured_or_refused(rng, cls):
    X = rng.normal(size=(60, 2))
    y = X[:, 0] + rng.normal(size=len(X)) > 0
    plain = cls(kernel="linear", tol=1e-8).fit(X, y)
    tiny = cls(kernel="linear", tol=1e-8, C=1e120).fit(X * 1e-60, y)
    np.testing.assert_allclose(tiny.coef_ * 1e-60, plain.coef_, atol=1e-6)
    with pytest.raises(ValueError, match="coefficients are too large"):
        cls(kernel="linear", C=1e200).fit(X * 1e-100, y)
