"""Log densities against the direct sum, and against scikit-learn where it is right."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from scipy.spatial.distance import cdist
from sklearn import neighbors
from sklearn.datasets import load_digits

from kernelrules import KernelDensity, RadialKernel
from kernelrules.kernels import Epanechnikov, Gaussian
from kernelrules.rules._training import TrainingSet

SIX = ["gaussian", "tophat", "epanechnikov", "exponential", "linear", "cosine"]


def radial(function, **members):
    return type("Plugin", (RadialKernel,), {"profile": lambda _, r: function(r), **members})()


def direct(X, Q, h, weights=None):
    """The Gaussian log density."""
    h = np.broadcast_to(h, X.shape[1])
    weights = np.ones(len(X)) if weights is None else weights
    squares = cdist(Q, X, "seuclidean", V=h**2) ** 2
    logs = special.logsumexp(-squares / 2, axis=1, b=weights / weights.sum())
    return logs - np.log(h * np.sqrt(2 * np.pi)).sum()


def assert_exact(found, expected):
    assert_allclose(found, expected, atol=1e-9, rtol=4e-15)


def test_weights_and_a_far_query():
    model = KernelDensity().fit([[0], [1], [3]], sample_weight=[2, 1, 0])
    assert_allclose(model.score_samples([[1], [100]]), [-1.223174, -4902.517551], atol=1e-6, rtol=0)
    assert model.score([[1], [100]]) == pytest.approx(-4903.740725)
    assert model.bandwidth_ == 1 and isinstance(model.bandwidth_, float)


@pytest.mark.parametrize("n", [80, 81, 1697])
def test_digits(n):
    X = load_digits().data
    assert_exact(KernelDensity().fit(X[:n]).score_samples(X[-100:]), direct(X[:n], X[-100:], 1.0))


@pytest.mark.parametrize("d", [1, 2, 3, 7, 40])
def test_the_direct_sum_near_and_far(build, rng, d):
    X, h = rng.normal(size=(1500, d)) + 1e3, rng.uniform(0.1, 1, d)
    Q = rng.normal(size=(300, d)) * np.geomspace(0.1, 1e4, 300)[:, None] + 1e3
    weights = np.exp(rng.normal(0, 8, 1500))
    found = KernelDensity(bandwidth=h).fit(X, sample_weight=weights).score_samples(Q)
    assert_exact(found, direct(X, Q, h, weights))


@pytest.mark.parametrize("kernel", SIX)
@pytest.mark.parametrize("d", [1, 3])
def test_scikit_learns_kernels(rng, kernel, d):
    """On integers, many rows lie exactly on the edge, which is outside."""
    X, Q = rng.integers(0, 12, (30, d)) * 1.0, rng.integers(-6, 18, (200, d)) * 1.0
    ours, theirs = (
        cls(kernel=kernel, bandwidth=5.0).fit(X) for cls in (KernelDensity, neighbors.KernelDensity)
    )
    ours = pickle.loads(saved := pickle.dumps(ours))
    assert b"kernelrules.density" not in saved
    assert_exact(ours.score_samples(Q), theirs.score_samples(Q))


@pytest.mark.parametrize("kernel", ["gaussian", "matern32", "linear", "cosine"])
@pytest.mark.parametrize(("atol", "rtol"), [(0, 1e-2), (0, 1e-6), (1e-3, 0), (1e-9, 1e-4), (9, 9)])
@pytest.mark.parametrize("d", [2, 12])
def test_atol_and_rtol_are_bounds(rng, kernel, atol, rtol, d):
    X = rng.normal(size=(1000, d)) / d + 30 * rng.integers(0, 2, (1000, 1))
    Q = X[:200] + rng.normal(size=(200, d)) * np.geomspace(0.01, 2, 200)[:, None]
    model = KernelDensity(kernel=kernel, bandwidth=0.4).fit(X)
    exact = np.exp(model.set_params(rtol=1e-15).score_samples(Q))
    found = np.exp(model.set_params(atol=atol, rtol=rtol).score_samples(Q))
    assert (abs(found - exact) <= atol + rtol * exact).all()


def test_one_quick_round_settles_nearly_all(rng, monkeypatch):
    X, asked, votes = rng.normal(size=(2000, 2)), [], TrainingSet.votes

    def spy(rows, queries, request, *rest):
        asked.append((request.distance_error > 0, len(queries)))
        return votes(rows, queries, request, *rest)

    monkeypatch.setattr(TrainingSet, "votes", spy)
    for kernel in "gaussian", radial(lambda r: np.exp(-r * r)):
        asked.clear()
        KernelDensity(kernel=kernel, bandwidth=0.3).fit(X).score_samples(X)
        assert asked[0] == (True, 2000) and sum(n for _, n in asked[1:]) < 200


@pytest.mark.parametrize(
    ("kernel", "log_profile"),
    [
        (radial(lambda r: np.exp(-(r**2))), lambda r: -(r**2)),
        (radial(lambda r: (1 + r) * np.exp(-r)).scaled(0.5), lambda r: np.log1p(2 * r) - 2 * r),
        (radial(lambda r: 1 / np.cosh(r) ** 2), lambda r: -2 * np.logaddexp(r, -r)),
        (
            radial(lambda r: np.exp(-r) / (1 + np.exp(-r)) ** 2),
            lambda r: -2 * np.logaddexp(r / 2, -r / 2),
        ),
        (radial(lambda r: special.erfc(r)), lambda r: special.log_ndtr(-(2**0.5) * r)),
        (
            radial(lambda r: np.where(r < 1, 1, np.sqrt(2.0**-r))),
            lambda r: (r >= 1) * -r * np.log(2) / 2,
        ),
        (
            radial(lambda r: np.where(r > 0, r**1.5 * special.kv(1.5, r), (np.pi / 2) ** 0.5)),
            lambda r: np.log1p(r) - r,
        ),
        (
            Gaussian() + Epanechnikov(),
            lambda r: (
                np.logaddexp(-(r**2), np.log(np.maximum(1 - r**2, 1e-300))) * (r < 1)
                - r**2 * (r >= 1)
            ),
        ),
    ],
)
def test_a_formula_gives_logarithms_where_the_profile_underflows(rng, kernel, log_profile):
    X, Q = rng.normal(size=(300, 1)), np.geomspace(0.1, 1e5, 150)[:, None]
    found = KernelDensity(kernel=kernel).fit(X).score_samples(Q)
    expected = special.logsumexp(log_profile(cdist(Q, X)), axis=1)
    assert_exact(found - found[0], expected - expected[0])


@pytest.mark.parametrize(
    "function", [np.log1p, np.expm1, np.tanh, np.sinh, np.sin, np.arctan, special.erf]
)
def test_a_tail_passes_through_a_function_that_is_linear_at_zero(function):
    kernel, r = radial(lambda r: function(np.exp(-r))), np.array([50, 700, 735, 800, 1e5])
    found = KernelDensity(kernel=kernel).fit([[0]]).score_samples(r[:, None])
    assert_exact(found - found[0], r[0] - r)


def test_a_tail_from_a_function_that_overflows():
    kernel, r = radial(lambda r: 1 / np.expm1(r + 1)), np.array([50, 700, 735, 800, 1e5])
    found = KernelDensity(kernel=kernel).fit([[0]]).score_samples(r[:, None])
    assert_exact(found - found[0], r[0] - r)


@pytest.mark.parametrize(
    ("profile", "far"),
    [
        (lambda r: special.gammaincc(2, r), 800),
        (lambda r: 1 / special.i0(r), 800),
        (lambda r: np.logaddexp(0, -r), 740),
        (lambda r: 1e100 * np.exp(-np.vectorize(float)(r)), 740),
    ],
)
def test_a_tail_that_is_lost_inside_the_profile_is_told(profile, far):
    model = KernelDensity(kernel=radial(profile), kernel_check="off").fit([[0]])
    with pytest.warns(UserWarning, match="underflows at 1 queries"):
        found = model.score_samples([[0], [300], [far]])
    assert_exact(found[1] - found[0], np.diff(np.log(profile(np.array([0.0, 300])))))


def test_a_column_that_varies_by_rounding_alone_is_constant(rng):
    X = np.c_[rng.normal(size=100), rng.choice([0.1 + 0.2, 0.3], 100)]
    with pytest.raises(ValueError, match="feature 1 is constant"):
        KernelDensity(bandwidth="scott").fit(X)
    found, alone = (KernelDensity(bandwidth="loo").fit(rows) for rows in (X, X[:, :1]))
    assert_allclose(found.bandwidth_, alone.bandwidth_[0], rtol=0.1)


@pytest.mark.parametrize("bandwidth", ["scott", "loo"])
@pytest.mark.parametrize("X", [[[0.1, np.pi], [0.1, -np.pi]], [[np.pi / 2, 0], [np.pi / 2, 1]]])
def test_one_place_under_two_names_has_no_spread(X, bandwidth):
    with pytest.raises(ValueError, match=r"one place|only copies"):
        KernelDensity(bandwidth=bandwidth, metric="haversine").fit(X)


def test_another_metric_is_blamed_before_its_parameters():
    with pytest.raises(ValueError, match=r"got 'mahalanobis'.*whiten"):
        KernelDensity(metric="mahalanobis", metric_params={"VI": np.eye(1)}).fit([[0]])


def test_a_bump_underflows_within_its_support():
    bump = radial(lambda r: np.where(r < 1, np.exp(-1 / (1 - r * r)), 0))
    found = KernelDensity(kernel=bump).fit([[0]]).score_samples([[0], [1 - 2**-12], [1], [2]])
    assert_allclose(found[1:] - found[0], [1 - 1 / (1 - (1 - 2**-12) ** 2), -np.inf, -np.inf])


def test_underflow_without_a_formula_is_told():
    opaque = radial(lambda r: np.exp(-(np.vectorize(float)(r) ** 2)))
    model = KernelDensity(kernel=opaque, kernel_check="off").fit([[0]])
    with pytest.warns(UserWarning, match="underflows at 1 queries.*log_profile"):
        assert_exact(model.score_samples([[20], [40]]), [-400 - np.log(np.pi) / 2, -np.inf])
    compact = radial(lambda r: np.maximum(1 - np.vectorize(float)(r), 0))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model.set_params(kernel=compact).fit([[0]])
        assert_exact(model.score_samples([[0], [40]]), [0, -np.inf])


@pytest.mark.parametrize("unit", [1e-100, 1e-3, 1, 1e100])
def test_scott_has_the_datas_units(unit):
    model = KernelDensity(bandwidth="scott").fit(unit * np.array([[0], [1], [2], [4], [8]]))
    assert model.score([[3 * unit]]) + np.log(unit) == pytest.approx(-2.25287, abs=1e-5)


@pytest.mark.parametrize("rule", ["scott", "silverman"])
def test_rules_of_thumb(rng, rule):
    X, counts = rng.normal(size=(50, 3)) * [1, 10, 100], rng.integers(0, 4, 50)
    repeated = X.repeat(counts, axis=0)
    factor = stats.gaussian_kde(repeated.T, rule).factor
    model = KernelDensity(bandwidth=rule).fit(X, sample_weight=counts)
    assert_allclose(model.bandwidth_, factor * repeated.std(axis=0, ddof=1))
    with pytest.raises(ValueError, match="feature 'b' is constant. Drop"):
        model.fit(pd.DataFrame({"a": X[:, 0], "b": 0.1}))
    with pytest.raises(ValueError, match="1 sample"):
        model.fit(X[:1])


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"metric": "cosine"}, "no density.*Use one of"),
        ({"metric": "jaccard"}, "no density"),
        ({"metric": "canberra"}, "metric must be one of"),
        ({"metric": "minkowski", "metric_params": {"p": 3}}, "p = 1, 2 or inf"),
        ({"metric_params": {"V": 1}}, "metric_params"),
        ({"metric_params": 1}, "metric_params"),
        ({"bandwidth": "rate"}, "'scott'"),
        ({"bandwidth": 0}, "positive"),
        ({"bandwidth": [1, 2, 3]}, "each of the 2"),
        ({"atol": -1}, "atol"),
        ({"rtol": np.nan}, "rtol"),
        ({"leaf_size": 0}, "leaf_size"),
        ({"algorithm": "brute"}, "algorithm"),
        ({"breadth_first": "yes"}, "breadth_first"),
        ({"kernel_check": "no"}, "kernel_check"),
        ({"kernel": "poly"}, "pairwise"),
        ({"kernel": "gausian"}, "Did you mean"),
    ],
)
def test_bad_parameters_are_named(params, message):
    with pytest.raises(ValueError, match=message):
        KernelDensity(**params).fit(np.eye(2))


def test_the_parameters_are_scikit_learns(rng):
    theirs = neighbors.KernelDensity().get_params()
    assert theirs.items() <= KernelDensity().get_params().items()
    X = rng.normal(size=(50, 2))
    model = KernelDensity(algorithm="ball_tree", leaf_size=3, breadth_first=False, metric="l2")
    expected = model.fit(given := X.copy()).score_samples(X)
    given[:] = 0
    assert_array_equal(model.score_samples(X), expected)
    assert_array_equal(KernelDensity().fit(X).score_samples(X), expected)


@pytest.mark.parametrize("kernel", ["gaussian", "tophat"])
def test_a_seed_gives_scikit_learns_sample(rng, kernel):
    X, weights = rng.normal(size=(20, 3)), rng.uniform(size=20)
    ours, theirs = (
        cls(kernel=kernel, bandwidth=0.5).fit(X, sample_weight=weights).sample(500, 1)
        for cls in (KernelDensity, neighbors.KernelDensity)
    )
    assert_allclose(ours, theirs, atol=1e-6)


@pytest.mark.parametrize(
    ("kernel", "d", "squares"),
    [
        ("epanechnikov", 3, stats.beta(1.5, 2)),
        ("biweight", 200, stats.beta(100, 3)),
        (Gaussian().scaled(2), 5, stats.gamma(2.5, scale=4)),
        (radial(lambda r: (1 + r * r) ** -1.25), 2, stats.betaprime(1, 0.25)),
    ],
)
def test_samples_follow_the_kernel(kernel, d, squares):
    h = np.arange(1.0, d + 1)
    model = KernelDensity(kernel=kernel, bandwidth=h, kernel_check="off").fit(np.zeros((1, d)))
    offsets = model.sample(5000, 0) / h
    assert stats.kstest((offsets**2).sum(axis=1), squares.cdf).pvalue > 0.001
    assert model.sample(0).shape == (0, d)
    with pytest.raises((ValueError, MemoryError), match="would need"):
        model.sample(10**13)
