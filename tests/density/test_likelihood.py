"""Bandwidths by the leave-one-out likelihood."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse, special
from scipy.spatial.distance import cdist
from tqdm import tqdm

from kernelrules import KernelDensity, RadialKernel
from kernelrules._parallel import threads
from kernelrules.plot import plot_loo


class Bell(RadialKernel):
    def profile(self, r):
        return np.exp(-r * r / 2)


def loss(X, h, kernel="gaussian"):
    """For two features, with the copies of a row left out together."""
    r = cdist(X / h, X / h)
    with np.errstate(divide="ignore"):
        if kernel == "gaussian":
            logs = -(r**2) / 2 - np.log(2 * np.pi)
        else:
            logs = np.log(np.maximum(1 - r**2, 0) * 2 / np.pi)
        logs = special.logsumexp(np.where(r > 0, logs, -np.inf), axis=1)
    return np.log(h).sum() - np.mean(logs - np.log((r > 0).sum(axis=1)))


def chosen(X, bandwidth="loo", **params):
    return KernelDensity(bandwidth=bandwidth, **params).fit(X).bandwidth_


def test_repeated_and_rounded_rows_do_not_collapse(rng):
    X = rng.normal(size=(3000, 1))
    plain, thrice, rounded = (chosen(rows)[0] for rows in (X, X.repeat(3, axis=0), X.round(2)))
    assert 0.08 < plain < 0.5 and 0.08 < rounded < 0.5
    assert thrice == pytest.approx(plain)


@pytest.mark.parametrize("search", ["loo", "loo-per-feature"])
def test_one_rounded_feature_does_not_collapse(rng, search):
    X = rng.normal(size=(600, 2))
    X[:, 1] = X[:, 1].round()
    h = chosen(X, search)
    assert 0.1 < h[0] < 0.7 and h[1] == pytest.approx(0.5)
    assert_allclose(chosen(sparse.csr_array(X), search), h, rtol=1e-3)
    assert_allclose(chosen(np.c_[X, np.full(600, 7)], search)[:2], h, rtol=0.05)


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
def test_the_likelihood_is_the_largest(rng, kernel):
    X = np.c_[rng.normal(size=150), 20 * rng.integers(0, 2, 150) + rng.normal(size=150) * 3]
    X = X.repeat(rng.integers(1, 3, 150), axis=0)
    model = KernelDensity(bandwidth="loo", kernel=kernel).fit(X)
    factors, scaled, losses = model.loo_results_.values()
    tried = factors[:, None] * np.where(scaled[:, None], X.std(axis=0), 1)
    assert_allclose(losses, [loss(X, h, kernel) for h in tried], rtol=1e-6)
    assert_allclose(model.bandwidth_, tried[losses.argmin()])
    grid = [loss(X, h * np.ones(2), kernel) for h in np.geomspace(0.2, 8, 40)]
    assert losses.min() < min(grid) + 1e-3
    h = chosen(X, "loo-per-feature", kernel=kernel)
    best = optimize.minimize(lambda t: loss(X, np.exp(t), kernel), np.log(h), method="Nelder-Mead")
    assert loss(X, h, kernel) < min(best.fun + 1e-3, losses.min())
    assert "log density" in plot_loo(model).get_ylabel()
    assert not hasattr(model.set_params(bandwidth=1).fit(X), "loo_results_")


@pytest.mark.parametrize("search", ["loo", "loo-per-feature"])
def test_units_and_weights(rng, search):
    X, counts = rng.normal(size=(200, 2)) * [1, 50], rng.integers(0, 4, 200)
    h = chosen(X.repeat(counts, axis=0), search)
    model = KernelDensity(bandwidth=search)
    for unit in 1e-80, 1e80, np.array([1e3, 1e-3]):
        assert_allclose(model.fit(X * unit, sample_weight=counts).bandwidth_, h * unit, rtol=1e-4)


def test_a_plugin_that_underflows_at_an_outlier_chooses_as_the_built_in(rng):
    X = np.r_[rng.normal(size=(2000, 1)), [[300]]]
    assert chosen(X) * 40 < 295
    assert_allclose(chosen(X, kernel=Bell()), chosen(X), rtol=0.05)


def test_a_tophat_on_a_lattice_reaches_the_neighbours():
    assert 1 + 1e-9 < chosen([[0], [1]], kernel="tophat")[0] < 1.05


def test_one_huge_weight(rng):
    X, weights = rng.normal(size=(50, 2)), np.r_[1e300, np.ones(49)]
    assert KernelDensity(bandwidth="loo").fit(X, sample_weight=weights).bandwidth_.max() < 9


def test_progress(rng, monkeypatch, capsys):
    monkeypatch.setattr(threads, "tqdm", lambda **options: tqdm(**options | {"delay": 0}))
    X = rng.normal(size=(50, 2))
    KernelDensity(bandwidth="loo").fit(X).score(X)
    assert not capsys.readouterr().err
    KernelDensity(bandwidth="loo", verbose=True).fit(X).score(X)
    shown = capsys.readouterr().err
    assert "KernelDensity: leave-one-out" in shown and "KernelDensity: score: 100%" in shown


def test_one_distinct_row_is_refused():
    with pytest.raises(ValueError, match="two rows that differ.*as a number"):
        chosen(np.ones((5, 2)))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("d", "offset"), [(1, 0), (2, 0), (1, 1e9)])
def test_copies_that_differ_in_the_last_bit_do_not_collapse(rng, form, d, offset):
    X = rng.normal(size=(300, d)) + offset
    assert_allclose(chosen(form(np.r_[X, np.nextafter(X, np.inf)])), chosen(X), rtol=0.15)


@pytest.mark.filterwarnings("error")
def test_copies_a_turn_apart_do_not_collapse(rng):
    X = rng.normal(size=(300, 2)) * 0.01 + [0.7, -0.05]
    both = np.r_[X, X + np.array([0, 2 * np.pi])]
    assert_allclose(chosen(both, metric="haversine"), chosen(X, metric="haversine"), rtol=0.15)


def test_a_collapse_onto_float32_copies_is_told(rng):
    X = rng.normal(size=(300, 1))
    with pytest.warns(UserWarning, match="near copies"):
        chosen(np.r_[X, X.astype(np.float32)])


@pytest.mark.filterwarnings("error")
def test_far_clusters_are_no_collapse(rng):
    X = rng.normal(size=(300, 1))
    assert_allclose(chosen(np.r_[X, X + 1e13]), chosen(X), rtol=0.1)


@pytest.mark.parametrize(("column", "step"), [(0, 0.01), (1, 0.01 * np.cos(0.7))])
def test_a_rounded_coordinate_has_a_floor_on_the_sphere(rng, column, step):
    X = rng.normal(size=(600, 2)) * 0.01 + [0.7, 3]
    X[:, column] = X[:, column].round(2)
    assert_allclose(chosen(X, metric="haversine"), step / 2, rtol=0.05)


def test_huge_units(rng):
    X = rng.normal(size=(200, 1))
    assert_allclose(chosen(X * 1e145), chosen(X) * 1e145, rtol=1e-6)
