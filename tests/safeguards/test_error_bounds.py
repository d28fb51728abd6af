"""Each reported error bound against the error that it has to cover.

Real roundings mostly cancel, so a bound that is half what it should be still gives right answers.
These tests therefore hold a bound on kernel values against the worst that the bound on distances
allows, and that one against real roundings. Only the first four functions reach inside.
"""

import dask.array as da
import numpy as np
import pytest
from distributed import Client
from reference import PROFILES, shares, squared_distances

from kernelrules import KernelRuleClassifier, KernelRuleRegressor, distributed, get_kernel
from kernelrules._engine.tiles.packed_rows import PackedRows
from kernelrules._engine.tiles.profile import BuiltIn
from kernelrules._engine.tiles.reduction import Sums
from kernelrules._engine.tiles.row_view import RowView
from kernelrules._engine.tiles.sweep import Sweep
from kernelrules._operator.operator import KernelOperator
from kernelrules.rules._votes import Request


def distances(row, Q, method, dtype=np.float32, h=1.0):
    """Squared distances to a row, about a centre of 0, and their bound: (r2, fixed, relative)."""
    source = PackedRows(RowView(row[None]), method, h, float32=dtype is np.float32)
    sweep = Sweep(
        source, RowView(Q), Sums(np.ones((1, 1), dtype)), [BuiltIn("gaussian")], relative=True
    )
    return sweep.run().nearest, *source.errors(RowView(Q))


def quick_votes(rule, Q, distance_error=0.02):
    """Each query's total vote in a first round that skips nothing, and the bound on its error."""
    votes = rule._rows.votes(Q, Request(rule.kernel_, rule.bandwidth_, (1,), distance_error), 1)
    scale = np.exp(-votes.shifts[:, 0])
    return votes.sums[:, 0].sum(axis=1) * scale, votes.error_bound[:, 0] * scale


def float32_gram_bounds(kernel, X):
    """The bound on each column of the Gram matrix that an SVM reads; None if that is float64."""
    return KernelOperator(kernel, X, 1.0).gram(1, 1).errors


CONTINUOUS = [name for name in PROFILES if name != "uniform"]
#: For each method: a count of features, and a distance from the centre at which float32 just does.
FAR = {"differences": (2, 4e3), "products": (40, 30.0)}
#: The weight of the rows that hold the centre at 0. It is next to nothing, but float32 takes it.
LIGHT = 1e-7


def worst_change(kernel, r2, fixed, relative):
    """The most that a decreasing kernel's value moves when r2 moves within its bound."""
    error, profile = fixed + relative * r2, PROFILES[kernel]
    value = profile(np.sqrt(r2))
    rise = profile(np.sqrt(np.maximum(r2 - error, 0))) - value
    return np.maximum(rise, value - profile(np.sqrt(r2 + error)))


def far_row(method):
    d, offset = FAR[method]
    return np.full(d, offset / d**0.5)


def beside(row, radii):
    """Points at these distances from a row whose features are equal, no nearer to the origin."""
    return row + np.outer(radii, np.r_[1, -1, np.zeros(len(row) - 2)] / 2**0.5)


@pytest.mark.parametrize("method", FAR)
@pytest.mark.parametrize("kernel", CONTINUOUS)
def test_the_bound_on_a_vote_covers_the_kernels_steepest_slope(kernel, method):
    row = far_row(method)
    X = np.vstack([row, 0 * row, 0 * row])
    Q = beside(row, np.r_[0, np.linspace(0.15, 1, 18), 1.001, 1.5, 2, 3, 5, 8, 12, 16, 24])
    rule = KernelRuleClassifier(kernel=kernel, bandwidth=1).fit(X, [1, 0, 0], [1, LIGHT, LIGHT])
    _, fixed, relative = distances(row, Q, method)
    worst = worst_change(kernel, squared_distances(Q, row[None], 1)[:, 0], fixed, relative)
    bound = quick_votes(rule, Q)[1]
    assert np.isfinite(bound[:19]).all()
    assert (bound >= worst).all()


@pytest.mark.parametrize("kernel", ["gaussian", "exponential", "matern32", "matern52"])
def test_the_bound_covers_heavy_rows_far_behind_the_nearest(kernel):
    """A distance errs in proportion to itself, so the nearest row does not speak for the rest."""
    query = far_row("differences")[None]
    depths = [1, 3.5 if kernel == "gaussian" else 9]
    X = np.vstack([beside(query[0], depths), np.zeros((3, 2))])
    weights = np.array([LIGHT, 1, LIGHT, LIGHT, LIGHT])
    rule = KernelRuleClassifier(kernel=kernel, bandwidth=1).fit(X, [0, 1, 0, 0, 0], weights)
    _, fixed, relative = distances(X[0], query, "differences")
    worst = worst_change(kernel, squared_distances(query, X, 1), fixed, relative) @ weights
    assert worst <= quick_votes(rule, query)[1] < np.inf


@pytest.mark.parametrize(("distance_error", "least_error"), [(0.02, 1e-7), (0, 2e-16)])
def test_the_bound_covers_the_adding_of_weights(build, distance_error, least_error):
    """Equal terms round the same way time after time."""
    X, errors = np.zeros((90, 1)), []
    for weight in np.linspace(1.01, 1.99, 15):
        rule = KernelRuleRegressor(kernel="uniform", bandwidth=1)
        rule.fit(X, np.zeros(90), np.full(90, weight))
        total, bound = quick_votes(rule, X[:1], distance_error)
        errors.append(abs(total[0] / (90 * weight) - 1))
        assert errors[-1] <= bound[0] / total[0]
    assert max(errors) > least_error


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("method", "d"),
    [
        ("differences", 1),
        ("differences", 24),
        ("products", 1),
        ("products", 64),
        ("products", 8000),
        ("sparse products", 8000),
    ],
)
def test_distances_are_within_their_bound(build, rng, method, d, dtype):
    """Equal features round the same way, and just above a power of two they round the most."""
    h, largest_share = 0.3, 0
    for size, gap in [(1, 1), (2**10, 1), (2**10, 2**10), (2**30, 1), (2**30, 0.01), (2**49, 0.01)]:
        for _ in range(12 if d < 100 else 2):
            row = np.full(d, h * size * rng.uniform(1, 1.2))
            Q = np.outer(row[0] - h * gap * rng.uniform(0, 1.2, 32), np.ones(d))
            true = d * ((Q[:, 0] - row[0]) / h) ** 2
            r2, fixed, relative = distances(row, Q, method, dtype, h)
            largest_share = max(largest_share, max(abs(r2 - true) / (fixed + relative * true)))
    assert 0 < largest_share <= 1


def test_the_bound_covers_close_rows_that_round_apart(build):
    """Float32 has nothing between 2**30 and 128 more."""
    r2, fixed, _ = distances(np.array([2**30 + 64.1]), np.array([[2**30 + 63.9]]), "differences")
    assert 128**2 == r2 <= fixed


@pytest.mark.parametrize("d", [40, 200])
@pytest.mark.parametrize("kernel", CONTINUOUS)
def test_the_bound_on_an_svms_float32_values_covers_the_steepest_slope(rng, kernel, d):
    X = np.zeros((700, d))
    X[:280] = rng.normal(size=(280, d)) * np.geomspace(0.01, 15, 280)[:, None] / d**0.5
    bounds = float32_gram_bounds(7 * get_kernel(kernel), X)
    if bounds is None:
        assert kernel not in ["gaussian", "matern32", "matern52"]
        return
    _, fixed, relative = distances(X[0], X, "products")
    r2 = np.linspace(0, 3, 61)[:, None] ** 2
    assert (bounds >= 7 * worst_change(kernel, r2, fixed, relative).max(axis=0)).all()


@pytest.fixture(scope="module")
def client():
    options = dict.fromkeys(["dashboard_address", "worker_dashboard_address"], "127.0.0.1:0")
    options |= {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "protocol": "tcp"}
    with Client(processes=False, scheduler_port=0, set_as_default=False, **options) as client:
        yield client


def on_two_workers(client, parts):
    """A Dask array with one part on each worker."""
    blocks = [
        da.from_delayed(client.scatter(part, workers=[worker], hash=False), part.shape, part.dtype)
        for part, worker in zip(parts, client.nthreads(), strict=True)
    ]
    return da.concatenate(blocks)


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
def test_the_bounds_of_two_workers_add_up(client, kernel):
    row = far_row("products")
    rows = beside(row, [-0.2, 0.3])
    Q, parts = beside(row, np.linspace(-0.6, 0.6, 9)), [np.outer([1, 0, 0], x) for x in rows]
    with client.as_current():
        rule = distributed.KernelRuleClassifier(kernel=kernel, bandwidth=1)
        rule.fit(
            on_two_workers(client, parts), np.tile([1, 0, 0], 2), np.tile([1, LIGHT, LIGHT], 2)
        )
        bound = quick_votes(rule, Q)[1]
    _, fixed, relative = distances(row, Q, "products")
    worst = worst_change(kernel, squared_distances(rows, Q, 1), fixed, relative).sum(axis=0)
    assert ((worst <= bound) & (bound < 3 * worst)).all()


@pytest.mark.parametrize("rough", [0, 1])
@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
def test_a_close_call_is_recounted_whichever_worker_rounds(client, rng, kernel, rough):
    """Each class has a worker. Only one of the two has its centre far from the queries."""
    place = np.array([3e4, 2e4]) + rng.random(2)
    step = np.array([0.5, 0.0])
    Q = place + np.c_[rng.choice([-1e-6, 1e-6], 200), rng.uniform(-0.7, 0.7, 200)]
    parts = [np.array([place + side * step, place + 50, place + 50]) for side in (-1, 1)]
    parts[rough][1:] = 0
    y = np.repeat([0, 1], 3)
    with client.as_current():
        rule = distributed.KernelRuleClassifier(kernel=kernel, bandwidth=1, atol=1e-4)
        rule.fit(on_two_workers(client, parts), y)
        found, classes = rule.predict_proba(Q), rule.predict(Q)
    expected = shares(Q, np.vstack(parts), y, kernel, 1)
    np.testing.assert_array_equal(classes, expected.argmax(axis=1))
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4)


def test_a_worker_with_no_vote_and_no_bound_spoils_no_sum(client, rng):
    """A search asks for no bounds. The far worker's are infinite, and its scale underflows to 0."""
    parts = [rng.normal(size=(30, 1)), 1e3 + rng.normal(size=(30, 1))]
    X, y = np.vstack(parts), rng.integers(0, 2, 60)
    with client.as_current(), np.errstate(invalid="raise"):
        rule = distributed.KernelRuleClassifier().fit(on_two_workers(client, parts), y)
    np.testing.assert_allclose(rule.bandwidth_, KernelRuleClassifier().fit(X, y).bandwidth_)
