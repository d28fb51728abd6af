"""The series for sums of Gaussians: its values, its bounds, and when it is taken."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from kernelrules import KernelRuleClassifier, KernelRuleRegressor, RadialKernel
from kernelrules._engine.series import transform
from kernelrules._engine.series.lattice import Lattice
from kernelrules._engine.series.transform import Columns, Transform
from kernelrules._operator import reducing
from kernelrules._operator.gaussians import gaussians
from kernelrules._operator.left_out import own_sums
from kernelrules.kernels import Epanechnikov, Gaussian, WindowKernel
from kernelrules.kernels._program import describe
from kernelrules.rules._training import TrainingSet
from kernelrules.rules._votes import Request


def plugin(function, **attributes):
    members = {"profile": lambda self, r: function(r), **attributes}
    return type("Plugin", (RadialKernel,), members)()


@pytest.fixture
def paired(monkeypatch):
    """The number of queries in each sweep over pairs."""
    counts, sweep = [], reducing.Count._sweep

    def counted(self, source, ids, *errors):
        counts.append(len(ids))
        return sweep(self, source, ids, *errors)

    monkeypatch.setattr(reducing.Count, "_sweep", counted)
    return counts


@pytest.fixture
def eager(monkeypatch):
    """Make pairs look so dear that small inputs get the series."""
    monkeypatch.setattr(reducing, "_FEWEST_PAIRS", 0)
    monkeypatch.setattr(reducing.Count, "_pair_cost", 1e6)
    monkeypatch.setattr(transform, "_ROW_STRIDE", 2)


def series(X, Q, widths, error, weights=None, n_threads=1):
    weights = np.ones(len(X)) if weights is None else weights
    columns, widths = Columns(weights[:, None]), np.full(X.shape[1], widths, dtype=float)
    sums, bounds = Transform(X, columns, weights.sum(), widths, 1e6, 1e-9, n_threads).run(Q, error)
    return sums[:, 0], bounds


def direct(X, Q, widths, weights=None):
    squares = (((Q[:, None] - X).astype(np.longdouble) / widths) ** 2).sum(axis=2)
    return (np.exp(-squares) * (1 if weights is None else weights)).sum(axis=1)


def count(X, y, weights, Q, request, n_classes):
    found = TrainingSet(X, y, weights, weights, n_classes).votes(Q, request, 1)
    scale = np.exp(-found.shifts)
    return found.sums * scale[..., None], found.error_bound * scale


@pytest.mark.parametrize("d", [1, 2, 3])
@pytest.mark.parametrize("error", [1e-5, 1e-8, 2e-12])
def test_the_bound_holds_and_is_within_the_error_asked(eager, rng, d, error):
    X, Q = rng.normal(size=(500, d)), rng.normal(size=(150, d))
    widths, weights = rng.uniform(0.7, 2, d), rng.lognormal(0, 3, 500)
    sums, bounds = series(X, Q, widths, error, weights)
    taken, truth = np.isfinite(bounds), direct(X, Q, widths, weights)
    assert taken.mean() > 0.95
    assert (abs(sums - truth) <= bounds).all()
    assert (bounds[taken] <= error * sums[taken]).all()


@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("stretch", [1, 2, 4])
@pytest.mark.parametrize("error", [1e-5, 1e-11])
def test_one_pair_is_within_the_bound_at_every_distance(rng, d, stretch, error):
    """No other row hides the remainder here, so the bound is also seen to be nearly met."""
    lattice, worst = Lattice(np.ones(d), error, stretch), 0
    origin, span, window = np.zeros(d, np.int64), lattice.span + 2, lattice.window
    for place in [0, 0.3, 1 - 1e-9]:
        row = place * lattice.sides[None]
        nodes, weights = np.zeros([span * lattice.size + window] * d), np.zeros([span + 1] * d)
        whole = (slice(window),) * d
        nodes[whole], weights[(0,) * d] = lattice.spread(row, np.ones((1, 1)), origin, whole)[0], 1
        dropped = lattice.dropped(weights, 1.0)
        for cell in map(np.array, np.ndindex(weights.shape)):
            Q = (cell + np.r_[np.zeros((1, d)), rng.random((40, d))]) * lattice.sides
            patch = nodes[tuple(slice(at, at + window) for at in cell * lattice.size)]
            truth = direct(row, Q, 1.0)
            bound = dropped[tuple(cell)] + truth * lattice.share(-np.log(truth), 1)
            worst = max(worst, (abs(lattice.gather(Q, cell, patch)[:, 0] - truth) / bound).max())
    assert 0.3 < worst <= 1


def test_tails_get_a_relative_bound_or_none(eager, rng):
    X, Q = rng.normal(0, 0.3, (400, 1)), np.linspace(0, 40, 400)[:, None]
    sums, bounds = series(X, Q, 1.0, 1e-10)
    assert np.isfinite(bounds[Q[:, 0] < 18]).all()
    assert np.isinf(bounds[Q[:, 0] > 27]).all()
    taken = np.isfinite(bounds)
    assert_allclose(sums[taken], direct(X, Q[taken], 1.0), rtol=1e-10)


def test_the_bound_follows_the_weight_nearby(eager, rng, monkeypatch):
    monkeypatch.setattr(transform, "_STRETCHES", (1,))
    X = np.r_[rng.normal(size=(200, 2)), rng.normal(30, 1, (200, 2))]
    weights = np.repeat([1e-12, 1], 200)
    sums, bounds = series(X, X, 1.0, 1e-10, weights)
    assert np.isfinite(bounds).all()
    assert (abs(sums - direct(X, X, 1.0, weights)) <= bounds).all()


@pytest.mark.parametrize(("unit", "origin"), [(1e-150, 0), (1e120, 0), (1, 1.7e9), (0.1, -3e10)])
def test_units_and_origin_cost_no_digits(eager, rng, unit, origin):
    X = origin + unit * rng.normal(size=(300, 2))
    sums, bounds = series(X, X, 0.7 * unit, 1e-11)
    assert np.isfinite(bounds).all()
    assert (abs(sums - direct(X, X, 0.7 * unit)) <= bounds).all()


def test_far_clusters_and_wild_rows(eager, rng):
    side = Lattice(np.ones(1), 1e-10).sides[0]
    centres = np.repeat([0, 2**16 * side, -1e7, 1e15, 1e100], 60)
    X = rng.permutation(centres + rng.normal(size=300))[:, None]
    sums, bounds = series(X, X, 1.0, 1e-10)
    assert_array_equal(np.isfinite(bounds), X[:, 0] < 1e14)
    assert (abs(sums - direct(X, X, 1.0)) <= bounds).all()


@pytest.mark.parametrize("d", [1, 2, 3])
def test_small_boxes_and_threads_change_nothing(eager, rng, monkeypatch, d):
    X = rng.uniform(0, [400, 25, 6][d - 1], (400, d))
    monkeypatch.setattr(transform, "_BOX_VALUES", [100, 60**2, 43**3][d - 1])
    monkeypatch.setattr(transform, "_THREADED_PIECE", 0)
    sums, bounds = series(X, X, 1.0, 1e-10)
    assert np.isfinite(bounds).all()
    assert (abs(sums - direct(X, X, 1.0)) <= bounds).all()
    assert_array_equal(series(X, X, 1.0, 1e-10, n_threads=3), (sums, bounds))


def test_memory_does_not_follow_the_range(eager, rng):
    X = np.repeat(rng.uniform(0, 200, (10, 3)), 30, axis=0) + rng.normal(0, 0.3, (300, 3))
    tracemalloc.start()
    bounds = series(X, X, 1.0, 1e-10)[1]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.isfinite(bounds).all()
    assert peak < 40e6  # One box for all would take 2 GB.


@pytest.mark.parametrize("stage", ["spread", "gather"])
def test_ctrl_c_ends_the_work(eager, rng, monkeypatch, stage):
    calls, method = [], getattr(Lattice, stage)

    def interrupted(*arguments):
        calls.append(stage)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return method(*arguments)

    monkeypatch.setattr(Lattice, stage, interrupted)
    X = rng.uniform(0, 50, (2000, 2))
    with pytest.raises(KeyboardInterrupt):
        series(X, X, 1.0, 1e-10)
    assert len(calls) == 3


SPELLINGS = [
    (Gaussian(), [(1, 1)]),
    (plugin(lambda r: np.exp(-0.5 * r * r) / np.sqrt(2 * np.pi)), [(2**0.5, (2 * np.pi) ** -0.5)]),
    (plugin(lambda r: 1 / np.exp((abs(r) / 3) ** 2)), [(3, 1)]),
    (plugin(lambda r: 2.0 ** -(r**2)), [(np.log(2) ** -0.5, 1)]),
    (plugin(lambda r: np.exp2(1 - np.power(r, 2.0))), [(np.log(2) ** -0.5, 2)]),
    (plugin(lambda r: np.sqrt(np.exp((1 - r) * (1 + r)))), [(2**0.5, np.e**0.5)]),
    (plugin(lambda r: np.maximum(np.exp(-r * r), 0) ** 4), [(0.5, 1)]),
    (plugin(lambda r: (1 + np.exp(-3 * r**2)) * np.exp(-(r**2))), [(1, 1), (0.5, 1)]),
    (plugin(lambda r: 2 * np.exp(-r * r) - np.exp(-4 * r * r)), [(1, 2), (0.5, -1)]),
    (Gaussian() + 3 * Gaussian().scaled(0.2), [(1, 1), (0.2, 3)]),
    (Gaussian() * Gaussian().scaled(0.75), [(0.6, 1)]),
]


@pytest.mark.parametrize(("kernel", "terms"), SPELLINGS)
def test_any_spelling_gets_the_series(eager, paired, rng, kernel, terms):
    assert_allclose(gaussians(describe(kernel)), terms, rtol=1e-14)
    X, y, weights = rng.normal(size=(300, 1)), rng.integers(3, size=300), rng.uniform(0.1, 1, 300)
    request = Request(kernel, np.ones(1), (1,), 1e-10, 1e-10)
    sums, bounds = count(X, y, weights, X, request, 3)
    K = sum(height * np.exp(-((cdist(X, X) / width) ** 2)) for width, height in terms)
    errors = abs(sums[:, 0] - K * weights @ np.eye(3)[y]).sum(axis=1)
    assert (errors <= bounds[:, 0]).all()
    assert (bounds <= 2e-10 * sums.sum(axis=2)).all()
    assert sum(paired) < 10


@pytest.mark.parametrize(
    "kernel",
    [
        Epanechnikov(),
        type("Box", (WindowKernel,), {"window": lambda self, U: 1.0 * (abs(U).max(axis=-1) < 1)})(),
        Gaussian() + Epanechnikov(),
        plugin(lambda r: np.exp(-r)),
        plugin(lambda r: np.exp(-(r**2.000001))),
        plugin(lambda r: np.exp(-r * r - 1e-30 * r**4)),
        plugin(lambda r: np.exp(-((r - 1) ** 2))),
        plugin(lambda r: (1 + r * r) * np.exp(-r * r)),
        plugin(lambda r: np.exp(-r * r) + 1e-30),
        plugin(lambda r: np.exp(-r * r) * (r < 9)),
        plugin(lambda r: np.exp(-r * r), support=9.0),
        plugin(lambda r: np.exp(-r * r) + 1e9 - 1e9),
        plugin(lambda r: abs(np.exp(-r * r) - 1e-30 * np.exp(-r * r / 2))),
        plugin(lambda r: np.exp(-r * r) * (r.size > 0)),
    ],
)
def test_nothing_else_is_taken_for_gaussians(kernel):
    assert gaussians(describe(kernel)) == ()


@pytest.mark.parametrize("d", [1, 2, 3])
def test_rules_match_the_direct_sum(eager, paired, build, rng, d):
    X, weights = rng.normal(size=(400, d)), rng.uniform(0.1, 1, 400)
    Q = np.r_[rng.normal(size=(100, d)), np.full((1, d), 60.0)]
    y, targets = rng.integers(3, size=400), rng.uniform(-1, 1, (400, 2))
    squares = cdist(Q, X, "sqeuclidean") / 1.5**2
    W = weights * np.exp(squares.min(axis=1, keepdims=True) - squares)
    W /= W.sum(axis=1, keepdims=True)
    rule = KernelRuleClassifier(bandwidth=1.5).fit(X, y, weights)
    assert_allclose(rule.predict_proba(Q), W @ np.eye(3)[y], rtol=0, atol=1e-10)
    assert_array_equal(rule.predict(Q), (W @ np.eye(3)[y]).argmax(axis=1))
    rule = KernelRuleRegressor(bandwidth=1.5).fit(X, targets, weights)
    assert_allclose(rule.predict(Q), W @ targets, rtol=0, atol=1e-10)
    assert 0 < max(paired) < 5


def test_only_the_columns_that_a_kernel_sees_count(eager, paired, rng):
    X, y = rng.normal(size=(300, 6)), rng.uniform(-1, 1, 300)
    rule = KernelRuleRegressor(kernel=Gaussian().on([1, 4]), bandwidth=1.0).fit(X, y)
    K = np.exp(-cdist(X[:, [1, 4]], X[:, [1, 4]], "sqeuclidean"))
    assert_allclose(rule.predict(X), K @ y / K.sum(axis=1), rtol=0, atol=1e-10)
    assert sum(paired) < 5


@pytest.mark.parametrize("metric", ["manhattan", "chebyshev"])
def test_other_metrics_keep_their_own_distance(eager, rng, metric):
    X, y = rng.normal(size=(300, 2)), rng.uniform(-1, 1, 300)
    K = np.exp(-(cdist(X, X, metric.replace("manhattan", "cityblock")) ** 2))
    found = KernelRuleRegressor(bandwidth=1.0, metric=metric).fit(X, y).predict(X)
    assert_allclose(found, K @ y / K.sum(axis=1), rtol=0, atol=1e-10)


def test_a_tie_is_still_a_tie(eager, rng):
    X = rng.normal(size=(200, 2))
    rule = KernelRuleClassifier(bandwidth=1.0).fit(np.r_[X, X[::-1]], np.repeat([1, 0], 200))
    assert not rule.predict(X).any()


@pytest.mark.parametrize("kernel", [Gaussian(), Gaussian() + 2 * Gaussian().scaled(0.3)])
@pytest.mark.parametrize("n_classes", [0, 2])
def test_a_ladder_leaves_copies_out(eager, paired, build, rng, kernel, n_classes):
    X = np.r_[rng.normal(size=(200, 2)), [[7.0, 0.0]]]  # Its own vote is nearly all that it gets.
    Q, X = X, np.repeat(X, rng.integers(1, 4, len(X)), axis=0)
    y = rng.integers(2, size=len(X)) if n_classes else rng.uniform(-1, 1, (len(X), 1))
    weights, leave_out = rng.uniform(0.1, 1, len(X)), np.arange(len(Q)) % 4 < 3
    request = Request(kernel, np.ones(2), (1, 2, 8), 1e-9, 1e-14, leave_out)
    sums = count(X, y, weights, Q, request, n_classes)[0]
    values = weights[:, None] * (np.eye(2)[y] if n_classes else np.c_[np.ones(len(X)), y])
    r = cdist(Q, X)
    for channel, multiple in enumerate(request.multiples):
        K = kernel.profile(r / multiple) * ~((r == 0) & leave_out[:, None])
        assert (abs(sums[:, channel] - K @ values).max(axis=1) <= 1e-9 * K @ weights).all()
    assert 0 < max(paired) < 20
    assert not n_classes or sums.min() >= 0


def test_keys_that_join_other_rows_than_copies_are_left_to_the_pairs():
    rows, keys = np.array([[0.0], [0.0], [1.0], [2.0]]), np.array([0, 0, 1, 1], np.int32)
    queries, query_keys = np.array([[0.0], [1.0], [5.0], [6.0]]), np.array([0, 1, -2, -2], np.int32)
    sums, bounds = own_sums(rows, queries, Columns(np.ones((4, 1))), keys, query_keys)
    assert_array_equal(sums[:, 0], [2, 2, 0, 0])
    assert_array_equal(np.isinf(bounds), [False, True, False, False])


@pytest.mark.parametrize(("d", "n"), [(1, 8000), (2, 8000), (3, 16_000)])
def test_cost_chooses_the_series_for_a_wide_bandwidth_only(paired, rng, d, n):
    X, y = rng.normal(size=(n, d)), rng.integers(2, size=n)
    KernelRuleClassifier(bandwidth=2.0).fit(X, y).predict_proba(X)
    assert sum(paired) < n / 100
    paired.clear()
    KernelRuleClassifier(bandwidth=1e-3).fit(X, y).predict_proba(X)
    assert paired[0] == n


def test_a_ladder_mixes_series_and_pairs_and_counts_progress_once(paired, rng):
    X, y, done = rng.normal(size=(6000, 1)), rng.integers(2, size=6000), []
    rows, Q = TrainingSet(X, y, np.ones(6000), np.ones(6000), 2), X[:3000]
    request = Request(Gaussian(), np.full(1, 1e-3), (1, 2, 1000), 1e-9, 1e-14)
    found = rows.votes(Q, request, 1, done.append)
    assert sum(done) == len(Q)
    assert np.isinf(found.error_bound[:, :2]).all()
    assert np.isfinite(found.error_bound[:, 2]).mean() > 0.99
    for channel, multiple in enumerate(request.multiples):
        truth = np.exp(-((cdist(Q[:100], X) / (1e-3 * multiple)) ** 2)) @ np.eye(2)[y]
        sums = found.sums[:100, channel] * np.exp(-found.shifts[:100, channel, None])
        assert_allclose(sums, truth, rtol=1e-9, atol=1e-9)


def test_a_term_too_narrow_for_a_series_goes_by_pairs(paired, rng):
    X, y = rng.normal(size=(8000, 1)), rng.integers(2, size=8000)
    kernel = Gaussian() + 500 * Gaussian().scaled(1e-4)
    request = Request(kernel, np.ones(1), (1,), 1e-10, 1e-10)
    sums, bounds = count(X, y, np.ones(8000), X + 1e-4, request, 2)
    truth = kernel.profile(cdist(X[:200] + 1e-4, X)) @ np.eye(2)[y]
    assert (abs(sums[:200, 0] - truth).sum(axis=1) <= bounds[:200, 0]).all()
    assert paired[0] > 7900
    assert sum(paired) < 8100
