"""An exact tie goes to the first class, however many votes are added and in whatever order."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from kernelrules import KernelRuleClassifier
from kernelrules.distributed._rules import _ClusterRows
from kernelrules.kernels import Gaussian, Matern32, RadialKernel, WindowKernel
from kernelrules.rules._training import TrainingSet


class Bell(RadialKernel):
    def profile(self, r):
        return np.exp(-(r**2))


class Box(WindowKernel):
    def window(self, U):
        return 0.3 * (abs(U).max(axis=-1) <= 1)


class Shards:
    """A rule's rows in parts, as a cluster holds them."""

    def __init__(self, rule, parts):
        columns = rule._training.values()
        self.parts = [(TrainingSet(*(c[part] for c in columns), 2), 1) for part in parts]

    def collect(self, work, *arguments):
        return [work(part, *arguments) for part in self.parts]


def mirrored(rng, half, weights):
    order = rng.permutation(2 * len(half))
    y = np.repeat([0, 1], len(half))
    return np.vstack([half, -half])[order], y[order], np.tile(weights, 2)[order]


def assert_tie(rule):
    origin = np.zeros((1, rule.n_features_in_))
    assert rule.predict(origin) == 0
    assert_array_equal(*rule.predict_proba(origin).T)


@pytest.mark.parametrize(
    "kernel", ["gaussian", "matern52", "epanechnikov", Bell(), Box(), Gaussian() + Matern32()]
)
@pytest.mark.parametrize(("d", "form"), [(1, np.asarray), (3, sparse.csr_array)])
def test_mirror_images_tie(build, rng, kernel, d, form):
    for weights in [np.full(30_000, 0.1), rng.lognormal(0, 3, 30_000)]:
        X, y, weights = mirrored(rng, rng.normal(size=(30_000, d)).round(1) + 0.5, weights)
        assert_tie(KernelRuleClassifier(kernel=kernel, bandwidth=3).fit(form(X), y, weights))


@pytest.mark.parametrize("atol", [0, 1e-10, 1e-2])
@pytest.mark.parametrize("first", [0, 1])
def test_many_light_votes_tie_with_a_heavy_one(rng, atol, first):
    n = 1 << 19
    X, weights = rng.random((n + 1, 1)), np.r_[np.full(n, 0.1), 0.1 * n]
    rule = KernelRuleClassifier(kernel="uniform", bandwidth=2, atol=atol)
    assert_tie(rule.fit(X, np.r_[np.full(n, first), 1 - first], weights))


def test_a_tie_holds_when_every_tile_is_nearer_than_the_last(build):
    half = sparse.csr_array(np.sqrt(1 + 2.0**-40 * np.arange(200_000, 0, -1))[:, None] / 3)
    rule = KernelRuleClassifier(bandwidth=300)
    assert_tie(rule.fit(sparse.vstack([half, -half]), np.repeat([0, 1], 200_000)))


@pytest.mark.parametrize("policy", ["nearest", "prior"])
@pytest.mark.parametrize("first", [0, 1])
def test_an_empty_window_ties(policy, first):
    n = 1 << 16
    X, weights = np.r_[np.full(n, 5.0), -5][:, None], np.r_[np.full(n, 0.1), 0.1 * n]
    rule = KernelRuleClassifier(kernel="uniform", bandwidth=1, empty_window=policy)
    assert_tie(rule.fit(X, np.r_[np.full(n, first), 1 - first], weights))


def test_balanced_classes_tie_in_a_window_that_holds_them_all(rng):
    X, y = rng.random((90_000, 1)), np.arange(90_000) < 20_000
    rule = KernelRuleClassifier(kernel="uniform", bandwidth=2, class_weight="balanced")
    assert_tie(rule.fit(X, y, np.r_[3, np.full(89_999, 0.1)]))


@pytest.mark.parametrize("kernel", ["gaussian", "exponential", "uniform"])
@pytest.mark.parametrize("n_shards", [2, 200])
def test_a_tie_holds_across_shards(rng, kernel, n_shards):
    X, y, weights = mirrored(rng, rng.normal(size=(20_000, 2)) + 1, np.full(20_000, 0.1))
    rule = KernelRuleClassifier(kernel=kernel, bandwidth=3).fit(X, y, weights)
    parts = np.array_split(np.argsort(X[:, 0] + rng.normal(size=len(X))), n_shards)
    rule._rows = _ClusterRows(Shards(rule, parts))
    assert_tie(rule)


@pytest.mark.parametrize("winner", [0, 1])
def test_the_least_lead_still_wins(build, rng, winner):
    X, y, weights = mirrored(rng, rng.normal(size=(30_000, 2)), np.full(30_000, 0.1))
    weights[y == winner] *= 1 + 2e-14
    assert KernelRuleClassifier(bandwidth=3).fit(X, y, weights).predict([[0, 0]]) == winner


def test_rows_with_swapped_offsets_are_equally_near(build, rng):
    rule = KernelRuleClassifier(kernel="epanechnikov", bandwidth=0.07)
    for a, b in 1 + rng.random((40, 2)):
        assert rule.fit([[a, b], [b, a]], [0, 1]).predict_proba([[0, 0]]).tolist() == [[0.5, 0.5]]
