"""The engine against the direct sum, on every build."""

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from kernelrules import KernelRuleClassifier, KernelRuleRegressor
from kernelrules._engine import isa
from kernelrules._engine.pruning.sketch import Sketch, leading_axes
from kernelrules._engine.tiles.layout import Layout
from kernelrules.kernels import Gaussian, RadialKernel, WindowKernel
from kernelrules.registry import get_kernel
from kernelrules.rules._votes import Request

# Around the edges of a block (6), a panel (32), a leaf (96) and a plugin's tile (1,536).
ROWS = [1, 2, 5, 6, 7, 95, 96, 97, 191, 193, 700, 1537]
QUERIES = [1, 2, 16, 17, 31, 32, 33, 65, 70, 97, 130]
FEATURES = [1, 2, 3, 8, 24, 25, 63, 64, 65, 129]


def awkward_problem(seed):
    """Odd shapes and scales, with outliers, repeated rows, lattices and extreme weights."""
    rng = np.random.default_rng(seed)
    n, m, d = rng.choice(ROWS), rng.choice(QUERIES), rng.choice(FEATURES)
    Z = rng.normal(size=(n + m, d))
    style = rng.integers(6)
    if style == 0:
        Z = np.round(2 * Z)
    elif style == 1:
        Z = Z[rng.integers(0, 1 + len(Z) // 3, len(Z))]
    elif style == 2:
        Z[rng.random(len(Z)) < 0.05] *= 10.0 ** rng.integers(2, 30)
    elif style == 3:
        Z += 10.0 ** rng.integers(1, 10) * rng.integers(0, 2, (len(Z), 1))
    elif style == 4:
        Z *= 3 * (rng.random(Z.shape) < 0.1)
    h = np.ceil(4 * d**0.5 * rng.choice([0.1, 0.6, 1.3, 2.5])) / 4
    h = h * rng.uniform(0.7, 1.4, d) if rng.random() < 0.3 else h
    scale = rng.choice([1, 1, 1, 1e-60, 1e60, 1e-7])
    weights = [np.ones(n), rng.integers(1, 4, n), rng.random(n), 10 ** rng.uniform(-40, 40, n)]
    X, Q = np.split(Z * scale, [n])
    return X, rng.integers(0, 3, n), Q, h * scale, weights[rng.integers(4)] * 1.0


def assert_same_rule(rule, Q, expected):
    found = rule.predict_proba(Q)
    assert_allclose(found, expected, rtol=0, atol=rule.atol)
    assert_array_equal(rule.predict(Q), rule.classes_[found.argmax(axis=1)])
    chosen = expected[np.arange(len(found)), found.argmax(axis=1)]
    assert (chosen >= expected.max(axis=1) - 1e-12).all()


def well_posed(Q, X, h):
    """Far from all rows, the last bit of a squared distance moves the direct sum itself."""
    return Q[reference.squared_distances(Q, X, h).min(axis=1) < 1e4]


@pytest.mark.parametrize("seed", range(150))
def test_awkward_problems(build, seed):
    X, y, Q, h, weights = awkward_problem(seed)
    Q = np.vstack([well_posed(Q, X, h), X[:1]])
    kernel = [*reference.TEXTBOOK * 2, *reference.PROFILES][seed % 15]
    expected = reference.shares(Q, X, y, kernel, h, weights)
    rows = sparse.csr_array(X) if seed % 7 == 0 else X
    for atol in [1e-10, 1e-3]:
        rule = KernelRuleClassifier(kernel=kernel, bandwidth=h, atol=atol).fit(rows, y, weights)
        assert_same_rule(rule, Q, expected)


@pytest.mark.parametrize("seed", range(40))
def test_awkward_regressions(build, seed):
    X, _, Q, h, weights = awkward_problem(1000 + seed)
    Q = np.vstack([well_posed(Q, X, h), X[:1]])
    y = np.random.default_rng(seed).normal(size=(len(X), 1 + seed % 6))
    kernel = reference.TEXTBOOK[seed % 3]
    W = reference.vote_weights(Q, X, kernel, h, weights)
    for atol in [1e-10, 1e-2]:
        rule = KernelRuleRegressor(kernel=kernel, bandwidth=h, atol=atol).fit(X, y, weights)
        assert_allclose(rule.predict(Q), W @ y, rtol=0, atol=atol)
    assert_allclose(rule.vote_weights(Q).toarray(), W, rtol=0, atol=1e-11)


@pytest.mark.parametrize("kernel", reference.PROFILES)
@pytest.mark.parametrize(
    ("d", "offset"), [(2, 0), (2, 2000), (12, 0), (12, 40), (40, 0), (40, 30), (200, 0)]
)
def test_screening_errs_by_less_than_its_doubt(build, rng, kernel, d, offset):
    Z = rng.normal(size=(1100, d)) + offset * (rng.random((1100, 1)) < 0.4)
    X, Q, y, weights = Z[:1000], Z[1000:], rng.integers(0, 2, 1000), rng.uniform(1, 2, 1000)
    h = 0.5 if d == 2 else 1.45 * d**0.5
    rule = KernelRuleClassifier(kernel=kernel, bandwidth=h).fit(X, y, weights)
    votes = rule._rows.votes(Q, Request(get_kernel(kernel), rule.bandwidth_, (1,), 0.02, 1e-9), 1)
    true = reference.kernel_values(Q, X, kernel, h) * weights @ np.eye(2)[y] * np.exp(votes.shifts)
    errors = abs(votes.sums[:, 0] - true).sum(axis=1)
    assert errors.max() > 1e-9  # float32 was used
    assert (errors <= votes.error_bound[:, 0]).all()


@pytest.mark.parametrize("d", [1, 40])
def test_dropped_rows_count_in_the_doubt(build, d):
    """Two near rows all but tie, and a crowd that screening drops decides."""
    X = np.zeros((5000, d))
    X[:, 0] = np.r_[0.0, 0.0, np.full(4998, 3.7)]
    y, weights = np.r_[0, np.ones(4999)], np.r_[1.002, np.ones(4999)]
    rule = KernelRuleClassifier(bandwidth=1).fit(X, y, weights)
    assert rule.predict(X[:1]) == 1


def near_a_subspace(rng, n, d=150):
    return rng.normal(size=(n, 5)) @ rng.normal(size=(5, d)) + 0.2 * rng.normal(size=(n, d))


@pytest.mark.parametrize(
    ("kernel", "h"), [("gaussian", 6), ("matern32", 2), ("uniform", 12), ("epanechnikov", 12)]
)
@pytest.mark.parametrize("style", ["plain", "lattice", "outliers", "two clusters"])
def test_wide_rows_through_a_sketch(monkeypatch, rng, kernel, h, style):
    monkeypatch.setattr("kernelrules._engine.pruning.index._LEAST_WORK_TO_SKETCH", 0)
    Z = near_a_subspace(rng, 2400)
    if style == "lattice":
        Z = np.round(Z)
    elif style == "outliers":
        Z[3:2000:500] *= 1e20
    elif style == "two clusters":
        Z[::3] += 100
    X, Q, y = Z[:2000], Z[2000:], rng.integers(0, 3, 2000)
    expected = reference.shares(Q, X, y, kernel, h)
    for build in isa.AVAILABLE:
        with isa.using(build):
            rule = KernelRuleClassifier(kernel=kernel, bandwidth=h).fit(X, y)
            assert_same_rule(rule, Q, expected)
        assert style == "outliers" or rule._rows._last[1].index._sketches[0]


@pytest.mark.parametrize("offset", [0, 1e3])
def test_a_sketch_never_lengthens_a_distance(build, rng, offset):
    X = rng.normal(size=(500, 5)) @ rng.normal(size=(5, 150))  # all in the sketch: no room to spare
    X[::3] *= 1 + offset
    X[1::10] = X[::10] * (1 + 1e-6)
    rows = Layout(X, 1.0).source(True)
    sketch = Sketch(rows, leading_axes(rows), 1)
    places, margins = sketch.project(rows, 1)
    short = reference.squared_distances(places.matrix, places.matrix, 1.0)
    true = reference.squared_distances(X, X, 1.0)
    assert (short <= true + margins[:, None]).all()
    assert np.median(short[true > 1] / true[true > 1]) > 0.99
    assert leading_axes(Layout(rng.normal(size=(500, 150)), 1.0).source(True)) is None


@pytest.mark.parametrize(
    ("d", "density", "method"),
    [(5, 1, "differences"), (80, 1, "products"), (80, 0.1, "sparse products")],
)
def test_the_source_follows_the_data(rng, d, density, method):
    X = 7 + rng.normal(size=(200, d)) * (rng.random((200, d)) < density)
    assert Layout(X, 1.0).method == method


@pytest.mark.parametrize("kernel", reference.TEXTBOOK)
def test_a_deep_tree(build, rng, kernel):
    X, Q = rng.random((20_000, 2)), rng.random((150, 2)) * 1.2
    y = (rng.random(20_000) < X[:, 0]).astype(int)
    expected = reference.shares(Q, X, y, kernel, 0.02)
    for atol in [1e-10, 1e-3]:
        assert_same_rule(
            KernelRuleClassifier(kernel=kernel, bandwidth=0.02, atol=atol).fit(X, y), Q, expected
        )


@pytest.mark.parametrize("d", [2, 9, 30, 140])
def test_the_edge_on_a_decimal_lattice(build, rng, d):
    """Here many distances equal the bandwidth but for their last bit."""
    Z = 0.1 * rng.integers(0, 2 if d > 2 else 12, (460, d)) + 0.7
    X, Q, y, h = Z[:400], Z[400:], rng.integers(0, 2, 400), 0.1 * {2: 5, 9: 2, 30: 4, 140: 8}[d]
    rule = KernelRuleClassifier(kernel="uniform", bandwidth=h).fit(X, y)
    assert_same_rule(rule, Q, reference.shares(Q, X, y, "uniform", h))


class Bell(RadialKernel):
    def profile(self, r):
        return np.exp(-(r**2))


class DeclaredBell(Bell):
    decreasing = True

    def log_profile(self, r):
        return -(r**2)


class Ball(RadialKernel):
    support = 1.0

    def profile(self, r):
        return 1.0 * (r <= 1)


class BellWindow(WindowKernel):
    def window(self, U):
        return np.exp(-(U**2).sum(axis=-1))


@pytest.mark.parametrize(
    ("kernel", "twin"),
    [
        (Bell(), "gaussian"),
        (DeclaredBell(), "gaussian"),
        (BellWindow(), "gaussian"),
        (3 * Gaussian().scaled(2).scaled(0.5), "gaussian"),
        (Gaussian().scaled(2**0.5) * Gaussian().scaled(2**0.5), "gaussian"),
        (Ball(), "uniform"),
    ],
)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_kernels_written_in_numpy(build, rng, kernel, twin, form):
    X, Q, y = (
        rng.integers(0, 40, (2000, 2)) * 1.0,
        rng.integers(0, 40, (70, 2)) * 1.0,
        rng.integers(0, 3, 2000),
    )
    rule = KernelRuleClassifier(kernel=kernel, bandwidth=5).fit(form(X), y)
    assert_same_rule(rule, Q, reference.shares(Q, X, y, twin, 5))


@pytest.mark.parametrize("kernel", [Bell(), DeclaredBell(), BellWindow()])
def test_a_numpy_kernel_finds_the_built_in_bandwidth(rng, kernel):
    X = rng.normal(size=(300, 2))
    y = X[:, 0] + rng.normal(size=300) > 0
    expected = KernelRuleClassifier().fit(X, y).bandwidth_
    assert_allclose(KernelRuleClassifier(kernel=kernel).fit(X, y).bandwidth_, expected, rtol=0.25)


def test_a_log_profile_does_not_underflow():
    rule = KernelRuleClassifier(kernel=DeclaredBell(), bandwidth=1, empty_window="raise")
    shares = rule.fit([[0], [0.01]], [0, 1]).predict_proba([[50.005]])
    assert shares[0, 1] == pytest.approx(1 / (1 + np.exp(-1)))


@pytest.mark.parametrize("base", [Ball, DeclaredBell])
def test_the_tree_spares_a_plugin_most_pairs(rng, base):
    sizes = []

    class Counted(base):
        support, decreasing = base.support, base.decreasing

        def profile(self, r):
            sizes.append(r.size)
            return super().profile(r)

    X = rng.random((30_000, 2))
    rule = KernelRuleClassifier(kernel=Counted(), bandwidth=0.01).fit(X, X[:, 0] > 0.5)
    sizes.clear()
    rule.predict_proba(rng.random((1000, 2)))
    assert 0 < sum(sizes) < 0.25 * 30_000 * 1000
    assert max(sizes) <= 1536 * 32
