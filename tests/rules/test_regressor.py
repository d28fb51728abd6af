import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose
from scipy import sparse
from statsmodels.nonparametric.kernel_regression import KernelReg

from kernelrules import KernelRuleRegressor
from kernelrules.kernels import RadialKernel, WindowKernel


def wave(rng, n, d=3):
    X = rng.normal(size=(n, d))
    return X, np.sin(2 * X[:, 0]) + X[:, -1] + 0.2 * rng.normal(size=n)


def plane_at(query, X, y, W):
    """Weighted least squares about the centroid, with the least slope."""
    centroid, level, root = W @ X, W @ y, np.sqrt(W)[:, None]
    slope = np.linalg.lstsq(root * (X - centroid), root * (y - level), rcond=1e-7)[0]
    return level + (query - centroid) @ slope


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(("degree", "kind"), [(0, "lc"), (1, "ll")])
def test_equals_statsmodels(build, rng, degree, kind):
    (X, y), Q, h = wave(rng, 300), rng.normal(size=(40, 3)), np.array([0.5, 4.0, 0.9])
    expected = KernelReg(y, X, "ccc", reg_type=kind, bw=h / 2**0.5).fit(Q)[0]
    rule = KernelRuleRegressor(bandwidth=h, degree=degree).fit(X, y)
    assert_allclose(rule.predict(Q), expected, atol=1e-9)


@pytest.mark.parametrize("kernel", reference.TEXTBOOK)
@pytest.mark.parametrize(("n", "d", "h"), [(200, 2, 0.3), (200, 4, 1.0), (8, 30, 9.0)])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_local_planes_with_few_rows(build, rng, kernel, n, d, h, form):
    X, y, Q = rng.normal(size=(n, d)), rng.normal(size=(n, 2)), 0.5 * rng.normal(size=(40, d))
    weights = rng.uniform(1, 2, n)
    W = reference.vote_weights(Q, X, kernel, h, weights)
    rule = KernelRuleRegressor(kernel=kernel, bandwidth=h, degree=1).fit(form(X), y, weights)
    expected = [plane_at(query, X, y, row) for query, row in zip(Q, W, strict=True)]
    assert_allclose(rule.predict(Q), expected, atol=1e-6)


def test_no_slope_where_the_rows_leave_it_open():
    rule = KernelRuleRegressor(bandwidth=50, degree=1)
    along_a_line = rule.fit([[0, 0, 5], [2, 2, 5], [2, 2, 5]], [0, 2, 2])
    assert_allclose(along_a_line.predict([[1, 1, 5], [4, 0, 9], [-3, 3, 0]]), [1, 2, 0], atol=1e-9)
    assert_allclose(rule.fit([[1, 2]] * 2, [3, 5]).predict([[7, 7], [1, 2]]), [4, 4])


class Bell(RadialKernel):
    def profile(self, r):
        return np.exp(-(r**2))


class BellWindow(WindowKernel):
    def window(self, U):
        return np.exp(-(U**2).sum(axis=-1))


class Cap(RadialKernel):
    def profile(self, r):
        return np.maximum(1 - r**2, 0)


@pytest.mark.parametrize(
    ("kernel", "h"),
    [
        *[("gaussian", h) for h in ["loo", 0.45, 0.1, 1e-6]],
        *[("exponential", 0.01), ("matern52", 0.01), (Bell(), 0.2), (BellWindow(), 0.2)],
    ],
)
def test_a_small_bandwidth_keeps_the_slope(build, kernel, h):
    x = np.arange(4.0, 100)
    rule = KernelRuleRegressor(kernel=kernel, bandwidth=h, degree=1).fit(x[:, None], x**2)
    assert_allclose(rule.predict([[102], [1], [50.25]]), [10_392, -11, 2525.25], atol=0.2)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("h", [0.3, 0.01])
def test_a_plane_is_reproduced_at_any_bandwidth(build, rng, form, h):
    grid = np.indices((6, 6, 6)).reshape(3, -1).T * 1.0
    slopes, Q = rng.normal(size=(3, 2)), rng.uniform(-3, 8, (60, 3))
    for X in [grid, rng.uniform(0, 5, (200, 3))]:
        rule = KernelRuleRegressor(bandwidth=h, degree=1).fit(form(X), X @ slopes)
        assert_allclose(rule.predict(Q), Q @ slopes, atol=0.01)


@pytest.mark.parametrize("kernel", ["epanechnikov", Cap()])
def test_a_compact_window_takes_no_slope_from_beyond_it(kernel):
    rule = KernelRuleRegressor(kernel=kernel, bandwidth=0.5, degree=1).fit([[0], [1]], [0, 1])
    assert rule.predict([[1.2]]) == pytest.approx(1)


def test_the_curve_is_the_loss_of_the_rule_that_keeps_its_slope(rng):
    X = np.r_[np.arange(20.0), 40, 75][:, None]
    y = np.sqrt(X[:, 0]) + 0.1 * rng.normal(size=22)
    curve = KernelRuleRegressor(degree=1).fit(X, y).loo_results_
    fixed = KernelRuleRegressor(bandwidth=curve["bandwidth"][0], degree=1)
    rest = ~np.eye(22, dtype=bool)
    errors = [fixed.fit(X[keep], y[keep]).predict(X[~keep]) - y[~keep] for keep in rest]
    assert curve["loss"][0] == pytest.approx(np.mean(np.square(errors)), rel=0.02)


def test_planes_on_a_grid_do_not_join_the_dots():
    def curve(X):
        return np.sin(X * [1, 2, 4, 6, 8, 10]).sum(axis=1)

    X, Q = np.linspace(0, 2, 50)[:, None], np.linspace(0, 2, 300)[:, None]
    for seed in range(100, 112):
        y = curve(X) + 0.3 * np.random.default_rng(seed).normal(size=50)
        rule = KernelRuleRegressor(degree=1).fit(X, y)
        assert rule.bandwidth_ > 0.75 * X[1]
        if seed == 101:
            assert np.mean((rule.predict(Q) - curve(Q)) ** 2) < 0.2**2


def test_a_plane_keeps_its_slope_in_a_feature_of_huge_bandwidth(rng):
    X = rng.normal(size=(100, 2))
    rule = KernelRuleRegressor(bandwidth=[1, 1e9], degree=1).fit(X, X @ [1, 2] + 1.7e9)
    assert_allclose(rule.predict(X + 1) - 1.7e9, (X + 1) @ [1, 2], atol=1e-5)


@pytest.mark.parametrize("discrete", [False, True])
def test_the_local_linear_curve_is_its_leave_one_out_loss(rng, discrete):
    X, y = wave(rng, 90, 2)
    X = np.sign(X) if discrete else X
    rule = KernelRuleRegressor(degree=1).fit(X, y)
    rest = ~np.eye(90, dtype=bool)
    fixed = KernelRuleRegressor(bandwidth=rule.bandwidth_, degree=1)
    errors = [fixed.fit(X[keep], y[keep]).predict(X[~keep]) - y[~keep] for keep in rest]
    assert rule.loo_results_["loss"].min() == pytest.approx(np.mean(np.square(errors)), rel=1e-6)


@pytest.mark.parametrize("degree", [0, 1])
@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
def test_each_feature_its_own_bandwidth_does_better(rng, degree, kernel):
    X, y = wave(rng, 1000, 4)
    one, each = (
        KernelRuleRegressor(kernel=kernel, bandwidth=choice, degree=degree)
        .fit(X[:500], y[:500])
        .score(X[500:], y[500:])
        for choice in ["loo", "loo-per-feature"]
    )
    assert each > max(one, 0.9)


@pytest.mark.parametrize("degree", [0, 1])
def test_empty_windows(degree):
    for policy, expected in [("nearest", 106), ("prior", 103), ("first", 0)]:
        rule = KernelRuleRegressor(
            kernel="uniform", bandwidth=1, degree=degree, empty_window=policy
        )
        assert rule.fit([[0], [1], [10]], [101, 102, 106]).predict([[20]]) == pytest.approx(
            expected
        )


@pytest.mark.parametrize(("scale", "shift"), [(1e-100, 0), (1e100, 0), (1, 1e9)])
def test_the_targets_units_do_not_matter(rng, scale, shift):
    X, y = wave(rng, 200)
    plain, moved = KernelRuleRegressor().fit(X, y), KernelRuleRegressor().fit(X, y * scale + shift)
    assert_allclose(moved.bandwidth_, plain.bandwidth_)
    assert_allclose((moved.predict(X) - shift) / scale, plain.predict(X), atol=1e-6)


def test_limits():
    with pytest.raises(ValueError, match="degree must be an integer"):
        KernelRuleRegressor(degree=2).fit([[0]], [0])
    with pytest.raises(ValueError, match="at most 300 features"):
        KernelRuleRegressor(degree=1).fit(np.ones((2, 301)), [0, 1])
    with pytest.raises(ValueError, match="at most 10,000 features"):
        KernelRuleRegressor(bandwidth="loo-per-feature").fit(np.ones((2, 10_001)), [0, 1])
