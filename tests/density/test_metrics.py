"""Densities under other metrics, and with kernels that tell the features apart."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, sparse, special, stats
from sklearn.metrics import pairwise_distances

from kernelrules import KernelCheckError, KernelDensity, RadialKernel
from kernelrules.kernels import Epanechnikov, Gaussian


class Decay(RadialKernel):
    def profile(self, r):
        return np.exp(-r)


def on_the_date_line(rng, n):
    return np.c_[rng.normal(-0.4, 0.1, n), rng.normal(np.pi, 0.1, n)]


@pytest.mark.parametrize("kernel", ["exponential", Decay()])
@pytest.mark.parametrize("metric", ["manhattan", "chebyshev"])
@pytest.mark.parametrize("d", [1, 3, 20])
def test_other_norms(build, rng, kernel, metric, d):
    X, h = rng.normal(size=(400, d)), rng.uniform(0.2, 2, d)
    Q = rng.normal(size=(100, d)) * np.geomspace(0.1, 1e3, 100)[:, None]
    volume = 2**d * h.prod() * (special.factorial(d) if metric == "chebyshev" else 1)
    logs = special.logsumexp(-pairwise_distances(Q / h, X / h, metric=metric), axis=1)
    model = KernelDensity(kernel=kernel, metric=metric, bandwidth=h)
    for rows in X, sparse.csr_array(X):
        assert_allclose(model.fit(rows).score_samples(Q), logs - np.log(400 * volume), 0, 1e-9)


@pytest.mark.parametrize(("metric", "order"), [("l1", 1), ("infinity", np.inf)])
def test_a_sample_of_a_tophat_fills_the_metrics_ball(metric, order):
    draws = KernelDensity(kernel="tophat", metric=metric).fit([[0, 0, 0]]).sample(4000, 0)
    assert stats.kstest(np.linalg.norm(draws, order, axis=1) ** 3, "uniform").pvalue > 0.001
    side = stats.beta(1, 3 if order == 1 else 1)
    assert stats.kstest(abs(draws[:, 0]), side.cdf).pvalue > 0.001


@pytest.mark.parametrize("h", [1e-3, 0.3, 5.0])
@pytest.mark.parametrize(
    ("kernel", "log_profile"),
    [("gaussian", lambda r: -r * r / 2), (Decay(), lambda r: -r)],
)
def test_the_sphere(build, rng, kernel, log_profile, h):
    X = on_the_date_line(rng, 300)
    Q = np.r_[on_the_date_line(rng, 100), rng.uniform(-1.5, 1.5, (50, 2))]
    ring = lambda t: np.exp(log_profile(t / h)) * np.sin(t)  # noqa: E731
    area = 2 * np.pi * integrate.quad(ring, 0, min(np.pi, 50 * h), epsabs=0, epsrel=1e-12)[0]
    logs = special.logsumexp(log_profile(pairwise_distances(Q, X, metric="haversine") / h), axis=1)
    model = KernelDensity(kernel=kernel, metric="haversine", bandwidth=h).fit(X)
    assert_allclose(model.score_samples(Q), logs - np.log(300 * area), atol=1e-9, rtol=1e-12)


@pytest.mark.parametrize("h", [0.5, 4.0])
def test_a_cap_of_the_sphere(h):
    centre, area = [[1.3, 3.0]], 2 * np.pi * (1 - np.cos(min(h, np.pi)))
    model = KernelDensity(kernel="tophat", metric="haversine", bandwidth=h).fit(centre)
    assert model.score(centre) == pytest.approx(-np.log(area), abs=1e-10)
    angles = pairwise_distances(model.sample(3000, 0), centre, metric="haversine")[:, 0]
    assert stats.kstest(2 * np.pi * (1 - np.cos(angles)) / area, "uniform").pvalue > 0.001


@pytest.mark.parametrize("bandwidth", [0.05, "scott", "loo"])
def test_longitudes_wrap_and_degrees_are_refused(rng, bandwidth):
    X = on_the_date_line(rng, 300)
    wrapped = X - [0, 2 * np.pi] * (np.pi < X)
    model = KernelDensity(metric="haversine", bandwidth=bandwidth)
    assert_allclose(model.fit(X).score_samples(X), model.fit(wrapped).score_samples(X), atol=1e-9)
    assert 0.02 < model.bandwidth_ < 0.07
    for call in model.fit, model.score_samples:
        with pytest.raises(ValueError, match="radians"):
            call(np.degrees(X))


@pytest.mark.parametrize("bandwidth", [[0.1, 0.2], "loo-per-feature"])
def test_the_sphere_has_one_bandwidth(bandwidth):
    with pytest.raises(ValueError, match="one bandwidth"):
        KernelDensity(metric="haversine", bandwidth=bandwidth).fit(np.eye(2))


@pytest.mark.parametrize("metric", ["manhattan", "chebyshev"])
def test_the_likelihood_under_a_norm(rng, metric):
    X = rng.normal(size=(150, 2))
    model = KernelDensity(kernel="exponential", metric=metric, bandwidth="loo").fit(X)
    factors, scaled, losses = model.loo_results_.values()
    h, r = factors[~scaled, None, None], pairwise_distances(X, metric=metric)
    logs = special.logsumexp(np.where(r > 0, -r / h, -np.inf), axis=2).mean(axis=1)
    volumes = (4 if metric == "manhattan" else 8) * h.ravel() ** 2
    assert_allclose(losses[~scaled], np.log(149 * volumes) - logs, rtol=1e-6)


def test_kernels_on_columns(rng):
    X, Q = rng.normal(size=(100, 3)), rng.normal(size=(20, 3)) / 2
    stretched = KernelDensity(kernel=Decay().scaled([1, 2, 3]), bandwidth=0.5).fit(X)
    plain = KernelDensity(kernel="exponential", bandwidth=[0.5, 1, 1.5]).fit(X)
    far = np.r_[Q, 1e3 * Q]
    assert_allclose(stretched.score_samples(far), plain.score_samples(far), atol=1e-9, rtol=0)
    assert_allclose(stretched.sample(9, 0), plain.sample(9, 0), atol=1e-5)
    for model in stretched, plain:
        model.set_params(bandwidth="loo-per-feature").fit(X)
    assert_allclose(stretched.bandwidth_ * [1, 2, 3], plain.bandwidth_, rtol=0.05)

    product = Gaussian().on([0]) * Epanechnikov().on([1, 2])
    U = Q[:, None] - X
    values = np.exp(-(U[..., 0] ** 2)) * np.maximum(1 - (U[..., 1:] ** 2).sum(axis=2), 0)
    found = KernelDensity(kernel=product).fit(X).score_samples(Q)
    assert_allclose(found, np.log(values.mean(axis=1) / (np.pi**1.5 / 2)), atol=1e-9, rtol=0)
    with pytest.raises(KernelCheckError, match="leaves out some columns"):
        KernelDensity(kernel=Gaussian().on([0])).fit(X)
    with pytest.raises(ValueError, match="needs a radial kernel"):
        KernelDensity(kernel=product, metric="manhattan").fit(X)
