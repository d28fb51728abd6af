"""A NumPy plugin in the engine, against the direct sum."""

import numpy as np
import pytest
from known_kernels import gauss, plus
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from scipy.special import softmax

from kernelrules import KernelRuleClassifier, RadialKernel, gram


def plugin(profile, **members):
    return type("Plugin", (RadialKernel,), {"profile": staticmethod(profile), **members})()


def parabola(r):
    assert r.max() <= 1
    return 1 - r * r


@pytest.mark.parametrize("n_queries", [1, 32, 77])
@pytest.mark.parametrize(
    ("kernel", "profile"),
    [
        (plugin(gauss), gauss),
        (plugin(lambda r: np.exp(np.negative(r, out=r), out=r)), lambda r: np.exp(-r)),
        (plugin(gauss, decreasing=True, log_profile=lambda self, r: -r * r), gauss),
        (plugin(parabola, support=1), lambda r: plus(1 - r * r)),
        (plugin(lambda r: r >= 0, support=1), lambda r: 1.0 * (r <= 1)),
        (
            plugin(parabola, support=1, log_profile=lambda self, r: np.log(parabola(r))),
            lambda r: plus(1 - r * r),
        ),
    ],
)
def test_values_and_shares(kernel, profile, n_queries, build, rng):
    X, y = rng.integers(0, 12, (2000, 3)) * 1.0, rng.integers(0, 3, 2000)
    G = profile(cdist(X[:n_queries], X) / 4)
    assert_allclose(gram(X[:n_queries], X, kernel=kernel, bandwidth=4), G, rtol=0, atol=1e-12)
    rule = KernelRuleClassifier(kernel=kernel, bandwidth=4, kernel_check="off").fit(X, y)
    shares = G @ np.eye(3)[y] / G.sum(axis=1, keepdims=True)
    assert_allclose(rule.predict_proba(X[:n_queries]), shares, rtol=0, atol=1e-10)


def test_a_log_profile_does_not_underflow(build, rng):
    X, y, queries = rng.normal(size=(4000, 2)), rng.integers(0, 2, 4000), rng.normal(30, 1, (40, 2))
    kernel = plugin(gauss, log_profile=lambda self, r: -r * r)
    shares = softmax(-cdist(queries, X, "sqeuclidean"), axis=1) @ np.eye(2)[y]
    rule = KernelRuleClassifier(kernel=kernel, bandwidth=1).fit(X, y)
    assert_allclose(rule.predict_proba(queries), shares, rtol=0, atol=1e-10)


@pytest.mark.parametrize("support", [np.inf, 9])
@pytest.mark.parametrize(
    ("method", "value", "word"),
    [
        ("profile", np.nan, "NaN"),
        ("profile", np.inf, "infinity"),
        ("profile", -np.inf, "infinity"),
        ("log_profile", np.nan, "NaN"),
        ("log_profile", np.inf, "infinity"),
    ],
)
def test_one_bad_value_is_named(method, value, word, support, build):
    def spoiled(r):
        return np.where(r == 0, value, 0.5)

    logarithm = {"log_profile": staticmethod(spoiled)} if method == "log_profile" else {}
    kernel = plugin(spoiled, support=support, **logarithm)
    X, queries = np.arange(50.0)[:, None], np.append(np.arange(31) + 0.5, 49)[:, None]
    rule = KernelRuleClassifier(kernel=kernel, bandwidth=1, kernel_check="off").fit(X, X[:, 0] > 9)
    with pytest.raises(ValueError, match=f"Plugin.*: {method} returned {word}"):
        rule.predict_proba(queries)


def test_a_profile_that_falls_below_zero_is_not_cut_off_where_it_crosses(rng):
    def falling(r):
        return np.where(r < 2 + 0 * r.size, plus(1 - r), -0.01)

    X, y = np.r_[rng.random(500), rng.random(500) + 9][:, None], np.repeat([0, 1], 500)
    rule = KernelRuleClassifier(kernel=plugin(falling, decreasing=True), bandwidth=1)
    found = rule.set_params(kernel_check="off").fit(X, y).predict_proba([[0.5]])
    votes = falling(abs(X[:, 0] - 0.5))
    assert_allclose(found[0], np.bincount(y, votes) / votes.sum(), atol=1e-10)
