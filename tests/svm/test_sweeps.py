"""Large fits of a Gaussian on few features, which start from sweeps whose sums a series gives."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from kernelrules import SVC, SVCCV, SVR, NuSVC, NuSVR, OneClassSVM, RadialKernel
from kernelrules._engine.gram.series import RunningSums, Series
from kernelrules._operator import gram
from kernelrules._solvers.dual import sweeps
from kernelrules.kernels import Gaussian, Matern32

N = 1200


class TwoBells(RadialKernel):
    def profile(self, r):
        return 2 * np.exp(-r * r) + np.exp(-4 * r * r)


@pytest.fixture
def starts(monkeypatch):
    """Lets small problems take the way of large ones, and lists what their sweeps gave."""
    for module in gram, sweeps:
        monkeypatch.setattr(module, "FEWEST_ROWS", 1000)
    for name, value in {"_FIRST_PART": 300, "_PAYS": 0, "_MOST_SWEEPS": 3}.items():
        monkeypatch.setattr(sweeps, name, value)
    found, run = [], sweeps.Sweeps.run
    monkeypatch.setattr(sweeps.Sweeps, "run", lambda *args: found.append(run(*args)) or found[-1])
    return found


def noisy(rng, d=2):
    X = rng.normal(size=(N, d))
    return X, np.sin(2 * X[:, 0]) + rng.normal(size=N)


def coefficients(model):
    beta = np.zeros(N)
    beta[model.support_] = model.dual_coef_[0]
    return beta


def violation(model, K, y, limits):
    beta, signs = coefficients(model), np.where(y, 1, -1)
    assert abs(beta.sum()) < 1e-9 * abs(beta).sum()
    assert np.all((signs * beta >= 0) & (signs * beta <= limits))
    score = signs - K @ beta
    return score[beta < limits * y].max() - score[beta > -limits * ~y].min()


@pytest.mark.parametrize("d", [1, 2, 3])
@pytest.mark.parametrize("error", [1e-5, 1e-10])
def test_running_sums_are_within_their_bound(rng, d, error):
    X = rng.normal(size=(400, d)) + 1e6
    X[:5] += 300
    widths, rows = rng.uniform(1, 2, d), rng.permutation(400)[:300]
    sums = RunningSums(Series(X, [(widths, 2.0), (widths / 1.5, -0.5)]), rows, error, 0.7, 2)
    assert sums.fits
    weights = rng.normal(size=300)
    for places in np.array_split(np.arange(300), 2):
        sums.add(places, weights[places])
    r2 = 0.7 * cdist(*[(X[rows] - 1e6) / widths] * 2, "sqeuclidean")
    expected = (2 * np.exp(-r2) - 0.5 * np.exp(-2.25 * r2)) @ weights
    assert abs(sums.at(np.arange(300)) - expected).max() <= sums.bound
    assert sums.bound < 10 * error * abs(weights).sum()


@pytest.mark.parametrize(
    "kernel, d, tol, known",
    [
        ("rbf", 3, 1e-3, True),
        (TwoBells(), 2, 1e-3, True),
        (3 * Gaussian(), 1, 1e-5, True),
        ("rbf", 2, 1e-10, False),
    ],
)
def test_tol_holds_on_the_plain_matrix(rng, starts, kernel, d, tol, known):
    X, y = noisy(rng, d)
    y, weights = y > 0, rng.integers(0, 12, N) / 4
    model = SVC(kernel=kernel, gamma=0.5, tol=tol).fit(X, y, weights)
    r = cdist(X, X) * 0.5**0.5
    K = np.exp(-r * r) * (1 if kernel == "rbf" else 3)
    assert violation(model, kernel.profile(r) if type(kernel) is TwoBells else K, y, weights) < tol
    assert model.fit_status_ == 0 and model.duality_gap_ < tol
    assert starts[0].steps and (starts[0].score is not None) == known


@pytest.mark.parametrize("cls", [SVR, NuSVR, NuSVC, OneClassSVM])
def test_every_machine_finds_the_model_of_the_plain_matrix(rng, starts, cls):
    X, y = noisy(rng)
    y, K = (y > 0 if cls is NuSVC else y), np.exp(-cdist(X, X, "sqeuclidean"))
    parameters = {"tol": 1e-5} | ({"nu": 0.8} if cls is NuSVC else {})
    ours = cls(gamma=1, **parameters).fit(X, y)
    plain = cls(kernel="precomputed", **parameters).fit(K, y)
    method = "decision_function" if hasattr(cls, "decision_function") else "predict"
    np.testing.assert_allclose(getattr(ours, method)(X), getattr(plain, method)(K), atol=1e-3)
    assert starts[0].steps and ours.fit_status_ == 0


def test_the_model_does_not_depend_on_the_threads(rng, starts):
    X, y = noisy(rng)
    one, three = (coefficients(SVC(n_jobs=n_jobs).fit(X, y > 0)) for n_jobs in (1, 3))
    assert len(starts) == 2 and np.array_equal(one, three)


def test_a_search_scales_the_series_to_each_gamma(rng, starts):
    X, y = noisy(rng)
    y, grid = y > 0, {"Cs": [1, 3], "gammas": [0.02, 1], "cv": 2, "tol": 1e-5}
    with pytest.warns(UserWarning, match="edge"):
        ours, plain = (SVCCV(**grid).fit(np.pad(X, [(0, 0), (0, k)], "wrap") / s, y)
                       for k, s in [(0, 1), (2, 2**0.5)])  # fmt: skip
    assert len(starts) == 9
    scores = [search.cv_results_["mean_test_score"] for search in (ours, plain)]
    np.testing.assert_allclose(*scores, atol=1.5 / N)


def test_max_iter_counts_the_sweeps(rng, starts):
    X, y = noisy(rng)
    with pytest.warns(UserWarning, match="max_iter=200"):
        model = SVC(max_iter=200).fit(X, y > 0)
    assert model.n_iter_[0] == starts[0].steps == 200


@pytest.mark.parametrize("far", [1e3, 1e15])
def test_a_wild_row_changes_nothing_of_tol(rng, starts, far):
    X, y = noisy(rng)
    X[0] = far
    model = SVC(gamma=1).fit(X, y > 0)
    assert violation(model, np.exp(-cdist(X, X, "sqeuclidean")), y > 0, np.ones(N)) < 1e-3
    assert bool(starts[0].steps) == (far == 1e3)


def test_other_kernels_have_no_series(rng, starts):
    X, y = noisy(rng)
    for kernel in Matern32(), "laplacian", "linear":
        SVC(kernel=kernel).fit(X, y > 0)
    assert not starts
