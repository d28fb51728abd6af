"""Rules and `gram` on data built so that rounding, left alone, gives the wrong answer."""

import ctypes

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from scipy import LowLevelCallable, sparse
from scipy.special import softmax

from kernelrules import KernelRuleClassifier, KernelRuleRegressor, RadialKernel, gram

CONTINUOUS = [name for name in reference.PROFILES if name != "uniform"]
TAILED = ["gaussian", "exponential", "matern32", "matern52"]
COMPACT = [name for name in CONTINUOUS if name not in TAILED]
#: Counts of features that take each way to a distance, with distances from the rows' centre at
#: which float32 and then float64 lose digits.
PLACES = [(2, 3e4), (12, 2), (12, 3e4), (40, 30), (40, 3e5)]


def directions(rng, n, d):
    V = rng.normal(size=(n, d))
    return V / np.linalg.norm(V, axis=1, keepdims=True)


def centred_on_zero(X, y):
    """The rows, and enough more of class 0 at the origin to hold their median there."""
    return np.vstack([X, np.zeros((len(X) + 9, X.shape[1]))]), np.r_[y, np.zeros(len(X) + 9, int)]


def all_but_equidistant(rng, d, offset, radius, lead=1e-8):
    """Two rows, and queries about ``radius`` from both that are a hair nearer to one."""
    middle, (axis,) = offset * directions(rng, 1, d), directions(rng, 1, d)
    across = rng.normal(size=(100, d))
    across -= np.outer(across @ axis, axis)
    across *= rng.uniform(0.7, 0.8, (100, 1)) / np.linalg.norm(across, axis=1, keepdims=True)
    nearer = rng.integers(0, 2, 100)
    Q = middle + radius * across + lead * np.outer(2 * nearer - 1, axis)
    return middle + 0.6 * radius * np.outer([-1, 1], axis), Q, nearer


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(("d", "offset"), [(2, 3e4), (12, 3e4), (40, 30), (40, 3e5)])
@pytest.mark.parametrize("kernel", CONTINUOUS)
def test_a_lead_that_float32_cannot_see_decides(rng, kernel, d, offset, n_classes):
    for radius in [0.003, 0.9, 8] if kernel in TAILED else [0.003, 0.9]:
        rows, Q, nearer = all_but_equidistant(rng, d, offset, radius)
        X, y = centred_on_zero(rows, np.array([0, 1]) + n_classes - 2)
        rule = KernelRuleClassifier(kernel=kernel, bandwidth=1, atol=0.01).fit(X, y)
        assert_array_equal(rule.predict(Q), y[nearer])
        assert_array_equal(rule.predict_proba(Q).argmax(axis=1), y[nearer])


@pytest.mark.parametrize("d", [4, 40])
def test_a_lead_deep_in_the_tail_decides(build, rng, d):
    """The queries are near the rows' centre, and hundreds of bandwidths from any row."""
    rows = np.vstack([700 * directions(rng, 8, d), 900 * np.eye(d).repeat(10, axis=0)])
    Q = rng.normal(0, 1e-4, (100, d))
    rule = KernelRuleClassifier(bandwidth=1).fit(rows, np.minimum(np.arange(len(rows)), 8))
    assert_array_equal(rule.predict(Q), reference.squared_distances(Q, rows, 1).argmin(axis=1))


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
@pytest.mark.parametrize("unit", [1, 1e4])
def test_atol_holds_where_the_winner_is_clear(rng, kernel, unit):
    Z = 300 + rng.uniform(0, 1, (110, 2))
    Z[10:] = Z[rng.integers(0, 10, 100)] + rng.normal(0, 0.01, (100, 2))
    (X, y), Q = centred_on_zero(Z[:10], np.arange(10) % 2), Z[10:]
    expected = reference.shares(Q, X, y, kernel, 0.3)
    for atol in np.geomspace(1e-7, 0.1, 7):
        settings = {"kernel": kernel, "bandwidth": 0.3, "atol": atol}
        found = KernelRuleClassifier(**settings).fit(X, y).predict_proba(Q)
        assert_allclose(found, expected, rtol=0, atol=atol)
        found = KernelRuleRegressor(**settings).fit(X, unit * y).predict(Q)
        assert_allclose(found, unit * expected[:, 1], rtol=0, atol=atol)


@pytest.mark.parametrize("kernel", COMPACT)
def test_atol_holds_where_all_votes_are_slight(rng, kernel):
    """Near the window's edge a small error in a distance is a large share of a vote."""
    rows, Q, _ = all_but_equidistant(rng, 2, 300, 1.0, lead=1e-3)
    middle = rows.mean(axis=0)
    Q = middle + (Q - middle) * 0.798 / np.linalg.norm(Q - middle, axis=1, keepdims=True)
    X, y = centred_on_zero(rows, [0, 1])
    expected = reference.shares(Q, X, y, kernel, 1)
    settings = {"kernel": kernel, "bandwidth": 1, "atol": 3e-4}
    found = KernelRuleClassifier(**settings).fit(X, y).predict_proba(Q)
    assert_allclose(found, expected, rtol=0, atol=3e-4)
    found = KernelRuleRegressor(**settings | {"atol": 2e-3}).fit(X, y).predict(Q)
    assert_allclose(found, expected[:, 1], rtol=0, atol=2e-3)


@pytest.mark.parametrize(("offset", "atol"), [(2**14, 0.1), (2**20, 0.9)])
@pytest.mark.parametrize("n_classes", [1, 2])
def test_rounding_neither_empties_a_window_nor_fills_it(build, rng, offset, atol, n_classes):
    row = np.array([[offset * (1 + 0.98 * 2**-24), 0]])
    X, y = centred_on_zero(row, [n_classes - 1])
    rule = KernelRuleClassifier(kernel="epanechnikov", bandwidth=1, atol=atol, empty_window="raise")
    around = directions(rng, 200, 2)
    assert (rule.fit(X, y).predict_proba(row + (1 - 1e-6) * around)[:, -1] == 1).all()
    for method in rule.predict, rule.predict_proba:
        with pytest.raises(ValueError, match="200 of 200 queries"):
            method(row + (1 + 1e-6) * around)


@pytest.mark.parametrize(("d", "offset"), [(2, 0), (12, 0), (40, 0), *PLACES])
def test_rows_a_hair_from_the_edge_are_on_the_right_side(build, rng, d, offset):
    query, inside = offset * directions(rng, 1, d), rng.random(300) < 0.5
    X = query + directions(rng, 300, d) * np.where(inside, 1 - 1e-9, 1 + 1e-9)[:, None]
    X, y = centred_on_zero(X, 1 + inside)
    rule = KernelRuleClassifier(kernel="uniform", bandwidth=1).fit(X, y)
    expected = reference.shares(query, X, y, "uniform", 1)
    assert_allclose(rule.predict_proba(query.repeat(64, axis=0)) - expected, 0, atol=1e-10)
    assert_array_equal(gram(query, X, kernel="uniform")[0, :300], inside)


@pytest.mark.parametrize("d", [3, 40])
def test_the_last_bit_of_the_direct_sum_decides_at_the_edge(build, rng, d):
    """Whole numbers have exact squared distances, and multiplying by 1 / h² is not dividing."""
    X = rng.integers(0, 12 if d == 3 else 3, (100, d)) * 1.0
    for square in range(20, 70):
        h = square**0.5
        expected = reference.kernel_values(X, X, "uniform", h)
        assert_array_equal(gram(X, kernel="uniform", bandwidth=h), expected)


def test_the_edge_is_the_direct_sums_with_a_bandwidth_for_each_feature(build):
    """Many whole points lie on a circle of radius 65, and decimal units round each their way."""
    points = np.mgrid[:66, :66].reshape(2, -1).T
    points, query = points[(points**2).sum(axis=1) == 65**2], np.zeros((1, 2))
    for unit in np.arange(1, 30)[:, None] * [0.1, 0.7]:
        X, h = np.vstack([points * unit, query]), 65 * unit
        expected = reference.kernel_values(query, X, "uniform", h)
        assert_array_equal(gram(query, X, kernel="uniform", bandwidth=h), expected)
        rule = KernelRuleClassifier(kernel="uniform", bandwidth=h).fit(X, np.zeros(len(X)))
        assert_array_equal(rule.vote_weights(query).toarray() > 0, expected)


@pytest.mark.parametrize("offset", [0, 25])
def test_a_sketch_keeps_rows_a_hair_inside_the_edge(monkeypatch, rng, offset):
    """The rows lie wholly in the sketch's subspace, so it shortens no distance by itself."""
    monkeypatch.setattr("kernelrules._engine.pruning.index._LEAST_WORK_TO_SKETCH", 0)
    axes = np.linalg.qr(rng.normal(size=(128, 4)))[0].T
    query = offset * axes[:1]
    shell = query + (1 - 1e-9) * directions(rng, 800, 4) @ axes
    X = np.vstack([shell, rng.normal(size=(1200, 4)) @ axes])
    y = np.arange(2000) < 800
    X, y = (part[np.random.default_rng(1).permutation(2000)] for part in (X, y))
    X[np.argmax(~y)] = query[0]
    rule = KernelRuleClassifier(kernel="uniform", bandwidth=1).fit(X, y)
    expected = reference.shares(query, X, y, "uniform", 1)
    assert_allclose(rule.predict_proba(query.repeat(256, axis=0)) - expected, 0, atol=1e-10)


@pytest.mark.parametrize("offset", [0, 2**12])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_rows_that_are_equally_near_share_an_empty_window(build, rng, form, offset):
    """Each of 200 rows is the query plus the same whole numbers, in another order and sign."""
    query = offset * np.ones((1, 40))
    steps = rng.permuted(np.tile(np.arange(40.0) // 2, (200, 1)), axis=1)
    X = query + steps * rng.choice([-1, 1], steps.shape)
    far = 900 * np.eye(40).repeat(8, axis=0)  # These hold the rows' median at 0.
    X, y = np.vstack([X, far]), np.r_[np.arange(200) % 2, [0] * len(far)]
    rule = KernelRuleClassifier(kernel="uniform", bandwidth=0.3).fit(form(X), y)
    assert_array_equal(rule.predict_proba(query.repeat(64, axis=0)), 0.5)
    X[1] += 1e-9 * (query[0] - X[1])
    assert_array_equal(rule.fit(form(X), y).predict_proba(query.repeat(64, axis=0))[:, 1], 1)


@pytest.mark.parametrize("d", [1, 40])
@pytest.mark.parametrize(
    ("kernel", "radius"),
    [("gaussian", 3.2), ("exponential", 10), ("matern32", 7.5), ("matern52", 6.5)],
)
def test_a_crowd_of_slight_votes_outweighs_a_slight_lead(kernel, radius, d):
    """The first round may skip the crowd, but only while it counts that against the lead."""
    n_far = 1000
    for lead in [0.9, 1.1]:
        for far in [radius, 1.15 * radius, 1.3 * radius]:
            vote = reference.PROFILES[kernel](far)
            X = np.zeros((200 + n_far, d))
            X[200:, 0] = far
            y, weights = np.r_[np.arange(200) % 2, [1] * n_far], np.r_[[0.01] * 200, [1] * n_far]
            weights[0] += lead * n_far * vote
            rule = KernelRuleClassifier(kernel=kernel, bandwidth=1).fit(X, y, weights)
            assert rule.predict(X[:1]) == (lead < 1)


@pytest.mark.parametrize("kernel", ["uniform", "epanechnikov", "gaussian"])
def test_weights_keep_the_digits_that_float32_lacks(build, rng, kernel):
    X, y = np.zeros((180, 1)), np.arange(180) % 2
    rule = KernelRuleClassifier(kernel=kernel, bandwidth=1)
    assert rule.fit(X, y, 1 + 1e-9 * y).predict([[0]]) == 1
    for bits in [19, 22, 40]:  # Float32 holds the first two kinds of weight, but not their sums.
        weights = 1 + rng.integers(0, 2**bits, 180) / 2**bits
        found = rule.fit(X, y, weights).predict_proba([[0]])
        assert found[0, 1] == pytest.approx(weights @ y / weights.sum(), abs=1e-10)
    targets = rng.random(180)
    found = KernelRuleRegressor(kernel=kernel, bandwidth=1).fit(X, targets).predict([[0]])
    assert found[0] == pytest.approx(targets.mean(), abs=1e-10)


@pytest.mark.parametrize("light", [1e-44, 1e-60])
@pytest.mark.parametrize("kernel", ["uniform", "epanechnikov"])
def test_weights_below_the_range_of_float32_vote(build, kernel, light):
    X, y, weights = [[0], [0.1], [9]], [0, 1, 0], [light, 1.05 * light, 1]
    assert KernelRuleClassifier(kernel=kernel, bandwidth=1).fit(X, y, weights).predict([[0]]) == 1


def test_a_heavy_row_votes_from_where_float32_has_no_kernel_value(build):
    """exp(-61) is 3e-27, and the row at the query weighs less than that."""
    rule = KernelRuleClassifier(bandwidth=1).fit([[0], [61**0.5]], [0, 1], [1e-27, 1])
    assert rule.predict([[0]]) == 1


def test_sums_that_differ_by_their_order_alone_are_a_tie():
    rule = KernelRuleClassifier(bandwidth=1).fit([[0], [0], [0]], [0, 1, 1], [0.3, 0.1, 0.2])
    assert rule.predict([[0]]) == 0


@pytest.mark.parametrize("d", [2, 12, 40])
@pytest.mark.parametrize("kernel", ["uniform", "gaussian", "matern32"])
def test_a_row_beyond_the_range_of_float32_changes_nothing(build, rng, kernel, d):
    X, Q = np.split(rng.normal(size=(150, d)) / d**0.5, [80])
    y = np.arange(80) % 2
    X[::9] *= 1e45
    rule = KernelRuleClassifier(kernel=kernel, bandwidth=1.5, atol=1e-3).fit(X, y)
    assert_allclose(rule.predict_proba(Q), reference.shares(Q, X, y, kernel, 1.5), atol=1e-3)


@ctypes.CFUNCTYPE(
    ctypes.c_int, *[ctypes.POINTER(ctypes.c_double)] * 2, ctypes.c_ssize_t, ctypes.c_void_p
)
def bell(r2, out, n, user_data):
    np.ctypeslib.as_array(out, (n,))[:] = np.exp(-np.ctypeslib.as_array(r2, (n,)))
    return 0


class Bell(RadialKernel):
    def profile(self, r):
        return np.exp(-(r**2))

    def log_profile(self, r):
        return -(r**2)


class CompiledBell(Bell):
    def compiled_profile(self):
        return LowLevelCallable(bell)


def test_a_compiled_profile_is_recounted_where_it_underflows():
    """From 26.7 its values are subnormal, with ever fewer digits, and from 27.3 they are zero."""
    X, y, Q = np.array([[0], [0.01]]), np.array([0, 1]), np.array([[1, 26, 27, 27.2, 50.0]]).T
    rule = KernelRuleClassifier(kernel=CompiledBell(), bandwidth=1).fit(X, y)
    expected = reference.shares(Q, X, y, "gaussian", 1)
    assert_allclose(rule.predict_proba(Q), expected, rtol=0, atol=1e-10)
    assert_allclose(rule.vote_weights(Q).toarray(), expected, rtol=0, atol=1e-10)


def assert_losses_are_the_direct_ones(rule, X, y, atol, log_profile=lambda r: -(r**2)):
    """Compare the Brier scores of a search, on the features as given, with the direct sums."""
    results, r2 = rule.loo_results_, reference.squared_distances(X, X, 1)
    tried = np.flatnonzero(~results["scaled"])[::3]
    assert len(tried) > 2
    for h, loss in zip(results["bandwidth"][tried], results["loss"][tried], strict=True):
        logs = log_profile(np.where(np.eye(len(X)), 1e15, np.sqrt(r2) / h))
        votes = softmax(logs, axis=1)
        direct = 2 * np.mean((votes @ y - y) ** 2)
        assert loss == pytest.approx(direct, abs=atol)


def test_leaving_out_keeps_the_digits_of_a_far_cluster(rng):
    X = rng.normal(size=(520, 2))
    y = 1 * (X[:, 0] + 0.3 * rng.normal(size=520) > 0)
    X[:200] += 1e8
    assert_losses_are_the_direct_ones(KernelRuleClassifier().fit(X, y), X, y, 1e-3)


@pytest.mark.parametrize("kernel", ["gaussian", Bell(), CompiledBell()], ids=repr)
def test_leaving_out_a_lone_row_neither_underflows_nor_overflows(rng, kernel):
    X = rng.normal(size=(40, 1))
    y = 1 * (X[:, 0] + 0.3 * rng.normal(size=40) > 0)
    X[:2, 0], y[:2] = [30, 100], 1
    rule = KernelRuleClassifier(kernel=kernel, empty_window="first").fit(X, y)
    assert_losses_are_the_direct_ones(rule, X, y, 1e-6)


def test_copies_that_fill_a_tile_do_not_become_the_nearest_rows(rng):
    """The first rows that the repeated row meets are all its own copies, infinitely far away."""
    X = np.vstack([np.full((300, 30), -9.0), rng.normal(size=(150, 30))])
    y = np.r_[np.ones(300), rng.normal(0, 1e-3, 150)]
    losses = KernelRuleRegressor(kernel="epanechnikov").fit(X, y).loo_results_["loss"]
    assert losses.min() == pytest.approx(300 / 450, rel=0.02)


def test_a_row_that_is_left_out_has_no_matern_vote(rng):
    """Its distance is made infinite, where the formula is infinity times zero."""
    X = rng.normal(size=(40, 1))
    y = 1 * (X[:, 0] + 0.3 * rng.normal(size=40) > 0)
    rule = KernelRuleClassifier(kernel="matern32").fit(X, y)
    assert_losses_are_the_direct_ones(rule, X, y, 1e-6, lambda r: np.log1p(3**0.5 * r) - 3**0.5 * r)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("offset", [0, 300, 1e7])
@pytest.mark.parametrize("kernel", ["gaussian", "exponential"])
def test_gram_keeps_the_digits_of_close_rows(build, rng, kernel, offset, form):
    X = rng.normal(size=(70, 40)) / 9
    X[:10] = X[10:20] + np.geomspace(1e-12, 0.01, 10)[:, None] * directions(rng, 10, 40)
    X[:30] += offset * directions(rng, 1, 40)
    expected = reference.kernel_values(X, X, kernel, 1)
    assert_allclose(gram(form(X), kernel=kernel), expected, rtol=0, atol=1e-11)
